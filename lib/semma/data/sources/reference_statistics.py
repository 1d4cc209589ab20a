"""What each source looked like in training: aggregates that the spec stores, and scoring compares with."""

from typing import Any

import numpy as np
import pandas as pd

from semma.data.sources.extracts import (
    LONG_GAP_DAYS,
    Extract,
    find_latest_timestamp,
    list_used_columns,
    measure_max_gap,
)
from semma.data.sources.retention import measure_retention
from semma.data.sources.tables import Sources
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.study.schema import Study

ReferenceStatistics = dict[str, Any]  # Empty for a model that was stored without any.

KIND_PERIOD_COUNTS = (1, 3, 6)  # A rare kind of event shows only over several periods.
MIN_CUSTOMER_COUNT = 20  # For a statement on all of a source's customers.

_MIN_ROW_COUNT = 30  # For a period's fractions to count.
_MIN_DEVIANCE = 25  # Five standard errors.


def compute_reference_statistics(
    sources: Sources, spec: DatasetSpec, study: Study
) -> dict[str, ReferenceStatistics]:
    """Return for each source the extremes that it showed in any period."""
    columns, now = list_used_columns(spec, study, spec.inputs), find_latest_timestamp(sources, spec)
    return {
        name: _describe_source(Extract(sources, spec, name, columns[name]), now) for name in sources.tables
    }


def is_significantly_below(fraction: float, reference: float, sample_size: float, min_ratio: float) -> bool:
    """Return whether `fraction` is under `min_ratio` × `reference`, and under `reference` beyond chance."""
    if fraction >= min_ratio * reference:
        return False
    log_term = fraction * np.log(fraction / reference) if fraction else 0
    return bool(2 * sample_size * (reference - fraction + log_term) > _MIN_DEVIANCE)


def _describe_source(extract: Extract, now: int) -> ReferenceStatistics:
    duplicates = _select_large_periods(extract.measure_duplicates())
    statistics = {
        "columns": _describe_columns(extract),
        "duplicated": _round_to_two_digits((duplicates["duplicated"] / duplicates["groups"].clip(1)).max()),
        "unique": extract.count_repeated_customers() == 0,
    }
    if extract.name in extract.recipe.lookups:
        statistics["matched"] = _round_to_two_digits(extract.measure_matches()[0])
    if extract.name in extract.recipe.timed and len(extract.days):
        activity = {column: days for column, days in extract.activity.items() if len(days)}
        current_count = extract.periods["own"].iloc[0] * extract.sampling_interval
        statistics |= {
            "starts": {column: int(days["first"].min()) for column, days in activity.items()},
            "end": now,
            "lags": {column: now - int(days["last"].max()) for column, days in activity.items()},
            "gaps": {column: measure_max_gap(days) for column, days in activity.items()},
            "long_gaps": _list_long_gaps(activity[""]),
            "retention": min([1, *(each.upper_bound for each in measure_retention(extract))]),
            "coverage": _round_to_two_digits(current_count / max(extract.sources.table_customer_count, 1)),
            "kinds": _measure_min_kind_fractions(extract),
        }
    return statistics


def _describe_columns(extract: Extract) -> dict[str, dict[str, Any]]:
    totals, periods = extract.periods.sum(), _select_large_periods(extract.complete_periods)
    min_fractions = periods.div(periods["rows"].clip(1), axis="index").min().map(_round_to_two_digits)
    quartiles, columns = extract.measure_quartiles(), {}
    for index, column in enumerate(extract.columns):
        columns[column] = {"filled": min_fractions[f"filled{index}"]}
        if column in quartiles:
            columns[column] |= {
                "nonzero": min_fractions[f"nonzero{index}"],
                "negative": _round_to_two_digits(totals[f"negative{index}"] / totals[f"nonzero{index}"]),
                "quartiles": list(map(_round_to_two_digits, quartiles[column])),
            }
    return columns


def _select_large_periods(periods: pd.DataFrame) -> pd.DataFrame:
    """Return the periods with enough rows or, if there is none, their total."""
    is_large = periods["rows"] >= _MIN_ROW_COUNT
    return periods[is_large] if is_large.any() else periods.sum().to_frame().T


def _list_long_gaps(days: pd.DataFrame) -> list[int]:
    """Return the middle of each interval without a row that is long for this source."""
    gaps = np.diff(days["day"])
    indices = np.flatnonzero((gaps >= LONG_GAP_DAYS) & (gaps > 1.25 * np.median([*gaps, 0])))
    return [int(days["first"].iloc[index] + gaps[index] * timestamps.DAY // 2) for index in indices]


def _measure_min_kind_fractions(extract: Extract) -> dict[str, list[float]]:
    """Return each kind's lowest fraction of the customers, over each of `KIND_PERIOD_COUNTS` periods."""
    customers = extract.complete_periods["customers"]
    kinds = extract.kinds.loc[customers.index]
    minima = [
        kinds.rolling(count).sum().div(customers.rolling(count).sum(), axis="index").min().fillna(0)
        for count in np.minimum(KIND_PERIOD_COUNTS, len(kinds))
    ]
    return {
        kind: [_round_to_two_digits(each[kind]) for each in minima] for kind in kinds if kinds[kind].any()
    }


def _round_to_two_digits(value: float) -> float:
    """Two digits are no customer's own value."""
    return float(f"{value:.2g}") if np.isfinite(value) else 0.0
