"""The DuckDB database that holds a study's sources, in bounded memory."""

import os
import subprocess
import sys
from collections.abc import Collection
from functools import cache
from tempfile import gettempdir
from typing import Any
from uuid import uuid4

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from joblib import cpu_count

from semma.data.sql import timestamps
from semma.errors import InputError

MAX_MEMORY_BYTES = 10**9  # What does not fit goes to the temporary directory.

# Cases go a range of customers at a time, which keeps DuckDB's hash tables small. Each range is a pass.
_BATCH_VALUE_COUNT = 4_000_000
_MAX_PASS_COUNT = 32
_CLEANUP_SCRIPT = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


class Database:
    def __init__(self) -> None:
        directory = os.path.join(_create_spill_directory(gettempdir())[0], uuid4().hex)
        self.connection = duckdb.connect(config={"temp_directory": directory, "threads": cpu_count()})
        # The rest of what the process may use is for the cases.
        self.connection.execute(
            f"SET memory_limit = '{min(MAX_MEMORY_BYTES, self._get_memory_limit() // 5)}B'"
        )
        self.connection.execute(
            "SET enable_progress_bar = false; SET max_expression_depth = 20000; SET perfect_ht_threshold = 20"
        )
        # A stored model holds its features' SQL, which must not reach files, extensions or the network.
        self.connection.execute("SET enable_external_access = false")

    def _get_memory_limit(self) -> int:
        """Return the limit in bytes. DuckDB's default accounts for a container, but not for `ulimit`."""
        size, unit = self.query_row("SELECT current_setting('memory_limit')")[0].split()
        limits = [int(float(size) * 1024 ** ("KMGTP".find(unit[0]) + 1))]
        if sys.platform != "win32":
            import resource

            limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        return min(limit for limit in limits if limit > 0)

    def query_arrow(self, sql: str, **frames: Any) -> pa.Table:
        """Return the result of `sql`, in which each of `frames` is a table."""
        try:
            for name, frame in frames.items():
                if isinstance(frame, pd.DataFrame):
                    frame = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
                self.connection.register(name, frame)
            result = self.connection.sql(sql)
            return pa.table({}) if result is None else result.to_arrow_table()
        except duckdb.OutOfMemoryException as error:
            raise InputError(
                "The sources fit neither in memory nor in the temporary folder. Point TMPDIR at a larger "
                f"disk, or export fewer rows or columns. DuckDB said: {str(error).splitlines()[0]}"
            ) from None
        except (duckdb.InterruptException, RuntimeError) as error:
            if "interrupted" in str(error).lower():
                raise KeyboardInterrupt from None
            raise
        finally:
            for name in frames:
                self.connection.unregister(name)

    def query_frame(self, sql: str, **frames: Any) -> pd.DataFrame:
        return self.query_arrow(sql, **frames).to_pandas()

    def query_row(self, sql: str, **frames: Any) -> tuple[Any, ...]:
        return tuple(column[0].as_py() for column in self.query_arrow(sql, **frames).columns)

    def query_per_case(
        self, sql: str, observations: pd.DataFrame, name: str = "cases", nullable: Collection[str] = ()
    ) -> pd.DataFrame:
        """Return the result of `sql`, which has one row for each `case_no` of the table `name`.

        That table is `observations`, whose order the result has. Integers are timestamps, and so are
        MISSING where null, unless their column is `nullable`.
        """
        parts: dict[str, list[pd.Series]] = {}
        for rows in partition_by_customer(observations, _BATCH_VALUE_COUNT // max(len(nullable), 8)):
            result = self.query_arrow(sql, **{name: observations.iloc[rows].assign(case_no=rows)})
            for column in result.column_names:
                values = result[column]
                if pa.types.is_int64(values.type) and column not in nullable:
                    values = values.fill_null(timestamps.MISSING)
                parts.setdefault(column, []).append(values.to_pandas().copy())
        case_no = np.concatenate(parts.pop("case_no"))
        order = np.empty(len(observations), np.intp)
        order[case_no] = np.arange(len(observations))
        columns = {column: pd.concat(parts.pop(column)).array.take(order) for column in list(parts)}
        return pd.DataFrame(columns, pd.RangeIndex(len(observations)), copy=False)


def partition_by_customer(observations: pd.DataFrame, size: int) -> list[np.ndarray]:
    """Return the indices of `observations` by ranges of customers: about `size` each, in few passes."""
    pass_count = min(max(-(-len(observations) // size), 1), _MAX_PASS_COUNT)
    order = np.argsort(observations["customer"].to_numpy(), kind="stable")
    return [np.sort(rows) for rows in np.array_split(order, pass_count)]


@cache
def _create_spill_directory(parent_directory: str) -> tuple[str, subprocess.Popen[bytes]]:
    """Return a private directory, and the process that deletes it when this one exits or is killed."""
    directory = os.path.join(parent_directory, f"semma-{uuid4().hex}")
    cleanup_process = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _CLEANUP_SCRIPT, directory],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.mkdir(directory, 0o700)
    return directory, cleanup_process
