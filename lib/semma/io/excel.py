"""Workbooks. Cells become text, so that a sheet and its CSV export are read by the same rules."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from semma.errors import InputError, NoRowsError
from semma.io import layout
from semma.io.chunks import Chunk, cell_text, check_unpacked
from semma.io.names import matching_column
from semma.study.sources import Source

MAX_SHEET_CELLS = 100_000_000

_SIGNATURES = (b"PK", b"\xd0\xcf\x11\xe0", b"\x09")  # a zip, a compound file, and Excel before 1993


def read_excel(path: Path, source: Source) -> Iterator[Chunk]:
    name, rows = _open_sheet(path, source.sheet)
    header = layout.find_header(rows[: (source.header or 0) + layout.HEAD_ROWS], source, name, "row")
    if len(header.names) != len(rows[0][1]):
        raise InputError(f"{name} has {len(rows[0][1])} columns, but `names` lists {len(header.names)}.")
    body = [(number, cells) for number, cells in rows if number > header.row]
    if not body:
        raise NoRowsError(f"{name} has a header on row {header.row}, but no rows below it.")
    table = layout.text_table([cells for _, cells in body], header.names)
    chunk = Chunk(table, np.array([number for number, _ in body]), name)
    yield from layout.table_body([chunk], header, source.footer)


def _open_sheet(path: Path, wanted: str | None) -> tuple[str, list[layout.Row]]:
    """What messages call the sheet, and its filled rows."""
    with path.open("rb") as file:
        if not (start := file.read(512)).startswith(_SIGNATURES):
            is_markup = start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"<", b"MIME"))
            cause = "a web page or XML. Open it in Excel and save it as .xlsx" if is_markup else None
            raise InputError(
                f"{path.name} cannot be opened as a workbook: it is "
                f"{cause or 'text, or damaged. If it is text, rename it to .csv'}."
            )
        try:
            _check_size(path)
            file.seek(0)
            book = CalamineWorkbook.from_filelike(file)
            merges = path.suffix.lower() != ".ods"
            sheet = _choose_sheet(book, wanted, path.name, merges)
            name = path.name if len(book.sheet_names) == 1 else f'{path.name}, sheet "{sheet.name}"'
            return name, _rows(sheet, sheet.merged_cell_ranges if merges else [])
        except InputError, MemoryError, KeyboardInterrupt, SystemExit:
            raise
        except BaseException as error:  # a panic in calamine is no Exception
            raise InputError(
                f"{path.name} cannot be opened as a workbook ({error}). "
                "Save it again in Excel, as .xlsx with no password."
            ) from None


def _rows(sheet: CalamineSheet, merged: list[tuple[tuple[int, int], tuple[int, int]]]) -> list[layout.Row]:
    top, left = sheet.start or (0, 0)
    rows = {number: list(map(cell_text, values)) for number, values in enumerate(sheet.to_python(), top)}
    rows = {number: cells for number, cells in rows.items() if layout.reach(cells)}
    # A cell merged down several rows belongs to each of them.
    for (first, column), (last, _) in merged:
        if first in rows and 0 <= column - left < sheet.width:
            for number in filter(rows.__contains__, range(first + 1, min(last + 1, top + sheet.height))):
                rows[number][column - left] = rows[first][column - left]
    return [(number + 1, cells) for number, cells in rows.items()]


def _choose_sheet(book: CalamineWorkbook, name: str | None, file: str, merges: bool) -> CalamineSheet:
    """The sheet that is named, or else the only one that holds a table."""
    if name is not None:
        found = matching_column(name, book.sheet_names)
        if found is None and name.isdecimal() and 0 < int(name) <= len(book.sheet_names):
            found = book.sheet_names[int(name) - 1]
        if found is None:
            raise InputError(f'{file} has no sheet "{name}". Set `sheet` to one of {book.sheet_names}.')
        return book.get_sheet_by_name(found, load_merged_cells=merges)
    sheets = [
        book.get_sheet_by_name(sheet.name, load_merged_cells=merges)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1]
    tables = tables or [sheet for sheet in sheets if sheet.height]
    if len(tables) > 1:
        raise InputError(f"{file} has several tables. Set `sheet` to one of {[t.name for t in tables]}.")
    return tables[0] if tables else book.get_sheet_by_index(0, load_merged_cells=merges)


def _check_size(path: Path) -> None:
    """Refuse before opening: a sheet is held as a full rectangle, however few of its cells are used."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_unpacked(sum(part.file_size for part in archive.infolist()), path.stat().st_size, path.name)
        for part in filter(re.compile(r"worksheets/[^/]+\.xml$").search, archive.namelist()):
            with archive.open(part) as xml:
                letters, row = _last_filled(xml)
            if row * sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1])) > MAX_SHEET_CELLS:
                raise InputError(
                    f"{path.name} has a sheet that reaches cell {letters.decode()}{row}; "
                    f"the limit is {MAX_SHEET_CELLS:,} cells. Delete the rows and columns beyond the table."
                )


def _last_filled(xml: IO[bytes]) -> tuple[bytes, int]:
    """A sheet's last column and row with a value. The size that it states includes mere formatting."""
    columns, row, text = {b"A"}, 0, b""
    while more := xml.read(2**22):
        text = text[-200:] + more
        columns.update(re.findall(rb'<c r="([A-Z]{2,3})\d[^>/]*>', text))
        start = text.rfind(b"<c ", 0, max(text.rfind(b"</c>"), 0))
        if cell := re.match(rb'<c r="[A-Z]+(\d+)', text[start : start + 20]):
            row = max(row, int(cell[1]))
    return max(columns, key=lambda letters: (len(letters), letters)), row
