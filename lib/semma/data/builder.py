"""Runs a spec's queries over the sources. `observations` is a frame with a row of `cases` for each case."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from semma.data import query
from semma.data.dataset import Dataset
from semma.data.features import catalog
from semma.data.features.event_features import LOG, write_case_events
from semma.data.features.invoices import write_invoice_query
from semma.data.observation import write_candidates_query
from semma.data.references import (
    add_named_events,
    list_required_columns,
    list_required_expressions,
    list_used_names,
)
from semma.data.sources.database import partition_by_customer
from semma.data.sources.funnel import Funnel
from semma.data.sources.tables import Sources
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import Aggregate, write_aggregation
from semma.data.sql.expressions import evaluate, evaluate_condition, find_named_column, require_column
from semma.data.targets.base_target import TimedTarget
from semma.data.targets.column_target import ColumnTarget
from semma.errors import InputError
from semma.sequences.event_log import EventLog
from semma.study.decisions import BEFORE_ANY_ACTION
from semma.study.schema import Study

MAX_VALUE_COUNT = 1_000_000_000
MAX_EVENT_COUNT = 300_000_000

_EVENT_BATCH_CASE_COUNT = 250_000


class Builder:
    """Builds cases by `spec` from `sources`. `study` adds only the columns that decisions need."""

    def __init__(self, spec: DatasetSpec, sources: Sources, study: Study) -> None:
        self.recipe, self.sources, self.study = spec, sources, study
        sources.prepare(query.write_prepared_tables(spec))

    def build_candidates(
        self, dates: list[int], funnel: Funnel, include_churned: bool = False, drawn: Any = None
    ) -> pd.DataFrame:
        """Return the possible cases on `dates`. `drawn` is a sample's frame of `customer` or `row_no`."""
        spec, sources = self.recipe, self.sources
        sql = f"SELECT * FROM ({write_candidates_query(spec, list(map(str, dates)), include_churned)}) c"
        frames = {"customers": pd.DataFrame({"customer": np.arange(len(sources.ids), dtype=np.int32)})}
        if drawn is not None:
            sql, frames["drawn"] = f"{sql} JOIN drawn USING ({drawn.columns[0]})", drawn
        order = f"{'as_of, ' * (spec.observed == 'calendar')}row_no < 0, row_no, customer"
        order = "invoice_no" if spec.invoices else order
        result = sources.query_arrow(f"{sql} ORDER BY {order}", **frames)
        as_of = result["as_of"].fill_null(timestamps.MISSING).to_numpy()
        observations = result.drop_columns("as_of").to_pandas().assign(as_of=as_of)
        for reason in observations["left_out"].dropna().unique():
            observations = funnel.exclude(observations, observations["left_out"] == reason, reason)
        return observations.drop(columns="left_out")

    def observations(self, candidates: pd.DataFrame) -> pd.DataFrame:
        """Return the candidates, with the columns of `query.write_cases_query`."""
        sql = query.write_cases_query(self.recipe, str(self.sources.ends.get("history", 0)))
        return self.sources.query_per_case(sql, candidates, "candidates")

    def filter_population(self, observations: pd.DataFrame, funnel: Funnel) -> pd.DataFrame:
        if not self.recipe.where:
            return observations
        sql, _ = query.write_features_query(self.get_spec_with_named_events(), [], where=True)
        is_in_population = self.sources.query_per_case(
            sql, self._select_referenced_columns(observations, sql)
        )["in_population"]
        return funnel.exclude(
            observations, ~is_in_population, f"cases that do not meet the filter {self.recipe.where}"
        )

    def compute_labels(self, observations: pd.DataFrame) -> pd.DataFrame:
        """Return the columns of a derived target's `write_label_query`."""
        assert isinstance(self.recipe.target, TimedTarget)
        return self.sources.query_per_case(self.recipe.target.write_label_query(self.recipe), observations)

    def read_target_values(self, observations: pd.DataFrame) -> pd.Series:
        """Return the raw values of a target that is a column of the table."""
        assert isinstance(self.recipe.target, ColumnTarget)
        sql = write_aggregation(
            {"y": Aggregate(self.recipe.target.write_value(self.recipe))},
            query.write_case_joins(self.recipe.copy_with(lookups={})),
        )
        return self.sources.query_per_case(sql, observations[["customer", "row_no"]], nullable=["y"])["y"]

    def describe_invoices(self, observations: pd.DataFrame, today: int | None = None) -> pd.DataFrame:
        """Return the columns of `invoices.write_invoice_query`."""
        result = self.sources.query_per_case(
            write_invoice_query(self.recipe, None if today is None else str(today)), observations
        )
        result["due"] = timestamps.decode(result["due"].to_numpy(), self.recipe.dated)
        return result.rename(columns={"invoice_key": "key"})

    def build_dataset(self, observations: pd.DataFrame, today: int | None = None) -> Dataset:
        """Return `observations` with their features. `today` is the day on which invoices are listed."""
        spec = self.get_spec_with_named_events()
        used_names = [name for _, name in list_used_names(spec, self.study)]
        identifiers = filter(
            None, (find_named_column(name, catalog.build_identifiers(spec)) for name in used_names)
        )
        auxiliary = catalog.build_auxiliary_features(spec, spec.baseline_column)
        frame = self.frame(
            observations, [*catalog.build_features(spec), *identifiers, *spec.derive, *auxiliary], spec
        )
        values = {feature: frame.pop(key).to_numpy() for key, feature in auxiliary.items()}
        by_role = {feature.role: array for feature, array in values.items()}
        invoices = self.describe_invoices(observations, today) if spec.invoices else None
        if invoices is not None:
            past_due = invoices["waited"] - invoices["allowed"] + spec.days_allowed
            added = pd.DataFrame({"open_amount": invoices["open_amount"], "days_past_due": past_due})
            frame = frame.join(added.drop(columns=frame.columns, errors="ignore"))
        self._check_decision_columns(frame)

        ids = self.sources.decode_ids(observations["customer"]).rename(spec.id_name)
        earlier = {feature.name: array for feature, array in values.items() if feature.role == "earlier"}
        as_of = None
        if spec.observed != "never" and (observations["as_of"] < timestamps.FOREVER).all():
            as_of = pd.Series(timestamps.decode(observations["as_of"].to_numpy(), spec.dated), name="as_of")
        return Dataset(
            self.recipe,
            ids,
            frame,
            as_of,
            events=self._build_event_log(observations, ids) if spec.events else None,
            baseline=by_role.get("baseline"),
            latest=by_role.get("latest"),
            earlier=pd.DataFrame(earlier, copy=False) if spec.limit_of else None,
            invoices=invoices,
            position=self.compute_positions(observations),
        )

    def frame(
        self, observations: pd.DataFrame, names: list[str], spec: DatasetSpec | None = None
    ) -> pd.DataFrame:
        """Return the columns `names`, as known at each case's date."""
        sql, columns = query.write_features_query(spec or self.recipe, names)
        if len(observations) * len(columns) > MAX_VALUE_COUNT:
            raise InputError(
                f"{len(observations):,} cases of {len(columns):,} "
                f"inputs are more than the limit of {MAX_VALUE_COUNT:,} "
                "values. Observe fewer dates, or draw a `sample`."
            )
        nullable = [term.sql for term in columns.values() if term.kind != "date"]
        result = self.sources.query_per_case(
            sql, self._select_referenced_columns(observations, sql), nullable=nullable
        )
        values = {
            name: timestamps.decode(result[term.sql].to_numpy(), True)
            if term.kind == "date"
            else result[term.sql]
            for name, term in columns.items()
        }
        return pd.DataFrame(values, result.index, copy=False)

    def compute_positions(self, observations: pd.DataFrame) -> np.ndarray:
        """Return a sort key: the table's rows in order, then other customers by first occurrence."""
        if self.recipe.invoices:
            return observations["invoice_no"].to_numpy()
        rows = self.sources.tables["table"].rows if "table" in self.sources.tables else 0
        return np.where(
            observations["row_no"] >= 0,
            observations["row_no"],
            rows + observations["customer"].astype(np.int64),
        )

    def _select_referenced_columns(self, observations: pd.DataFrame, sql: str) -> pd.DataFrame:
        observations = observations[
            [name for name in observations if name == "customer" or f"c.{name}" in sql]
        ]
        return (
            observations.assign(id=self.sources.decode_ids(observations["customer"]).array)
            if "c.id " in sql
            else observations
        )

    def get_spec_with_named_events(self) -> DatasetSpec:
        return add_named_events(self.recipe, self.study, lambda: self.sources.count_event_kinds(LOG))

    def _build_event_log(self, observations: pd.DataFrame, ids: pd.Series) -> EventLog:
        """Return each case's events. The names of later events are excluded too."""
        parts, dated = [], self.recipe.dated
        sql = (
            "SELECT CAST(case_no AS INTEGER) AS case_no, "
            f"moment, event FROM ({write_case_events(self.recipe)})"
        )
        for rows in partition_by_customer(observations, _EVENT_BATCH_CASE_COUNT):
            part = self.sources.query_arrow(
                sql, cases=self._select_referenced_columns(observations.iloc[rows], sql).assign(case_no=rows)
            )
            parts.append(part.set_column(2, "event", part["event"].dictionary_encode()).combine_chunks())
            if (total := sum(map(len, parts))) > MAX_EVENT_COUNT:
                raise InputError(
                    f"The cases hold over {total:,} events in all, and the limit is {MAX_EVENT_COUNT:,}. "
                    "Shorten `look_back`, observe fewer dates, or draw a `sample`."
                )
        result = pa.concat_tables(parts).unify_dictionaries()
        events = result["event"].combine_chunks()
        until = (
            None
            if self.recipe.observed == "never"
            else timestamps.decode(observations["as_of"].to_numpy(), dated)
        )
        times, names = timestamps.decode(result["moment"].to_numpy(), dated), events.dictionary.to_pylist()
        return EventLog.from_arrays(
            result["case_no"].to_numpy(), times, events.indices, names, ids=ids, until=until
        )

    def _check_decision_columns(self, frame: pd.DataFrame) -> None:
        """Check the columns that decisions need, and add each to `frame` under the study's spelling."""
        for setting, name in list_required_columns(self.study):
            if name != (column := require_column(name, frame.columns, setting)):
                frame[name] = frame[column]
        for setting, expression in list_required_expressions(self.study):
            if setting != "`exposure`":
                evaluate_condition(
                    expression,
                    pd.DataFrame(BEFORE_ANY_ACTION | dict(frame.iloc[:1]), frame.index[:1]),
                    setting,
                )
            elif evaluate(expression, frame.iloc[:1], setting).dtype.kind != "f":
                raise InputError(f'`exposure` "{expression}" must be an amount of money, and is no number.')
