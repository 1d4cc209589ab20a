"""The checks on extracts, for simulated ledgers."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import semma
from extract_checker import ExtractChecker
from portfolios import make_study, table
from semma.data.sources.extracts import Extract
from semma.data.sources.retention import measure_retention
from semma.data.streaming import scoring_batches

TRAINED_UNTIL, LAST_MONTH, TODAY = pd.to_datetime(["2025-03-31", "2025-11-30", "2025-12-31"])
ROLES = {"key": "no", "amount": "total", "due": "due", "paid": "paid"}
CUSTOMERS = table(200)
REGIONS = pd.DataFrame({"region": ["north", "south"], "rate": [1, 2]})


def simulate_invoices(row_count=7000):
    """The amounts' quartiles are 60-fold apart, and 8% of the invoices are never paid."""
    random = np.random.default_rng(0)
    owners = random.integers(0, 200, row_count)
    issued = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 731, row_count), "D")
    total = np.exp(5 + random.normal(0, 2.2, 200)[owners] + random.normal(0, 2.1, row_count)).round(2) + 0.01
    paid = issued + pd.to_timedelta(random.integers(0, 40, row_count), "D")
    columns = {
        "id": CUSTOMERS["id"].to_numpy()[owners],
        "time": issued,
        "no": range(row_count),
        "total": total,
    }
    due, paid = issued + pd.Timedelta(days=21), paid.where(random.random(row_count) > 0.08)
    return pd.DataFrame(columns | {"due": due, "paid": paid})


INVOICES = simulate_invoices()


def export_until(day, invoices=INVOICES, regions=REGIONS, customers=CUSTOMERS):
    invoices = invoices[(invoices["time"] <= day) & invoices["id"].isin(customers["id"])]
    ledger = invoices.assign(paid=invoices["paid"].where(invoices["paid"] <= day)), ROLES
    lookups = {"regions": (regions, {"key": "region", "fixed": "all"})}
    return {"table": customers, "ledgers": {"invoices": ledger}, "lookups": lookups}


def keep_open_and_recently_paid(day, days):
    return INVOICES[~(INVOICES["paid"] <= day - pd.Timedelta(days=days))]


@pytest.fixture(scope="module")
def checker(tmp_path_factory):
    settings = {"target": {"late": "invoices"}}
    return ExtractChecker(tmp_path_factory.mktemp("ledger"), export_until(TRAINED_UNTIL), settings)


@pytest.fixture(scope="module")
def snapshot_paths(checker):
    return [
        checker.record_list(checker.directory / "list.parquet", export_until(LAST_MONTH)),
        checker.run_snapshot,
    ]


IS_DECEMBER = INVOICES["time"] > LAST_MONTH
FAULTS = {
    "stale:invoices.paid": {
        "invoices": INVOICES.assign(paid=INVOICES["paid"].where(INVOICES["paid"] < "2025-12-05"))
    },
    "short:invoices": {"invoices": keep_open_and_recently_paid(TODAY, 30)},
    "thin:invoices": {"invoices": INVOICES[~IS_DECEMBER | INVOICES["id"].isin(CUSTOMERS["id"][::2])]},
    "scale:invoices.total": {"invoices": INVOICES.assign(total=INVOICES["total"] * 100)},
    "scale:invoices.total lately": {
        "invoices": INVOICES.assign(total=INVOICES["total"] * np.where(IS_DECEMBER, 100, 1))
    },
    "unmatched:regions": {"regions": REGIONS.assign(region=["N", "S"])},
}


