"""Checks that the rows of ledgers and lookups are consistent with their settings."""

from semma.data.case_spec import CaseSpec
from semma.data.features.open_items import get_item_table, write_is_invoice
from semma.data.sources.tables import Sources
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name, make_alias
from semma.errors import InputError

MAX_PAYMENT_LAG_DAYS = 120  # From the start of the invoices to that of the payments.
MIN_MATCHED_KEY_FRACTION = 0.1


def check_ledgers(spec: CaseSpec, sources: Sources) -> None:
    """Raise InputError for rows from which open amounts or a lookup's values would come out wrong."""
    for name, lookup in spec.lookups.items():
        key = make_alias(lookup.key)
        (duplicate_count,) = sources.query_row(
            f"SELECT COUNT({key}) - COUNT(DISTINCT {key}) FROM {make_alias(name, 'lookup')}"
        )
        if duplicate_count:
            raise InputError(
                f'{sources.tables[name].title} has different rows for one "{lookup.key}", '
                f"{duplicate_count:,} times. A "
                "lookup has one row for each key. If the rows are dated, read the file under `ledgers`."
            )
    for name, ledger in spec.ledgers.items():
        if ledger.due and ledger.key:
            key = make_alias(ledger.key)
            rows = (
                f"SELECT row_no FROM {get_item_table(name)} i "
                f"WHERE {write_is_invoice()} AND {key} IS NOT NULL"
            )
            (repeated,) = sources.query_row(
                f"SELECT MIN(row_no) FROM ({rows} QUALIFY ROW_NUMBER() OVER (PARTITION BY customer, {key} "
                "ORDER BY row_no) > 1)"
            )
            if repeated is not None:
                raise InputError(
                    f'{sources.tables[name].title} repeats a customer\'s "{ledger.key}", first in data row '
                    f"{repeated + 1:,}. Export one row for each invoice, and remove any duplicates."
                )
        for other in ledger.settled_by:
            _check_payments(name, other, spec, sources)


def _check_payments(name: str, payments: str, spec: CaseSpec, sources: Sources) -> None:
    invoices, payments_title = (sources.tables[candidate].title for candidate in (name, payments))
    first, second = (sources.extents[candidate].start for candidate in (name, payments))
    if second - first > MAX_PAYMENT_LAG_DAYS * timestamps.DAY:
        raise InputError(
            f"{invoices} starts on {timestamps.to_text(first, True)}, but {payments_title} only on "
            f"{timestamps.to_text(second, True)}, so the early "
            "invoices would look unpaid. Export both from the same "
            "date."
        )
    if key := spec.ledgers[payments].key:
        invoice_keys = f"SELECT {make_alias(spec.ledgers[name].key or '')} FROM {get_table_name(name)}"
        (fraction,) = sources.query_row(
            f"SELECT AVG(CAST(COALESCE({make_alias(key)} IN ({invoice_keys}), FALSE) AS INTEGER)) FROM "
            f"{get_table_name(payments)} WHERE {make_alias(key)} IS NOT NULL"
        )
        if fraction is not None and fraction < MIN_MATCHED_KEY_FRACTION:
            raise InputError(
                f'Only {fraction:.0%} of the values of "{key}" in {payments_title} are keys of {invoices}. A '
                "payment's `key` names the invoice that it pays. If there is no such column, remove `key`, "
                "and the oldest are paid first."
            )
