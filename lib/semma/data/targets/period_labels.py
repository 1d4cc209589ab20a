"""Labels from the history's next periods.

The horizon is a whole number of periods, so that it holds the same number of rows in every month.
"""

from semma.data.case_spec import CaseSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import Aggregate, append_columns, get_table_name, write_aggregation, write_if
from semma.durations import Duration

HISTORY = get_table_name("history")


def write_horizon_rows(spec: CaseSpec, horizon: Duration, value: str, include_current: bool) -> str:
    """Return a query for `value` of each history row `h` in a case's `horizon`.

    `include_current` adds the last row up to the case's date, for which the column `later` is false.
    """
    assert spec.period
    final_period = _write_final_period(horizon, spec.period)
    bounds = {
        "final_from": timestamps.write_period_start(final_period, spec.period),
        "final_to": timestamps.write_period_start(f"{final_period} + 1", spec.period),
    }
    start = (
        "h.moment >= GREATEST(c.history_last, c.history_from)" if include_current else "h.moment > c.as_of"
    )
    return (
        f"SELECT c.case_no, c.final_from, h.moment > c.as_of AS later, h.moment, {value} AS value "
        f"FROM ({append_columns('SELECT * FROM cases', **bounds)}) c JOIN {HISTORY} h "
        f"ON h.customer = c.customer AND {start} AND h.moment < c.final_to"
    )


def write_period_labels(spec: CaseSpec, horizon: Duration, rows: str, **aggregates: str) -> str:
    """Return a label query with `aggregates` over `rows`, which have the columns of `write_horizon_rows`."""
    assert spec.history
    period = spec.history.period
    final_period = _write_final_period(horizon, period)
    aggregates = {"final_row": f"MAX({write_if('moment >= final_from', 'moment')})"} | aggregates
    query = write_aggregation({name: Aggregate(sql, rows) for name, sql in aggregates.items()}, kept="c.*")
    last = f"COALESCE(NULLIF(history_last, {timestamps.MISSING}), as_of)"
    period_count = f"{final_period} - {timestamps.write_period(last, period)}"
    end = f"COALESCE(final_row, {timestamps.write_shift(last, period, period_count)})"
    if spec.history.repeats:  # More rows may come until the period is over.
        end = f"GREATEST({end}, {timestamps.write_last_day(final_period, period)})"
    return f"SELECT case_no, {', '.join(aggregates)}, {end} AS horizon_end FROM ({query}) c"


def write_condition_labels(spec: CaseSpec, horizon: Duration, rows: str) -> str:
    """Return a label query in which y = 1 where the `value` of any later one of `rows` is true."""
    y, happened = (
        f"MAX({write_if('later', 'CAST(value AS DOUBLE)')})",
        f"MIN({write_if('later AND value', 'moment')})",
    )
    return write_period_labels(spec, horizon, rows, y=y, happened=happened)


def list_horizon_notices(spec: CaseSpec, horizon: Duration) -> list[str]:
    """Return a notice if `horizon` was rounded to whole periods."""
    assert spec.period
    rounded = spec.period.times(horizon.in_periods(spec.period))
    if rounded.days == horizon.days:
        return []
    return [f"The horizon of {horizon} is taken as the next {rounded} of the history."]


def _write_final_period(horizon: Duration, period: Duration) -> str:
    return f"period_no + {horizon.in_periods(period)}"
