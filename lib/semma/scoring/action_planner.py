"""From predictions to a list with its actions, given all the lists on record."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semma import assess
from semma.data.spec import DatasetSpec
from semma.errors import InputError
from semma.runs.manifest import ListEntry
from semma.scoring.lists import ID, build_policy
from semma.scoring.record_checks import (
    require_matching_actions,
    require_matching_contacts,
    require_matching_ids,
)
from semma.scoring.records import ListRecord, format_date_label
from semma.scoring.repeats import ListRequest
from semma.study.schema import Study

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ActionPlanner:
    """
    is_in_sources: tells which of some ids are in today's sources.
    is_strict: whether a fault in the record is an error. For a what-if it is a warning.
    """

    study: Study
    recipe: DatasetSpec
    record: ListRecord
    request: ListRequest
    contacts: pd.DataFrame | None
    is_in_sources: Callable[[pd.Series], np.ndarray]
    is_strict: bool

    def check_record(self) -> None:
        if self.request.has_actions and self.request.has_ids:
            spans = build_policy(self.study, self.recipe).get_memory_spans()
            self._enforce_check(lambda: self.record.require_complete(self.request.date, spans))

    def assign_actions(
        self, rows: pd.DataFrame, conditions: pd.DataFrame, replaced: list[ListEntry]
    ) -> pd.DataFrame:
        """Add the columns of `assess.assign_actions`, given `contacts` and all lists but `replaced`."""
        policy, date = build_policy(self.study, self.recipe), self.request.date
        if not self.request.has_ids:
            return policy.assign(rows, conditions, date, assess.ActionHistory())
        history = self.record.read_history(self.study.actions, self.contacts, date, replaced)
        require_matching_contacts(rows[ID], history, self.is_in_sources)
        if not self.request.has_accepted_mismatch:
            record, spans = self.record, policy.get_memory_spans()
            arguments = date, spans, self.is_in_sources, self._get_max_new_fraction()
            self._enforce_check(lambda: require_matching_ids(record, history, rows[ID], *arguments))
            self._enforce_check(
                lambda: require_matching_actions(record, history, self.study.actions, date, spans)
            )
        self._warn_of_uncertain_lists(history, replaced)
        return policy.assign(rows, conditions, date, history)

    def _get_max_new_fraction(self) -> float:
        """A customer base changes slowly, those with open invoices faster, and applicants may all be new."""
        if self.recipe.observed == "calendar":
            return 0.2
        has_escalation = any(action.after or action.rest for action in self.study.actions)
        return 0.5 if self.recipe.invoices or has_escalation else 1.0

    def _enforce_check(self, check: Callable[[], None]) -> None:
        try:
            check()
        except InputError as error:
            if self.is_strict:
                raise
            log.warning("This list may repeat actions, and could not be sent. %s", error)

    def _warn_of_uncertain_lists(self, history: assess.ActionHistory, replaced: list[ListEntry]) -> None:
        consequence = "Its actions are not repeated, and nothing follows `after` them"
        for entry in self.record.get_entries(excluded=replaced):
            if entry.has_actions and entry.state != "published":
                log.warning(
                    "The list of %s is on record, but writing it was interrupted. %s until it is written "
                    "with --as-of %s. If it will never be sent, move %s to set_aside.",
                    *(entry.date_label, consequence, entry.date_label, self.record.manifest.get_path(entry)),
                )
        dates = history.unconfirmed["date"]
        if len(dates := dates[dates < self.request.date]):
            log.warning(
                "The contacts do not cover the list of %s. %s until the contacts show them.",
                *(format_date_label(dates.max()), consequence),
            )
