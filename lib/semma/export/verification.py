"""Runs an exported query, and compares its rows with those of scoring."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched

import numpy as np
import pandas as pd

from semma.data.dataset import Dataset
from semma.data.sql import timestamps
from semma.data.streaming import ScoringBatches
from semma.errors import InputError
from semma.export.dialects import Dialect
from semma.export.model_query import FEATURE_BLOCK_SIZE, Query, QueryWriter
from semma.export.replica import CHUNK_TABLE, Replica
from semma.model.pipeline import Model
from semma.scoring.lists import ID, INVOICE, build_list_rows
from semma.study.schema import Study

URL_ENV = "SEMMA_DATABASE_URL"
MAX_CUSTOMER_COUNT = 5_000  # Of those on the list, and again of the others.

# Trees see their inputs in single precision, where the last bit can turn on the order of a sum.
_TOLERANCE = 1e-6

Executor = Callable[[str], Iterator[pd.DataFrame]]


@dataclass
class ExpectedRows:
    """What scoring gives.

    rows: the keys, the prediction and any points of each of `cases`.
    customers: the ids that those are limited to, or None if they are all the cases.
    case_count: the length of the whole list.
    """

    rows: pd.DataFrame
    cases: list[Dataset]
    customers: list[str] | None
    case_count: int


def score_sample(model: Model, study: Study, batches: ScoringBatches) -> ExpectedRows:
    """Score all customers, or a seeded sample of many. Raises InputError where scoring refuses the data."""
    partitions, sources, customers = list(batches.partitions()), batches.sources, None
    case_customers = np.concatenate([partition.observations["customer"] for partition in partitions])
    if len(listed := np.unique(case_customers)) > MAX_CUSTOMER_COUNT:
        random, has_id = np.random.default_rng(0), np.flatnonzero(sources.ids.is_valid())
        groups = np.intersect1d(has_id, listed), np.setdiff1d(has_id, listed)
        sample = np.concatenate([random.permutation(group)[:MAX_CUSTOMER_COUNT] for group in groups])
        observations = pd.concat(
            each.observations[each.observations["customer"].isin(sample)] for each in partitions
        )
        partitions, customers = (
            [replace(partitions[0], observations=observations)],
            sources.decode_ids(sample).tolist(),
        )
    cases = [batch for partition in partitions for batch in partition]
    rows = pd.concat(build_list_rows(study, model.apply(batch)) for batch in cases)
    return ExpectedRows(
        rows.filter([ID, INVOICE, "prediction", "points"]), cases, customers, len(case_customers)
    )


def check_in_duckdb(writer: QueryWriter, dialect: Dialect, study: Study, expected: ExpectedRows) -> None:
    """Raise InputError unless the query for `dialect`, run on the uncleaned sources, gives `expected`."""
    writer, emulated = replace(writer, table_names={}), dialect.emulate_in_duckdb()
    query, replica = writer.write_predictions(emulated, expected.customers), Replica()
    with replica.connection:
        for name, types in query.types.items():
            cleaning_query = writer.write_cleaned_rows(emulated, name, types, CHUNK_TABLE)
            replica.load_source(name, study.sources[name], types, cleaning_query)
        rows = pd.concat(replica.stream_query(query.text))
        if difference := _describe_difference(rows, expected, writer, emulated, query, replica.stream_query):
            raise InputError(
                f"On the run's sources in DuckDB, the query differs from `semma score`. {difference} "
                "Score this run with `semma score`, which can write to a table with --to-table."
            )


def check_database_url(dialect: Dialect) -> None:
    """Raise InputError unless URL_ENV names a database of `dialect`."""
    from semma.io.sql import get_backend_name  # SQLAlchemy is an extra.

    if (backend := get_backend_name(URL_ENV)) not in dialect.url_backends:
        raise InputError(
            f"--verify runs the {dialect.name} query, but {URL_ENV} names a {backend} database. "
            "Change the URL or --dialect."
        )


def check_in_database(writer: QueryWriter, dialect: Dialect, query: Query, expected: ExpectedRows) -> None:
    """Raise InputError unless `query`, run in the database of URL_ENV, gives `expected`."""
    from semma.io.sql import stream_statement

    setup = [f"SET {key} = {value}" for key, value in dialect.session_settings.items()]
    execute = partial(stream_statement, URL_ENV, setup=setup)
    frames, row_count = list[pd.DataFrame](), 0
    for frame in execute(query.text):
        row_count += len(frame)
        if row_count <= 2 * expected.case_count or not frames:  # More would only cost memory.
            frames.append(
                frame if expected.customers is None else frame[frame.iloc[:, 0].isin(expected.customers)]
            )
    difference = _describe_difference(pd.concat(frames), expected, writer, dialect, query, execute)
    if row_count != expected.case_count:
        difference = (
            f"It returns {row_count:,} rows for a list of {expected.case_count:,}. {difference}".strip()
        )
    if difference:
        raise InputError(
            f"In the database in {URL_ENV}, the query differs from `semma score`. {difference} The tables "
            "must hold the same rows as the run's sources. If those are older, name a current extract with "
            "--set SOURCE.path=FILE."
        )


def _describe_difference(
    actual: pd.DataFrame,
    expected: ExpectedRows,
    writer: QueryWriter,
    dialect: Dialect,
    query: Query,
    execute: Executor,
) -> str:
    """Return sentences on how the query's `actual` rows differ from `expected`, or "" if they do not."""
    keys = [name for name in (ID, INVOICE) if name in expected.rows]

    def index_rows(rows: pd.DataFrame) -> pd.DataFrame:
        """Rows with the same keys are told apart by the order of their predictions."""
        rows = rows.set_axis(expected.rows.columns, axis="columns").astype({"prediction": float})
        rows = rows.astype(dict.fromkeys(keys, "str")).fillna(dict.fromkeys(keys, ""))
        rows = rows.sort_values("prediction", ignore_index=True)
        return rows.set_index([*keys, rows.groupby(keys).cumcount()]).astype(float)

    scored, queried = index_rows(expected.rows), index_rows(actual)
    for verb, rows, others in (("lacks", scored, queried), ("adds", queried, scored)):
        if len(unmatched := rows.index.difference(others.index)):
            return f'It {verb} {len(unmatched):,} cases, such as one of the customer "{unmatched[0][0]}".'
    queried = queried.reindex(scored.index)
    differs = ~_is_close(queried, scored).all(axis=1)
    if not differs.any():
        return ""
    errors = (queried - scored)["prediction"].abs().fillna(np.inf).where(differs, -1)
    worst = errors.idxmax()
    return (
        f'{differs.sum():,} of {len(scored):,} predictions differ. The customer "{worst[0]}" has '
        f"{queried['prediction'][worst]:.7g} in the query, and {scored['prediction'][worst]:.7g} in scoring. "
        + _describe_features(
            worst[0], expected.cases, query.feature_names, partial(writer.write_features, dialect), execute
        )
    )


