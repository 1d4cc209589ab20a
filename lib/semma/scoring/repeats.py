"""What a new list is to those already on record for its date: a retry, a replacement, or an addition."""

import hashlib
import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from semma.assess.policy.escalation import is_in
from semma.errors import InputError
from semma.runs.manifest import ListEntry
from semma.scoring.records import ListRecord, format_date_label, parse_date_label
from semma.study.schema import Study

log = logging.getLogger(__name__)

_LIST_SETTINGS = {
    *("where", "derive", "exposure", "actions", "control", "holdout", "seed", "contacts", "keep", "reasons")
}
_DECISION_COLUMNS = ["id", "key", "planned", "control", "holdout"]
# A list without actions gives way to a newer one that holds this fraction of its customers.
_MIN_SUPERSEDED_FRACTION = 0.9


@dataclass(frozen=True)
class ListRequest:
    """One call of `score`. The fields up to `destination` are those of `ListEntry`."""

    run: str
    settings_digest: str
    source_digests: dict[str, str]
    contacts_digest: str
    cases_digest: str
    has_accepted_mismatch: bool
    action_names: list[str]
    destination: list[str | None]
    date: Any
    is_date_given: bool
    has_dated_cases: bool
    has_ids: bool
    is_replacement: bool
    is_reissue: bool
    is_recorded: bool

    @property
    def has_actions(self) -> bool:
        return bool(self.action_names)


@dataclass(frozen=True)
class Resolution:
    """
    retried: the recorded list to publish again, in place of a new one.
    replaced: the lists that the new one withdraws, and whose actions it therefore ignores.
    is_excluded: a mask of the rows whose customers are on another list of the date.
    must_match: whether the new list may replace only by having the same actions.
    """

    retried: ListEntry | None = None
    replaced: list[ListEntry] = field(default_factory=list)
    is_excluded: np.ndarray | None = None
    must_match: bool = False


def compute_settings_digest(study: Study) -> str:
    """Return a hash of the settings that shape a list, given its model and sources."""
    return hashlib.sha256(study.model_dump_json(include=_LIST_SETTINGS).encode()).hexdigest()[:16]


def resolve_request(record: ListRecord, request: ListRequest, ids: pd.Series) -> Resolution:
    """Decide what becomes of a list of the customers `ids`. Raise InputError if it would repeat one."""
    date_label, customers = format_date_label(request.date), ids.drop_duplicates()
    overlapping, superseded, action_ids = [], [], {}
    for entry in record.get_entries():
        # Row numbers identify a customer only within one file.
        if entry.date_label == date_label and (request.has_ids or _has_same_sources(entry, request)):
            rows = record.read_list(entry, ["id", "planned"])
            own_ids = rows["id"].drop_duplicates()
            shared_count = is_in(own_ids, customers).sum()
            if shared_count > min(len(own_ids), len(customers)) / 2:
                overlapping.append(entry)
            if "planned" in rows:
                action_ids[entry.id] = own_ids
            elif shared_count >= _MIN_SUPERSEDED_FRACTION * len(own_ids):
                superseded.append(entry)

    def is_listed(excluded: list[ListEntry]) -> np.ndarray:
        excluded_ids = {entry.id for entry in excluded}
        parts = [own_ids for list_id, own_ids in action_ids.items() if list_id not in excluded_ids]
        return is_in(ids, pd.concat([ids[:0], *parts])) & request.has_actions

    if request.is_reissue:
        return Resolution(retried=_find_reissued_entry(overlapping, request))
    if not request.is_recorded:
        return Resolution(replaced=overlapping)
    if request.is_replacement:
        _check_replacement(record, request, [entry for entry in overlapping if entry.id in action_ids])
        return Resolution(replaced=overlapping, is_excluded=is_listed(overlapping))

    retried = next((entry for entry in reversed(overlapping) if _is_retry(entry, request)), None)
    is_repeat = is_listed([]).mean() > 0.5
    if request.has_actions and not request.is_date_given:
        is_resumed = retried and retried.state != "published" and retried.destination == request.destination
        if (is_repeat or retried) and not is_resumed:
            raise _make_stale_error(date_label)
        # Without dates in the data, a list takes today's, and only the hashes show an old extract.
        for entry in () if request.has_dated_cases else record.get_entries(excluded=overlapping):
            is_unchanged = _has_same_sources(entry, request) or entry.cases_digest == request.cases_digest
            if is_unchanged and entry.settings_digest == request.settings_digest:
                raise _make_stale_error(entry.date_label)
    if retried:
        return Resolution(retried=retried)
    if is_repeat:
        return Resolution(replaced=overlapping, is_excluded=is_listed(overlapping), must_match=True)
    return Resolution(replaced=superseded, is_excluded=is_listed([]))


