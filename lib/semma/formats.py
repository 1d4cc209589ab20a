"""Numbers as a reader wants to see them. The index uses these too, so pandas is not loaded."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

MISSING = "–"
_FRACTION_WORDS = {
    "share",
    "rate",
    "support",
    "confidence",
    "recall",
    "precision",
    "accuracy",
    "captured",
    "skill",
}
_MONEY_WORDS = {"money", "exposure", "cost", "debt", "recovery", "net", "due", "expected"}
_MAX_PLAIN_MAGNITUDE = 1e13


def percent(fraction: float) -> str:
    """
    >>> percent(0.314), percent(0.0412), percent(0.0004)
    ('31%', '4.1%', '0.04%')
    """
    if _is_missing(fraction):
        return MISSING
    size = abs(fraction)
    decimals = 0 if 0.1 <= size < 0.99 or size > 1 else 1 if size >= 0.001 else 2
    return f"{round(100 * fraction, decimals):z,g}%"


def number(value: float, typical: float | None = None) -> str:
    """About four significant digits of a `typical` value, so that a column's decimals line up.

    >>> number(12345.678), number(0.43219), number(2e15), number(3.0)
    ('12,346', '0.4322', '2e+15', '3')
    """
    if _is_missing(value):
        return MISSING
    if abs(value) >= _MAX_PLAIN_MAGNITUDE or (typical is None and 0 < abs(value) < 1e-4):
        return f"{value:.3g}"
    if typical is None and value == round(value):
        return f"{value:,.0f}"
    size = typical or abs(value) or 1
    return f"{value:z,.{min(max(3 - math.floor(math.log10(size)), 0), 4)}f}"


def money(amount: float) -> str:
    """
    >>> money(1234567.8), money(-0.2), money(1556.5)
    ('1,234,568', '0', '1,557')
    """
    return number((amount + 0.5) // 1)


def format_timestamp(value: Any) -> str:
    """A date, or a position in a log that has no dates."""
    return f"{value:%Y-%m-%d}" if isinstance(value, datetime) else number(value)


def column_format(column: pd.Series, name: object) -> Callable[[float], str]:
    """One format for a numeric column, or one for each value where their sizes differ widely.

    The column is of percentages if `name` speaks of a share.
    """
    sizes = column.dropna().astype(float).abs()
    sizes = sizes[(sizes > 0) & (sizes < _MAX_PLAIN_MAGNITUDE)]
    if is_share(name) and (sizes <= 10).all():
        return lambda fraction: MISSING if _is_missing(fraction) else f"{fraction:z.1%}"
    if not _MONEY_WORDS.isdisjoint(str(name).split()) and sizes.max() >= 100:
        return money
    if name in ("AUC", "Gini", "KS"):
        return lambda value: number(value, 1)
    if (sizes == sizes.round()).all() or sizes.max() > 1000 * max(sizes.min(), 0.1):
        return number
    typical = float(sizes.median())
    return lambda value: number(value, typical)


def is_share(name: object) -> bool:
    return not _FRACTION_WORDS.isdisjoint(str(name).split())


def _is_missing(value: object) -> bool:
    return str(value) in ("nan", "None", "<NA>", "NaT")
