"""Reading speed and memory beside pandas, on simulated files.

python benchmarks/reading.py [--rows 1000000] [--events 10000000] [--bills 24000000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from semma import EventLog, read_table
from semma.io.read import read_batches, read_source
from semma.study.sources import EventsSource, HistorySource

COLUMNS = {"id": "id", "time": "time", "event": "event"}


def customers(rows: int) -> pd.DataFrame:
    """Twenty columns: an id, a date, three categories, six counts, and nine amounts, some with gaps."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.char.add("C", np.arange(rows).astype(str))})
    frame["opened"] = (np.datetime64("2015-01-01") + random.integers(0, 3000, rows)).astype(str)
    for number in range(3):
        frame[f"kind_{number}"] = random.choice(["Basic", "Gold plus", "Family", "Prepaid"], rows)
    for number in range(6):
        frame[f"count_{number}"] = random.poisson(4**number, rows)
    for number in range(9):
        amounts = random.lognormal(6, 1, rows).round(2)
        frame[f"amount_{number}"] = np.where(random.random(rows) < number / 50, np.nan, amounts)
    return frame


def events(rows: int) -> pa.Table:
    """Twenty events a customer, in order of time, as a system logs them."""
    random = np.random.default_rng(0)
    times = np.datetime64("2024-01-01", "s") + np.sort(random.integers(0, 365 * 86_400, rows))
    names = pa.array([f"EVENT_{number}" for number in range(50)]).take(random.integers(0, 50, rows))
    return pa.table({"id": random.integers(0, rows // 20, rows), "time": times, "event": names})


def bills(rows: int) -> pa.Table:
    """Twenty-four months of a whole-number id, a time stamp, a count and two amounts."""
    random, number = np.random.default_rng(0), np.arange(rows)
    months = (np.datetime64("2024-01") + number % 24).astype("datetime64[us]")
    amounts = {name: random.lognormal(4, 1, rows).round(2) for name in ("bill", "paid")}
    return pa.table({"id": number // 24, "month": months, "calls": random.poisson(3, rows), **amounts})


def write_files(folder: Path, rows: int, event_rows: int, bill_rows: int) -> None:
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    table = customers(rows)
    pyarrow.csv.write_csv(pa.table(table), folder / "clean.csv", options)
    table[:10_000].to_csv(folder / "small.csv", index=False)
    european = (folder / "clean.csv").read_bytes().translate(bytes.maketrans(b",.", b";,"))
    (folder / "european.csv").write_bytes(european)
    log = events(event_rows)
    pyarrow.csv.write_csv(log, folder / "events.csv", options)
    pyarrow.parquet.write_table(log, folder / "events.parquet")
    pyarrow.parquet.write_table(bills(bill_rows), folder / "bills.parquet")


def to_log(path: str) -> EventLog:
    return EventLog.from_frame(read_source(EventsSource(path=path, **COLUMNS)).frame, **COLUMNS)


def in_batches(path: str) -> int:
    """As a study reads its sources."""
    return sum(
        len(batch.table) for batch in read_batches(HistorySource(path=path, id="id", time="month"), 2_000_000)
    )


def pandas_lists(path: str) -> pd.Series:
    """What pandas users write to get each customer's events in order."""
    frame = pd.read_parquet(path) if path.endswith("parquet") else pd.read_csv(path, parse_dates=["time"])
    return frame.sort_values("time", kind="stable").groupby("id", sort=False)["event"].agg(list)


# File: (what is measured, semma's way, pandas' way).
JOBS = {
    "small.csv": ("clean CSV, 10,000 rows", read_table, pd.read_csv),
    "clean.csv": ("clean CSV", read_table, pd.read_csv),
    "european.csv": (
        "semicolons, decimal commas",
        read_table,
        lambda p: pd.read_csv(p, sep=";", decimal=","),
    ),
    "events.csv": ("CSV log to sequences", to_log, pandas_lists),
    "events.parquet": ("Parquet log to sequences", to_log, pandas_lists),
    "bills.parquet": ("Parquet history in batches", in_batches, pd.read_parquet),
}


def measure(path: Path, tool: int) -> None:
    """Print the best wall and CPU seconds of a few runs, and this process's peak megabytes."""
    runs: list[tuple[float, float]] = []
    while len(runs) < 5 and sum(wall for wall, _ in runs) < 6:
        wall, cpu = time.perf_counter(), time.process_time()
        JOBS[path.name][tool](str(path))
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    status = Path("/proc/self/status")
    peak = int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024 if status.exists() else np.nan
    print(*np.min(runs, axis=0), peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--bills", type=int, default=24_000_000)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(Path(arguments.measure[0]), int(arguments.measure[1]))

    results = []
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), arguments.rows, arguments.events, arguments.bills)
        for file, (job, *_) in JOBS.items():
            command = [sys.executable, __file__, "--measure", str(Path(folder, file))]
            ours, theirs = (
                np.array(subprocess.check_output([*command, tool]).split(), float) for tool in "12"
            )
            results.append(
                [job, ours[0], theirs[0], *(ours / theirs)[:2], round(ours[2], 0), round(theirs[2], 0)]
            )
    columns = ["job", "semma s", "pandas s", "time ratio", "CPU ratio", "semma MB", "pandas MB"]
    print(f"{arguments.rows:,} rows of 20 columns; {arguments.events:,} events; pandas {pd.__version__}")
    print(pd.DataFrame(results, columns=columns).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
