"""Column names as people type them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from semma.errors import InputError, did_you_mean


@lru_cache(maxsize=2**16)
def name_key(name: object) -> str:
    """What is left of a name without its case and the way its words are joined.

    >>> name_key(" Months late") == name_key("MONTHS_LATE")
    True
    """
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name)).strip().casefold())


def matching_column(name: str, columns: Iterable[str]) -> str | None:
    """The one of `columns` that `name` means, if there is just one."""
    columns = list(columns)
    if name in columns:
        return name
    key = name_key(name)
    matches = [column for column in columns if name_key(column) == key]
    return matches[0] if len(matches) == 1 else None


def find_column(name: str, columns: Iterable[str], where: str) -> str:
    """The one of `columns` that `name` means. `where` names their source in the error."""
    columns = list(columns)
    found = matching_column(name, columns)
    if found is None:
        listed = ", ".join(map(str, columns[:12])) + (", …" if len(columns) > 12 else ".")
        hint = did_you_mean(name, columns) or f" Its columns are: {listed}"
        raise InputError(f'{where} has no column "{name}".{hint}')
    return found
