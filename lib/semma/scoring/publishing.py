"""Publishes a list: the record commits first, and the database table and the files follow from it."""

import glob
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from secrets import token_hex
from typing import Any

import pandas as pd

from semma.io.write import stage_file, stage_list
from semma.runs.manifest import ListEntry, Manifest
from semma.scoring.lists import TRIAL_COLUMN, PublishedList
from semma.scoring.records import format_date_label
from semma.scoring.repeats import ListRequest

_KEPT_PREFIX = "keep: "


def publish_list(
    published: PublishedList,
    out: Path,
    table_name: str | None,
    write_page: Callable[[Path], None] | None,
    check_table: Callable[[str, Any], None],
    commit: Callable[[], None],
) -> None:
    """Write the list to `out` and `table_name`, and its page beside `out`, once `commit` has returned.

    Everything is staged before `commit`, so that the usual failures leave both the record and every
    destination as they were. `check_table` is as for `stage_table`.
    """
    with ExitStack() as stack:
        stack.enter_context(stage_list(published.frame, out, published.rank_column))
        if write_page:
            write_page(stack.enter_context(stage_file(out.with_suffix(".html"))))
        if table_name is not None:
            from semma.io.list_table import stage_table  # SQLAlchemy is an extra.

            stack.enter_context(stage_table(published.frame, table_name, TRIAL_COLUMN, check_table))
        commit()


def delete_staged_files(out: Path) -> None:
    """Delete the copies of the list that a killed command left beside `out`."""
    for path in out.resolve().parent.glob(f".{glob.escape(out.resolve().name)}.*.tmp"):
        path.unlink(missing_ok=True)


def create_entry(manifest: Manifest, request: ListRequest, replaced: list[ListEntry]) -> ListEntry:
    date_label = format_date_label(request.date)
    taken = {entry.name for entry in manifest.get_active_entries() if entry not in replaced}
    names = (f"{date_label}_{number}" if number > 1 else date_label for number in count(1))
    return ListEntry(
        id=f"{date_label}_{token_hex(8)}",
        name=next(name for name in names if name not in taken),
        has_actions=request.has_actions,
        replaces=[entry.id for entry in replaced],
        run=request.run,
        settings_digest=request.settings_digest,
        source_digests=request.source_digests,
        contacts_digest=request.contacts_digest,
        cases_digest=request.cases_digest,
        has_accepted_mismatch=request.has_accepted_mismatch,
        action_names=request.action_names,
        destination=request.destination,
    )


def join_recorded_columns(rows: pd.DataFrame, kept: pd.DataFrame) -> pd.DataFrame:
    """Return one frame from which the whole list can be published again."""
    return pd.concat([rows, kept.add_prefix(_KEPT_PREFIX)], axis=1)


def split_recorded_columns(recorded: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Invert `join_recorded_columns`."""
    is_kept = recorded.columns.str.startswith(_KEPT_PREFIX)
    kept = recorded.loc[:, is_kept].rename(columns=lambda name: name.removeprefix(_KEPT_PREFIX))
    return recorded.loc[:, ~is_kept], kept
