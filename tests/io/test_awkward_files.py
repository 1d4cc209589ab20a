"""Files that users of other tools have reported, and corners of the formats' own documentation."""

import gc
import threading
import zipfile
from datetime import date, datetime
from decimal import Decimal
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pyreadstat
import pytest

from semma import InputError, read_table
from semma.io import csv, excel, sas
from semma.io.chunks import cell_text
from semma.io.read import read_batches, read_source
from semma.study.sources import Source


@pytest.fixture
def xport(tmp_path):
    """The bytes of a transport file with one column, `x`."""

    def xport(values, shown_as=None):
        formats = {"x": shown_as} if shown_as else None
        pyreadstat.write_xport(pd.DataFrame({"x": values}), tmp_path / "made.xpt", variable_format=formats)
        return (tmp_path / "made.xpt").read_bytes()

    return xport


@pytest.mark.parametrize(
    ("shown_as", "number", "moment"),
    [
        ("DATE9.", 2936547, datetime(9999, 12, 31)),
        ("DATE9.", 745154, datetime(4000, 3, 1)),
        ("DATE9.", 745153, datetime(4000, 2, 28)),
        ("DATETIME20.", 253717747199, datetime(9999, 12, 31, 23, 59, 59)),
        *((name, 1468540800, datetime(2006, 7, 15)) for name in ("E8601LX35.", "DEUDFDT20.", "NLDATMW.")),
        *((name, 16997, datetime(2006, 7, 15)) for name in ("POLDFDD10.", "MINGUO10.", "NENGO.", "JULDAY3.")),
    ],
)
def test_sas_dates(write, xport, shown_as, number, moment):
    assert read_table(write(xport([float(number)], shown_as), "a.xpt"))["x"].tolist() == [moment]


def test_a_letter_cut_at_the_columns_end_spoils_no_other_text(write, xport):
    data = xport(["Bielsko-Bia#", "Łódź", "caf%"])
    assert read_table(write(data.replace(b"#", b"\xc5"), "a.xpt"))["x"][:2].tolist() == [
        "Bielsko-Bia",
        "Łódź",
    ]
    with pytest.raises(InputError, match="`encoding`"):
        read_table(write(data.replace(b"caf%", b"caf\xe9"), "a.xpt"))


@pytest.mark.parametrize(("encoding", "words"), [("latin-1", ["café", "Øre"]), ("cp1258", ["Đông", "Hà An"])])
def test_sas_text_in_other_encodings(write, xport, encoding, words):
    data = xport([f"word{number}" for number in range(2)])
    for number, word in enumerate(words):
        data = data.replace(b"word%d" % number, word.encode(encoding).ljust(5))
    assert read_table(write(data, "a.xpt"), encoding=encoding)["x"].tolist() == words


@pytest.mark.parametrize(
    ("declared", "used"), [("UTF-8", "utf-8"), ("WINDOWS-1251", "cp1251"), ("WINDOWS-1252", "cp1250")]
)
def test_a_declared_encoding_beats_the_setting_unless_it_is_the_default(
    monkeypatch, tmp_path, declared, used
):
    about = SimpleNamespace(file_encoding=declared)
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", lambda *_, **__: ({}, about))  # none can be written
    encoding, (notice,) = sas._encoding(tmp_path / "a.sas7bdat", "cp1250")
    assert encoding == used
    assert f"read as {used}" in notice


def test_a_transport_file_with_two_members_or_cut_short(write, xport):
    data = xport(["x" * 30] * 20)
    with pytest.raises(InputError, match="several data sets"):
        read_table(write(data + data[240:], "a.xpt"))
    for lost in (7, 160):
        with pytest.raises(InputError, match="cut short"):
            read_table(write(data[:-lost], "a.xpt"))


