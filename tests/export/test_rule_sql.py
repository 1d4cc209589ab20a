import duckdb
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from pattern_oracle import holds
from semma.export.rule_sql import write_occurrence_query
from semma.sequences.patterns import Pattern
from semma.sequences.rules.rule_set import Rule

UNTIL = 12
EVENTS = st.sampled_from(["a", "b", "o'c"])
SEQUENCES = st.dictionaries(st.integers(0, UNTIL), st.sets(EVENTS, min_size=1), min_size=1, max_size=7)
LIMITS = st.none() | st.integers(1, 3) | st.sampled_from([2.0, 5.0])
STEPS = st.tuples(st.lists(EVENTS, min_size=1, max_size=2, unique=True), st.lists(EVENTS, max_size=1))


@st.composite
def rules(draw):
    elements, absences = zip(*draw(st.lists(STEPS, min_size=1, max_size=3)), strict=True)
    limits = {name: draw(LIMITS) for name in ("max_gap", "wait", "recent")}
    return Rule(Pattern(elements, absences, **limits), False, 1, 1.0, observed=draw(st.booleans()))


@given(st.lists(rules(), min_size=4, max_size=6), st.lists(SEQUENCES, min_size=15, max_size=20))
def test_the_query_finds_what_trying_every_placing_finds(rules, sequences):
    rows = [
        (number, time * 10**6, event, UNTIL * 10**6)
        for number, sequence in enumerate(sequences)
        for time, events in sequence.items()
        for event in events
    ]
    with duckdb.connect() as database:
        database.register("log", pd.DataFrame(rows, columns=["case_no", "moment", "event", "events_now"]))
        found = database.sql(write_occurrence_query(rules, "SELECT * FROM log") + " ORDER BY 1").df()
    for number, rule in enumerate(rules):
        pattern, until = rule.pattern, UNTIL if rule.observed else None
        limits = {name: limit for name, _, limit in pattern.limits}
        expected = [
            holds(sorted(each.items()), pattern.elements, pattern.absences, until, **limits)
            for each in sequences
        ]
        assert found[f"found_{number}"].tolist() == expected
