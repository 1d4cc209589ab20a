from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from semma import InputError, assess
from semma.study.decisions import Action

LADDER = [
    Action(name="text", cost=1, recovery=0.05),
    Action(name="call", cost=5, recovery=0.2, capacity=300),
    Action(name="suspend", cost=30, recovery=0.4, capacity=100),
]


@st.composite
def portfolios(draw, rows):
    random, rows = np.random.default_rng(draw(st.integers(0, 10**6))), draw(rows)
    actions = [
        Action(
            name=f"a{number}",
            cost=draw(st.sampled_from([0, 1, 3, 10])),
            recovery=draw(st.sampled_from([0, 0.05, 0.1, 0.1, 0.3, 1])),
            capacity=draw(st.sampled_from([None, 0, 1, rows // 8, rows // 3])),
        )
        for number in range(draw(st.integers(1, 3 if rows < 10 else 5)))
    ]
    exposure = random.lognormal(4, 1.5, rows).round(draw(st.sampled_from([-2, 2])))
    return exposure, random.random((rows, len(actions))) < draw(st.sampled_from([0.6, 1])), actions


def checked_gain(exposure, eligible, actions):
    """The gain of the assignment, once it is seen to keep to every condition and capacity."""
    assigned = assess.assign_actions(
        np.ones(len(exposure)), exposure, actions, range(len(exposure)), eligible
    )
    total = 0
    for place, action in enumerate(actions):
        chosen = (assigned["action"] == action.name).to_numpy()
        assert eligible[chosen, place].all()
        assert action.capacity is None or chosen.sum() <= action.capacity
        gains = exposure[chosen] * action.recovery - action.cost
        assert (gains > 0).all()
        total += gains.sum()
    assert assigned["gain"].sum() == pytest.approx(total)
    return total


@given(portfolios(st.integers(1, 5)))
def test_no_assignment_gains_more(portfolio):
    exposure, eligible, actions = portfolio
    options = [[None, *np.flatnonzero(row)] for row in eligible]
    best = max(
        sum(
            exposure[row] * actions[a].recovery - actions[a].cost
            for row, a in enumerate(choice)
            if a is not None
        )
        for choice in product(*options)
        if all(a.capacity is None or choice.count(place) <= a.capacity for place, a in enumerate(actions))
    )
    assert checked_gain(*portfolio) == pytest.approx(best)


@given(portfolios(st.integers(100, 400)))
def test_the_gain_is_that_of_the_best_matching_of_customers_to_places(portfolio):
    exposure, eligible, actions = portfolio
    gains = (
        np.column_stack([exposure * action.recovery - action.cost for action in actions]).clip(0) * eligible
    )
    places = np.repeat(gains, [len(gains) if a.capacity is None else a.capacity for a in actions], axis=1)
    best = places[linear_sum_assignment(places, maximize=True)].sum()
    assert checked_gain(*portfolio) == pytest.approx(best, rel=1e-9)


@given(portfolios(st.integers(50, 200)))
def test_row_order_changes_nothing(portfolio):
    exposure, eligible, actions = portfolio
    ids, risk = np.arange(len(exposure)), np.full(len(exposure), 0.5)
    first = assess.assign_actions(risk, exposure, actions, ids, eligible, control=0.2)
    order = np.random.default_rng(0).permutation(ids)
    second = assess.assign_actions(risk, exposure[order], actions, ids[order], eligible[order], control=0.2)
    pd.testing.assert_frame_equal(first.iloc[order].reset_index(drop=True), second)


def test_a_scarce_action_goes_to_the_customer_who_has_no_other():
    actions = [
        Action(name="text", cost=0, recovery=0.4, when="mobile == 1"),
        Action(name="call", cost=0, recovery=0.5, capacity=1),
    ]
    eligible = assess.compute_eligibility(actions, pd.DataFrame({"mobile": [1, 0]}))
    assert assess.assign_actions([1, 1], [100, 60], actions, ["a", "b"], eligible)["action"].tolist() == [
        "text",
        "call",
    ]
    with pytest.raises(InputError, match='action "text"'):
        assess.compute_eligibility(actions, pd.DataFrame({"phone": [1]}))


def test_nobody_is_chased_for_no_gain():
    actions = [Action(name="text", cost=1, recovery=0.5), Action(name="call", cost=0, recovery=1, capacity=1)]
    exposure = np.r_[50, 40, 30, 20, 10, np.full(200, 2)]
    eligible = np.column_stack([exposure < 40, exposure >= 40])
    assert checked_gain(exposure, eligible, actions) == 50 + 14 + 9 + 4


def test_missing_negative_and_wild_exposures():
    exposure = np.r_[np.nan, -500, np.inf, 1e15, np.linspace(100, 900, 1000)]
    assigned = assess.assign_actions(np.ones(1004), exposure, LADDER, range(1004))["action"]
    assert assigned[:4].tolist() == ["none", "none", "none", "suspend"]
    assert assigned[4:].tolist() == ["text"] * 601 + ["call"] * 300 + ["suspend"] * 99


@pytest.mark.parametrize(("rows", "actions", "control"), [(0, LADDER, 0), (3, [], 0.5), (1, LADDER, 0.999)])
def test_nobody_to_act_on(rows, actions, control):
    assigned = assess.assign_actions(np.ones(rows), np.full(rows, 100), actions, range(rows), control=control)
    assert assigned["action"].tolist() == ["none"] * rows
    assert assess.action_summary(assigned, actions)["cost"].sum() == 0


@pytest.mark.parametrize("spread", [0, 1])
def test_the_control_group_is_a_fair_stable_sample_that_uses_no_capacity(spread):
    ids, exposure = np.arange(3000), np.random.default_rng(0).lognormal(6, spread, 3000)
    assigned = assess.assign_actions(np.ones(3000), exposure, LADDER, ids, control=0.3)
    held = assigned[assigned["control"]]
    assert len(held) == pytest.approx(900, abs=80)
    assert set(held["action"]) == {"none"}
    assert assigned["action"].value_counts()[["call", "suspend"]].tolist() == [300, 100]
    planned = pd.crosstab(assigned["control"], assigned["planned"], normalize="index")
    assert (planned.loc[True] - planned.loc[False]).abs().max() < 0.035

    def control_of(some, seed):
        return assess.assign_actions(np.ones(100), np.ones(100), LADDER, some, control=0.3, seed=seed)[
            "control"
        ].tolist()

    assert (
        control_of(ids[:100].astype(str), 0) == assigned["control"][:100].tolist() != control_of(ids[:100], 1)
    )


def test_the_summary_adds_up_and_blanks_small_groups():
    exposure = np.r_[[1000.0] * 20, [40] * 100, [1] * 30]
    assigned = assess.assign_actions(np.ones(150), exposure, LADDER, range(150), portfolio_share=0.05)
    table = assess.action_summary(assigned, LADDER, bad_debt=exposure / 2).set_index("action")
    assert table["customers"].to_dict() == {"text": 100, "call": 15, "suspend": 5, "none": 30, "all": 150}
    assert table.loc["call", ["money at risk", "bad debt", "cost", "assumed net gain"]].tolist() == [
        15_000,
        7500,
        75,
        1425,
    ]
    assert table.loc["all", "assumed net gain"] == pytest.approx(1425 + 850 + 0)
    assert np.isnan(table.loc["suspend", "money at risk"])


def test_the_profit_curve_against_walking_down_the_list():
    random = np.random.default_rng(0)
    risk, exposure, eligible = (
        random.random(1000),
        random.lognormal(4, 1, 1000),
        random.random((1000, 3)) < 0.5,
    )
    y = random.random(1000) < risk
    curve = assess.compute_profit_curve(
        assess.EvaluationSet.from_arrays(y, risk, exposure=exposure), LADDER, eligible
    ).query("action == 'call'")
    assert len(curve) > 20
    for row in curve.to_dict("records"):
        top = [i for i in np.argsort(-risk * exposure)[: round(1000 * row["top share"])] if eligible[i, 1]]
        assert row["contacted"] == len(top)
        assert row["assumed net gain"] == pytest.approx(sum(0.2 * y[i] * exposure[i] - 5 for i in top))
    assert np.diff(curve["contacted"].unique()).min() >= 10
