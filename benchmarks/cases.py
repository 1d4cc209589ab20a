"""Building cases from raw extracts.

python benchmarks/cases.py [CUSTOMERS]   time and memory on simulated data, each job in a process of its own
python benchmarks/cases.py capped        the same from a source that is larger than the memory allowed
python benchmarks/cases.py public        whole studies of public data, from a study file alone
"""

import json
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from public_data import DATA

from semma import run_study
from semma.data.dataset_store import load_dataset
from semma.data.spec import DatasetSpec
from semma.data.streaming import scoring_batches
from semma.data.training import training_cases
from semma.demo import write_demo
from semma.study.loading import load_study

MONTHS = 24
CAP = 2 * 2**30
STUDY = """\
name: bills
history: {path: history.parquet, id: id, time: month}
target: {next: bill}
observe: {dates: [2025-11-30]}
"""


def write_data(folder, customers):
    """The demo, and a history stacked month by month, as extracts are."""
    write_demo(folder, customers)
    random, rows = np.random.default_rng(0), customers * MONTHS
    history = {
        "id": np.tile(random.permutation(customers) + 10**7, MONTHS),
        "month": pd.date_range(end="2025-12-31", periods=MONTHS, freq="ME").repeat(customers),
        "bill": random.lognormal(4, 0.6, rows).round(2),
        "paid": random.lognormal(4, 0.6, rows).round(2),
        "months_late": random.poisson(0.2, rows),
    }
    pd.DataFrame(history).to_parquet(folder / "history.parquet")
    (folder / "bills.yml").write_text(STUDY)


def train(study, settings=()):
    cases = training_cases(load_study(study, settings))
    return len(cases), cases.recipe.to_state()


def score(study, spec):
    return sum(map(len, scoring_batches(DatasetSpec.from_state(spec), load_study(study)))), None


def by_pandas(path):
    """The same history inputs as an analyst would write them, by pivoting. No checks, folds or accounts."""
    history = pd.read_parquet(path)
    known = history[history["month"].between("2024-12-31", "2025-11-30")]
    inputs = {}
    for name in ("bill", "paid", "months_late"):
        wide = known.pivot(index="id", columns="month", values=name).iloc[:, ::-1]
        age = np.arange(12) - 5.5
        inputs |= {f"{name} {lag}": wide.iloc[:, lag] for lag in range(4)}
        inputs |= {f"{name} {stat}": getattr(wide, stat)(axis=1) for stat in ("mean", "std", "max")}
        inputs[f"{name} change"] = wide.iloc[:, 0] - wide.iloc[:, 1]
        inputs[f"{name} trend"] = -wide @ age / (age @ age)
        inputs[f"{name} ratio"] = wide.iloc[:, 0] / inputs[f"{name} mean"]
        inputs[f"{name} since"] = (wide != 0).to_numpy().argmax(axis=1)
    target = history[history["month"] == "2025-12-31"].set_index("id")["bill"]
    return len(pd.DataFrame(inputs).join(target)), None


def write_usage(folder, customers=100_000, days=1000):
    """Daily usage, written a day at a time. Returns its size as numbers in memory."""
    random, size = np.random.default_rng(0), 0
    for number, day in enumerate(pd.date_range(end="2025-12-31", periods=days)):
        amounts = {name: random.lognormal(2, 1, customers).round(2) for name in ("bill", "calls", "data")}
        rows = pa.table(
            {"id": np.arange(customers), "month": np.full(customers, day.to_datetime64()), **amounts}
        )
        if not number:
            writer = pq.ParquetWriter(folder / "history.parquet", rows.schema)
        writer.write_table(rows)
        size += rows.nbytes
    writer.close()
    (folder / "bills.yml").write_text(STUDY)
    return size


def train_under_cap(study):
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    return train(study)


def capped():
    # The cap counts reserved addresses as used, and Arrow's own allocator reserves them by the gigabyte.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    with TemporaryDirectory() as name:
        size = apart(write_usage, Path(name))[0]
        (cases, _), wall, cpu, peak = apart(train_under_cap, Path(name, "bills.yml"))
    print(f"{cases:,} cases from {size / 2**30:.1f} GB of rows, under a cap of {CAP / 2**30:.1f} GB")
    print(f"{wall:.1f} s, {cpu:.1f} CPU s, peak {peak:.2f} GB")


def measured(job, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    result = job(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return result, time.perf_counter() - wall, time.process_time() - cpu, peak


def apart(job, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        return process.submit(measured, job, *arguments).result()


def public_studies():
    credit = {"path": str(DATA / "tables" / "taiwan_credit.csv.gz"), "id": "ID"}
    bills = {"path": str(DATA / "tables" / "taiwan_bills.csv.gz"), "id": "ID", "time": "month"}
    loans = {"path": str(DATA / "events" / "bpic2012_full.events.csv.gz"), "id": "case_id", "time": "time"}
    default = "default payment next month"
    others = pd.read_csv(credit["path"], nrows=0).columns.drop(["ID", "LIMIT_BAL", "AGE", default])
    return {
        "next-bill": {"history": bills, "target": {"next": "bill"}, "criterion": "mae"},
        "two-behind": {"history": bills, "target": {"when": "months_late >= 2", "within": "60d"}},
        "default-long": {"table": credit, "history": bills, "target": default, "ignore": list(others)},
        "default-wide": {"table": credit, "target": default},
        "cancellation": {
            "events": loans | {"event": "activity"},
            "target": {"event": "A_CANCELLED+COMPLETE", "within": "30d"},
            "observe": {"after": "10d"},
        },
    }


def accuracy():
    rows, tested = [], {}
    with TemporaryDirectory() as folder:
        for name, settings in public_studies().items():
            (study := Path(folder, f"{name}.yml")).write_text(json.dumps({"name": name, **settings}))
            run = run_study(study, folder)
            headline, test = run.summary()["headline"], load_dataset(run.private / "cases").test
            tested[name] = set(test.ids)
            repeating = np.nan if test.baseline is None else np.abs(test.y - test.baseline).mean()
            figures = headline.get("AUC"), headline.get("MAE"), repeating
            rows.append((name, headline["cases"] - len(test), len(test), *figures))
    table = pd.DataFrame(rows, columns=["study", "train", "test", "AUC", "MAE", "MAE of repeating"])
    print(table.round(4).to_string(index=False))
    print("Long and wide have the same test customers:", tested["default-long"] == tested["default-wide"])


def speed(largest):
    rows = []

    def run(name, job, *arguments):
        (cases, spec), *figures = apart(job, *arguments)
        rows.append((name, customers, cases, *figures))
        return spec

    for customers in (largest // 10, largest):
        with TemporaryDirectory() as name:
            folder = Path(name)
            apart(write_data, folder, customers)
            run(f"{MONTHS} months, 3 amounts", train, folder / "bills.yml")
            run("the same by pandas pivots", by_pandas, folder / "history.parquet")
            spec = run("demo: table, bills, events", train, folder / "study.yml")
            run("demo, sample of 50,000", train, folder / "study.yml", ["sample.rows=50000"])
            run("demo, streamed for scoring", score, folder / "study.yml", spec)
    table = pd.DataFrame(rows, columns=["job", "customers", "cases", "wall s", "CPU s", "peak GB"])
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    if sys.argv[1:] == ["public"]:
        accuracy()
    elif sys.argv[1:] == ["capped"]:
        capped()
    else:
        speed(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
