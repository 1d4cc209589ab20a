"""The search for the rules that add most to one class's scorecard."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from semma.sequences.contingency import chi2
from semma.sequences.event_log import EventLog
from semma.sequences.rules.bitmaps import DIRECT, KINDS, Bitmaps, Term
from semma.sequences.rules.logistic import Candidate, Regression, Response
from semma.sequences.rules.penalties import PRECISION, Penalties
from semma.sequences.rules.rule_set import Rule, RuleSet
from semma.sequences.rules.terms import (
    MIN_COVER,
    as_pattern,
    as_term,
    neighbours,
    parts,
    round_windows,
    seeds,
    with_waits,
)

MAX_EVENTS = 400
STEPS = ("tried", "among the best of a round", "admitted at some time", "kept")

# "No PAYMENT" is a reason worth giving only if it does not apply to nearly everyone.
_MAX_NEGATED_SHARE = 0.8
_ROUNDS = 8

# The breadth of one round.
_SEEDS = 60
_CARRIED = 30
_DEPTH = 2
_PARENTS = 6
_REVISITED = 8
_CHILDREN = 6
_COMMON_EVENTS = 5
_TELLING_EVENTS = 10
_POOL = 100
_ADMISSIONS = 16

# A loss of deviance that chance could explain.
_WAIT_TOLERANCE = 4.0


class Stepwise:
    """Each round looks around the rules that would explain most of what `model` still gets wrong."""

    def __init__(
        self, bits: Bitmaps, y: np.ndarray, weights: np.ndarray, seeds: list[Term], room: int, classes: int
    ) -> None:
        self.bits, self.room = bits, room
        rate = np.average(y, weights=weights)
        # Scaled so that the likelihood claims no more than the weighted cases know (Rao and Scott).
        weights = weights * (weights.sum() * rate * (1 - rate) / ((weights * (y - rate)) ** 2).sum())
        response = Response(*np.array([y, weights, np.zeros(len(y))], np.float32))
        self.model = Regression(response, [], np.log([rate / (1 - rate)]))
        self.penalties = Penalties(self.model, bits, seeds, classes)
        self.pool: list[Candidate] = []
        self.considered: set[Term] = set()
        self.admitted: set[Term] = set()
        self._seeds, self._centred = seeds, self.model.slopes[0]
        self._simple = np.array([parts(term) == 1 for term in seeds])
        self._explored: dict[Term, int] = {}
        self._round = 0

    def explore(self) -> None:
        """Fill the pool: the best seeds, then the best neighbours of good candidates and of the rules."""
        self._round += 1
        terms = self._best_seeds()
        terms += [candidate.term for candidate in self.pool[:_CARRIED]]
        held = [rule.term for rule in self.model.rules]
        found: dict[Term, tuple[float, Candidate]] = {}
        for depth in range(_DEPTH + 1):
            fresh = self._candidates(term for term in terms if term not in found and term not in held)
            fresh = [one for one in fresh if not any(map(one.covers_as, self.model.rules))]
            # A candidate that contradicts itself is never admitted, but a neighbour may say the same plainly.
            for candidate, gain in zip(fresh, np.abs(self.model.gains(fresh)), strict=True):
                found[candidate.term] = gain, candidate
            ranked = sorted(found.values(), key=lambda entry: entry[1].penalty - entry[0])
            if depth == _DEPTH:
                break
            # Equal gains betray equal covers, of which one is enough.
            due = {gain: one.term for gain, one in ranked[::-1] if self._last(one.term) < self._round - 1}
            parents = [one.term for gain, one in ranked if due.get(gain) == one.term][:_PARENTS]
            if depth == 0:
                # An event that nearly everyone has says nothing alone, but its timing may.
                common = [(event * KINDS,) for event in self.bits.commonest[:_COMMON_EVENTS]]
                parents += sorted(held, key=self._last)[:_REVISITED] + sorted(common, key=self._last)[:2]
            terms = [child for parent in dict.fromkeys(parents) for child in self._children(parent, held)]
        self.pool = [candidate for _, candidate in ranked[:_POOL]]
        self.considered.update(found)

    def select(self) -> bool:
        """Admit the best candidates one by one, few in the first rounds. Returns whether any got in."""
        before = self.model
        for _ in range(min(_ADMISSIONS, 3 * self._round)):
            worth = self.model.gains(self.pool) - [candidate.penalty for candidate in self.pool]
            if not self.pool:
                break
            model, best = self.model, self.pool[int(worth.argmax())]
            # The gain of a large weight is underrated, so the best is tried even if it seems not to pay.
            self.model = model.admit(best, self.room)
            if self.model is model and worth.max() <= 0:
                break
            self.admitted.update(rule.term for rule in self.model.rules)
            self.pool = [one for one in self.pool if not one.covers_as(best)]
        return self.model is not before

    def resume(self, terms: Iterable[Term]) -> None:
        """Start from those of an earlier model's rules that still pay their penalty."""
        rules = self._candidates(terms)
        start = np.append(self.model.weights[0], np.zeros(len(rules)))
        self.model = Regression(self.model.response, rules, start).pruned(self.room)
        self.considered.update(rule.term for rule in rules)
        self.admitted.update(rule.term for rule in self.model.rules)

    def add_waits(self) -> None:
        """Let each absence at the end of a rule wait for as long as the event usually takes to come.

        The wait is shortened only as far as the cases show that the absence tells sooner.
        """
        for at, rule in enumerate(self.model.rules):
            model = self.model
            held = [one.term for one in model.rules]
            for waiting in self._candidates(
                one for one in with_waits(rule.term, self.bits) if one not in held
            ):
                rules = model.rules.copy()
                rules[at] = waiting._replace(precision=rule.precision, penalty=rule.penalty)
                trial = Regression(model.response, rules, model.weights)
                if trial.loss < model.loss + _WAIT_TOLERANCE:
                    self.model = trial
                    break

    def _candidates(self, terms: Iterable[Term]) -> list[Candidate]:
        """Those of `terms` that tell enough cases apart, with their priors and penalties."""
        listed = list(dict.fromkeys(terms))
        covers = self.bits.covers(listed)
        sizes, links = covers.sum(axis=1), covers @ self._centred
        return [
            Candidate(term, cover.copy(), *self.penalties.of(term, self.model, unevenness), link)
            for term, cover, size, link, unevenness in zip(
                listed, covers, sizes, links, self.penalties.unevenness(covers), strict=True
            )
            if MIN_COVER <= size <= len(cover) - MIN_COVER
        ]

    def _last(self, term: Term) -> int:
        return self._explored.get(term, -1)

    def _children(self, parent: Term, held: list[Term]) -> list[Term]:
        """The most promising neighbours of `parent`, and all shorter ones, which may do as well."""
        self._explored[parent] = self._round
        slopes = self.model.slopes
        cover = self.bits.covers([parent])[0]
        inside = slopes @ cover
        events = list(range(len(self.bits.names)))
        if len(events) > _COMMON_EVENTS + _TELLING_EVENTS:
            slope, curvature = (self.bits.holders @ (slopes * cover).T).T
            telling = _split_gain(slope, curvature, inside)
            own = [token // KINDS for token in parent if token % KINDS < DIRECT]
            best = np.argsort(-telling, kind="stable")[:_TELLING_EVENTS].tolist()
            events = list(dict.fromkeys(self.bits.commonest[:_COMMON_EVENTS] + own + best))
        children = neighbours(parent, events, self.bits)
        slope, curvature, size = self.bits.totals(children, slopes)
        promise = _split_gain(slope, curvature, slopes.sum(axis=1))
        if parent in held:
            promise = np.maximum(promise, _split_gain(slope, curvature, inside) * (size < cover.sum()))
        shorter = np.fromiter(map(len, children), int, len(children)) < len(parent)
        useful = np.flatnonzero((size >= MIN_COVER) & (size != cover.sum()) & ~shorter)
        best = useful[np.argsort(-promise[useful], kind="stable")[:_CHILDREN]].tolist()
        return [children[at] for at in [*best, *np.flatnonzero(shorter)]]

    def _best_seeds(self) -> list[Term]:
        slope, curvature, _ = self.bits.totals(self._seeds, self.model.slopes)
        promise = _split_gain(slope, curvature, self.model.slopes.sum(axis=1))
        ranked = np.argsort(-promise, kind="stable")
        # The many compound seeds would crowd out those on one event, which cost less.
        simple = self._simple[ranked]
        return [self._seeds[at] for kind in (simple, ~simple) for at in ranked[kind][:_SEEDS]]


def _split_gain(slope: Any, curvature: Any, whole: np.ndarray) -> np.ndarray:
    """The deviance saved by giving part of a group of cases its own weight, the others being fixed."""
    share = (curvature / (whole[1] + 1e-9)).clip(0, 1)
    return ((slope - whole[0] * share) ** 2 / (curvature * (1 - share) + PRECISION)).round(2)


def fit_scorecard(
    log: EventLog, y: np.ndarray, weights: np.ndarray, max_rules: int, earlier: Sequence[Rule] = ()
) -> tuple[RuleSet, dict[str, int]]:
    """The scorecard, and the count of rules at each step. `y` numbers the classes from 0.

    Two classes share one model, that of class 1. The search starts from the `earlier` rules.
    """
    sizes = np.bincount(y, weights)
    events = _telling_events(log, y, len(sizes))
    if not len(events):
        return RuleSet([], np.arange(len(sizes)), np.log(sizes)), dict.fromkeys(STEPS, 0)
    bits = Bitmaps(log, events, round_windows(log, [rule.pattern for rule in earlier]))
    starts = seeds(bits, y)
    labels = [1] if len(sizes) == 2 else range(len(sizes))
    searches = [Stepwise(bits, y == label, weights, starts, max_rules, len(sizes)) for label in labels]
    for search in searches:
        search.explore()
    rules, intercepts = [], np.log(sizes)
    if any(search.penalties.beat_chance(search.pool) for search in searches):
        for label, search in zip(labels, searches, strict=True):
            terms = (as_term(rule.pattern, bits) for rule in earlier if rule.label == label)
            search.resume(filter(None, terms))
        _build_models(searches, rounds=max(_ROUNDS, max_rules // 5))
        intercepts = np.zeros(len(sizes))
        for label, search in zip(labels, searches, strict=True):
            found, intercepts[label] = _as_rules(search.model, bits, label)
            rules += found
    counts = np.sum([(len(search.considered), len(search.admitted)) for search in searches], axis=0)
    ruleset = RuleSet(rules, np.arange(len(sizes)), intercepts)
    return ruleset, dict(zip(STEPS, (bits.tried, *counts.tolist(), len(rules)), strict=True))


def _take_turns(searches: list[Stepwise], rounds: int) -> None:
    """Each class stops after two rounds with no gain."""
    idle = [0] * len(searches)
    for _ in range(rounds):
        for at, search in enumerate(searches):
            if idle[at] < 2:
                _face_rivals(search, searches)
                search.explore()
                idle[at] = 0 if search.select() else idle[at] + 1


def _build_models(searches: list[Stepwise], rounds: int) -> None:
    for search in searches:
        search.select()
    _take_turns(searches, rounds - 1)
    if len(searches) == 1 and (smoothed := searches[0].penalties.relax(searches[0].model)):
        searches[0].model = smoothed
        _take_turns(searches, rounds // 2)
    for search in searches:
        if search.bits.log.until is not None:
            search.add_waits()
    for search in searches * 3:
        _face_rivals(search, searches)


def _as_rules(model: Regression, bits: Bitmaps, label: int) -> tuple[list[Rule], float]:
    """The rules, most influential first, and the intercept. A common safe event becomes its absence."""
    intercept, weights = model.weights[0], model.weights[1:]
    shares = np.array([rule.cover.mean() for rule in model.rules])
    rules = []
    for at in np.argsort(-(weights**2) * shares * (1 - shares), kind="stable"):
        pattern, weight = as_pattern(model.rules[at].term, bits), float(weights[at])
        plain = len(set(pattern.elements)) == 1 and not any(pattern.absences) and not pattern.max_gap
        negated = bool(plain and weight < 0 and 1 - shares[at] <= _MAX_NEGATED_SHARE)
        intercept += weight * negated
        rules.append(
            Rule(pattern, negated, label, -weight if negated else weight, bits.log.until is not None)
        )
    return rules, intercept


def _face_rivals(search: Stepwise, searches: list[Stepwise]) -> None:
    """Refit one class against the others' scores, so that together they are one multinomial regression."""
    rivals = [other.model.scores for other in searches if other is not search]
    if rivals:
        model, offset = search.model, -np.logaddexp.reduce(rivals)
        start = model.weights.copy()
        start[0] += (model.response.offset - offset).mean()
        search.model = Regression(model.response._replace(offset=offset), model.rules, start).pruned(
            search.room
        )


def _telling_events(log: EventLog, y: np.ndarray, classes: int) -> np.ndarray:
    """The events that rules may name: of a large alphabet, the commonest and those most tied to a class."""
    holds = csr_array((np.ones(len(log.codes), bool), (log.codes, log.owners())), (len(log.names), len(log)))
    by_class = holds @ np.eye(classes)[y]
    holders, sizes = by_class.sum(axis=1, keepdims=True), np.bincount(y, minlength=classes)
    strength = chi2(by_class, sizes - by_class, holders - by_class, len(y) - sizes - holders + by_class).max(
        axis=1
    )
    strength[np.argsort(-holders[:, 0], kind="stable")[: MAX_EVENTS // 4]] = np.inf
    usable = np.flatnonzero(holders[:, 0] >= MIN_COVER)
    return np.sort(usable[np.argsort(-strength[usable], kind="stable")[:MAX_EVENTS]])
