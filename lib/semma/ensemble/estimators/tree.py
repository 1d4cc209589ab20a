"""One decision tree. The other tree-based kinds share its submodel."""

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
    from semma.ensemble.trees import Trees


def _fit(task: FitTask) -> FitResult:
    from semma.ensemble.trees import fit_forest

    return {TREES.key: fit_forest(task.train, task.settings, task.seed)}, {}


def _load_submodel(state: dict[str, Any]) -> Trees:
    from semma.ensemble.trees import Trees

    return Trees(**state)


def _write_sql(trees: Trees, sql: SqlWriter) -> str:
    value = sql.add_weighted_sum([sql.add_trees(trees)], [trees.weight], trees.start)
    if not trees.floor:
        return value
    probability = sql.add_clipped(value, trees.floor, 1 - trees.floor)
    return sql.add_formula(f"LN({probability} / (1 - {probability}))")


TREES = SubmodelSpec("trees", _load_submodel, _write_sql)
TREE = EstimatorSpec(
    name="tree",
    defaults={"leaves": 24, "min_leaf": 30, "rows": 40_000},
    ranges={"leaves": (2, 4096), "min_leaf": (1, 1_000_000), "rows": ROW_COUNT_RANGE},
    fit=_fit,
    submodels=(TREES,),
)
