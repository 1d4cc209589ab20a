"""Loads a study from the user's file or from a run, and writes the two copies that a run keeps."""

import glob
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self, get_args

import yaml
from pydantic import ValidationError

from semma.ensemble.kinds import check_champion, check_models
from semma.errors import InputError, did_you_mean, mask_passwords
from semma.study.document import Document, Key, apply_setting, dotted, map_text, read_document
from semma.study.messages import blocks_at, describe_mistakes, unknown_key
from semma.study.placeholders import escape_placeholders, fill_placeholders
from semma.study.schema import Study
from semma.study.scope import check_for_scoring, sources_in
from semma.study.sources import Source

SOURCES = ("table", "history", "events")
Changes = Iterable[str] | Mapping[str, object]
PathLike = str | os.PathLike[str]


@dataclass
class StudyFile:
    """A study as typed, with its placeholders unfilled. Relative paths start at the folder of `path`."""

    path: Path
    document: Document
    lines: dict[Key, int] = field(default_factory=dict)
    changed: list[Key] = field(default_factory=list)

    @classmethod
    def read(cls, path: PathLike) -> Self:
        path = Path(path).expanduser()
        document, lines = read_document(path)
        return cls(path.parent.resolve() / path.name, map_text(document, _spelled_out), lines)

    def change(self, settings: Changes) -> Self:
        """Apply `--set`. A relative path given there is first looked for in the working folder."""
        if isinstance(settings, Mapping):
            settings = [f"{key}={_as_text(value)}" for key, value in settings.items()]
        for setting in [settings] if isinstance(settings, str) else settings:
            before = json.dumps(self.document, ensure_ascii=False)
            key = apply_setting(self.document, setting)
            known = [name for block in blocks_at(key[:-1]) for name in block.model_fields]
            if known and isinstance(key[-1], str) and key[-1] not in known:
                raise InputError(f"--set: {unknown_key(key, self.document)}")
            if "vars" in key[:-1] or "params" in key[:-1]:
                _require_mention(key, before)
            self.changed.append(key)
            self.document = map_text(map_text(self.document, _spelled_out), partial(_from_here, key))
        return self

    def override(self, settings: Mapping[str, object]) -> Self:
        """Return a copy in which the top-level `settings`, which hold no placeholders, replace the file's."""
        return replace(self, document=self.document | escape_placeholders(dict(settings)))

    def resolved(self) -> Document:
        """The settings with placeholders filled and paths absolute."""
        try:
            document = fill_placeholders(self.document)
        except InputError as error:
            raise InputError(mask_passwords(f"{self.path.name}: {error}")) from None
        map_text(document, self._refuse_password)
        return map_text(
            document, lambda text, key: absolute(text, self.path.parent) if _is_path(key) else text
        )

    def study(self) -> Study:
        document = self.resolved()
        try:
            study = Study.model_validate(document)
        except ValidationError as error:
            raise InputError(describe_mistakes(error, document, self._where)) from None
        members = check_models(study.models)
        if not study.notebooks:  # one's own may add members and combiners
            check_champion(study.champion, [*members, *study.predictions, "rules"])
        return study

    def _refuse_password(self, text: str, key: Key) -> None:
        if mask_passwords(text) != text:
            raise InputError(
                f"{self._where(key)}: `{dotted(key)}` holds a password, and runs keep a copy of the study. "
                "Put the database's URL in the environment variable SEMMA_DATABASE_URL, and write a `query`."
            )

    def _where(self, key: Key) -> str:
        if key and any(key[: len(changed)] == changed[: len(key)] for changed in self.changed):
            return "--set"
        line = self.lines.get(key) or (len(key) > 1 and self.lines.get(key[:-1]))
        return f"{self.path.name}, line {line}" if key and line else self.path.name


def absolute(path: str, folder: Path) -> str:
    """A URL is left as it is, for the source to refuse."""
    return path if "://" in path else os.path.abspath(folder / os.path.expanduser(path))


def _is_path(key: Key) -> bool:
    return key == ("notebooks",) or (_is_source(key[:-1]) and key[-1] in ("path", "catalog"))


def _is_source(key: Key) -> bool:
    return any(issubclass(block, Source) for block in blocks_at(key))


def _from_here(changed: Key, text: str, key: Key) -> str:
    is_here = key[: len(changed)] == changed and _is_path(key) and (os.path.exists(text) or glob.glob(text))
    return escape_placeholders({"path": os.path.abspath(text)})["path"] if is_here else text


def _as_text(value: object) -> str:
    return json.dumps(value, default=str) if isinstance(value, list | dict | None) else str(value)


