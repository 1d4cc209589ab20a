"""The data that `semma score` refuses, as queries. An exported query fails if any of them has a row."""

from collections.abc import Iterator

from semma.data.features.open_items import get_item_table, write_is_invoice
from semma.data.sources.extent import MAX_OUTLIER_FRACTION, PLACEHOLDER_GAP_DAYS
from semma.data.sources.ledger_checks import MAX_PAYMENT_LAG_DAYS, MIN_MATCHED_KEY_FRACTION
from semma.data.sources.tables import MIN_JOINED_CUSTOMER_COUNT, MIN_JOINED_FRACTION
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name, make_alias, write_if, write_literal


def write_violations_query(spec: DatasetSpec, as_of: str | None) -> str:
    """Return a query of one `message` for each violation, or "" if the spec can have none.

    `as_of` is the SQL for the date of scoring.
    """
    return " UNION ALL ".join(
        f"SELECT {write_literal(f'semma: {message}')} AS message FROM ({rows}) v"
        for message, rows in _list_violations(spec, as_of)
    )


def _list_violations(spec: DatasetSpec, as_of: str | None) -> Iterator[tuple[str, str]]:
    for name, lookup in spec.lookups.items():
        key = make_alias(lookup.key)
        rows = f"{make_alias(name, 'lookup')} WHERE {key} IS NOT NULL"
        yield (
            f"the lookup {name} has different rows for one {lookup.key}",
            _write_duplicate_violation(rows, key),
        )
    if spec.history and not spec.history.repeats:
        period = timestamps.write_period("moment", spec.history.period)
        rows = (
            f"(SELECT customer, {period} AS period_no FROM {get_table_name('history')} "
            f"WHERE customer IS NOT NULL AND moment <= {as_of or timestamps.FOREVER}) h"
        )
        duplicates = _write_duplicate_violation(rows, "customer, period_no")
        if "table" in spec.types:
            duplicates = (
                f"SELECT 1 AS one FROM ({duplicates}) d JOIN {get_table_name('table')} t USING (customer)"
            )
        yield f"the history has more than one row for a customer in {spec.history.period}", duplicates
    if spec.invoices and "table" in spec.types:
        keys = "customer, moment" if spec.date_name in spec.types["table"] else "customer"
        rows = f"{get_table_name('table')} WHERE customer IS NOT NULL"
        yield f"the table repeats a value of {spec.id_name}", _write_duplicate_violation(rows, keys)
    for name, ledger in spec.ledgers.items():
        if ledger.due and ledger.key:
            key = make_alias(ledger.key)
            rows = f"{get_item_table(name)} i WHERE {write_is_invoice()} AND {key} IS NOT NULL"
            yield (
                f"the ledger {name} has two invoices of a customer with one {ledger.key}",
                _write_duplicate_violation(rows, f"customer, {key}"),
            )
        for payments in ledger.settled_by:
            yield from _list_payment_violations(spec, name, payments)
    for name in spec.timed:
        count = f"SELECT COUNT(moment) AS row_count FROM {get_table_name(name)} WHERE customer IS NOT NULL"
        yield (
            f"the source {name} has no complete row",
            f"SELECT 1 AS one FROM ({count}) c WHERE row_count = 0",
        )
    names = [name for name in spec.types if name not in spec.lookups]
    for name in names[1:]:
        yield f"hardly any id joins between {names[0]} and {name}", _write_join_violation(names[0], name)


def _list_payment_violations(spec: DatasetSpec, invoices: str, payments: str) -> Iterator[tuple[str, str]]:
    # Scoring ignores outlier dates at the start, so only more early invoices than that are a violation.
    start = f"SELECT MIN(moment) AS moment FROM {get_table_name(payments)}"
    lag = timestamps.write_age("p.moment", "i.moment")
    is_early = f"{lag} > {MAX_PAYMENT_LAG_DAYS} AND {lag} < {PLACEHOLDER_GAP_DAYS}"
    counts = (
        f"SELECT COUNT({write_if(is_early)}) AS early_count, "
        f"COUNT(i.moment) AS row_count FROM {get_table_name(invoices)} i CROSS JOIN ({start}) p"
    )
    yield (
        f"the ledger {payments} starts over {MAX_PAYMENT_LAG_DAYS} days after {invoices}",
        f"SELECT 1 AS one FROM ({counts}) c WHERE early_count > {MAX_OUTLIER_FRACTION} * row_count",
    )
    if payment_key := spec.ledgers[payments].key:
        key, invoice_key = make_alias(payment_key), make_alias(spec.ledgers[invoices].key or "")
        keys = f"SELECT DISTINCT {invoice_key} AS item_key FROM {get_table_name(invoices)}"
        counts = (
            f"SELECT COUNT(i.item_key) AS matched_count, COUNT(p.{key}) AS row_count "
            f"FROM {get_table_name(payments)} p LEFT JOIN ({keys}) i ON i.item_key = p.{key}"
        )
        yield (
            f"hardly any {payment_key} of {payments} is a key of {invoices}",
            f"SELECT 1 AS one FROM ({counts}) c WHERE matched_count < {MIN_MATCHED_KEY_FRACTION} * row_count",
        )


def _write_duplicate_violation(rows: str, keys: str) -> str:
    return f"SELECT {keys} FROM {rows} GROUP BY {keys} HAVING COUNT(*) > 1"


def _write_join_violation(first: str, second: str) -> str:
    """As `Sources.check_joins`."""
    rows = (
        f"SELECT customer, 1 AS in_first, 0 AS in_second FROM {get_table_name(first)} "
        f"UNION ALL SELECT customer, 0, 1 FROM {get_table_name(second)}"
    )
    customers = (
        f"SELECT MAX(in_first) AS in_first, MAX(in_second) AS in_second FROM ({rows}) r "
        "WHERE customer IS NOT NULL GROUP BY customer"
    )
    counts = (
        "SELECT LEAST(SUM(in_first), SUM(in_second)) AS smaller_count, "
        f"SUM(in_first * in_second) AS shared_count FROM ({customers}) c"
    )
    return (
        f"SELECT 1 AS one FROM ({counts}) c WHERE smaller_count >= {MIN_JOINED_CUSTOMER_COUNT} "
        f"AND shared_count < {MIN_JOINED_FRACTION} * smaller_count"
    )
