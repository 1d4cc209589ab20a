"""How well scores rank cases. A depth is a fraction of the total weight, and ties share it pro rata."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.data.profiling import get_target_heading
from semma.stats.intervals import NEGLIGIBLE, Z, compute_margin, compute_rate_interval
from semma.stats.levels import compute_percentiles
from semma.stats.privacy import MIN_GROUP_SIZE, encode_customers, select_boundaries

# With fewer rows of a class, DeLong's variance is too noisy to narrow an interval.
_MIN_DELONG_ROW_COUNT = 30
_CUTOFF_QUANTILES = (0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2)


class Ranking:
    """Rows in descending order of score. `ranks` is each row's dense rank, from 0."""

    def __init__(self, scores: ArrayLike, sample_weight: NDArray | None = None) -> None:
        self.ranks = np.unique(-np.asarray(scores, dtype=float), return_inverse=True)[1]
        self.sample_weight = np.ones(len(self.ranks)) if sample_weight is None else sample_weight
        self.rank_weights = np.bincount(self.ranks, self.sample_weight)

    def sum_by_rank(self, values: ArrayLike) -> NDArray:
        """Return the weighted sum of `values` at each rank."""
        return np.bincount(self.ranks, np.asarray(values, dtype=float) * self.sample_weight)

    def sum_top(self, values: ArrayLike, depths: ArrayLike) -> NDArray:
        """Return the weighted sum of `values` down to each of `depths`."""
        cumulative = np.append(0, self.rank_weights.cumsum())
        sums = np.append(0, self.sum_by_rank(values).cumsum())
        return np.interp(np.asarray(depths), cumulative / cumulative[-1], sums)

    def compute_top_membership(self, depth: float) -> NDArray:
        """Return the fraction of each row that lies above `depth`: 1, 0, or between for ties at the edge."""
        cumulative = self.rank_weights.cumsum()
        remaining = cumulative[-1] * depth - (cumulative - self.rank_weights)
        return np.clip(remaining / self.rank_weights, 0, 1)[self.ranks]

    def select_depths(self, ids: ArrayLike | None, max_step_count: int = 20) -> NDArray:
        """Return `make_even_depths`, without those that would end a step of under ten customers."""
        order = np.argsort(self.ranks, kind="stable")
        depths = make_even_depths(len(order), max_step_count)[:-1]
        boundaries = count_rows_at_depths(depths, self.sample_weight[order])
        return np.append(depths[select_boundaries(boundaries, encode_customers(ids, len(order))[order])], 1)


def rank_list(evaluation: EvaluationSet) -> Ranking:
    """Return the ranking of the champion's list, by `compute_priority`."""
    return Ranking(compute_priority(evaluation.predicted, evaluation.exposure), evaluation.sample_weight)


