"""How far today's inputs, events and scores are from those that a model was trained on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.columns import get_column_kind
from semma.data.profiling import compute_event_presence
from semma.stats.levels import Levels, count_customers, encode_repeated_customers
from semma.stats.privacy import MIN_GROUP_SIZE
from semma.storage import State

if TYPE_CHECKING:
    from semma.sequences.event_log import EventLog

MODERATE_PSI = 0.10
MAJOR_PSI = 0.25
MIN_PERIOD_ROW_COUNT = 30  # Fewer would widen the range by chance alone.

_MAX_EVENT_COUNT = 200
_Z_ONE_IN_A_THOUSAND = 3.09
_SHIFT_BOUND = 15.2  # Four times the square of Kolmogorov's bound for once in a thousand.
_RANGE_ERROR_FRACTION = 0.5
_MAX_LEADING_INPUT_COUNT = 10
_MIN_LEADING_IMPORTANCE = 0.25  # As a fraction of the most important input's.
_MIN_TREND_CORRELATION = 0.85
_MIN_TREND_PERIOD_COUNT = 3


@dataclass(frozen=True, eq=False)
class Tally:
    """The rows at each level of one input, of the score, or (present and absent) of one event.

    period_counts: the same for several times within training, the earliest first.
    importance: its fraction of the model's importance, which is 1 for the score. None if unknown.
    """

    kind: str
    name: str
    levels: Levels
    counts: NDArray
    period_counts: tuple[NDArray, ...] = ()
    importance: float | None = None


@dataclass(frozen=True, eq=False)
class Profile:
    """Counts of rows by level. It names no category or event that under ten customers have.

    `Profile.of` chooses the levels on training rows. `count` tallies other rows on the same levels, and
    such tallies add up with `+` or `sum`. `customer_count` is their effective sample size, if ids were given.
    """

    tallies: list[Tally]
    customer_count: int | None = None

    @classmethod
    def of(
        cls,
        inputs: pd.DataFrame,
        events: EventLog | None = None,
        scores: ArrayLike | None = None,
        ids: ArrayLike | None = None,
    ) -> Self:
        """`scores` are the final model's on any rows that it did not learn from, such as the test rows.

        Out-of-fold scores come from other models, and so would drift from the final one's.
        """
        customers, empty = encode_repeated_customers(ids), np.zeros(0, dtype=int)
        tallies = (
            [] if scores is None else [Tally("score", "prediction", Levels.of(_drop_nan(scores)), empty)]
        )
        for name, column in inputs.items():
            tallies.append(Tally("input", str(name), Levels.of(column, customers=customers), empty))
        if events is not None:
            cases, codes = compute_event_presence(events)
            counts = count_customers(
                codes, len(events.names), None if customers is None else customers[cases]
            )
            for code in np.argsort(-counts, kind="stable")[:_MAX_EVENT_COUNT]:
                if counts[code] >= MIN_GROUP_SIZE:
                    tallies.append(Tally("event", str(events.names[code]), Levels("number", []), empty))
        return cls(tallies).count(inputs, events, scores, ids)

    def count(
        self,
        inputs: pd.DataFrame,
        events: EventLog | None = None,
        scores: ArrayLike | None = None,
        ids: ArrayLike | None = None,
    ) -> Self:
        """These rows on this profile's levels. What they do not have at all is left at zero."""
        columns = {str(name): column for name, column in inputs.items()}
        present = {}
        if events is not None:
            cases = np.bincount(compute_event_presence(events)[1], minlength=len(events.names))
            present = dict(zip(map(str, events.names), cases, strict=True))
        tallies = []
        for tally in self.tallies:
            counts = np.zeros(tally.levels.size, dtype=int)
            if tally.kind == "event" and events is not None:
                counts[:] = present.get(tally.name, 0), len(events) - present.get(tally.name, 0)
            elif tally.kind == "score" and scores is not None:
                counts += np.bincount(tally.levels.codes(_drop_nan(scores)), minlength=len(counts))
            elif tally.kind == "input" and tally.name in columns:
                column = columns[tally.name]
                if tally.levels.kind != "category" and get_column_kind(column) == "category":
                    column = pd.to_numeric(column.astype(object), errors="coerce")
                counts += np.bincount(tally.levels.codes(column), minlength=len(counts))
            tallies.append(Tally(tally.kind, tally.name, tally.levels, counts))
        return type(self)(tallies, None if ids is None else _count_effective_customers(ids))

    def copy_with_periods(self, periods: Iterable[Profile]) -> Self:
        """Return this profile with the results of `count` for several times, the earliest first."""
        periods = list(periods)
        tallies = [
            replace(tally, period_counts=tuple(each.tallies[index].counts for each in periods))
            for index, tally in enumerate(self.tallies)
        ]
        return replace(self, tallies=tallies)

    def copy_with_importances(self, importances: Mapping[str, float]) -> Self:
        """Return this profile with the inputs' `importances`, by name. Events count through the score."""
        by_kind = {"score": {"prediction": 1.0}, "input": importances, "event": {}}
        tallies = [replace(each, importance=by_kind[each.kind].get(each.name, 0.0)) for each in self.tallies]
        return replace(self, tallies=tallies)

    def __add__(self, other: Profile | int) -> Self:
        if not isinstance(other, Profile):  # `sum` starts from 0
            return self if other == 0 else NotImplemented
        pairs = zip(self.tallies, other.tallies, strict=True)
        tallies = [replace(left, counts=left.counts + right.counts) for left, right in pairs]
        if self.customer_count is None or other.customer_count is None:
            return type(self)(tallies)
        return type(self)(tallies, self.customer_count + other.customer_count)

    __radd__ = __add__

    def to_state(self) -> State:
        tallies = [
            {
                "kind": tally.kind,
                "name": tally.name,
                "type": tally.levels.kind,
                "cuts": tally.levels.cuts,
                "counts": tally.counts.tolist(),
                "period_counts": [counts.tolist() for counts in tally.period_counts],
                "importance": tally.importance,
            }
            for tally in self.tallies
        ]
        return {"tallies": tallies, "customer_count": self.customer_count}

    @classmethod
    def from_state(cls, state: State) -> Self:
        tallies = [
            Tally(
                each["kind"],
                each["name"],
                Levels(each["type"], each["cuts"]),
                np.array(each["counts"]),
                tuple(map(np.array, each["period_counts"])),
                each["importance"],
            )
            for each in state["tallies"]
        ]
        return cls(tallies, state["customer_count"])


