"""The user's own scikit-learn estimator. It has no `kind`, so a study file cannot name it."""

from typing import TYPE_CHECKING, Any

from semma.ensemble.estimators.estimator_spec import (
    EstimatorSpec,
    FitResult,
    FitTask,
    SubmodelSpec,
)

if TYPE_CHECKING:
    from semma.ensemble.own_estimators import OwnEstimator


def _fit(task: FitTask) -> FitResult:
    from semma.ensemble.own_estimators import OwnEstimator

    return {ONNX.key: OwnEstimator.fit(task.settings, task.train, task.objective, task.seed)}, {}


def _load_submodel(state: dict[str, Any]) -> OwnEstimator:
    from semma.ensemble.own_estimators import OwnEstimator

    return OwnEstimator.from_state(state)


ONNX = SubmodelSpec(
    "estimator", _load_submodel, write_sql=None, to_state=lambda estimator: estimator.to_state()
)
CUSTOM = EstimatorSpec(
    name="custom", defaults={}, ranges={}, fit=_fit, submodels=(ONNX,), standardizes_target=False
)
