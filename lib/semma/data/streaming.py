"""A stored spec on today's sources: cases to score, the same cases again, and how earlier ones ended."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from semma.columns import to_numbers
from semma.data.builder import Builder
from semma.data.dataset import Dataset
from semma.data.observation import get_last_date
from semma.data.scoring_sources import adapt_spec_to_sources, read_required_sources
from semma.data.sources import coverage
from semma.data.sources.database import partition_by_customer
from semma.data.sources.funnel import Funnel
from semma.data.sources.ledger_checks import check_ledgers
from semma.data.sources.periods import check_repeats
from semma.data.sources.tables import MIN_JOINED_CUSTOMER_COUNT, SerializedSources, Sources
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name
from semma.data.targets import labels
from semma.data.targets.column_target import ColumnTarget
from semma.errors import InputError
from semma.study.schema import Study

BATCH_SIZE = 100_000


def scoring_batches(
    spec: DatasetSpec, study: Study, as_of: Any = None, batch_size: int = BATCH_SIZE
) -> ScoringBatches:
    """Return the cases in the sources of `study`, as of a date: by default the data's last."""
    if batch_size < 1:
        raise InputError(f"The batch size must be at least 1, not {batch_size}.")
    return ScoringBatches(spec, study, as_of, batch_size)


class ScoringBatches:
    """Reads the `sources` at once. Iterate for batches of cases, and sort the results by `position`.

    `as_of` is the date of scoring, or None where each case has its own or there is none. `digests` has a
    hash of each source, and after the batches `notices` has sentences on what was left out or is new.
    """

    def __init__(self, spec: DatasetSpec, study: Study, as_of: Any, batch_size: int) -> None:
        timestamp = None if as_of is None else timestamps.parse(as_of, spec.dated, "`--as-of`")
        self.recipe, self.batch_size = spec, batch_size
        self.sources = read_required_sources(spec, study)
        self.sources.check_joins(MIN_JOINED_CUSTOMER_COUNT)
        self.builder = Builder(adapt_spec_to_sources(spec, study, self.sources), self.sources, study)
        self.funnel, self.digests = self.sources.funnel, self.sources.digests
        self.dates, self.is_date_given = self._resolve_dates(timestamp), timestamp is not None
        self.as_of = (
            pd.Series(timestamps.decode(np.array(self.dates), spec.dated)).iloc[0] if self.dates else None
        )

    @property
    def notices(self) -> list[str]:
        return self.funnel.list_sentences()

    def __iter__(self) -> Iterator[Dataset]:
        for cases in chain.from_iterable(self.partitions()):
            self.count_new(count_unseen_values(cases))
            yield cases

    def partitions(self) -> Iterator[Partition]:
        builder, funnel = self.builder, self.funnel
        check_repeats(builder.recipe, self.sources, *self.dates)
        check_ledgers(builder.recipe, self.sources)
        observations = select_listed_cases(builder, builder.build_candidates(self.dates, funnel), funnel)
        if not len(observations):
            when = f" as of {timestamps.to_text(self.dates[0], self.recipe.dated)}" if self.dates else ""
            raise InputError(
                f"There is no case to score{when}.{funnel.describe_exclusions()} Check the data and the date."
            )
        yield from self.partition_observations(observations, *self.dates)

    def partition_observations(
        self, observations: pd.DataFrame, today: int | None = None
    ) -> Iterator[Partition]:
        """Yield the partitions of `observations`, in the order of `database.partition_by_customer`."""
        builder, size = self.builder, self.batch_size
        for rows in partition_by_customer(observations, size):
            yield Partition(
                self.recipe, builder.recipe, self.sources, builder.study, observations.iloc[rows], today, size
            )

    def count_new(self, counts: Counter[str]) -> None:
        for reason, count in counts.items():
            self.funnel.count("New since training", count, reason)

    def _resolve_dates(self, date: int | None) -> list[int]:
        """Return the date of scoring, if there is one."""
        spec, study, ends = self.recipe, self.builder.study, self.sources.ends
        own_dates = spec.observed == "table" and spec.date_name in self.sources.types["table"]
        if date is None and ends and spec.observed != "never" and not own_dates:
            date = get_last_date(ends, spec)
            if study.run_date and spec.dated:
                date = min(date, timestamps.parse(study.run_date, True, "`run_date`"))
            elif study.observe and study.observe.dates and study.observe.dates != spec.dates:
                date = max(
                    timestamps.parse(text, spec.dated, "`observe.dates`") for text in study.observe.dates
                )
        if history := spec.history:
            extent, period = self.sources.extents["history"], history.period
            first, last = timestamps.evaluate(
                timestamps.write_period("t", period), [extent.start, extent.end]
            )
            if spec.dated and last - first + 1 < history.window:
                self.funnel.notices.append(
                    f"{self.sources.tables['history'].title} covers {last - first + 1} of the "
                    f"{history.window} periods that the model looks back over, so all customers look new. "
                    "Export more history."
                )
            if (
                date is not None
                and date >= timestamps.evaluate(timestamps.write_shift("t", period), [extent.end])[0]
            ):
                self.funnel.notices.append(
                    f"The history ends on {timestamps.to_text(extent.end, spec.dated)}, so as of "
                    f"{timestamps.to_text(date, spec.dated)} every customer's latest period is missing."
                )
        return [] if date is None else [date]