def require_same_actions(
    record: ListRecord, replaced: list[ListEntry], rows: pd.DataFrame, date: Any
) -> None:
    """Raise InputError unless `rows` have the cases and the actions of the `replaced` list."""

    def hash_decisions(frame: pd.DataFrame) -> np.ndarray:
        decisions = frame.reindex(columns=_DECISION_COLUMNS, fill_value=False).astype(str)
        return np.sort(pd.util.hash_pandas_object(decisions, index=False).to_numpy())

    recorded = [hash_decisions(record.read_list(entry, _DECISION_COLUMNS)) for entry in replaced]
    if len(recorded) != 1 or not np.array_equal(recorded[0], hash_decisions(rows)):
        raise InputError(
            "No list was made. Most of these customers are on "
            f"the recorded list of {format_date_label(date)}, and "
            "this one differs from it, as the data, the settings or the run have changed. To write the "
            "recorded list again, add --recorded. Only if that list was never sent, add --replace. For a "
            "what-if, add --trial. For further customers, score those alone."
        )


def _find_reissued_entry(overlapping: list[ListEntry], request: ListRequest) -> ListEntry:
    for entry in reversed(overlapping):
        if entry.settings_digest == request.settings_digest:
            return entry
    raise InputError(
        "--recorded: the record has no whole copy of a list of "
        f"{format_date_label(request.date)} for these customers "
        "and settings. Give the --as-of and the --set of the command that made it."
    )


def _check_replacement(record: ListRecord, request: ListRequest, replaced: list[ListEntry]) -> None:
    """`replaced` are the lists with actions that would be withdrawn, and whose cooldowns would end."""
    if not replaced:
        return
    date_label = format_date_label(request.date)
    if not request.has_actions:
        raise InputError(
            f"--replace: the recorded list of {date_label} has actions and this one has none, so their "
            "cooldowns would be lost. Leave out --replace."
        )
    dates = [parse_date_label(entry.date_label) for entry in record.get_entries() if entry.has_actions]
    if not request.is_date_given and any(
        type(each) is type(request.date) and each > request.date for each in dates
    ):
        raise InputError(
            f"--replace: the extract ends on {date_label}, and a later list is on record. Export new data. "
            f"Only if the list of {date_label} was never sent, give --as-of {date_label}."
        )
    log.warning("The recorded list of %s is taken as never sent. Its actions may come again.", date_label)


def _has_same_sources(entry: ListEntry, request: ListRequest) -> bool:
    return entry.source_digests == request.source_digests


def _is_retry(entry: ListEntry, request: ListRequest) -> bool:
    """An interrupted list with actions may have gone out, so new data cannot alter it."""
    is_unchanged = entry.run == request.run and _has_same_sources(entry, request)
    is_unchanged &= entry.contacts_digest == request.contacts_digest
    is_interrupted = entry.has_actions and entry.state != "published"
    return entry.settings_digest == request.settings_digest and (is_unchanged or is_interrupted)


def _make_stale_error(date_label: str) -> InputError:
    return InputError(
        f"No list was made. The list of {date_label} is already on record, and the extract has not moved "
        f"past it. Export new data. To write that list again, give --as-of {date_label} --recorded. Only if "
        "it was never sent, add --replace. For a what-if, add --trial."
    )
