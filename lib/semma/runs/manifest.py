"""record.json: the manifest of a study's lists. It holds no customer's data.

The lists themselves are Parquet files in private/lists. The manifest is outside that directory, so that a
copy of the study without it is known to be incomplete. Saving the manifest is the commit of a list.
"""

import json
import shlex
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self

from semma.errors import InputError
from semma.runs.directory import list_runs
from semma.runs.locking import lock_study
from semma.storage import write_json

MANIFEST_FORMAT = 1
MANIFEST_NAME = "record.json"


class _DamagedManifestError(InputError):
    pass


@dataclass
class ListEntry:
    """One list.

    id: the stem of its file: the date, an underscore and a random suffix.
    name: the stem of its totals and page in lists/. A replacement takes the name of the list it replaces.
    state: "staged" until its file is complete, then "committed", and "published" once it has been written to
        its `destination`. A staged list does not count.
    replaces: the ids of the lists that it withdraws.
    settings_digest, source_digests, contacts_digest, cases_digest: hashes by which a retry and an unchanged
        extract are recognised. The last is of the predictions, in any order.
    has_accepted_mismatch: whether it was made with `--accept unmatched:record`.
    destination: the absolute path of `--out`, and the name of `--to-table` or None.
    """

    id: str
    name: str
    state: Literal["staged", "committed", "published"] = "published"
    has_actions: bool = True
    action_names: list[str] = field(default_factory=list)
    replaces: list[str] = field(default_factory=list)
    run: str = ""
    settings_digest: str = ""
    source_digests: dict[str, str] = field(default_factory=dict)
    contacts_digest: str = ""
    cases_digest: str = ""
    has_accepted_mismatch: bool = False
    destination: list[str | None] = field(default_factory=list)

    @property
    def date_label(self) -> str:
        return self.id.partition("_")[0]


@dataclass
class Manifest:
    """`entries` are in order of commit. `is_absent` means that nothing says which lists the study has had."""

    study_directory: Path
    entries: list[ListEntry]
    is_absent: bool = False

    @classmethod
    def load(cls, study_directory: Path) -> Self:
        path = study_directory / MANIFEST_NAME
        if not path.exists():
            if _predates_manifest(study_directory):
                return cls.rebuild(study_directory)
            return cls(study_directory, [], is_absent=True)
        try:
            content = json.loads(path.read_bytes())
            is_newer = content["format_version"] > MANIFEST_FORMAT
            entries = [] if is_newer else [ListEntry(**entry) for entry in content["lists"]]
        except OSError, ValueError, KeyError, TypeError:
            raise _DamagedManifestError(f"{path} is damaged. {describe_recovery(study_directory)}") from None
        if is_newer:
            raise InputError(f"{path} was written by a newer release. Upgrade semma.")
        manifest = cls(study_directory, entries)
        manifest._add_unlisted_files()
        return manifest

    @classmethod
    def rebuild(cls, study_directory: Path) -> Self:
        """Infer the manifest from the files. Totals in lists/ without a file are those of a missing list."""
        manifest = cls(study_directory, [])
        manifest._add_unlisted_files()
        dates = {entry.date_label for entry in manifest.entries}
        for path in sorted(study_directory.glob("lists/[!.]*.json")):
            if path.stem.partition("_")[0] not in dates:
                manifest.entries.append(ListEntry(f"{path.stem}_*", path.stem))
        return manifest

    def save(self) -> None:
        content = {"format_version": MANIFEST_FORMAT, "lists": [asdict(entry) for entry in self.entries]}
        write_json(self.study_directory / MANIFEST_NAME, content)

    @property
    def list_directory(self) -> Path:
        return self.study_directory / "private" / "lists"

    def get_path(self, entry: ListEntry, is_withdrawn: bool = False) -> Path:
        return self.list_directory / ("set_aside" if is_withdrawn else "") / f"{entry.id}.parquet"

    def get_snapshot_path(self, entry: ListEntry) -> Path:
        return self.list_directory / "snapshots" / f"{entry.id}.snapshot"

    def get_replaced_entries(self) -> list[ListEntry]:
        ids = {list_id for entry in self.entries if entry.state != "staged" for list_id in entry.replaces}
        return [entry for entry in self.entries if entry.id in ids]

    def get_active_entries(self) -> list[ListEntry]:
        """Return the lists that count: committed, and neither replaced nor moved to set_aside."""
        replaced_ids = {entry.id for entry in self.get_replaced_entries()}
        return [
            entry
            for entry in self.entries
            if entry.state != "staged"
            and entry.id not in replaced_ids
            and (self.get_path(entry).exists() or not self.get_path(entry, is_withdrawn=True).exists())
        ]

    def get_missing_entries(self) -> list[ListEntry]:
        return [entry for entry in self.get_active_entries() if not self.get_path(entry).exists()]

    def _add_unlisted_files(self) -> None:
        """A file that the manifest does not know still counts: the manifest may be from an older backup."""
        known_ids = {entry.id for entry in self.entries}
        paths = [path for path in self.list_directory.glob("[!.]*_*.parquet") if path.stem not in known_ids]
        for path in sorted(paths, key=lambda path: (path.stat().st_mtime, path.name)):
            date_label = path.stem.partition("_")[0]
            self.entries = [entry for entry in self.entries if entry.id != f"{date_label}_*"]
            self.entries.append(ListEntry(path.stem, date_label))


def initialize_manifest(study_directory: Path) -> None:
    """Write the manifest of a new study, or of one from before manifests. A lost one is not recreated."""
    if (study_directory / MANIFEST_NAME).exists():
        return
    with lock_study(study_directory):
        is_new = not any(run.finished for run in list_runs(study_directory))
        if not (study_directory / MANIFEST_NAME).exists() and (is_new or _predates_manifest(study_directory)):
            Manifest.rebuild(study_directory).save()


def restart_record(study_directory: Path) -> int:
    """Keep the lists whose files exist, and forget the others. Return how many still count."""
    if not any(study_directory.glob("*/summary.json")):
        raise InputError(
            f"{study_directory} holds no finished run. Name a study's directory: reports/<study name>."
        )
    with lock_study(study_directory):
        manifest = Manifest.rebuild(study_directory)
        with suppress(_DamagedManifestError):
            if not (stored := Manifest.load(study_directory)).is_absent:
                manifest = stored
        manifest.entries = [
            entry
            for entry in manifest.entries
            if manifest.get_path(entry).exists() or manifest.get_path(entry, is_withdrawn=True).exists()
        ]
        manifest.save()
    return len(manifest.get_active_entries())


def describe_recovery(study_directory: Path) -> str:
    return (
        f"Restore {MANIFEST_NAME} and private/lists in {study_directory} from a backup. Or start afresh with "
        f"`semma restart-record {shlex.quote(str(study_directory))}`, which keeps the lists that are there "
        "and forgets the others: their customers may then be contacted again at once."
    )


def _predates_manifest(study_directory: Path) -> bool:
    """Return whether this is a study directory in which every run has format 1, which had no manifest."""
    if not any((study_directory / name).exists() for name in ("index.html", "lists", "private/lists")):
        return False
    for run in list_runs(study_directory):
        with suppress(InputError):  # An unfinished or damaged run is no evidence.
            if run.summary()["format_version"] > 1:
                return False
    return True
