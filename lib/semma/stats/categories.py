"""The encoder of a categorical feature, which learns only the levels that enough customers have."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from semma.stats.column_values import factorize_levels
from semma.stats.privacy import MIN_GROUP_SIZE

MAX_LEVEL_COUNT = 250
MAX_INDICATOR_COUNT = 30


@dataclass
class Category:
    """Levels by falling count. Rare and new levels share the code after the last; None is "missing".

    A level is rare if under ten customers have it. `merged` maps a level to the name of its band.
    """

    column: str
    levels: list[str | None]
    has_other: bool
    merged: dict[str, str] = field(default_factory=dict)
    sign = 0

    @classmethod
    def learn(
        cls, column: str, values: pd.Series, customers: np.ndarray, bands: Sequence[Sequence[str]]
    ) -> Self:
        merged = {level: " or ".join(band) for band in bands for level in band}
        codes, names = factorize_levels(values)
        names = [name and merged.get(name, name) for name in names]
        distinct = {name: code for code, name in enumerate(dict.fromkeys(names))}
        codes = np.array([distinct[name] for name in names])[codes]
        counts = dict(zip(distinct, np.bincount(codes, minlength=len(distinct)).tolist(), strict=True))
        customer_counts = np.bincount(
            pd.unique(customers * len(distinct) + codes) % len(distinct), None, len(distinct)
        )
        common = [name for name, code in distinct.items() if customer_counts[code] >= MIN_GROUP_SIZE]
        levels = sorted(common, key=lambda name: (-counts[name], name or ""))[:MAX_LEVEL_COUNT]
        other_count = len(values) - sum(counts[name] for name in levels[:MAX_INDICATOR_COUNT])
        return cls(column, levels, other_count >= MIN_GROUP_SIZE, merged)

    @property
    def name(self) -> str:
        return self.column

    @property
    def terms(self) -> list[str]:
        """The commonest level is the reference, and has no term."""
        suffixes = [
            f"= {level}" if level is not None else "is missing"
            for level in self.levels[1:MAX_INDICATOR_COUNT]
        ]
        return [f"{self.column} {text}" for text in suffixes + ["is another level"] * self.has_other]

    @property
    def roles(self) -> list[str]:
        return ["indicator"] * len(self.terms)

    @property
    def signs(self) -> list[int]:
        return [0] * len(self.terms)

    @property
    def codes_by_level(self) -> dict[str | None, int]:
        """The code of each level that is not rare."""
        codes_by_level = {level: code for code, level in enumerate(self.levels)}
        return codes_by_level | {
            level: codes_by_level[band] for level, band in self.merged.items() if band in codes_by_level
        }

    def encode(self, values: pd.Series) -> np.ndarray:
        (codes, names), codes_by_level = factorize_levels(values), self.codes_by_level
        return np.array([codes_by_level.get(name, len(self.levels)) for name in names], dtype=float)[codes]

    def expand(self, encoded: np.ndarray) -> list[np.ndarray]:
        count = min(len(self.levels), MAX_INDICATOR_COUNT)
        return [encoded == code for code in range(1, count)] + [encoded >= count] * self.has_other
