"""Rows read alike whole, in batches, and under remembered types."""

import csv
import hashlib
import io
import json
import re
from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from semma import InputError
from semma.io import csv as csv_files
from semma.io import files, layout, parquet, read
from semma.io.read import read_batches, read_source
from semma.study.sources import Source, TableSource


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK", 160)
    monkeypatch.setattr(layout, "TAIL_ROWS", 2)
    monkeypatch.setattr(parquet, "CHUNK_VALUES", 12)
    monkeypatch.setattr(read, "HELD_BYTES", 100)


def joined(source, rows, **options):
    batches = [reading.frame for reading in read_batches(source, rows, **options)]
    assert all(len(batch) == rows for batch in batches[:-1])
    assert len({tuple(batch.dtypes) for batch in batches}) == 1
    return pd.concat(batches, ignore_index=True)


ROWS = st.lists(
    st.tuples(
        st.text("0123456789", min_size=1, max_size=22),
        st.none() | st.integers(-(10**10), 10**10),
        st.none() | st.datetimes(datetime(1700, 1, 1), datetime(2300, 1, 1)),
        st.text('ab ,;"\n\té', max_size=6).map(lambda text: re.sub(" +\n", "\n", f"x{text}x")),
    ),
    max_size=25,
)


@given(
    rows=ROWS,
    separator=st.sampled_from(",;\t"),
    marks=st.sampled_from([("", "."), (",", "."), (".", ","), (" ", ","), ("", ",")]),
    pattern=st.sampled_from(
        ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d%b%Y:%H:%M:%S"]
    ),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    batch=st.integers(3, 9),
)
def test_what_was_written_is_read_whole_and_in_batches(
    tmp_path, small_chunks, rows, separator, marks, pattern, quoting, batch
):
    rows = [("1", 5, datetime(2024, 1, 2), "a"), *rows, ("2", 5, datetime(2024, 1, 31), "a")]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerow(["id", "amount", "at", "note"])
    for id, cents, at, note in rows:
        amount = "n/a" if cents is None else f"{cents / 100:,.2f}".translate({44: marks[0], 46: marks[1]})
        writer.writerow([id, amount, at.strftime(pattern) if at else "", note])
    (tmp_path / "a.csv").write_bytes(text.getvalue().encode())

    source = TableSource(path=str(tmp_path / "a.csv"), id="id")
    whole = read_source(source).frame
    assert whole.astype(object).where(whole.notna(), None).values.tolist() == [
        [id, None if cents is None else cents / 100, at and at.replace(microsecond=0), note]
        for id, cents, at, note in rows
    ]
    assert_frame_equal(joined(source, batch), whole)


def test_the_last_row_can_settle_the_first(write, small_chunks):
    rows = [f"{n};1.234;01/02/2024;{n};{n}" for n in range(1, 40)] + ["40;0,5;13/02/2024;A7;", "Total;;;;"]
    source = TableSource(path=str(write("\n".join(["id;x;day;code;count", *rows]))), id="id")
    first = next(read_batches(source, 1)).frame
    assert first.iloc[0].tolist() == ["1", 1234, pd.Timestamp(2024, 2, 1), "1", 1]
    assert first["count"].dtype == float
    assert_frame_equal(joined(source, 7), read_source(source).frame)


@pytest.mark.parametrize("late", ["n/a", "0.10", "1e15", "A7"])
def test_amounts_that_end_otherwise_than_they_start(write, small_chunks, late):
    cells = ["1.50"] * 40 + [late] * 70
    source = Source(
        path=str(write("n,x\n" + "".join(f"{n},{x}\n" for n, x in enumerate(cells)) + "Total,9\n"))
    )
    whole = read_source(source).frame
    assert whole["x"][[0, 39]].tolist() == ["1.50" if late == "A7" else 1.5] * 2
    assert whole["n"].tolist() == list(range(110))
    assert_frame_equal(joined(source, 50), whole)
    assert read_source(Source(path=source.path, types={"x": "text"})).frame["x"].tolist() == cells


@pytest.mark.parametrize("late", ["007", "0x1F", "+7", "A7", "9007199254740993"])
@pytest.mark.parametrize("line", ["{x};{n}\n", "{n};{x}\n", "{x},{n}\n", "{n},{x}\n"])
def test_codes_that_start_as_whole_numbers(write, small_chunks, late, line):
    cells = [*map(str, range(200)), late, "5"]
    source = Source(
        path=str(write(line.format(x="x", n="n") + "".join(line.format(x=x, n=0) for x in cells)))
    )
    assert read_source(Source(path=source.path, types={"x": "text"})).frame["x"].tolist() == cells
    assert_frame_equal(joined(source, 150), read_source(source).frame)


