"""The scikit-learn interface to both rule classifiers."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from semma.errors import InputError, did_you_mean
from semma.parallel import one_thread
from semma.sequences.class_labels import class_numbers
from semma.sequences.event_log import EventLog
from semma.sequences.rules.rule_set import Rule, RuleSet
from semma.sequences.rules.rule_table import evaluation, rule_table
from semma.sequences.rules.training_set import TrainingSet
from semma.storage import State

METHODS = ("scorecard", "paper")

_MIN_SUPPORT = 0.05
_UNSEEN_CLASS_LOGIT = -50.0


class SequenceRuleClassifier(ClassifierMixin, BaseEstimator):
    """Classify sequences of events by a few readable rules about what happened and what did not.

    Parameters
    ----------
    max_rules : int, default 40
        The maximum number of rules: in all for two classes, or for each class with more.
    method : {"scorecard", "paper"}, default "scorecard"
        "scorecard" fits weights and calibrated probabilities. "paper" is the voting of Zhao et al.
    min_support : float or int, default 0.05
        For the paper's method, the fraction or number of sequences that a pattern must occur in.
    negative_rules : bool, default True
        For the paper's method, whether a rule may be about a pattern's absence.
    half_life : float, optional
        For `partial_fit`, the number of new cases after which old ones count half. By default it is half as
        many as the first fit had, and at least 500.
    random_state : int, default 0
        The seed for sampling the cases.

    Attributes
    ----------
    rules_ : DataFrame
        A row for each rule. B is the second of two classes, or with more the rule's own. The columns are:

        - rule: in words.
        - type: A → B, A → ¬B, ¬A → B or ¬A → ¬B.
        - class: of two classes, the one that the rule favours; with more, B.
        - cases: how many training cases the left side covers.
        - support, confidence, lift, chi2, ccr: of the rule as its type reads.
        - rate: the fraction of B among the cases covered.
        - weight: the scorecard's change in the log odds of B, or the paper's Ws.
        - negative: whether the rule is about an absence.
        - small: whether it covers, or names an event of, fewer than ten ids. Keep these out of reports.
    steps_ : DataFrame
        The number of rules after each step. Columns: step, rules.
    changes_ : DataFrame
        What the last `partial_fit` admitted and retired. Columns: rule, class, change.
    ruleset_ : RuleSet
        All that prediction needs.

    Examples
    --------
    >>> sequences = [["reminder"], ["reminder", "payment"], ["payment", "reminder"], []] * 20
    >>> model = SequenceRuleClassifier().fit(sequences, [1, 0, 1, 0] * 20)
    >>> model.rules_.rule[0]
    'reminder, then no payment'
    """

    _evidence: TrainingSet | None

    def __init__(
        self,
        max_rules: int = 40,
        method: str = "scorecard",
        *,
        min_support: float = _MIN_SUPPORT,
        negative_rules: bool = True,
        half_life: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.max_rules = max_rules
        self.method = method
        self.min_support = min_support
        self.negative_rules = negative_rules
        self.half_life = half_life
        self.random_state = random_state

    def fit(self, sequences: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` says how many cases each stands for. Only its ratios matter."""
        self._check_settings()
        return self._learn(TrainingSet.first(sequences, y, None, sample_weight), [])

    def partial_fit(self, sequences: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from newly labelled cases while the old ones fade. Rules are admitted, reweighed and retired.

        `classes` need only be given if the first cases lack some.
        """
        self._check_settings()
        if not hasattr(self, "ruleset_"):
            return self._learn(TrainingSet.first(sequences, y, classes, sample_weight), [])
        if self._evidence is None:
            raise InputError(
                "This model was stored without the cases that partial_fit weighs new ones against. "
                "Store it with to_state(evidence=True), or fit it anew."
            )
        random = check_random_state(self.random_state)
        evidence = self._evidence.renewed(sequences, y, sample_weight, self.half_life, random)
        return self._learn(evidence, self.ruleset_.rules)

    def predict_proba(self, sequences: Any) -> np.ndarray:
        return self._fitted().predict_proba(sequences)

    def predict(self, sequences: Any) -> np.ndarray:
        """The likeliest class or, by the paper's method, the one with the largest sum of Ws."""
        return self._fitted().predict(sequences)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        log = EventLog.of(X)
        return super().score(log, log.align(y, "y"), log.align(sample_weight, "sample_weight"))

    def indicators(self, sequences: Any) -> pd.DataFrame:
        """Whether each sequence meets each rule: a row for each id, and a column named for each rule."""
        ruleset, log = self._fitted(), EventLog.of(sequences)
        return pd.DataFrame(ruleset.applies(log), log.ids, [str(rule) for rule in ruleset.rules])

    def definitions(self) -> list[dict[str, Any]]:
        """Each rule as plain data, in the order of `rules_`. `Rule.definition` gives the meaning."""
        ruleset = self._fitted()
        return [
            rule.definition() | {"effect": effect}
            for rule, effect in zip(ruleset.rules, ruleset.effects.tolist(), strict=True)
        ]

    def contributions(self, sequences: Any) -> csr_array:
        """Sequences × rows of `rules_`: what each rule adds to the log odds of B."""
        return self._fitted().contributions(sequences)

    def reasons(self, sequences: Any, n: int = 3, *, raising: bool = False) -> list[str]:
        """For each sequence, the `n` rules that moved its score most or, with `raising`, raised it most."""
        return self._fitted().reasons(sequences, n, raising=raising)

    def evaluate(
        self, sequences: Any, y: Any, *, outcome: str | None = None, cases: str = "test customers"
    ) -> pd.DataFrame:
        """`rules_` without the small ones, and how each did on these sequences. Safe to put in a report.

        Adds: test cases, test confidence, test lift, test rate (all missing under ten ids); held ("yes" or
        "no" by a one-sided test at 5%, else "unclear" or "too few"); sentence. `outcome` words B in the
        sentence, as in "fell into debt", and `cases` names what was counted.
        """
        ruleset, log = self._fitted(), EventLog.of(sequences)
        return evaluation(ruleset, self.rules_, log, class_numbers(log, y, self.classes_), outcome, cases)

    def to_state(self, evidence: bool = False) -> State:
        """With `evidence` it holds the remembered cases, ids included, so that `partial_fit` can go on."""
        seed = self.random_state if isinstance(self.random_state, Integral) else None
        return {
            **self._fitted().to_state(),
            "settings": {**self.get_params(), "random_state": seed},
            "tables": {
                name: getattr(self, f"{name}_").to_dict("list") for name in ("rules", "steps", "changes")
            },
            "evidence": self._evidence.to_state() if evidence and self._evidence else None,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(**state["settings"])
        model.ruleset_ = RuleSet.from_state(state)
        model.classes_ = model.ruleset_.classes
        model.rules_, model.steps_, model.changes_ = (
            pd.DataFrame(state["tables"][name]) for name in ("rules", "steps", "changes")
        )
        model.rules_ = model.rules_.astype({"rule": str, "type": str, "negative": bool, "small": bool})
        model._evidence = TrainingSet.from_state(state["evidence"]) if state["evidence"] else None
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _fitted(self) -> RuleSet:
        check_is_fitted(self)
        return self.ruleset_

    def _check_settings(self) -> None:
        if self.method not in METHODS:
            hint = did_you_mean(self.method, METHODS)
            raise InputError(f'method is {self.method!r}, but must be "scorecard" or "paper".{hint}')
        if self.method == "scorecard" and (self.min_support, self.negative_rules) != (_MIN_SUPPORT, True):
            raise InputError(
                'min_support and negative_rules need method="paper". The scorecard uses neither.'
            )
        if not isinstance(self.max_rules, Integral) or self.max_rules < 1:
            raise InputError(f"max_rules is {self.max_rules!r}, but must be a whole number of at least 1.")
        if self.half_life is not None and not (isinstance(self.half_life, Real) and self.half_life > 0):
            raise InputError(f"half_life is {self.half_life!r}, but must be a number of cases above 0.")

    def _learn(self, evidence: TrainingSet, earlier: list[Rule]) -> Self:
        with one_thread():
            self.ruleset_, steps = self._search(evidence, earlier)
        self.classes_, self._evidence = evidence.classes, evidence
        self.rules_ = rule_table(self.ruleset_, evidence.log, evidence.y)
        self.steps_ = pd.DataFrame({"step": list(steps), "rules": list(steps.values())})
        before, after = (
            [(str(rule), rule.label) for rule in side] for side in (earlier, self.ruleset_.rules)
        )
        changes = [(*key, "admitted") for key in after if key not in before]
        changes += [(*key, "retired") for key in before if key not in after]
        self.changes_ = pd.DataFrame(
            [(text, self.classes_[label], change) for text, label, change in changes],
            columns=["rule", "class", "change"],
        )
        return self

    def _search(self, evidence: TrainingSet, earlier: list[Rule]) -> tuple[RuleSet, dict[str, int]]:
        # Imported here because predicting needs neither.
        from semma.sequences.rules.stepwise import fit_scorecard
        from semma.sequences.rules.voting import fit_paper

        present, y = np.unique(evidence.y, return_inverse=True)
        rows = evidence.sample(self.method == "scorecard", check_random_state(self.random_state))
        log, weights = evidence.log[rows], evidence.weights
        steps: dict[str, int] = {}
        if len(present) == 1:
            found = RuleSet([], present, np.zeros(1))
        elif self.method == "paper":
            found, steps = fit_paper(
                log, y[rows], self.max_rules, self.min_support, self.negative_rules, weights[rows]
            )
        else:
            start = [replace(rule, label=int(np.searchsorted(present, rule.label))) for rule in earlier]
            found, steps = fit_scorecard(log, y[rows], weights[rows], self.max_rules, start)
        intercepts = np.full(len(evidence.classes), _UNSEEN_CLASS_LOGIT)
        # Sampling the classes unequally shifts only the intercepts, and by a known amount.
        intercepts[present] = found.intercepts + np.log(
            np.bincount(y, weights) / np.bincount(y[rows], weights[rows])
        )
        rules = [replace(rule, label=int(present[rule.label])) for rule in found.rules]
        default = None if found.default is None else int(present[found.default])
        return replace(
            found, rules=rules, classes=evidence.classes, intercepts=intercepts, default=default
        ), steps
