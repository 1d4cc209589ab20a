"""Follows up earlier lists, executes the monthly report, and leaves a list's totals for the study's index."""

import json
import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from semma.checks import CheckResult, Severity, list_failures, load_checks
from semma.data.streaming import compute_outcome_table
from semma.runs.directory import RunDirectory
from semma.runs.manifest import ListEntry
from semma.runs.notebooks import find_notebooks, list_standard_prose
from semma.scoring.records import ListRecord, parse_date_label
from semma.scoring.scored_list import Scoring
from semma.stats.privacy import has_enough_customers
from semma.storage import replacing, write_json
from semma.study.schema import Study

log = logging.getLogger(__name__)

_MIN_PRESENT_FRACTION = 0.1


def execute_monthly_report(
    scoring: Scoring,
    run: RunDirectory,
    study: Study,
    record: ListRecord,
    is_in_sources: Callable[[pd.Series], np.ndarray],
) -> list[CheckResult]:
    """Execute score.ipynb in a new private folder, which becomes `scoring.directory`. Returns its checks."""
    from semma.report.page import write_tables
    from semma.runs.executor import execute_notebooks

    date, private = parse_date_label(scoring.label), run.study_directory / "private"
    scoring.promised = _read_test_figures(run)
    if scoring.contacts is not None:
        scoring.contacts = scoring.contacts[scoring.contacts["date"] <= date]
    scoring_codes = {check.code for check in scoring.checks}
    scoring.checks = scoring.checks + [
        replace(check, severity=Severity.WARNING, finding=f"When the model was tested: {check.finding}")
        for check in run.read_checks()
        if not check.passed and check.code not in scoring_codes
    ]
    if scoring.recipe.id_name != "row" and len(rows := record.read_published_rows(before=date)):
        if "low" not in scoring.promised:  # A run of the first release, whose lists do not name their run.
            rows["run"] = rows["run"].replace("", run.id)
        known = compute_outcome_table(scoring.recipe, study, rows["id"], rows.get("as_of"), rows.get("key"))
        if scoring.recipe.invoices and scoring.recipe.task == "classes":
            known.loc[rows["prediction"] == 1, "y"] = np.nan  # It was late already, so nothing was foretold.
        if not scoring.recipe.target_column:  # Today's log has no event for another region's customers.
            is_present = pd.Series(is_in_sources(rows["id"]), rows.index)
            known.loc[is_present.groupby(rows["list"]).transform("mean") < _MIN_PRESENT_FRACTION, "y"] = (
                np.nan
            )
        scoring.earlier = rows.assign(outcome=known["y"], time=known["time"])
    if is_kept := not record.manifest.is_absent and os.access(run.study_directory, os.W_OK):
        private.mkdir(mode=0o700, exist_ok=True)
    scoring.directory = Path(mkdtemp(prefix=f"scoring_{scoring.label}_", dir=private if is_kept else None))
    scoring.save(scoring.directory)
    notebooks = find_notebooks(study.notebooks, "score.ipynb")
    execute_notebooks(
        notebooks, scoring.directory, {"scoring_dir": str(scoring.directory)}, time_limit=study.time_limit
    )
    write_tables([scoring.directory / "score.ipynb"], scoring.directory / "tables")
    findings = scoring.read_findings()
    checks = load_checks(findings["checks"]) if findings else scoring.checks
    for check in list_failures(checks):
        if check.code == "decay":
            log.warning(check.message)
    return checks


def write_page(scoring: Scoring, run: RunDirectory, study: Study, path: Path) -> None:
    """The page of the notebook that `execute_monthly_report` executed, with links that work from `path`."""
    from semma.report.page import build_report

    assert scoring.directory
    study_directory = run.study_directory
    earlier = [page for page in (study_directory / "lists").glob("[!.]*.html") if page.stem < scoring.label]
    pages = {"The study": study_directory / "index.html", "The model's report": run.report}
    pages |= {f"The list of {page.stem}": page for page in sorted(earlier)[-1:]}
    links = {text: _make_url(page, path.absolute().parent) for text, page in pages.items() if page.is_file()}
    title = f"{study.name}: {'a trial list' if scoring.is_trial else 'the list'} of {scoring.label}"
    build_report(
        [scoring.directory / "score.ipynb"],
        path,
        title,
        f"Scored by run {scoring.run}",
        links,
        list_standard_prose(),
    )
    if study_directory not in scoring.directory.parents:
        shutil.rmtree(scoring.directory)


def save_list_summary(scoring: Scoring, run: RunDirectory, study: Study, entry: ListEntry, out: Path) -> None:
    """Write the totals of a recorded list to lists/, and its page if it has one, for the study's index."""
    path, rows = run.study_directory / "lists" / f"{entry.name}.json", scoring.rows
    page_path, now = path.with_suffix(".html"), datetime.now(UTC).isoformat()
    previous: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        previous = json.loads(path.read_bytes())
    is_same_list = previous.get("id") == entry.id
    if is_same_list and not scoring.directory:
        return

    promised = {"AUC": run.summary().get("headline", {}).get("AUC")}
    if has_enough_customers(rows["id"]):
        promised |= {"predicted": rows["prediction"].mean(), "net gain": np.sum(rows.get("gain", np.nan))}
    summary: dict[str, Any] = {
        "id": entry.id,
        "recorded_at": previous["recorded_at"] if is_same_list else now,
    }
    summary |= {"date": scoring.label, "run": entry.run, "cases": len(rows), "list": os.path.abspath(out)}
    summary |= {"report": None, "promised": pd.Series(promised).dropna().to_dict()}
    summary["checks"] = [check.to_state() for check in scoring.checks]
    # What a replaced list's report found out about earlier lists still holds.
    summary |= {"outcomes": [], "effect": None}
    summary |= {key: previous[key] for key in ("outcomes", "effect", "judged_at") if key in previous}
    path.parent.mkdir(exist_ok=True)
    if scoring.directory:
        with replacing(page_path) as staged_path:
            write_page(scoring, run, study, staged_path)
        summary |= {"report": f"lists/{page_path.name}", "judged_at": now, **scoring.read_findings()}
    else:
        page_path.unlink(missing_ok=True)
    write_json(path, summary)


def _read_test_figures(run: RunDirectory) -> dict[str, float]:
    """Return the AUC or MAE of the run's test, with its low and high where the run has them."""
    summary = run.summary()
    figures = {name: value for name, value in summary.get("headline", {}).items() if name in ("AUC", "MAE")}
    interval = summary["key_figures"].get(next(iter(figures), None), {})
    figures |= {name: interval.get(name) for name in ("low", "high")}
    return {name: value for name, value in figures.items() if value is not None}


def _make_url(page: Path, directory: Path) -> str:
    if page.drive != directory.drive:
        return page.as_uri()
    return quote(Path(os.path.relpath(page, directory)).as_posix())
