"""How often the report's 95% intervals hold the true value, on simulated test sets."""

import numpy as np
import pandas as pd

from semma import assess

TRIALS = 1000
POPULATION = 2_000_000


def classes(random, rows, base, alike=1):
    """`alike` rows in a row are one customer, with one risk."""
    signal, hidden, noise = np.repeat(random.normal(size=(3, rows // alike)), alike, axis=1)
    risk = 1 / (1 + np.exp(-(base + signal + (alike > 1) * 2 * hidden)))
    return random.random(rows) < risk, 1 / (1 + np.exp(-(base + signal + 0.5 * noise)))


def amounts(random, rows, tail, alike=1):
    size, own = np.repeat(random.normal(size=(2, rows // alike)), alike, axis=1)
    predicted = np.exp(tail * size)
    return predicted * np.exp(0.3 * own + 0.3 * random.normal(size=rows)), predicted


SETTINGS = [
    ("two classes", classes, -1.5, "log_loss", 30, 1),
    ("two classes", classes, -1.5, "log_loss", 2000, 1),
    ("about 5 events", classes, -6.7, "log_loss", 2500, 1),
    ("ten rows a customer", classes, -1.5, "log_loss", 2000, 10),
    ("amounts", amounts, 0.3, "mae", 30, 1),
    ("amounts", amounts, 0.3, "mse", 2000, 1),
    ("ten rows a customer", amounts, 0.3, "mae", 2000, 10),
    ("skewed amounts", amounts, 1.0, "mae", 2000, 1),
    ("skewed amounts", amounts, 1.0, "mse", 200, 1),
    ("skewed amounts", amounts, 1.0, "mse", 2000, 1),
]


def intervals(y, predicted, naive, criterion, groups=None):
    """(estimate, low, high) of each figure."""
    evaluation = assess.EvaluationSet.from_arrays(y, predicted, criterion, groups=groups)
    found = {
        "error": assess.compute_errors(evaluation).iloc[0, 1:4],
        "skill": list(assess.compute_skill(evaluation.copy_with_model("naive", naive), "naive").values())[
            1:4
        ],
        "bias of total": assess.compute_total_bias(evaluation).iloc[0, 3:6],
    }
    rankings = assess.score_rankings(y, predicted, groups=groups).set_index("top share")
    if 0.1 in rankings.index:
        found["captured"] = rankings.loc[0.1, ["captured", "low", "high"]]
    if criterion == "log_loss":
        found["AUC"] = list(assess.compute_auc(evaluation).values())[:3]
    return {name: tuple(values) for name, values in found.items()}


def coverage(name, simulate, shape, criterion, rows, alike):
    random = np.random.default_rng(0)
    y, predicted = simulate(random, POPULATION, shape, alike)
    naive = y.mean()
    truth = {figure: found[0] for figure, found in intervals(y, predicted, naive, criterion).items()}
    groups = np.arange(rows) // alike if alike > 1 else None
    trials = [
        intervals(*simulate(random, rows, shape, alike), naive, criterion, groups) for _ in range(TRIALS)
    ]
    row = {"data": name, "criterion": criterion, "rows": rows}
    for figure, true in truth.items():
        if figure not in trials[0]:
            continue
        low, high = np.array([trial[figure][1:] for trial in trials], dtype=float).T
        row[figure] = ((low <= true) & (true <= high))[~np.isnan(low)].mean()
    return row


if __name__ == "__main__":
    table = pd.DataFrame([coverage(*setting) for setting in SETTINGS])
    print(table.to_string(index=False, float_format="{:.1%}".format, na_rep=""))
