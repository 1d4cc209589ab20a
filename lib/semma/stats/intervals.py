"""95% intervals that keep their coverage on few, dependent, weighted or heavy-tailed rows.

`codes` are from `encode_groups`: rows with one code are dependent. `sample_weight` holds sampling weights,
so its scale does not affect an interval.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z = 1.959964
# A smaller fraction comes from rounding, or from one outlier that dominates a sum.
NEGLIGIBLE = 1e-6


def compute_margin(
    influence: NDArray,
    codes: NDArray | None = None,
    unseen: float = 0.0,
    sample_weight: NDArray | None = None,
) -> float:
    """Return the half-width of the interval for the weighted mean of `influence`.

    `unseen` is a sum of squares to add for outcomes that a small sample may lack.
    """
    from scipy.special import stdtrit  # Slow to import, and scoring does not need it.

    sums = influence - np.average(influence, weights=sample_weight)
    if sample_weight is not None:
        sums = sums * (sample_weight / sample_weight.mean())
    if codes is not None:
        sums = np.bincount(codes, sums)
    count = len(sums)
    if count < 2:
        return np.inf
    squares = sums * sums
    total = squares.sum() + unseen
    if not total:
        return 0.0
    # Satterthwaite: a variance that a few large terms dominate has few degrees of freedom.
    spread = count * (squares / total).var()
    freedom = min(count - 1, 2 / spread if spread else count)
    return float(stdtrit(freedom, 0.975) * np.sqrt(total * count / (count - 1)) / len(influence))


def compute_rate_interval(rate: ArrayLike, row_count: ArrayLike) -> tuple[NDArray, NDArray]:
    """Return Wilson's interval for a proportion `rate` of `row_count` rows."""
    rate, shrinkage = np.asarray(rate), Z**2 / np.maximum(row_count, 1e-9)
    margin = np.sqrt(shrinkage * rate * (1 - rate) + shrinkage**2 / 4)
    center, scale = rate + shrinkage / 2, 1 + shrinkage
    return np.clip((center - margin) / scale, 0, rate), np.clip((center + margin) / scale, rate, 1)


def compute_mean_rate_interval(
    y: NDArray, codes: NDArray | None = None, sample_weight: NDArray | None = None
) -> tuple[float, float]:
    """Return Wilson's interval for the rate of 0/1 `y`, on the effective number of rows."""
    design_effect = 1.0
    if codes is not None:
        design_effect = _compute_design_effect(y, codes, sample_weight) or len(y) / len(np.unique(codes))
    row_count = _compute_effective_row_count(y, sample_weight) / design_effect
    low, high = compute_rate_interval(np.average(y, weights=sample_weight), row_count)
    return float(low), float(high)


def compute_rate_difference(
    y: NDArray, is_first: NDArray, codes: NDArray | None = None, sample_weight: NDArray | None = None
) -> tuple[float, float, float]:
    """Return the rate of 0/1 `y` where `is_first` minus its rate elsewhere, and Newcombe's interval."""
    weights, sides = np.ones(len(y)) if sample_weight is None else sample_weight, (is_first, ~is_first)
    rates = np.array([np.average(y[side], weights=weights[side]) for side in sides])
    row_counts = np.array([_compute_effective_row_count(y[side], weights[side]) for side in sides])
    if codes is not None:
        totals = [weights[side].sum() for side in sides]
        influence = np.where(is_first, (y - rates[0]) / totals[0], (rates[1] - y) / totals[1])
        row_counts /= _compute_design_effect(influence, codes, weights) or 1
    low, high = compute_rate_interval(rates, row_counts)
    below, above, gap = rates - low, high - rates, float(rates[0] - rates[1])
    return gap, gap - float(np.hypot(below[0], above[1])), gap + float(np.hypot(above[0], below[1]))


def _compute_design_effect(influence: NDArray, codes: NDArray, sample_weight: NDArray | None) -> float | None:
    """Return the factor by which dependence raises the variance, or None if `influence` is constant."""
    independent_margin = compute_margin(influence, sample_weight=sample_weight)
    if not 0 < independent_margin < np.inf:
        return None
    return max(compute_margin(influence, codes, sample_weight=sample_weight) / independent_margin, 1) ** 2


def _compute_effective_row_count(y: NDArray, sample_weight: NDArray | None) -> float:
    """Return the number of unweighted rows whose mean has the variance of the weighted mean of `y`.

    Unlike Kish's formula, which applies where `y` is constant, this allows weights that depend on `y`.
    """
    if sample_weight is None:
        return float(len(y))
    squares = (y - np.average(y, weights=sample_weight)) ** 2
    weighted_squares = sample_weight * (squares if squares.any() else 1)
    return float(sample_weight.sum() * weighted_squares.sum() / (sample_weight * weighted_squares).sum())


def get_verdict(low: float, high: float, positive: str = "better", negative: str = "worse") -> str:
    """Return `positive` or `negative` if the interval of a relative difference excludes zero."""
    return positive if low > NEGLIGIBLE else negative if high < -NEGLIGIBLE else "within noise"
