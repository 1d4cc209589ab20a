"""Invoices whose state changes over time, as SQL.

An invoice has *open intervals*, from `opened` until `closed`, in each of which its open amount is constant.
An interval that has not ended has no `closed`. Each depends only on rows dated up to its own bounds, so the
intervals that cover a date are exactly what was known on it.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from semma.data.case_spec import CaseSpec, LedgerSpec
from semma.data.features.feature_spec import FeatureSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import (
    get_table_name,
    make_alias,
    write_if,
    write_literal,
    write_rounding,
)

AGEING_BANDS = (0, 30, 60, 90)  # Days past due.

_ROUNDING_TOLERANCE = 0.005  # A smaller remainder counts as paid.


def get_item_table(name: str) -> str:
    """Return the name of the table of the ledger's rows, with `amount`, `due` and `paid`."""
    return make_alias(name, "items")


def get_interval_table(name: str) -> str:
    """Return the name of the table of open intervals: customer, row_no, due, opened, closed and amount."""
    return make_alias(name, "spells")


def write_day_start(timestamp: str) -> str:
    """Return SQL for the start of the day of `timestamp`. Any hour of the due date is in time."""
    return f"(CAST(FLOOR(CAST({timestamp} AS DOUBLE) / {timestamps.DAY}) AS BIGINT) * {timestamps.DAY})"


def write_late_start(due: str, days: int | str) -> str:
    """Return SQL for the time at which an unpaid invoice becomes more than `days` late."""
    return f"({due} + CAST({days} + 1 AS BIGINT) * {timestamps.DAY})"


def write_is_open(timestamp: str) -> str:
    """Return the condition that the open interval `s` covers `timestamp`."""
    return f"s.opened <= {timestamp} AND (s.closed IS NULL OR s.closed > {timestamp})"


def write_is_invoice(row: str = "i") -> str:
    """Return the condition that `row` is an invoice, and not a credit note."""
    return f"COALESCE({row}.amount, 1) > 0"


def write_overdue_rows(name: str, days: int) -> str:
    """Return a query for the customer, row_no and time at which each invoice became over `days` late."""
    late_start = write_late_start("s.due", days)
    return (
        f"SELECT s.customer, s.row_no, MIN(GREATEST({late_start}, "
        f"s.opened)) AS moment FROM {get_interval_table(name)} s "
        f"WHERE s.due IS NOT NULL AND (s.closed IS NULL OR s.closed >= {late_start}) "
        "GROUP BY s.customer, s.row_no"
    )


def write_ledger_tables(name: str, spec: CaseSpec, amounts: dict[str, str]) -> dict[str, str]:
    """Return the queries for a ledger's items and intervals. `amounts` has each ledger's amount as SQL."""
    ledger = spec.ledgers[name]

    def write_timestamp(column: str | None) -> str:
        return f"r.{make_alias(column)}" if column else "CAST(NULL AS BIGINT)"

    rows = (
        f"SELECT r.*, {amounts[name]} AS amount, {write_day_start(write_timestamp(ledger.due))} AS due, "
        f"{{}} AS paid FROM {get_table_name(name)} r {{}} "
        "WHERE r.customer IS NOT NULL AND r.moment IS NOT NULL"
    )
    head, middle, tail = rows.rsplit("{}", 2)
    if ledger.settled_by:
        # An invoice with no open interval was covered by credit from the start.
        paid = "CASE WHEN p.row_no IS NULL THEN r.moment ELSE p.paid END"
        payment_times = (
            f"SELECT row_no, MIN({write_if('is_last', 'closed')}) "
            f"AS paid FROM {get_interval_table(name)} GROUP BY row_no"
        )
        return {
            get_interval_table(name): _write_settled_intervals(
                name, head + "NULL" + middle + tail, spec, amounts
            ),
            get_item_table(
                name
            ): f"{head}{paid}{middle}LEFT JOIN ({payment_times}) p ON p.row_no = r.row_no{tail}",
        }
    paid = write_timestamp(ledger.filled_on)
    tables = {
        get_item_table(name): head
        + write_if(f"{paid} IS NOT NULL", f"GREATEST({paid}, r.moment)")
        + middle
        + tail
    }
    if ledger.due:
        tables[get_interval_table(name)] = (
            "SELECT customer, row_no, due, moment AS opened, "
            f"paid AS closed, amount FROM {get_item_table(name)} i "
            f"WHERE {write_is_invoice()}"
        )
    return tables


