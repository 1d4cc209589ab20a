"""Runs a study from its file to a finished run folder."""

import os
import platform
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from semma import __version__
from semma.checks import is_blocked, load_checks
from semma.durations import parse_fixed_duration
from semma.errors import InputError, RunError, did_you_mean
from semma.runs.approval import find_obstacle
from semma.runs.directory import FORMAT_VERSION, RunDirectory, get_study_directory
from semma.runs.drafts import copy_stages, find_reusable
from semma.runs.index import refresh_index
from semma.runs.locking import lock_study
from semma.runs.manifest import initialize_manifest
from semma.runs.notebooks import find_notebooks, get_stage_name, is_needed, list_standard_prose
from semma.runs.stages import apply_overrides, get_draft_directory, save_study
from semma.storage import replacing, write_json
from semma.study.document import dotted
from semma.study.loading import Changes, PathLike, StudyFile
from semma.study.schema import Study
from semma.study.scope import STAGES, check_for_run, sources_in

_LIBRARIES = ("lightgbm", "numba", "numpy", "pandas", "papermill", "pyarrow", "scikit-learn", "scipy")


def run_study(
    path: PathLike,
    out: PathLike = "reports",
    settings: Changes = (),
    *,
    trial: bool = False,
    label: str | None = None,
) -> RunDirectory:
    """Execute a study's notebooks into a new directory, as `semma run` does.

    Wrong input raises InputError, and any other failure of a notebook RunError. A failed blocking check
    raises nothing: the summary's status is then "blocked".

    Parameters
    ----------
    path : path-like
        The study file.
    out : path-like
        The directory that holds each study's runs.
    settings : dict, or list of str
        Changes to the study, as for `--set`.
    trial : bool
        Whether the run scores only if it is named or approved.
    label : str, optional
        The run's name in tables.

    Returns
    -------
    RunDirectory
        Its `report` is the page's path, and `summary()` gives summary.json.

    Examples
    --------
    >>> finished = run_study("study.yml", settings={"models": ["regression"], "folds": 2}, trial=True)
    >>> finished.report.name, finished.summary()["trial"]
    ('report.html', True)
    """
    return _run(StudyFile.read(path).change(settings), out, trial, label)


def finish_draft(
    path: PathLike,
    out: PathLike = "reports",
    settings: Changes = (),
    draft: PathLike | None = None,
    *,
    trial: bool = False,
    label: str | None = None,
) -> RunDirectory:
    """As `run_study`, but take over from `draft` the stages that would give the same result again."""
    file = StudyFile.read(path).change(settings)
    return _run(file, out, trial, label, RunDirectory(draft or get_draft_directory(file)))


def _run(
    file: StudyFile, out: PathLike, is_trial: bool, label: str | None, draft: RunDirectory | None = None
) -> RunDirectory:
    started, clock = datetime.now(UTC), time.monotonic()
    study = file.study()
    notebooks = [path for path in find_notebooks(study.notebooks) if is_needed(path, study)]
    _check_before_starting(study)
    reusable = find_reusable(draft, file, notebooks) if draft else {}
    run = _create_run(get_study_directory(out, study.name))

    from semma.runs.executor import execute_notebooks  # not before the checks, as Jupyter is slow to load

    def require_record(notebook: Path) -> None:
        stage = get_stage_name(notebook)
        if stage in STAGES and not run.record_path(stage).is_file():
            raise RunError(
                "The notebook never recorded that it finished. Its call of `stage.finish` must come after "
                "every change that it makes."
            )

    try:
        initialize_manifest(run.study_directory)
        if draft:
            copy_stages(draft, reusable, run)
        save_study(file, run)
        seconds = execute_notebooks(
            [notebook for notebook in notebooks if notebook not in reusable],
            run.notebooks,
            {"study": str(run.study), "run_dir": str(run.path)},
            time_limit=study.time_limit,
            log=run.log,
            after_each=require_record,
            working_directory=Path(study.notebooks or notebooks[0].parent),
        )
        from semma.report.page import build_report, write_tables

        save_study(apply_overrides(file, run), run)
        executed = [run.notebooks / path.name for path in notebooks]
        write_tables(executed, run.tables)
        run_date = f"run date {study.run_date or started.astimezone().date()}"
        stamp = " · ".join(filter(None, [f"Run {run.id}", label, "a trial" * is_trial, run_date]))
        links = {"All runs and lists": "../index.html"}
        with replacing(run.report) as unfinished:
            build_report(executed, unfinished, study.name, stamp, links, list_standard_prose())
        seconds["total"] = round(time.monotonic() - clock, 2)
        summary = _build_summary(run, study, started, seconds) | {"label": label or None, "trial": is_trial}
        with lock_study(run.study_directory):
            write_json(run.path / "summary.json", summary | {"candidate": find_obstacle(run, is_trial)})
    except BaseException as error:
        _record_failure(run, error)
        raise
    finally:
        refresh_index(run.study_directory)
    return run


def _check_before_starting(study: Study) -> None:
    """What can be refused without a kernel, and so at once."""
    if study.time_limit is not None:
        parse_fixed_duration(study.time_limit, "`time_limit`")
    check_for_run(study)
    for key, source in sources_in(study):
        name, path = dotted(key), source.path
        if path and not os.path.exists(path) and not re.search(r"[*?[]", path):
            suggestion = did_you_mean(Path(path).name, [each.name for each in Path(path).parent.glob("*")])
            raise InputError(
                f"`{name}.path` names {path}, which does not exist.{suggestion} "
                "A relative path starts at the study file's folder."
            )


def _create_run(directory: Path) -> RunDirectory:
    try:
        return RunDirectory.create(directory)
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(
            f"Cannot make a run in {directory}: {error.strerror}. Choose another --out."
        ) from None


def _record_failure(run: RunDirectory, error: BaseException) -> None:
    if run.finished:
        return
    error.add_note(f"The log: {run.log}")
    stage = next((stage for stage in STAGES if not run.record_path(stage).is_file()), "report")
    with suppress(OSError):  # the disk may be full
        run.report.unlink(missing_ok=True)
        # The message may quote a customer's data, so it stays in the private log.
        write_json(run.path / "failure.json", {"stage": stage, "error": type(error).__name__})


def _build_summary(
    run: RunDirectory, study: Study, started: datetime, seconds: dict[str, float]
) -> dict[str, Any]:
    records = []
    for stage in STAGES:
        if (record := run.record(stage)) is None:
            raise RunError(
                f"The {stage.title()} stage has no record of finishing. Did a later notebook undo it?"
            )
        records.append(record)
    checks = [check for record in records for check in record.get("checks", ())]
    return {
        "format_version": FORMAT_VERSION,
        "status": "blocked" if is_blocked(load_checks(checks)) else "done",
        "study": study.name,
        "run": run.id,
        "run_date": study.run_date or started.astimezone().date().isoformat(),
        "started": started.isoformat(timespec="seconds"),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": study.seed,
        **{key: _merge_records(records, key) for key in ("headline", "key_figures", "test_errors", "inputs")},
        "checks": checks,
        "versions": {
            "semma": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in _LIBRARIES},
        },
        "timings": seconds,
    }


def _merge_records(records: list[dict[str, Any]], key: str) -> dict[str, Any]:
    return {name: value for record in records for name, value in record.get(key, {}).items()}
