"""`semma export`: a run's whole chain as one SQL query, or its scorecard as a SAS DATA step."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path

import pandas as pd

from semma.data.observation import get_last_date
from semma.data.sql import timestamps
from semma.data.streaming import ScoringBatches, scoring_batches
from semma.errors import InputError, did_you_mean
from semma.export import verification
from semma.export.data_step import write_data_step
from semma.export.dialects import Dialect, get_dialect
from semma.export.member_sql import NoSqlError
from semma.export.model_query import Query, QueryWriter, check_support
from semma.model.pipeline import NAIVE, Model
from semma.model.store import load_model
from semma.runs.directory import RunDirectory, find_run
from semma.scoring.scorer import get_scoring_spec
from semma.storage import replacing
from semma.study.loading import Changes, PathLike, refuse_overwriting, study_for_scoring
from semma.study.schema import Study

log = logging.getLogger(__name__)

_LONG_QUERY_LENGTH = 1_000_000  # Characters.
_SETTING_PREFIXES = ("table", "history", "events", "ledgers", "lookups", "vars", "where")


def export_run(
    run: PathLike,
    dialect: str,
    out: PathLike | None = None,
    *,
    as_of: str | date | None = None,
    tables: Mapping[str, str] | None = None,
    settings: Changes = (),
    verify: bool = False,
) -> str:
    """Write the code that gives the predictions of `semma score`, as `semma export` does.

    A query is first run on the run's sources in DuckDB. If it differs from scoring, InputError is raised and
    nothing is written.

    Parameters
    ----------
    run : path-like
        A run's directory, or a study's for the run in use.
    dialect : str
        "duckdb", "postgres", "spark", "databricks", "sqlite", "snowflake", "bigquery", "trino" or "sas".
    out : path-like, optional
        The file to write.
    as_of : str or date, optional
        The date of scoring, which is otherwise the data's last.
    tables : dict, optional
        Each source's table in the database, in place of `semma_table`, `semma_history` and so on.
    settings : dict, or list of str
        Changes to the sources, `vars` or `where`, as for `score`.
    verify : bool
        Whether to run the query in the database of SEMMA_DATABASE_URL too.

    Returns
    -------
    str
        The code.

    Examples
    --------
    >>> "billing" in export_run("reports/telecom", "duckdb", tables={"history": "billing.bills"})
    True
    """
    run_directory, tables = find_run(run), tables or {}
    settings = (
        [settings]
        if isinstance(settings, str)
        else settings
        if isinstance(settings, Mapping)
        else list(settings)
    )
    for key in (setting.partition("=")[0].strip() for setting in settings):
        if key.partition(".")[0] not in _SETTING_PREFIXES:
            raise InputError(
                f"--set: `{key}` has no effect on an export. It takes the sources, `vars` and `where`."
            )
    study, model = study_for_scoring(run_directory, settings, as_of=as_of), load_model(run_directory.model)
    if out is not None:
        refuse_overwriting(run_directory, study, Path(out))
    for name in tables.keys() - model.recipe.types.keys():
        raise InputError(f'The model has no source "{name}".{did_you_mean(name, model.recipe.types)}')
    if dialect.lower() != "sas":
        text = _export_query(run_directory, study, model, get_dialect(dialect), as_of, tables, verify)
    elif as_of is not None or tables or settings or verify:
        raise InputError(
            "The DATA step reads a table of inputs, so it takes no --as-of, --from, --set or --verify."
        )
    else:
        text = _export_data_step(model, study)
    if out is not None:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(out)) as unfinished:
            unfinished.write_text(text, encoding="utf-8", newline="\n")
    return text


def _export_query(
    run_directory: RunDirectory,
    study: Study,
    model: Model,
    dialect: Dialect,
    as_of: str | date | None,
    table_names: Mapping[str, str],
    verify: bool,
) -> str:
    spec = get_scoring_spec(model.recipe, run_directory, study)
    timestamp = None if as_of is None else timestamps.parse(as_of, spec.dated, "`--as-of`")
    check_support(spec, dialect)
    if verify:
        verification.check_database_url(dialect)
    with _explain_source_errors():
        batches = scoring_batches(spec, study, as_of)
    writer = QueryWriter(
        model, batches.builder.get_spec_with_named_events(), batches.sources, timestamp, table_names
    )
    query = _write_query(writer, dialect, run_directory)

    compared_timestamp = timestamp if verify else _limit_to_data(batches, timestamp)
    if timestamp is None:
        _check_default_date(batches)
    with _explain_source_errors():
        expected = verification.score_sample(model, study, batches)
    verification.check_in_duckdb(replace(writer, as_of=compared_timestamp), dialect, study, expected)
    if verify:
        verification.check_in_database(writer, dialect, query, expected)
    log.info(
        "In DuckDB%s, the query agrees with `semma score` on %s of its %s cases.",
        " and in your database" * verify,
        f"{len(expected.rows):,}",
        f"{expected.case_count:,}",
    )
    if not (dialect.is_tested or verify):
        log.warning("The export has never been run on %s. Check it there with --verify.", dialect.name)
    return query.text


def _write_query(writer: QueryWriter, dialect: Dialect, run_directory: RunDirectory) -> Query:
    model = writer.model
    try:
        query = writer.write_predictions(dialect)
    except NoSqlError:
        raise InputError(
            f'The champion "{model.ensemble.champion_}" rests on an estimator of your own, which SQL cannot '
            f"express. {_describe_alternatives(run_directory, model)}"
        ) from None
    size = f"The query has {len(query.text):,} characters"
    if dialect.max_query_length and len(query.text) > dialect.max_query_length:
        limit = f"{dialect.name} takes {dialect.max_query_length:,}"
        raise InputError(f"{size}, and {limit}. {_describe_alternatives(run_directory, model)}")
    if len(query.text) > _LONG_QUERY_LENGTH:
        log.warning("%s, which are slow to plan. %s", size, _describe_alternatives(run_directory, model))
    return query


@contextmanager
def _explain_source_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{error}\nAn export is compared with `semma score` on the run's sources. To compare on another "
            "extract, which may be small, name each of its files with --set, such as --set table.path=FILE."
        ) from None


def _limit_to_data(batches: ScoringBatches, timestamp: int | None) -> int | None:
    """Move a date of scoring that is after the sources end back to their end, and return it.

    Sources that are months older than the date would leave no case, or none with any recent record.
    """
    if timestamp is None or not batches.sources.ends:
        return timestamp
    if timestamp > (
        data_end := get_last_date(batches.sources.ends, batches.recipe)
    ) and batches.recipe.observed in (
        "calendar",
        "invoice",
    ):
        batches.dates = [data_end]
    return batches.dates[0]


def _check_default_date(batches: ScoringBatches) -> None:
    """Refuse a study whose date of scoring comes from the day on which it is scored."""
    if batches.dates and batches.dates[0] != (
        data_end := get_last_date(batches.sources.ends, batches.recipe)
    ):
        scored, queried = (
            timestamps.to_text(timestamp, batches.recipe.dated) for timestamp in (batches.dates[0], data_end)
        )
        raise InputError(
            f"By the study's run date, `semma score` scores as of {scored}, but the query would as of "
            f"{queried}, where the data ends. Give the date with --as-of."
        )


def _export_data_step(model: Model, study: Study) -> str:
    if (card := model.ensemble.card_) is None:
        raise InputError("Only a points scorecard is written for SAS. Run the study with `champion: points`.")
    if card is not model.ensemble.champion_card_:
        log.warning("The scorecard is not this run's champion, so `semma score` predicts otherwise.")
    missing = study.table.missing if study.table else []
    return write_data_step(
        card, model.ensemble.pool_.objective, model.prior_shift, model.recipe, model.inputs.derived, missing
    )


def _describe_alternatives(run_directory: RunDirectory, model: Model) -> str:
    """The built-in members, each with its skill on the test cases beside the champion's."""
    pool = model.ensemble.pool_
    names = [name for name, models in pool.models.items() if "estimator" not in models[0].pieces]
    advice = "For a query of one model, run the study with `champion` set to"
    if (errors := pd.Series(run_directory.summary()["test_errors"])).empty:
        return f"{advice} {' or '.join(names or ['regression'])}."
    skills = 1 - errors / errors[NAIVE]
    ranked = skills[skills.index.isin(names)].sort_values(ascending=False)
    listed = ", ".join(f"{name} (skill {skill:.1%})" for name, skill in ranked.items()) or "a built-in member"
    return f"{advice} one of: {listed}. The champion's skill is {skills[model.ensemble.champion_]:.1%}."
