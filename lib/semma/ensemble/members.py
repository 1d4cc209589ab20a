"""One base estimator, fitted to one fold."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from semma.ensemble.estimators.estimator_spec import FitTask, Rounds
from semma.ensemble.estimators.registry import get_estimator_spec, get_submodel_spec
from semma.ensemble.losses import ABSOLUTE, SQUARED
from semma.ensemble.rows import Rows
from semma.storage import State

_MAX_VALIDATION_ROW_COUNT = 30_000
# With many rows, averaging more fold models than this gains little, and slows scoring.
MAX_FOLD_MODEL_COUNT = 3


@dataclass
class FoldModel:
    """A score on the link's scale: `centre` plus `scale` times the sum of the submodels in `pieces`."""

    pieces: dict[str, Any]
    centre: float = 0.0
    scale: float = 1.0

    def predict(self, rows: Rows) -> np.ndarray:
        total = sum((submodel.predict(rows) for submodel in self.pieces.values()), np.zeros(len(rows)))
        return self.centre + self.scale * total

    def to_state(self) -> State:
        submodels = {key: get_submodel_spec(key).to_state(submodel) for key, submodel in self.pieces.items()}
        return {"pieces": submodels, "centre": self.centre, "scale": self.scale}

    @classmethod
    def from_state(cls, state: State) -> Self:
        submodels = {key: get_submodel_spec(key).from_state(each) for key, each in state["pieces"].items()}
        return cls(submodels, state["centre"], state["scale"])


def fit_fold_model(task: FitTask) -> tuple[FoldModel, Rounds]:
    """Standardise the target and sample the rows of `task`, then fit the kind that its settings name."""
    spec, train, validation = get_estimator_spec(task.settings), task.train, task.validation
    centre, scale = 0.0, 1.0
    if spec.standardizes_target and train.loss in (SQUARED, ABSOLUTE):
        centre = train.constant()
        residuals = train.target - centre
        spread = residuals.std() if train.loss == SQUARED else np.mean(train.weights * np.abs(residuals))
        scale = float(spread) or 1.0
    train = replace(train, target=(train.target - centre) / scale)
    if validation is not None:
        validation = replace(validation, target=(validation.target - centre) / scale)
        validation = validation.draw_sample(_MAX_VALIDATION_ROW_COUNT)
    if "rows" in spec.defaults:
        # A fit without validation rows replaces several fold models, so it samples as many rows as they do.
        train = train.draw_sample(task.settings["rows"] * (MAX_FOLD_MODEL_COUNT if validation is None else 1))
    submodels, rounds = spec.fit(replace(task, train=train, validation=validation))
    return FoldModel(submodels, centre, scale), rounds
