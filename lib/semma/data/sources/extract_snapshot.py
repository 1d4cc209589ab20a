"""A bounded sample of an extract's dated rows, with which the next extract is compared.

A *cell* aggregates one customer's rows of one day (in a history, of one period) and one kind of event.
Customers are sampled by the lowest hashes of their ids, so that separate extracts sample the same ones.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from semma.data.sources.tables import Sources
from semma.data.spec import DatasetSpec
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name, make_alias
from semma.durations import Duration
from semma.storage import replacing

MAX_CUSTOMER_COUNT = 2_000
MAX_VALUE_COUNT = 500_000  # For each source.
CELL_KEY = ["customer", "time", "kind"]

_FORMAT_VERSION = 1
_METADATA_KEY = b"semma"
_RETAINED_DAYS = 800
_SCHEMA = pa.schema(
    [
        ("source", pa.string()),
        ("customer", pa.int64()),
        ("time", pa.int64()),
        ("kind", pa.string()),
        ("row_count", pa.int64()),
        ("values", pa.list_(pa.float64())),
    ]
)


@dataclass(frozen=True, eq=False)
class SourceSample:
    """The sampled cells of one source.

    cells: the columns of `CELL_KEY`, and `row_count`. `customer` is the hash of the id.
    values: for each cell and column, the sum of numbers, the latest date, or the sum of the texts' hashes.
    column_types: "number", "date" or "text", for each column of `values`.
    customers: the sampled hashes, including those of customers who have no cell.
    resolution: the length of time in a cell.
    start, end: the `time` of the source's first and last cell, whether sampled or not.
    last_timestamp: the time of its last row.
    """

    cells: pd.DataFrame
    values: pd.DataFrame
    column_types: dict[str, str]
    customers: np.ndarray
    resolution: str
    start: int
    end: int
    last_timestamp: int


@dataclass(frozen=True, eq=False)
class ExtractSnapshot:
    """The `samples` of the dated sources, by name.

    `accepted` has the message of each finding that was accepted, for the model that `model_key` identifies.
    """

    samples: dict[str, SourceSample]
    accepted: dict[str, str] = field(default_factory=dict)
    model_key: str = ""

    def save(self, path: Path) -> None:
        """Write one Parquet file at `path`, atomically. It holds customers' data."""
        tables, descriptions = [_SCHEMA.empty_table()], {}
        for name, sample in self.samples.items():
            values = sample.values.to_numpy(float)
            offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
            columns = {
                "source": pa.repeat(name, len(values)),
                **{column: pa.array(series) for column, series in sample.cells.items()},
                "values": pa.ListArray.from_arrays(offsets, values.ravel()),
            }
            tables.append(pa.table(columns).cast(_SCHEMA))
            descriptions[name] = {
                "column_types": sample.column_types,
                "customers": sample.customers.tolist(),
                "resolution": sample.resolution,
                "start": sample.start,
                "end": sample.end,
                "last_timestamp": sample.last_timestamp,
            }
        metadata = {
            "format_version": _FORMAT_VERSION,
            "sources": descriptions,
            "accepted": self.accepted,
            "model_key": self.model_key,
        }
        table = pa.concat_tables(tables).replace_schema_metadata({_METADATA_KEY: json.dumps(metadata)})
        with replacing(path) as temporary_path:
            pq.write_table(table, temporary_path, compression="zstd")

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote. Raises ValueError for any other file."""
        try:
            with pq.ParquetFile(path) as file:
                table = file.read()
            metadata = json.loads(table.schema.metadata[_METADATA_KEY])
            if metadata["format_version"] != _FORMAT_VERSION:
                raise ValueError(f"its format version is {metadata['format_version']}")
            samples = {name: _read_sample(table, name, each) for name, each in metadata["sources"].items()}
            return cls(samples, metadata["accepted"], metadata["model_key"])
        except (OSError, KeyError, TypeError, pa.ArrowException) as error:
            raise ValueError("it is not a readable snapshot") from error


def capture_snapshot(
    sources: Sources, spec: DatasetSpec, columns: dict[str, list[str]], until: int
) -> ExtractSnapshot:
    """Sample the `columns` of each dated source, up to the timestamp `until`.

    Positions are not sampled: they often count back from the day of the export, and so identify no row.
    """
    if not (spec.dated and spec.timed):
        return ExtractSnapshot({})
    # The population is the table's; with none, that of the source from which cases are built.
    population = sources.tables["table" if "table" in sources.tables else spec.invoices or spec.timed[0]]
    ids = pa.table({"customer": population.customers, "id": sources.ids.take(population.customers)})
    sampled = sources.query_frame(
        f"SELECT customer, CAST(MD5_NUMBER_LOWER(id) >> 1 AS BIGINT) AS id_hash FROM ids "
        f"WHERE id IS NOT NULL ORDER BY id_hash LIMIT {MAX_CUSTOMER_COUNT}",
        ids=ids,
    )
    return ExtractSnapshot(
        {name: _sample_source(sources, spec, name, columns[name], until, sampled) for name in spec.timed}
    )


def _sample_source(
    sources: Sources, spec: DatasetSpec, name: str, columns: list[str], until: int, sampled: pd.DataFrame
) -> SourceSample:
    ledger, extent = spec.ledgers.get(name), sources.extents[name]
    event_column = ledger.event if ledger else None
    kind = (
        make_alias(event_column) if event_column else "event" if not ledger and name == "events" else "NULL"
    )
    column_types = {
        column: spec.kind(name, column)
        for column in columns
        if column in sources.tables[name].values and column != event_column
    }
    period = spec.period if name == "history" and spec.period and spec.period.days >= 7 else None
    period = period or Duration(1, "day")

    def truncate_time(timestamp: str) -> str:
        return timestamps.write_period_start(timestamps.write_period(timestamp, period), period)

    end = min(extent.end, until)
    start = max(extent.start, end - _RETAINED_DAYS * timestamps.DAY)
    aggregates = "".join(
        f", {_aggregate_column(make_alias(column), column_type)} AS v{index}"
        for index, (column, column_type) in enumerate(column_types.items())
    )
    max_cell_count = MAX_VALUE_COUNT // (len(column_types) + len(CELL_KEY) + 1)
    rows = sources.query_frame(
        f'SELECT id_hash, {truncate_time("moment")} AS "time", '
        f"COALESCE(CAST({kind} AS VARCHAR), '') AS kind, COUNT(*) AS row_count{aggregates} "
        f"FROM {get_table_name(name)} JOIN sampled USING (customer) WHERE moment BETWEEN {start} AND {end} "
        f"GROUP BY 1, 2, 3 ORDER BY 1, 2, 3 LIMIT {max_cell_count + 1}",
        sampled=sampled,
    ).rename(columns={"id_hash": "customer"})
    customers = sampled["id_hash"].to_numpy()
    if len(rows) > max_cell_count:  # The limit cut the last customer's cells.
        cutoff = rows["customer"].iloc[-1]
        rows, customers = rows[rows["customer"] < cutoff], customers[customers < cutoff]
    cells = rows[[*CELL_KEY, "row_count"]]
    values = rows.drop(columns=cells.columns).astype(float).set_axis(list(column_types), axis="columns")
    first, last = timestamps.evaluate(truncate_time("t"), [start, end]).tolist()
    return SourceSample(cells, values, column_types, customers, str(period), first, last, end)


def _aggregate_column(column_sql: str, column_type: str) -> str:
    """Return SQL that is independent of the order of the rows, and of DuckDB's version."""
    if column_type == "text":
        return f"CAST(SUM(MD5_NUMBER_LOWER({column_sql}) >> 40) AS DOUBLE)"
    return f"CAST({'MAX' if column_type == 'date' else 'SUM'}({column_sql}) AS DOUBLE)"


def _read_sample(table: pa.Table, name: str, description: dict[str, Any]) -> SourceSample:
    rows = table.filter(pc.equal(table["source"], name))
    columns = list(description["column_types"])
    values = rows["values"].combine_chunks().flatten().to_numpy().reshape(len(rows), len(columns))
    return SourceSample(
        rows.select([*CELL_KEY, "row_count"]).to_pandas(),
        pd.DataFrame(values, columns=columns),
        description["column_types"],
        np.array(description["customers"], np.int64),
        description["resolution"],
        description["start"],
        description["end"],
        description["last_timestamp"],
    )
