"""Converts a feature's column to numbers, dates or category codes, as a fitted estimator expects it."""

import numpy as np
import pandas as pd
from pandas.api import types

from semma.errors import InputError


def convert_to_numbers(column: pd.Series) -> np.ndarray:
    """Return `column` as floats, with NaN for what is missing or infinite."""
    if types.is_timedelta64_dtype(column):
        column = column / pd.Timedelta(days=1)
    try:
        values = column.to_numpy(dtype=float, na_value=np.nan)
    except TypeError, ValueError:
        raise _build_type_error(column, "numbers") from None
    return np.where(np.isfinite(values), values.clip(-1e150, 1e150), np.nan)


def convert_to_dates(column: pd.Series) -> pd.Series:
    try:
        if types.is_numeric_dtype(column) and column.notna().any():
            raise TypeError
        return pd.to_datetime(column, utc=True, format="ISO8601").dt.tz_localize(None)
    except TypeError, ValueError:
        raise _build_type_error(column, "dates") from None


def factorize_levels(column: pd.Series) -> tuple[np.ndarray, list[str | None]]:
    """Return codes, and the levels as text followed by None. The levels 1, 1.0 and "1" get the same text."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise TypeError(
            f'In the column "{column.name}", each argument must be a string, a number or a date.'
        ) from None
    names = [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in values.tolist()]
    return np.where(codes < 0, len(names), codes), [*names, None]


def _build_type_error(column: pd.Series, expected: str) -> InputError:
    return InputError(
        f'The column "{column.name}" held {expected} in training, but now holds other values. '
        f"Convert it to {expected}, leaving unknown values empty."
    )
