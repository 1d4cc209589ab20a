"""What the default method finds, and what it leaves out."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from rules.planted import customers, moved_then_bought, unpaid
from semma import EventLog, SequenceRuleClassifier
from semma.sequences.rules import training_set


@pytest.fixture(scope="module")
def models():
    return [SequenceRuleClassifier().fit(*customers(4000, seed=seed)[:2]) for seed in range(5)]


def test_it_finds_the_causes_with_their_weights_and_seldom_anything_else(models):
    for model in models:
        first = model.rules_[:2].set_index("rule")
        assert first["weight"].to_dict() == pytest.approx(
            {"REMINDER, then no PAYMENT": 2.5, "MOVE, then HANDSET": 2}, abs=0.3
        )
        assert first["negative"].to_dict() == {"REMINDER, then no PAYMENT": True, "MOVE, then HANDSET": False}
    assert np.median([len(model.rules_) for model in models]) == 2


def test_probabilities_are_calibrated(models):
    sequences, _, risk = customers(2000, seed=99)
    for model in models:
        predicted = pd.Series(model.predict_proba(sequences)[:, 1]).groupby(risk).mean()
        np.testing.assert_allclose(predicted, predicted.index, atol=0.05)


def test_many_weak_events_count_although_none_is_proven_alone():
    random = np.random.default_rng(0)
    held = random.random((3000, 60)) < 0.2
    logits = held @ np.tile([0.35, -0.35], 30)
    sequences, y = (
        [random.permutation(np.flatnonzero(row)) for row in held],
        random.logistic(size=3000) < logits,
    )
    model = SequenceRuleClassifier().fit(sequences[:600], y[:600])
    assert len(model.rules_) > 15
    assert roc_auc_score(y[600:], model.predict_proba(sequences[600:])[:, 1]) > 0.64


def test_shuffled_labels_give_hardly_a_rule():
    sequences, y, _ = customers(600)
    log, random = EventLog.of(sequences), np.random.default_rng(0)
    counts = [len(SequenceRuleClassifier().fit(log, random.permutation(y)).rules_) for _ in range(20)]
    assert np.median(counts) <= 1
    assert np.count_nonzero(counts) <= 4


def test_small_samples_give_nearly_the_true_ranking():
    test, truth, risk = customers(2000, seed=99)
    for seed in range(4):
        model = SequenceRuleClassifier().fit(*customers(200, seed=seed)[:2])
        assert roc_auc_score(truth, model.predict_proba(test)[:, 1]) > roc_auc_score(truth, risk) - 0.1


def test_a_small_sample_shows_the_order_and_not_just_the_two_events():
    models = [SequenceRuleClassifier().fit(*customers(300, seed=seed)[:2]) for seed in range(6)]
    assert sum("MOVE, then HANDSET" in model.rules_["rule"].tolist() for model in models) >= 5


def test_a_rare_but_decisive_event_is_found():
    sequences, y, _ = customers(4000)
    for row in range(12):
        sequences[row].insert(1, "BANKRUPT")
        y[row] = 1
    model = SequenceRuleClassifier().fit(sequences, y)
    assert "BANKRUPT" in model.rules_["rule"].tolist()
    without, with_it = model.predict_proba([["BILL"], ["BILL", "BANKRUPT"]])[:, 1]
    assert without < 0.1 < 0.5 < with_it


def test_many_rare_events_of_equal_strength_are_all_found():
    sequences = [["BILL", f"FAULT_{code}"] for code in range(25) for _ in range(12)] + [["BILL"]] * 2000
    model = SequenceRuleClassifier().fit(sequences, [1] * 300 + [0] * 2000)
    assert model.predict(sequences).tolist() == [1] * 300 + [0] * 2000


@pytest.mark.parametrize("times", [3, 14])
def test_repeats_are_counted(times):
    random = np.random.default_rng(0)
    calls = random.integers(0, 2 * times, 1500)
    sequences = [random.permutation(["CALL"] * count + ["BILL"] * 5).tolist() for count in calls]
    model = SequenceRuleClassifier().fit(sequences, random.random(1500) < np.where(calls >= times, 0.7, 0.1))
    assert model.rules_["rule"][0] == f"CALL at least {times} times"


def test_an_absence_inside_a_pattern_is_found():
    def reminded_again(sequence):
        return "RR" in "".join(event[0] for event in sequence if event in ("REMINDER", "PAYMENT"))

    model = SequenceRuleClassifier().fit(*customers(3000, lambda one: 5 * reminded_again(one) - 3)[:2])
    assert model.rules_["rule"][0] == "REMINDER, then REMINDER with no PAYMENT between"


@pytest.mark.parametrize(
    ("cause", "rule"),
    [
        (lambda one: "e17" in one[-10:], "e17 in the last 10 steps"),
        (lambda one: one[::-1].index("e17") < one[::-1].index("e18"), "e1[78], then no e1[78]"),
    ],
)
def test_in_long_histories_the_latest_events_tell(cause, rule):
    random = np.random.default_rng(0)
    sequences = random.choice([f"e{code}" for code in range(20)], (400, 600)).tolist()
    y = random.random(400) < [0.7 if cause(one) else 0.1 for one in sequences]
    assert re.fullmatch(rule, SequenceRuleClassifier().fit(sequences, y).rules_["rule"][0])


def test_order_alone_can_tell():
    random = np.random.default_rng(0)
    sequences = [random.permutation(list("abcdefgh")).tolist() for _ in range(400)]
    y = [one.index("c") < one.index("f") for one in sequences]
    assert SequenceRuleClassifier().fit(sequences, y).score(sequences, y) == 1


def test_max_rules_keeps_the_strongest():
    model = SequenceRuleClassifier(max_rules=1).fit(*customers(2000)[:2])
    assert model.rules_["rule"].tolist() == ["REMINDER, then no PAYMENT"]


@pytest.mark.parametrize("method", ["scorecard", "paper"])
def test_more_than_two_classes(method):
    sequences = customers(500)[0]
    y = np.array(["call" if "CALL" in one else "move" if "MOVE" in one else "rest" for one in sequences])
    model = SequenceRuleClassifier(5, method).fit(sequences[:300], y[:300])
    assert model.rules_["class"].value_counts().max() <= 5
    assert model.score(sequences[300:], y[300:]) > (0.97 if method == "scorecard" else 0.8)
    np.testing.assert_allclose(model.predict_proba(sequences).sum(axis=1), 1)


def test_a_customer_seen_ten_times_is_not_ten_proofs():
    sequences, y, _ = customers(300)
    rows = np.arange(300).repeat(10)
    log, y = EventLog.of(sequences)[rows], np.random.default_rng(0).permutation(y)[rows]
    assert SequenceRuleClassifier().fit(log, y).rules_.empty
    assert len(SequenceRuleClassifier().fit(replace(log, ids=pd.RangeIndex(len(y))), y).rules_) > 3


def test_sampling_a_large_log_leaves_the_probabilities_true(monkeypatch):
    monkeypatch.setattr(training_set, "SAMPLE_CASES", 2000)
    monkeypatch.setattr(training_set, "_FEWEST_SAMPLED", 2000)
    sequences, y, _ = customers(12_000, lambda one: -4 + 2 * unpaid(one) + moved_then_bought(one))
    model = SequenceRuleClassifier().fit(sequences, y)
    assert model.predict_proba(sequences)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize("method", ["scorecard", "paper"])
@pytest.mark.parametrize("sequence", [[], ["a"], ["a", "b", "a"]])
def test_sequences_that_tell_nothing_give_the_base_rate(method, sequence):
    model = SequenceRuleClassifier(method=method).fit([sequence] * 40, [1, 0, 0, 0] * 10)
    assert model.rules_.empty
    np.testing.assert_allclose(model.predict_proba([["new"], []]), [[0.75, 0.25]] * 2)
    assert model.reasons([sequence]) == [""]
    assert model.evaluate([sequence] * 2, [0, 1]).empty
