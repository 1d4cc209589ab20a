"""Which run becomes the model in use: by itself if it is a fit successor, or else by approval."""

import getpass
import os
import shlex
from contextlib import suppress
from datetime import UTC, datetime

from semma.errors import InputError
from semma.runs.directory import (
    RunDirectory,
    find_run,
    get_approved_run,
    get_run_in_use,
    list_runs,
    read_approvals,
)
from semma.runs.index import refresh_index
from semma.runs.locking import lock_study
from semma.storage import write_json


def find_obstacle(run: RunDirectory, is_trial: bool) -> str | None:
    """Return why a run that is about to finish cannot take over by itself. Needs the study's lock."""
    if is_trial:
        return "It is a trial."
    comparison = (run.record("assess") or {}).get("comparison")
    if comparison is None:  # These notebooks store no model through `Stage`.
        return None
    if comparison["obstacle"]:
        return comparison["obstacle"]
    try:
        in_use = get_run_in_use(run.study_directory)
    except InputError as error:
        return str(error)
    if in_use and in_use.id != comparison["run"]:
        return f"Run {in_use.id} took over in the meantime, and the two have not been compared."
    if in_use and in_use.id > run.id:
        return f"The run in use, {in_use.id}, started later."
    return None


def describe_standing(run: RunDirectory) -> str:
    """Return why a run that passed its blocking checks is not in use and how to change that, or ""."""
    summary = run.summary()
    advice = f"To score with it: semma approve {shlex.quote(str(run.path))}"
    if summary["status"] != "done":
        return ""
    if summary["candidate"]:
        return f"This run is a candidate, and does not take over. {summary['candidate']}\n{advice}"
    with suppress(InputError):
        if approved := get_approved_run(run.study_directory):
            return (
                f"This run is fit to take over, but run {approved.id} is approved and stays in use.\n{advice}"
            )
    return ""


def approve_run(path: str | os.PathLike[str], by: str | None = None, note: str = "") -> RunDirectory:
    """Make a finished run the one that scoring with its study's directory uses, and log who did and why."""
    run = find_run(path)
    if runs := list_runs(RunDirectory(path).path):
        raise InputError(f"{path} is a study's folder. Name one of its runs, such as {runs[0].path}.")
    if by is None:
        by = "unknown"
        with suppress(OSError):  # A container's user may have no name.
            by = getpass.getuser()
    elif not by.strip():
        raise InputError("--by is empty. Give the name of the person who approves the run.")
    timestamp = datetime.now(UTC).isoformat(timespec="seconds")
    approval = {"run": run.id, "approved": timestamp, "by": by, "note": note}
    with lock_study(run.study_directory):
        write_json(run.study_directory / "approvals.json", [*read_approvals(run.study_directory), approval])
        write_json(run.study_directory / "approved.json", approval)
    refresh_index(run.study_directory)
    return run
