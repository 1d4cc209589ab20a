"""Validates the arguments that the ensembles and the points scorecard have in common."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from semma.errors import InputError, did_you_mean
from semma.stats.column_values import factorize_levels
from semma.stats.groups import encode_groups


def check_target(y: Any, row_count: int) -> np.ndarray:
    values = column_or_1d(y, warn=True)
    if len(values) != row_count:
        raise InputError(f"There are {row_count:,} rows of inputs but {len(values):,} targets.")
    if row_count < 2:
        raise InputError(f"Nothing can be learned from n_samples={row_count}. Give more rows.")
    if pd.isna(values).any() or (values.dtype.kind == "f" and np.isinf(values).any()):
        raise InputError("The target has missing or infinite values. Leave those rows out.")
    return values


def encode_binary_target(y: Any, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes in sorted order, and 1.0 for each row of the later one."""
    values = check_target(y, row_count)
    check_classification_targets(values)
    classes, codes = np.unique(values, return_inverse=True)
    if len(classes) == 1:
        raise InputError("The target has only one class. There must be rows with and without the event.")
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. The target has {len(classes)} classes: "
            "merge them into two."
        )
    return classes, codes.astype(float)


def check_weights(sample_weight: ArrayLike | None, row_count: int) -> np.ndarray:
    """Return a weight for each row, with a mean of one."""
    weights = np.ones(row_count) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    if weights.shape != (row_count,) or not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError(
            f"`sample_weight` must be a positive number for each of the {row_count:,} rows. "
            "Leave out any row or class whose weight is zero."
        )
    return weights / weights.mean()


def check_groups(row_count: int, groups: Any) -> np.ndarray:
    """Return a code for each row's group. Without `groups`, each row is its own."""
    if groups is None:
        return np.arange(row_count)
    if len(groups) != row_count:
        raise InputError(f"There are {row_count:,} rows but {len(groups):,} labels of groups or customers.")
    return encode_groups(np.asarray(groups))


def convert_to_frame(X: Any) -> pd.DataFrame:
    """Return `X` as a frame whose columns have distinct names, as text."""
    if not isinstance(X, pd.DataFrame):
        array = check_array(
            np.array(X, dtype=object) if isinstance(X, list) else X, dtype=None, ensure_all_finite=False
        )
        return pd.DataFrame(array, columns=[f"x{index}" for index in range(array.shape[1])], copy=False)
    names = pd.Index([str(name) for name in X.columns])
    if names.has_duplicates:
        raise InputError(f'Two columns are named "{names[names.duplicated()][0]}". Rename or drop one.')
    return X if names.equals(X.columns) else X.set_axis(names, axis="columns")


def check_names(settings: dict[str, Any], frame: pd.DataFrame) -> None:
    for setting, names in settings.items():
        for name in names or ():
            if name not in frame:
                raise InputError(f'`{setting}` names "{name}", which is no input.{did_you_mean(name, frame)}')


def check_sign(monotone: Any, name: str, kind: str) -> int:
    if name not in (monotone or {}):
        return 0
    if monotone[name] not in ("up", "down"):
        raise InputError(f'`monotone` of "{name}" must be up or down, not {monotone[name]!r}.')
    if kind == "category":
        raise InputError(
            f'`monotone` names "{name}", a category, which has no order. Derive a number from it.'
        )
    return 1 if monotone[name] == "up" else -1


def check_edges(name: str, bands: Any) -> list[float]:
    try:
        edges = np.array(bands, dtype=float)
    except TypeError, ValueError:
        edges = np.empty(0)
    if edges.ndim != 1 or not edges.size or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any():
        raise InputError(
            f'The bands of "{name}" must be rising numbers, such as [25, 40, 60], not {bands!r}.'
        )
    return edges.tolist()


def check_merges(name: str, bands: Any, column: pd.Series) -> list[list[str]]:
    if not all(isinstance(band, list | tuple) for band in bands):
        raise InputError(f'"{name}" is a category, so its bands are lists of levels, such as [["a", "b"]].')
    merged = [list(map(str, band)) for band in bands]
    unused_levels = set(factorize_levels(column)[1]) - {None} if merged else set()
    for level in (level for band in merged for level in band):
        if level not in unused_levels:
            raise InputError(f'"{name}" has no level "{level}" to put in a band, or it is in two of them.')
        unused_levels.remove(level)
    return merged
