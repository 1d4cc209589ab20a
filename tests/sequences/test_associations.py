from random import Random

import pytest
from hypothesis import given

from pattern_oracle import as_log, holds, random_sequences, seeds
from semma.errors import InputError
from semma.sequences.associations import sequential_rules
from semma.sequences.mining.miner import mine_patterns

SEQUENCES = [list(text) for text in ["ab", "ab", "ba", "a", "a", "b", "", "", "", ""]]


def figures(rules):
    return {row.type: (row.support, row.confidence, row.lift) for row in rules.itertuples()}


def test_the_four_rules_about_an_event():
    # P(A) = 0.5, P(B) = 0.4, P(A then B) = 0.2, P(both) = 0.3
    assert figures(sequential_rules([["a"]], SEQUENCES, then="b", min_lift=0)) == {
        "A → B": pytest.approx((0.2, 0.4, 0.4 / 0.4)),
        "A → ¬B": pytest.approx((0.3, 0.6, 0.6 / 0.6)),
        "¬A → B": pytest.approx((0.1, 0.2, 0.2 / 0.4)),
        "¬A → ¬B": pytest.approx((0.4, 0.8, 0.8 / 0.6)),
    }


def test_the_four_rules_about_a_class_and_their_thresholds():
    y = ["debt" if "b" in sequence else "paid" for sequence in SEQUENCES]
    rules = sequential_rules([["a"]], SEQUENCES, y=y, min_lift=0)
    assert figures(rules[rules["B"] == "debt"]) == {
        "A → B": pytest.approx((0.3, 0.6, 0.6 / 0.4)),
        "A → ¬B": pytest.approx((0.2, 0.4, 0.4 / 0.6)),
        "¬A → B": pytest.approx((0.1, 0.2, 0.2 / 0.4)),
        "¬A → ¬B": pytest.approx((0.4, 0.8, 0.8 / 0.6)),
    }
    assert sequential_rules([["a"]], SEQUENCES, y=y)["count"].tolist() == [3, 3, 4, 4]
    assert sequential_rules([["a"]], SEQUENCES, y=y, min_confidence=0.7)["count"].tolist() == [4, 4]
    assert sequential_rules([["a"]], SEQUENCES, y=y, min_support=0.5).empty


@given(seed=seeds)
def test_b_follows_a_within_the_limits_of_the_search(seed):
    sequences = [*random_sequences(Random(seed), 10, 6), [(0, {"a"}), (1, {"b"})]]
    found = mine_patterns(as_log(sequences), 1, max_length=2, max_gap=4.0, absent="b")
    rules = sequential_rules(found, as_log(sequences), then="b", min_lift=0).query("type == 'A → B'")
    expected = {
        str(p): sum(holds(one, [*p.elements, "b"], [*p.absences, ""], max_gap=4.0) for one in sequences)
        for p in found
        if not p.absences[-1]
    }
    assert dict(zip(rules["A"], rules["count"], strict=True)) == {a: n for a, n in expected.items() if n}


def test_no_patterns_and_too_many():
    assert sequential_rules([], SEQUENCES).empty
    with pytest.raises(InputError, match="max_pairs"):
        sequential_rules([["a"], ["b"]], SEQUENCES, max_pairs=3)
