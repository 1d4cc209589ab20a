"""How often the first reason is the input with the largest Shapley value, by a slow reference."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from public_data import DATA
from scipy.special import logit

from semma import EnsembleClassifier

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from shapley_oracle import shapley_values

TABLES = ["tasks/taiwan_default", "tasks/hmeq", "credit/give_me_credit"]  # The method was tuned on these.
TABLES += ["tasks/telco", "credit/lending_2018", "credit/pakdd", "credit/polish"]
ROWS, ORDERS = 100, 200


def agreement(name):
    train, test = (
        pd.read_csv(DATA / f"{name}.{part}.csv.gz").drop(columns="id") for part in ("train", "test")
    )
    model = EnsembleClassifier().fit(train.drop(columns="y"), train["y"])
    inputs = model.preparation_.inputs_

    def predict(rows):
        return logit(model.predict_proba(rows)[:, 1])

    risky = test[inputs][predict(test) > np.quantile(predict(test), 0.8)]
    risky = risky.sample(ROWS, random_state=0)
    slow = shapley_values(predict, risky, train[inputs], ORDERS).idxmax(axis=1)
    fast = model.contributions(risky)
    shown = [top in row.nlargest(3).index for top, (_, row) in zip(slow, fast.iterrows(), strict=True)]
    many = test.sample(100_000, replace=True, random_state=0)
    start = time.process_time()
    model.contributions(many)
    seconds = time.process_time() - start
    first = (fast.idxmax(axis=1) == slow).mean()
    return f"{name}: first {first:.0%}, among three {np.mean(shown):.0%}, {10 * seconds:.1f} µs a row"


if __name__ == "__main__":
    for table in TABLES:
        if not sys.argv[1:] or table.split("/")[1] in sys.argv[1:]:
            print(agreement(table), flush=True)
