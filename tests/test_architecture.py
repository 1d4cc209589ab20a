"""The import rules of docs/architecture.md."""

import ast
import re
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = {"errors", "storage", "parallel", "durations", "columns", "formats", "checks", "stats"}
LIBRARIES = {
    "statistics": {"sklearn", "scipy", "lightgbm", "numba"},
    "frames": {"pandas", "numpy", "pyarrow"},
    "files": {"yaml", "papermill", "nbformat", "matplotlib", "pyreadstat", "sqlalchemy"},
}
SOURCES = {
    ".".join(path.relative_to(ROOT / "lib").with_suffix("").parts).removesuffix(".__init__"): path.read_text(
        "utf-8"
    )
    for path in (ROOT / "lib" / "semma").rglob("*.py")
}


def read_rules():
    """Return the allowed parts and the forbidden libraries of each part, from the manual's table."""
    rules = {}
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    for part, allowed, forbidden in re.findall(r"(?m)^\| `(\w+)` \|[^|\n]+\|([^|\n]*)\|([^|\n]*)\|$", text):
        words = re.findall(r"\w+", forbidden.lower())
        libraries = {library for word in words for library in LIBRARIES.get(word, [word])}
        rules[part] = set(re.findall(r"`([\w.]+)`", allowed)), libraries
    return rules


RULES = read_rules()


def list_imports(source):
    """Yield every imported name, within functions and TYPE_CHECKING blocks too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def list_forbidden_imports(part, source):
    parts, libraries = RULES[part]
    allowed = tuple(f"semma.{name}." for name in parts | SHARED | {part, "__version__"})
    return [
        name
        for name in list_imports(source)
        if name.split(".")[0] in libraries
        or (name.startswith("semma.") and not f"{name}.".startswith(allowed))
    ]


def find_cycle(sources):
    graph = {
        module: {name if name in sources else name.rpartition(".")[0] for name in list_imports(source)}
        for module, source in sources.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


@pytest.mark.parametrize("part", RULES)
def test_each_part_imports_only_what_it_may(part):
    sources = {name: source for name, source in SOURCES.items() if f"{name}.".startswith(f"semma.{part}.")}
    assert sources
    violations = {name: list_forbidden_imports(part, source) for name, source in sources.items()}
    assert {name: imports for name, imports in violations.items() if imports} == {}


def test_each_part_has_rules():
    assert {path.parent.name for path in (ROOT / "lib" / "semma").glob("*/__init__.py")} <= RULES.keys()


def test_each_file_name_occurs_once():
    names = Counter(path.name for path in (ROOT / "lib" / "semma").rglob("[!_]*.py"))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_modules_import_each_other():
    assert find_cycle(SOURCES) is None


def test_violations_are_found():
    source = "import scipy.stats\nfrom semma import errors\ndef f():\n    from semma.assess import skill"
    assert list_forbidden_imports("report", source) == ["scipy.stats", "semma.assess.skill"]
    assert find_cycle({"p.a": "from p import b", "p.b": "def f():\n    from p.a import g"})
