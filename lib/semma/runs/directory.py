"""The folder that one run leaves, and the choice of a run among a study's."""

import json
import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from semma.checks import CheckResult, load_checks
from semma.errors import InputError
from semma.runs.migration import upgrade_summary

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)
_RUN_ID = re.compile(r"\d{4}-\d\d-\d\d_\d{6}_\d{3}")


@dataclass(frozen=True, init=False)
class RunDirectory(os.PathLike[str]):
    """One run's folder. The run is finished once `summary.json` is there."""

    path: Path

    def __init__(self, path: str | os.PathLike[str]) -> None:
        object.__setattr__(self, "path", Path(os.path.abspath(os.path.expanduser(path))))

    def __fspath__(self) -> str:
        return str(self.path)

    @classmethod
    def create(cls, get_study_directory: Path) -> Self:
        """A new, empty run, named for the moment in UTC, so that names sort by start."""
        get_study_directory.mkdir(parents=True, exist_ok=True)
        while True:
            run = cls(get_study_directory / datetime.now(UTC).strftime("%Y-%m-%d_%H%M%S_%f")[:-3])
            try:
                run.path.mkdir()
            except FileExistsError:
                continue
            return run.prepare()

    def prepare(self) -> Self:
        for directory in (self.tables, self.model, self.notebooks):
            directory.mkdir(parents=True, exist_ok=True)
        self.private.mkdir(mode=0o700, exist_ok=True)
        return self

    @property
    def original(self) -> RunDirectory:
        """The finished run of which this is the working copy, or else this run."""
        is_copy = self.path.parts[-2:] == ("private", "draft")
        return RunDirectory(self.path.parents[1]) if is_copy else self

    @property
    def id(self) -> str:
        return self.original.path.name

    @property
    def is_dated(self) -> bool:
        """Whether `semma run` or `semma finish` made it, unlike a draft."""
        return bool(_RUN_ID.fullmatch(self.id))

    @property
    def study_directory(self) -> Path:
        return self.original.path.parent

    @property
    def private(self) -> Path:
        return self.path / "private"

    @property
    def tables(self) -> Path:
        return self.path / "tables"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def notebooks(self) -> Path:
        return self.path / "notebooks"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def study(self) -> Path:
        return self.path / "study.yml"

    @property
    def log(self) -> Path:
        return self.private / "run.log"

    @property
    def finished(self) -> bool:
        return (self.path / "summary.json").is_file()

    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`, which docs/scheduling.md describes."""
        if not self.finished:
            raise InputError(f"{self.path} is not a finished run: it has no summary.json. Use another run.")
        try:
            summary = json.loads((self.path / "summary.json").read_bytes())
            is_newer = summary["format_version"] > FORMAT_VERSION
            if not is_newer and summary["status"] not in ("done", "blocked"):
                raise ValueError("unknown status")
        except OSError, ValueError, KeyError, TypeError:
            raise InputError(
                f"{self.path} is damaged: its summary.json cannot be read. Restore it, or use another run."
            ) from None
        if is_newer:
            raise InputError(
                f"{self.path} has format version {summary['format_version']}, which is newer than the "
                f"{FORMAT_VERSION} that this release reads. Upgrade semma."
            )
        return summary if "key_figures" in summary else upgrade_summary(summary, self.path)

    def read_checks(self) -> list[CheckResult]:
        return load_checks(self.summary().get("checks", ()))

    def record_path(self, stage: str) -> Path:
        return self.private / f"{stage}.done.json"

    def record(self, stage: str) -> dict[str, Any] | None:
        """What a stage gave to `finish_stage`, or None if it has not got that far."""
        path = self.record_path(stage)
        return json.loads(path.read_bytes()) if path.is_file() else None


def get_study_directory(out: str | os.PathLike[str], name: str) -> Path:
    """Where a study's runs go: always directly in `out`, under a name that every file system takes."""
    safe = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", name)[:80].strip(". ")
    directory = Path(os.path.abspath(os.path.expanduser(out))) / (safe or "study")
    # Windows keeps some names for devices. Elsewhere, a folder that already has one stays in use.
    return (
        directory.with_name(f"_{safe}") if _DEVICE_NAME.match(safe) and not directory.is_dir() else directory
    )


def list_runs(directory: Path) -> list[RunDirectory]:
    """A study's runs, finished or not, newest first."""
    paths = directory.iterdir() if directory.is_dir() else ()
    return [RunDirectory(path) for path in sorted(paths, reverse=True) if _RUN_ID.fullmatch(path.name)]


def _find_latest_successor(directory: Path) -> RunDirectory | None:
    """Return the latest run that was fit to take over by itself."""
    for run in list_runs(directory):
        if run.finished and (summary := run.summary())["status"] == "done" and not summary["candidate"]:
            return run
    return None


def get_approved_run(directory: Path) -> RunDirectory | None:
    path = directory / "approved.json"
    if not path.exists():
        return None
    try:
        run = RunDirectory(directory / json.loads(path.read_bytes())["run"])
    except OSError, ValueError, KeyError, TypeError:
        raise InputError(f"{path} is damaged. Approve a run again with `semma approve RUN`.") from None
    if not run.finished:
        raise InputError(f"The approved run {run.path} is gone. Restore it, or `semma approve` another.")
    return run


def read_approvals(study_directory: Path) -> list[dict[str, str]]:
    """Return every approval, oldest first, with the keys run, approved, by and note."""
    path = study_directory / "approvals.json"
    if not path.exists():
        with suppress(OSError, ValueError, KeyError, TypeError):
            return [_complete_approval(json.loads((study_directory / "approved.json").read_bytes()))]
        return []
    try:
        return list(map(_complete_approval, json.loads(path.read_bytes())))
    except OSError, ValueError, KeyError, TypeError:
        raise InputError(f"{path} is damaged. Restore it, or rename it to start a new log.") from None


def _complete_approval(approval: dict[str, str]) -> dict[str, str]:
    return {"run": approval["run"], "approved": approval["approved"], "by": "", "note": ""} | approval


def get_run_in_use(directory: Path) -> RunDirectory | None:
    """The run that scoring uses: the approved one, else the last to take over. Damage is an InputError."""
    return get_approved_run(directory) or _find_latest_successor(directory)


def find_run(path: str | os.PathLike[str], warn: bool = True) -> RunDirectory:
    """The finished run at `path`, or the run in use if `path` is a study's folder."""
    run = RunDirectory(path)
    if run.path.name == "report.html":
        run = RunDirectory(run.path.parent)
    if not run.path.is_dir():
        raise InputError(
            f"{run.path} is not a folder. Name a run, or a study's folder: reports/<study name>."
        )
    if not (run.finished or run.model.is_dir()):
        run = get_run_in_use(run.path) or _raise_no_run(run.path)
        if warn and not get_approved_run(run.study_directory):
            _warn_of_newer_run(run)
    for check in run.read_checks():
        if warn and check.blocks:
            log.warning("Run %s failed a blocking check: %s", run.id, check.message)
    return run


def _warn_of_newer_run(in_use: RunDirectory) -> None:
    newer = (run for run in list_runs(in_use.study_directory) if run.id > in_use.id and run.finished)
    if newest := next((run for run in newer if not run.summary()["trial"]), None):
        state = "blocked by a check" if newest.summary()["status"] == "blocked" else "only a candidate"
        log.warning("The newest run, %s, is %s, so run %s is used.", newest.id, state, in_use.id)


def _raise_no_run(directory: Path) -> RunDirectory:
    if list_runs(directory):
        raise InputError(
            f"No run in {directory} finished, passed its blocking checks and took over; its index.html lists "
            "them. Run the study again, or approve or name a finished run."
        )
    studies = [str(path.parent) for path in sorted(directory.glob("*/index.html"))]
    advice = f"Name one study's folder: {', '.join(studies[:5])}" if studies else "`semma run` makes one"
    raise InputError(f"{directory} holds no run. {advice}.")
