"""One sequential pattern, by event names."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby
from typing import Any

import numpy as np

from semma.errors import InputError
from semma.sequences.event_log import Event, name_order
from semma.sequences.times import Limit, as_limit, in_words, limit_from_state, limit_to_state
from semma.storage import State

LIMITS = ("max_gap", "max_span", "wait", "recent")

_PHRASES = {"max_gap": "gaps up to {}", "max_span": "all within {}", "recent": "in the last {}"}


@dataclass(frozen=True)
class Pattern:
    """Elements that occur in this order, with other events allowed between them.

    An element is an event, or a tuple of simultaneous ones. `absences[i]` holds the events that must not
    occur strictly between element i and the next, or after it if it is the last. A sequence holds the pattern
    if *some* occurrence meets every condition. Each limit is an int for steps, a duration such as "30d" for a
    dated log, or a float for a log timed by numbers:

    - `max_gap`: from one element to the next; 1 step means "directly then".
    - `max_span`: from the first element to the last.
    - `wait`: an absence at the end counts only if the last element is at least this old when observed.
    - `recent`: the first element is less than this old when observed.

    >>> print(Pattern(["reminder", "reminder"], [["payment"], []], max_gap="30d"))
    reminder → no payment → reminder (gaps up to 30d)
    """

    elements: tuple[tuple[Event, ...], ...]
    absences: tuple[tuple[Event, ...], ...] = ()
    max_gap: Limit = None
    max_span: Limit = None
    wait: Limit = None
    recent: Limit = None

    def __post_init__(self) -> None:
        given = [self.elements] if isinstance(self.elements, str) else self.elements
        elements = tuple(map(event_set, given))
        absences = tuple(map(event_set, self.absences)) or ((),) * len(elements)
        if not elements or not all(elements):
            raise InputError("A pattern needs at least one element, and each element at least one event.")
        if len(absences) != len(elements):
            raise InputError(
                f"A pattern of {len(elements)} elements needs {len(elements)} lists of absent events, one to "
                f"follow each element, but has {len(absences)}. Give [] where nothing need be absent."
            )
        limits = {name: as_limit(getattr(self, name), name) for name in LIMITS}
        # Limits that cannot apply are dropped, so that patterns with one meaning are equal.
        limits = dict.fromkeys(LIMITS) | _applicable(limits, len(elements) > 1, bool(absences[-1]))
        vars(self).update(limits, elements=elements, absences=absences)

    @property
    def limits(self) -> tuple[tuple[str, type, Any], ...]:
        """The limits that are set. Their types are included because 3 steps are not 3.0 units of time."""
        return tuple((name, type(limit), limit) for name in LIMITS if (limit := vars(self)[name]) is not None)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Pattern):
            return NotImplemented
        return (self.elements, self.absences, self.limits) == (other.elements, other.absences, other.limits)

    def __hash__(self) -> int:
        return hash((self.elements, self.absences))

    def __len__(self) -> int:
        """The number of events that must occur."""
        return sum(map(len, self.elements))

    def __str__(self) -> str:
        parts = []
        for element, absent in zip(self.elements, self.absences, strict=True):
            parts.append(element_text(element))
            if absent:
                parts.append(absence_text(absent))
        limits = {name: limit for name, _, limit in self.limits}
        return ARROW.join(parts) + limits_text(limits, len(self.elements) > 1, bool(self.absences[-1]))

    def __repr__(self) -> str:
        return f"<Pattern {self}>"

    def to_state(self) -> State:
        return {
            "elements": [list(element) for element in self.elements],
            "absences": [list(absent) for absent in self.absences],
            **{name: limit_to_state(limit) for name, _, limit in self.limits},
        }

    @classmethod
    def from_state(cls, state: State) -> Pattern:
        limits = {name: limit_from_state(state[name]) for name in LIMITS if name in state}
        return cls(state["elements"], state["absences"], **limits)


def as_patterns(patterns: Any) -> list[Pattern]:
    """One pattern or several as a list. A plain list of events stands for a pattern."""
    if isinstance(patterns, Pattern):
        return [patterns]
    return [pattern if isinstance(pattern, Pattern) else Pattern(pattern) for pattern in patterns]


ARROW = " → "


def element_text(events: tuple[Event, ...]) -> str:
    return " + ".join(map(str, events))


def absence_text(events: tuple[Event, ...]) -> str:
    return "no " + " or ".join(map(str, events))


def limits_text(limits: dict[str, Limit], several: bool, closed: bool) -> str:
    """What follows a printed pattern, given whether it has several elements and ends in an absence."""
    words = {name: in_words(limit) for name, limit in _applicable(limits, several, closed).items()}
    notes = [phrase.format(words[name]) for name, phrase in _PHRASES.items() if name in words]
    return (f" for {words['wait']}" if "wait" in words else "") + (f" ({', '.join(notes)})" if notes else "")


def _applicable(limits: dict[str, Limit], several: bool, closed: bool) -> dict[str, Any]:
    applies = {"max_gap": several, "max_span": several, "wait": closed and limits.get("wait"), "recent": True}
    return {name: limit for name, limit in limits.items() if applies[name] and limit is not None}


def event_set(events: Any) -> tuple[Event, ...]:
    """None, one event or several, as a sorted tuple of plain names."""
    if isinstance(events, str) or not isinstance(events, Iterable):
        events = () if events is None else (events,)
    names = {event.item() if isinstance(event, np.generic) else event for event in events}
    return tuple(sorted(names, key=name_order) if len(names) > 1 else names)


_UNITS = {"day": timedelta(days=1), "hour": timedelta(hours=1), "minute": timedelta(minutes=1)}


def describe(pattern: Pattern, negated: bool = False, observed: bool = True) -> str:
    """
    >>> describe(Pattern(["REMINDER"], [["PAYMENT"]], wait="14d"))
    'REMINDER, then no PAYMENT for 14 days or more'
    >>> describe(Pattern(["PAYMENT"] * 3, recent="90d"), negated=True)
    'PAYMENT fewer than 3 times in the last 90 days'
    """
    direct = ("max_gap", int, 1) in pattern.limits
    between = [(), *pattern.absences[:-1]]
    runs = [(*step, len(list(run))) for step, run in groupby(zip(pattern.elements, between, strict=True))]
    phrases = [
        _listed(element)
        + _repeated(repeats, direct, str(element[-1])[-1:].isdigit())
        + (f" with no {_listed(absent, ' or ')} between" if absent else "")
        for element, absent, repeats in runs
    ]
    text = (", directly followed by " if direct else ", then ").join(phrases)
    alone = len(runs) == 1 and not pattern.absences[-1] and pattern.max_gap is None
    if alone:
        event, repeats = _listed(pattern.elements[0]), len(pattern.elements)
        if repeats > 1:
            text = f"{event} {'fewer than' if negated else 'at least'} {_times(repeats)}"
        elif negated:
            text = f"no {event}"
    if pattern.max_gap is not None and not direct:
        text += f", at most {duration(pattern.max_gap)} apart"
    if pattern.recent is not None:
        text += "" if len(runs) == 1 and pattern.max_gap is None else ", all"
        if observed or isinstance(pattern.recent, int):
            text += f" in the last {duration(pattern.recent).removeprefix('1 ')}"
        else:
            text += f" less than {duration(pattern.recent)} before the last event"
    if pattern.absences[-1]:
        text += f", then no {_listed(pattern.absences[-1], ' or ')}"
        text += f" for {duration(pattern.wait)} or more" if pattern.wait else ""
    return f"never ({text})" if negated and not alone else text


def duration(limit: int | float | timedelta) -> str:
    if isinstance(limit, timedelta):
        for unit, length in _UNITS.items():
            if not limit % length:
                return f"{limit // length} {unit}{'' if limit == length else 's'}"
    return in_words(limit)


def _listed(events: tuple[Event, ...], joint: str = " together with ") -> str:
    return joint.join(event if isinstance(event, str) else f"event {event}" for event in events)


def _repeated(count: int, direct: bool, after_digit: bool) -> str:
    text = _times(count) + " in a row" * direct
    return "" if count == 1 else f" ({text})" if after_digit and count > 2 else f" {text}"


def _times(count: int) -> str:
    return "twice" if count == 2 else f"{count} times"
