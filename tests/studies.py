"""Small studies, and the shipped notebooks run in the test's own process, which spares a kernel's start."""

import html
import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from semma.report.charts.drawing import Chart
from semma.report.page import write_table
from semma.report.templating import render
from semma.runs.directory import FORMAT_VERSION, RunDirectory
from semma.runs.manifest import initialize_manifest
from semma.runs.notebooks import find_notebooks, get_stage_name, is_needed
from semma.storage import write_json
from semma.study.loading import load_study

QUICK = "models: [regression, tree]\nfolds: 3\n"


def customers(rows=600, seed=0):
    """Simulated: `late` and `spend` depend on `load`, and on nothing else."""
    random = np.random.default_rng(seed)
    load = random.normal(size=rows).round(3)
    return pd.DataFrame(
        {
            "customer": [f"K{number:05}" for number in range(rows)],
            "load": load,
            "noise": random.normal(size=rows).round(3),
            "region": random.choice(["north", "south", "NA"], rows),
            "late": (random.random(rows) < 1 / (1 + np.exp(1.5 - 2 * load))).astype(int),
            "spend": (100 + 30 * load + random.normal(0, 8, rows)).round(2),
        }
    )


def write_study(directory, frame, settings, name="trial"):
    directory.mkdir(parents=True, exist_ok=True)
    frame.to_csv(directory / "table.csv", index=False)
    table = "table: {path: table.csv, id: customer}" if "customer" in frame else "table: table.csv"
    (directory / "study.yml").write_text(f"name: {name}\n{table}\n{QUICK}{settings}", encoding="utf-8")
    return directory / "study.yml"


def run_stages(study, run, *edits, stages=None, drawn=False):
    """All the HTML that the stages showed. Each edit replaces a text in the notebooks.

    Unless they are `drawn`, which takes a third of the time, charts show only their title and note.
    """
    shown = []
    chart = Chart.render if drawn else lambda chart, csv="": render("chart", chart, csv, "")

    def display(bundle, raw):
        shown.append(bundle["text/html"])
        if not run.finished:
            run.prepare()
            write_table(bundle, run.tables)

    with patch("semma.report.display.display", display), patch.object(Chart, "render", chart):
        for notebook in find_notebooks(None):
            if not (get_stage_name(notebook) in stages if stages else is_needed(notebook, load_study(study))):
                continue
            names = {"study": str(study), "run_dir": str(run.path)}
            for cell in json.loads(notebook.read_bytes())["cells"]:
                if cell["cell_type"] == "code" and "parameters" not in cell["metadata"].get("tags", []):
                    source = "".join(cell["source"])
                    for old, new in edits:
                        source = source.replace(old, new)
                    exec(source, names)
    return html.unescape("".join(shown))


def run_here(study, *edits, drawn=False):
    """A finished run, which counts as good whatever its checks say, and what it showed."""
    run = RunDirectory.create(Path(study).parent / "reports")
    initialize_manifest(run.study_directory)
    shown = run_stages(study, run, *edits, drawn=drawn)
    write_json(run.path / "summary.json", {"format_version": FORMAT_VERSION, "status": "done"})
    return run, shown


def table(run, name):
    return pd.read_csv(run.tables / f"{name}.csv", keep_default_na=False, na_values=[""])
