"""From a study's sources to its training and test cases, in the five steps of the Sample stage.

Each step after the first takes settings of the study as keywords, such as `where="bill > 0"`. They go into
the spec, and so reach scoring.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from pydantic import ValidationError

from semma.data import observation, overview, selection
from semma.data.builder import Builder
from semma.data.cv_split import CVSplit
from semma.data.dataset import Dataset
from semma.data.features.catalog import freeze_features
from semma.data.features.invoices import add_payment_quantiles
from semma.data.labelling import exclude_outliers, label_from_column, label_from_horizon
from semma.data.planning import check_settings, plan_dataset
from semma.data.reference_lists import build_reference_lists
from semma.data.sample import NOT_DRAWN, Sample, draw_sample
from semma.data.sources import coverage
from semma.data.sources.funnel import (
    NO_OBSERVATION_DATE,
    Funnel,
)
from semma.data.sources.periods import check_repeats
from semma.data.sources.reference_statistics import compute_reference_statistics
from semma.data.sources.tables import UNMATCHED, Sources
from semma.data.spec import DatasetSpec
from semma.data.split import Split, split_cases
from semma.data.sql import timestamps
from semma.data.sql.expressions import list_names
from semma.data.targets import labels
from semma.errors import InputError, did_you_mean
from semma.io.names import matching_column
from semma.study.schema import Study

_STEP_SETTINGS = (
    *("observe", "look_back", "where", "sample", "target", "task", "event_class"),
    *("split", "folds", "derive", "ignore"),
)


@dataclass(frozen=True, repr=False)
class Population:
    """The cases after a step, without their features. `observations` has a row for each."""

    builder: Builder
    observations: pd.DataFrame
    funnel: Funnel
    sample: Sample | None = None
    split: Split | None = None

    @property
    def recipe(self) -> DatasetSpec:
        return self.builder.recipe

    def __repr__(self) -> str:
        return f"{len(self.observations):,} cases of {self.observations['customer'].nunique():,} customers"


def training_cases(study: Study) -> Dataset:
    """Return the training and test cases of `study`, by the five steps of the Sample stage."""
    return build_inputs(split(label(observe(read_sources(study), study))))


def read_sources(study: Study) -> Sources:
    """Read a study's sources into typed tables.

    Parameters
    ----------
    study : Study
        The study whose `table`, `history`, `events`, `ledgers` and `lookups` are read.

    Returns
    -------
    Sources
        The argument of `observe`. Its `overview()` has each source's rows, customers and dates.

    Raises
    ------
    InputError
        If settings conflict, a source cannot be read, or the sources' ids do not join.

    Examples
    --------
    >>> sources = read_sources(run.study)
    >>> list(sources.overview().columns)
    ['source', 'rows', 'customers', 'from', 'to']
    """
    check_settings(study)
    options: dict[str, dict[str, Any]] = {
        "table": {"dates": [study.split.time] if study.split.time else []},
        "events": {"columns": []},
    }
    sources = Sources(study.sources, options)
    sources.funnel.warnings += sources.check_joins()
    if study.run_date and sources.dated:  # A run for an earlier day learns what could be known on it.
        day = timestamps.parse(study.run_date, True, "`run_date`")
        for name, extent in sources.extents.items():
            sources.extents[name] = replace(extent, end=min(extent.end, day))
    return sources


def observe(sources: Sources, study: Study, **changes: Any) -> Population:
    """Select the customers, and the dates on which they are observed.

    Parameters
    ----------
    sources : Sources
        The result of `read_sources`.
    study : Study
        The study whose `observe`, `look_back` and `sample` apply.
    **changes
        Study settings that replace the study's own, and so reach scoring. `ignore` and `derive` add to the
        study's. The keys are observe, look_back, where, sample, target, task, event_class, split, folds,
        derive and ignore.

    Returns
    -------
    Population
        The argument of `label`. Its `observations` has a row for each case.

    Examples
    --------
    >>> observed = observe(read_sources(run.study), run.study, look_back="3m")
    >>> str(observed.recipe.look_back)
    '3 months'
    """
    study = _apply_step_settings(study, changes)
    spec = plan_dataset(study, sources)
    check_repeats(spec, sources)
    return _build_population(Builder(spec, sources, study))


def label(observed: Population, **changes: Any) -> Population:
    """Compute each case's target, and exclude the cases whose outcome cannot be known.

    Parameters
    ----------
    observed : Population
        The result of `observe`.
    **changes
        Study settings that replace the study's own, and so reach scoring. `ignore` and `derive` add to the
        study's. With any, the earlier steps are run again.

    Returns
    -------
    Population
        The argument of `split`. Its `observations` has the target as `y`.

    Examples
    --------
    >>> labelled = label(observe(read_sources(run.study), run.study))
    >>> bool(labelled.observations["y"].notna().all())
    True
    """
    if changes:
        observed = observe(observed.builder.sources, observed.builder.study, **changes)
    study, funnel, sample = observed.builder.study, observed.funnel.copy(), observed.sample
    if observed.recipe.target_column:
        observations, spec = label_from_column(observed.builder, observed.observations, funnel, sample)
    else:
        observations, spec = label_from_horizon(observed.builder, observed.observations, funnel)
    if spec.task == "amount":
        observations = exclude_outliers(observations, spec, funnel)
    spec = spec.copy_with(criterion=study.criterion or ("log_loss" if spec.task == "classes" else "mse"))
    if not len(observations):
        raise InputError(
            f"No case is left.{funnel.describe_exclusions()} Check `observe`, `where` and the target."
        )
    labels.check_target(observations["y"].to_numpy(), spec, study)
    observations = observations.assign(plain=observations["draw"] < sample.base_rate if sample else True)
    observations = funnel.exclude(observations, ~observations["plain"] & (observations["y"] != 1), NOT_DRAWN)
    return replace(
        observed,
        builder=Builder(spec, observed.builder.sources, study),
        observations=observations,
        funnel=funnel,
    )


def split(labelled: Population, **changes: Any) -> Population:
    """Assign each case to training or to the test, and the training cases to folds.

    Parameters
    ----------
    labelled : Population
        The result of `label`.
    **changes
        Study settings that replace the study's own, and so reach scoring. `ignore` and `derive` add to the
        study's. With any, the earlier steps are run again.

    Returns
    -------
    Population
        The argument of `build_inputs`. Its `observations` has each case's `role` and `fold`, and its
        `split.description` says how the test cases were chosen.

    Examples
    --------
    >>> partitioned = split(label(observe(read_sources(run.study), run.study)))
    >>> {"train", "test"} <= set(partitioned.observations["role"])
    True
    """
    labelled = label(labelled, **changes) if changes else labelled
    builder, partitioned = labelled.builder, _assign_roles(labelled)
    if builder.study.look_back:
        return partitioned
    train = partitioned.observations[partitioned.observations["role"] == "train"]
    spec, truncations = observation.shorten_look_back(builder.recipe, builder.sources, train)
    if not truncations:
        return partitioned
    # The filter, and who counts as a customer, depend on the look-back.
    partitioned = _assign_roles(label(_build_population(Builder(spec, builder.sources, builder.study))))
    partitioned.funnel.notices.append(
        f"Cases look back over {' and '.join(truncations)}, which is what the training cases have."
    )
    return partitioned


def build_inputs(partitioned: Population, **changes: Any) -> Dataset:
    """Compute each case's inputs from what was known on its date.

    Parameters
    ----------
    partitioned : Population
        The result of `split`. Inputs are selected on its training cases.
    **changes
        Study settings that replace the study's own, and so reach scoring. `ignore` and `derive` add to the
        study's. With any, the earlier steps are run again.

    Returns
    -------
    Dataset
        The training and test cases. Its `recipe` is what scoring needs to build the same inputs.

    Examples
    --------
    >>> partitioned = split(label(observe(read_sources(run.study), run.study)))
    >>> name = run.cases.recipe.inputs[-1]
    >>> name in build_inputs(partitioned).inputs, name in build_inputs(partitioned, ignore=[name]).inputs
    (True, False)
    """
    partitioned = split(partitioned, **changes) if changes else partitioned
    if partitioned.split is None:
        raise InputError("Inputs are chosen on the training cases, so call `split` before `build_inputs`.")
    observations, funnel, sources, study = (
        partitioned.observations,
        partitioned.funnel.copy(),
        partitioned.builder.sources,
        partitioned.builder.study,
    )
    train = (observations["role"] == "train").to_numpy()
    spec = selection.add_common_values(partitioned.builder, observations[train], funnel)
    builder = Builder(freeze_features(spec, spec.baseline_column), sources, study)
    inputs, undated = selection.select_features(builder)
    if not inputs and not study.predictions:
        raise InputError("No column is left for the models to learn from. Check `ignore` and the sources.")
    cases = builder.build_dataset(observations)
    selection.check_predictions(cases.frame, study, builder.recipe.task)
    texts = cases.frame[inputs].select_dtypes(exclude="number")
    categories = selection.find_common_categories(texts[train], observations["customer"][train])
    spec = builder.recipe.copy_with(inputs=inputs, categories=categories)
    spec = spec.copy_with(extracts=compute_reference_statistics(sources, spec, study))
    if spec.invoices:
        spec = add_payment_quantiles(spec, observations[train])

    groups, outcome_time = observations["group"].to_numpy(), None
    if "happened" in observations:
        times = timestamps.decode(observations["happened"].to_numpy(), spec.dated)
        outcome_time = pd.Series(times, name="outcome_time")
    folds = {name: observations[name].to_numpy() for name in CVSplit.ARRAYS}
    cases = replace(
        cases,
        recipe=spec,
        y=observations["y"].to_numpy(),
        role=observations["role"].to_numpy(str),
        groups=groups if groups.max() + 1 < len(groups) else None,
        full_look_back=observation.has_full_look_back(observations, spec, sources),
        outcome_time=outcome_time,
        cv=CVSplit(**folds, time_ordered=partitioned.split.time_ordered),
        prior_shift=partitioned.split.prior_shift,
        refit_shift=partitioned.split.refit_shift,
    )
    reference_lists = build_reference_lists(Builder(spec, sources, study), cases)
    if (between := (observations["role"] == "").to_numpy()).any():
        cases, observations = replace(cases[~between], between=cases[between]), observations[~between]
    summary = overview.summarise_dataset(cases, observations, partitioned.split, builder, funnel, undated)
    summary = replace(summary, settings=dump_step_settings(study))
    copy = replace(cases, recipe=deepcopy(spec), frame=cases.frame.copy(deep=False), y=deepcopy(cases.y))
    return replace(cases, reference_lists=reference_lists, summary=summary, as_built=copy)


def dump_step_settings(study: Study) -> dict[str, Any]:
    """Return those of the study's settings that a step can change, as plain data."""
    return study.model_dump(mode="json", include=set(_STEP_SETTINGS), exclude_unset=True)


