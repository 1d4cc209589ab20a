"""Mined patterns, held as a tree of integers. Names, text and frames are made on demand."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from semma.sequences.contingency import chi2
from semma.sequences.event_log import Event
from semma.sequences.patterns import ARROW, Pattern, absence_text, element_text, limits_text
from semma.sequences.times import Limit

_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Patterns:
    """What `mine_patterns` found. `[i]` gives a `Pattern`; positions, a slice or a mask give `Patterns`.

    `class_support` is patterns × `classes`; without labels there is one class.
    """

    class_support: np.ndarray
    classes: np.ndarray
    class_sizes: np.ndarray
    limits: dict[str, Limit]
    # Each pattern is a node of a tree of tokens: token i is `elements[i]`, and the later ones their absences.
    nodes: np.ndarray
    parents: np.ndarray
    tokens: np.ndarray
    elements: list[tuple[Event, ...]]

    @property
    def support(self) -> np.ndarray:
        """The number of sequences that hold each pattern."""
        return self.class_support.sum(axis=1, dtype=np.int64)

    @property
    def chi2(self) -> np.ndarray:
        """Each pattern's highest χ² for one class against the rest; 0 without labels."""
        inside = self.class_support
        outside = self.support[:, None] - inside
        rest = self.class_sizes.sum() - self.class_sizes
        return chi2(inside, self.class_sizes - inside, outside, rest - outside).max(axis=1)

    @property
    def lengths(self) -> np.ndarray:
        """The number of events that must occur in each pattern."""
        sizes = [len(element) for element in self.elements]
        return self._along_paths(np.array(sizes + [0] * len(sizes), np.int32), 0)

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, int | np.integer):
            return replace(self, nodes=self.nodes[key], class_support=self.class_support[key])
        elements: list[tuple[Event, ...]] = []
        absences: list[tuple[Event, ...]] = []
        node, absent = self.nodes[key], ()
        while node >= 0:
            is_absence, symbol = divmod(int(self.tokens[node]), len(self.elements))
            if not is_absence:
                elements.append(self.elements[symbol])
                absences.append(absent)
            node, absent = self.parents[node], self.elements[symbol] if is_absence else ()  # type: ignore[assignment]
        return Pattern(tuple(elements[::-1]), tuple(absences[::-1]), **self.limits)

    def __iter__(self) -> Iterator[Pattern]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        first = self[:_SHOWN]
        lines = [f"{support:>9,}  {pattern}" for support, pattern in zip(first.support, first, strict=True)]
        heading = f"{len(self):,} patterns in {self.class_sizes.sum():,} sequences"
        return "\n".join([heading, *lines, *["      ..."] * (len(self) > _SHOWN)])

    def to_frame(self) -> pd.DataFrame:
        """A row for each pattern, in order: pattern, length, support (a count) and share.

        With labels there follow "in <class>", the support within each class, and chi2.
        """
        frame = pd.DataFrame({"pattern": self._texts(), "length": self.lengths, "support": self.support})
        frame["share"] = frame["support"] / self.class_sizes.sum()
        if len(self.classes) > 1:
            frame[[f"in {label}" for label in self.classes]] = self.class_support
            frame["chi2"] = self.chi2
        return frame

    def _texts(self) -> np.ndarray:
        """Each pattern as `Pattern` prints it, without the cost of making one."""
        words = [*map(element_text, self.elements), *map(absence_text, self.elements)]
        texts = self._along_paths(np.array(words, object), ARROW)
        if not self.limits:
            return texts
        absence = np.arange(len(words)) >= len(self.elements)
        several = self._along_paths((~absence).astype(np.int32), 0) > 1
        closed = absence[self.tokens[self.nodes]]
        endings = [[limits_text(self.limits, bool(a), bool(b)) for b in (0, 1)] for a in (0, 1)]
        return texts + np.array(endings, object)[several.astype(int), closed.astype(int)]

    def _along_paths(self, values: np.ndarray, separator: Any) -> np.ndarray:
        """For each pattern, the sum of its tokens' `values` with `separator` between."""
        pending = np.zeros(len(self.parents) + 1, bool)
        reached = self.nodes
        while len(reached):
            pending[reached] = True
            reached = self.parents[reached]
            reached = reached[(reached >= 0) & ~pending[reached]]
        pending[-1] = False
        sums, later = np.empty(len(self.parents), values.dtype), separator + values
        waiting = np.flatnonzero(pending)
        while len(waiting):
            blocked = pending[self.parents[waiting]]
            ready, waiting = waiting[~blocked], waiting[blocked]
            first, rest = ready[self.parents[ready] < 0], ready[self.parents[ready] >= 0]
            sums[first] = values[self.tokens[first]]
            sums[rest] = sums[self.parents[rest]] + later[self.tokens[rest]]
            pending[ready] = False
        return sums[self.nodes]
