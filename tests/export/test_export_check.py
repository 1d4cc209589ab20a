"""An export is compared with scoring, and refused if it differs. All data is simulated."""

import logging
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sqlglot

import semma
from export_runs import train_run
from portfolios import events, table
from semma.cli import commands
from semma.data.sources import cleaning
from semma.export import member_sql, model_query, source_sql, verification
from semma.export.dialects import DIALECTS
from warehouses import PASSWORD, assert_same_as_scoring

pytestmark = pytest.mark.slow


def simulate_applicants(count=600):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({
        "id": [f"c{number}" for number in range(count)],
        "utilisation": random.integers(0, 21, count) / 20,
        "income": random.choice([20_000, 45_000, 80_000, -999], count),
        "Home owner": random.random(count) < 0.5,
        "region": random.choice(["north", "50%: o'clock :x", "Łódź"], count),
    })  # fmt: skip
    logit = 5 * frame["utilisation"] - 2 - 2 * frame["Home owner"] + 2 * (frame["income"] < 0)
    logit -= frame["region"] == "north"
    return frame.assign(bad=(random.random(count) < 1 / (1 + np.exp(-logit))).astype(int))


APPLICANTS = simulate_applicants()
POOL = {"points": {}, "boosting": {"trees": 20}, "small network": {"units": 3, "epochs": 5}}


def train_applicants(directory, champion):
    source = (APPLICANTS, {"missing": ["-999", "$0.00"]})
    return train_run(directory, table=source, models=POOL, champion=champion, where="utilisation < 1")


@pytest.fixture(scope="module")
def scorecard(tmp_path_factory):
    return train_applicants(tmp_path_factory.mktemp("scorecard"), "points")


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    return train_applicants(tmp_path_factory.mktemp("ensemble"), "mean")


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    target, observe = {"event": "DEBT", "within": "60d", "cleared_by": "PAY"}, {"every": "3m"}
    return train_run(
        tmp_path_factory.mktemp("dated"), table=table(), events=events(), target=target, observe=observe
    )


@pytest.fixture
def verified(undated_warehouse, request, tmp_path, monkeypatch):
    """The database of SEMMA_DATABASE_URL."""
    is_sqlite = undated_warehouse.dialect == "sqlite"
    url = (
        f"sqlite:///{tmp_path / 'warehouse.db'}"
        if is_sqlite
        else request.getfixturevalue("postgresql_server")
    )
    monkeypatch.setenv("SEMMA_DATABASE_URL", url)
    return undated_warehouse


on_sqlalchemy = pytest.mark.parametrize("undated_warehouse", ["postgres", "sqlite"], indirect=True)


def assert_refused(run, out, message, dialect="duckdb", **options):
    out.write_text("earlier")
    with pytest.raises(semma.InputError, match=message) as refusal:
        semma.export_run(run, dialect, out, **options)
    assert out.read_text() == "earlier"
    assert PASSWORD not in str(refusal.value)


@pytest.mark.parametrize("model", ["scorecard", "ensemble"])
def test_one_table_with_reals_booleans_and_codes(model, undated_warehouse, request):
    undated_warehouse.load({"table": APPLICANTS}, {"utilisation": "REAL"})
    assert_same_as_scoring(request.getfixturevalue(model), undated_warehouse)


def test_a_float32_file_scores_and_exports_as_the_csv_does(scorecard, tmp_path):
    APPLICANTS.astype({"utilisation": "float32", "income": "float32"}).to_parquet(tmp_path / "x.parquet")
    pd.testing.assert_frame_equal(
        semma.score(scorecard, table=tmp_path / "x.parquet"), semma.score(scorecard)
    )
    assert "points" in semma.export_run(scorecard, "duckdb", settings={"table.path": tmp_path / "x.parquet"})


def test_files_that_differ_in_their_column_types_are_compared_together(scorecard, tmp_path):
    (tmp_path / "parts").mkdir()
    APPLICANTS[:200].assign(income=None).to_parquet(tmp_path / "parts" / "1.parquet")
    APPLICANTS[200:400].astype({"utilisation": "float32"}).to_parquet(tmp_path / "parts" / "2.parquet")
    APPLICANTS[400:].astype({"Home owner": int}).to_parquet(tmp_path / "parts" / "3.parquet")
    text = semma.export_run(scorecard, "duckdb", settings={"table.path": tmp_path / "parts"})
    assert text == semma.export_run(scorecard, "duckdb")


