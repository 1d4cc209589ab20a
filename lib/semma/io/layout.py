"""Finding the table in a grid of text: titles above it, totals and notes below, blank rows within."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, starmap, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semma.errors import InputError
from semma.io.chunks import Chunk, column_names
from semma.study.sources import Source

HEAD_ROWS = 200
TAIL_ROWS = 101

Row = tuple[int, list[str]]  # its number and its cells

_VALUE = re.compile(r"[-+(]?[$€£]?\d[\d\s.,:/TZ+-]*[%)]?")
_FRACTION = re.compile(r"-?\d{1,3}[.,]\d+")
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|suma|summe|gesamt\w*|razem|ogółem|celkem|итого)"
    r"( (général|general|końcowa|rows?|result|\(.*\)))?\s*:?",
    re.IGNORECASE,
)


@dataclass
class Header:
    """The names of the columns, the row that holds them (0 if none does), and the titles above it."""

    names: list[str]
    row: int
    cells: list[str]
    titles: list[tuple[int, str, str]]


def filled(cells: Iterable[str | None]) -> list[str]:
    return [cell.strip() for cell in cells if cell and not cell.isspace()]


def reach(cells: Sequence[str]) -> int:
    """The number of cells up to the last filled one."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)


def find_header(head: list[Row], source: Source, file: str, unit: str) -> Header:
    """The header among the first filled rows. The `names` setting replaces it, or stands in for it."""
    if not head:
        raise InputError(
            f"{file} is empty: {unit} {source.header or 1} should hold the names of the columns."
        )
    if source.names and not source.header:
        return Header(column_names(source.names, "`names`"), 0, source.names, [])
    position = _header_position(head, source.header, file, unit)
    row, cells = head[position]
    titles = [(number, " ".join(filled(cells)), "above the header") for number, cells in head[:position]]
    return Header(column_names(source.names or cells, f"{file}, {unit} {row}"), row, cells, titles)


