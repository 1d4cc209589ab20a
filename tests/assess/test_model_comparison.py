import numpy as np
import pandas as pd
import pytest

from semma import SequenceRuleClassifier, assess

build_set = assess.EvaluationSet.from_arrays


def build_rules(*rows):
    """Each rule had a lift of 3 in training, and the outcome's rate is 10%."""
    table = pd.DataFrame(rows, columns=["rule", "test lift", "test cases"])
    table["test confidence"] = table["test lift"] / 10
    return table.assign(type="A → B", lift=3, confidence=0.3, held="yes")


def test_each_kind_of_change():
    shared = [
        ("steady", 2.8, 5000),
        ("faded", 1.2, 500),
        ("dead", 0, 50),
        ("unlucky", 1.7, 12),
        ("rare", None, None),
    ]
    table = assess.compare_rules(build_rules(*shared, ("old", 1, 50)), build_rules(*shared, ("new", 3, 50)))
    assert table.groupby("change")["rule"].agg(list).to_dict() == {
        "weakened": ["faded", "dead"],
        "vanished": ["old"],
        "appeared": ["new"],
        "kept": ["steady", "unlucky", "rare"],
    }


def test_a_model_without_rules():
    assert assess.compare_rules(None, build_rules(("new", 3, 50)))["change"].tolist() == ["appeared"]
    assert assess.compare_rules(None, None).empty


def test_the_tables_of_two_real_models():
    sequences = [["reminder"], ["dispute"], [], []] * 100
    then, now = [1, 0, 0, 0] * 100, [0, 1, 0, 0] * 100
    old, new = (SequenceRuleClassifier().fit(sequences, y).evaluate(sequences, now) for y in (then, now))
    changes = assess.compare_rules(old, new)
    assert changes.loc[changes["rule"].str.contains("reminder"), "change"].tolist() == ["vanished"]
    assert changes.loc[changes["rule"].str.contains("dispute"), "change"].tolist() == ["appeared"]


def compare_models(y, old, new):
    return assess.compare_models(build_set(y, pd.DataFrame({"model in use": old, "new model": new})))


@pytest.mark.parametrize(
    ("row_count", "noise", "expected"),
    [(500, 0.5, "better"), (500, 1, "within noise"), (500, 2, "worse"), (12, 0.1, "too few to tell")],
)
def test_the_new_model_is_better_only_on_evidence(row_count, noise, expected):
    y, old, new = np.random.default_rng(0).normal(size=(3, row_count))
    assert compare_models(y, y + old, y + noise * new)[1] == expected


def test_equal_models_are_reported_as_equal():
    y, errors = np.random.default_rng(0).normal(size=(2, 500))
    assert "errs as much as" in compare_models(y, y + errors, y + errors)[2]
