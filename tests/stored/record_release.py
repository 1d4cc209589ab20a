"""Adds finished runs of a release to `releases`. All data is simulated.

Usage: PYTHONPATH=<checkout of the release>/lib python tests/stored/record_release.py

It uses only names that every release has. Reports and notebooks are deleted, to keep the fixtures small.
"""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import semma

SMALL_POOL = "folds: 2\nmodels: [regression, tree]\nchampion: regression\n"
STUDIES = {
    "debt": """
name: debt
history: {path: bills.csv, id: customer, time: month}
events: {path: events.csv, id: customer, time: date, event: event}
target: {event: DEBT, within: 30d, cleared_by: SETTLED}
observe: {dates: [2025-04-30, 2025-05-31, 2025-06-30]}
look_back: 3m
rules: {max_rules: 2}
""",
    "leak": """
name: leak
table: {path: customers.csv, id: customer}
target: defaulted
""",
}


def write_sources(customer_count=60):
    random = np.random.default_rng(0)
    customers = pd.DataFrame({"customer": [f"C{index:03d}" for index in range(customer_count)]})
    bills = customers.merge(pd.DataFrame({"month": pd.date_range("2025-01", periods=8, freq="ME")}), "cross")
    bills["bill"] = random.gamma(4, 10, len(bills)).round(2)
    bills.to_csv("bills.csv", index=False)
    debts = bills[bills["bill"] > random.normal(55, 10, len(bills))]
    events = [
        rows[["customer"]].assign(date=rows["month"] + pd.Timedelta(days=delay), event=event)
        for rows, delay, event in [(bills, -20, "INVOICE"), (debts, 10, "DEBT"), (debts, 15, "SETTLED")]
    ]
    pd.concat(events).to_csv("events.csv", index=False)
    income = random.normal(50, 10, 2 * customer_count).round()
    defaulted = income < random.normal(46, 10, len(income))
    columns = {"income": income, "written_off": 100 * defaulted, "defaulted": defaulted.astype(int)}
    pd.DataFrame(columns).rename_axis("customer").to_csv("customers.csv")


if __name__ == "__main__":
    output_directory = Path(__file__).resolve().parent / "releases" / semma.__version__
    with TemporaryDirectory() as data_directory:
        os.chdir(data_directory)
        write_sources()
        for name, text in STUDIES.items():
            Path(f"{name}.yml").write_text(text.lstrip() + SMALL_POOL, encoding="utf-8")
            semma.run_study(f"{name}.yml", "reports")
            (summary_path,) = Path("reports", name).glob("*/summary.json")
            unused = shutil.ignore_patterns("*.html", "*.ipynb", "*.log", "*.csv", "notebooks", "tables")
            shutil.copytree(summary_path.parent, output_directory / name, ignore=unused)
        os.chdir(output_directory)
        for path in [*output_directory.rglob("*.json"), *output_directory.rglob("*.yml")]:
            path.write_bytes(path.read_bytes().replace(f"{data_directory}/".encode(), b""))
