"""The record of a study's lists: one Parquet file for each, in private/lists, under the study's manifest.

No file is ever changed or deleted. A list that was withdrawn is kept in `set_aside`.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from semma.assess import ActionHistory
from semma.assess.policy.escalation import compute_expiry, is_in
from semma.data.sources.extract_snapshot import ExtractSnapshot
from semma.durations import Duration
from semma.errors import InputError
from semma.io.names import matching_column
from semma.runs.manifest import MANIFEST_NAME, ListEntry, Manifest, describe_recovery
from semma.storage import replacing
from semma.study.decisions import NO_ACTION, Action

log = logging.getLogger(__name__)

# What a list without actions, or one of the first release, does not say.
_DEFAULTS = {
    "control": False,
    "holdout": False,
    "planned": NO_ACTION,
    "holdout share": 0.0,
    "run": "",
    "in sample": False,
}
_PLAN_COLUMNS = ["id", "control", "holdout", "planned"]
_FOLLOW_UP_COLUMNS = ["id", "key", "as_of", "prediction", "exposure", *_DEFAULTS]


def format_date_label(date: Any) -> str:
    return f"{date:%Y-%m-%d}" if isinstance(date, pd.Timestamp) else str(date)


def parse_date_label(label: str) -> Any:
    """A time stamp, or the position that stands for one."""
    try:
        return float(label.replace(",", ""))
    except ValueError:
        return pd.Timestamp(label).as_unit("us")


def is_within(date: Any, other: Any, spans: Sequence[Duration]) -> bool:
    """Return whether two dates are closer than any of `spans`. Months do not limit positions."""
    if type(date) is not type(other):
        return False
    first, last = sorted([date, other])
    is_position = not isinstance(date, pd.Timestamp)
    return any((is_position and span.unit != "step") or compute_expiry(first, span) > last for span in spans)


@dataclass
class ListRecord:
    """Reads and commits lists. Commits need the study's lock, taken before `load`."""

    manifest: Manifest

    @classmethod
    def load(cls, study_directory: Path) -> Self:
        return cls(Manifest.load(study_directory))

    def get_entries(self, excluded: Collection[ListEntry] = ()) -> list[ListEntry]:
        """Return the lists that count and whose files exist."""
        return [
            entry
            for entry in self.manifest.get_active_entries()
            if entry not in excluded and self.manifest.get_path(entry).exists()
        ]

    def get_snapshot_paths(self) -> list[Path]:
        """Return the snapshots of the extracts that the lists were made from, newest first."""
        return [self.manifest.get_snapshot_path(entry) for entry in reversed(self.get_entries())]

    def require_complete(self, date: Any, memory_spans: Sequence[Duration]) -> None:
        """Raise InputError if a list is missing that is the latest, or within `memory_spans` of `date`.

        Older lists may have been deleted on purpose. A `date` of None stands for that of the latest list.
        """
        directory = self.manifest.study_directory
        if self.manifest.is_absent:
            raise InputError(
                f"{directory} has no {MANIFEST_NAME}, so it is unknown who was contacted before. If the run "
                f"was moved there, use it from its study's directory. {describe_recovery(directory)}"
            )
        dates = [
            parse_date_label(entry.date_label)
            for entry in self.manifest.get_active_entries()
            if entry.has_actions
        ]
        for entry in self.manifest.get_missing_entries():
            if entry.has_actions:
                own_date = parse_date_label(entry.date_label)
                latest = max(each for each in dates if type(each) is type(own_date))
                if own_date in (latest, date) or is_within(own_date, date or latest, memory_spans):
                    raise InputError(
                        f"The record is incomplete: the list of {entry.date_label} is missing "
                        f"({self.manifest.get_path(entry).name}), so it is unknown who was contacted then. "
                        f"{describe_recovery(directory)}"
                    )
                log.info("The list of %s has been deleted, and is not followed up.", entry.date_label)

    def read_list(self, entry: ListEntry, columns: list[str] | None = None) -> pd.DataFrame:
        """Return those of `columns` that the list has, or all."""
        return self._read_file(self.manifest.get_path(entry), columns)

    def read_published_rows(self, before: Any) -> pd.DataFrame:
        """Return the rows of the published lists `before` a date, with their `date` and `list` name."""
        parts = [
            _fill_defaults(self.read_list(entry, _FOLLOW_UP_COLUMNS)).assign(date=date, list=entry.name)
            for entry in self.get_entries()
            if entry.state == "published"
            and type(date := parse_date_label(entry.date_label)) is type(before)
            and date < before
        ]
        rows = pd.concat(parts) if parts else _fill_defaults(pd.DataFrame(columns=["id", "date"]))
        identity = [name for name in ("id", "key", "as_of", "date") if name in rows]
        return rows.drop_duplicates(identity, ignore_index=True)

    def read_history(
        self,
        actions: Sequence[Action],
        contacts: pd.DataFrame | None,
        date: Any = None,
        excluded: Collection[ListEntry] = (),
    ) -> ActionHistory:
        """Return the actions of every list but the `excluded`, with the `contacts`.

        With a `date`, only lists whose dates have its type are read.
        """
        entries = [entry for entry in self.get_entries(excluded) if _is_relevant(entry, date)]
        names = [action.name for action in actions]
        plans = {entry.id: self._read_plans(entry, names) for entry in entries}
        published = _concatenate([plans[entry.id] for entry in entries if entry.state == "published"])
        uncertain = [plans[entry.id] for entry in entries if entry.state != "published"]

        # A replacement says nothing of the customers that it does not hold, who may have been contacted.
        for entry in self.manifest.get_replaced_entries():
            successors = [each for each in entries if each.date_label == entry.date_label]
            if successors and _is_relevant(entry, date) and self._find_file(entry):
                rows = self._read_plans(entry, names)
                parts = [
                    self.read_list(each, ["id"])["id"] for each in successors if each.state == "published"
                ]
                listed_ids = pd.concat([rows["id"][:0], *parts])
                uncertain.append(rows[~is_in(rows["id"], listed_ids)])
        history = ActionHistory.of(published, contacts)
        return replace(history, uncertain=ActionHistory.of(_concatenate(uncertain)).sent)

    def commit(self, entry: ListEntry, rows: pd.DataFrame, snapshot: ExtractSnapshot) -> None:
        """Add a list, and withdraw those that it replaces. A crash leaves either both done or neither."""
        manifest = self.manifest
        with _explain_write_errors(manifest.study_directory):
            manifest.list_directory.parent.mkdir(mode=0o700, exist_ok=True)
            manifest.get_snapshot_path(entry).parent.mkdir(parents=True, exist_ok=True)
            for aborted in [each for each in manifest.entries if each.state == "staged"]:
                for path in manifest.list_directory.rglob(f"*{aborted.id}*"):
                    path.unlink()
                manifest.entries.remove(aborted)

            # Listed first, as a file that the manifest does not know would count as a list.
            entry.state = "staged"
            manifest.entries.append(entry)
            manifest.save()
            with replacing(manifest.get_path(entry)) as staged_path:
                rows.to_parquet(staged_path, index=False)
            with replacing(manifest.get_snapshot_path(entry)) as staged_path:
                snapshot.save(staged_path)
            entry.state = "committed"
            manifest.save()

            for replaced in manifest.get_replaced_entries():
                if (path := manifest.get_path(replaced)).exists():
                    (destination := manifest.get_path(replaced, is_withdrawn=True)).parent.mkdir(
                        exist_ok=True
                    )
                    path.replace(destination)

    def mark_published(self, entry: ListEntry) -> None:
        entry.state = "published"
        self.manifest.save()

    def _find_file(self, entry: ListEntry) -> Path | None:
        paths = (self.manifest.get_path(entry, is_withdrawn) for is_withdrawn in (False, True))
        return next(filter(Path.exists, paths), None)

    def _read_plans(self, entry: ListEntry, action_names: list[str]) -> pd.DataFrame:
        """Return the rows that were due an action, which is spelt as in `action_names`."""
        path = self._find_file(entry) or self.manifest.get_path(entry)
        rows = _fill_defaults(self._read_file(path, _PLAN_COLUMNS, is_due_only=True))
        planned = rows["planned"].astype(str)
        spellings = {name: matching_column(name, action_names) or name for name in planned.unique()}
        return rows.assign(planned=planned.map(spellings), date=parse_date_label(entry.date_label))

    def _read_file(self, path: Path, columns: list[str] | None, is_due_only: bool = False) -> pd.DataFrame:
        try:
            with pq.ParquetFile(path) as file:
                names = file.schema_arrow.names
                table = file.read(columns and [name for name in columns if name in names])
        except OSError, ValueError:
            raise InputError(
                f"The recorded list {path} is damaged, so it is unknown who was contacted then. Restore it "
                "from a backup, or move it to set_aside: its customers may then be contacted again at once."
            ) from None
        if is_due_only:
            table = table.filter(pc.field("planned") != NO_ACTION) if "planned" in names else table[:0]
        return table.to_pandas()


def _is_relevant(entry: ListEntry, date: Any) -> bool:
    return entry.has_actions and (date is None or type(parse_date_label(entry.date_label)) is type(date))


def _fill_defaults(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(**{name: value for name, value in _DEFAULTS.items() if name not in rows})


def _concatenate(parts: list[pd.DataFrame]) -> pd.DataFrame:
    filled = [part for part in parts if len(part)]
    return (
        pd.concat(filled, ignore_index=True)
        if filled
        else _fill_defaults(pd.DataFrame(columns=["id", "date"]))
    )


@contextmanager
def _explain_write_errors(study_directory: Path) -> Iterator[None]:
    try:
        yield
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(
            f"The list cannot be recorded in {study_directory} ({error.strerror}), so the next one would not "
            "know of its actions. Mend that, or add --trial for a list that is not to be sent."
        ) from None
