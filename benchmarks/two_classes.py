"""The default classifier's test log loss and CPU time on credit tables, beside the peers' recorded figures.

python benchmarks/two_classes.py [--effort high] [TABLE ...]

The peers are not run again: their figures are those of `credit/reference.csv`.
"""

import argparse
import time

import numpy as np
import pandas as pd
from public_data import DATA
from sklearn.metrics import roc_auc_score

from semma import EnsembleClassifier
from semma.ensemble.losses import error

PEERS = ("autogluon", "catboost", "first_release")


def read(task, part):
    table = pd.read_csv(next(DATA.glob(f"*/{task}.{part}.csv.gz")))
    return table.drop(columns=["id", "y"]), table.y


def measure(peers, effort):
    train, (X, y) = read(peers.name, "train"), read(peers.name, "test")
    started = time.process_time()
    model = EnsembleClassifier(effort=effort, n_jobs=1).fit(*train)
    seconds = time.process_time() - started
    predicted = model.predict_all(X)
    loss = {name: error("log_loss", y, column) for name, column in predicted.items()}
    return {
        "log loss": loss["mixer"],
        "AUC": roc_auc_score(y, predicted["mixer"]),
        **{f"÷ {peer}": loss["mixer"] / peers[f"{peer}_log_loss"] for peer in PEERS},
        **{f"÷ {rival}": loss["mixer"] / loss[rival] for rival in ("greedy selection", "ridge stacking")},
        "filters' weight": model.champion_weights_.filter(model.filters_).sum(),
        "CPU s": seconds,
        "CPU ÷ autogluon": seconds / peers.autogluon_cpu,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="normal")
    parser.add_argument("tables", nargs="*")
    options = parser.parse_args()
    reference = pd.read_csv(DATA / "credit" / "reference.csv", index_col="task")
    X, y = read("hmeq", "train")
    EnsembleClassifier(cv=2).fit(X[::8], y[::8])  # Compiles and imports.
    tasks = options.tables or reference.index
    table = pd.DataFrame([measure(reference.loc[task], options.effort) for task in tasks], tasks)
    logs = np.log(table.filter(like="÷"))
    table.loc["geometric mean"] = np.exp(logs.mean())
    table.loc["without polish"] = np.exp(logs.drop("polish", errors="ignore").mean())
    print(table.round(4).to_string(na_rep=""))


if __name__ == "__main__":
    main()
