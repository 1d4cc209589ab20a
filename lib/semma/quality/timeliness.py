"""Whether a source with times covers the time that today's cases need, with all its customers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from semma.data.sources.extracts import LONG_GAP_DAYS, Extract, measure_max_gap
from semma.data.sources.reference_statistics import (
    MIN_CUSTOMER_COUNT,
    ReferenceStatistics,
    is_significantly_below,
)
from semma.data.sources.retention import get_retention_period, measure_retention
from semma.data.sql import timestamps
from semma.quality.extract_violation import ExtractViolation
from semma.stats.privacy import MIN_GROUP_SIZE

MIN_LOOK_BACK_FRACTION = 0.6

_MIN_EXPECTED_ROW_COUNT = 30
# Fractions of the lowest value on record.
_MIN_HISTORY_RETENTION = 0.85
_MIN_RETENTION = 0.7
_MIN_COVERAGE = 0.7
_MIN_RETENTION_DEVIANCE = 7  # Against a ratio halfway between the limit and the record.
_RECENT_PERIOD_COUNT = 3
_MAX_LIST_DELAY_DAYS = 7  # Monthly lists are not made on exactly the same day.


def find_look_back_start(extract: Extract, now: int) -> int:
    """Return the timestamp from which a case of `now` reads the source, or MISSING if it reads all."""
    history = extract.history
    duration = history.period.times(history.window) if history else extract.recipe.look_back
    return (
        int(timestamps.evaluate(timestamps.write_shift("t", duration, -1), [now])[0])
        if duration
        else timestamps.MISSING
    )


@dataclass
class Timeliness:
    """`now` is the date of scoring, or of the latest case."""

    extract: Extract
    reference: ReferenceStatistics
    now: int

    def __post_init__(self) -> None:
        self.recipe, self.last_period = self.extract.recipe, self.extract.periods.iloc[0]
        self.history = self.extract.history if self.extract.period else None

    def check_end(self, required_end: int, allows_lag: bool) -> ExtractViolation | None:
        """Whether the source ends too long before `required_end`; if it `allows_lag`, than in training."""
        lags = self.reference.get("lags", {})
        for column, days in self.extract.activity.items():
            if days.empty:
                if column in lags and len(self.extract.table.customers) >= MIN_CUSTOMER_COUNT:
                    message = f"has no {column or 'row'} up to {self._format(required_end)}."
                    return ExtractViolation("stale", message, column)
                continue
            end = last = int(days["last"].max())
            now = required_end - max(lags.get(column, 0), 0) * allows_lag
            lacks_period = False
            if self.history:
                period = self.history.period
                if self.history.month_labels:
                    end = timestamps.evaluate(
                        timestamps.write_last_day(timestamps.write_period("t", period), period), [end]
                    )[0]
                # A daily history may have no rows at the weekend.
                is_regular = period.days >= 7 or not self.recipe.dated
                if is_regular and self.last_period["customers"] >= MIN_GROUP_SIZE:
                    lacks_period = now >= timestamps.evaluate(timestamps.write_shift("t", period), [end])[0]
            if lacks_period or self._is_abnormal_gap(days, column, last, (now - end) // timestamps.DAY):
                verb = f'has its last "{column}"' if column else "ends"
                message = f"{verb} on {self._format(last)}, too long before {self._format(required_end)}."
                return ExtractViolation("stale", message, column)
        return None

    def check_gaps(self) -> ExtractViolation | None:
        """Whether the look-back has an interval without rows that training did not have. Names the last."""
        if not (self.recipe.dated and self.reference):
            return None
        days, known_gaps = self.extract.activity[""], self.reference.get("long_gaps", [])
        lengths, start = np.diff(days["day"]), find_look_back_start(self.extract, self.now)
        for index in np.flatnonzero(lengths >= LONG_GAP_DAYS)[::-1]:
            before, after = int(days["last"].iloc[index]), int(days["first"].iloc[index + 1])
            if after > start and not any(before < middle < after for middle in known_gaps):
                closed = days.assign(day=days["day"] - (lengths[index] - 1) * (days["first"] >= after))
                if self._is_abnormal_gap(closed, "", before, lengths[index]):
                    message = f"has no row between {self._format(before)} and {self._format(after)}."
                    return ExtractViolation("gap", message)
        return None

    def check_start(self) -> ExtractViolation | None:
        """Whether the rows, or their payments, cover too little of the look-back that training had."""
        look_back_start = find_look_back_start(self.extract, self.now)
        if look_back_start == timestamps.MISSING or self.last_period["customers"] < MIN_CUSTOMER_COUNT:
            return None
        for column, days in self.extract.activity.items():
            if days.empty or column not in self.reference.get("starts", {}):
                continue
            trained_length = min(self.reference["end"], self.now) - self.reference["starts"][column]
            required_length, start = min(self.now - look_back_start, trained_length), int(days["first"].min())
            slack = self.reference["gaps"][column] * timestamps.DAY if self.recipe.dated else timestamps.STEP
            if self.now - start + slack < MIN_LOOK_BACK_FRACTION * required_length:
                verb = f'has its first "{column}"' if column else "begins"
                required_start = self._format(self.now - required_length)
                message = f"{verb} on {self._format(start)}, but the model looks back to {required_start}."
                return ExtractViolation("short", message + " Export the paid rows too." * bool(column))
        return None

    def check_customers(self, checked_until: int) -> ExtractViolation | None:
        """Whether the last periods lack customers. An earlier extract covered up to `checked_until`."""
        extract, retentions = self.extract, measure_retention(self.extract)
        # A dip sets the record if it is old, or was seen before. Else it may be the fault's first period.
        new_after = checked_until + _MAX_LIST_DELAY_DAYS * timestamps.DAY
        new_count = 1 + sum(each.end > new_after for each in retentions[1:_RECENT_PERIOD_COUNT])
        record = min(
            [self.reference.get("retention", 1), *(each.upper_bound for each in retentions[new_count:])]
        )
        limit = record * (_MIN_HISTORY_RETENTION if self.history else _MIN_RETENTION)
        halfway = (limit + record) / 2
        for retention in retentions[:new_count]:
            if retention.ratio >= halfway:
                break
            is_significant = retention.compute_deviance(halfway) > _MIN_RETENTION_DEVIANCE
            if retention.ratio < limit and is_significant and retention.expected_count >= MIN_GROUP_SIZE:
                period = f"{get_retention_period(extract)} up to {self._format(retention.end)}"
                return ExtractViolation(
                    "thin", f"has only {retention.ratio:.0%} of its usual customers in the {period}."
                )
        if self.history and self.recipe.observed == "calendar" and "table" in self.recipe.types:
            sample_size = extract.sources.table_customer_count / extract.sampling_interval
            actual, expected = self.last_period["own"] / sample_size, self.reference.get("coverage", 0)
            if is_significantly_below(actual, expected, sample_size, _MIN_COVERAGE):
                fractions = f"{actual:.0%} of the table's customers, against {expected:.0%} in training"
                return ExtractViolation("thin", f"has a current row for {fractions}.")
        return None

    def _is_abnormal_gap(self, days: pd.DataFrame, column: str, since: int, day_count: int) -> bool:
        """Return whether `day_count` days without a row are beyond the source's usual gaps, and chance."""
        max_gap = max(measure_max_gap(days), self.reference.get("gaps", {}).get(column, 0))
        if not (self.recipe.dated and max_gap and day_count > 1.25 * max_gap + 3):
            return False
        recent = days[days["last"].between(since - 120 * timestamps.DAY, since)]
        return bool(
            day_count * recent["rows"].sum() / (np.ptp(recent["day"]) + max_gap) >= _MIN_EXPECTED_ROW_COUNT
        )

    def _format(self, timestamp: int) -> str:
        return timestamps.to_text(timestamp, self.recipe.dated)
