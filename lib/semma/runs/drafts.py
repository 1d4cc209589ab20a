"""Which stages of a draft a run can take over: those that were executed top to bottom in a fresh kernel."""

import ast
import hashlib
import json
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from semma.runs.directory import RunDirectory
from semma.runs.notebooks import (
    Notebook,
    clear_scratch_cells,
    get_stage_name,
    get_tags,
    list_code_cells,
    read_notebook,
)
from semma.runs.stages import apply_overrides, find_stale_reason, list_changed_keys, list_used_stages
from semma.study.loading import StudyFile
from semma.study.scope import STAGES

# A stage's last cell holds its record's token in an output of this type, which the report leaves out.
TOKEN_TYPE = "application/vnd.semma.stage+json"

# Assess always runs again: it compares with the model that is in use at the time.
_REUSABLE_STAGES = STAGES[: STAGES.index("assess")]
# Other libraries, and these names, can read a file or a module that has changed since the stage ran.
_SELF_CONTAINED_LIBRARIES = {"semma", "sklearn", "matplotlib", "seaborn"}
_READING_NAMES = {"open", "read_table", "open_run", "score", "get_ipython", "exec", "eval", "__import__"}


def compute_digest(source: str) -> str:
    return hashlib.sha256(source.strip().encode()).hexdigest()[:16]


def find_reusable(draft: RunDirectory, file: StudyFile, paths: Sequence[Path]) -> dict[Path, Notebook]:
    """Return the executed form of each notebook in `paths` that would give the same result again."""
    study, reusable = apply_overrides(file, draft).study(), dict[Path, Notebook]()
    for path in paths:
        stage = get_stage_name(path)
        if stage not in _REUSABLE_STAGES or find_stale_reason(draft, stage, study):
            continue
        record, notebook = draft.record(stage) or {}, read_notebook(path)
        # An analyst's own cell may read a setting that only a later stage needs.
        words = set(re.findall(r"\w+", " ".join(cell["source"] for cell in list_code_cells(notebook))))
        names_changed_key = any(key.rpartition(".")[2] in words for key in list_changed_keys(record, study))
        if names_changed_key or not _is_self_contained(notebook):
            continue
        if not set(list_used_stages(draft, stage)) <= set(map(get_stage_name, reusable)):
            continue
        copy_path = draft.notebooks / path.name  # Where papermill writes; JupyterLab saves in place.
        for executed in [notebook, *([read_notebook(copy_path)] if copy_path.is_file() else [])]:
            if _is_clean_execution(executed, record) and _list_contents(executed) == _list_contents(notebook):
                reusable[path] = executed
    return reusable


def copy_stages(draft: RunDirectory, reusable: Mapping[Path, Notebook], run: RunDirectory) -> None:
    """Put the work of the `reusable` stages into `run`."""
    for path, notebook in reusable.items():
        stage = get_stage_name(path)
        for name in (draft.record(stage) or {}).get("outputs", ()):
            if (draft.path / name).is_dir():
                shutil.copytree(draft.path / name, run.path / name, dirs_exist_ok=True)
            else:
                shutil.copy(draft.path / name, run.path / name)
        shutil.copy(draft.record_path(stage), run.record_path(stage))
        clear_scratch_cells(notebook)
        (run.notebooks / path.name).write_text(json.dumps(notebook, indent=1), encoding="utf-8")


def _is_self_contained(notebook: Notebook) -> bool:
    """Return whether the code depends on nothing but the study, its sources and the earlier stages."""
    try:
        nodes = [node for cell in list_code_cells(notebook) for node in ast.walk(ast.parse(cell["source"]))]
    except SyntaxError:  # IPython's magics and shell commands
        return False
    modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names = {getattr(node, field, None) for node in nodes for field in ("id", "attr", "name")}
    return {
        name.split(".")[0] for name in modules
    } <= _SELF_CONTAINED_LIBRARIES and not names & _READING_NAMES


def _is_clean_execution(notebook: Notebook, record: dict[str, Any]) -> bool:
    """Return whether the kernel that left `record` executed these cells, once each and nothing else."""
    cells = list_code_cells(notebook)
    tokens = [output.get("data", {}).get(TOKEN_TYPE) for cell in cells for output in cell["outputs"]]
    return (
        {"token": record.get("token")} in tokens
        and [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
        and [compute_digest(cell["source"]) for cell in cells] == record.get("history")
    )


def _list_contents(notebook: Notebook) -> list[tuple[str, list[str]]]:
    cells = [cell for cell in notebook["cells"] if "injected-parameters" not in get_tags(cell)]
    return [(cell["source"], get_tags(cell)) for cell in cells]
