"""A source's `ColumnSpec`s as SQL, which cleans a database's raw columns as the reader cleans a file's.

The query cannot know a column's SQL type, so each expression is valid for any type. Functions named SEMMA_*
differ between databases, and `export.dialects` defines them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from semma.data.sources.tables import Sources
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name, make_alias, write_if, write_in, write_literal
from semma.io.arrays import EXACT
from semma.io.column_spec import MAX_DATE, MIN_DATE, ColumnSpec, Types
from semma.io.dates import COUNTS, FIRST_YEAR, SIX_DIGITS

_DIGITS = "'0123456789'"
_ZERO_PADDED = "^0[0-9]+$"
# A loader may store a column of these words as BOOLEAN.
_BOOLEAN_WORDS = {"true": ("true", "t", "yes", "y", "1"), "false": ("false", "f", "no", "n", "0")}
_QUARTER_HOUR = timestamps.DAY // 96
_MAX_OFFSET_QUARTERS = 55  # UTC+13:45. The 96 offsets up to it start at UTC-10:00.


@dataclass(frozen=True)
class TextProfile:
    """What a text column would lose in a database that gave it another type.

    boolean_labels: the column's own words for "true" and "false", if it has no other values.
    is_zero_padded: it has values such as 007.
    """

    boolean_labels: Mapping[str, str] = field(default_factory=dict)
    is_zero_padded: bool = False


def profile_text_column(sources: Sources, source_name: str, column: str, known: list[str]) -> TextProfile:
    """Return the profile of a text `column`. `known` has values from training that the source may lack."""
    table = sources.tables[source_name]
    if column == table.roles.get("id"):
        ids = sources.ids.take(table.customers)
        return TextProfile(is_zero_padded=bool(pc.match_substring_regex(ids, _ZERO_PADDED).true_count))
    value = "event" if column == table.roles.get("event") else make_alias(column)
    words = [word for spellings in _BOOLEAN_WORDS.values() for word in spellings]
    labels, is_zero_padded = sources.query_row(
        f"SELECT LIST(DISTINCT CASE WHEN {write_in(f'LOWER({value})', words)} THEN {value} ELSE '' END), "
        f"BOOL_OR(REGEXP_MATCHES({value}, '{_ZERO_PADDED}')) "
        f"FROM {get_table_name(source_name)} WHERE {value} IS NOT NULL"
    )
    labels = {*(labels or ()), *known}
    by_truth = {
        truth: label
        for truth, spellings in _BOOLEAN_WORDS.items()
        for label in labels
        if label.lower() in spellings
    }
    return TextProfile(by_truth if len(by_truth) == len(labels) else {}, bool(is_zero_padded))


def mark_local_days(sources: Sources, source_name: str, types: Types) -> Types:
    """Return `types` with `local_days` set on each column that holds dates and no time of day.

    A database may store such a date as the instant of midnight in the zone that loaded it.
    """
    marked, time_column = dict(types), sources.tables[source_name].roles.get("time")
    for column, spec in types.items():
        if spec["type"] == "date" and column in sources.tables[source_name].types:
            value = "moment" if column == time_column else make_alias(column)
            if sources.query_row(
                f"SELECT BOOL_AND({value} % {timestamps.DAY} = 0) FROM {get_table_name(source_name)}"
            )[0]:
                marked[column] = spec | {"local_days": True}
    return marked


def write_cleaning_layers(
    types: Types, raw_columns: Mapping[str, str], profiles: Mapping[str, TextProfile]
) -> list[list[str]]:
    """Return select lists, each of which reads the one before. The first reads `raw_columns`.

    The last has each column of `types` under its `alias`: as text, a double, or for a date its moment.
    """
    layers: list[list[str]] = [[], [], []]
    for column, spec in types.items():
        raw, value = raw_columns[column], make_alias(column)
        if spec["type"] == "text":
            profile = profiles[column]
            steps = [_read_text(column, raw, profile.is_zero_padded), _clean_text(column, spec, profile), ""]
        elif spec["type"] == "date":
            moment = f"SEMMA_NATIVE_MOMENT({raw})"
            layers[0].append(f"{moment} AS {make_alias(column, 'moment')}")
            text = write_if(f"{moment} IS NULL", _read_text(column, raw))
            steps = [text, _parse_date(column, spec), _clean_date(column, spec)]
        else:
            steps = [_read_number(column, raw, spec), _clean_number(value, spec), ""]
        for layer, sql in zip(layers, steps, strict=True):
            layer.append(f"{sql} AS {value}" if sql else value)
    return layers if any(spec["type"] == "date" for spec in types.values()) else layers[:2]


def _write_error(column: str, problem: str, text: str) -> str:
    """Return an integer expression that fails the query, unless `text` is null."""
    return f"SEMMA_RAISE({write_literal(f'semma: column {column} {problem}: ')} || {text})"


def _read_text(column: str, raw: str, is_zero_padded: bool = False) -> str:
    """As `Cells.text`: the BIGINT 12, the DOUBLE 12.0 and the DECIMAL 12.000 are all '12'."""
    text = f"SEMMA_TEXT({raw})"
    number = f"COALESCE(SEMMA_NATIVE_NUMBER({raw}), CAST({text} AS DOUBLE))"
    from_number = (
        f"CASE WHEN LOWER({text}) = 'nan' THEN NULL "
        f"WHEN LOWER({text}) NOT LIKE '%e%' AND {text} LIKE '%.%' THEN RTRIM(RTRIM({text}, '0'), '.') "
        f"WHEN LOWER({text}) NOT LIKE '%e%' THEN {text} "
        f"WHEN ABS({number}) >= {EXACT} THEN REPLACE(REPLACE({text}, 'E+', 'E'), 'E', 'e+') "
        f"WHEN {number} = FLOOR({number}) THEN CAST(CAST({number} AS BIGINT) AS VARCHAR) ELSE {text} END"
    )
    if is_zero_padded:
        problem = "has a numeric type, but the source has leading zeros. Give it as text"
        from_number = f"CAST({_write_error(column, problem, text)} AS VARCHAR)"
    return f"CASE WHEN SEMMA_IS_NUMBER({raw}) THEN {from_number} ELSE NULLIF(SEMMA_TRIM({text}), '') END"


def _clean_text(column: str, spec: ColumnSpec, profile: TextProfile) -> str:
    text = make_alias(column)
    # In '12.0' the reader drops the '.0' before it looks for `missing`.
    words = [
        word for word in spec.get("missing", []) if not _is_integer(word.removesuffix(".0") * ("." in word))
    ]
    words += [f"{word}.0" for word in words if _is_integer(word)]
    labels = {truth: label for truth, label in profile.boolean_labels.items() if label != truth}
    branches = [(_write_is_listed(text, words), "NULL")] if words else []
    branches += [(f"{text} = '{truth}'", write_literal(label)) for truth, label in labels.items()]
    unsigned = f"CASE WHEN {text} LIKE '-%' THEN SUBSTRING({text}, 2) ELSE {text} END"
    has_zero_fraction = f"LTRIM({unsigned}, {_DIGITS}) = '.0'"
    if spec.get("is_key"):
        fraction = f"LTRIM({text}, {_DIGITS})"
        has_zero_fraction += f" OR (RTRIM({fraction}, '0') = '.' AND {fraction} <> '.000')"
        is_rounded = f"{text} LIKE '_%+__' AND LTRIM(LOWER({text}), '0123456789.,') LIKE 'e+__'"
        error = _write_error(column, "has an id that has lost digits. Give it as text", text)
        branches.append((is_rounded, f"CAST({error} AS VARCHAR)"))
    branches.append((f"{text} LIKE '_%.0%' AND ({has_zero_fraction})", f"RTRIM(RTRIM({text}, '0'), '.')"))
    return _write_case(branches, text)


def _read_number(column: str, raw: str, spec: ColumnSpec) -> str:
    """By way of text, a REAL gives its shortest decimal, and a BOOLEAN needs no cast to a number."""
    text = f"SEMMA_TEXT({raw})"
    branches = [
        (f"SEMMA_HAS_DIGIT({text})", f"CAST({text} AS DOUBLE)"),
        (f"LOWER({text}) = 'true'", "1"),
        (f"LOWER({text}) = 'false'", "0"),
    ]
    if spec.get("spelling") == ",":
        error = _write_error(column, "has text that may have a thousands separator. Give it as numbers", text)
        branches.insert(0, (f"{text} LIKE '%.___' AND NOT SEMMA_IS_NUMBER({raw})", error))
    return f"COALESCE(SEMMA_NATIVE_NUMBER({raw}), {_write_case(branches, 'NULL')})"


def _clean_number(value: str, spec: ColumnSpec) -> str:
    conditions = [f"{value} <> {write_literal(code)}" for code in spec.get("missing_numbers", [])]
    return write_if(" AND ".join([f"ABS({value}) < 1.7e308", *conditions]), value)


def _parse_date(column: str, spec: ColumnSpec) -> str:
    """Return a date that the database holds as a number or as ISO 8601 text."""
    text = make_alias(column)

    def match(pattern: str) -> str:
        return f"REGEXP_MATCHES({text}, '{pattern}')"

    branches = [(f"{text} IS NULL OR NOT SEMMA_HAS_DIGIT({text})", make_alias(column, "moment"))]
    if words := spec.get("missing"):
        branches.append((_write_is_listed(text, words), "NULL"))
    if epoch := spec.get("epoch"):
        origin, seconds = COUNTS[epoch]
        elapsed = f"CAST({text} AS DOUBLE) * {seconds}"
        resolution = 1 if seconds == 1 else 1000  # Microseconds, as in `counted_dates`.
        rounded = f"CAST(FLOOR({elapsed} * 1000000 / {resolution} + 0.5) AS BIGINT) * {resolution}"
        moment = write_if(f"ABS({elapsed}) < 3e11", f"{rounded} + {_convert_to_moment(origin)}")
        branches.append((match("^-?[0-9.]+([eE][-+]?[0-9]+)?$"), moment))
    elif spec.get("spelling") == SIX_DIGITS:
        padded = f"LPAD({text}, 6, '0')"
        century = f"CASE WHEN {padded} < '{FIRST_YEAR % 100}' THEN '20' ELSE '19' END"
        branches.append((match("^[0-9]{3,6}$"), f"SEMMA_DIGITS_MOMENT({century} || {padded} || '000000')"))
    else:
        completed = f"{text} || SUBSTRING('01000000', LENGTH({text}) - 5)"
        branches.append(
            (match("^(19|20|99)([0-9]{4}|[0-9]{6}|[0-9]{12})$"), f"SEMMA_DIGITS_MOMENT({completed})")
        )
    branches += [
        (match("^[12][0-9]{3}-[0-9]{2}$"), f"EPOCH_US(CAST({text} || '-01' AS TIMESTAMP))"),
        (match("^[12][0-9]{3}-.*:[0-9.]+ ?(Z|UTC|[-+][0-9:]+)$"), f"SEMMA_ZONED_MOMENT({text})"),
        (match("^[12][0-9]{3}-"), f"EPOCH_US(CAST({text} AS TIMESTAMP))"),
        (match("^[-+]?[0-9]{4,}-[0-9]{2}-"), "NULL"),
    ]
    return _write_case(branches, _write_error(column, "has a value that is not an ISO 8601 date", text))


def _clean_date(column: str, spec: ColumnSpec) -> str:
    moment = result = make_alias(column)
    conditions = [f"{moment} BETWEEN {_convert_to_moment(MIN_DATE)} AND {_convert_to_moment(MAX_DATE)}"]
    max_offset = _MAX_OFFSET_QUARTERS * _QUARTER_HOUR * spec.get("local_days", False)
    for date in spec.get("missing_dates", []):
        conditions.append(f"ABS({moment} - {_convert_to_moment(date)}) > {max_offset}")
    if spec.get("local_days"):
        # A database keeps the instant without its offset. That is a whole number of quarter hours, and
        # the local time is midnight or in the minute before it.
        quarters = f"CAST(CEIL(CAST({moment} AS DOUBLE) / {_QUARTER_HOUR}) AS BIGINT)"
        remainder = f"({quarters} * {_QUARTER_HOUR} - {moment})"
        day = f"CAST(FLOOR(CAST({quarters} + {_MAX_OFFSET_QUARTERS} AS DOUBLE) / 96) AS BIGINT)"
        problem = "has a time of day, but the source has only days. Export again"
        error = _write_error(column, problem, f"CAST({moment} AS VARCHAR)")
        result = _write_case([(f"{remainder} <= 60000000", f"{day} * {timestamps.DAY} - {remainder}")], error)
    return write_if(" AND ".join(conditions), result)


def _write_is_listed(text: str, words: list[str]) -> str:
    """Return the condition that `text` is among the lower-case `words`, whatever the database's locale."""
    lowered = f"LOWER({text})"
    for letter in sorted({letter for word in words for letter in word if not letter.isascii()}):
        if len(upper := letter.upper()) == 1 and upper != letter:
            lowered = f"REPLACE({lowered}, {write_literal(upper)}, {write_literal(letter)})"
    return write_in(lowered, words)


def _write_case(branches: list[tuple[str, str]], default: str) -> str:
    return f"CASE {' '.join(f'WHEN {test} THEN {value}' for test, value in branches)} ELSE {default} END"


def _is_integer(text: str) -> bool:
    return text.removeprefix("-").isdecimal()


def _convert_to_moment(date: str | np.datetime64) -> str:
    return f"({np.datetime64(date, 'us').astype(np.int64)})"
