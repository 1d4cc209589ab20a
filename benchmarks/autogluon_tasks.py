"""Test error and CPU time of the default study, side by side with AutoGluon.

python benchmarks/autogluon_tasks.py [--others] [--peer PYTHON | --alone]

AutoGluon runs its default preset with five bagging folds, without torch, CatBoost or XGBoost, in an
environment of its own that is made on first use. Both sides get one thread, so none is spent on waiting.
With `--alone` only the estimator is fitted, and AutoGluon's error is the recorded one, where there is any.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from public_data import DATA
from sklearn import datasets

import semma
from semma.ensemble.losses import error

PEER_HOME = Path(tempfile.gettempdir()) / "semma-autogluon"
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"], "1")


def peer_python():
    python = PEER_HOME / "bin" / "python"
    if not (PEER_HOME / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", PEER_HOME], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "autogluon.tabular[lightgbm]==1.6.3"], check=True
        )
        (PEER_HOME / "ready").touch()
    return python


def fixed_tasks():
    for row in pd.read_csv(DATA / "tasks" / "reference.csv").itertuples():
        train, test = (
            pd.read_csv(DATA / "tasks" / f"{row.task}.{part}.csv.gz") for part in ("train", "test")
        )
        yield row.task, row.criterion, train, test


def other_tasks():
    """Tables that played no part in choosing the defaults, most of them small or wide."""
    german = pd.read_csv(DATA / "tables" / "german_credit.csv.gz")
    load = pd.read_csv(DATA / "tables" / "pjme_load.csv.gz", parse_dates=["Datetime"]).sort_values("Datetime")
    lags = pd.DataFrame({f"lag{hours}": load.PJME_MW.shift(hours) for hours in (24, 25, 48, 168)})
    lags = lags.assign(hour=load.Datetime.dt.hour, weekday=load.Datetime.dt.day_of_week)
    digits, digit = datasets.load_digits(return_X_y=True)
    tables = {
        "german": ("log_loss", german.drop(columns="class"), german["class"] - 1),
        "breast_cancer": ("log_loss", *datasets.load_breast_cancer(return_X_y=True)),
        "diabetes": ("mse", *datasets.load_diabetes(return_X_y=True)),
        "odd_digits": ("log_loss", digits, digit % 2),
        "load": ("mae", lags[168::20], load.PJME_MW[168::20]),
        "simulated_friedman": ("mse", *datasets.make_friedman1(3000, 40, noise=1, random_state=0)),
        "simulated_wide": (
            "log_loss",
            *datasets.make_classification(1500, 100, n_informative=8, random_state=0),
        ),
    }
    for name, (criterion, X, y) in tables.items():
        table = pd.DataFrame(X).add_prefix("x_").assign(y=np.asarray(y), id=range(len(y)))
        train = table.sample(frac=0.6, random_state=0).sort_index()
        yield name, criterion, train, table.drop(train.index)


def children_seconds():
    return sum(os.times()[2:4])


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ONE_THREAD)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.splitlines()[-1]


def fit(criterion, train):
    """The default estimator, and the CPU seconds that it took."""
    kind = semma.EnsembleClassifier if criterion == "log_loss" else semma.EnsembleRegressor
    started = time.process_time()
    model = kind(criterion=criterion, n_jobs=1).fit(train.drop(columns=["id", "y"]), train.y)
    return model, time.process_time() - started


def measure_alone(name, criterion, train, test):
    model, seconds = fit(criterion, train)
    ours = error(criterion, test.y, model.predict_all(test)["mixer"])
    recorded = pd.read_csv(DATA / "tasks" / "reference.csv", index_col="task").autogluon_error
    ratio = ours / recorded.get(name, np.nan)
    return {"task": name, "criterion": criterion, "error": ours, "÷ AutoGluon's": ratio, "CPU s": seconds}


def measure(name, criterion, train, test, peer, folder):
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    pd.concat([train.assign(part="train"), test.assign(part="test")]).to_csv(folder / "all.csv", index=False)
    study = {"name": name, "table": {"path": "all.csv", "id": "id"}, "target": "y", "criterion": criterion}
    (folder / "study.yml").write_text(json.dumps(study | {"split": {"column": "part"}}))

    script = Path(__file__).with_name("autogluon_peer.py")
    theirs = json.loads(run(peer, script, folder / "train.csv", folder / "test.csv", criterion))
    started = children_seconds()
    report = run(sys.executable, "-m", "semma", "run", folder / "study.yml", "--out", folder)
    run_seconds = children_seconds() - started
    ours = semma.score(Path(report).parent, table=folder / "test.csv").prediction
    return {
        "task": name,
        "criterion": criterion,
        "error ÷ AutoGluon's": error(criterion, test.y, ours) / error(criterion, test.y, theirs["predicted"]),
        "AutoGluon's error": error(criterion, test.y, theirs["predicted"]),
        "AutoGluon fit CPU s": theirs["seconds"],
        "fit CPU s": fit(criterion, train)[1],
        "run CPU s": run_seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--others", action="store_true", help="tables that the defaults were not tuned on")
    parser.add_argument("--peer", help="a Python that has autogluon.tabular")
    parser.add_argument("--alone", action="store_true", help="do not run AutoGluon")
    options = parser.parse_args()
    tasks = list(other_tasks() if options.others else fixed_tasks())
    fit(tasks[0][1], tasks[0][2][:200])  # Compiles and imports; AutoGluon's imports are not timed either.
    if options.alone:
        print(pd.DataFrame([measure_alone(*task) for task in tasks]).to_string(index=False, na_rep=""))
        return
    peer = options.peer or peer_python()
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame([measure(*task, peer, Path(folder)) for task in tasks])
    print(table.to_string(index=False, float_format="{:.4g}".format))
    ratios, seconds = table["error ÷ AutoGluon's"], table.filter(like="CPU").sum()
    shares = seconds / seconds["AutoGluon fit CPU s"]
    print(
        f"Error ÷ AutoGluon's: geometric mean {np.exp(np.log(ratios).mean()):.3f}, worst {ratios.max():.3f}"
    )
    print(
        f"CPU ÷ AutoGluon's fitting: fitting {shares['fit CPU s']:.3f}, whole run {shares['run CPU s']:.3f}"
    )


if __name__ == "__main__":
    main()
