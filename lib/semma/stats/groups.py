"""Integer codes for groups of dependent rows: customers, or blocks of time."""

from typing import Any, overload

import pandas as pd
from numpy.typing import ArrayLike, NDArray


@overload
def encode_groups(groups: None) -> None: ...
@overload
def encode_groups(groups: ArrayLike) -> NDArray: ...
def encode_groups(groups: Any) -> NDArray | None:
    """Return a code from 0 for each label in `groups`, in order of first appearance; None for None.

    Missing labels form one group.

    >>> encode_groups(["b", "a", None, "b", None]).tolist()
    [0, 1, 2, 0, 2]
    """
    return None if groups is None else pd.factorize(pd.Series(groups), use_na_sentinel=False)[0]