def _header_position(head: list[Row], header: int | None, file: str, unit: str) -> int:
    if header:
        position = next((at for at, (number, _) in enumerate(head) if number >= header), None)
        if position is None:
            raise InputError(f"{file} has nothing on {unit} {header}. Correct the `header` setting.")
        return position

    # A width that several rows reach, so that one long row makes no title of the header.
    sizes = [len(filled(cells)) for _, cells in head]
    width = sorted(sizes, reverse=True)[min(max(len(sizes) // 4, 1), len(sizes) - 1)]
    position = next(at for at, size in enumerate(sizes) if size >= width)
    has_values = [any(map(_VALUE.fullmatch, filled(cells))) for _, cells in head[position : position + 2]]
    if has_values == [False, True]:  # the first full row has only words, and the next has not
        if position != 1 or reach(head[0][1]) < width:
            return position
        if head[1][1][0].strip():  # units would leave the first cell empty
            raise InputError(
                f"{file}: {unit} {head[0][0]} or {unit} {head[1][0]} could hold the names of the columns. "
                "Set `header` to the number of the right one."
            )
    position = 0
    while sizes[position] < width and _is_title(head[position], head[position + 1], width):
        position += 1
    number, cells = head[position]
    names = filled(cells)
    values = [name for name in names if _VALUE.fullmatch(name)]
    above = head[position - 1]
    if position and values and above[0] + 1 == number and reach(above[1]) >= reach(cells):
        return position - 1  # a header with gaps, not a title
    below = head[position + 1][1] if position + 1 < len(head) else []
    if values and (
        (names[0] in values and names[0] != "0")
        or any(starmap(_is_value, zip_longest(cells, below, fillvalue="")))
    ):
        raise InputError(
            f'{file}, {unit} {number}: "{values[0]}" looks like a value, not the name of a column. If the '
            f"file has no header, list the columns under `names`. Else set `header` to its {unit}'s number."
        )
    return position


def _is_value(cell: str, below: str) -> bool:
    """A year or a date can name a column of amounts, but not a column of its own like."""
    cell, below = cell.strip(), below.strip()
    alike = re.sub(r"\d+", "9", cell) == re.sub(r"\d+", "9", below) and not re.fullmatch(r"\d{1,8}", cell)
    return bool(_FRACTION.fullmatch(cell) or (_VALUE.fullmatch(cell) and alike))


def _is_title(row: Row, below: Row, width: int) -> bool:
    cells = filled(row[1])
    if len(cells) == 1:
        return bool(row[1][0].strip()) or width > 2 or below[0] > row[0] + 1
    label = cells[0].endswith(":") or cells[0].startswith("#") or _VALUE.fullmatch(cells[-1])
    return bool(len(cells) <= width / 2 or (len(cells) == 2 and (label or below[0] > row[0] + 1)))


def text_table(rows: list[list[str]], names: list[str]) -> pa.Table:
    """Rows with a cell for each name, as columns."""
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.table([pa.array(column, pa.string()) for column in columns], names=names)


def table_body(chunks: Iterable[Chunk], header: Header, footer: int | None) -> Iterator[Chunk]:
    """The chunks without blank rows, repeats of the header, and what stands below the table."""
    held: deque[Chunk] = deque()
    for chunk in chunks:
        chunk = chunk.filter(~_rows_like(chunk.table, [""] * chunk.table.num_columns))
        repeats = _rows_like(chunk.table, header.cells)
        chunk.skipped += [(row, "", "repeats the header") for row in chunk.rows[repeats]]
        chunk = chunk.filter(~repeats)
        if not held:
            chunk.skipped[:0] = header.titles
        if not held and _starts_with_units(chunk.table):
            chunk.skipped.append((chunk.rows[0], "", "units below the header"))
            chunk = chunk.filter(chunk.rows > chunk.rows[0])
        # Chunks wait for later ones, since only the end shows what is a footer.
        held.append(chunk)
        while sum(len(later.rows) for later in islice(held, 1, None)) > TAIL_ROWS:
            yield held.popleft()
    _drop_footer(held, footer)
    yield from held


def _starts_with_units(table: pa.Table) -> bool:
    """Whether the first row is a rule of dashes, or has only words, such as EUR, each above a number."""
    if len(table) < 2:
        return False
    if filled(table.column(0)[:1].to_pylist()):
        return all(re.fullmatch(r" *--+ *", str(column[0])) for column in table.columns)
    pairs = [pair for column in table.columns if filled((pair := column[:2].to_pylist())[:1])]
    return len(pairs) > 1 and all(
        not re.search(r"\d", unit) and _VALUE.fullmatch(value or "") for unit, value in pairs
    )


def _rows_like(table: pa.Table, cells: list[str]) -> np.ndarray:
    candidates = np.arange(len(table))
    for column, cell in zip(table.columns, cells, strict=False):
        column = column if len(candidates) == len(table) else column.take(candidates)
        same = pc.equal(column if cell else pc.ascii_trim_whitespace(column), cell).fill_null(not cell)
        candidates = candidates[same.to_numpy()]
        if not len(candidates):
            break
    mask = np.zeros(len(table), bool)
    mask[candidates] = True
    return mask


def _drop_footer(chunks: deque[Chunk], footer: int | None) -> None:
    for _ in range(TAIL_ROWS if footer is None else footer):
        if not (left := [chunk for chunk in chunks if len(chunk.rows)]):
            return
        last = left[-1]
        cells = [column[-1].as_py() or "" for column in last.table.columns]
        above = last.table[:-1] if len(last.rows) > 1 or len(left) == 1 else left[-2].table
        if not (reason := "below the table" if footer else _footer_kind(cells, above)):
            return
        last.skipped.append((last.rows[-1], " ".join(filled(cells)), reason))
        last.table, last.rows = last.table[:-1], last.rows[:-1]


def _footer_kind(cells: list[str], above: pa.Table) -> str | None:
    if not len(above) or len(cells) < 2:
        return None
    first, *others = filled(cells)
    column = above.column([cell.strip() for cell in cells].index(first))
    if _TOTAL.fullmatch(first):
        # A customer or a plan may be called Total.
        is_value = (
            any(re.search(r"[^\W\d]{4}", cell) for cell in others) or first in column[-1000:].to_pylist()
        )
        return None if is_value else "a totals row"
    if not others and " " in cells[0].strip() and " " not in str(column[0].as_py()).strip():
        return "a note below the table"
    label = re.match(r"(?i)(grand )?(total|all|sum)\b", first)
    numbers = ["" if label and cell.strip() == first else cell for cell in cells]
    if not numbers[0].strip() and len(above) > 2 and _adds_up(numbers, above):
        return "a totals row"
    return None


def _adds_up(cells: list[str], above: pa.Table) -> bool:
    try:
        pairs = [
            (float(cell), pa.array(filled(column.to_pylist()), pa.string()).cast(pa.float64()))
            for cell, column in zip(cells, above.columns, strict=True)
            if cell.strip()
        ]
    except ValueError:
        return False
    return any(
        np.isclose(total, pc.sum(values).as_py() or 0) and total > (pc.max(values).as_py() or 0)
        for total, values in pairs
    )
