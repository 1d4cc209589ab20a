"""Cutting a column into levels that are safe to show: bands of numbers, or its common categories."""

from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.columns import SECONDS_A_DAY, get_column_kind, to_numbers
from semma.stats.groups import encode_groups
from semma.stats.privacy import MIN_GROUP_SIZE, select_boundaries, sort_with_customers
from semma.stats.quantile_bins import find_quantile_ties, select_quantiles

MAX_CATEGORY_COUNT = 30
MISSING = "(missing)"
OTHER = "(other)"


def encode_repeated_customers(ids: ArrayLike | None) -> NDArray | None:
    """A number for each row's customer, or None where every row is a customer of its own."""
    if ids is None:
        return None
    codes = encode_groups(ids)
    return None if codes.max(initial=-1) + 1 == len(codes) else codes


def count_customers(codes: NDArray, size: int, customers: NDArray | None = None) -> NDArray:
    """How many customers have each code. A name on twelve monthly rows is still one person's."""
    if customers is not None:
        codes = pd.unique(customers * size + codes) % size
    return np.bincount(codes, minlength=size)


def is_identifier_column(ordered: NDArray, customers: NDArray | None = None) -> bool:
    """Whether sorted values are serial numbers: whole, one to a customer, and too close for that to be luck.

    Any mean or percentile of those is likely to be somebody's number.
    """
    count = len(ordered) if customers is None else int(customers.max()) + 1
    if count < MIN_GROUP_SIZE or np.count_nonzero(ordered[1:] != ordered[:-1]) + 1 != count:
        return False
    expected_collision_count = count * (count - 1) / 2 / (ordered[-1] - ordered[0] + 1)
    return bool(expected_collision_count >= min(7, (count - 1) / 2) and not (ordered % 1).any())


def compute_percentiles(ordered: NDArray, fractions: ArrayLike) -> NDArray:
    """Percentiles of sorted values, rounded to about a thousandth of their spread.

    Unrounded, the median of a column of account numbers would be somebody's account number.
    """
    last = len(ordered) - 1
    values = select_quantiles(ordered, fractions, np.rint)
    spread = ordered[last - last // 10] - ordered[last // 10]
    scales = [min(abs(value), spread or np.inf) or 1.0 for value in values]
    digits = [2 - int(np.floor(np.log10(scale))) for scale in scales]
    return np.array([round(float(value), n) for value, n in zip(values, digits, strict=True)])


@dataclass(frozen=True)
class Levels:
    """How a column is cut. `cuts` are the lower edges of bands, or the names of categories.

    A row's code is its band or category, then one code for other categories and a last one for missing.
    """

    kind: str
    cuts: list[Any]

    @classmethod
    def of(cls, column: pd.Series, bands: int = 10, customers: NDArray | None = None) -> Levels:
        kind = get_column_kind(column)
        if kind != "category":
            ordered, owners = sort_with_customers(to_numbers(column), customers)
            serial = kind == "number" and is_identifier_column(ordered, customers)
            return cls(kind, [] if serial else _compute_bin_edges(ordered, owners, bands))
        codes, names = pd.factorize(column)
        counts = count_customers(codes + 1, len(names) + 1, customers)[1:]
        common = np.flatnonzero(counts >= MIN_GROUP_SIZE)
        ranked = sorted(zip(-counts[common], map(str, names[common]), strict=True))
        return cls(kind, sorted({name for _, name in ranked[:MAX_CATEGORY_COUNT]}))

    @property
    def size(self) -> int:
        return len(self.cuts) + 2

    def codes(self, column: pd.Series) -> NDArray:
        if self.kind == "category":
            codes, names = pd.factorize(column)
            indices = pd.Index(self.cuts, dtype=str).get_indexer(names.astype(str))
            return np.append(np.where(indices < 0, self.size - 2, indices), self.size - 1)[codes]
        values = to_numbers(column)
        codes = np.zeros(len(values), dtype=np.int8)
        for edge in self.cuts:  # for a few edges, far quicker than a binary search
            codes += values >= edge
        return np.where(np.isnan(values), self.size - 1, codes.astype(np.intp))

    def labels(self) -> list[str]:
        if self.kind == "category":
            return [*self.cuts, OTHER, MISSING]
        edges = [self.show(edge) for edge in self.cuts]
        if not edges:
            return ["(present)", MISSING]
        between = [f"{low} to under {high}" for low, high in pairwise(edges)]
        return [f"under {edges[0]}", *between, f"{edges[-1]} or more", MISSING]

    def show(self, value: float) -> str:
        if self.kind == "date":
            return str(np.datetime64(round(value * SECONDS_A_DAY), "s")).removesuffix("T00:00:00")
        return f"{value + 0.0:,.10g}" if abs(value) >= 1e4 else f"{value + 0.0:.6g}"


def _compute_bin_edges(ordered: NDArray, customers: NDArray, bands: int) -> list[float]:
    """Edges of bands of about equal size. A value that fills a band, such as a zero balance, has its own."""
    bands = min(bands, len(ordered) // MIN_GROUP_SIZE)
    if bands < 2:
        return []
    starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if len(starts) >= bands:
        tie_starts, tie_stops = find_quantile_ties(ordered, bands)
        starts = np.union1d(
            tie_starts,
            tie_stops[(tie_stops - tie_starts >= len(ordered) / bands) & (tie_stops < len(ordered))],
        )
    edges: list[float] = []
    for start, rounded in zip(
        starts.tolist(), compute_percentiles(ordered, starts / (len(ordered) - 1)), strict=True
    ):
        # Rounding must not move an edge back across a run of equal values.
        is_tied = (
            ordered[max(start - max(len(ordered) // (4 * bands), MIN_GROUP_SIZE), 0)] == ordered[start - 1]
        )
        edges.append(float(ordered[start] if is_tied and rounded <= ordered[start - 1] else rounded))
    return list(compress(edges, select_boundaries(np.searchsorted(ordered, edges), customers)))


def assign_reportable_levels(
    column: pd.Series, bands: int = 10, customers: NDArray | None = None
) -> tuple[NDArray, list[str]]:
    """Each row's level and the levels' labels, with every level under ten customers joined to another."""
    levels = Levels.of(column, bands, customers)
    codes, labels = levels.codes(column), levels.labels()
    counts = count_customers(codes, levels.size, customers)
    if levels.kind == "number":
        labels = _name_single_values(to_numbers(column), codes, labels, levels)
    kept = counts >= MIN_GROUP_SIZE
    if not kept.any():
        return np.zeros(len(codes), dtype=np.intp), [OTHER]
    indices = np.cumsum(kept) - 1
    labels = [label for label, keep in zip(labels, kept, strict=True) if keep]
    if counts[~kept].any():
        largest = int(np.argmax(counts[kept]))
        indices[~kept] = largest
        labels[largest] += " (and a few others)"
    return indices[codes], labels


def _name_single_values(values: NDArray, codes: NDArray, labels: list[str], levels: Levels) -> list[str]:
    """Call a band "2" rather than "2 to under 3" where 2 is all that it holds."""
    example = np.full(levels.size, np.nan)
    example[codes] = values
    mixed = np.bincount(codes, values != example[codes], levels.size)
    return [
        label if others or np.isnan(value) else levels.show(value)
        for label, value, others in zip(labels, example, mixed, strict=True)
    ]
