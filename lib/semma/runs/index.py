"""A study's home, index.html: the model in use and its health, the lists, and every run. Also latest.html."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from semma.checks import load_checks
from semma.errors import InputError
from semma.formats import money
from semma.report.templating import templates
from semma.report.trends import Point, Trend, written
from semma.runs.directory import RunDirectory, get_run_in_use, list_runs, read_approvals
from semma.runs.manifest import Manifest
from semma.storage import replacing

log = logging.getLogger(__name__)

_LEADING = {
    "bad debt captured": "of the bad debt in the top tenth",
    "captured": "captured in the top tenth",
    "AUC": "AUC, where 1 is perfect",
    "MAE": "average miss",
    "skill": "less error than no model",
}
# These mean another thing under another criterion, so no line may join the two.
_BY_CRITERION = ("skill", "test error")


@dataclass
class PastRun:
    """`status` is done, candidate, trial, blocked, failed, unfinished or unreadable.

    `obstacle` says why a candidate did not take over.
    """

    id: str
    status: str
    warnings: list[str]
    run_date: str = ""
    headline: dict[str, Any] = field(default_factory=dict)
    label: str = ""
    obstacle: str = ""


@dataclass
class PastList:
    """`promised` is what was said on the day, and `realised` what a later scoring found."""

    date: str
    run: str
    cases: int
    page: str | None
    warnings: list[str]
    promised: dict[str, Any]
    realised: dict[str, Any]
    measured_gain: dict[str, str]


@dataclass
class Home:
    """Runs and lists are newest first. `trouble` says why no model can be used, if something is damaged."""

    name: str
    runs: list[PastRun]
    lists: list[PastList]
    in_use: PastRun | None
    is_approved: bool
    trouble: str
    approvals: list[dict[str, str]]

    @classmethod
    def of(cls, folder: Path) -> Home:
        runs, used, trouble = [_past_run(run) for run in list_runs(folder)], None, ""
        approvals = []
        with suppress(InputError):
            approvals = read_approvals(folder)[::-1]
        try:
            used = get_run_in_use(folder)
        except InputError as error:
            trouble = str(error).replace(str(folder), folder.name)
        in_use = next((run for run in runs if used and run.id == used.id), None)
        is_approved = (folder / "approved.json").exists()
        return cls(folder.name, runs, _past_lists(folder), in_use, is_approved, trouble, approvals)

    @property
    def latest_good(self) -> PastRun | None:
        """The latest run that took over, or could have but for an approval; or else is in use."""
        good = (
            run
            for run in self.runs
            if run.status == "done" or (run == self.in_use and run.status != "blocked")
        )
        return next(good, None)

    @property
    def warnings(self) -> list[str]:
        """On the model in use: from its run, from its latest list, and of a retraining that failed."""
        if self.in_use is None:
            return (
                [self.trouble] if self.trouble else [text for run in self.runs[:1] for text in run.warnings]
            )
        found = list(self.in_use.warnings)
        if self.lists and (last := self.lists[0]).run == self.in_use.id:
            new = [text for text in last.warnings if not text.endswith(tuple(found))]
            found += [f"The list of {last.date}: {text}" for text in new]
        newest = next(run for run in self.runs if run.status != "trial" or run == self.in_use)
        endings = {"failed": "failed", "blocked": "was blocked", "candidate": "is only a candidate"}
        if newest != self.in_use and (ended := endings.get(newest.status)):
            which = "The newest run" + " but for trials" * (newest != self.runs[0])
            found.append(f"{which}, {newest.id}, {ended}. {newest.obstacle or ' '.join(newest.warnings)}")
        return found

    @property
    def model_figures(self) -> dict[str, str]:
        headline = self.in_use.headline if self.in_use else {}
        return {label: written(headline[name], name) for name, label in _LEADING.items() if name in headline}

    @property
    def run_columns(self) -> dict[str, bool]:
        """Each figure of the runs' headlines, and whether it is text."""
        named = [(name, value) for run in self.runs for name, value in run.headline.items()]
        return {name: isinstance(value, str) for name, value in named}

    @property
    def run_trends(self) -> list[Trend]:
        lines: dict[tuple[str, str], list[Point]] = {}
        for run in self.runs:
            for name, value in run.headline.items():
                if type(value) in (int, float) and (
                    run.status not in ("trial", "candidate") or run == self.in_use
                ):
                    criterion = run.headline.get("criterion") if name in _BY_CRITERION else None
                    point = Point(
                        f"{run.run_date} {run.id}", value, f"{run.id}/report.html", run.status == "blocked"
                    )
                    lines.setdefault((name, f"{name} ({criterion})" if criterion else name), []).append(point)
        return [
            Trend(title, {"": points}, partial(written, name=name))
            for (name, title), points in lines.items()
            if len(points) > 1
        ]

    @property
    def followed_up(self) -> list[str]:
        """The figures that lists promise, and that can be checked later."""
        return list(dict.fromkeys(name for each in self.lists for name in each.promised))

    @property
    def realised(self) -> set[str]:
        return {name for each in self.lists for name in each.realised}

    @property
    def list_trends(self) -> list[Trend]:
        trends = []
        for name in self.followed_up:
            lines = {
                side: [
                    Point(each.date, value, each.page or "")
                    for each in self.lists
                    if (value := getattr(each, side).get(name)) is not None
                ]
                for side in ("realised", "promised")
            }
            if len(lines["realised"]) > 1:
                trends.append(Trend(name, lines, partial(written, name=name)))
        return trends


