"""Plans a study's ledgers and lookups: the role of each column, and how they join."""

import re

from semma.data.case_spec import CaseSpec, LedgerSpec, LookupSpec
from semma.data.features.catalog import build_direct_features, build_identifiers
from semma.data.features.ledger_features import write_amount
from semma.data.sources.periods import find_late_filled_columns
from semma.data.sources.tables import Sources
from semma.data.sql.clauses import get_table_name
from semma.data.sql.expressions import list_names, require_column
from semma.errors import InputError, did_you_mean
from semma.io.names import find_column, matching_column
from semma.study.schema import Study

_PAYMENT_NAME_PATTERN = re.compile(r"pay|receipt|cash", re.IGNORECASE)


def plan_ledgers(spec: CaseSpec, study: Study, sources: Sources) -> dict[str, LedgerSpec]:
    """Return each ledger's roles, with all its other columns as yet."""
    ledgers = {name: _plan_ledger(name, spec, study, sources) for name in study.ledgers}
    for name, settings in study.ledgers.items():
        if settings.settles and not _awaits_payments(study, settings.settles):
            hint = did_you_mean(
                settings.settles, [candidate for candidate in ledgers if _awaits_payments(study, candidate)]
            )
            raise InputError(
                f'`ledgers.{name}.settles` names "{settings.settles}", which is no ledger with `due` and '
                f"without `paid`.{hint}"
            )
    awaiting = [name for name in ledgers if _awaits_payments(study, name)]
    for name in awaiting:
        payments = [other for other, settings in study.ledgers.items() if settings.settles == name]
        if not payments and len(awaiting) == 1:
            payments = [
                other
                for other, candidate in ledgers.items()
                if candidate.amount and not candidate.due and _PAYMENT_NAME_PATTERN.search(other)
            ]
        if not payments or not ledgers[name].amount:
            raise InputError(
                f"`ledgers.{name}` has `due`, but nothing says when its rows were paid. Name the date's "
                "column as `paid`; or give it an `amount`, and give the ledger of payments `settles: "
                f"{name}`."
            )
        signs = {}
        for other in payments:
            amount = write_amount(other, spec.copy_with(ledgers=ledgers))
            (negative,) = sources.query_row(
                f"SELECT AVG(CAST({amount} < 0 AS INTEGER)) FROM {get_table_name(other)} r"
            )
            signs[other] = -1 if (negative or 0) > 0.5 else 1
            if ledgers[other].key and not ledgers[name].key:
                raise InputError(
                    f"`ledgers.{other}.key` names the invoice that is paid, so `ledgers.{name}` needs a "
                    "`key`."
                )
        ledgers[name] = ledgers[name].copy_with(settled_by=signs)
    return ledgers


def plan_invoice_cases(name: str, ledger: LedgerSpec) -> LedgerSpec:
    """Return the `ledger` whose invoices are the cases, with the columns that each has at its issue."""
    if not ledger.key:
        raise InputError(
            f"Each of the {name} is a case, so `ledgers.{name}` needs a `key`: the invoice's number."
        )
    return ledger.copy_with(
        own=[column for column in [*ledger.numbers, *ledger.texts] if ledger.knows_at_issue(column)]
    )


def find_invoice_ledger(name: str, ledgers: dict[str, LedgerSpec]) -> str:
    match = matching_column(name, ledgers)
    if match is None or not ledgers[match].due:
        hint = did_you_mean(name, ledgers) if match is None else ""
        raise InputError(f'`target` names "{name}", which is no ledger with a `due` date.{hint}')
    return match


def plan_lookups(spec: CaseSpec, study: Study, sources: Sources) -> dict[str, LookupSpec]:
    lookups: dict[str, LookupSpec] = {}
    for name, settings in study.lookups.items():
        table, partial_spec = sources.tables[name], spec.copy_with(lookups=lookups)
        key = find_column(settings.key, table.types, table.title)
        case_columns = {
            candidate.name: candidate.column for candidate in build_direct_features(partial_spec)
        } | {candidate: candidate for candidate in build_identifiers(partial_spec)}
        foreign_key = settings.joins or key
        joins = matching_column(foreign_key, case_columns) or next(
            (
                candidate
                for candidate in case_columns
                if matching_column(foreign_key, [case_columns[candidate]])
            ),
            None,
        )
        if joins is None:
            raise InputError(
                f'`lookups.{name}` joins on "{foreign_key}", '
                f"which no case has.{did_you_mean(foreign_key, case_columns)} Name "
                "the case's own column as `joins`. An invoice's column must be listed under `known`."
            )
        lookups[name] = LookupSpec(
            key=key, joins=joins, columns=[column for column in table.types if column != key]
        )
    return lookups


def _awaits_payments(study: Study, name: str) -> bool:
    return name in study.ledgers and bool(study.ledgers[name].due) and not study.ledgers[name].paid


def _plan_ledger(name: str, spec: CaseSpec, study: Study, sources: Sources) -> LedgerSpec:
    table, settings = sources.tables[name], study.ledgers[name]
    key, due, paid, event = (
        column and find_column(column, table.types, table.title)
        for column in (settings.key, settings.due, settings.paid, settings.event)
    )
    for column in filter(None, (table.roles["time"], due, paid)):
        if table.types[column]["type"] not in ("date", "empty"):
            raise InputError(
                f'{table.title}: "{column}" must hold dates. For numbers such as 930705, set `date_order: '
                "ymd`; for day numbers, give the column's kind under `types`."
            )
    amount, setting = settings.amount, f"`ledgers.{name}.amount`"
    in_amount = [
        require_column(candidate, table.values, setting)
        for candidate in list_names(amount or "0", table.values, setting)
    ]
    if amount and (match := matching_column(amount, table.values)):
        amount, in_amount = match, [match]
        if spec.kind(name, match) != "number":
            raise InputError(f'{table.title}: "{match}" must hold amounts, but it does not hold numbers.')
    if due:
        listed = table.values if settings.known == "all" else settings.known or []
        filled_on, known = paid, [find_column(column, table.types, table.title) for column in listed]
    else:
        filled_on, known = find_late_filled_columns(spec, sources, name, settings.known)
    others = [column for column in table.values if column not in (key, due, paid, amount)]
    return LedgerSpec(
        key=key,
        amount=amount,
        due=due,
        event=event,
        filled_on=filled_on,
        known=[*known, *in_amount, *filter(None, [event])],
        numbers=[column for column in others if spec.kind(name, column) == "number"],
        texts={column: [] for column in others if spec.kind(name, column) == "text"},
    )
