"""A simulated telecom portfolio, with known causes of debt, and a study of it. No customer is real."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class PlantedRule(NamedTuple):
    """Debt is likelier after `events` in order, followed by no `absent`. `effect` is on the log odds."""

    events: tuple[str, ...]
    absent: str | None
    effect: float


PLANTED_RULES = (
    PlantedRule(("REMINDER",), "PAYMENT", 2.6),
    PlantedRule(("ADDRESS_CHANGE", "NEW_HANDSET"), None, 2.2),
    PlantedRule((), "AUTOPAY", 1.0),
)

_LARGE = 20_000
_MONTH_ENDS = pd.date_range("2024-11-30", "2025-12-31", freq="ME", unit="us").to_numpy()
_MONTHS = len(_MONTH_ENDS)
_LOOK_BACK = 6
_DAY = np.timedelta64(1, "D")
# Events with no bearing on debt, and the chance of each in a month.
_NOISE = {"APP_LOGIN": 0.19, "SUPPORT_CALL": 0.09, "ROAMING": 0.07, "DATA_ADD_ON": 0.08, "PLAN_CHANGE": 0.04}
_EVENTS = [*_NOISE, "AUTOPAY", "REMINDER", "PAYMENT", "ADDRESS_CHANGE", "NEW_HANDSET", "DEBT", "DEBT_SETTLED"]

_STUDY = """\
# A simulated telecom portfolio. No customer in it is real.
name: telecom-demo
description: Simulated telecom customers, with planted causes of debt. None of this data is real.

table:
  path: customers.{suffix}
  id: customer
  fixed: [region, contract, plan, plan_price, credit_score]  # set when the account was opened
history: {{path: bills.{suffix}, id: customer, time: month}}
events: {{path: events.{suffix}, id: customer, time: date, event: event}}

target: {{event: DEBT, within: 60d, cleared_by: DEBT_SETTLED}}
observe: {{dates: [{dates}]}}
look_back: 6m

derive:
  bill_to_plan: bill / plan_price
ignore: [name, email, age_band]
keep: [name, email]
segments: [age_band, region]

limits: {{of: bill, alert_rate: 0.05}}
exposure: 3 * bill_mean + bill
actions:  # `recovery` is an assumption: the extra share of the exposure that the action saves
  - {{name: text message, cost: 0.5, recovery: 0.03}}
  - {{name: call, cost: 8, recovery: 0.2, capacity: {calls}}}
  - {{name: suspension, cost: 35, recovery: 0.45, capacity: {suspensions}, when: "days_since_REMINDER >= 10"}}
control: 0.1
"""
_INVOICE_STUDY = """\
# Which open invoices will be paid late? The invoices and payments are simulated, and no customer is real.
name: invoices-demo
description: Simulated invoices and payments. None of this data is real.

table: {{path: customers.{suffix}, id: customer, fixed: [contract, credit_score]}}
ledgers:
  invoices: {{path: invoices.{suffix}, id: customer, time: issued, key: invoice, amount: total, due: due}}
  payments: {{path: payments.{suffix}, id: customer, time: date, key: invoice, amount: amount}}

