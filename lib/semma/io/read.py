"""The one reader: any source as a typed table, whole or in batches, with an account of what was read."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from semma.errors import InputError, NoRowsError, did_you_mean
from semma.io.cells import SPELLINGS, Cells
from semma.io.chunks import MAX_FIELD, Chunk, Wanted, check_values, map_ahead, unnamed
from semma.io.column_spec import Types
from semma.io.conversion import Reading, Tally, convert
from semma.io.dates import SIX_DIGITS
from semma.io.files import Files, source_name
from semma.io.infer_types import Column, Evidence, decide
from semma.io.names import find_column, matching_column, name_key
from semma.io.raw_values import load_raw_values
from semma.study.sources import Source

MAX_EVENT_NAMES = 200_000
# A source up to this size is read once. A larger one is read ahead for any column whose type is still open.
HELD_BYTES = 128 * 2**20

log = logging.getLogger(__name__)


def read_table(path: str | PathLike[str] | None = None, **settings: Any) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, Excel or SAS file, a directory or glob of them, or a SQL query.

    Parameters
    ----------
    path : path-like, optional
        The file, directory or glob. Leave it out for a `query`.
    **settings
        Those of a source in a study, such as `query`, `sheet`, `encoding`, `decimal` and `types`.

    Returns
    -------
    DataFrame
        The typed rows. Whatever is set aside is logged.

    Examples
    --------
    >>> read_table("bills.csv", id="customer").columns.tolist()
    ['customer', 'month', 'bill', 'data_gb']
    """
    reading = read_source(source_of(path, **settings))
    for notice in reading.notices:
        log.warning(notice)
    return reading.frame


def source_of(path: str | PathLike[str] | None, **settings: Any) -> Source:
    for key in settings.keys() - Source.model_fields.keys():
        raise InputError(f'There is no setting "{key}".{did_you_mean(key, Source.model_fields)}')
    settings = {
        key: fspath(value) if isinstance(value, PathLike) else value for key, value in settings.items()
    }
    try:
        return Source(path=None if path is None else fspath(path), **settings)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
        ) from None


def read_source(source: Source, **options: Any) -> Reading:
    """A source whole, with the `options` of `read_batches`. Dates such as 9999-12-31 stay as they are."""
    try:
        return next(_Reader(source, **options).batches(None))
    except MemoryError:
        raise InputError(
            f"{source_name(source)} does not fit in memory. Export fewer rows or columns."
        ) from None


def read_batches(
    source: Source,
    rows: int,
    *,
    dates: Iterable[str] = (),
    keys: Iterable[str] = (),
    types: Types | None = None,
    columns: Iterable[str] | None = None,
) -> Iterator[Reading]:
    """A source `rows` rows at a time, with one schema, in memory that does not grow with the source.

    Its id and event columns and those in `keys` come back as text; its time column and those in `dates` as
    dates, or as numbers where they hold positions. Open ends such as 9999-12-31 are missing. `types`, from
    an earlier reading, gives columns the names and types they had then. `columns` keeps only those columns
    beside the ones named so far. Names in these arguments that the source lacks are passed over.
    """
    return _Reader(source, dates, keys, types, columns).batches(rows)


def read_raw_chunks(source: Source, types: Types) -> Iterator[tuple[Chunk, pa.Table]]:
    """Yield each chunk with its values as a database would hold them, and the same rows cleaned.

    `types` is from an earlier reading of `source`, and names the columns to read.
    """
    keys = [name for name, spec in types.items() if spec.get("is_key")]
    return _Reader(source, keys=keys, types=types, columns=types).load_raw_chunks()


