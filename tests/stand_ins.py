"""Tiny notebooks in place of the five stages, so that tests of whole runs take a second."""

import json
import os
import subprocess
import sys
from pathlib import Path

from semma.runs.directory import FORMAT_VERSION, RunDirectory
from semma.runs.notebooks import API_VERSION, find_notebooks
from semma.storage import write_json

STAGES = ("sample", "explore", "modify", "model", "assess")
SEMMA = [sys.executable, "-m", "semma"]

# A study's vars say in which stage to do what.
_CELLS = [
    'study = ""\nrun_dir = ""',
    "from semma.runs.stages import Workspace\n"
    'assert "settings" not in dir()\n'
    'workspace = Workspace.open("STAGE", study, run_dir)\n'
    "settings, run = workspace.study, workspace.directory\n"
    'results = {"headline": {"STAGE seed": settings.seed}}',
    'if settings.vars.get("stage") == "STAGE":\n    exec(settings.vars["code"])\nprint("STAGE ran")',
    "workspace.finish(results)",
]


def write_notebook(path, sources, kernel="python3"):
    cells = [
        {"cell_type": "code", "id": f"c{index}", "metadata": {}, "source": source, "outputs": []}
        | {"execution_count": None}
        for index, source in enumerate(sources)
    ]
    cells[0]["metadata"]["tags"] = ["parameters"]
    kernelspec = {"name": kernel, "display_name": kernel, "language": "python"}
    metadata = {"kernelspec": kernelspec, "semma": {"api_version": API_VERSION}}
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    path.write_text(json.dumps(notebook), encoding="utf-8")


def write_study(directory, name="trial", extra="", kernel="python3"):
    (directory / "notebooks").mkdir(parents=True)
    for number, stage in enumerate(STAGES, 1):
        sources = [source.replace("STAGE", stage) for source in _CELLS]
        write_notebook(directory / "notebooks" / f"{number}_{stage}.ipynb", sources, kernel)
    for chapter in find_notebooks(None)[len(STAGES) :]:
        write_notebook(directory / "notebooks" / chapter.name, _CELLS[:1], kernel)
    (directory / "table.csv").write_text("x,y\n1,0\n")
    (directory / "study.yml").write_text(
        f"name: {name}\ntable: table.csv\ntarget: y\nnotebooks: notebooks\n"
        f"vars: {{stage: none, code: pass}}\n{extra}",
        encoding="utf-8",
    )
    return directory / "study.yml"


def doing(stage, code):
    """The arguments that make `stage` execute `code`."""
    return ["--set", f"vars.stage={stage}", "--set", f"vars.code={code}"]


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*SEMMA, *map(os.fspath, arguments)], **pipes | options)


def semma(*arguments, **options):
    process = start(*arguments, **options)
    stdout, stderr = process.communicate(timeout=300)
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def contents(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def add_run(directory, status="done", version=FORMAT_VERSION, run_date="2026-01-31", **headline):
    """A run's folder with no more than a summary and a report."""
    run = RunDirectory.create(directory)
    run.report.write_text(f'<body>report of {run.id} <a href="../index.html">')
    check = {"code": "skill", "passed": status == "done", "blocking": True, "message": "Skill is <low>."}
    summary = {"format_version": version, "status": status, "run_date": run_date, "checks": [check]}
    if status != "unfinished":
        write_json(run.path / "summary.json", summary | {"headline": headline})
    return run
