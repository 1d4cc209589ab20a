"""The one typing of a frame's columns, by which Explore, the checks and the models all see them alike."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

SECONDS_A_DAY = 86_400

_DATES = ("datetime64", "datetime", "date")
_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "timedelta64", "empty")


def get_column_kind(column: pd.Series) -> str:
    """Whether the column holds a "number", a "date" or a "category"."""
    inferred = pd.api.types.infer_dtype(column, skipna=True)
    return "date" if inferred in _DATES else "number" if inferred in _NUMBERS else "category"


def to_numbers(column: pd.Series) -> NDArray:
    """Floats, with lengths of time in days, dates as days since 1970, and NaN for the missing or infinite."""
    if get_column_kind(column) == "date":
        column = pd.to_datetime(column, utc=True).dt.tz_localize(None) - pd.Timestamp(0).as_unit("s")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds() / SECONDS_A_DAY
    values = column.to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isinf(values), np.nan, values)
