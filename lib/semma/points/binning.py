"""One input's bands: what falls in each, and the fine bands from which fitting starts."""

from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd

from semma.parallel import kernel
from semma.stats.categories import Category
from semma.stats.column_values import convert_to_numbers, factorize_levels
from semma.stats.privacy import MIN_GROUP_SIZE
from semma.stats.quantile_bins import select_quantiles, select_splits

MISSING, OTHER = "missing", "any other"
MAX_BIN_COUNT = 250

# Closer together in the tails, where a small group often has a risk of its own.
_QUANTILES = np.r_[0, 0.005, 0.015, np.linspace(0.03, 0.97, 32), 0.985, 0.995, 1]
_MAX_SORTED = 50_000
_MAX_CODES = 3


@dataclass
class Characteristic:
    """An input of the card, with the `points` of each band.

    A number has a band below the first of `edges`, one from each edge, one for each `special` code, and
    one for a missing value. A category has a band for each list of `levels`, in which None is a missing
    value, and one for any other level.
    """

    column: str
    edges: list[float] = field(default_factory=list)
    special: list[float] = field(default_factory=list)
    levels: list[list[str | None]] | None = None
    points: list[int] = field(default_factory=list)

    @property
    def ordered(self) -> int:
        """How many bands, from the first, are ranges of a number."""
        return len(self.edges) + 1 if self.levels is None else 0

    @property
    def size(self) -> int:
        return self.ordered + len(self.special) + len(self.levels or ()) + 1

    @property
    def labels(self) -> list[str]:
        """
        >>> Characteristic("age", [25, 40], [999]).labels
        ['under 25', '25 to under 40', '40 or more', 'code 999', 'missing']
        """
        if self.levels is not None:
            named = [[MISSING if level is None else level for level in band] for band in self.levels]
            return [*map(", ".join, named), OTHER]
        edges = [f"{edge:z,.15g}" for edge in self.edges]
        ranges = ["any value"]
        if edges:
            between = map("{} to under {}".format, edges, edges[1:], strict=False)
            ranges = [f"under {edges[0]}", *between, f"{edges[-1]} or more"]
        return [*ranges, *(f"code {code:z.15g}" for code in self.special), MISSING]

    def bands(self, given: pd.Series) -> np.ndarray:
        """The place of each value's band."""
        if self.levels is None:
            return self.number_bands(convert_to_numbers(given))
        codes, names = factorize_levels(given)
        places = {level: index for index, band in enumerate(self.levels) for level in band}
        return np.array([places.get(name, len(self.levels)) for name in names], np.uint8)[codes]

    def number_bands(self, values: np.ndarray) -> np.ndarray:
        return _bin_numbers(values, np.array(self.edges, float), np.array(self.special, float))

    def merged(self, places: np.ndarray) -> Self:
        """With each band moved to its one of `places`."""
        if self.levels is None:
            kept = np.flatnonzero(np.diff(places[: self.ordered]))
            return replace(self, edges=[self.edges[index] for index in kept])
        levels: list[list[str | None]] = [[] for _ in range(places[-1])]
        for band, index in zip(self.levels, places, strict=False):
            levels[index] += band
        return replace(self, levels=levels)


def fine_levels(
    column: str, given: pd.Series, customers: np.ndarray, merged: list[list[str]]
) -> Characteristic:
    """A band for each of the `merged` lists, and for each other level that enough customers have."""
    category = Category.learn(column, given, customers, merged)
    members = {category.merged[band[0]]: band for band in merged if band}
    levels: list[list[str | None]] = [[*members.get(name or "", [name])] for name in category.levels]
    return Characteristic(column, levels=sorted(levels, key=lambda band: band == [None]))


def fine_ranges(
    column: str, values: np.ndarray, customers: np.ndarray, special: list[float] | None
) -> Characteristic:
    """Some thirty bands with round edges. Where `special` is None, codes are looked for."""
    known = np.sort(values[:: len(values) // _MAX_SORTED + 1])
    known = known[: np.searchsorted(known, np.nan)]
    if special is None:
        holders = {code: len(np.unique(customers[values == code])) for code in _find_outlying_codes(known)}
        special = [code for code, count in holders.items() if count >= MIN_GROUP_SIZE]
    if special:
        known = known[~np.isin(known, special)]
    if not known.size:
        return Characteristic(column, special=special)
    anchors = select_quantiles(known, _QUANTILES)
    # A value that many rows share gets a band to itself.
    shared = anchors[1:][np.diff(anchors) == 0]
    beside = np.r_[np.searchsorted(known, shared) - 1, np.searchsorted(known, shared, "right")]
    anchors = np.unique(np.r_[anchors, known.take(beside, mode="clip")])
    candidates = _find_roundest(anchors[:-1], anchors[1:])
    is_selected = select_splits(np.searchsorted(known, candidates), len(known), MIN_GROUP_SIZE)
    return Characteristic(column, list(compress(candidates, is_selected)), special)


def _find_outlying_codes(known: np.ndarray) -> list[float]:
    """Whole numbers that lie further from all others than those do from each other.

    Above the others, only such as 96 and 999 count, for a top price or a cap is no code.
    """
    values, codes = np.unique(known), set()
    for count in range(1, min(_MAX_CODES, len(values) - _MAX_CODES) + 1):
        if values[count] - values[count - 1] > values[-1] - values[count]:
            codes |= set(values[:count].tolist())
        if values[-count] - values[-count - 1] > values[-count - 1] - values[0]:
            codes |= {code for code in values[-count:].tolist() if str(code).startswith("9")}
    return sorted(code for code in codes if code % 1 == 0)


def _find_roundest(low: np.ndarray, high: np.ndarray) -> list[float]:
    """The number with the fewest digits above each `low` and up to its `high`.

    >>> _find_roundest(np.array([-3, 0.27, 12, 1234]), np.array([4, 0.3, 13, 1720]))
    [0.0, 0.3, 13.0, 1500.0]
    """
    top = np.ceil(np.log10(np.maximum(np.abs(low), np.abs(high)).clip(1e-290))) + 1
    steps = 10.0 ** (top[:, None] - np.arange(28) // 2) / np.tile([1, 2], 14)
    rounded = np.floor(high[:, None] / steps * (1 + 1e-15 * np.sign(high[:, None]))) * steps
    first = (rounded - low[:, None] > 1e-14 * np.abs(rounded)).argmax(axis=1)
    return [float(f"{edge:z.14g}") for edge in rounded[np.arange(len(low)), first].tolist()]


@kernel
def _bin_numbers(values: np.ndarray, edges: np.ndarray, special: np.ndarray) -> np.ndarray:
    # A pass for each edge is vectorised, and beats a binary search's mispredicted branches.
    bands = np.zeros(len(values), np.uint8)
    for edge in edges:
        for row in range(len(values)):
            bands[row] += values[row] >= edge
    for row in range(len(values)):
        if np.isnan(values[row]):
            bands[row] = len(edges) + len(special) + 1
        for index in range(len(special)):
            if values[row] == special[index]:
                bands[row] = len(edges) + index + 1
    return bands
