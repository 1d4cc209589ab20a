"""A first spec, from a study's settings and what its sources hold. Refuses settings that cannot work."""

from typing import Any

from semma.data.case_spec import CaseSpec, EventsSpec
from semma.data.features.catalog import build_features, build_identifiers
from semma.data.features.event_features import LOG, write_event_queries
from semma.data.query import write_prepared_tables
from semma.data.references import add_named_events, list_used_names
from semma.data.sources import ledgers, periods
from semma.data.sources.ledger_checks import check_ledgers
from semma.data.sources.tables import Sources
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name
from semma.data.targets.target_registry import get_target_class
from semma.durations import Duration
from semma.errors import InputError, did_you_mean
from semma.io.names import matching_column, name_key
from semma.stats.privacy import MIN_GROUP_SIZE
from semma.study.schema import DerivedTarget, Study

# So that a count of events means the same on every date, and cases do not grow with the data's age.
_DEFAULT_LOOK_BACK = Duration(12, "month")


def check_settings(study: Study) -> None:
    """Raise InputError for settings of `study` that conflict, before any data is read."""
    table, target, is_timed = study.table, study.target, bool(study.history or study.events or study.ledgers)
    if table and not table.id and is_timed:
        raise InputError("`table` needs `id`, the customer's column, to be joined to the other sources.")
    if table and table.as_of and study.observe and (study.observe.after or isinstance(target, str)):
        raise InputError("Both `table.as_of` and `observe` give observation dates. Remove one.")
    get_target_class(study).check_study(study)
    if study.observe and not is_timed:
        raise InputError(
            "`observe` needs `history`, `events` or `ledgers`. For a table's own dates, use `table.as_of`."
        )


def plan_dataset(study: Study, sources: Sources) -> DatasetSpec:
    """Return the parts of the spec that do not depend on which cases are for training."""
    first_source, table = next(iter(sources.tables.values())), sources.tables.get("table")
    cases = CaseSpec(
        types=sources.types,
        dated=sources.dated,
        id_name=first_source.roles.get("id", "row"),
        date_name=table.roles.get("time") if table else None,
        attributes=table.values if table else [],
        derive=dict(study.derive),
        where=study.where,
    )
    for plan_fields in (_plan_observation, _plan_history, _plan_ledgers, _plan_events):
        cases = cases.copy_with(**plan_fields(cases, study, sources))
    target = get_target_class(study).plan(study, cases, sources)
    target_columns = target.list_table_columns(cases)
    cases = cases.copy_with(attributes=[name for name in cases.attributes if name not in target_columns])
    for plan_fields in (_plan_lookups, _plan_ignored):
        cases = cases.copy_with(**plan_fields(cases, study, sources))
    spec = DatasetSpec.model_validate(dict(cases, target=target, task=target.TASK, horizon=target.horizon))
    _check_leakage(spec, study, sources)
    sources.prepare(write_prepared_tables(spec))
    check_ledgers(spec, sources)
    return spec


def _plan_observation(spec: CaseSpec, study: Study, sources: Sources) -> dict[str, Any]:
    observe, changes = study.observe, {}
    if study.look_back:
        changes["look_back"] = timestamps.parse_duration(study.look_back, spec.dated, "`look_back`")
    if get_target_class(study).get_invoice_ledger_name(study):
        return changes | {"observed": "invoice"}
    if spec.date_name and not observe:
        return changes | {"observed": "table"}
    if observe and observe.after is not None:
        after = timestamps.parse_duration(observe.after, spec.dated, "`observe.after`")
        return changes | {"observed": "after", "after": after}
    if observe or isinstance(study.target, DerivedTarget):
        return changes | {"observed": "calendar", "dates": (observe and observe.dates) or []}
    return changes


def _plan_history(spec: CaseSpec, study: Study, sources: Sources) -> dict[str, Any]:
    gives_target = "history" in get_target_class(study).REQUIRED_SOURCES
    return {"history": periods.plan_history(spec, study, sources, gives_target)} if study.history else {}


def _plan_ledgers(spec: CaseSpec, study: Study, sources: Sources) -> dict[str, Any]:
    is_recurring = spec.observed in ("calendar", "invoice") and spec.dated and (study.events or study.ledgers)
    look_back = spec.look_back or (_DEFAULT_LOOK_BACK if is_recurring else None)
    planned, invoices = ledgers.plan_ledgers(spec, study, sources), None
    if name := get_target_class(study).get_invoice_ledger_name(study):
        invoices = ledgers.find_invoice_ledger(name, planned)
        planned[invoices] = ledgers.plan_invoice_cases(invoices, planned[invoices])
    return {"ledgers": planned, "invoices": invoices, "look_back": look_back}


