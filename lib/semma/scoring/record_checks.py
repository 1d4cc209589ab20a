"""Whether today's ids, actions and database table match the record. If not, cooldowns would be lost."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from semma.assess.policy.escalation import ActionHistory, is_in
from semma.durations import Duration
from semma.errors import InputError
from semma.io.names import matching_column
from semma.runs.directory import list_runs
from semma.runs.manifest import ListEntry
from semma.scoring.records import ListRecord, format_date_label, is_within, parse_date_label
from semma.scoring.repeats import ListRequest
from semma.study.decisions import Action

log = logging.getLogger(__name__)

UNMATCHED_RECORD = "unmatched:record"

_MIN_CUSTOMER_COUNT = 10
_MIN_CONTACT_COUNT = 100
_MAX_VANISHED_FRACTION = 0.2


def require_matching_contacts(
    ids: pd.Series, history: ActionHistory, is_in_sources: Callable[[pd.Series], np.ndarray]
) -> None:
    contacted = ids[:0] if history.contacts is None else history.contacts["id"].drop_duplicates()
    if min(len(contacted), len(ids)) >= _MIN_CONTACT_COUNT and not is_in(ids, contacted).any():
        raise InputError(
            "No customer in `contacts` is on the list. Check its `id`, and leading zeros or prefixes."
        )
    if count := _count_respelt_ids(ids[~is_in(ids, contacted)], contacted[~is_in_sources(contacted)]):
        raise InputError(
            f"{count:,} ids in `contacts` differ from the list's only in case, spaces or leading zeros, so "
            "those customers' contacts would not count. Export the ids alike in every source."
        )


def require_matching_ids(
    record: ListRecord,
    history: ActionHistory,
    ids: pd.Series,
    date: Any,
    memory_spans: Sequence[Duration],
    is_in_sources: Callable[[pd.Series], np.ndarray],
    max_new_fraction: float,
) -> None:
    """Raise InputError if the `ids` of a list seem to be new names for customers who are on record.

    `is_in_sources` tells which ids are in any of today's sources. `max_new_fraction` is the fraction of a
    list that may rightly be new to the record while many recorded customers vanish.
    """
    steps = [each[["id", "date"]] for each in (history.plans, history.uncertain) if len(each)]
    if not steps:
        return
    planned = pd.concat(steps)
    dates = list(planned["date"].drop_duplicates())
    nearest = min(dates, key=lambda each: abs(each - date))
    recent_dates = [each for each in dates if each == nearest or is_within(each, date, memory_spans)]
    recent = planned[planned["date"].isin(recent_dates)]
    is_present = is_in_sources(recent["id"])

    @cache
    def find_new_ids() -> pd.Series:
        labels = set(map(format_date_label, recent_dates))
        parts = [
            record.read_list(each, ["id"])["id"] for each in record.get_entries() if each.date_label in labels
        ]
        recorded_ids = pd.concat([ids[:0], *parts])
        return ids[~is_in(ids, recorded_ids)]

    is_current = recent["date"].isin(
        [parse_date_label(entry.date_label) for entry in _get_current_entries(record)]
    )
    absent_ids = recent["id"][is_current & ~is_present]
    if len(absent_ids) and (count := _count_respelt_ids(find_new_ids(), absent_ids)):
        raise _make_error(f"{count:,} ids differ from those on record only in case, spaces or leading zeros")
    earlier = is_present[recent["date"] != date]
    if len(earlier) < _MIN_CUSTOMER_COUNT or (vanished := 1 - earlier.mean()) <= _MAX_VANISHED_FRACTION:
        return
    # One region, or a few customers, leave out most of the record, but are themselves on it.
    if (new := len(find_new_ids()) / len(ids)) > max_new_fraction:
        raise _make_error(
            f"{vanished:.0%} of the customers with a recent action are in none of today's sources, and "
            f"{new:.0%} of today's are on no recent list"
        )


def require_matching_actions(
    record: ListRecord,
    history: ActionHistory,
    actions: Sequence[Action],
    date: Any,
    memory_spans: Sequence[Duration],
) -> None:
    """Raise InputError if a recent action is gone from `actions`, and they hold one that is new."""
    entries, names = _get_current_entries(record), [action.name for action in actions]
    dates = [parse_date_label(entry.date_label) for entry in entries]
    sent = history.sent[
        history.sent["date"].isin([each for each in dates if is_within(each, date, memory_spans)])
    ]
    conditions = " ".join(action.when or "" for action in actions)
    gone = [name for name in sent["action"].unique() if name not in names and name not in conditions]
    known = {*history.plans["action"].unique(), *(name for entry in entries for name in entry.action_names)}
    if gone and (new := [name for name in names if not matching_column(name, known)]):
        raise InputError(
            f'No list was made. A recent list has the action "{gone[0]}", and the study now has "{new[0]}" '
            "instead. If it was renamed, its cooldowns would be lost: give it its old name. If it is another "
            f"action, add --accept {UNMATCHED_RECORD}"
        )


def check_previous_table(record: ListRecord, request: ListRequest, run_id: str, as_of: Any) -> None:
    """Judge the list that a database table holds, before the requested list replaces its rows."""
    manifest, date = record.manifest, pd.Timestamp(as_of) if isinstance(request.date, pd.Timestamp) else as_of
    date_label, entries = (
        format_date_label(date),
        [each for each in manifest.entries if each.state != "staged"],
    )
    is_own = any(entry.run == run_id for entry in entries) or run_id in {
        run.id for run in list_runs(manifest.study_directory)
    }
    if not (is_own and request.is_recorded and request.has_actions):
        return
    same_date = [entry for entry in entries if entry.date_label == date_label]
    if not (same_date or request.has_accepted_mismatch):
        raise InputError(
            f"No list was made. The table holds this study's list of {date_label}, which is not on record, "
            "so its actions could be repeated. Restore a newer backup of the record. If that list was never "
            f"sent, add --accept {UNMATCHED_RECORD}"
        )
    is_other = date_label == format_date_label(request.date) and not request.is_replacement
    is_other = is_other and all(entry.settings_digest != request.settings_digest for entry in same_date)
    if is_other or parse_date_label(date_label) > request.date:
        log.warning("The table held another list, of %s. This one replaces its rows.", date_label)


def _get_current_entries(record: ListRecord) -> list[ListEntry]:
    """Once a mismatch has been accepted, the lists before it say nothing of today's ids and actions."""
    entries = record.get_entries()
    return entries[
        max((index for index, each in enumerate(entries) if each.has_accepted_mismatch), default=0) :
    ]


def _count_respelt_ids(new_ids: pd.Series, absent_ids: pd.Series) -> int:
    """Count the `new_ids` that spell one of `absent_ids` in another way."""
    if absent_ids.empty:
        return 0
    return int(is_in(_normalize_ids(new_ids.drop_duplicates()), _normalize_ids(absent_ids)).sum())


def _normalize_ids(ids: pd.Series) -> pd.Series:
    """
    >>> _normalize_ids(pd.Series(["C 0071", "c71", "0071.0", "100"])).tolist()
    ['c71', 'c71', '71', '100']
    """
    texts = ids.astype(str).str.lower().str.replace(r"\s|\.0$", "", regex=True)
    return texts.str.replace(r"(^|\D)0+(\d)", r"\1\2", regex=True)


def _make_error(cause: str) -> InputError:
    return InputError(
        f"No list was made, as the ids no longer match the record of lists: {cause}. Cooldowns and the "
        "control group would be lost. Export the ids as before. If these are other customers, such as a new "
        f"region, or to start afresh with the new ids, add --accept {UNMATCHED_RECORD}"
    )
