"""A multilayer perceptron: two layers of rectified units beside a linear skip."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from semma.ensemble.linear import product, sign_bounds
from semma.ensemble.losses import ABSOLUTE, LOGISTIC, SQUARED
from semma.ensemble.rows import Rows
from semma.parallel import kernel

_MAX_VALIDATION_ROWS = 10_000
# All epochs together pass at most this many times the setting `rows`.
_MAX_PASSES = 10
_CHECKS = 20
_PATIENCE = 5
# Where the rectifier's inputs stop growing in step with a term, in standard deviations.
SOFT_LIMIT = 4.0
_ZERO = np.float32(0)


@dataclass
class Network:
    """The first layer and the skip take their bias from a last input that is always one."""

    first: np.ndarray
    second: np.ndarray
    bias: np.ndarray
    last: np.ndarray
    skip: np.ndarray

    @classmethod
    def unpack(cls, values: np.ndarray, width: int, units: int) -> Self:
        first, second, bias, last, skip = np.split(values, np.cumsum([width, units, 1, 1]) * units)
        return cls(first.reshape(width, units), second.reshape(units, units), bias, last, skip)

    def output(self, inputs: np.ndarray, exact: bool = True) -> np.ndarray:
        """`exact` gives a row the same bits in any batch; training does not need that."""
        times = product if exact else np.matmul
        lower = times(inputs, self.first)
        upper = times(np.maximum(lower, 0, out=lower), self.second)
        upper += self.bias
        return times(np.maximum(upper, 0, out=upper), self.last) + times(inputs, self.skip)

    def predict(self, rows: Rows) -> np.ndarray:
        return self.output(_build_inputs(rows))


def with_ones(inputs: np.ndarray) -> np.ndarray:
    return np.column_stack([inputs, np.ones(len(inputs), dtype=inputs.dtype)])


def checkpoints(
    inputs: np.ndarray,
    rows: np.ndarray,
    loss: int,
    settings: dict[str, Any],
    seed: int,
    signs: np.ndarray,
    start: float = 0.0,
) -> Iterator[Network]:
    """The network at even steps of its training, beginning with one whose output is `start` everywhere.

    `rows` is as in `adamw_steps`. What is yielded is a running average of the weights, which is steadier.
    The output never falls with an input whose entry in `signs` is 1, nor rises with one of -1.
    """
    random = np.random.default_rng(seed)
    (count, width), units = inputs.shape, settings["units"]
    state = np.zeros((4, (width + units + 2) * units + width), dtype=np.float32)
    network = Network.unpack(state[0], width, units)
    network.first[:] = random.normal(0, width**-0.5, network.first.shape)
    network.second[:] = random.normal(0, units**-0.5, network.second.shape)
    network.skip[-1] = start
    bounds = _compute_monotone_bounds(signs, units)
    state[0] = state[3] = np.where(state[0] == state[0].clip(*bounds), state[0], -state[0]).clip(*bounds)

    size = int(np.clip(count // 32, min(count, 32), 256))
    steps = -(-min(settings["epochs"] * count, _MAX_PASSES * settings["rows"]) // (size * _CHECKS))
    progress = (np.arange(steps * _CHECKS) + 1) / (steps * _CHECKS)
    rates = settings["learning_rate"] * np.minimum(progress * 20, 1.05 - progress)
    order = np.concatenate([random.permutation(count) for _ in range(-(-len(rates) * size // count))])
    batches = order[: len(rates) * size].reshape(_CHECKS, steps, size)
    inputs, rows = (np.ascontiguousarray(array, dtype=np.float32) for array in (inputs, rows))
    decay, sparsity = float(settings["weight_decay"]), float(settings.get("sparsity", 0))
    yield Network.unpack(state[3].copy(), width, units)
    for check, check_rates in enumerate(rates.reshape(_CHECKS, steps)):
        adamw_steps(
            inputs,
            rows,
            batches[check],
            check_rates,
            loss,
            state,
            bounds,
            units,
            decay,
            sparsity,
            1 - 1 / steps,
        )
        yield Network.unpack(state[3].copy(), width, units)


def fit_network(
    train: Rows, held: Rows | None, settings: dict[str, Any], seed: int, rounds: int
) -> tuple[Network, int]:
    """The network, and how far it was trained: to check number `rounds`, or while it gained on `held`."""
    rows = np.column_stack([train.target, train.weights, np.zeros(len(train))])
    inputs, signs = _build_inputs(train).astype(np.float32), np.r_[train.preparation.term_signs_, 0]
    stages = checkpoints(inputs, rows, train.loss, settings, seed, signs, train.constant())
    if held is None:
        return list(stages)[rounds], rounds
    held = held.draw_sample(_MAX_VALIDATION_ROWS)
    inputs = _build_inputs(held).astype(np.float32)
    networks, errors = [], []
    for network in stages:
        networks.append(network)
        errors.append(held.error(network.output(inputs, exact=False)))
        best = int(np.nanargmin(errors))
        if len(errors) - best > _PATIENCE:
            break
    return networks[best], best


def _compute_monotone_bounds(signs: np.ndarray, units: int) -> np.ndarray:
    """Bounds on the parameters under which every path from a constrained input has that input's sign.

    Of the first layer's units a third rise with such inputs, a third fall, and a third do not see them.
    """
    lower, upper = np.resize([1, -1, 0], units), np.resize([1, -1], units) * signs.any()
    first = np.outer(signs, lower).ravel()
    bounds = sign_bounds(np.r_[first, np.outer(lower, upper).ravel(), np.zeros(units), upper, signs])
    bounds[:, np.flatnonzero(np.outer(signs, lower == 0))] = 0
    return bounds.clip(-1e30, 1e30).astype(np.float32)  # Fast arithmetic knows no infinity.


def _build_inputs(rows: Rows) -> np.ndarray:
    return with_ones(rows.terms / np.sqrt(1 + (rows.terms / SOFT_LIMIT) ** 2))


@partial(kernel, fastmath=True)
def adamw_steps(
    inputs: np.ndarray,
    rows: np.ndarray,
    batches: np.ndarray,
    rates: np.ndarray,
    loss: int,
    state: np.ndarray,
    bounds: np.ndarray,
    units: int,
    decay: float,
    sparsity: float,
    memory: float,
) -> None:
    """One AdamW step for each row of `batches`, in place.

    `rows` holds each row's target, weight and offset; its score is the offset plus the network's output.
    `state` holds the parameters, their two moments and their running average; see `Network.unpack`.
    `bounds` holds each parameter's least and greatest value.
    """
    width, size = inputs.shape[1], batches.shape[1]
    values, first_moment, second_moment, average = state[0], state[1], state[2], state[3]
    least, greatest = bounds[0], bounds[1]
    slopes = np.empty_like(values)
    a = width * units
    b = a + units * units
    first, second = values[:a].reshape(width, units), values[a:b].reshape(units, units)
    first_slope, second_slope = slopes[:a].reshape(width, units), slopes[a:b].reshape(units, units)
    bias, last, skip = values[b : b + units], values[b + units : b + 2 * units], values[b + 2 * units :]
    bias_slope, last_slope = slopes[b : b + units], slopes[b + units : b + 2 * units]
    skip_slope = slopes[b + 2 * units :]
    batch = np.empty((size, width), np.float32)
    lower, upper = np.empty((size, units), np.float32), np.empty((size, units), np.float32)
    back = np.empty((size, units), np.float32)
    flat_lower, flat_back = lower.reshape(-1), back.reshape(-1)

    for step in range(len(batches)):
        for i in range(size):
            source = inputs[batches[step, i]]
            for j in range(width):
                batch[i, j] = source[j]
        np.dot(batch, first, lower)
        for k in range(size * units):
            flat_lower[k] = max(flat_lower[k], _ZERO)
        np.dot(lower, second, upper)
        for k in range(b, len(slopes)):
            slopes[k] = 0
        for i in range(size):
            output = _ZERO
            for j in range(units):
                upper[i, j] = max(upper[i, j] + bias[j], _ZERO)
                output += upper[i, j] * last[j]
            for j in range(width):
                output += batch[i, j] * skip[j]
            row = rows[batches[step, i]]
            slope = np.float32(_compute_slope(loss, row[0], row[2] + output) * row[1] / size)
            for j in range(width):
                skip_slope[j] += slope * batch[i, j]
            for j in range(units):
                last_slope[j] += slope * upper[i, j]
                upper[i, j] = slope * last[j] * np.float32(upper[i, j] > 0)
                bias_slope[j] += upper[i, j]
        np.dot(lower.T, upper, second_slope)
        np.dot(upper, second.T, back)
        for k in range(size * units):
            flat_back[k] *= np.float32(flat_lower[k] > 0)
        np.dot(batch.T, back, first_slope)

        rate, kept, fresh = (
            np.float32(rates[step]),
            np.float32(1 - rates[step] * decay),
            np.float32(1 - memory),
        )
        for k in range(len(values)):
            # The tiny addend keeps idle units' moments from sinking into slow subnormal numbers.
            slope = slopes[k] + np.float32(1e-15)
            first_moment[k] += np.float32(0.1) * (slope - first_moment[k])
            second_moment[k] += np.float32(0.02) * (slope * slope - second_moment[k])
            values[k] = kept * values[k] - rate * first_moment[k] / (
                np.sqrt(second_moment[k]) + np.float32(1e-8)
            )
            values[k] = min(max(values[k], least[k]), greatest[k])
            average[k] += fresh * (values[k] - average[k])
        # A group lasso: an input whose weights only wander is pulled to nothing. The last is the bias.
        for j in range(width - 1):
            length = skip[j] * skip[j]
            for k in range(units):
                length += first[j, k] * first[j, k]
            kept = np.float32(max(0.01, 1 - rate * sparsity * np.sqrt((units + 1) / (length + 1e-12))))
            skip[j] *= kept
            for k in range(units):
                first[j, k] *= kept


@partial(kernel, fastmath=True)
def _compute_slope(loss: int, target: float, score: float) -> float:
    if loss == LOGISTIC:
        return 1 / (1 + np.exp(-max(score, -30.0))) - target
    residual = score - target
    if loss == SQUARED:
        return residual
    sign = 1.0 if residual > 0 else -1.0 if residual < 0 else 0.0
    return sign if loss == ABSOLUTE else sign * np.exp(min(residual, 2.0))
