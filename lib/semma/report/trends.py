"""The small line charts of a study's index, laid out for an SVG template, since matplotlib starts slowly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from semma.formats import MISSING, is_share, number, percent

MOST_POINTS = 60
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 330, 14, 104


class Point(NamedTuple):
    """`address` is the page that it links to, and a hollow point is of a blocked run."""

    date: str
    value: float
    address: str = ""
    hollow: bool = False


@dataclass
class Trend:
    """Named lines on one scale. The first is the one that the title speaks of."""

    name: str
    lines: Mapping[str, Sequence[Point]]
    write: Callable[[float], str]

    def __post_init__(self) -> None:
        self.dates = sorted({point.date for line in self.lines.values() for point in line})[-MOST_POINTS:]
        self.lines = {
            label: sorted(point for point in line if point.date in self.dates)
            for label, line in self.lines.items()
        }
        values = [point.value for line in self.lines.values() for point in line]
        self.low, self.high = min(values), max(values)

    @property
    def title(self) -> str:
        line = next(iter(self.lines.values()))
        first, last = self.write(line[0].value), self.write(line[-1].value)
        return f"{self.name}: {last}" if self.low == self.high else f"{self.name}: from {first} to {last}"

    def x(self, date: str) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * self.dates.index(date) / max(len(self.dates) - 1, 1), 1)

    def y(self, value: float) -> float:
        height = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(_BOTTOM + (_TOP - _BOTTOM) * height, 1)


def written(value: object, name: str = "") -> str:
    """A named figure, as a first screen writes it."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return MISSING if value is None else str(value)
    return f"{value:.2f}" if name == "AUC" else percent(value) if is_share(name) else number(value)
