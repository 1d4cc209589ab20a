"""A score that is already in use, as a benchmark for the model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.ranking import compute_auc, compute_priority, summarize_roc
from semma.stats.intervals import compute_margin, compute_mean_rate_interval, get_verdict
from semma.stats.privacy import MIN_GROUP_SIZE, encode_customers, has_enough_customers

SWAPS = ["flagged by both", "swap in", "swap out", "flagged by neither"]

_MIN_PROBABILITY = 1e-9


@dataclass
class ScoreCalibration:
    """Converts a score on any scale, and in either direction, to a probability.

    The log odds are linear in the score, or in its logit if it `is_probability`. Cases with no score get
    `missing_log_odds`.
    """

    is_probability: bool
    intercept: float
    slope: float
    missing_log_odds: float

    @classmethod
    def fit(cls, train: EvaluationSet, prior_shift: float = 0.0) -> Self:
        """Fit to the scores in `train.predicted`. The rows that have a score must hold both classes."""
        from sklearn.linear_model import LogisticRegression  # Slow to import, and scoring does not need it.

        has_score = np.isfinite(train.predicted)
        scored, unscored = train[has_score], train[~has_score]
        is_probability = bool(scored.predicted.min() >= 0 and scored.predicted.max() <= 1)
        values = _apply_link(scored.predicted, is_probability)
        mean = scored.compute_mean(values)
        deviation = np.sqrt(scored.compute_mean((values - mean) ** 2)) or 1
        regression = LogisticRegression().fit(
            ((values - mean) / deviation)[:, None], scored.y, sample_weight=scored.sample_weight
        )
        slope = float(regression.coef_[0, 0] / deviation)
        # Shrunk towards the overall rate by ten pseudo-observations.
        events = unscored.y @ unscored.sample_weight + MIN_GROUP_SIZE * train.compute_mean(train.y)
        rate = events / (unscored.sample_weight.sum() + MIN_GROUP_SIZE)
        intercept = float(regression.intercept_[0] - slope * mean)
        return cls(is_probability, intercept + prior_shift, slope, float(logit(rate)) + prior_shift)

    def predict_risk(self, scores: NDArray) -> NDArray:
        log_odds = self.intercept + self.slope * _apply_link(scores, self.is_probability)
        return expit(np.where(np.isfinite(scores), log_odds, self.missing_log_odds))


def compare_rankings(evaluation: EvaluationSet, incumbent: str) -> pd.DataFrame:
    """Return rows for the champion, the model `incumbent` and their paired (DeLong) difference.

    Columns: score, Gini, low, high, KS, verdict.
    """
    other = evaluation.select_models([incumbent])
    model_roc, incumbent_roc = compute_auc(evaluation), compute_auc(other)
    rows = [
        [name, *(2 * roc[key] - 1 for key in ("auc", "low", "high")), roc["ks"], ""]
        for name, roc in (("model", model_roc), ("incumbent", incumbent_roc))
    ]
    if not np.isnan(model_roc["auc"]):
        gain = 2 * (model_roc["auc"] - incumbent_roc["auc"])
        influence = summarize_roc(evaluation)[2] - summarize_roc(other)[2]
        margin = 2 * compute_margin(influence, evaluation.groups, sample_weight=evaluation.sample_weight)
        bounds = gain - margin, gain + margin
        rows.append(
            ["difference", gain, *bounds, model_roc["ks"] - incumbent_roc["ks"], get_verdict(*bounds)]
        )
    return pd.DataFrame(rows, columns=["score", "Gini", "low", "high", "KS", "verdict"])


def assign_swap_sets(evaluation: EvaluationSet, incumbent: str, depth: float = 0.1) -> pd.Categorical:
    """Return each row's one of `SWAPS`, if the champion and `incumbent` each flag their list to `depth`.

    A case swaps in if only the champion flags it. One seeded random order breaks the ties of both.
    """
    weights, tie_breaker = evaluation.sample_weight, np.random.default_rng(0).random(len(evaluation))
    capacity = round(depth * len(evaluation)) * weights.mean()

    def flag_top(model: str) -> NDArray:
        priority = compute_priority(evaluation.predictions[model], evaluation.exposure)
        order = np.lexsort((tie_breaker, -priority))
        return (weights[order].cumsum() - weights[order] / 2 < capacity)[order.argsort()]

    codes = 2 * ~flag_top(evaluation.champion) + ~flag_top(incumbent)
    return pd.Categorical.from_codes(codes, pd.Index(SWAPS))


def summarize_swap_sets(evaluation: EvaluationSet, incumbent: str, depth: float = 0.1) -> pd.DataFrame:
    """Return a row for each set of `assign_swap_sets`. A set of under ten customers has only its size.

    Columns: group, cases, events, event rate, low, high and, with exposure, bad debt. Counts are weighted.
    """
    swap_sets, rows = assign_swap_sets(evaluation, incumbent, depth), []
    for name in SWAPS:
        subset = evaluation[swap_sets == name]
        y, weights = subset.y, subset.sample_weight
        rows.append(row := dict[str, object](group=name, cases=round(weights.sum())))
        if has_enough_customers(encode_customers(subset.ids, len(subset))):
            row["events"], row["event rate"] = np.rint(y @ weights), subset.compute_mean(y)
            row["low"], row["high"] = compute_mean_rate_interval(y, sample_weight=weights)
            row["bad debt"] = np.rint(compute_priority(y, subset.exposure) @ weights)
    columns = ["group", "cases", "events", "event rate", "low", "high"]
    return pd.DataFrame(rows, columns=columns + ["bad debt"] * (evaluation.exposure is not None))


def _apply_link(scores: NDArray, is_probability: bool) -> NDArray:
    return logit(scores.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)) if is_probability else scores
