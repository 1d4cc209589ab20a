"""SAS data sets and transport files, with their labels, date formats and format catalogues."""

import codecs
import mmap
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat

from semma.errors import InputError
from semma.io.arrays import joined, respelt
from semma.io.chunks import CHUNK_VALUES, Chunk, Wanted, check_values, column_names
from semma.io.dates import counted_dates
from semma.io.names import name_key
from semma.study.sources import Source

# SAS stores days or seconds since 1960. Only a column's format tells which, if either.
_SECONDS = re.compile(
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)|NLDATM[A-Z]*|[A-Z]{3}DFDT"
    r"|(E|B|IS|ND)8601(D[NTXZ]|LX)|JDATEYTW?|JNENGOTW?"
)
_DAYS = re.compile(
    r"DATE|(DDMMYY|MMDDYY|X?YYMMDD|MMYY|YYMM|YYQR?)[BCDNPSZ]?|MONYY|YYMON|(WEEK|WORD)DAT[EX]|NLDATE[A-Z]*"
    r"|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|(E|B|IS|ND)8601DA|JULIAN|JULDAY|PDJUL[GI]|YEAR|MONTH|MONNAME|DAY"
    r"|QTRR?|(YY)?WEEK[UVW]|WEEKDAY|DOWNAME|HDATE|HEBDATE|MINGUO|J?NENGOW?|JDATE[A-Z]+"
)
_CLOCK = re.compile(r"TIME|TIMEAMPM|TOD|HHMM|(E|B|IS)8601TM")

# Text is fetched byte for byte and decoded here: the library's own conversion loses letters in cp1258.
_BYTES = "ISO-8859-1"
# SAS declares these by default, whatever the bytes are.
_WESTERN = ("cp1252", "iso8859-1", "ascii")


