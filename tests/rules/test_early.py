"""Early detection, and the wait before an absence counts."""

import numpy as np
import pandas as pd
import pytest

from rules.planted import OBSERVED, dated, reminded
from semma import InputError, SequenceRuleClassifier
from semma.sequences.early import early_detection
from semma.sequences.patterns import Pattern
from semma.sequences.rules.rule_set import Rule, RuleSet

# 20 debtors, half reminded 30 days before observation and half 60. The 80 others paid after ten days.
LOG = dated(
    [{"BILL": 200, "REMINDER": age} for age in [30, 60] * 10]
    + [{"BILL": 200, "REMINDER": 45, "PAYMENT": 35}] * 80
)
Y = np.repeat([1, 0], [20, 80])


class Waiting:
    """A model of one rule: a reminder, then no payment for 14 days."""

    classes_ = np.array([0, 1])
    rule = Rule(Pattern(["REMINDER"], [["PAYMENT"]], wait="14d"), False, 1, 3.0, observed=True)
    predict_proba = RuleSet([rule], classes_, np.zeros(2)).predict_proba


def test_skill_and_warning_worked_out():
    outcomes = pd.Series(OBSERVED + pd.Timedelta(days=25), range(100)).where(Y == 1)
    skill, warning, unit = early_detection(Waiting(), LOG, Y, outcomes, flagged=0.2)
    # The rule applies from 30 − 14 = 16 and 60 − 14 = 46 days before, and never to those who paid.
    skill = skill.set_index("before observation").loc[[0, 10, 20, 40, 50]]
    assert skill["auc"].tolist() == [1, 1, 0.75, 0.75, 0.5]
    assert skill["share of skill"].tolist() == skill["captured"].tolist() == [1, 1, 0.5, 0.5, 0]
    assert skill["before outcome"].tolist() == [25, 35, 45, 65, 75]
    # On a grid of ten days, that is a gain of 10 for half and 40 for the rest.
    assert warning.iloc[0].tolist() == [20, 20, 1, 25, 50, 35, 65]
    assert unit == "days"


def test_no_warning_time_is_given_for_under_ten_outcomes():
    warning = early_detection(Waiting(), LOG[11:], Y[11:]).warning
    assert warning["outcomes"][0] == 9
    assert warning.drop(columns="outcomes").isna().all(axis=None)


def test_a_fitted_absence_counts_only_after_its_wait():
    model = SequenceRuleClassifier().fit(*reminded(1500))
    assert model.rules_["rule"].str.fullmatch(r"REMINDER, then no PAYMENT for \d+ days or more").any()
    fresh, overdue = model.reasons(dated([{"BILL": 120, "REMINDER": age} for age in (2, 40)]), 10)
    assert "or more" in overdue
    assert "or more" not in fresh
    auc = early_detection(model, *reminded(500, seed=1)).skill["auc"]
    assert auc.iloc[0] > 0.9 > 0.6 > auc.iloc[-1]
    with pytest.raises(InputError, match="moment of observation"):
        model.predict([["REMINDER"]])


def test_sequences_with_order_alone_are_cut_by_steps():
    sequences, y = [["x", "alarm", "x", "x"], ["x"] * 4] * 30, [1, 0] * 30
    model = SequenceRuleClassifier().fit(sequences, y)
    assert early_detection(model, sequences, y).skill["auc"].tolist() == [1, 1, 1, 0.5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"flagged": 10}, "share between 0 and 1"),
        ({"y": np.zeros(100, int)}, "both classes"),
        ({"outcome_time": np.arange(100)}, "needs a date"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        early_detection(**{"model": Waiting(), "sequences": LOG, "y": Y} | change)
