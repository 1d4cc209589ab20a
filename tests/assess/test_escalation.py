import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from semma import assess
from semma.durations import Duration
from semma.study.decisions import Action
from semma.study.schema import Study

ACTIONS = [
    Action(name="text", cost=0, recovery=0.1, rest="0d"),
    Action(name="call", cost=0, recovery=0.2),
    Action(name="suspension", cost=0, recovery=0.5, after="call", rest="100d"),
]
TODAY = pd.Timestamp("2026-12-31")


def history_of(steps):
    rows = pd.DataFrame(steps, columns=["id", "ago", "planned", "holdout"]).astype({"holdout": bool})
    return assess.ActionHistory.of(rows.assign(date=TODAY - pd.to_timedelta(rows["ago"], "D"), control=False))


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(
            st.sampled_from("ab"),
            st.sampled_from([1, 59, 60, 99, 100, 150, 200]),
            st.sampled_from(["text", "call", "suspension"]),
            st.sampled_from([False, False, True]),
        ),
        unique_by=lambda step: step[:2],
    )
)
def test_eligibility_against_reading_each_customers_file(steps):
    ids = pd.Series(["a", "b"])
    found = assess.EscalationPolicy(ACTIONS, Duration(60, "day")).eligible(
        pd.DataFrame(index=ids.index), ids, TODAY, history_of(steps)
    )
    for customer, allowed in zip(ids, found, strict=True):
        own = [step for step in steps if step[0] == customer]
        call, suspension = (
            min([s[1] for s in own if s[2:] == (name, False)], default=999) for name in ("call", "suspension")
        )
        free = all(ago >= 60 for _, ago, _, held in own if held)
        assert allowed.tolist() == [
            free,
            free and call >= 60,
            free and suspension >= 100 and call < min(suspension, 182),
        ]


def test_a_call_on_paper_permits_no_suspension_once_the_customer_leaves_the_control_group():
    rows = pd.DataFrame(
        {
            "id": ["a"],
            "date": TODAY - pd.Timedelta(days=9),
            "planned": "call",
            "control": True,
            "holdout": False,
        }
    )
    for control, allowed in [(0.999, True), (0, False)]:
        ladder = assess.EscalationPolicy(ACTIONS, Duration(60, "day"), control)
        assert ladder.eligible(rows[[]], rows["id"], TODAY, assess.ActionHistory.of(rows))[0, 2] == allowed


def test_a_plan_that_is_newer_than_the_contacts_is_neither_repeated_nor_built_on():
    contacts = pd.DataFrame({"id": ["b"], "date": TODAY - pd.Timedelta(days=90), "action": "call"})
    history, ids = (
        assess.ActionHistory(history_of([("a", 30, "call", False)]).plans, contacts),
        pd.Series(["a"]),
    )
    found = assess.EscalationPolicy(ACTIONS, Duration(60, "day")).eligible(
        pd.DataFrame(index=[0]), ids, TODAY, history
    )
    assert found.tolist() == [[True, False, False]]


def test_a_debt_that_two_actions_work_on_is_recovered_once():
    rows = pd.DataFrame(
        {"id": np.repeat(range(10), 2), "as_of": np.tile([1.0, 2.0], 10), "prediction": 0.5, "exposure": 100}
    )
    assigned = assess.EscalationPolicy(
        [ACTIONS[1], ACTIONS[2].model_copy(update={"rest": None})], Duration(2, "step")
    ).replay(rows, rows[[]], 2)
    table = assess.action_summary(assigned.assign(debt=rows["id"]), ACTIONS, rows["exposure"], lists=2)
    total = table.iloc[-1]
    assert (total["customers"], total["bad debt"]) == (10, 500)
    assert total["assumed net gain"] == pytest.approx(500 * (1 - 0.8 * 0.5))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"after": "cal"}, 'Did you mean "call"'),
        ({"after": "call"}, "circle"),
        ({"recovery": {"5%": "10%"}}, "at 0%"),
    ],
)
def test_a_ladder_that_cannot_work_is_refused(change, said):
    call = {"name": "call", "cost": 1, "recovery": "20%"} | change
    with pytest.raises(ValidationError, match=said):
        Study(name="a", table={"path": "a.csv"}, target="bad", exposure="bill", actions=[call])


def test_one_call_serves_all_of_a_customers_invoices():
    call = Action(name="call", cost=10, recovery=0.5, when="disputed == 0")
    rows = pd.DataFrame({"id": list("aaab"), "prediction": 0.5, "exposure": [30, 20, 10, 30]})
    frame = pd.DataFrame({"disputed": [1, 0, 0, 0]})
    assigned = assess.EscalationPolicy([call], invoices=True).assign(
        rows, frame, TODAY, assess.ActionHistory()
    )
    assert assigned["action"].tolist() == ["none", "call", "none", "none"]
    copies = pd.concat(assigned.assign(id=assigned["id"] + str(number)) for number in range(10))
    many = assess.action_summary(copies, [call]).iloc[0]
    assert many[["customers", "money at risk", "cost", "assumed net gain"]].tolist() == [10, 300, 100, 50]
