"""A study's sources as typed tables in one database, with their customers numbered.

Each table has `customer`, a `moment` if its rows are timed, and the source's other columns under their
`alias`. Dates are encoded as timestamps.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from semma.data.sources.database import Database
from semma.data.sources.extent import Extent
from semma.data.sources.funnel import Funnel
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name, make_alias, write_if
from semma.errors import InputError
from semma.io.column_spec import ColumnSpec, Types
from semma.io.names import find_column
from semma.io.read import read_batches
from semma.study.sources import LedgerSource, LookupSource

BATCH_ROWS = 1_000_000
UNMATCHED = "rows of customers who are not in the table"

_ROLES = ("id", "time", "event")
_MIN_ID_COUNT_FOR_HASHING = 50_000
_MAX_POSITION = 4e12
# Two sources hardly join when they share under a tenth of the smaller one's customers.
MIN_JOINED_FRACTION = 0.1
MIN_JOINED_CUSTOMER_COUNT = 20  # Scoring does not judge a smaller source.
_WARNING_JOINED_FRACTION = 0.5


@dataclass
class Table:
    """One source. `roles` has its id, time and event columns, and `customers` its customers' numbers."""

    title: str
    types: Types
    roles: dict[str, str]
    digest: str = ""
    rows: int = 0
    customers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def values(self) -> list[str]:
        return [name for name in self.types if name not in self.roles.values()]


def get_roles(source: Any, columns: Types, title: str) -> dict[str, str]:
    named = {role: getattr(source, role, None) for role in _ROLES}
    named["time"] = named["time"] or getattr(source, "as_of", None)
    if isinstance(source, LedgerSource):  # Its rows count whether or not they name an event.
        del named["event"]
    return {role: find_column(name, columns, title) for role, name in named.items() if name}


def write_role_columns(types: Types, roles: dict[str, str], values: dict[str, str]) -> list[str]:
    """Return the select list of a source's table, given the SQL for each column's cleaned `values`."""
    selected = [
        f"{values[column]} AS {make_alias(column)}" for column in types if column not in roles.values()
    ]
    if time := roles.get("time"):
        timestamp = values[time]
        if types[time]["type"] != "date":
            timestamp = f"CAST(ROUND(CAST({timestamp} AS DOUBLE) * {timestamps.STEP}) AS BIGINT)"
        if event := roles.get("event"):
            timestamp = write_if(f"{values[event]} IS NOT NULL", timestamp)
            selected.append(f"{values[event]} AS event")
        selected.append(f"{timestamp} AS moment")
    return selected


def _cast_read_column(column: str, spec: ColumnSpec, keeps_integers: bool) -> str:
    """Return the SQL for a column of the reader's batch as text, a number or a moment."""
    sql = make_alias(column)
    if spec["type"] == "text":
        return f"CAST({sql} AS VARCHAR)"
    if spec["type"] == "date":
        return f"EPOCH_US(CAST({sql} AS TIMESTAMP))"
    if keeps_integers and spec.get("whole"):
        return sql
    return write_if(f"ABS(CAST({sql} AS DOUBLE)) < 1.7e308", f"CAST({sql} AS DOUBLE)")


