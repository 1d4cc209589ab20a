"""Outcomes, predictions and weights on one index, which every metric takes as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.ensemble.losses import CLASS_CRITERIA
from semma.errors import InputError
from semma.stats.groups import encode_groups

MODEL = "model"

_ROW_ATTRIBUTES = ("y", "predictions", "sample_weight", "groups", "ids", "dates", "exposure", "segments")


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationSet:
    """One row for each case. Indexing by a mask, indices or a slice selects from every attribute at once.

    Attributes
    ----------
    y
        The amount, or 1.0 for the event and 0.0 otherwise.
    predictions
        A column for each model.
    champion
        The column of `predictions` that single-model metrics evaluate.
    criterion
        The loss, such as "log_loss" or "mse".
    sample_weight
        The number of cases that each row represents. All ones if the rows are unweighted.
    groups
        Labels of dependent rows (a customer, or a block of time), for intervals.
    ids
        The customer, for the minimum size of a reported group.
    dates
        The observation date.
    exposure
        The money at stake. With it, lists are ordered by risk × exposure.
    segments
        The columns by which metrics are broken down.
    """

    y: NDArray
    predictions: pd.DataFrame
    champion: str
    criterion: str
    sample_weight: NDArray
    groups: NDArray | None = None
    ids: NDArray | None = None
    dates: NDArray | None = None
    exposure: NDArray | None = None
    segments: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        for name in _ROW_ATTRIBUTES:
            if (values := getattr(self, name)) is not None and len(values) != len(self.y):
                raise InputError(f"`{name}` has {len(values):,} rows, but `y` has {len(self.y):,}.")
        if not (np.isfinite(self.sample_weight) & (self.sample_weight > 0)).all():
            raise InputError("`sample_weight` must hold only finite numbers above 0.")

    @classmethod
    def from_arrays(
        cls,
        y: ArrayLike,
        predictions: pd.DataFrame | ArrayLike,
        criterion: str = "mse",
        *,
        champion: str | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        dates: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        segments: pd.DataFrame | None = None,
    ) -> Self:
        """Pair the arguments by position. `champion` defaults to the first column of `predictions`.

        Raise InputError if their lengths differ, or if two have the same index labels in different orders.
        """
        arguments = (y, predictions, sample_weight, groups, ids, dates, exposure, segments)
        _require_one_row_order(dict(zip(_ROW_ATTRIBUTES, arguments, strict=True)))
        if not isinstance(predictions, pd.DataFrame):
            predictions = pd.DataFrame({MODEL: np.asarray(predictions, dtype=float)})
        target = np.asarray(y, dtype=float)
        return cls(
            target,
            predictions.reset_index(drop=True),
            predictions.columns[0] if champion is None else champion,
            criterion,
            np.ones(len(target)) if sample_weight is None else np.asarray(sample_weight, dtype=float),
            encode_groups(groups),
            encode_groups(ids),
            None if dates is None else np.asarray(dates),
            None if exposure is None else np.asarray(exposure, dtype=float),
            None if segments is None else segments.reset_index(drop=True),
        )

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"<EvaluationSet of {len(self):,} cases and {self.predictions.shape[1]} models>"

    def __getitem__(self, rows: Any) -> Self:
        indices = np.arange(len(self))[rows]
        selected: dict[str, Any] = {}
        for name in _ROW_ATTRIBUTES:
            if isinstance(values := getattr(self, name), pd.DataFrame):
                selected[name] = values.iloc[indices].reset_index(drop=True)
            elif values is not None:
                # Group codes stay consecutive, so that their maximum gives the number of groups.
                selected[name] = (
                    encode_groups(values[indices]) if name in ("groups", "ids") else values[indices]
                )
        return replace(self, **selected)

    @property
    def predicted(self) -> NDArray:
        """The champion's predictions."""
        return self.predictions[self.champion].to_numpy(dtype=float)

    @property
    def is_classification(self) -> bool:
        return self.criterion in CLASS_CRITERIA

    def compute_mean(self, values: ArrayLike) -> float:
        """Return the weighted mean of one value for each row."""
        return np.average(np.asarray(values, dtype=float), weights=self.sample_weight)

    def select_models(self, names: Sequence[str]) -> Self:
        """Return a copy with only the columns `names` of `predictions`. The first is its champion."""
        return replace(self, predictions=self.predictions[list(dict.fromkeys(names))], champion=names[0])

    def copy_with_model(self, name: str, predicted: ArrayLike) -> Self:
        """Return a copy with a further column of `predictions`: one number, or one for each row."""
        return replace(self, predictions=self.predictions.assign(**{name: np.asarray(predicted, float)}))

    def drop_incomplete_rows(self) -> Self:
        """Return the rows that have `y` and every model's prediction."""
        is_complete = self.predictions.notna().all(axis=1).to_numpy() & ~np.isnan(self.y)
        return self if is_complete.all() else self[is_complete]


def _require_one_row_order(arguments: dict[str, Any]) -> None:
    indexes = {
        name: each.index for name, each in arguments.items() if isinstance(each, pd.Series | pd.DataFrame)
    }
    first_name = next(iter(indexes), "")
    for name, index in indexes.items():
        first = indexes[first_name]
        if not index.equals(first) and len(index) == len(first) and index.isin(first).all():
            raise InputError(
                f"`{first_name}` and `{name}` have the same index labels in different orders. "
                "Reindex one by the other, or pass arrays to pair them by position."
            )
