"""Choosing a card's inputs, merging their fine bands, and fitting all effects jointly."""

from dataclasses import dataclass

import numpy as np

from semma.parallel import kernel
from semma.points.binning import Characteristic
from semma.points.shapes import FREE, constrained, merged_neighbours, smoothed

# All in units of log likelihood: what an input, each of the shapes, and a band must each be worth.
_INPUT_WORTH = 1.0
_SHAPE_COSTS = (0, 0, 4, 4, 12)
_BAND_WORTH = 0.15
_SWEEPS = 3
_LONGEST_STEP = 2.5


@dataclass(eq=False)
class Term:
    """An input with each row's band, and each band's effect on the log odds.

    `shape` is the one that the effect must have, or None if the data decide. `fixed` bands are not merged.
    """

    characteristic: Characteristic
    bands: np.ndarray
    shape: int | None
    fixed: bool

    def __post_init__(self) -> None:
        self.effects = np.zeros(self.characteristic.size)
        self.found_shape, self.evidence = FREE, 0.0
        self._ordered = self.characteristic.ordered
        self._costs = np.array(_SHAPE_COSTS, float)
        if self.shape is not None:
            self._costs = np.where(np.arange(len(_SHAPE_COSTS)) == self.shape, 0, np.inf)

    def best_effects(self, residual: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Newton's step, from the sums in each band. Also notes its `evidence` and `found_shape`."""
        pull = residual + weight * self.effects
        effects, evidence = smoothed(pull, weight, self._ordered)
        effects, self.found_shape, lost = constrained(effects, pull, weight, self._ordered, self._costs)
        self.evidence = evidence - lost
        return effects


class AdditiveModel:
    """The log odds are `intercept` plus the effect of each of `terms`."""

    def __init__(self, y: np.ndarray, weights: np.ndarray):
        self.y, self.weights = y, weights
        self.intercept = float(np.log((weights @ y + 0.5) / (weights @ (1 - y) + 0.5)))
        self.odds = np.full(len(y), np.exp(self.intercept))
        self.terms: list[Term] = []
        self._derivatives = np.empty((2, len(y)))
        self._move(np.zeros(len(y), np.uint8), np.zeros(1))

    def select(self, candidates: list[Term], max_count: int) -> None:
        """Add inputs one at a time by what each adds to the others, then drop those that add little."""
        left = list(candidates)
        while left and len(self.terms) < max_count:
            for term in left:
                term.best_effects(*self._compute_sums(term))
            best = max(left, key=lambda term: term.evidence)
            left.remove(best)
            self.terms.insert(0, best)
            self.sweep()
        while self.terms:
            self.sweep()
            weakest = min(self.terms, key=lambda term: term.evidence)
            if weakest.evidence > _INPUT_WORTH:
                break
            self.terms.remove(weakest)
            self._move(weakest.bands, -weakest.effects)

    def coarsen(self, max_count: int) -> None:
        """Merge each input's bands into `max_count` or fewer, and fit again with its shape kept."""
        for index, term in enumerate(self.terms):
            weight = self._compute_sums(term)[1] + 1e-9
            places = (
                np.arange(len(weight), dtype=np.uint8)
                if term.fixed
                else _find_coarse_indices(term, weight, max_count)
            )
            coarse = Term(term.characteristic.merged(places), places[term.bands], term.found_shape, True)
            coarse.effects = np.bincount(places, weight * term.effects) / np.bincount(places, weight)
            self._move(term.bands, coarse.effects[places] - term.effects)
            self.terms[index] = coarse
        for _ in range(_SWEEPS):
            self.sweep()

    def sweep(self) -> None:
        for term in self.terms:
            residual, weight = self._compute_sums(term)
            # The intercept moves with each term, so that shrinking is towards the average.
            average = weight @ term.effects / weight.sum()
            shift = float(np.clip(residual.sum() / weight.sum(), -1, 1))
            term.effects = term.effects - average
            step = term.best_effects(residual - shift * weight, weight) - term.effects
            step *= _LONGEST_STEP / max(np.abs(step).max(), _LONGEST_STEP)
            term.effects += step
            self.intercept += average + shift
            self._move(term.bands, step + shift)

    def _compute_sums(self, term: Term) -> tuple[np.ndarray, np.ndarray]:
        return _sum_by_bin(term.bands, self._derivatives, len(term.effects))

    def _move(self, bands: np.ndarray, step: np.ndarray) -> None:
        _multiply_odds(self.odds, bands, np.exp(step), self.y, self.weights, self._derivatives)


def _find_coarse_indices(term: Term, weight: np.ndarray, max_count: int) -> np.ndarray:
    """Ranges merge with their neighbours, and levels with those of like effect. The rest stay apart."""
    size, ordered = len(weight), term.characteristic.ordered
    named = sum(band != [None] for band in term.characteristic.levels or ())
    order = np.arange(ordered) if ordered else np.argsort(term.effects[:named], kind="stable")
    places = np.empty(size, np.uint8)
    places[order] = merged_neighbours(term.effects[order], weight[order], max_count, _BAND_WORTH)
    places[len(order) :] = len(set(places[order])) + np.arange(size - len(order))
    return places


@kernel
def _sum_by_bin(bands: np.ndarray, derivatives: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    residual, weight = np.zeros(size), np.zeros(size)
    for row in range(len(bands)):
        residual[bands[row]] += derivatives[0, row]
        weight[bands[row]] += derivatives[1, row]
    return residual, weight


@kernel
def _multiply_odds(
    odds: np.ndarray,
    bands: np.ndarray,
    factors: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    derivatives: np.ndarray,
) -> None:
    """Also renews the log likelihood's first and second `derivatives`. No row needs an exponential."""
    for row in range(len(odds)):
        odds[row] *= factors[bands[row]]
    for row in range(len(odds)):
        against = 1 / (1 + odds[row])
        derivatives[0, row] = weights[row] * (y[row] - 1 + against)
        derivatives[1, row] = weights[row] * against * against * odds[row]
