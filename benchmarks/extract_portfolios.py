"""The portfolios of `extracts.py`. The checks' thresholds were tuned on `TUNED` alone."""

from typing import Any, NamedTuple

import pandas as pd
from public_data import DATA

from semma import read_table
from semma.demo import simulate


class Portfolio(NamedTuple):
    """`sources` has each source's frame and roles. `amount_column` is where amount faults are planted."""

    sources: dict[str, tuple[pd.DataFrame, dict[str, Any]]]
    settings: dict[str, Any]
    trained_until: str
    amount_column: str | None
    filled_at_payment: tuple[str, ...] = ()


def load_telecom():
    """Simulated: a table, monthly bills and a log."""
    frames = simulate(2000, seed=7)
    sources = {
        "table": (frames["customers"], {"id": "customer", "fixed": ["region", "plan_price", "credit_score"]}),
        "history": (frames["bills"], {"id": "customer", "time": "month"}),
        "events": (frames["events"], {"id": "customer", "time": "date", "event": "event"}),
    }
    target = {"event": "DEBT", "within": "30d", "cleared_by": "DEBT_SETTLED"}
    settings = {"target": target, "look_back": "3m", "observe": {"every": "1m"}}
    return Portfolio(sources, settings, "2025-07-31", "bill")


def load_retail():
    """A shop's sales, with a Christmas season that training never saw."""
    frame = read_table(DATA / "ledgers/online_retail.csv.gz", id="CustomerID").dropna(subset="CustomerID")
    frame = frame[["CustomerID", "InvoiceDate", "Quantity", "UnitPrice", "Country"]]
    roles = {"id": "CustomerID", "time": "InvoiceDate", "amount": "Quantity * UnitPrice"}
    settings = {"target": {"none": "sales", "within": "30d"}, "look_back": "2m", "observe": {"every": "1m"}}
    return Portfolio({"sales": (frame, roles)}, settings, "2011-06-30", "UnitPrice")


def load_receivables():
    frame = read_table(DATA / "ledgers/receivables.csv.gz", id="customerID")
    roles = {"id": "customerID", "time": "InvoiceDate", "key": "invoiceNumber", "amount": "InvoiceAmount"}
    roles |= {"due": "DueDate", "paid": "SettledDate"}
    settings, later_columns = {"target": {"late": "invoices"}}, ("DaysLate", "DaysToSettle")
    return Portfolio({"invoices": (frame, roles)}, settings, "2012-12-31", "InvoiceAmount", later_columns)


def load_berka():
    """A growing bank's transactions, with their kinds as events."""
    path = DATA / "ledgers/berka_trans.csv.gz"
    frame = read_table(path, id="account_id", date_order="ymd", types={"date": "date"})
    frame = frame[["account_id", "date", "amount", "balance", "k_symbol"]]
    roles = {"id": "account_id", "time": "date", "amount": "amount", "event": "k_symbol"}
    target = {"none": "transactions", "within": "14d"}
    settings = {"target": target, "look_back": "6m", "observe": {"every": "3m"}}
    return Portfolio({"transactions": (frame, roles)}, settings, "1996-06-30", "amount")


def load_demo_invoices():
    """Simulated: invoices that a second ledger settles."""
    frames = simulate(2400, seed=11)
    roles = {"id": "customer", "key": "invoice"}
    sources = {
        "table": (frames["customers"], {"id": "customer", "fixed": ["contract", "credit_score"]}),
        "invoices": (frames["invoices"], roles | {"time": "issued", "amount": "total", "due": "due"}),
        "payments": (frames["payments"], roles | {"time": "date", "amount": "amount", "settles": "invoices"}),
    }
    return Portfolio(sources, {"target": {"late": "invoices", "by": "3d"}}, "2025-07-31", "total")


def load_highradius():
    frame = pd.read_csv(DATA / "invoices/highradius.csv.gz", parse_dates=["issued", "due", "paid"])
    roles = {"id": "customer", "time": "issued", "key": "invoice", "amount": "amount", "due": "due"}
    roles |= {"paid": "paid", "known": ["company", "terms_code"]}
    return Portfolio({"invoices": (frame, roles)}, {"target": {"late": "invoices"}}, "2019-09-30", "amount")


