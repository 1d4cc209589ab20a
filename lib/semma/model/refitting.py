"""What only a refit needs: whether there is one, the decay of old cases' weights, and its description."""

from dataclasses import replace

import numpy as np
import pandas as pd

from semma.assess import paired_differences
from semma.data.dataset import Dataset
from semma.model.pipeline import Model, hash_cases, sample_rows
from semma.study.schema import Study

_MAX_TRIAL_ROW_COUNT = 30_000
_VALIDATION_FRACTION = 0.05
# The candidate half-lives, as fractions of the time that the cases span.
_HALF_LIFE_FRACTIONS = (1 / 3, 1 / 8, 1 / 20)
_MIN_WEIGHT = 1e-9


def needs_refit(study: Study, cases: Dataset) -> bool:
    """Return the study's `refit` or, by default, whether the test is out of time."""
    return cases.summary.out_of_time if study.refit is None else study.refit


def select_half_life(model: Model, cases: Dataset) -> int | None:
    """Return the age in days at which a case's weight should halve, or None for no decay.

    For each candidate, a regression is trained on the earlier cases and validated on the newest. A shorter
    half-life is selected only if it is significantly better, as it is under concept drift.
    """
    if cases.as_of is None or not cases.recipe.dated:
        return None
    cases = cases[sample_rows(cases, _MAX_TRIAL_ROW_COUNT)]
    ages, y = _compute_ages(cases), np.asarray(cases.y)
    is_newest = ages <= np.quantile(ages, _VALIDATION_FRACTION, method="lower")
    if len(np.unique(ages[~is_newest])) < 2 or np.ptp(y[~is_newest]) == 0:
        return None
    if not model.ensemble.preparation_.parts_:
        return None
    X, criterion = model.inputs.apply(cases), cases.recipe.criterion
    trial = type(model.ensemble)(["regression"], criterion, [(~is_newest, is_newest)])
    candidates = [max(round(fraction * ages.max()), 1) for fraction in _HALF_LIFE_FRACTIONS]
    predictions = pd.DataFrame()
    for days in [None, *candidates]:
        trial.fit_pool(
            X, y, baseline=cases.baseline, sample_weight=apply_half_life(cases, days).sample_weight
        )
        predictions[str(days)] = trial.oof_["regression"][is_newest]
    best = None
    for days in candidates:
        differences = paired_differences(
            predictions, y[is_newest], criterion, str(days), [str(best)], cases.ids[is_newest]
        )
        best = days if (differences["verdict"] == "better").any() else best
    return best


def apply_half_life(cases: Dataset, half_life: int | None) -> Dataset:
    """Return `cases` with each weight halved for every `half_life` days before the newest case."""
    if half_life is None:
        return cases
    decay = np.maximum(0.5 ** (_compute_ages(cases) / half_life), _MIN_WEIGHT)
    return cases.multiply_weights(decay)


def predict_out_of_sample(model: Model, cases: Dataset) -> np.ndarray:
    """Return the prediction of `model` for each of `cases`: out of fold for those that it was trained on."""
    keys, out_of_fold = hash_cases(cases), pd.Series(model.out_of_fold, model.trained_on)
    out_of_fold = out_of_fold[~out_of_fold.index.duplicated()].reindex(keys)
    predictions = model.apply(replace(cases, y=None)).champion
    return np.where(np.isin(keys, model.trained_on), out_of_fold, predictions)


def describe_refit(tested: Model, scoring: Model) -> str:
    """Return sentences on which model a report evaluates, which one scores, and their training cases."""

    def describe_cases(model: Model) -> str:
        until = f" observed up to {model.learned_until}" if model.learned_until else ""
        return f"{len(model.trained_on):,} cases{until}"

    if scoring is tested:
        return f"These figures judge the model that scores. It learned from {describe_cases(tested)}."
    decay = (
        f" The data has changed over time, so a case counts half for each {scoring.half_life} days of age."
    )
    return (
        f"These figures judge a model that learned from {describe_cases(tested)}. Scoring uses the same "
        f"method, refitted on all {describe_cases(scoring)}, the test cases included; no case is left to "
        "test that one on."
    ) + decay * bool(scoring.half_life)


def _compute_ages(cases: Dataset) -> np.ndarray:
    """Return the days from each case's date to the newest."""
    assert cases.as_of is not None
    return ((cases.as_of.max() - cases.as_of) / pd.Timedelta(days=1)).to_numpy()
