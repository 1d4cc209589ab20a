"""Frequent sequential patterns, or the best k of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from numbers import Integral, Real
from typing import Any

import numpy as np
from tqdm import tqdm

from semma.errors import InputError, did_you_mean
from semma.sequences.class_labels import class_numbers, classes_of
from semma.sequences.contingency import chi2
from semma.sequences.event_log import EventLog
from semma.sequences.mining.closure import uncontained
from semma.sequences.mining.jobs import Outcome, Search
from semma.sequences.mining.results import Patterns
from semma.sequences.mining.symbols import Scope, build_database, count_sequences
from semma.sequences.mining.workspace import Database, Found, Goal
from semma.sequences.patterns import event_set
from semma.sequences.times import as_limit

MAX_PATTERNS = 20_000_000
MAX_MEMORY_MB = 4_000

_MOST_INCLUDED = 63
_MOST_CLASSES = 1_000
_UNLIMITED = 2**31 - 1


def mine_patterns(
    sequences: Any,
    min_support: float | None = None,
    *,
    y: Any = None,
    top: int | None = None,
    only: str | None = None,
    min_length: int = 1,
    max_length: int | None = None,
    max_gap: Any = None,
    max_span: Any = None,
    recent: Any = None,
    include: Any = None,
    exclude: Any = None,
    absent: Any = False,
    max_absences: int = 1,
    wait: Any = None,
    max_patterns: int = MAX_PATTERNS,
    max_memory_mb: int = MAX_MEMORY_MB,
    n_jobs: int = -1,
    progress: bool = True,
) -> Patterns:
    """Find every pattern that at least `min_support` sequences hold.

    Parameters
    ----------
    sequences : EventLog, or list of lists of events
        The sequences.
    min_support : int or float, optional
        A count of sequences if it is an int, and a fraction if it is a float.
    y : array-like, optional
        A class for each sequence. Supports are then counted by class too.
    top : int, optional
        Only this many, best first: by χ² with `y`, otherwise by support. Of equals, the shorter wins.
    only : {"closed", "maximal"}, optional
        "closed" leaves out a pattern that is part of another with the same support, and "maximal" one that is
        part of any other. With `top`, the best are chosen from those that remain.
    min_length, max_length : int
        The number of events that occur in a pattern.
    max_gap, max_span, recent, wait : duration or number, optional
        As in `Pattern`.
    include, exclude : list of events, optional
        Events that must all occur in a pattern, and ones that must not be in it.
    absent : bool, or list of events
        Events whose absence may follow an element. True means every frequent event.
    max_absences : int
        The number of absences in a pattern.
    max_patterns, max_memory_mb : int
        A search that would examine or need more raises InputError.
    n_jobs : int
        The number of threads; -1 for all cores.
    progress : bool
        Whether a long search shows a progress bar.

    Returns
    -------
    Patterns
        `to_frame()` gives each pattern and its support.

    Examples
    --------
    >>> mine_patterns([["bill", "call", "pay"], ["bill", "pay"]], 1.0)
    3 patterns in 2 sequences
            2  bill
            2  bill → pay
            2  pay
    """
    log = EventLog.of(sequences)
    if min_support is None and top is None:
        raise InputError("Say how many patterns are wanted: give min_support, top, or both.")
    counts = {"top": top, "min_length": min_length, "max_length": max_length, "max_patterns": max_patterns}
    for name, value in {**counts, "max_absences": max_absences, "max_memory_mb": max_memory_mb}.items():
        if value is not None and (
            not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1
        ):
            raise InputError(f"{name} is {value!r}, but must be a whole number of 1 or more.")
    if max_length is not None and min_length > max_length:
        raise InputError(f"min_length is {min_length}, which is above max_length, {max_length}.")
    min_count = 1 if min_support is None else support_count(min_support, len(log))
    classes, labels = class_codes(y, log)
    given = {"max_gap": max_gap, "max_span": max_span, "wait": wait, "recent": recent}
    limits = {name: as_limit(value, name) for name, value in given.items() if value is not None}
    if not limits.get("wait"):
        limits.pop("wait", None)

    included, excluded = event_codes(include, log, "include"), event_codes(exclude, log, "exclude")
    if len(included) > _MOST_INCLUDED:
        raise InputError(
            f"include names {len(included)} events; a pattern can be made to hold {_MOST_INCLUDED}."
        )
    if absent is True:
        rows = np.arange(len(log.codes), dtype=np.uint32)
        holders = count_sequences(
            log.codes.view(np.uint32), rows, log.owners().astype(np.uint32), len(log.names)
        )
        missing = np.setdiff1d(np.flatnonzero(holders >= min_count), excluded).astype(int)
    else:
        missing = np.array(event_codes(None if absent is False else absent, log, "absent"), int)
    if "wait" in limits and (absent is False or absent is None):
        raise InputError(
            "wait is the time before an absence counts, so it needs absent=True or a list of events."
        )

    if only not in (None, "closed", "maximal"):
        raise InputError(f'only is {only!r}, but must be "closed" or "maximal".')
    if only and (min_support is None or len(missing)):
        raise InputError(f'only="{only}" needs a min_support, and cannot be combined with absent.')

    scope = Scope(log, labels, included, excluded, missing, int(max_memory_mb or _UNLIMITED) << 20, limits)
    goal = Goal(
        min_count=min_count,
        min_length=int(min_length),
        max_length=int(min(max_length or _UNLIMITED, _UNLIMITED)),
        max_absences=int(max_absences or _UNLIMITED) if len(missing) else 0,
        included=(1 << len(included)) - 1,
        pruned=bool(only) and max_length is None and max_gap is None and max_span is None,
    )
    found, elements = Collector(scope, None if only else top, max_patterns, n_jobs, progress).collect(goal)
    patterns = Patterns(
        found.class_support, classes, np.bincount(labels, minlength=1), limits,
        found.listed, found.parents, found.tokens,
        [tuple(log.names[code] for code in element) for element in elements],
    )  # fmt: skip
    if only:
        patterns = patterns[uncontained(found, elements, only == "closed", max_gap is not None)]
    if only and top:
        return patterns[
            np.lexsort((patterns.lengths, -(patterns.support if y is None else patterns.chi2)))[:top]
        ]
    return patterns


def support_count(min_support: Any, sequences: int) -> int:
    """The least number of sequences that meets a count or a share.

    >>> support_count(0.07, 100), support_count(7, 100)
    (7, 7)
    """
    if isinstance(min_support, Real) and not isinstance(min_support, bool):
        if isinstance(min_support, Integral) and int(min_support) >= 1:
            return int(min(int(min_support), _UNLIMITED))
        if 0 < float(min_support) <= 1:
            # The share as it was meant: in binary, 0.07 × 100 is a little over 7.
            return max(1, ceil(Fraction(str(min_support)).limit_denominator(10**9) * sequences))
    raise InputError(
        f"min_support is {min_support!r}. Give a count as an int of 1 or more, or a share as a float above 0 "
        "and up to 1."
    )


def class_codes(y: Any, log: EventLog) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each sequence's position among them. No labels make one class."""
    if y is None:
        return np.array([None]), np.zeros(len(log), np.intp)
    classes = classes_of(log.align(y, "y"), _MOST_CLASSES)
    return classes, class_numbers(log, y, classes)


