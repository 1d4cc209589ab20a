"""What the Modify stage decided about the inputs, kept as data so that scoring and the export repeat it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from semma.data.dataset import Dataset
from semma.data.sql.expressions import evaluate, list_names, require_column
from semma.ensemble.preparation import Preparation
from semma.errors import InputError
from semma.storage import State

_HOW_TO_EDIT = (
    "Scoring cannot repeat a change made with pandas. In the Modify stage, use inputs.drop, inputs.derive, "
    "inputs.transform, inputs.impute or inputs.band. To leave out cases, use `where` in the study."
)


@dataclass
class Inputs:
    """The inputs that the models get. Each method changes them for training, scoring and the export alike.

    Attributes
    ----------
    names : list of str
        The inputs in use.
    derived : list of (str, str)
        Names and expressions, in order. Each sees the earlier ones, and may replace a column.
    frame : DataFrame
        In the Modify stage, the training cases' inputs as they now stand. It is for reading only.

    Examples
    --------
    >>> inputs = Inputs.from_dataset(run.train)
    >>> inputs.derive("peak_to_plan", "bill_max / plan_price")
    >>> inputs.drop("region")
    >>> inputs.list_changes(run.train)["change"].tolist()
    ['= bill_max / plan_price', 'dropped']
    """

    names: list[str]
    derived: list[tuple[str, str]] = field(default_factory=list)
    bands: dict[str, list[Any]] = field(default_factory=dict)
    monotone: dict[str, str] = field(default_factory=dict)
    untransformed: list[str] = field(default_factory=list)
    frame: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False, compare=False)
    _dropped: set[str] = field(default_factory=set, repr=False, compare=False)  # A cell may be run twice.
    # Called before each change, once the Modify stage has stored these inputs.
    on_change: Callable[[], None] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_dataset(cls, train: Dataset) -> Self:
        """Start from all the inputs that the Sample stage built."""
        return cls(list(train.recipe.inputs), frame=train.inputs)

    def drop(self, *names: str) -> None:
        """Keep these inputs from the models."""
        for name in [self._begin_change(name, "drop") for name in names if name not in self._dropped]:
            self._dropped.add(name)
            self.names = [other for other in self.names if other != name]
            self.frame = self.frame.drop(columns=name, errors="ignore")
            self.bands.pop(name, None)

    def derive(self, name: str, expression: str) -> None:
        """Add an input, such as `derive("usage", "bill_last / credit_limit")`."""
        if (name, expression) not in self.derived:  # A cell may be run twice.
            if name in self.frame:
                raise InputError(f'There is already an input "{name}". To change it, use `transform`.')
            if self.on_change:
                self.on_change()
            self._assign(name, expression)

    def transform(self, name: str, expression: str) -> None:
        """Replace an input, and the automatic logarithm with it: `transform("income", "sqrt(income)")`."""
        name = self._begin_change(name, "transform")
        if (name, expression) not in self.derived:
            self._assign(name, expression)
            self.untransformed.append(name)

    def impute(self, name: str, value: float | str) -> None:
        """Fill an input's gaps with `value` for all models, trees too. A number also takes "mean"."""
        name = self._begin_change(name, "impute")
        if value == "mean" and pd.api.types.is_numeric_dtype(self.frame[name]):
            value = float(self.frame[name].mean())
        self._assign(name, f"fill(`{name}`, {np.asarray(value).item()!r})")

    def band(self, name: str, bands: list[Any]) -> None:
        """Cut a number at rising edges, `[25, 40, 60]`, or merge a category's levels, `[["a", "b"]]`."""
        self.bands[self._begin_change(name, "band")] = np.asarray(bands, dtype=object).tolist()

    def preparation(self) -> Preparation:
        """What is then done to each input, not yet fitted."""
        return Preparation(self.bands, self.monotone, sorted(set(self.untransformed) & set(self.names)))

    def list_changes(self, train: Dataset) -> pd.DataFrame:
        """Return each input and its change, against the inputs of `train`."""
        steps = [(name, f"= {expression}") for name, expression in self.derived]
        steps += [(name, f"banded: {bands}") for name, bands in self.bands.items()]
        every = dict.fromkeys([*train.recipe.inputs, *dict(self.derived)])
        steps += [(name, "dropped") for name in every if name not in self.names]
        return pd.DataFrame(steps, columns=["input", "change"])

    def apply(self, cases: Dataset) -> pd.DataFrame:
        """Return the table that the models get for `cases`."""
        return self.computed_from(cases.inputs)

    def computed_from(self, built: pd.DataFrame) -> pd.DataFrame:
        for name, expression in self.derived:
            built = built.assign(**{name: evaluate(expression, built, f'The input "{name}" =')})
        return built[self.names]

    def sources(self, built: list[str]) -> list[str]:
        """Those of the `built` inputs that reach the models, as they are or through an expression."""
        known, needed = dict.fromkeys(built) | dict(self.derived), set(self.names)
        for name, expression in reversed(self.derived):
            if name in needed:
                needed |= {require_column(used, known, name) for used in list_names(expression, known)}
        return [name for name in built if name in needed]

    def require_repeatable(self, train: Dataset) -> None:
        """Refuse a `frame` that scoring would not arrive at."""
        if not self.frame.equals(self.apply(train)):
            raise InputError(f"The table of inputs was changed directly. {_HOW_TO_EDIT}")

    def to_state(self) -> State:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("frame", "on_change", "_dropped")
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        self = cls(**state)
        self.derived = [(name, expression) for name, expression in self.derived]
        return self

    def _begin_change(self, name: str, method: str) -> str:
        if self.on_change:
            self.on_change()
        return require_column(name, self.names, f"`{method}`")

    def _assign(self, name: str, expression: str) -> None:
        # Only inputs may be used: any other column of a case was kept from the models for a reason.
        values = evaluate(expression, self.frame, f'The input "{name}" =')
        self.frame = self.frame.assign(**{name: values})
        self.names = list(dict.fromkeys([*self.names, name]))
        self.derived.append((name, expression))
        self._dropped.discard(name)


def require_unchanged(used: Dataset, saved: Dataset) -> None:
    """Refuse cases that were edited after the Sample stage."""
    same_targets = np.array_equal(np.asarray(used.y), np.asarray(saved.y), equal_nan=True)
    if not (same_targets and used.frame.equals(saved.frame) and used.recipe.inputs == saved.recipe.inputs):
        raise InputError(f"The cases were changed in this notebook. {_HOW_TO_EDIT}")
