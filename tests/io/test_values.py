"""Numbers, dates, codes and missing values as people write them."""

import pandas as pd
import pytest

from semma import InputError
from semma.io.read import read_source
from semma.study.sources import EventsSource, Source, TableSource


@pytest.mark.parametrize(
    "cell",
    [
        *("1234.5", "1234,5", "1.234,50", "1,234.50", "1 234,50", "1\xa0234,50", "1\u202f234,50", "1'234.50"),
        *("$1,234.50", "1.234,50 €", "1 234,50 zł", "EUR 1234.5", "+1234.5", "1.2345E+03", "0001234.50"),
        *("123450%", "１２３４.５"),
    ],
)
def test_spellings_of_a_number(column, cell):
    assert column(cell, "7") == [1234.5, 7]


@pytest.mark.parametrize(
    "cell", ["-1,234.5", "(1,234.50)", "($1,234.50)", "1.234,50-", "−1234.5", "-$1,234.50"]
)
def test_spellings_of_a_negative_number(column, cell):
    assert column(cell, "7") == [-1234.5, 7]


def test_small_and_large_numbers_beside_written_out_ones(column):
    assert column("1e-05", "-2.5E-3", "$1,200", "12,34,567.5") == [1e-5, -0.0025, 1200, 1234567.5]
    assert column("$ -", "$ (2.00)") == [0, -2]
    assert column("3", "1000000000000000", "4") == [3, 1e15, 4]


@pytest.mark.parametrize(("cell", "as_point", "as_comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)])
def test_three_digits_after_one_mark_are_not_guessed(column, cell, as_point, as_comma):
    with pytest.raises(InputError, match=f'line 3: "{cell}" in column "x".*`decimal`'):
        column("12", cell)
    assert column(cell, decimal=".") == [as_point]
    assert column(cell, decimal=",") == [as_comma]
    assert column(cell, "0.5") == [as_point, 0.5]
    assert column(cell, "0,5") == [as_comma, 0.5]


def test_other_columns_and_the_separator_settle_the_decimal_mark(read):
    assert read("a;b\n1.234;2,5\n")["a"].tolist() == [1234]
    assert read('a,b\n"1,234",2.5\n')["a"].tolist() == [1234]
    assert read("a,b\n1.234,x\n")["a"].tolist() == [1.234]
    assert read('a,b\n1.234,"2,5"\n')["a"].tolist() == [1234]


@pytest.mark.parametrize("cells", [("1.5", "2.5", "3,5"), ("1.5", "2.5", "about 3"), (*range(30), "about 3")])
def test_a_garbled_number_is_a_message_until_the_type_is_given(column, cells):
    with pytest.raises(InputError, match=f'line {len(cells) + 1}: "{cells[-1]}" in column "x".*`types'):
        column(*cells)
    assert column(*cells, types={"X": "number"})[-2:] == [float(cells[-2]), None]
    assert column(*cells, types={"x": "text"})[-1] == cells[-1]


def test_markers_words_and_infinity_among_numbers_are_missing_and_counted(write):
    cells = [
        "n/a",
        "#DIV/0!",
        " ",
        ".",
        ".A",
        "NULL",
        "NaN",
        "",
        "inf",
        "-999",
        "Ann Lee",
        "1.5",
        "2.5",
        "3.5",
    ]
    path = write("n,x\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    reading = read_source(Source(path=str(path), missing=[-999]))
    assert reading.frame["x"].dropna().tolist() == [1.5, 2.5, 3.5]
    assert reading.summary.iloc[1].tolist() == [
        *("x", "number", "", 11, 10),
        "1 listed under `missing`; 1 not a number; 7 marked as missing; 1 infinite",
    ]
    assert reading.set_aside.values.tolist() == [["data.csv", 12, "x", "Ann Lee", "not a number"]]
    assert "Ann" not in str(reading.notices)


def test_a_column_that_is_nearly_all_markers_is_still_numbers(column):
    assert column(*["."] * 700, "1,5", *["."] * 700)[699:702] == [None, 1.5, None]
    assert column(".", "NaN") == [None, None]


@pytest.mark.parametrize(
    "cells",
    [
        ("NA", "EU"),
        ("NA", "NA"),
        ("None", "Paid", "null"),
        ("007", "7"),
        ("12345678901234567890", "12345678901234567891"),
        ("9007199254740993", "1"),
        ("1", "2", "3", "A3"),
        ("1", "2", "3", "other"),
        ("1", "2", "3", "10+"),
        ("$200 to $700", "$700 to $900"),
        ("true", "false", "true", "perhaps"),
        ("0x1F", "0x20"),
        ("10:30", "11:00"),
        (*map(str, range(2000)), "late"),
    ],
    ids=lambda cells: cells[-1],
)
def test_codes_and_words_stay_as_given(column, cells):
    assert column(*cells) == list(cells)


def test_a_few_values_that_make_a_column_text_are_pointed_out(write):
    reading = read_source(Source(path=str(write("n,x\n1,5\n2,6\n3,7\n4,A3\n"))))
    assert '"x" is read as text because of 1 of its values' in reading.notices[0]


def test_one_value_in_several_forms(column):
    assert column("1", "1.0", " 1") == [1, 1, 1]
    assert column("1", "1.0", " YES", types={"x": "text"}) == ["1", "1", "YES"]
    assert column("TRUE", "false", "") == [1, 0, None]
    assert column("Zo\u00eb", "Zoe\u0308") == ["Zo\u00eb"] * 2


def test_ids_are_text_as_given(write):
    source = TableSource(path=str(write("ID ,x\n007,1\n7,2\n12.0,3\nNA,4\n,5\n")), id="id")
    assert read_source(source).frame["ID"].fillna("-").tolist() == ["007", "7", "12", "NA", "-"]


def test_ids_that_a_spreadsheet_rounded_are_refused(read):
    with pytest.raises(InputError, match=r"line 3: the id 1.23457E\+19 .* lost digits"):
        read("id,x\n5,1\n1.23457E+19,2\n", id="id")


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "31.01.2024", "31. 1. 2024", "1/31/2024", "1/31/24"),
        *(
            "31JAN2024",
            "31JAN24",
            "31-Jan-24",
            "31 January 2024",
            "Jan 31, 2024",
            "Wednesday, January 31st, 2024",
        ),
    ],
)
def test_spellings_of_a_date(column, cell):
    assert column(cell, "", "n/a") == [pd.Timestamp(2024, 1, 31), None, None]


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "2024-01-31 14:05",
            "2024-01-31T14:05:00Z",
            "2024-01-31T15:05:00+01:00",
            "2024-01-31 08:35:00 -0530",
        ),
        *("31JAN2024:14:05:00", "1/31/2024 2:05 PM", "31.01.2024, 14:05:00", "2024-01-31 14:05:00.0000000"),
    ],
)
def test_spellings_of_a_moment(column, cell):
    assert column(cell) == [pd.Timestamp(2024, 1, 31, 14, 5)]


