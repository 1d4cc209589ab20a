"""A small simulated study with actions, from which tests make lists month after month."""

import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

import semma
from semma.demo import simulate
from semma.scoring.records import ListRecord
from studies import QUICK, run_here

STUDY = f"""
name: ladder
events: {{path: events.csv, id: customer, time: date, event: event}}
table: {{path: customers.csv, id: customer, fixed: [credit_score, plan_price, region]}}
target: {{event: DEBT, within: 60d, cleared_by: DEBT_SETTLED}}
rules: {{max_rules: 2}}
exposure: 10 * plan_price
control: 20%
actions:
  - {{name: call, cost: 2, recovery: 20%}}
  - {{name: suspension, cost: 10, recovery: 60%, after: call, rest: 6m}}
{QUICK}"""
DATES = pd.date_range(end="2025-12-31", periods=8, freq="ME").strftime("%Y-%m-%d")


@cache
def train_study(directory):
    frames = simulate(600)
    directory.mkdir()
    for name in ("customers", "events"):
        frames[name].to_csv(directory / f"{name}.csv", index=False)
    (directory / "study.yml").write_text(STUDY)
    run_here(directory / "study.yml")
    return directory


@dataclass
class Desk:
    """A copy of the trained study."""

    directory: Path

    @classmethod
    def create(cls, tmp_path_factory):
        trained = train_study(tmp_path_factory.getbasetemp() / "trained ladder")
        return cls(shutil.copytree(trained, tmp_path_factory.mktemp("desk") / "copy"))

    @property
    def reports(self):
        return self.directory / "reports"

    @property
    def out(self):
        return self.directory / "list.csv"

    @property
    def record(self):
        return ListRecord.load(self.reports)

    def score(self, month=None, **options):
        options = {"out": self.out, "as_of": None if month is None else DATES[month]} | options
        return semma.score(self.reports, **options).set_index("customer")

    def read_recorded_rows(self):
        return self.record.read_published_rows(before=pd.Timestamp("2100-01-01"))

    def edit_sources(self, edit, names=("customers", "events")):
        for name in names:
            path = self.directory / f"{name}.csv"
            edit(pd.read_csv(path, dtype=str, keep_default_na=False)).to_csv(path, index=False)

    def write_contacts(self, *rows):
        (path := self.directory / "contacts.csv").write_text("\n".join(["who,day,what", *rows]))
        return {"contacts": {"path": str(path), "id": "who", "time": "day", "action": "what"}}


def get_ids_with(listed, action):
    return set(listed.index[listed["action"] == action])
