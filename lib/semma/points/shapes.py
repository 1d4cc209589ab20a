"""One input's effect on the log odds, band by band, given what the other inputs explain.

The log likelihood of effects f is taken as `pull @ f - weight @ f**2 / 2`. The first `ordered` bands are
ranges of a number, whose effects have a random walk as their prior. The others are shrunk towards zero.
Each prior's variance is the one with the greatest marginal likelihood.
"""

import numpy as np

from semma.parallel import kernel

UP, DOWN, PEAK, VALLEY, FREE = range(5)

_STEP_VARIANCES = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.3, 1.0)
_LEVEL_VARIANCES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 4.0)


@kernel
def smoothed(pull: np.ndarray, weight: np.ndarray, ordered: int) -> tuple[np.ndarray, float]:
    """The likeliest effects, and the log of the Bayes factor for there being any."""
    effects, pivots, sums = np.zeros(len(pull)), np.empty(ordered), np.empty(ordered)
    for_ranges = for_levels = -np.inf
    # The ranges' common level costs evidence only as far as it differs from the other bands'.
    inside, outside = weight[:ordered].sum(), weight[ordered:].sum()
    level = (1 + inside) / (1 + inside * outside / (inside + outside))
    for variance in _STEP_VARIANCES:
        # The posterior's precision is tridiagonal: eliminate forwards, then substitute backwards.
        tie, evidence, left, carried = 1 / variance, 0.0, 1.0, 0.0
        for band in range(ordered):
            last = band == ordered - 1
            left, sums[band] = left + weight[band], carried + pull[band]
            pivots[band] = left if last else left + tie
            evidence += sums[band] ** 2 / pivots[band]
            evidence -= np.log(left / level if last else pivots[band] / tie)
            left, carried = left * tie / pivots[band], sums[band] * tie / pivots[band]
        if evidence > for_ranges:
            for_ranges, following = evidence, 0.0
            for band in range(ordered - 1, -1, -1):
                effects[band] = following = (sums[band] + tie * following) / pivots[band]
    for variance in _LEVEL_VARIANCES:
        evidence = 0.0
        for band in range(ordered, len(pull)):
            evidence += pull[band] ** 2 / (weight[band] + 1 / variance) - np.log1p(weight[band] * variance)
        if evidence > for_levels:
            for_levels = evidence
            for band in range(ordered, len(pull)):
                effects[band] = pull[band] / (weight[band] + 1 / variance)
    return effects, (for_ranges + for_levels) / 2


@kernel
def constrained(
    effects: np.ndarray, pull: np.ndarray, weight: np.ndarray, ordered: int, costs: np.ndarray
) -> tuple[np.ndarray, int, float]:
    """The effects in the shape that loses the least log likelihood, counting each shape's one of `costs`.

    Also gives that shape and that loss.
    """
    best, best_shape, least = effects, FREE, costs[FREE]
    for shape in range(FREE if ordered else 0):
        sign, turn, shaped = 1 if shape in (UP, PEAK) else -1, ordered, effects.copy()
        if shape in (PEAK, VALLEY):
            turn = int(np.argmax(sign * effects[:ordered]))
        _make_monotone(shaped[:turn], weight[:turn], sign)
        _make_monotone(shaped[turn:ordered], weight[turn:ordered], -sign)
        lost = costs[shape]
        for band in range(ordered):
            old, new = effects[band], shaped[band]
            lost += (old - new) * (pull[band] - weight[band] * (old + new) / 2)
        if lost < least:
            best, best_shape, least = shaped, shape, lost
    return best, best_shape, least


@kernel
def _make_monotone(effects: np.ndarray, weight: np.ndarray, sign: int) -> None:
    """Pool adjacent violators, in place."""
    means, totals, starts = effects.copy(), weight.copy(), np.zeros(len(effects) + 1, np.int64)
    top = -1
    for band in range(len(effects)):
        top += 1
        means[top], totals[top] = effects[band], weight[band] + 1e-9
        while top and sign * (means[top] - means[top - 1]) < 0:
            top -= 1
            totals[top] += totals[top + 1]
            means[top] += (means[top + 1] - means[top]) * totals[top + 1] / totals[top]
        starts[top + 1] = band + 1
    for block in range(top + 1):
        effects[starts[block] : starts[block + 1]] = means[block]


@kernel
def merged_neighbours(
    effects: np.ndarray, weight: np.ndarray, max_count: int, least_loss: float
) -> np.ndarray:
    """Return each bin's index after merging the most similar neighbours, until `max_count` remain."""
    means, totals, places = effects.copy(), weight + 1e-9, np.arange(len(effects))
    for count in range(len(effects), 1, -1):
        least, first = np.inf, 0
        for band in range(count - 1):
            loss = (means[band] - means[band + 1]) ** 2 / (2 / totals[band] + 2 / totals[band + 1])
            if loss < least:
                least, first = loss, band
        if count <= max_count and least >= least_loss:
            break
        totals[first] += totals[first + 1]
        means[first] += (means[first + 1] - means[first]) * totals[first + 1] / totals[first]
        for band in range(first + 1, count - 1):
            means[band], totals[band] = means[band + 1], totals[band + 1]
        for band in range(len(places)):
            places[band] -= places[band] > first
    return places
