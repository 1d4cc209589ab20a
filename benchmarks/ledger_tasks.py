"""The public ledger tasks, each as a study of the raw files, and the rule that picks its test cases."""

from dataclasses import replace

import numpy as np
import pandas as pd
from public_data import DATA

from semma.data.training import build_inputs, label, observe, read_sources, split
from semma.study.schema import Study

FOLDER = DATA / "ledgers"


def source(name, **settings):
    return {"path": str(FOLDER / f"{name}.csv.gz"), **settings}


def every_fifth_row(observations):
    return observations["row_no"] % 5 == 0


def since(moment):
    return lambda observations: observations["as_of"] >= moment


def cases_of(name):
    """A task's cases, with the reference's test cases in place of the study's, and none left between."""
    study = Study.model_validate({"name": name, **STUDIES[name]})
    labelled = label(observe(read_sources(study), study))
    parted = split(labelled)
    role = np.where(TESTS[name](parted.observations), "test", "train")
    return build_inputs(replace(parted, observations=parted.observations.assign(role=role)))


STUDIES = {
    "superlender": {
        "table": source("superlender_loans", id="customerid", as_of="approveddate"),
        "ledgers": {
            "loans": source(
                "superlender_prevloans",
                id="customerid",
                time="approveddate",
                amount="loanamount",
                due="firstduedate",
                paid="firstrepaiddate",
            )
        },
        "target": "good_bad_flag",
        "split": {"group": "customerid"},
    },
    "berka": {
        "table": source("berka_loan", id="account_id", as_of="date", date_order="ymd"),
        "ledgers": {
            "transactions": source(
                "berka_trans", id="account_id", time="date", amount="amount", date_order="ymd"
            )
        },
        "target": "status",
        "event_class": ["B", "D"],
        "split": {"group": "account_id"},
    },
    "receivables": {
        "ledgers": {
            "invoices": source(
                "receivables",
                id="customerID",
                time="InvoiceDate",
                key="invoiceNumber",
                amount="InvoiceAmount",
                due="DueDate",
                paid="SettledDate",
            )
        },
        "target": {"late": "invoices"},
    },
    "retail": {
        "ledgers": {
            "sales": source(
                "online_retail", id="CustomerID", time="InvoiceDate", amount="Quantity * UnitPrice"
            )
        },
        "target": {"none": "sales", "within": "60d"},
        "observe": ["2011-04-01", "2011-06-01", "2011-08-01", "2011-10-01"],
    },
    "card_status": {
        "history": source("card_status", id="ID", time="MONTHS_BALANCE"),
        "target": {"when": "STATUS in ['1', '2', '3', '4', '5']", "within": 3},
        "observe": [-24, -18, -12, -6],
    },
}

TESTS = {
    "superlender": every_fifth_row,
    "berka": every_fifth_row,
    "receivables": since(pd.Timestamp("2013-06-01").value // 1000),
    "retail": since(pd.Timestamp("2011-10-01").value // 1000),
    "card_status": since(-6 * 10**6),
}
