"""What every format is read into, and the limits that all of them keep."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date, time
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from semma.errors import InputError

MAX_COLUMNS = 20_000
MAX_FIELD = 1_000_000
MAX_VALUES = 1_000_000_000
MAX_UNPACKED = 50 * 2**30
# Real tables shrink 5 to 50 times. Small files may shrink as much as they like.
MAX_EXPANSION = 250
FREE_EXPANSION = 64 * 2**20

CHUNK_VALUES = 4_000_000
_MOST_THREADS = 8

Wanted = Callable[[str], bool]


@dataclass
class Chunk:
    """Consecutive rows of a source, before their values are interpreted."""

    table: pa.Table
    rows: np.ndarray  # each row's number, as the user's own tools count it
    file: str
    unit: str = "row"
    declared: bool = False  # the format has types of its own, so its text is text
    decimal: str | None = None  # the decimal mark that the format makes likely
    labels: dict[str, str] = field(default_factory=dict)
    skipped: list[tuple[int, str, str]] = field(default_factory=list)  # row, text, reason
    notices: list[str] = field(default_factory=list)

    def place(self, position: int | np.integer) -> str:
        return f"{self.file}, {self.unit} {self.rows[position]}"

    def filter(self, keep: np.ndarray) -> Chunk:
        return self if keep.all() else replace(self, table=self.table.filter(keep), rows=self.rows[keep])


def map_ahead[Result](work: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
    """`map(work, items)`, a few items ahead on other cores. Arrow and numpy release the interpreter."""
    threads = min(pa.cpu_count(), _MOST_THREADS)
    # Its threads end when it is collected. Joining them there, as `with` would, can deadlock.
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(work, item))
        if len(pending) > threads:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def column_names(cells: Sequence[str], place: str) -> list[str]:
    """A header's names without stray spaces. A column with none is called by its number."""
    check_columns(len(cells), place)
    names = [" ".join(cell.split()) or unnamed(number) for number, cell in enumerate(cells)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f'{place}: {count} columns are called "{name}". Give each a name of its own.')
    return names


def unnamed(position: int) -> str:
    return f"column {position + 1}"


def check_columns(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{place} has {count:,} columns; the limit is {MAX_COLUMNS:,}. Export fewer.")


def check_values(count: int, name: str) -> None:
    if count > MAX_VALUES:
        raise InputError(
            f"{name} holds more than {MAX_VALUES:,} values (rows × columns), which is the limit. "
            "Export fewer rows or columns."
        )


def check_unpacked(size: int, packed: int, name: str) -> None:
    if size > MAX_UNPACKED:
        raise InputError(f"{name} is over the limit of {MAX_UNPACKED >> 30} GB, unpacked. Export fewer rows.")
    if size > max(FREE_EXPANSION, MAX_EXPANSION * packed):
        raise InputError(
            f"{name} unpacks to more than {MAX_EXPANSION} times its size, which is the limit. "
            "If it is really a table, unpack it and save it as CSV or Parquet."
        )


def cell_text(value: Any) -> str:
    """A typed cell as text that can be read in one way only."""
    if isinstance(value, float) and abs(value) >= 1e15:
        return f"{value:.16e}"  # its last digits may be lost, so it must not pass for an id
    if isinstance(value, float | Decimal):
        text = re.sub(r"\.0+$", "", repr(value) if isinstance(value, float) else f"{value:f}")
        return text + "0" if text[-4:-3] == "." and text[0] != "0" else text  # 1.234 could be 1234
    if isinstance(value, date | time):
        return value.isoformat()
    return "" if value is None else str(value)
