"""A source in aggregates: its active days, its kinds of event and its columns, over its last periods."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from semma.data.features.catalog import build_features
from semma.data.references import list_used_names
from semma.data.sources.tables import Sources
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name, make_alias, write_in
from semma.data.sql.expressions import find_named_column, list_names
from semma.durations import Duration
from semma.stats.privacy import MIN_GROUP_SIZE
from semma.study.schema import Study

PERIOD_COUNT = 24
LONG_GAP_DAYS = 20  # Shorter gaps may be holidays.

_MIN_QUIET_DAY_COUNT = 5
_LOG_PERIOD = Duration(5, "week")  # A month could fall between two monthly batches, if a weekend delays one.
_SAMPLED_VALUE_COUNT = 1_000_000
_MIN_SAMPLED_CUSTOMER_COUNT = 5000
_MIN_GAP_COUNT_FOR_OUTLIER = 20


class Extract:
    """One source up to the timestamp `until`. Period 0 ends with its last row; period 1 is the one before.

    A period is the history's own, or five weeks. Where cases have no common calendar, all rows are period 0.
    """

    def __init__(
        self,
        sources: Sources,
        spec: DatasetSpec,
        name: str,
        columns: list[str],
        until: int = timestamps.FOREVER,
    ) -> None:
        self.sources, self.recipe, self.name, self.until = sources, spec, name, until
        self.table, self.ledger = sources.tables[name], spec.ledgers.get(name)
        self.history = spec.history if name == "history" else None
        self.columns = [column for column in columns if column in self.table.values]
        self.period = spec.period if name == "history" else _LOG_PERIOD if spec.dated else None
        if name not in spec.timed or spec.observed in ("after", "never"):
            self.period = None
        self.event_sql = "event" if name == "events" and not self.ledger else None
        if self.ledger and self.ledger.event:
            self.event_sql = make_alias(self.ledger.event)

    @cached_property
    def days(self) -> pd.DataFrame:
        """The `Extent.days` of the rows' own times, without outliers and without what follows `until`."""
        return self._query_days("moment")

    @cached_property
    def activity(self) -> dict[str, pd.DataFrame]:
        """The days on which anything was recorded, and for invoices also those on which any was paid."""
        if not (self.ledger and self.ledger.filled_on):
            return {"": self.days}
        paid = self._query_days(make_alias(self.ledger.filled_on))
        joined = pd.concat([self.days, paid]).groupby("day", as_index=False)
        return {"": joined.agg({"rows": "sum", "first": "min", "last": "max"}), self.ledger.filled_on: paid}

    @cached_property
    def sampling_interval(self) -> int:
        """A large source is measured on one customer in this many."""
        value_count = self.table.rows * (len(self.columns) + 2)
        max_interval = len(self.table.customers) // _MIN_SAMPLED_CUSTOMER_COUNT
        return max(min(value_count // _SAMPLED_VALUE_COUNT, max_interval), 1)

    @cached_property
    def rows_sql(self) -> str:
        """A query of the sampled rows, each with its `period` and its `owner`: the customer, or the row."""
        return self.select_rows(self.list_period_ends(self.period) if self.period and len(self.days) else [])

    def list_period_ends(self, period: Duration) -> np.ndarray:
        """Return the timestamps at which periods end, counting back from the last row."""
        end = str(self.days["last"].max())
        return timestamps.evaluate(timestamps.write_shift(end, period, "-t"), np.arange(PERIOD_COUNT + 1))

    def select_rows(self, period_ends: Sequence[int] | np.ndarray) -> str:
        """Return `rows_sql` for other descending `period_ends`. With none, all rows are period 0."""
        owner = "customer" if "id" in self.table.roles else "row_no"
        conditions, period = [f"HASH({owner}) % {self.sampling_interval} = 0", f"{owner} IS NOT NULL"], "0"
        if self.name in self.recipe.timed:
            conditions.append(f"moment <= {self.until}")
        if len(period_ends):
            conditions.append(f"moment <= {period_ends[0]} AND moment > {period_ends[-1]}")
            branches = (f"WHEN moment > {start} THEN {index}" for index, start in enumerate(period_ends[1:]))
            period = f"CASE {' '.join(branches)} END"
        selected = f'*, {owner} AS "owner", {period} AS period'
        return f"SELECT {selected} FROM {get_table_name(self.name)} WHERE {' AND '.join(conditions)}"

    @cached_property
    def periods(self) -> pd.DataFrame:
        """By period: the counts of `rows`, of `customers`, and of the table's `own` customers among them.

        Then for each column, by its index: the rows that have it `filled`, `nonzero` and `negative`.
        """
        selected = [
            'period, COUNT(*) AS "rows", COUNT(DISTINCT "owner") AS customers',
            f'COUNT(DISTINCT "owner") FILTER ("owner" < {self.sources.table_customer_count}) AS own',
        ]
        for index, column in enumerate(self.columns):
            selected.append(f"COUNT({make_alias(column)}) AS filled{index}")
            if self.recipe.kind(self.name, column) == "number":
                selected.append(f"COUNT(NULLIF({make_alias(column)}, 0)) AS nonzero{index}")
                selected.append(f"COUNT(CASE WHEN {make_alias(column)} < 0 THEN 1 END) AS negative{index}")
        counts = self.sources.query_frame(
            f"SELECT {', '.join(selected)} FROM ({self.rows_sql}) GROUP BY period"
        )
        return counts.set_index("period").reindex(range(max(counts["period"], default=0) + 1), fill_value=0)

    @property
    def complete_periods(self) -> pd.DataFrame:
        """`periods` without the oldest, within which the extract may begin."""
        return self.periods.iloc[:-1] if len(self.periods) > 1 else self.periods

    @cached_property
    def kinds(self) -> pd.DataFrame:
        """By period, the number of customers who had each kind of event that the model knows."""
        if not (known := self.list_known_kinds()):
            return self.periods[[]]
        counts = self.sources.query_frame(
            f'SELECT period, {self.event_sql} AS kind, COUNT(DISTINCT "owner") AS customers '
            f"FROM ({self.rows_sql}) WHERE {write_in(str(self.event_sql), known)} GROUP BY ALL"
        )
        table = counts.pivot(index="period", columns="kind", values="customers")
        return table.reindex(index=self.periods.index, columns=known).fillna(0).astype(int)

    def list_known_kinds(self) -> list[str]:
        events = self.recipe.events if self.event_sql else None
        return [kind for kind in events.known if kind not in events.ignored] if events else []

    def is_filled_later(self, column: str) -> bool:
        """Return whether a row's value in `column` may be set after the row is written, as at payment."""
        if ledger := self.ledger:
            return column not in (ledger.amount, ledger.due, ledger.key) and not ledger.knows_at_issue(column)
        return bool(self.history and self.history.filled_on and column not in self.history.known)

    def measure_quartiles(self, last_period_only: bool = False) -> dict[str, list[float]]:
        """Return the quartiles of each number column's nonzero magnitudes, where ten customers have any."""
        columns = [column for column in self.columns if self.recipe.kind(self.name, column) == "number"]
        if not columns:
            return {}
        # In long form: DuckDB reserves a hash table for each DISTINCT aggregate, however few the rows.
        magnitudes = ", ".join(f"ABS(CAST({make_alias(column)} AS DOUBLE))" for column in columns)
        values = (
            f'SELECT "owner", UNNEST(RANGE({len(columns)})) AS column_index, UNNEST([{magnitudes}]) AS '
            f"magnitude FROM ({self.rows_sql}){' WHERE period = 0' * last_period_only}"
        )
        result = self.sources.query_arrow(
            f"SELECT column_index, QUANTILE_DISC(magnitude, [0.25, 0.5, 0.75]) AS quartiles FROM ({values}) "
            f'WHERE magnitude > 0 GROUP BY 1 HAVING COUNT(DISTINCT "owner") >= {MIN_GROUP_SIZE} ORDER BY 1'
        )
        return {columns[row["column_index"]]: row["quartiles"] for row in result.to_pylist()}

    def measure_duplicates(self, last_period_only: bool = False) -> pd.DataFrame:
        """Return by period the counts of `rows`, of `distinct_rows`, of `groups` and of `duplicated` groups.

        A group is a customer's rows of one time. It is duplicated if none of its rows is unique.
        """
        time = "moment" if "time" in self.table.roles else "0"
        values = ", ".join(filter(None, ["0", self.event_sql, *map(make_alias, self._list_scored_columns())]))
        copies = (
            f'SELECT period, "owner", {time} AS "time", HASH({values}), COUNT(*) AS copy_count '
            f"FROM ({self.rows_sql}){' WHERE period = 0' * last_period_only} GROUP BY 1, 2, 3, 4"
        )
        groups = (
            'SELECT period, SUM(copy_count) AS "rows", COUNT(*) AS distinct_rows, MIN(copy_count) > 1 AS '
            f'is_duplicated FROM ({copies}) GROUP BY period, "owner", "time"'
        )
        return self.sources.query_frame(
            'SELECT CAST(SUM("rows") AS BIGINT) AS "rows", CAST(SUM(distinct_rows) AS BIGINT) AS '
            'distinct_rows, COUNT(*) AS "groups", COUNT(*) FILTER (is_duplicated) AS duplicated '
            f"FROM ({groups}) GROUP BY period ORDER BY period"
        )

    def count_repeated_customers(self) -> int:
        """Return the number of the table's rows that repeat a customer, or with dates a customer and date."""
        if self.name != "table":
            return 0
        if "time" not in self.table.roles:
            return self.table.rows - len(self.table.customers)
        sql = f"SELECT COUNT(*) - COUNT(DISTINCT (customer, moment)) FROM {get_table_name('table')}"
        return self.sources.query_row(sql)[0]

    def measure_matches(self) -> tuple[float, int]:
        """For a lookup, return the fraction of the rows with its key that find it there, and their number."""
        lookup, sources = self.recipe.lookups[self.name], self.sources

        def select_keys(source: str, column: str) -> str:
            text = rf"REGEXP_REPLACE(CAST({make_alias(column)} AS VARCHAR), '\.0$', '')"
            return f"SELECT {text} AS k FROM {get_table_name(source)} WHERE {make_alias(column)} IS NOT NULL"

        known = select_keys(self.name, lookup.key)
        if not (
            foreign_key := build_features(self.recipe).get(lookup.joins)
        ):  # It joins by the customer's id.
            customers = np.unique(sources.encode_ids(sources.query_frame(known)["k"]))
            match_count = np.count_nonzero((customers >= 0) & (customers < sources.table_customer_count))
            return match_count / max(sources.table_customer_count, 1), sources.table_customer_count
        sql = f"SELECT COUNT(*) FILTER (k IN ({known})), COUNT(*) FROM ({select_keys(*foreign_key.origin)})"
        match_count, row_count = sources.query_row(sql)
        return match_count / max(row_count, 1), row_count

    def _list_scored_columns(self) -> list[str]:
        """Return the columns that scoring reads too. Training reads more, which tell more rows apart."""
        columns = set(self.recipe.inputs if self.name == "table" else self.recipe.types[self.name])
        if ledger := self.ledger:
            columns = {*ledger.roles, *ledger.known, *ledger.numbers, *ledger.texts, *ledger.own}
        return [column for column in self.table.values if column in columns]

    def _query_days(self, column_sql: str) -> pd.DataFrame:
        extent = self.sources.extents[self.name]
        case_times = f"SELECT {column_sql} AS moment FROM {get_table_name(self.name)}"
        if column_sql != "moment" or (self.ledger and self.ledger.filled_on):
            extent = self.sources.compute_extent(case_times)
        if not self.recipe.dated and extent.end > self.until:
            extent = self.sources.compute_extent(f"{case_times} WHERE {column_sql} <= {self.until}")
        end = min(extent.end, self.until)
        if column_sql != "moment":
            # Few payments on many days, while the ledger goes on, are a quiet season and not outliers.
            source_end = min(self.sources.extents[self.name].end, self.until)
            if extent.days["first"].between(end + 1, source_end).sum() >= _MIN_QUIET_DAY_COUNT:
                end = source_end
        days = extent.days[extent.days["first"].between(extent.start, end)]
        return days.assign(last=np.minimum(days["last"], self.until))


def find_latest_timestamp(sources: Sources, spec: DatasetSpec) -> int:
    """Return the last date of the table's rows where those are the cases' dates, and else of any source."""
    if spec.observed == "table" and "time" in sources.tables["table"].roles:
        return sources.compute_extent(f"SELECT moment FROM {get_table_name('table')}").end
    return max(sources.ends.values(), default=0)


def list_used_columns(spec: DatasetSpec, study: Study, features: Iterable[str]) -> dict[str, list[str]]:
    """Return by source the columns that reach `features`, or decide who is listed and what is done."""
    specs = build_features(spec)
    named = [
        name for setting, name in list_used_names(spec, study) if setting not in ("`keep`", "`segments`")
    ]
    matches = (
        name if name in specs else find_named_column(name, list(specs)) for name in [*features, *named]
    )
    origins = {specs[match].origin for match in matches if match}
    for name, ledger in spec.ledgers.items():
        origins |= {(name, column) for column in list_names(ledger.amount or "0", spec.types[name])}
    return {
        name: [column for column in types if (name, column) in origins] for name, types in spec.types.items()
    }


def measure_max_gap(days: pd.DataFrame) -> int:
    """Return the most days from one row to the next in the last year, but for one outlier among many."""
    gaps = np.sort(np.diff(days["day"][days["day"] >= days["day"].max() - 400]))
    return int(gaps[-2 if len(gaps) >= _MIN_GAP_COUNT_FOR_OUTLIER else -1]) if len(gaps) else 0
