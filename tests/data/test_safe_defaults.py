"""Extracts that would teach a model something false. Each is simulated, so the truth is known."""

import json

import numpy as np
import pandas as pd
import pytest

from portfolios import (
    MONTHS,
    build_scoring_dataset,
    build_training_dataset,
    count_exclusions,
    events,
    history,
    make_frame,
    table,
)
from semma.errors import InputError

DEBT = {"event": "DEBT", "within": "60d", "cleared_by": "PAY"}
UNDATED = {"fixed": []}


def get_labels(cases):
    return pd.Series(cases.y, [cases.ids, cases.as_of]).sort_index()


def test_an_undated_tables_columns_are_no_inputs_until_they_are_fixed(tmp_path):
    study = {"events": events(), "target": DEBT, "derive": {"older": "age + 1", "oldest": "older * 2"}}
    cases = build_training_dataset(
        tmp_path, table=(table(), {"fixed": ["Region"]}), **study, observe="2024-06-30"
    )
    assert {"region", "age", "bad", "older", "oldest"} & set(cases.inputs) == {"region"}
    assert any("no inputs: age, bad, older, oldest" in notice for notice in cases.summary.notices)
    assert cases.summary.columns.set_index("column")["role"]["age"] == "left out: no date"
    assert "age" in build_training_dataset(tmp_path, table=(table(), UNDATED)).inputs
    with pytest.raises(InputError, match="may have been made after"):
        build_training_dataset(tmp_path, table=(table(), UNDATED), **study, predictions=["bad"])
    with pytest.raises(InputError, match='Did you mean "region"'):
        build_training_dataset(tmp_path, table=(table(), {"fixed": ["regoin"]}), **study)


def test_dated_versions_of_a_customer_join_as_of_each_case(tmp_path):
    versions = pd.concat(
        [table().assign(since="2024-01-01", score=1), table()[:60].assign(since="2024-06-01", score=2)]
    )
    sources = {"table": (versions, {"as_of": "since", "fixed": []}), "events": events()}
    cases = build_training_dataset(tmp_path, **sources, target=DEBT, observe=["2024-03-31", "2024-06-30"])
    is_newer = (cases.as_of == "2024-06-30") & cases.ids.isin(table()["id"][:60])
    assert cases.inputs["score"].tolist() == (1 + is_newer).tolist()
    listed, _ = build_scoring_dataset(cases.recipe, tmp_path, "2024-05-31", **sources)
    assert set(listed.inputs["score"]) == {1}


@pytest.mark.parametrize(
    "kept",
    [
        "time >= '2024-07-01'",
        "time >= '2024-07-01' or event != 'DEBT'",
        "not '2024-04-01' <= time < '2024-07-01'",
    ],
)
def test_a_horizon_that_the_log_does_not_cover_is_no_good_outcome(tmp_path, kept):
    log = events(300, each=20)
    study = {"history": history(300), "target": DEBT, "split": {"group": "id"}, "look_back": "1m"}
    truth, cases = (
        get_labels(build_training_dataset(tmp_path, events=given, **study))
        for given in (log, log.query(kept))
    )
    shared = cases.index.intersection(truth.index)
    assert len(shared) > 600
    assert cases[shared].tolist() == truth[shared].tolist()


def test_scheduled_rows_do_not_move_the_end_of_the_data(tmp_path):
    log = events(300)
    planned = pd.DataFrame(
        {"id": "c1", "time": pd.date_range("2025-01-02", "2025-04-30", 70).normalize(), "event": "CALL"}
    )
    both = pd.concat([log, planned])
    cases = build_training_dataset(tmp_path, events=both, target=DEBT)
    assert get_labels(cases).equals(get_labels(build_training_dataset(tmp_path, events=log, target=DEBT)))
    assert set(build_scoring_dataset(cases.recipe, tmp_path, events=both)[0].as_of) == {MONTHS[-1]}


def test_bills_that_come_in_one_heap_a_month_keep_the_days_after_it(tmp_path):
    heaps = history(300, months=pd.date_range("2024-01-01", periods=12, freq="MS")).rename(
        columns={"month": "time"}
    )
    log = pd.concat(
        [heaps[["id", "time"]].assign(event="BILL"), events(300, each=1).query("time <= '2024-12-25'")]
    )
    spec = build_training_dataset(tmp_path, events=log, target=DEBT).recipe
    assert set(build_scoring_dataset(spec, tmp_path, events=log)[0].as_of) == {log["time"].max()}


