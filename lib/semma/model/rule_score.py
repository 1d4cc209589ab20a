"""The rule model as a base estimator of the pool."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone

from semma.data.dataset import Dataset
from semma.data.profiling import find_top_threshold
from semma.data.spec import DatasetSpec
from semma.ensemble.folds import Folds, subsample
from semma.ensemble.losses import find_best_constant
from semma.parallel import one_thread
from semma.sequences.event_log import EventLog
from semma.sequences.rules.classifier import SequenceRuleClassifier
from semma.sequences.rules.rule_set import Rule
from semma.storage import State

RULE_PREFIX = "rule: "  # The prefix of a rule's name, as a reason code and as a line of a scorecard.

_MAX_COVERAGE_ROW_COUNT = 10_000


@dataclass
class RuleScore:
    """The rules' probability, on the target's scale.

    The rules' event is a target above `threshold`: the event itself, or an amount in the top fifth.
    A probability of 0 maps to `low` and 1 to `high`, the typical targets on either side.
    `coverage` is the fraction of the training cases that match each rule.
    """

    classifier: SequenceRuleClassifier
    threshold: float
    low: float
    high: float
    coverage: np.ndarray

    @classmethod
    def fit(
        cls, classifier: SequenceRuleClassifier, train: Dataset, folds: Folds
    ) -> tuple[Self, np.ndarray, list[Self]]:
        """Fit copies of `classifier` to each of `folds` and to all of `train`, by its `sample_weight`.

        Returns the fit to all cases, a score for each case, and the fit to each fold. The scores are out of
        fold or, if `folds` is empty, in sample.
        """
        assert train.events is not None and train.y is not None
        events, y, weights = train.events, train.y, train.sample_weight
        with one_thread():
            states = Parallel(n_jobs=-1 if folds else 1, prefer="threads")(
                delayed(_fit_state)(
                    classifier,
                    events[rows],
                    y[rows],
                    train.recipe,
                    None if weights is None else weights[rows],
                )
                for rows in [*(training for training, _ in folds), np.arange(len(y))]
            )
        *fold_rules, final_rules = map(cls.from_state, states)
        scores = np.full(len(y), np.nan) if folds else final_rules.predict(events)
        for rules, (_, validation) in zip(fold_rules, folds, strict=True):
            scores[validation] = rules.predict(events[validation])
        return final_rules, scores, fold_rules

    def labels(self, cases: Dataset) -> np.ndarray:
        """Return 1 where the rules' event occurred, else 0."""
        return (np.asarray(cases.y) > self.threshold).astype(int)

    def predict(self, events: EventLog | None) -> np.ndarray:
        return self.low + (self.high - self.low) * self.classifier.predict_proba(events)[:, 1]

    @property
    def oriented_rules(self) -> list[Rule]:
        """Each rule, negated where needed so that a match raises the prediction. Opposites become equal."""
        ruleset = self.classifier.ruleset_
        pairs = zip(ruleset.rules, ruleset.effects < 0, strict=True)
        return [replace(rule, negated=rule.negated != bool(lowers)) for rule, lowers in pairs]

    @property
    def adverse(self) -> dict[str, Rule]:
        """The `turned` rules by name."""
        return {f"{RULE_PREFIX}{rule}": rule for rule in self.oriented_rules}

    def match_rules(self, events: EventLog | None) -> pd.DataFrame:
        """Return cases × the `adverse` rules: whether each matches."""
        ruleset = self.classifier.ruleset_
        return self._group_by_name(ruleset.applies(events) != (ruleset.effects < 0), np.logical_or)

    def compute_contributions(self, events: EventLog | None) -> pd.DataFrame:
        """Return cases × the `adverse` rules: each one's contribution to the log odds, centred on zero."""
        ruleset = self.classifier.ruleset_
        contributions = ruleset.effects * (ruleset.applies(events) - self.coverage)
        return self._group_by_name(contributions.astype(np.float32), np.add)

    def _group_by_name(self, values: np.ndarray, join: np.ufunc) -> pd.DataFrame:
        columns: dict[str, np.ndarray] = {}
        for rule, column in zip(self.oriented_rules, values.T, strict=True):
            name = f"{RULE_PREFIX}{rule}"
            columns[name] = join(columns[name], column) if name in columns else column
        return pd.DataFrame(columns, index=range(len(values)))

    def to_state(self) -> State:
        return {
            "classifier": self.classifier.to_state(),
            "threshold": self.threshold,
            "low": self.low,
            "high": self.high,
            "shares": self.coverage,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        classifier = SequenceRuleClassifier.from_state(state["classifier"])
        return cls(classifier, state["threshold"], state["low"], state["high"], state["shares"])


def _fit_state(
    classifier: SequenceRuleClassifier,
    events: EventLog,
    y: np.ndarray,
    spec: DatasetSpec,
    weights: np.ndarray | None,
) -> State:
    threshold, low, high = 0.5, 0.0, 1.0
    if spec.task == "amount":
        threshold = find_top_threshold(y)
        sides = [y[side] if side.any() else y for side in (y <= threshold, y > threshold)]
        low, high = (find_best_constant(spec.criterion, side) for side in sides)
    labels = (y > threshold).astype(int)
    fitted = clone(classifier).partial_fit(events, labels, classes=[0, 1], sample_weight=weights)
    coverage = fitted.ruleset_.applies(events[subsample(len(y), _MAX_COVERAGE_ROW_COUNT)]).mean(axis=0)
    return RuleScore(fitted, float(threshold), low, high, coverage).to_state()
