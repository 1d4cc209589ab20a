"""A multilayer perceptron with fewer units, and a stronger group lasso on its features."""

from dataclasses import replace

from semma.ensemble.estimators.network import NETWORK

SMALL_NETWORK = replace(
    NETWORK,
    name="small network",
    defaults=NETWORK.defaults | {"units": 16, "weight_decay": 0.02, "sparsity": 0.12},
)