@dataclass
class Partition:
    """A range of customers' cases, built when iterated. `adapted_spec` is `recipe` for `sources`."""

    recipe: DatasetSpec
    adapted_spec: DatasetSpec
    sources: Sources | SerializedSources
    study: Study
    observations: pd.DataFrame
    today: int | None
    batch_size: int

    def __iter__(self) -> Iterator[Dataset]:
        sources = self.sources.open() if isinstance(self.sources, SerializedSources) else self.sources
        builder, size = Builder(self.adapted_spec, sources, self.study), self.batch_size
        cases = replace(builder.build_dataset(self.observations, self.today), recipe=self.recipe)
        if self.recipe.task == "amount" and _has_target(self.recipe, sources):
            cases = replace(cases, actual=to_numbers(builder.read_target_values(self.observations)))
        if len(cases) <= size:
            yield cases
        else:
            yield from (cases[start : start + size] for start in range(0, len(cases), size))

    def serialize(self) -> Partition:
        """Return a picklable copy with its customers' rows, so that another machine can build it."""
        assert isinstance(self.sources, Sources)
        # An event that the study names may be absent from this partition, so the kinds are listed here.
        Builder(self.adapted_spec, self.sources, self.study).get_spec_with_named_events()
        customers = self.observations["customer"]
        return replace(self, sources=self.sources.serialize(customers.min(), customers.max()))


def select_listed_cases(builder: Builder, candidates: pd.DataFrame, funnel: Funnel) -> pd.DataFrame:
    """Return the observations of the `candidates` that belong on a list. `funnel` counts the others."""
    observations = builder.observations(candidates)
    observations = observations[
        ~observations["inactive"] | observations["closed"] | (observations["row_no"] >= 0)
    ]
    observations = funnel.exclude(
        observations, observations["closed"], "closed accounts, with no record in their look-back"
    )
    observations = funnel.exclude(
        observations, observations["decided"], builder.recipe.target.describe_exclusion()
    )
    return builder.filter_population(observations, funnel)


def count_unseen_values(cases: Dataset) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, known in cases.recipe.categories.items():
        new = cases.frame[name].notna() & ~cases.frame[name].isin(known)
        counts[f'cases with a new or rare category in "{name}"'] = int(new.sum())
    if cases.events is not None:
        new = ~pd.Index(cases.events.names, dtype=object).isin(cases.recipe.known_events)
        counts["events of a new or rare kind"] = int(new[cases.events.codes].sum())
    return counts


def rebuild_dataset(spec: DatasetSpec, study: Study, cases: Dataset) -> Dataset:
    """Return the same cases and targets, read from the sources and described by `spec` as scoring does it."""
    return rebuild_from_batches(scoring_batches(spec, study), cases)


def rebuild_from_batches(batches: ScoringBatches, cases: Dataset) -> Dataset:
    """As `rebuild_dataset`, from the sources that `batches` has read."""
    spec, sources, as_of = batches.recipe, batches.sources, (batches.dates or [timestamps.FOREVER])[0]
    candidates = pd.DataFrame({"customer": sources.encode_ids(cases.ids), "row_no": -1})
    if spec.invoices:
        all_invoices = batches.builder.build_candidates(
            [], Funnel(), include_churned="table" in sources.tables and not spec.date_name
        )
        all_invoices = all_invoices.set_index("invoice_no", drop=False).rename_axis(None)
        candidates = all_invoices.reindex(cases.position, fill_value=-1).reset_index(drop=True)
    elif "table" in sources.tables:
        customers = sources.query_frame(f"SELECT customer FROM {get_table_name('table')} ORDER BY row_no")[
            "customer"
        ].to_numpy()
        rows = np.asarray(cases.position)
        if (in_table := rows < len(customers)).any():
            candidates.loc[in_table, "customer"] = customers[rows[in_table]]
            candidates.loc[in_table, "row_no"] = rows[in_table]
    if (candidates["customer"] < 0).any() or (sources.decode_ids(candidates["customer"]) != cases.ids).any():
        raise InputError("The sources have changed since the cases were built. Run the study again.")
    observations = batches.builder.observations(
        candidates.assign(as_of=as_of if cases.as_of is None else timestamps.encode(cases.as_of))
    )
    rebuilt = Dataset.concat(list(chain.from_iterable(batches.partition_observations(observations))))[
        np.argsort(np.concatenate(partition_by_customer(observations, BATCH_SIZE)))
    ]
    return replace(rebuilt, y=cases.y, role=cases.role, groups=cases.groups)