def sheet_with(tmp_path, rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    return tmp_path / "a.xlsx"


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    rows = [["Arrears"], ["region", "id", "x"], ["north", "A", 1], [None, "B", 2], [None, "C", 3]]
    regions = read_table(sheet_with(tmp_path, rows, "A1:C1", "A3:A4"))["region"]
    assert regions.fillna("-").tolist() == ["north", "north", "-"]


def test_notes_as_wide_as_the_table(tmp_path):
    notes = [["Arrears list"], ["Branch", "North", None, "Draft"], ["Internal", "use", None, "only"]]
    table = [["id", "plan", "age", "due"], *([f"C{n}", "basic", n, date(2024, 1, 1)] for n in range(30))]
    assert read_table(sheet_with(tmp_path, notes + table)).shape == (30, 4)
    with pytest.raises(InputError, match="`header`"):
        read_table(sheet_with(tmp_path, notes[1:2] + table))


def test_a_last_column_with_no_name(read):
    text = "day,amount,\n1,2.5,\n2,3.5,CR\n"
    assert read(text)["column 3"].tolist()[1:] == ["CR"]
    with pytest.raises(InputError, match="line 3 has 4 fields"):
        read(text.replace("3.5,CR", "3,5,"))


def test_a_file_with_no_header(read, tmp_path):
    text = "DEBIT,2011/12/13,SHOP 13,($13.00)\nDEBIT,2011/12/14,SHOP 14,($14.00)\n"
    names = ["kind", "day", "shop", "amount"]
    with pytest.raises(InputError, match=r"line 1.*`names`"):
        read(text)
    assert read(text, names=names)["amount"].tolist() == [-13, -14]
    assert read("a,b,c,d\n" + text, names=names, header=1)["amount"].tolist() == [-13, -14]
    assert read_table(sheet_with(tmp_path, [[1, 2], [3, 4]]), names=["a", "b"])["a"].tolist() == [1, 3]
    with pytest.raises(InputError, match="line 1 has 4 fields, but `names` has 3"):
        read(text, names=names[:3])
    assert list(read("id,2024-01-31\nA,5\n")) == ["id", "2024-01-31"]


def test_dates_with_a_closing_point(column):
    assert column("2024.01.02.", "31. 1. 2024.") == [datetime(2024, 1, 2), datetime(2024, 1, 31)]


def test_a_missing_code_is_a_number_however_it_is_written(column):
    assert column("1200.50", "-999.00", "-999", missing=[-999]) == [1200.5, None, None]
    assert column("12,00", "-999,00", missing=[-999]) == [12, None]
    assert column(*map(cell_text, [Decimal("1.234"), Decimal("-999.000")]), missing=[-999]) == [1.234, None]


def test_a_decimal_id(read, tmp_path):
    long = "12345678901234567891"
    pd.DataFrame({"id": [Decimal("12.00"), Decimal(f"{long}.00")]}).to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet", id="id")["id"].tolist() == ["12", long]
    assert read("id,x\n12.00,1\n", id="id")["id"].tolist() == ["12"]


@pytest.mark.parametrize("zone", ["Europe/Warsaw", "Europe/London", "America/New_York"])
@pytest.mark.parametrize("start", ["2025-01-01", "2025-01-31 23:59:59"])
def test_month_labels_with_an_offset_name_their_own_month(tmp_path, zone, start):
    months = pd.date_range(start, periods=12, freq="MS" if len(start) == 10 else "ME")
    frame = pd.DataFrame({"month": months.tz_localize(zone), "x": 1})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    for name in ("a.csv", "a.parquet"):
        assert read_table(tmp_path / name)["month"].tolist() == months.tolist()


def test_midnight_among_other_times_moves_to_utc_with_them(column):
    assert [at.hour for at in column("2025-07-01 00:00+02:00", "2025-07-01 01:00+02:00")] == [22, 23]


@pytest.mark.parametrize(
    ("cells", "first"),
    [(["930101", "980731"], (1993, 1, 1)), (["50131"], (2005, 1, 31)), (["201203", "201301"], (2012, 3, 1))],
)
def test_six_digit_dates(column, cells, first):
    assert column(*cells, date_order="ymd", types={"x": "date"})[0] == datetime(*first)


def test_a_delta_table_is_refused(write, tmp_path):
    write("{}", "bills/_delta_log/0.json")
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "bills" / "part-0.parquet")
    for path in ("bills", "bills/*.parquet"):
        with pytest.raises(InputError, match="Delta table"):
            read_table(tmp_path / path)


def test_a_message_names_what_a_file_really_is(write, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="web page"):
        read_table(write("<html><table></table></html>", "a.xls"))
    with pytest.raises(InputError, match=r"rename it to \.csv"):
        read_table(write("a\tb\n1\t2\n", "a.xls"))

    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "a,b\n1,2\n")
        archive.filelist[0].compress_type = 9
    with pytest.raises(InputError, match="Deflate64"):
        read_table(tmp_path / "a.zip")

    def panic(_):
        raise BaseException("index out of bounds")

    monkeypatch.setattr(excel, "CalamineWorkbook", SimpleNamespace(from_filelike=panic))
    with pytest.raises(InputError, match="index out of bounds"):
        read_table(sheet_with(tmp_path, [[1]]))


def test_a_read_that_stops_early_waits_for_no_thread(write, monkeypatch):
    """A join from the garbage collector can deadlock."""
    joins = []
    monkeypatch.setattr(csv, "BLOCK", 100)
    batches = read_batches(Source(path=str(write("a,b\n" + "1,2\n" * 500))), 1)
    next(batches)
    monkeypatch.setattr(threading.Thread, "join", lambda *arguments: joins.append(arguments))
    del batches
    gc.collect()
    assert not joins


def test_an_open_end_is_a_date_to_whoever_reads_the_table_whole(write):
    source = Source(path=str(write("id,until\n1,9999-12-31\n")))
    assert read_source(source).frame["until"].tolist() == [datetime(9999, 12, 31)]