def _apply_step_settings(study: Study, changes: dict[str, Any]) -> Study:
    for key in changes.keys() - set(_STEP_SETTINGS):
        hint = did_you_mean(key, _STEP_SETTINGS) or " Set it in the study file."
        raise InputError(f'A step of Sample cannot change "{key}".{hint}')
    if not changes:
        return study
    try:
        changed = Study.model_validate(study.model_dump(exclude_unset=True) | changes)
    except ValidationError as error:
        last_error = error.errors()[-1]
        raise InputError(
            f"`{next(iter(last_error['loc']), 'study')}`: {last_error['msg'].removeprefix('Value error, ')}"
        ) from None
    # These add to the study's: a step must not turn an ignored column into an input.
    for key in changes.keys() & {"ignore", "derive"}:
        previous, added = getattr(study, key), getattr(changed, key)
        setattr(changed, key, previous | added if key == "derive" else list(dict.fromkeys(previous + added)))
    check_settings(changed)
    return changed


def _build_population(builder: Builder) -> Population:
    spec, sources, study, funnel = (
        builder.recipe,
        builder.sources,
        builder.study,
        builder.sources.funnel.copy(),
    )
    used = [*selection.select_features(builder)[0], *list_names(spec.where or "0"), *study.predictions]
    used += [lookup.joins for lookup in spec.lookups.values()]
    used += filter(None, [study.split.time, study.split.group, study.split.column])
    from_table = [column for name in used if (column := matching_column(name, spec.attributes))]
    if include_churned := coverage.has_churned_customers(spec, sources, list(dict.fromkeys(from_table))):
        funnel.steps = {step: rows for step, rows in funnel.steps.items() if step[1] != UNMATCHED}
        funnel.notices.append(
            f"{len(sources.ids) - sources.table_customer_count:,} "
            "customers have left, and are not in the table. They are "
            "cases while they have records, as every risk would be too low without them."
        )
    sample = draw_sample(builder, funnel, include_churned) if study.sample else None
    dates = observation.list_training_dates(spec, sources, study.observe.every if study.observe else None)
    customers = len(sample.drawn) if sample else sources.table_customer_count
    if len(dates) > 1 and customers * len(dates) > observation.MAX_CASE_COUNT:
        raise InputError(
            f"{customers:,} customers on {len(dates):,} dates would make more than "
            f"{observation.MAX_CASE_COUNT:,} cases. List a few dates under `observe`, or draw a `sample`."
        )
    candidates = builder.build_candidates(dates, funnel, include_churned, sample.drawn if sample else None)
    candidates = funnel.exclude(candidates, candidates["as_of"] == timestamps.MISSING, NO_OBSERVATION_DATE)
    if study.run_date and spec.dated and spec.observed != "never":
        is_later = candidates["as_of"] > timestamps.parse(study.run_date, True, "`run_date`")
        candidates = funnel.exclude(candidates, is_later, "cases observed after the run date")
    observations = builder.observations(candidates)
    if spec.invoices:
        funnel.count("Invoices", len(observations))
    if (absent := observations["inactive"] & (observations["row_no"] < 0)).any():
        observations = observations[~absent].reset_index(drop=True)
    if spec.observed in ("calendar", "after"):
        funnel.count("Customers on observation dates", len(observations))
    observations = funnel.exclude(
        observations, observations["inactive"], "cases with no record in their look-back"
    )
    return Population(builder, observations, funnel, sample)


def _assign_roles(labelled: Population) -> Population:
    funnel = labelled.funnel.copy()
    observations, split_result = split_cases(labelled.observations, labelled.builder, labelled.sample, funnel)
    return replace(labelled, observations=observations, funnel=funnel, split=split_result)
