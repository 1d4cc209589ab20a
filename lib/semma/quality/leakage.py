"""Signs, in the training rows, that an input holds the answer."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.checks import CheckResult
from semma.columns import get_column_kind, to_numbers
from semma.data.profiling import compute_event_presence, is_binary
from semma.stats.levels import Levels, count_customers, encode_repeated_customers
from semma.stats.privacy import MIN_GROUP_SIZE

if TYPE_CHECKING:
    from semma.sequences.event_log import EventLog

LEAKING_AUC = 0.98
LEAKING_R2 = 0.99
COMBINED_AUC = 0.995
COMBINED_R2 = 0.999
# A sign leaks if it is nearly always right about the rarer class, and marks this much of that class.
MIN_PRECISION = 0.99
MIN_EVENT_FRACTION = 0.4

_MAX_ROW_COUNT = 40_000
_MAX_TERM_COUNT = 8
_MIN_LEVEL_SIZE = 3
_MAX_P_VALUE = 1e-6
# An honest sign that is right nine times in ten is seldom right this often in a row.
_MIN_SIGNIFICANT_COUNT = 45
_REMEDIES = {
    "leak_column": "If it is known only after the outcome, add it to `ignore`.",
    "leak_missing": "If it is filled in only after the outcome, add it to `ignore`.",
    "leak_combination": "If they are known only after the outcome, add them to `ignore`.",
    "leak_event": "If it comes with or after the outcome, give each case an observation date before it.",
}

Leak = tuple[str, list[str], str]


def find_leaks(
    X: pd.DataFrame, y: ArrayLike, events: EventLog | None = None, ids: ArrayLike | None = None
) -> list[CheckResult]:
    """Find the inputs and events that seem to give the target away.

    Parameters
    ----------
    X : DataFrame
        The training cases' inputs.
    y : array-like
        Their target: 0 and 1, or an amount.
    events : EventLog, optional
        Their events.
    ids : array-like, optional
        Their customers, where one may have several cases.

    Returns
    -------
    list of CheckResult
        A failed check for each suspected leak, with its columns or events in `values["columns"]`. The
        codes are leak_column, leak_missing, leak_combination and leak_event.

    Examples
    --------
    >>> y = np.arange(200) % 4 == 0
    >>> [leak.finding for leak in find_leaks(pd.DataFrame({"late_fee": 25.0 * y}), y)]
    ['"late_fee" alone gives the target away.']
    """
    target = np.asarray(y, dtype=float)
    if len(target) < 2 * MIN_GROUP_SIZE or target.min() == target.max():
        return []
    is_classification = is_binary(target)
    if is_classification and target.mean() > 0.5:
        target = 1 - target
    rows, customers = _sample_rows(target, is_classification), encode_repeated_customers(ids)
    inputs, owners = X.iloc[rows], None if customers is None else customers[rows]
    suspects = (
        _find_column_leak(str(name), column, target[rows], is_classification, owners)
        for name, column in inputs.items()
    )
    leaks = [leak for leak in suspects if leak]
    remaining = [name for name in inputs if not any(str(name) in leak[1] for leak in leaks)]
    leaks += _find_combination_leaks(inputs[remaining], target[rows], is_classification)
    if events is not None and is_classification:
        leaks += _find_event_leaks(events, target, customers)
    return [
        CheckResult(code, False, text, _REMEDIES[code], values={"columns": names})
        for code, names, text in leaks
    ]


def _sample_rows(y: NDArray, is_classification: bool) -> NDArray:
    """Rows in random order. A rare class is kept whole, and so becomes at most half of the sample."""
    order = np.random.default_rng(0).permutation(len(y))
    if not is_classification:
        return order[:_MAX_ROW_COUNT]
    rare = y[order] == 1
    return order[np.where(rare, rare.cumsum(), (~rare).cumsum()) <= _MAX_ROW_COUNT // 2]


def _find_column_leak(
    name: str, column: pd.Series, y: NDArray, is_classification: bool, customers: NDArray | None
) -> Leak | None:
    values = None if get_column_kind(column) == "category" else to_numbers(column)
    missing = column.isna().to_numpy() if values is None else np.isnan(values)
    for state, sign in (("missing", missing), ("filled in", ~missing)):
        if is_classification and _is_certain_sign(sign.sum(), y[sign].sum(), y):
            return "leak_missing", [name], f'Whether "{name}" is {state} gives the target away.'

    if values is None:
        codes = pd.factorize(column)[0] + 1
        # A name would predict its own customer's other rows.
        codes[count_customers(codes, codes.max() + 1, customers)[codes] < _MIN_LEVEL_SIZE] = 0
    else:
        codes = Levels.of(column, bands=50).codes(column)
    rows, sums = np.bincount(codes), np.bincount(codes, y)
    # Each row is predicted from the other rows of its level, so that many levels gain nothing by chance.
    predicted = (sums[codes] - y) / np.maximum(rows[codes] - 1, 1)
    if is_classification:
        ordered = values is not None and _is_separating(
            y[~missing], values[~missing], LEAKING_AUC, either=True
        )
        is_certain = _is_certain_sign(rows, sums, y).any() or _has_certain_tail(values, y)
        leaks = is_certain or (ordered and missing.mean() < 0.5) or _is_separating(y, predicted, LEAKING_AUC)
    else:
        tracks = (
            values is not None and missing.mean() < 0.5 and _is_rank_correlated(y[~missing], values[~missing])
        )
        has_level = codes > 0
        leaks = tracks or (
            has_level.mean() > 0.5 and _compute_r2(y[has_level], predicted[has_level]) >= LEAKING_R2
        )
    return ("leak_column", [name], f'"{name}" alone gives the target away.') if leaks else None


def _is_certain_sign(rows: ArrayLike, events: ArrayLike, y: NDArray) -> NDArray:
    """Whether a sign on `rows` cases, `events` of them in the rarer class, is too good to be true."""
    rows, events = np.asarray(rows), np.asarray(events)
    p_value = y.mean() ** events
    return (
        (events >= MIN_PRECISION * rows) & (events >= _compute_min_event_count(y)) & (p_value < _MAX_P_VALUE)
    )


def _compute_min_event_count(y: NDArray) -> int:
    return int(np.ceil(max(MIN_EVENT_FRACTION * y.sum(), min(_MIN_SIGNIFICANT_COUNT, 0.8 * y.sum()))))


def _has_certain_tail(values: NDArray | None, y: NDArray) -> bool:
    """Whether all values beyond some point are in the rarer class, as money recovered after a default is."""
    if values is None:
        return False
    for signed in (values, -values):
        rare = np.sort(signed[(y == 1) & ~np.isnan(signed)])
        if len(rare) >= (needed := _compute_min_event_count(y)):
            tail = signed >= rare[-needed]
            if _is_certain_sign(tail.sum(), y[tail].sum(), y):
                return True
    return False


def _is_separating(y: NDArray, scores: NDArray, min_auc: float, either: bool = False) -> bool:
    if min(y.sum(), len(y) - y.sum()) < MIN_GROUP_SIZE:
        return False
    mean_rank = pd.Series(scores).rank().to_numpy()[y == 1].mean()
    area = (mean_rank - (y.sum() + 1) / 2) / (len(y) - y.sum())
    return (max(area, 1 - area) if either else area) >= min_auc


def _is_rank_correlated(y: NDArray, values: NDArray) -> bool:
    """Whether the values rise or fall with the amount. By rank, since one outlier can make any r near 1."""
    ranks = pd.DataFrame({"y": y, "x": values}).rank()
    return bool(ranks.corr().iloc[0, 1] ** 2 >= LEAKING_R2)


def _compute_r2(y: NDArray, predicted: NDArray) -> float:
    total = ((y - y.mean()) ** 2).sum()
    return 1 - ((y - predicted) ** 2).sum() / total if total else 0.0


def _find_combination_leaks(X: pd.DataFrame, y: NDArray, is_classification: bool) -> list[Leak]:
    """The fewest numeric columns whose weighted sum gives the target away."""
    numbers = {
        str(name): to_numbers(column) for name, column in X.items() if get_column_kind(column) != "category"
    }
    numbers = {name: values for name, values in numbers.items() if np.isnan(values).mean() < 0.5}
    if len(numbers) < 2:
        return []
    names, matrix = list(numbers), np.column_stack([*numbers.values(), y])
    # Outliers would decide the fit alone.
    low, high = np.nanquantile(matrix[:2000], [0.01, 0.99], axis=0)
    margin = np.where(high > low, 20 * (high - low), np.inf)
    matrix = matrix[~((matrix < low - margin) | (matrix > high + margin)).any(axis=1)]
    if len(matrix) < 2 * MIN_GROUP_SIZE:
        return []
    centred = np.nan_to_num(matrix - pd.DataFrame(matrix).mean().to_numpy())
    centred /= np.maximum(centred.std(axis=0), 1e-300)

    # Filling gaps blurs a small difference of large columns, so the rows without gaps are searched too.
    complete_rows = centred[~np.isnan(matrix).any(axis=1)]
    views = [centred, complete_rows] if 2 * MIN_GROUP_SIZE <= len(complete_rows) < len(centred) else [centred]
    max_term_count = min(_MAX_TERM_COUNT, len(matrix) // 10)
    for terms in (terms for view in views for terms in _generate_subsets(np.cov(view.T), max_term_count)):
        complete = ~np.isnan(matrix[:, terms]).any(axis=1)
        design = np.column_stack([centred[complete][:, terms], np.ones(complete.sum())])
        if len(design) >= 10 * len(terms) and _is_leaking_sum(
            design, matrix[complete, -1], is_classification
        ):
            suspected = [
                names[term] for term in _prune_terms(terms, design, matrix[complete, -1], is_classification)
            ]
            listed = ", ".join(f'"{name}"' for name in suspected[:-1]) + " and " * (len(suspected) > 1)
            return [
                ("leak_combination", suspected, f'Together, {listed}"{suspected[-1]}" give the target away.')
            ]
    return []


def _generate_subsets(gram: NDArray, max_term_count: int) -> Iterator[list[int]]:
    """Yield two subsets of columns that fit the last one: by forward selection, and from the full fit.

    The second finds a small difference of large columns, neither of which tells anything alone.
    """
    inverse = np.linalg.inv(gram[:-1, :-1] + 1e-9 * np.eye(len(gram) - 1))
    loss_without = (inverse @ gram[:-1, -1]) ** 2 / np.diag(inverse)
    residual_gram, chosen = gram.copy(), []
    for _ in range(max_term_count):
        variances = np.diag(residual_gram)[:-1]
        gains = np.where(variances > 1e-9, residual_gram[:-1, -1] ** 2 / np.maximum(variances, 1e-9), 0)
        if gains.max() < 1e-9:
            break
        chosen.append(best := int(gains.argmax()))
        residual_gram = (
            residual_gram - np.outer(residual_gram[best], residual_gram[best]) / residual_gram[best, best]
        )
    if chosen:
        yield sorted(chosen)
        yield sorted(np.argsort(-loss_without)[:max_term_count].tolist())


def _prune_terms(terms: list[int], design: NDArray, y: NDArray, is_classification: bool) -> list[int]:
    kept = list(range(len(terms) + 1))
    for index in range(len(terms)):
        without = [other for other in kept if other != index]
        if len(without) > 1 and _is_leaking_sum(design[:, without], y, is_classification):
            kept = without
    return [terms[index] for index in kept[:-1]]


def _is_leaking_sum(design: NDArray, y: NDArray, is_classification: bool) -> bool:
    if not is_classification:
        return _compute_r2(y, design @ np.linalg.lstsq(design, y, rcond=None)[0]) >= COMBINED_R2
    if y.sum() < 5 * design.shape[1]:  # so few cases can be split off by chance
        return False
    weights = np.zeros(design.shape[1])
    for _ in range(12):  # Newton's method for logistic regression
        risk = 0.5 + 0.5 * np.tanh(design @ weights / 2)
        curvature = (design.T * (risk * (1 - risk))) @ design + 1e-4 * np.eye(len(weights))
        weights += np.linalg.solve(curvature, design.T @ (y - risk) - 1e-4 * weights)
    return _is_separating(y, design @ weights, COMBINED_AUC)


def _find_event_leaks(events: EventLog, y: NDArray, customers: NDArray | None) -> list[Leak]:
    cases, codes = compute_event_presence(events)
    size = len(events.names)
    rows, rare = np.bincount(codes, minlength=size), np.bincount(codes, y[cases], size)
    is_reportable = (
        count_customers(codes, size, None if customers is None else customers[cases]) >= MIN_GROUP_SIZE
    )
    is_certain = _is_certain_sign(rows, rare, y) | _is_certain_sign(len(y) - rows, y.sum() - rare, y)
    area = 0.5 + np.abs(rare / y.sum() - (rows - rare) / (len(y) - y.sum())) / 2
    suspected = is_reportable & (is_certain | ((area >= LEAKING_AUC) & (y.sum() >= MIN_GROUP_SIZE)))
    names = [str(events.names[code]) for code in np.flatnonzero(suspected)]
    return [("leak_event", [name], f'The event "{name}" gives the target away.') for name in names]
