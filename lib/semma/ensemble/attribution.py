"""Each input's Shapley value in each row, fast enough for a list of millions.

Shapley values need thousands of predictions a row. So the champion is asked once, about rows that mix a
case's inputs with another's as Shapley's coalitions do, and its answers are fitted by a sum of small tables
over one or two inputs. The Shapley values of a table are exact, and are tables themselves.
"""

from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Self

import numpy as np
import pandas as pd

from semma.stats.quantile_bins import compute_midpoint_edges

_ROWS_PER_INPUT, _MIN_MIXED, _MAX_MIXED = 1000, 4000, 20_000
_FINE_BINS, _COARSE_BINS = 48, 8
_INTERACTING, _PAIRS = 16, 50
_SWEEPS = 3
# A cell is shrunk as if it had this many more rows with no effect.
_SHRINKAGE = 5


@dataclass
class ShapleyTables:
    """Each binning cuts one of `columns` at its `edges`, and has a last bin for a missing value.

    Each term is a list of binnings, and its table has their bins as axes, then a Shapley value for each.
    """

    columns: list[int]
    edges: list[np.ndarray]
    terms: list[list[int]]
    tables: list[np.ndarray]

    @classmethod
    def learn(
        cls, mixed: np.ndarray, scores: np.ndarray, background: np.ndarray, levels: dict[int, int]
    ) -> Self:
        """From the champion's `scores` of the `mixed` rows.

        `levels` has each column that the champion may use, with its number of levels: 0 for a number.
        """
        count = len(levels)
        edges = [_find_edges(mixed[:, column], _FINE_BINS, size) for column, size in levels.items()]
        self = cls(list(levels), edges, [[binning] for binning in range(count)], [])
        fit = _Backfitting(self, self._assign_bins(mixed), scores - scores.mean())
        fit.sweep()

        for term in np.argsort([-fit.fitted(term).std() for term in range(count)])[:_INTERACTING]:
            self.columns.append(column := self.columns[term])
            self.edges.append(_find_edges(mixed[:, column], _COARSE_BINS, min(levels[column], _COARSE_BINS)))
        fit.bins, coarse = self._assign_bins(mixed), range(count, len(self.columns))
        fit.add_best(list(combinations(coarse, 2)), _PAIRS)

        bins = self._assign_bins(background)
        for term, values in zip(self.terms, fit.values, strict=True):
            shares = np.bincount(self._assign_cells(bins, term), minlength=len(values)) / len(background)
            self.tables.append(
                _compute_shapley_values(
                    values.reshape(self._get_shape(term)), shares.reshape(self._get_shape(term))
                )
            )
        return self

    def of(self, encoded: np.ndarray) -> np.ndarray:
        """Rows × columns."""
        bins, values = self._assign_bins(encoded), np.zeros(encoded.shape, np.float32, order="F")
        for term, table in zip(self.terms, self.tables, strict=True):
            cells = self._assign_cells(bins, term)
            for index, binning in enumerate(term):
                values[:, self.columns[binning]] += table[..., index].ravel().take(cells)
        return values

    def _assign_bins(self, encoded: np.ndarray) -> list[np.ndarray]:
        columns = np.asfortranarray(encoded).T
        return [
            np.where(np.isnan(columns[column]), len(edges) + 1, np.searchsorted(edges, columns[column]))
            for column, edges in zip(self.columns, self.edges, strict=True)
        ]

    def _get_shape(self, term: list[int]) -> list[int]:
        return [len(self.edges[binning]) + 2 for binning in term]

    def _assign_cells(self, bins: list[np.ndarray], term: list[int]) -> np.ndarray:
        cells = bins[term[0]]
        for binning, size in zip(term[1:], self._get_shape(term)[1:], strict=True):
            cells = cells * size + bins[binning]
        return cells


class _Backfitting:
    """Fits a value for each cell of each term, one term at a time, to what the others leave."""

    def __init__(self, tables: ShapleyTables, bins: list[np.ndarray], residuals: np.ndarray) -> None:
        self.tables, self.bins, self.residuals = tables, bins, residuals
        self.cells: list[np.ndarray] = []
        self.values: list[np.ndarray] = []

    def fitted(self, term: int) -> np.ndarray:
        return self.values[term][self.cells[term]]

    def add_best(self, candidates: list[tuple[int, ...]], max_count: int) -> None:
        def gain(term: tuple[int, ...]) -> float:
            cells = self.tables._assign_cells(self.bins, list(term))
            sums, counts = np.bincount(cells, self.residuals), np.bincount(cells)
            return sums**2 @ (1 / (counts + _SHRINKAGE)) - noise * np.sum(counts / (counts + _SHRINKAGE))

        noise = self.residuals.var()
        self.tables.terms += map(list, sorted(candidates, key=gain, reverse=True)[:max_count])
        self.sweep()

    def sweep(self) -> None:
        for term in self.tables.terms[len(self.values) :]:
            self.cells.append(self.tables._assign_cells(self.bins, term))
            self.values.append(np.zeros(np.prod(self.tables._get_shape(term))))
        terms = list(zip(self.cells, self.values, strict=True))
        counts = [np.bincount(cells, minlength=len(values)) + _SHRINKAGE for cells, values in terms]
        for _ in range(_SWEEPS):
            for (cells, values), count in zip(terms, counts, strict=True):
                step = (np.bincount(cells, self.residuals, len(values)) - _SHRINKAGE * values) / count
                values += step
                self.residuals -= step[cells]


def mix_rows(frame: pd.DataFrame, scores: np.ndarray) -> pd.DataFrame:
    """Each takes a random share of its columns from one case, more often a risky one, and the rest from
    another.
    """
    random = np.random.default_rng(0)
    count = int(np.clip(_ROWS_PER_INPUT * frame.shape[1], _MIN_MIXED, _MAX_MIXED))
    chances = pd.Series(scores).rank().to_numpy() ** 3
    cases, others = (
        random.choice(len(frame), count, p=chances / chances.sum()),
        random.choice(len(frame), count),
    )
    shares = random.random(count)
    return pd.DataFrame(
        {
            name: column.array.take(np.where(random.random(count) < shares, cases, others))
            for name, column in frame.items()
        }
    )


def _compute_shapley_values(table: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each cell, each axis's Shapley value, when absent axes are drawn together by `shares`."""
    axes = range(table.ndim)
    values = np.zeros((*table.shape, table.ndim))
    for size in range(table.ndim + 1):
        for known in combinations(axes, size):
            absent = tuple(axis for axis in axes if axis not in known)
            worth = (table * shares.sum(known, keepdims=True)).sum(absent, keepdims=True)
            for axis in axes:
                sign, before = (1, size - 1) if axis in known else (-1, size)
                values[..., axis] += sign * worth / (table.ndim * comb(table.ndim - 1, before))
    return values.astype(np.float32)


def _find_edges(column: np.ndarray, bins: int, levels: int) -> np.ndarray:
    if levels:
        return np.arange(levels, dtype=np.float32)
    # Bins are narrower in the tails, where effects are large.
    fractions = (1 - np.cos(np.pi * np.arange(1, bins) / bins)) / 2
    return compute_midpoint_edges(column[~np.isnan(column)], fractions)
