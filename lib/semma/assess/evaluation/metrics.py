"""The models' errors, and paired comparisons between them, with intervals.

Rows that lack the target or any model's prediction are excluded.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.ensemble.losses import compute_row_losses
from semma.errors import InputError
from semma.stats.intervals import compute_margin, get_verdict

_PAIR_COLUMNS = ["against", "error", "champion error", "share saved", "low", "high", "verdict"]


def compute_errors(evaluation: EvaluationSet) -> pd.DataFrame:
    """Return each model's error, in column order. Columns: model, error, low, high."""
    evaluation, rows = select_complete_rows(evaluation), []
    for name in evaluation.predictions:
        losses, extremes = _compute_losses(evaluation, name)
        mean = evaluation.compute_mean(losses)
        # Losses are positive and skewed, so the interval is multiplicative.
        factor = _compute_interval_factor(evaluation, losses / mean, extremes / mean - 1) if mean else 1.0
        rows.append((name, mean, mean / factor, mean * factor))
    return pd.DataFrame(rows, columns=["model", "error", "low", "high"])


def compare_with_champion(evaluation: EvaluationSet, others: Iterable[str] | None = None) -> pd.DataFrame:
    """Return the champion's paired difference from each of `others`, by default all other models.

    Columns: against, error (the other's), champion error, share saved (of the other's error; negative
    where the champion's is larger), low, high, and the champion's verdict: better, within noise or worse.
    """
    evaluation = select_complete_rows(evaluation)
    names = dict.fromkeys(evaluation.predictions.columns if others is None else others)
    rows = [
        _compare_pair(evaluation, evaluation.champion, name) for name in names if name != evaluation.champion
    ]
    return pd.DataFrame(rows, columns=_PAIR_COLUMNS)


def compute_skill(evaluation: EvaluationSet, baseline: str, model: str | None = None) -> dict:
    """Return the fraction of the error of `baseline` that `model`, by default the champion, removes.

    The keys are error (that of `model`), skill, low, high and verdict.
    """
    model = evaluation.champion if model is None else model
    pair = _compare_pair(select_complete_rows(evaluation.select_models([model, baseline])), model, baseline)
    return dict(zip(["error", "skill", "low", "high", "verdict"], pair[2:], strict=True))


def compare_skills(evaluation: EvaluationSet, roles: Mapping[str, str | None]) -> pd.DataFrame:
    """Return the skill of the model in each of `roles` against the first. A role with no model is skipped.

    Columns: role, model, and the keys of `compute_skill`.
    """
    models = {
        role: model for role, model in roles.items() if model is not None and model in evaluation.predictions
    }
    baseline = next(iter(models.values()))
    return pd.DataFrame(
        {"role": role, "model": model} | compute_skill(evaluation, baseline, model)
        for role, model in models.items()
    )


def compute_filter_gains(evaluation: EvaluationSet, outputs: Mapping[str, str]) -> pd.DataFrame:
    """Compare each filter with the unfiltered model that `outputs` maps it to.

    Columns: filter, output, error before, error after, share saved, low, high, verdict.
    """
    evaluation = select_complete_rows(evaluation)
    rows = [(name, *_compare_pair(evaluation, name, output)) for name, output in outputs.items()]
    return pd.DataFrame(rows, columns=["filter", "output", "error before", "error after", *_PAIR_COLUMNS[3:]])


def select_complete_rows(evaluation: EvaluationSet) -> EvaluationSet:
    """Return the rows that have the target and every prediction. Raise InputError if there are none."""
    if not len(complete := evaluation.drop_incomplete_rows()):
        raise InputError(
            "No row has both a target and every model's prediction, so errors cannot be measured."
        )
    return complete


def _compare_pair(evaluation: EvaluationSet, model: str, other: str) -> tuple:
    """Return the values of `_PAIR_COLUMNS` for `model` against `other`."""
    losses, extremes = _compute_losses(evaluation, model)
    other_losses, other_extremes = _compute_losses(evaluation, other)
    error, other_error = evaluation.compute_mean(losses), evaluation.compute_mean(other_losses)
    if error and other_error:
        factor = _compute_interval_factor(
            evaluation,
            losses / error - other_losses / other_error,
            extremes / error - other_extremes / other_error,
        )
        ratios = error / other_error * np.array([1, factor, 1 / factor])
    else:
        ratios = np.full(3, np.inf if error else 0.0 if other_error else 1.0)
    saved, low, high = 1 - ratios
    return other, other_error, error, saved, low, high, get_verdict(low, high)


def _compute_losses(evaluation: EvaluationSet, model: str) -> tuple[NDArray, NDArray]:
    """Return each row's loss and, for classification, a sample of rows' losses under either outcome."""
    criterion, predicted = evaluation.criterion, evaluation.predictions[model].to_numpy(dtype=float)
    # A sample of n rows supports odds of about n to 1, so more extreme probabilities are clipped.
    min_probability = 1 / (len(predicted) + 1)
    sample = predicted[:: len(predicted) // 1000 + 1].clip(min_probability, 1 - min_probability)
    outcomes = (0.0, 1.0) if evaluation.is_classification else ()
    extremes = [compute_row_losses(criterion, np.full(len(sample), outcome), sample) for outcome in outcomes]
    return compute_row_losses(criterion, evaluation.y, predicted), np.array(extremes)


def _compute_interval_factor(evaluation: EvaluationSet, influence: NDArray, extremes: NDArray) -> float:
    """Return the factor between a statistic and its interval's ends, from each row's relative `influence`."""
    codes, weights = evaluation.groups, evaluation.sample_weight
    margin = compute_margin(influence, codes, sample_weight=weights)
    factor = np.exp(min(margin, 1)) * max(margin, 1)  # Above 1, the tangent of the exponential.
    if extremes.size and np.isfinite(margin):
        # One pseudo-observation of each class, as in the Agresti-Coull interval.
        factor += max(compute_margin(influence, codes, (extremes**2).mean(axis=1).sum(), weights) - margin, 0)
    return float(factor)
