"""A log rewritten for the search: only what can be in a pattern, in symbols, with limits in steps."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from semma.parallel import kernel
from semma.sequences.event_log import EventLog
from semma.sequences.mining.outliers import outlier_starts
from semma.sequences.mining.workspace import Database, Goal
from semma.sequences.times import Limit, on_clock

_BYTES_PER_SET_OCCURRENCE = 80
_SORTING_EVENTS = 24


@dataclass(frozen=True)
class Scope:
    """What a search covers. Events are given by their codes."""

    log: EventLog
    labels: np.ndarray
    include: list[int]
    exclude: list[int]
    absent: np.ndarray
    max_bytes: int
    limits: dict[str, Limit] = field(default_factory=dict)


def build_database(scope: Scope, goal: Goal) -> tuple[Database, list[tuple[int, ...]]]:
    """The database, and the events of each of its symbols."""
    order = _alike_together(scope.log)
    log = scope.log[order]
    steps = log.steps().astype(np.uint32)
    step_count = int(steps[-1]) + 1 if len(steps) else 0
    first_step = np.append(steps, np.uint32(step_count))[log.offsets]
    owners = np.repeat(np.arange(len(log), dtype=np.uint32), np.diff(first_step))
    gap_end, span_end, waited, usable = _resolve_limits(log, steps, first_step, owners, scope.limits)
    codes = log.codes.view(np.uint32)
    del log

    for code in scope.include:
        holders = np.zeros(len(order), bool)
        holders[owners[steps[codes == code]]] = True
        usable &= holders[owners]
    if not usable.all():
        steps, codes = _where(usable[steps], steps, codes)
    supports = count_sequences(codes, steps, owners, len(scope.log.names))
    supports[scope.exclude] = 0
    supports[supports < goal.min_count] = 0
    elements: list[tuple[int, ...]] = [(code,) for code in range(len(supports))]
    kept = supports > 0
    kept[scope.absent] = True
    steps, codes = _where(kept[codes], steps, codes)
    if goal.max_length > 1 and (steps[1:] == steps[:-1]).any():
        steps, codes, supports = _add_sets(steps, codes, owners, supports, elements, goal, scope.max_bytes)
        kept = np.append(kept, np.ones(len(elements) - len(kept), bool))

    # Rare symbols first suits the rent-or-buy rule for columns. Common ones first lifts a top-k floor sooner.
    chosen = sorted(
        np.flatnonzero(kept), key=lambda i: (-supports[i] if goal.ranked else supports[i], elements[i])
    )
    renumbered = np.zeros(len(elements), np.uint32)
    renumbered[chosen] = np.arange(len(chosen))
    symbols = renumbered[codes]
    elements = [elements[i] for i in chosen]
    bits = {code: 1 << bit for bit, code in enumerate(scope.include)}
    database = Database(
        symbols=symbols,
        steps=steps,
        repeats=np.zeros_like(symbols),
        first_row=np.zeros(step_count + 1, np.uint32),
        owners=owners,
        gap_end=gap_end,
        span_end=span_end,
        waited=waited,
        first_step=first_step,
        labels=scope.labels[order].astype(np.uint32),
        class_sizes=np.bincount(scope.labels, minlength=1),
        supports=supports[chosen],
        sizes=np.array([len(element) for element in elements], np.int64),
        included=np.array([sum(bits.get(code, 0) for code in element) for element in elements], np.int64),
        first_occurrence=np.zeros(len(chosen) + 1, np.uint32),
        occurrences=np.zeros_like(symbols),
        absent=np.sort(renumbered[scope.absent]),
        outlier_starts=np.zeros((0, 1), np.uint32),
    )
    indexes = database.first_row, database.repeats, database.first_occurrence, database.occurrences
    _index(symbols, steps, owners, *indexes)
    if not (goal.max_absences or len(gap_end) or len(span_end)):
        database = database._replace(outlier_starts=outlier_starts(database, goal.min_count))
    return database, elements


def _alike_together(log: EventLog) -> np.ndarray:
    """An order by rough length, then by which common events occur. Whole blocks then drop out of a search."""
    commonest = np.argsort(np.bincount(log.codes, minlength=len(log.names)), kind="stable")[-_SORTING_EVENTS:]
    bits = np.zeros(len(log.names), np.uint32)
    bits[commonest] = 1 << np.arange(len(commonest))
    filled = log.lengths > 0
    keys = np.zeros(len(log), np.uint32)
    keys[filled] = np.bitwise_or.reduceat(bits[log.codes], log.offsets[:-1][filled])
    keys |= (2 * np.log2(log.lengths + 0.75)).clip(0).astype(np.uint32) << _SORTING_EVENTS
    return np.argsort(keys)


def _where(mask: np.ndarray, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    return arrays if mask.all() else tuple(np.compress(mask, array) for array in arrays)


def _resolve_limits(
    log: EventLog, steps: np.ndarray, first_step: np.ndarray, owners: np.ndarray, limits: dict[str, Limit]
) -> tuple[np.ndarray, ...]:
    """By step: the ends of its gap and its span, whether `wait` has passed, and whether it is recent."""
    ends = {"max_gap": np.empty(0, np.uint32), "max_span": np.empty(0, np.uint32)}
    waited, recent = np.empty(0, bool), np.ones(len(owners), bool)
    for name, limit in limits.items():
        length, timed = on_clock(limit, log.dated if len(steps) else None, name)
        clock, now = np.arange(len(owners), dtype=np.float64), first_step[1:] - 1.0
        if timed:
            clock[steps], now = log.clock(), log.horizons()
        if name == "wait":
            waited = now[owners] - clock >= length
        elif name == "recent":
            recent = now[owners] - clock < length
        else:
            ends[name] = np.empty(len(owners), np.uint32)
            _reach(clock, first_step, length, ends[name])
    return ends["max_gap"], ends["max_span"], waited, recent


def _add_sets(
    steps: np.ndarray, codes: np.ndarray, owners: np.ndarray, supports: np.ndarray,
    elements: list[Any], goal: Goal, max_bytes: int,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """Add a row for each occurrence of a frequent set of simultaneous events, and the set to `elements`.

    The search then treats a set like any event, and needs no second kind of extension.
    """
    all_steps, all_codes, all_supports = [steps], [codes], [supports]
    kinds = len(supports)
    steps, codes = _where(supports[codes] > 0, steps, codes)
    step_ends = np.cumsum(np.bincount(steps))[steps]
    rows, sets = np.arange(len(steps)), codes.astype(np.int64)
    for _ in range(1, goal.max_length):
        more = step_ends[rows] - rows - 1
        if not more.any():
            break
        if (more.sum() + sum(map(len, all_steps[1:]))) * _BYTES_PER_SET_OCCURRENCE > max_bytes:
            raise MemoryError
        rows = np.repeat(rows + 1 - (np.cumsum(more) - more), more) + np.arange(more.sum())
        pairs, sets = np.unique(np.repeat(sets, more) * kinds + codes[rows], return_inverse=True)
        counts = count_sequences(sets.astype(np.uint32), steps[rows], owners, len(pairs))
        frequent = counts >= goal.min_count
        rows, sets = _where(frequent[sets], rows, sets)
        sets = (len(elements) + np.cumsum(frequent) - 1)[sets]
        elements += [(*elements[pair // kinds], pair % kinds) for pair in pairs[frequent].tolist()]
        all_steps.append(steps[rows])
        all_codes.append(sets.astype(np.uint32))
        all_supports.append(counts[frequent])
    steps = np.concatenate(all_steps)
    order = np.argsort(steps, kind="stable")
    return steps[order], np.concatenate(all_codes)[order], np.concatenate(all_supports)


def count_sequences(symbols: np.ndarray, steps: np.ndarray, owners: np.ndarray, kinds: int) -> np.ndarray:
    """The number of sequences that hold each symbol."""
    counts = np.zeros(kinds, np.int64)
    _count(symbols, steps, owners, counts, np.full(kinds, -1))
    return counts


@kernel
def _count(symbols: Any, steps: Any, owners: Any, counts: Any, seen: Any) -> None:
    for row in range(len(symbols)):
        counts[symbols[row]] += seen[symbols[row]] != owners[steps[row]]
        seen[symbols[row]] = owners[steps[row]]


@kernel
def _reach(clock: Any, first_step: Any, length: float, ends: Any) -> None:
    for sequence in range(len(first_step) - 1):
        end = np.int64(first_step[sequence])
        for step in range(first_step[sequence], first_step[sequence + 1]):
            end = max(end, np.int64(step) + 1)
            while end < first_step[sequence + 1] and clock[end] - clock[step] <= length:
                end += 1
            ends[step] = end


@kernel
def _index(
    symbols: Any,
    steps: Any,
    owners: Any,
    first_row: Any,
    repeats: Any,
    first_occurrence: Any,
    occurrences: Any,
) -> None:
    """Fill in the database's first_row, repeats, first_occurrence and occurrences, which start as zeros."""
    seen, later = np.full(len(first_occurrence), -1), np.zeros(len(first_occurrence), np.int64)
    for row in range(len(symbols)):
        first_row[steps[row] + 1] += 1
        first_occurrence[symbols[row]] += 1
    for step in range(1, len(first_row)):
        first_row[step] += first_row[step - 1]
    for symbol in range(1, len(first_occurrence)):
        first_occurrence[symbol] += first_occurrence[symbol - 1]
    for row in range(len(symbols) - 1, -1, -1):
        symbol, owner = symbols[row], owners[steps[row]]
        repeats[row] = later[symbol] = (later[symbol] + 1) * (seen[symbol] == owner)
        seen[symbol] = owner
        first_occurrence[symbol] -= 1
        occurrences[first_occurrence[symbol]] = steps[row]
