"""Patterns as inputs for any scikit-learn model."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from semma.sequences.matching import match
from semma.sequences.patterns import Pattern, as_patterns
from semma.storage import State


class PatternMatcher(TransformerMixin, BaseEstimator):
    """Turn sequences into a sparse matrix with a column of 0 and 1 for each pattern.

    Parameters
    ----------
    patterns : list of Pattern, optional
        With none, `fit` mines them: by χ² when it is given labels, otherwise by support.
    top : int
        The number of patterns to mine.
    min_support, max_length : optional
        As for `mine_patterns`.
    constraints : dict, optional
        Further arguments of `mine_patterns`, such as {"max_gap": "30d"}.

    Examples
    --------
    >>> PatternMatcher(top=3).fit_transform([["bill", "call", "pay"], ["bill", "pay"]]).shape
    (2, 3)
    """

    def __init__(
        self,
        patterns: Any = None,
        *,
        top: int | None = 200,
        min_support: float | None = None,
        max_length: int | None = 3,
        constraints: dict[str, Any] | None = None,
    ) -> None:
        self.patterns = patterns
        self.top = top
        self.min_support = min_support
        self.max_length = max_length
        self.constraints = constraints

    def fit(self, X: Any, y: Any = None) -> Self:
        patterns = self.patterns
        if patterns is None:
            from semma.sequences.mining.miner import mine_patterns

            settings = {"top": self.top, "max_length": self.max_length, **(self.constraints or {})}
            patterns = mine_patterns(X, self.min_support, y=y, **settings)
        self.patterns_ = as_patterns(patterns)
        return self

    def transform(self, X: Any) -> csr_array:
        check_is_fitted(self)
        return match(self.patterns_, X).astype(np.float32)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([str(pattern) for pattern in self.patterns_], dtype=object)

    def to_state(self) -> State:
        return {"patterns": [pattern.to_state() for pattern in self.patterns_]}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls([Pattern.from_state(pattern) for pattern in state["patterns"]]).fit(None)
