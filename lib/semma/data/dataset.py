"""Cases: customers as of a date, with what was known by then and what happened afterwards."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from semma.data.cv_split import CVSplit
from semma.data.partition import NEVER
from semma.data.spec import DatasetSpec
from semma.data.sql.expressions import require_column
from semma.data.summary import DatasetSummary

if TYPE_CHECKING:
    from semma.sequences.event_log import EventLog

# The attributes that have a row for each case.
ARRAYS = (
    "y",
    "sample_weight",
    "role",
    "baseline",
    "groups",
    "full_look_back",
    "latest",
    "actual",
    "position",
)
SERIES = ("ids", "as_of", "outcome_time")
FRAMES = ("frame", "earlier", "invoices")
_CONTAINERS = ("events", "cv")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """One row for each case. Every array, series and frame is aligned with the rows, and indexed from 0.

    An attribute is None where it does not apply. Indexing by a mask, indices or a slice selects cases.

    Attributes
    ----------
    recipe
        How the cases are built. Scoring builds its own in the same way.
    ids
        The customer, as text. The series is named as the id column, or `row`.
    frame
        Every column known at the case's date, ignored ones too. `inputs` has those that models may see.
    as_of
        The observation date.
    y
        The amount, or 1.0 for the event and 0.0 otherwise. None when scoring.
    sample_weight
        How much each case counts in fitting and in every metric. None if all count alike.
    events
        The events within the look-back.
    role
        "train" or "test".
    baseline
        For a `next` target, the last known amount, or 0.
    outcome_time
        When the event or condition first occurred; missing where it did not.
    groups
        Integer labels of dependent rows (a customer, group or block of time), for intervals.
    full_look_back
        False on early dates, whose cases see less of the past than any later case will.
    latest, earlier
        For `limits.of`: the latest period's amount, and the history's inputs one period before.
    invoices
        Where each invoice is a case: its key, due, open_amount, and the days that it is `allowed` before it
        is late and has `waited` by the day of the list.
    actual
        When scoring, the amount target where the table has it.
    position
        Sorting by it gives the order of the source's rows.
    between
        The cases whose outcome is known, but that are neither for training nor for the test.
    reference_lists
        Samples of the lists of some past dates, for drift.
    as_built
        A copy from before a notebook could edit the cases in place. It is not stored.
    prior_shift, refit_shift
        The logit to add to probabilities learned from oversampled `train` and `mature` cases.
    """

    recipe: DatasetSpec
    ids: pd.Series
    frame: pd.DataFrame
    as_of: pd.Series | None = None
    y: np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    events: EventLog | None = None
    role: np.ndarray | None = None
    baseline: np.ndarray | None = None
    outcome_time: pd.Series | None = None
    groups: np.ndarray | None = None
    full_look_back: np.ndarray | None = None
    latest: np.ndarray | None = None
    earlier: pd.DataFrame | None = None
    invoices: pd.DataFrame | None = None
    actual: np.ndarray | None = None
    position: np.ndarray | None = None
    cv: CVSplit | None = None

    between: Dataset | None = None
    reference_lists: Dataset | None = None
    as_built: Dataset | None = None
    prior_shift: float = 0.0
    refit_shift: float = 0.0
    summary: DatasetSummary = field(default_factory=DatasetSummary)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<{len(self):,} cases with {len(self.recipe.inputs)} inputs, for {self.recipe.outcome}>"

    def __getitem__(self, rows: Any) -> Dataset:
        rows = np.arange(len(self))[rows]
        selected = {name: value[rows] for name, value in self.get_parts(*ARRAYS, *_CONTAINERS).items()}
        for name, value in self.get_parts(*SERIES, *FRAMES).items():
            selected[name] = value.iloc[rows].reset_index(drop=True)
        return replace(self, **selected)

    @property
    def inputs(self) -> pd.DataFrame:
        return self.frame[self.recipe.inputs]

    @property
    def train(self) -> Dataset:
        return self[self.role == "train"]

    @property
    def test(self) -> Dataset:
        return self[self.role == "test"]

    @property
    def mature(self) -> Dataset:
        """Every case whose outcome is known, as training cases with folds of their own."""
        parts = [self.train, *([self.between] if self.between else []), self.test]
        joined = Dataset.concat(parts)
        assert joined.cv is not None
        mature = replace(joined, cv=joined.cv.copy_for_refit())[joined.cv.refit_from != NEVER]
        return replace(mature, role=np.full(len(mature), "train"), prior_shift=self.refit_shift, between=None)

    @property
    def time_ordered(self) -> bool:
        """Whether each fold's validation cases follow its training cases."""
        return bool(self.cv and self.cv.time_ordered)

    @property
    def period(self) -> tuple[Any, Any] | None:
        """The first and last observation dates."""
        return None if self.as_of is None else (self.as_of.min(), self.as_of.max())

    @property
    def previous(self) -> np.ndarray | None:
        """For `limits.of`: the amount of the period before the latest, NaN with none."""
        return None if self.earlier is None else self.earlier[f"{self.recipe.limit_of}_last"].to_numpy()

    @property
    def usual(self) -> np.ndarray | None:
        """For `limits.of`: the customer's mean amount before the latest period, NaN with none."""
        return None if self.earlier is None else self.earlier[f"{self.recipe.limit_of}_mean"].to_numpy()

    @staticmethod
    def concat(parts: list[Dataset]) -> Dataset:
        """Return the cases of one spec, one part after another."""
        first = parts[0]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in first.get_parts(*ARRAYS)
        }
        for name in first.get_parts(*SERIES, *FRAMES):
            joined[name] = pd.concat([getattr(part, name) for part in parts], ignore_index=True)
        for name, container in first.get_parts(*_CONTAINERS).items():
            joined[name] = container.concat([getattr(part, name) for part in parts])
        return replace(first, **joined)

    def multiply_weights(self, factors: np.ndarray | None) -> Dataset:
        """Return the cases with their `sample_weight` multiplied by `factors`. None changes nothing."""
        if factors is None:
            return self
        return replace(
            self, sample_weight=factors if self.sample_weight is None else self.sample_weight * factors
        )

    def folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the training and validation indices of each fold. Test cases are in neither."""
        if self.cv is None:
            raise ValueError("These cases were built for scoring, and have no folds.")
        return self.cv.list_folds()

    def select_columns(self, names: list[str], setting: str) -> pd.DataFrame:
        """Return the columns of `frame` that a `setting` such as "segments" names, in any spelling."""
        columns = (require_column(name, self.frame, f"`{setting}`") for name in names)
        return self.frame[list(dict.fromkeys(columns))]

    def to_frame(self) -> pd.DataFrame:
        """Return a new frame of the id, `as_of`, `role`, `target` and the inputs.

        Where invoices are the cases, their key follows the id. Weighted cases also have `weight`. An input
        that has one of these names gets the suffix " (input)".
        """
        columns: dict[str, Any] = {self.recipe.id_name: self.ids}
        if self.invoices is not None and self.recipe.invoices:
            columns[self.recipe.ledgers[self.recipe.invoices].key or "key"] = self.invoices["key"]
        columns |= {
            "as_of": pd.NaT if self.as_of is None else self.as_of,
            "role": self.role,
            "target": self.y,
        }
        if self.sample_weight is not None:
            columns["weight"] = self.sample_weight
        return pd.DataFrame(columns).join(self.inputs, suffixes=("", " (input)"))

    def get_parts(self, *names: str) -> dict[str, Any]:
        """Return those of the attributes `names` that are not None."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}