class Sources(Database):
    """Reads each of `sources`, passing its `options` to the reader. The table's customers come first."""

    def __init__(self, sources: dict[str, Any], options: dict[str, dict[str, Any]]) -> None:
        super().__init__()
        self.funnel = Funnel()
        self.tables: dict[str, Table] = {}
        self.extents: dict[str, Extent] = {}
        self.ids = pa.array([], pa.large_string())  # By customer. A row of the table with no id has a null.
        self._by_key = dict.fromkeys((True, False), pd.Series([], pd.Index([], dtype=np.int64), np.int32))
        self._summaries: list[pd.DataFrame] = []
        self.excluded_values: list[pd.DataFrame] = []
        self._prepared: dict[str, str] = {}
        self._kinds: dict[str, dict[str, int]] = {}
        for name, source in sources.items():
            self._load(name, source, options.get(name, {}))
        self.dated = self._are_times_dates()
        for name, table in self.tables.items():
            if name != "table" and "time" in table.roles:
                self._measure_extent(name, table, getattr(sources[name], "paid", None))
        pa.default_memory_pool().release_unused()

    @property
    def types(self) -> dict[str, Types]:
        return {name: table.types for name, table in self.tables.items()}

    @property
    def digests(self) -> dict[str, str]:
        return {name: table.digest for name, table in self.tables.items()}

    @property
    def ends(self) -> dict[str, int]:
        return {name: extent.end for name, extent in self.extents.items()}

    @property
    def table_customer_count(self) -> int:
        """The customers with a lower number are the table's. With no table, all are."""
        return len(self.tables["table"].customers) if "table" in self.tables else len(self.ids)

    def prepare(self, tables: dict[str, str]) -> None:
        """Make further tables from queries, unless they are made already. A plain selection is a view."""
        for name, sql in tables.items():
            if self._prepared.get(name) != sql:
                self.query_arrow(
                    f"CREATE OR REPLACE {'TABLE' if ' OVER ' in sql else 'VIEW'} {name} AS {sql}"
                )
                self._prepared[name] = sql

    def serialize(self, first: int, last: int) -> SerializedSources:
        """Return all that is stored on the customers from `first` to `last`, in a picklable form."""
        stored_tables = self.query_frame(
            "SELECT table_name, BOOL_OR(column_name = 'customer') FROM duckdb_columns() "
            "JOIN duckdb_tables() USING (table_oid, table_name) GROUP BY 1"
        )
        # A lookup's rows are no customer's own.
        row_filter = f" WHERE customer BETWEEN {first} AND {last} OR customer IS NULL"
        rows = {
            name: self.query_arrow(f"SELECT * FROM {name}{row_filter * split}")
            for name, split in stored_tables.to_numpy()
        }
        known = {name: vars(self)[name] for name in ("tables", "extents", "ids", "dated", "_kinds")}
        prepared = {name: sql for name, sql in self._prepared.items() if name in rows}
        return SerializedSources(rows, known | {"_prepared": prepared})

    def count_event_kinds(self, log: str) -> dict[str, int]:
        """Return each kind of event in a table of events, with the number of customers who have had it."""
        if log not in self._kinds:
            pairs = f"SELECT DISTINCT event, customer FROM {log} WHERE moment + customer IS NOT NULL"
            self._kinds[log] = dict(
                self.query_frame(f"SELECT event, COUNT(*) FROM ({pairs}) GROUP BY 1 ORDER BY 1").to_numpy()
            )
        return self._kinds[log]

    def overview(self) -> pd.DataFrame:
        """Return per source: its rows and customers, and the first and last time that it covers."""
        rows = []
        for name, table in self.tables.items():
            extent = self.extents.get(name)
            covered = (
                [timestamps.to_text(timestamp, self.dated) for timestamp in (extent.start, extent.end)]
                if extent
                else [None] * 2
            )
            rows.append((name, table.rows, len(table.customers), *covered))
        return pd.DataFrame(rows, columns=["source", "rows", "customers", "from", "to"])

    def summarise_columns(self) -> pd.DataFrame:
        """Return per column read: source, column, type, label, missing, set aside, reason."""
        columns = pd.concat(self._summaries).groupby(["source", "column"], sort=False, as_index=False)
        joined = {"reason": lambda reasons: "; ".join(filter(None, reasons))}
        summary = columns.agg(
            {"type": "first", "label": "first", "missing": "sum", "set_aside": "sum"} | joined
        )
        return summary.rename(columns={"set_aside": "set aside"})

    def decode_ids(self, customers: Any) -> pd.Series:
        """Return the ids of some customers, by their numbers."""
        return self.ids.take(np.asarray(customers)).fill_null("").to_pandas().astype(str)

    def encode_ids(self, ids: Any) -> np.ndarray:
        """Return the numbers of some customers, by their ids; -1 for one who is in no source."""
        texts = pa.array(pd.Series(np.asarray(ids)).astype(str), pa.large_string())
        return pc.index_in(texts, self.ids).fill_null(-1).to_numpy()

    def compute_extent(self, timestamps_query: str) -> Extent:
        return Extent.from_days(
            self.query_frame(Extent.write_days_query(timestamps_query, self.dated)), self.dated
        )

    def check_joins(self, min_customer_count: int = 0) -> list[str]:
        """Raise InputError for sources that hardly join. Returns warnings about those that join poorly."""
        (first, first_table), *others = (item for item in self.tables.items() if len(item[1].customers))
        warnings = []
        for name, table in others:
            shared = len(np.intersect1d(first_table.customers, table.customers, assume_unique=True))
            smaller = min(len(first_table.customers), len(table.customers))
            if smaller >= min_customer_count and shared < MIN_JOINED_FRACTION * max(smaller, 1):
                forms = [f'"{self._mask_example_id(each)}" in the {each}' for each in (first, name)]
                raise InputError(
                    f"Hardly any id joins: {shared:,} of the {len(first_table.customers):,} customers in the "
                    f"{first} are in the {name}. Ids look like {' and '.join(forms)}. Check each source's "
                    "`id`, and leading zeros or prefixes."
                )
            if shared < _WARNING_JOINED_FRACTION * smaller:
                warnings.append(
                    f"Only {shared / smaller:.0%} of the customers join between the {first} and the {name}. "
                    "Check the ids."
                )
        return warnings

    def _mask_example_id(self, name: str) -> str:
        """Return an id of the source `name` with its letters and digits masked."""
        example = "".join(self.decode_ids(self.tables[name].customers[:1]))
        return re.sub(r"[^\W\d]", "A", re.sub(r"[1-9]", "9", example))[:40]

    def _load(self, name: str, source: Any, options: dict[str, Any]) -> None:
        present, options = np.zeros(0, bool), dict(options)
        time = options.pop("optional_time", None)
        if isinstance(source, LedgerSource):
            options["dates"] = list(filter(None, (source.due, source.paid)))
            options["keys"] = list(filter(None, [source.key]))
        for reading in read_batches(source, BATCH_ROWS, **options):
            if is_first := name not in self.tables:
                roles = get_roles(source, reading.types, reading.name)
                roles |= {"time": time} if time in reading.types else {}
                self.tables[name] = Table(reading.name, reading.types, roles, reading.digest)
            table, rows = self.tables[name], reading.table
            _check_times(table, rows)
            row_no = np.arange(table.rows, table.rows + len(rows))
            ids = rows[table.roles["id"]] if "id" in table.roles else pa.array(row_no + 1)
            if isinstance(source, LookupSource):
                ids = pa.nulls(len(rows), pa.string())
            customers = self._encode_ids(ids, number_missing_ids=name == "table")
            present = np.append(present, np.zeros(len(self.ids) - len(present), bool))
            present[customers.drop_null().to_numpy()] = True

            raw = {column: make_alias(column) for column in table.types}
            batch = pa.table({**{raw[c]: rows[c] for c in raw}, "customer": customers, "row_no": row_no})
            selected = ["customer", *["row_no"] * (name not in ("history", "events"))]
            # Whole numbers may be keys, or be passed through to the list, and so must keep every digit.
            keeps_integers = name == "table" or "time" not in table.roles
            values = {c: _cast_read_column(c, spec, keeps_integers) for c, spec in table.types.items()}
            selected += write_role_columns(table.types, table.roles, values)
            verb = (
                f"CREATE TABLE {get_table_name(name)} AS"
                if is_first
                else f"INSERT INTO {get_table_name(name)}"
            )
            self.query_arrow(f"{verb} SELECT {', '.join(selected)} FROM batch", batch=batch)

            table.rows += len(rows)
            self.funnel.count(f"Rows read from the {name}", len(rows))
            self.funnel.notices += reading.notices
            self._summaries.append(reading.summary.assign(source=name))
            self.excluded_values.append(reading.set_aside)
        table.customers = np.flatnonzero(present)

    def _encode_ids(self, ids: pa.Array, number_missing_ids: bool) -> pa.Array:
        """Return each row's customer. New ones are numbered as they come, which keeps neighbours together.

        Ids join as text, which is slow to look up. So each is remembered by a key: itself, or its hash.
        """
        ids = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
        if is_whole := pa.types.is_integer(ids.type) and not ids.null_count:
            keys = ids.to_numpy()
        elif len(ids) + len(self.ids) < _MIN_ID_COUNT_FOR_HASHING:
            return self._encode_text_ids(ids.cast(pa.large_string()), number_missing_ids)
        else:
            ids = ids.cast(pa.large_string())
            hashed = self.query_arrow(
                "SELECT CAST(HASH(id) >> 1 AS BIGINT) FROM batch", batch=pa.table({"id": ids})
            )
            keys = hashed[0].to_numpy()
        known = self._by_key[is_whole]
        numbers = np.append(known.to_numpy(), np.int32(-1))[known.index.get_indexer(keys)]
        unseen = is_unresolved = numbers < 0
        if not is_whole:  # Two ids may share a hash.
            is_unresolved = ~np.asarray(
                pc.equal(self.ids.take(pa.array(numbers, mask=unseen)), ids).fill_null(False)
            )
        if is_unresolved.any():
            texts = ids.filter(is_unresolved).cast(pa.large_string())
            numbers[is_unresolved] = self._encode_text_ids(texts, number_missing_ids).fill_null(-1)
        if len(new := pd.Series(numbers[unseen], keys[unseen])):
            self._by_key[is_whole] = pd.concat([known, new[~new.index.duplicated()]])
        return pa.array(numbers, mask=numbers < 0)

    def _encode_text_ids(self, encoded: pa.Array, number_missing_ids: bool) -> pa.Array:
        codes = pc.index_in(encoded, self.ids, skip_nulls=True)
        if codes.null_count > encoded.null_count:
            new = encoded.filter(codes.is_null()).dictionary_encode()
            codes = pc.replace_with_mask(codes, codes.is_null(), pc.add(new.indices, np.int32(len(self.ids))))
            self.ids = pa.concat_arrays([self.ids, new.dictionary])
        if number_missing_ids and (count := codes.null_count):
            numbers = pa.array(np.arange(len(self.ids), len(self.ids) + count, dtype=np.int32))
            codes = pc.replace_with_mask(codes, codes.is_null(), numbers)
            self.ids = pa.concat_arrays([self.ids, pa.nulls(count, self.ids.type)])
        return codes

    def _measure_extent(self, name: str, table: Table, paid: str | None) -> None:
        timestamps_query = f"SELECT moment FROM {get_table_name(name)}"
        if paid and self.dated:
            timestamps_query += (
                f" UNION ALL SELECT {make_alias(find_column(paid, table.types, table.title))} FROM "
                f"{get_table_name(name)}"
            )
        self.extents[name] = self.compute_extent(timestamps_query)
        self.funnel.notices += self.extents[name].list_notices(table.title)
        table_count = self.table_customer_count
        incomplete_count, unmatched_count = self.query_row(
            "SELECT COUNT(*) FILTER (customer IS NULL OR moment IS NULL), "
            f"COUNT(moment) FILTER (customer >= {table_count}) FROM {get_table_name(name)}"
        )
        if incomplete_count == table.rows:
            raise InputError(f"{table.title} has no complete row for any customer. Check its empty columns.")
        missing_fields = f"no id{', no event' * ('event' in table.roles)} or no time"
        self.funnel.count(f"Unused in the {name}", incomplete_count, f"rows with {missing_fields}")
        self.funnel.count(f"Unused in the {name}", unmatched_count, UNMATCHED)
        absent = table_count - np.count_nonzero(table.customers < table_count)
        self.funnel.count(f"Absent from the {name}", absent, "customers with no row")

    def _are_times_dates(self) -> bool:
        """Return whether times are dates, as against positions."""
        dated = {
            table.types[time]["type"] == "date": f'"{time}" in {table.title}'
            for table in self.tables.values()
            if (time := table.roles.get("time"))
        }
        if len(dated) > 1:
            raise InputError(
                f"{dated[True]} holds dates, but {dated[False]} holds numbers. Give both as dates."
            )
        return next(iter(dated), True)


@dataclass
class SerializedSources:
    """Some customers' `rows` of each table, and what else `Sources` must know to build their cases."""

    rows: dict[str, pa.Table]
    known: dict[str, Any]

    def open(self) -> Sources:
        sources = Sources({}, {})
        vars(sources).update(self.known, _prepared=dict(self.known["_prepared"]))
        for name, rows in self.rows.items():
            sources.query_arrow(f"CREATE TABLE {name} AS SELECT * FROM sent", sent=rows)
        return sources


def _check_times(table: Table, rows: pa.Table) -> None:
    if not (time := table.roles.get("time")):
        return
    if (kind := table.types[time]["type"]) == "text":
        raise InputError(f'{table.title}: "{time}" holds text, where dates or numbers are needed.')
    if kind == "number" and (pc.max(pc.abs(rows[time])).as_py() or 0) > _MAX_POSITION:
        raise InputError(f'{table.title}: "{time}" holds numbers too large to be times. Give it as dates.')
