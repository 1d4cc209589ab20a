"""The list: a row for each case, with its prediction and what follows from it."""

from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semma import assess
from semma.assess.policy.allocation import SERVED_BY
from semma.data.dataset import Dataset
from semma.data.spec import DatasetSpec
from semma.data.sql.expressions import evaluate, find_named_column, list_names
from semma.data.sql.timestamps import parse_duration
from semma.errors import InputError
from semma.model.pipeline import Prediction
from semma.scoring.records import format_date_label, parse_date_label
from semma.study.decisions import NO_ACTION
from semma.study.schema import Study

ID = "id"
INVOICE = "invoice key"
TRIAL_COLUMN = "trial_list"
_OF_INVOICES = ["due", "open_amount", "waited", "allowed"]
_MAX_EXACT_FLOAT = 2**53
_OWN_COLUMNS = {
    "prediction", "as_of", "exposure", "amount", "limit", "overshoot", "alert",
    "action", "control", "holdout", "reasons", "reason_codes", "run", "due", "open_amount", TRIAL_COLUMN,
}  # fmt: skip


class PublishedList(NamedTuple):
    frame: pd.DataFrame
    rank_column: str


def compute_exposure(study: Study, cases: Dataset) -> np.ndarray | None:
    """The money at stake in each case, if the study names it."""
    if not study.exposure:
        return None
    values = evaluate(study.exposure, cases.frame, "exposure")
    if not pd.api.types.is_numeric_dtype(values):
        raise InputError(f"`exposure` must give amounts of money, but {study.exposure} is not a number.")
    return values.to_numpy(float, na_value=np.nan)


def build_list_rows(study: Study, prediction: Prediction) -> pd.DataFrame:
    """The list's columns that depend on no other row, from id to alert."""
    cases = prediction.cases
    rows = pd.DataFrame({ID: cases.ids, "prediction": prediction.listed})
    if card := prediction.model.ensemble.champion_card_:
        rows["points"] = card.score_points(prediction.arguments[0])
    if cases.as_of is not None:
        rows["as_of"] = cases.as_of
    if (invoices := cases.invoices) is not None:
        rows.insert(1, INVOICE, invoices["key"])
        rows["as_of"] = rows["as_of"].dt.normalize() + pd.to_timedelta(invoices["waited"], "D")
        rows[_OF_INVOICES] = invoices[_OF_INVOICES]
    if study.exposure:
        rows["exposure"] = compute_exposure(study, cases)
    if prediction.model.usual or prediction.model.limits:
        limits = prediction.limits
        rows[["amount", "limit", "overshoot"]] = limits[["amount", "limit", "overshoot"]]
        rows["alert"] = (limits["overshoot"] > 0).astype("Int8").mask(limits["overshoot"].isna())
    return rows


def get_list_date(study: Study, rows: pd.DataFrame) -> Any:
    """The latest observation date, or with none the run date."""
    when = rows["as_of"].max() if "as_of" in rows else pd.Timestamp(study.run_date or date.today())
    return parse_date_label(format_date_label(when))


def build_policy(study: Study, spec: DatasetSpec) -> assess.EscalationPolicy:
    """The study's actions. Unless it says otherwise, the holdout is as large as the control group."""
    for action in study.actions:
        if action.rest:
            parse_duration(action.rest, spec.dated, f'`rest` of the action "{action.name}"')
        if (action.rest or action.after) and spec.id_name == "row":
            raise InputError(
                "`after` and `rest` need the table's `id`, to know a customer from list to list."
            )
    if study.holdout and not spec.horizon:
        raise InputError(
            "`holdout` needs a target with a horizon, such as `within: 60d`. Use `control` alone."
        )
    holdout = study.control * bool(spec.horizon) if study.holdout is None else study.holdout
    return assess.EscalationPolicy(
        study.actions, spec.horizon, study.control, holdout, study.seed, bool(spec.invoices)
    )


def select_condition_columns(study: Study, cases: Dataset) -> pd.DataFrame:
    """The columns that the actions' `when` name."""
    columns = list(cases.frame)
    names = (name for action in study.actions if action.when for name in list_names(action.when, columns))
    return cases.frame[
        list(dict.fromkeys(filter(None, (find_named_column(name, columns) for name in names))))
    ]


def sort_by_rank(rows: pd.DataFrame) -> np.ndarray:
    """Those with an action first, then by money at risk, then by prediction."""
    keys = [
        -assess.compute_priority(rows["prediction"]),
        -assess.compute_priority(rows["prediction"], rows.get("exposure")),
    ]
    if "action" in rows:
        keys.append((rows["action"].isna() | (rows["action"] == NO_ACTION)).to_numpy())
    return np.lexsort(keys)


def format_list(
    rows: pd.DataFrame, kept: pd.DataFrame, study: Study, spec: DatasetSpec, run_id: str, is_trial: bool
) -> PublishedList:
    """Return the list as users get it. Its columns and their types depend on the study, never on the rows.

    The `kept` columns, the id and the invoice's key are renamed where their names are taken.
    """
    ranks = np.empty(len(rows), np.int64)
    ranks[sort_by_rank(rows)] = np.arange(1, len(rows) + 1)
    hidden = ["planned", "at risk", "gain", "date", "waited", "allowed", SERVED_BY]
    hidden += ["holdout share", "in sample", "run"]
    if "holdout" in rows:
        rows = rows.assign(holdout=rows["holdout"] & ~rows["control"])
        hidden += ["control"] * (not study.control) + ["holdout"] * (not build_policy(study, spec).holdout)
    rows = rows.drop(columns=hidden, errors="ignore")
    if is_trial:
        rows.insert(rows.columns.tolist().index("prediction") + 1, TRIAL_COLUMN, True)

    def find_free_name(name: str) -> str:
        return f"{name} (input)" if name in _OWN_COLUMNS or name in rows.columns.drop(ID) else name

    names = {ID: spec.id_name} | ({INVOICE: spec.ledgers[spec.invoices].key or ""} if spec.invoices else {})
    kept = kept.drop(columns=list(names.values()), errors="ignore").rename(columns=find_free_name)
    # A column of whole numbers may hold a fraction next month. Longer integers are codes, and stay exact.
    numbers = kept.select_dtypes("number")
    kept = kept.astype(
        {name: float for name in numbers if not (numbers[name].abs() >= _MAX_EXACT_FLOAT).any()}
    )
    rows = rows.rename(columns={column: find_free_name(name) for column, name in names.items()})
    frame = pd.concat([rows, kept], axis=1).assign(run=run_id)
    rank_column = "list rank" if "rank" in map(str.lower, map(str, frame.columns)) else "rank"
    return PublishedList(frame.assign(**{rank_column: ranks}), rank_column)
