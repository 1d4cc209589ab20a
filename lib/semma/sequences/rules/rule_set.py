"""Weighted rules and what they say about sequences. Scoring needs this module, and not scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from semma.errors import InputError
from semma.sequences.event_log import EventLog
from semma.sequences.matching import match
from semma.sequences.patterns import Pattern, describe
from semma.storage import State

_BATCH_CELLS = 1 << 22


@dataclass(frozen=True)
class Rule:
    """Add `weight` to the score of class number `label` where the pattern occurs or, if negated, does not.

    If `observed`, its windows count back from each sequence's `until`, and otherwise from its last event.
    """

    pattern: Pattern
    negated: bool
    label: int
    weight: float
    observed: bool = False

    def __str__(self) -> str:
        return describe(self.pattern, self.negated, self.observed)

    def definition(self) -> dict[str, Any]:
        """The rule as plain data. A sequence meets it if it has an occurrence or, if `negated`, has none.

        An occurrence is a choice of time stamps, each strictly later than the one before:
            steps: in order. Each takes `times` time stamps that have all of its `events`. No event of
                `then_no` lies strictly between the last of those and the next step or, for the last step,
                anywhere later.
            max_gap: each chosen time stamp is at most this after the one before.
            recent: the first is less than this old.
            wait: the last is at least this old.
        A limit is None or has one key: "microseconds", "time units" (of a log timed by numbers) or "steps"
        (a difference of ranks among the sequence's distinct time stamps). An age in time counts back from
        the observation if `observed`, and otherwise from the last event. An age in steps always does that.

        >>> Rule(Pattern(["call"] * 3, [[], [], ["payment"]]), False, 1, 0.5).definition()["steps"]
        [{'events': ['call'], 'times': 3, 'then_no': ['payment']}]
        """
        state = self.pattern.to_state()
        steps: list[dict[str, Any]] = []
        for events, absent in zip(state["elements"], state["absences"], strict=True):
            repeats = steps and steps[-1]["events"] == events and not steps[-1]["then_no"]
            times = steps.pop()["times"] + 1 if repeats else 1
            steps.append({"events": events, "times": times, "then_no": absent})
        limits = {name: state.get(name) for name in ("max_gap", "recent", "wait")}
        return {
            "rule": str(self),
            "steps": steps,
            **limits,
            "negated": self.negated,
            "observed": self.observed,
        }


def applies(rules: Sequence[Rule], log: EventLog) -> np.ndarray:
    """Sequences × rules: whether the rule applies."""
    held = match([rule.pattern for rule in rules], log).toarray()
    return held ^ np.array([rule.negated for rule in rules], bool)


@dataclass(frozen=True, eq=False)
class RuleSet:
    """All that prediction needs. A class's logit is its intercept plus `scale` times its rules' weights.

    With a `default` class, the rules vote: `predict` gives the class with the largest sum of weights, and the
    default on a tie.
    """

    rules: list[Rule]
    classes: np.ndarray
    intercepts: np.ndarray
    scale: float = 1.0
    default: int | None = None

    def applies(self, sequences: Any) -> np.ndarray:
        """Sequences × rules: whether the rule applies."""
        log = EventLog.of(sequences)
        timed = [rule for rule in self.rules if rule.observed and (rule.pattern.recent or rule.pattern.wait)]
        if timed and log.until is None and len(log.codes):
            raise InputError(
                f'The rule "{timed[0]}" counts back from the moment of observation, which these sequences '
                "lack. Give it as in training: EventLog.from_frame(..., until=) or log.cut(until)."
            )
        return applies(self.rules, log if timed else replace(log, until=None))

    def votes(self, sequences: Any) -> np.ndarray:
        """Sequences × classes: the sum of the weights of the rules that apply."""
        log = EventLog.of(sequences)
        votes = np.zeros((len(self.classes), len(log)))
        size = max(_BATCH_CELLS // max(len(self.rules), 1), 1)
        for start in range(0, len(log), size):
            # Added rule by rule, so that a sequence's sum is the same to the last bit in any batch.
            for rule, column in zip(self.rules, self.applies(log[start : start + size]).T, strict=True):
                votes[rule.label, start : start + size] += rule.weight * column
        return votes.T

    def predict_proba(self, sequences: Any) -> np.ndarray:
        return softmax(self.intercepts + self.scale * self.votes(sequences))

    def predict(self, sequences: Any) -> np.ndarray:
        if self.default is None:
            return self.classes[self.predict_proba(sequences).argmax(axis=1)]
        return self.classes[winners(self.votes(sequences), self.default)]

    def contributions(self, sequences: Any) -> csr_array:
        """Sequences × rules: what each rule adds to the log odds of the second of two classes.

        With more classes, it is what the rule adds to the logit of its own.
        """
        held = csr_array(self.applies(sequences))
        return csr_array((self.effects[held.indices], held.indices, held.indptr), shape=held.shape)

    def reasons(self, sequences: Any, n: int = 3, *, raising: bool = False) -> list[str]:
        """For each sequence, the `n` rules that moved its score most or, with `raising`, raised it most."""
        if not isinstance(n, Integral) or n < 1:
            raise InputError(f"n is {n!r}, but must be a whole number of reasons, at least 1.")
        held, effects = self.applies(sequences), self.effects
        order = np.argsort(-np.abs(effects), kind="stable")
        order = order[effects[order] > 0] if raising else order
        held = held[:, order]
        held &= held.cumsum(axis=1, dtype=np.int32) <= n
        texts = np.full(len(held), "", object)
        for position, column in zip(order, held.T, strict=True):
            rule = self.rules[position]
            towards = f" for {self.classes[rule.label]}" if len(self.classes) > 2 else ""
            texts[column] += f"; {rule} ({effects[position]:+.2f}{towards})"
        return [text[2:] for text in texts]

    @property
    def effects(self) -> np.ndarray:
        """Each rule's contribution where it applies."""
        signs = [-1 if len(self.classes) == 2 and rule.label == 0 else 1 for rule in self.rules]
        return self.scale * np.array([rule.weight for rule in self.rules]) * signs

    def to_state(self) -> State:
        return {
            **vars(self),
            "rules": [{**vars(rule), "pattern": rule.pattern.to_state()} for rule in self.rules],
            "classes": self.classes.tolist(),
            "intercepts": self.intercepts.tolist(),
        }

    @classmethod
    def from_state(cls, state: State) -> RuleSet:
        """From the state of a rule set or of a `SequenceRuleClassifier`."""
        rules = [Rule(**{**rule, "pattern": Pattern.from_state(rule["pattern"])}) for rule in state["rules"]]
        classes, intercepts = np.array(state["classes"]), np.array(state["intercepts"])
        return cls(rules, classes, intercepts, state["scale"], state["default"])


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def winners(votes: np.ndarray, default: int) -> np.ndarray:
    """The class with the most votes, or `default` where it has as many."""
    return np.where(votes[:, default] == votes.max(axis=1), default, votes.argmax(axis=1))