def _write_settled_intervals(name: str, rows: str, spec: CaseSpec, amounts: dict[str, str]) -> str:
    """Return a query for the open intervals of invoices that are paid in other ledgers.

    A payment or credit note with an invoice's key goes to that invoice. All else goes to the oldest first,
    which is to say that the customer's balance lies on the newest. Money that came before a customer's first
    invoice, or whose key names no invoice, is for invoices that are not in the extract.
    """
    ledger = spec.ledgers[name]

    def write_key(ledger: LedgerSpec) -> str:
        return make_alias(ledger.key) if ledger.key else "CAST(NULL AS VARCHAR)"

    key = write_key(ledger)
    order = f"moment, due, {key + ', ' if ledger.key else ''}amount, row_no"
    received = [
        f"SELECT customer, moment, {key} AS item_key, -amount AS amount, TRUE AS is_note FROM ({rows}) i "
        "WHERE amount < 0"
    ]
    received += [
        f"SELECT customer, moment, {write_key(spec.ledgers[other])}, {sign} * ({amounts[other]}), FALSE FROM "
        f"{get_table_name(other)} r"
        for other, sign in ledger.settled_by.items()
    ]
    return f"""WITH invoices AS (
    SELECT customer, row_no, moment, due, amount, {key} AS item_key,
        SUM(amount) OVER (PARTITION BY customer ORDER BY {order} ROWS UNBOUNDED PRECEDING) AS billed
    FROM ({rows}) i WHERE amount > 0
), credits AS (
    SELECT p.customer, i.row_no, p.amount, GREATEST(p.moment, COALESCE(i.moment, p.moment)) AS moment
    FROM ({" UNION ALL ".join(received)}) p
    JOIN (SELECT customer, MIN(moment) AS moment FROM invoices GROUP BY customer) f ON f.customer = p.customer
    LEFT JOIN invoices i ON i.customer = p.customer AND i.item_key = p.item_key
    WHERE p.amount IS NOT NULL AND p.moment IS NOT NULL
        AND (i.row_no IS NOT NULL OR (p.moment >= f.moment AND (p.is_note OR p.item_key IS NULL)))
), movements AS (
    SELECT customer, row_no, moment, amount FROM invoices
    UNION ALL SELECT customer, row_no, moment, -amount FROM credits
), balances AS (
    SELECT customer, moment, LEAD(moment) OVER (PARTITION BY customer ORDER BY moment) AS next_moment,
        SUM(SUM(amount)) OVER (PARTITION BY customer ORDER BY moment) AS balance,
        SUM(SUM(CASE WHEN row_no IS NULL THEN -amount ELSE 0 END))
            OVER (PARTITION BY customer ORDER BY moment) AS on_account
    FROM movements GROUP BY customer, moment
), remainders AS (
    SELECT row_no, moment, LEAD(moment) OVER (PARTITION BY row_no ORDER BY moment) AS next_moment,
        SUM(SUM(amount)) OVER (PARTITION BY row_no ORDER BY moment) AS remainder
    FROM movements WHERE row_no IS NOT NULL GROUP BY row_no, moment
), shares AS (
    SELECT i.customer, i.row_no, i.due, b.moment AS opened, b.next_moment AS closed,
        LEAST(r.remainder, b.balance + r.remainder - SUM(r.remainder) OVER (
            PARTITION BY i.customer, b.moment ORDER BY i.billed DESC ROWS UNBOUNDED PRECEDING)) AS amount
    FROM invoices i
    JOIN remainders r ON r.row_no = i.row_no AND r.remainder > {_ROUNDING_TOLERANCE}
    JOIN balances b ON b.customer = i.customer AND b.moment >= r.moment
        AND b.moment < COALESCE(r.next_moment, {timestamps.FOREVER}) AND i.billed > b.on_account
)
SELECT customer, row_no, due, opened, closed, FLOOR(amount * 1e4 + 0.5) / 1e4 AS amount,
    COALESCE(LEAD(opened) OVER (PARTITION BY row_no ORDER BY opened) > closed, TRUE) AS is_last
FROM shares WHERE amount > {_ROUNDING_TOLERANCE}"""


def write_days_past_due(name: str, now: str, cases: str = "cases") -> str:
    """Return a query for the case_no, `amount` and `days` past due of each invoice open at `now`."""
    days = timestamps.write_age(write_day_start(now), "s.due")
    return (
        f"SELECT c.case_no, s.amount, {days} AS days FROM {cases} c "
        f"JOIN {get_interval_table(name)} s ON s.customer = c.customer AND {write_is_open(now)}"
    )


def build_open_item_features(name: str, spec: CaseSpec, rows: str) -> Iterator[FeatureSpec]:
    """Yield the open and overdue invoices of the ledger `name`, by age. `rows` is `write_days_past_due`."""
    ledger = spec.ledgers[name]
    conditions = {"open": ("open", ""), "overdue": ("overdue", "days > 0")}
    for low, high in pairwise(AGEING_BANDS):
        label = f"overdue {low + 1} to {high} days"
        conditions[f"overdue_{low + 1}_to_{high}"] = label, f"days > {low} AND days <= {high}"
    last_edge = AGEING_BANDS[-1]
    conditions[f"overdue_over_{last_edge}"] = f"overdue over {last_edge} days", f"days > {last_edge}"
    make_feature = partial(
        FeatureSpec, rows=rows, default=write_literal(0), source=name, column=ledger.due or ""
    )
    for state, (label, condition) in conditions.items():
        if state in ("open", "overdue") or not ledger.amount:
            yield make_feature(
                f"{name}_{state}_count",
                f"CAST(COUNT({write_if(condition)}) AS DOUBLE)",
                statistic="count",
                description=f"number of {name} {label}",
                absence=f"no {name} {label}",
            )
        if ledger.amount:
            yield make_feature(
                f"{name}_{state}_amount",
                write_rounding(f"SUM({write_if(condition, 'amount')})", "SUM(amount)"),
                statistic="sum",
                description=f"amount of {name} {label}",
            )
    yield make_feature(
        f"{name}_days_past_due",
        f"MAX({write_if('days > 0', 'days')})",
        statistic="max",
        unit="day",
        description=f"days past due of the oldest of the {name}",
    )
