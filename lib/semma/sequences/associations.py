"""Positive and negative sequential rules: A → B, A → ¬B, ¬A → B and ¬A → ¬B."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import eye_array

from semma.errors import InputError
from semma.sequences.event_log import EventLog
from semma.sequences.matching import match
from semma.sequences.mining.miner import class_codes, event_codes, support_count
from semma.sequences.mining.results import Patterns
from semma.sequences.patterns import Pattern, as_patterns

TYPES = ("A → B", "A → ¬B", "¬A → B", "¬A → ¬B")
MAX_PAIRS = 5_000_000

# Patterns are matched in batches whose matrices have at most this many cells.
_BATCH_CELLS = 50_000_000


def sequential_rules(
    patterns: Iterable[Any],
    sequences: Any,
    *,
    then: Any = None,
    y: Any = None,
    min_support: float = 1,
    min_confidence: float = 0.0,
    min_lift: float = 1.0,
    max_pairs: int = MAX_PAIRS,
) -> pd.DataFrame:
    """The four rules between each pattern A and each B: an event of `then`, or a class of `y`.

    With neither, B is every event. A → B counts the sequences in which B follows A, within A's limits, and
    A → ¬B the others that hold A. The rules about ¬A ignore order. A pattern that ends in an absence can
    have only a class as B.

    Columns: type, A, B, count, support (a share), confidence, lift; highest lift first.
    """
    log = EventLog.of(sequences)
    if then is not None and y is not None:
        raise InputError("B is an event or a class: give `then` or `y`, not both.")
    least = support_count(min_support, len(log))
    if y is None:
        codes = range(len(log.names)) if then is None else event_codes(then, log, "then")
        outcomes = [log.names[code] for code in codes]
        holders = match([[event] for event in outcomes], log).astype(np.int32)
    else:
        classes, labels = class_codes(y, log)
        outcomes, holders = classes.tolist(), eye_array(len(classes), dtype=np.int32, format="csr")[labels]
    # A mined pattern of one element carries no gap or span, but the search's limits apply once B is added.
    limits = patterns.limits if isinstance(patterns, Patterns) else {}
    patterns = patterns if isinstance(patterns, Patterns) else as_patterns(patterns)
    if len(patterns) * len(outcomes) > max_pairs:
        raise InputError(
            f"{len(patterns):,} patterns and {len(outcomes):,} outcomes make more than {max_pairs:,} pairs. "
            "Give fewer patterns, name events in `then`, or raise max_pairs."
        )
    listed = [pattern for pattern in patterns if y is not None or not pattern.absences[-1]]
    with_a, both = _joint_counts(listed, log, holders)
    in_order = both
    if y is None:
        extended = [_followed_by(pattern, event, limits) for pattern in listed for event in outcomes]
        in_order = _joint_counts(extended, log, holders[:, :0])[0].reshape(both.shape)

    total, with_b = len(log), holders.sum(axis=0)[None, :]
    counts = np.stack([in_order, with_a - in_order, with_b - both, total - with_a - with_b + both])
    with np.errstate(divide="ignore", invalid="ignore"):
        confidence = counts / np.stack([with_a, with_a, total - with_a, total - with_a])
        lift = confidence / (np.stack([with_b, total - with_b] * 2) / total)
    # Where B is in every sequence, the lift of ¬B has no meaning.
    kept = (counts >= least) & (confidence >= min_confidence) & (lift >= min_lift) & np.isfinite(lift)
    kind, a, b = np.nonzero(kept)
    rules = pd.DataFrame(
        {
            "type": np.array(TYPES, object)[kind],
            "A": np.array([str(pattern) for pattern in listed], object)[a],
            "B": np.array(outcomes, object)[b],
            "count": counts[kept],
            "support": counts[kept] / total,
            "confidence": confidence[kept],
            "lift": lift[kept],
        }
    )
    return rules.sort_values(["lift", "count"], ascending=False, kind="stable", ignore_index=True)


def _followed_by(pattern: Pattern, event: Any, limits: dict[str, Any]) -> Pattern:
    return replace(
        pattern, elements=(*pattern.elements, (event,)), absences=(*pattern.absences, ()), **limits
    )


def _joint_counts(patterns: list[Pattern], log: EventLog, holders: Any) -> tuple[np.ndarray, np.ndarray]:
    """Count the sequences that hold each pattern, and those of them in each column of `holders`."""
    alone = np.zeros((len(patterns), 1), np.int64)
    both = np.zeros((len(patterns), holders.shape[1]), np.int64)
    size = _BATCH_CELLS // (len(log) + 1) + 1
    for start in range(0, len(patterns), size):
        matches = match(patterns[start : start + size], log)
        alone[start : start + size, 0] = np.bincount(matches.indices, minlength=matches.shape[1])
        if holders.shape[1]:
            both[start : start + size] = (holders.T.tocsr() @ matches).toarray().T
    return alone, both
