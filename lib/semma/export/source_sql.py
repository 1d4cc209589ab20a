"""From a warehouse's raw tables to the cases to score, by the builder's own queries."""

from collections.abc import Collection, Mapping

from semma.data import query
from semma.data.observation import write_candidates_query
from semma.data.sources.cleaning import TextProfile, write_cleaning_layers
from semma.data.sources.extent import write_last_dense_day_query
from semma.data.sources.tables import write_role_columns
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name, make_alias, write_if, write_in
from semma.durations import Duration
from semma.export.translation import CLEANING_PREFIX, quote_name
from semma.export.violations import write_violations_query
from semma.io.column_spec import Types

SCORING_DATE = "(SELECT as_of FROM scoring_date)"


def write_case_tables(
    spec: DatasetSpec, as_of: int | None, customers: Collection[str] | None = None
) -> tuple[dict[str, str], str | None]:
    """Return the named queries from the sources' typed rows to `cases`, and the SQL for the date of scoring.

    With no `as_of`, that date comes from the data. `customers` limits the cases to those ids.
    """
    tables = query.write_prepared_tables(spec)
    today = None if as_of is None else f"CAST({as_of} AS BIGINT)"
    has_own_dates = spec.observed == "table" and spec.date_name in spec.types["table"]
    needs_date = today is None and spec.timed and spec.observed != "never" and not has_own_dates
    needs_history_end = spec.history and spec.history.shared_calendar
    for name in spec.timed if needs_date else ["history"] if needs_history_end else []:
        tables |= _write_end_tables(name, spec)
    if needs_date:
        tables["scoring_date"], today = _write_last_date(spec), SCORING_DATE
    if "table" not in spec.types:
        all_customers = " UNION ALL ".join(
            f"SELECT customer FROM {get_table_name(name)}" for name in spec.timed
        )
        tables["customers"] = f"SELECT DISTINCT customer FROM ({all_customers}) r WHERE customer IS NOT NULL"
    conditions = ["left_out IS NULL", *([] if customers is None else [write_in("customer", customers)])]
    is_invalid = "FALSE"
    if violations := write_violations_query(spec, today):
        tables["violations"] = violations
        is_invalid = "(SELECT SEMMA_RAISE(MIN(message)) FROM violations) IS NOT NULL"
    key = "invoice_no" if spec.invoices else "row_no" if "table" in spec.types else "customer"
    tables["candidates"] = (
        f"SELECT c.*, c.{key} AS case_no, c.customer AS id "
        f"FROM ({write_candidates_query(spec, [today] if today else [])}) "
        f"c WHERE {' AND '.join(conditions)}"
    )
    history_end = f"(SELECT moment FROM {make_alias('history', 'end')})" if needs_history_end else "0"
    # One test, since a planner would take several for rare together, and choose joins fit for a few rows.
    is_excluded = write_if(f"{is_invalid} OR closed OR decided OR (inactive AND row_no < 0)")
    tables["cases"] = (
        f"SELECT * FROM ({query.write_cases_query(spec, history_end)}) "
        f"c WHERE {is_excluded} IS DISTINCT FROM 1"
    )
    return tables, today


def write_cleaning_tables(
    name: str, types: Types, profiles: Mapping[str, TextProfile], raw_table: str
) -> dict[str, str]:
    """Return the named queries that clean the columns in `types` of a source's `raw_table`, in order."""
    tables, previous = {}, f"{raw_table} r"
    raw_columns = {column: f"r.{quote_name(column)}" for column in types}
    for index, layer in enumerate(write_cleaning_layers(types, raw_columns, profiles), 1):
        table = make_alias(name, f"{CLEANING_PREFIX}{index}")
        tables[table], previous = f"SELECT {', '.join(layer)} FROM {previous}", table
    return tables


def write_typed_table(name: str, types: Types, roles: dict[str, str], cleaned_table: str) -> str:
    """Return the query for a source's table as `Sources` has it, with ids in place of customer numbers."""
    values = {column: make_alias(column) for column in types}
    selected = [f"{values[roles['id']]} AS customer"] if "id" in roles else []
    if "id" in roles and name not in ("history", "events"):
        # The same however often it is worked out: rows that tie are alike in all that is read.
        order = dict.fromkeys([values[roles["id"]], *values.values()])
        selected.append(f"ROW_NUMBER() OVER (ORDER BY {', '.join(order)}) AS row_no")
    return f"SELECT {', '.join(selected + write_role_columns(types, roles, values))} FROM {cleaned_table}"


def write_raw_table_name(source_name: str, table_names: Mapping[str, str]) -> str:
    """Return the source's entry in `table_names`, whose parts are taken letter for letter, or the default."""
    if source_name in table_names:
        return ".".join(map(quote_name, table_names[source_name].split(".")))
    # Unquoted where it can be, so that each database finds it in its own case.
    default = f"semma_{source_name}"
    return default if default.isascii() and default.isidentifier() else quote_name(default)


def _write_end_tables(name: str, spec: DatasetSpec) -> dict[str, str]:
    """Return the named queries for the `moment` at which a source ends, as `Sources.ends` has it."""
    paid = spec.ledgers[name].filled_on if name in spec.ledgers and spec.ledgers[name].due else None
    timestamps_query = " UNION ALL ".join(
        f"SELECT {column} AS moment FROM {get_table_name(name)}"
        for column in ["moment", *[make_alias(paid or "")] * bool(paid)]
    )
    days, end = make_alias(name, "days"), make_alias(name, "end")
    if not spec.dated:
        return {end: f"SELECT MAX(moment) AS moment FROM ({timestamps_query}) r"}
    day_number = timestamps.write_period("moment", Duration(1, "day"))
    numbered = f"SELECT moment, {day_number} AS day_no FROM ({timestamps_query}) r"
    last_day = write_last_dense_day_query(f"SELECT day_no, row_count FROM {days}")
    return {
        days: f"SELECT day_no, COUNT(*) AS row_count, MAX(moment) AS moment FROM ({numbered}) r "
        "WHERE moment IS NOT NULL GROUP BY day_no",
        end: f"SELECT MAX(d.moment) AS moment FROM {days} d JOIN ({last_day}) e ON e.day_no = d.day_no",
    }


def _write_last_date(spec: DatasetSpec) -> str:
    """As `observation.get_last_date`."""
    ends = " UNION ALL ".join(f"SELECT moment FROM {make_alias(name, 'end')}" for name in spec.timed)
    latest = f"SELECT MAX(moment) AS as_of FROM ({ends}) e"
    if not (history := spec.history):
        return latest
    known_on = "h.moment"
    if spec.observes_at_period_end:
        known_on = timestamps.write_last_day(
            timestamps.write_period("h.moment", history.period), history.period
        )
    is_past_history = f"l.as_of >= {timestamps.write_shift('h.moment', history.period)}"
    return (
        f"SELECT CASE WHEN {is_past_history} THEN {known_on} ELSE l.as_of END AS as_of "
        f"FROM ({latest}) l CROSS JOIN {make_alias('history', 'end')} h"
    )
