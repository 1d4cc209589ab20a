"""Parquet files, of which only the wanted columns are read."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from semma.errors import InputError
from semma.io.chunks import CHUNK_VALUES, Chunk, Wanted, check_values, column_names


def read_parquet(path: Path, wanted: Wanted) -> Iterator[Chunk]:
    try:
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="us", pre_buffer=False) as file:
            stored = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
            names = dict(zip(stored, column_names(stored, path.name), strict=True))
            chosen = [name for name in stored if wanted(names[name])] or stored[:1]
            check_values(file.metadata.num_rows * len(chosen), path.name)
            start = 1
            for batch in file.iter_batches(max(CHUNK_VALUES // max(len(chosen), 1), 1), columns=chosen):
                table = pa.table([batch[name] for name in chosen], names=[names[name] for name in chosen])
                yield Chunk(table, np.arange(start, start + len(table)), path.name, declared=True)
                start += len(table)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"{path.name} cannot be read as Parquet. Copy or export it again. ({error})"
        ) from None
