"""Whether a sound model is called sound, where customers recur and months differ. All data is simulated."""

import sys
from pathlib import Path

import numpy as np

from semma import assess

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from campaigns import bias_verdicts

TRIALS = 300


def bands_covered(seed, customers=3000):
    """Each customer is a case on three dates, whose horizons overlap. The predictions are the true risks."""
    random = np.random.default_rng(seed)
    hazard = random.beta(2, 30, customers)
    debts = random.random((4, customers)) < hazard
    y, risk = (debts[:-1] | debts[1:]).ravel() * 1.0, np.tile(1 - (1 - hazard) ** 2, 3)
    tables = (
        assess.compute_calibration_curve(assess.EvaluationSet.from_arrays(y, risk, groups=groups))
        for groups in (None, np.tile(np.arange(customers), 3))
    )
    return [table["predicted"].between(table["low"], table["high"]).mean() for table in tables]


if __name__ == "__main__":
    print("Each figure without, then with, the allowance.")
    print("Calibration bands that cover the truth:", np.mean([*map(bands_covered, range(TRIALS))], axis=0))
    for shock, bias in [(0.15, 1), (0, 1), (0.15, 1.5)]:
        verdicts = np.array([bias_verdicts(seed, shock, bias, size=2000) for seed in range(TRIALS)])
        print(
            f"Called biased, with shocks of {shock} and a true ratio of {bias}:",
            (verdicts != "within noise").mean(axis=0),
        )
