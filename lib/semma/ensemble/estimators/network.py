"""A multilayer perceptron."""

from typing import TYPE_CHECKING, Any

from semma.ensemble.estimators.estimator_spec import (
    LEARNING_RATE_RANGE,
    ROW_COUNT_RANGE,
    EstimatorSpec,
    FitResult,
    FitTask,
    SqlWriter,
    SubmodelSpec,
)

if TYPE_CHECKING:
    from semma.ensemble.mlp import Network


def _fit(task: FitTask) -> FitResult:
    from semma.ensemble.mlp import fit_network

    network, checkpoint = fit_network(
        task.train, task.validation, task.settings, task.seed, task.rounds.get(PERCEPTRON.key, 0)
    )
    return {PERCEPTRON.key: network}, {PERCEPTRON.key: checkpoint}


def _load_submodel(state: dict[str, Any]) -> Network:
    from semma.ensemble.mlp import Network

    return Network(**state)


def _write_sql(network: Network, sql: SqlWriter) -> str:
    from semma.ensemble.mlp import SOFT_LIMIT

    limit = sql.write_number(SOFT_LIMIT**2)
    inputs = [sql.add_formula(f"{term} / SQRT(1 + {term} * {term} / {limit})") for term in sql.terms]
    return sql.add_network(network, inputs)


PERCEPTRON = SubmodelSpec("network", _load_submodel, _write_sql)
NETWORK = EstimatorSpec(
    name="network",
    defaults={
        "units": 64,
        "epochs": 60,
        "learning_rate": 0.01,
        "weight_decay": 0.05,
        "sparsity": 0.04,
        "rows": 80_000,
    },
    ranges={
        "units": (2, 1024),
        "epochs": (1, 2000),
        "learning_rate": LEARNING_RATE_RANGE,
        "weight_decay": (0, 1),
        "sparsity": (0, 1),
        "rows": ROW_COUNT_RANGE,
    },
    fit=_fit,
    submodels=(PERCEPTRON,),
)
