"""CSV and its relatives. Arrow splits regular blocks of lines, and the csv module the others."""

import bz2
import codecs
import csv
import gzip
import lzma
import re
import zipfile
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from semma.errors import InputError, NoRowsError
from semma.io import layout
from semma.io.arrays import holds, matches
from semma.io.chunks import MAX_FIELD, Chunk, check_columns, check_unpacked, map_ahead
from semma.study.sources import Source

BLOCK = 8 * 2**20
MAX_LINE = 16 * MAX_FIELD
SEPARATORS = ",;\t|"

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def _zip_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    members = [name for name in archive.namelist() if not re.search(r"^__MACOSX|/$|(^|/)\.", name)]
    if len(members) != 1 or archive.getinfo(members[0]).flag_bits & 1:
        raise zipfile.BadZipFile("it must hold one file, with no password")
    try:
        return archive.open(members[0])
    except NotImplementedError:
        raise zipfile.BadZipFile("its compression, such as Windows' Deflate64, is not supported") from None


UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _zip_member,
    ".zst": lambda file: pa.input_stream(file, "zstd"),
}


def read_csv(path: Path, source: Source) -> Iterator[Chunk]:
    try:
        text = _Text(path, source)
        for chunk in layout.table_body(text.chunks(), text.header, source.footer):
            for line in text.short:
                if line in chunk.rows:
                    raise text.too_short(line)
            yield chunk
    except UnicodeError:
        raise InputError(
            f"{path.name} is not {source.encoding or 'UTF-8'} text. Set `encoding` to what it was saved in, "
            "such as cp1252 (Western Windows), cp1250 (Central European) or utf-16 (Excel's Unicode Text)."
        ) from None
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile) as error:
        raise InputError(
            f"{path.name} cannot be unpacked ({error}). Unpack it, or export it again."
        ) from None


