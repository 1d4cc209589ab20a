"""Small runs for the export's tests, and simulated sources for them."""

import numpy as np
import pandas as pd
import yaml

from portfolios import make_study
from semma.runs.directory import FORMAT_VERSION, RunDirectory
from semma.storage import write_json
from semma.study.scope import STAGES
from studies import run_stages

INVOICE_ROLES = {"key": "invoice", "amount": "total", "due": "due"}
PAYMENT_ROLES = {"key": "invoice", "amount": "amount"}


def train_run(directory, *edits, **settings):
    """Return a run that ends at its model. Sources are frames, as for `portfolios.study_of`."""
    defaults = {"models": ["regression"], "champion": "regression", "folds": 2, "refit": False}
    study = make_study(directory, **(defaults | settings))
    path = directory / "study.yml"
    path.write_text(yaml.safe_dump(study.model_dump(mode="json", exclude_unset=True)), encoding="utf-8")
    run = RunDirectory.create(directory / "reports")
    run_stages(path, run, *edits, stages=STAGES[:-1])
    write_json(run.path / "summary.json", {"format_version": FORMAT_VERSION, "status": "done"})
    return run


def simulate_ledgers(customer_count=120, seed=0):
    """Return invoices and their payments up to the end of 2024. Ids and keys are integers."""
    random, count = np.random.default_rng(seed), customer_count * 10
    customer = random.integers(0, customer_count, count)
    issued = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 366 * 24, count), "h")
    invoices = pd.DataFrame({
        "id": customer + 10_000_000,
        "invoice": np.arange(count) + 50_000_000,
        "time": issued,
        "due": issued.normalize() + pd.Timedelta(days=20),
        "total": random.integers(100, 9999, count) / 100,
    })  # fmt: skip
    paid = issued + pd.to_timedelta(random.integers(24, 24 * 25, count) * (1 + customer % 3), "h")
    payments = invoices[["id", "invoice"]].assign(time=paid, amount=invoices["total"])
    return invoices, payments[paid < "2025-01-01"].reset_index(drop=True)
