"""The calendar, as SQL. A timestamp (`moment`) counts microseconds since 1970, or millionths of a step."""

from functools import cache
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from semma.durations import Duration
from semma.errors import InputError

STEP = 10**6
DAY = 86_400 * STEP
MISSING = np.iinfo(np.int64).min  # As numpy stores NaT.
FOREVER = np.iinfo(np.int64).max

_LENGTHS = {"step": STEP, "hour": DAY // 24, "day": DAY, "week": 7 * DAY}
_FIRST_MONDAY = 4 * DAY


def get_unit(dated: bool) -> int:
    """Return the length of what ages are counted in: a day, or a step."""
    return DAY if dated else STEP


def write_age(now: str, then: str, dated: bool = True) -> str:
    return f"CAST({now} - {then} AS DOUBLE) / {get_unit(dated)}"


def write_period(timestamp: str, period: Duration) -> str:
    """Return SQL for the index of the `period` that holds `timestamp`. Weeks start on Monday."""
    if period.unit != "month":
        return _write_floor_division(
            f"{timestamp} - {_get_period_origin(period)}", _LENGTHS[period.unit] * period.size
        )
    month = f"(YEAR(MAKE_TIMESTAMP({timestamp})) * 12 + MONTH(MAKE_TIMESTAMP({timestamp})) - {1970 * 12 + 1})"
    return month if period.size == 1 else _write_floor_division(month, period.size)


def write_period_start(period_index: str, period: Duration) -> str:
    if period.unit == "month":
        return _write_month_shift("CAST(0 AS BIGINT)", f"({period_index}) * {period.size}")
    length = _LENGTHS[period.unit] * period.size
    return f"(CAST({period_index} AS BIGINT) * {length} + {_get_period_origin(period)})"


def write_last_day(period_index: str, period: Duration) -> str:
    """Return the start of a period's last day, hour or step."""
    return (
        f"({write_period_start(f'{period_index} + 1', period)} - {min(_LENGTHS.get(period.unit, DAY), DAY)})"
    )


def write_shift(timestamp: str, duration: Duration, count: int | str = 1) -> str:
    """Return SQL for `timestamp` plus `count` times `duration`. Month ends map to month ends."""
    if duration.unit != "month":
        return f"({timestamp} + CAST({count} AS BIGINT) * {_LENGTHS[duration.unit] * duration.size})"
    months, next_day = f"({count}) * {duration.size}", f"{timestamp} + {DAY}"
    return (
        f"CASE WHEN DAY(MAKE_TIMESTAMP({next_day})) = 1 THEN {_write_month_shift(next_day, months)} - {DAY} "
        f"ELSE {_write_month_shift(timestamp, months)} END"
    )


def evaluate(sql: str, values: Any) -> np.ndarray:
    """Return the value of `sql`, an expression in `t`, for each of the timestamps `values`.

    >>> decode(evaluate(write_shift("t", Duration(1, "month")), [30 * DAY]), True).astype(str).tolist()
    ['1970-02-28T00:00:00.000000']
    """
    codes, distinct = pd.factorize(np.asarray(values, np.int64))
    with get_connection() as database:
        database.register("moments", pd.DataFrame({"t": distinct}))
        return database.execute(f"SELECT {sql} AS v FROM moments").fetchnumpy()["v"][codes]


def get_connection() -> duckdb.DuckDBPyConnection:
    """Return a connection with no tables, for sums on values that are in memory."""
    return _open_database().cursor()


@cache
def _open_database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"temp_directory": "", "threads": 1})


def _write_month_shift(timestamp: str, months: str) -> str:
    return f"EPOCH_US(MAKE_TIMESTAMP({timestamp}) + INTERVAL (CAST({months} AS INTEGER)) MONTH)"


def _write_floor_division(sql: str, length: int) -> str:
    return f"CAST(FLOOR(CAST({sql} AS DOUBLE) / {length}) AS BIGINT)"


def _get_period_origin(period: Duration) -> int:
    return _FIRST_MONDAY if period.unit == "week" else 0


def is_dated(column: pd.Series) -> bool:
    return pd.api.types.is_datetime64_any_dtype(column)


def encode(column: pd.Series) -> np.ndarray:
    """Return a `column` of dates or positions as timestamps, MISSING where it is empty."""
    if is_dated(column):
        return column.to_numpy("datetime64[us]").view(np.int64)
    values = column.to_numpy(float, na_value=np.nan)
    known = np.isfinite(values)
    return np.where(known, np.rint(np.where(known, values, 0) * STEP).astype(np.int64), MISSING)


def decode(timestamp: np.ndarray, dated: bool) -> np.ndarray:
    """Return the encoded `timestamp` array as dates if `dated`, and else as positions."""
    return (
        timestamp.view("datetime64[us]")
        if dated
        else np.where(timestamp == MISSING, np.nan, timestamp / STEP)
    )


def parse(value: Any, dated: bool, setting: str) -> int:
    """Return the timestamp of `value`, the date or position that `setting` gave."""
    try:
        if not dated:
            return round(float(value) * STEP)
        parsed = pd.to_datetime(str(value), format="ISO8601", utc=True)
        if len(str(value)) <= len("2024-06"):
            raise ValueError("no day")
        return int(parsed.tz_localize(None).as_unit("us").asm8.view(np.int64))
    except ValueError, TypeError, OverflowError, AttributeError:
        expected = "a date such as 2024-06-30" if dated else "a number, as the data's times are positions"
        raise InputError(f'{setting} is "{value}". It must be {expected}.') from None


def to_text(timestamp: int, dated: bool) -> str:
    if not dated:
        return f"{timestamp / STEP:.15g}"
    text = str(np.datetime64(int(timestamp), "us").astype("datetime64[s]"))
    return text.replace("T", " ").removesuffix(" 00:00:00")


def parse_duration(text: str, dated: bool, setting: str) -> Duration:
    duration = Duration.parse(text)
    if dated and duration.unit == "step" and duration.size:
        raise InputError(f"{setting} needs a unit, as the data has dates. Write {duration.size}d for days.")
    if not dated and duration.unit != "step":
        raise InputError(f"{setting} is {duration}, but the data's times are positions. Give a plain number.")
    return duration
