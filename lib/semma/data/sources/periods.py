"""What kind of history a source is: its period, its columns, and whether its rows keep to them."""

import numpy as np
import pandas as pd

from semma.data.case_spec import CaseSpec, HistorySpec
from semma.data.sources.tables import Sources
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name, make_alias
from semma.durations import Duration
from semma.errors import InputError
from semma.io.names import find_column, matching_column
from semma.study.schema import Study

MAX_PERIOD_COUNT = 5000

_ROWS = get_table_name("history")
_SAMPLE_ROW_COUNT = 200_000
_MAX_IRREGULAR_FRACTION = 0.05
# A date that is set in advance, such as a due date, follows the row's own by one of a few lengths.
_MAX_TERM_COUNT = 8
_MIN_FIXED_TERM_FRACTION = 0.8
# Each period with the longest usual gap in days that points to it, and its default window.
_PERIODS = {
    Duration(1, "hour"): (0.25, 48),
    Duration(1, "day"): (4, 28),
    Duration(1, "week"): (10, 13),
    Duration(2, "week"): (20, 13),
    Duration(1, "month"): (45, 12),
    Duration(2, "month"): (75, 6),
    Duration(3, "month"): (135, 8),
    Duration(6, "month"): (270, 6),
    Duration(12, "month"): (np.inf, 5),
}


def plan_history(spec: CaseSpec, study: Study, sources: Sources, gives_target: bool) -> HistorySpec:
    """Return the spec of the history of `study`. `gives_target` is whether the target reads it."""
    assert study.history
    table, setting = sources.tables["history"], study.history.period
    if not table.values:
        raise InputError(f"{table.title} has no column beside the id and the time. Add the amounts.")
    rows = read_first_customers(sources, "history")
    period = (
        timestamps.parse_duration(setting, spec.dated, "`history.period`")
        if setting
        else _infer_period(rows, spec, table.title)
    )
    window = spec.look_back.in_periods(period) if spec.look_back else _PERIODS.get(period, (0, 12))[1]
    if window > MAX_PERIOD_COUNT:
        raise InputError(
            f"`look_back` covers {window:,} periods of history. The limit is {MAX_PERIOD_COUNT:,}."
        )
    amounts, statuses = (
        [name for name in table.values if spec.kind("history", name) == kind] for kind in ("number", "text")
    )
    filled_on, known = find_late_filled_columns(spec, sources, "history", study.history.known)
    month_labels = period.unit == "month" and _has_month_labels(rows["moment"])
    history = HistorySpec(
        period=period,
        window=window,
        amounts=amounts,
        statuses=statuses,
        repeats=get_repeat_rules(study, amounts),
        filled_on=filled_on,
        known=known,
        month_labels=month_labels,
        waits_for_end=month_labels and spec.observed != "never" and not gives_target,
        shared_calendar=spec.observed == "never" and _has_shared_calendar(sources, period),
    )
    if study.limits and study.limits.of:
        history = history.copy_with(limit_of=find_amount_column(study.limits.of, spec, sources))
        if window < 2:
            raise InputError("`limits.of` needs a `look_back` of at least two periods.")
    return history


def find_amount_column(name: str, spec: CaseSpec, sources: Sources) -> str:
    table = sources.tables["history"]
    if spec.kind("history", column := find_column(name, table.values, table.title)) != "number":
        raise InputError(f'{table.title}: "{column}" must hold amounts, but it does not hold numbers.')
    return column


def get_repeat_rules(study: Study, amounts: list[str]) -> dict[str, str]:
    """Return how each amount's rows in one period are joined. Empty where they are refused."""
    setting = study.history.repeats if study.history else "refuse"
    if isinstance(setting, str):
        return {} if setting == "refuse" else dict.fromkeys(amounts or [""], setting)
    repeats: dict[str, str] = {
        find_column(name, amounts, "`history.repeats`: the history"): method
        for name, method in setting.items()
    }
    for name in amounts:
        if name not in repeats and not matching_column(name, study.ignore):
            raise InputError(
                f'`history.repeats` does not name "{name}". Give it sum, last or mean, or `ignore` it.'
            )
    return repeats


def check_repeats(spec: CaseSpec, sources: Sources, until: int = timestamps.FOREVER) -> None:
    """Raise InputError for two history rows for one period, unless the study says how to join them."""
    if not spec.history or spec.history.repeats:
        return
    period = timestamps.write_period("moment", spec.history.period)
    rows = (
        f"SELECT rowid, customer, {period} AS number FROM {_ROWS} WHERE moment <= {until} AND customer < "
        f"{sources.table_customer_count}"
    )
    # A bit for each period is several times quicker than counting distinct ones. It gives false positives
    # only, where periods are 64 apart.
    bits = "BIT_COUNT(BIT_OR(CAST(1 AS UBIGINT) << CAST(number & 63 AS UBIGINT)))"
    (suspect_count,) = sources.query_row(
        f"SELECT COUNT(*) FROM (SELECT 1 FROM ({rows}) GROUP BY customer HAVING COUNT(*) > {bits})"
    )
    repeated = f"SELECT customer FROM ({rows}) GROUP BY customer, number >> 6 HAVING COUNT(*) > {bits}"
    (customer,) = sources.query_row(f"SELECT MIN(customer) FROM ({repeated})") if suspect_count else (None,)
    if customer is not None:
        customer_rows = sources.query_frame(f"{rows} AND customer = {customer} ORDER BY number, rowid")
        first, second = customer_rows["rowid"][customer_rows["number"].duplicated(keep=False)].iloc[:2] + 1
        raise InputError(
            f"{sources.tables['history'].title} has more than one row for a customer in a period of "
            f"{spec.history.period}, such as data rows {first:,} and {second:,}. If they are parts of one "
            "total, set `repeats: sum` under `history`. If they are invoices or payments, read the file "
            "under `ledgers`. Otherwise remove the duplicates, or set a shorter `period`."
        )


