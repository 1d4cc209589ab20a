"""Lengths of time as users write them: `60d`, `2 months`, `week`, `30min`. An `m` is always a month."""

import re
from calendar import monthrange
from datetime import date, timedelta
from typing import Any, NamedTuple

from semma.errors import InputError

# Each spelling as a number of some unit. A bare number counts steps: some logs hold
# positions in place of dates.
_UNITS = {
    spelling: (count, unit)
    for spellings, count, unit in [
        ("s sec secs second seconds", 1, "second"),
        ("min mins minute minutes", 1, "minute"),
        ("h hour hours hourly", 1, "hour"),
        ("d day days daily", 1, "day"),
        ("w week weeks weekly", 1, "week"),
        ("m mo month months monthly", 1, "month"),
        ("q quarter quarters quarterly", 3, "month"),
        ("y year years yearly", 12, "month"),
        ("step steps", 1, "step"),
    ]
    for spelling in spellings.split()
}
_DAYS_PER_UNIT = {"hour": 1 / 24, "day": 1, "week": 7, "month": 365.25 / 12, "step": 1}
_MAX_DAY_COUNT = 200 * 366
_MAX_STEP_COUNT = 10**12


class Duration(NamedTuple):
    """A whole number of hours, days, weeks, calendar months or steps.

    >>> str(Duration.parse("1y"))
    '12 months'
    """

    size: int
    unit: str

    @classmethod
    def parse(cls, text: str) -> Duration:
        size, unit = _parse_size_and_unit(text)
        if unit not in _DAYS_PER_UNIT or size % 1:
            raise InputError(
                f'"{text}" is not a length of time in whole hours or more. Write it like 60d, 8w, 2m or 1y.'
            )
        duration = cls(int(size), unit)
        if duration.days > (_MAX_STEP_COUNT if unit == "step" else _MAX_DAY_COUNT):
            raise InputError(f'"{text}" is too long. The limit is 200 years.')
        return duration

    @property
    def days(self) -> float:
        """The average length, in days or steps."""
        return self.size * _DAYS_PER_UNIT[self.unit]

    @property
    def word(self) -> str:
        """What to call one period of this length."""
        return self.unit if self.size == 1 else "period"

    def times(self, count: int) -> Duration:
        return Duration(self.size * count, self.unit)

    def in_periods(self, period: Duration) -> int:
        """The nearest whole number of periods, at least one: 60 days are two months."""
        return max(1, int(self.days / period.days + 0.5))

    def __str__(self) -> str:
        return f"{self.size} {self.unit}{'' if self.size == 1 else 's'}"


def parse_fixed_duration(text: str, setting: str) -> timedelta:
    """Parse `text`, the value of `setting`, as a possibly fractional number of seconds to weeks.

    >>> str(parse_fixed_duration("1.5h", "max_gap"))
    '1:30:00'
    """
    size, unit = _parse_size_and_unit(text)
    if unit == "month":
        raise InputError(
            f'{setting} is "{text}", which counts months, and those differ in length. '
            "Write minutes like 30min, or days like 30d."
        )
    if unit in ("", "step") or size > timedelta(days=_MAX_DAY_COUNT) / timedelta(**{f"{unit}s": 1}):
        raise InputError(f'{setting} is "{text}". Write a number and a unit: 90s, 30min, 2h or 30d.')
    return timedelta(**{f"{unit}s": size})


def add_duration(start: Any, duration: Duration, keeps_month_end: bool = True) -> Any:
    """Return `start` plus `duration`, where `start` is a date, a timestamp, a position or a series of them.

    With `keeps_month_end`, the last day of a month maps to the last day of a month, as in
    `data.sql.timestamps.write_shift`. Without it, the day of the month is kept where possible.

    >>> [str(add_duration(date(2026, 2, day), Duration(1, "month"))) for day in (27, 28)]
    ['2026-03-27', '2026-03-31']
    """
    if duration.unit == "step":
        return start + duration.size
    if duration.unit != "month":
        return start + timedelta(**{f"{duration.unit}s": duration.size})
    if isinstance(start, date):
        return _add_months(start, duration.size, keeps_month_end)
    if start.isna().all():
        return start
    days = start.dt.normalize()
    shifted_days = days.map(
        {day: _add_months(day, duration.size, keeps_month_end) for day in days.dropna().unique()}
    )
    return start + (shifted_days - days)


def _add_months(start: date, month_count: int, keeps_month_end: bool) -> date:
    year, month_index = divmod(start.year * 12 + start.month - 1 + month_count, 12)
    last_day = monthrange(year, month_index + 1)[1]
    is_month_end = keeps_month_end and start.day == monthrange(start.year, start.month)[1]
    return start.replace(year, month_index + 1, last_day if is_month_end else min(start.day, last_day))


def _parse_size_and_unit(text: str) -> tuple[float, str]:
    """Return the number in `text` and its unit, which is empty if `text` is not a duration."""
    match = re.fullmatch(r"\s*([0-9]{1,15}(?:\.[0-9]*)?)?\s*([a-z]*)\s*", text.lower())
    if not match or not any(match.groups()):
        return 0, ""
    count, unit = _UNITS.get(match[2] or "step", (0, ""))
    return count * float(match[1] or 1), unit
