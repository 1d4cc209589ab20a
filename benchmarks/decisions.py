"""CPU seconds to profile, assess, assign actions to and export a simulated list of a million customers."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import optimize, sparse

from semma import assess
from semma.data import profiling
from semma.io.write import write_list
from semma.quality import leakage
from semma.study.decisions import Action

PEER_ROWS = 50_000


def seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def ladder(rows):
    return [
        Action(name="text", cost=0.1, recovery=0.02),
        Action(name="letter", cost=1, recovery=0.05, capacity=rows // 10),
        Action(name="call", cost=5, recovery=0.15, capacity=rows // 50),
        Action(name="suspend", cost=20, recovery=0.3, capacity=rows // 200),
    ]


def whole_programme(at_risk, eligible, actions):
    """The same assignment, with a variable for each customer and action."""
    gains = np.column_stack([at_risk * action.recovery - action.cost for action in actions])
    row, action = np.nonzero(eligible & (gains > 0))
    places = np.r_[row, len(gains) + action], np.tile(np.arange(len(row)), 2)
    limits = np.r_[np.ones(len(gains)), [action.capacity or len(gains) for action in actions]]
    return optimize.linprog(-gains[row, action], sparse.coo_array((np.ones(2 * len(row)), places)), limits)


def main(rows, folder):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.lognormal(size=(rows, 18))).add_prefix("x")
    X["region"], X["plan"] = (pd.Series(random.integers(0, n, rows)).astype(str) for n in (300, 5))
    risk, exposure = random.beta(1, 9, rows), random.lognormal(5, 1, rows).round(2)
    y, ids = random.random(rows) < risk, pd.Series(np.arange(rows)).astype(str)
    eligible = random.random((rows, 4)) < 0.7
    pool = pd.DataFrame({number: risk ** (1 + number / 50) for number in range(15)})
    listed = pd.DataFrame({"id": ids, "prediction": risk, "as_of": pd.Timestamp("2026-01-31")})
    listed = listed.assign(exposure=exposure, action="call", reasons="reminder, then no payment; late twice")
    few = slice(PEER_ROWS)

    def assign(part):
        actions = ladder(len(risk[part]))
        return assess.assign_actions(risk[part], exposure[part], actions, ids[part], eligible[part])

    jobs = {
        "summaries and worth of 20 columns": lambda: (
            profiling.summarise_columns(X, y),
            profiling.variable_worth(X, y),
        ),
        "leak checks": lambda: leakage.find_leaks(X, y),
        "errors of 15 models": lambda: assess.compare_errors(pool, y, "log_loss"),
        "fit statistics and rankings": lambda: (
            assess.compute_fit_statistics({"test": assess.EvaluationSet.from_arrays(y, risk, "log_loss")}),
            assess.score_rankings(y, risk),
        ),
        "drift profile": lambda: assess.Profile.of(X, scores=risk),
        "personal limits, fitted": lambda: assess.PersonalLimits().fit(
            X, exposure, exposure * X["x0"] ** 0.2
        ),
        "four actions assigned": lambda: assign(slice(None)),
        "list as .parquet": lambda: write_list(listed, folder / "list.parquet"),
        "list as .csv": lambda: write_list(listed, folder / "list.csv"),
        "list as .xlsx": lambda: write_list(listed, folder / "list.xlsx"),
    }
    pairs = {
        "four actions, against one HiGHS programme": (
            lambda: assign(few),
            lambda: whole_programme((risk * exposure)[few], eligible[few], ladder(len(risk[few]))),
        ),
        ".csv, against pandas": (
            lambda: write_list(listed[few], folder / "few.csv"),
            lambda: listed[few].to_csv(folder / "peer.csv", index=False),
        ),
        ".xlsx, against pandas with XlsxWriter": (
            lambda: write_list(listed[few], folder / "few.xlsx"),
            lambda: listed[few].to_excel(folder / "peer.xlsx", index=False, engine="xlsxwriter"),
        ),
    }
    table = [(name, rows, seconds(job), np.nan) for name, job in jobs.items()]
    table += [(name, len(risk[few]), seconds(ours), seconds(peer)) for name, (ours, peer) in pairs.items()]
    table = pd.DataFrame(table, columns=["job", "rows", "CPU s", "peer"])
    table["times faster"] = table["peer"] / table["CPU s"]
    print(table.to_string(index=False, float_format="{:.2f}".format, na_rep=""))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000, Path(scratch))
