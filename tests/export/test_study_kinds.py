"""Each kind of target and of observation, exported to DuckDB and PostgreSQL. All data is simulated."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import semma
from export_runs import INVOICE_ROLES, PAYMENT_ROLES, simulate_ledgers, train_run
from portfolios import events, history, table
from semma.runs.directory import find_run
from warehouses import assert_same_as_scoring

pytestmark = pytest.mark.slow

STORED_LISTS = sorted(Path(__file__).parents[1].glob("stored/format_*/*.scored.csv"))
INVOICES, PAYMENTS = simulate_ledgers()
LEDGERS = {"invoices": (INVOICES, INVOICE_ROLES), "payments": (PAYMENTS, PAYMENT_ROLES)}
WITH_PAID = INVOICES.merge(PAYMENTS[["invoice", "time"]].rename(columns={"time": "paid"}), "left")
STATUSES = history().assign(status=np.random.default_rng(0).choice(["ok", "Held", "éteint"], 1440))
TWICE = pd.concat([STATUSES, STATUSES.assign(bill=7, status="Held")[::3]])
OUTLIER = pd.DataFrame({"id": ["c1"], "time": [pd.Timestamp("2025-06-01")], "event": ["CALL"]})
STEPS = history().assign(month=lambda rows: rows["month"].dt.month)
VERSIONS = pd.concat(
    [table(seed=seed).assign(seen=day) for seed, day in enumerate(["2024-06-15", "2024-11-15"])]
)
REGIONS = pd.DataFrame({"region": ["north", "south", "south"], "rate": [0.5, 1.5, 1.5]})
EVERY = {"observe": {"every": "3m"}}

STUDIES = {
    "class, with a lookup": {
        "table": table(),
        "lookups": {"regions": (REGIONS, {"key": "region", "fixed": "all"})},
        "derive": {"older": "age ** 0.5 // 2 if region in ['north'] else log(age % 7)"},
    },
    "amount, with a repeated id": {
        "table": table().replace({"c1": "c0"}).assign(spend=np.arange(120) % 17),
        "target": "spend",
    },
    "expression, with a history": {"table": table(), "history": STATUSES, "target": "bad == 1"},
    "dated table": {"table": (VERSIONS, {"as_of": "seen"}), "events": events()},
    "after the first record": {"table": table(), "events": events(), "observe": {"after": "3m"}},
    "next": {"history": STATUSES, "target": {"next": "bill"}, **EVERY},
    "next, with repeats": {
        "history": (TWICE, {"repeats": {"bill": "sum", "late": "last"}}),
        "target": {"next": "bill"},
        **EVERY,
    },
    "when, by positions": {"history": STEPS, "target": {"when": "late > 1", "within": "2"}},
    "rolls in a history": {"history": history(), "target": {"rolls": "late", "within": "1m"}},
    "event, with an outlier date": {
        "events": pd.concat([events(), OUTLIER]),
        "target": {"event": "DEBT", "within": "60d", "cleared_by": "PAY"},
        **EVERY,
    },
    "none": {"events": events(), "target": {"none": "PAY", "after": "REMIND", "within": "60d"}},
    "late": {"ledgers": LEDGERS, "target": {"late": "invoices"}},
    "days_to_pay, with paid": {
        "ledgers": {"invoices": (WITH_PAID, INVOICE_ROLES | {"paid": "paid"})},
        "target": {"days_to_pay": "invoices"},
    },
    "overdue, with no keys": {
        "ledgers": {
            "invoices": LEDGERS["invoices"],
            "payments": (PAYMENTS.drop(columns="invoice"), {"amount": "amount"}),
        },
        "target": {"overdue": "invoices", "within": "60d"},
        **EVERY,
    },
    "rolls in a ledger": {"ledgers": LEDGERS, "target": {"rolls": "invoices", "within": "30d"}},
}


@pytest.fixture(scope="module", params=STUDIES)
def run(request, tmp_path_factory):
    return train_run(tmp_path_factory.mktemp("study"), **STUDIES[request.param])


def test_the_query_gives_the_list(run, warehouse):
    # In this collation, "éteint" sorts before "Held", and by its bytes after it.
    warehouse.load_sources(
        run, {"status": 'TEXT COLLATE "und-x-icu"'} if warehouse.dialect == "postgres" else {}
    )
    assert_same_as_scoring(run, warehouse)


@pytest.mark.parametrize("path", STORED_LISTS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_exports_the_list_that_it_gave(path, warehouse, tmp_path):
    name = path.name.removesuffix(".scored.csv")
    run = find_run(shutil.copytree(path.parent, tmp_path / "copy") / name)
    warehouse.load_sources(run)
    as_of = "2025-12-31" if name == "ladder" else None
    actual = warehouse.query(semma.export_run(run, warehouse.dialect, as_of=as_of))
    both = pd.read_csv(path).merge(actual, "outer", list(actual.columns.drop("prediction")), validate="1:1")
    np.testing.assert_allclose(
        both["prediction_y"], both["prediction_x"], rtol=1e-5, atol=1e-5, equal_nan=False
    )


@pytest.mark.parametrize(
    ("name", "message"), [("format_2/late", "has `due`"), ("format_1/bill", "cannot sum in order")]
)
def test_what_spark_cannot_run_is_refused(name, message):
    with pytest.raises(semma.InputError, match=message):
        semma.export_run(Path(__file__).parents[1] / "stored" / name, "spark")


def test_codes_placeholders_and_column_types_together(tmp_path, warehouse):
    random = np.random.default_rng(0)
    customers = pd.DataFrame({
        "id": np.arange(120) + 10_000_000,
        "utilisation": random.choice([0.15, 0.35, 0.55, -999], 120),
        "autopay": random.random(120) < 0.5,
        "paperless": random.choice(["Yes", "No"], 120),
        "region": random.choice([" north", "north", "No data", "south "], 120),
        "ends": random.choice(["2025-03-01", "2026-01-01", "9999-12-31"], 120),
    })  # fmt: skip
    invoices = INVOICES.assign(due=(INVOICES["due"] - pd.Timestamp("1960-01-01")).dt.days)
    payments = PAYMENTS.assign(time=PAYMENTS["time"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    run = train_run(
        tmp_path,
        table=(customers, {"missing": ["-999", "no data"]}),
        ledgers={
            "invoices": (invoices, INVOICE_ROLES | {"types": {"due": "sas_date"}}),
            "payments": (payments, PAYMENT_ROLES),
        },
        target={"late": "invoices"},
        models={"regression": {}, "boosting": {"trees": 10}},
        champion="mean",
    )
    column_types = {
        **dict.fromkeys(["utilisation", "total"], "REAL"),
        **dict.fromkeys(["payments.invoice", "payments.id"], "DOUBLE PRECISION"),
        **{"amount": "DECIMAL(9, 2)", "paperless": "BOOLEAN", "ends": "DATE", "time": "TIMESTAMPTZ"},
    }
    warehouse.load({"table": customers, "invoices": invoices, "payments": payments}, column_types)
    assert_same_as_scoring(run, warehouse)


@pytest.mark.parametrize("warehouse", ["postgres"], indirect=True)
def test_more_features_than_postgresql_takes_in_one_select(tmp_path, warehouse):
    random = np.random.default_rng(0)
    amounts = pd.DataFrame(random.integers(0, 99, (720, 160))).add_prefix("amount ")
    rows = pd.concat([history(60), amounts], axis="columns")
    run = train_run(tmp_path, table=table(60, rate=0.5).assign(region=["v_1", "o'v_2"] * 30), history=rows)
    warehouse.load_sources(run)
    text = semma.export_run(run, "postgres")
    assert "inputs_4" in text
    actual, expected = (
        rows.set_index("id")["prediction"] for rows in (warehouse.query(text), semma.score(run))
    )
    assert expected.nunique() > 5
    assert actual.to_dict() == pytest.approx(expected.to_dict(), rel=1e-9)
