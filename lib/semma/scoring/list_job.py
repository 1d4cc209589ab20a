"""The steps from scored cases to a published list, under the study's lock."""

import logging
import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from semma.data.sources.extract_snapshot import ExtractSnapshot
from semma.errors import InputError
from semma.io.write import check_list_path
from semma.model.pipeline import Model
from semma.model.reason_codes import drop_needless_reasons
from semma.runs.directory import RunDirectory
from semma.runs.locking import lock_study
from semma.runs.manifest import ListEntry, Manifest
from semma.scoring import publishing
from semma.scoring.action_planner import ActionPlanner
from semma.scoring.contacts import read_contacts
from semma.scoring.lists import ID, INVOICE, build_policy, format_list
from semma.scoring.monitoring import execute_monthly_report, save_list_summary, write_page
from semma.scoring.record_checks import check_previous_table
from semma.scoring.records import ListRecord, parse_date_label
from semma.scoring.repeats import (
    ListRequest,
    Resolution,
    compute_settings_digest,
    require_same_actions,
    resolve_request,
)
from semma.scoring.scored_list import Scoring
from semma.study.loading import refuse_overwriting
from semma.study.schema import Study

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OutputOptions:
    """The arguments `out`, `to_table`, `report`, `trial`, `replace` and `recorded` of `score`."""

    out: Path | None
    table_name: str | None
    has_report: bool
    is_trial: bool
    is_replacement: bool
    is_reissue: bool

    def validate(self, run: RunDirectory, study: Study) -> None:
        if self.out is not None:
            check_list_path(self.out)
            for path in [self.out, *[self.out.with_suffix(".html")] * self.has_report]:
                refuse_overwriting(run, study, path)
        elif self.has_report:
            raise InputError("The report is written beside the list, so `report` needs `out`.")
        elif self.table_name is not None:
            raise InputError("A list in a table is recorded with its file, so `to_table` needs `out`.")
        if self.is_replacement and (self.is_trial or self.out is None):
            raise InputError("`replace` records the list, so it needs `out` and cannot go with `trial`.")
        if self.is_reissue and (self.is_trial or self.is_replacement or self.out is None):
            raise InputError("`recorded` needs `out`, and cannot go with `trial` or `replace`.")