def _describe_features(
    customer: str,
    batches: list[Dataset],
    feature_names: Iterable[str],
    write_features: Callable[[Iterable[str], str], str],
    execute: Executor,
) -> str:
    """Return a sentence on the first feature of `customer` that the query builds differently."""
    scored = pd.concat(cases.frame[(cases.ids == customer).to_numpy()] for cases in batches)
    for names in batched(filter(scored.__contains__, feature_names), FEATURE_BLOCK_SIZE, strict=False):
        queried = pd.concat(execute(write_features(names, customer))).set_axis(names, axis="columns")
        for name in names if len(queried) == len(scored) else ():
            expected, actual = scored[name], queried[name]
            if timestamps.is_dated(expected):
                actual = pd.to_datetime(actual, unit="us")
            expected, actual = (values.sort_values(ignore_index=True) for values in (expected, actual))
            if pd.api.types.is_numeric_dtype(expected):
                is_same = _is_close(actual.astype(float), expected.astype(float))
            else:
                is_same = (actual == expected) | (actual.isna() & expected.isna())
            for index in np.flatnonzero(~is_same)[:1]:
                shown = (
                    "missing" if pd.isna(values[index]) else values[index] for values in (actual, expected)
                )
                return 'Its input "{}" is {} in the query, and {} in scoring.'.format(name, *shown)
    return "Its inputs are the same, so the cause is in the model's formulas or its rules."


def _is_close(actual: pd.DataFrame | pd.Series, expected: pd.DataFrame | pd.Series) -> np.ndarray:
    scale = np.nan_to_num(np.asarray(expected.abs().mean()))
    return np.isclose(actual, expected, rtol=_TOLERANCE, atol=_TOLERANCE * scale, equal_nan=True)
