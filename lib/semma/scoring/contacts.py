"""Reads a study's `contacts`: the actions that were really taken."""

import logging
from typing import Any

import pandas as pd

from semma.errors import InputError, NoRowsError, did_you_mean
from semma.io.names import find_column, matching_column
from semma.io.read import read_source
from semma.study.schema import Study

log = logging.getLogger(__name__)


def read_contacts(study: Study, list_date: Any = None) -> pd.DataFrame | None:
    """The study's `contacts`, as id, date and action. An action is spelt as the study spells it.

    Their times must be of the type of `get_list_date`, if that is given.
    """
    if not (source := study.contacts):
        return None
    try:
        reading = read_source(source, columns=[])
    except NoRowsError:
        return pd.DataFrame(columns=["id", "date", "action"])
    named = {"id": source.id, "date": source.time, "action": source.action}
    frame = reading.frame
    contacts = pd.DataFrame(
        {key: frame[find_column(name, frame, reading.name)] for key, name in named.items()}
    )
    if blank := contacts.isna().any(axis=1).sum():
        raise InputError(
            f"{reading.name} has {blank:,} rows that lack the customer, the date or the action, so the "
            "ladder cannot tell who had what. Mend or remove them."
        )
    names = [action.name for action in study.actions]
    spelt = {kind: matching_column(kind, names) for kind in contacts["action"].unique()}
    for kind in (kind for kind, name in spelt.items() if name is None):
        if hint := did_you_mean(kind, names):
            raise InputError(
                f'{reading.name} has the action "{kind}", and the study has none so named.{hint}'
            )
        log.warning('%s has the action "%s", which is no step of the ladder.', reading.name, kind)
    if spelt and not any(spelt.values()):
        raise InputError(f"No action in {reading.name} is one of the study's: {', '.join(names)}.")
    contacts["action"] = contacts["action"].astype(str).replace({k: v for k, v in spelt.items() if v})
    is_dated = contacts["date"].dtype.kind == "M"
    contacts["date"] = (
        contacts["date"].dt.normalize().dt.as_unit("us") if is_dated else contacts["date"] * 1.0
    )
    if list_date is not None and len(contacts) and is_dated != isinstance(list_date, pd.Timestamp):
        raise InputError(
            f'"{source.time}" in {reading.name} must hold times like those of the other sources.'
        )
    return contacts
