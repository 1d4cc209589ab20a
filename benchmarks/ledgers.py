"""Inputs from ledgers: their skill on public tasks, and the time that they take beside two peers.

python benchmarks/ledgers.py                  test AUC, from the raw files and a study alone
python benchmarks/ledgers.py small PYTHON     time beside featuretools, on the public tasks
python benchmarks/ledgers.py large PYTHON     time and memory beside getML, on 20 million simulated rows

PYTHON has featuretools==1.31.0, getml==1.5.1, pandas<3, pyarrow and psutil. getML starts a server, so it runs
in a network namespace of its own, which takes Linux and root.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd
from cases import apart
from ledger_tasks import FOLDER, STUDIES, cases_of
from sklearn.metrics import roc_auc_score

from semma import EnsembleClassifier
from semma.data.builder import Builder
from semma.data.features.open_items import get_item_table
from semma.data.sql import timestamps
from semma.data.sql.clauses import make_alias
from semma.data.training import build_inputs, label, observe, read_sources, split
from semma.study.schema import Study

CUSTOMERS, ROWS = 1_000_000, 20_000_000


def by_lightgbm(train, test):
    """Untuned, as the reference figures' model is."""
    X = pd.concat([train.inputs, test.inputs], ignore_index=True).select_dtypes(exclude="datetime")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")).set_axis(
        range(X.shape[1]), axis=1
    )
    model = lightgbm.LGBMClassifier(verbose=-1).fit(X[: len(train)], train.y)
    return model.predict_proba(X[len(train) :])[:, 1]


def skill():
    reference, rows = pd.read_csv(FOLDER / "reference.csv", index_col="task")["getml"], []
    for name in STUDIES:
        cases = cases_of(name)
        train, test = cases.train, cases.test
        ensemble = EnsembleClassifier().fit(train.inputs, train.y, groups=train.ids)
        predictions = ensemble.predict_proba(test.inputs)[:, 1], by_lightgbm(train, test)
        scores = [roc_auc_score(test.y, predicted) for predicted in predictions]
        rows.append((name, len(test), len(cases.recipe.inputs), *scores, reference.get(name)))
    table = pd.DataFrame(rows, columns=["task", "test cases", "inputs", "semma", "by LightGBM", "getML"])
    print(table.round(3).to_string(index=False))
    print("Mean:", table.dropna().iloc[:, 3:].mean().round(4).to_dict())


def ours(settings, folder):
    """Times the inputs alone, from typed rows in memory, as the peers are timed. Leaves their files."""
    study = Study.model_validate({"name": "ledgers", **settings})
    parted = split(label(observe(read_sources(study), study)))
    cases, sources = build_inputs(parted), parted.builder.sources
    spec, candidates = (
        cases.recipe,
        parted.observations.filter(["customer", "row_no", "invoice_no", "as_of"]),
    )
    del cases
    builder, wall, cpu = Builder(spec, sources, study), time.perf_counter(), time.process_time()
    width = builder.frame(builder.observations(candidates), spec.inputs).shape[1]
    figures = {"inputs": width, "s": time.perf_counter() - wall, "CPU s": time.process_time() - cpu}

    ((name, ledger),) = spec.ledgers.items()
    values = [*map(make_alias, [*ledger.numbers, *ledger.texts]), "amount"]
    values += [f"(paid - due) / {timestamps.DAY} AS delay"] * bool(ledger.due)
    when = "paid" if ledger.due else "moment"
    rows = f"SELECT customer, MAKE_TIMESTAMP({when}) AS time, {', '.join(values)} FROM {get_item_table(name)}"
    sources.query_frame(f"{rows} WHERE {when} IS NOT NULL").to_parquet(folder / "rows.parquet")
    listed = parted.observations[["customer", "y"]].assign(
        as_of=timestamps.decode(parted.observations["as_of"].to_numpy(), True)
    )
    listed.to_parquet(folder / "cases.parquet")
    return figures


def theirs(peer, python, folder):
    command = [python, str(Path(__file__).with_name("ledger_peers.py")), peer, str(folder)]
    if peer == "getml":
        command = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def side_by_side(name, settings, peer, python):
    with TemporaryDirectory() as folder:
        figures, _, _, peak = apart(ours, settings, Path(folder))
        table = pd.DataFrame({"semma": figures | {"GB": peak}, peer: theirs(peer, python, folder)}).T
    ratios = table.loc[peer] / table.loc["semma"]
    each = ratios[["s", "CPU s"]] / ratios["inputs"]
    print(name, table.round(2).to_string(), sep="\n")
    print(
        f"Times faster: {ratios[['s', 'CPU s']].round(1).to_dict()}; for each input: "
        f"{each.round(1).to_dict()}\n"
    )


def write_sales(path):
    random = np.random.default_rng(0)
    sales = {
        "customer": random.integers(0, CUSTOMERS, ROWS),
        "date": np.datetime64("2024-01-01", "us")
        + np.sort(random.integers(0, 425, ROWS)) * np.timedelta64(1, "D"),
        "amount": random.lognormal(4, 1, ROWS).round(2),
        "balance": random.normal(500, 200, ROWS).round(2),
        "kind": pd.Categorical.from_codes(random.integers(0, 3, ROWS), ["card", "cash", "transfer"]),
    }
    pd.DataFrame(sales).to_parquet(path)


def large(python):
    with TemporaryDirectory() as folder:
        apart(write_sales, path := f"{folder}/sales.parquet")
        ledgers = {"sales": {"path": path, "id": "customer", "time": "date", "amount": "amount"}}
        settings = {"ledgers": ledgers, "target": {"none": "sales", "within": "30d"}, "observe": "2024-12-31"}
        side_by_side("1 million cases", settings, "getml", python)


if __name__ == "__main__":
    if not sys.argv[1:]:
        skill()
    elif sys.argv[1] == "large":
        large(sys.argv[2])
    else:
        for task in ("berka", "receivables", "retail"):
            side_by_side(task, STUDIES[task], "featuretools", sys.argv[2])
