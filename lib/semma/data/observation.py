"""Which customers are observed, when, and how far back their cases look."""

import numpy as np
import pandas as pd

from semma.data.features.open_items import get_interval_table, get_item_table, write_is_invoice, write_is_open
from semma.data.sources.extent import Extent
from semma.data.sources.funnel import NO_OBSERVATION_DATE
from semma.data.sources.tables import Sources
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name
from semma.durations import Duration
from semma.errors import InputError

MAX_CASE_COUNT = 10_000_000

_MAX_DATE_COUNT = 100_000
_MIN_PERIOD_RATIO = 0.9  # Every 4 weeks is every month.
# Below this, a longer look-back on the later dates is worth more than an equal one on all.
_MIN_LOOK_BACK = Duration(6, "month")
_MIN_LOOK_BACK_PERIOD_COUNT = 6


def write_candidates_query(spec: DatasetSpec, dates: list[str], include_churned: bool = False) -> str:
    """Return a query for the possible cases: `customer`, `row_no` in the table or -1, `as_of` and `left_out`.

    `left_out` is the reason for exclusion, if any. `dates` are the calendar's timestamps. For other kinds of
    observation there is one or none, at which the data is cut off; invoices are then those that are open.
    `include_churned` adds the customers who are not in the table. With it, or with no table, the query reads
    a table `customers`.
    """
    table, cutoff = get_table_name("table"), dates[0] if dates else str(timestamps.FOREVER)
    unmatched = "SELECT customer, -1 AS row_no FROM customers"
    all_customers = f"SELECT customer, row_no FROM {table}" if "table" in spec.types else unmatched
    if include_churned:
        all_customers += f" UNION ALL {unmatched} WHERE customer NOT IN (SELECT customer FROM {table})"
    has_dates = spec.date_name in spec.types.get("table", {})

    def write_select(source: str, as_of: str, reasons: dict[str, str] | None = None) -> str:
        branches = "".join(f" WHEN {sql} THEN '{reason}'" for reason, sql in (reasons or {}).items())
        left_out = f"CASE{branches} END" if branches else "CAST(NULL AS VARCHAR)"
        columns = f"t.customer, t.row_no{', i.row_no AS invoice_no' * bool(spec.invoices)}"
        return f"SELECT {columns}, CAST({as_of} AS BIGINT) AS as_of, {left_out} AS left_out FROM {source}"

    def write_versions(timestamp: str) -> tuple[str, str]:
        """Return the customers, and the condition that selects a dated table's row for `timestamp`."""
        if not has_dates:
            return f"({all_customers}) t", "TRUE"
        until = "LEAD(moment) OVER (PARTITION BY customer ORDER BY moment)"
        rows = f"(SELECT customer, row_no, moment, {until} AS next_moment FROM {table}) t"
        return rows, f"t.moment <= {timestamp} AND (t.next_moment IS NULL OR {timestamp} < t.next_moment)"

    if name := spec.invoices:
        rows, current = write_versions("i.moment")
        rows += f" JOIN {get_item_table(name)} i ON i.customer = t.customer AND {current}"
        if dates:
            rows += (
                " WHERE i.row_no IN (SELECT row_no FROM "
                f"{get_interval_table(name)} s WHERE {write_is_open(cutoff)})"
            )
        reasons = {"credit notes": f"NOT {write_is_invoice()}", "invoices with no due date": "i.due IS NULL"}
        return write_select(rows, "i.moment", reasons)
    if spec.observed == "calendar":
        days = f"(VALUES {', '.join(f'({date})' for date in dates)}) AS d(as_of)"
        rows, current = write_versions("d.as_of")
        return write_select(f"{rows} JOIN {days} ON {current}", "d.as_of")
    if spec.after is not None:
        rows = " UNION ALL ".join(
            f"SELECT customer, moment FROM {get_table_name(name)}" for name in spec.timed
        )
        first_rows = f"SELECT customer, MIN(moment) AS moment FROM ({rows}) r GROUP BY customer"
        as_of = timestamps.write_shift("f.moment", spec.after)
        reasons = {
            "customers with no first record": f"f.moment IS NULL OR f.moment > {cutoff}",
            f"customers whose first record is under {spec.after} old": f"{as_of} > {cutoff}",
        }
        return write_select(
            f"({all_customers}) t LEFT JOIN ({first_rows}) f ON f.customer = t.customer", as_of, reasons
        )
    if not has_dates:
        return write_select(f"({all_customers}) t", cutoff)
    reasons = {NO_OBSERVATION_DATE: "t.moment IS NULL"} if spec.timed else {}
    if not dates:
        return write_select(f"{table} t", "t.moment", reasons)
    latest = f"MAX(CASE WHEN t.moment <= {cutoff} THEN t.moment END) OVER (PARTITION BY t.customer)"
    reasons["rows dated after the date of scoring"] = f"t.moment > {cutoff}"
    return write_select(
        f"{table} t", cutoff, reasons | {"rows of customers with a later row": f"t.moment < {latest}"}
    )


def list_training_dates(spec: DatasetSpec, sources: Sources, every: str | None) -> list[int]:
    if spec.observed == "after":
        return [max(sources.ends.values())]
    if spec.observed != "calendar":
        return []
    if spec.dates:
        return sorted({timestamps.parse(date, spec.dated, "`observe.dates`") for date in spec.dates})
    step = spec.period or Duration(1, "month" if spec.dated else "step")
    step = timestamps.parse_duration(every, spec.dated, "`observe.every`") if every else step
    if not (dates := _list_regular_dates(spec, sources, step)):
        raise InputError(f"The data covers less than {step}. Observe more often, or list `observe.dates`.")
    return dates