def test_a_query_that_ignores_missing_is_refused(scorecard, tmp_path, monkeypatch):
    monkeypatch.setattr(cleaning, "_clean_number", lambda value, spec: value)
    message = r'table.csv, line \d+: a database would hold -999 in "income".*no value, but the query as -999'
    assert_refused(scorecard, tmp_path / "q.sql", message)


def test_a_code_that_a_database_would_lose_is_refused_until_it_is_listed(scorecard, tmp_path):
    APPLICANTS.astype({"income": str}).replace({"80000": "$0.00"}).to_csv(tmp_path / "x.csv", index=False)
    settings = {"table.path": tmp_path / "x.csv"}
    assert_refused(scorecard, tmp_path / "q.sql", 'hold 0.0 in "income".*missing=', settings=settings)
    assert semma.export_run(scorecard, "duckdb", settings=settings | {"table.missing": [-999, "$0.00", 0]})


def test_a_dialect_that_cannot_normalise_unicode_is_refused_where_that_matters(scorecard, tmp_path):
    APPLICANTS.replace({"Łódź": "Ło\u0301dź"}).to_csv(tmp_path / "x.csv", index=False)
    settings = {"table.path": tmp_path / "x.csv"}
    assert_refused(scorecard, tmp_path / "q.sql", r'u0301.* in "region"', "snowflake", settings=settings)
    assert semma.export_run(scorecard, "bigquery", settings=settings)


def test_a_wrong_formula_is_refused(scorecard, tmp_path, monkeypatch):
    banded = member_sql.banded
    monkeypatch.setattr(member_sql, "banded", lambda *arguments: banded(*arguments, "<="))
    assert_refused(scorecard, tmp_path / "q.sql", "predictions differ.*inputs are the same", "postgres")


def test_a_wrong_date_is_refused_with_the_input_that_shows_it(dated, tmp_path, monkeypatch):
    write_last_date = source_sql._write_last_date
    monkeypatch.setattr(
        source_sql,
        "_write_last_date",
        lambda dataset_spec: f"SELECT as_of + 3600000000 AS as_of FROM ({write_last_date(dataset_spec)}) d",
    )
    assert_refused(dated, tmp_path / "q.sql", r'predictions differ.*Its input "days_since_\w+" is \d')


