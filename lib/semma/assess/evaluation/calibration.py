"""Whether predictions are too high or too low: in total, in a group of cases, and by decile."""

import numpy as np
import pandas as pd

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.metrics import select_complete_rows
from semma.assess.evaluation.ranking import count_rows_at_depths, make_even_depths
from semma.data.profiling import is_binary
from semma.stats.intervals import compute_margin, compute_mean_rate_interval, get_verdict
from semma.stats.privacy import encode_customers, select_boundaries


def get_calibration_verdict(low: float, high: float) -> str:
    """Return "too high", "too low" or "within noise" for an interval of the relative bias."""
    return get_verdict(low, high, "too high", "too low")


def compute_total_bias(evaluation: EvaluationSet, shock: float = 0.0) -> pd.DataFrame:
    """Return the relative bias of each model's total. `shock` is from `estimate_period_shock`.

    Columns: model, predicted total, actual total, bias share, low, high, verdict. The fractions are NaN
    where the actual total is zero.
    """
    evaluation, rows = select_complete_rows(evaluation), []
    y, weights, mean = evaluation.y, evaluation.sample_weight, evaluation.compute_mean(evaluation.y)
    scale = abs(mean) or np.nan
    for name, column in evaluation.predictions.items():
        predicted = column.to_numpy(dtype=float)
        bias = evaluation.compute_mean(predicted - y) / scale
        influence = predicted - y - bias * np.sign(mean) * y
        margin = np.hypot(compute_margin(influence, evaluation.groups, sample_weight=weights) / scale, shock)
        bounds = bias - margin, bias + margin
        totals = (predicted * weights).sum(), (y * weights).sum()
        rows.append((name, *totals, bias, *bounds, get_calibration_verdict(*bounds)))
    columns = ["model", "predicted total", "actual total", "bias share", "low", "high", "verdict"]
    return pd.DataFrame(rows, columns=columns)


def compute_group_calibration(evaluation: EvaluationSet, shock: float = 0.0) -> dict:
    """Return the champion's {predicted, actual, calibration}: both means, and the verdict.

    A group may have no event, so the interval is that of the actual mean and not of a ratio to it.
    """
    y, weights = evaluation.y, evaluation.sample_weight
    actual, predicted = evaluation.compute_mean(y), evaluation.compute_mean(evaluation.predicted)
    if evaluation.is_classification:
        margins = np.abs(np.array(compute_mean_rate_interval(y, evaluation.groups, weights)) - actual)
    else:
        margins = np.full(
            2, compute_margin(y - evaluation.predicted, evaluation.groups, sample_weight=weights)
        )
    below, above = np.hypot(margins, shock * actual)
    bias, scale = predicted - actual, abs(actual) or 1.0
    verdict = get_calibration_verdict((bias - above) / scale, (bias + below) / scale)
    return {"predicted": predicted, "actual": actual, "calibration": verdict}


def compute_calibration_curve(evaluation: EvaluationSet) -> pd.DataFrame:
    """Return the means in each decile of the prediction, ascending. Equal predictions share a bin.

    Columns: rows, predicted, actual, and low and high: the interval of actual.
    """
    predicted = evaluation.predicted
    order = np.argsort(predicted)
    ordered = predicted[order]
    depths = make_even_depths(len(order), max_step_count=10)[:-1]
    edges = ordered[count_rows_at_depths(depths, evaluation.sample_weight[order]).clip(max=len(order) - 1)]
    customers = encode_customers(evaluation.ids, len(order))[order]
    edges = edges[select_boundaries(np.searchsorted(ordered, edges), customers)]
    codes, has_two_classes, rows = (
        np.searchsorted(edges, predicted, side="right"),
        is_binary(evaluation.y),
        [],
    )
    for code in range(len(edges) + 1):
        subset = evaluation[codes == code]
        actual = subset.compute_mean(subset.y)
        if has_two_classes:
            low, high = compute_mean_rate_interval(subset.y, subset.groups, subset.sample_weight)
        else:
            margin = compute_margin(subset.y, subset.groups, sample_weight=subset.sample_weight)
            low, high = actual - margin, actual + margin
        rows.append((len(subset), subset.compute_mean(subset.predicted), actual, low, high))
    return pd.DataFrame(rows, columns=["rows", "predicted", "actual", "low", "high"])
