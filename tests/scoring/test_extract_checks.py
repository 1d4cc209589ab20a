"""Simulated extracts on the day of scoring: each fault is named, and sound ones pass."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extract_checker import ExtractChecker
from semma import InputError, score
from semma.demo import simulate

TODAY, LAST_MONTH, TRAINED_UNTIL = "2025-12-31", "2025-11-30", "2025-08-31"
SETTINGS = {
    "target": {"event": "DEBT", "within": "30d", "cleared_by": "DEBT_SETTLED"},
    "look_back": "4m",
    "observe": ["2025-05-31", "2025-07-31"],
    "ignore": ["name", "email", "data_gb"],
}


def simulate_sources(seed):
    frames = {name: frame.rename(columns={"customer": "id"}) for name, frame in simulate(600, seed).items()}
    log = frames["events"].rename(columns={"date": "time"}).astype({"event": str})
    return {"table": frames["customers"], "history": frames["bills"], "events": log}


SOURCES = simulate_sources(seed=3)
TABLE, BILLS, LOG = SOURCES.values()
DECEMBER, HALF = BILLS["month"] == TODAY, TABLE["id"][::2]


def export_until(day, customers=TABLE["id"], **replacements):
    table, bills, log = (SOURCES | replacements).values()
    sources = {"table": table, "history": bills[bills["month"] <= day], "events": log[log["time"] <= day]}
    return {name: frame[frame["id"].isin(customers)] for name, frame in sources.items()}


@pytest.fixture(scope="module")
def checker(tmp_path_factory):
    return ExtractChecker(tmp_path_factory.mktemp("extracts"), export_until(TRAINED_UNTIL), SETTINGS)


@pytest.fixture(scope="module")
def snapshot_paths(checker):
    """Last month's list, and the run."""
    return [
        checker.record_list(checker.directory / "list.parquet", export_until(LAST_MONTH)),
        checker.run_snapshot,
    ]