def test_a_sample_of_a_long_list_is_compared(scorecard, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(verification, "MAX_CUSTOMER_COUNT", 50)
    with caplog.at_level(logging.INFO, "semma"):
        assert "'c1" not in semma.export_run(scorecard, "duckdb")
    assert f"on 50 of its {(APPLICANTS['utilisation'] < 1).sum()} cases" in caplog.text

    write_predictions = model_query.QueryWriter.write_predictions

    def write_without_where(writer, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(writer, "recipe", writer.recipe.copy_with(where=None))
            return write_predictions(writer, *arguments)

    monkeypatch.setattr(model_query.QueryWriter, "write_predictions", write_without_where)
    assert_refused(scorecard, tmp_path / "q.sql", f"It adds {(APPLICANTS['utilisation'] == 1).sum()} cases")


def test_a_source_that_has_moved_can_be_named(scorecard, tmp_path):
    expected, source = semma.export_run(scorecard, "postgres"), scorecard.study_directory.parent / "table.csv"
    moved = shutil.move(source, tmp_path / "moved.csv")
    try:
        assert_refused(scorecard, tmp_path / "q.sql", r"(?s)table.csv does not exist.*--set table.path=FILE")
        arguments = [
            "--dialect",
            "postgres",
            "--set",
            f"table.path={moved}",
            "--out",
            str(tmp_path / "q.sql"),
        ]
        commands.main(["export", str(scorecard.path), *arguments], standalone_mode=False)
    finally:
        shutil.move(moved, source)
    assert (tmp_path / "q.sql").read_text(encoding="utf-8") == expected


def test_a_setting_takes_effect_or_is_refused(scorecard, warehouse, tmp_path):
    warehouse.load({"table": APPLICANTS})
    assert_same_as_scoring(
        scorecard, warehouse, settings={"where": "utilisation > 0.2", "table.missing": [20_000]}
    )
    assert_refused(scorecard, tmp_path / "q.sql", "`keep` has no effect", settings=["keep=region"])
    assert_refused(scorecard, tmp_path / "q.sql", "takes no .*--verify", "sas", verify=True)


def test_a_date_long_after_the_sources_end_can_be_exported(dated, warehouse):
    later = events().assign(time=lambda rows: rows["time"] + pd.DateOffset(years=4))
    warehouse.load({"table": table(), "events": later})
    actual = warehouse.query(semma.export_run(dated, warehouse.dialect, as_of="2028-12-31"))
    expected = semma.score(dated, as_of="2024-12-31")
    assert actual.set_index("id")["prediction"].to_dict() == pytest.approx(
        expected.set_index("id")["prediction"].to_dict()
    )


def test_tables_may_have_the_names_of_the_querys_own_parts(dated, warehouse):
    warehouse.load({"table": table(), "events": events()})
    warehouse.connection.execute("CREATE TEMP VIEW cases AS SELECT * FROM semma_table")
    warehouse.connection.execute("CREATE TEMP VIEW event_log AS SELECT * FROM semma_events")
    text = semma.export_run(dated, warehouse.dialect, tables={"table": "cases", "events": "event_log"})
    assert "semma_table" not in text
    assert sorted(warehouse.query(text)["id"]) == sorted(semma.score(dated)["id"])


@on_sqlalchemy
@pytest.mark.parametrize("max_customer_count", [50, 5000])
def test_verify_compares_in_the_users_database(
    scorecard, verified, tmp_path, monkeypatch, max_customer_count
):
    monkeypatch.setattr(verification, "MAX_CUSTOMER_COUNT", max_customer_count)
    out, options = tmp_path / "q.sql", {"dialect": verified.dialect, "verify": True}
    verified.load({"table": APPLICANTS}, {"utilisation": "REAL"})
    commands.main(
        ["export", str(scorecard.path), "--dialect", verified.dialect, "--verify", "--out", str(out)],
        standalone_mode=False,
    )
    assert len(verified.query(out.read_text(encoding="utf-8"))) == len(semma.score(scorecard))

    verified.load({"table": APPLICANTS.assign(**{"Home owner": ~APPLICANTS["Home owner"]})})
    assert_refused(scorecard, out, r'predictions differ.*Its input "Home owner" is [01]', **options)
    verified.load({"table": pd.concat([APPLICANTS, APPLICANTS[:1].assign(id="new", utilisation=0.5)])})
    assert_refused(scorecard, out, r"It returns \d+ rows for a list of", **options)
    assert_refused(scorecard, out, "failed on the database.*absent", tables={"table": "absent"}, **options)


@on_sqlalchemy
def test_verify_needs_a_database_of_the_dialect(scorecard, verified, tmp_path, monkeypatch):
    assert_refused(
        scorecard, tmp_path / "q.sql", "runs the trino query, but .* names a", "trino", verify=True
    )
    monkeypatch.delenv("SEMMA_DATABASE_URL")
    assert_refused(scorecard, tmp_path / "q.sql", "SEMMA_DATABASE_URL is not set", "postgres", verify=True)


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "trino", "databricks"])
def test_a_dialect_that_was_never_run_is_marked_and_parses(ensemble, dialect):
    text = semma.export_run(ensemble, dialect, tables={"table": "billing.applicants"})
    assert "never run on this database" in text.splitlines()[0]
    assert "SEMMA_" not in text
    (query,) = sqlglot.parse(text, dialect)
    columns = {column.name for column in query.find_all(sqlglot.exp.Column) if column.table == "r"}
    tables = {f"{each.db}.{each.name}" for each in query.find_all(sqlglot.exp.Table) if each.db}
    fold = str.upper if dialect == "snowflake" else str
    assert columns == {"Home owner", *map(fold, ["id", "utilisation", "income", "region"])}
    assert tables == {fold("billing.applicants")}


def test_a_query_past_a_dialects_limits_is_refused(ensemble, tmp_path, monkeypatch):
    limits = {"max_query_length": "characters, and trino takes 10", "max_column_count": "trino allows 10"}
    for limit, message in limits.items():
        with monkeypatch.context() as patch:
            patch.setitem(DIALECTS, "trino", replace(DIALECTS["trino"], **{limit: 10}))
            assert_refused(ensemble, tmp_path / "q.sql", message, "trino")