def compute_drift(trained: Profile, current: Profile) -> pd.DataFrame:
    """Everything that both profiles counted, the most changed first. `current` is from `trained.count`.

    Columns: kind (score, input or event), name, importance, leading, psi (against the nearest distribution
    within training's range), beyond chance (psi less what so many customers exceed once in a thousand,
    or less their mean for a number that surely rose or fell), band
    (by that: stable, moderate from 0.10, major from 0.25), and the level that moved most with its share
    before and share now. Empty for under ten customers.
    """
    rows, customer_counts = [], [each.customer_count or np.inf for each in (trained, current)]
    min_importance = _find_min_leading_importance(trained)
    for before, now in zip(trained.tallies, current.tallies, strict=True):
        row_counts = np.array([before.counts.sum(), now.counts.sum()])
        sample_sizes = np.minimum(row_counts, customer_counts)
        if sample_sizes.min() < MIN_GROUP_SIZE:
            continue
        actual = now.counts / row_counts[1]
        expected = _find_nearest_distribution(before, actual)
        is_used = expected + actual > 0
        psi = _compute_psi(expected[is_used], actual[is_used], sample_sizes)
        variance = (1 / sample_sizes).sum()
        if period_sizes := [counts.sum() for counts in before.period_counts if counts.any()]:
            # The periods are samples too, so their range already allows for some of today's sampling error.
            error_ratio = np.sqrt(row_counts[1] / np.median(period_sizes))
            variance = max(1 - _RANGE_ERROR_FRACTION * error_ratio, 0) ** 2 / sample_sizes[1]
        # Few customers cannot show that ten levels have changed, but can show that a number rose or fell.
        shift_psi = _compute_shift_psi(expected, actual, sample_sizes) * (before.levels.kind == "number")
        degrees = int(is_used.sum()) - 1
        chi2 = degrees if shift_psi > _SHIFT_BOUND * variance else _compute_chi2_bound(degrees)
        excess = max(psi - chi2 * variance, 0.0)
        band = "major" if excess >= MAJOR_PSI else "moderate" if excess >= MODERATE_PSI else "stable"
        level = 0 if before.kind == "event" else np.where(is_used, np.abs(actual - expected), -1).argmax()
        change = before.levels.labels()[level], expected[level], actual[level]
        is_leading = before.importance is None or before.importance >= min_importance
        rows.append((before.kind, before.name, before.importance, is_leading, psi, excess, band, *change))
    headings = ["kind", "name", "importance", "leading", "psi", "beyond chance", "band"]
    table = pd.DataFrame(rows, columns=[*headings, "moved most", "share before", "share now"])
    table = table.astype({"importance": float, "leading": bool})
    return table.sort_values(["beyond chance", "psi"], ascending=False, ignore_index=True)


