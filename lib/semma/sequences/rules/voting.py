"""The five steps of Zhao et al. (2009): mine, filter, prune, test coverage, vote."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri

from semma.sequences.contingency import chi2
from semma.sequences.event_log import EventLog
from semma.sequences.matching import match
from semma.sequences.mining.miner import mine_patterns, support_count
from semma.sequences.mining.results import Patterns
from semma.sequences.rules.rule_set import Rule, RuleSet, applies, softmax
from semma.sequences.rules.rule_table import class_correlation

PATTERNS = 4_000
MAX_LENGTH = 5
SIGNIFICANCE = 0.05
MIN_CCR = 1.2
COVERS = 4

_BATCH = 500


def fit_paper(
    log: EventLog,
    y: np.ndarray,
    max_rules: int,
    min_support: float,
    negative_rules: bool,
    weights: np.ndarray,
) -> tuple[RuleSet, dict[str, int]]:
    """The classifier, and the count of rules after each step. `y` numbers the classes from 0.

    With unequal `weights`, every count is a weighted one.
    """
    if np.ptp(weights):
        # Scaled to sum to Kish's effective sample size, so that large weights add no evidence to the χ² test.
        weights = weights * weights.sum() / (weights @ weights)
        min_count = weights.sum() * support_count(min_support, len(log)) / len(log)
        patterns = mine_weighted(log, y, weights, min_count, PATTERNS)
    else:
        weights, min_count = np.ones(len(y)), support_count(min_support, len(log))
        patterns = mine(log, y, min_support, PATTERNS)
    passed = filter_rules(patterns, min_count, negative_rules)
    general = prune(passed)
    ranked = covering(general, log, y)
    ruleset = voting(ranked, log, y, max_rules, weights)
    return ruleset, {
        f"mined, from the best {len(patterns):,} patterns of up to {MAX_LENGTH} events": (
            patterns.class_support.size * (1 + negative_rules)
        ),
        "pass support, χ² and CCR": len(passed),
        "have no more general rule as good": len(general),
        "pass the coverage test": len(ranked),
        "vote": len(ruleset.rules),
    }


def mine(log: EventLog, y: np.ndarray, min_support: float, top: int) -> Patterns:
    """Step 1. Each frequent pattern A stands for the rules A → class and ¬A → class."""
    return mine_patterns(log, min_support, y=y, top=top, max_length=MAX_LENGTH, progress=False)


def mine_weighted(log: EventLog, y: np.ndarray, weights: np.ndarray, min_count: float, top: int) -> Patterns:
    """Step 1 with `weights`. Return the patterns whose weighted support reaches `min_count`.

    The miner counts sequences, so it lists up to `top` candidates at the lowest count that can weigh as much.
    """
    sequence_count = int(np.searchsorted(np.sort(weights)[::-1].cumsum(), min_count * (1 - 1e-12))) + 1
    candidates = mine(log, y, sequence_count, top)
    class_weights = np.eye(len(candidates.classes))[y] * weights[:, None]
    class_support = np.zeros(candidates.class_support.shape)
    for start in range(0, len(candidates), _BATCH):
        batch = slice(start, start + _BATCH)
        class_support[batch] = match(list(candidates[batch]), log).T @ class_weights
    weighted = replace(candidates, class_support=class_support, class_sizes=class_weights.sum(axis=0))
    return weighted[class_support.sum(axis=1) >= min_count]


def filter_rules(patterns: Patterns, min_count: float, negative_rules: bool = True) -> list[Rule]:
    """Step 2. The rules that pass every threshold, best first, each weighted by its CCR.

    The level of the χ² test is shared among the patterns, or hundreds would pass by chance.
    """
    sizes, total = patterns.class_sizes, patterns.class_sizes.sum()
    least_chi2 = chdtri(1, SIGNIFICANCE / max(len(patterns), 1))
    listed, found = list(patterns), []
    for negated in (False, True)[: 1 + negative_rules]:
        right = sizes - patterns.class_support if negated else patterns.class_support
        covered = right.sum(axis=1, keepdims=True)
        cells = right, sizes - right, covered - right, total - sizes - covered + right
        ccr, strength = class_correlation(*cells), chi2(*cells)
        for at, label in np.argwhere(
            (covered >= min_count) & (strength >= least_chi2) & (ccr >= MIN_CCR)
        ).tolist():
            rank = (-ccr[at, label], -strength[at, label], len(listed[at]))
            found.append((rank, Rule(listed[at], negated, label, float(ccr[at, label]))))
    return [rule for _, rule in sorted(found, key=lambda entry: entry[0])]


def prune(rules: Sequence[Rule]) -> list[Rule]:
    """Step 3. Drop a rule if a more general one of its class has at least its CCR.

    A is more general than A B, but under negation that reverses: ¬(A B) covers more than ¬A.
    """
    keep = np.ones(len(rules), bool)
    for label, negated in {(rule.label, rule.negated) for rule in rules}:
        group = np.array(
            [at for at, rule in enumerate(rules) if (rule.label, rule.negated) == (label, negated)]
        )
        patterns = [rules[at].pattern for at in group]
        # Read as a sequence, a pattern holds exactly its own subpatterns.
        longer, shorter = match(patterns, [pattern.elements for pattern in patterns]).nonzero()
        general, special = (longer, shorter) if negated else (shorter, longer)
        ccr = np.array([rules[at].weight for at in group])
        keep[group[special[(general != special) & (ccr[general] >= ccr[special])]]] = False
    return [rule for rule, kept in zip(rules, keep, strict=True) if kept]


def covering(rules: Sequence[Rule], log: EventLog, y: np.ndarray, covers: int = COVERS) -> list[Rule]:
    """Step 4. Keep each rule that is right on a case still in play. A case leaves after `covers` covers."""
    times = np.zeros(len(y), int)
    kept = []
    for start in range(0, len(rules), _BATCH):
        batch, rows = rules[start : start + _BATCH], np.flatnonzero(times < covers)
        labels, counts = y[rows], times[rows]
        for rule, held in zip(batch, applies(batch, log[rows]).T, strict=True):
            if (held & (counts < covers) & (labels == rule.label)).any():
                kept.append(rule)
                counts += held
        times[rows] = counts
    return kept


def voting(
    ranked: Sequence[Rule], log: EventLog, y: np.ndarray, max_rules: int, weights: np.ndarray | None = None
) -> RuleSet:
    """Step 5. The best rules vote with their weights. Uncovered cases get the commonest class among such.

    A sum of weights is no probability, so a logistic curve is fitted to the sums.
    """
    weights = np.ones(len(y)) if weights is None else weights
    sizes = np.bincount(y, weights)
    rules = list(ranked[:max_rules])
    if len(sizes) > 2:
        rules = [
            rule
            for label in range(len(sizes))
            for rule in [r for r in ranked if r.label == label][:max_rules]
        ]
    classes = np.arange(len(sizes))
    votes = RuleSet(rules, classes, np.log(sizes)).votes(log)
    uncovered = np.bincount(y, weights * ~votes.any(axis=1))
    default = int((uncovered if uncovered.any() else sizes).argmax())
    return RuleSet(rules, classes, *_calibrated(votes, y, weights), default=default)


def _calibrated(votes: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The intercepts and the one slope that turn votes into the likeliest probabilities."""
    intercepts = np.log(np.bincount(y, weights))
    if not votes.any():
        return intercepts, 1.0
    unit = votes[votes > 0].mean()
    scaled, truth = votes / unit, np.eye(votes.shape[1])[y]

    def loss(values: np.ndarray) -> tuple[Any, np.ndarray]:
        chances, slope = softmax(values[:-1] + values[-1] * scaled), values[-1]
        errors = (chances - truth) * weights[:, None]
        # A slight ridge keeps the slope finite where the votes separate the classes.
        value = -(weights * np.log(chances[truth > 0].clip(1e-300))).sum() + 0.01 * slope**2
        return value, np.append(errors.sum(axis=0), (errors * scaled).sum() + 0.02 * slope)

    best = minimize(loss, np.append(intercepts, 0), jac=True, method="L-BFGS-B").x
    return best[:-1], float(best[-1] / unit)