class _Reader:
    def __init__(
        self,
        source: Source,
        dates: Iterable[str] = (),
        keys: Iterable[str] = (),
        types: Types | None = None,
        columns: Iterable[str] | None = None,
    ) -> None:
        self.source, self.name, self.types = source, source_name(source), types or {}
        self.dates, self.keys = list(dates), list(keys)
        roles = {role: getattr(source, role, None) for role in ("id", "event", "time", "as_of")}
        self.roles = {role: name for role, name in roles.items() if name}
        named = [*self.roles.values(), *self.dates, *self.keys]
        self.wanted = _one_of(None if columns is None else [*columns, *named])
        self.columns: dict[str, Column] = {}

    def batches(self, rows: int | None) -> Iterator[Reading]:
        """With no number of `rows`, all are in one batch."""
        origin = self._open()
        digest = cache(origin.digest)
        parts = self._infer_types(origin.chunks, hold_all=rows is None)
        # A column with neither a name nor a value is a stray separator.
        kept = {n: c for n, c in self.columns.items() if n not in self.nameless or c.kind != "empty"}
        types = {column.name: column.build_spec() for column in kept.values()}
        labels = {kept[name].name: label for name, label in self.labels.items() if name in kept}

        def typed(part: tuple[Chunk, dict[str, Cells]]) -> tuple[pa.Table, Tally]:
            chunk, surveyed = part
            skipped = [(chunk.file, int(row), None, text, reason) for row, text, reason in chunk.skipped]
            tally = Tally(Counter(), list(skipped), chunk.notices)
            columns = {}
            for name, column in kept.items():
                cells = surveyed.pop(name, None) or self._cells(chunk, name)
                if rows and name == self.roles.get("id") and pa.types.is_signed_integer(cells.array.type):
                    columns[column.name] = cells.array.cast(pa.int64())  # far quicker to join than text
                else:
                    spec = types[column.name]
                    columns[column.name] = convert(column, spec, cells, chunk, tally, rows is not None)
            return pa.table(columns), tally

        waiting: list[pa.Table] = []
        tally, events = Tally(notices=self._mixed_columns()), set[str]()
        for table, more in map_ahead(typed, parts):
            self._check_events(table, events)
            waiting.append(table)
            tally.add(more)
            while rows and sum(map(len, waiting)) > rows:
                table = _stacked(waiting)
                yield Reading(table[:rows], self.name, types, labels, tally, digest)
                waiting, tally = [table[rows:]], Tally()
        yield Reading(_stacked(waiting), self.name, types, labels, tally, digest)

    def load_raw_chunks(self) -> Iterator[tuple[Chunk, pa.Table]]:
        parts = self._infer_types(self._open().chunks, hold_all=False)

        def load_chunk(part: tuple[Chunk, dict[str, Cells]]) -> tuple[Chunk, pa.Table]:
            chunk, surveyed = part
            raw, cleaned = {}, {}
            for name, column in self.columns.items():
                if spec := self.types.get(column.name):
                    cells = surveyed.pop(name, None) or self._cells(chunk, name)
                    raw[column.name] = load_raw_values(column, chunk.table[name].combine_chunks())
                    cleaned[column.name] = convert(column, spec, cells, chunk, Tally(), open_ends=True)
            return replace(chunk, table=pa.table(raw)), pa.table(cleaned)

        return map_ahead(load_chunk, parts)

    def _open(self) -> Any:
        if self.source.query:
            from semma.io.sql import QueryResult

            return QueryResult(self.source, self.name)
        # What was an amount in training stays one, whatever its SAS format makes of it.
        amounts = {name: "number" for name, state in self.types.items() if state["type"] == "number"}
        return Files(self.source.model_copy(update={"types": amounts | self.source.types}))

    def _infer_types(
        self, read: Callable[[Wanted], Iterator[Chunk]], hold_all: bool
    ) -> Iterator[tuple[Chunk, dict[str, Cells]]]:
        """Decide each column's type. Returns all chunks, the first ones with the cells already parsed."""
        chunks = self._aligned(read(self.wanted), self.wanted)

        def first_chunks() -> Iterator[Chunk]:
            size = values = 0
            while (hold_all or size <= HELD_BYTES) and (chunk := next(chunks, None)):
                size, values = size + chunk.table.nbytes, values + len(chunk.rows) * len(self.columns)
                check_values(values, self.name)
                yield chunk

        held = list(self._survey(first_chunks()))
        if more := [(chunk, dict[str, Cells]()) for chunk in islice(chunks, 1)]:
            undecided = [name for name, column in self.columns.items() if column.is_undecided()]
            wanted = _one_of(undecided)
            for name, column in self.columns.items():
                column.evidence = Evidence() if wanted(name) else column.evidence + Evidence(["unseen rows"])
            for _ in self._survey(self._aligned(read(wanted), wanted)) if undecided else ():
                pass
        elif not any(len(chunk.rows) for chunk, _ in held):
            raise NoRowsError(
                f"{self.name} gave no rows. Check the extract, or the `query` and its `params`."
            )
        settings = {"number": self.source.decimal, "date": self.source.date_order}
        decide(list(self.columns.values()), settings, self.decimal)
        held += more
        return chain((held.pop(0) for _ in range(len(held))), ((chunk, {}) for chunk in chunks))

    def _survey(self, chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, dict[str, Cells]]]:
        def examine(chunk: Chunk) -> tuple[Chunk, dict[str, Cells], dict[str, Evidence]]:
            names = [name for name in chunk.table.column_names if self.columns[name].kind != "text"]
            cells = {name: self._cells(chunk, name) for name in names}
            return chunk, cells, {n: self.columns[n].examine(cells[n], chunk.declared) for n in names}

        # The first goes alone, since it may show that some columns need no further looking at.
        for chunk, cells, evidence in chain(map(examine, islice(chunks, 1)), map_ahead(examine, chunks)):
            for name in evidence:
                self.columns[name].add(evidence[name], cells[name], chunk)
            yield chunk, cells

    def _aligned(self, chunks: Iterator[Chunk], wanted: Wanted) -> Iterator[Chunk]:
        """The chunks with the wanted columns, under the first file's names."""
        for chunk in chunks:
            if not self.columns:
                self._plan(chunk)
            names = list(filter(wanted, self.columns))
            found = list(filter(wanted, chunk.table.column_names))
            aligned = [
                find_column(n, found, f"{chunk.file}, unlike {self.file},") for n in names if found != names
            ]
            for extra in set(found) - set(aligned or names):
                raise InputError(
                    f'{chunk.file} has a column "{extra}" that {self.file} lacks. Make them alike.'
                )
            chunk.table = chunk.table.select(aligned or names).rename_columns(names)
            yield chunk

    def _plan(self, first: Chunk) -> None:
        """Note what the source's settings, its roles and an earlier reading ask of each column."""
        self.file, self.decimal, self.labels = first.file, first.decimal, first.labels
        names = first.table.column_names
        self.roles = {role: find_column(name, names, self.name) for role, name in self.roles.items()}
        self.nameless = {name for position, name in enumerate(names) if name == unnamed(position)}
        missing = [text.strip().lower() for text in self.source.missing]
        self.columns = {name: Column(name, missing=missing) for name in names if self.wanted(name)}
        timing = SIX_DIGITS if self.source.date_order == "ymd" else "date"

        def named(name: str | None) -> Column:
            return self.columns.get(matching_column(name or "", self.columns) or "") or Column("")

        for column in map(named, [*self.dates, self.roles.get("time"), self.roles.get("as_of")]):
            column.kind, column.timing = "time", timing
        for name, state in self.types.items():
            column = named(name)
            if name in names or column.name not in self.types:
                column.name, column.remembered = name, state
                if state["type"] != "empty":
                    column.kind = str(state["type"])
                    column.timing = timing if column.kind == "date" else None
        for name, kind in self.source.types.items():
            # At scoring, a column such as the target may rightly be absent.
            column = named(
                name if self.types or not self.wanted(name) else find_column(name, names, self.name)
            )
            column.timing = {"number": None, "text": None, "date": timing}.get(kind, kind)
            column.kind, column.lenient = "date" if column.timing else kind, True
        named(self.roles.get("event")).kind = "text"
        named(self.roles.get("id")).missing = []
        for column in map(named, [*self.keys, self.roles.get("id")]):
            column.kind, column.is_key = "text", True

    def _cells(self, chunk: Chunk, name: str) -> Cells:
        parts = chunk.table[name]
        # A slice is copied, since older versions of Arrow misread some.
        array = (
            parts.chunk(0) if parts.num_chunks == 1 and not parts.chunk(0).offset else parts.combine_chunks()
        )
        cells = Cells(array, self.columns[name].missing, self.columns[name].timing)
        if cells.is_text and (pc.max(sizes := pc.binary_length(cells.array)).as_py() or 0) > MAX_FIELD:
            place = chunk.place(np.argmax(sizes.fill_null(0)))
            raise InputError(f'{place}: a value of "{name}" is over the limit of {MAX_FIELD:,} bytes.')
        return cells

    def _check_events(self, table: pa.Table, events: set[str]) -> None:
        if name := self.roles.get("event"):
            events.update(table[self.columns[name].name].unique().to_pylist())
        if len(events) > MAX_EVENT_NAMES:
            raise InputError(
                f'{self.name}: column "{name}" has more than {MAX_EVENT_NAMES:,} distinct values, '
                "which is the limit. Set `event` to the column with the kind of event."
            )

    def _mixed_columns(self) -> list[str]:
        notices = []
        for column in self.columns.values():
            others = column.evidence["stated"] - max(column.evidence[kind] for kind in SPELLINGS)
            if column.kind == "text" and 0 < others < column.evidence["stated"] / 2:
                notices.append(
                    f'{self.name}: "{column.name}" is read as text because of {others:,} of its values. '
                    "If it holds amounts or dates, say so in `types`."
                )
        return notices


def _stacked(tables: list[pa.Table]) -> pa.Table:
    """One table. Where one file stores the ids as integers and another as text, all are text."""
    schema = max((table.schema for table in tables), key=lambda schema: schema.types.count(pa.string()))
    return pa.concat_tables(table.cast(schema) for table in tables)


def _one_of(names: Iterable[str] | None) -> Wanted:
    keys = None if names is None else set(map(name_key, names))
    return lambda name: keys is None or name_key(name) in keys
