"""Calendar arithmetic in Python and in SQL."""

from datetime import date

import pandas as pd
import pytest

from semma.data.sql import timestamps
from semma.durations import Duration, add_duration

STARTS = pd.Series(pd.date_range("2023-12-01 09:30", "2025-03-31 09:30", unit="us"))


@pytest.mark.parametrize("duration", [(1, "month"), (-13, "month"), (6, "month"), (2, "week"), (5, "hour")])
def test_python_and_sql_add_durations_alike(duration):
    duration = Duration(*duration)
    expected = timestamps.evaluate(timestamps.write_shift("t", duration), timestamps.encode(STARTS))
    actual = add_duration(STARTS, duration)
    assert timestamps.encode(actual).tolist() == expected.tolist()
    assert [add_duration(start, duration) for start in STARTS] == actual.tolist()


def test_month_ends_map_to_month_ends():
    assert add_duration(date(2024, 1, 31), Duration(1, "month")) == date(2024, 2, 29)
    assert add_duration(date(2025, 11, 30), Duration(6, "month")) == date(2026, 5, 31)


@pytest.mark.parametrize("month_count", [1, 6, 12])
def test_a_cooldown_keeps_the_day_of_the_month(month_count):
    ends = add_duration(STARTS, Duration(month_count, "month"), keeps_month_end=False)
    assert (ends == STARTS + pd.DateOffset(months=month_count)).all()


def test_missing_dates_and_positions():
    starts = pd.Series(pd.to_datetime(["2025-02-28", None]))
    assert add_duration(starts, Duration(1, "month")).tolist() == [pd.Timestamp("2025-03-31"), pd.NaT]
    assert add_duration(pd.Series([], dtype=object), Duration(1, "month")).empty
    assert add_duration(2.5, Duration(3, "step")) == 5.5
