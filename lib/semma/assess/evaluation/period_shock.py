"""The allowance for good and bad periods in the interval of a total."""

import numpy as np
import pandas as pd

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.durations import Duration

_MAX_DATE_COUNT = 36


def estimate_period_shock(
    train: EvaluationSet, test: EvaluationSet, horizon: Duration | None = None
) -> float:
    """Return the relative error that period effects may give the test total of an unbiased model.

    The predictions of `train` must be out of fold. The variance of the mean residual across dates gives the
    size of a shock, and two dates share a shock in proportion to the overlap of their `horizon`.
    """
    from scipy.special import stdtrit  # Slow to import, and scoring does not need it.

    if train.dates is None or test.dates is None:
        return 0.0
    y, weights = np.r_[train.y, test.y], np.r_[train.sample_weight, test.sample_weight]
    dates = np.r_[train.dates, test.dates]
    days = (dates - dates.min()) / (np.timedelta64(1, "D") if dates.dtype.kind == "M" else 1)
    if len(np.unique(days)) > _MAX_DATE_COUNT:
        days = days // (step := days.max() / _MAX_DATE_COUNT) * step
    residuals = np.r_[train.predicted, test.predicted] - y
    rows = pd.DataFrame({"is_test": np.arange(len(y)) >= len(train), "day": days, "residual": residuals})
    groups = rows.assign(weight=weights).dropna().groupby(["is_test", "day"])
    summaries = [(*key, *_summarize_residuals(group)) for key, group in groups]
    mean_target = np.average(y, weights=weights)
    if len(summaries) < 4 or not mean_target:
        return 0.0
    is_test, days, sizes, means, sampling_variances = map(np.array, zip(*summaries, strict=True))
    if is_test.all():
        return 0.0

    overlap = np.clip(1 - np.abs(days[:, None] - days) / (horizon.days if horizon else 1e-9), 0, 1)
    is_same_role = is_test[:, None] == is_test
    centering = np.eye(len(days)) - is_same_role / is_same_role.sum(axis=1)
    deviations, expected = centering @ means, centering @ overlap
    variance = max((deviations @ deviations) / np.trace(expected) - sampling_variances.mean(), 0)
    contrast = np.where(is_test, 1, -1) * sizes / (is_same_role @ sizes)  # The model's level is training's.
    freedom = np.trace(expected) ** 2 / np.trace(expected @ expected)
    standard_error = np.sqrt(variance * max(contrast @ overlap @ contrast, 0))
    return float(stdtrit(freedom, 0.975) * standard_error / abs(test.compute_mean(test.y) or mean_target))


def _summarize_residuals(rows: pd.DataFrame) -> tuple[float, float, float]:
    """Return the total weight, the weighted mean residual, and the sampling variance of that mean."""
    residuals, weights = rows["residual"].to_numpy(), rows["weight"].to_numpy()
    mean = np.average(residuals, weights=weights)
    variance = ((weights * (residuals - mean)) ** 2).sum() / weights.sum() ** 2
    return weights.sum(), mean, variance * len(rows) / max(len(rows) - 1, 1)
