"""environment.yml asks conda for the versions that pyproject.toml needs, so that pip replaces none."""

import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
PYPI_NAMES = {"python-duckdb": "duckdb", "matplotlib-base": "matplotlib"}


def test_conda_packages_have_the_floors_of_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    expected = dict(requirement.split(">=") for requirement in project["dependencies"])
    packages = yaml.safe_load((ROOT / "environment.yml").read_text("utf-8"))["dependencies"]
    specs = [package.partition(">=") for package in packages if isinstance(package, str)]
    actual = {PYPI_NAMES.get(name, name): floor for name, _, floor in specs}
    shared = actual.keys() & expected.keys()
    assert len(shared) > 20
    assert {name: actual[name] for name in shared} == {name: expected[name] for name in shared}
