"""Ridge regression for the criterion; logistic for two classes."""

from typing import TYPE_CHECKING, Any

from semma.ensemble.estimators.estimator_spec import (
    ROW_COUNT_RANGE,
    EstimatorSpec,
    FitResult,
    FitTask,
    SqlWriter,
    SubmodelSpec,
)

if TYPE_CHECKING:
    from semma.ensemble.linear import Linear


def _fit(task: FitTask) -> FitResult:
    from semma.ensemble.linear import fit_linear

    linear, penalty_count = fit_linear(task.train, task.validation, task.rounds.get(LINEAR.key, 0))
    return {LINEAR.key: linear}, {LINEAR.key: penalty_count}


def _load_submodel(state: dict[str, Any]) -> Linear:
    from semma.ensemble.linear import Linear

    return Linear(**state)


def _write_sql(linear: Linear, sql: SqlWriter) -> str:
    return sql.add_weighted_sum(sql.terms, linear.coefficients, linear.intercept)


LINEAR = SubmodelSpec("linear", _load_submodel, _write_sql)
REGRESSION = EstimatorSpec(
    name="regression",
    defaults={"rows": 40_000},
    ranges={"rows": ROW_COUNT_RANGE},
    fit=_fit,
    submodels=(LINEAR,),
)
