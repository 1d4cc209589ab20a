"""The points scorecard."""

from typing import TYPE_CHECKING, Any

from semma.ensemble.estimators.estimator_spec import (
    EstimatorSpec,
    FitResult,
    FitTask,
    SqlWriter,
    SubmodelSpec,
)

if TYPE_CHECKING:
    from semma.ensemble.points_member import Points

_MAX_FOLD_ROW_COUNT = 100_000


def _fit(task: FitTask) -> FitResult:
    from semma.ensemble.points_member import Points

    assert task.customers is not None
    # The final card counts every row. A fold's card only estimates its error.
    train = task.train if task.validation is None else task.train.draw_sample(_MAX_FOLD_ROW_COUNT)
    return {CARD.key: Points.fit(task.settings, train, task.customers)}, {}


def _load_submodel(state: dict[str, Any]) -> Points:
    from semma.ensemble.points_member import Points

    return Points.from_state(state)


def _write_sql(points: Points, sql: SqlWriter) -> str:
    card = points.card
    return sql.add_weighted_sum(
        [sql.add_points(card)], [card.log_odds(1) - card.log_odds(0)], card.log_odds(0)
    )


CARD = SubmodelSpec("points", _load_submodel, _write_sql, lambda points: points.to_state())
POINTS = EstimatorSpec(
    name="points",
    defaults={
        "max_inputs": 15,
        "max_bands": 8,
        "base_points": 600,
        "base_odds": 50.0,
        "points_to_double": 20.0,
    },
    ranges={
        "max_inputs": (1, 200),
        "max_bands": (2, 50),
        "base_points": (1, 100_000),
        "base_odds": (1e-06, 1_000_000),
        "points_to_double": (1, 10_000),
    },
    fit=_fit,
    submodels=(CARD,),
    supports_regression=False,
    averages_folds=False,
    uses_rules=True,
)
