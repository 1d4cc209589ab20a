"""The training cases, test cases and folds that a study asks for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from semma.data import partition
from semma.data.builder import Builder
from semma.data.sample import NOT_DRAWN, Sample
from semma.data.sources.funnel import NO_SPLIT_TIME, Funnel
from semma.data.sql import timestamps
from semma.data.targets.labels import normalize_labels
from semma.errors import InputError
from semma.io.names import find_column, matching_column

MIN_CASE_COUNT = 20
MIN_CLASS_COUNT = 10

_ROLES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_MIN_TIMESTAMP_COUNT_FOR_BLOCKS = 100
_OVERLAPS_TEST_PERIOD = "cases whose horizon reaches into the test period"


@dataclass(frozen=True)
class Split:
    """How the cases were split. The fields are as in `Dataset` and `DatasetSummary`."""

    description: str
    dated: bool  # Whether the observations' `time` holds dates.
    out_of_time: bool
    time_ordered: bool
    test_list_count: float
    prior_shift: float
    refit_shift: float


def split_cases(
    observations: pd.DataFrame, builder: Builder, sample: Sample | None, funnel: Funnel
) -> tuple[pd.DataFrame, Split]:
    """Return `observations` with `role`, `fold`, `trains_from`, `group`, `refit_fold` and `refit_from`.

    The last two are among all the cases whose outcome is known. A case with no role serves only in the refit.
    """
    settings = builder.study.split
    _check_size(observations, builder, funnel)
    time, dated = observations["as_of"].to_numpy(), builder.recipe.dated
    if settings.time:
        column = _read_column(settings.time, observations, builder)
        if column.dtype.kind not in "Mif":
            raise InputError(
                f'`split.time`: "{settings.time}" holds text, where dates or numbers are needed.'
            )
        time, dated = timestamps.encode(column), timestamps.is_dated(column)
    observations = observations.assign(time=time, end=observations.get("horizon_end", time))
    observations = funnel.exclude(observations, time == timestamps.MISSING, NO_SPLIT_TIME)
    if in_time := bool(settings.time) or (not settings.group and observations["time"].nunique() > 1):
        observations = observations.sort_values("time", kind="stable", ignore_index=True)
        if settings.gap:
            gap = timestamps.parse_duration(settings.gap, dated, "`split.gap`")
            observations["end"] = np.maximum(
                observations["end"],
                timestamps.evaluate(timestamps.write_shift("t", gap), observations["time"]),
            )
    elif settings.gap:
        raise InputError(
            "`split.gap` is for a split by time, and this one is not. Set `split.time`, or remove it."
        )
    if settings.column:
        observations = _read_marked_roles(observations, builder, funnel)
    splitter = _Splitter(observations, builder, in_time, dated)
    role, description = splitter.assign_roles()

    train, is_uniform, is_any_case = (
        role == "train",
        observations["plain"].to_numpy(),
        np.ones(len(observations), bool),
    )
    is_training, prior_shift = sample.oversample(observations, train) if sample else (train, 0.0)
    mature, refit_shift = sample.oversample(observations, is_any_case) if sample else (is_any_case, 0.0)
    test = (role == "test") & is_uniform
    funnel.exclude(observations, role == "", _OVERLAPS_TEST_PERIOD)
    funnel.exclude(observations, (role != "") & ~is_training & ~test, NOT_DRAWN)
    _check_split_sizes(observations["y"], is_training, test, builder, description)
    fold, trains_from, time_ordered = splitter.assign_folds(is_training)
    refit_fold, refit_from, _ = splitter.assign_folds(mature)
    funnel.notices += splitter.list_notices(is_training, test, time_ordered)
    if sample and sample.event_share:
        fraction = observations["y"][is_training].mean()
        funnel.notices.append(
            f"Events were oversampled to {fraction:.0%} of the training cases. "
            "Probabilities are corrected for "
            "this, and the test cases are a plain sample."
            if prior_shift
            else f"Events are already {fraction:.0%} of the training cases, so they were not oversampled."
        )
    test_list_count = splitter.count_test_lists(test) * (sample.base_rate if sample else 1)
    observations = observations.assign(
        role=pd.Categorical.from_codes(is_training + 2 * test, ["", "train", "test"]),
        fold=fold,
        trains_from=trains_from,
        refit_fold=refit_fold,
        refit_from=refit_from,
        group=splitter.encode_groups(),
    )
    out_of_time = in_time and not settings.column
    split = Split(description, dated, out_of_time, time_ordered, test_list_count, prior_shift, refit_shift)
    return observations[is_training | test | mature].reset_index(drop=True), split


def list_split_columns(builder: Builder) -> list[str]:
    """Return the table's columns that only serve the split."""
    names = filter(None, (builder.study.split.group, builder.study.split.column))
    return [column for name in names if (column := matching_column(name, builder.recipe.attributes))]


