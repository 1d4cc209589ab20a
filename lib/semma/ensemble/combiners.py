"""What all combiners share, and the three that are common practice: mean, stacking and greedy selection."""

from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted

from semma.ensemble.folds import subsample
from semma.ensemble.linear import product, solve
from semma.ensemble.losses import (
    CLASS_CRITERIA,
    LOGISTIC,
    Objective,
    check_criterion,
    compute_row_losses,
    error,
)
from semma.ensemble.preparation import Preparation
from semma.ensemble.rows import Rows
from semma.errors import InputError, did_you_mean
from semma.parallel import one_thread
from semma.stats.validation import check_weights
from semma.storage import State

_GREEDY_ROUNDS = 50
_MAX_GREEDY_ROWS = 100_000
_MAX_LINE_ROWS, _MIN_LINE_ROWS = 10_000, 6
# A line must lower the logarithm of the error by _LEAST_GAIN + _LUCK / rows. Smaller faults are the mixer's.
_MIN_GAIN, _LUCK = 0.05, 8
_PENALTY = 1e-4


class Combiner(BaseEstimator):
    """Turns `P`, rows × models of out-of-sample predictions, into one prediction for each row.

    With no `criterion`, it is that of the ensemble which fits the combiner, or else "mse".
    Once fitted, each has `blend_`: the weight of each prediction that it mixes, by name.
    """

    criterion: str | None
    _stored: ClassVar[tuple[str, ...]] = ()

    def fit(
        self, P: Any, y: Any, groups: Any = None, sample_weight: Any = None, monotone: bool = False
    ) -> Self:
        """`groups` labels rows that depend on each other, such as those of one customer.

        Rows whose `sample_weight` is zero are left out. With `monotone`, the result never falls as one
        model's prediction rises.
        """
        self.criterion_, self.monotone_ = self.criterion or "mse", monotone
        check_criterion(self.criterion_)
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        P = check_table(P)
        self.models_ = _names(P)
        matrix, y = self._matrix(P), np.ravel(np.asarray(y, dtype=float))
        if len(y) != len(matrix) or not len(y):
            raise InputError(f"There are {len(matrix):,} rows of predictions and {len(y):,} targets.")
        if not np.isfinite(y).all():
            raise InputError("The target has missing or infinite values. Leave those rows out.")
        is_counted = np.asarray(sample_weight) != 0
        if is_counted.shape == y.shape and not is_counted.all():
            if not is_counted.any():
                raise InputError("Every `sample_weight` is zero, so there is nothing to learn from.")
            matrix, y, sample_weight = (
                matrix[is_counted],
                y[is_counted],
                np.asarray(sample_weight)[is_counted],
            )
            groups = None if groups is None else np.asarray(groups)[is_counted]
        check_criterion(self.criterion_, y)
        self.n_features_in_ = matrix.shape[1]
        self.objective_ = Objective.of(self.criterion_, y)
        with one_thread():
            self._fit(matrix, y, check_weights(sample_weight, len(y)), groups)
        return self

    def predict(self, P: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._bounded(self._predict(self._matrix(P)))

    def to_state(self) -> State:
        learned = {name: getattr(self, f"{name}_") for name in ("models", *self._stored)}
        return {"settings": self.get_params(), "objective": asdict(self.objective_), **learned}

    @classmethod
    def from_state(cls, state: State) -> Self:
        self = cls(**state["settings"])
        self.objective_ = Objective(**state["objective"])
        self.criterion_ = self.objective_.criterion
        for name in ("models", *cls._stored):
            setattr(self, f"{name}_", state[name])
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _fit(self, P: np.ndarray, y: np.ndarray, weights: np.ndarray, groups: Any) -> None:
        raise NotImplementedError

    def _predict(self, P: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _bounded(self, values: np.ndarray) -> np.ndarray:
        """Linear mixtures of probabilities are kept probabilities; those of amounts stay linear."""
        return self.objective_.bounded(values) if self.objective_.link == "logit" else values

    def _matrix(self, P: Any) -> np.ndarray:
        if isinstance(P, pd.DataFrame) and (names := _names(P)) != self.models_ != _number_columns(
            len(self.models_)
        ):
            if absent := [name for name in self.models_ if name not in names]:
                raise InputError(
                    f'The predictions lack the column "{absent[0]}".{did_you_mean(absent[0], names)}'
                )
            P = P.iloc[:, [names.index(name) for name in self.models_]]
        matrix = np.asarray(check_table(P), dtype=float)
        if not self.models_:
            raise InputError("The predictions have no columns. They must be rows × models.")
        if matrix.shape[1] != len(self.models_):
            raise InputError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(self.models_)} features as input. Predictions must be rows × models."
            )
        check_predictions(matrix, self.models_, self.criterion_)
        return matrix


