"""The champion's metrics in groups of cases: by segment and by month."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.assess.evaluation.calibration import compute_group_calibration
from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.fit_statistics import compute_error, compute_r_squared
from semma.assess.evaluation.ranking import compute_auc, divide_or_nan, rank_list
from semma.quality.drift import Profile, compute_drift
from semma.stats.intervals import compute_mean_rate_interval
from semma.stats.levels import assign_reportable_levels, encode_repeated_customers
from semma.stats.privacy import encode_customers, has_enough_customers

_FALSE_ALARM_COLUMNS = ["false alarm rate", "low", "high", "share of false alarms"]
_FAIRNESS_COLUMNS = ["segment", "level", "rows", "predicted", "actual", "calibration", "AUC", "MAE", "R²"]
_STABILITY_COLUMNS = [
    "segment", "level", "role", "month", "rows", "Gini", "Gini low", "Gini high", "KS", "MAE",
    "predicted", "actual", "calibration", "psi", "stability",
]  # fmt: skip


def compute_group_metrics(evaluation: EvaluationSet, shock: float = 0.0) -> dict:
    """Return the metrics of one group of cases, in which the rows of a customer are dependent.

    The keys are rows, predicted, actual and calibration; then AUC, Gini, Gini low, Gini high and KS for
    classification, or MAE and R² for regression. `shock` is from `estimate_period_shock`.
    """
    evaluation = replace(evaluation, groups=evaluation.ids)
    metrics = {"rows": len(evaluation)} | compute_group_calibration(evaluation, shock)
    if not evaluation.is_classification:
        return metrics | {"MAE": compute_error(evaluation, "mae"), "R²": compute_r_squared(evaluation)}
    roc = compute_auc(evaluation)
    gini = {"Gini": 2 * roc["auc"] - 1, "Gini low": 2 * roc["low"] - 1, "Gini high": 2 * roc["high"] - 1}
    return metrics | {"AUC": roc["auc"], **gini, "KS": roc["ks"]}


def compute_segment_metrics(
    evaluation: EvaluationSet, flagged: ArrayLike | None = None, shock: float = 0.0
) -> pd.DataFrame:
    """Return a row for each level of each column of `evaluation.segments`. Numbers get about five bins.

    Columns: segment, level, those of `compute_group_metrics` and, given `flagged`, flag rate. Classification
    adds false alarm rate (the fraction of non-events that are flagged), its low and high, and share of false
    alarms; there `flagged` defaults to the top tenth of the list.
    """
    evaluation = evaluation.select_models([evaluation.champion])
    flags = None if flagged is None else np.asarray(flagged, dtype=float)
    if flags is None and evaluation.is_classification:
        flags = rank_list(evaluation).compute_top_membership(0.1)
    rows = []
    for name, column in () if evaluation.segments is None else evaluation.segments.items():
        codes, labels = assign_reportable_levels(
            column, bands=5, customers=encode_repeated_customers(evaluation.ids)
        )
        for code, label in enumerate(labels):
            subset = evaluation[is_member := codes == code]
            row = {"segment": name, "level": label} | compute_group_metrics(subset, shock)
            if flags is not None:
                row["flag rate"] = subset.compute_mean(flags[is_member])
                if evaluation.is_classification:
                    row |= _measure_false_alarms(evaluation, flags, is_member)
            rows.append(row)
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["segment", "level", "rows"])


def compute_monthly_metrics(roles: Mapping[str, EvaluationSet], score_model: str) -> pd.DataFrame:
    """Return a row for each role and month of `dates` that has at least ten customers.

    Columns: role, month, those of `compute_group_metrics`, psi and stability. The PSI is of the predictions
    of `score_model`, which must be comparable across rows, against all those of the first role.
    """
    profile = Profile.of(pd.DataFrame(), scores=next(iter(roles.values())).predictions[score_model])
    rows = []
    for role, evaluation in roles.items():
        evaluation = evaluation[~np.isnan(evaluation.predicted)]
        months, dates = np.full(len(evaluation), "all"), evaluation.dates
        if dates is not None and dates.dtype.kind == "M":
            months = dates.astype("datetime64[M]").astype(str)
        for month in np.unique(months):
            subset = evaluation[months == month]
            if has_enough_customers(encode_customers(subset.ids, len(subset))):
                counts = profile.count(pd.DataFrame(), scores=subset.predictions[score_model])
                drift = compute_drift(profile, counts)[["psi", "band"]].rename(columns={"band": "stability"})
                row = {"role": role, "month": str(month)} | compute_group_metrics(subset)
                rows.append(row | next(iter(drift.to_dict("records")), {}))
    return (
        pd.DataFrame(rows).sort_values("month", kind="stable", ignore_index=True) if rows else pd.DataFrame()
    )


def select_fairness_columns(metrics: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `compute_segment_metrics` that show whom the model flags."""
    return metrics.filter([*_FAIRNESS_COLUMNS, "flag rate", *_FALSE_ALARM_COLUMNS])


def select_stability_columns(metrics: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of the segment or monthly `metrics` under the validation pack's headings."""
    rates = {"predicted": "predicted rate", "actual": "event rate"} if "Gini" in metrics else {}
    return metrics.filter(_STABILITY_COLUMNS).rename(columns={"rows": "cases"} | rates)


def _measure_false_alarms(evaluation: EvaluationSet, flags: NDArray, is_member: NDArray) -> dict:
    is_negative, weights = evaluation.y == 0, evaluation.sample_weight
    rows = is_negative & is_member
    if not has_enough_customers(np.flatnonzero(rows) if evaluation.ids is None else evaluation.ids[rows]):
        return dict.fromkeys(_FALSE_ALARM_COLUMNS, np.nan)
    false_alarms = flags[rows] @ weights[rows]
    values = (
        false_alarms / weights[rows].sum(),
        *compute_mean_rate_interval(flags[rows], sample_weight=weights[rows]),
        divide_or_nan(false_alarms, flags[is_negative] @ weights[is_negative]),
    )
    return dict(zip(_FALSE_ALARM_COLUMNS, map(float, values), strict=True))