@dataclass
class _Splitter:
    observations: pd.DataFrame
    builder: Builder
    in_time: bool
    dated: bool

    def assign_roles(self) -> tuple[np.ndarray, str]:
        """Return each case's role, which is empty between training and test; and how they were chosen."""
        settings, spec = self.builder.study.split, self.builder.recipe
        if settings.column:
            return self.observations["role"].to_numpy(
                str
            ), f'The test cases are those marked so in "{settings.column}".'
        if self.in_time:
            return self._assign_roles_by_time()
        fraction, y = settings.test, self.observations["y"].to_numpy()
        unit_label = (
            f'"{settings.group}" groups'
            if settings.group
            else "rows"
            if spec.id_name == "row"
            else "customers"
        )
        test, method = (
            self.units.select_by_hash(fraction),
            f"{fraction:.0%} of the {unit_label}, chosen by a seeded hash",
        )
        strata = [y == 0, y == 1] if spec.task == "classes" else [slice(None)]
        # A hash keeps test customers the same as the data changes, unless it serves a class badly.
        balanced = all(
            abs(test[stratum].mean() - fraction) < min(fraction, 1 - fraction) / 2 for stratum in strata
        )
        if spec.id_name == "row" or not balanced:
            test, method = (
                self.units.select_stratified(fraction),
                f"a random {fraction:.0%} of the {unit_label}, stratified by the target",
            )
        return np.where(test, "test", "train"), f"The test cases are {method}."

    def assign_folds(self, is_training: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return each case's fold and `trains_from`, and whether the folds are in time order."""
        time, end, y = (self.observations[name].to_numpy() for name in ("time", "end", "y"))
        count = self.builder.study.folds
        if self.in_time and (folds := partition.make_time_folds(time, end, y, is_training, count)):
            return *folds, True
        fold, trains_from = self.units.assign_folds(is_training, count)
        if fold.max() < 1:
            raise InputError(
                "The training cases are of one customer or group. Set `split.time`, or add data."
            )
        return fold, trains_from, False

    def encode_groups(self) -> np.ndarray:
        """Return a code for each case, which dependent cases share."""
        has_many_timestamps = (
            self.in_time and self.observations["time"].nunique() >= _MIN_TIMESTAMP_COUNT_FOR_BLOCKS
        )
        groups = self.unit_names[0]
        if has_many_timestamps and (
            self.builder.recipe.id_name == "row" or groups.max() < _MIN_TIMESTAMP_COUNT_FOR_BLOCKS
        ):
            return partition.make_time_blocks(self.observations["time"].to_numpy())
        return groups

    def count_test_lists(self, test: np.ndarray) -> float:
        """Return the number of `test` cases over the number of cases in one list."""
        observations = self.observations
        if self.builder.recipe.invoices:  # Those that are open on a usual day.
            # In float: a count times a duration in microseconds overflows int64.
            issued, closed = observations["as_of"].astype(float), observations["end"].astype(float)
            mean_open_count = (closed - issued)[observations["plain"]].sum() / max(np.ptp(issued), 1)
            return float(test.sum() / max(mean_open_count, 1))
        by_date, customers = (
            observations["as_of"][observations["plain"]].value_counts(),
            observations["customer"].nunique(),
        )
        # A table may hold the whole portfolio on each of several dates.
        recurring = (
            self.builder.recipe.observed == "calendar"
            or customers / 2 <= by_date.max() < len(observations) > customers
        )
        return test.sum() / float(
            by_date[observations["as_of"][test].unique()].mean() if recurring else by_date.sum()
        )

    def list_notices(self, train: np.ndarray, test: np.ndarray, time_ordered: bool) -> list[str]:
        notices, customer = [], self.observations["customer"].to_numpy()
        tested = pd.unique(customer[test])
        if recurring := np.isin(tested, customer[train]).sum():
            notices.append(
                f"{recurring:,} of the {len(tested):,} test customers are also among the training "
                f"cases{', at earlier dates' * (not self.builder.study.split.column)}."
            )
        if self.in_time and not time_ordered:
            notices.append(
                "The training cases have too few dates for folds in time order, so folds divide the "
                "customers."
            )
        return notices

    @cached_property
    def unit_names(self) -> tuple[np.ndarray, pd.Series]:
        """Each case's unit, and each unit's name, which seeds its draw."""
        group, builder = self.builder.study.split.group, self.builder
        codes, customers = pd.factorize(self.observations["customer"].to_numpy())
        ids = builder.sources.decode_ids(customers)
        if (has_no_id := ids == "").any():
            ids[has_no_id] = [f" {customer}" for customer in customers[has_no_id]]
        if not group or matching_column(group, [builder.recipe.id_name]):
            return codes, ids
        # A row with no group is one of its own.
        column, ids = _read_column(group, self.observations, builder), ids.take(codes).reset_index(drop=True)
        codes, names = pd.factorize(
            partition.merge_linked_groups(column.astype(str).where(column.notna(), " " + ids), ids)
        )
        return codes, pd.Series(names)

    @cached_property
    def units(self) -> partition.Units:
        classes = self.builder.recipe.task == "classes"
        return partition.Units.from_cases(
            *self.unit_names, self.observations["y"].to_numpy(), classes, self.builder.study.seed
        )

    def _assign_roles_by_time(self) -> tuple[np.ndarray, str]:
        time, end, is_uniform = (self.observations[name].to_numpy() for name in ("time", "end", "plain"))
        start = partition.find_test_start(time[is_uniform], end[is_uniform], self.builder.study.split.test)
        if start is None:
            raise InputError(
                f"The cases run from {timestamps.to_text(time.min(), self.dated)} to "
                f"{timestamps.to_text(time.max(), self.dated)}, "
                "which is too short to test out of time: no training "
                "case's outcome is known by the last date. Use more data or a shorter horizon, or `split: "
                f"{{group: {self.builder.recipe.id_name}}}` to test on other customers."
            )
        role = np.select([time >= start, partition.is_known_by(start, time, end)], ["test", "train"], "")
        return (
            role,
            f"The test is out of time: its cases are those from {timestamps.to_text(start, self.dated)} on.",
        )


def _read_column(name: str, observations: pd.DataFrame, builder: Builder) -> pd.Series:
    spec = builder.recipe
    if "table" not in spec.types:
        raise InputError(
            f'`split` names the column "{name}", but the study has no `table`. Remove it to test out of '
            f"time, or use {{group: {spec.id_name}}} to test on other customers."
        )
    columns = [*spec.attributes, *filter(None, [spec.id_name, spec.date_name])]
    column = find_column(name, columns, builder.sources.tables["table"].title)
    return builder.frame(observations, [column], spec.copy_with(derive={}))[column]


def _read_marked_roles(observations: pd.DataFrame, builder: Builder, funnel: Funnel) -> pd.DataFrame:
    name = builder.study.split.column or ""
    roles = normalize_labels(_read_column(name, observations, builder))
    if len(other := roles[roles.notna() & ~roles.isin(list(_ROLES))]):
        raise InputError(
            f'`split.column`: "{name}" must hold "train" or "test", but {len(other):,} rows hold '
            "something else. Correct them, or empty them to leave those rows out."
        )
    return funnel.exclude(
        observations.assign(role=roles.map(_ROLES)), roles.isna(), "cases marked neither train nor test"
    )


def _check_size(observations: pd.DataFrame, builder: Builder, funnel: Funnel) -> None:
    if len(observations) < MIN_CASE_COUNT:
        raise InputError(
            f"There are only {len(observations)} cases, and a study needs at least {MIN_CASE_COUNT}."
            f"{funnel.describe_exclusions()} Use more data."
        )
    events = int(observations["y"].sum())
    if builder.recipe.task == "classes" and min(events, len(observations) - events) < MIN_CLASS_COUNT:
        raise InputError(
            f"{events:,} of the {len(observations):,} cases "
            f"are events ({builder.recipe.outcome}), and a study "
            f"needs at least {MIN_CLASS_COUNT} of each class. Use more data or a broader target."
        )


def _check_split_sizes(
    y: pd.Series, train: np.ndarray, test: np.ndarray, builder: Builder, description: str
) -> None:
    classes = builder.recipe.task == "classes"
    for role_name, min_count, targets in [("training", MIN_CLASS_COUNT // 2, y[train]), ("test", 1, y[test])]:
        if (min(targets.sum(), len(targets) - targets.sum()) if classes else len(targets) // 2) < min_count:
            events = f", {int(targets.sum()):,} of them events" * classes
            raise InputError(
                f"The split leaves {len(targets):,} {role_name} cases{events}, which is too few. "
                f"{description} "
                "Change `split`, or use more data."
            )
