"""The directory in which a stage works, and the record that it leaves there when it finishes."""

import logging
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from semma.errors import InputError, did_you_mean
from semma.runs.directory import RunDirectory, get_study_directory
from semma.runs.notebooks import CHECKOUT
from semma.storage import write_json
from semma.study.document import dotted
from semma.study.loading import PathLike, StudyFile, save_for_scoring, save_resolved
from semma.study.schema import Study
from semma.study.scope import STAGES, check_for_run, is_read_by, list_values, sources_in

log = logging.getLogger(__name__)


@dataclass
class Workspace:
    """One stage's study and directory. Opening it writes nothing."""

    stage: str
    file: StudyFile
    study: Study
    directory: RunDirectory

    @classmethod
    def open(cls, stage: str, study_path: PathLike = "", run_path: PathLike = "") -> Self:
        """With no `study_path` the study is that of `run_path`, or else the demo.

        With no `run_path` the directory is reports/<study name>/draft. The work on a finished run goes to a
        copy of it, private/draft.
        """
        if stage not in STAGES:
            raise InputError(
                f'"{stage}" is not one of the five stages.{did_you_mean(stage, STAGES)} '
                "A chapter reads the run with `run = open_run(run_dir or study)`."
            )
        earlier_stages = STAGES[: STAGES.index(stage)]
        # papermill passes a path such as 202403 as a number.
        study_path, run_path = (
            str(each) if isinstance(each, int | float) else each for each in (study_path, run_path)
        )
        if not study_path and run_path and RunDirectory(run_path).study.is_file():
            study_path = RunDirectory(run_path).study
        file = StudyFile.read(study_path or get_demo_study_path())
        directory = RunDirectory(run_path or get_draft_directory(file, is_demo=not study_path))
        if directory.finished and earlier_stages:
            directory = _select_working_copy(directory, earlier_stages)
        if earlier_stages:
            file = apply_overrides(file, directory)
        study = file.study()
        check_for_run(study)
        for earlier_stage in earlier_stages:
            if reason := find_stale_reason(directory, earlier_stage, study):
                raise InputError(reason)
        return cls(stage, file, study, directory)

    def begin_writing(self) -> None:
        """Prepare the directory. The stage no longer counts as finished, nor do those that used its work."""
        if self.directory.finished:
            self.directory = _create_working_copy(self.directory)
        invalidate_stage(self.directory.prepare(), self.stage)

    def finish(self, results: dict[str, Any], overrides: dict[str, Any] | None = None) -> None:
        """Record that the stage finished. `overrides` are the settings that its notebook changed."""
        self.begin_writing()
        file = self.file.override(overrides or {})
        if not (self.directory.study.is_file() and os.path.samefile(file.path, self.directory.study)):
            save_study(file, self.directory)
        record = {"settings": list_values(file.study()), "overrides": overrides or {}}
        write_json(self.directory.record_path(self.stage), results | record)


def save_study(file: StudyFile, directory: RunDirectory) -> None:
    save_resolved(file, directory.study)
    save_for_scoring(file, directory.model)


def apply_overrides(file: StudyFile, directory: RunDirectory) -> StudyFile:
    """Return `file` with the settings that the Sample notebook changed in `directory`."""
    return file.override((directory.record("sample") or {}).get("overrides", {}))


def invalidate_stage(directory: RunDirectory, name: str) -> None:
    """Delete the record of the stage `name`, and those of the later stages that used its work."""
    invalid_stages = {name}
    for stage in STAGES[STAGES.index(name) :]:
        if stage == name or invalid_stages & set(list_used_stages(directory, stage)):
            invalid_stages.add(stage)
            directory.record_path(stage).unlink(missing_ok=True)


def list_used_stages(directory: RunDirectory, stage: str) -> list[str]:
    """Return the stages whose work `stage` read; all the earlier ones if its record does not say."""
    return (directory.record(stage) or {}).get("used", STAGES[: STAGES.index(stage)])


def find_stale_reason(directory: RunDirectory, stage: str, study: Study) -> str | None:
    """Return why the work of `stage` in `directory` does not hold for `study`, or None if it does."""
    notebook_name = get_notebook_name(stage)
    if (record := directory.record(stage)) is None:
        return (
            f"The {stage.title()} stage has not run to its end in {directory.path}. "
            f"Run {notebook_name} first, with the same study and run_dir."
        )
    changes = [f"The study's `{key}`" for key in list_changed_keys(record, study) if is_read_by(key, stage)]
    # A finished run can still be opened after next month's extract has replaced its files.
    if "file_stamps" in record and not directory.is_dated:
        changes += sorted(
            {path for path, _ in read_file_stamps(study).items() ^ record["file_stamps"].items()}
        )
    if not changes:
        return None
    return (
        f"{changes[0]} has changed since the {stage.title()} stage read it. "
        f"Run {notebook_name} again, and then the stages after it."
    )


def list_changed_keys(record: dict[str, Any], study: Study) -> list[str]:
    """Return the dotted keys whose values in `study` differ from those in a stage's `record`."""
    actual = list_values(study)
    expected = record.get("settings", actual)
    return [key for key in expected | actual if expected.get(key) != actual.get(key)]


def read_file_stamps(study: Study) -> dict[str, str]:
    """Return the size and modification time of each file that cases are built from."""
    sources = (source for key, source in sources_in(study) if is_read_by(dotted(key), "sample"))
    paths = (path for source in sources for path in source.files())
    return {str(path): f"{path.stat().st_size} {path.stat().st_mtime_ns}" for path in paths}


def get_notebook_name(stage: str) -> str:
    return f"{STAGES.index(stage) + 1}_{stage}.ipynb"


def get_draft_directory(file: StudyFile, is_demo: bool = False) -> RunDirectory:
    """Return the directory of the stages that run alone, with no `run_dir`."""
    reports_directory = file.path.parents[1] if is_demo else file.path.parent / "reports"
    return RunDirectory(get_study_directory(reports_directory, file.study().name) / "draft")


def get_demo_study_path() -> Path:
    """Return the path of the demo's study, which is simulated on first use."""
    from semma.demo import write_demo

    path = (CHECKOUT or Path.cwd()) / "reports" / "demo-data" / "study.yml"
    return path if path.is_file() else write_demo(path.parent)


def _select_working_copy(run: RunDirectory, earlier_stages: Iterable[str]) -> RunDirectory:
    """Return the working copy of a finished `run` if it has all the `earlier_stages`, or else `run`."""
    copy = RunDirectory(run.private / "draft")
    missing_stage = next((stage for stage in earlier_stages if copy.record(stage) is None), None)
    if missing_stage and copy.path.exists():
        message = "%s has not run since your last change, so this starts from the finished run."
        log.warning(message, missing_stage.title())
    return run if missing_stage else copy


def _create_working_copy(run: RunDirectory) -> RunDirectory:
    copy = RunDirectory(run.private / "draft")
    shutil.rmtree(copy.path, ignore_errors=True)
    excluded = shutil.ignore_patterns("draft", "notebooks", "tables", "report.html", "summary.json")
    shutil.copytree(run.path, copy.path, ignore=excluded)
    return copy
