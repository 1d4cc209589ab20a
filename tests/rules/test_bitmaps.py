"""The scorecard's own matcher against the slow oracle, on every kind of rule that its search can reach."""

from random import Random

import numpy as np
from hypothesis import given

from pattern_oracle import as_log, holds, random_sequences, seeds
from semma import EventLog
from semma.sequences.matching import match
from semma.sequences.patterns import Pattern
from semma.sequences.rules.bitmaps import GAP, KINDS, Bitmaps
from semma.sequences.rules.terms import as_pattern, as_term, neighbours


def wander(bits, random):
    """Terms met on random walks from single events."""
    events = range(len(bits.names))
    for _ in range(12):
        term = (random.choice(events) * KINDS,)
        for _ in range(6):
            yield (term := random.choice(neighbours(term, events, bits)))


@given(seeds)
def test_covers_are_those_of_the_oracle(seed):
    random = Random(seed)
    sequences = random_sequences(random, 25, 7, tie=random.choice([1, 2]))
    until = random.choice([None, 21])
    windows = random.choice([[1, 2, 3], [2.0, 5.0, 9.0]]) if until is None else [2.0, 5.0, 9.0]
    log = as_log(sequences, until)
    bits = Bitmaps(log, np.arange(random.choice([2, 3])), windows)
    terms = list(wander(bits, random))
    for term, cover in zip(terms, bits.covers(terms), strict=True):
        pattern = as_pattern(term, bits)
        limits = {name: limit for name, _, limit in pattern.limits}
        expected = [holds(one, pattern.elements, pattern.absences, until, **limits) for one in sequences]
        assert cover.tolist() == expected, pattern
        assert as_pattern(as_term(pattern, bits), bits) == pattern


@given(seeds)
def test_sequences_longer_than_a_word_agree_with_the_matcher(seed):
    random = Random(seed)
    lengths = [0, 63, 64, 65, 127, 300, *(random.randint(0, 150) for _ in range(6))]
    log = EventLog.of([random.choices("abcd", [1, 1, 2, 100], k=length) for length in lengths])
    bits = Bitmaps(log, np.arange(len(log.names)), [3, 50, 100])
    terms = list(wander(bits, random))
    expected = match([as_pattern(term, bits) for term in terms], log).toarray()
    np.testing.assert_array_equal(bits.covers(terms), expected.T)
    values = np.random.default_rng(seed).random((2, len(log)), np.float32)
    np.testing.assert_allclose(bits.totals(terms, values), [*values @ expected, expected.sum(0)], rtol=1e-5)


def test_a_pattern_with_an_unknown_event_or_window_has_no_term():
    bits = Bitmaps(EventLog.of([["a", "b"]]), np.arange(2), [2])
    assert as_term(Pattern(["z"]), bits) is None
    assert as_term(Pattern(["a"], recent=7), bits) is None


def test_a_long_run_is_neither_split_nor_given_a_gap_limit():
    bits = Bitmaps(EventLog.of([list("ab" * 50)]), np.arange(2), [3, 50])
    short_run, long_run, longer_run = (neighbours((0,) * count, [0, 1], bits) for count in (12, 13, 100))
    assert any(term[0] % KINDS == GAP for term in short_run)
    assert not any(term[0] % KINDS == GAP for term in long_run)
    assert len(longer_run) == len(long_run) < len(short_run)
