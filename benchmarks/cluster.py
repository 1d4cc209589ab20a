"""What Dask costs: the same simulated study with local threads, and on two workers that share this machine.

python benchmarks/cluster.py [CUSTOMERS]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import run_module
from distributed import LocalCluster

from semma.demo import write_demo


def measure(study, out, address):
    trained = run_module("semma", "run", study, "--out", out, "--set", f"dask={address}")
    run = Path(trained.last_line).parent
    scored = run_module("semma", "score", run, "--out", out / "list.csv", "--batch-size", 10_000)
    rows = [
        line.rpartition(",")[0] for line in (out / "list.csv").read_text().splitlines()
    ]  # less the run's id
    return trained.seconds, scored.seconds, rows


def main(customers):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": "ERROR"}
    with TemporaryDirectory() as name:
        folder = Path(name)
        study = write_demo(folder, customers, seed=1)
        *local, local_list = measure(study, folder / "local", "")
        with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
            *spread, spread_list = measure(study, folder / "dask", cluster.scheduler_address)
    print("| Command | Local s | Dask s | Ratio |\n|---|--:|--:|--:|")
    for command, here, there in zip(("run", "score"), local, spread, strict=True):
        print(f"| `{command}` | {here:.1f} | {there:.1f} | {there / here:.2f} |")
    print(f"\nThe two lists are {'equal' if local_list == spread_list else 'DIFFERENT'}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50_000)
