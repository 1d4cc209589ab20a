"""Text files as people save them."""

import bz2
import gzip
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from semma import InputError, read_table
from semma.io.names import find_column
from semma.io.read import read_source
from semma.study.sources import Source

CLEAN = "id,plan,balance\n1,Gold plus,10.5\n2,Basic,20\n3,Basic,30.25\n"
SEMICOLONS = CLEAN.replace(",", ";")
TABLE = pd.DataFrame({"id": [1, 2, 3], "plan": ["Gold plus", "Basic", "Basic"], "balance": [10.5, 20, 30.25]})
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())

SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "semicolons and decimal commas": SEMICOLONS.replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "bom": "\ufeff" + QUOTED,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "quoted": QUOTED,
    "spaces after separators": CLEAN.replace(",", ", "),
    "spaces before quotes": QUOTED.replace(",", ", ").replace("\n", " \n"),
    "spaces in the header": CLEAN.replace("balance", " balance\xa0"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "lines of spaces": CLEAN.replace("\n", "\n  \n"),
    "bare separators": ";;\n" + SEMICOLONS.replace("\n2", "\n;;\n;;;\n2") + ";;\n",
    "trailing empty column": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "leading empty column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Arrears, January 2024\n\n" + SEMICOLONS,
    "padded title": "Arrears,,\n,,\n" + CLEAN,
    "facts above the header": "Exported:,2024-01-31\nBy,billing\n\n" + CLEAN,
    "totals": CLEAN + "Total,,60.75\n",
    "totals and a note": CLEAN + "\nGrand total:,,60.75\n\n(3 rows affected)\n",
    "totals with no label": CLEAN + ",,60.75\n",
    "totals with another label": CLEAN + "Total owed,,60.75\n",
    "title with a comma": "Arrears, final\nSource,Billing,\n" + CLEAN,
    "ruled header": CLEAN.replace("\n", "\n--,----,-------\n", 1),
    "files joined end to end": CLEAN.replace("\n2", "\nid,plan,balance\n2"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_the_same_table_as_the_clean_file(read, text):
    assert_frame_equal(read(text), TABLE)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("DATA.CSV", bytes),
        ("data.txt", bytes),
        ("data.csv.gz", gzip.compress),
        ("DATA.CSV.GZ", gzip.compress),
        ("data.tsv.bz2", bz2.compress),
        ("data.csv.xz", lzma.compress),
        ("data.csv.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_names_and_compression(write, name, pack):
    assert_frame_equal(read_table(write(pack(CLEAN.encode()), name)), TABLE)


def test_a_zip_must_hold_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("data.csv", CLEAN)
        archive.writestr("__MACOSX/._data.csv", "litter")
    assert_frame_equal(read_table(tmp_path / "data.zip"), TABLE)
    with zipfile.ZipFile(tmp_path / "data.zip", "a") as archive:
        archive.writestr("more.csv", CLEAN)
    with pytest.raises(InputError, match="one file"):
        read_table(tmp_path / "data.zip")


def test_rows_set_aside_are_accounted_for(write):
    text = "Arrears of Ann Lee\nid,a,b\n,EUR,days\n1,2,3\n2,4,5\nTotal,6,8\n"
    reading = read_source(Source(path=str(write(text))))
    assert reading.frame["a"].tolist() == [2, 4]
    assert reading.set_aside[["row", "reason"]].values.tolist() == [
        [1, "above the header"],
        [3, "units below the header"],
        [6, "a totals row"],
    ]
    assert len(reading.notices) == 3
    assert "Ann" not in str(reading.notices) + reading.summary.to_csv()


@pytest.mark.parametrize(
    "text",
    [
        "name,plan,x\nShell,Gold,1\nTotal,Basic,2\n",
        "name,x\nA,1\nB,2\nC,4\nTotal Energy,9\n",
        "plan,x\nTotal,1\nBasic,5\nTotal,2\n",
        "id,x\n1,5\n2,6\n3,1\n,9\n",
    ],
)
def test_a_last_row_that_only_resembles_totals_stays(read, text):
    assert len(read(text)) == text.count("\n") - 1


def test_header_and_footer_settings(read):
    text = "a,b,c\n" + CLEAN + "Checked,by,Ann\nend\n"
    assert_frame_equal(read(text, header=2, footer=2), TABLE)
    assert read(CLEAN + "Total,,60.75\n", footer=0)["id"].tolist() == ["1", "2", "3", "Total"]


def test_quoted_separators_quotes_and_line_breaks(read):
    frame = read('id,"note\n(free)"\n1,"a, b"\n2,"say ""hi"""\n3,"two\nlines"\n4,5" pipe\n')
    assert frame["note (free)"].tolist() == ["a, b", 'say "hi"', "two\nlines", '5" pipe']


def test_headers_with_gaps_or_years_are_headers(read):
    assert list(read(",,a,b\n0,1,2,3\n1,2,3,4\n")) == ["column 1", "column 2", "a", "b"]
    assert list(read(",a\nx,y\nz,w\n")) == ["column 1", "a"]
    assert list(read("Bills\nid,2023,2024\n1,2,3\n")) == ["id", "2023", "2024"]
    assert read("name\nAnn Lee\nBo\n")["name"].tolist() == ["Ann Lee", "Bo"]


MESSAGES = {
    "too many fields": (
        CLEAN + "4,Gold,1,5\n5,Gold,2\n",
        "line 5 has 4 fields, but the header on line 1 has 3",
    ),
    "too many in the first row": ("a,b\nw,x,y,z\nw,x\n", "line 2 has 4 fields"),
    "too many in every row": ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 fields"),
    "too many after a line break": ('a,b\n1,"x\ny"\n\n2,x,y\n', "line 5 has 3 fields"),
    "too few fields": (CLEAN.replace("2,Basic,20", "2,20"), "line 3 has 2 fields"),
    "cut short": (CLEAN + "4,Go", "line 5 has 2 fields.*`footer`"),
    "open quote": ('a,b\n1,"x\n2,y\n3,z\n', "line 2: a quotation mark"),
    "two stray quotes": ('a,b,c\n1,"x,2\n2,"y,3\n', "line 2: a quotation mark"),
    "repeated name": ("Title\nid,a,a \n1,2,3\n", 'line 2: 2 columns are called "a"'),
    "empty": ("", "empty: line 1"),
    "only blank lines": ("\n \n", "empty: line 1"),
    "header alone": ("id,a\n", "header on line 1, but no rows"),
    "no header": ("1,2.5\n2,3.5\n", "line 1.*`header`"),
    "two separators": ("a,b;c\n1,2;3\n", "`separator`"),
    "commas in every name and number": ("a, PLN;b, PLN\n1,5;2,5\n", "`separator`"),
}


@pytest.mark.parametrize(("text", "message"), MESSAGES.values(), ids=MESSAGES)
def test_a_message_names_the_place(read, text, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read(text)


def test_the_separator_setting(read):
    assert list(read("a,b;c\nx,y;3\n", separator=";")) == ["a,b", "c"]
    assert list(read("a,b\tc\nx,y\t3\n", separator="tab")) == ["a,b", "c"]


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16", "utf-16-le"])
def test_other_encodings_need_their_setting(read, encoding):
    data = "id;city\n1;Łódź\n".encode(encoding)
    with pytest.raises(InputError, match="`encoding`"):
        read(data)
    assert read(data, encoding=encoding)["city"].tolist() == ["Łódź"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.csv.gz", "cannot be unpacked"),
        ("a.csv.zst", "cannot be read"),
        ("a.zip", "cannot be unpacked"),
        ("a.parquet", "as Parquet"),
        ("a.xlsx", "as a workbook"),
        ("a.sas7bdat", "as a SAS file"),
        ("a.xpt", "as a SAS file"),
        ("a.json", "not a kind of file"),
    ],
)
def test_a_damaged_or_foreign_file(write, name, message):
    with pytest.raises(InputError, match=message):
        read_table(write(gzip.compress(CLEAN.encode())[:-12], name))


def test_misspelt_paths_settings_and_columns(write):
    path = write(CLEAN)
    with pytest.raises(InputError, match=r'does not exist. Did you mean "data.csv"'):
        read_table(path.with_name("dta.csv"))
    with pytest.raises(InputError, match='Did you mean "encoding"'):
        read_table(path, encodng="cp1252")
    with pytest.raises(InputError, match="no `encoding`"):
        read_table(path, encoding="ansi-ish")
    with pytest.raises(InputError, match=r'has no column "balanse". Did you mean "balance"'):
        read_table(path, types={"balanse": "text"})


def test_columns_are_found_whatever_their_case_and_spaces():
    assert find_column("balance", ["ID", "Balance "], "a.csv") == "Balance "
    assert find_column("months_late", ["Months late"], "a.csv") == "Months late"
    assert find_column("a", ["A", "a"], "a.csv") == "a"
