"""Shows blocks, frames, figures and sentences in a notebook, in the report's style."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from IPython.display import display

from semma.report.blocks import Block, Table, Text


def show(*items: Any) -> None:
    """Display each of `items` once. In a run, they join the report, and their numbers go to `tables/`.

    Parameters
    ----------
    *items
        Blocks such as `Table` and `Chart`, strings, frames, series, matplotlib or seaborn figures, and lists
        of any of these. None and empty texts are skipped. Anything else is displayed as Jupyter would.
    """
    blocks = list(_convert_to_blocks(items))
    tables = [block for block in blocks if isinstance(block, Table) and block.name]
    for block in blocks:
        if not isinstance(block, Block):
            display(block)
        elif block:
            # A chart that was drawn from one of the tables shares that table's file.
            source = next((table for table in tables if table.has_same_numbers(block)), None)
            display(block.build_bundle(None if isinstance(block, Table) else source), raw=True)


def _convert_to_blocks(items: Any) -> Iterator[Any]:
    for item in items:
        if isinstance(item, list | tuple):
            yield from _convert_to_blocks(item)
        elif isinstance(item, str):
            yield Text(item)
        elif isinstance(item, pd.DataFrame | pd.Series):
            yield Table(pd.DataFrame(item), "")
        elif not isinstance(item, Block) and hasattr(getattr(item, "figure", None), "savefig"):
            from semma.report.charts.drawing import Chart  # matplotlib is loaded by now

            yield Chart("", "", item.figure, pd.DataFrame())
        elif item is not None:
            yield item
