"""How much a rule must prove: the longer it is, the more there are like it that could fit by chance."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import groupby
from math import log as ln

import numpy as np
from scipy.special import xlogy

from semma.sequences.rules.bitmaps import (
    ABSENT,
    DIRECT,
    GAP,
    KINDS,
    RECENT,
    THEN,
    WAIT,
    WITH,
    Bitmaps,
    Term,
)
from semma.sequences.rules.logistic import Candidate, Regression
from semma.sequences.rules.rule_table import design_effect

# The prior's precision for a rule of one event, and how much it grows with each unit of extra length.
PRECISION = 3.0
_PRECISION_GROWTH = 0.5
_SLACKEST = 0.1

# Cases of the rarer class. Under the first, penalties fall, or no rule could pay its own. Under the second
# the model's own fit is no guide, and over the third it is.
_TINY, _SCARCE, _AMPLE = 15, 60, 400
# The deviance by which a rule must beat its length to be proven.
_MARGIN = 4.0
# The penalty for a unit of length with many classes; and on smoothed labels, for one event and for more.
_LENIENT, _SMOOTHED, _SMOOTHED_COMPOUND = 0.03, 0.002, 0.02
# The deviance that the weak rules must save together to count as a finding: a one-sided test at 5%.
_WEAK_FINDING = 2.7
# What they must save to join proven rules: more where those explain more, and leave them less to add.
_EXPLAINED, _WEAK_ADDITION = (0, 400), (1, 3.84)  # The second is a test at 2.5%.
_WEAK_RULES, _WEAK_PAIRS = 300, 100
# Each unit of extra length must also add this share of what the model explains, or a large sample would bury
# every rule in detail.
_DETAIL = 5e-5
# A new step is one of about this many events that the search offers, placed before or after.
_OFFERED, _PLACING = 20, ln(2)


class Penalties:
    """The precision and penalty of each rule on one model, which starts as `empty`."""

    def __init__(self, empty: Regression, bits: Bitmaps, seeds: list[Term], classes: int) -> None:
        self._length = cache(partial(_length, events=len(bits.names)))
        self._empty, self._bits, self._seeds, self._classes = empty, bits, seeds, classes
        y = empty.response.y
        rarer = min(y.sum(), len(y) - y.sum())
        self._evidence = float(np.interp(rarer, (_SCARCE, _AMPLE), (0, 1)))
        self._smoothed, self._explained = False, 0.0
        self._precision_growth = _PRECISION_GROWTH * (1 if classes > 2 else min(rarer / _SCARCE, 1))
        self._strictness = min(rarer / _TINY, 1)
        # Customers who recur make every link look stronger than it is.
        covers = bits.holders[bits.commonest[:20]].toarray().T
        outcomes = np.broadcast_to(y[:, None], covers.shape)
        self._dependence = float(design_effect(covers, outcomes, bits.log).mean())

    def unevenness(self, covers: np.ndarray) -> np.ndarray:
        """Kish's factor by which each cover's link is overstated, where it holds the heavier cases."""
        weights = self._empty.response.case_weights
        if weights.min() == weights.max():
            return np.ones(len(covers))
        moments = np.array([weights, weights**2], np.float64)
        whole = moments.sum(axis=1, keepdims=True)
        inside = moments @ covers.T
        kish = [squares / (total + 1e-9) for total, squares in (inside, whole - inside, whole)]
        share = inside[0] / whole[0]
        return np.maximum(((1 - share) * kish[0] + share * kish[1]) / kish[2], 1)

    def of(self, term: Term, model: Regression, unevenness: float) -> tuple[float, float]:
        """The precision and the penalty of `term`, were it to join `model`."""
        length = self._length(term)
        extra = length - 2 * ln(len(self._bits.names))
        # Where ample cases show that rules explain nearly everything, large weights are no surprise.
        slack = max(model.deviance / self._empty.deviance, _SLACKEST) ** self._evidence
        explained = max(self._empty.deviance - model.deviance, 0)
        precision, doubt = PRECISION * slack, extra
        penalty = self._strictness * (length + _MARGIN)
        if self._smoothed:
            explained = self._explained
            penalty = (_SMOOTHED if len(set(term)) == 1 else _SMOOTHED_COMPOUND) * length
        elif self._classes > 2:
            # To tell many classes apart, many small weights do better than a few proven ones.
            penalty = _LENIENT * length
        else:
            # Shrunk more than its events, a proven pair would lose its place to the two of them.
            doubt = max(extra - 2 * (ln(_OFFERED) + _PLACING), 0)
        penalty = penalty * self._dependence * unevenness + _DETAIL * explained * extra
        return precision * (1 + self._precision_growth * doubt), penalty

    def relax(self, model: Regression) -> Regression | None:
        """Where the weak rules together add more than chance, lower the penalties and smooth the labels."""
        covers, saved, variance = self._weak_signal(model)
        self._explained = max(self._empty.deviance - model.deviance, 0)
        self._smoothed = bool(
            saved > np.interp(self._explained / self._dependence, _EXPLAINED, _WEAK_ADDITION)
        )
        return model.smoothed(covers, variance) if self._smoothed else None

    def beat_chance(self, candidates: Sequence[Candidate]) -> bool:
        """Whether one of them, or the weak rules together, tell more than they would on shuffled labels."""
        (y, weights, _), margin = self._empty.response, _MARGIN + 2 * ln(self._classes / 2)
        moments = np.array([weights * y, weights], np.float64)
        for candidate in candidates:
            inside = moments @ candidate.cover
            # The likelihood ratio, because χ² overrates a rule that covers few cases.
            saved = self._empty.deviance - _deviance(*inside) - _deviance(*moments.sum(axis=1) - inside)
            inflation = self._dependence * self.unevenness(candidate.cover[None])[0]
            if saved / inflation > self._length(candidate.term) + margin:
                return True
        return self._weak_signal(self._empty)[1] > margin - _MARGIN + _WEAK_FINDING

    def _weak_signal(self, model: Regression) -> tuple[np.ndarray, float, float]:
        """The covers of the commonest events, repeats and successions, and `weak_signal` of them."""
        single = [term for term in self._seeds if len(set(term)) == 1]
        rank = {event * KINDS: rank for rank, event in enumerate(self._bits.commonest)}
        single.sort(key=lambda term: rank[term[0]])
        pairs = [term for term in self._seeds if term[0] == DIRECT]
        covers = self._bits.covers(single[:_WEAK_RULES] + pairs[:_WEAK_PAIRS])
        return covers, *model.weak_signal(covers, self._dependence * self.unevenness(covers).max())


def _length(term: Term, events: int) -> float:
    """Twice the log of the number of terms like this one: about the best one's χ² by chance."""
    choice = ln(min(events, _OFFERED))
    # Few events ever follow another directly.
    step = 2 if DIRECT in term else choice + _PLACING
    costs = {
        THEN: step,
        WITH: choice + 1,
        ABSENT: choice + 1,
        # "Twice in a row" has no cheaper step to set it apart from "twice".
        DIRECT: float(len(set(term)) == 2),
        GAP: 2.5,
        RECENT: 2.5,
        WAIT: 0.5,
    }
    runs = sum(costs[token % KINDS] + 0.7 * ln(len(list(run))) for token, run in groupby(term))
    return 2 * (ln(events) - step + runs)


def _deviance(hits: float, size: float) -> float:
    return -2 * (
        xlogy(hits, max(hits / size, 1e-12)) + xlogy(max(size - hits, 0), max(1 - hits / size, 1e-12))
    )
