"""The estimator's interface: adapting, storing and bad input."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits

from rules.planted import customers, moved_then_bought, reminded, unpaid
from semma import EventLog, InputError, SequenceRuleClassifier, mine_patterns
from semma.storage import load_state, save_state


def before(sequence):
    return -3 + 2 * unpaid(sequence) + 3 * moved_then_bought(sequence)


def after(sequence):
    return -3 + 2 * unpaid(sequence) + 3 * (sequence.count("CALL") > 1)


def stored(model, folder, **options):
    save_state(model.to_state(**options), folder / "rules")
    return SequenceRuleClassifier.from_state(load_state(folder / "rules"))


def test_partial_fit_admits_a_new_cause_and_retires_an_old_one():
    model = SequenceRuleClassifier().fit(*customers(1500, before)[:2])
    test, truth, risk = customers(2000, after, seed=99)

    def shortfall():
        return roc_auc_score(truth, risk) - roc_auc_score(truth, model.predict_proba(test)[:, 1])

    assert shortfall() > 0.1
    changes = pd.concat(
        model.partial_fit(*customers(800, after, seed)[:2]).changes_ for seed in range(1, 6)
    ).groupby("rule")["change"]
    assert shortfall() < 0.02
    assert changes.last()[["CALL at least twice", "MOVE, then HANDSET"]].tolist() == ["admitted", "retired"]
    assert "REMINDER, then no PAYMENT" in model.rules_["rule"].tolist()


def test_old_cases_count_half_after_one_half_life():
    model = SequenceRuleClassifier(half_life=100).fit([[]] * 200, [0, 1] * 100)
    # 50 + 50 old cases, and 100 new ones of class 0.
    assert model.partial_fit([[]] * 100, [0] * 100).predict_proba([[]])[0, 1] == pytest.approx(0.25)


def test_a_class_may_first_appear_in_a_later_batch():
    model = SequenceRuleClassifier().partial_fit([["a"]] * 30, ["x"] * 30, classes=["x", "y", "z"])
    assert model.predict([["b"]]).tolist() == ["x"]
    model.partial_fit([["b"]] * 30, ["z"] * 30)
    assert model.predict([["a"], ["b"]]).tolist() == ["x", "z"]
    assert model.reasons([["a"], ["b"]]) != ["", ""]


@pytest.mark.parametrize("method", ["scorecard", "paper"])
def test_a_stored_model_gives_the_same_answers(method, tmp_path):
    log, y = reminded(400)
    y = np.array(["fine", "late"])[y]
    model = SequenceRuleClassifier(method=method).fit(log, y)
    copy = stored(model, tmp_path)
    np.testing.assert_array_equal(copy.predict_proba(log), model.predict_proba(log))
    assert copy.predict(log).tolist() == model.predict(log).tolist()
    assert copy.reasons(log) == model.reasons(log)
    pd.testing.assert_frame_equal(copy.evaluate(log, y), model.evaluate(log, y))
    with pytest.raises(InputError, match="evidence=True"):
        copy.partial_fit(log, y)


def test_a_model_without_rules_can_be_stored(tmp_path):
    cases = [["a"]] * 4, [0, 0, 0, 1]
    copy = stored(SequenceRuleClassifier().fit(*cases), tmp_path)
    assert copy.predict_proba([[]])[0, 1] == pytest.approx(0.25)
    assert copy.evaluate(*cases).empty


def test_a_model_stored_with_its_evidence_goes_on_learning(tmp_path):
    model = SequenceRuleClassifier().fit(*reminded(400))
    copy = stored(model, tmp_path, evidence=True)
    batch = reminded(200, seed=1)
    pd.testing.assert_frame_equal(copy.partial_fit(*batch).rules_, model.partial_fit(*batch).rules_)


@pytest.fixture(scope="module")
def by_id():
    """A log with ids from 1, and its labels by position."""
    sequences, y, _ = customers(600)
    return EventLog.of(pd.Series(sequences, pd.RangeIndex(1, 601, name="customer"))), y


@pytest.mark.parametrize("name", ["customer", None])
def test_a_series_of_labels_is_matched_by_id(by_id, name):
    log, y = by_id
    shuffled = pd.Series(y, log.ids.rename(name)).sample(frac=1, random_state=0)
    model, expected = (SequenceRuleClassifier().fit(log, labels) for labels in (shuffled, y))
    pd.testing.assert_frame_equal(model.evaluate(log, shuffled), expected.evaluate(log, y))
    assert len(model.rules_) and model.score(log, shuffled) == expected.score(log, y)
    assert (mine_patterns(log, y=shuffled, top=9).chi2 == mine_patterns(log, y=y, top=9).chi2).all()
    assert log[:50].cut(shuffled + 3).until.tolist() == (y[:50] + 3).tolist()


def test_row_numbers_are_not_taken_for_ids(by_id):
    log, y = by_id
    rows = np.random.default_rng(0).permutation(600)
    for chosen in (slice(None), rows, rows[:500]):
        assert log[chosen].align(pd.Series(y).iloc[chosen], "y").tolist() == y[chosen].tolist()


@pytest.mark.parametrize(
    ("ids", "index", "message"),
    [
        (["a", "b"], pd.Index(["b", "c"]), "lacks 1 of the log's ids, such as 'a'"),
        ([1, 2], pd.Index(["2", "1"], name="id"), "lacks 2"),
        (["a", "b"], pd.Index(["b", "a", "a"]), "repeats ids"),
        ([1, 0], pd.RangeIndex(2), "row numbers or ids"),
    ],
)
def test_labels_that_cannot_be_matched_by_id_are_refused(ids, index, message):
    log = EventLog.of(pd.Series([["x"], []], pd.Index(ids, name="id")))
    with pytest.raises(InputError, match=message):
        SequenceRuleClassifier().fit(log, pd.Series(np.arange(len(index)) % 2, index))


def test_indicators_and_definitions_give_the_prediction():
    log, y = reminded(400)
    model = SequenceRuleClassifier().fit(log, y)
    met, definitions = model.indicators(log), json.loads(json.dumps(model.definitions()))
    assert list(met) == [rule["rule"] for rule in definitions] == model.rules_["rule"].tolist()
    assert met.index.equals(log.ids)
    log_odds = met.to_numpy() @ [rule["effect"] for rule in definitions]
    assert log_odds.std() > 1 and (logit(model.predict_proba(log)[:, 1]) - log_odds).std() < 1e-6


def test_weights_undo_a_biased_sample_and_prove_nothing():
    sequences, y, _ = customers(8000)
    # A fifth of the callers' debts are sampled, and all other cases.
    weights = np.where((y == 1) & np.array(["CALL" in one for one in sequences]), 5, 1)
    drawn = np.random.default_rng(1).random(8000) < 1 / weights
    log, y, weights = EventLog.of(sequences)[drawn], y[drawn], weights[drawn]
    plain, weighted, scaled = (SequenceRuleClassifier().fit(log, y, w) for w in (None, weights, weights * 99))
    assert "no CALL" in plain.rules_["rule"].tolist()
    assert weighted.rules_["rule"].tolist() == ["REMINDER, then no PAYMENT", "MOVE, then HANDSET"]
    np.testing.assert_allclose(weighted.rules_["weight"], [2.5, 2], atol=0.25)
    np.testing.assert_allclose(scaled.predict_proba(log), weighted.predict_proba(log), atol=1e-4)


def test_a_case_of_weight_zero_is_left_out():
    cases = [["a"]] * 40, [0, 1] * 20
    model = SequenceRuleClassifier().fit(*cases, sample_weight=[1, 0] * 10 + [1, 2] * 10)
    assert model.predict_proba([["a"]])[0, 1] == pytest.approx(0.5)
    for method, weights in [("scorecard", [-1] * 40), ("scorecard", [1, 2]), ("paper", [0] * 40)]:
        with pytest.raises(InputError, match="sample_weight"):
            SequenceRuleClassifier(method=method).fit(*cases, sample_weight=weights)


def test_it_works_in_cross_validation():
    assert cross_val_score(SequenceRuleClassifier(), *reminded(400), cv=2, scoring="roc_auc").min() > 0.9


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, [0, 1, 0], "4 sequences and 3 labels"),
        ({}, [1, 1, 1, 1], "two classes or more"),
        ({}, [0, 1, None, 1], "missing for 1"),
        ({}, [0.1, 2.5, 3.7, 9.9], "looks like an amount"),
        ({}, pd.Series([0, "a", 1, "b"]), "mixes text and numbers"),
        ({}, np.eye(4), "one label for each"),
        ({"method": "papr"}, [0, 1, 0, 1], "Did you mean"),
        ({"negative_rules": False}, [0, 1, 0, 1], 'need method="paper"'),
        ({"max_rules": 0}, [0, 1, 0, 1], "max_rules is 0"),
        ({"half_life": -1}, [0, 1, 0, 1], "half_life is -1"),
        ({"method": "paper", "min_support": 5.0}, [0, 1, 0, 1], "min_support is 5.0"),
    ],
)
def test_bad_input(settings, y, message):
    with pytest.raises(InputError, match=message):
        SequenceRuleClassifier(**settings).fit([["a"], ["b"]] * 2, y)


def test_misuse_of_a_model():
    with pytest.raises(NotFittedError):
        SequenceRuleClassifier().predict([["a"]])
    model = SequenceRuleClassifier().fit([["a"], ["b"]], [0, 1])
    with pytest.raises(InputError, match="holds the class 2"):
        model.partial_fit([["a"]], [2])
    with pytest.raises(InputError, match="n is 0"):
        model.reasons([["a"]], 0)
    with pytest.raises(InputError, match="until"):
        model.partial_fit(*reminded(20))
    with pytest.raises(InputError, match="must be a list of events"):
        model.predict(["a", "b"])


def test_the_number_of_blas_threads_changes_no_weight():
    # Only a model of many rules has products large enough for BLAS to share out.
    random = np.random.default_rng(0)
    events = random.integers(0, 20, (5000, 6))
    sequences, y = events.tolist(), random.logistic(size=5000) < random.normal(0, 0.7, 20)[events].sum(axis=1)
    weights = []
    for threads in (1, 2):
        with threadpool_limits(threads, user_api="blas"):
            weights.append(SequenceRuleClassifier().fit(sequences, y).rules_["weight"].tolist())
    assert weights[0] == weights[1]
