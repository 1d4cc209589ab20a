"""From a source to its files, and from each file to the reader of its format."""

import glob
import hashlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from semma.errors import InputError, did_you_mean
from semma.io.chunks import Chunk, Wanted
from semma.io.csv import UNPACKERS, read_csv
from semma.study.sources import Source

_TEXT = {".csv", ".tsv", ".tab", ".txt", ".dat", ".psv"}
_PARQUET = {".parquet", ".pq", ".parq"}
_EXCEL = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_SAS = {".sas7bdat", ".xpt", ".xport"}
_FOREIGN = {".json", ".jsonl", ".xml", ".html", ".pdf", ".pkl", ".sav", ".dta", ".rds", ".sas7bcat"}
_FOREIGN |= {".feather", ".db", ".sqlite", ".yml", ".yaml", ".tar", ".7z"}
# These folders keep superseded files beside the current ones, and only their logs tell which are which.
_VERSIONED = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def source_name(source: Source) -> str:
    """What messages and the report call a source."""
    return Path(source.path).name if source.path else "The query"


def source_files(source: Source) -> list[Path]:
    """The file, the data files within the folder, or the matches of the glob, in order of name."""
    path = Path(source.path or "").expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        known = _TEXT | _PARQUET | _EXCEL | _SAS
        files = [file for file in path.rglob("*") if _format(file) in known and not _is_litter(file, path)]
        files = [file for file in files if _format(file) in _PARQUET] or files
    else:
        # Brackets in a folder that exists are part of its name.
        base = next((parent for parent in path.parents if parent.is_dir()), path.parent)
        matches = glob.glob(str(path.relative_to(base)), root_dir=base, recursive=True)
        files = [base / match for match in matches if not _is_litter(base / match, base)]
    files = sorted(file for file in files if file.is_file())
    if not files:
        beside = [other.name for other in path.parent.glob("*") if other != path]
        problem = "holds no data file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}.{did_you_mean(path.name, beside) or ' Correct the `path`.'}")
    for folder in {folder for file in files for folder in file.parents if _format(file) in _PARQUET}:
        for log, kind in _VERSIONED.items():
            if any(folder.glob(log)):
                raise InputError(
                    f"{folder} is a {kind} table ({log}), which also holds superseded files. "
                    "Export it as plain Parquet, or read it with a `query`."
                )
    return files


class Files:
    """The files of a source, which can be read any number of times."""

    def __init__(self, source: Source) -> None:
        self.source, self.paths = source, source_files(source)

    def chunks(self, wanted: Wanted) -> Iterator[Chunk]:
        """The rows, with at least the wanted columns."""
        for file in self.paths:
            try:
                for chunk in _file_chunks(file, self.source, wanted):
                    for key, value in self._partitions(file):
                        if key not in chunk.table.column_names:
                            chunk.table = chunk.table.append_column(key, pa.repeat(value, len(chunk.rows)))
                    yield chunk
            except OSError as error:
                raise InputError(
                    f"{file.name} cannot be read ({error.strerror or error}). "
                    "Check that it is whole, that you may read it, and that no other program has it open."
                ) from None

    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in self.paths:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def _partitions(self, file: Path) -> Iterator[tuple[str, str]]:
        """The columns that a folder keeps in its paths, as in month=2024-01/part-0.parquet."""
        root = Path(self.source.path or "").expanduser()
        for folder in file.parents[::-1]:
            key, equals, value = folder.name.partition("=")
            if equals and not root.is_relative_to(folder):
                yield key, "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)


def _file_chunks(file: Path, source: Source, wanted: Wanted) -> Iterator[Chunk]:
    # Each format's library is imported only when needed, to keep scoring quick to start.
    kind = _format(file)
    if kind in _FOREIGN or (kind in _PARQUET | _EXCEL | _SAS and kind != file.suffix.lower()):
        raise InputError(
            f"{file.name} is not a kind of file that can be read. Give CSV or TSV, which may be compressed, "
            "or an unpacked Parquet, Excel, .sas7bdat or .xpt file. A database is read with `query`."
        )
    if kind in _PARQUET:
        from semma.io.parquet import read_parquet

        return read_parquet(file, wanted)
    if kind in _EXCEL:
        from semma.io.excel import read_excel

        return read_excel(file, source)
    if kind in _SAS:
        from semma.io.sas import read_sas

        return read_sas(file, source, wanted)
    return read_csv(file, source)


def _format(file: Path) -> str:
    return (file.with_suffix("") if file.suffix.lower() in UNPACKERS else file).suffix.lower()


def _is_litter(file: Path, folder: Path) -> bool:
    """Markers, checksums and lock files that Spark and Excel leave beside the data."""
    return any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
