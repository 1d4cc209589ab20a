import gzip
from collections import Counter
from itertools import product
from math import comb
from random import Random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy.stats import chi2_contingency

from pattern_oracle import as_log, mine, random_limits, random_sequences, seeds, uncontained
from semma.errors import InputError
from semma.sequences.event_log import EventLog
from semma.sequences.matching import match
from semma.sequences.mining import jobs, outliers
from semma.sequences.mining.miner import mine_patterns


def supports(found):
    listed = {(p.elements, p.absences): support for p, support in zip(found, found.support, strict=True)}
    assert len(listed) == len(found)
    return listed


def random_problem(seed):
    """Sequences, settings for the miner, and what brute force finds."""
    random = Random(seed)
    sequences = random_sequences(random, random.randint(2, 9), 5, tie=random.choice([1, 2, 3]))
    sequences.append([(1, {"a"}), (2, {"b", "c"})])
    until, count = random.choice([None, 22]), random.randint(1, 3)
    shared = {"max_length": random.randint(1, 4), **(random_limits(random) if random.random() < 0.6 else {})}
    shared |= {"absent": random.sample("abc", random.choice([0, 1, 2])), "max_absences": random.randint(1, 2)}
    if not shared["absent"]:
        shared.pop("wait", None)
    include, exclude = (random.sample("abc", random.choice([0, 0, 0, 1, 2])) for _ in range(2))
    min_length = random.choice([1, 1, min(2, shared["max_length"])])
    expected = {
        key: holders
        for key, holders in mine(sequences, count, until, **shared).items()
        for events in [sum(key[0], ())]
        if set(include) <= set(events) and not set(exclude) & set(events) and len(events) >= min_length
    }
    chosen = {"min_support": count, "include": include, "exclude": exclude, "min_length": min_length}
    return as_log(sequences, until), shared | chosen, expected


@settings(max_examples=150)
@given(seed=seeds)
def test_patterns_and_class_supports_equal_brute_force(seed):
    log, chosen, expected = random_problem(seed)
    assert supports(mine_patterns(log, **chosen)) == {key: len(holders) for key, holders in expected.items()}
    y = np.arange(len(log)) % 3
    found = mine_patterns(log, y=y, **chosen)
    assert {
        (p.elements, p.absences): list(row) for p, row in zip(found, found.class_support, strict=True)
    } == {key: list(np.bincount(y[holders], minlength=3)) for key, holders in expected.items()}
    assert found.to_frame()["pattern"].tolist() == [str(pattern) for pattern in found]
    assert found.lengths.tolist() == [len(pattern) for pattern in found]


def by_elements(found):
    return {elements: support for (elements, _), support in supports(found).items()}


@settings(max_examples=150)
@given(seed=seeds)
def test_closed_and_maximal_patterns_equal_brute_force(seed):
    random = Random(seed)
    sequences = random_sequences(random, random.randint(1, 4), 5, "abcd", tie=random.choice([1, 2, 3]))
    # Copies with a step left out make many patterns that are not closed.
    sequences += [[step for step in one if random.random() < 0.85] for one in sequences]
    count = random.randint(2, 3)
    chosen = random.choice([{}] * 5 + [{"max_gap": 2}, {"max_span": 9.0}, {"max_length": 3}, {"recent": 4}])
    shortest = random.choice([1, 1, 2])
    frequent = {
        elements: len(holders)
        for (elements, _), holders in mine(sequences, count, **chosen).items()
        if len(sum(elements, ())) >= shortest
    }
    for only in ("closed", "maximal"):
        found = mine_patterns(as_log(sequences), count, only=only, min_length=shortest, **chosen)
        assert by_elements(found) == uncontained(frequent, only)


@pytest.mark.parametrize("only", ["closed", "maximal"])
def test_pruning_loses_no_closed_pattern_in_columns_or_across_jobs(only, monkeypatch):
    random = np.random.default_rng(0)
    phrases = [["a", "b", "c"], ["d"], [("e", "f"), "a"], ["b", "g"], ["c"]]
    sequences = [[step for at in random.integers(0, 5, 5) for step in phrases[at]] for _ in range(300)]
    frequent = by_elements(mine_patterns(sequences, 60))
    monkeypatch.setattr(jobs, "_PATTERNS_PER_JOB", 20)
    found = mine_patterns(sequences, 60, only=only, max_patterns=len(frequent) - 50)
    assert by_elements(found) == uncontained(frequent, only)
    best = mine_patterns(sequences, 60, only=only, top=5)
    assert best.support.tolist() == sorted(found.support, reverse=True)[:5]


