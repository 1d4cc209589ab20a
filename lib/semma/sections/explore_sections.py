"""The sections of the Explore stage. Each shows aggregates of at least ten customers."""

from typing import Any

import numpy as np

from semma.data import profiling
from semma.data.dataset import Dataset
from semma.report import charts
from semma.report.blocks import Blocks, Table
from semma.sequences.associations import sequential_rules
from semma.sequences.mining.miner import mine_patterns

_MAX_CANDIDATE_COUNT = 1000
_MAX_RULE_PATTERN_COUNT = 100


def describe_inputs(cases: Dataset) -> Blocks:
    """Summarise the target and each input.

    Parameters
    ----------
    cases : Dataset
        The training cases.

    Returns
    -------
    list of blocks
        The target's distribution, the missing values, and each column's statistics.

    Examples
    --------
    >>> describe_inputs(run.train)[-1].title
    'Column summaries'
    """
    y = np.asarray(cases.y)
    summaries = profiling.summarise_columns(cases.inputs, y, cases.ids)
    distribution = profiling.compute_target_distribution(y, ids=cases.ids)
    return [
        charts.target_distribution(distribution, cases.recipe.outcome_phrase),
        charts.missing_values(summaries),
        Table(summaries, "Column summaries", folded=True),
    ]


def describe_worth(cases: Dataset, top: int = 10) -> Blocks:
    """Rank the inputs by how much of the target each explains by itself.

    Parameters
    ----------
    cases : Dataset
        The training cases.
    top : int
        For how many of the strongest inputs the target is shown by level.

    Returns
    -------
    list of blocks
        A chart and a table of the worth, and of the target by level.

    Examples
    --------
    >>> describe_worth(run.train, top=2)[-1].numbers["column"].nunique()
    2
    """
    X, y = cases.inputs, np.asarray(cases.y)
    worth = profiling.variable_worth(X, y, cases.ids)
    levels = profiling.summarise_levels(X[worth["column"].head(top)], y, cases.ids)
    return [
        charts.worth(worth),
        charts.target_by_level(levels),
        Table(worth, "Inputs by worth", folded=True),
        Table(levels, "The target by level of the strongest inputs", folded=True),
    ]


def describe_events(cases: Dataset, top: int = 15, min_support: float = 0.02, **options: Any) -> Blocks:
    """Show how common each event is, and the commonest closed patterns of two or three events.

    Parameters
    ----------
    cases : Dataset
        The training cases.
    top : int
        The number of patterns.
    min_support : float
        The fraction of cases that a pattern needs.
    **options
        Further arguments of `mine_patterns`, such as ``max_gap="30d"`` or ``include=["REMINDER"]``.

    Returns
    -------
    list of blocks
        Empty if the cases have no events.

    Examples
    --------
    >>> len(describe_events(run.train, top=5, max_gap="30d")[-1].numbers)
    5
    """
    if (events := cases.events) is None:
        return []
    frequencies = profiling.compute_event_frequencies(events, np.asarray(cases.y), cases.ids)
    min_count = profiling.compute_min_support(cases.ids, min_support)
    options = {"min_length": 2, "max_length": 3, "progress": False} | options
    # The search for closed patterns is short only with a floor near the support of those that it will keep.
    supports = mine_patterns(events, min_count, top=_MAX_CANDIDATE_COUNT, **options).support.tolist()
    patterns = mine_patterns(events, min(supports, default=min_count), top=top, only="closed", **options)
    return [
        charts.event_frequencies(frequencies),
        Table(frequencies, "Event frequencies", folded=True),
        Table(patterns.to_frame(), "Frequent patterns"),
    ]


def describe_rule_types(cases: Dataset, top: int = 3, min_support: float = 0.02) -> Blocks:
    """Show the strongest positive and negative rules of up to two events, not yet tested.

    Parameters
    ----------
    cases : Dataset
        The training cases. For an amount, the outcome is being in the top fifth.
    top : int
        The number of rules of each of the four types.
    min_support : float
        The fraction of cases that a rule's pattern needs.

    Returns
    -------
    list of blocks
        One table, or none if the cases have no events.

    Examples
    --------
    >>> describe_rule_types(run.train, top=1)[0].numbers["type"].is_unique
    True
    """
    if (events := cases.events) is None:
        return []
    outcome = profiling.binarize_target(np.asarray(cases.y))
    min_count = profiling.compute_min_support(cases.ids, min_support)
    patterns = mine_patterns(
        events, min_count, y=outcome, top=_MAX_RULE_PATTERN_COUNT, max_length=2, progress=False
    )
    rules = sequential_rules(
        patterns, events, y=outcome, min_support=profiling.compute_min_support(cases.ids)
    )
    strongest = rules[rules["B"] == 1].drop(columns="B").groupby("type").head(top)
    strongest = strongest.sort_values("type", kind="stable").rename(columns={"A": "pattern"})
    return [Table(strongest, "The strongest rules of each type")]
