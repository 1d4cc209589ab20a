"""CPU time to fit the scorecard, side by side with imodels' RuleFit, and to score with it.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/rules_speed.py [--peer PYTHON]

Both learn from the first fold of each two-class set. RuleFit may keep 30 rules, and is handed the count of
each event, which is not timed. It runs in an environment of its own that is made on first use.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from rules import LARGER, SMALL, folds, load
from semma import EventLog, SequenceRuleClassifier

PEER_HOME = Path(tempfile.gettempdir()) / "semma-imodels"
PEER = ["imodels==3.0.4", "six"]  # It imports six without asking for it.
SCORED, LENGTH = 1_000_000, 50


def peer_python():
    python = PEER_HOME / "bin" / "python"
    if not (PEER_HOME / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", PEER_HOME], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEER], check=True)
        (PEER_HOME / "ready").touch()
    return python


def timed(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def fitting(name, peer, file):
    log, y = load(name)
    train, test = next(folds(y))
    counts = np.zeros((len(log), len(log.names)))
    np.add.at(counts, (log.owners(), log.codes), 1)
    np.savez(file, train=counts[train], y=y[train], test=counts[test])
    done = subprocess.run([peer, Path(__file__).with_name("rules_peer.py"), file], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    theirs = json.loads(done.stdout.splitlines()[-1])
    model, seconds = timed(SequenceRuleClassifier().fit, log[train], y[train])
    return {
        "set": name,
        "CPU s": seconds,
        "RuleFit CPU s": theirs["seconds"],
        "times faster": theirs["seconds"] / seconds,
        "AUC": roc_auc_score(y[test], model.predict_proba(log[test])[:, 1]),
        "RuleFit AUC": roc_auc_score(y[test], theirs["predicted"]),
    }


def scoring():
    """The Taiwan scorecard on simulated sequences of its events, a few days apart."""
    log, y = load("taiwan")
    model = SequenceRuleClassifier().fit(log, y)
    random = np.random.default_rng(0)
    days = random.integers(1, 7, (SCORED, LENGTH), np.int16).cumsum(axis=1).ravel()
    many = EventLog.from_arrays(
        np.arange(SCORED).repeat(LENGTH),
        np.datetime64("2025-01-01") + days,
        random.choice(log.codes, SCORED * LENGTH),
        log.names,
        ids=pd.RangeIndex(SCORED),
    )
    for job in (model.predict_proba, model.reasons):
        seconds = timed(job, many)[1]
        print(
            f"{job.__name__}, {len(model.rules_)} rules: {seconds:.1f} CPU s for {SCORED:,} sequences of "
            f"{LENGTH} events, {60 / seconds * SCORED / 1e6:.1f} million a minute"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="a Python that has imodels")
    peer = parser.parse_args().peer or peer_python()
    SequenceRuleClassifier().fit(
        *load(SMALL)
    )  # Compiles and imports; RuleFit's imports are not timed either.
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame([fitting(name, peer, Path(folder) / "fold.npz") for name in [*LARGER, SMALL]])
    print(table.to_string(index=False, float_format="{:.3f}".format))
    print(
        f"Times faster: {table['RuleFit CPU s'].sum() / table['CPU s'].sum():.1f} in total, "
        f"geometric mean {np.exp(np.log(table['times faster']).mean()):.1f}",
        flush=True,
    )
    scoring()


if __name__ == "__main__":
    main()
