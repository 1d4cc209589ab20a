"""The points scorecard as a member of the pool. It reads raw values, and may have rules among its lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from semma.ensemble.rows import Rows
from semma.points.scorecard import PointsScorecard
from semma.storage import State


@dataclass
class CardContext:
    """What a card knows of the training rows beside their inputs: whose they are, and which rules they meet.

    `rules` is empty, or has a frame for each fold and then one for the card that is kept.
    """

    customers: np.ndarray
    rules: Sequence[pd.DataFrame] = ()

    def rules_of(self, fold: int) -> pd.DataFrame | None:
        return self.rules[fold] if self.rules else None


@dataclass
class Points:
    """`rules` are those of the card's inputs that the pool's other members do not see."""

    card: PointsScorecard
    rules: list[str]

    @classmethod
    def fit(cls, settings: dict[str, Any], train: Rows, customers: np.ndarray) -> Self:
        """The columns of `train.source` that are no inputs are rules. Meeting one may only add risk."""
        preparation, frame = train.preparation, train.frame
        rules = frame.columns.difference(preparation.inputs_)
        card = PointsScorecard(**{name: value for name, value in settings.items() if name != "kind"})
        card.monotone = _among(frame, preparation.monotone) | dict.fromkeys(rules, "up")
        card.bands = _among(frame, preparation.bands)
        card.fit_codes(frame, train.target, train.weights, customers[train.positions])
        return cls(card, [name for name in card.inputs_ if name in rules])

    def predict(self, rows: Rows) -> np.ndarray:
        return self.card.decision_function(rows.frame)

    def to_state(self) -> State:
        return {"card": self.card.to_state(), "rules": self.rules}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(PointsScorecard.from_state(state["card"]), state["rules"])


def append_rules(frame: pd.DataFrame, rules: pd.DataFrame | None) -> pd.DataFrame:
    if rules is None or rules.empty:
        return frame
    return pd.concat([frame, rules.set_axis(frame.index)], axis="columns")


def _among(frame: pd.DataFrame, by_input: dict[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (by_input or {}).items() if name in frame}
