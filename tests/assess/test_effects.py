"""benchmarks/effects.py measures the intervals' coverage on 200 such campaigns."""

import numpy as np
import pandas as pd
import pytest

from campaigns import ACTIONS, HORIZON, campaign
from semma import assess
from semma.study.decisions import Action


@pytest.fixture(scope="module")
def simulation():
    return campaign(size=20_000, months=6, control=0.2, holdout=0.2)


def compute_correction(listed, contacts=None):
    history = assess.ActionHistory.of(listed, contacts)
    cases = (listed[name] for name in ("id", "date", "outcome"))
    return assess.compute_no_action_weights(*cases, history, ACTIONS, HORIZON, listed["time"])


def compute_calibration_ratio(listed, weights=1):
    return (listed["outcome"] * weights) @ listed["exposure"] / (listed["prediction"] @ listed["exposure"])


def test_all_actions_together_are_credited_with_what_they_prevented(simulation):
    effect = assess.estimate_policy_effect(simulation.listed, ACTIONS, HORIZON)
    for name, truth in simulation.prevented.items():
        assert 0 < effect["low"][name] < truth < effect["high"][name]
    sent = simulation.listed["action"].value_counts()
    cost = sum(sent[action.name] * action.cost for action in ACTIONS)
    assert effect["value"]["net gain"] == pytest.approx(effect["value"]["money saved"] - cost)


def test_a_useless_text_gets_no_credit_for_the_calls_around_it(simulation):
    effects = assess.estimate_action_effects(simulation.listed, ACTIONS, HORIZON)
    text, call = effects.query("risk == 'all'").to_dict("records")[:2]
    assert -0.25 < text["low"] < 0 < text["high"] < 0.25
    assert 0.3 < call["low"] < 0.485 < call["high"]
    assert assess.format_measured_recoveries(effects)["call"] == f"{call['share prevented']:.0%}"


def test_without_a_holdout_overlapping_actions_are_not_told_apart():
    listed = campaign(size=2000, months=3, holdout=0).listed
    assert (
        assess.estimate_action_effects(listed[listed["month"] < 1], ACTIONS, HORIZON)["treated"].sum() > 500
    )
    # Only the newest list has no later action within its horizon, and only first actions have a control.
    assert assess.estimate_action_effects(listed, ACTIONS, HORIZON)["treated"].sum() < 100


def test_a_recovery_is_offered_by_band_where_it_differs_and_then_takes_effect():
    call = [Action(name="call", cost=0.01, recovery=0.2)]
    effects = {"call": lambda risk: np.where(risk > 0.07, 0.7, 0)}
    listed = campaign(30_000, 1, control=0.5, effects=effects, actions=call).listed
    offered = assess.format_measured_recoveries(assess.estimate_action_effects(listed, call, HORIZON))["call"]
    bands = dict(band.split(": ") for band in offered.strip("{}").split(", "))
    measured = Action(name="call", cost=2, recovery=bands)
    (_, low), (edge, high) = measured.recoveries.items()
    assert (low, edge, high) == (
        pytest.approx(0, abs=0.2),
        pytest.approx(0.07, abs=0.01),
        pytest.approx(0.7, abs=0.06),
    )
    assigned = assess.assign_actions([0.05, 0.1], [200, 100], [measured], ["a", "b"])
    assert assigned["action"].tolist() == ["none", "call"]


def test_a_new_draw_of_the_control_group_is_compared_within_itself():
    first, second = (
        campaign(4000, 2, seed, effects={}, control=share).listed for seed, share in [(0, 0.1), (1, 0.5)]
    )
    second = second.assign(date=second["date"] + pd.DateOffset(years=1), outcome=0.0)
    alone, both = (
        assess.estimate_policy_effect(rows, ACTIONS, HORIZON) for rows in (first, pd.concat([first, second]))
    )
    assert both["value"]["debts prevented"] == pytest.approx(alone["value"]["debts prevented"])


def test_the_holdout_that_is_asked_for_finds_the_effect_four_times_in_five():
    assigned = pd.DataFrame({"prediction": np.full(400, 0.2), "planned": "call"})
    (size,) = assess.compute_holdout_sizes(assigned, ACTIONS).to_dict("records")
    random, held = np.random.default_rng(0), round(4800 * size["holdout share needed"])
    a, b = random.binomial([[4800 - held], [held]], [[0.16], [0.2]], (2, 4000))
    z = np.log(b / held / (a / (4800 - held))) / np.sqrt(1 / a - 1 / (4800 - held) + 1 / b - 1 / held)
    assert (z > 1.96).mean() == pytest.approx(0.8, abs=0.04)
    assert size["cases to hold back"] == pytest.approx(40 * size["lists needed"], abs=40)


def test_weights_restore_the_risk_with_no_action(simulation):
    listed, correction = simulation.listed, compute_correction(simulation.listed)
    assert correction.measured
    assert compute_calibration_ratio(listed) < 0.85
    assert compute_calibration_ratio(listed, correction.weights) == pytest.approx(1, abs=0.05)
    called = (listed["action"] == "call").to_numpy()
    assert compute_calibration_ratio(listed[called], correction.weights[called]) == pytest.approx(1, abs=0.1)


def test_with_no_control_group_the_correction_is_only_assumed():
    listed = campaign(1000, 3, control=0, holdout=0).listed
    correction = compute_correction(listed)
    assert not correction.measured
    call = correction.table.set_index("action due").loc["call"]
    assert call["rate with no action"] == pytest.approx(call["event rate"] / 0.8)


def test_contacts_that_followed_a_debt_change_no_weight():
    listed = campaign(1000, 1, control=0, holdout=0).listed
    debts = listed[listed["outcome"] == 1]
    contacts = pd.DataFrame(
        {"id": debts["id"], "date": debts["time"] + pd.Timedelta(days=3), "action": "call"}
    )
    assert compute_correction(listed, contacts).weights is None
