"""The one threshold for what a report may name and a model may store. It counts customers, not rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.stats.groups import encode_groups

# A category, an event or a group of fewer customers could point at a person.
MIN_GROUP_SIZE = 10

_SCANNED_ROW_COUNT = 200  # Usually enough, and far quicker than hashing all rows.


def encode_customers(ids: ArrayLike | None, row_count: int) -> NDArray:
    """Return an integer for each row's customer. With no `ids`, each row is a customer."""
    return np.arange(row_count) if ids is None else encode_groups(ids)


def find_min_prefix_length(customers: NDArray) -> int:
    """Return the number of leading rows that hold `MIN_GROUP_SIZE` customers, or one more than all rows."""
    seen = set()
    for length, customer in enumerate(customers[:_SCANNED_ROW_COUNT].tolist(), 1):
        seen.add(customer)
        if len(seen) == MIN_GROUP_SIZE:
            return length
    first_rows = np.flatnonzero(~pd.Index(customers).duplicated())
    return int(first_rows[MIN_GROUP_SIZE - 1] if len(first_rows) >= MIN_GROUP_SIZE else len(customers)) + 1


def has_enough_customers(customers: ArrayLike) -> bool:
    """Return whether a figure over rows with these ids or codes may be shown."""
    customers = np.asarray(customers)
    return find_min_prefix_length(customers) <= len(customers)


def select_boundaries(boundaries: Iterable[int], customers: NDArray) -> NDArray:
    """Return a mask of the ascending row `boundaries` that cut `customers` into large enough segments.

    >>> select_boundaries([5, 10, 15, 25], np.arange(30)).tolist()
    [False, True, False, False]
    """
    lowest = find_min_prefix_length(customers)
    highest = len(customers) - find_min_prefix_length(customers[::-1])
    is_selected = []
    for boundary in boundaries:
        is_selected.append(lowest <= boundary <= highest)
        if is_selected[-1]:
            lowest = boundary + find_min_prefix_length(customers[boundary:])
    return np.array(is_selected, dtype=bool)


def sort_with_customers(values: NDArray, customers: NDArray | None) -> tuple[NDArray, NDArray]:
    """Return the `values` other than NaN in ascending order, and the customer of each."""
    is_present = ~np.isnan(values)
    if customers is None:
        return np.sort(values[is_present]), np.arange(np.count_nonzero(is_present))
    order = np.argsort(values[is_present], kind="stable")
    return values[is_present][order], customers[is_present][order]
