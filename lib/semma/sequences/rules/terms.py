"""The rules that the scorecard's search may try: where it starts, each one's neighbours, and their length."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby, permutations
from typing import Any

import numpy as np

from semma.sequences.event_log import EventLog
from semma.sequences.mining.miner import mine_patterns
from semma.sequences.patterns import Pattern
from semma.sequences.rules.bitmaps import (
    ABSENT,
    DIRECT,
    GAP,
    KINDS,
    RECENT,
    THEN,
    WAIT,
    WITH,
    Bitmaps,
    Term,
)
from semma.sequences.times import Limit, on_clock

MAX_PARTS = 6
MAX_ABSENCES = 2
MAX_REPEATS = 100
MIN_COVER = 3

_MAX_SPLIT_RUN_LENGTH = 12
_USUAL_SHARE = 0.8
_MAX_PAIRS = 600
_ENDING_EVENTS = 25
_MINED, _MINED_EVENTS, _MINED_CASES = 30, 64, 10_000
_MAX_WINDOWS = 14
_REPEAT_QUANTILES = (0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.96, 0.99)
_DURATIONS = [timedelta(minutes=minutes) for minutes in (1, 10, 60, 360)] + [
    timedelta(days=days) for days in (1, 3, 7, 14, 21, 30, 45, 60, 90, 120, 180, 365, 730, 1825)
]
_NUMBERS = [float(f"{digit}e{power}") for power in range(-3, 16) for digit in (1, 2, 3, 5)]
_LIMITS = {GAP: "max_gap", RECENT: "recent", WAIT: "wait"}


def round_windows(log: EventLog, earlier: Sequence[Pattern] = ()) -> list[Limit]:
    """Round lengths of time that span the ages of the log's events; numbers of steps if it has only order.

    The windows of the `earlier` patterns stay on offer.
    """
    clock, owners = log.clock(), log.owners()
    ages = log.horizons()[owners] - clock
    if not ages.any():
        return []
    ladder: Sequence[Any] = _DURATIONS if log.dated else _NUMBERS
    if not log.dated and log.until is None and np.isin(np.diff(clock)[np.diff(owners) == 0], (0, 1)).all():
        ladder = [int(number) for number in _NUMBERS if number >= 1]
    lengths = np.array([on_clock(window, log.dated, "A window")[0] for window in ladder])
    # However long the histories, the shortest window holds only their last few events.
    latest = min(0.02, 3 * len(log) / len(ages))
    shortest, longest = np.searchsorted(lengths, np.quantile(ages[ages > 0], [latest, 0.85]))
    # A window finer than the clock's own tick would mean the same as that tick.
    finest = min(np.searchsorted(lengths, ages[ages > 0].min(), side="right") - 1, longest)
    spread = np.linspace(max(shortest - 1, finest, 0), min(longest, len(ladder) - 1), _MAX_WINDOWS).round()
    used = {limit for pattern in earlier for _, _, limit in pattern.limits}
    return [window for position, window in enumerate(ladder) if position in spread or window in used]


def seeds(bits: Bitmaps, y: np.ndarray) -> list[Term]:
    """Each event, alone and repeated; common successions; how histories end; and the best short patterns."""
    terms: list[Term] = []
    for event, counts in enumerate(np.split(bits.counts.data, bits.counts.indptr[1:-1])):
        repeats = {1}
        if len(counts) and counts.max() > 1:
            ranks = (np.array(_REPEAT_QUANTILES) * len(counts)).astype(int)
            repeats |= {2, *np.sort(counts)[ranks].clip(max=MAX_REPEATS).astype(int).tolist()}
        terms += [(event * KINDS,) * times for times in sorted(repeats)]
    adjacent = np.diff(bits.places) == 1
    pairs, counts = np.unique(
        (bits.codes[:-1] * len(bits.names) + bits.codes[1:])[adjacent], return_counts=True
    )
    for pair in pairs[np.argsort(-counts, kind="stable")[:_MAX_PAIRS]].tolist():
        terms.append((DIRECT, *(event * KINDS for event in divmod(pair, len(bits.names)))))
    return list(dict.fromkeys(terms + _endings(bits) + _mined(bits, y)))


def _endings(bits: Bitmaps) -> list[Term]:
    """A long history holds every common event, and only what came lately or last can tell."""
    common = [event * KINDS for event in bits.commonest[:_ENDING_EVENTS]]
    lately = [(window * KINDS + RECENT, event) for window in range(len(bits.windows)) for event in common]
    return lately + [(event, other + ABSENT) for event, other in permutations(common, 2)]


def _mined(bits: Bitmaps, y: np.ndarray) -> list[Term]:
    """Where only the order of common events tells, no step from a single event would lead to the rule."""
    rows = np.argsort(y, kind="stable")[:: -(len(y) // -_MINED_CASES)]
    if len(np.unique(y[rows])) < 2:
        return []
    others = set(bits.log.names) - {bits.names[event] for event in bits.commonest[:_MINED_EVENTS]}
    patterns = mine_patterns(
        bits.log[rows], 0.05, y=y[rows], top=_MINED, max_length=3, exclude=others, n_jobs=1, progress=False
    )
    return list(filter(None, (as_term(pattern, bits) for pattern in patterns)))


def neighbours(term: Term, events: Sequence[int], bits: Bitmaps) -> list[Term]:
    """The terms that differ from this one by one token. New tokens name one of `events`."""
    limits = {token % KINDS: token for token in term if token % KINDS >= DIRECT}
    head, body = term[: len(limits)], term[len(limits) :]
    kinds = [token % KINDS for token in body]
    steps = [at for at, kind in enumerate(kinds) if kind == THEN]
    found = [head[:at] + head[at + 1 :] + body for at in range(len(head))]
    for at, kind in enumerate(kinds):
        following = kinds[at + 1] if at + 1 < len(body) else THEN
        if len(body) > 1 and (kind != THEN or following == THEN or (following == ABSENT and at > 0)):
            found.append(_tidy(head, body[:at] + body[at + 1 :]))

    roomy = parts(term) < MAX_PARTS
    inner_repeats = _find_inner_repeats(body)
    for at in [at for at in [*steps, len(body)] if roomy and at not in inner_repeats]:
        inside = at < len(body)
        before, after = head + body[:at], body[at:]
        # A wait belongs to an absence at the end, and nothing fits between steps that follow directly.
        if inside or not (WAIT in limits or (DIRECT in limits and kinds[-1] == ABSENT)):
            found += [(*before, event * KINDS, *after) for event in events]
        if at and kinds.count(ABSENT) < MAX_ABSENCES and not (inside and DIRECT in limits):
            found += [(*before, event * KINDS + ABSENT, *after) for event in events]
        if inside and bits.has_ties:
            found += [(*before, after[0], event * KINDS + WITH, *after[1:]) for event in events]

    options = {RECENT: len(bits.windows)}
    if len(steps) > 1:
        options[GAP] = 0 if inner_repeats else len(bits.windows)
        options[DIRECT] = int(ABSENT not in kinds[: steps[-1]])
    if kinds[-1] == ABSENT and bits.log.until is not None:
        options[WAIT] = len(bits.windows)
    for kind, choices in options.items():
        replaced = (GAP, DIRECT) if kind in (GAP, DIRECT) else (kind,)
        others = [token for other, token in limits.items() if other not in replaced]
        if roomy or len(others) < len(limits):
            found += [(*sorted([*others, choice * KINDS + kind]), *body) for choice in range(choices)]
    return [other for other in dict.fromkeys(found) if other != term]


def _find_inner_repeats(body: Term) -> set[int]:
    """Return the indices inside each long run of one token.

    Such a run stands for a count, so the search neither splits it nor limits its gaps. An insertion at each
    index would take quadratic time, and a gap is checked event by event, a hundred times slower than a count.
    """
    inner, start = set[int](), 0
    for _, run in groupby(body):
        if (length := len(list(run))) > _MAX_SPLIT_RUN_LENGTH:
            inner.update(range(start + 2, start + length - 1))
        start += length
    return inner


def with_waits(term: Term, bits: Bitmaps) -> list[Term]:
    """The term with each wait up to the usual one, longest first, if it ends in an absence and has none."""
    kinds = [token % KINDS for token in term]
    if kinds[-1] != ABSENT or WAIT in kinds or not bits.windows:
        return []
    last = max(at for at, kind in enumerate(kinds) if kind == THEN)
    answer = (term[last], term[-1] - ABSENT)
    prompt = [(window * KINDS + GAP, *answer) for window in range(len(bits.windows))]
    *within, ever = bits.covers([*prompt, answer]).sum(axis=1)
    usual = min(int(np.searchsorted(within, _USUAL_SHARE * ever)), len(within) - 1)
    head = sum(kind >= DIRECT for kind in kinds)
    return [(*sorted([*term[:head], wait * KINDS + WAIT]), *term[head:]) for wait in range(usual, -1, -1)]


def parts(term: Term) -> int:
    """How many things a reader must take in. An event and its repeats are one."""
    return sum(1 for _ in groupby(term))


def as_pattern(term: Term, bits: Bitmaps) -> Pattern:
    elements: list[list[Any]] = []
    absences: list[list[Any]] = []
    limits: dict[str, Limit] = {}
    for argument, kind in (divmod(token, KINDS) for token in term):
        if kind == THEN:
            elements.append([])
            absences.append([])
        if kind == DIRECT:
            limits["max_gap"] = 1
        elif kind in _LIMITS:
            limits[_LIMITS[kind]] = bits.windows[argument]
        else:
            (absences if kind == ABSENT else elements)[-1].append(bits.names[argument])
    return Pattern(tuple(map(tuple, elements)), tuple(map(tuple, absences)), **limits)


def _tidy(head: Term, body: Term) -> Term:
    """Without the limits that no longer apply."""
    idle = [] if body[-1] % KINDS == ABSENT else [WAIT]
    if sum(token % KINDS == THEN for token in body) == 1:
        idle += [GAP, DIRECT]
    return tuple(token for token in head if token % KINDS not in idle) + body


def as_term(pattern: Pattern, bits: Bitmaps) -> Term | None:
    """The term of a pattern from an earlier search, or None if this log lacks its events or windows."""
    limits = {name: limit for name, _, limit in pattern.limits}
    try:
        head = [DIRECT] if limits.get("max_gap") == 1 and isinstance(limits["max_gap"], int) else []
        for kind, name in _LIMITS.items():
            if name in limits and not (kind == GAP and head[:1] == [DIRECT]):
                head.append(bits.windows.index(limits[name]) * KINDS + kind)
        body = []
        for element, absent in zip(pattern.elements, pattern.absences, strict=True):
            kinds = [THEN] + [WITH] * (len(element) - 1) + [ABSENT] * len(absent)
            body += [
                bits.names.index(name) * KINDS + kind
                for name, kind in zip(element + absent, kinds, strict=True)
            ]
    except ValueError:
        return None
    return (*sorted(head), *body)
