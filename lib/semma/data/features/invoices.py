"""Invoices as cases. Each is described as of its issue, and listed for as long as it is open."""

import numpy as np
import pandas as pd

from semma.data.features.open_items import get_interval_table, get_item_table, write_day_start, write_is_open
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import make_alias
from semma.durations import Duration

_QUANTILE_LEVELS = (np.arange(50) + 0.5) / 50


def write_invoice_query(spec: DatasetSpec, today: str | None) -> str:
    """Return a query for each case's `invoice_key`, `due` day, and the days `allowed` before it is late.

    It also has the `open_amount` and the days `waited` as of `today`, or with none as of the day of issue.
    """
    name = spec.invoices or ""
    key, issued = make_alias(spec.ledgers[name].key or ""), write_day_start("v.moment")
    interval_join = (
        f" LEFT JOIN {get_interval_table(name)} s ON s.row_no = v.row_no AND {write_is_open(today)}"
        if today
        else ""
    )
    return (
        f"SELECT c.case_no, v.{key} AS invoice_key, "
        f"v.due, {timestamps.write_age('v.due', issued)} + {spec.days_allowed} AS allowed, "
        f"{'s' if today else 'v'}.amount AS open_amount, "
        f"{timestamps.write_age(write_day_start(today or 'v.moment'), issued)} AS waited FROM cases c JOIN "
        f"{get_item_table(name)} v ON v.row_no = c.invoice_no{interval_join}"
    )


def add_payment_quantiles(spec: DatasetSpec, train: pd.DataFrame) -> DatasetSpec:
    """Return the spec with the quantiles of when training invoices were paid, and their usual horizon."""
    delays = np.quantile(train["delay"].fillna(np.inf), _QUANTILE_LEVELS, method="lower")
    in_time = train["took"][train["delay"] <= spec.days_allowed].dropna()
    taken = (
        np.quantile(in_time, _QUANTILE_LEVELS[:-1], method="lower").round(3).tolist() if len(in_time) else []
    )
    median_days = round((train["horizon_end"] - train["as_of"]).median() / timestamps.DAY)
    return spec.copy_with(
        delays=[delay if np.isfinite(delay) else None for delay in delays.tolist()],
        time_taken=[*taken, 1.0],
        horizon=spec.horizon or Duration(median_days, "day"),
    )


def write_open_prediction(spec: DatasetSpec) -> str:
    """Return an expression in `prediction`, `waited` and `allowed` for an invoice that is still unpaid.

    The models speak of an invoice at its issue. One that has waited is less likely to be among the prompt
    ones, by Bayes' rule, and one that is past its time is late for certain.
    """
    if spec.task == "amount":
        known = np.array([delay for delay in spec.delays if delay is not None] or [0])
        mean_deviation = max(np.abs(known - known.mean()).mean(), 1)
        return f"prediction if waited <= 0 else max(prediction, waited + {mean_deviation:.3g})"
    fractions, counts = np.unique(spec.time_taken, return_counts=True)
    unpaid = " + ".join(
        f"{count} * (waited < {fraction:g} * allowed)"
        for fraction, count in zip(fractions, counts, strict=True)
    )
    in_time = f"(1 - prediction) * ({unpaid}) / {counts.sum()}"
    return f"prediction if waited <= 0 else fill(prediction / (prediction + {in_time}), 1)"


def allocate_cash(
    invoices: pd.DataFrame, prediction: np.ndarray, spec: DatasetSpec, week_count: int = 13
) -> dict[str, np.ndarray]:
    """Return the amounts `due` and `expected`: a row for each invoice, and a column for each week from today.

    A last column holds what comes later or never. An invoice is paid in time or late as its `prediction`
    says, and on which day as training invoices were. One that is already overdue is due in the first week.
    """
    amount = invoices["open_amount"].fillna(1).to_numpy()[:, None]
    due_in = (invoices["allowed"] - spec.days_allowed - invoices["waited"]).to_numpy()

    def encode_weeks(days: np.ndarray) -> np.ndarray:
        return np.clip(np.ceil(days / 7) - 1, 0, week_count)[..., None] == np.arange(week_count + 1)

    if spec.task == "amount":
        expected = amount * encode_weeks(prediction - invoices["waited"].to_numpy())
    else:
        delays, expected = np.array(spec.delays, float), np.zeros((len(amount), week_count + 1))
        delays[np.isnan(delays)] = np.inf
        is_late = delays > spec.days_allowed
        distinct_due_in, codes = np.unique(due_in, return_inverse=True)
        for probability, own_delays, default_delay in [
            (1 - prediction, delays[~is_late], 0),
            (prediction, delays[is_late], np.inf),
        ]:
            days = distinct_due_in[:, None] + np.append(own_delays, default_delay)
            possible = days > 0
            possible[:, -1] = ~possible[:, :-1].any(axis=1)
            fractions = (encode_weeks(days) & possible[..., None]).sum(axis=1) / possible.sum(axis=1)[:, None]
            expected += amount * probability[:, None] * fractions[codes]
    return {"due": amount * encode_weeks(due_in), "expected": expected}