class Mean(Combiner):
    """Combines models' predictions with equal weights.

    Parameters
    ----------
    criterion : {"mse", "mae", "mape", "log_loss", "brier"}, optional
        The loss. By default it is that of the ensemble that fits the combiner, or else "mse".

    Attributes
    ----------
    blend_ : Series
        Each model's weight.

    Examples
    --------
    >>> P = pd.DataFrame({"low": [1, 2], "high": [3, 4]})
    >>> Mean().fit(P, [2, 3]).predict(P).tolist()
    [2.0, 3.0]
    """

    _stored = ("weights",)

    def __init__(self, criterion: str | None = None):
        self.criterion = criterion

    @property
    def blend_(self) -> pd.Series:
        return pd.Series(self.weights_, self.models_)

    def _fit(self, P: np.ndarray, y: np.ndarray, weights: np.ndarray, groups: Any) -> None:
        self.weights_ = np.full(P.shape[1], 1 / P.shape[1])

    def _predict(self, P: np.ndarray) -> np.ndarray:
        return product(P, self.weights_)


class GreedySelection(Mean):
    """Caruana's ensemble selection: repeatedly adds the model that most improves the mean.

    Parameters
    ----------
    criterion : {"mse", "mae", "mape", "log_loss", "brier"}, optional
        The loss. By default it is that of the ensemble that fits the combiner, or else "mse".

    Attributes
    ----------
    blend_ : Series
        The fraction of the selections that went to each model.

    Examples
    --------
    >>> P = pd.DataFrame({"low": [1, 2, 3, 4], "high": [3, 4, 5, 6], "poor": [9, 0, 9, 0]})
    >>> GreedySelection().fit(P, [2, 3, 4, 5]).blend_.to_dict()
    {'low': 0.5, 'high': 0.5, 'poor': 0.0}
    """

    def _fit(self, P: np.ndarray, y: np.ndarray, weights: np.ndarray, groups: Any) -> None:
        self.weights_ = select_greedy_weights(self._bounded(P), y, self.criterion_, weights)


class RidgeStacking(Mean):
    """A penalised regression on the predictions: for classes, a logistic one on their logits.

    Parameters
    ----------
    criterion : {"mse", "mae", "mape", "log_loss", "brier"}, optional
        The loss. By default it is that of the ensemble that fits the combiner, or else "mse".

    Attributes
    ----------
    blend_ : Series
        Each model's coefficient.
    intercept_ : float
        The intercept.

    Examples
    --------
    >>> P = pd.DataFrame({"halved": [1, 2, 3, 4]})
    >>> RidgeStacking().fit(P, [2, 4, 6, 8]).predict(P).round(1).tolist()
    [2.0, 4.0, 6.0, 8.0]
    """

    _stored = ("weights", "intercept")  # type: ignore[assignment]

    def _fit(self, P: np.ndarray, y: np.ndarray, weights: np.ndarray, groups: Any) -> None:
        from sklearn.linear_model import LogisticRegression, RidgeCV

        if y.min() == y.max():
            self.weights_, self.intercept_ = np.zeros(P.shape[1]), float(self._link.scores(y)[0])
        elif self.monotone_:
            link = self._link if self.objective_.link == "logit" else Objective("mse")
            self.weights_, self.intercept_ = fit_regression(link.scores(P), y, weights, link, 1.0, True)
        elif self.objective_.link != "logit":
            scale = P.std() or 1.0
            model = RidgeCV(np.logspace(-3, 3, 7)).fit(P / scale, y, weights)
            self.weights_, self.intercept_ = model.coef_ / scale, float(model.intercept_)
        else:
            model = LogisticRegression(solver="newton-cholesky").fit(self.objective_.scores(P), y, weights)
            self.weights_, self.intercept_ = model.coef_[0], float(model.intercept_[0])

    def _predict(self, P: np.ndarray) -> np.ndarray:
        return self._link.predictions(product(self._link.scores(P), self.weights_) + self.intercept_)

    @property
    def _link(self) -> Objective:
        return line_link(self.objective_)


def select_greedy_weights(P: np.ndarray, y: np.ndarray, criterion: str, weights: np.ndarray) -> np.ndarray:
    """Each model's share of the picks, at the round where the error was least."""
    sample = subsample(len(y), _MAX_GREEDY_ROWS)
    candidates, y, weights = np.ascontiguousarray(P[sample].T), y[sample], weights[sample]
    total, picks, errors = np.zeros(len(y)), [], []
    for count in range(1, _GREEDY_ROUNDS + 1):
        trials = compute_row_losses(criterion, y, (total + candidates) / count) @ weights
        picks.append(int(trials.argmin()))
        errors.append(trials.min())
        total += candidates[picks[-1]]
    kept = picks[: int(np.argmin(errors)) + 1]
    return np.bincount(kept, minlength=P.shape[1]) / len(kept)


