"""Parquet, Excel and SAS files, and several files as one source."""

from datetime import date, datetime, time
from decimal import Decimal
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from semma import InputError, read_table
from semma.io import sas
from semma.io.read import read_source
from semma.study.sources import Source, TableSource

ROWS = [
    ["id", "code", "amount", "day", "late"],
    [12, "004000", 1.234, date(2024, 1, 2), True],
    [13, "NA", 0.0, None, False],
]
CSV = "id,code,amount,day,late\n12,004000,1.234,2024-01-02,TRUE\n13,NA,0,,FALSE\n"


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("id", [None, "ID"])
def test_every_format_gives_the_same_table(tmp_path, read, id):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0], index=[5, 3])
    frame.to_parquet(tmp_path / "a.parquet")
    workbook(tmp_path / "a.XLSX", Data=ROWS)
    frame = frame.assign(day=[23377, None], late=[1, 0])
    for version in (5, 8):
        path = tmp_path / f"v{version}.xpt"
        pyreadstat.write_xport(
            frame, path, file_format_version=version, variable_format={"day": "DDMMYYP10."}
        )
    for name in ("a.parquet", "a.XLSX", "v5.xpt", "v8.xpt"):
        assert_frame_equal(read_table(tmp_path / name, id=id), read(CSV, id=id))


def test_parquet_types(tmp_path):
    columns = {
        "id": pa.array([Decimal(12345678901234567891)], pa.decimal128(20, 0)),
        "long": [2**53 + 1],
        "amount": [Decimal("1.100")],
        "count": [Decimal(3)],
        "code": pa.array(["10"]).dictionary_encode(),
        "at": pa.array([pd.Timestamp("2024-01-01 01:00", tz="Europe/Warsaw")]),
        "clock": [time(9, 30)],
        "tags": [["a"]],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").iloc[0].tolist() == [
        *("12345678901234567891", "9007199254740993", 1.1, 3, "10", datetime(2024, 1, 1), "09:30:00", "['a']")
    ]


def test_a_partitioned_folder(tmp_path):
    frame = pd.DataFrame({"id": [1, 2, 3], "region": ["EU", "EU", "N/A"]})
    folder = tmp_path / "year=2024 [old]" / "bills"
    frame.to_parquet(folder, partition_cols=["region"])
    (folder / "_SUCCESS").touch()
    assert_frame_equal(read_table(folder), frame)
    assert_frame_equal(read_table(folder / "*" / "*.parquet"), frame)


def test_a_glob_of_monthly_files(write, tmp_path):
    write("id,x\n1,2.5\n", "m1.csv")
    write("X;ID\n3.5;007\n", "m2.csv")
    assert read_table(tmp_path / "m*.csv").to_dict("list") == {"id": ["1", "007"], "x": [2.5, 3.5]}
    write("id\n5\n", "m3.csv")
    with pytest.raises(InputError, match=r'm3.csv, unlike m1.csv, has no column "x"'):
        read_table(tmp_path / "m*.csv")


def test_choosing_a_sheet(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Data=ROWS)
    assert len(read_table(path)) == 2
    path = workbook(tmp_path / "b.xlsx", January=ROWS, February=ROWS[:2])
    with pytest.raises(InputError, match=r"`sheet`.*January.*February"):
        read_table(path)
    with pytest.raises(InputError, match='no sheet "March"'):
        read_table(path, sheet="March")
    assert len(read_table(path, sheet="february")) == len(read_table(path, sheet=3)) == 1


def test_an_untidy_sheet(tmp_path):
    rows = [
        [],
        ["Arrears"],
        [],
        ["id", None, "x"],
        [1, None, 1.5],
        [],
        [2, None, "#DIV/0!"],
        [3, None, "2.5"],
    ]
    path = workbook(tmp_path / "a.xlsx", Data=[[None, *row] for row in [*rows, ["Total", None, 4]]])
    reading = read_source(Source(path=str(path)))
    assert reading.frame.fillna(0).to_dict("list") == {"id": [1, 2, 3], "x": [1.5, 0, 2.5]}
    assert reading.set_aside["row"].tolist() == [2, 9]


