"""The study that `semma init` writes."""

import numpy as np
import pandas as pd
import pytest

from semma import InputError
from semma.data.training import training_cases
from semma.scaffold.proposal import propose_study
from semma.study.loading import load_study

N = 300


@pytest.fixture
def frames():
    random = np.random.default_rng(0)
    ids, unpaid = [f"K{n:04}" for n in range(N)], random.random(N) < 0.3
    months = pd.date_range("2024-01-31", periods=8, freq="ME")
    return {
        "log": pd.DataFrame(
            {
                "event_id": range(10 * N),
                "CustomerNo": random.choice(ids, 10 * N),
                "at": months[0] + pd.to_timedelta(random.integers(0, 200 * 24, 10 * N), "h"),
                "what": random.choice(["Bill", "Paid", "Debt"], 10 * N, p=[0.5, 0.45, 0.05]),
            }
        ),
        "customers": pd.DataFrame(
            {
                "CustomerNo": ids,
                "Full name": [f"Person {n}" for n in range(N)],
                "Sex": random.choice(["F", "M"], N),
                "marital_status": random.choice(["single", "married"], N),
                "Defaulted": np.where(unpaid, "Yes", "No"),
                "written off: {EUR} #1": unpaid * random.uniform(10, 99, N),
                "paid": random.integers(0, 900, N),
            }
        ),
        "bills": pd.DataFrame(
            {
                "CustomerNo": np.repeat(ids, 8),
                "month": np.tile(months, N),
                "calls": random.integers(0, 9, 8 * N),
                "bill": random.uniform(10, 99, 8 * N).round(2),
            }
        ),
    }


def proposed(folder, frames):
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    text = propose_study([folder / f"{name}.csv" for name in frames], folder)
    assert str(folder) not in text
    assert len(text.splitlines()) < 40
    (folder / "study.yml").write_text(text, encoding="utf-8")
    return load_study(folder / "study.yml")


def test_three_files_in_any_order(tmp_path, frames):
    study = proposed(tmp_path, frames)
    assert study.table.path.endswith("customers.csv")
    assert (study.table.id, study.history.id, study.events.id) == ("CustomerNo",) * 3
    assert (study.history.time, study.events.time, study.events.event) == ("month", "at", "what")
    assert study.target == "Defaulted"
    assert set(study.ignore) == {"Sex", "marital_status", "Full name", "written off: {EUR} #1"}
    assert len(training_cases(study)) == N


def test_a_history_alone_predicts_the_next_bill(tmp_path, frames):
    study = proposed(tmp_path, {"bills": frames["bills"]})
    assert study.target.next == "bill"
    assert len(training_cases(study)) > N


def test_a_log_alone_predicts_a_rare_ending(tmp_path, frames):
    study = proposed(tmp_path, {"log": frames["log"]})
    assert (study.events.id, study.target.event) == ("CustomerNo", ["Debt"])
    assert 0 < training_cases(study).y.mean() < 0.5


def test_monthly_snapshots_are_a_table(tmp_path, frames):
    study = proposed(tmp_path, {"2026.10": frames["bills"].assign(bad=frames["bills"]["calls"] % 2)})
    assert (study.table.as_of, study.target) == ("month", "bad")


def test_a_series_is_split_by_time(tmp_path, frames):
    study = proposed(tmp_path, {"load": frames["bills"][["month", "bill"]]})
    assert (study.table.id, study.split.time, study.target) == (None, "month", "bill")


def test_a_setting_that_reading_needs_goes_into_the_study(write, tmp_path):
    path = write("city;y\nŁódź;1\nKraków;0\n".encode("cp1250"))
    with pytest.raises(InputError, match=r"Set `encoding`.* --set KEY=VALUE"):
        propose_study([path], tmp_path)
    assert "  encoding: cp1250\n" in propose_study([path], tmp_path, ["encoding=cp1250"])


@pytest.fixture
def invoices():
    random, size = np.random.default_rng(0), 1500
    issued = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 500, size), "D")
    columns = {
        "DocNumber": range(9000, 9000 + size),
        "clientid": random.integers(100, 200, size),
        "duedate": issued + pd.Timedelta(days=30),
        "Posted": issued,
        "Gross amount": random.uniform(10, 99, size).round(2),
        "ClearedOn": issued + pd.to_timedelta(random.integers(0, 45, size), "D"),
    }
    return pd.DataFrame(columns)


def test_invoices_with_their_dates_of_payment(tmp_path, invoices):
    study = proposed(tmp_path, {"AR items 2025": invoices})
    roles = study.ledgers["ar_items"].model_dump(include={"id", "time", "key", "amount", "due", "paid"})
    assert list(roles.values()) == ["clientid", "Posted", "DocNumber", "Gross amount", "duedate", "ClearedOn"]
    assert study.target.late == "ar_items"


def test_payments_in_a_file_of_their_own_and_undated_customers(tmp_path, invoices):
    receipts = invoices[["clientid", "DocNumber", "ClearedOn", "Gross amount"]]
    customers = pd.DataFrame({"clientid": range(100, 200), "region": ["N", "S"] * 50, "score": 5})
    study = proposed(tmp_path, {"r": receipts, "c": customers, "i": invoices.drop(columns="ClearedOn")})
    assert (study.ledgers["r"].settles, study.ledgers["r"].key) == ("i", "DocNumber")
    assert study.table.fixed == ["region"]
    assert 0.2 < training_cases(study).y.mean() < 0.45


def test_sales_alone_predict_who_stops_buying(tmp_path, invoices):
    sales = invoices[["Posted", "clientid"]].assign(qty=2, unit_price=invoices["Gross amount"])
    study = proposed(tmp_path, {"sales": sales})
    assert (study.ledgers["sales"].amount, study.target.none) == ("qty * unit_price", ["sales"])


def test_loans_with_a_lookup_and_a_status_that_only_the_user_can_read(tmp_path, invoices):
    loans = pd.DataFrame({"clientid": range(100, 200), "date": 250101, "branch_no": [1, 2] * 50})
    frames = {
        "branches": pd.DataFrame({"code": [1, 2, 3], "size": [5, 6, 7]}),
        "moves": invoices[["clientid", "Posted", "Gross amount"]],
        "loans": loans.assign(status=list("ABCD") * 25),
    }
    study = proposed(tmp_path, frames)
    assert (study.table.as_of, study.table.date_order, study.target) == ("date", "ymd", "status")
    assert (study.lookups["branches"].key, study.lookups["branches"].joins) == ("code", "branch_no")
    with pytest.raises(InputError, match="`event_class`"):
        training_cases(study)


def test_a_history_of_statuses(tmp_path, frames):
    statuses = frames["bills"][["CustomerNo", "month"]].assign(
        state=np.resize(["0", "C", "1", "2", "0"], 8 * N)
    )
    assert proposed(tmp_path, {"cards": statuses}).target.when == "state in ['1', '2']"


def test_no_target_is_guessed_among_several_amounts(tmp_path, frames):
    with pytest.raises(InputError, match="target"):
        proposed(tmp_path, {"a": frames["customers"].iloc[:, [0, 5, 6]]})
    assert "target:  # FILL IN" in (tmp_path / "study.yml").read_text()


def test_an_open_end_in_a_table(tmp_path, frames):
    until = np.resize(["9999-12-31", "2024-01-31", "2024-03-01"], N)
    cases = training_cases(proposed(tmp_path, {"a": frames["customers"].assign(until=until)}))
    assert cases.summary.columns.set_index("column").loc["until", "reason"] == "100 open-ended"
