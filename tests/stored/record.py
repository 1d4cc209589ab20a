"""Adds fixtures in the current model format: `python tests/stored/record.py`. All data is simulated.

Run it once for each new format. Existing files are never overwritten, as released fixtures must not change.
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import semma
from semma.demo import write_demo
from semma.model.store import MODEL_FORMAT
from semma.runs.approval import approve_run
from semma.runs.manifest import Manifest

SMALL_POOL = """
folds: 2
models:
  regression: {}
  tree: {}
  forest: {trees: 4}
  boosting: {trees: 12}
  small network: {}
"""
AMOUNT_STUDY = """
name: bill
table: {path: customers.csv, id: customer, fixed: [region, contract, plan, plan_price]}
history: {path: bills.csv, id: customer, time: month}
target: {next: bill}
observe: {dates: [2025-09-30, 2025-10-31]}
look_back: 4m
criterion: mae
ignore: [name, email]
limits: {alert_rate: 0.05}
champion: NMF
"""
INVOICE_STUDY = """
name: NAME
ledgers:
  invoices: {path: invoices.csv, id: customer, time: issued, key: invoice, amount: total, due: due}
  payments: {path: payments.csv, id: customer, time: date, key: invoice, amount: amount}
"""
LADDER_STUDY = """
name: ladder
table: {path: customers.csv, id: customer, fixed: [credit_score, plan_price]}
events: {path: events.csv, id: customer, time: date, event: event}
target: {event: DEBT, within: 60d, cleared_by: DEBT_SETTLED}
rules: {max_rules: 2}
exposure: 30 * plan_price
control: 20%
actions:
  - {name: call, cost: 2, recovery: 20%, capacity: 8}
  - {name: suspension, cost: 10, recovery: 60%, after: call, rest: 6m}
folds: 2
models: [regression, tree]
"""
# The number of customers whose rows are kept.
CUSTOMER_COUNTS = {"customers": 20, "bills": 20, "events": 20, "invoices": 60, "payments": 60}


def copy_first_customers(source, destination, customer_count):
    header, *lines = source.read_text(encoding="utf-8").splitlines(keepends=True)
    column = header.rstrip().split(",").index("customer")
    kept = [line for line in lines if int(line.split(",")[column][1:]) <= customer_count]
    destination.write_text("".join([header, *kept]), encoding="utf-8")


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def record_runs(directory, data_directory):
    """One run for each kind of target, without its study directory, and the list that it gives."""
    studies = {
        "debt": (data_directory / "study.yml").read_text(encoding="utf-8"),
        "bill": AMOUNT_STUDY,
        "late": INVOICE_STUDY.replace("NAME", "late") + "target: {late: invoices, by: 3d}\n",
        "days_to_pay": INVOICE_STUDY.replace("NAME", "days_to_pay") + "target: {days_to_pay: invoices}\n",
    }
    for name, count in CUSTOMER_COUNTS.items():
        copy_first_customers(data_directory / f"{name}.csv", directory / f"{name}.csv", count)
    for name, text in studies.items():
        for parent in (data_directory, directory):
            (parent / f"{name}.yml").write_text((text + SMALL_POOL).lstrip(), encoding="utf-8")
        run = semma.run_study(data_directory / f"{name}.yml", data_directory)
        shutil.copytree(run.model, directory / name / "model")
        shutil.copy(run.path / "summary.json", directory / name)
        update_json(directory / name / "model" / "study.json", places=[f"../../{name}.yml"])
        semma.score(directory / name, directory / f"{name}.scored.csv", trial=True)


def record_study(directory, data_directory):
    """A study directory with an approval and two lists, one of which replaced another, and the next list."""
    for parent in (data_directory, directory):
        (parent / "ladder.yml").write_text(LADDER_STUDY.lstrip(), encoding="utf-8")
    run = semma.run_study(data_directory / "ladder.yml", directory)
    update_json(run.model / "study.json", places=["../../../ladder.yml"])
    approve_run(run, by="maintainers")
    study_directory, list_path = run.study_directory, data_directory / "list.csv"
    semma.score(study_directory, list_path, as_of="2025-10-31")
    semma.score(study_directory, list_path, as_of="2025-11-30", settings={"actions.0.capacity": 1})
    semma.score(study_directory, list_path, as_of="2025-11-30", replace=True)
    semma.score(study_directory, directory / "ladder.scored.csv", as_of="2025-12-31", trial=True)
    for path in (run.private, run.tables, run.notebooks):
        shutil.rmtree(path)
    for path in (run.report, run.study, study_directory / "latest.html"):
        path.unlink()
    (study_directory / ".lock").unlink(missing_ok=True)
    manifest = Manifest.load(study_directory)
    for entry in manifest.entries:
        entry.destination = ["list.csv", None]
    manifest.save()
    for path in study_directory.glob("lists/*.json"):
        update_json(path, list="list.csv")


def copy_if_absent(source, destination):
    if not Path(destination).exists():
        shutil.copy(source, destination)


if __name__ == "__main__":
    with TemporaryDirectory() as data, TemporaryDirectory() as staging:
        write_demo(data, customers=500)
        record_runs(Path(staging), Path(data))
        record_study(Path(staging), Path(data))
        fixtures = Path(__file__).parent / f"format_{MODEL_FORMAT}"
        shutil.copytree(staging, fixtures, dirs_exist_ok=True, copy_function=copy_if_absent)
