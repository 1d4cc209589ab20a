"""Computes each training case's target, and excludes the cases whose outcome cannot be known."""

import numpy as np
import pandas as pd

from semma.columns import to_numbers
from semma.data import observation, selection
from semma.data.builder import Builder
from semma.data.sample import Sample
from semma.data.sources import coverage
from semma.data.sources.funnel import (
    HORIZON_NOT_COVERED,
    NO_HISTORY_IN_HORIZON,
    NO_TARGET,
    Funnel,
)
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.data.sql.expressions import list_names
from semma.data.targets import labels
from semma.errors import InputError
from semma.io.names import matching_column

# An amount this many times all others gets a warning; or is excluded, as it would dominate every fit.
_WARNING_OUTLIER_RATIO = 30
_EXCLUSION_OUTLIER_RATIO = 1000


def label_from_column(
    builder: Builder, observations: pd.DataFrame, funnel: Funnel, sample: Sample | None
) -> tuple[pd.DataFrame, DatasetSpec]:
    """Return `observations` with `y` from the table, and the spec with its task and event classes."""
    spec = builder.recipe
    if not len(observations := builder.filter_population(observations, funnel)):
        return observations.assign(y=0.0), spec
    column = builder.read_target_values(observations)
    if labels.has_classes(column, builder.study):
        classes = (sample and sample.classes) or labels.choose_event(column, builder.study)
        y = labels.encode_classes(column, classes)
        event_label = labels.format_classes(column, classes)
        spec = spec.copy_with(target=spec.target.copy_with(event_classes=classes, event_label=event_label))
    elif spec.target_column in spec.types["table"] and spec.kind("table", spec.target_column) != "number":
        raise InputError(f'`task` is amount, but the target "{spec.target_column}" does not hold numbers.')
    else:
        y, spec = to_numbers(column), spec.copy_with(task="amount")
    return funnel.exclude(observations.assign(y=y), np.isnan(y), NO_TARGET), spec


def label_from_horizon(
    builder: Builder, observations: pd.DataFrame, funnel: Funnel
) -> tuple[pd.DataFrame, DatasetSpec]:
    """Return those of `observations` whose horizon the data covers, with the target's label columns."""
    spec, sources = builder.recipe, builder.sources
    observations, end = (
        observations.assign(**builder.compute_labels(observations)),
        coverage.get_outcome_extent(spec, sources).end,
    )
    if len(observations) and observations["horizon_end"].min() > end:
        raise InputError(
            "No case's horizon is over: the first observation date is "
            f"{timestamps.to_text(observations['as_of'].min(), spec.dated)}, the horizon is "
            f"{spec.horizon or 'its due date'}, and the data "
            f"ends on {timestamps.to_text(end, spec.dated)}. "
            "Observe earlier, shorten the horizon, or use more data."
        )
    observations = funnel.exclude(
        observations, observations["horizon_end"] > end, "cases whose horizon is not over"
    )
    uncovered = coverage.is_uncovered(observations, spec, sources)
    observations = funnel.exclude(observations, uncovered, HORIZON_NOT_COVERED)
    if spec.observed == "calendar" and not spec.dates:
        early = observation.is_warming_up(observations, spec, sources)
        observations = funnel.exclude(observations, early, "cases too near the start of the data")
    observations = funnel.exclude(
        observations, observations["decided"], f"{spec.target.describe_exclusion()} when observed"
    )
    observations = funnel.exclude(observations, observations["y"].isna(), NO_HISTORY_IN_HORIZON)
    filtered = builder.filter_population(observations, funnel)
    undated = selection.list_undated_columns(spec, builder.study)
    if named := [name for name in list_names(spec.where or "0") if matching_column(name, undated)]:
        coverage.check_filter(observations["y"], filtered["y"], named[0], spec)
    return filtered, spec


def exclude_outliers(observations: pd.DataFrame, spec: DatasetSpec, funnel: Funnel) -> pd.DataFrame:
    # For `next`, models learn the change, so the amount before counts too.
    """Return `observations` without those whose amount is taken for an error."""
    magnitudes = np.fmax(observations["y"].abs(), observations.get("previous", 0)).to_numpy()
    is_excluded = labels.find_outliers(magnitudes, _EXCLUSION_OUTLIER_RATIO)
    is_suspect = labels.find_outliers(np.where(is_excluded, 0, magnitudes), _WARNING_OUTLIER_RATIO)
    for is_outlier, ratio, consequence in [
        (is_excluded, _EXCLUSION_OUTLIER_RATIO, "Such cases are taken for errors, and left out."),
        (is_suspect, _WARNING_OUTLIER_RATIO, "Such cases are kept, and may sway the models and the figures."),
    ]:
        if is_outlier.any():
            funnel.warnings.append(
                f'In {is_outlier.sum():,} of the cases "{spec.baseline_column or spec.outcome}" is over '
                f"{ratio:,} times its size in any other, up to about {magnitudes[is_outlier].max():.0e}. "
                f"{consequence} "
                "Correct the data, or list a placeholder under `missing`."
            )
    return funnel.exclude(
        observations, is_excluded, f"cases with an amount over {_EXCLUSION_OUTLIER_RATIO:,} times all others"
    )
