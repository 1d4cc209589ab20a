"""Input past a limit is refused in a process that could not hold it."""

import gzip
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest

from semma import InputError
from semma.io import chunks, parquet
from semma.io import read as reading
from semma.study.sources import EventsSource

# The cap is on top of what the imports took, which varies from machine to machine.
CAPPED = """
import re, resource, sys
from semma import InputError, read_table
read_table(sys.argv[1])
used = int(re.search(r"VmData:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30,) * 2)
for path in sys.argv[2:]:
    try:
        print(read_table(path).shape)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
@pytest.mark.slow
def test_refusals_under_a_memory_cap(write, tmp_path):
    def bomb(start, unit):
        """Four gigabytes, as gzip members end to end."""
        return gzip.compress(start) + gzip.compress(unit * (2**22 // len(unit))) * 1000

    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "corner.xlsx")
    wide = ",".join(f"c{number}" for number in range(20_001)) + "\n"
    expected = {
        write(bomb(b"a,b\n", b"Ann Lee,Gold plus\n"), "rows.csv.gz"): "more than 250 times its size",
        write(bomb(b"a,b\n1,", b"x"), "line.csv.gz"): "line 2 is over the limit of 16,000,000 bytes",
        write(bomb(b'a,b\n1,"', b"xxxxxxx\n"), "quote.csv.gz"): "over the limit of 1,000,000 characters",
        write("a,b\n1,2\n3," + "x" * 1_000_001, "field.csv"): 'line 3: a value of "b" is over the limit',
        write(wide * 2, "wide.csv"): "20,001 columns; the limit is 20,000",
        tmp_path / "corner.xlsx": "reaches cell XFD1048576",
        write(
            wide[:1000] + "x\n" + "\n" * 500_000 + "1," * wide[:1000].count(",") + "1", "gaps.csv"
        ): "(1, 223)",
        write("a,b\n1,2\n3," + "x" * 1_000_000, "longest.csv"): "(2, 2)",
    }
    command = [sys.executable, "-c", CAPPED, write("a,b\n1,2\n"), *expected]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for line, message in zip(lines, expected.values(), strict=True):
        assert message in line


def test_too_many_values(read, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "MAX_VALUES", 5)
    with pytest.raises(InputError, match="more than 5 values"):
        read("a,b\n1,2\n3,4\n5,6\n")
    pd.DataFrame({"a": range(6)}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="more than 5 values"):
        next(parquet.read_parquet(tmp_path / "a.parquet", bool))


def test_too_many_kinds_of_event(write):
    path = write("id,t,e\n" + "".join(f"1,1,e{number}\n" for number in range(reading.MAX_EVENT_NAMES + 1)))
    with pytest.raises(InputError, match='"e" has more than 200,000 distinct values'):
        reading.read_source(EventsSource(path=str(path), id="id", time="t", event="e"))