def load_taiwan_bills():
    frame = pd.read_csv(DATA / "tables/taiwan_bills.csv.gz", parse_dates=["month"]).query("ID <= 8000")
    settings = {"target": {"when": "months_late >= 2", "within": "1m"}, "look_back": "2m"}
    return Portfolio({"history": (frame, {"id": "ID", "time": "month"})}, settings, "2005-07-31", "bill")


def load_card_status():
    """A history of one text column. Its month numbers are given nominal dates."""
    frame = pd.read_csv(DATA / "ledgers/card_status.csv.gz", dtype={"STATUS": str}).query("ID % 8 == 0")
    frame["month"] = convert_to_month_ends(frame.pop("MONTHS_BALANCE"), "2019-12")
    target = {"when": "STATUS in ['1', '2', '3', '4', '5']", "within": "3m"}
    settings = {"target": target, "look_back": "6m", "observe": {"every": "3m"}}
    return Portfolio({"history": (frame, {"id": "ID", "time": "month"})}, settings, "2018-12-31", None)


def load_mortgage():
    """A panel of loans, after the crisis of 2008. Its period numbers are given nominal months."""
    frame = pd.read_csv(DATA / "ledgers/mortgage.csv.gz")
    frame["month"] = convert_to_month_ends(frame["time"], "2000-01")
    columns = ["balance_time", "LTV_time", "interest_rate_time", "FICO_orig_time", "default_time"]
    roles = {"id": "id", "time": "month", "repeats": "last"}  # The file repeats some loans' periods.
    sources = {"history": (frame[["id", "month", *columns]], roles)}
    settings = {"target": {"when": "default_time == 1", "within": "1m"}, "look_back": "4m"}
    return Portfolio(sources, settings, "2004-01-31", "balance_time")


def load_superlender():
    """A fast-growing lender. The file holds only repaid loans, so it is complete only until June."""
    dates = ["approveddate", "firstduedate", "firstrepaiddate"]
    frame = pd.read_csv(DATA / "ledgers/superlender_prevloans.csv.gz", parse_dates=dates)
    frame = frame[["customerid", "systemloanid", "loannumber", "totaldue", "termdays", *dates]]
    frame = frame[frame["approveddate"] < "2017-07-01"]
    roles = {"id": "customerid", "time": "approveddate", "key": "systemloanid", "amount": "totaldue"}
    roles |= {"due": "firstduedate", "paid": "firstrepaiddate", "known": ["loannumber", "termdays"]}
    return Portfolio({"loans": (frame, roles)}, {"target": {"late": "loans"}}, "2017-02-28", "totaldue")


def load_traffic_fines():
    """A log in which each fine is a customer. No fine is created after the last date that is kept."""
    frame = pd.read_csv(DATA / "events/traffic_fines.events.csv.gz", parse_dates=["time"])
    frame = frame[frame["time"] <= frame["time"][frame["activity"] == "Create Fine"].max()]
    roles = {"id": "case_id", "time": "time", "event": "activity"}
    target = {"event": "Payment", "within": "30d"}
    settings = {"target": target, "look_back": "4m", "observe": {"every": "1m"}}
    return Portfolio({"events": (frame, roles)}, settings, "2007-12-31", None)


def load_xero():
    """Simulated: an accounting package's invoices in three currencies, without the void ones."""
    frame = pd.read_csv(DATA / "erp/xero.csv.gz", parse_dates=["InvoiceDate", "DueDate", "FullyPaidOnDate"])
    frame = frame[frame["Status"] != "VOIDED"].drop(columns=["Status", "AmountDue"])
    roles = {"id": "ContactName", "time": "InvoiceDate", "key": "InvoiceNumber", "amount": "Total"}
    roles |= {"due": "DueDate", "paid": "FullyPaidOnDate"}
    return Portfolio({"invoices": (frame, roles)}, {"target": {"late": "invoices"}}, "2024-12-31", "Total")


def convert_to_month_ends(month_numbers, origin):
    months = pd.Period(origin, "M").ordinal + month_numbers.to_numpy()
    return pd.PeriodIndex.from_ordinals(months, freq="M").to_timestamp(how="end").normalize()


TUNED = {"telecom": load_telecom, "receivables": load_receivables, "retail": load_retail, "berka": load_berka}
HELD_OUT = {
    "demo_invoices": load_demo_invoices,
    "highradius": load_highradius,
    "taiwan_bills": load_taiwan_bills,
    "card_status": load_card_status,
    "mortgage": load_mortgage,
    "superlender": load_superlender,
    "traffic_fines": load_traffic_fines,
    "xero": load_xero,
}