def _blocks(path: Path, encoding: str | None) -> Iterator[bytes]:
    """Whole lines in UTF-8. An overlong line ends them; it comes cut off, for the caller to name."""
    check_unpacked(path.stat().st_size, path.stat().st_size, path.name)
    with path.open("rb") as file:
        stream = UNPACKERS.get(path.suffix.lower(), lambda file: file)(file)
        if encoding:
            stream = codecs.EncodedFile(stream, "utf-8", encoding)
        rest, size, total = b"", BLOCK, 0
        while len(rest) <= MAX_LINE and (data := stream.read(size)):
            total += len(data)
            check_unpacked(total, file.tell(), path.name)
            if not (end := data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1):
                rest += data
                continue
            yield b"".join([rest, memoryview(data)[:end]])
            rest = data[end:]
            # Each column of each block has a fixed cost, so long lines go in larger blocks.
            line = end - data.rfind(b"\n", 0, end - 1) if b"\n" in data else 0
            size = min(max(BLOCK, line * BLOCK // 1024), 8 * BLOCK)
        if rest:
            yield rest


class _Text:
    def __init__(self, path: Path, source: Source) -> None:
        self.file, blocks = path.name, _blocks(path, source.encoding)
        start = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
        first = [line[0] for line in islice(_LINE.finditer(start), (source.header or 0) + layout.HEAD_ROWS)]
        if first and b"\0" in first[0]:
            raise UnicodeError
        lines = [line.decode() for line in first]
        if stated := re.fullmatch(r'"?sep=(.)"?[,;\s]*', "".join(lines[:1])):
            lines[0] = "\n"
        below_titles = lines[(source.header or 1) - 1 :]
        self.separator = source.separator or (stated[1] if stated else _separator(below_titles, self.file))

        head = _rows(lines, self.separator)
        check_columns(max((len(cells) for _, cells in head), default=0), self.file)
        self.header = layout.find_header(head, source, self.file, "line")
        # The last line that has been split.
        self.line = max(self.header.row + "".join(self.header.cells).count("\n"), bool(stated))
        self.named = len(source.names) or layout.reach(self.header.cells)
        # Rows may end in separators that the header lacks, or lack those that it ends in.
        self.fields = max(next((len(cells) for line, cells in head if line > self.line), 0), self.named)
        self.short: dict[int, int] = {}  # line: fields; a fault, unless the line proves to be a footer
        body = chain([start[sum(map(len, first[: self.line])) :]], blocks)
        self.blocks = map_ahead(lambda block: (block, self._split_regular(block)), filter(None, body))

    def chunks(self) -> Iterator[Chunk]:
        rows = 0
        for block, table in self.blocks:
            if table is None:
                table, lines = self._split_irregular(block)
            else:
                lines = np.arange(self.line + 1, self.line + 1 + len(table))
                self.line += len(table)
            yield Chunk(table, lines, self.file, "line", decimal="." if self.separator == "," else None)
            rows += len(lines)
        if not rows:
            raise NoRowsError(f"{self.file} has a header on line {self.header.row}, but no rows below it.")

    def _split_regular(self, block: bytes) -> pa.Table | None:
        """The block, if each line is one row of the right width."""
        names, fields = self.header.names, [str(number) for number in range(self.fields)]
        sample = block[::509]
        ends = sample.count(b"\n") + sample.count(b"\r")
        # Arrow would fill blank lines out to the full width.
        if ends * len(fields) > 4 * len(sample) or (not ends and len(block) > MAX_LINE):
            return None
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block),
                arrow_csv.ReadOptions(column_names=fields, block_size=len(block) + 1, use_threads=False),
                arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(fields, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=not block.isascii(),
                ),
            )
        except pa.ArrowInvalid:
            return None
        if any(extra.null_count < len(table) for extra in table.columns[self._room(len(fields)) :]):
            return None
        if b'"' in block and any(_misquoted(part) for column in table.columns for part in column.chunks):
            return None
        absent = [pa.nulls(len(table), pa.string())] * (len(names) - len(fields))
        return pa.table([*table.columns, *absent][: len(names)], names=names)

    def _split_irregular(self, block: bytes) -> tuple[pa.Table, np.ndarray]:
        """The block, and any further ones that its last quoted field runs into."""
        waiting = deque(_LINE.findall(block))

        def lines() -> Iterator[str]:
            while waiting:
                self.line += 1
                if len(waiting[0]) > MAX_LINE:
                    raise InputError(
                        f"{self.file}, line {self.line} is over the limit of {MAX_LINE:,} bytes."
                    )
                yield waiting.popleft().decode()
                if not waiting:
                    waiting.extend(_LINE.findall(next(self.blocks, (b"", None))[0]))

        reader, width = _split(lines(), self.separator, strict=True), len(self.header.names)
        rows, numbers = [], []
        while waiting:
            line = self.line + 1
            try:
                cells = next(reader)
            except csv.Error as error:
                raise InputError(
                    f"{self.file}, line {line}: a quotation mark is out of place or never closed, or a field "
                    f"is over the limit of {MAX_FIELD:,} characters ({error}). Correct that line."
                ) from None
            if len(cells) == width == self.named or (cells := self._fitted(cells, line)):
                rows.append(cells)
                numbers.append(line)
        return layout.text_table(rows, self.header.names), np.array(numbers, np.int64)

    def _room(self, fields: int) -> int:
        """How many of a row's fields may be filled. Unnamed ones may only if the row matches the header."""
        return fields if fields == len(self.header.names) == self.fields else self.named

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        """A row at the header's width, or nothing for a blank line."""
        width, reach = len(self.header.names), layout.reach(cells)
        if reach > self._room(len(cells)):
            raise self._wrong_width(line, len(cells), "Put quotes around a value with a separator in it")
        if reach and len(cells) < self.named:
            self.short[line] = len(cells)
            if len(self.short) > layout.TAIL_ROWS:
                raise self.too_short(min(self.short))
        return (cells + [""] * width)[:width] if reach else []

    def too_short(self, line: int) -> InputError:
        fix = "Complete the line, or set `footer` to the number of rows below the table"
        return self._wrong_width(line, self.short[line], fix)

    def _wrong_width(self, line: int, fields: int, fix: str) -> InputError:
        header = f"the header on line {self.header.row}" if self.header.row else "`names`"
        return InputError(
            f"{self.file}, line {line} has {fields} fields, but {header} has {self.named}. {fix}. "
            "If the layout was misread, set `header` or `separator`."
        )


def _misquoted(column: pa.Array) -> bool:
    """Whether a value ran over a line's end, or kept quotes that stood after a space."""
    return holds(column, b"\n\r") or (holds(column, b'"') and bool(matches(column, '^ +"').any()))


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    """A csv reader that allows spaces around a row's fields."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
    trimmed = (line.rstrip(" \r\n") + "\n" for line in lines)
    return csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(lines: list[str], separator: str) -> list[layout.Row]:
    reader, rows, line = _split(lines, separator), [], 1
    try:
        for cells in reader:
            if layout.reach(cells):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        rows.append((line, ["…"]))  # an overlong field, which the full reading will name
    return rows


def _separator(lines: list[str], file: str) -> str:
    """The one that splits the most lines into equally many fields."""
    scores, most = {}, {}
    for separator in SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        widths = [len(cells) for _, cells in _rows(lines, separator)]
        for width, count in Counter(width for width in widths if width > 1).most_common(1):
            if 2 * count >= len(widths) or widths[0] > 1 or widths[-1] == width > 2:
                scores[separator], most[separator] = count + (widths[0] > 1), width
    best = [separator for separator in scores if scores[separator] == max(scores.values())]
    if len(best) == 2 and best[0] == "," and most[best[1]] > most[","]:
        return best[1]
    if len(best) > 1:
        raise InputError(f"{file} splits equally well at {best[0]!r} and at {best[1]!r}. Set `separator`.")
    return best[0] if best else ","
