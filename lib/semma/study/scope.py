"""Where each setting takes effect. One that would be ignored is refused."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from semma.errors import InputError
from semma.study.document import Document, Key, dotted
from semma.study.messages import blocks_at
from semma.study.schema import Study
from semma.study.sources import Settings, Source

# What `semma score` acts on, beside where each source is and how it is read. All else is in the model.
FOR_SCORING = (
    *("run_date", "vars", "observe.dates", "where", "exposure", "actions", "control", "holdout", "contacts"),
    *("keep", "reasons", "checks.max_drift", "seed", "dask", "time_limit", "notebooks"),
)
# The first stage whose results depend on each key. For any other key that is Sample. A * is a list's index.
_FIRST_STAGES = {
    "model": (
        *("models", "effort", "champion", "monotone", "refit", "reasons", "rules", "limits.alert_rate"),
        *("contacts", "actions.*.recovery"),
    ),
    "assess": (
        *("checks", "control", "holdout", "rules.experiment"),
        *("actions.*.cost", "actions.*.capacity", "actions.*.after", "actions.*.rest"),
    ),
    "": ("dask", "time_limit", "notebooks"),
}
STAGES = ("sample", "explore", "modify", "model", "assess")
_FOR_READING = {*Source.model_fields, "time", "event"}
_FILE_SETTINGS = ("encoding", "separator", "sheet", "catalog", "header", "footer")
_FORMATS = {".csv": "separator", ".tsv": "separator", ".xlsx": "sheet", ".xls": "sheet", ".parquet": ""}
_FORMATS |= {".sas7bdat": "catalog", ".xpt": "catalog"}


def check_for_run(study: Study) -> None:
    """Refuse a setting that, beside the others, could do nothing."""
    needs: list[tuple[Settings, str, Key, object, str]] = [
        (
            study,
            "rules",
            (),
            study.events or any(each.event or each.due for each in study.ledgers.values()),
            "events",
        ),
        (study, "look_back", (), study.history or study.events or study.ledgers, "a source with times"),
        (study, "control", (), study.actions, "`actions`"),
        (study.split, "test", ("split",), not study.split.column, "a split that is not by `column`"),
    ]
    for key, source in sources_in(study):
        needs += [(source, name, key, source.query, "a `query`") for name in ("params", "url_env")]
        needs += [(source, name, key, source.path, "a `path`") for name in _FILE_SETTINGS]
        if (own := _FORMATS.get(Path(source.path or "").suffix.lower())) is not None:
            others = {"separator", "sheet", "catalog"} - {own}
            needs += [(source, name, key, False, "a file of another format") for name in sorted(others)]
    for block, name, key, is_met, need in needs:
        if not is_met and getattr(block, name) != type(block).model_fields[name].default:
            raise InputError(f"`{dotted((*key, name))}` has no effect here, as it needs {need}. Remove it.")


def check_for_scoring(stored: Document, changed: Document, keys: Collection[Key]) -> None:
    """Refuse a change, made by `--set` to `keys`, that the stored model cannot follow."""
    before, after = dict(_leaves(stored)), dict(_leaves(changed))
    differing = [key for key in after if after[key] != before.get(key)]
    differing += [key for key in keys if any(old[: len(key)] == key for old in before.keys() - after.keys())]
    for variable in [key[-1] for key in differing if key[0] == "vars"]:
        used = re.compile(rf"\{{{re.escape(str(variable))}\b")
        users = [key for key, text in after.items() if used.search(str(text))]
        differing += [key for key in users if key[0] not in ("name", "description", "derive")]
    for key in differing:
        if not is_for_scoring(key):
            raise InputError(
                f"--set: `{dotted(key)}` was fixed when the model was made, so scoring cannot change it. "
                "Give it to `semma run`, and score with the new run."
            )


def is_for_scoring(key: Key) -> bool:
    if any(f"{dotted(key)}.".startswith(f"{name}.") for name in FOR_SCORING):
        return True
    for depth in range(1, len(key) + 1):
        if any(issubclass(block, Source) for block in blocks_at(key[:depth])):
            return len(key) == depth or key[depth] in _FOR_READING
    return False


def sources_in(study: Study) -> list[tuple[Key, Source]]:
    """Every source that the study names, under whatever key."""
    return [(key, value) for key, value in _walk(study) if isinstance(value, Source)]


def is_read_by(key: str, stage: str) -> bool:
    """Return whether the dotted `key` can affect the results of `stage`, or of an earlier one."""
    first_stage, key = "sample", re.sub(r"(?<=^actions\.)\d+", "*", key)
    for candidate, prefixes in _FIRST_STAGES.items():
        if any(f"{key}.".startswith(f"{prefix}.") for prefix in prefixes):
            first_stage = candidate
    return first_stage in STAGES[: STAGES.index(stage) + 1]


def list_values(study: Study) -> dict[str, str]:
    """Return the value at each dotted key, as text."""
    return {dotted(key): _format_value(value) for key, value in _walk(study) if key}


def _walk(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    yield key, value
    for name, item in _get_children(value).items():
        yield from _walk(item, (*key, name))


def _get_children(value: Any) -> dict[Any, Any]:
    """Return the parts of a block, or of a list or dict of blocks."""
    if isinstance(value, Settings):
        return vars(value)
    items = dict(enumerate(value)) if isinstance(value, list) else value if isinstance(value, dict) else {}
    return items if any(isinstance(item, Settings) for item in items.values()) else {}


def _format_value(value: Any) -> str:
    return repr(list(_get_children(value)) or value) if not isinstance(value, Settings) else "given"


def _leaves(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _leaves(item, (*key, name))
    else:
        yield key, value