@pytest.mark.parametrize("has_snapshots", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named_and_no_other(checker, snapshot_paths, fault, has_snapshots):
    sources = export_until(TODAY, **FAULTS[fault])
    assert list(checker.list_findings(sources, snapshot_paths=snapshot_paths * has_snapshots)) == [
        fault.split()[0]
    ]


def test_invoices_that_were_paid_must_not_be_open_again(checker, snapshot_paths):
    reopened = INVOICES.assign(paid=INVOICES["paid"].mask(INVOICES["time"] < "2025-03"))
    findings = checker.list_findings(export_until(TODAY, reopened), snapshot_paths=snapshot_paths)
    assert list(findings) == ["empty:invoices.paid"]


@pytest.mark.parametrize(
    ("is_reopened", "expected"),
    [
        (INVOICES["paid"].between("2025-06-01", "2025-06-30"), ["empty:invoices.paid"]),
        (INVOICES["id"].isin(CUSTOMERS["id"][::8]), ["empty:invoices.paid"]),
        (INVOICES["no"] % 50 == 0, []),
    ],
    ids=["one month", "one customer in eight", "a few payments bounce"],
)
def test_a_part_of_the_payments_must_not_be_lost(checker, snapshot_paths, is_reopened, expected):
    sources = export_until(TODAY, INVOICES.assign(paid=INVOICES["paid"].mask(is_reopened)))
    assert list(checker.list_findings(sources, snapshot_paths=snapshot_paths)) == expected


def test_a_quiet_season_of_payments_is_not_stale(checker, snapshot_paths):
    is_delayed = (INVOICES["paid"] > "2025-12-12") & (INVOICES["no"] % 8 > 0)
    sources = export_until(TODAY, INVOICES.assign(paid=INVOICES["paid"].mask(is_delayed)))
    assert not checker.list_findings(sources, snapshot_paths=snapshot_paths)


def test_later_payments_an_older_export_and_the_largest_customers_pass(checker, snapshot_paths):
    sizes = INVOICES.groupby("id")["total"].median()
    largest = CUSTOMERS[CUSTOMERS["id"].map(sizes) > sizes.median()]
    for sources in (export_until(TODAY), export_until(TRAINED_UNTIL), export_until(TODAY, customers=largest)):
        assert not checker.list_findings(sources, snapshot_paths=snapshot_paths)


def test_a_rolling_window_that_keeps_open_items_and_is_shorter_than_the_look_back_passes(tmp_path):
    def export_window(day):
        return export_until(day, keep_open_and_recently_paid(day, 180))

    checker = ExtractChecker(tmp_path, export_window(TRAINED_UNTIL), {"target": {"late": "invoices"}})
    paths = [checker.run_snapshot]
    for day in (TRAINED_UNTIL + pd.Timedelta(days=30), LAST_MONTH, TODAY):
        assert not checker.list_findings(export_window(day), snapshot_paths=paths)
        paths.insert(0, checker.record_list(tmp_path / f"{day:%m}.parquet", export_window(day)))


def test_lines_that_differ_only_in_a_column_that_scoring_does_not_read_are_no_duplicates(tmp_path):
    sales = INVOICES[["id", "time", "total"]].loc[np.repeat(INVOICES.index, 3)]
    sales = sales.assign(product=[f"P{number}" for number in range(len(sales))])
    settings = {"target": {"none": "sales", "within": "30d"}, "look_back": "2m", "observe": {"every": "3m"}}
    sources = {"ledgers": {"sales": (sales, {"amount": "total"})}}
    checker = ExtractChecker(tmp_path, sources, settings)
    assert not checker.list_findings(sources, "2025-10-01")
    doubled = {"ledgers": {"sales": (pd.concat([sales, sales]), {"amount": "total"})}}
    assert list(checker.list_findings(doubled, snapshot_paths=[checker.run_snapshot])) == ["repeated:sales"]


def test_retention_matches_a_count_by_customer(checker, tmp_path):
    study = make_study(tmp_path, **export_until(TODAY), **checker.settings)
    spec = checker.model.recipe
    last = measure_retention(Extract(scoring_batches(spec, study).sources, spec, "invoices", []))[0]
    customer_counts, active_counts = np.zeros(7), np.zeros(7)
    for _, times in INVOICES.groupby("id")["time"]:
        months = set(times[times.dt.year == 2025].dt.month)
        stratum = len(months & set(range(6, 12)))
        customer_counts[stratum] += 1
        active_counts[stratum] += 12 in months
    assert last.customer_counts.tolist() == customer_counts[1:].tolist()
    assert last.active_counts.tolist() == active_counts[1:].tolist()
    assert last.expected_count == pytest.approx(200 * (1 - np.exp(-7000 / 200 / 24)), rel=0.05)


def test_a_stored_model_of_format_2_refuses_an_extract_of_open_items(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored" / "format_2", tmp_path / "stored"))
    payments = pd.read_csv("payments.csv")
    recent = payments[payments["date"] > "2025-12-01"]
    recent.to_csv("recent.csv", index=False)
    with pytest.raises(semma.InputError, match="short:payments"):
        semma.score("late", ledgers={"invoices": "invoices.csv", "payments": "recent.csv"})


@pytest.mark.slow
def test_a_history_of_200_columns_is_trained_and_checked(tmp_path):
    random = np.random.default_rng(0)
    history = pd.DataFrame(random.normal(100, 20, (2400, 200)).round(2)).add_prefix("x")
    history["id"], history["late"] = np.repeat(np.arange(200), 12), (random.random(2400) < 0.2).astype(int)
    history["month"] = np.tile(pd.date_range("2024-01-31", periods=12, freq="ME"), 200)
    settings = {"target": {"when": "late == 1", "within": "1m"}, "look_back": "1m"}
    checker = ExtractChecker(tmp_path, {"history": (history, {"known": "all"})}, settings)
    in_cents = {"history": (history.assign(x199=history["x199"] * 100), {"known": "all"})}
    assert list(checker.list_findings(in_cents, snapshot_paths=[checker.run_snapshot])) == [
        "scale:history.x199"
    ]
