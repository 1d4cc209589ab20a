"""Selects the columns of a ledger that get features."""

import pandas as pd

from semma.data.case_spec import LedgerSpec
from semma.data.features.open_items import get_item_table
from semma.data.sources.tables import Sources
from semma.data.sql.clauses import make_alias
from semma.stats.privacy import MIN_GROUP_SIZE

MAX_NUMERIC_COLUMN_COUNT = 6
MAX_COUNTED_TEXT_COLUMN_COUNT = 4
MAX_LEVEL_COUNT = 5

_MAX_TEXT_COLUMN_COUNT = 20  # Those whose levels are not counted give only their latest value.
_MIN_CONSTANT_FRACTION = 0.95  # Of the customers, for a column to be `steady`.
_MIN_IDENTIFIER_DISTINCT_FRACTION = 0.9
_MIN_COVERED_FRACTION = 0.2  # Of the rows, by a text column's most common levels.


def select_ledger_columns(
    ledger: LedgerSpec, name: str, named: list[str], ignored: list[str], train: pd.DataFrame, sources: Sources
) -> LedgerSpec:
    """Return `ledger` with the columns that get features and the levels that are counted, chosen on `train`.

    The columns in `named`, which settings refer to, are always kept.
    """
    rows = (
        f"FROM {get_item_table(name)} i JOIN (SELECT customer, "
        "MAX(as_of) AS as_of, AVG(y) AS y FROM cases GROUP BY "
        "1) c ON i.customer = c.customer AND i.moment <= c.as_of"
    )
    cases, correlations, steady, texts = train[["customer", "as_of", "y"]], {}, [], {}
    for column in (column for column in [*ledger.numbers, *ledger.texts] if column not in ignored):
        x = make_alias(column)
        by_customer = sources.query_frame(
            f"SELECT COUNT({x}) AS size, MIN({x}) = MAX({x}) AS is_steady, MAX(y) AS y, "
            f"{f'AVG({x})' if column in ledger.numbers else '0'} AS mean {rows} WHERE {x} IS NOT NULL GROUP "
            "BY i.customer",
            cases=cases,
        )
        repeated = by_customer[by_customer["size"] > 1]
        is_steady = bool(len(repeated) and repeated["is_steady"].mean() >= _MIN_CONSTANT_FRACTION)
        counts = (
            f"SELECT {x} AS value, COUNT(DISTINCT i.customer) AS customers, COUNT(*) AS size {rows} WHERE "
            f"{x} IS NOT NULL GROUP BY 1"
        )
        if column in ledger.numbers:
            whole = sources.types[name][column].get("whole")
            (distinct,) = (
                sources.query_row(f"SELECT COUNT(*) FROM ({counts})", cases=cases) if whole else (0,)
            )
            if (
                len(by_customer) and distinct < _MIN_IDENTIFIER_DISTINCT_FRACTION * by_customer["size"].sum()
            ):  # Otherwise it is an identifier.
                correlations[column] = abs(by_customer[["mean", "y"]].rank().corr().fillna(0).iloc[0, 1])
                steady += [column] * is_steady
            continue
        common = sources.query_frame(
            f"{counts} HAVING customers >= {MIN_GROUP_SIZE} ORDER BY size DESC, 1 LIMIT {MAX_LEVEL_COUNT}",
            cases=cases,
        )
        if len(common) and common["size"].sum() >= _MIN_COVERED_FRACTION * by_customer["size"].sum():
            is_constant = common["size"].iloc[0] == by_customer["size"].sum()
            texts[column] = [] if is_steady or is_constant else sorted(common["value"])
    numbers = sorted(correlations, key=correlations.__getitem__, reverse=True)[:MAX_NUMERIC_COLUMN_COUNT]
    texts = dict(list(texts.items())[:_MAX_TEXT_COLUMN_COUNT])
    counted = [column for column in texts if texts[column]][MAX_COUNTED_TEXT_COLUMN_COUNT:]
    return ledger.copy_with(
        numbers=[column for column in ledger.numbers if column in numbers + named],
        steady=[column for column in steady if column not in named],
        texts={
            column: [] if column in counted else texts.get(column, [])
            for column in ledger.texts
            if column in [*texts, *named]
        },
    )
