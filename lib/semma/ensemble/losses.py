"""The criteria that models are judged by, and the links and losses that they are trained with."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from semma.errors import InputError, did_you_mean

AMOUNT_CRITERIA = ("mse", "mae", "mape")
CLASS_CRITERIA = ("log_loss", "brier")
CRITERIA = AMOUNT_CRITERIA + CLASS_CRITERIA

SQUARED, ABSOLUTE, RELATIVE, LOGISTIC = range(4)

# Keeps the log loss of a certain but wrong prediction finite.
_MIN_PROBABILITY = 1e-15


def check_criterion(criterion: str, y: ArrayLike = (), accepted: tuple[str, ...] = CRITERIA) -> None:
    """Refuse an unknown criterion, or a target for which it is undefined."""
    if criterion not in accepted:
        raise InputError(
            f'The criterion must be one of {", ".join(accepted)}, not "{criterion}".'
            + did_you_mean(criterion, accepted)
        )
    y = np.asarray(y, dtype=float)
    if criterion == "mape" and (zeros := np.count_nonzero(y == 0)):
        raise InputError(
            f"The criterion mape divides by the target, which is zero in {zeros:,} of {y.size:,} rows. "
            "Use mae, or leave those rows out."
        )
    if criterion in CLASS_CRITERIA and np.any((y != 0) & (y != 1)):
        raise InputError(
            f"The criterion {criterion} needs a target of 0 and 1. For an amount, use mse or mae."
        )


def compute_row_losses(criterion: str, y: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """Each row's loss. `mape` is a fraction; for classes, `y` is 0 or 1 and `predicted` a probability.

    >>> compute_row_losses("mae", [1, 2], [2, 2]).tolist()
    [1.0, 0.0]
    """
    y, predicted = np.asarray(y, dtype=float), np.asarray(predicted, dtype=float)
    check_criterion(criterion, y)
    if criterion == "log_loss":
        return -np.log(np.clip(np.abs(1 - y - predicted), _MIN_PROBABILITY, 1))
    if criterion in ("mse", "brier"):
        return (predicted - y) ** 2
    residual = np.abs(predicted - y)
    return residual / np.abs(y) if criterion == "mape" else residual


def error(criterion: str, y: ArrayLike, predicted: ArrayLike, weights: np.ndarray | None = None) -> float:
    """The mean of `compute_row_losses`. Smaller is better."""
    return float(np.average(compute_row_losses(criterion, y, predicted), weights=weights))


def find_best_constant(criterion: str, y: ArrayLike, weights: np.ndarray | None = None) -> float:
    """The one prediction for all rows that has the least error."""
    y = np.asarray(y, dtype=float)
    check_criterion(criterion, y)
    if criterion == "mape":
        weights = (1 if weights is None else weights) / np.abs(y)
    if criterion not in ("mae", "mape"):
        return float(np.average(y, weights=weights))
    if weights is None or (criterion == "mae" and not np.ptp(weights)):
        return float(np.median(y))
    return float(np.quantile(y, 0.5, weights=weights, method="inverted_cdf"))


@dataclass(frozen=True)
class Objective:
    """A criterion with its link: "logit" for probabilities, "log" for percentage errors, else "identity".

    Predictions are held within `low` and `high`, where these are set.
    """

    criterion: str
    link: str = "identity"
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, criterion: str, y: np.ndarray, additive: bool = False) -> Self:
        """`additive` keeps amounts in their own units."""
        if criterion in ("log_loss", "brier"):
            # No number of rows shows an event to be much rarer than one in that number.
            least = min(0.001, 0.5 / len(y))
            return cls(criterion, "logit", least, 1 - least)
        if criterion == "mape" and y.min() > 0 and not additive:
            return cls(criterion, "log", float(y.min()) / 2, float(y.max()) * 100)
        return cls(criterion, low=0.0 if y.min() >= 0 else None)

    @property
    def loss(self) -> int:
        if self.link == "identity":
            return SQUARED if self.criterion == "mse" else ABSOLUTE
        return LOGISTIC if self.link == "logit" else RELATIVE

    def bounded(self, predictions: np.ndarray) -> np.ndarray:
        return predictions if self.low is None else predictions.clip(self.low, self.high)

    def scores(self, predictions: np.ndarray) -> np.ndarray:
        if self.link == "identity":
            return predictions
        return (logit if self.link == "logit" else np.log)(self.bounded(predictions))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        if self.link != "identity":
            scores = expit(scores) if self.link == "logit" else np.exp(scores.clip(max=700))
        return self.bounded(scores)

    def target(self, y: np.ndarray) -> np.ndarray:
        """What `compute_link_losses` compares scores with."""
        return np.log(y) if self.link == "log" else y

    def weights(self, y: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
        """Without the log link, a percentage error is a weighted absolute one."""
        if self.criterion == "mape" and self.link == "identity":
            sample_weight = sample_weight / np.abs(y)
        return sample_weight / sample_weight.mean()


def compute_link_losses(loss: int, target: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each row's loss on the link's scale."""
    if loss == LOGISTIC:
        return np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores))) - target * scores
    residual = scores - target
    if loss == SQUARED:
        return residual**2
    return np.abs(np.expm1(residual.clip(max=30)) if loss == RELATIVE else residual)
