"""Whether a new run has the target and the population of the model in use, and data that is no older.

Each function returns the difference as a sentence, or an empty string if there is none.
"""

import re
from datetime import date
from typing import Any

import pandas as pd

from semma.assess.policy.escalation import is_in
from semma.data.dataset import Dataset
from semma.data.spec import DatasetSpec
from semma.data.sql.expressions import list_names
from semma.errors import InputError
from semma.formats import format_timestamp
from semma.model.pipeline import Model
from semma.runs.directory import RunDirectory
from semma.scoring.records import parse_date_label
from semma.scoring.scorer import get_scoring_spec
from semma.study.loading import load_study, study_for_scoring
from semma.study.schema import Study

_MIN_SHARED_FRACTION = 0.7


def describe_target_change(old: DatasetSpec, new: DatasetSpec) -> str:
    if _get_target_key(old) == _get_target_key(new):
        return ""
    if old.outcome != new.outcome:
        return f"Its target is {new.outcome}, and the model in use predicts {old.outcome}."
    return f"It defines its target ({new.outcome}) or criterion in another way than the model in use."


def describe_data_change(
    old_run: RunDirectory, old_model: Model, new_run: RunDirectory, cases: Dataset
) -> str:
    try:
        # Both are filled in for one date, so that only what a date's placeholder cannot explain differs.
        old_study, new_study = (study_for_scoring(run, as_of=date.today()) for run in (old_run, new_run))
        old, new = (
            get_scoring_spec(old_model.recipe, old_run, old_study),
            get_scoring_spec(cases.recipe, new_run, new_study),
        )
    except InputError:
        return "The study of the model in use cannot be read, so its population is unknown."
    if _get_filter_key(old) != _get_filter_key(new):
        # A filter may name customers, and so stays out of the report.
        return "Its population differs from that of the model in use: `where` is not the same."
    if (old.observed, old.after) != (new.observed, new.after):
        return "Its population differs from that of the model in use: cases are observed in another way."
    return _describe_source_change(old_run, old_study, new_study, cases) or _describe_older_data(
        old_run, old_model, new_run, cases
    )


def _get_target_key(spec: DatasetSpec) -> tuple[Any, ...]:
    """An amount's criterion decides whether its mean or its median is predicted."""
    criterion = spec.criterion if spec.task == "amount" else None
    return spec.task, spec.target.get_definition(), spec.horizon, criterion


def _get_filter_key(spec: DatasetSpec) -> list[str]:
    """Return `where` and the derived columns that it rests on, without the spaces outside quotes."""
    expressions, derive = [spec.where] if spec.where else [], dict(spec.derive)
    for expression in expressions:
        expressions += [derive.pop(name) for name in list_names(expression, derive) if name in derive]
    return [re.sub(r"""('[^']*'|"[^"]*"|`[^`]*`)|\s+""", r"\1", expression) for expression in expressions]


def _describe_source_change(old_run: RunDirectory, old: Study, new: Study, cases: Dataset) -> str:
    """Other files may be a later export or another portfolio, so their customers must tell."""
    locations = [
        {name: (source.path, source.query, source.params) for name, source in study.sources.items()}
        for study in (old, new)
    ]
    if all(locations[0][name] == locations[1][name] for name in locations[0].keys() & locations[1].keys()):
        return ""
    do_customers_recur = cases.recipe.observed in ("calendar", "invoice")
    if cases.recipe.id_name != "row" and (old_ids := _read_case_column(old_run, "ids")) is not None:
        old_ids, new_ids = old_ids.drop_duplicates(), cases.ids.drop_duplicates()
        shared_count = is_in(new_ids, old_ids).sum()
        if shared_count >= _MIN_SHARED_FRACTION * len(old_ids):
            return ""
        if do_customers_recur or shared_count >= _MIN_SHARED_FRACTION * len(new_ids):
            return (
                f"It reads other sources than the model in use, and has only "
                f"{shared_count / len(old_ids):.0%} of that model's customers."
            )
    # Applicants are new in each period, so only the settings can tell. Digits are taken for the period.
    for name in old.vars.keys() & new.vars.keys():
        if re.sub(r"\d", "", old.vars[name]) != re.sub(r"\d", "", new.vars[name]):
            return f"It reads other sources than the model in use, as `vars.{name}` differs."
    return ""


def _describe_older_data(
    old_run: RunDirectory, old_model: Model, new_run: RunDirectory, cases: Dataset
) -> str:
    old_dates = _read_case_column(old_run, "as_of")
    old_label = old_model.learned_until if old_dates is None else format_timestamp(old_dates.max())
    if old_label and cases.as_of is not None:
        new_label = format_timestamp(cases.as_of.max())
        old_end, new_end = parse_date_label(old_label), parse_date_label(new_label)
        if type(old_end) is type(new_end) and new_end != old_end:
            message = (
                f"Its data is older: its last case is of {new_label}, and the model in use has {old_label}."
            )
            return message if new_end < old_end else ""
    old_date = old_run.summary().get("run_date", "")
    new_date = load_study(new_run.study).run_date or date.today().isoformat()
    message = f"Its data is older: its run date is {new_date}, and the model in use has {old_date}."
    return message if new_date < old_date else ""


def _read_case_column(run: RunDirectory, name: str) -> pd.Series | None:
    """Return the `ids` or `as_of` of a run's cases, unless it has none or they have been deleted."""
    try:
        return pd.read_parquet(run.private / "cases" / f"{name}.parquet").iloc[:, 0]
    except OSError, ValueError:
        return None