def get_last_date(ends: dict[str, int], spec: DatasetSpec) -> int:
    """Return the data's last date; or the history's, if other sources reach a period that it lacks."""
    latest = max(ends.values())
    if (
        spec.period
        and latest >= timestamps.evaluate(timestamps.write_shift("t", spec.period), [ends["history"]])[0]
    ):
        return _shift_to_period_end([ends["history"]], spec)[0]
    return latest


def _list_regular_dates(spec: DatasetSpec, sources: Sources, every: Duration) -> list[int]:
    """Return the end of each period that the data covers, or of every few, counting back from the last."""
    extent, period = sources.extents[spec.timed[0]], spec.period
    if period and every.days >= _MIN_PERIOD_RATIO * period.days:
        # The history's own dates, so that each case has its latest row.
        last = sources.query_frame(
            f"SELECT {timestamps.write_period('moment', period)} AS number, MAX(moment) AS moment FROM "
            f"{get_table_name('history')} WHERE moment BETWEEN "
            f"{extent.start} AND {extent.end} GROUP BY 1 ORDER BY "
            "1"
        )
        is_due = (last["number"].max() - last["number"]) % every.in_periods(period) == 0
        return _shift_to_period_end(last["moment"][is_due].tolist(), spec)
    unit = Duration(1, every.unit)
    first, last_period = timestamps.evaluate(timestamps.write_period("t", unit), [extent.start, extent.end])
    if (last_period - first) // every.size > _MAX_DATE_COUNT:
        raise InputError(
            f"Observing every {every} gives more than {_MAX_DATE_COUNT:,} dates. Observe less often."
        )
    last_period -= timestamps.evaluate(timestamps.write_last_day("t", unit), [last_period])[0] > extent.end
    return timestamps.evaluate(
        timestamps.write_last_day("t", unit), np.arange(last_period, first - 1, -every.size)[::-1]
    ).tolist()


def _shift_to_period_end(dates: list[int], spec: DatasetSpec) -> list[int]:
    if spec.history and spec.observes_at_period_end:
        period = spec.history.period
        return timestamps.evaluate(
            timestamps.write_last_day(timestamps.write_period("t", period), period), dates
        ).tolist()
    return dates


def is_warming_up(observations: pd.DataFrame, spec: DatasetSpec, sources: Sources) -> np.ndarray:
    """Return a mask of the cases with a truncated look-back, on at most a third of the usable dates."""
    as_of = observations["as_of"].to_numpy()
    usable_dates = np.unique(
        as_of[observations["horizon_end"].to_numpy() <= as_of.max(initial=timestamps.MISSING)]
    )
    early, first_source = usable_dates[: (len(usable_dates) + 1) // 3], spec.timed[0]
    return np.isin(as_of, early[_is_truncated(early, spec, first_source, sources.extents[first_source])])


def has_full_look_back(observations: pd.DataFrame, spec: DatasetSpec, sources: Sources) -> np.ndarray:
    """Return a mask of the cases whose look-back the data covers."""
    as_of, is_full = observations["as_of"].to_numpy(), np.ones(len(observations), bool)
    if spec.observed != "calendar" and not spec.invoices:
        return is_full
    for name in spec.timed:
        is_full &= ~_is_truncated(as_of, spec, name, sources.extents[name])
    return is_full


def _is_truncated(dates: np.ndarray, spec: DatasetSpec, source: str, extent: Extent) -> np.ndarray:
    if source == "history" and spec.history:
        periods = timestamps.evaluate(
            timestamps.write_period("t", spec.history.period), [extent.start, *np.unique(dates)]
        )
        return np.isin(dates, np.unique(dates)[periods[1:] - periods[0] + 1 < spec.history.window])
    if spec.look_back:
        return (
            timestamps.evaluate(timestamps.write_shift("t", spec.look_back, -1), dates)
            < extent.start - timestamps.DAY
        )
    return np.zeros(len(dates), bool)


def shorten_look_back(
    spec: DatasetSpec, sources: Sources, train: pd.DataFrame
) -> tuple[DatasetSpec, list[str]]:
    """Return `spec` with its default look-back truncated to what `train` has, and each new length as text.

    Otherwise a mean or a count would cover more time in the test and in scoring than in training.
    """
    descriptions: list[str] = []

    def get_common_depth(depth: pd.Series, min_depth: int) -> int:
        by_date = depth.groupby(train["as_of"].to_numpy()).max()
        max_depth = int(by_date.max())
        return (
            max(int(by_date.min()), min(max_depth, min_depth)) if spec.observed == "calendar" else max_depth
        )

    if len(train) and (history := spec.history):
        first = timestamps.evaluate(
            timestamps.write_period("t", history.period), [sources.extents["history"].start]
        )[0]
        depth = (train["period_no"] - first + 1) * (train["history_last"] != timestamps.MISSING)
        if (periods := max(get_common_depth(depth, _MIN_LOOK_BACK_PERIOD_COUNT), 2)) < history.window:
            spec = spec.copy_with(history=history.copy_with(window=periods))
            descriptions.append(f"{history.period.times(periods)} of history")
    if len(train) and "events" in spec.types and spec.look_back:
        depth = (train["as_of"] - sources.extents["events"].start) // timestamps.DAY + 1
        if (days := max(get_common_depth(depth, round(_MIN_LOOK_BACK.days)), 1)) < spec.look_back.days:
            spec = spec.copy_with(look_back=Duration(days, "day"))
            descriptions.append(f"{spec.look_back} of events")
    return spec, descriptions
