"""Writing tables and scored lists. A failed write leaves any earlier file as it was."""

import codecs
import csv
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from semma.errors import InputError
from semma.io.arrays import holds, is_whole, joined
from semma.storage import replacing

LIST_FORMATS = (".csv", ".parquet", ".xlsx")
EXCEL_ROWS = 1_048_575

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
# A signed number, or a lone sign, is no formula.
_HARMLESS = r"^\s*[+-]([0-9.,]+([eE][+-]?[0-9]+)?%?)?$"
# Semicolons and tabs too: a spreadsheet that splits on them must not find a formula behind one.
_NEEDS_QUOTES = b',;\t"\r\n'


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write UTF-8 CSV without the index. Text that a spreadsheet would run gets a leading apostrophe."""
    with stage_file(Path(path)) as staged_path:
        _write_csv_file(frame, staged_path)


def format_csv(frame: pd.DataFrame) -> str:
    """Return the text that `write_csv` would write."""
    _write_csv_stream(frame, stream := io.BytesIO())
    return stream.getvalue().decode()


def _write_csv_file(frame: pd.DataFrame, path: Path) -> None:
    with path.open("wb") as stream:
        _write_csv_stream(frame, stream)


def _write_csv_stream(frame: pd.DataFrame, stream: BinaryIO) -> None:
    names = _guarded(pa.array(map(str, frame.columns), pa.string()))
    columns = [_guarded(_coarsen_times(_arrow_column(column))) for _, column in frame.items()]
    texts = [column for column in columns if pa.types.is_string(column.type)]
    header = io.StringIO()
    quoting: Any = csv.QUOTE_ALL if holds(names, _NEEDS_QUOTES) else csv.QUOTE_MINIMAL
    csv.writer(header, lineterminator="\n", quoting=quoting).writerow(names.to_pylist())
    quotes = any(holds(text, _NEEDS_QUOTES) for text in texts)
    if len(columns) == 1 and columns[0].null_count:  # readers skip a blank line
        columns, quotes = [columns[0].cast(pa.string()).fill_null("")], True
    if not all(joined(text).isascii() for text in (names, *texts)):
        stream.write(codecs.BOM_UTF8)  # without it, Excel garbles every letter beyond ASCII
    stream.write(header.getvalue().encode())
    options = arrow_csv.WriteOptions(include_header=False, quoting_style="needed" if quotes else "none")
    arrow_csv.write_csv(pa.table(columns, names=names.to_pylist()), stream, options)


def check_list_path(path: str | Path, rows: int = 0) -> None:
    """Refuse a file that `write_list` could not write, before any work is spent on it."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file for the list, such as {path / 'list.csv'}.")
    if path.suffix.lower() not in LIST_FORMATS:
        raise InputError(
            f"{path.name}: a list is written as .csv, .parquet or .xlsx. Use one of these endings."
        )
    if path.suffix.lower() == ".xlsx" and rows > EXCEL_ROWS:
        raise InputError(
            f"{path.name}: the list has {rows:,} rows, and an Excel sheet holds {EXCEL_ROWS:,}. "
            "Write it as .csv or .parquet."
        )


def write_list(frame: pd.DataFrame, path: str | Path, rank_column: str | None = None) -> None:
    """Write a scored list. CSV and Parquet keep the order of the rows; Excel sorts them by `rank_column`."""
    with stage_list(frame, Path(path), rank_column):
        pass


@contextmanager
def stage_list(frame: pd.DataFrame, path: Path, rank_column: str | None = None) -> Iterator[None]:
    """Write a list to a temporary file, which becomes `path` once the block has ended without error."""
    check_list_path(path, len(frame))
    suffix, names = path.suffix.lower(), list(map(str, frame.columns))
    with stage_file(path) as staged_path:
        if suffix == ".csv":
            _write_csv_file(frame, staged_path)
        elif suffix == ".parquet":
            from pyarrow.parquet import write_table

            write_table(pa.table([_arrow_column(column) for _, column in frame.items()], names), staged_path)
        else:
            from semma.io.workbook import write_workbook

            table = pa.table([_coarsen_times(_arrow_column(column)) for _, column in frame.items()], names)
            if rank_column is not None:
                names.remove(rank_column)
                table = table.select([rank_column, *names]).sort_by(rank_column)
            write_workbook(table, staged_path)
        yield


def _arrow_column(column: pd.Series) -> pa.Array:
    """The column as numbers, booleans, dates, times or text."""
    try:
        array = pa.table({"": pa.array(column, from_pandas=True)}).column(0).combine_chunks()
    except pa.ArrowException, OverflowError:  # mixed kinds of value
        array = pa.nulls(0)
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    kind, types = array.type, pa.types
    if types.is_timestamp(kind):
        return array
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind) or types.is_date(kind):
        return array
    if types.is_string(kind) or types.is_large_string(kind):
        return array.cast(pa.string())
    return pa.array([str(value) for value in column], pa.string(), mask=column.isna().to_numpy())


def _coarsen_times(array: pa.Array) -> pa.Array:
    """Return timestamps as dates or whole seconds, if that loses nothing."""
    if pa.types.is_timestamp(kind := array.type):
        for coarser in ([] if kind.tz else [pa.date32()]) + [pa.timestamp("s", kind.tz)]:
            if array.cast(coarser, safe=False).cast(kind).equals(array):
                return array.cast(coarser)
    return array


def _guarded(column: pa.Array) -> pa.Array:
    """The column as a spreadsheet should find it in a CSV file."""
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False")
    if pa.types.is_floating(column.type) and not is_whole(column).false_count:
        return column.cast(pa.int64())  # an account number must not turn into 1.2345678901e+10
    if not (pa.types.is_string(column.type) and holds(column, b"=+-@\t\r")):
        return column
    formula = pc.match_substring_regex(column, _FORMULA)
    if not formula.true_count:
        return column
    formula = pc.and_not(formula, pc.match_substring_regex(column, _HARMLESS))
    return pc.if_else(formula, pc.binary_join_element_wise("'", column, ""), column)


@contextmanager
def stage_file(path: Path) -> Iterator[Path]:
    """A file beside `path`, which takes its place and its permissions only once it is whole."""
    real = Path(os.path.realpath(path))
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with replacing(real) as unfinished:
            unfinished.touch()
            if real.exists():
                shutil.copymode(real, unfinished)
            yield unfinished
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as problem:
        raise InputError(
            f"{path} cannot be written: {problem.strerror}. Close it if it is open, or choose another place."
        ) from None
