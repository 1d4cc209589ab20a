"""A few very long sequences, such as a robot's, which are searched by look-up and kept out of all scans.

They hold nearly every pattern, so every node would scan them. They are fewer than the minimum support, so the
other sequences can name every candidate. A node's own `support` counts only those others.
"""

from typing import Any

import numpy as np

from semma.sequences.mining.projection import first_after
from semma.sequences.mining.workspace import Database, Space, inlined

_MOST, _SHORTEST, _TIMES_LONGER = 256, 1_000, 4


def outlier_starts(data: Database, min_count: int) -> np.ndarray:
    """Symbols × (outliers + 1): where each outlier's steps start in `occurrences`."""
    lengths = np.diff(data.first_step).astype(np.int64)
    longest = lengths[-min(min_count, _MOST + 1) :]
    outliers = int(np.cumprod(longest[::-1] > max(_SHORTEST, _TIMES_LONGER * int(longest[:1].sum()))).sum())
    if not outliers:
        return data.outlier_starts
    offsets = np.arange(len(data.sizes)) * len(data.first_row)
    keys = np.repeat(offsets, np.diff(data.first_occurrence)) + data.occurrences
    return np.searchsorted(keys, offsets[:, None] + data.first_step[-outliers - 1 :]).astype(np.uint32)


@inlined
def _holds(data: Database, symbol: int, outlier: int, step: int) -> bool:
    start, end = data.outlier_starts[symbol, outlier], data.outlier_starts[symbol, outlier + 1]
    return start < end and data.occurrences[end - 1] > step


@inlined
def outlier_sequence(data: Database, outlier: int) -> int:
    return len(data.labels) + 1 - data.outlier_starts.shape[1] + outlier


@inlined
def follow_outliers(data: Database, space: Space, parent: Any, node: Any, depth: int) -> None:
    """Find the node's first end in each outlier that holds it."""
    ends, starts = space.outliers, data.outlier_starts
    node.outliers = 0
    for index in range(parent.outliers):
        outlier, step = ends[depth, index, 0], ends[depth, index, 1]
        if _holds(data, node.token, outlier, step):
            start, end = np.int64(starts[node.token, outlier]), np.int64(starts[node.token, outlier + 1])
            ends[depth + 1, node.outliers, 0] = outlier
            ends[depth + 1, node.outliers, 1] = data.occurrences[
                first_after(data.occurrences, start, end, step)
            ]
            node.outliers += 1


@inlined
def keep_frequent(data: Database, space: Space, depth: int, min_count: int) -> None:
    """Drop the node's children that fall short even with the outliers that hold them."""
    node, ends = space.nodes[depth], space.outliers
    top = node.child
    for index in range(node.child, node.child_end):
        child, kept = space.children[index], space.children[top]
        support, at = np.int64(child.support), 0
        while support < min_count <= support + node.outliers - at:
            support += _holds(data, child.token, ends[depth, at, 0], ends[depth, at, 1])
            at += 1
        kept.token, kept.support, kept.place = child.token, child.support, child.place
        kept.barred = child.barred
        top += support >= min_count
    node.child_end = top
