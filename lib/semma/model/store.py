"""A model's directory: its state as JSON and arrays, and a manifest with the format's version and checksums.

`model` is the one that scores. After a refit, `tested` is the one that the report judged.
"""

import hashlib
import json
from pathlib import Path

from semma.errors import InputError
from semma.model.migrations.format_1 import upgrade_from_format_1
from semma.model.migrations.format_2 import upgrade_from_format_2
from semma.model.pipeline import Model
from semma.storage import load_state, save_state, write_json

MODEL_FORMAT = 3
_UPGRADES = {1: upgrade_from_format_1, 2: upgrade_from_format_2}
_MANIFEST = "manifest.json"
_SCORING, _TESTED = "model", "tested"


def save_model(tested: Model, directory: Path, refitted: Model | None = None) -> None:
    models = {_SCORING: refitted, _TESTED: tested} if refitted else {_SCORING: tested}
    for stale_path in directory.glob(f"{_TESTED}.*"):
        stale_path.unlink()
    checksums: dict[str, str] = {}
    for stem, model in models.items():
        save_state(model.to_state(explained=stem == _SCORING), directory / stem)
        checksums |= _compute_checksums(directory, stem)
    write_json(directory / _MANIFEST, {"format_version": MODEL_FORMAT, "sha256": checksums})


def load_model(directory: Path, tested: bool = False) -> Model:
    """Return the model that scores or, with `tested`, the one before any refit."""
    try:
        manifest = json.loads((directory / _MANIFEST).read_bytes())
        is_newer = manifest["format_version"] > MODEL_FORMAT
        stem = _TESTED if tested and f"{_TESTED}.json" in manifest.get("sha256", ()) else _SCORING
        actual = {} if is_newer else _compute_checksums(directory, stem)
        changed = [name for name, checksum in actual.items() if checksum != manifest["sha256"][name]]
    except OSError as error:
        raise _make_corruption_error(directory, f"{Path(error.filename).name} cannot be opened") from None
    except ValueError, KeyError, TypeError:
        raise _make_corruption_error(directory, f"{_MANIFEST} cannot be read") from None
    if is_newer:
        raise InputError(
            f"The model in {directory} has format version {manifest['format_version']}, which is newer than "
            f"the {MODEL_FORMAT} that this release reads. Upgrade semma."
        )
    if changed:
        raise _make_corruption_error(directory, f"{changed[0]} has changed since it was written")
    state = load_state(directory / stem)
    if upgrade := _UPGRADES.get(manifest["format_version"]):
        state = upgrade(state)
    return Model.from_state(state)


def was_refitted(directory: Path) -> bool:
    return (directory / f"{_TESTED}.json").is_file()


def _compute_checksums(directory: Path, stem: str) -> dict[str, str]:
    names = (f"{stem}.json", f"{stem}.npz")
    return {name: hashlib.sha256((directory / name).read_bytes()).hexdigest() for name in names}


def _make_corruption_error(directory: Path, cause: str) -> InputError:
    return InputError(
        f"The model in {directory} is damaged: {cause}. Restore the folder, or run the study again."
    )
