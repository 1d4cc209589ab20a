"""A DuckDB database that holds a study's sources uncleaned, as a warehouse would, to run a query on."""

from collections.abc import Iterator

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from semma.data.sources.database import Database
from semma.data.sql import timestamps
from semma.errors import InputError
from semma.export.source_sql import write_raw_table_name
from semma.export.translation import quote_name
from semma.io.chunks import Chunk
from semma.io.column_spec import Types
from semma.io.read import read_raw_chunks
from semma.study.sources import Source

CHUNK_TABLE = "raw_chunk"


class Replica(Database):
    def __init__(self) -> None:
        super().__init__()
        self.connection.execute("RESET max_expression_depth")  # As in the user's own DuckDB.

    def load_source(self, name: str, source: Source, types: Types, cleaning_query: str) -> None:
        """Load the columns in `types` into the default table of the source `name`.

        `cleaning_query` reads CHUNK_TABLE. Raises InputError unless it gives the reader's value in every row.
        """
        table = write_raw_table_name(name, {})
        column_types: dict[str, pa.DataType] = {}
        for chunk, expected in read_raw_chunks(source, types):
            rows = chunk.table.select(list(types))
            _compare_cleaning(chunk, self._execute(cleaning_query, rows), expected.select(list(types)))
            if not column_types:
                self._execute(f"CREATE TABLE {table} AS SELECT * FROM {CHUNK_TABLE} LIMIT 0", rows)
                column_types = dict(zip(types, rows.schema.types, strict=True))
            for column, chunk_type in zip(types, rows.schema.types, strict=True):
                # Files that differ in a column's type can share a table only as text.
                if (
                    chunk_type not in (column_types[column], pa.null())
                    and column_types[column] != pa.string()
                ):
                    self._execute(f"ALTER TABLE {table} ALTER {quote_name(column)} TYPE VARCHAR")
                    column_types[column] = pa.string()
            self._execute(f"INSERT INTO {table} SELECT * FROM {CHUNK_TABLE}", rows)

    def stream_query(self, sql: str) -> Iterator[pd.DataFrame]:
        """Yield the result of `sql`, as `io.sql.stream_statement` does."""
        yield self._execute(sql).to_pandas()

    def _execute(self, sql: str, rows: pa.Table | None = None) -> pa.Table:
        try:
            return self.query_arrow(sql, **({} if rows is None else {CHUNK_TABLE: rows}))
        except duckdb.Error as error:
            raise InputError(
                f"The query fails on the run's sources in DuckDB: {str(error).splitlines()[0]}"
            ) from None


def _compare_cleaning(chunk: Chunk, actual: pa.Table, expected: pa.Table) -> None:
    for column, actual_values in zip(expected.column_names, actual.columns, strict=True):
        expected_values = expected[column]
        if pa.types.is_timestamp(expected_values.type):
            # Databases round a fraction of a microsecond in different ways.
            differs = pc.greater(pc.abs(pc.subtract(actual_values, expected_values.cast(pa.int64()))), 1)
            actual_values = actual_values.cast(expected_values.type)
        else:
            differs = pc.not_equal(actual_values, expected_values.cast(actual_values.type))
        differs = pc.coalesce(differs, pc.not_equal(actual_values.is_null(), expected_values.is_null()))
        for index in np.flatnonzero(differs)[:1]:
            raw, scored, queried = (
                _format_value(values[index])
                for values in (chunk.table[column], expected_values, actual_values)
            )
            raise InputError(
                f'{chunk.place(index)}: a database would hold {raw} in "{column}". `semma score` reads '
                f"that as {scored}, but the query as {queried}. Correct the value in the source. If it is a "
                "code under `missing`, also list it as the database holds it: --set SOURCE.missing=[...]."
            )


def _format_value(value: pa.Scalar) -> str:
    if not value.is_valid:
        return "no value"
    return (
        timestamps.to_text(value.cast(pa.timestamp("us"), safe=False).value, True)
        if pa.types.is_timestamp(value.type)
        else ascii(value.as_py())
    )
