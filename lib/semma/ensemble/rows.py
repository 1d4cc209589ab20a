"""The encoded rows that base estimators are fitted to and predict from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from semma.ensemble.folds import subsample
from semma.ensemble.losses import LOGISTIC, SQUARED, compute_link_losses, find_best_constant
from semma.ensemble.preparation import Preparation

CHUNK_SIZE = 4800


@dataclass
class Rows:
    """Encoded inputs and, for fitting, a target on the link's scale with its weights and loss.

    `source` is the unprepared frame, in which these rows are at `positions`; see `frame`.
    """

    preparation: Preparation
    encoded: np.ndarray
    target: np.ndarray = field(default_factory=lambda: np.empty(0))
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))
    loss: int = SQUARED
    source: Any = None
    positions: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    def __len__(self) -> int:
        return len(self.encoded)

    def __sizeof__(self) -> int:
        # Dask sends an argument that is large by this measure to its workers once, not with each task.
        return self.encoded.nbytes

    @cached_property
    def terms(self) -> np.ndarray:
        return self.preparation.expand(self.encoded)

    @property
    def frame(self) -> pd.DataFrame:
        """The rows as they were given, for base estimators that do their own preparation."""
        return self.source.iloc[self.positions]

    def take(self, indices: np.ndarray | slice) -> Self:
        names = [name for name in ("encoded", "target", "weights", "positions") if len(getattr(self, name))]
        return replace(self, **{name: getattr(self, name)[indices] for name in names})

    def draw_sample(self, max_count: int) -> Self:
        """Return a sample of up to `max_count` rows: up to half from the minority class, reweighted."""
        if len(self) <= max_count:
            return self
        if self.loss != LOGISTIC:
            return self.take(subsample(len(self), max_count))
        minority, majority = sorted((np.flatnonzero(self.target == label) for label in (0, 1)), key=len)
        minority_sample = minority[subsample(len(minority), max_count // 2)]
        majority_sample = majority[subsample(len(majority), max_count - len(minority_sample))]
        weights = np.full(len(self), len(majority) / len(majority_sample))
        weights[minority] = len(minority) / max(len(minority_sample), 1)
        weights *= self.weights * max_count / len(self)
        return replace(self, weights=weights).take(np.sort(np.r_[minority_sample, majority_sample]))

    def error(self, scores: np.ndarray) -> float:
        return float(np.mean(self.weights * compute_link_losses(self.loss, self.target, scores)))

    def constant(self) -> float:
        """Return the best constant score."""
        if self.loss == LOGISTIC:
            events = self.weights @ self.target
            return float(np.log((events + 0.5) / (self.weights.sum() - events + 0.5)))
        return find_best_constant("mse" if self.loss == SQUARED else "mae", self.target, self.weights)


def predict_in_chunks(model: Any, rows: Rows) -> np.ndarray:
    """Return `model.predict(rows)`, without holding the terms of all rows in memory."""
    chunks = [slice(start, start + CHUNK_SIZE) for start in range(0, len(rows), CHUNK_SIZE)]
    return np.concatenate([model.predict(rows.take(chunk)) for chunk in chunks])
