"""How one input column becomes numbers. Nothing here looks at the target."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from semma.stats.categories import Category
from semma.stats.column_values import convert_to_dates, convert_to_numbers
from semma.stats.privacy import MIN_GROUP_SIZE

_SKEWED = 1.0
# A value this many times the bulk's range beyond the bulk is taken for a code or a slip.
_OUTLIER_FACTOR = 50
_DATE_PARTS = {"month": "month", "weekday": "day_of_week", "hour": "hour"}


@dataclass
class Number:
    """A number, or one part of a date.

    Trees see it less its median. Regression and networks see it imputed and standardised,
    and where it is skewed (`knee` above zero), also on a logarithmic scale.
    `sign` is 1 or -1 where predictions may only rise or only fall with it.
    """

    column: str
    part: str | None
    median: float
    low: float
    high: float
    knee: float
    flagged: bool
    sign: int = 0

    @classmethod
    def learn(cls, column: str, part: str | None, values: np.ndarray) -> Self:
        known = values[np.isfinite(values)]
        median = float(np.quantile(known, 0.5, method="lower"))
        others = known[known != median]
        bulk = [median, np.quantile(others, 0.05, method="higher"), np.quantile(others, 0.95, method="lower")]
        reach = _OUTLIER_FACTOR * np.ptp(bulk) or np.inf
        tame = known[(known >= min(bulk) - reach) & (known <= max(bulk) + reach)]
        low, high = float(tame.min()), float(tame.max())
        shares = (known.clip(low, high) - median) / (high - low)
        skewed = abs(np.mean((off := shares - shares.mean()) * off * off)) > _SKEWED * shares.std() ** 3
        knee = float(np.quantile(np.abs(tame[tame != 0]), 0.1)) if skewed and np.ptp(others) else 0.0
        # Rounded, so that a stored model holds no one customer's value.
        step, wide_step = _round_step(np.ptp(bulk) or high - low), _round_step(high - low)
        low, high = float(np.floor(low / wide_step) * wide_step), float(np.ceil(high / wide_step) * wide_step)
        flagged = len(values) - len(known) >= MIN_GROUP_SIZE
        return cls(column, part, round(median / step) * step, low, high, float(f"{knee:.2g}"), flagged)

    @property
    def name(self) -> str:
        return self.column if self.part in (None, "date") else f"{self.column} ({self.part})"

    @property
    def terms(self) -> list[str]:
        return (
            [self.name]
            + [f"{self.name} (log)"] * bool(self.knee)
            + [f"{self.name} is missing"] * self.flagged
        )

    @property
    def roles(self) -> list[str]:
        """What each of `terms` is."""
        return (
            ["skewed", "log"] * bool(self.knee) + ["plain"] * (not self.knee) + ["indicator"] * self.flagged
        )

    @property
    def signs(self) -> list[int]:
        return [0 if role == "indicator" else self.sign for role in self.roles]

    def encode(self, given: pd.Series) -> np.ndarray:
        values = (
            convert_to_numbers(given) if self.part is None else date_part(convert_to_dates(given), self.part)
        )
        # The margin lets a regression follow a trend some way past its training rows.
        margin = (self.high - self.low) / 2
        return (values.clip(self.low - margin, self.high + margin) - self.median) / (self.high - self.low)

    def expand(self, encoded: np.ndarray) -> list[np.ndarray]:
        missing = np.isnan(encoded)
        terms = [np.where(missing, 0, encoded)]
        if self.knee:
            terms.append(np.arcsinh((terms[0] * (self.high - self.low) + self.median) / self.knee))
        return [*terms, missing] if self.flagged else terms


@dataclass
class Bands:
    """A number cut at `edges`, each of which begins a band. Trees see the band's place, from 0.

    Regression and networks see an indicator for reaching each edge, so that each band has its own effect.
    """

    column: str
    edges: list[float]
    sign: int = 0

    @property
    def name(self) -> str:
        return self.column

    @property
    def terms(self) -> list[str]:
        return [*(f"{self.column} ≥ {edge:.15g}" for edge in self.edges), f"{self.column} is missing"]

    @property
    def roles(self) -> list[str]:
        return ["indicator"] * len(self.terms)

    @property
    def signs(self) -> list[int]:
        return [self.sign] * len(self.edges) + [0]

    def encode(self, given: pd.Series) -> np.ndarray:
        values = convert_to_numbers(given)
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.edges, values, side="right"))

    def expand(self, encoded: np.ndarray) -> list[np.ndarray]:
        return [*(encoded > index for index in range(len(self.edges))), np.isnan(encoded)]


Part = Number | Bands | Category


def learn_parts(column: str, given: pd.Series, kind: str) -> list[Number]:
    """The numbers that a number or date column yields, without those that never vary."""
    if kind == "date":
        moments = convert_to_dates(given)
        parts = {part: date_part(moments, part) for part in ("date", *_DATE_PARTS)}
    else:
        parts = {None: convert_to_numbers(given)}  # type: ignore[dict-item]
    learned = []
    for part, values in parts.items():
        known = values[np.isfinite(values)]
        if known.size and known.min() < known.max():
            learned.append(Number.learn(column, part, values))
        elif part in (None, "date") and min(known.size, values.size - known.size) >= MIN_GROUP_SIZE:
            # One value or none, as in a flag left blank for "no".
            value = float(known[0])
            learned.append(Number(column, part, value, value, value + max(1, abs(value)), 0.0, True))
    return learned


def date_part(moments: pd.Series, part: str) -> np.ndarray:
    if part == "date":
        return moments.to_numpy("datetime64[s]").view(np.int64) / np.where(moments.isna(), np.nan, 86_400)
    return getattr(moments.dt, _DATE_PARTS[part]).to_numpy(dtype=float, na_value=np.nan)


def _round_step(spread: float) -> float:
    """A power of ten from a thousandth to a hundredth of `spread`."""
    return float(10 ** np.floor(np.log10(max(spread, 1e-300)) - 2))
