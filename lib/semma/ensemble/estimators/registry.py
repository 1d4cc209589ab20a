"""Every kind of base estimator. A new kind needs a module in this package, and its spec in `ESTIMATORS`."""

from typing import Any

from semma.ensemble.estimators.boosting import BOOSTING
from semma.ensemble.estimators.custom import CUSTOM
from semma.ensemble.estimators.estimator_spec import EstimatorSpec, SubmodelSpec
from semma.ensemble.estimators.forest import FOREST
from semma.ensemble.estimators.network import NETWORK
from semma.ensemble.estimators.points import POINTS
from semma.ensemble.estimators.random_boosting import RANDOM_BOOSTING
from semma.ensemble.estimators.regression import REGRESSION
from semma.ensemble.estimators.small_network import SMALL_NETWORK
from semma.ensemble.estimators.tree import TREE

# In the order of the default pool, on which each base estimator's seed depends.
ESTIMATORS = {
    spec.name: spec
    for spec in (REGRESSION, TREE, FOREST, BOOSTING, RANDOM_BOOSTING, NETWORK, SMALL_NETWORK, POINTS)
}


def get_estimator_spec(estimator: Any) -> EstimatorSpec:
    """Return the spec for a value of `check_models`: a kind's settings, or the user's own estimator."""
    return ESTIMATORS[estimator["kind"]] if isinstance(estimator, dict) else CUSTOM


def get_submodel_spec(key: str) -> SubmodelSpec:
    """Return the spec of the submodels that are stored under `key`."""
    return {each.key: each for spec in (*ESTIMATORS.values(), CUSTOM) for each in spec.submodels}[key]
