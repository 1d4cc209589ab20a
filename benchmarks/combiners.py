"""Each combiner's test error on fixed pools of predictions, relative to greedy selection's.

python benchmarks/combiners.py
"""

import numpy as np
import pandas as pd
from public_data import DATA

from semma import ComponentMixer
from semma.ensemble.combiners import GreedySelection, Mean, RidgeStacking
from semma.ensemble.filter import create_default_filters
from semma.ensemble.losses import error

FOLDER = DATA / "predictions"
RIVALS = {"mean": Mean, "ridge stacking": RidgeStacking, "greedy selection": GreedySelection}
# The mixer's settings were chosen on the other seeds.
UNSEEN_SEED = 2


def measure(row):
    """Each combiner's test error, and each filter's weight in the mixer."""
    with np.load(FOLDER / f"{row.task}_{row.seed}.npz") as data:
        P, y, new, truth = (
            data[key] for key in (f"{row.pool}_train", "y_train", f"{row.pool}_test", "y_test")
        )
    filters = {
        name: each.set_params(criterion=row.criterion).fit(P, y)
        for name, each in create_default_filters(0).items()
    }
    fitted = {name: kind(row.criterion).fit(P, y) for name, kind in RIVALS.items()} | filters
    fitted["mixer without filters"] = ComponentMixer(row.criterion).fit(P, y, filters={})
    fitted["mixer"] = ComponentMixer(row.criterion).fit(P, y, filters=filters)
    bounds = (0.001, 0.999) if row.criterion == "log_loss" else (None, np.inf)  # As in the reference figures.
    errors = {
        name: error(row.criterion, truth, each.predict(new).clip(*bounds)) for name, each in fitted.items()
    }
    return errors, fitted["mixer"].blend_.reindex(list(filters), fill_value=0)


def geometric_mean(ratios):
    return np.exp(np.log(ratios).mean())


def main():
    reference = pd.read_csv(FOLDER / "reference.csv")
    errors, weights = map(pd.DataFrame, zip(*map(measure, reference.itertuples()), strict=True))
    ratios = errors.div(reference.greedy, axis="index")
    table = {
        "÷ best single": geometric_mean(errors.div(reference.best_single, axis="index")),
        "÷ greedy": geometric_mean(ratios),
        "worst row": ratios.max(),
        **{criterion: geometric_mean(rows) for criterion, rows in ratios.groupby(reference.criterion)},
        "mse and log_loss": geometric_mean(ratios[reference.criterion.isin(["mse", "log_loss"])]),
        "not tuned on": geometric_mean(ratios[reference.seed == UNSEEN_SEED]),
        "without insurance": geometric_mean(ratios[reference.task != "insurance"]),
        "÷ recalibrated greedy": geometric_mean(errors.div(reference.greedy_recalibrated, axis="index")),
        "weight in the mixer": weights.mean(),
    }
    print(f"Geometric means over {len(reference)} rows; columns with no ÷ are relative to greedy selection")
    print(pd.DataFrame(table, errors.columns).round(4).to_string())
    print(f"A filter has weight in the mixer in {weights.any(axis='columns').sum()} rows")


if __name__ == "__main__":
    main()
