"""The query cleans a database's column of any type as the reader cleans the same values in a file."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semma.data.sources.cleaning import mark_local_days, profile_text_column
from semma.data.sources.tables import Sources
from semma.data.sql.clauses import get_table_name, make_alias
from semma.export.dialects import get_dialect
from semma.export.source_sql import write_cleaning_tables
from semma.export.translation import translate_sql, write_statement
from semma.study.sources import TableSource

DOUBLE = "DOUBLE PRECISION"
TEXT, DATE = {"types": {"x": "text"}}, {"types": {"x": "date"}}
KEY = {"keys": ["x"]}

# The cells of a file, its settings, the column's SQL type, and its values in the database if they differ.
NUMBERS_AND_TEXT = {
    "codes": (["-999", "-999.00", "-99.5", "1.5", ""], {"missing": ["-999", "-99.5"]}, DOUBLE, None),
    "codes in integers": (["-999", "3"], {"missing": ["-999", "no data"]}, "INTEGER", None),
    "real": (["0.35", "1234.56", "1e-7", "-0.1"], {}, "REAL", None),
    "code in a real": (["0.35", "-99.9"], {"missing": ["-99.9"]}, "REAL", None),
    "decimal": (["0.35", "12"], {}, "DECIMAL(12, 4)", None),
    "not finite": (["NaN", "Infinity", "-Infinity", "1.5"], {}, DOUBLE, None),
    "boolean": (["TRUE", "false", ""], {}, "BOOLEAN", None),
    "numbers as text": ([" 1.5", "n/a", "pending", "-2e3", "4"], {}, "TEXT", None),
    "decimal comma": (["1.234,5", "0,125"], {"decimal": ","}, DOUBLE, ["1234.5", "0.125"]),
    "padding": ([" a ", "b\t", "c\r\n", "d\xa0e\xa0", "  ", "A"], {}, "TEXT", None),
    "fixed width": (["ab", "c"], {}, "CHAR(8)", None),
    "listed words": (
        ["No Data", "ŻADEN", "-1.0", "north"],
        {"missing": ["no data", "żaden", "-1"]},
        "TEXT",
        None,
    ),
    "words that are values": (["NA", "None", "null", "nan", "east"], {}, "TEXT", None),
    "zero fractions": (["12.0", "-3.0", "12.00", "1.50", "1-2.0", "v1.0"], TEXT, "TEXT", None),
    "codes as doubles": (["12", "-3", "1.5", "12345678", "-9"], TEXT | {"missing": ["-9"]}, DOUBLE, None),
    "yes and no": (["Yes", "No", ""], {}, "BOOLEAN", None),
    "t and f": (["t", "f"], {}, "BOOLEAN", None),
    "keys as text": (["007", "7", "12.00", "12.000", "12.0000", "1E5", "-4.00"], KEY, "TEXT", None),
    "keys as integers": (["12", "9007199254740993"], KEY, "BIGINT", None),
    "keys as doubles": (["12", "100", "12345678", "4000000000000001", ""], KEY, DOUBLE, None),
    "keys as decimals": (["12", "100"], KEY, "DECIMAL(18, 3)", None),
}
TIMES = ["2024-01-31 14:05:06.789", "1969-12-31 23:59:59", "2024-07-01 00:00:00", ""]
OFFSETS = ["2024-01-31 23:05:00-05:00", "2024-07-31T00:30:00+05:30", "2024-07-31T01:00:00Z"]
LOCAL_DAYS = ["2025-07-01 00:00:00+02:00", "2025-01-01 00:00:00+13:00", "2025-03-31 23:59:59-10:00"]
OPEN_ENDS = ["9999-12-31", "2999-12-31", "0001-01-01", "2899-12-31", "2024-01-31"]
DATES_AND_UNICODE = {
    "unicode": (["e\u0301", "\u3000x\u2009", "ż"], {}, "TEXT", None),
    "NaN as a key": (["12", ""], KEY, DOUBLE, ["12", "NaN"]),
    **{f"times as {kind}": (TIMES, {}, kind, None) for kind in ("TIMESTAMP", "TIMESTAMPTZ", "TEXT")},
    **{f"offsets as {kind}": (OFFSETS, {}, kind, None) for kind in ("TIMESTAMPTZ", "TEXT")},
    **{f"local days as {kind}": (LOCAL_DAYS, {}, kind, None) for kind in ("TIMESTAMPTZ", "TEXT")},
    "plain dates loaded in local zones": (
        ["2025-07-01", "2025-01-01", "2025-03-09"],
        {},
        "TIMESTAMPTZ",
        ["2025-07-01 00:00+02:00", "2025-01-01 00:00-08:00", "2025-03-09 00:00+05:30"],
    ),
    "local days as dates": (LOCAL_DAYS[:2], {}, "DATE", ["2025-07-01", "2025-01-01"]),
    **{f"open ends as {kind}": (OPEN_ENDS, {}, kind, None) for kind in ("DATE", "TIMESTAMPTZ", "TEXT")},
    "infinity": (["9999-12-31", "2024-01-31"], {}, "TIMESTAMPTZ", ["infinity", "2024-01-31"]),
    "listed date": (
        ["01.01.1900", "31.01.2024"],
        {"missing": ["01.01.1900"]},
        "DATE",
        ["1900-01-01", "2024-01-31"],
    ),
    "date order": (["01/02/2024"], {"date_order": "dmy"}, "DATE", ["2024-02-01"]),
    "months": (["2024-01", "2024-02", "n/a"], {}, "TEXT", None),
    "digits": (["20240131", "99991231", "0"], DATE | {"missing": ["0"]}, "INTEGER", None),
    "digits as doubles": (["202401", "202412"], DATE, DOUBLE, None),
    "digits with a time": (["20240131140506"], DATE, "BIGINT", None),
    "six digits": (["930705", "50131", "391231", "400101"], DATE | {"date_order": "ymd"}, "INTEGER", None),
    "sas_date": (
        ["23406", "-1", "2936547", "0"],
        {"types": {"x": "sas_date"}, "missing": ["0"]},
        DOUBLE,
        None,
    ),
    "sas_date as a date": (["23406"], {"types": {"x": "sas_date"}}, "DATE", ["2024-01-31"]),
    "sas_datetime": (["2022329106.5"], {"types": {"x": "sas_datetime"}}, DOUBLE, None),
    "excel_date": (["45322", "45322.586875", "2958465"], {"types": {"x": "excel_date"}}, DOUBLE, None),
    "unix_time": (["1706709906", "-5", "1706709906000"], {"types": {"x": "unix_time"}}, "BIGINT", None),
}
# Values that the query could only guess at.
FAILURES = {
    "leading zeros": (["007", "012"], KEY, "BIGINT", None),
    "lost digits": (["12"], KEY, DOUBLE, ["1.2345678901234567e19"]),
    "thousands separator": (["1.234", "0,5"], {}, "TEXT", ["1.234", "2.500"]),
    "not an ISO 8601 date": (["01/02/2024"], {"date_order": "dmy"}, "TEXT", None),
    "time of day": (LOCAL_DAYS, {}, "TIMESTAMPTZ", ["2025-07-01 09:41:00+02:00"]),
}


def read_in_scoring(directory, cells, settings):
    """Return the sources that scoring would hold for a table whose column `x` has `cells`."""
    with (directory / "x.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([("n", "x"), *enumerate(cells, 100)])
    source = TableSource(
        path=str(directory / "x.csv"),
        header=1,
        footer=0,
        **{key: value for key, value in settings.items() if key != "keys"},
    )
    return Sources({"table": source}, {"table": {"keys": settings.get("keys", [])}})


def clean_in_database(warehouse, sources, sql_type, values):
    rows = [(str(index), value or None) for index, value in enumerate(values, 100)]
    warehouse.load_rows("table", {"n": "INTEGER", "x": sql_type}, rows)
    types, dialect = mark_local_days(sources, "table", sources.types["table"]), get_dialect(warehouse.dialect)
    profiles = {"x": profile_text_column(sources, "table", "x", [])} if types["x"]["type"] == "text" else {}
    tables = write_cleaning_tables("table", types, profiles, "semma_table")
    parts = {name: translate_sql(sql, dialect) for name, sql in tables.items()}
    result = f"SELECT {make_alias('x')} FROM {list(parts)[-1]} ORDER BY {make_alias('n')}"
    return [
        value for (value,) in warehouse.connection.execute(write_statement(parts, result, dialect)).fetchall()
    ]


def assert_same_cleaning(warehouse, directory, cells, settings, sql_type, values):
    sources = read_in_scoring(directory, cells, settings)
    expected = sources.query_arrow(
        f"SELECT {make_alias('x')} FROM {get_table_name('table')} ORDER BY row_no"
    )[0].to_pylist()
    assert any(value is not None for value in expected)
    assert clean_in_database(warehouse, sources, sql_type, values or cells) == expected


@pytest.mark.parametrize("case", NUMBERS_AND_TEXT)
def test_numbers_and_text(undated_warehouse, tmp_path, case):
    assert_same_cleaning(undated_warehouse, tmp_path, *NUMBERS_AND_TEXT[case])


@pytest.mark.parametrize("case", DATES_AND_UNICODE)
def test_dates_and_unicode(warehouse, tmp_path, case):
    assert_same_cleaning(warehouse, tmp_path, *DATES_AND_UNICODE[case])


@pytest.mark.parametrize("message", FAILURES)
def test_an_ambiguous_value_fails_the_query(warehouse, tmp_path, message):
    cells, settings, sql_type, values = FAILURES[message]
    sources = read_in_scoring(tmp_path, cells, settings)
    with pytest.raises(warehouse.error, match=f"semma: column x .*{message}"):
        clean_in_database(warehouse, sources, sql_type, values or cells)


@pytest.mark.slow
@given(st.lists(st.text("01.-aA'\\% \t\xa0e\u0301Ż", max_size=6), min_size=20, max_size=40), st.booleans())
def test_any_text(warehouse, tmp_path, cells, is_key):
    settings = (KEY if is_key else TEXT) | {"missing": ["a", "ż", "-1", "1.0"]}
    assert_same_cleaning(warehouse, tmp_path, ["text", *cells], settings, "TEXT", None)


def test_any_real_is_read_as_a_float32_parquet_file_is(warehouse, tmp_path):
    random = np.random.default_rng(0)
    values = np.float32(random.normal(size=2000) * 10.0 ** random.integers(-12, 7, 2000))
    pd.DataFrame({"n": range(2000), "x": values}).to_parquet(tmp_path / "x.parquet")
    sources = Sources({"table": TableSource(path=str(tmp_path / "x.parquet"))}, {})
    expected = sources.query_frame(
        f"SELECT {make_alias('x')} FROM {get_table_name('table')} ORDER BY row_no"
    ).iloc[:, 0]
    actual = clean_in_database(warehouse, sources, "REAL", [repr(float(value)) for value in values])
    assert actual == expected.tolist()


@pytest.mark.parametrize("warehouse", ["postgres"], indirect=True)
@pytest.mark.parametrize("sql_type", ["TIMESTAMP", "TIMESTAMPTZ"])
def test_postgresql_gives_the_same_dates_in_any_date_style(warehouse, tmp_path, sql_type):
    warehouse.connection.execute("SET datestyle = 'SQL, DMY'")
    assert_same_cleaning(warehouse, tmp_path, TIMES, {}, sql_type, None)
