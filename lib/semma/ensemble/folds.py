"""Cross-validation folds and seeded subsamples, as row indices."""

from numbers import Integral
from typing import Any

import numpy as np

from semma.errors import InputError
from semma.stats.validation import check_groups

Folds = list[tuple[np.ndarray, np.ndarray]]


def make_folds(cv: Any, X: Any, y: np.ndarray, groups: Any, classes: bool, seed: int) -> Folds:
    """`cv` is a number of folds, a scikit-learn splitter, or the pairs of positions themselves."""
    if isinstance(cv, Integral):
        if cv < 2:
            raise InputError(f"`cv` must be at least 2, not {cv}.")
        labels = assign_folds(len(y), int(cv), groups, seed, y if classes else None)
        if labels.max() == 0:
            raise InputError("All rows are in one group, so none can be held out. Give at least two groups.")
        cv = [(labels != fold, labels == fold) for fold in range(labels.max() + 1)]
    elif hasattr(cv, "split"):
        cv = cv.split(X, y, groups)
    places = np.arange(len(y))
    folds = [(places[train], places[held]) for train, held in cv if len(train) and len(held)]
    if not folds:
        raise InputError("`cv` gives no fold with both training and held-out rows.")
    if any(np.isin(held, train, kind="table").any() for train, held in folds):
        raise InputError("A fold in `cv` trains on rows that it also holds out. Keep the two apart.")
    return folds


def assign_folds(
    count: int, folds: int, groups: Any, seed: int, strata: np.ndarray | None = None, runs: bool = False
) -> np.ndarray:
    """Each row's fold. Groups, or else rows, are shuffled, ordered by their mean of `strata` and dealt out.

    With `runs`, they are instead cut into stretches, in order of their first row.
    """
    codes = check_groups(count, groups)
    if runs:
        return codes * folds // (codes.max() + 1)
    order = np.random.default_rng(seed).permutation(codes.max() + 1)
    if strata is not None:
        order = order[np.argsort((np.bincount(codes, strata) / np.bincount(codes))[order], kind="stable")]
    return np.argsort(order)[codes] % folds


def is_forward_chaining(folds: Folds) -> bool:
    """Whether the folds are in time order, with each training on earlier rows only."""
    return all(train.max() < held.min() for train, held in folds)


def subsample(count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` of `count` indices, in order: a fixed sample, free of periodicity."""
    if count <= max_count:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, max_count, replace=False))