def test_closed_patterns_are_found_where_all_would_be_too_many():
    one = [*range(60), (60, 61, 62), 63]
    found = mine_patterns([one, one, one[:30]], 2, only="closed")
    assert (found.lengths.tolist(), found.support.tolist()) == ([30, 64], [3, 2])


@settings(max_examples=40)
@given(seed=seeds)
def test_very_long_sequences_count_like_any_other(seed):
    random = Random(seed)
    short = [random.choices(["a", "b", "c", ("a", "d")], k=random.randint(0, 5)) for _ in range(150)]
    log = EventLog.of(short + [random.choices("abcde", [9, 9, 1, 1, 1], k=22) for _ in range(4)])
    chosen = random.choice([{}, {"only": "closed"}, {"max_length": 2}, {"top": 20}, {"include": "b"}])
    chosen |= {"min_support": random.randint(5, 12), "y": random.choice([None, np.arange(154) % 3])}
    expected = mine_patterns(log, **chosen).to_frame()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outliers, "_SHORTEST", 0)
        pd.testing.assert_frame_equal(mine_patterns(log, **chosen).to_frame(), expected)


def slow_chi2(y, holders):
    held = [i in holders for i in range(len(y))]
    if all(held):
        return 0.0
    tables = (Counter(zip(held, y == label, strict=True)) for label in set(y))
    return max(slow_table_chi2(table[1, 1], table[1, 0], table[0, 1], table[0, 0]) for table in tables)


def slow_table_chi2(a, b, c, d):
    cells = [(a, a + b, a + c), (b, a + b, b + d), (c, c + d, a + c), (d, c + d, b + d)]
    n = a + b + c + d
    return sum((seen - row * column / n) ** 2 / (row * column / n) for seen, row, column in cells)


@settings(max_examples=90)
@given(seed=seeds)
def test_top_k_equals_the_best_of_brute_force(seed):
    log, chosen, expected = random_problem(seed)
    top, classes = [1, 3, 10, 1000][seed % 4], seed % 3 + 1
    y = np.arange(len(log)) % classes if classes > 1 else None
    ranks = {
        key: (-round(len(held) if y is None else slow_chi2(y, held), 9), len(sum(key[0] + key[1], ())))
        for key, held in expected.items()
    }
    found = mine_patterns(log, y=y, top=top, **chosen)
    assert [ranks[key] for key in supports(found)] == sorted(ranks.values())[:top]


def larger_log(seed, size=400):
    """Enough sequences to fill several blocks of columns, with ties and skewed events."""
    random = np.random.default_rng(seed)
    sequence = np.repeat(np.arange(size), random.geometric(1 / 14, size))
    frame = pd.DataFrame({"id": sequence, "time": random.integers(0, 90, len(sequence))})
    return frame.assign(event=random.zipf(1.4, len(sequence)) % 12)


def from_frame(frame):
    return EventLog.from_frame(frame, id="id", time="time", event="event", ids=np.unique(frame["id"]))


def slow_mine(sequences, count):
    """Pattern growth on plain lists."""
    found = {}
    waiting = [((), sequences)]
    while waiting:
        prefix, rests = waiting.pop()
        for event, support in Counter(event for rest in rests for event in set(rest)).items():
            if support >= count:
                found[*prefix, event] = support
                waiting.append(((*prefix, event), [r[r.index(event) + 1 :] for r in rests if event in r]))
    return found


def plain(found):
    return {sum(elements, ()): support for (elements, _), support in supports(found).items()}


@pytest.mark.parametrize(("seed", "padding"), [(0, 0), (1, 250), (2, 300), (3, 2000), (3, 66_000)])
def test_columns_equal_pattern_growth_whatever_the_longest_sequence(seed, padding):
    sequences = larger_log(seed).groupby("id")["event"].agg(list).tolist()
    sequences[0] = [1, 2, *[99] * padding, 1, 3, 2]
    # With these it is no outlier, and no column is wide enough for it.
    sequences += [[100 + copy] * padding for copy in range(55 * (padding > 60_000))]
    assert plain(mine_patterns(sequences, 55)) == slow_mine(sequences, 55)


def test_a_large_alphabet():
    random = np.random.default_rng(0)
    sequences = [(random.zipf(1.1, 30) % 70_000).tolist() for _ in range(300)] + [list(range(70_000))]
    assert plain(mine_patterns(sequences, 12)) == slow_mine(sequences, 12)


def test_a_pattern_of_thousands_of_events():
    found = mine_patterns([["a"] * 3000] * 2, 2)
    assert found.lengths.tolist() == list(range(1, 3001))


