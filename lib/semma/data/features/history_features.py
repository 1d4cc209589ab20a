"""Features from a history of amounts per period, as of each case's date."""

from collections.abc import Iterator
from dataclasses import replace

from semma.data.case_spec import CaseSpec, HistorySpec
from semma.data.features.feature_spec import FeatureSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import (
    Aggregate,
    Anchors,
    get_table_name,
    make_alias,
    write_if,
    write_literal,
    write_ratio,
    write_rounding,
)
from semma.data.sql.expressions import Term, make_column_term
from semma.durations import Duration

_LAG_COUNT = 4

_ROWS = get_table_name("history")


def get_depth_name(period: Duration) -> str:
    """Return the name of the feature that counts the periods with a row."""
    return f"{period.word}s_of_history"


def build_history_anchors(spec: CaseSpec, end: str) -> Anchors:
    """Return each candidate's last known row, then its `period_no`, the latest period whose row was due.

    A row is overdue by the customer's own billing day. So customers who are billed on the 5th and on the
    25th both have a latest bill on the 15th. With no observation date, the look-back ends at the `end` of
    the history, or at the case's own last row.
    """
    history, now = spec.history, "c.as_of"
    assert history
    if history.waits_for_end:
        period_index = timestamps.write_period(now, history.period)
        start, last_day = (
            write_bound(period_index, history.period)
            for write_bound in (timestamps.write_period_start, timestamps.write_last_day)
        )
        now = f"CASE WHEN c.as_of < {last_day} THEN {start} - 1 ELSE c.as_of END"
    if history.shared_calendar:
        now = f"CASE WHEN c.as_of = {timestamps.FOREVER} THEN {end} ELSE c.as_of END"
    rows = (
        f"SELECT c.case_no, h.moment FROM candidates c JOIN {_ROWS} h ON h.customer = c.customer AND "
        f"h.moment <= {now}"
    )
    if spec.observed == "never" and not history.shared_calendar:
        now = "COALESCE(c.history_last, 0)"
    period, last = history.period, "COALESCE(history_last, history_now)"
    due = timestamps.write_shift(
        last,
        period,
        f"{timestamps.write_period('history_now', period)} - {timestamps.write_period(last, period)}",
    )
    layers = [
        {"history_now": now},
        {
            "period_no": (
                f"{timestamps.write_period('history_now', period)} "
                f"- CASE WHEN {due} > history_now THEN 1 ELSE 0 END"
            )
        },
        {"history_from": timestamps.write_period_start(f"period_no - {history.window - 1}", period)},
    ]
    return Anchors("history_last", Aggregate("MAX(moment)", rows), layers, "history_last >= history_from")


def build_row_terms(spec: CaseSpec, as_of: str | None = None) -> dict[str, Term]:
    """Return the values of the history's row `h`. Those that are filled in after `as_of` are NULL."""
    history = spec.history
    assert history
    terms = {}
    for column in spec.types["history"]:
        is_late = as_of and history.filled_on and column not in history.known
        known = f"h.{make_alias(history.filled_on or '')} <= {as_of}" if is_late else ""
        if column in history.amounts + history.statuses or spec.kind("history", column) == "date":
            terms[column] = make_column_term(
                write_if(known, f"h.{make_alias(column)}"), spec.kind("history", column)
            )
    return terms


def write_period_aggregate(history: HistorySpec, column: str, sql: str, condition: str = "") -> str:
    """Return SQL for the value of `column` in a period. For "last", ties in time go to the maximum."""
    method, values = history.repeats.get(column, "max"), write_if(condition, sql)
    if method == "last":
        return f"MAX({write_if('moment = period_last', values)})"
    return f"{'AVG' if method == 'mean' else method.upper()}({values})"


def write_history_rows(spec: CaseSpec, columns: list[str], offset: int = 0, extra_columns: str = "") -> str:
    """Return a query for `columns` of the rows in each case's look-back, without the last `offset` periods.

    `lag` is 0 for the latest period that is included. `extra_columns` is appended to the select list.
    """
    assert spec.history
    terms = build_row_terms(spec, "c.as_of")
    values = "".join(f", {terms[column].sql} AS {make_alias(column)}" for column in columns)
    lag = f"c.period_no - {timestamps.write_period('h.moment', spec.history.period)} - {offset}"
    return (
        f"SELECT c.case_no, h.moment, {lag} AS lag{values}{extra_columns} FROM cases c JOIN {_ROWS} h "
        "ON h.customer = c.customer AND h.moment >= c.history_from AND h.moment <= c.history_last"
    ) + f" WHERE {lag} >= 0" * bool(offset)


def write_history_row_sets(spec: CaseSpec) -> dict[str, str]:
    """Return the row sets of the amounts by period, now and one period earlier, and of the statuses."""
    assert spec.history
    return {
        "periods_0": _write_period_rows(spec, offset=0),
        "periods_1": _write_period_rows(spec, offset=1),
        "statuses": write_history_rows(spec, spec.history.statuses, extra_columns=", c.history_last"),
    }


