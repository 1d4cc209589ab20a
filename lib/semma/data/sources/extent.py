"""The time that a source covers. Placeholder dates and scheduled rows must not stretch it: horizons that are
not over would appear to have no event, and the date of scoring would be in the future."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from semma.data.sql import timestamps
from semma.data.sql.clauses import append_columns, write_if, write_literal

PLACEHOLDER_GAP_DAYS = 20 * 365
# Outlier rows are a small fraction of all, and lie in a long interval of low density.
MAX_OUTLIER_FRACTION = 0.05
_MAX_OUTLIER_DENSITY = 0.2
_MIN_INTERVAL_DAYS = 14
_REFERENCE_DAYS = 120
# An interval with no row is missing from the extract if it is this many times as long as the other gaps.
_MIN_GAP_RATIO = 2.5
_MIN_EXPECTED_ROW_COUNT = 30


@dataclass(frozen=True)
class Extent:
    """`days` has a row for each day with rows: `day` (its number), `rows`, `first` and `last` (moments)."""

    days: pd.DataFrame
    start: int
    end: int
    dated: bool

    @staticmethod
    def write_days_query(timestamps_query: str, dated: bool) -> str:
        """Return a query for `days`, from one with a `moment`. Positions have no days, and no outliers."""
        day = f"CAST(FLOOR(moment / {timestamps.DAY}) AS BIGINT)" if dated else "0"
        return (
            f'SELECT {day} AS "day", COUNT(*) AS "rows", MIN(moment) AS "first", MAX(moment) AS "last" '
            f"FROM ({timestamps_query}) WHERE moment IS NOT NULL GROUP BY 1 ORDER BY 1"
        )

    @classmethod
    def from_days(cls, days: pd.DataFrame, dated: bool) -> Extent:
        if days.empty:
            return cls(days, timestamps.MISSING, timestamps.MISSING, dated)
        day, rows = days["day"].to_numpy(), days["rows"].to_numpy()
        last_index = _find_last_dense_day_index(day, rows)
        first_index = last_index - _find_last_dense_day_index(-day[last_index::-1], rows[last_index::-1])
        return cls(days, int(days["first"].iloc[first_index]), int(days["last"].iloc[last_index]), dated)

    def list_notices(self, name: str) -> list[str]:
        if not len(later_days := self.days[self.days["last"] > self.end]):
            return []
        return [
            f"{name} is taken to end on {timestamps.to_text(self.end, True)}. "
            f"Only {later_days['rows'].sum():,} of its "
            f"rows are dated later, up to {timestamps.to_text(later_days['last'].max(), True)}."
        ]

    def list_gaps(self) -> list[tuple[int, int]]:
        """Return the intervals with no row where many were expected, such as a missing month's file."""
        days = self.days[self.days["first"].between(self.start, self.end)]
        if len(gaps := np.diff(days["day"])) < 4:
            return []
        min_gap = max(_MIN_INTERVAL_DAYS, _MIN_GAP_RATIO * np.quantile(gaps, 0.9, method="lower"))
        # Judged by the rows on either side, so that a sparse start is not a gap.
        cumulative_counts = np.cumsum(days["rows"].to_numpy())
        day, length = days["day"].to_numpy(), np.minimum(gaps, _REFERENCE_DAYS)
        earlier_counts = (
            cumulative_counts[:-1] - np.append(0, cumulative_counts)[np.searchsorted(day, day[:-1] - length)]
        )
        later_counts = (
            cumulative_counts[np.searchsorted(day, day[1:] + length, side="right") - 1]
            - cumulative_counts[:-1]
        )
        gap_indices = np.flatnonzero(
            (gaps > min_gap) & (np.minimum(earlier_counts, later_counts) >= _MIN_EXPECTED_ROW_COUNT)
        )
        return [(int(days["last"].iloc[gap]), int(days["first"].iloc[gap + 1])) for gap in gap_indices]

    def get_typical_gap(self) -> int:
        """Return the 95th percentile of the time between days with rows."""
        gaps = np.diff(self.days["day"])
        return (
            int(np.quantile(gaps, 0.95, method="lower")) * timestamps.DAY
            if len(gaps)
            else timestamps.get_unit(self.dated)
        )


def write_last_dense_day_query(days: str) -> str:
    """Return a query for the `day_no` of the last day before trailing outlier dates.

    `days` is a query of `day_no` and `row_count`. This is SQL so that an exported query, which has no date
    of scoring, finds the same one as scoring.
    """

    def find_first(condition: str, column: str = "day_no") -> str:
        return f"MIN({write_if(condition, column)}) OVER ()"

    query = append_columns(
        days,
        total="CAST(SUM(row_count) OVER (ORDER BY day_no) AS DOUBLE)",
        grand_total="SUM(row_count) OVER ()",
        gap="LEAD(day_no) OVER (ORDER BY day_no) - day_no",
    )
    is_final = f"gap IS NULL OR (gap >= {PLACEHOLDER_GAP_DAYS} AND 2 * total > grand_total)"
    query = append_columns(query, final_day=find_first(is_final), final_total=find_first(is_final, "total"))
    query = f"SELECT * FROM ({query}) c WHERE day_no <= final_day"
    is_tail = f"total >= {write_literal(1 - MAX_OUTLIER_FRACTION)} * final_total"
    query = append_columns(query, tail_day=find_first(is_tail), tail_total=find_first(is_tail, "total"))
    query = f"SELECT * FROM ({query}) c WHERE day_no >= tail_day - {_REFERENCE_DAYS}"
    rate = "(tail_total - MIN(total) OVER ()) / GREATEST(tail_day - MIN(day_no) OVER (), 1)"
    query = append_columns(query, rate=rate)
    # The cut after which the most rows are lacking, at a fraction of the usual rate.
    surplus = f"total - {write_literal(_MAX_OUTLIER_DENSITY)} * rate * day_no"
    by_surplus = f"OVER (ORDER BY day_no < tail_day, {surplus} DESC, day_no)"
    query = append_columns(
        query, cut_day=f"FIRST_VALUE(day_no) {by_surplus}", cut_total=f"FIRST_VALUE(total) {by_surplus}"
    )
    # Bills may come in one batch a month, so the interval must be sparse beside any earlier one as long.
    # A frame's offset must be constant, so days are scaled until 1 is that length and three days more.
    length = "(final_day - cut_day)"
    frame = f"ORDER BY day_no / ({length} + {write_literal(3.5)}) RANGE BETWEEN CURRENT ROW AND 1 FOLLOWING"
    query = append_columns(query, following_count=f"MAX(total) OVER ({frame}) - total")
    is_earlier = f"day_no < cut_day AND day_no + {length} <= cut_day"
    expected_count = (
        f"CASE WHEN {is_earlier} THEN LEAST(following_count, rate * {length}) ELSE rate * {length} END"
    )
    has_outliers = (
        f"MAX({length}) >= {_MIN_INTERVAL_DAYS} AND "
        f"MAX(final_total - cut_total) < {write_literal(_MAX_OUTLIER_DENSITY)} * MIN({expected_count})"
    )
    last_day = f"CASE WHEN {has_outliers} THEN MAX(cut_day) ELSE MAX(final_day) END"
    return f"SELECT {last_day} AS day_no FROM ({query}) c"


def _find_last_dense_day_index(day_numbers: np.ndarray, row_counts: np.ndarray) -> int:
    with timestamps.get_connection() as database:
        database.register("days", pa.table({"day_no": day_numbers, "row_count": row_counts}))
        ((day_number,),) = database.execute(write_last_dense_day_query("SELECT * FROM days")).fetchall()
    return int(np.searchsorted(day_numbers, day_number))
