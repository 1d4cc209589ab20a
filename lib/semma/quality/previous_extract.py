"""The choice, among the saved snapshots, of the earlier extract that today's is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from semma.data.sources.extract_snapshot import ExtractSnapshot
from semma.data.sources.extracts import Extract
from semma.data.sql import timestamps
from semma.quality.extract_violation import ExtractViolation
from semma.quality.snapshot_checks import SourceComparison

_MAX_LIST_COUNT = 50
_OTHER_CUSTOMERS_NOTICE = (
    "An earlier extract had quite other rows under the same ids. It is taken to be of other customers, and "
    "today's was not compared with it."
)


@dataclass
class PreviousExtract:
    """What the comparison with an earlier extract of the same customers gave.

    violations, ends: for each source that was compared, what has changed, and where the earlier one ended.
    kind_fractions: for each such source, how common each kind of event was among the same customers.
    accepted: the findings that were accepted for it, with the same model.
    notices: on snapshots that could not be used.
    """

    violations: dict[str, list[ExtractViolation]] = field(default_factory=dict)
    ends: dict[str, int] = field(default_factory=dict)
    kind_fractions: dict[str, dict[str, float]] = field(default_factory=dict)
    accepted: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def find_previous_extract(
    extracts: dict[str, Extract], current: ExtractSnapshot, paths: Sequence[Path], now: int
) -> PreviousExtract:
    """Compare `current` with the first usable snapshot in `paths`, or with the last if that is as recent.

    The last path is the run's. A run's data takes the place of an older list's, and an extract that is again
    like the run's undoes a change that was accepted for a list.
    """
    notices: list[str] = []

    def compare(path: Path) -> PreviousExtract | None:
        if not path.is_file():
            return None
        try:
            snapshot = ExtractSnapshot.load(path)
        except ValueError as error:
            notices.append(f"The extracts were not compared with {path.name}, as {error}.")
            return None
        comparisons = _compare_sources(extracts, current, snapshot, now)
        if current.samples and not comparisons:
            return None
        if comparisons and not any(each.has_same_customers() for each in comparisons.values()):
            notices.append(_OTHER_CUSTOMERS_NOTICE)
            return None
        return PreviousExtract(
            {name: [*each.check_rows(), *each.check_values()] for name, each in comparisons.items()},
            {name: each.previous.last_timestamp for name, each in comparisons.items()},
            {name: each.estimate_max_kind_fractions() for name, each in comparisons.items()},
            snapshot.accepted if snapshot.model_key == current.model_key else {},
        )

    listed = next(filter(None, map(compare, paths[:-1][:_MAX_LIST_COUNT])), None)
    trained = compare(paths[-1]) if paths else None
    if not listed:
        return replace(trained or PreviousExtract(), notices=list(dict.fromkeys(notices)))
    for source, violations in trained.violations.items() if trained else ():
        assert trained
        end, listed_end = trained.ends[source], listed.ends.get(source, timestamps.MISSING)
        names = {each.format_name(source) for each in violations}
        if end > listed_end:
            listed.violations[source], listed.ends[source] = violations, end
        else:
            listed.violations[source] = [
                each
                for each in listed.violations[source]
                if (name := each.format_name(source)) in names
                or (end < listed_end and name not in listed.accepted)
            ]
    return listed


def _compare_sources(
    extracts: dict[str, Extract], current: ExtractSnapshot, previous: ExtractSnapshot, now: int
) -> dict[str, SourceComparison]:
    """Return a comparison for each source in which the two snapshots share customers and times."""
    comparisons = {
        name: SourceComparison(extracts[name], sample, previous.samples[name], now)
        for name, sample in current.samples.items()
        if name in previous.samples
    }
    return {name: comparison for name, comparison in comparisons.items() if comparison.has_overlap}