def event_codes(events: Iterable[Any] | None, log: EventLog, setting: str) -> list[int]:
    names = event_set(events)
    codes = {name: code for code, name in enumerate(log.names if names else ())}
    for name in names:
        if name not in codes:
            raise InputError(f"{setting} names {name!r}, which is in no sequence.{did_you_mean(name, codes)}")
    return [codes[name] for name in names]


_QUIET_SECONDS = 2
_SMALLEST_ROOM = 2_000


@dataclass
class Collector:
    scope: Scope
    top: int | None
    max_patterns: int
    n_jobs: int
    progress: bool

    def collect(self, goal: Goal) -> tuple[Found, list[tuple[int, ...]]]:
        """The wanted patterns, and the events of each symbol."""
        bar = tqdm(
            desc="Mining", unit=" patterns", unit_scale=True, delay=_QUIET_SECONDS, leave=False,
            disable=not self.progress,
        )  # fmt: skip
        try:
            with bar:
                return self._best(goal, self.top, bar) if self.top else self._search(goal, bar)[:2]
        except MemoryError:
            raise InputError(
                f"The search needs more memory than is free, or than {self.scope.max_bytes >> 20:,} MB. "
                "Raise min_support, lower max_length, or raise max_memory_mb."
            ) from None

    def _best(self, goal: Goal, top: int, bar: Any) -> tuple[Found, list[tuple[int, ...]]]:
        """Short patterns are searched first: they give a floor that prunes the search for long ones."""
        longest = goal.max_length
        goal = goal._replace(ranked=True, max_length=goal.min_length)
        while True:
            found, elements, shortened = self._search(goal, bar)
            if not shortened or goal.max_length == longest:
                break
            raised = self._raise_floor(goal, [found])
            steady = raised == goal and len(found.listed) >= top
            goal = raised._replace(
                max_length=longest if steady else min(longest, goal.max_length * 4 // 3 + 1)
            )
        best = np.lexsort((found.costs, -found.scores))[:top]
        return Found(found.parents, found.tokens, *(array[best] for array in found[2:])), elements

    def _search(self, goal: Goal, bar: Any) -> tuple[Found, list[tuple[int, ...]], bool]:
        data, elements = build_database(self.scope, goal)
        room = self.top and max(self.top, _SMALLEST_ROOM)
        search = Search(data, goal, room=room, max_bytes=self.scope.max_bytes, n_jobs=self.n_jobs)
        outcomes: list[Outcome] = []
        examined = size = 0
        for batch in search:
            outcomes += batch
            examined += sum(outcome.examined for outcome in batch)
            size += sum(array.nbytes for outcome in batch for array in outcome.found)
            bar.update(sum(outcome.examined for outcome in batch))
            if max(examined, *(_implied(data, goal, outcome) for outcome in batch)) > self.max_patterns:
                raise InputError(
                    f"The search has more than {self.max_patterns:,} patterns to examine. Raise min_support "
                    f"(now {goal.min_count:,} sequences), limit it with max_length, max_gap or top, or raise "
                    "max_patterns."
                )
            if 2 * size > self.scope.max_bytes:
                raise MemoryError
            if self.top:
                search.goal = self._raise_floor(search.goal, [outcome.found for outcome in outcomes])
        shortened = any(outcome.shortened for outcome in outcomes)
        parts = [outcome.found for outcome in sorted(outcomes, key=lambda outcome: outcome.path)]
        return _joined(parts), elements, shortened

    def _raise_floor(self, goal: Goal, parts: list[Found]) -> Goal:
        """The goal with the k-th best so far as its floor, and the least support that can reach that."""
        scores = np.concatenate([part.scores for part in parts])
        if self.top is None or len(scores) < self.top:
            return goal
        score = np.partition(scores, -self.top)[-self.top]
        costs = np.sort(np.concatenate([part.costs for part in parts])[scores == score])
        cost, needed = costs[self.top - 1 - (scores > score).sum()], int(score)
        sizes = np.bincount(self.scope.labels)
        if len(sizes) > 1:
            # At a given support, χ² is highest where every holder is of the smallest class.
            holders = np.arange(sizes.min() + 1)
            needed = int(np.searchsorted(chi2(holders, holders[::-1], 0, sizes.sum() - sizes.min()), score))
        return goal._replace(
            floor_score=float(score), floor_cost=int(cost), min_count=max(goal.min_count, needed)
        )


def _implied(data: Database, goal: Goal, outcome: Outcome) -> int:
    """A lower bound on the number of frequent patterns: every subsequence of a frequent one is frequent.

    The search dives deep at once, so this refuses most hopeless searches in their first moments.
    """
    if goal.ranked or goal.pruned or goal.included or len(data.gap_end) or not outcome.remaining:
        return 0
    count = 1
    before: dict[int, int] = {}
    for token in outcome.remaining[0].path:
        if token < len(data.sizes):
            count, before[token] = 2 * count - before.get(token, 0), count
    return count - 1


def _joined(parts: list[Found]) -> Found:
    start = 0
    for part in parts:
        np.add(part.parents, start, out=part.parents, where=part.parents >= 0)
        np.add(part.listed, start, out=part.listed)
        start += len(part.parents)
    return Found(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