def test_formatting_far_beyond_the_table_does_not_count_as_size(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx", Data=ROWS))
    book["Data"]["XFD1048576"].number_format = "0.00"
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").shape == (2, 5)


def test_a_late_text_cell_is_kept(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["code", "x"], *([n % 50, 1] for n in range(1200)), ["A7", 1]])
    assert read_table(path)["code"].tolist()[-2:] == ["49", "A7"]


def test_long_ids_stored_as_numbers_are_refused(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["id", "x"], [1234567890123450, 1]])
    pyreadstat.write_xport(pd.DataFrame({"id": [1.2345678901234567e19]}), tmp_path / "a.xpt")
    for file in (path, tmp_path / "a.xpt"):
        with pytest.raises(InputError, match="lost digits"):
            read_table(file, id="id")


def test_sas_labels_and_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(sas, "CHUNK_VALUES", 1)
    frame = pd.DataFrame({"ID": [1.0, 2, 3, 4], "BAL": [0, 1.5, None, 2]})
    pyreadstat.write_xport(frame, tmp_path / "a.xpt", column_labels={"BAL": "Balance due"})
    reading = read_source(TableSource(path=str(tmp_path / "a.xpt"), id="id"))
    assert_frame_equal(reading.frame, frame.assign(ID=list("1234")))
    assert reading.labels == {"BAL": "Balance due"}
    assert reading.summary["label"].tolist() == ["", "Balance due"]


def test_an_amount_stays_one_in_rows_that_a_catalogue_names(write, tmp_path, monkeypatch):
    formats = SimpleNamespace(value_labels={"OWED": {0.0: "nothing"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: ({}, formats))  # none can be written

    def reading(balances, types=None):
        frame = pd.DataFrame({"BAL": balances})
        pyreadstat.write_xport(frame, tmp_path / "a.xpt", variable_format={"BAL": "OWED8."})
        source = Source(path=str(tmp_path / "a.xpt"), catalog=str(write("", "formats.sas7bcat")))
        return read_source(source, types=types)

    assert reading([0.0]).frame["BAL"].tolist() == ["nothing"]
    assert reading([0.0], reading([0, 1.5, 2.5, 7]).types).frame["BAL"].tolist() == [0]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("sample.sas7bdat", "sample.csv"),
        ("sample.xpt", "sample.csv"),
        ("sample_bincompressed.sas7bdat", "sample.csv"),
        ("dates.sas7bdat", "dates.csv"),
        ("missing_test.sas7bdat", "missing_unformatted.csv"),
    ],
)
def test_public_sas_files(public_data, file, expected):
    frame = read_table(public_data / "sas" / file).rename(columns=str.lower)
    expected = pd.read_csv(public_data / "sas" / expected)
    for name in {"date", "mydate", "dtime"} & set(expected):
        expected[name] = expected[name].fillna("NaT").to_numpy(str).astype("datetime64[us]")
    for name in {"time", "mytime"} & set(expected):
        expected[name], frame[name] = pd.to_timedelta(expected[name]), pd.to_timedelta(frame[name])
    assert_frame_equal(frame, expected, check_dtype=False, check_exact=True)


def test_public_xport_8(public_data):
    frame = read_table(public_data / "sas" / "dates_xpt_v8.xpt")
    assert frame["dt"].tolist() == pd.to_datetime(frame["string_dt"]).tolist()
    assert frame["dates"].tolist() == pd.to_datetime(frame["string_dates"]).tolist()
    assert frame["times"].tolist() == frame["string_times"].tolist()


def test_public_format_catalogue(public_data):
    folder = public_data / "sas"
    frame = read_table(folder / "test_data_linux.sas7bdat", catalog=folder / "test_formats_linux.sas7bcat")
    assert_frame_equal(frame, pd.read_csv(folder / "sas_formatted.csv"))


def test_public_hmeq_is_the_same_from_sas_and_csv(public_data):
    tables = [read_table(public_data / "tables" / name) for name in ("hmeq.sas7bdat", "hmeq.csv.gz")]
    assert_frame_equal(*(table.sort_values(list(table), ignore_index=True) for table in tables))