def test_mixed_offsets_midnight_and_far_dates(column):
    cells = ["2024-03-31T01:30+01:00", "2024-03-31T03:00+02:00", "2024-03-31 01:15", "3/31/2024 12:30 AM"]
    assert [moment.strftime("%H:%M") for moment in column(*cells)] == ["00:30", "01:00", "01:15", "00:30"]
    assert [day.year for day in column("31DEC9999", "21APR1723", "01JAN45", "01JAN39")] == [
        9999,
        1723,
        1945,
        2039,
    ]


def test_day_and_month_are_not_guessed(column, read):
    with pytest.raises(InputError, match=r'line 3: "01/02/2024" in column "x".*`date_order`'):
        column("05/05/2024", "01/02/2024", "02/01/2024")
    with pytest.raises(InputError, match="`date_order`"):
        column("24-01-31")
    assert column("01/02/2024", date_order="dmy")[0].month == 2
    assert column("01/02/2024", date_order="mdy")[0].month == 1
    assert column("24-01-31", date_order="ymd")[0].year == 2024
    assert column("01/02/2024", "13/02/2024")[0].month == 2
    assert column("05/05/2024")[0].month == 5
    assert read("a,b\n01/02/2024,13/02/2024\n")["a"][0].month == 2


@pytest.mark.parametrize("cell", ["31/02/2024", "01/31/2024", "31/01/2024 25:00", "45322"])
def test_a_date_unlike_the_others_is_a_message(column, cell):
    with pytest.raises(InputError, match=f'line 4: "{cell}" in column "x" is not a date'):
        column("30/01/2024", "31/01/2024", cell)


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        *[
            (cell, pd.Timestamp(2024, 3, 1))
            for cell in ("202403", "20240301", "2024-03", "MAR2024", "03/2024")
        ],
        ("20240301140500", pd.Timestamp(2024, 3, 1, 14, 5)),
        ("17", 17),
        ("0.5", 0.5),
    ],
)
def test_a_time_column_holds_dates_or_positions(write, cell, time):
    source = EventsSource(path=str(write(f"id,t,e\n1,{cell},5\n")), id="id", time="t", event="e")
    assert read_source(source).frame.iloc[0].tolist() == ["1", time, "5"]


def test_a_time_column_of_words_is_a_message(write):
    source = EventsSource(path=str(write("id,t,e\n1,soon,a\n")), id="id", time="t", event="e")
    with pytest.raises(InputError, match='line 2: "soon" in column "t" is not a date'):
        read_source(source)


@pytest.mark.parametrize(
    ("kind", "cell"),
    [("sas_date", 23406), ("sas_datetime", 2022278400), ("excel_date", 45322), ("unix_time", 1706659200)],
)
def test_dates_exported_as_counts(column, kind, cell):
    assert column(cell, "2024-01-31", ".", types={"x": kind}) == [pd.Timestamp(2024, 1, 31)] * 2 + [None]
