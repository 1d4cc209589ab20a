"""A study's notebooks: the standard ones, the analyst's copies and chapters, and which a run needs."""

import json
import os
import re
import shutil
from functools import reduce
from pathlib import Path
from typing import Any

from semma.errors import InputError
from semma.storage import replacing
from semma.study.loading import PathLike, StudyFile
from semma.study.schema import Study

Notebook = dict[str, Any]

_PACKAGE = Path(__file__).parents[1]
# A wheel has the notebooks inside the package; a checkout has them at its top.
CHECKOUT = None if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parents[1]
STANDARD_NOTEBOOKS = (CHECKOUT or _PACKAGE) / "notebooks"
OWN_NOTEBOOKS = "\nnotebooks: notebooks  # your copies, which you may edit\n"
# In each standard notebook's metadata. A release that breaks users' copies raises it.
API_VERSION = 1

_NEEDS_TAG = "needs:"


def find_notebooks(own_directory: str | None, pattern: str = "[0-9]*.ipynb") -> list[Path]:
    """Return the notebooks in order of name. Those in `own_directory` replace or add to the standard ones."""
    paths = {path.name: path for path in STANDARD_NOTEBOOKS.glob(pattern)}
    if own_directory is not None:
        if not any(Path(own_directory).glob("*.ipynb")):
            raise InputError(
                f"`notebooks` names {own_directory}, which holds no notebook. "
                "`semma notebooks STUDY` copies the standard ones."
            )
        # JupyterLab names a duplicate 2_explore-Copy1.ipynb.
        own_paths = [path for path in sorted(Path(own_directory).glob(pattern)) if "-Copy" not in path.name]
        for path in filter(_is_outdated, own_paths):
            raise InputError(
                f"{path} was copied from an earlier release of semma, and calls functions that have changed. "
                "Run `semma notebooks STUDY`: it moves such copies to outdated/, and copies today's. "
                "Then repeat your edits in the new copies."
            )
        paths |= {path.name: path for path in own_paths}
    return [paths[name] for name in sorted(paths)]


def is_needed(path: Path, study: Study) -> bool:
    """Return whether a notebook has no tag such as `needs:actions`, or `study` sets a key that one names."""
    tags = [tag for cell in read_notebook(path)["cells"] for tag in get_tags(cell)]
    keys = [tag.removeprefix(_NEEDS_TAG).strip() for tag in tags if tag.startswith(_NEEDS_TAG)]
    for key in keys:
        if key.split(".")[0] not in Study.model_fields:
            raise InputError(f"{path} has the tag {_NEEDS_TAG}{key}, but `{key}` is no key of a study.")
    return not keys or any(reduce(_get_setting, key.split("."), study) for key in keys)


def copy_notebooks(directory: Path, study_path: Path | None = None) -> list[Path]:
    """Copy the standard notebooks, set to open `study_path`. Copies that are up to date stay as they are.

    Outdated ones move to a subdirectory. Their new paths are returned.
    """
    relative = "" if study_path is None else Path(os.path.relpath(study_path, directory)).as_posix()
    empty, filled = (json.dumps(f"study = {json.dumps(path)}")[1:-1] for path in ("", relative))
    directory.mkdir(parents=True, exist_ok=True)
    moved_paths = []
    for standard_path in sorted(STANDARD_NOTEBOOKS.glob("*.ipynb")):
        path, backup_path = directory / standard_path.name, directory / "outdated" / standard_path.name
        if path.exists() and _is_outdated(path):
            if backup_path.exists():
                raise InputError(f"{path} is outdated, but {backup_path} exists already. Move one of them.")
            backup_path.parent.mkdir(exist_ok=True)
            moved_paths.append(path.rename(backup_path))
        if not path.exists():
            path.write_text(standard_path.read_text("utf-8").replace(empty, filled), encoding="utf-8")
    return moved_paths


def adopt_notebooks(study_path: PathLike) -> tuple[Path, list[Path]]:
    """Copy the notebooks for a study, and name their directory in it if it names none.

    Returns that directory, and the result of `copy_notebooks`.
    """
    file = StudyFile.read(study_path)
    directory = Path(file.study().notebooks or file.path.parent / "notebooks")
    moved_paths = copy_notebooks(directory, file.path)
    if "notebooks" not in file.document:
        with replacing(file.path) as staged_path:
            shutil.copy(file.path, staged_path)
            with staged_path.open("a", encoding="utf-8") as text:
                text.write(OWN_NOTEBOOKS)
            StudyFile.read(staged_path)  # Appending to a file in UTF-16 makes it unreadable.
    return directory, moved_paths


def get_stage_name(path: Path) -> str:
    """
    >>> get_stage_name(Path("4_model.ipynb"))
    'model'
    """
    return re.sub(r"^\d+_", "", path.stem)


def read_notebook(path: Path) -> Notebook:
    """Return a notebook's JSON with each cell's source as one string. nbformat is slow to import."""
    try:
        notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            cell |= {"source": "".join(cell["source"]), "cell_type": cell["cell_type"]}
    except ValueError, KeyError, TypeError:
        raise InputError(f"{path} is not a notebook. Save it again from JupyterLab, or remove it.") from None
    return notebook


def get_tags(cell: dict[str, Any]) -> list[str]:
    return cell.get("metadata", {}).get("tags", [])


def list_code_cells(notebook: Notebook) -> list[dict[str, Any]]:
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code" and cell["source"].strip()]


def list_standard_prose() -> set[str]:
    """Return the text of every Markdown cell in the standard notebooks."""
    cells = (cell for path in STANDARD_NOTEBOOKS.glob("*.ipynb") for cell in read_notebook(path)["cells"])
    return {cell["source"] for cell in cells if cell["cell_type"] == "markdown"}


def clear_scratch_cells(notebook: Notebook) -> None:
    """Empty the cells tagged `scratch`, whose code and outputs may name customers. One that failed stays."""
    for cell in notebook["cells"]:
        has_failed = any(output["output_type"] == "error" for output in cell.get("outputs", ()))
        if "scratch" in get_tags(cell) and not has_failed:
            cell.update({"source": ""} | ({"outputs": []} if "outputs" in cell else {}))


def _get_setting(block: object, key: str) -> Any:
    return block.get(key) if isinstance(block, dict) else getattr(block, key, None)


def _is_outdated(path: Path) -> bool:
    if not (STANDARD_NOTEBOOKS / path.name).exists():
        return False
    return read_notebook(path).get("metadata", {}).get("semma", {}).get("api_version") != API_VERSION