target: {{late: invoices, by: 3d}}
keep: [name, email]
exposure: open_amount
"""
_TERMS = 21
_INVOICED = 1 / 3  # The share of customers who pay by invoice.


def write_demo(folder: str | PathLike[str], customers: int = 1700, seed: int = 0) -> Path:
    """Write customers, 14 months of bills, about 20 events a customer, and a study. Returns the study's path.

    Beside it go invoices and payments, and a study of them, invoices.yml.
    Past 20,000 customers the files are Parquet, and the study observes each customer once, not four times.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    large = customers > _LARGE
    for name, frame in simulate(customers, seed).items():
        if large:
            frame.to_parquet(folder / f"{name}.parquet", index=False)
        else:
            frame.to_csv(folder / f"{name}.csv", index=False)
    dates = ["2025-04-30", "2025-06-30", "2025-08-31", "2025-10-31"]
    study = _STUDY.format(
        suffix="parquet" if large else "csv",
        dates=", ".join(dates[-1:] if large else dates),
        calls=max(1, customers // 12),
        suspensions=max(1, customers // 60),
    )
    invoices = _INVOICE_STUDY.format(suffix="parquet" if large else "csv")
    (folder / "invoices.yml").write_text(invoices, encoding="utf-8")
    (path := folder / "study.yml").write_text(study, encoding="utf-8")
    return path


def simulate(size: int, seed: int = 0) -> dict[str, pd.DataFrame]:
    """The frames `customers`, `bills`, `events`, `invoices` and `payments`."""
    random = np.random.default_rng(seed)
    customers = _customers(size, random)
    price = customers["plan_price"].to_numpy()[:, None]
    shock = random.random((size, _MONTHS)) < 0.04
    usage = random.lognormal(-1.2, 0.7, (size, 1)) * random.lognormal(0, 0.3, (size, _MONTHS))
    bill = price * (1 + usage) * np.where(shock, random.uniform(1.8, 3.5, (size, _MONTHS)), 1)
    risk = 0.5 * (customers["credit_score"].fillna(620).to_numpy() - 640) / -70
    owner, date, event = _events(risk + 0.4 * (customers["contract"] == "monthly").to_numpy(), shock, random)
    ids = customers["customer"].array
    bills = {
        "customer": ids.repeat(_MONTHS),
        "month": np.tile(_MONTH_ENDS, size),
        "bill": bill.round(2).ravel(),
        "data_gb": (bill / 6 * random.lognormal(0, 0.35, (size, _MONTHS))).round(1).ravel(),
    }
    events = {"customer": ids.take(owner), "date": date, "event": pd.Categorical.from_codes(event, _EVENTS)}
    frames = {"customers": customers, "bills": pd.DataFrame(bills), "events": pd.DataFrame(events)}
    invoiced = int(size * _INVOICED)
    return frames | _receivables(frames["bills"][: invoiced * _MONTHS], risk[:invoiced], random)


def _receivables(
    bills: pd.DataFrame, risk: np.ndarray, random: np.random.Generator
) -> dict[str, pd.DataFrame]:
    """An invoice for each bill. Each customer has a habit of paying, which drifts; some pay in two parts."""
    shape, rows = (len(risk), _MONTHS), len(bills)
    habit = (
        0.4 * risk[:, None]
        + random.normal(0, 0.35, (len(risk), 1))
        + random.normal(0, 0.08, shape).cumsum(axis=1)
    )
    wait = (0.7 * _TERMS * np.exp(habit + random.normal(0, 0.3, shape))).ravel().round().astype(int) + 1
    issued = bills["month"] - np.repeat(random.integers(0, 28, len(risk)), _MONTHS) * _DAY
    invoices = pd.DataFrame({
        "customer": bills["customer"],
        "invoice": "I" + pd.Series(np.arange(1, rows + 1)).astype(str).str.zfill(8),
        "issued": issued,
        "due": issued + _TERMS * _DAY,
        "total": bills["bill"],
    })  # fmt: skip
    first = (bills["bill"] * np.where(random.random(rows) < 0.1, 0.5, 0)).round(2)
    parts = [
        (issued + (wait // 2 + 1) * _DAY, first),
        (issued + wait * _DAY, (bills["bill"] - first).round(2)),
    ]
    payments = pd.concat(
        invoices[["customer", "invoice"]].assign(date=date, amount=amount) for date, amount in parts
    )
    payments = payments[(payments["amount"] > 0) & (payments["date"] <= _MONTH_ENDS[-1])]
    return {"invoices": invoices, "payments": payments.sort_values("date", kind="stable", ignore_index=True)}


def _customers(size: int, random: np.random.Generator) -> pd.DataFrame:
    number = pd.Series(np.arange(1, size + 1)).astype(str).str.zfill(7)
    plan = random.choice(3, size, p=[0.45, 0.35, 0.2])
    score = random.normal(640, 70, size).round()
    return pd.DataFrame({
        "customer": "C" + number,
        "name": "Simulated Person " + number,
        "email": "person" + number + "@example.com",
        "age_band": random.choice(["18 to 29", "30 to 44", "45 to 59", "60 and over"], size),
        "region": random.choice(["North", "South", "East", "West"], size),
        "contract": random.choice(["monthly", "one year", "two years"], size),
        "plan": np.array(["basic", "plus", "unlimited"])[plan],
        "plan_price": np.array([20, 40, 75])[plan],
        "credit_score": np.where(random.random(size) < 0.06, np.nan, score),
    })  # fmt: skip


def _events(risk: np.ndarray, shock: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Each event's customer, date and kind, month by month. Debt follows what earlier months held."""
    size = len(risk)
    made: list[tuple[np.ndarray, ...]] = []
    never = np.full(size, -99)
    reminded, moved, moved_then_bought, in_debt = never, never, never, np.zeros(size, bool)
    autopay = random.random(size) < 0.55
    unpaid, new_handset, no_autopay = (rule.effect for rule in PLANTED_RULES)

    def chance(probability: float | np.ndarray) -> np.ndarray:
        return random.random(size) < probability

    def add(event: str, who: np.ndarray, first: int = 0, last: int = 27) -> np.ndarray:
        """On a day between `first` and `last` days before the month's end."""
        owner = np.flatnonzero(who).astype(np.int32)
        date = _MONTH_ENDS[month] - random.integers(first, last + 1, len(owner)) * _DAY
        made.append((owner, date, np.full(len(owner), _EVENTS.index(event), np.int8)))
        return who

    for month in range(_MONTHS):
        recent = month - _LOOK_BACK
        log_odds = -5.3 + risk + no_autopay * ~autopay + 1.8 * shock[:, max(month - 2, 0) : month].any(axis=1)
        log_odds += unpaid * (reminded >= recent) + new_handset * (moved_then_bought >= recent)
        settled = add("DEBT_SETTLED", in_debt & chance(0.6))
        in_debt = (in_debt & ~settled) | add("DEBT", ~in_debt & chance(1 / (1 + np.exp(-log_odds))))

        for name, probability in _NOISE.items():
            add(name, chance(probability))
        add("AUTOPAY", autopay)
        reminder = add("REMINDER", chance(0.11), 14, 27)
        paid = add("PAYMENT", chance(np.where(reminder, 0.68, np.where(reminded >= 0, 0.1, 0.03))), 0, 13)
        reminded = np.where(paid, never, np.where(reminder, month, reminded))
        moved = np.where(add("ADDRESS_CHANGE", chance(0.07), 14, 27), month, moved)
        moved_then_bought = np.where(add("NEW_HANDSET", chance(0.08), 0, 13), moved, moved_then_bought)

    owner, date, event = (np.concatenate(column) for column in zip(*made, strict=True))
    order = np.argsort(date, kind="stable")  # A log is in order of time, not of customer.
    return owner[order], date[order], event[order]
