"""The public names: the notebooks use no others, each is documented, and every docstring's example runs."""

import ast
import doctest
import importlib
import inspect
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from docstring_parser import DocstringStyle, parse

import semma
from semma.demo import write_demo
from semma.runs.notebooks import API_VERSION, STANDARD_NOTEBOOKS, list_code_cells, read_notebook

ROOT = Path(__file__).parents[1]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT / "lib").with_suffix("").parts)
    for path in sorted((ROOT / "lib").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    """A small demo study, with a run under `reports` and a trial list."""
    directory = tmp_path_factory.mktemp("examples")
    study_path = write_demo(directory, customers=600)
    settings = {"name": "telecom", "models": ["regression", "tree", "points"], "folds": 3}
    run = semma.run_study(study_path, directory / "reports", settings)
    semma.score(run, directory / "list.csv", trial=True, report=True)
    return directory


@pytest.mark.parametrize("path", sorted(STANDARD_NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_imports_only_public_names(path):
    notebook = read_notebook(path)
    nodes = [node for cell in list_code_cells(notebook) for node in ast.walk(ast.parse(cell["source"]))]
    imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {getattr(node, "module", None) for node in imports} == {"semma"}
    assert {alias.name for node in imports for alias in node.names} <= set(semma.__all__)
    assert notebook["metadata"]["semma"]["api_version"] == API_VERSION


@pytest.mark.parametrize("name", semma.__all__)
def test_a_public_name_has_an_example_and_documents_its_parameters(name):
    item = getattr(semma, name)
    assert "Examples\n--------\n>>> " in inspect.getdoc(item)
    if inspect.isfunction(item):
        entries = parse(inspect.getdoc(item), DocstringStyle.NUMPYDOC).params
        documented = [word.strip("* ") for entry in entries for word in entry.arg_name.split(",")]
        assert sorted(documented) == sorted(
            inspect.signature(item, annotation_format=inspect.Format.STRING).parameters
        )


def test_the_reference_is_up_to_date():
    generator = runpy.run_path(str(ROOT / "docs" / "generate_reference.py"))
    assert generator["PATH"].read_text(encoding="utf-8") == generator["generate_reference"]()


@pytest.mark.slow
@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
def test_docstring_examples(module_name, demo_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo_directory, tmp_path / "demo"))
    (scoring_directory,) = Path("reports/telecom/private").glob("scoring_*")
    names = {name: getattr(semma, name) for name in semma.__all__} | {"np": np, "pd": pd}
    names |= {"run": semma.open_run("reports/telecom"), "scoring": semma.Scoring.load(scoring_directory)}
    module = importlib.import_module(module_name)
    results = doctest.testmod(module, globs=names | vars(module), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert results.attempted and not results.failed
