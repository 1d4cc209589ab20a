"""The class of each sequence, checked and numbered."""

from typing import Any

import numpy as np
import pandas as pd

from semma.errors import InputError
from semma.sequences.event_log import EventLog


def classes_of(y: Any, most: int) -> np.ndarray:
    """The sorted classes of `y`: from two to `most`."""
    try:
        classes = np.array(sorted(pd.unique(_labels(y)).tolist()))
    except TypeError:
        raise InputError("y mixes text and numbers. Give all classes as one or the other.") from None
    if len(classes) < 2:
        raise InputError(f"y needs two classes or more, but holds only {classes.tolist()}.")
    if len(classes) > most or (classes.dtype.kind == "f" and len(classes) > 2 and (classes % 1).any()):
        raise InputError(
            f"y has {len(classes):,} different values, which looks like an amount. "
            f"Give at most {most:,} classes, such as y > y.quantile(0.8)."
        )
    return classes


def class_numbers(log: EventLog, y: Any, classes: np.ndarray) -> np.ndarray:
    """For each sequence, its label's position in `classes`."""
    labels = _labels(log.align(y, "y"))
    if len(labels) != len(log) or not len(log):
        raise InputError(
            f"There are {len(log):,} sequences and {len(labels):,} labels. Give one label for each."
        )
    codes, found = pd.factorize(labels)
    positions = {label: position for position, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in positions]:
        raise InputError(f"y holds the class {unknown[0]!r}, but the model's classes are {classes.tolist()}.")
    return np.array([positions[label] for label in found.tolist()])[codes]


def _labels(y: Any) -> np.ndarray:
    labels = np.asarray(y)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1:
        raise InputError(f"y must hold one label for each sequence, but has the shape {labels.shape}.")
    if missing := pd.isna(labels).sum():
        raise InputError(f"y is missing for {missing:,} sequences. Leave those out.")
    return labels