@dataclass(frozen=True)
class ListJob:
    """`is_date_given` says whether there was an `as_of`. `is_in_sources` is as for `ActionPlanner`."""

    run: RunDirectory
    study: Study
    model: Model
    options: OutputOptions
    is_date_given: bool
    has_accepted_mismatch: bool
    is_in_sources: Callable[[pd.Series], np.ndarray]
    snapshot: ExtractSnapshot

    def execute(self, scoring: Scoring, kept: pd.DataFrame, conditions: pd.DataFrame) -> pd.DataFrame:
        """Return the list, which is also recorded and written as the `options` say.

        `kept` and `conditions` are aligned with `scoring.rows`.
        """
        directory = self.run.study_directory
        is_sent = self.options.out is not None and not self.options.is_trial
        is_recorded = is_sent and not Manifest.load(directory).is_absent
        scoring.contacts = contacts = read_contacts(self.study, parse_date_label(scoring.label))
        with lock_study(directory) if is_recorded else nullcontext():
            record, request = ListRecord.load(directory), self._create_request(scoring, contacts, is_recorded)
            is_strict = is_sent or not (self.options.is_trial or record.manifest.is_absent)
            planner = ActionPlanner(
                self.study,
                self.model.recipe,
                record,
                request,
                contacts,
                self.is_in_sources,
                is_strict,
            )
            planner.check_record()
            resolution = resolve_request(record, request, scoring.rows[ID])
            if not (entry := resolution.retried):
                scoring.rows, kept = self._plan_list(planner, resolution, scoring.rows, kept, conditions)
                if (
                    resolution.must_match
                    and resolution.replaced[0].settings_digest == request.settings_digest
                ):
                    entry = resolution.replaced[0]
            if entry or resolution.must_match:
                log.warning("The list of %s is already on record. It is written again.", scoring.label)
            if entry:
                recorded = record.read_list(entry).rename(columns={"key": INVOICE})
                scoring.rows, kept = publishing.split_recorded_columns(recorded)
                scoring.run = entry.run
            elif is_recorded:
                entry = publishing.create_entry(record.manifest, request, resolution.replaced)
            return self._publish(scoring, kept, record, request, entry)

    def _create_request(
        self, scoring: Scoring, contacts: pd.DataFrame | None, is_recorded: bool
    ) -> ListRequest:
        out, has_ids = self.options.out, self.model.recipe.id_name != "row"
        return ListRequest(
            run=self.run.id,
            settings_digest=compute_settings_digest(self.study),
            source_digests=scoring.inputs,
            contacts_digest="" if contacts is None else _hash_rows(contacts),
            cases_digest=_hash_rows(
                scoring.rows.filter([ID] * has_ids + ["prediction", "exposure"]).round(6)
            ),
            has_accepted_mismatch=self.has_accepted_mismatch,
            destination=[os.path.abspath(out) if out else None, self.options.table_name],
            date=parse_date_label(scoring.label),
            is_date_given=self.is_date_given,
            has_dated_cases="as_of" in scoring.rows,
            action_names=[action.name for action in self.study.actions],
            has_ids=has_ids,
            is_reissue=self.options.is_reissue,
            is_replacement=self.options.is_replacement,
            is_recorded=is_recorded,
        )

    def _plan_list(
        self,
        planner: ActionPlanner,
        resolution: Resolution,
        rows: pd.DataFrame,
        kept: pd.DataFrame,
        conditions: pd.DataFrame,
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        date, is_excluded = planner.request.date, resolution.is_excluded
        if is_excluded is not None and is_excluded.any() and not is_excluded.all():
            log.warning("Left out, cases already on another list of this date: %s.", f"{is_excluded.sum():,}")
            rows, kept, conditions = (
                each[~is_excluded].reset_index(drop=True) for each in (rows, kept, conditions)
            )
        if self.study.actions:
            rows = planner.assign_actions(rows, conditions, resolution.replaced)
        if resolution.must_match:
            require_same_actions(
                planner.record, resolution.replaced, rows.rename(columns={INVOICE: "key"}), date
            )
        return drop_needless_reasons(rows, self.model), kept

    def _publish(
        self,
        scoring: Scoring,
        kept: pd.DataFrame,
        record: ListRecord,
        request: ListRequest,
        entry: ListEntry | None,
    ) -> pd.DataFrame:
        """`entry` is None for a list that is not recorded."""
        options, out, checks = self.options, self.options.out, scoring.checks
        published = format_list(
            scoring.rows, kept, self.study, self.model.recipe, scoring.run, options.is_trial
        )

        def commit() -> None:
            if entry and out:
                if entry not in record.manifest.entries:
                    record.commit(entry, self._build_recorded_rows(scoring, kept), self.snapshot)
                save_list_summary(scoring, self.run, self.study, entry, out)

        if out is not None:
            check_list_path(out, len(scoring.rows))
            page_writer = None
            if options.has_report:
                checks = execute_monthly_report(scoring, self.run, self.study, record, self.is_in_sources)
                page_writer = partial(write_page, scoring, self.run, self.study)
            if entry:
                publishing.delete_staged_files(out)
            elif out.exists() and any(
                each.destination[:1] == request.destination[:1] for each in record.get_entries()
            ):
                log.warning("%s has held a real list, and now holds a trial.", out)
            check_table = partial(check_previous_table, record, request)
            try:
                publishing.publish_list(published, out, options.table_name, page_writer, check_table, commit)
            except (InputError, OSError) as error:
                if entry in record.manifest.entries and entry and entry.state == "committed":
                    error.add_note(
                        "The list is on record, but has not been written. "
                        f"Repeat the command, with --as-of {scoring.label}."
                    )
                raise
        if entry:
            from semma.runs.index import refresh_index

            refresh_index(self.run.study_directory)
            # The last write, so that a retry after a crash at any other finds the list unfinished.
            record.mark_published(entry)
        published.frame.attrs["checks"] = [check.to_state() for check in checks]
        return published.frame

    def _build_recorded_rows(self, scoring: Scoring, kept: pd.DataFrame) -> pd.DataFrame:
        date, learned_until = parse_date_label(scoring.label), scoring.learned_until
        constants = {
            "run": scoring.run,
            "holdout share": build_policy(self.study, scoring.recipe).holdout,
            "in sample": bool(learned_until and date <= parse_date_label(learned_until)),
        }
        return publishing.join_recorded_columns(
            scoring.rows.rename(columns={INVOICE: "key"}).assign(**constants), kept
        )


def _hash_rows(frame: pd.DataFrame) -> str:
    """Return a hash that ignores the order of the rows."""
    return f"{pd.util.hash_pandas_object(frame, index=False).to_numpy().sum():x}"