@pytest.mark.parametrize(
    "chosen",
    [
        {},
        {"max_gap": 9.0},
        {"absent": [1, 2], "max_length": 4},
        {"top": 300},
        {"top": 50, "absent": [1], "max_length": 4},
    ],
)
def test_results_do_not_depend_on_row_order_threads_or_how_jobs_are_cut(chosen, monkeypatch):
    frame = larger_log(4)
    log, y = from_frame(frame), np.arange(400) % 3 == 0
    chosen = {"min_support": 40, "y": y, **chosen}
    whole = mine_patterns(log, n_jobs=1, **chosen)
    assert (match(whole, log).T @ np.eye(2)[y.astype(int)] == whole.class_support).all()
    for name, value in [
        ("_BUDGET", 50_000),
        ("_FIRST_BUDGET", 0),
        ("_SMALLEST_STACK", 4),
        ("_PATTERNS_PER_JOB", 200),
    ]:
        monkeypatch.setattr(jobs, name, value)
    pieces = mine_patterns(from_frame(frame.sample(frac=1, random_state=0)), n_jobs=3, **chosen)
    pd.testing.assert_frame_equal(pieces.to_frame(), whole.to_frame())


@pytest.mark.parametrize("name", ["sign", "msnbc", "bible", "bpic2012_full", "fifa", "bms1"])
@pytest.mark.slow
def test_counts_equal_the_reference(public_data, name):
    reference = pd.read_csv(public_data / "mining" / "reference.csv", index_col="name").loc[name]
    with gzip.open(public_data / "mining" / f"{name}.txt.gz", "rt") as lines:
        found = mine_patterns([line.split() for line in lines], reference["min_count"])
    assert (len(found), found.support.sum()) == (reference["patterns"], reference["sum_of_supports"])


def test_chi2_is_pearsons():
    found = mine_patterns([["a"]] * 7 + [[]] * 13, 1, y=list("xxxxxyy" + "xxx" + "y" * 10))
    assert found.chi2[0] == pytest.approx(chi2_contingency([[5, 2], [3, 10]], correction=False).statistic)
    assert list(found.to_frame()) == ["pattern", "length", "support", "share", "in x", "in y", "chi2"]


def test_a_share_is_not_rounded_up_by_floating_point():
    sequences = [["a"]] * 7 + [[]] * 93
    assert [len(mine_patterns(sequences, share)) for share in (0.07, 0.0701, 7, 8)] == [1, 0, 1, 0]


@pytest.mark.parametrize("sequences", [[], [[], []], [["a"], ["b"]]])
def test_nothing_to_find(sequences):
    for chosen in [{}, {"top": 3}, {"max_gap": 2, "absent": True}]:
        found = mine_patterns(sequences, 2, **chosen)
        assert len(found) == len(found.support) == len(found.to_frame()) == 0


def test_top_k_ends_among_countless_ties():
    found = mine_patterns([list(range(60))] * 3 + [[]] * 3, y=[1, 1, 1, 0, 0, 0], top=100)
    assert Counter(found.lengths.tolist()) == {1: 60, 2: 40}


def test_an_explosion_is_refused_but_a_search_at_the_limit_is_not():
    with pytest.raises(InputError, match=r"min_support.*max_patterns"):
        mine_patterns([list(range(60))] * 2, 2)
    exactly = comb(20, 1) + comb(20, 2) + comb(20, 3)
    assert len(mine_patterns([list(range(20))], 1, max_length=3, max_patterns=exactly)) == exactly
    with pytest.raises(InputError, match="max_patterns"):
        mine_patterns([list(range(20))], 1, max_length=3, max_patterns=exactly - 1)


@pytest.mark.parametrize("sequences", [[[tuple(range(40))]], [list(range(20))]])
def test_the_memory_limit(sequences):
    with pytest.raises(InputError, match="max_memory_mb"):
        mine_patterns(sequences, 1, max_memory_mb=2)


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        *(
            ({"min_support": value}, "min_support")
            for value in (None, 0, 1.5, -0.1, "5%", True, float("nan"))
        ),
        *(({name: value}, name) for name, value in product(["top", "max_length"], [0, 2.5])),
        ({"include": "paymnet"}, 'Did you mean "payment"'),
        ({"y": [0, 1, 0]}, "one label for each"),
        ({"y": [0, None]}, "missing for 1"),
        ({"y": [1, 1]}, "two classes or more"),
        ({"wait": 2}, "needs absent"),
        ({"only": "close"}, '"closed" or "maximal"'),
        ({"only": "closed", "absent": True}, "cannot be combined with absent"),
        ({"max_gap": "30d"}, "no dates"),
    ],
)
def test_bad_settings(chosen, message):
    with pytest.raises(InputError, match=message):
        mine_patterns([["payment"], ["bill"]], **{"min_support": 1, **chosen})