FAULTS = {
    "stale:events": {"events": LOG[LOG["time"] <= "2025-12-10"]},
    "stale:history": {"history": BILLS[~DECEMBER]},
    "gap:events": {"events": LOG[LOG["time"].dt.month != 10]},
    "gap:history": {"history": BILLS[BILLS["month"] != "2025-10-31"]},
    "short:history": {"history": BILLS[DECEMBER]},
    "thin:history": {"history": BILLS[~DECEMBER | BILLS["id"].isin(HALF)]},
    "thin:history by a quarter": {"history": BILLS[~DECEMBER | ~BILLS["id"].isin(HALF[::2])]},
    "thin:history cut off": {"history": BILLS[: len(BILLS) // 2]},
    "thin:events": {"events": LOG[(LOG["time"] < "2025-12") | LOG["id"].isin(HALF)]},
    "thin:events for two months": {"events": LOG[(LOG["time"] < "2025-11") | LOG["id"].isin(HALF)]},
    "repeated:table": {"table": pd.concat([TABLE, TABLE])},
    "repeated:events": {"events": pd.concat([LOG, LOG])},
    "repeated:events lately": {"events": pd.concat([LOG, LOG[LOG["time"] >= "2025-12"]])},
    "vanished:events.PAYMENT": {"events": LOG[LOG["event"] != "PAYMENT"]},
    "vanished:events.REMINDER renamed": {"events": LOG.replace({"REMINDER": "DUNNING"})},
    "vanished:events.PAYMENT lately": {
        "events": LOG[(LOG["event"] != "PAYMENT") | (LOG["time"] < "2025-12")]
    },
    "respelt:events.PAYMENT": {"events": LOG.replace({"PAYMENT": "Payment"})},
    "respelt:table.region": {"table": TABLE.assign(region=TABLE["region"].str.upper())},
    "scale:history.bill": {"history": BILLS.assign(bill=BILLS["bill"] * 100)},
    "scale:history.bill lately": {"history": BILLS.assign(bill=BILLS["bill"] * np.where(DECEMBER, 100, 1))},
    "scale:history.bill negative": {"history": BILLS.assign(bill=-BILLS["bill"])},
    "empty:table.credit_score": {"table": TABLE.assign(credit_score=np.nan)},
    "empty:history.bill lately": {"history": BILLS.assign(bill=BILLS["bill"].mask(DECEMBER))},
    "empty:history.bill zero": {"history": BILLS.assign(bill=0)},
}
# Only the previous extract shows these.
CHANGES = {
    "thin:events": {"events": LOG[(LOG["time"].dt.month != 10) | LOG["id"].isin(HALF)]},
    "thin:history": {"history": BILLS[(BILLS["month"] != "2025-10-31") | BILLS["id"].isin(HALF)]},
    "repeated:events": {"events": pd.concat([LOG, LOG[LOG["time"].dt.month == 10]])},
    "vanished:events.PAYMENT": {"events": LOG[(LOG["event"] != "PAYMENT") | (LOG["time"].dt.month != 10)]},
    "scale:history.bill": {"history": BILLS.assign(bill=(BILLS["bill"] * 1.23).round(2))},
    "changed:history.bill": {"history": BILLS.assign(bill=np.roll(BILLS["bill"], 14))},
    "empty:history.bill": {"history": BILLS.assign(bill=BILLS["bill"].where(DECEMBER))},
}


@pytest.mark.parametrize("has_snapshots", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named_and_no_other(checker, snapshot_paths, fault, has_snapshots):
    findings = checker.list_findings(SOURCES | FAULTS[fault], snapshot_paths=snapshot_paths * has_snapshots)
    assert list(findings) == [fault.split()[0]]


@pytest.mark.parametrize("change", CHANGES)
def test_rows_that_the_previous_extract_held_must_not_have_changed(checker, snapshot_paths, change):
    assert list(checker.list_findings(SOURCES | CHANGES[change], snapshot_paths=snapshot_paths)) == [change]


@pytest.mark.parametrize(
    "fault",
    [
        *("stale:events", "thin:history", "thin:events", "repeated:table", "repeated:events"),
        *("vanished:events.PAYMENT", "empty:table.credit_score"),
    ],
)
def test_a_model_without_reference_statistics_gets_the_checks_that_need_none(checker, fault):
    model = replace(checker.model, recipe=checker.model.recipe.copy_with(extracts={}))
    assert list(checker.list_findings(SOURCES | FAULTS[fault], model=model)) == [fault]


def test_a_stale_source_is_named_with_its_last_date(checker):
    findings = checker.list_findings(SOURCES | FAULTS["stale:events"])
    assert "events.csv ends on 2025-12-10" in findings["stale:events"]
    assert not checker.list_findings(SOURCES | FAULTS["stale:history"], LAST_MONTH)


@pytest.mark.slow
@settings(max_examples=15)
@given(
    as_of=st.sampled_from(["2025-02-28", "2025-06-15", "2025-10-02", "2025-11-15", TODAY]),
    customer_count=st.sampled_from([600, 100, 3]),
    is_rolling=st.booleans(),
    seed=st.integers(0, 10**6),
)
def test_late_postings_corrections_windows_subsets_and_back_tests_pass(
    checker, tmp_path_factory, as_of, customer_count, is_rolling, seed
):
    random = np.random.default_rng(seed)
    # Last month's extract lacked late postings, had rows that were since cancelled, and provisional bills.
    is_posted = (LOG["time"] < "2025-11-24") | (random.random(len(LOG)) < 0.3)
    is_provisional = (BILLS["month"] == LAST_MONTH) | (random.random(len(BILLS)) < 0.03)
    provisional = BILLS.assign(bill=BILLS["bill"] * np.where(is_provisional, 0.8, 1))
    previous = export_until(LAST_MONTH, history=provisional, events=LOG[is_posted])
    path = checker.record_list(tmp_path_factory.mktemp("list") / "list.parquet", previous)
    start = pd.Timestamp(as_of) - pd.DateOffset(months=5 if is_rolling else 50)
    log = LOG[(LOG["time"] > start) & (random.random(len(LOG)) > 0.02)]
    customers = TABLE["id"].sample(customer_count, random_state=seed)
    sources = export_until(TODAY, customers, history=BILLS[BILLS["month"] > start], events=log)
    assert not checker.list_findings(sources, as_of, snapshot_paths=[path, checker.run_snapshot])


def test_a_monthly_batch_that_a_weekend_delays_has_not_vanished(checker):
    is_autopay = LOG["event"] == "AUTOPAY"
    log = LOG.assign(time=LOG["time"].mask(is_autopay, LOG["time"].dt.to_period("M").dt.start_time))
    is_delayed = is_autopay & (log["time"] == "2025-12-01")
    assert not checker.list_findings(SOURCES | {"events": log[~is_delayed]}, "2025-12-02")


def test_a_subset_of_customers_who_never_had_a_kind_of_event_passes(checker, snapshot_paths):
    sources = export_until(TODAY, TABLE["id"][~TABLE["id"].isin(LOG["id"][LOG["event"] == "AUTOPAY"])])
    assert not checker.list_findings(sources, snapshot_paths=snapshot_paths)
    assert list(checker.list_findings(sources)) == ["vanished:events.AUTOPAY"]


def test_what_no_model_uses_may_change(checker, snapshot_paths):
    sources = SOURCES | {"history": BILLS.assign(data_gb=np.nan), "table": TABLE.assign(email=None)}
    assert not checker.list_findings(sources, snapshot_paths=snapshot_paths)


@pytest.mark.parametrize("prefix", ["", "other"])
def test_another_regions_snapshot_is_passed_over_even_if_its_ids_are_the_same(
    checker, snapshot_paths, tmp_path, prefix
):
    region = {name: frame.assign(id=prefix + frame["id"]) for name, frame in simulate_sources(seed=4).items()}
    result = checker.check(region, snapshot_paths=snapshot_paths)
    assert ["other customers" in notice for notice in result.notices] == [True] * (not prefix)
    result.snapshot.save(path := tmp_path / "region.parquet")
    paths = [path, *snapshot_paths]
    assert not checker.list_findings(SOURCES, snapshot_paths=paths)
    assert list(checker.list_findings(SOURCES | CHANGES["thin:events"], snapshot_paths=paths)) == [
        "thin:events"
    ]


def test_an_absent_or_damaged_snapshot_is_passed_over(checker, tmp_path):
    (damaged := tmp_path / "damaged.parquet").write_text("PAR1")
    (notice,) = checker.check(SOURCES, snapshot_paths=[tmp_path / "absent", damaged]).notices
    assert "not compared with damaged.parquet" in notice
    paths = [damaged, checker.run_snapshot]
    assert checker.list_findings(SOURCES | CHANGES["scale:history.bill"], snapshot_paths=paths)


@pytest.mark.parametrize(
    ("name", "sources"),
    [
        *(
            (name, FAULTS[name])
            for name in ("scale:history.bill", "vanished:events.PAYMENT", "respelt:table.region")
        ),
        ("changed:history.bill", CHANGES["changed:history.bill"]),
        ("gap:events", {"events": LOG[LOG["time"].dt.month != 9]}),
        ("thin:events", FAULTS["thin:events for two months"]),
    ],
)
def test_an_accepted_change_is_the_next_lists_reference(checker, tmp_path, name, sources):
    previous, paths = export_until(LAST_MONTH, **sources), [checker.run_snapshot]
    assert list(checker.list_findings(previous, snapshot_paths=paths)) == [name]
    path = checker.record_list(tmp_path / "list.parquet", previous, accept=[name], snapshot_paths=paths)
    assert not checker.list_findings(SOURCES | sources, snapshot_paths=[path, *paths])
    assert not checker.list_findings(SOURCES, snapshot_paths=[path, *paths])  # The export was repaired.


def test_an_acceptance_covers_no_further_change_no_passing_fault_and_no_other_model(checker, tmp_path):
    in_cents, name = FAULTS["scale:history.bill"], "scale:history.bill"
    path = checker.record_list(tmp_path / "list.parquet", export_until(LAST_MONTH, **in_cents), accept=[name])
    paths = [path, checker.run_snapshot]
    (notice,) = checker.check(SOURCES | in_cents, snapshot_paths=paths).notices
    assert notice.startswith(f"Accepted {name}, as for the previous list")
    changed_again = SOURCES | {"history": BILLS.assign(bill=BILLS["bill"] * 10_000)}
    assert list(checker.list_findings(changed_again, snapshot_paths=paths)) == [name]
    retrained = replace(checker.model, constant=0.5)
    assert list(checker.list_findings(SOURCES | in_cents, model=retrained, snapshot_paths=paths)) == [name]

    doubled = FAULTS["repeated:table"]
    checker.record_list(path, export_until(LAST_MONTH, **doubled), accept=["repeated:table"])
    assert list(checker.list_findings(SOURCES | doubled, snapshot_paths=paths)) == ["repeated:table"]


def test_a_newer_run_takes_the_place_of_an_older_list(snapshot_paths, tmp_path):
    restated = CHANGES["scale:history.bill"]
    retrained = ExtractChecker(tmp_path, export_until(LAST_MONTH, **restated), SETTINGS)
    paths = [snapshot_paths[0], retrained.run_snapshot]
    assert not retrained.list_findings(SOURCES | restated, snapshot_paths=paths)


def test_the_training_files_are_refused_only_for_a_date_beyond_their_end(checker):
    sources, options = export_until(TRAINED_UNTIL), {"training_digests": checker.digests}
    assert "vanished:events.DEBT_SETTLED" in checker.list_findings(sources, "2024-11-30")
    assert "trained on these files" in checker.check(sources, "2024-11-30", **options).notices[0]
    assert list(checker.list_findings(sources, "2025-10-31", **options)) == ["stale:history", "stale:events"]


@pytest.mark.parametrize("stored_format", ["format_1", "format_2"])
def test_no_list_is_written_until_the_finding_is_accepted(tmp_path, caplog, monkeypatch, stored_format):
    stored = shutil.copytree(Path(__file__).parents[1] / "stored" / stored_format, tmp_path / "stored")
    monkeypatch.chdir(stored)
    log = pd.read_csv("events.csv", dtype=str)
    pd.concat([log, log]).to_csv("twice.csv", index=False)
    sources = {"table": "customers.csv", "history": "bills.csv", "events": "twice.csv", "trial": True}
    (out := tmp_path / "list.csv").write_text("earlier")
    with pytest.raises(InputError, match=r"(?s)loaded twice.*--accept repeated:events"):
        score("debt", out, **sources)
    with pytest.raises(InputError, match='Did you mean "repeated:events"'):
        score("debt", out, accept=["repeated:evnets"], **sources)
    assert out.read_text() == "earlier"
    assert len(score("debt", out, accept=["repeated:events"], **sources)) == len(pd.read_csv(out))
    assert "Accepted repeated:events" in caplog.text
