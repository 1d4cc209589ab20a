"""The cross-validation folds of a dataset's cases."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True, eq=False)
class CVSplit:
    """Each array has one value for each case.

    Attributes
    ----------
    fold
        The fold that validates the case, or -1.
    trains_from
        The first fold that may train on the case.
    refit_fold, refit_from
        The same two among all the cases whose outcome is known.
    """

    ARRAYS: ClassVar = ("fold", "trains_from", "refit_fold", "refit_from")

    fold: np.ndarray
    trains_from: np.ndarray
    refit_fold: np.ndarray
    refit_from: np.ndarray
    time_ordered: bool  # Whether each fold's validation cases follow its training cases.

    def __getitem__(self, rows: np.ndarray) -> CVSplit:
        arrays: dict[str, Any] = {name: getattr(self, name)[rows] for name in self.ARRAYS}
        return replace(self, **arrays)

    @staticmethod
    def concat(parts: list[CVSplit]) -> CVSplit:
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in CVSplit.ARRAYS
        }
        return replace(parts[0], **arrays)

    def copy_for_refit(self) -> CVSplit:
        time_ordered = bool(np.any(self.refit_from))
        return replace(self, fold=self.refit_fold, trains_from=self.refit_from, time_ordered=time_ordered)

    def list_folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the training and validation indices of each fold. Test cases are in neither."""
        pairs = [
            (np.flatnonzero((self.trains_from <= k) & (self.fold != k)), np.flatnonzero(self.fold == k))
            for k in np.unique(self.fold[self.fold >= 0])
        ]
        return [(training, validation) for training, validation in pairs if len(training)]
