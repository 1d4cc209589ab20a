"""The five steps of Zhao et al.'s classifier, each on an example worked out here."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, precision_score, recall_score

from semma import EventLog, SequenceRuleClassifier
from semma.sequences.experiment import paper_experiment
from semma.sequences.patterns import Pattern
from semma.sequences.rules import voting as paper
from semma.sequences.rules.rule_set import Rule
from semma.sequences.rules.rule_table import TYPES

# 40 debtors (class 1) and 60 others. Those who hold each pattern:
#          r    p    r p
#   debt   40   10   10
#   none   20   60   20
LOG = EventLog.of([["r"]] * 30 + [["r", "p"]] * 10 + [["r", "p"]] * 20 + [["p"]] * 40)
Y = np.repeat([1, 0], [40, 60])


def rule(events, label, weight=2.0, negated=False):
    return Rule(Pattern(list(events)), negated, label, weight)


def test_step_1_mines_the_frequent_patterns_with_their_support_by_class():
    def mined(support):
        patterns = paper.mine(LOG, Y, support, 100)
        return dict(zip(map(str, patterns), patterns.class_support.tolist(), strict=True))

    assert mined(0.3) == {"r": [20, 40], "p": [60, 10], "r → p": [20, 10]}
    assert set(mined(0.31)) == {"r", "p"}


def test_step_2_keeps_what_passes_support_chi2_and_ccr_best_first():
    patterns = paper.mine(LOG, Y, 0.1, 100)
    # An empty cell counts as half a case. "r p" has χ² = 100 × (10×40 − 30×20)² / (40×60×30×70) = 0.79.
    expected = [
        ("no p", 1, (30 / 40) / (0.5 / 60)),
        ("no r", 0, (40 / 60) / (0.5 / 40)),
        ("p", 0, (60 / 60) / (10 / 40)),
        ("r", 1, (40 / 40) / (20 / 60)),
    ]

    def passed(*settings):
        return [(str(r), r.label, pytest.approx(r.weight)) for r in paper.filter_rules(patterns, *settings)]

    assert passed(10) == expected
    assert passed(31) == expected[1:]  # "no p" covers 30.
    assert passed(10, False) == expected[2:]


def test_step_2_drops_a_certain_but_slight_link():
    # χ² = 20,000 × (9,000×2,000 − 1,000×8,000)² / (10,000² × 17,000 × 3,000) = 392, but CCR = 9/8.
    log = EventLog.of([["a"]] * 9_000 + [[]] * 1_000 + [["a"]] * 8_000 + [[]] * 2_000)
    patterns = paper.mine(log, np.repeat([1, 0], 10_000), 0.1, 10)
    assert [(str(r), r.label, r.weight) for r in paper.filter_rules(patterns, 1)] == [("no a", 0, 2)]


def test_step_3_drops_a_rule_when_a_more_general_one_is_as_good():
    better, general, equal, other_class = rule("ac", 1, 4), rule("a", 1, 3), rule("ba", 1, 3), rule("ab", 0)
    assert paper.prune([better, general, equal, other_class]) == [better, general, other_class]


def test_step_3_knows_that_negation_reverses_generality():
    never_ab, no_a, no_b = rule("ab", 1, 3, True), rule("a", 1, 2, True), rule("b", 1, 4, True)
    assert paper.prune([no_b, never_ab, no_a]) == [no_b, never_ab]


def test_step_4_keeps_a_rule_only_if_it_is_right_on_a_case_still_in_play():
    log, y = EventLog.of([list("abc"), list("ad"), list("e")]), np.array([1, 0, 1])
    a, b, c, d = rule("a", 1), rule("b", 1), rule("c", 1), rule("d", 0)
    wrong, right = rule("e", 0), rule("e", 1)
    ranked = [a, b, c, d, wrong, right]
    # With one cover, "a" takes the first two cases out, although it is wrong on the second.
    assert paper.covering(ranked, log, y, covers=1) == [a, right]
    assert paper.covering(ranked, log, y, covers=2) == [a, b, d, right]
    assert paper.covering(ranked, log, y) == [a, b, c, d, right]


def test_step_5_gives_the_class_with_the_largest_sum_of_weights():
    log, y = EventLog.of([["a"], ["b"], ["c"], ["c"], ["c"], []]), np.array([0, 1, 2, 2, 2, 1])
    ranked = [rule("a", 0, 5), rule("c", 2, 4), rule("b", 1, 3), rule("d", 1, 2.5)]
    voters = paper.voting(ranked, log, y, 2)
    cases = [list("ab"), list("abd"), list("bc"), []]
    assert voters.votes(cases).tolist() == [[5, 3, 0], [5, 5.5, 0], [0, 3, 4], [0, 0, 0]]
    # The one training case that no rule covers is of class 1.
    assert voters.predict(cases).tolist() == [0, 1, 2, 1]
    assert paper.voting(ranked, log, y, 1).predict([list("abd")]).tolist() == [0]


def test_the_classifier_counts_the_rules_after_each_step():
    model = SequenceRuleClassifier(3, "paper").fit(LOG, Y)
    # Three patterns, two classes, two signs.
    assert model.steps_["rules"].tolist() == [12, 4, 4, 4, 3]
    assert model.rules_["type"].tolist() == ["¬A → B", "¬A → ¬B", "A → ¬B"]
    first = model.rules_.iloc[0]
    assert first[["support", "confidence", "lift", "chi2"]].tolist() == pytest.approx(
        [0.3, 1, 2.5, 100 * (30 * 60) ** 2 / (40 * 60 * 30 * 70)]
    )
    assert model.predict([["r"], ["p"]]).tolist() == [1, 0]
    assert model.predict_proba(LOG)[:, 1].mean() == pytest.approx(0.4, abs=0.01)


def test_the_experiment_agrees_with_classifiers_fitted_one_by_one():
    random = np.random.default_rng(0)
    sequences = [random.choice(list("abcde"), 5).tolist() for _ in range(900)]
    y = np.array([("a" in one and "b" not in one) != (random.random() < 0.1) for one in sequences])
    train, test = (sequences[:600], y[:600]), (sequences[600:], y[600:])
    results, types = paper_experiment(*train, *test, rule_counts=(2, 20))
    assert types["pattern set"].tolist() == ["PS05-4K", "PS05-8K", "PS10-4K", "PS10-8K"]
    assert (types[list(TYPES)] > 0).all(axis=None)
    assert len(results) == 4 * 2 * 2
    for name, support in (("PS05-4K", 0.05), ("PS10-4K", 0.1)):
        for row in results[results["pattern set"] == name].to_dict("records"):
            model = SequenceRuleClassifier(
                row["max rules"], "paper", min_support=support, negative_rules=row["negative rules"]
            ).fit(*train)
            said = model.predict(test[0])
            assert row["rules"] == len(model.rules_)
            assert row["recall"] == recall_score(test[1], said)
            assert row["accuracy"] == accuracy_score(test[1], said)
            np.testing.assert_equal(row["precision"], precision_score(test[1], said, zero_division=np.nan))


def test_the_experiment_caps_each_pattern_set():
    results, types = paper_experiment(LOG, Y, LOG, Y, supports=[0.1], sizes=[1, 3], rule_counts=[9])
    assert results["patterns"].tolist() == [1, 1, 3, 3]
    assert types[list(TYPES)].to_numpy().tolist() == [[0, 1, 1, 0], [1, 1, 1, 1]]


def test_weighted_support_counts_a_sequence_by_its_weight():
    weights = np.where(np.arange(100) // 10 == 3, 9.0, 1.0)  # the ten debtors with "r p"
    patterns = paper.mine_weighted(LOG, Y, weights, 110, 100)
    actual = dict(zip(map(str, patterns), patterns.class_support.tolist(), strict=True))
    assert actual == {"r": [20, 120], "p": [60, 90], "r → p": [20, 90]}
    assert set(map(str, paper.mine_weighted(LOG, Y, weights, 111, 100))) == {"r", "p"}


def test_weights_change_the_counts_and_their_scale_does_not_matter():
    weights = np.where(np.arange(100) < 30, 2, 1)  # the debtors with "r" alone
    weighted, scaled = (
        SequenceRuleClassifier(method="paper").fit(LOG, Y, w) for w in (weights, weights * 1000)
    )
    ccr = {str(rule): rule.weight for rule in weighted.ruleset_.rules}
    assert ccr["p"] == pytest.approx((60 / 60) / (10 / 70))
    assert np.average(weighted.predict_proba(LOG)[:, 1], weights=weights) == pytest.approx(7 / 13, 1e-3)
    assert scaled.predict_proba(LOG) == pytest.approx(weighted.predict_proba(LOG))
