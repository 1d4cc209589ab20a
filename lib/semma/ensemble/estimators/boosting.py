"""Gradient boosting, started from the regression."""

from dataclasses import replace
from typing import Any

from semma.ensemble.estimators.estimator_spec import (
    LEARNING_RATE_RANGE,
    EstimatorSpec,
    FitResult,
    FitTask,
)
from semma.ensemble.estimators.forest import FOREST
from semma.ensemble.estimators.regression import LINEAR, REGRESSION
from semma.ensemble.estimators.tree import TREES


def _fit(task: FitTask) -> FitResult:
    import numpy as np

    from semma.ensemble.rows import Rows, predict_in_chunks
    from semma.ensemble.trees import fit_boosting

    train, validation = task.train, task.validation
    submodels, rounds = dict[str, Any](), dict[str, int]()
    if task.settings["from_regression"]:
        submodels, rounds = REGRESSION.fit(
            replace(task, train=train.draw_sample(REGRESSION.defaults["rows"]))
        )
    start = 0.0 if submodels else train.constant()

    def compute_initial_scores(rows: Rows) -> np.ndarray:
        return predict_in_chunks(submodels[LINEAR.key], rows) if submodels else np.full(len(rows), start)

    initial_scores = compute_initial_scores(train), compute_initial_scores(validation or train)
    trees, tree_count = fit_boosting(
        train, validation, initial_scores, task.settings, task.seed, task.rounds.get(TREES.key, 0)
    )
    return submodels | {TREES.key: replace(trees, start=start)}, rounds | {TREES.key: tree_count}


BOOSTING = EstimatorSpec(
    name="boosting",
    defaults={
        "trees": 400,
        "leaves": 0,  # Chosen by the row count.
        "min_leaf": 15,
        "column_share": 0.5,
        "learning_rate": 0.08,
        "random_splits": False,
        "from_regression": True,
        "pairs": 12,
        "rows": 80_000,
    },
    ranges={**FOREST.ranges, "learning_rate": LEARNING_RATE_RANGE, "pairs": (0, 100)},
    fit=_fit,
    submodels=(LINEAR, TREES),
)
