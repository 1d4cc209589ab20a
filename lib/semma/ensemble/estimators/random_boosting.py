"""Gradient boosting with random split points."""

from dataclasses import replace

from semma.ensemble.estimators.boosting import BOOSTING

RANDOM_BOOSTING = replace(
    BOOSTING,
    name="random boosting",
    defaults={
        "trees": 200,
        "leaves": 48,
        "min_leaf": 3,
        "column_share": 1.0,
        "learning_rate": 0.1,
        "random_splits": True,
        "from_regression": False,
        "pairs": 0,
        "rows": 40_000,
    },
)
