"""The report's one visual style, and the few forms that its charts take."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.rcsetup import cycler
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator

from semma.report.blocks import Block, slug, with_index_shown
from semma.report.templating import render

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, SKY, PURPLE = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7"
GREY, INK = "#8b96a3", "#1c2530"
SERIES = [BLUE, ORANGE, GREEN, RED, SKY, PURPLE, GREY, INK]

WIDTH = 5.2
ROW_HEIGHT = 0.21
_LABEL_LENGTH = 32
# In inches. They are set by hand, since a layout engine draws each chart twice.
_LEFT, _RIGHT, _TOP, _BOTTOM = 0.85, 0.25, 0.08, 0.48
_LEGEND_ROW, _LEGEND_KEY = 0.22, 0.4

style = matplotlib.rc_context(
    {
        "svg.fonttype": "none",
        "svg.hashsalt": "semma",
        "text.parse_math": False,
        "font.family": "sans-serif",
        "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
        "font.size": 10,
        "text.color": INK,
        "axes.labelcolor": "#566270",
        "axes.edgecolor": "#b8c2cc",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.prop_cycle": cycler(color=SERIES),
        "grid.color": "#e8ecf0",
        "xtick.major.size": 0,
        "ytick.major.size": 0,
        "legend.frameon": False,
        "legend.columnspacing": 1.0,
        "legend.handlelength": 1.4,
        "legend.handletextpad": 0.4,
    }
)


@dataclass
class Chart(Block):
    """A figure under a title that states its finding, with the numbers that it was drawn from.

    Parameters
    ----------
    name : str
        The name of the numbers' CSV file in `tables/`.
    title : str
        The finding.
    figure : matplotlib.figure.Figure
        The figure.
    numbers : DataFrame
        What it was drawn from.
    note : str, optional
        A sentence under it.

    Examples
    --------
    >>> rates = pd.DataFrame({"plan": ["basic", "plus"], "rate": [0.04, 0.02]})
    >>> chart = Chart("rates", "Basic has twice the debts", rates.plot.bar(x="plan").figure, rates)
    """

    name: str
    title: str
    figure: Any
    numbers: pd.DataFrame
    note: str = ""

    kind = "chart"

    def __post_init__(self) -> None:
        self.name, self.numbers = slug(self.name), with_index_shown(self.numbers)
        if self.figure.canvas.manager:  # pyplot would show it again when the cell ends.
            from matplotlib import pyplot

            pyplot.close(self.figure)

    @style
    def render(self, csv: str = "") -> str:
        svg = io.StringIO()
        with warnings.catch_warnings():
            # The browser sets the text, with fonts that matplotlib lacks.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(
                svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
            )
        markup = svg.getvalue()
        # As an image, the chart also shows in a notebook that JupyterLab does not trust yet.
        return render("chart", self, csv, quote(markup[markup.index("<svg") :], safe=" =:/;,()"))


def seaborn() -> Any:
    """Imported on first use: it loads scipy.stats, which the monthly page does without."""
    import seaborn

    return seaborn


def plane(x_label: str, y_label: str, height: float = 2.9, left: float = _LEFT) -> Axes:
    """Axes for lines, points and columns."""
    margins = {
        "left": left / WIDTH,
        "right": 1 - _RIGHT / WIDTH,
        "bottom": _BOTTOM / height,
        "top": 1 - _TOP / height,
    }
    axes = Figure((WIDTH, height)).subplots()
    axes.figure.subplots_adjust(**margins)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(axis="y")
    for axis in (axes.xaxis, axes.yaxis):
        plain_numbers(axis)
    return axes


def rows(labels: Sequence[object] | pd.Series | pd.Index, x_label: str, extra_height: float = 0.6) -> Axes:
    """Axes with a row for each label, the first on top, at y = 0, 1, 2…"""
    wrapped = [textwrap.fill(str(label), _LABEL_LENGTH, max_lines=3, placeholder="…") for label in labels]
    lines = max((label.count("\n") + 1 for label in wrapped), default=1)
    height = max(len(wrapped), 3) * ROW_HEIGHT * max(1, 0.8 * lines) + extra_height
    widest = max(map(_inches, "\n".join(wrapped).split("\n")))
    axes = plane("", "", height, left=min(widest + 0.15, 0.65 * WIDTH))
    axes.set_xlabel(x_label, loc="right")
    axes.set_yticks(np.arange(len(wrapped)), wrapped)
    axes.set_ylim(len(wrapped) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)
    axes.grid(axis="x")
    return axes


def bars(
    values: pd.Series,
    x_label: str,
    colours: str | Sequence[str] = BLUE,
    write: Callable[[float], str] | None = None,
) -> Axes:
    """A bar for each value, which `write` puts into words at its end."""
    axes = rows(values.index, x_label)
    drawn = axes.barh(np.arange(len(values)), values.to_numpy(float), height=0.68, color=colours)
    if write:
        axes.bar_label(drawn, [write(value) for value in values], padding=3)
        axes.margins(x=0.2)
    return axes


def intervals(
    axes: Axes, frame: pd.DataFrame, column: str, colour: str, chosen: Any = None, label: str = ""
) -> None:
    """On `rows`, a dot for each chosen row's value and a line from its low to its high."""
    places = np.arange(len(frame)) if chosen is None else np.flatnonzero(chosen)
    if len(places):
        part = frame.iloc[places]
        axes.hlines(places, part["low"], part["high"], colour, lw=1.5)
        axes.plot(part[column], places, "o", color=colour, ms=5.5, label=label)


def as_percent(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{_short(100 * share)}%"))


def legend_above(axes: Axes) -> None:
    """In as many columns as fit. It takes the place of any legend that seaborn drew."""
    handles, labels = axes.get_legend_handles_labels()
    widths = [_inches(label) + _LEGEND_KEY for label in labels]
    columns = len(labels) if sum(widths) <= WIDTH else max(int(WIDTH / max(widths)), 1)
    figure: Any = axes.figure
    figure.legend(handles, labels, loc="upper right", ncols=columns, borderaxespad=0, borderpad=0.1)
    if axes.legend_:
        axes.legend_.remove()
    height = _TOP + _LEGEND_ROW * math.ceil(len(labels) / max(columns, 1))
    figure.subplots_adjust(top=1 - height / figure.get_figheight())


def _inches(text: str) -> float:
    with warnings.catch_warnings(action="ignore"):  # of glyphs that only the browser has
        return text_to_path.get_text_width_height_descent(text, FontProperties(), ismath=False)[0] / 72


def plain_numbers(axis: Axis, ticks: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _short(value)))


def _short(value: float) -> str:
    for size, suffix in ((1e9, "bn"), (1e6, "m")):
        if size <= abs(value) < 1e13:
            return f"{value / size:,.5g}{suffix}"
    return f"{round(value, 10):z,.6g}"