def build_history_features(spec: CaseSpec, offset: int = 0) -> Iterator[FeatureSpec]:
    """Yield the statistics of the look-back, without its last `offset` periods (0 or 1)."""
    history = spec.history
    assert history
    period_count = max(history.window - offset, 1)
    template = FeatureSpec(
        "", "", f"{{periods_{offset}}}", source="history", window=history.period.times(period_count)
    )
    for column in history.amounts:
        yield from _build_amount_features(replace(template, column=column), period_count, history.period)
    yield replace(
        template,
        name=get_depth_name(history.period),
        sql="CAST(COUNT(*) AS DOUBLE)",
        default="0",
        statistic="count",
        description=f"{history.period.word}s of history",
    )
    for column in [] if offset else history.statuses:
        yield from _build_status_features(replace(template, column=column, rows="{statuses}"), history)


def build_baseline_feature(column: str) -> FeatureSpec:
    """Return `column` in the last period of the look-back that has a value, or else 0."""
    sql = f"ARG_MIN({make_alias(column)}, {write_if(f'{make_alias(column)} IS NOT NULL', 'lag')})"
    return FeatureSpec(
        column,
        sql,
        "{periods_0}",
        "0",
        source="history",
        column=column,
        statistic="last_known",
        role="baseline",
    )


def _write_period_rows(spec: CaseSpec, offset: int) -> str:
    """Return a query with the amounts of each case and `lag`."""
    history = spec.history
    assert history
    rows = write_history_rows(spec, history.amounts, offset)
    if not history.repeats:
        return rows
    if "last" in history.repeats.values():
        rows = f"SELECT p.*, MAX(moment) OVER (PARTITION BY case_no, lag) AS period_last FROM ({rows}) p"
    values = ""
    for column in history.amounts:
        alias = make_alias(column)
        value = write_rounding(write_period_aggregate(history, column, alias), f"SUM(ABS({alias}))")
        values += f", {value} AS {alias}"
    return f"SELECT case_no, lag{values} FROM ({rows}) p GROUP BY case_no, lag"


def _build_amount_features(
    template: FeatureSpec, period_count: int, period: Duration
) -> Iterator[FeatureSpec]:
    x, label = make_alias(template.column), template.column.replace("_", " ")
    unit, window = period.word, template.window

    def write_lagged(lag: int) -> str:
        return f"MAX({write_if(f'lag = {lag}', x)})"

    def make_feature(statistic: str, sql: str, description: str, suffix: str = "") -> FeatureSpec:
        name = f"{template.column}_{suffix or statistic}"
        return replace(template, name=name, sql=sql, statistic=statistic, description=description)

    scale = f"ABS(AVG({x})) + COALESCE(STDDEV_SAMP({x}), 0)"
    mean = write_rounding(f"AVG({x})", scale)
    yield make_feature("last", write_lagged(0), f"latest {label}")
    for lag in range(1, min(_LAG_COUNT, period_count)):
        ago = f"{lag} {unit}{'s' * (lag > 1)} ago"
        yield make_feature("lagged", write_lagged(lag), f"{label} {ago}", ago.replace(" ", "_"))
    yield make_feature("mean", mean, f"average {label} in {window}")
    if period_count == 1:
        return
    trend = write_if(f"COUNT({x}) > 1", f"-REGR_SLOPE({x}, lag)")
    yield make_feature("spread", write_rounding(f"STDDEV_SAMP({x})", scale), f"spread of {label} in {window}")
    yield make_feature("max", f"MAX({x})", f"highest {label} in {window}")
    yield make_feature("change", f"{write_lagged(0)} - {write_lagged(1)}", f"latest change in {label}")
    yield make_feature("trend", write_rounding(trend, scale), f"trend of {label} in {window}")
    yield make_feature(
        "vs_mean", write_ratio(write_lagged(0), mean), f"latest {label} over its average in {window}"
    )
    recency = f"CAST(MIN({write_if(f'{x} <> 0', 'lag')}) AS DOUBLE)"
    description = f"{unit}s since {label} was other than 0"
    yield replace(make_feature("recency", recency, description, f"{unit}s_since_nonzero"), unit=unit)


def _build_status_features(template: FeatureSpec, history: HistorySpec) -> Iterator[FeatureSpec]:
    column, unit = template.column, history.period.word
    yield replace(
        template,
        name=f"{column}_last",
        sql=f"MAX({write_if('moment = history_last', make_alias(column))})",
        kind="text",
        statistic="last",
        description=f"latest {column}",
    )
    for level in history.levels.get(column, []):
        has_level = f"{make_alias(column)} = {write_literal(level)}"
        yield replace(
            template,
            name=f"{column}_{level}_count",
            sql=f"CAST(COUNT({write_if(has_level)}) AS DOUBLE)",
            default="0",
            statistic="count",
            description=f"times {column} was {level} in {template.window}",
        )
        yield replace(
            template,
            name=f"{unit}s_since_{column}_{level}",
            sql=f"CAST(MIN({write_if(has_level, 'lag')}) AS DOUBLE)",
            statistic="recency",
            unit=unit,
            description=f"{unit}s since {column} was {level}",
        )
