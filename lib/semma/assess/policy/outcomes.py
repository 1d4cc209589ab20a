"""What a list holds, how earlier lists turned out, and whether the model still does what it promised.

`listed` holds their rows: id, date and prediction, and where they apply exposure and alert. Earlier lists
also have the `outcome` (0, 1 or the amount; NaN while it is unknown), and may have the `time` of the event,
the `weight` of `compute_no_action_weights`, and the name of their `list`, as one date may have several.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.ranking import (
    Ranking,
    clip_exposure,
    compute_auc,
    compute_captured_fraction,
    compute_priority,
    divide_or_nan,
)
from semma.checks import CheckResult
from semma.durations import Duration, add_duration
from semma.stats.intervals import compute_margin
from semma.stats.privacy import MIN_GROUP_SIZE, has_enough_customers

# A change must be this large, and significant too, to count as decay.
_MAX_AUC_LOSS = 0.05
_LEVEL_FACTOR = 1.25
_POOLED_LIST_COUNT = 3


def summarize_list(listed: pd.DataFrame, classes: bool) -> pd.DataFrame:
    """One list by tenth in its own order, from the top down (wider to hold ten customers), then "all".

    Columns: band, cases, mean prediction, and where they apply exposure, money at risk and alerts.
    Under ten customers, only the number of cases is given.
    """
    if not has_enough_customers(listed.get("id", listed.index)):
        return pd.DataFrame({"band": ["all"], "cases": len(listed), "mean prediction": np.nan})
    predicted = listed["prediction"].to_numpy(dtype=float)
    scores = compute_priority(predicted, listed.get("exposure") if classes else None)
    ranking = Ranking(scores)
    depths = ranking.select_depths(listed.get("id"), max_step_count=10)

    def sum_by_bin(values: ArrayLike, whole: bool = False) -> NDArray:
        sums = ranking.sum_top(values, depths)
        sums = np.rint(sums).astype(int) if whole else sums
        return np.append(np.diff(sums, prepend=0), sums[-1])

    bands = [f"top {depths[0]:.0%}", *(f"{low:.0%} to {high:.0%}" for low, high in pairwise(depths)), "all"]
    ones = np.ones(len(listed))
    table = pd.DataFrame(
        {
            "band": bands,
            "cases": sum_by_bin(ones, whole=True),
            "mean prediction": sum_by_bin(predicted) / sum_by_bin(ones),
        }
    )
    if "exposure" in listed:
        exposure = clip_exposure(listed["exposure"])
        table["exposure"] = sum_by_bin(exposure)
        if classes:
            table["money at risk"] = sum_by_bin(predicted * exposure)
    if "alert" in listed and listed["alert"].notna().any():
        table["alerts"] = sum_by_bin(listed["alert"].to_numpy(dtype=float, na_value=0), whole=True)
    return table if len(depths) > 1 else table[1:].reset_index(drop=True)


def is_new_event(listed: pd.DataFrame, horizon: Duration | None) -> NDArray:
    """Return whether each row is the first to see its event. Lists whose horizons overlap see the same debt.

    An invoice, named in `key`, is one debt on however many lists.
    """
    rows = listed.reset_index(drop=True)
    events = rows[rows["outcome"] == 1].sort_values("date", kind="stable")
    before = events.groupby(_list_case_keys(rows), dropna=False).shift()
    repeated = before["date"].notna()
    if horizon is not None and repeated.any() and "key" not in rows:
        repeated &= events["date"] < add_duration(before["date"], horizon)
    if "time" in rows and "key" not in rows:
        repeated &= (events["time"] == before["time"]) | events["time"].isna()
    return rows.index.isin(events.index[~repeated])


def encode_events(listed: pd.DataFrame, horizon: Duration | None) -> NDArray:
    """Return a code for each row. Rows share a code if their horizons hold the same event."""
    rows = listed.reset_index(drop=True).sort_values("date", kind="stable")
    own = pd.Series(rows.index, rows.index, dtype=float)
    firsts = (
        own.where(is_new_event(rows, horizon)).groupby([rows[name] for name in _list_case_keys(rows)]).ffill()
    )
    return firsts.where(rows["outcome"] == 1, own).sort_index().to_numpy(int)


def _list_case_keys(rows: pd.DataFrame) -> list[str]:
    return [name for name in ("id", "key") if name in rows]


def summarize_list_outcomes(
    listed: pd.DataFrame, classes: bool, horizon: Duration | None = None
) -> pd.DataFrame:
    """A row for each list with known outcomes for at least ten customers.

    Columns: as of, listed, known, predicted, actual. For amounts also MAE and bias share. For classes also
    rate with no action (if any was taken); AUC, low, high and captured in top 10%, all as with no action;
    new events, which no earlier list counts; and with exposure their bad debt.
    """
    listed, rows = listed.assign(new=is_new_event(listed, horizon)) if classes else listed, []
    for (date, *name), whole in listed.groupby([key for key in ("date", "list") if key in listed]):
        known = whole[whole["outcome"].notna()]
        if not has_enough_customers(known["id"]):
            continue
        y, predicted = known["outcome"], known["prediction"]
        label = f"{date:%Y-%m-%d}" if isinstance(date, pd.Timestamp) else f"{date:g}"
        row: dict[str, Any] = {"as of": name[0] if name else label}
        row |= {"listed": len(whole), "known": len(y), "predicted": predicted.mean(), "actual": y.mean()}
        if "in sample" in known and known["in sample"].any():
            row["model learned from it"] = "yes"
        if classes:
            evaluation = _build_evaluation_set(known)
            if "weight" in known:
                row["rate with no action"] = evaluation.compute_mean(evaluation.y)
            area = compute_auc(evaluation)
            row |= {"AUC": area["auc"], "low": area["low"], "high": area["high"]}
            row["captured in top 10%"] = compute_captured_fraction(evaluation)
            row["new events"] = known["new"].sum()
            if "exposure" in known:
                row["bad debt"] = clip_exposure(known["exposure"]) @ known["new"].to_numpy()
        else:
            row["MAE"] = np.abs(predicted - y).mean()
            row["bias share"] = float(divide_or_nan(predicted.sum() - y.sum(), abs(y.sum())))
        rows.append(row)
    return pd.DataFrame(rows, columns=None if rows else ["as of", "listed", "known", "predicted", "actual"])


def check_decay(
    listed: pd.DataFrame, classes: bool, promised: Mapping[str, float], measured: bool = True
) -> CheckResult:
    """Whether one model's latest list, or its latest three together, fell short of what its test `promised`.

    That is its AUC or its MAE, with "low" and "high". `measured` is that of the weights' `Correction`.
    The result is a check with the code "decay".
    """
    known = listed[listed["outcome"].notna()]
    dates = known["date"].value_counts().loc[lambda counts: counts >= MIN_GROUP_SIZE].index.sort_values()
    message = "No list of this model has an outcome yet, so it is not checked for decay."
    for count in sorted({1, min(len(dates), _POOLED_LIST_COUNT)} if len(dates) else ()):
        evaluation = _build_evaluation_set(known[known["date"].isin(dates[-count:])])
        which = "latest list" if count == 1 else f"latest {count} lists"
        if findings := _find_skill_loss(evaluation, classes, promised) + _find_level_shift(
            evaluation, classes
        ):
            caveat = (
                "" if measured else " With too small a control group, actions that work can look the same."
            )
            return CheckResult(
                "decay",
                False,
                f"The model has decayed: on its {which} with an outcome, {', and '.join(findings)}.",
                f"Check the extract, then run the study again.{caveat}",
                values={"lists": count},
            )
        message = f"On its {which} with an outcome, the model shows no clear decay."
    return CheckResult("decay", True, message)


def _build_evaluation_set(rows: pd.DataFrame) -> EvaluationSet:
    return EvaluationSet.from_arrays(
        rows["outcome"],
        rows["prediction"],
        sample_weight=rows.get("weight"),
        groups=rows["id"],
        exposure=rows.get("exposure"),
    )


def _find_skill_loss(
    evaluation: EvaluationSet, is_classification: bool, promised: Mapping[str, float]
) -> list[str]:
    if is_classification and "AUC" in promised:
        actual, expected = compute_auc(evaluation), promised["AUC"]
        margin = np.hypot(actual["high"] - actual["auc"], expected - promised.get("low", expected))
        if expected - actual["auc"] > max(_MAX_AUC_LOSS, margin):
            return [f"it ranked with an AUC of {actual['auc']:.2f}, where its test had {expected:.2f}"]
    elif "MAE" in promised:
        errors, expected = np.abs(evaluation.y - evaluation.predicted), promised["MAE"]
        mean = evaluation.compute_mean(errors)
        low = mean - compute_margin(errors, evaluation.groups, sample_weight=evaluation.sample_weight)
        if low > max(_LEVEL_FACTOR * expected, promised.get("high", expected)):
            return [f"its average miss was {mean:,.4g}, where its test had {expected:,.4g}"]
    return []


def _find_level_shift(evaluation: EvaluationSet, is_classification: bool) -> list[str]:
    actual, predicted = evaluation.compute_mean(evaluation.y), evaluation.compute_mean(evaluation.predicted)
    residuals = evaluation.y - evaluation.predicted
    # With few events, the residuals understate the variance: add two pseudo-events.
    margin = compute_margin(residuals, evaluation.groups, 2.0 * is_classification, evaluation.sample_weight)
    low, high = sorted([predicted / _LEVEL_FACTOR, predicted * _LEVEL_FACTOR])
    if actual + margin >= low and actual - margin <= high:
        return []
    if is_classification:
        return [f"it predicted a rate of {predicted:.1%}, and with no action that came to {actual:.1%}"]
    return [f"it predicted a mean of {predicted:,.4g}, and that came to {actual:,.4g}"]