def outcomes(spec: DatasetSpec, study: Study, ids: Any, as_of: Any = None, keys: Any = None) -> np.ndarray:
    """Return the target of each of `ids` by the current sources, or NaN where it is not known yet.

    `as_of` is one date, or one for each id. A target that is a column is looked up in the table.
    Invoices are found by their `keys`.
    """
    return compute_outcome_table(spec, study, ids, as_of, keys)["y"].to_numpy()


def compute_outcome_table(
    spec: DatasetSpec, study: Study, ids: Any, as_of: Any = None, keys: Any = None
) -> pd.DataFrame:
    """Return the `y` of `outcomes`, and the `time` at which the event happened."""
    sources = read_required_sources(spec, study, target=True)
    listed = pd.DataFrame({"customer": sources.encode_ids(ids), "row_no": -1, "as_of": timestamps.MISSING})
    if as_of is not None and spec.observed != "never":
        codes, dates = pd.factorize(pd.Series(np.broadcast_to(np.asarray(as_of), len(listed))))
        encoded_dates = [timestamps.parse(date, spec.dated, "`as_of`") for date in dates]
        listed["as_of"] = np.array([*encoded_dates, timestamps.MISSING])[codes]
    y, happened = np.full(len(listed), np.nan), np.full(len(listed), timestamps.MISSING)
    builder = Builder(adapt_spec_to_sources(spec, study, sources, strict=False), sources, study)
    if spec.invoices:
        listed = _match_invoices(builder, listed, keys)
    if spec.target_column:
        # Without an id, this month's row 5 is not last month's, so nothing is known.
        if spec.id_name != "row" and _has_target(spec, sources):
            y = _read_table_targets(builder, listed)
    elif (dated := (listed["as_of"] != timestamps.MISSING).to_numpy()).any():
        observations = builder.observations(listed[dated])
        observations = observations.assign(**builder.compute_labels(observations))
        is_known = observations["horizon_end"] <= coverage.get_outcome_extent(spec, sources).end
        is_known &= ~coverage.is_uncovered(observations, spec, sources)
        y[dated] = observations["y"].where(is_known)
        happened[dated] = np.where(
            is_known, observations.get("happened", timestamps.MISSING), timestamps.MISSING
        )
    return pd.DataFrame({"y": y, "time": timestamps.decode(happened, spec.dated)})


def _match_invoices(builder: Builder, listed: pd.DataFrame, keys: Any) -> pd.DataFrame:
    """Return each listed invoice as a candidate, with no `as_of` where the ledger lacks it."""
    all_invoices = builder.build_candidates([], Funnel())
    invoice_index = pd.MultiIndex.from_arrays(
        [all_invoices["customer"], builder.describe_invoices(all_invoices)["key"]]
    )
    is_unique = ~invoice_index.duplicated(keep=False)
    rows = invoice_index[is_unique].get_indexer(
        pd.MultiIndex.from_arrays([listed["customer"], np.asarray(keys, str)])
    )
    all_invoices = all_invoices[is_unique].iloc[rows]
    return all_invoices.assign(as_of=all_invoices["as_of"].where(rows >= 0, timestamps.MISSING))


def _has_target(spec: DatasetSpec, sources: Sources) -> bool:
    return bool(columns := spec.target.list_table_columns(spec)) and all(
        name in sources.types["table"] for name in columns
    )


def _read_table_targets(builder: Builder, listed: pd.DataFrame) -> np.ndarray:
    spec = builder.recipe
    assert isinstance(spec.target, ColumnTarget)
    is_dated = spec.date_name in spec.types["table"] and (listed["as_of"] != timestamps.MISSING).any()
    keys = ["customer", "as_of"] if is_dated else ["customer"]
    date_column = f", COALESCE(moment, {timestamps.FOREVER}) AS as_of" * bool(is_dated)
    rows = builder.sources.query_frame(f"SELECT customer, row_no{date_column} FROM {get_table_name('table')}")
    rows = rows[rows["customer"].isin(listed["customer"])].drop_duplicates(keys, keep=False)
    column = builder.read_target_values(rows)
    rows["y"] = (
        to_numbers(column)
        if spec.task == "amount"
        else labels.encode_classes(column, spec.target.event_classes)
    )
    return listed[keys].merge(rows, "left", keys)["y"].to_numpy()
