"""SQL building blocks. A user's names and values enter a query only through these functions."""

import re
import zlib
from collections.abc import Iterable
from typing import NamedTuple


class Aggregate(NamedTuple):
    """One value for each case.

    sql: an aggregate over `rows`, which is a query with a `case_no`. With no `rows`, a plain expression.
    default: the value for a case that has no rows.
    """

    sql: str
    rows: str = ""
    default: str = ""


class Anchors(NamedTuple):
    """A case's position in one source.

    name, last_timestamp: the column for the time of its last known row, and that column's definition.
    layers: columns that are computed from it, each layer from the earlier ones.
    is_recent: the condition that the row is within the look-back.
    """

    name: str
    last_timestamp: Aggregate
    layers: list[dict[str, str]]
    is_recent: str


def make_alias(name: str, prefix: str = "x") -> str:
    """Return an identifier for `name` that no database needs quoted, and that no other name shares.

    >>> make_alias("bill"), make_alias("Credit limit")
    ('x_bill', 'x_credit_limit_c5bc0222')
    """
    plain = re.sub(r"[^a-z0-9]+", "_", name.lower())[:40]
    return f"{prefix}_{plain}" if plain == name else f"{prefix}_{plain}_{zlib.crc32(name.encode()):08x}"


def get_table_name(source: str) -> str:
    """Return the name of the table with the `source`'s typed rows."""
    return make_alias(source, "rows")


def write_literal(value: str | float) -> str:
    if isinstance(value, str):
        return "('" + value.replace("'", "''").replace("\0", "' || CHR(0) || '") + "')"
    text = repr(float(value))
    return f"CAST({text if 'e' in text else text + 'e0'} AS DOUBLE)"


def write_in(sql: str, values: Iterable[str]) -> str:
    literals = ", ".join(map(write_literal, values))
    return f"{sql} IN ({literals})" if literals else "FALSE"


def write_if(condition: str, sql: str = "1") -> str:
    return f"CASE WHEN {condition} THEN {sql} END" if condition else sql


def write_ratio(numerator: str, denominator: str) -> str:
    """Return SQL for the quotient, which is NULL unless `denominator` is positive."""
    return write_if(f"{denominator} > 0", f"CAST({numerator} AS DOUBLE) / ({denominator})")


def write_rounding(sql: str, size: str) -> str:
    """Round `sql` to ten digits of `size`. Sums differ in their last bits with the order of the rows, and a
    trend of 1e-17 and one of 0 can fall on two sides of a tree's split.

    Means of decimals often fall exactly on a half or on a power of ten, where those bits would decide the
    result. Both boundaries are therefore offset to values on which decimals do not fall.
    """
    grid = f"POWER(10, 9 - FLOOR(LOG10(GREATEST({size}, 1e-30)) + 1e-11))"
    return f"FLOOR(({sql}) * {grid} + 0.500382e0) / {grid}"


def write_aggregation(columns: dict[str, Aggregate], cases: str = "cases c", kept: str = "c.case_no") -> str:
    """Return a query with a row for each of `cases`: the `kept` columns, and `columns`."""
    groups: dict[str, list[str]] = {}
    selected = [kept]
    for name, aggregate in columns.items():
        sql = aggregate.sql
        if aggregate.rows:
            groups.setdefault(aggregate.rows, []).append(f"{sql} AS {name}")
            sql = f"g{list(groups).index(aggregate.rows)}.{name}"
        selected.append(
            f"COALESCE({sql}, {aggregate.default}) AS {name}" if aggregate.default else f"{sql} AS {name}"
        )
    joins = [
        f" LEFT JOIN (SELECT case_no, {', '.join(aggregates)} FROM ({rows}) r GROUP BY case_no) g{index}"
        f" ON g{index}.case_no = c.case_no"
        for index, (rows, aggregates) in enumerate(groups.items())
    ]
    return f"SELECT {', '.join(selected)} FROM {cases}{''.join(joins)}"


def append_columns(query: str, **columns: str) -> str:
    """Return `query` with further `columns`, which are expressions over its own."""
    added = "".join(f", {sql} AS {name}" for name, sql in columns.items())
    return f"SELECT c.*{added} FROM ({query}) c" if columns else query
