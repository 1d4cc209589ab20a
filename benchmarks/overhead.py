"""What notebooks and a report cost beyond their own code: `semma run` against papermill and nbconvert.

Each way runs the five standard notebooks on simulated data. Overhead is its time less that of the same cells
in one plain Python process, which also renders each cell's result but keeps none.
"""

import argparse
import ast
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from semma.runs.notebooks import find_notebooks

NOTEBOOKS = find_notebooks(None)


def execute_cells(study, run_dir):
    def display(*results):
        for result in results:
            getattr(result, "_repr_html_", result.__repr__)()

    for notebook in NOTEBOOKS:
        names = {"display": display}
        for cell in json.loads(notebook.read_bytes())["cells"]:
            if cell["cell_type"] == "code":
                code = ast.parse("".join(cell["source"]))
                if code.body and isinstance(code.body[-1], ast.Expr):
                    code.body[-1:] = ast.parse(f"display({ast.unparse(code.body[-1])})").body
                exec(compile(code, notebook.name, "exec"), names)
                if "parameters" in cell["metadata"].get("tags", ()):
                    names |= {"study": study, "run_dir": run_dir}


def plain_python(study, out):
    return [[__file__, "--cells", study, out]]


def semma_run(study, out):
    return [["-m", "semma", "run", study, "--out", out]]


def separate_commands(study, out):
    executed = [out / notebook.name for notebook in NOTEBOOKS]
    parameters = ["-p", "study", study, "-p", "run_dir", out]
    papermill = [["-m", "papermill", *paths, *parameters] for paths in zip(NOTEBOOKS, executed, strict=True)]
    return [*papermill, ["-m", "nbconvert", "--to", "html", "--no-input", *executed]]


def seconds(way, study):
    with TemporaryDirectory() as out:
        started = time.perf_counter()
        for command in way(study, Path(out)):
            subprocess.run([sys.executable, *command], check=True, capture_output=True)
        return time.perf_counter() - started


def start_seconds(*arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "semma", *arguments], capture_output=True)
    return time.perf_counter() - started


def main(sizes, repeats):
    from semma.demo import write_demo

    ways = (plain_python, semma_run, separate_commands)
    print("| Customers | Cells alone | `semma run` | Separate commands | Overhead: ours, theirs | Ratio |")
    print("|--:|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        for customers in sizes:
            study = write_demo(Path(folder) / str(customers), customers=customers)
            if customers == sizes[0]:
                seconds(semma_run, study)  # fills numba's and matplotlib's caches
            rounds = [[seconds(way, study) for way in ways] for _ in range(repeats)]
            alone, ours, theirs = map(min, zip(*rounds, strict=True))
            print(
                f"| {customers:,} | {alone:.1f} s | {ours:.1f} s | {theirs:.1f} s "
                f"| {ours - alone:.1f} s, {theirs - alone:.1f} s | {(ours - alone) / (theirs - alone):.2f} |",
                flush=True,
            )
        helping = min(start_seconds("--help") for _ in range(5))
        refusing = min(start_seconds("run", study, "--set", "sed=1") for _ in range(5))
        print(f"\n`semma --help` takes {helping:.2f} s, and a settings error {refusing:.2f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, nargs="+", default=[1000, 8000])
    parser.add_argument("--repeats", type=int, default=2, help="the best time counts")
    parser.add_argument("--cells", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cells:
        execute_cells(*options.cells)
    else:
        main(options.customers, options.repeats)
