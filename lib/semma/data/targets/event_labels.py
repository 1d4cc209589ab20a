"""Labels that depend on whether a row occurs within the horizon."""

from semma.data.case_spec import CaseSpec
from semma.data.features.event_features import LOG, write_event_queries
from semma.data.features.open_items import get_item_table
from semma.data.sources.tables import Sources
from semma.data.sql import timestamps
from semma.data.sql.clauses import Aggregate, append_columns, write_aggregation, write_in
from semma.data.targets.base_target import Exclusion
from semma.durations import Duration
from semma.errors import InputError, did_you_mean
from semma.io.names import matching_column


def find_event_kinds(names: list[str] | None, key: str, spec: CaseSpec, sources: Sources) -> list[str]:
    """Return `names`, the value of `target.<key>`, as the sources spell them.

    A single name may also be that of a ledger, any row of which counts.
    """
    names, resolved = names or [], []
    kinds = [
        *(sources.count_event_kinds(LOG) if spec.events else []),
        *(spec.ledgers if len(names) == 1 else []),
    ]
    for name in names:
        if (kind := matching_column(name, kinds)) is None:
            hint = did_you_mean(name, kinds) or " Check its spelling, and `events.event`."
            raise InputError(f'`target.{key}` is "{name}", but no customer has such an event.{hint}')
        resolved.append(kind)
    return resolved


def find_event_source(kind: str, spec: CaseSpec, sources: Sources) -> str:
    """Return the first source that has events of `kind`."""
    if kind in spec.ledgers:
        return kind
    queries = write_event_queries(spec)
    return next(
        name
        for name, sql in queries.items()
        if len(queries) == 1 or kind in sources.count_event_kinds(f"({sql})")
    )


def write_kind_rows(kinds: list[str], spec: CaseSpec) -> str:
    """Return a query for the customer and moment of the events of `kinds`, or of the ledger that it names."""
    if len(kinds) == 1 and kinds[0] in spec.ledgers:
        return f"SELECT customer, moment FROM {get_item_table(kinds[0])}"
    return f"SELECT customer, moment FROM {LOG} WHERE {write_in('event', kinds)}"


def build_last_timestamp(rows: str) -> Aggregate:
    """Return the time of the last of `rows` up to each candidate's date."""
    joined = f"candidates c JOIN ({rows}) m ON m.customer = c.customer AND m.moment <= c.as_of"
    return Aggregate("MAX(value)", f"SELECT c.case_no, m.moment AS value FROM {joined}")


def build_open_state(opening: list[str], clearing: list[str], spec: CaseSpec) -> Exclusion:
    """Return the condition that a candidate has an `opening` event with no `clearing` event since."""
    aggregates = {
        "opened_last": build_last_timestamp(write_kind_rows(opening, spec)),
        "cleared_last": build_last_timestamp(write_kind_rows(clearing, spec)),
    }
    return Exclusion(
        aggregates, "(opened_last IS NOT NULL AND (cleared_last IS NULL OR opened_last > cleared_last))"
    )


def write_first_row_query(table: str, horizon: Duration, timestamp: str = "m.moment") -> str:
    """Return a query for each case's `horizon_end` and `first_row`.

    `first_row` is the earliest `timestamp`, of the rows `m` of `table`, within the case's `horizon`.
    """
    cases = append_columns("SELECT * FROM cases", horizon_end=timestamps.write_shift("as_of", horizon))
    rows = (
        f"SELECT c.case_no, {timestamp} AS moment FROM ({cases}) c JOIN {table} m ON m.customer = c.customer "
        f"WHERE {timestamp} > c.as_of AND {timestamp} <= c.horizon_end"
    )
    return write_aggregation(
        {"first_row": Aggregate("MIN(moment)", rows)}, f"({cases}) c", "c.case_no, c.horizon_end"
    )


def write_occurrence_labels(table: str, horizon: Duration, timestamp: str = "m.moment") -> str:
    """Return a label query in which y = 1 where `write_first_row_query` finds a row."""
    query = write_first_row_query(table, horizon, timestamp)
    return append_columns(query, y="CAST(first_row IS NOT NULL AS DOUBLE)", happened="first_row")