def fit_lines(
    P: np.ndarray, y: np.ndarray, weights: np.ndarray, objective: Objective, rising: bool
) -> np.ndarray:
    """Straight lines that bring predictions in other units, or with another prior, to the target's scale.

    A row for each model: slope, offset, and the least and greatest value seen; for probabilities, in logits.
    A model keeps its scale unless the line from each half of the rows clearly helps in the other.
    """
    link, lines = line_link(objective), np.tile([1, 0, -np.inf, np.inf], (P.shape[1], 1))

    def fit_line(values: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
        scores = link.scores(values[rows, None])
        slopes, offset = fit_regression(scores, y[rows], weights[rows], link, _PENALTY, rising)
        return slopes[0], offset

    def helps(values: np.ndarray, train: np.ndarray, held: np.ndarray) -> bool:
        (slope, offset), scores = fit_line(values, train), link.scores(values[held])
        before, after = (
            error(link.criterion, y[held], link.predictions(each), weights[held])
            for each in (scores, slope * scores + offset)
        )
        return bool(after * np.exp(_MIN_GAIN + _LUCK / len(held)) < before)

    for line, values in zip(lines, P.T, strict=True):
        known = np.flatnonzero(np.isfinite(values))
        sample = np.random.default_rng(0).permutation(known[subsample(len(known), _MAX_LINE_ROWS)])
        first, second = np.array_split(sample, 2)
        if len(known) >= _MIN_LINE_ROWS and helps(values, first, second) and helps(values, second, first):
            scores = link.scores(values[known])
            line[:] = *fit_line(values, sample), scores.min(), scores.max()
    return lines


def fit_regression(
    scores: np.ndarray, y: np.ndarray, weights: np.ndarray, link: Objective, penalty: float, rising: bool
) -> tuple[np.ndarray, float]:
    """The slopes and the intercept of `y` on the columns of `scores`. With `rising`, no slope is negative."""
    centre, scale = (0.0, 1.0) if link.loss == LOGISTIC else (y.mean(), y.std() or 1.0)
    mean, spread = scores.mean(axis=0), np.where(np.ptp(scores, axis=0), scores.std(axis=0), np.inf)
    design = np.column_stack([(scores - mean) / spread, np.ones(len(y))])
    rows = Rows(Preparation(), design, (y - centre) / scale, link.weights(y, weights), link.loss)
    solution = np.r_[np.zeros(len(mean)), rows.constant()]
    for _ in range(3):  # Absolute errors converge slowly where the fit is close.
        solution = solve(design, rows, penalty, solution, np.r_[np.full(len(mean), int(rising)), 0])
    slopes = scale * solution[:-1] / spread
    return slopes, float(centre + scale * solution[-1] - slopes @ mean)


def to_target_scale(P: np.ndarray, lines: np.ndarray, objective: Objective) -> np.ndarray:
    link, (slopes, offsets, lows, _) = line_link(objective), lines.T
    if np.isinf(lows).all():
        return P
    return np.where(np.isinf(lows), P, link.predictions(slopes * link.scores(P) + offsets))


def to_own_scale(predicted: np.ndarray, lines: np.ndarray, objective: Objective) -> np.ndarray:
    """Rows × models: how each model would put the one prediction of each row."""
    link, (slopes, offsets, lows, highs) = line_link(objective), lines.T
    scores = (link.scores(predicted)[:, None] - offsets) / np.where(slopes, slopes, 1)
    return np.where(np.isinf(lows), predicted[:, None], link.predictions(scores.clip(lows, highs)))


def line_link(objective: Objective) -> Objective:
    return objective if objective.link == "logit" else Objective(objective.criterion)


def check_predictions(P: np.ndarray, names: list[str], criterion: str) -> None:
    if not (finite := np.isfinite(P).all(axis=0)).all():
        raise InputError(
            f'The predictions "{names[finite.argmin()]}" have missing or infinite values (NaN or inf). '
            "Fill them in, or leave those rows out."
        )
    if criterion in CLASS_CRITERIA and (outside := ((P < 0) | (P > 1)).any(axis=0)).any():
        raise InputError(
            f'The predictions "{names[outside.argmax()]}" are not all between 0 and 1. For classes they must '
            "be probabilities of the event. Use a score in points as an ordinary input instead."
        )


def check_table(P: Any) -> Any:
    """Return `P` as a frame or a two-dimensional array. A series becomes one column."""
    if isinstance(P, pd.DataFrame):
        return P
    P = P.to_numpy()[:, None] if isinstance(P, pd.Series) else P
    if isinstance(P, np.ndarray) and P.dtype == float and P.ndim == 2 and P.size:
        return P  # Scoring passes many small chunks, for which check_array is slow.
    try:
        return check_array(P, dtype=float, ensure_all_finite=False, ensure_min_samples=0)
    except ValueError as error:
        raise InputError(f"Predictions must be numbers in rows × models, one or more. {error}") from None


def _names(P: Any) -> list[str]:
    return [str(name) for name in P.columns] if isinstance(P, pd.DataFrame) else _number_columns(P.shape[1])


def _number_columns(count: int) -> list[str]:
    return [f"model {number}" for number in range(1, count + 1)]