def read_first_customers(sources: Sources, name: str) -> pd.DataFrame:
    """Return the timestamps of the source's first customers, about `_SAMPLE_ROW_COUNT` rows, in order."""
    table = sources.tables[name]
    last = table.customers[: max(_SAMPLE_ROW_COUNT * len(table.customers) // table.rows, 20)][-1]
    dates = [make_alias(column) for column in table.values if table.types[column]["type"] == "date"]
    return sources.query_frame(
        f"SELECT {', '.join(['customer', 'moment', *dates])} FROM {get_table_name(name)} "
        f"WHERE customer <= {last} AND moment IS NOT NULL ORDER BY customer, moment"
    )


def find_late_filled_columns(
    spec: CaseSpec, sources: Sources, name: str, known: list[str] | str | None
) -> tuple[str | None, list[str]]:
    """Return the date column from which a row's values count as known, if any, and the `known` columns.

    Raise InputError if the source has such a column, as a date of payment is, and `known` is None.
    """
    table = sources.tables[name]
    dates = [column for column in table.values if spec.kind(name, column) == "date"]
    rows = read_first_customers(sources, name) if dates and known != "all" else pd.DataFrame()
    later_columns = [column for column in dates if len(rows) and _is_filled_later(rows, make_alias(column))]
    if not later_columns:
        return None, []
    if known is None:
        raise InputError(
            f'{table.title} is dated by "{table.roles["time"]}", '
            f'but each row\'s "{later_columns[0]}" comes later, '
            "so other values in the row may have been filled in since. If the rows are invoices, read them "
            "under `ledgers` with `due` and `paid`. Otherwise list under `known` the columns that are known "
            f'on the row\'s date; the rest then count from "{later_columns[0]}". If all are, '
            "write `known: all`."
        )
    latest = max(later_columns, key=lambda column: (rows[make_alias(column)] - rows["moment"]).median())
    return latest, [find_column(column, table.types, table.title) for column in known]


def _is_filled_later(rows: pd.DataFrame, column: str) -> bool:
    """Return whether `column` follows each row's date at no fixed term, and varies within customers."""
    rows = rows.dropna(subset=column)
    days = (rows[column] - rows["moment"]) // timestamps.DAY
    rows, days = rows[days > 0], days[days > 0]
    terms = days.value_counts(normalize=True).iloc[:_MAX_TERM_COUNT].sum()
    changes = rows.groupby("customer")[column].nunique().sum() - rows["customer"].nunique()
    return bool(
        len(rows)
        and terms < _MIN_FIXED_TERM_FRACTION
        and changes > (len(rows) - rows["customer"].nunique()) / 2
    )


def _infer_period(rows: pd.DataFrame, spec: CaseSpec, title: str) -> Duration:
    """Return the period that fits the typical gap between a customer's rows, or a month with no gaps."""
    gaps = np.diff(rows["moment"])[np.diff(rows["customer"]) == 0]
    if not len(gaps := gaps[gaps > 0]):
        return Duration(1, "month" if spec.dated else "step")
    # Missing periods only lengthen gaps, so look below the median.
    typical_gap = np.quantile(gaps, 0.3, method="lower") / timestamps.get_unit(spec.dated)
    if spec.dated:
        return next(period for period, (max_gap, _) in _PERIODS.items() if typical_gap <= max_gap)
    steps = max(1, round(typical_gap))
    if np.mean(gaps % (steps * timestamps.STEP) != 0) > _MAX_IRREGULAR_FRACTION:
        raise InputError(
            f"{title}: the times are numbers at uneven intervals. If they are the day numbers of Excel or "
            "SAS, export them as dates. If they are positions, set `period` under `history`."
        )
    return Duration(steps, "step")


def _has_month_labels(times: pd.Series) -> bool:
    """Return whether rows are dated at the very start of a month. Such a row may tell of the whole month."""
    month = Duration(1, "month")
    starts = timestamps.evaluate(
        timestamps.write_period_start(timestamps.write_period("t", month), month), times
    )
    return bool(np.mean(starts == times) > 1 - _MAX_IRREGULAR_FRACTION)


def _has_shared_calendar(sources: Sources, period: Duration) -> bool:
    """Return whether most customers have a row in the source's last period, as in a monthly extract."""
    last_period = timestamps.write_period(str(sources.extents["history"].end), period)
    last_rows = (
        f"SELECT MAX(moment) AS last FROM {_ROWS} WHERE customer "
        f"< {sources.table_customer_count} GROUP BY customer"
    )
    (fraction,) = sources.query_row(
        f"SELECT AVG(CAST({timestamps.write_period('last', period)} = {last_period} AS INTEGER)) FROM "
        f"({last_rows})"
    )
    return bool(fraction and fraction >= 0.5)
