"""Samples of the lists that scoring would have made on dates within the training data.

They are the reference for drift. A list differs from the training cases by design: it is made on any day of
the month, and its invoices are those that are still open.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from semma.data.builder import Builder
from semma.data.dataset import Dataset
from semma.data.sources.funnel import Funnel
from semma.data.sql import timestamps
from semma.data.streaming import select_listed_cases

# Days after an observation date, in an order that is unrelated to time.
DAY_OFFSETS = (13, 1, 22, 7, 28, 16, 4, 25, 10, 19)

_MAX_CANDIDATE_COUNT = 10_000
_MAX_CASE_COUNT = 1_000
_MIN_TYPICAL_CASE_COUNT = 200


def build_reference_lists(builder: Builder, cases: Dataset) -> Dataset | None:
    """Return the lists' cases, each with its list's date as `as_of`.

    `cases` are all those with a known outcome. None is returned where they are themselves like lists.
    """
    spec, random = builder.recipe, np.random.default_rng(0)
    if not spec.dated or spec.observed not in ("calendar", "invoice") or spec.timed in ([], ["history"]):
        return None
    assert cases.as_of is not None and cases.full_look_back is not None
    case_times, is_train = timestamps.encode(cases.as_of), cases.role == "train"
    typical = case_times[select_typical_cases(cases.full_look_back, case_times)]
    typical_train = case_times[is_train]
    typical_train = typical_train[select_typical_cases(cases.full_look_back[is_train], typical_train)]
    dates = _spread_dates(typical)
    if typical_train.min() < typical.min():  # The tested model and its refit then need lists of their own.
        dates = np.append(dates, _spread_dates(typical_train))
    dates = np.minimum(dates, max(builder.sources.ends.values()))
    parts = []
    for date in np.unique(dates).tolist():
        candidates = builder.build_candidates([date], Funnel())
        sampled = random.permutation(len(candidates))[:_MAX_CANDIDATE_COUNT]
        parts.append(candidates.iloc[sampled].assign(list_date=date))
    candidates = pd.concat(parts, ignore_index=True)
    if candidates.empty:
        return None
    listed = select_listed_cases(builder, candidates, Funnel()).groupby("list_date").head(_MAX_CASE_COUNT)
    if listed.empty:
        return None
    as_of = pd.Series(timestamps.decode(listed["list_date"].to_numpy(), dated=True), name="as_of")
    return replace(builder.build_dataset(listed.reset_index(drop=True)), as_of=as_of)


def select_typical_cases(has_full_look_back: np.ndarray, case_times: np.ndarray) -> np.ndarray:
    """Return a mask of the cases whose look-back the data covers or, if hardly any is, of the later half.

    Where the data starts within a look-back, the features are unlike those of any list.
    """
    if np.count_nonzero(has_full_look_back) >= min(_MIN_TYPICAL_CASE_COUNT, len(case_times) / 10):
        return has_full_look_back
    return case_times >= np.quantile(case_times, 0.5, method="lower")


def _spread_dates(case_times: np.ndarray) -> np.ndarray:
    """Return dates across the range of `timestamps`, on different days of the month."""
    anchors = np.unique(case_times)
    anchors = anchors[np.linspace(0, len(anchors) - 1, len(DAY_OFFSETS)).round().astype(int)]
    return anchors + np.array(DAY_OFFSETS) * timestamps.DAY
