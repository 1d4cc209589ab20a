"""The strength of the link between a pattern and a class."""

from typing import Any

import numpy as np


def chi2(a: Any, b: Any, c: Any, d: Any) -> Any:
    """χ² of the 2×2 tables with rows (a, b) and (c, d); 0 where a row or column is empty.

    >>> float(chi2(10, 0, 0, 10))
    20.0
    """
    return chi2_of_floats(*(np.asarray(cell, np.float64) for cell in (a, b, c, d)))


def chi2_of_floats(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Arithmetic alone, so that the search can compile it."""
    margins = ((a + b) * (c + d)) * ((a + c) * (b + d))
    return (a + b + c + d) * (a * d - b * c) ** 2 / (margins + (margins == 0))
