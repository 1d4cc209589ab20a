"""One class's scorecard while it is being built: a logistic regression whose rules each pay a penalty."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from semma.sequences.rules.bitmaps import Term

# Weights have a Student-t prior. Its tails leave a decisive rule its weight, which a ridge would rather
# spread over near-copies of that rule.
_TAILS, _NORMAL = 4.0, 1e6
_LABEL_SHARE = 0.15
_MAX_STEP = 2.0
_CONVERGED = 0.02
_VARIANCES = np.geomspace(1e-4, 1, 25)


class Candidate(NamedTuple):
    term: Term
    cover: np.ndarray
    precision: float  # The prior's precision near a weight of zero.
    penalty: float  # The deviance that the rule must save.
    direction: float  # Its signed link with the class, taken alone.
    tails: float = _TAILS  # The prior's degrees of freedom.

    def covers_as(self, other: Candidate) -> bool:
        # The same cover gives the same link, which is quicker to compare.
        return abs(self.direction - other.direction) < 0.01 and np.array_equal(self.cover, other.cover)


class Response(NamedTuple):
    y: np.ndarray
    case_weights: np.ndarray
    offset: np.ndarray  # Added to each case's logit; it carries the other classes' scores.


class Regression:
    """Weights for `rules`, fitted on creation. The first weight is the intercept."""

    def __init__(self, response: Response, rules: Sequence[Candidate], start: np.ndarray) -> None:
        self.response, self.rules = response, list(rules)
        y, case_weights, offset = response
        self._design = np.array([np.ones_like(y), *(rule.cover for rule in rules)])
        precision = np.array([1e-3, *(rule.precision for rule in rules)])
        tails = np.array([_TAILS, *(rule.tails for rule in rules)])
        self.weights = start
        for _ in range(30):
            self.scores = self.weights.astype(np.float32) @ self._design
            logits = (self.scores + offset).clip(-30, 30)
            odds = np.exp(logits)
            chance = odds / (1 + odds)
            # Each case's residual and variance: the slope and curvature of its log likelihood.
            self.slopes = np.array([y - chance, chance / (1 + odds)]) * case_weights
            self._weighted = self._design * self.slopes[1]
            shrinkage = precision / (1 + precision * self.weights**2 / tails)
            self._covariance = np.linalg.inv(self._weighted @ self._design.T + np.diag(shrinkage))
            gradient = self._design @ self.slopes[0] - shrinkage * self.weights
            step = self._covariance @ gradient
            if step @ gradient < _CONVERGED:
                break
            self.weights = self.weights + step / max(1, np.abs(step).max() / _MAX_STEP)
        self.deviance = 2 * float(np.sum(case_weights * (np.log1p(odds) - y * logits), dtype=np.float64))
        prior = tails @ np.log1p(precision * self.weights**2 / tails)
        self.loss = self.deviance + prior + sum(rule.penalty for rule in rules)

    def gains(self, candidates: Sequence[Candidate]) -> np.ndarray:
        """The deviance that each would save, given the rules on the model (Rao's score test).

        It is negative where the weight would contradict what the rule shows alone, baffling a reader.
        """
        if not candidates:
            return np.empty(0)
        covers = np.array([candidate.cover for candidate in candidates])
        prior = np.array([candidate.precision for candidate in candidates])
        overlap = covers @ self._weighted.T
        unexplained = overlap[:, 0] - ((overlap @ self._covariance) * overlap).sum(axis=1)
        slope = covers @ self.slopes[0]
        agrees = np.sign(slope * [candidate.direction for candidate in candidates])
        # Rounded, so that equal candidates keep their order whatever the last bits of a sum.
        return (agrees * slope**2 / (unexplained.clip(0) + prior)).round(2)

    def weak_signal(self, covers: np.ndarray, inflation: float) -> tuple[float, float]:
        """What these rules tell together, beyond the model.

        Were their weights drawn from one normal distribution, its likeliest variance would save some deviance
        over weights of zero. Returns that deviance and that variance.
        """
        overlap = covers @ self._weighted.T
        information = (covers * self.slopes[1]) @ covers.T - overlap @ self._covariance @ overlap.T
        sizes, axes = np.linalg.eigh(information / inflation)
        slopes = (covers @ self.slopes[0] / inflation) @ axes
        spread = 1 + np.outer(_VARIANCES, sizes.clip(0))
        saved = (np.outer(_VARIANCES, slopes**2) / spread - np.log(spread)).sum(axis=1)
        return float(saved.max()), float(_VARIANCES[saved.argmax()])

    def smoothed(self, covers: np.ndarray, variance: float) -> Regression:
        """The same rules, fitted mostly to the chances given by a model that has all `covers` as well.

        That model shrinks every weight to the prior `variance`, and is too large to read. Rules chosen to
        imitate it follow the noise in the labels far less than rules chosen on the labels.
        """
        rules = [rule._replace(precision=max(rule.precision, 1 / variance)) for rule in self.rules]
        rules += [Candidate((), cover, 1 / variance, 0, 0, _NORMAL) for cover in covers]
        teacher = Regression(self.response, rules, np.append(self.weights, np.zeros(len(covers))))
        y = _LABEL_SHARE * self.response.y + (1 - _LABEL_SHARE) * expit(teacher.scores)
        return Regression(self.response._replace(y=y), self.rules, self.weights)

    def admit(self, candidate: Candidate, room: int) -> Regression:
        """The model with this rule and without those it makes needless, or itself if that is no better."""
        model = Regression(self.response, [*self.rules, candidate], np.append(self.weights, 0)).pruned(room)
        return model if model.loss < self.loss - _CONVERGED else self

    def pruned(self, room: int) -> Regression:
        """Without the rules that do not pay their penalty, and with at most `room`."""
        model = self
        while model.rules:
            weights, variances = model.weights[1:], np.diag(model._covariance)[1:]
            worth = weights**2 / variances - [rule.penalty for rule in model.rules]
            worth[weights * [rule.direction for rule in model.rules] <= 0] = -np.inf
            worst = int(worth.round(2).argmin())
            if worth[worst] > 0 and len(model.rules) <= room:
                break
            start = model.weights - model._covariance[worst + 1] * weights[worst] / variances[worst]
            rules = model.rules[:worst] + model.rules[worst + 1 :]
            model = Regression(model.response, rules, np.delete(start, worst + 1))
        return model
