"""Slow, obvious pattern matching and mining. A sequence here is a list of (time, set of events)."""

from itertools import combinations

import pandas as pd
from hypothesis import strategies as st

from semma.sequences.event_log import EventLog


def distance(sequence, earlier, later, limit):
    return later - earlier if isinstance(limit, int) else sequence[later][0] - sequence[earlier][0]


def holds(sequence, elements, absences, until=None, max_gap=None, max_span=None, wait=None, recent=None):
    """Try every way of placing the elements."""

    def age(step, limit):
        if isinstance(limit, int) or until is None:
            return distance(sequence, step, len(sequence) - 1, limit)
        return until - sequence[step][0]

    places = [step for step, (_, events) in enumerate(sequence) if any(events >= set(e) for e in elements)]
    for steps in combinations(places, len(elements)):
        if not all(sequence[step][1] >= set(element) for step, element in zip(steps, elements, strict=True)):
            continue
        bounds = list(zip(steps, [*steps[1:], len(sequence)], strict=True))
        between = [set().union(*(events for _, events in sequence[a + 1 : b])) for a, b in bounds]
        if (
            not any(seen & set(absent) for seen, absent in zip(between, absences, strict=True))
            and (max_gap is None or all(distance(sequence, a, b, max_gap) <= max_gap for a, b in bounds[:-1]))
            and (max_span is None or distance(sequence, steps[0], steps[-1], max_span) <= max_span)
            and (wait is None or not absences[-1] or age(steps[-1], wait) >= wait)
            and (recent is None or age(steps[0], recent) < recent)
        ):
            return True
    return False


def subpatterns(sequence, max_length):
    """Every list of elements that can be drawn from a sequence."""
    cells = [(step, event) for step, (_, events) in enumerate(sequence) for event in sorted(events)]
    for length in range(1, min(max_length, len(cells)) + 1):
        for chosen in combinations(cells, length):
            steps = sorted({step for step, _ in chosen})
            yield tuple(tuple(event for at, event in chosen if at == step) for step in steps)


def placed_absences(elements, absent, most, wait):
    """Every way to put up to `most` absences after the elements, except beside the same event alone."""
    ways = [()]
    for i, element in enumerate(elements):
        last = i == len(elements) - 1
        beside = [] if last and wait else [element] if last else [element, elements[i + 1]]
        options = [(), *((event,) for event in absent if (event,) not in beside)]
        ways = [(*way, option) for way in ways for option in options]
    return [way for way in ways if sum(map(len, way)) <= most]


def mine(sequences, count, until=None, max_length=99, absent=(), max_absences=1, **limits):
    """{(elements, absences): the numbers of the sequences that hold it}."""
    found = {}
    for elements in {found for sequence in sequences for found in subpatterns(sequence, max_length)}:
        for absences in placed_absences(elements, absent, max_absences, limits.get("wait")):
            holders = [
                i for i, one in enumerate(sequences) if holds(one, elements, absences, until, **limits)
            ]
            if len(holders) >= count:
                found[elements, absences] = holders
    return found


def contains(longer, shorter):
    """Whether one list of elements has the other's in order, each within one of its own."""
    rest = iter(longer)
    return all(any(set(element) <= set(other) for other in rest) for element in shorter)


def uncontained(supports, only):
    """The closed or the maximal ones of {elements: support}."""
    return {
        pattern: support
        for pattern, support in supports.items()
        if not any(
            other != pattern and (only == "maximal" or count == support) and contains(other, pattern)
            for other, count in supports.items()
        )
    }


def as_log(sequences, until=None):
    rows = [(i, time, event) for i, one in enumerate(sequences) for time, events in one for event in events]
    frame = pd.DataFrame(rows[::-1], columns=["id", "time", "event"])
    return EventLog.from_frame(
        frame, id="id", time="time", event="event", ids=range(len(sequences)), until=until
    )


def random_sequences(random, number, steps, events="abc", tie=2):
    """Sequences of up to `steps` steps, at times below 20."""
    return [
        [
            (time, set(random.sample(events, random.choice([1, 1, tie]))))
            for time in sorted(random.sample(range(20), random.randint(0, steps)))
        ]
        for _ in range(number)
    ]


def random_limits(random):
    choices = [None, None, None, None, 1, 2, 3, 2.0, 5.0, 9.0]
    return {name: random.choice(choices) for name in ("max_gap", "max_span", "wait", "recent")}


seeds = st.integers(0, 2**32)
