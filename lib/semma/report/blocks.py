"""What a notebook shows: tables, sentences and key figures. Each escapes the data that it holds."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pandas as pd

from semma.formats import MISSING, column_format, format_timestamp
from semma.io.write import format_csv
from semma.report.glossary import TERMS
from semma.report.templating import BLOCK_TYPE, render

MOST_ROWS = 300
MOST_COLUMNS = 40
_MAX_DOWNLOAD_SIZE = 500_000
_MEANS = ("predicted", "actual", "mean prediction")


def slug(title: str) -> str:
    return re.sub(r"\W+", "_", title.casefold()).strip("_")[:80]


class Cell(NamedTuple):
    text: str
    order: float | None = None


class Column(NamedTuple):
    name: Any
    kind: Literal["text", "n", "n range"]  # Its cells' CSS class.
    cells: list[Cell]


class Block:
    """Something that a notebook displays in the report's style. `kind` places it on the first screen."""

    kind: str

    def render(self, csv: str = "") -> str:
        """Return the block as HTML, with a link that downloads `csv`."""
        raise NotImplementedError

    def build_bundle(self, source: Table | None = None) -> dict[str, Any]:
        """Return Jupyter's display data. The numbers are those of `source`, or else the block's own."""
        details, owner = {"kind": self.kind}, source or self
        if name := getattr(owner, "name", ""):
            details |= {"name": name, "csv": format_csv(getattr(owner, "numbers"))}  # noqa: B009
        csv = details.get("csv", "")
        html = self.render(csv if len(csv) <= _MAX_DOWNLOAD_SIZE else "")
        return {"text/html": html, "text/plain": f"<{type(self).__name__}>", BLOCK_TYPE: details}

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return self.build_bundle()


Blocks = list[Block | None]


@dataclass
class Table(Block):
    """A frame under a title, which the report's reader can sort and filter.

    Empty columns are hidden, and adjacent columns `low` and `high` show as one 95% range.

    Parameters
    ----------
    numbers : DataFrame
        The rows. A named index is shown too.
    title : str
        The heading.
    note : str, optional
        A sentence under the heading.
    folded : bool, optional
        Whether the table starts folded.
    name : str, optional
        The name of its CSV file in `tables/`. By default it follows the title.

    Examples
    --------
    >>> Table(pd.DataFrame({"plan": ["basic"], "event rate": [0.04]}), "Debt by plan").name
    'debt_by_plan'
    """

    numbers: pd.DataFrame
    title: str
    note: str = ""
    folded: bool = False
    name: str = ""

    kind = "table"

    def __post_init__(self) -> None:
        self.name = slug(self.name or self.title)
        self.numbers = with_index_shown(pd.DataFrame(self.numbers))

    def has_same_numbers(self, block: Block) -> bool:
        return self.numbers.equals(getattr(block, "numbers", None))  # type: ignore[arg-type]

    def render(self, csv: str = "") -> str:
        shown = self.numbers.iloc[:MOST_ROWS, :MOST_COLUMNS]
        columns = written_columns(shown)
        terms = {column.name: TERMS[column.name] for column in columns if column.name in TERMS}
        return render("table", self, csv, columns, terms, shown.shape != self.numbers.shape)


@dataclass
class Text(Block):
    """One sentence, or a list of them. Whatever it holds is shown as plain text.

    Parameters
    ----------
    sentences : str or list of str
        The text. An empty one is not shown.
    kind : str, optional
        "note", or "warning" to stand out. The first screen has "about", "verdict", "refusal" and "rules".
    title : str, optional
        A heading.

    Examples
    --------
    >>> "&lt;10" in Text("North has <10 cases.", "warning").render()
    True
    """

    sentences: str | list[str]
    kind: str = "note"
    title: str = ""

    def __bool__(self) -> bool:
        return bool(self.sentences)

    def render(self, csv: str = "") -> str:
        return render("text", self)


@dataclass
class Advice(Block):
    """What to do, in a sentence, with the plan in a small table and what it rests on."""

    sentence: str
    plan: pd.DataFrame | None = None
    note: str = ""

    kind = "advice"

    def render(self, csv: str = "") -> str:
        return render(
            "advice", self, [] if self.plan is None else written_columns(with_index_shown(self.plan))
        )


class KeyFigure(NamedTuple):
    value: str
    meaning: str
    assumed: bool = False
    context: str = ""


@dataclass
class KeyFigures(Block):
    """A row of large figures.

    Parameters
    ----------
    figures : list of tuple
        Each figure as text, and its meaning.

    Examples
    --------
    >>> "4.2%" in KeyFigures([("4.2%", "of customers fell into debt")]).render()
    True
    """

    figures: Sequence[tuple]

    kind = "key figures"

    def render(self, csv: str = "") -> str:
        return render("key_figures", [KeyFigure(*figure) for figure in self.figures])


def written_columns(frame: pd.DataFrame) -> list[Column]:
    """The columns that hold anything, as text. An interval's `low` and `high` become one column."""
    columns: list[Column] = []
    write: Callable[[float], str] | None = None  # The last figure's format, which its interval takes too.
    are_risks = not {"event rate", "AUC", "money at risk"}.isdisjoint(frame.columns)
    remaining = list(frame.items())
    while remaining:
        name, values = remaining.pop(0)
        if _are_ends(name, remaining[0][0] if remaining else None) and write and _is_numeric(values):
            column = _range(values, remaining.pop(0)[1], write)
        elif _is_numeric(values):
            write = column_format(values, "rate" if are_risks and name in _MEANS else name)
            column = Column(name, "n", [Cell(write(value), _order(value)) for value in values])
        else:
            column = Column(name, "text", [Cell(_as_text(value)) for value in values.astype(object)])
        if any(cell.text not in ("", MISSING) for cell in column.cells):
            columns.append(column)
    return columns


def with_index_shown(frame: pd.DataFrame) -> pd.DataFrame:
    if any(frame.index.names):
        return frame.reset_index(allow_duplicates=True)
    if pd.api.types.is_integer_dtype(frame.index):
        return frame
    return frame.rename_axis("name").reset_index(allow_duplicates=True)


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _are_ends(first: object, second: object) -> bool:
    """As "low" and "high" are, or "AUC low" and "AUC high"."""
    return str(first).split()[-1:] == ["low"] and str(second) == str(first).removesuffix("low") + "high"


def _range(low: pd.Series, high: pd.Series, write: Callable[[float], str]) -> Column:
    texts = [MISSING if pd.isna(a) else f"{write(a)} to {write(b)}" for a, b in zip(low, high, strict=True)]
    return Column("95% range", "n range", list(map(Cell, texts, map(_order, low), strict=True)))


def _order(value: Any) -> float | None:
    return None if pd.isna(value) else float(value)


def _as_text(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return MISSING
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    return format_timestamp(value) if isinstance(value, pd.Timestamp | float) else str(value)