def test_an_error_far_down_names_its_line(write, small_chunks):
    path = write("a,b\n" + '1,"x\ny"\n\n' * 100 + "1,2,3\n")
    with pytest.raises(InputError, match="line 302 has 3 fields"):
        next(read_batches(Source(path=str(path)), 5))


def test_some_columns_of_a_parquet_file(tmp_path, small_chunks):
    columns = {"ID": [1, 2, 3] * 20, "a": range(60), "gap": [*range(59), None], "b": "x", "key": 7.0}
    pd.DataFrame(columns).to_parquet(tmp_path / "a.parquet")
    source = TableSource(path=str(tmp_path / "a.parquet"), id="id")
    options = {"columns": ["A", "gap", "absent"], "keys": ["Key"]}
    whole = read_source(source, **options).frame
    assert whole.iloc[1].to_dict() == {"ID": "2", "a": 1, "gap": 1, "key": "7"}
    assert (whole["a"].dtype, whole["gap"].dtype) == (int, float)
    assert_frame_equal(joined(source, 4, **options), whole)


def test_ids_stored_as_integers_in_one_file_and_as_text_in_another(tmp_path):
    pd.DataFrame({"id": [7, 8]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"id": ["007"]}).to_parquet(tmp_path / "b.parquet")
    assert joined(Source(path=str(tmp_path), id="id"), 5)["id"].tolist() == ["7", "8", "007"]


def test_given_types_spare_the_second_pass_and_late_rows_spell_themselves(write, small_chunks, monkeypatch):
    opened, read_csv = [], files.read_csv
    monkeypatch.setattr(files, "read_csv", lambda *arguments: opened.append(1) or read_csv(*arguments))
    types = {"n": {"type": "number", "whole": True}, "x": {"type": "number", "whole": True}}
    start = "n;x\n" + "1;2\n" * 400
    assert joined(Source(path=str(write(start + ";2,5\n"))), 50, types=types)["x"].sum() == 802.5
    assert len(opened) == 1
    with pytest.raises(InputError, match=r"line 402.*`decimal`"):
        joined(Source(path=str(write(start + ";2,500\n"))), 50, types=types)


def test_further_dates_and_open_ends(write):
    source = Source(path=str(write("no,due,paid\n1,20240131,\n2,99991231,\n")))
    (reading,) = read_batches(source, 5, dates=["due", "paid"])
    assert reading.table.to_pydict() == {
        "no": [1, 2],
        "due": [datetime(2024, 1, 31), None],
        "paid": [None] * 2,
    }
    assert reading.summary[["type", "reason"]][1:].values.tolist() == [["date", "1 open-ended"], ["date", ""]]


TRAINING = "Code;Amount;Day;Count;Region;Target\n10;2,5;31/01/2024;1;EU;1\nA3;3;01/01/2024;2;NA;0\n"


def scored(write, text):
    types = json.loads(json.dumps(read_source(Source(path=str(write(TRAINING, "train.csv")))).types))
    return read_source(Source(path=str(write(text))), types=types)


def test_one_row_reads_as_it_would_among_the_training_rows(write):
    frame = scored(write, "CODE ;amount;day;count;region\n10;1.234;01/02/2024;007;\n").frame
    whole = read_source(Source(path=str(write(TRAINING + "10;1.234;01/02/2024;7;;1\n")))).frame
    assert_frame_equal(frame, whole.drop(columns="Target")[2:].reset_index(drop=True))


def test_a_scoring_file_may_be_spelt_otherwise(write):
    assert scored(write, "Code,Amount,Day,Rate\n10.0,1.234,2024-02-01,0.5\n").frame.iloc[0].tolist() == [
        *("10", 1.234, pd.Timestamp(2024, 2, 1), 0.5)
    ]
    with pytest.raises(InputError, match="`decimal`"):
        scored(write, "Code,Amount\n10,1.234\n")


def test_words_in_a_column_that_held_numbers(write):
    assert scored(write, "Code,Count\n10,pending\n").summary["set_aside"].tolist() == [0, 1]
    with pytest.raises(InputError, match=r'"Count" is not a number, as that column was in training'):
        scored(write, "Code,Count\n" + "10,EU\n" * 10)


def test_the_digest_is_that_of_the_file(write):
    assert (
        read_source(Source(path=str(write(TRAINING)))).digest == hashlib.sha256(TRAINING.encode()).hexdigest()
    )
