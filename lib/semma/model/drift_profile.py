"""The profile that a model stores, against which later cases are checked for drift."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from semma.data.dataset import Dataset
from semma.data.reference_lists import DAY_OFFSETS, select_typical_cases
from semma.data.sql import timestamps
from semma.model.inputs import Inputs
from semma.quality.drift import MIN_PERIOD_ROW_COUNT, Profile

_MAX_PERIOD_CASE_COUNT = 1_000
_MIN_SLICE_CASE_COUNT = 200


def build_profile(
    train: Dataset,
    inputs: Inputs,
    importance: pd.DataFrame,
    test_scores: np.ndarray,
    predict: Callable[[Dataset], np.ndarray],
) -> Profile:
    """Return the profile of `train`, with its variation over time and its inputs' importance.

    `importance` is the ensemble's. Scores of training cases, in fold or out of it, are spread unlike those
    of new cases, so the score's levels come from `test_scores`.
    """
    cases = train[_undo_oversampling(train)] if train.prior_shift else train
    if cases.full_look_back is not None and cases.as_of is not None:
        cases = cases[select_typical_cases(cases.full_look_back, timestamps.encode(cases.as_of))]
    names = inputs.sources(train.recipe.inputs)
    undated = cases.inputs[names].select_dtypes(exclude="datetime")  # Dates always advance.
    profile = Profile.of(undated, cases.events, test_scores, cases.ids)
    if periods := _list_periods(cases):
        scores = predict(replace(Dataset.concat(periods), y=None))
        by_period = zip(periods, np.split(scores, np.cumsum(list(map(len, periods)))[:-1]), strict=True)
        profile = profile.copy_with_periods(
            profile.count(period.inputs, period.events, period_scores) for period, period_scores in by_period
        )
    # An input that the Modify stage derived passes its importance to those that it is made from.
    importances: dict[str, float] = {}
    for name, fraction in importance.set_index("input")["share"].sort_values().items():
        if name in inputs.names and fraction > 0:
            importances |= dict.fromkeys(replace(inputs, names=[name]).sources(names), fraction)
    return profile.copy_with_importances(importances)


def _list_periods(cases: Dataset) -> list[Dataset]:
    """Return samples of the reference lists from the time of `cases`, or else of `cases` by date."""
    if (dates := cases.as_of) is None:
        return []
    if (lists := cases.reference_lists) is not None and lists.as_of is not None:
        last_date = dates.max() + pd.Timedelta(days=max(DAY_OFFSETS))
        cases, labels = lists, lists.as_of.where(lists.as_of.between(dates.min(), last_date))
    else:
        slice_count = min(len(DAY_OFFSETS), len(cases) // _MIN_SLICE_CASE_COUNT)
        labels = (dates.rank(method="min") - 1) * slice_count // len(cases)
    random = np.random.default_rng(0)
    return [
        cases[random.permutation(rows)[:_MAX_PERIOD_CASE_COUNT]]
        for _, rows in sorted(labels.groupby(labels).indices.items())
        if MIN_PERIOD_ROW_COUNT <= len(rows) < len(labels)
    ]


def _undo_oversampling(train: Dataset) -> np.ndarray:
    """Return a mask of cases with the portfolio's own event rate."""
    odds = np.exp(train.prior_shift)
    probabilities = np.where(np.asarray(train.y) == 1, min(odds, 1), min(1 / odds, 1))
    return np.random.default_rng(0).random(len(train)) < probabilities
