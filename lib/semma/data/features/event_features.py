"""Each case's sequence of events up to its date, and the count and recency of each kind."""

from collections.abc import Iterator
from functools import partial

from semma.data.case_spec import CaseSpec
from semma.data.features.feature_spec import FeatureSpec
from semma.data.features.open_items import (
    get_item_table,
    write_is_invoice,
    write_late_start,
    write_overdue_rows,
)
from semma.data.sql import timestamps
from semma.data.sql.clauses import (
    Aggregate,
    Anchors,
    get_table_name,
    make_alias,
    write_if,
    write_in,
    write_literal,
)

LOG = "event_log"  # The table of customer, moment and event.
OVERDUE, PAID_LATE = "OVERDUE", "PAID_LATE"


def write_event_queries(spec: CaseSpec) -> dict[str, str]:
    """Return a query for each source's events.

    Those of a ledger are its `event` column, and its invoices that become overdue or are paid late.
    """
    queries = {
        "events": [f"SELECT customer, moment, event FROM {get_table_name('events')}"]
        * ("events" in spec.types)
    }
    for name, ledger in spec.ledgers.items():
        parts = queries[name] = []
        if ledger.event:
            event = make_alias(ledger.event)
            parts.append(
                f"SELECT customer, moment, {event} AS event FROM "
                f"{get_item_table(name)} WHERE {event} IS NOT NULL"
            )
        if ledger.due:
            prefix = f"{name} " * (sum(bool(other.due) for other in spec.ledgers.values()) > 1)
            overdue, paid_late = (f"{write_literal(prefix + kind)} AS event" for kind in (OVERDUE, PAID_LATE))
            is_late = f"{write_is_invoice()} AND paid >= {write_late_start('due', 0)}"
            parts.append(f"SELECT customer, moment, {overdue} FROM ({write_overdue_rows(name, 0)}) o")
            parts.append(
                f"SELECT customer, paid AS moment, {paid_late} FROM {get_item_table(name)} i WHERE {is_late}"
            )
    return {name: " UNION ALL ".join(parts) for name, parts in queries.items() if parts}


def build_event_anchors(spec: CaseSpec) -> Anchors:
    """Return each candidate's last known event, and the start of its look-back.

    With no observation date, the look-back ends at the case's own last event.
    """
    rows = (
        f"SELECT c.case_no, e.moment FROM candidates c JOIN {LOG} e ON e.customer = c.customer AND e.moment "
        "<= c.as_of"
    )
    now = "COALESCE(events_last, 0)" if spec.observed == "never" else "as_of"
    start = (
        timestamps.write_shift("events_now", spec.look_back, -1)
        if spec.look_back
        else str(timestamps.MISSING + 1)
    )
    layers = [{"events_now": now}, {"events_after": start}]
    return Anchors("events_last", Aggregate("MAX(moment)", rows), layers, "events_last > events_after")


def write_case_events(spec: CaseSpec, include_ignored: bool = False) -> str:
    """Return a query for the events in each case's look-back: case_no, moment, event and events_now."""
    assert spec.events
    row_filter = "" if include_ignored else f" WHERE NOT {write_in('e.event', spec.events.ignored)}"
    return (
        f"SELECT c.case_no, e.moment, e.event, c.events_now FROM cases c JOIN {LOG} e "
        f"ON e.customer = c.customer AND e.moment > c.events_after AND e.moment <= c.as_of{row_filter}"
    )


def write_event_row_sets(spec: CaseSpec) -> dict[str, str]:
    """Return the row set `event_counts`, which has a row for each case and kind of event."""
    age = f"CAST({timestamps.write_age('events_now', 'moment', spec.dated)} AS FLOAT)"
    rows = (
        f"SELECT case_no, event, COUNT(*) AS times, MIN({age}) AS newest, MAX({age}) AS oldest "
        f"FROM ({write_case_events(spec, include_ignored=True)}) e GROUP BY case_no, event"
    )
    return {"event_counts": rows}


def build_event_features(spec: CaseSpec) -> Iterator[FeatureSpec]:
    """Yield the count and the recency of each counted kind, and of all events that are not ignored."""
    assert spec.events
    unit, in_window = "day" if spec.dated else "step", f" in {spec.look_back}" if spec.look_back else ""
    make_feature = partial(FeatureSpec, rows="{event_counts}", source="events", window=spec.look_back)
    any_kind = f"NOT {write_in('event', spec.events.ignored)}"
    kinds = [(kind, kind, kind, f"event = {write_literal(kind)}") for kind in spec.events.counted]
    for kind, singular, plural, condition in [*kinds, ("any_event", "event", "events", any_kind)]:
        yield make_feature(
            f"{kind}_count",
            f"CAST(SUM({write_if(condition, 'times')}) AS FLOAT)",
            default="0",
            column=kind,
            statistic="count",
            description=f"number of {plural}{in_window}",
            absence=f"no {plural}{in_window}",
        )
        yield make_feature(
            f"{unit}s_since_{kind}",
            f"MIN({write_if(condition, 'newest')})",
            column=kind,
            statistic="recency",
            unit=unit,
            description=f"{unit}s since the last {singular}",
            subject=f"last {singular}",
            absence=f"no {singular}{in_window}",
        )
    yield make_feature(
        f"{unit}s_since_first_event",
        f"MAX({write_if(any_kind, 'oldest')})",
        statistic="tenure",
        unit=unit,
        description=f"{unit}s since the first event{in_window}",
    )
