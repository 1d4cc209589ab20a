"""Moments and durations: dates or plain numbers, and limits counted in steps or in time."""

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from semma.durations import parse_fixed_duration
from semma.errors import InputError

# An int counts steps, a timedelta is time on a dated log, and a float is time on a log timed by numbers.
Limit = int | float | timedelta | None

_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"d": timedelta(days=1), "h": timedelta(hours=1), "min": timedelta(minutes=1)}


def as_times(values: Any, place: str = "The times") -> np.ndarray:
    """`values` as datetime64 (in UTC where they have a zone), int64 or float64."""
    series = pd.Series(values, copy=False)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(series.cat.categories.dtype)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    series = series.infer_objects()
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    if series.dtype.kind in "iuf" or (series.empty and series.dtype.kind != "M"):
        return series.to_numpy(np.float64 if series.dtype.kind == "f" or series.hasnans else np.int64)
    try:
        dates = series if series.dtype.kind == "M" else pd.to_datetime(series, format="ISO8601", utc=True)
    except ValueError, TypeError:
        raise InputError(
            f"{place} must hold numbers, dates, or text such as 2024-01-31, but begins with "
            f"{series.iloc[0]!r}. Convert it with pandas.to_datetime or pandas.to_numeric."
        ) from None
    index = pd.DatetimeIndex(dates)
    return (index.tz_convert(None) if index.tz else index).to_numpy()


def as_clock(times: np.ndarray) -> np.ndarray:
    """Times as floats. Dates become microseconds, which a float holds exactly until the year 2255."""
    if times.dtype.kind == "M":
        times = times.astype("datetime64[us]", copy=False).view(np.int64)
    return times.astype(np.float64)


def as_limit(value: Any, setting: str) -> Limit:
    """Check a limit, and read one given as text.

    >>> as_limit("30d", "max_gap")
    datetime.timedelta(days=30)
    """
    limit = value
    if isinstance(value, str):
        limit = parse_fixed_duration(value, setting)
    elif isinstance(value, np.timedelta64):
        limit = pd.Timedelta(value)
    if isinstance(limit, pd.Timedelta):
        limit = limit.to_pytimedelta()
    elif isinstance(limit, np.number):
        limit = limit.item()
    if limit is None or (type(limit) in (int, float, timedelta) and limit >= limit * 0):
        return limit
    raise InputError(
        f'{setting} is {value!r}. Give a number of steps such as 3, a duration such as "30d", "12h" or '
        '"5min", or a float such as 30.0 where times are plain numbers.'
    )


def on_clock(limit: Limit, dated: bool | None, setting: str) -> tuple[float, bool]:
    """A limit's length and whether that is time, not steps. `dated` is None for a log with no events."""
    if limit is None or isinstance(limit, int):
        return (np.inf if limit is None else float(limit)), False
    if isinstance(limit, timedelta):
        if dated is False:
            raise InputError(
                f"{setting} is {in_words(limit)}, but these events have no dates. Give an int for steps, "
                "or a float for the log's own unit of time."
            )
        return limit / _MICROSECOND, True
    if dated:
        raise InputError(
            f'{setting} is {limit}, which has no unit. Give an int for steps, or a duration such as "30d".'
        )
    return limit, True


def in_words(limit: int | float | timedelta) -> str:
    """
    >>> in_words(timedelta(days=30)), in_words(1), in_words(2.5)
    ('30d', '1 step', '2.5 time units')
    """
    if isinstance(limit, int):
        return f"{limit} step{'' if limit == 1 else 's'}"
    if isinstance(limit, float):
        return f"{limit:.15g} time unit{'' if limit == 1 else 's'}"
    for unit, length in _UNITS.items():
        if not limit % length:
            return f"{limit // length}{unit}"
    return f"{limit.total_seconds():.15g}s"


def limit_to_state(limit: int | float | timedelta) -> dict[str, float]:
    if isinstance(limit, timedelta):
        return {"microseconds": limit // _MICROSECOND}
    return {"steps" if isinstance(limit, int) else "time units": limit}


def limit_from_state(state: dict[str, float]) -> Limit:
    ((unit, length),) = state.items()
    return {"microseconds": _MICROSECOND, "steps": 1, "time units": 1.0}[unit] * length  # type: ignore[operator]