def _plan_lookups(spec: CaseSpec, study: Study, sources: Sources) -> dict[str, Any]:
    if name := spec.invoices:  # What only decisions use need not have been known at the issue.
        named = [column for setting, column in list_used_names(spec.copy_with(derive={}, where=None), study)]
        ledger, columns = spec.ledgers[name], sources.tables[name].values
        own = [
            column
            for column in columns
            if column in ledger.own
            or (matching_column(column, named) and column not in (ledger.key, ledger.amount))
        ]
        spec = spec.copy_with(ledgers=spec.ledgers | {name: ledger.copy_with(own=own)})
    return {"ledgers": spec.ledgers, "lookups": ledgers.plan_lookups(spec, study, sources)}


def _plan_events(spec: CaseSpec, study: Study, sources: Sources) -> dict[str, Any]:
    sources.prepare(write_prepared_tables(spec))
    if not write_event_queries(spec):
        return {}
    kinds = sources.count_event_kinds(LOG)
    named = add_named_events(spec.copy_with(events=EventsSpec()), study, lambda: kinds).event_kinds
    known = [kind for kind, customers in kinds.items() if customers >= MIN_GROUP_SIZE or kind in named]
    ignored = [kind for name in study.ignore if (kind := matching_column(name, kinds))]
    return {"events": EventsSpec(known=known, ignored=ignored)}


def _plan_ignored(spec: CaseSpec, study: Study, sources: Sources) -> dict[str, Any]:
    """Resolve `ignore` and `incumbent` to every spelling that a source or a feature has for them."""
    known = [
        *(name for types in spec.types.values() for name in types),
        *build_identifiers(spec),
        *spec.derive,
    ]
    if spec.events:
        kinds = list(sources.count_event_kinds(LOG))
        spec, known = (
            spec.copy_with(events=spec.events.copy_with(counted=spec.events.known)),
            known + kinds,
        )
    known += build_features(spec)
    ignored: list[str] = []
    named = [("ignore", name) for name in study.ignore] + [("incumbent", study.incumbent or "")] * bool(
        study.incumbent
    )
    for setting, name in named:
        if not (matches := [column for column in known if name_key(column) == name_key(name)]):
            raise InputError(
                f'`{setting}` names "{name}", which is no column or event.{did_you_mean(name, known)}'
            )
        ignored += matches
        if setting == "incumbent":  # Other summaries of its column would give it away.
            ignored += [
                feature.column for feature in build_features(spec).values() if feature.name in matches
            ]
    return {"ignored": list(dict.fromkeys(ignored))}


def _check_leakage(spec: DatasetSpec, study: Study, sources: Sources) -> None:
    if spec.target_column:
        amounts = spec.history.amounts if spec.history else []
        for setting, name in list_used_names(spec, study):
            if (
                column := matching_column(name, spec.target.list_table_columns(spec))
            ) and not matching_column(name, amounts):
                raise InputError(
                    f'{setting} uses the target "{column}", which is not known when customers are scored. '
                    "Use columns that are known by then."
                )
        if study.observe and (study.observe.every or len(set(spec.dates)) > 1):
            raise InputError(
                f'The target "{spec.target_column}" has one value for each row, so it cannot be observed '
                "on several dates. Give one date, a `table.as_of` column, or a derived target."
            )
    if "table" in spec.types and spec.timed and spec.observed != "table":
        key_columns = "customer, moment" if spec.date_name else "customer"
        duplicates = (
            f"SELECT row_no FROM {get_table_name('table')} QUALIFY "
            f"ROW_NUMBER() OVER (PARTITION BY {key_columns} ORDER BY "
            "row_no) > 1"
        )
        (repeated,) = sources.query_row(f"SELECT MIN(row_no) FROM ({duplicates})")
        if repeated is not None and (spec.observed == "never" or not spec.target_column):
            raise InputError(
                f'{sources.tables["table"].title} repeats an id in "{spec.id_name}", first in data row '
                f"{repeated + 1:,}, so it is not clear which row tells of the customer on a date. If the "
                "rows have different dates, name their column in `table.as_of`. Otherwise remove the "
                "duplicates."
            )
