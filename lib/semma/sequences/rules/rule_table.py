"""The rule table: what each rule shows on the training cases, and whether it holds on others."""

from typing import Any

import numpy as np
import pandas as pd

from semma.sequences.contingency import chi2
from semma.sequences.event_log import EventLog
from semma.sequences.patterns import Pattern
from semma.sequences.rules.rule_set import Rule, RuleSet
from semma.stats.privacy import MIN_GROUP_SIZE

TYPES = ("A → B", "A → ¬B", "¬A → B", "¬A → ¬B")

# χ² for a one-sided test at 5%.
_SIGNIFICANT = 2.706


def rule_table(ruleset: RuleSet, log: EventLog, y: np.ndarray) -> pd.DataFrame:
    """One row per rule; `SequenceRuleClassifier` lists the columns. `y` numbers the classes from 0."""
    rules, two = ruleset.rules, len(ruleset.classes) == 2
    favoured = [
        int(raises) if two else rule.label for rule, raises in zip(rules, _raises(ruleset), strict=True)
    ]
    named = [_named(rule.pattern) for rule in rules]
    codes, owners = {name: code for code, name in enumerate(log.names)}, log.owners()
    rare = {event for event in set().union(*named) if _few(log, owners[log.codes == codes.get(event, -1)])}
    measures = _measures(ruleset, log, y)
    return pd.DataFrame(
        {
            "rule": pd.Series([str(rule) for rule in rules], dtype=str),
            "type": pd.Series([rule_type(rule, two) for rule in rules], dtype=str),
            "class": ruleset.classes[np.array(favoured, int)],
            **{
                name: measures[name]
                for name in ("cases", "support", "confidence", "lift", "chi2", "ccr", "rate")
            },
            "weight": np.array([rule.weight for rule in rules]),
            "negative": np.array([rule.negated or any(rule.pattern.absences) for rule in rules], bool),
            "small": measures["small"] | np.array([not rare.isdisjoint(names) for names in named], bool),
        }
    )


def evaluation(
    ruleset: RuleSet,
    table: pd.DataFrame,
    log: EventLog,
    y: np.ndarray,
    outcome: str | None,
    cases: str,
    sample_weight: np.ndarray | None = None,
) -> pd.DataFrame:
    """`table` without its small rules, and with how each did on these sequences.

    Rates and the test of significance use `sample_weight`. The numbers of cases are unweighted.
    """
    seen = _measures(ruleset, log, y, sample_weight)
    outcomes = [_outcome(rule, len(ruleset.classes) == 2) for rule in ruleset.rules]
    effects = design_effect(ruleset.applies(log), y[:, None] == outcomes, log, sample_weight)
    unclear = seen["chi2"] < _SIGNIFICANT * effects
    verdicts = np.select([seen["small"], unclear, seen["lift"] > 1], ["too few", "unclear", "yes"], "no")
    sentences = []
    for rule, label, row in zip(ruleset.rules, outcomes, seen.to_dict("records"), strict=True):
        happened = outcome or f"were of class {ruleset.classes[label]}"
        sentences.append(
            f"{rule}: fewer than {MIN_GROUP_SIZE} {cases}"
            if row["small"]
            else f"{rule}: {_percent(row['rate'])} {happened} against {_percent(row['overall'])} overall, "
            f"{row['cases']:,} {cases}"
        )
    shown = (
        seen[["cases", "confidence", "lift", "rate"]].mask(seen["small"], axis=0).astype({"cases": "Int64"})
    )
    joined = table.join(shown.add_prefix("test ")).assign(
        held=verdicts, sentence=pd.Series(sentences, dtype=str)
    )
    return joined[~table["small"]].drop(columns="small")


def class_correlation(a: Any, b: Any, c: Any, d: Any) -> Any:
    """CCR: how much commoner the left side is in the class (a of a + b) than outside it (c of c + d).

    An empty cell c counts as half a case.
    """
    return a / (a + b) * (c + d) / np.maximum(c, 0.5)


def design_effect(
    held: np.ndarray, y: np.ndarray, log: EventLog, sample_weight: np.ndarray | None = None
) -> np.ndarray:
    """For each column, the factor by which χ² overstates its link with `y`, given recurrence and weights."""
    customer, ids = pd.factorize(log.ids)
    effects = np.ones(held.shape[1])
    weights = 1.0 if sample_weight is None else sample_weight
    for at in range(len(effects)) if len(ids) < len(log) or sample_weight is not None else ():
        x, outcome = (each[:, at] - np.average(each[:, at], weights=sample_weight) for each in (held, y))
        scores = x * (outcome - x * (weights * x @ outcome) / (weights * x @ x + 1e-9))
        variance = (np.bincount(customer, weights * scores) ** 2).sum()
        effects[at] = max(1, variance / (weights * scores @ scores + 1e-9))
    return effects


def rule_type(rule: Rule, two_classes: bool) -> str:
    """With two classes B is the second; with more, it is the rule's own."""
    lowers = (rule.weight < 0) != (rule.label != _outcome(rule, two_classes))
    return TYPES[2 * rule.negated + lowers]


def _outcome(rule: Rule, two_classes: bool) -> int:
    return 1 if two_classes else rule.label


def _raises(ruleset: RuleSet) -> np.ndarray:
    two = len(ruleset.classes) == 2
    return np.array([not rule_type(rule, two).endswith("¬B") for rule in ruleset.rules], bool)


def _measures(
    ruleset: RuleSet, log: EventLog, y: np.ndarray, sample_weight: np.ndarray | None = None
) -> pd.DataFrame:
    """Each rule's 2×2 table of left side by right side, and what follows from it."""
    held, raises = ruleset.applies(log), _raises(ruleset)
    outcomes = np.array([_outcome(rule, len(ruleset.classes) == 2) for rule in ruleset.rules], int)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    total = weights.sum()
    # Unlike a matrix product, einsum makes no floating-point copy of `held`.
    by_class = np.array(
        [np.einsum("i,ij->j", weights[y == label], held[y == label]) for label in range(len(ruleset.classes))]
    )
    covered, hits = by_class.sum(axis=0), by_class[outcomes, np.arange(len(outcomes))]
    all_hits = np.bincount(y, weights, minlength=len(ruleset.classes))[outcomes]
    right, all_right = np.where(raises, hits, covered - hits), np.where(raises, all_hits, total - all_hits)
    cells = right, all_right - right, covered - right, total - all_right - covered + right
    with np.errstate(invalid="ignore", divide="ignore"):
        return pd.DataFrame(
            {
                "cases": held.sum(axis=0),
                "support": right / total,
                "confidence": right / covered,
                "lift": right / covered / (all_right / total),
                "chi2": chi2(*cells),
                "ccr": class_correlation(*cells),
                "rate": hits / covered,
                "overall": all_hits / total,
                "small": np.array([_few(log, np.flatnonzero(column)) for column in held.T], bool),
            }
        )


def _few(log: EventLog, rows: np.ndarray) -> bool:
    """Whether these sequences have too few different ids to be shown. The first ones nearly always tell."""
    return all(log.ids[some].nunique() < MIN_GROUP_SIZE for some in (rows[: 100 * MIN_GROUP_SIZE], rows))


def _named(pattern: Pattern) -> list[Any]:
    return [event for events in pattern.elements + pattern.absences for event in events]


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.05 else f"{share:.0%}"
