"""Drift warnings from whole runs on simulated data: none for a sound list, and a real shift is named."""

import numpy as np
import pandas as pd
import pytest

import semma
from semma.demo import simulate
from studies import QUICK, customers, run_here, write_study

pytestmark = pytest.mark.slow


def get_drift_check(run, **options):
    (check,) = semma.score(run, settings={"checks.max_drift": 0.25}, **options).attrs["checks"]
    return check


def test_only_a_leading_input_fails_the_check_whatever_its_name(tmp_path):
    frame = customers().assign(days_since_signup=lambda rows: (600 + 120 * rows.pop("load")).round())
    frame = frame.drop(columns="load", errors="ignore")
    run, _ = run_here(write_study(tmp_path, frame, "target: late\nignore: [spend]\n"))
    for column, shift, is_expected_to_pass in [("noise", 2, True), ("days_since_signup", 200, False)]:
        frame.assign(**{column: frame[column] + shift}).to_csv(tmp_path / "next.csv", index=False)
        check = get_drift_check(run, table=tmp_path / "next.csv")
        assert check["passed"] == is_expected_to_pass
    assert '"days_since_signup"' in check["message"]


def test_the_day_of_the_month_is_no_drift(tmp_path):
    """Those who pay by direct debit do so at the month's end, on which all training cases are observed."""
    log = simulate(900)["events"]
    is_debit = log["event"] == "AUTOPAY"
    log["date"] = log["date"].mask(is_debit, log["date"] + pd.offsets.MonthEnd(0))
    log[log["date"] <= "2025-09-30"].to_csv(tmp_path / "events.csv", index=False)
    (tmp_path / "study.yml").write_text(
        "name: debit\nevents: {path: events.csv, id: customer, time: date, event: event}\nlook_back: 3m\n"
        f"target: {{event: DEBT, within: 30d, cleared_by: DEBT_SETTLED}}\nrules: {{max_rules: 2}}\n{QUICK}"
    )
    run, shown = run_here(tmp_path / "study.yml")
    assert "The data has changed since training" not in shown
    log.to_csv(tmp_path / "today.csv", index=False)
    for as_of in ("2025-11-03", "2025-11-17", "2025-12-26"):
        assert get_drift_check(run, events=tmp_path / "today.csv", as_of=as_of)["passed"]
    reminded = log["customer"][(log["event"] == "REMINDER") & (log["date"] > "2025-10-01")]
    log[log["customer"].isin(reminded)].to_csv(tmp_path / "today.csv", index=False)
    assert "REMINDER" in get_drift_check(run, events=tmp_path / "today.csv")["message"]


def test_open_invoices_are_no_drift_though_slow_payers_have_more_of_them(tmp_path):
    random = np.random.default_rng(0)
    owners = random.integers(0, 400, 6000)
    issued = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 600, 6000), "D")
    paid = issued + pd.to_timedelta(
        (random.lognormal(0, 0.5, 6000) * np.where(owners < 120, 50, 8)).round(), "D"
    )
    invoices = pd.DataFrame({"id": owners, "no": range(6000), "issued": issued})
    invoices["due"], invoices["paid"] = issued + pd.Timedelta(days=21), paid.where(paid <= issued.max())
    invoices.to_csv(tmp_path / "invoices.csv", index=False)
    (tmp_path / "study.yml").write_text(
        "name: open\nledgers: {invoices: {path: invoices.csv, id: id, time: issued, key: 'no', due: due, "
        f"paid: paid}}}}\ntarget: {{late: invoices}}\nlook_back: 6m\nrules: {{max_rules: 2}}\n{QUICK}"
    )
    run, _ = run_here(tmp_path / "study.yml")
    assert (semma.score(run)["id"].astype(int) < 120).mean() > 0.6
    assert get_drift_check(run)["passed"]
