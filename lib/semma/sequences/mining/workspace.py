"""The arrays that the compiled search reads and writes. It allocates nothing itself."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit

# Without numba's runtime (`_nrt`), passing an array costs no reference count, and compiling is quicker.
_BARE: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inlined: Callable[..., Any] = njit(forceinline=True, error_model="numpy", **_BARE)

LANES = 64
_INSERTIONS = 4_096

# The first two columns are set aside. NOWHERE holds the highest position, that of a lane without the pattern.
SCRATCH, NOWHERE = 0, 1

# The stack that a job found too short, if any.
CHILDREN_FULL, ENTRIES_FULL, COLUMNS_FULL = 1, 2, 3


class Database(NamedTuple):
    """A log in symbols, shortest sequence first. Limits in steps or time are resolved into steps."""

    symbols: np.ndarray  # by row
    steps: np.ndarray  # by row
    repeats: np.ndarray  # by row: how often its symbol occurs later in the sequence
    first_row: np.ndarray  # by step
    owners: np.ndarray  # by step: its sequence
    gap_end: np.ndarray  # by step: the first step beyond max_gap; empty without that limit
    span_end: np.ndarray  # by step: the first step beyond max_span; empty without that limit
    waited: np.ndarray  # by step: whether `wait` has passed; empty without that limit
    first_step: np.ndarray  # by sequence
    labels: np.ndarray  # by sequence
    class_sizes: np.ndarray  # by class
    supports: np.ndarray  # by symbol; 0 if it may only be absent
    sizes: np.ndarray  # by symbol: its number of events
    included: np.ndarray  # by symbol: a bit for each event of `include` that it holds
    first_occurrence: np.ndarray  # by symbol: its place in `occurrences`
    occurrences: np.ndarray  # the steps of each symbol in turn
    absent: np.ndarray  # the symbols whose absence is of interest
    outlier_starts: np.ndarray  # see `outliers`


class Goal(NamedTuple):
    """Which patterns are wanted. A top-k search wants those that rank at or above its floor."""

    min_count: int
    min_length: int
    max_length: int
    max_absences: int
    included: int
    pruned: bool = False  # whether branches with no closed pattern may be left out
    ranked: bool = False
    floor_score: float = -1.0
    floor_cost: int = 0


class Space(NamedTuple):
    """Stacks that grow with the path, and scratch arrays by symbol."""

    nodes: np.ndarray
    children: np.ndarray
    entries: np.ndarray
    columns: np.ndarray
    links: np.ndarray
    counts: np.ndarray
    seen: np.ndarray
    slots: np.ndarray
    endings: np.ndarray
    class_counts: np.ndarray
    outliers: np.ndarray  # by depth: each outlier that holds the node, and the step at which it first does
    insertions: np.ndarray
    progress: np.ndarray


class Found(NamedTuple):
    """A tree of tokens, and the nodes of it that are wanted patterns."""

    parents: np.ndarray
    tokens: np.ndarray
    listed: np.ndarray
    class_support: np.ndarray
    scores: np.ndarray  # in a top-k search only
    costs: np.ndarray  # likewise: events plus absences, by which ties are broken


def _record(kind: type, fields: str) -> np.dtype:
    return np.dtype([(field, kind) for field in fields.split()], align=True)


# An occurrence ends at `step`. Its span allows steps before `limit`; the next element must be before `stop`.
ENTRY = _record(np.uint32, "sequence step limit stop")

# `place` is the child's first entry, or its column within each block.
# `barred` has the bits of the symbols that cannot follow it often enough; see `growth`.
CHILD = np.dtype([*_record(np.int32, "token support place size").descr, ("barred", np.int64)], align=True)

# A node of the current path. Pairs such as entry and entry_end are ranges of the stacks; the `top` fields
# are where its child may start to write. `spent` counts the column operations that new columns would shorten.
NODE = _record(
    np.int64,
    "token support length absences included written child next_child child_end entry entry_end "
    "place advanced block block_end entry_top column_top in_columns own_columns mean_rows spent outliers",
)

PROGRESS = _record(np.int64, "work stamp nodes listed examined depth shortened out_of_space")


def new_space(data: Database, goal: Goal, children: int, entries: int, columns: int) -> Space:
    outliers = data.outlier_starts.shape[1] - 1
    longest = int(np.diff(data.first_step[: len(data.first_step) - outliers]).max(initial=0))
    depth = min(longest, goal.max_length) * (2 if goal.max_absences else 1) + 2
    position = np.dtype(np.uint8 if longest <= 255 else np.uint16)
    width = LANES * position.itemsize
    # A column that straddles two cache lines takes twice as long to load.
    memory = np.empty((columns + 1) * width, np.uint8)
    aligned = memory[-memory.ctypes.data % width :][: columns * width].view(position).reshape(columns, LANES)
    aligned[NOWHERE] = 256**position.itemsize - 1
    symbols, classes = len(data.sizes), len(data.class_sizes)
    return Space(
        nodes=np.zeros(depth, NODE),
        children=np.empty(children, CHILD),
        entries=np.empty(entries, ENTRY),
        columns=aligned,
        links=np.empty((columns, 2), np.uint32),
        counts=np.zeros(symbols, np.uint32),
        seen=np.full(symbols, -1, np.int64),
        slots=np.zeros(symbols, np.uint32),
        endings=np.empty((symbols if len(data.absent) else 0, classes), np.int32),
        class_counts=np.zeros(classes, np.int64),
        outliers=np.empty((depth, outliers, 2), np.int64),
        insertions=np.empty((_INSERTIONS, 2), np.int64),
        progress=np.zeros(1, PROGRESS),
    )


def new_found(data: Database, goal: Goal, patterns: int, depth: int) -> Found:
    return Found(
        parents=np.empty(patterns + depth, np.int32),
        tokens=np.empty(patterns + depth, np.int32),
        listed=np.empty(patterns, np.int32),
        class_support=np.empty((patterns, len(data.class_sizes)), np.int32),
        scores=np.empty(patterns if goal.ranked else 0),
        costs=np.empty(patterns if goal.ranked else 0, np.int32),
    )
