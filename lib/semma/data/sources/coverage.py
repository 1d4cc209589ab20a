"""Whether the extracts can tell how cases turned out: for every date, and for customers who have left."""

import numpy as np
import pandas as pd

from semma.data.sources.extent import Extent
from semma.data.sources.tables import Sources
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name
from semma.data.targets.base_target import TimedTarget
from semma.errors import InputError
from semma.stats.privacy import MIN_GROUP_SIZE

# The event itself was not recorded at one end of the data if it is absent for long, and many were due.
_MIN_ABSENCE_DAYS = 90
_ABSENCE_FACTOR = 3
_MIN_EXPECTED_ROW_COUNT = 30
_MAX_UNCOVERED_FRACTION = 0.1  # Of a horizon.
_RECENT_DAYS = 31
_MIN_Z_SCORE = 4  # Standard errors.
_MIN_RATE_RATIO = 1.1  # Over the fraction of the table's customers with the event.


def get_outcome_extent(spec: DatasetSpec, sources: Sources) -> Extent:
    """Return the extent of the largest source that a derived target's outcomes come from."""
    assert isinstance(spec.target, TimedTarget)
    extents = (sources.extents[name] for name in spec.target.list_outcome_sources(spec))
    return max(extents, key=lambda extent: extent.days["rows"].sum())


def is_uncovered(observations: pd.DataFrame, spec: DatasetSpec, sources: Sources) -> np.ndarray:
    """Return a mask of the cases whose horizon overlaps a gap in the source of outcomes."""
    assert isinstance(spec.target, TimedTarget)
    extent = get_outcome_extent(spec, sources)
    gaps = [(timestamps.MISSING // 2, extent.start), *extent.list_gaps()]
    if spec.dated and spec.target.source not in spec.ledgers and (rows := spec.target.write_event_rows(spec)):
        events = sources.compute_extent(rows)
        days = events.days[events.days["first"].between(events.start, events.end)]
        if len(days) > 1:
            min_absence = (
                max(_MIN_ABSENCE_DAYS, _ABSENCE_FACTOR * np.diff(days["day"]).max()) * timestamps.DAY
            )
            min_absence = max(
                min_absence, _MIN_EXPECTED_ROW_COUNT * (events.end - events.start) / days["rows"].sum()
            )
            ends = [(extent.start, events.start), (events.end, extent.end)]
            gaps += [(start, end) for start, end in ends if end - start > min_absence]
    as_of, horizon_end = observations["as_of"].to_numpy(), observations["horizon_end"].to_numpy()
    allowed = np.maximum(extent.get_typical_gap(), _MAX_UNCOVERED_FRACTION * (horizon_end - as_of))
    uncovered = sum(
        np.maximum(np.minimum(horizon_end, end) - np.maximum(as_of, start), 0) for start, end in gaps
    )
    return uncovered >= np.minimum(allowed + 1, np.maximum(horizon_end - as_of, 1))


def has_churned_customers(spec: DatasetSpec, sources: Sources, table_columns: list[str]) -> bool:
    """Return whether the table lacks churned customers, who can be cases without it.

    Debts often end in termination, so a table of current customers hides many of them. Raise InputError if
    that biases the event rate and they cannot be cases, as when the study uses `table_columns`.
    """
    if spec.target_column or "table" not in spec.types or spec.observed in ("table", "never"):
        return False
    first_source, events = spec.timed[0], spec.target.write_event_rows(spec)
    recent = sources.ends[first_source] - int(
        (spec.period.days if spec.period else _RECENT_DAYS) * timestamps.get_unit(spec.dated)
    )
    if sources.tables[first_source].customers[-1] < sources.table_customer_count:
        return False
    has_event = f"customer IN (SELECT customer FROM ({events}))" if events else "FALSE"
    customers = (
        sources.query_frame(
            f"SELECT customer >= {sources.table_customer_count} AS "
            f"stranger, MAX(moment) <= {recent} AS gone, {has_event} AS "
            f"bad FROM {get_table_name(first_source)} WHERE customer "
            "IS NOT NULL AND moment IS NOT NULL GROUP BY customer"
        )
        .fillna(False)
        .astype(bool)
    )
    matched, unmatched = customers[~customers["stranger"]], customers[customers["stranger"]]
    base_rate = max(matched["gone"].mean(), 0.01)
    excess = unmatched["gone"].sum() - base_rate * len(unmatched)
    if excess < max(MIN_GROUP_SIZE, _MIN_Z_SCORE * np.sqrt(len(unmatched) * base_rate * (1 - base_rate))):
        return False
    # Otherwise the table is a part of the portfolio, and it is not known which leavers belong to it.
    is_whole = customers["stranger"][~customers["gone"]].mean() < customers["stranger"].mean() / 2
    if is_whole and not table_columns and not spec.date_name:
        return True
    churned = unmatched[unmatched["gone"]]
    if pd.concat([matched, churned])["bad"].mean() > _MIN_RATE_RATIO * matched["bad"].mean():
        alternative = (
            f", or stop using its columns ({', '.join(table_columns[:5])})"
            if is_whole and table_columns
            else ""
        )
        raise InputError(
            f"{sources.tables['table'].title} lacks {len(churned):,} customers who have left, and "
            f"{churned['bad'].mean():.0%} of them had {spec.event_label}, "
            f"against {matched['bad'].mean():.0%} of "
            "its own. Without them every risk would be too low. Export the table with closed "
            f"accounts{alternative}."
        )
    return False


def check_filter(all_targets: pd.Series, kept_targets: pd.Series, column: str, spec: DatasetSpec) -> None:
    """Refuse a filter on an undated column that moves the target. Today's status may follow from it."""
    if not 0 < len(kept_targets) < len(all_targets):
        return
    before, after = all_targets.mean(), kept_targets.mean()
    standard_error = all_targets.std() * np.sqrt(1 / len(kept_targets) - 1 / len(all_targets))
    if abs(after - before) > max(_MIN_Z_SCORE * standard_error, (_MIN_RATE_RATIO - 1) * abs(before)):
        raise InputError(
            f'`where` uses "{column}", which has no date, and moves the mean target ({spec.outcome}) from '
            f"{before:.3g} to {after:.3g}. Its value may have been set after the outcome. If it never "
            "changes, list it under `fixed` in its source. Otherwise filter on dated data."
        )