def refresh_index(folder: Path) -> None:
    """Bring index.html and latest.html up to date. The runs themselves never depend on them."""
    shown = None
    try:
        # Runs that end together may overwrite each other's pages; the last one to write looks again.
        while (home := Home.of(folder)) != shown:
            with replacing(folder / "index.html") as unfinished:
                page = templates().get_template("index.html").render(home=home, written=written)
                unfinished.write_text(page, encoding="utf-8")
            if home.latest_good:
                with replacing(folder / "latest.html") as unfinished:
                    unfinished.write_text(_latest_page(folder, home, home.latest_good), encoding="utf-8")
            shown = home
    except OSError as error:
        log.warning("index.html and latest.html in %s may be out of date: %s", folder, error.strerror)


def _latest_page(folder: Path, home: Home, run: PastRun) -> str:
    """That run's report, which never changes, under a line on which model is in use today."""
    standing = templates().get_template("standing.html").render(home=home, reported=run)
    report = RunDirectory(folder / run.id).report.read_text(encoding="utf-8")
    return report.replace('href="../', 'href="').replace(
        "<body>", f'<body><p class="standing">{standing}</p>', 1
    )


def _past_run(run: RunDirectory) -> PastRun:
    try:
        if run.finished:
            summary = run.summary()
            status = "trial" if summary["trial"] else summary["status"]
            obstacle = summary["candidate"] if status == "done" else None
            about = summary["run_date"], summary["headline"], summary["label"] or "", obstacle or ""
            return PastRun(run.id, "candidate" if obstacle else status, _failed(summary), *about)
        failure = json.loads((run.path / "failure.json").read_bytes())
        cause = f"It stopped in {failure['stage'].title()}; the cause is in its private/run.log."
        return PastRun(run.id, "failed", [cause])
    except FileNotFoundError:
        return PastRun(run.id, "unfinished", ["Still running, or killed."])
    except OSError, ValueError, KeyError, TypeError:
        return PastRun(run.id, "unreadable", ["Damaged, or made by a newer release."])


def _past_lists(folder: Path) -> list[PastList]:
    """From the aggregates that each scoring leaves in lists/. The newest finding on a list counts."""
    paths = sorted(folder.glob("lists/[!.]*.json"), key=lambda path: path.stem, reverse=True)
    with suppress(InputError):
        if not (manifest := Manifest.load(folder)).is_absent:
            names = {entry.name for entry in manifest.get_active_entries()}
            paths = [path for path in paths if path.stem in names]
    lists, outcomes = [], dict[str, Any]()
    for path in paths:
        with suppress(OSError, ValueError, KeyError, TypeError):
            facts = json.loads(path.read_bytes())
            judged = {"judged_at": facts.get("judged_at", "")}
            outcomes = {row["as of"]: row | judged for row in facts["outcomes"] or []} | outcomes
            page = f"lists/{path.stem}.html" if path.with_suffix(".html").is_file() else None
            promised = _followed_up(facts["promised"], "predicted", facts["promised"])
            found = outcomes.get(path.stem, {})
            if found.get("judged_at", "") < facts.get("recorded_at", ""):  # That was a list since replaced.
                found = {}
            # What was promised is the rate with no action.
            mean = "actual" if found.get("rate with no action") is None else "rate with no action"
            realised = _followed_up(found, mean, facts["promised"])
            lists.append(
                PastList(
                    f"{facts['date']} ({number})"
                    if (number := path.stem.partition("_")[2])
                    else facts["date"],
                    facts["run"],
                    facts["cases"],
                    page,
                    _failed(facts),
                    promised,
                    realised,
                    _gain(facts),
                )
            )
    return lists


def _gain(facts: dict[str, Any]) -> dict[str, str]:
    """The measured net gain of each list before this one, as its monthly page gives it."""
    gain = (facts.get("effect") or {}).get("net gain", {})
    return {
        key: money(gain[key] / gain["lists"]) for key in ("value", "low", "high") if gain.get(key) is not None
    }


def _followed_up(figures: dict[str, Any], mean: str, promised: dict[str, Any]) -> dict[str, Any]:
    named = {"mean amount" if promised.get("AUC") is None else "event rate": figures.get(mean)}
    named |= {name: figures.get(name) for name in ("AUC", "net gain")}
    return {name: value for name, value in named.items() if value is not None}


def _failed(facts: dict[str, Any]) -> list[str]:
    return [check.message for check in load_checks(facts["checks"]) if not check.passed]