def read_sas(path: Path, source: Source, wanted: Wanted) -> Iterator[Chunk]:
    path.open("rb").close()  # the library would report a locked file as a damaged one
    transport = path.suffix.lower() != ".sas7bdat"
    read = pyreadstat.read_xport if transport else pyreadstat.read_sas7bdat
    _, about = _call(read, path, encoding=_BYTES, metadataonly=True)
    if transport:
        _check_transport(path, sum(about.variable_storage_width.values()))
    encoding, notices = (source.encoding or "utf-8", []) if transport else _encoding(path, source.encoding)

    def decoded(text: str, room: int = 0) -> str:
        # SAS cuts a value that outgrows its column at a byte, which may be within a letter.
        try:
            return codecs.getincrementaldecoder(encoding)().decode(text.encode(_BYTES), len(text) < room)
        except UnicodeError:
            raise InputError(
                f"{path.name} does not hold {encoding} text. Set `encoding` to that of the SAS session "
                "that wrote it, such as cp1252."
            ) from None

    names = column_names(list(map(decoded, about.column_names)), path.name)
    chosen = {stored: name for stored, name in zip(about.column_names, names, strict=True) if wanted(name)}
    chosen = chosen or {about.column_names[0]: names[0]}
    check_values((about.number_rows or 0) * len(chosen), path.name)
    labels = {name: decoded(about.column_names_to_labels[stored] or "") for stored, name in chosen.items()}
    labels = {name: label for name, label in labels.items() if label}
    catalog = _catalog(Path(source.catalog), encoding if source.encoding else None) if source.catalog else {}
    amounts = {name_key(name) for name, kind in source.types.items() if kind == "number"}

    start, size = 0, max(4 * CHUNK_VALUES // len(chosen), 1)
    while True:
        rows = {"row_offset": start, "row_limit": size, "usecols": list(chosen)}
        columns, _ = _call(read, path, encoding=_BYTES, disable_datetime_conversion=True, **rows)
        table = {}
        for stored, name in chosen.items():
            is_text = about.readstat_variable_types[stored] == "string"
            values = pa.array(columns[stored], pa.string() if is_text else pa.float64(), from_pandas=True)
            if is_text and not joined(values).isascii():
                values = respelt(values, partial(decoded, room=about.variable_storage_width[stored]))
            shown_as = (
                "" if name_key(name) in amounts else _format_name(about.original_variable_types[stored])
            )
            table[name] = _formatted(values, shown_as, catalog.get(shown_as))
        numbers = np.arange(start, start + len(values)) + 1
        yield Chunk(pa.table(table), numbers, path.name, declared=True, labels=labels, notices=notices)
        start, notices = start + len(values), []
        if len(values) < size or start == about.number_rows:
            return


def _call(read: Any, path: Path, **options: Any) -> tuple[dict[str, Any], Any]:
    try:
        return read(str(path), output_format="dict", **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{path.name} cannot be read as a SAS file ({error}). Copy it again. "
            "A file from PROC CPORT must be exported again with the XPORT engine."
        ) from None


def _encoding(path: Path, setting: str | None) -> tuple[str, list[str]]:
    """The encoding of a data set, and a notice if it and the setting disagree."""
    try:
        declared = codecs.lookup(
            _call(pyreadstat.read_sas7bdat, path, metadataonly=True)[1].file_encoding
        ).name
    except InputError, LookupError, TypeError:  # it declares none, or one that does not fit its labels
        return setting or "utf-8", []
    if not setting or codecs.lookup(setting).name == declared:
        return declared, []
    used = setting if declared in _WESTERN else declared
    return used, [
        f"{path.name} declares {declared} text, and `encoding` is {setting}. It was read as {used}."
    ]


def _check_transport(path: Path, row_bytes: int) -> None:
    """The library would read a second member's header as rows, and a part of a file as the whole."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(b"HEADER RECORD*******OBS") + 80
        if data.find(b"HEADER RECORD*******MEMB", start) >= 0:
            raise InputError(
                f"{path.name} holds several data sets (members). Export the one you need by itself."
            )
        stated = data[start - 32 : start - 17].strip()  # the number of rows; 0 in version 5
        rows, rest = divmod(len(data) - start, max(row_bytes, 1))
        if (
            len(data) % 80
            or data[len(data) - rest :].strip(b" \0")
            or (stated.isdigit() and rows < int(stated))
        ):
            raise InputError(f"{path.name} was cut short. Copy it again, as a binary file.")


def _catalog(path: Path, encoding: str | None) -> dict[str, dict[Any, str]]:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Correct the `catalog`.")
    name = encoding and codecs.lookup(encoding).name  # iconv knows iso8859-1, but not latin-1
    formats = _call(pyreadstat.read_sas7bcat, path, encoding=name)[1].value_labels
    return {_format_name(name): words for name, words in formats.items()}


def _format_name(format: str | None) -> str:
    return re.sub(r"\d*\.?\d*$", "", format or "").upper()


def _formatted(values: pa.Array, shown_as: str, words: dict[Any, str] | None) -> pa.Array:
    """The values as their format means them: a catalogue's words, dates, or times of day."""
    if words:
        codes = [code for code in words if isinstance(code, str) == pa.types.is_string(values.type)]
        found = pc.index_in(values, pa.array(codes, values.type))
        # A format that names few of a column's numbers marks ranges or special values of an amount.
        if pa.types.is_string(values.type) or 2 * found.null_count <= len(values) + values.null_count:
            named = pa.array([words[code] for code in codes], pa.string()).take(found)
            return pc.coalesce(named, values.cast(pa.string()))
    count = (
        "sas_datetime" if _SECONDS.fullmatch(shown_as) else "sas_date" if _DAYS.fullmatch(shown_as) else None
    )
    if pa.types.is_string(values.type) or not (count or _CLOCK.fullmatch(shown_as)):
        return values
    numbers = values.to_numpy(zero_copy_only=False)
    return pa.array(
        counted_dates(numbers, count) if count else np.round(numbers * 1e6).astype("timedelta64[us]")
    )
