"""What a kind of base estimator declares.

Validating a study imports every kind, and must not load numpy. So this package imports the numerical modules
only within functions.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np

    from semma.ensemble.losses import Objective
    from semma.ensemble.mlp import Network
    from semma.ensemble.rows import Rows
    from semma.ensemble.trees import Trees
    from semma.points.scorecard import PointsScorecard

type Settings = dict[str, Any]
# How long each submodel was trained, by its key: the number of penalties, checkpoints or trees.
type Rounds = dict[str, int]
# The submodels whose sum is the score, by `SubmodelSpec.key`; and their rounds.
type FitResult = tuple[dict[str, Any], Rounds]

ROW_COUNT_RANGE = (100, 100_000_000)
LEARNING_RATE_RANGE = (0.0001, 1)


@dataclass(frozen=True)
class FitTask:
    """The arguments of one fit.

    Attributes
    ----------
    settings
        The kind's `defaults` with the user's changes, or the user's own estimator.
    train
        The training rows. With a setting `rows`, they are a sample of that size.
    validation
        The rows for early stopping. If None, the fit trains for `rounds`.
    customers
        For a kind that `uses_rules`, the customer code at each of `train.positions`.
    """

    settings: Any
    train: Rows
    validation: Rows | None
    objective: Objective
    seed: int
    rounds: Rounds
    customers: np.ndarray | None = None


class SqlWriter(Protocol):
    """What the export offers to `SubmodelSpec.write_sql`. Each `add_` method returns a formula's name."""

    terms: list[str]  # The formulas for the columns of `Rows.terms`.
    encoded: list[str]  # The same for `Rows.encoded`.

    def write_number(self, value: float) -> str: ...
    def add_formula(self, sql: str) -> str: ...
    def add_weighted_sum(self, terms: Iterable[str], weights: Iterable[float], offset: float) -> str: ...
    def add_clipped(self, value: str, low: float, high: float) -> str: ...
    def add_trees(self, trees: Trees) -> str: ...
    def add_network(self, network: Network, inputs: list[str]) -> str: ...
    def add_points(self, card: PointsScorecard) -> str: ...


@dataclass(frozen=True)
class SubmodelSpec:
    """The state and the SQL of one type of submodel: an object with `predict(rows)`, on the link's scale.

    Attributes
    ----------
    key
        Its name in stored models, which must never change.
    from_state, to_state
        Convert from and to a dict of plain values and arrays.
    write_sql
        Returns the formula for `predict`. None if SQL cannot express it.
    """

    key: str
    from_state: Callable[[dict[str, Any]], Any]
    write_sql: Callable[[Any, SqlWriter], str] | None
    to_state: Callable[[Any], dict[str, Any]] = asdict


@dataclass(frozen=True)
class EstimatorSpec:
    """A kind of base estimator.

    Attributes
    ----------
    name
        Its `kind` in a study.
    defaults
        Its settings. `effort` multiplies `trees`, `epochs` and `rows`, and divides `learning_rate`.
    ranges
        The minimum and maximum of each numeric setting.
    fit
        Trains the submodels.
    submodels
        The types of submodel that `fit` may return.
    is_default
        Whether it is in the default pool.
    supports_regression
        False if it only predicts two classes.
    standardizes_target
        Whether a regression target is centred and scaled before `fit`.
    averages_folds
        Whether it predicts with the mean of its fold models. Otherwise it is fitted again to all rows.
    uses_rules
        Whether `Rows.frame` has a column for each sequential rule, and `FitTask.customers` is set.
    """

    name: str
    defaults: Settings
    ranges: Mapping[str, tuple[float, float]]
    fit: Callable[[FitTask], FitResult]
    submodels: tuple[SubmodelSpec, ...]
    is_default: bool = True
    supports_regression: bool = True
    standardizes_target: bool = True
    averages_folds: bool = True
    uses_rules: bool = False
