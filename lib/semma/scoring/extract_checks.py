"""Whether today's extracts are complete, current, and like the earlier ones. If not, there is no list."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from semma.data.observation import get_last_date
from semma.data.sources.extract_snapshot import ExtractSnapshot, capture_snapshot
from semma.data.sources.extracts import Extract, find_latest_timestamp, list_used_columns
from semma.data.sql import timestamps
from semma.data.sql.clauses import get_table_name
from semma.data.streaming import ScoringBatches
from semma.errors import InputError, did_you_mean
from semma.io.names import name_key
from semma.model.pipeline import Model
from semma.quality import value_checks
from semma.quality.extract_violation import CODES, ExtractViolation
from semma.quality.previous_extract import PreviousExtract, find_previous_extract
from semma.quality.timeliness import Timeliness

RUN_SNAPSHOT_NAME = "extract_snapshot.parquet"

_MAX_SHOWN_COUNT = 20
# These describe a lasting change. The others describe one export, and are accepted for that one alone.
_LASTING_CODES = ("short", "vanished", "respelt", "empty", "scale", "unmatched")


class ExtractCheckResult(NamedTuple):
    """`notices` describe the findings that did not stop the list. `snapshot` is to be saved in private."""

    notices: list[str]
    snapshot: ExtractSnapshot


class _Finding(NamedTuple):
    """`is_change` is true if the violation is against the previous extract, and not only against training."""

    code: str
    source_title: str
    detail: str
    is_change: bool


def check_extracts(
    model: Model,
    batches: ScoringBatches,
    accept: Iterable[str] = (),
    snapshot_paths: Sequence[Path] = (),
    training_digests: Mapping[str, str] | None = None,
) -> ExtractCheckResult:
    """Raise InputError for any finding on the sources of `batches` that `accept` does not name.

    `snapshot_paths` are those of the recorded lists, newest first, then the run's. Any may be absent.
    `training_digests` identify the files that `model` was trained on, whose findings are only notices.
    """
    accepted = _parse_accepted_names(accept, model.recipe.types)
    extracts, snapshot = _open_extracts(model, batches), capture_extracts(model, batches)
    latest = find_latest_timestamp(batches.sources, batches.builder.recipe)
    now = batches.dates[0] if batches.dates else latest
    previous = find_previous_extract(extracts, snapshot, snapshot_paths, now)
    findings = {
        name: finding
        for extract in extracts.values()
        for name, finding in _check_source(model, batches, extract, previous, now).items()
    }
    is_training_data = bool(training_digests) and batches.digests == training_digests

    notices, refused, kept = list(previous.notices), {}, {}
    for name, (code, title, detail, is_change) in findings.items():
        message = f"{title} {detail}"
        is_lasting = code in _LASTING_CODES or (code == "gap" and previous.accepted.get(name) == detail)
        if accepted.pop(name_key(name), None):
            kept[name] = detail
            notices.append(f"Accepted {name}: {message}")
        elif name in previous.accepted and is_lasting and not is_change:
            kept[name] = detail
            notices.append(f"Accepted {name}, as for the previous list: {message}")
        elif is_training_data and (code != "stale" or now <= latest):
            notices.append(
                f"The model was trained on these files, so they are scored despite {name}: {message}"
            )
        else:
            refused[name] = message
    if refused:
        raise InputError(_format_refusal(refused))
    notices += [f"{name} is accepted, but was not found." for name in accepted.values()]
    return ExtractCheckResult(notices, replace(snapshot, accepted=kept))


def capture_extracts(model: Model, batches: ScoringBatches) -> ExtractSnapshot:
    """Return a snapshot of the rows and columns of `batches.sources` that `model` reads."""
    spec, columns = batches.builder.recipe, {}
    for name, extract in _open_extracts(model, batches).items():
        columns[name] = [*extract.columns, *(extract.ledger.roles if extract.ledger else [])]
    snapshot = capture_snapshot(batches.sources, spec, columns, next(iter(batches.dates), timestamps.FOREVER))
    identity = json.dumps([model.recipe.extracts, model.constant, len(model.trained_on)])
    return replace(snapshot, model_key=hashlib.sha256(identity.encode()).hexdigest())


def _open_extracts(model: Model, batches: ScoringBatches) -> dict[str, Extract]:
    columns = list_used_columns(
        batches.recipe, batches.builder.study, model.inputs.sources(model.recipe.inputs)
    )
    sources, spec, until = (
        batches.sources,
        batches.builder.recipe,
        next(iter(batches.dates), timestamps.FOREVER),
    )
    return {name: Extract(sources, spec, name, columns[name], until) for name in sources.tables}


def _check_source(
    model: Model, batches: ScoringBatches, extract: Extract, previous: PreviousExtract, now: int
) -> dict[str, _Finding]:
    """Return the findings by name. One cause gets one name, whichever checks see it."""
    name, spec, reference = extract.name, extract.recipe, extract.recipe.extracts.get(extract.name, {})
    has_common_date = bool(batches.dates) or _has_one_table_date(batches, now)
    is_on_calendar = has_common_date and extract.period is not None
    checked_until, changes = previous.ends.get(name, timestamps.MISSING), previous.violations.get(name, [])

    violations: list[ExtractViolation] = []
    if name in spec.timed and spec.observed != "never" and (is_on_calendar or reference):
        timeliness = Timeliness(extract, reference, now)
        required_end = _find_required_end(batches, now) if name == "history" else now
        if stale := timeliness.check_end(required_end, allows_lag=required_end != now or not has_common_date):
            violations.append(stale)
        elif is_on_calendar:
            results = (
                timeliness.check_gaps(),
                timeliness.check_start(),
                timeliness.check_customers(checked_until),
            )
            violations += filter(None, results)
    if any(each.format_name(name) not in previous.accepted for each in violations):  # It explains lost rows.
        changes = [each for each in changes if each.code not in ("thin", "vanished")]

    violations += [
        *value_checks.check_duplicates(extract, reference),
        *value_checks.check_lookup_keys(extract, reference),
    ]
    if respelt := list(value_checks.check_spellings(extract)):
        violations += respelt
        changes = [each for each in changes if each.subject not in {other.subject for other in respelt}]
    elif not (is_on_calendar and "kinds" in reference):
        violations += value_checks.check_kinds_by_case(extract, model.profile)
    elif now >= checked_until:  # Else the comparison covers all of the back-test.
        fractions = previous.kind_fractions.get(name, {})
        fractions = {
            kind: each
            for kind, each in fractions.items()
            if f"vanished:{name}.{kind}" not in previous.accepted
        }
        violations += value_checks.check_kinds_by_period(extract, reference, fractions)
    violations += [
        *value_checks.check_missing_values(extract, reference),
        *value_checks.check_units(extract, reference),
    ]

    explained = {each.subject for each in violations if each.code in ("empty", "scale")}
    changes = [each for each in changes if each.code != "changed" or each.subject not in explained]
    changed_names = {each.format_name(name) for each in changes}
    return {
        key: _Finding(each.code, extract.table.title, each.message, key in changed_names)
        for each in [*changes, *violations]
        for key in [each.format_name(name)]
    }


def _has_one_table_date(batches: ScoringBatches, latest: int) -> bool:
    """Return whether a dated table shows its customers on one day, and not each on a day of their own."""
    if batches.recipe.observed != "table" or "time" not in batches.sources.tables["table"].roles:
        return False
    sql = (
        f"SELECT COUNT(*) FILTER (moment = {latest}) / "
        f"COUNT(DISTINCT customer) FROM {get_table_name('table')}"
    )
    return bool(batches.sources.query_row(sql)[0] >= 0.5)


def _find_required_end(batches: ScoringBatches, now: int) -> int:
    """With no date given, scoring falls back to the history's end. That must not hide a stale history."""
    spec, ends, run_date = batches.recipe, batches.sources.ends, batches.builder.study.run_date
    if batches.is_date_given or not (spec.extracts and spec.dated and now == get_last_date(ends, spec)):
        return now
    max_end = timestamps.parse(run_date, True, "`run_date`") if run_date else timestamps.FOREVER
    return max(now, min(max(ends.values()), max_end))


def _parse_accepted_names(names: Iterable[str], sources: Iterable[str]) -> dict[str, str]:
    """Return the names by their `name_key`. Raises InputError for one that no finding could have."""
    accepted = {name_key(name): name for name in names}
    stems = [f"{code}:{source}" for source in sources for code in CODES]
    for key, name in accepted.items():
        if not any(f"{key}.".startswith(f"{name_key(stem)}.") for stem in stems):
            raise InputError(f'--accept: "{name}" is not the name of a finding.{did_you_mean(name, stems)}')
    return accepted


def _format_refusal(messages: dict[str, str]) -> str:
    names = list(messages)
    lines = "".join(f"\n  {name}: {messages[name]}" for name in names[:_MAX_SHOWN_COUNT])
    remainder = f"\n  … and {len(names) - _MAX_SHOWN_COUNT:,} more." * (len(names) > _MAX_SHOWN_COUNT)
    example = names[0] if re.fullmatch(r"[\w:.-]+", names[0]) else f'"{names[0]}"'
    return (
        f"No list was made, as the extracts look wrong.{lines}{remainder}\n"
        f"Export them again. If a finding is no fault, name it: --accept {example}"
    )
