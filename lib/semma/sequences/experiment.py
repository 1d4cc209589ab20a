"""The experiment of Zhao et al. (2009): what negative rules add, by number of rules and pattern set."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semma.sequences.class_labels import class_numbers
from semma.sequences.event_log import EventLog
from semma.sequences.mining.miner import support_count
from semma.sequences.rules.rule_table import TYPES, rule_type
from semma.sequences.rules.training_set import TrainingSet
from semma.sequences.rules.voting import covering, filter_rules, mine, prune, voting

# The one search keeps this many times the largest set, so that it also holds the sets of higher support.
_SPARE = 25


class Experiment(NamedTuple):
    """A pattern set is named as in the paper: PS05-4K is the best 4,000 patterns at a support of 0.05.

    results: pattern set, patterns (how many it really holds), negative rules (allowed or not), max rules,
        rules (how many voted), recall, precision, accuracy. Recall and precision are those of the second of
        two classes, or means over more; precision is missing where the class was never predicted.
    types: pattern set, then for each type of rule how many passed the thresholds.
    """

    results: pd.DataFrame
    types: pd.DataFrame


def paper_experiment(
    train: Any,
    y_train: Any,
    test: Any,
    y_test: Any,
    *,
    supports: Sequence[float] = (0.05, 0.10),
    sizes: Sequence[int] = (4_000, 8_000),
    rule_counts: Sequence[int] = (10, 20, 40, 60, 80, 100, 150, 200),
    random_state: int = 0,
) -> Experiment:
    """Build the paper's classifier on `train` in every combination, from one search; score it on `test`."""
    cases = TrainingSet.first(train, y_train)
    rows = cases.sample(False, np.random.default_rng(random_state))
    log, y = cases.log[rows], cases.y[rows]
    test = EventLog.of(test)
    truth = class_numbers(test, y_test, cases.classes)
    classes = len(cases.classes)
    mined = mine(log, y, min(supports, key=lambda share: support_count(share, len(log))), _SPARE * max(sizes))
    results, types = [], []
    for support, size in product(supports, sizes):
        least = support_count(support, len(log))
        patterns = mined[mined.support >= least][:size]
        name = f"PS{support * 100:02g}-{f'{size // 1000}K' if size % 1000 == 0 else size}"
        passed = filter_rules(patterns, least)
        counts = Counter(rule_type(rule, classes == 2) for rule in passed)
        types.append((name, *(counts[kind] for kind in TYPES)))
        general = prune(passed)
        for negative in (True, False):
            ranked = covering([rule for rule in general if negative or not rule.negated], log, y)
            scores: dict[int, tuple[Any, ...]] = {}
            for count in rule_counts:
                # Beyond the rules that there are, a larger allowance changes nothing.
                if (allowed := min(count, len(ranked))) not in scores:
                    voters = voting(ranked, log, y, allowed)
                    scores[allowed] = len(voters.rules), *_scores(truth, voters.predict(test), classes)
                results.append((name, len(patterns), negative, count, *scores[allowed]))
    columns = ["patterns", "negative rules", "max rules", "rules", "recall", "precision", "accuracy"]
    return Experiment(
        pd.DataFrame(results, columns=["pattern set", *columns]),
        pd.DataFrame(types, columns=["pattern set", *TYPES]),
    )


def _scores(truth: np.ndarray, predicted: np.ndarray, classes: int) -> tuple[float, float, float]:
    right, actual, said = (
        pd.Series(np.bincount(labels, minlength=classes)[int(classes == 2) :])
        for labels in (truth[truth == predicted], truth, predicted)
    )
    return (right / actual).mean(), (right / said).mean(), float(np.mean(truth == predicted))
