"""Which sequences hold which patterns."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from semma.errors import InputError
from semma.parallel import kernel
from semma.sequences.event_log import EventLog
from semma.sequences.patterns import LIMITS, Pattern, as_patterns
from semma.sequences.times import on_clock

MAX_MATCHES = 500_000_000

# Below this many steps of work, plain Python finishes before numba would have been imported.
_INTERPRETED_WORK = 150_000
_BATCH_ROWS = 1 << 18

# A pattern is a chain of these instructions, each narrowing the occurrences that the one before left.
_START, _FOLLOW, _JOIN, _FORBID, _CLOSE = range(5)
_GAP, _SPAN, _WAIT, _RECENT = range(4)


def match(patterns: Iterable[Any], sequences: Any, *, max_matches: int = MAX_MATCHES) -> csr_array:
    """A sparse boolean matrix, sequences × patterns. An event that the sequences lack never occurs.

    >>> match([Pattern(["a", "b"]), Pattern(["a"], [["b"]])], [["a", "x", "b"], ["b", "a"]]).toarray()
    array([[ True, False],
           [False,  True]])
    """
    log = EventLog.of(sequences)
    listed = as_patterns(patterns)
    tree, limits, timed, columns = _plan(listed, log)
    small = len(log.codes) + len(tree) * (len(log) + len(log.codes) // 10) < _INTERPRETED_WORK
    walk = _walk if small and not _compiled_walk.cache_info().currsize else _compiled_walk()
    counts = np.zeros(len(log) + 1, np.int64)
    found = [np.empty(0, np.int32)]
    room = np.empty(max(1 << 22, len(listed)), np.int32)
    # Only the nodes that keep every occurrence need more than one place each on the stack.
    depth = int(tree[:, 2].max(initial=0)) + 2
    stack = np.empty((depth + int(tree[:, 6].max(initial=0)) * int(log.lengths.max(initial=0)), 3), np.int32)
    done = total = 0
    while done < len(log):
        # Short batches keep the arrays in the processor's cache, and let Ctrl-C through.
        rows = min(_BATCH_ROWS, (1 << 30) // max(len(tree), 1))
        end = np.searchsorted(log.offsets, log.offsets[done] + rows)
        batch = log[done : min(end, done + rows)]
        clocks = np.stack([batch.steps().astype(np.float64), batch.clock()])
        scratch = np.empty(len(batch.codes), np.int32), np.full(len(log.names) + 1, -1, np.int32)
        sequences_done, size = walk(
            batch.offsets, batch.codes, clocks, batch.horizons(), tree, limits, timed, columns,
            *scratch, stack, np.zeros(depth, np.int64), room, counts[done + 1 :],
        )  # fmt: skip
        found.append(room[:size].copy())
        done, total = done + sequences_done, total + size
        if total > max_matches:
            raise InputError(
                f"The patterns match more than {max_matches:,} times. Match fewer patterns or sequences at "
                "once, or raise max_matches."
            )
    starts = np.cumsum(counts, dtype=np.int32 if total < 2**31 else np.int64)
    matrix = csr_array((np.ones(total, bool), np.concatenate(found), starts), shape=(len(log), len(listed)))
    matrix.sort_indices()
    return matrix


def _plan(patterns: list[Pattern], log: EventLog) -> tuple[np.ndarray, ...]:
    """The patterns as one tree of instructions in depth-first order, so that a shared prefix is matched once.

    A row of the tree is: instruction, event, depth, the row after its subtree, whether every occurrence is
    needed or only the first, where its patterns start in `columns`, and how many nodes down to it need all.
    """
    codes = {name: code for code, name in enumerate(log.names)}
    dated = log.dated if len(log.times) else None
    measured = {
        limits: tuple(on_clock(getattr(pattern, name), dated, name) for name in LIMITS)
        for limits, pattern in {pattern.limits: pattern for pattern in patterns}.items()
    }
    chains = [_instructions(pattern, codes, measured[pattern.limits]) for pattern in patterns]
    columns = sorted(range(len(chains)), key=chains.__getitem__)
    nodes: list[list[int]] = []
    limits = []
    path: list[list[int]] = []
    previous: list[Any] = []
    for position, column in enumerate(columns):
        chain, shared = chains[column], 0
        while shared < len(previous) and previous[shared] == chain[shared]:
            shared += 1
        del path[shared:]
        for instruction, event, every, measures in chain[shared:]:
            path.append(
                [instruction, event, len(path), 0, every, position, every + (path[-1][6] if path else 0)]
            )
            nodes.append(path[-1])
            limits.append(measures)
        for node in path:
            node[3] = len(nodes)
        previous = chain
    tree = np.array([*nodes, [0, 0, 0, 0, 0, len(columns), 0]], np.int32)
    measures = np.array(limits, np.float64).reshape(-1, len(LIMITS), 2)
    return tree, measures[..., 0].copy(), measures[..., 1].astype(np.int8), np.array(columns, np.int32)


def _instructions(pattern: Pattern, codes: dict[Any, int], measures: tuple[Any, ...]) -> list[Any]:
    chain: list[Any] = []
    free = (np.inf, False)
    limited = pattern.max_gap is not None or pattern.max_span is not None
    opening, following = (free, free, free, measures[_RECENT]), (*measures[:_WAIT], free, free)
    for element, absent in zip(pattern.elements, pattern.absences, strict=True):
        every = limited or len(element) > 1 or bool(absent)
        head, *others = (codes.get(event, len(codes)) for event in element)
        chain.append((_FOLLOW, head, every, following) if chain else (_START, head, every, opening))
        chain += [(_JOIN, event, True, opening) for event in others]
        chain += [(_FORBID, codes.get(event, len(codes)), True, opening) for event in absent]
    if pattern.absences[-1]:
        chain.append(
            (_CLOSE, 0, False, (free, free, measures[_WAIT] if pattern.wait else (0.0, False), free))
        )
    return chain


@cache
def _compiled_walk() -> Any:
    # Made on first use, because scoring a short list is over before numba would have loaded.
    return kernel(_walk, _nrt=False)


def _walk(
    offsets: Any, codes: Any, clocks: Any, horizons: Any, tree: Any, limits: Any, timed: Any, columns: Any,
    again: Any, first: Any, stack: Any, tops: Any, found: Any, counts: Any,
) -> tuple[int, int]:  # fmt: skip
    """Walk the tree for each sequence, until `found` is full. Returns the sequences and matches done.

    An occurrence on the stack is its last row, its first, and the next row with a forbidden event (or -1).
    Of all occurrences that an event could extend, the latest has the shortest gap, the shortest span and
    the fewest events between, so no other need be tried.
    """
    size = 0
    steps = clocks[0]
    for sequence in range(len(offsets) - 1):
        if size + len(columns) > len(found):
            return sequence, size
        begin, end, size_before = offsets[sequence], offsets[sequence + 1], size
        for row in range(end - 1, begin - 1, -1):
            again[row] = first[codes[row]]
            first[codes[row]] = row
        node = 0
        while node < len(tree) - 1 and begin < end:
            instruction, depth, every = tree[node, 0], tree[node, 2], tree[node, 4]
            row = first[tree[node, 1]]
            at, base = tops[max(depth - 1, 0)], tops[depth]
            top = base
            if instruction == _START:
                clock = timed[node, _RECENT]
                now = horizons[sequence] if clock else steps[end - 1]
                while row >= 0 and (every or top == base):
                    if now - clocks[clock, row] < limits[node, _RECENT]:
                        stack[top, 0], stack[top, 1], stack[top, 2] = row, row, -1
                        top += 1
                    row = again[row]
            elif instruction == _FOLLOW:
                gap, span = timed[node, _GAP], timed[node, _SPAN]
                while row >= 0 and steps[row] <= steps[stack[at, 0]]:
                    row = again[row]
                while row >= 0 and (every or top == base):
                    while at + 1 < base and steps[stack[at + 1, 0]] < steps[row]:
                        at += 1
                    if (
                        clocks[gap, row] - clocks[gap, stack[at, 0]] <= limits[node, _GAP]
                        and clocks[span, row] - clocks[span, stack[at, 1]] <= limits[node, _SPAN]
                        and (stack[at, 2] < 0 or steps[stack[at, 2]] >= steps[row])
                    ):
                        stack[top, 0], stack[top, 1], stack[top, 2] = row, stack[at, 1], -1
                        top += 1
                    row = again[row]
            elif instruction == _CLOSE:
                clock = timed[node, _WAIT]
                now = horizons[sequence] if clock else steps[end - 1]
                while at < base and stack[at, 2] >= 0:
                    at += 1
                if at < base and now - clocks[clock, stack[at, 0]] >= limits[node, _WAIT]:
                    top += 1
            else:
                for held in range(at, base):
                    last, barrier = stack[held, 0], stack[held, 2]
                    while row >= 0 and steps[row] < steps[last] + (instruction == _FORBID):
                        row = again[row]
                    if instruction == _FORBID:
                        barrier = row if barrier < 0 or 0 <= row < barrier else barrier
                    elif row < 0 or steps[row] > steps[last]:
                        continue
                    stack[top, 0], stack[top, 1], stack[top, 2] = last, stack[held, 1], barrier
                    top += 1
            if top == base:
                node = tree[node, 3]
                continue
            tops[depth + 1] = top
            for position in range(tree[node, 5], tree[node + 1, 5]):
                found[size] = columns[position]
                size += 1
            node += 1
        for row in range(begin, end):
            first[codes[row]] = -1
        counts[sequence] = size - size_before
    return len(offsets) - 1, size
