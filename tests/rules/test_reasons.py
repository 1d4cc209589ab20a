"""Rules in words: their names, each customer's reasons, and the sentences of the report."""

import numpy as np
import pytest
from scipy.special import logit

from rules.planted import customers
from semma import EventLog, SequenceRuleClassifier
from semma.sequences.patterns import Pattern, describe
from semma.sequences.rules.rule_set import Rule, RuleSet
from semma.sequences.rules.rule_table import design_effect

UNPAID, PAID = ["REMINDER"], ["REMINDER", "PAYMENT"]


@pytest.fixture(scope="module")
def model():
    return SequenceRuleClassifier().fit([UNPAID, PAID, PAID[::-1], []] * 50, [1, 0, 1, 0] * 50)


@pytest.mark.parametrize(
    ("pattern", "negated", "words"),
    [
        (Pattern(["a"]), True, "no a"),
        (Pattern([7, 7]), False, "event 7 at least twice"),
        (Pattern([7, 7, 7], [[], [], [8]]), False, "event 7 (3 times), then no event 8"),
        (Pattern(["a", "b"]), True, "never (a, then b)"),
        (Pattern([("a", "b"), "c"], max_gap=1), False, "a together with b, directly followed by c"),
        (Pattern(["a", "a"], max_gap=1), False, "a twice in a row"),
        (Pattern(["a", "b"], [["c", "d"], []]), False, "a, then b with no c or d between"),
        (Pattern(["a", "b"], max_gap="1d"), False, "a, then b, at most 1 day apart"),
        (Pattern(["a", "b"], recent="30d"), False, "a, then b, all in the last 30 days"),
    ],
)
def test_words(pattern, negated, words):
    assert describe(pattern, negated) == words


def test_reasons_are_the_rules_that_moved_the_score_most():
    rules = [Rule(Pattern([e]), e == "c", 1, weight) for e, weight in zip("abc", (0.5, -2, 1), strict=True)]
    model = RuleSet(rules, np.array([0, 1]), np.zeros(2))
    cases = [["a", "b"], ["c"]]
    assert model.reasons(cases, 2) == ["b (-2.00); no c (+1.00)", ""]
    assert model.reasons(cases, 2, raising=True) == ["no c (+1.00); a (+0.50)", ""]


@pytest.mark.parametrize("method", ["scorecard", "paper"])
def test_contributions_add_up_to_the_log_odds(method):
    sequences, y, _ = customers(500)
    model = SequenceRuleClassifier(10, method).fit(sequences, y)
    moved = model.contributions(sequences).sum(axis=1)
    assert moved.std() > 0.5
    assert (logit(model.predict_proba(sequences)[:, 1]) - moved).std() < 1e-6


def test_a_rule_reads_as_a_sentence_about_test_customers(model):
    # 31 of the 100 unpaid, and 31 + 59 = 90 of all 1,000.
    y = np.repeat([1, 0, 1, 0], [31, 69, 59, 841])
    (row,) = model.evaluate([UNPAID] * 100 + [PAID] * 900, y, outcome="fell into debt").to_dict("records")
    assert row["sentence"] == (
        "REMINDER, then no PAYMENT: 31% fell into debt against 9% overall, 100 test customers"
    )
    assert (row["held"], row["test lift"]) == ("yes", pytest.approx(31 / 9))


@pytest.mark.parametrize(("debtors", "held"), [(50, "yes"), (22, "unclear"), (2, "no")])
def test_whether_a_rule_held(model, debtors, held):
    y = np.repeat([1, 0, 1, 0], [debtors, 100 - debtors, 20, 80])
    assert model.evaluate([UNPAID] * 100 + [PAID] * 100, y)["held"].tolist() == [held]


def test_no_figure_is_given_on_under_ten_customers_however_often_they_recur(model):
    rows = np.arange(30).repeat(5)
    log = EventLog.of([UNPAID] * 9 + [PAID] * 21)[rows]
    table = model.evaluate(log, rows < 9)
    assert table["sentence"].tolist() == ["REMINDER, then no PAYMENT: fewer than 10 test customers"]
    assert table.filter(like="test ").isna().all(axis=None)


def test_a_rule_on_an_event_of_few_customers_stays_out_of_the_report():
    sequences, y = [["NOTE ON ONE FAMILY"]] * 8 + [[]] * 300, [1] * 18 + [0] * 290
    model = SequenceRuleClassifier().fit(sequences, y)
    assert model.rules_["small"].tolist() == [True]
    assert model.evaluate(sequences, y).empty


def test_exact_copies_of_a_customer_count_once():
    held, y = np.random.default_rng(0).random((2, 200, 1)) < 0.4
    log, rows = EventLog.of([[]] * 200), np.arange(200).repeat(4)
    assert design_effect(held, y, log).tolist() == [1]
    assert design_effect(held[rows], y[rows], log[rows]) == pytest.approx([4])