def _count_effective_customers(ids: ArrayLike) -> int:
    """Return Kish's effective sample size, which is under the privacy threshold only if the customers are."""
    row_counts = pd.Series(ids).value_counts(dropna=False).to_numpy(float)
    if len(row_counts) < MIN_GROUP_SIZE:
        return len(row_counts)
    return max(round(row_counts.sum() ** 2 / (row_counts @ row_counts)), MIN_GROUP_SIZE)


def _find_min_leading_importance(profile: Profile) -> float:
    importances = [each.importance for each in profile.tallies if each.kind == "input" and each.importance]
    largest = sorted(importances, reverse=True)[:_MAX_LEADING_INPUT_COUNT] or [1.0]
    return max(largest[-1], _MIN_LEADING_IMPORTANCE * largest[0])


def _find_nearest_distribution(trained: Tally, actual: NDArray) -> NDArray:
    """Return the fractions `actual`, clipped to the range of training's own periods.

    Numbers are clipped as cumulative fractions, so that a distribution between two periods' is within the
    range. One that moved steadily throughout training may move further in that direction.
    """
    periods = [counts for counts in trained.period_counts if counts.any()]
    references = np.array([trained.counts, *periods])
    fractions = references / references.sum(axis=1, keepdims=True)
    nearest = actual.clip(fractions.min(axis=0), fractions.max(axis=0))
    has_values = references[:, :-1].sum(axis=1) >= MIN_PERIOD_ROW_COUNT  # The last level is "missing".
    if periods and trained.levels.kind == "number" and has_values[0] and actual[:-1].any():
        counts = references[has_values, :-1]
        cumulative = counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True)
        trend = _detect_trend(counts[1:])
        low, high = cumulative.min(axis=0) * (trend <= 0), np.maximum(cumulative.max(axis=0), trend < 0)
        clipped = np.append((actual[:-2].cumsum() / actual[:-1].sum()).clip(low[:-1], high[:-1]), 1)
        nearest[:-1] = np.diff(clipped, prepend=0).clip(0).round(12) * (1 - nearest[-1])
    return nearest / nearest.sum() if nearest.any() else fractions[0]


def _detect_trend(period_counts: NDArray) -> int:
    """Return 1 or -1 if the levels rose or fell steadily, and beyond chance, over the periods. Else 0."""
    if len(period_counts) < _MIN_TREND_PERIOD_COUNT:
        return 0
    row_counts = period_counts.sum(axis=1)
    fractions = period_counts / row_counts[:, None]
    is_used, end_row_counts = fractions[0] + fractions[-1] > 0, row_counts[[0, -1]]
    psi = _compute_psi(fractions[0, is_used], fractions[-1, is_used], end_row_counts)
    ranks = pd.Series(fractions @ np.arange(fractions.shape[1])).rank()
    chance_psi = _compute_chi2_bound(is_used.sum() - 1) * (1 / end_row_counts).sum()
    if psi - chance_psi < MAJOR_PSI or ranks.nunique() == 1:
        return 0
    correlation = np.corrcoef(ranks, ranks.index)[0, 1]
    return int(np.sign(correlation)) if abs(correlation) >= _MIN_TREND_CORRELATION else 0


def _compute_psi(old: NDArray, new: NDArray, sample_sizes: NDArray) -> float:
    """An empty level counts as half a customer, or as its fraction on the other side if that is less."""
    old, new = (
        np.where(fractions > 0, fractions, np.minimum(0.5 / sample_size, others))
        for fractions, others, sample_size in ((old, new, sample_sizes[0]), (new, old, sample_sizes[1]))
    )
    return float((new - old) @ np.log(new / old))


def _compute_shift_psi(old: NDArray, new: NDArray, sample_sizes: NDArray) -> float:
    """Return the PSI of two levels, cut where the cumulative fractions differ most."""
    cut = np.abs(old.cumsum() - new.cumsum()).argmax() + 1
    old, new = (np.array([each[:cut].sum(), each[cut:].sum()]) for each in (old, new))
    return _compute_psi(old, new, sample_sizes) if (old + new).all() else 0.0


def _compute_chi2_bound(degrees: int) -> float:
    """Return the 99.9th percentile of χ², by Wilson and Hilferty's approximation."""
    if not degrees:
        return 0.0
    variance = 2 / (9 * degrees)
    return degrees * (1 - variance + _Z_ONE_IN_A_THOUSAND * variance**0.5) ** 3


def _drop_nan(scores: ArrayLike) -> pd.Series:
    return pd.Series(np.asarray(scores, dtype=float)).dropna()