def simulate_churn(size=600):
    """Half of all debts end in termination."""
    log, bills = events(size), history(size)
    debts = log.query("event == 'DEBT'")
    left = debts.sample(frac=0.5, random_state=0).groupby("id")["time"].min()
    log = log[~(log["time"] > log["id"].map(left))]
    bills = bills[~(bills["month"] > bills["id"].map(left))]
    return table(size)[~table(size)["id"].isin(left.index)], {"history": bills, "events": log, "target": DEBT}


def test_customers_who_have_left_are_cases_though_the_table_lacks_them(tmp_path):
    today, study = simulate_churn()
    whole = build_training_dataset(tmp_path, table=(table(600), UNDATED), **study)
    cases = build_training_dataset(tmp_path, table=(today, UNDATED), **study)
    assert get_labels(cases).equals(get_labels(whole))
    with pytest.raises(InputError, match=r"customers who have left.*Export the table with closed accounts"):
        build_training_dataset(tmp_path, table=today, **study)


def test_a_table_of_a_part_of_the_portfolio_stays_the_population(tmp_path):
    cases = build_training_dataset(
        tmp_path, table=table(100), history=history(300), events=events(300), target=DEBT
    )
    assert set(cases.ids) <= set(table(100)["id"])


def test_closed_accounts_are_left_out_of_the_list_as_in_training(tmp_path):
    closed = history(30, months=MONTHS - pd.DateOffset(years=4))
    sources = {"table": table(121), "history": pd.concat([closed, history()[360:]])}
    cases = build_training_dataset(tmp_path, **sources, target={"next": "bill"}, observe="2024-11-30")
    assert count_exclusions(cases)["cases with no record in their look-back"] == 31
    listed, notices = build_scoring_dataset(cases.recipe, tmp_path, **sources)
    assert listed.ids.tolist() == table(121)["id"][30:].tolist()
    assert any("closed accounts" in notice and "30" in notice for notice in notices)


def test_values_that_a_history_gets_later_are_not_known_on_its_date(tmp_path):
    bills = history()
    bills["days_to_settle"] = np.random.default_rng(0).integers(1, 60, len(bills))
    bills["settled"] = bills["month"] + pd.to_timedelta(bills["days_to_settle"], "D")
    bills["due"] = bills["month"] + pd.Timedelta(days=14)
    study = {"table": table(), "observe": "2024-06-30"}
    with pytest.raises(InputError, match=r'"settled" comes later.*`ledgers`.*`known`'):
        build_training_dataset(tmp_path, history=bills, **study, ignore=["settled"])
    inputs = build_training_dataset(tmp_path, history=(bills, {"known": ["bill"]}), **study).inputs
    may = bills["days_to_settle"][4::12]
    assert inputs["days_to_settle_last"].isna().all() and inputs["bill_last"].notna().all()
    np.testing.assert_array_equal(inputs["days_to_settle_1_month_ago"], may.where(may <= 30))
    assert (
        build_training_dataset(tmp_path, history=bills.drop(columns="settled"), **study)
        .inputs["late_last"]
        .notna()
        .all()
    )


def test_kept_columns_are_no_inputs_and_the_recipe_names_no_one(tmp_path):
    customers = table().assign(phone=np.arange(120) + 697_000_000, name=[f"Person {n}" for n in range(120)])
    customers["street"] = np.where(customers.index < 3, "Rare Lane", "High Street")
    log = pd.concat([events(), make_frame("id time event", *[("c1", MONTHS[3], "Jane Roe")] * 30)])
    cases = build_training_dataset(tmp_path, table=customers, events=log, keep=["Phone"])
    assert "phone" not in cases.inputs and "phone" in cases.frame
    stored = json.dumps(cases.recipe.to_state())
    assert "High Street" in stored
    assert not any(text in stored for text in ("Person", "Rare Lane", "Jane Roe"))


def test_a_run_for_an_earlier_day_learns_nothing_that_came_later(tmp_path):
    log = events(300, each=30)
    then = build_training_dataset(tmp_path, events=log.query("time <= '2024-09-30'"), target=DEBT)
    assert get_labels(
        build_training_dataset(tmp_path, events=log, target=DEBT, run_date="2024-09-30")
    ).equals(get_labels(then))


def test_a_filter_on_a_status_that_followed_the_outcome_is_refused(tmp_path):
    log = events(600)
    customers = table(600).assign(
        status=lambda frame: frame["id"].isin(log.query("event == 'DEBT'")["id"][::2])
    )
    study = {"table": (customers.astype({"status": int}), UNDATED), "events": log, "target": DEBT}
    with pytest.raises(InputError, match='"status", which has no date'):
        build_training_dataset(tmp_path, **study, where="status == 0")
    assert len(build_training_dataset(tmp_path, **study, where="region != 'north'"))
