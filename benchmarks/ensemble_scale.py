"""Time and memory of the default ensemble on simulated tables.

python benchmarks/ensemble_scale.py [--rows 300000] [--criterion log_loss]
"""

import argparse
import resource
import time

import numpy as np
import pandas as pd

from semma import EnsembleClassifier, EnsembleRegressor
from semma.ensemble.losses import CLASS_CRITERIA, error

SCORED_ROWS = 100_000


def simulate(rows, inputs, classes, seed):
    """Skewed amounts, counts with gaps and categories; and the truth, which no model can beat."""
    random = np.random.default_rng(seed)
    columns = {}
    for number in range(inputs):
        if number % 10 == 9:
            columns[f"x{number}"] = pd.Categorical.from_codes(random.integers(0, 8, rows), list("ABCDEFGH"))
        elif number % 2:
            counts = random.poisson(2, rows).astype(np.float32)
            columns[f"x{number}"] = np.where(random.random(rows) < 0.05, np.nan, counts)
        else:
            columns[f"x{number}"] = random.lognormal(size=rows).astype(np.float32)
    X = pd.DataFrame(columns, copy=False)
    logs = np.log(X[[f"x{number}" for number in range(0, 20, 2)]].to_numpy())
    score = logs @ np.linspace(0.5, 0.1, 10) + logs[:, 0] * logs[:, 1] / 2 + np.sin(2 * logs[:, 2])
    score += (X.x1 > 2) * (X.x9 == "A") + 0.2 * X.x3.fillna(4)
    if classes:
        truth = 1 / (1 + np.exp(3 - score.to_numpy()))
        return X, (random.random(rows) < truth).astype(int), truth
    return X, (100 + 5 * score + 5 * random.normal(size=rows)).to_numpy(), 100 + 5 * score.to_numpy()


def timed(action):
    wall, cpu = time.perf_counter(), time.process_time()
    result = action()
    return result, time.perf_counter() - wall, time.process_time() - cpu


def measure(rows, inputs, criterion):
    classes = criterion in CLASS_CRITERIA
    X, y, _ = simulate(rows, inputs, classes, seed=0)
    model = (EnsembleClassifier if classes else EnsembleRegressor)(criterion=criterion)
    _, fit_wall, fit_cpu = timed(lambda: model.fit(X, y))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    X, y, truth = simulate(SCORED_ROWS, inputs, classes, seed=1)
    predicted, wall, cpu = timed(lambda: model.predict_proba(X)[:, 1] if classes else model.predict(X))
    return {
        "rows": rows,
        "inputs": inputs,
        "fit s": fit_wall,
        "fit CPU s": fit_cpu,
        "peak GB": peak,
        "predict 100k s": wall,
        "predict 100k CPU s": cpu,
        "reasons 100k s": timed(lambda: model.contributions(X))[1],
        "error ÷ truth's": error(criterion, y, predicted) / error(criterion, y, truth),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--criterion", default="log_loss")
    options = parser.parse_args()
    EnsembleRegressor(["small network"]).fit(np.eye(10), np.arange(10))  # Loads the compiled kernel.
    table = [measure(6000, 40, options.criterion), measure(options.rows, 65, options.criterion)]
    print(pd.DataFrame(table).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
