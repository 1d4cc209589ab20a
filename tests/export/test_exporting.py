import csv
import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from semma import InputError
from semma.io.write import write_csv, write_list
from semma.scoring.lists import sort_by_rank

pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells")

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1+1", "\t=1+1"]
AS_GIVEN = ["007", "-12", "+48123456789", "-1.5e3", "12345678901234567891", "NA", "-", "<b>x</b> & Łódź"]
AS_GIVEN += ['a,"b"\nc', "_x0041_", " spaced "]


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def sheet_of(path):
    with CalamineWorkbook.from_path(path) as book:
        return book.get_sheet_by_index(0).to_python()


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_csv_defuses_formulas_and_leaves_all_else_as_given(tmp_path, dtype):
    write_csv(pd.DataFrame({"=id": pd.Series([*FORMULAS, *AS_GIVEN, None], dtype=dtype)}), tmp_path / "a.csv")
    expected = ["'=id", *(f"'{text}" for text in FORMULAS), *AS_GIVEN, ""]
    assert rows_of(tmp_path / "a.csv") == [[text] for text in expected]


def test_csv_tells_excel_of_letters_beyond_ascii(tmp_path):
    for city, start in [("Łódź", b"\xef\xbb\xbfcity"), ("Leeds", b"city")]:
        write_csv(pd.DataFrame({"city": [city]}), tmp_path / "a.csv")
        assert (tmp_path / "a.csv").read_bytes().startswith(start)


def test_csv_of_every_kind_of_column(tmp_path):
    columns = {
        "amount": [-0.5, np.nan],
        "account": [12345678901234.0, 2],
        "count": pd.array([-3, None], dtype="Int64"),
        "alert": pd.array([True, None], dtype="boolean"),
        "day": pd.to_datetime(["2026-01-31", None]),
        "time": pd.to_datetime(["2026-01-31 08:30", "2026-02-01 00:00"]),
        "mixed": [1.5, "=x"],
        "none": [None, None],
        7: np.float32([0.1, np.inf]),
    }
    write_csv(pd.DataFrame(columns, index=[5, 5]), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines() == [
        "amount,account,count,alert,day,time,mixed,none,7",
        "-0.5,12345678901234,-3,True,2026-01-31,2026-01-31 08:30:00,1.5,,0.1",
        ",2,,,,2026-02-01 00:00:00,'=x,,inf",
    ]


@given(st.lists(st.tuples(st.floats(allow_nan=False), st.text().map("a{}".format)), max_size=20))
def test_numbers_and_text_read_back_exactly(tmp_path, rows):
    write_csv(pd.DataFrame(rows, columns=["number", "text"]), tmp_path / "a.csv")
    assert [(float(number), text) for number, text in rows_of(tmp_path / "a.csv")[1:]] == rows


@pytest.mark.parametrize("rows", [0, 50_003])
def test_every_row_arrives_in_every_format(tmp_path, rows):
    frame = pd.DataFrame({"id": np.arange(rows).astype(str), "prediction": np.linspace(1, 0, rows)})
    for ending in ("CSV", "parquet", "xlsx"):
        write_list(frame, tmp_path / "new folder" / f"list.{ending}")
    ids = frame["id"].tolist()
    assert [row[0] for row in rows_of(tmp_path / "new folder" / "list.CSV")] == ["id", *ids]
    assert [row[0] for row in sheet_of(tmp_path / "new folder" / "list.xlsx")] == ["id", *ids]
    assert pd.read_parquet(tmp_path / "new folder" / "list.parquet")["id"].tolist() == ids


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = [*FORMULAS, *AS_GIVEN, "https://example.com", "<r>x</r>", "a\r\nb"]
    write_list(pd.DataFrame({"=id": [*texts, "bell\a"]}), tmp_path / "a.xlsx")
    assert [row[0] for row in sheet_of(tmp_path / "a.xlsx")] == ["=id", *texts, "bell\a"]
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]} == {"s"}


def test_the_workbook_is_ranked_and_formatted(tmp_path):
    columns = {
        "id": ["control", "small", "large", "unknown"],
        "prediction": [0.9, 0.8, 0.25, 0.99],
        "exposure": [9000, 10, 1234.5, np.nan],
        "action": ["none", "text", "call", "none"],
        "alert": [False, False, True, False],
        "as_of": pd.Timestamp("2026-01-31"),
        "born": pd.to_datetime(["1850-01-01"] * 4),
        "card": 1234567890123456789,
        "ratio": [1, 1, np.inf, 1],
    }
    frame = pd.DataFrame(columns)
    write_list(frame.assign(rank=sort_by_rank(frame).argsort() + 1), tmp_path / "a.xlsx", "rank")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert [cell.value for cell in sheet["B"]] == ["id", "large", "small", "control", "unknown"]
    top = [
        1,
        "large",
        0.25,
        1234.5,
        "call",
        True,
        datetime(2026, 1, 31),
        "1850-01-01",
        "1234567890123456789",
        None,
    ]
    assert [cell.value for cell in sheet[2]] == top
    assert [sheet[f"{column}2"].number_format for column in "BCDG"] == ["@", "0.0%", "#,##0.00", "yyyy-mm-dd"]
    assert (sheet["D5"].value, sheet["E5"].value) == (None, "none")
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("C2", "A1:J5")


@pytest.mark.parametrize(
    ("name", "frame", "message"),
    [
        ("list.xlsx", pd.DataFrame(index=range(1_048_576)), "1,048,576 rows"),
        ("list.xlsx", pd.DataFrame({"note": ["x" * 40_000]}), '"note" holds a text'),
        ("list.xls", pd.DataFrame({"id": [1]}), ".csv, .parquet or .xlsx"),
    ],
)
def test_a_refusal_leaves_the_earlier_list(tmp_path, name, frame, message):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(InputError, match=message):
        write_list(frame, tmp_path / name)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_folder_or_a_file_in_the_way_gets_a_message(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a folder"):
        write_list(pd.DataFrame({"id": [1]}), tmp_path)
    with pytest.raises(InputError, match="cannot be written"):
        write_list(pd.DataFrame({"id": [1]}), tmp_path / "file" / "list.csv")


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on file size")
def test_a_write_that_fails_halfway_leaves_the_earlier_list(tmp_path):
    files = [tmp_path / f"list.{ending}" for ending in ("csv", "parquet", "xlsx")]
    for file in files:
        file.write_text("earlier")
    script = """
import resource, sys, numpy, pandas
from semma.io.write import write_list
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
for file in sys.argv[1:]:
    try:
        write_list(pandas.DataFrame({"prediction": numpy.random.default_rng(0).random(20_000)}), file)
    except OSError:
        print("failed")
"""
    done = subprocess.run([sys.executable, "-B", "-c", script, *files], capture_output=True, text=True)
    assert done.stdout.split() == ["failed"] * 3
    assert list(map(Path.read_text, tmp_path.iterdir())) == ["earlier"] * 3


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions and links")
def test_a_private_list_stays_private_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "real.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("real.csv")
    write_list(pd.DataFrame({"id": [1]}), tmp_path / "link.csv")
    assert (tmp_path / "real.csv").read_text() == "id\n1\n"
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600
