"""Month after month through `score`, on a simulated portfolio."""

import json

import pandas as pd
import pytest

import semma
from scoring_desk import DATES, get_ids_with
from semma.data.streaming import scoring_batches
from semma.data.training import training_cases
from semma.study.loading import load_study
from studies import run_here


@pytest.mark.slow
def test_the_ladder_climbs_and_the_page_agrees_with_the_list(desk):
    first, second, third = (desk.score(month) for month in (0, 1, 2))
    assert not get_ids_with(first, "suspension")
    assert set() < get_ids_with(second, "suspension") <= get_ids_with(first, "call")
    assert not get_ids_with(second, "call") & get_ids_with(first, "call")
    assert not get_ids_with(third, "suspension") & get_ids_with(second, "suspension")
    assert set(third["action"].reindex(second.index[second["holdout"]]).dropna()) == {"none"}

    last = desk.score(6, report=True)
    tables = next((desk.reports / "private").glob("scoring_*")) / "tables"
    counts = pd.read_csv(tables / "actions.csv", index_col="action")["customers"]
    assert counts["held back as control"] == last["control"].sum()
    assert counts["held back this time"] == last["holdout"].sum()
    stored = json.loads((desk.reports / "lists" / f"{DATES[6]}.json").read_text())
    assert [row["as of"] for row in stored["outcomes"]] == list(DATES[:3])
    assert stored["effect"]["debts prevented"]["verdict"] == "within noise"  # Nobody was really called.


@pytest.mark.slow
def test_contacts_override_the_plan(desk):
    called = sorted(get_ids_with(desk.score(0), "call"))
    reached = called[::2]
    contacts = desk.write_contacts(*(f"{customer},{DATES[0]},Call" for customer in reached))
    second = desk.score(1, settings=contacts)
    assert set() < get_ids_with(second, "suspension") <= set(reached)
    assert get_ids_with(second, "call") & set(called[1::2])
    with pytest.raises(semma.InputError, match='"cal"'):
        desk.score(1, settings=desk.write_contacts(f"{called[0]},{DATES[0]},cal"))
    assert not get_ids_with(desk.score(1, settings=desk.write_contacts(), trial=True), "suspension")


def test_a_list_of_the_first_release_counts(desk):
    first = desk.score(0, trial=True)
    rows = first.reset_index().rename(columns={"customer": "id", "action": "planned"})
    desk.record.manifest.list_directory.mkdir(parents=True)
    rows = rows[["id", "as_of", "prediction", "exposure", "control", "planned"]].assign(list=DATES[0])
    rows.to_parquet(desk.record.manifest.list_directory / f"{DATES[0]}_0123456789abcdef.parquet")
    assert set() < get_ids_with(desk.score(1), "suspension") <= get_ids_with(first, "call")


def test_when_sees_the_last_action_and_an_event_that_training_never_saw(desk):
    called = get_ids_with(desk.score(0), "call")
    promised = sorted(called)[0]
    with (desk.directory / "events.csv").open("a") as file:
        file.write(f"{promised},{DATES[0]},PROMISE\n")
    when = "last_action == 'call' and days_since_action >= 28 and PROMISE_count == 0"
    letter = {"name": "letter", "cost": 0, "recovery": 0.1, "when": when}
    second = desk.score(1, settings={"actions": [letter], "holdout": 0})
    assert get_ids_with(second, "letter") == (called & set(second.index)) - {promised}


def test_without_a_control_group_a_retrained_model_does_not_go_live(desk):
    for month in (0, 3):
        desk.score(month, settings={"control": 0})
    run, shown = run_here(desk.directory / "study.yml")
    (check,) = (check for check in run.record("assess")["checks"] if check["code"] == "control_group")
    assert (check["passed"], check["blocking"]) == (False, True)
    assert "Treated cases" in shown
    assert "No: this run is blocked" in shown
    assert "fit to take over" not in shown
    assert "distinct events" in shown


def test_a_second_study_lists_those_in_arrears(desk):
    settings = {"target": {"none": "DEBT_SETTLED", "within": "60d", "after": "DEBT"}}
    study = load_study(desk.directory / "study.yml", settings)
    (in_arrears,) = scoring_batches(training_cases(study).recipe, study, DATES[4])
    book = pd.read_csv(desk.directory / "customers.csv")["customer"]
    assert len(in_arrears) > 10
    assert sorted([*in_arrears.ids, *desk.score(4).index]) == sorted(book)


@pytest.mark.parametrize(
    ("start", "fraction", "is_covered"), [(2, 1, True), (2, 0.2, False), (20, 0.6, False)]
)
def test_contacts_that_start_after_a_list_may_have_missed_its_calls(desk, start, fraction, is_covered):
    called = sorted(get_ids_with(desk.score(0), "call"))
    reached, day = called[5 : int(len(called) * fraction)], pd.Timestamp(DATES[0]) + pd.Timedelta(days=start)
    second = desk.score(1, settings=desk.write_contacts(*(f"{each},{day},call" for each in reached)))
    assert bool(get_ids_with(second, "call") & set(called)) == is_covered
    assert set() < get_ids_with(second, "suspension") <= set(reached)


def test_contacts_whose_ids_are_spelt_otherwise_are_refused(desk):
    called = sorted(get_ids_with(desk.score(0), "call"))
    contacts = desk.write_contacts(f"{called[0].lower()},{DATES[0]},call", f"{called[1]},{DATES[0]},call")
    with pytest.raises(semma.InputError, match="1 ids in `contacts` differ"):
        desk.score(1, settings=contacts)
