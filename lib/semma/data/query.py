"""A spec as SQL: the one description of cases, for training, the self-check, scoring and export.

Each query reads the sources' tables, those of `write_prepared_tables`, and the result of the one before:

    candidates   case_no, customer, row_no, invoice_no, as_of          observation.write_candidates_query
    cases        the same, and each one's anchors in its sources        write_cases_query
    inputs       case_no, and the columns asked for                     write_features_query
"""

import re
from collections.abc import Iterable

from semma.data.case_spec import CaseSpec
from semma.data.features.catalog import (
    build_auxiliary_features,
    build_direct_features,
    build_features,
    build_identifiers,
)
from semma.data.features.event_features import (
    LOG,
    build_event_anchors,
    write_event_queries,
    write_event_row_sets,
)
from semma.data.features.history_features import (
    build_history_anchors,
    write_history_row_sets,
)
from semma.data.features.ledger_features import (
    build_ledger_anchors,
    write_amount,
    write_ledger_row_sets,
)
from semma.data.features.open_items import get_item_table, write_ledger_tables
from semma.data.spec import DatasetSpec
from semma.data.sql.clauses import Aggregate, append_columns, get_table_name, make_alias, write_aggregation
from semma.data.sql.expressions import Term, cast_to_feature, make_column_term, translate, translate_condition


def write_prepared_tables(spec: CaseSpec) -> dict[str, str]:
    """Return the queries for the tables that depend on the sources alone, in order of creation."""
    tables: dict[str, str] = {}
    amounts = {name: write_amount(name, spec) for name in spec.ledgers}
    for name in spec.ledgers:
        tables |= write_ledger_tables(name, spec, amounts)
    for name, lookup in spec.lookups.items():
        columns = ", ".join(map(make_alias, [lookup.key, *lookup.columns]))
        tables[make_alias(name, "lookup")] = f"SELECT DISTINCT {columns} FROM {get_table_name(name)}"
    if events := write_event_queries(spec):
        tables[LOG] = " UNION ALL ".join(events.values())
    return tables


def write_case_joins(spec: DatasetSpec) -> str:
    """Return a FROM clause of each case `c`, its row `t` of the table, its invoice `v` and its lookups."""
    sql = "cases c" + f" LEFT JOIN {get_table_name('table')} t ON t.row_no = c.row_no" * (
        "table" in spec.types
    )
    if spec.invoices:
        sql += f" LEFT JOIN {get_item_table(spec.invoices)} v ON v.row_no = c.invoice_no"
    keys = build_identifiers(spec) | {feature.name: feature for feature in build_direct_features(spec)}
    for name, lookup in spec.lookups.items():
        row, foreign_key = make_alias(name, "l"), keys[lookup.joins]
        sides = [
            (foreign_key.sql, foreign_key.kind),
            (f"{row}.{make_alias(lookup.key)}", spec.kind(name, lookup.key)),
        ]
        if {kind for _, kind in sides} == {"number", "text"}:  # As with ids, 12 joins "12".
            sides = [
                (f"CAST(CAST({sql} AS BIGINT) AS VARCHAR)" if kind == "number" else sql, kind)
                for sql, kind in sides
            ]
        sql += f" LEFT JOIN {make_alias(name, 'lookup')} {row} ON {sides[0][0]} = {sides[1][0]}"
    return sql


def write_cases_query(spec: DatasetSpec, history_end: str = "0") -> str:
    """Return a query for the candidates, with their anchors and three reasons for exclusion.

    inactive: it has no record in its look-back. closed: and it had one before. decided: the outcome has
    come already, or cannot come.
    """
    anchors = [build_history_anchors(spec, history_end)] if spec.history else []
    anchors += [build_event_anchors(spec)] if spec.events else []
    anchors += [anchor for name in spec.ledgers for anchor in build_ledger_anchors(name, spec)]
    last_timestamps = {anchor.name: anchor.last_timestamp for anchor in anchors}
    exclusion = spec.target.build_exclusion(spec)
    query = write_aggregation(last_timestamps | exclusion.aggregates, "candidates c", "c.*")
    for anchor in anchors:
        for layer in anchor.layers:
            query = append_columns(query, **layer)
    is_active = " OR ".join(anchor.is_recent for anchor in anchors) or "TRUE"
    has_record = " OR ".join(f"{name} IS NOT NULL" for name in last_timestamps) or "FALSE"
    inactive = f"({_write_requires_records(spec)} AND NOT COALESCE({is_active}, FALSE))"
    return append_columns(
        query, inactive=inactive, closed=f"({inactive} AND ({has_record}))", decided=exclusion.condition
    )


def _write_requires_records(spec: DatasetSpec) -> str:
    """Return the condition that a candidate needs recent records. Otherwise the table is the population."""
    if spec.observed != "calendar":
        return "FALSE"
    return "TRUE" if not spec.target_column and spec.timed != ["events"] else "row_no < 0"


def write_row_sets(spec: CaseSpec) -> dict[str, str]:
    """Return by name the queries that features aggregate. Each joins `cases` to a source's rows.

    Stored features refer to these names and to their columns, so a change to either needs a migration.
    """
    row_sets = write_history_row_sets(spec) if spec.history else {}
    row_sets |= write_event_row_sets(spec) if spec.events else {}
    for name in spec.ledgers:
        row_sets |= write_ledger_row_sets(name, spec)
    return row_sets


def write_features_query(
    spec: DatasetSpec, names: Iterable[str], where: bool = False
) -> tuple[str, dict[str, Term]]:
    """Return a query for `case_no` and the columns `names`, and each column's alias and kind in it.

    With `where`, it also has `in_population`.
    """
    available = (
        build_identifiers(spec) | build_features(spec) | build_auxiliary_features(spec, spec.baseline_column)
    )
    columns = {name: Term(make_alias(name), feature.kind) for name, feature in available.items()}
    layers: dict[str, str] = {}
    for index, (name, expression) in enumerate(spec.derive.items()):
        term = cast_to_feature(translate(expression, _make_terms(columns), f"`derive.{name}`"))
        layers[key := make_alias(name, f"d{index}")] = term.sql
        columns[name] = Term(key, term.kind)
    requested = {name: columns[name] for name in names}
    selected = ["case_no", *(term.sql for term in requested.values())]
    if where:
        selected.append(
            f"{translate_condition(spec.where or '1', _make_terms(columns), '`where`')} AS in_population"
        )

    referenced_sql = " ".join(selected)
    for key in reversed(list(layers)):
        if key in referenced_sql:
            referenced_sql += layers[key]
        else:
            del layers[key]
    row_sets, used = write_row_sets(spec), {}
    for name, feature in available.items():
        if make_alias(name) in referenced_sql:
            rows = re.sub(r"\{(\w+)\}", lambda match: row_sets[match[1]], feature.rows)
            used[make_alias(name)] = Aggregate(feature.sql, rows, feature.default)
    query = write_aggregation(used, write_case_joins(spec))
    for key, sql in layers.items():
        query = append_columns(query, **{key: sql})
    return f"SELECT {', '.join(selected)} FROM ({query}) c", requested


def _make_terms(columns: dict[str, Term]) -> dict[str, Term]:
    return {name: make_column_term(term.sql, term.kind) for name, term in columns.items()}
