"""Penalised regression for each loss, by iteratively reweighted least squares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from semma.ensemble.losses import LOGISTIC, RELATIVE, SQUARED
from semma.ensemble.rows import Rows

PENALTIES = (1000.0, 100.0, 10.0, 1.0, 0.01)

_ITERATIONS = 8
_MIN_RESIDUAL = 1e-3
_BLOCK = 48


def product(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`rows @ weights` in double precision, with the same bits for a row in any batch.

    BLAS picks its order of summation by the operands' shape, so it is only ever shown whole blocks.
    """
    count, width = rows.shape
    blocks = -(-count // _BLOCK)
    if count % _BLOCK:
        rows = np.concatenate([rows, np.zeros((blocks * _BLOCK - count, width))])
    result = np.ascontiguousarray(rows, dtype=float).reshape(blocks, _BLOCK, width) @ np.ascontiguousarray(
        weights, dtype=float
    )
    return result.reshape(blocks * _BLOCK, *weights.shape[1:])[:count]


@dataclass
class Linear:
    coefficients: np.ndarray
    intercept: float

    def predict(self, rows: Rows) -> np.ndarray:
        return product(rows.terms, self.coefficients) + self.intercept


def fit_linear(train: Rows, held: Rows | None, rounds: int) -> tuple[Linear, int]:
    """The regression, and how many falling penalties it took: `rounds`, or the best on `held`."""
    used = used_terms(train)
    design = np.column_stack([train.terms[:, used], np.ones(len(train))])
    solution = np.r_[np.zeros(used.sum()), train.constant()]
    signs = np.r_[train.preparation.term_signs_[used], 0]
    path = []
    for penalty in PENALTIES[: rounds if held is None else None]:
        solution = solve(design, train, penalty, solution, signs)
        coefficients = np.zeros(len(used))
        coefficients[used] = solution[:-1]
        path.append(Linear(coefficients, float(solution[-1])))
    best = (
        len(path) - 1 if held is None else int(np.argmin([held.error(model.predict(held)) for model in path]))
    )
    return path[best], best + 1


def used_terms(rows: Rows) -> np.ndarray:
    """One term for a skewed input, so that its coefficient can be read: the log if the target has a link."""
    dropped = "skewed" if rows.loss in (LOGISTIC, RELATIVE) else "log"
    return np.array([role != dropped for part in rows.preparation.parts_ for role in part.roles], dtype=bool)


def solve(
    design: np.ndarray, rows: Rows, penalty: float, solution: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """Coefficients for `design`, whose last column is the intercept's, improved from `solution`.

    A coefficient keeps to the side of zero that its entry in `signs` has, unless that is 0.
    """
    ridge = np.r_[np.full(len(solution) - 1, penalty), 0]

    def cost(candidate: np.ndarray) -> float:
        scale = 2 if rows.loss == SQUARED else 1
        return rows.error(design @ candidate) * len(rows) / scale + ridge @ candidate**2 / 2

    reached = cost(solution)
    for _ in range(1 if rows.loss == SQUARED else _ITERATIONS):
        slope, curvature = _compute_derivatives(rows.loss, rows.target, design @ solution)
        weighted = design * np.sqrt(curvature * rows.weights)[:, None]
        hessian = weighted.T @ weighted + np.diag(ridge + 1e-9)
        step = np.linalg.solve(hessian, (slope * rows.weights) @ design + ridge * solution)
        if (signs * (solution - step) < 0).any():
            step = solution - _project_on_signs(solution - step, hessian, signs)
        for share in (1, 0.25, 0.05):
            if (trial := cost(solution - share * step)) < reached:
                break
        else:
            break
        solution, gain, reached = solution - share * step, reached - trial, trial
        if gain < 2e-4 * reached:
            break
    return solution


def coefficient_table(rows: Rows, models: list[tuple[Linear, float]]) -> pd.DataFrame:
    """The mean of the fold regressions, each given with the scale of its target.

    Columns: term, coefficient (per unit), standardised (per standard deviation) and, for classes, odds ratio.
    """
    preparation = rows.preparation
    fitted = np.mean([model.coefficients * scale for model, scale in models], axis=0)
    units = [
        part.high - part.low if role in ("plain", "skewed") else 1  # type: ignore[union-attr]
        for part in preparation.parts_
        for role in part.roles
    ]
    table = pd.DataFrame(
        {
            "term": preparation.terms_,
            "coefficient": fitted / preparation.spread_ / units,
            "standardised": fitted * rows.terms.std(axis=0),
        }
    )[used_terms(rows)]
    if rows.loss == LOGISTIC:
        table["odds ratio"] = np.exp(table["coefficient"].clip(-700, 700))
    return table.sort_values("standardised", key=abs, ascending=False, kind="stable", ignore_index=True)


def sign_bounds(signs: np.ndarray) -> np.ndarray:
    """The least and the greatest value, as two rows, that keeps to each sign. A sign of 0 is free."""
    return np.array([np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)])


def _project_on_signs(optimum: np.ndarray, hessian: np.ndarray, signs: np.ndarray) -> np.ndarray:
    from scipy.optimize import lsq_linear

    root, bounds = np.linalg.cholesky(hessian).T, sign_bounds(signs)
    return lsq_linear(root, root @ optimum, tuple(bounds), "bvls").x.clip(*bounds)


def _compute_derivatives(loss: int, target: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if loss == LOGISTIC:
        probability = expit(scores)
        return probability - target, probability * (1 - probability)
    residual = scores - target
    if loss == SQUARED:
        return residual, np.ones(len(residual))
    curvature = 1 / np.maximum(np.abs(residual), _MIN_RESIDUAL)
    if loss == RELATIVE:
        curvature *= np.exp(residual.clip(-2, 2))
    return residual * curvature, curvature
