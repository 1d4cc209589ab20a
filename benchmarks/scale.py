"""How `semma run` and `semma score` grow with the portfolio. All data is simulated, and nothing is sampled.

python benchmarks/scale.py [CUSTOMERS]
"""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet
from commands import run_module

from semma.demo import write_demo


def measure(folder, customers):
    with ProcessPoolExecutor(1) as apart:  # so that this process does not keep the simulation's memory
        study = apart.submit(write_demo, folder, customers, seed=1).result()
    events = pyarrow.parquet.read_metadata(folder / "events.parquet").num_rows
    trained = run_module("semma", "run", study, "--out", folder, watch_memory=True)
    run = Path(trained.last_line).parent
    scored = run_module("semma", "score", run, "--out", folder / "list.csv", watch_memory=True)
    print(json.loads((run / "summary.json").read_bytes())["timings"], file=sys.stderr)
    return customers, events, *trained[:2], *scored[:2]


def main(largest):
    print("| Customers | Events | `run` s | `run` GB | `score` s | `score` GB |\n|--:|--:|--:|--:|--:|--:|")
    rows = []
    for customers in (largest // 10, largest):
        with TemporaryDirectory() as folder:
            rows.append(measure(Path(folder), customers))
        print("| {:,} | {:,} | {:.0f} | {:.1f} | {:.0f} | {:.1f} |".format(*rows[-1]), flush=True)
    print("|", " | ".join(f"{large / small:.1f}×" for small, large in zip(*rows, strict=True)), "|")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
