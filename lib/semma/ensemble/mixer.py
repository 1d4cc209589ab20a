"""Generalised mixing: small networks over the components, started at a linear solution."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd

from semma.ensemble.combiners import (
    Combiner,
    RidgeStacking,
    check_table,
    fit_lines,
    select_greedy_weights,
    to_target_scale,
)
from semma.ensemble.decomposition import compute_principal_axes
from semma.ensemble.filter import ComponentFilter, create_default_filters
from semma.ensemble.folds import assign_folds, subsample
from semma.ensemble.linear import product
from semma.ensemble.losses import compute_row_losses, error
from semma.ensemble.mlp import Network, checkpoints, with_ones
from semma.stats.validation import check_groups
from semma.storage import State

# Strong weight decay suits noisy targets and weak decay sharp patterns; the mean is good for both.
NETWORKS = (
    {"units": 16, "epochs": 40, "learning_rate": 0.03, "weight_decay": 0.3, "rows": 40_000},
    {"units": 32, "epochs": 40, "learning_rate": 0.02, "weight_decay": 0.03, "rows": 40_000},
)
FOLDS = 5
MIN_ROW_COUNT = 100

_MAX_ROWS = 200_000
# On few rows the luck of the folds matters, and drawing them again is cheap.
_FEW_ROWS, _MAX_REPEATS = 4000, 3
_MAX_COMPONENTS = 12
# Minor components are mostly noise, so they are whitened only in part.
_DAMPING = 0.3
CLIP = 4.0
_RAMPS, RAMP_HEIGHT = 8, 0.7
_MAX_VALUES = 2000
_STRETCHES = 25
# Weight decay leaves a correction a little short, so it may count for more than one.
_SHARES = [tenths / 10 for tenths in range(13)]
_TRUST_PER_STANDARD_ERROR, _MAX_TRUST = 0.8, 1.5


class ComponentMixer(Combiner):
    """Greedy selection among the models and the filters' outputs, plus a correction by networks.

    The networks see the predictions' principal components, and are trained for the criterion on folds of
    the rows. The correction counts only as far as held-out rows bear it out, and not at all where they show
    no gain. A model that is clearly on another scale than the target is first brought to it by a line.

    Parameters
    ----------
    criterion : {"mse", "mae", "mape", "log_loss", "brier"}, optional
        The loss. By default it is that of the ensemble that fits the combiner, or else "mse".
    random_state : int, default 0
        The seed of the folds and the networks.

    Attributes
    ----------
    blend_ : Series
        The starting point's weights: the models', the filters' and the stacking's.
    lines_ : ndarray
        A row for each model, which begins with that line's slope and offset.
    filter_lines_ : dict
        The `line_` of each filter that is a candidate.
    stack_ : dict or None
        For classes, the state of a ridge stacking, if it has a weight in the starting point.
    gain_ : float
        The fraction of the starting point's error that was removed on validation rows.
    held_out_ : ndarray
        For each training row, the prediction of the networks that were not trained on it.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> y, noise = random.normal(100, 20, 300), random.normal(0, 5, 300)
    >>> P = pd.DataFrame({"first": y + noise, "second": y - noise})
    >>> mixer = ComponentMixer().fit(P, y, filters={})
    >>> mixer.blend_.round(1).to_dict()
    {'first': 0.5, 'second': 0.5}
    """

    _stored = (
        "lines",
        "filter_lines",
        "stack",
        "weights",
        "knee",
        "views",
        "ramps",
        "networks",
        "scale",
        "values",
    )

    def __init__(self, criterion: str | None = None, random_state: int | None = 0):
        self.criterion = criterion
        self.random_state = random_state

    def fit(
        self,
        P: Any,
        y: Any,
        groups: Any = None,
        sample_weight: Any = None,
        monotone: bool = False,
        filters: Mapping[str, ComponentFilter] | None = None,
    ) -> Self:
        """As `Combiner.fit`. `filters` are fitted to the same `P`; without them, it fits the usual ones."""
        P = check_table(P)
        if filters is None:
            filters = {
                name: each.set_params(criterion=self.criterion).fit(P, y, groups, sample_weight, monotone)
                for name, each in create_default_filters(self.random_state).items()
            }
        # A filter that rejects nothing repeats a model, and one fitted to few rows has learned their noise.
        self.filter_lines_ = {
            name: each.line_ for name, each in filters.items() if each.rejected_ and len(P) >= MIN_ROW_COUNT
        }
        return super().fit(P, y, groups, sample_weight, monotone)

    @property
    def blend_(self) -> pd.Series:
        return pd.Series(
            self.weights_, [*self.models_, *self.filter_lines_, *["ridge stacking"] * bool(self.stack_)]
        )

    def _fit(self, P: np.ndarray, y: np.ndarray, weights: np.ndarray, groups: Any) -> None:
        # Among few rows, copies of one row in both halves of the split would confirm each other's line.
        line_rows = _merge_duplicates(P, y, weights) if len(y) < MIN_ROW_COUNT else (P, y, weights)
        self.lines_ = fit_lines(*line_rows, self.objective_, self.monotone_)
        self.stack_: State | None = None
        P, candidates = self._list_candidates(P)
        self.weights_ = select_greedy_weights(self._bounded(candidates), y, self.criterion_, weights)
        self.knee_, self.scale_, self.gain_ = 0.0, 0.0, 0.0
        self.ramps_, self.values_ = np.empty(0), np.empty(0)
        self.views_: list[dict[str, np.ndarray]] = []
        self.networks_: list[dict[str, np.ndarray]] = []
        self.held_out_ = self._bounded(product(candidates, self.weights_))
        before = error(self.criterion_, y, self.held_out_, weights)
        if len(y) < MIN_ROW_COUNT or not before:
            return
        runs, repeats = (
            _has_autocorrelation(y - self.held_out_),
            np.clip(_FEW_ROWS // len(y), 1, _MAX_REPEATS),
        )
        if runs and groups is None:
            groups = np.arange(len(y)) * _STRETCHES // len(y)
        splits = [
            assign_folds(len(y), FOLDS, groups, (self.random_state or 0) + n, runs=runs)
            for n in range(repeats)
        ]
        if len(np.unique(splits[0])) < FOLDS:
            return
        held_sets = [labels == fold for labels in splits for fold in range(FOLDS)]
        if self.objective_.link == "logit":
            self._learn_stack(P, y, weights, splits[0])
        self._learn_correction(P, y, weights, groups, held_sets)
        if self.criterion_ in ("mae", "mape"):
            self._learn_values(y, weights)
        self.gain_ = 1 - error(self.criterion_, y, self.held_out_, weights) / before

    def _predict(self, P: np.ndarray) -> np.ndarray:
        P, candidates = self._list_candidates(P)
        predicted = product(candidates, self.weights_)
        if self.networks_:
            start = self.objective_.scores(predicted)
            inputs = self._build_inputs(P, start)
            total = sum(Network(**network).output(inputs) for network in self.networks_)
            predicted = self.objective_.predictions(start + self.scale_ * total / len(self.networks_))
        return _find_nearest(self.values_, predicted)

    def _list_candidates(self, P: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The models' predictions on the target's scale: alone, and followed by the filters' outputs."""
        filtered = [self._bounded(product(P, line[:-1]) + line[-1]) for line in self.filter_lines_.values()]
        P = to_target_scale(P, self.lines_, self.objective_)
        stacked = [RidgeStacking.from_state(self.stack_).predict(P)] if self.stack_ else []
        return P, np.column_stack([P, *filtered, *stacked])

    def _learn_stack(self, P: np.ndarray, y: np.ndarray, weights: np.ndarray, folds: np.ndarray) -> None:
        """A regression on logits can sharpen risks, as no average can. Held-out rows set its share."""

        def stack(rows: np.ndarray) -> RidgeStacking:
            rows = rows[subsample(len(rows), _MAX_ROWS)]
            return RidgeStacking(self.criterion_).fit(P[rows], y[rows], None, weights[rows], self.monotone_)

        change = -self.held_out_
        for fold in range(FOLDS):
            change[folds == fold] += stack(np.flatnonzero(folds != fold)).predict(P[folds == fold])
        share = min(
            _SHARES[:11],
            key=lambda share: error(self.criterion_, y, self.held_out_ + share * change, weights),
        )
        if share:
            self.stack_ = stack(np.arange(len(y))).to_state()
            self.weights_ = np.r_[(1 - share) * self.weights_, share]
            self.held_out_ = self._bounded(self.held_out_ + share * change)

    def _learn_correction(
        self, P: np.ndarray, y: np.ndarray, weights: np.ndarray, groups: Any, held_sets: list[np.ndarray]
    ) -> None:
        objective = self.objective_
        start = objective.scores(self.held_out_)
        if objective.link == "identity":
            self.knee_, scale = 0.1 * float(np.abs(y).mean()), float(np.abs(y - start).mean())
            rows = np.column_stack([(y - start) / scale, objective.weights(y, weights), np.zeros(len(y))])
        else:
            scale, rows = 1.0, np.column_stack([objective.target(y), objective.weights(y, weights), start])
        scaling = _fit_standardization if self.monotone_ else _fit_whitening
        self.views_ = [scaling(view) for view in self._build_views(P[subsample(len(y), _MAX_ROWS)])]
        self.ramps_ = np.unique(np.quantile(start, np.linspace(0, 1, _RAMPS + 1)))
        inputs = self._build_inputs(P, start).astype(np.float32)
        signs = np.r_[np.full(inputs.shape[1] - 1, int(self.monotone_)), 0]

        networks: list[dict[str, np.ndarray]] = []
        correction = np.zeros(len(y))
        for held in held_sets:
            train = np.flatnonzero(~held)[subsample(int(np.sum(~held)), _MAX_ROWS)]
            for settings in NETWORKS:
                seed = (self.random_state or 0) + len(networks)
                *_, network = checkpoints(inputs[train], rows[train], objective.loss, settings, seed, signs)
                correction[held] += network.output(inputs[held], exact=False)
                networks.append(asdict(network))
        correction *= scale * FOLDS / len(networks)

        def corrected(share: float) -> np.ndarray:
            return objective.predictions(start + share * correction)

        share = min(_SHARES, key=lambda share: error(self.criterion_, y, corrected(share), weights))
        before, after = (compute_row_losses(self.criterion_, y, corrected(each)) for each in (0, share))
        gains = weights * (before - after)
        if share:
            # Held-out rows judged one fold's networks. The mean of all folds' is steadier, so a clear gain
            # earns more than they gave it; a doubtful one earns less.
            noise = np.linalg.norm(np.bincount(check_groups(len(y), groups), gains - gains.mean()))
            trust = min(_MAX_TRUST, _TRUST_PER_STANDARD_ERROR * gains.sum() / (noise or 1e-300))
            self.networks_, self.scale_ = networks, scale * float(min(_SHARES[-1], trust * share))
            self.held_out_ = corrected(share * min(1, trust))

    def _learn_values(self, y: np.ndarray, weights: np.ndarray) -> None:
        """Absolute errors are least at a median, and the median of a count is one of its values."""
        values = np.unique(y)
        if len(values) <= min(_MAX_VALUES, len(y) // 4):
            rounded = _find_nearest(values, self.held_out_)
            if error(self.criterion_, y, rounded, weights) < 0.999 * error(
                self.criterion_, y, self.held_out_, weights
            ):
                self.values_, self.held_out_ = values, rounded

    def _build_views(self, P: np.ndarray) -> list[np.ndarray]:
        """Amounts are seen on a logarithmic scale too, where small customers differ as much as large ones."""
        return [P, np.arcsinh(P / self.knee_)] if self.knee_ else [self.objective_.scores(P)]

    def _build_inputs(self, P: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The components of each view, and ramps along the starting score, which make it easy to bend."""
        components = [
            product(view - fitted["mean"], fitted["unmixing"]).clip(-CLIP, CLIP)
            for view, fitted in zip(self._build_views(P), self.views_, strict=True)
        ]
        ramps = ((start[:, None] - self.ramps_[:-1]) / np.diff(self.ramps_)).clip(0, 1) - 0.5
        return with_ones(np.hstack([*components, RAMP_HEIGHT * ramps]))


def _merge_duplicates(
    P: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first of each set of identical rows, in order, with the sum of their weights."""
    _, first, codes = np.unique(np.column_stack([P, y]), return_index=True, return_inverse=True, axis=0)
    order = np.argsort(first)
    return P[first[order]], y[first[order]], np.bincount(codes, weights)[order] * (len(first) / len(y))


def _has_autocorrelation(residuals: np.ndarray) -> bool:
    """Whether neighbouring rows miss alike, as in a time series. Random folds would then vouch for noise."""
    ranks = residuals.argsort(kind="stable").argsort() - (len(residuals) - 1) / 2
    return bool(ranks[1:] @ ranks[:-1] > 0.5 * ranks @ ranks)


def _fit_whitening(view: np.ndarray) -> dict[str, np.ndarray]:
    axes, spread = compute_principal_axes(view)
    return {
        "mean": view.mean(axis=0),
        "unmixing": (axes / (spread + _DAMPING * spread[:1]))[:, :_MAX_COMPONENTS],
    }


def _fit_standardization(view: np.ndarray) -> dict[str, np.ndarray]:
    """A component falls with some model's prediction, so monotone networks see the predictions themselves."""
    return {"mean": view.mean(axis=0), "unmixing": np.eye(view.shape[1]) / (view.std() or 1) / view.shape[1]}


def _find_nearest(values: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Each prediction within the range of `values` is moved to the nearest of them."""
    if not len(values):
        return predicted
    nearest = values[np.searchsorted((values[1:] + values[:-1]) / 2, predicted)]
    return np.where((values[0] < predicted) & (predicted < values[-1]), nearest, predicted)
