"""A target that is a column: an amount, or two classes of which one is the event."""

import numpy as np
import pandas as pd

from semma.columns import to_numbers
from semma.data.spec import DatasetSpec
from semma.errors import InputError, did_you_mean
from semma.study.schema import Study

_EVENT_WORDS = {"true", "yes", "y", "t", "bad", "default", "defaulted", "debt", "unpaid", "late", "fraud"}

# Values beyond a gap are outliers only if they are few and alike, as typing errors and placeholders are.
_MAX_OUTLIER_VALUE_COUNT = 3
_MAX_OUTLIER_FRACTION = 0.01
_MIN_SAMPLE_SIZE = 20


def normalize_label(value: object) -> str:
    """Return one spelling for equivalent class values: `Yes` and ` YES`, `1` and `1.0`."""
    text = str(value).strip().casefold()
    try:
        return f"{float(text) + 0.0:.15g}"
    except ValueError:
        return text


def normalize_labels(column: pd.Series) -> pd.Series:
    """Return each row's class, missing where it has none."""
    codes, values = pd.factorize(column)
    keys = [
        key if (key := normalize_label(value)) not in ("", "nan", "inf", "-inf") else None for value in values
    ]
    return pd.Series(np.array([*keys, None], object)[codes], column.index, dtype=object)


def has_classes(column: pd.Series, study: Study) -> bool:
    if study.task or study.event_class is not None:
        return study.task != "amount"
    return not pd.api.types.is_numeric_dtype(column) or pd.Series(to_numbers(column)).nunique() <= 2


def choose_event(column: pd.Series, study: Study) -> list[str]:
    """Return the classes that the study names; else a word such as `yes`, or the rarer of two."""
    name, counts = f'The target "{study.target}"', normalize_labels(column).value_counts()
    if len(counts) < 2:
        description = f'only the value "{counts.index[0]}"' if len(counts) else "no values"
        raise InputError(
            f"{name} has {description}, so there is nothing to learn. Check `target` and `where`."
        )
    if study.event_class is not None:
        for value in study.event_class:
            if normalize_label(value) not in counts.index:
                hint = did_you_mean(value, counts.index[:1000]) or " Set `event_class` to one of its values."
                raise InputError(f'{name} never has the value "{value}".{hint}')
        return list(map(normalize_label, study.event_class))
    if len(counts) > 2:
        listed = f" ({', '.join(sorted(counts.index))})" if len(counts) <= 6 else ""
        raise InputError(
            f"{name} has {len(counts):,} classes{listed}, but a target is an amount or two classes. "
            "Name the classes to predict with `event_class`, or list non-answers under `missing`."
        )
    if set(counts.index) in ({"0", "1"}, {"-1", "1"}):
        return ["1"]
    words = list(_EVENT_WORDS.intersection(counts.index))
    return words if len(words) == 1 else [min(sorted(counts.index, reverse=True), key=counts.__getitem__)]


def encode_classes(column: pd.Series, events: list[str]) -> np.ndarray:
    keys = normalize_labels(column)
    return np.where(keys.isna(), np.nan, keys.isin(events))


def format_classes(column: pd.Series, events: list[str]) -> str:
    """Return the event's classes as the file most often spells them."""
    spellings = {normalize_label(value): value for value in column.value_counts().index[::-1]}
    spelled = (spellings.get(event) for event in events)
    return " or ".join(
        text.strip() if isinstance(text, str) else event for text, event in zip(spelled, events, strict=True)
    )


def find_outliers(magnitudes: np.ndarray, ratio: float) -> np.ndarray:
    """Return a mask of the few `magnitudes` that are over `ratio` times all the others."""
    others = magnitudes[magnitudes > 0]
    count, is_outlier = len(others), np.zeros(len(magnitudes), bool)
    for _ in range(_MAX_OUTLIER_VALUE_COUNT if count >= _MIN_SAMPLE_SIZE else 0):
        others = others[others < (maximum := others.max())]
        if count - len(others) > max(_MAX_OUTLIER_FRACTION * count, 2):
            break
        if maximum / ratio > others.max():
            is_outlier = magnitudes >= maximum
    return is_outlier


def check_target(y: np.ndarray, spec: DatasetSpec, study: Study) -> None:
    """Refuse a target that the criterion cannot judge, that never varies, or that settings do not fit."""
    task, criterion, outcome = spec.task, spec.criterion, spec.outcome
    if study.task not in (None, task):
        raise InputError(f"`task` is {study.task}, but the target ({outcome}) is not. Remove `task`.")
    accepted = ("log_loss", "brier") if task == "classes" else ("mse", "mae", "mape")
    if criterion not in accepted:
        kind, other = ("two classes", "amount") if task == "classes" else ("an amount", "classes")
        raise InputError(
            f"The criterion {criterion} does not fit the target ({outcome}), which is {kind}. "
            f"Use {' or '.join(accepted)}, or for a column set `task: {other}`."
        )
    if criterion == "mape" and (zeros := np.count_nonzero(y == 0)):
        raise InputError(
            f"The criterion mape divides by the target ({outcome}), which is zero in {zeros:,} of {len(y):,} "
            "cases. Use `criterion: mae`."
        )
    if np.ptp(y) == 0:
        raise InputError(
            f"The target ({outcome}) is {y[0]:g} in all {len(y):,} cases, so there is nothing to learn. "
            "Check `target`, `observe` and `where`."
        )
    if task == "amount" and study.event_class is not None:
        raise InputError("`event_class` is for a target of two classes, and `task` is amount. Remove one.")
    if task == "amount" and study.sample and study.sample.event_share:
        raise InputError("`sample.event_share` is for a target of two classes. Remove it.")
    if task == "amount" and study.actions:
        raise InputError(f"`actions` need a risk, but the target ({outcome}) is an amount. Remove them.")
    if task == "classes" and study.limits and not study.limits.of:
        raise InputError("`limits` needs an amount: the target, or a history's column named by `limits.of`.")