def make_even_depths(row_count: int, max_step_count: int = 20) -> NDArray:
    """Return round fractions up to 1, in the finest steps that hold ten rows."""
    limit = min(max_step_count, max(row_count // MIN_GROUP_SIZE, 1))
    step_count = next(count for count in (100, 50, 20, 10, 5, 4, 2, 1) if count <= limit)
    return np.arange(1, step_count + 1) / step_count


def count_rows_at_depths(depths: NDArray, sample_weight: NDArray) -> NDArray:
    """Return the number of leading rows that hold each of `depths` of the total `sample_weight`."""
    cumulative = np.append(0, sample_weight.cumsum())
    return np.rint(np.interp(depths * cumulative[-1], cumulative, np.arange(len(cumulative)))).astype(int)


def divide_or_nan(numerator: ArrayLike, denominator: ArrayLike) -> NDArray:
    """Return the ratio, or NaN where `denominator` is zero."""
    return np.asarray(numerator) / np.where(np.asarray(denominator) == 0, np.nan, denominator)


def clip_exposure(exposure: ArrayLike) -> NDArray:
    """Return `exposure`, with 0 where it is missing, infinite or negative."""
    return np.maximum(np.nan_to_num(np.asarray(exposure, dtype=float), posinf=0.0), 0.0)


def compute_priority(predicted: ArrayLike, exposure: ArrayLike | None = None) -> NDArray:
    """Return a list's sort key: the money at risk (risk × exposure), or with no `exposure` the prediction."""
    return np.asarray(predicted, dtype=float) * (1.0 if exposure is None else clip_exposure(exposure))


def compute_auc(evaluation: EvaluationSet) -> dict[str, float]:
    """Return the champion's {auc, low, high, ks}. All are NaN if only one class occurs."""
    event_count = np.count_nonzero(evaluation.y == 1)
    other_count = len(evaluation) - event_count
    if not event_count or not other_count:
        return dict.fromkeys(("auc", "low", "high", "ks"), np.nan)
    area, ks, influence = summarize_roc(evaluation)
    variance = (compute_margin(influence, evaluation.groups, sample_weight=evaluation.sample_weight) / Z) ** 2
    # Wilson's interval, on the number of rows that would give a proportion the same variance.
    conservative_count = 3 * event_count * other_count / (len(evaluation) + 1)
    row_count = area * (1 - area) / variance if variance > 1e-18 else conservative_count
    if min(event_count, other_count) < _MIN_DELONG_ROW_COUNT:
        row_count = min(row_count, conservative_count)
    low, high = compute_rate_interval(area, row_count)
    return {"auc": area, "low": float(low), "high": float(high), "ks": ks}


def summarize_roc(evaluation: EvaluationSet) -> tuple[float, float, NDArray]:
    """Return the AUC, the KS statistic and each row's influence on the AUC (DeLong). Needs both classes."""
    is_event, ranking = evaluation.y == 1, Ranking(evaluation.predicted, evaluation.sample_weight)
    positives, negatives = ranking.sum_by_rank(is_event), ranking.sum_by_rank(~is_event)
    positive_total, negative_total = positives.sum(), negatives.sum()
    recall, false_positive_rate = positives.cumsum() / positive_total, negatives.cumsum() / negative_total
    negatives_below = 1 - false_positive_rate + negatives / negative_total / 2
    positives_above = recall - positives / positive_total / 2
    area = float(np.clip(positives @ negatives_below / positive_total, 0, 1))
    influence = np.where(
        is_event,
        (negatives_below - area)[ranking.ranks] / positive_total,
        (positives_above - area)[ranking.ranks] / negative_total,
    )
    return (
        area,
        float(np.abs(recall - false_positive_rate).max()),
        influence * (positive_total + negative_total),
    )


def compute_captured_fraction(
    evaluation: EvaluationSet, depth: float = 0.1, by_exposure: bool = True
) -> float:
    """Return the fraction of `y` above `depth` in the list; `by_exposure`, that of `y` × exposure."""
    values = compute_priority(evaluation.y, evaluation.exposure if by_exposure else None)
    return float(divide_or_nan(*rank_list(evaluation).sum_top(values, [depth, 1])))


def compute_rankings(evaluation: EvaluationSet, baseline: str) -> pd.DataFrame:
    """Return the list in 5% steps from its top, or in wider steps that hold ten customers.

    Columns: top share, rows, predicted, event rate (or mean target), lift, cumulative lift, gain
    (100 × (cumulative lift − 1), as in SAS), captured; with exposure, bad debt captured; low and high, the
    interval of the column before them; and captured with no model, in the order of the model `baseline`.
    """
    y, ranking = evaluation.y, rank_list(evaluation)
    depths, total_weight = ranking.select_depths(evaluation.ids), evaluation.sample_weight.sum()
    step_weights, sums = total_weight * np.diff(depths, prepend=0), ranking.sum_top(y, depths)
    actual, captured = np.diff(sums, prepend=0) / step_weights, divide_or_nan(sums, sums[-1])
    table = {
        "top share": depths,
        "rows": np.diff(np.rint(depths * total_weight).astype(int), prepend=0),
        "predicted": np.diff(ranking.sum_top(evaluation.predicted, depths), prepend=0) / step_weights,
        get_target_heading(y): actual,
        "lift": divide_or_nan(actual, evaluation.compute_mean(y)),
        "cumulative lift": captured / depths,
        "gain": 100 * (captured / depths - 1),
        "captured": captured,
    }
    values = compute_priority(y, evaluation.exposure)
    total = (values * evaluation.sample_weight).sum()
    if evaluation.exposure is not None:
        table["bad debt captured"] = divide_or_nan(ranking.sum_top(values, depths), total)
    table["low"], table["high"] = np.transpose(
        [_compute_captured_interval(evaluation, ranking, values, depth) for depth in depths]
    )
    baseline_ranking = rank_list(evaluation.select_models([baseline]))
    table["captured with no model"] = divide_or_nan(baseline_ranking.sum_top(values, depths), total)
    return pd.DataFrame(table)


def _compute_captured_interval(
    evaluation: EvaluationSet, ranking: Ranking, values: NDArray, depth: float
) -> NDArray:
    """Return the interval of the fraction of `values` above `depth`, whose threshold is random too."""
    if not (total := (values * evaluation.sample_weight).sum()):
        return np.full(2, np.nan)
    edges = np.clip([depth - 0.05, depth, depth + 0.05], 0, 1)
    before, fraction, after = ranking.sum_top(values, edges) / total
    membership, lift_at_edge = ranking.compute_top_membership(depth), (after - before) / (edges[2] - edges[0])
    influence = values / evaluation.compute_mean(values) * (membership - fraction)
    influence -= lift_at_edge * (membership - depth)
    margin = compute_margin(influence, evaluation.groups, sample_weight=evaluation.sample_weight)
    if depth == 1 or values.min() < 0:  # With negative amounts, a fraction may lie outside [0, 1].
        return fraction + np.array([-margin, margin])
    # Wilson's interval, on the number of rows that would give a proportion the same variance.
    row_count = fraction * (1 - fraction) * (Z / margin) ** 2 if margin > NEGLIGIBLE else 0
    row_count = max(row_count, 0) or np.count_nonzero(values)
    return np.array(compute_rate_interval(np.clip(fraction, 0, 1), row_count))


def compute_roc_curve(evaluation: EvaluationSet) -> pd.DataFrame:
    """Return up to 101 points of the ROC curve. Columns: false alarm rate, recall."""
    ranking = Ranking(evaluation.predicted, evaluation.sample_weight)
    depths = np.append(0, make_even_depths(len(evaluation), max_step_count=100))
    negatives, positives = ranking.sum_top(1 - evaluation.y, depths), ranking.sum_top(evaluation.y, depths)
    return pd.DataFrame(
        {
            "false alarm rate": divide_or_nan(negatives, negatives[-1]),
            "recall": divide_or_nan(positives, positives[-1]),
        }
    )


def compute_cutoff_table(evaluation: EvaluationSet) -> pd.DataFrame:
    """Return the result of flagging every case whose `compute_priority` is at least the cut-off.

    Columns: cut-off, flagged, flag rate, events found, false alarms, precision, recall, false alarm rate,
    accuracy; and with exposure, bad debt captured. Counts are weighted, and rounded.
    """
    y, exposure, row_count = evaluation.y, evaluation.exposure, len(evaluation)
    scores = compute_priority(evaluation.predicted, exposure)
    order = np.argsort(scores)
    even_odds = [0.5] if exposure is None else []
    cutoffs = np.unique([*even_odds, *compute_percentiles(scores[order], _CUTOFF_QUANTILES)])[::-1]
    row_counts = row_count - np.searchsorted(scores[order], cutoffs)
    is_shown = select_boundaries(row_counts, encode_customers(evaluation.ids, row_count)[order][::-1])

    def sum_flagged(values: NDArray | float) -> NDArray:
        cumulative = (values * evaluation.sample_weight)[order][::-1].cumsum()
        return cumulative[np.append(row_counts[is_shown], row_count) - 1]

    flagged, events, false_alarms = sum_flagged(1), sum_flagged(y), sum_flagged(1 - y)
    table = {
        "cut-off": [*cutoffs[is_shown], 0.0],
        "flagged": np.rint(flagged).astype(int),
        "flag rate": flagged / flagged[-1],
        "events found": np.rint(events).astype(int),
        "false alarms": (np.rint(flagged) - np.rint(events)).astype(int),
        "precision": events / flagged,
        "recall": divide_or_nan(events, events[-1]),
        "false alarm rate": divide_or_nan(false_alarms, false_alarms[-1]),
        "accuracy": (events + false_alarms[-1] - false_alarms) / flagged[-1],
    }
    if exposure is not None:
        bad_debt = sum_flagged(compute_priority(y, exposure))
        table["bad debt captured"] = divide_or_nan(bad_debt, bad_debt[-1])
    return pd.DataFrame(table)
