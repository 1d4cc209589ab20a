"""The points scorecard against optbinning's, on six public credit tables: test AUC and fitting time.

    python benchmarks/scorecard.py PYTHON_WITH_OPTBINNING

Both fit on one thread, one after the other. Times are the least CPU time of three fits, which leaves out
imports and compiling. EBM's figures are the recorded ones: it uses all inputs, in fine bands.
"""

import json
import subprocess
import sys
import time

import pandas as pd
from public_data import DATA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

TUNED_ON = ["hmeq", "polish", "lending_2018"]


def table(task, part):
    frame = pd.read_csv(next(DATA.glob(f"*/{task}.{part}.csv*")), low_memory=False)
    return frame.drop(columns=["id", "y"]), frame["y"]


def ours(X):
    from semma import PointsScorecard

    return PointsScorecard()


def optbinning(X):
    from optbinning import BinningProcess, Scorecard

    binning = BinningProcess(
        list(X),
        categorical_variables=list(X.select_dtypes(exclude="number")),
        selection_criteria={"iv": {"min": 0.02, "strategy": "highest", "top": 15}},
    )
    return Scorecard(binning, LogisticRegression(max_iter=1000))


def measure(make, task, **fitting):
    (X, y), (test, truth) = table(task, "train"), table(task, "test")
    seconds = []
    with threadpool_limits(1):
        for _ in range(3):
            start = time.process_time()
            model = make(X).fit(X, y, **fitting)
            seconds.append(time.process_time() - start)
    return roc_auc_score(truth, model.predict_proba(test)[:, 1]), min(seconds)


def main(peer_python):
    rows = {}
    for task, ebm in pd.read_csv(DATA / "credit" / "reference.csv", index_col="task")["ebm_auc"].items():
        peer = subprocess.run([peer_python, __file__, "--peer", task], stdout=subprocess.PIPE, check=True)
        (peer_auc, peer_seconds), (auc, seconds) = json.loads(peer.stdout), measure(ours, task)
        rows[task + " (tuned on)" * (task in TUNED_ON)] = {
            "AUC": auc,
            "optbinning": peer_auc,
            "gain": auc - peer_auc,
            "EBM": ebm,
            "seconds": seconds,
            "optbinning seconds": peer_seconds,
            "times faster": peer_seconds / seconds,
        }
    results = pd.DataFrame(rows).T
    results.loc["mean"] = results.mean()
    print(results.round(4).to_string())


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        # Its default would give missing values and special codes no weight.
        own_weights = {"metric_missing": "empirical", "metric_special": "empirical"}
        print(json.dumps(measure(optbinning, sys.argv[2], **own_weights)))
    else:
        main(sys.argv[1])