def _require_mention(key: Key, study_text: str) -> None:
    """The names under `vars` and `params` are the user's own, so the model cannot find a misspelt one."""
    names = re.findall(r'[{:](\w+)|"(\w+)":', study_text)
    known = [placeholder or name for placeholder, name in names]
    if key[-1] not in known:
        raise InputError(f"--set: the study does not use `{dotted(key)}`.{did_you_mean(key[-1], known)}")


def _spelled_out(text: str, key: Key) -> Any:
    """The long forms of `table: customers.csv` and `ignore: SEX`."""
    if _is_source(key):
        return {"path": text}
    for block in blocks_at(key[:-1]):
        if setting := block.model_fields.get(str(key[-1])):
            forms = get_args(setting.annotation)
            words = [word for form in forms for word in get_args(form)]  # such as the `all` of `fixed`
            if setting.annotation == list[str] or (
                list[str] in forms and str not in forms and text not in words
            ):
                return [text]
    return text


class HasModel(Protocol):
    @property
    def model(self) -> Path: ...


def load_study(path: PathLike, settings: Changes = ()) -> Study:
    """Read and validate a study file. `settings` are `KEY=VALUE` texts, as for `--set`, or a dict."""
    return StudyFile.read(path).change(settings).study()


def study_for_scoring(
    run: HasModel,
    settings: Changes = (),
    table: PathLike | None = None,
    history: PathLike | None = None,
    events: PathLike | None = None,
    as_of: str | date | None = None,
    ledgers: Mapping[str, PathLike] | None = None,
) -> Study:
    """The study that `run` was made from, for another period. `as_of` is the default run date."""
    file = _stored_study(run.model)
    if "{run_date" in str(file.document.get("observe")):
        file.change({"run_date": date.today()})
    if day := re.match(r"\d{4}-\d\d-\d\d", str(as_of)):
        file.change({"run_date": day[0]})
    stored, file.changed = deepcopy(file.document), []
    check_for_scoring(stored, file.change(settings).document, file.changed)
    for name, path in zip(SOURCES, (table, history, events), strict=True):
        if path is not None:
            _replace_source(file.document, name, path, f"`{name}`. Leave out --{name}.")
    for name, path in (ledgers or {}).items():
        known = file.document.get("ledgers") or {}
        _replace_source(known, name, path, f'a ledger "{name}".{did_you_mean(name, known)}')
    return file.study()


def refuse_overwriting(run: HasModel, study: Study, out: Path) -> None:
    """Refuse to write `out` over or into a source: one that is being scored, or one of the study's own."""
    sources = sources_in(study)
    for load in (
        lambda: _stored_study(run.model).study(),
        lambda: load_study(run.model.parent / "study.yml"),
    ):
        with suppress(InputError):  # an environment variable that today's sources do without
            sources += sources_in(load())
    for key, source in sources:
        if source.covers(out):
            raise InputError(
                f"{out} would replace or join the data of `{dotted(key)}`, at {source.path}. "
                "Give the list another name or folder."
            )


def save_resolved(file: StudyFile, path: Path) -> None:
    """Write a study file with the same meaning, whatever the day, the folder and the environment."""
    document = escape_placeholders({**file.resolved(), "seed": file.study().seed})
    path.write_text(yaml.safe_dump(document, sort_keys=False, allow_unicode=True), encoding="utf-8")


def save_for_scoring(file: StudyFile, model: Path) -> None:
    """Keep the study with the model, its placeholders unfilled."""
    # A run date that was kept would have every month's scoring read the same old period.
    document = {key: value for key, value in file.document.items() if key != "run_date"}
    places = [str(file.path)]
    with suppress(ValueError):  # on Windows, no relative path leads to another drive
        places.insert(0, Path(os.path.relpath(file.path, model.resolve())).as_posix())
    stored = {"places": places, "settings": document}
    (model / "study.json").write_text(json.dumps(stored, indent=2), encoding="utf-8")


def _stored_study(model: Path) -> StudyFile:
    try:
        stored = json.loads((model / "study.json").read_bytes())
        # The relative place comes first, so that a project that was copied whole reads its own data.
        places = [Path(os.path.normpath(model.resolve() / place)) for place in stored["places"]]
        return StudyFile(next(filter(os.path.exists, places), places[-1]), dict(stored["settings"]))
    except OSError, ValueError, LookupError, TypeError:
        raise InputError(
            f"The model in {model} is damaged: study.json cannot be read. "
            "Restore the folder, or run the study again."
        ) from None


def _replace_source(sources: Document, name: str, path: PathLike, lacking: str) -> None:
    if sources.get(name) is None:
        raise InputError(f"This model was made without {lacking}")
    kept = {key: value for key, value in sources[name].items() if key not in ("query", "params")}
    sources[name] = kept | escape_placeholders({"path": absolute(os.fspath(path), Path.cwd())})
