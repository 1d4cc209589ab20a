"""Differences, ratios and products of two inputs, found from the residuals. Trees can only approach these."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, expit

from semma.ensemble.encoding import Number
from semma.ensemble.folds import subsample
from semma.ensemble.losses import LOGISTIC
from semma.ensemble.rows import Rows
from semma.parallel import kernel

OPERATIONS = {"-": np.subtract, "/": np.divide, "*": np.multiply}

_MAX_INPUTS, _MIN_VALUES = 64, 5
_SCREENING_ROWS, _SHORTLIST, _AT_ONCE = 4000, 100, 64
_BINS, _ROWS_FOR_EDGES = 12, 128
# Each bin's effect is shrunk as if it had this many more rows without any.
_PRIOR_ROWS = 30
# Far above single precision's noise, and no round number, on whose multiples real values would fall.
_RESOLUTION = np.exp(-10)


class Pair(NamedTuple):
    """Two columns of the encoded rows, in their own units, joined and counted in whole `step`s.

    The rounding keeps a tree from splitting on the noise in the last bits of equal values.
    """

    first: int
    operation: str
    second: int
    step: float = 1.0


def append_pairs(rows: Rows, pairs: Sequence[Pair]) -> np.ndarray:
    """The encoded rows with a further column for each pair. A division by zero is missing."""
    if not pairs:
        return rows.encoded
    steps = np.array([pair.step for pair in pairs])[:, None]
    counts = np.floor(_compute_values(_restore_units(rows, pairs), pairs) / steps + 0.5).clip(-1e30, 1e30)
    return np.hstack([rows.encoded, counts.T.astype(np.float32)])


def find_pairs(rows: Rows, scores: np.ndarray, max_count: int) -> list[Pair]:
    """The pairs that explain more of what `scores` miss than the luckiest useless pair would, best first."""
    places = _select_usable_inputs(rows)
    candidates = [Pair(a, sign, b) for a in places for b in places if a < b for sign in OPERATIONS]
    if not candidates:
        return []
    luck, inputs = chdtri(_BINS, 1 / max(len(candidates), _SHORTLIST)), _restore_units(rows, candidates)
    slopes, curvatures = _compute_derivatives(rows, scores)
    some = subsample(len(rows), _SCREENING_ROWS)
    sample = {index: values[some].astype(np.float32) for index, values in inputs.items()}
    screened = [
        _fit_bins(
            _assign_bins(_compute_values(sample, candidates[at : at + _AT_ONCE])),
            slopes[some],
            curvatures[some],
        )[0]
        for at in range(0, len(candidates), _AT_ONCE)
    ]
    candidates = [candidates[at] for at in np.argsort(-np.concatenate(screened), kind="stable")[:_SHORTLIST]]

    values = _compute_values(inputs, candidates)
    bins, found = _assign_bins(values), dict[int, Pair]()
    while len(found) < max_count:
        gains, effects = _fit_bins(bins, *_compute_derivatives(rows, scores))
        gains[list(found)] = 0
        best = int(gains.argmax())
        if not gains[best] > luck:
            break
        scores = scores + effects[best, bins[best]]
        sizes = np.abs(values[best][np.nan_to_num(values[best]) != 0])
        # Most differences may be noise about zero, and a few ratios may be huge.
        typical = (np.mean if candidates[best].operation == "-" else np.median)(sizes) if sizes.size else 1
        found[best] = candidates[best]._replace(step=float(_RESOLUTION * typical))
    return list(found.values())


def _select_usable_inputs(rows: Rows) -> list[int]:
    """Numbers without a monotone constraint, which a pair would break. Of many, those nearest the target."""
    likeness = {}
    for index, part in enumerate(rows.preparation.parts_):
        if isinstance(part, Number) and part.part in (None, "date") and not part.sign:
            values, codes = np.unique(rows.encoded[:, index], return_inverse=True)
            if len(values) >= _MIN_VALUES:
                likeness[index] = abs((codes - codes.mean()) @ rows.target) / codes.std()
    return sorted(sorted(likeness, key=lambda index: -likeness[index])[:_MAX_INPUTS])


def _restore_units(rows: Rows, pairs: Sequence[Pair]) -> dict[int, np.ndarray]:
    inputs = {}
    for index in {index for pair in pairs for index in (pair.first, pair.second)}:
        part: Any = rows.preparation.parts_[index]
        encoded, width = rows.encoded[:, index], part.high - part.low
        is_zero = encoded == np.float32(-part.median / width)
        inputs[index] = np.where(is_zero, 0, encoded.astype(float) * width + part.median)
    return inputs


def _compute_values(inputs: dict[int, np.ndarray], pairs: Sequence[Pair]) -> np.ndarray:
    """Pairs × rows."""
    with np.errstate(all="ignore"):
        values = np.array([OPERATIONS[sign](inputs[a], inputs[b]) for a, sign, b, _ in pairs])
    values[np.isinf(values)] = np.nan
    return values


def _compute_derivatives(rows: Rows, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if rows.loss == LOGISTIC:
        probability = expit(scores)
        return rows.weights * (rows.target - probability), rows.weights * probability * (1 - probability)
    residual = rows.target - scores
    limit = np.quantile(np.abs(residual), 0.98)
    return rows.weights * residual.clip(-limit, limit), rows.weights


def _assign_bins(values: np.ndarray) -> np.ndarray:
    """Bins of about equal size, numbered from 1. A missing value is in bin 0."""
    ordered = np.sort(values[:, subsample(values.shape[1], _ROWS_FOR_EDGES)])
    known = np.isfinite(ordered).sum(axis=1, keepdims=True)
    bins = np.isfinite(values).view(np.uint8)
    for edges in np.take_along_axis(ordered, known * np.arange(1, _BINS) // _BINS, axis=1).T:
        bins += (values > edges[:, None]).view(np.uint8)
    return bins


def _fit_bins(bins: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, the χ² of its bins against the residuals, and a Newton step for each bin."""
    sums = np.zeros((len(bins), _BINS + 1, 2))
    _sum_by_bin(bins, slopes, curvatures, sums)
    effects = sums[..., 0] / (sums[..., 1] + _PRIOR_ROWS * curvatures.mean())
    return (effects * sums[..., 0]).sum(axis=1) * curvatures.sum() / (slopes @ slopes or 1), effects


@kernel
def _sum_by_bin(bins: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray, sums: np.ndarray) -> None:
    for pair in range(len(bins)):
        for row in range(len(slopes)):
            sums[pair, bins[pair, row], 0] += slopes[row]
            sums[pair, bins[pair, row], 1] += curvatures[row]
