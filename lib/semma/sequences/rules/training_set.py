"""The labelled cases that a rule classifier learns from: checked, sampled when many, and faded with age."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from semma.errors import InputError
from semma.sequences.class_labels import class_numbers, classes_of
from semma.sequences.event_log import EventLog
from semma.storage import State

MAX_CLASSES = 200
SAMPLE_CASES = 50_000
SAMPLE_EVENTS = 2_000_000
# Cases × classes: each class's search holds its own candidates.
SAMPLE_CELLS = 1_000_000

_FEWEST_SAMPLED = 5_000
_SHORTEST_HALF_LIFE = 500


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """`y` holds positions in `classes`. `half_life` is the default one, set by the first cases.

    Cases of weight zero are left out.
    """

    log: EventLog
    y: np.ndarray
    classes: np.ndarray
    half_life: float
    weights: np.ndarray

    @classmethod
    def first(cls, sequences: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> TrainingSet:
        log = EventLog.of(sequences)
        known = classes_of(log.align(y, "y") if classes is None else classes, MAX_CLASSES)
        log, numbers, weights = _weighted(log, class_numbers(log, y, known), sample_weight)
        return cls(log, numbers, known, max(len(log) / 2, _SHORTEST_HALF_LIFE), weights)

    def renewed(
        self, sequences: Any, y: Any, sample_weight: Any, half_life: float | None, random: Any
    ) -> TrainingSet:
        """With the new cases, and a random share of the old ones that halves with each `half_life` of new."""
        log = EventLog.of(sequences)
        log, numbers, weights = _weighted(log, class_numbers(log, y, self.classes), sample_weight)
        if (log.until is None) != (self.log.until is None):
            raise InputError(
                "Either the new sequences and the earlier ones both have an `until`, or neither. "
                f"The new ones have {'none' if log.until is None else 'one'}."
            )
        share = 0.5 ** (len(log) / (half_life or self.half_life))
        # Rounding up keeps every class in memory.
        rows = self._draw(np.maximum(np.ceil(np.bincount(self.y) * share), 1), random)
        numbers, weights = np.append(self.y[rows], numbers), np.append(self.weights[rows], weights)
        return replace(self, log=EventLog.concat([self.log[rows], log]), y=numbers, weights=weights)

    def sample(self, balanced: bool, random: Any) -> np.ndarray:
        """The rows to search on: all, or of very many a sample. A `balanced` one spares the rare classes."""
        sizes = np.bincount(self.y)
        affordable = SAMPLE_EVENTS * len(self.y) / max(len(self.log.codes), 1)
        room = np.clip(min(affordable, SAMPLE_CELLS / len(sizes)), _FEWEST_SAMPLED, SAMPLE_CASES)
        if len(self.y) <= room:
            return np.arange(len(self.y))
        if not balanced:
            return self._draw(np.ceil(sizes * room / len(self.y)), random)
        # The one cap on every class that fills the room.
        ascending = np.sort(sizes)
        cap = np.max((room - np.cumsum(ascending) + ascending) / np.arange(len(sizes), 0, -1))
        return self._draw(np.minimum(sizes, np.ceil(cap)), random)

    def to_state(self) -> State:
        return {**vars(self), "log": self.log.to_state(), "classes": self.classes.tolist()}

    @classmethod
    def from_state(cls, state: State) -> TrainingSet:
        log, y = EventLog.from_state(state["log"]), state["y"]
        weights = state.get("weights", np.ones(len(y)))
        return cls(log, y, np.array(state["classes"]), state["half_life"], weights)

    def _draw(self, counts: np.ndarray, random: Any) -> np.ndarray:
        drawn = [
            random.permutation(np.flatnonzero(self.y == label))[: int(count)]
            for label, count in enumerate(counts)
        ]
        return np.sort(np.concatenate(drawn))


def _weighted(log: EventLog, y: np.ndarray, sample_weight: Any) -> tuple[EventLog, np.ndarray, np.ndarray]:
    if sample_weight is None:
        return log, y, np.ones(len(y))
    weights = np.asarray(
        pd.to_numeric(np.ravel(log.align(sample_weight, "sample_weight")), errors="coerce"), float
    )
    if len(weights) != len(y) or not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise InputError(
            f"sample_weight needs a number of 0 or more for each of the {len(y):,} sequences, not all 0."
        )
    return log[weights > 0], y[weights > 0], weights[weights > 0]
