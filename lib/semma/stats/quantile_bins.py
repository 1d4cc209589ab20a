"""Quantile binning of sorted values. A split index is the position of a bin's first value."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray


def select_quantiles(
    ordered: NDArray, fractions: ArrayLike, rounding: Callable[[NDArray], NDArray] = np.floor
) -> NDArray:
    """Return the values of `ordered` at `fractions`. `rounding` picks one where a quantile is between two.

    >>> select_quantiles(np.array([10, 20, 30, 40]), [0, 0.6, 1]).tolist()
    [10, 20, 40]
    """
    return ordered[rounding(np.asarray(fractions) * (len(ordered) - 1)).astype(int)]


def find_quantile_ties(ordered: NDArray, bin_count: int) -> tuple[NDArray, NDArray]:
    """Return the start and stop indices of the run of equal values at each edge of `bin_count` equal bins.

    >>> [indices.tolist() for indices in find_quantile_ties(np.array([0, 0, 0, 0, 1, 2]), 3)]
    [[0, 4], [4, 5]]
    """
    quantiles = ordered[np.arange(1, bin_count) * len(ordered) // bin_count]
    return np.searchsorted(ordered, quantiles), np.searchsorted(ordered, quantiles, side="right")


def select_splits(split_indices: NDArray, row_count: int, min_bin_size: float) -> NDArray:
    """Return a mask of the `split_indices`, taken in order, that leave `min_bin_size` rows in each bin.

    >>> select_splits(np.array([1, 3, 4, 6, 9]), 10, 3).tolist()
    [False, True, False, True, False]
    """
    is_selected, previous = np.zeros(len(split_indices), bool), 0
    for position, index in enumerate(split_indices.tolist()):
        if min(index - previous, row_count - index) >= min_bin_size:
            is_selected[position], previous = True, index
    return is_selected


def compute_quantile_edges(values: NDArray, bin_count: int) -> NDArray:
    """Return the lower edges of quantile bins. Ties share a bin, and none is under half the mean size.

    >>> compute_quantile_edges(np.array([0, 0, 0, 0, 1, 2, 3, 4]), 4).tolist()
    [1.0, 2.0, 3.0, 4.0]
    """
    ordered = np.sort(values)
    split_indices = np.column_stack(find_quantile_ties(ordered, bin_count)).ravel()
    is_selected = select_splits(split_indices, len(ordered), len(ordered) / bin_count / 2)
    return ordered[split_indices[is_selected]].astype(float)


def compute_midpoint_edges(values: NDArray, fractions: NDArray) -> NDArray:
    """Return edges midway between distinct `values`, at about the quantiles `fractions`.

    A value counts for at most one mean bin, however many rows have it. Few distinct values get a bin each.

    >>> compute_midpoint_edges(np.array([0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6]), np.array([0.5])).tolist()
    [0.5]
    """
    distinct, counts = np.unique(values, return_counts=True)
    bin_count = len(fractions) + 1
    if len(distinct) <= bin_count:
        return (distinct[1:] + distinct[:-1]) / 2
    cumulative = np.cumsum(np.minimum(counts, len(values) / bin_count))
    indices = np.unique(np.searchsorted(cumulative, cumulative[-1] * fractions))
    return (distinct[indices] + distinct[np.minimum(indices + 1, len(distinct) - 1)]) / 2
