"""The table of fit statistics, as SAS Enterprise Miner has it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from semma.assess.evaluation.calibration import compute_total_bias
from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.metrics import compute_errors
from semma.assess.evaluation.ranking import compute_auc, compute_captured_fraction, divide_or_nan
from semma.ensemble.losses import error
from semma.stats.intervals import compute_mean_rate_interval


def compute_fit_statistics(roles: Mapping[str, EvaluationSet], shock: float = 0.0) -> pd.DataFrame:
    """Return a row for the champion of each set in `roles`. Rows with no prediction are excluded.

    Columns for classification: role, rows, event rate, ASE, log loss, misclassification rate, AUC, Gini, KS,
    lift at 10% (of the list). For regression: role, rows, mean target, ASE, RMSE, MAE, MAPE (a fraction; NaN
    if a target is zero), R², bias share. Event rate, AUC, MAE and bias share have intervals, such as
    "AUC low" and "AUC high".
    """
    rows = []
    for role, evaluation in roles.items():
        subset = evaluation.select_models([evaluation.champion]).drop_incomplete_rows()
        row = {"role": role, "rows": len(subset)}
        if len(subset):
            row |= (
                _measure_classifier(subset) if subset.is_classification else _measure_regressor(subset, shock)
            )
        rows.append(row)
    return pd.DataFrame(rows)


def compute_error(evaluation: EvaluationSet, criterion: str) -> float:
    """Return the champion's weighted mean loss under `criterion`."""
    return error(criterion, evaluation.y, evaluation.predicted, evaluation.sample_weight)


def compute_r_squared(evaluation: EvaluationSet) -> float:
    """Return the champion's R², or NaN if `y` is constant."""
    variance = evaluation.compute_mean((evaluation.y - evaluation.compute_mean(evaluation.y)) ** 2)
    return float(1 - divide_or_nan(compute_error(evaluation, "mse"), variance))


def _measure_classifier(evaluation: EvaluationSet) -> dict:
    y, roc = evaluation.y, compute_auc(evaluation)
    rate_interval = compute_mean_rate_interval(y, evaluation.groups, evaluation.sample_weight)
    return {
        **_name_interval("event rate", evaluation.compute_mean(y), *rate_interval),
        "ASE": compute_error(evaluation, "brier"),
        "log loss": compute_error(evaluation, "log_loss"),
        "misclassification rate": evaluation.compute_mean((evaluation.predicted >= 0.5) != y),
        **_name_interval("AUC", roc["auc"], roc["low"], roc["high"]),
        "Gini": 2 * roc["auc"] - 1,
        "KS": roc["ks"],
        "lift at 10%": compute_captured_fraction(evaluation, 0.1, by_exposure=False) / 0.1,
    }


def _measure_regressor(evaluation: EvaluationSet, shock: float) -> dict:
    squared_error = compute_error(evaluation, "mse")
    absolute_error = compute_errors(replace(evaluation, criterion="mae")).iloc[0]
    bias = compute_total_bias(evaluation, shock).iloc[0]
    return {
        "mean target": evaluation.compute_mean(evaluation.y),
        "ASE": squared_error,
        "RMSE": np.sqrt(squared_error),
        **_name_interval("MAE", *absolute_error[["error", "low", "high"]]),
        "MAPE": compute_error(evaluation, "mape") if evaluation.y.all() else np.nan,
        "R²": compute_r_squared(evaluation),
        **_name_interval("bias share", *bias[["bias share", "low", "high"]]),
    }


def _name_interval(name: str, value: float, low: float, high: float) -> dict[str, float]:
    return {name: value, f"{name} low": low, f"{name} high": high}
