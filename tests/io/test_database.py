"""Queries, on SQLite and on a PostgreSQL server of the test's own."""

import logging
import sqlite3
import traceback
from contextlib import closing
from datetime import datetime

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from semma import InputError, read_table
from semma.io import sql
from semma.io.read import read_batches, read_source
from semma.study.sources import TableSource
from warehouses import PASSWORD

SETUP = """
create table bills (id integer, plan text, amount numeric(10, 3), day date);
insert into bills values
    (1, 'NA', 1.234, '2024-01-31'), (2, 'EU', 2, null), (3, 'O''Neil', null, '2024-02-01');
"""
BILLS = pd.DataFrame(
    {
        "id": ["1", "2", "3"],
        "plan": ["NA", "EU", "O'Neil"],
        "amount": [1.234, 2, None],
        "day": pd.to_datetime(["2024-01-31", None, "2024-02-01"]).as_unit("us"),
    }
)


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    path = tmp_path_factory.mktemp("sqlite") / "bills.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(SETUP)
    return f"sqlite:///{path}"


@pytest.fixture(scope="module")
def postgresql(postgresql_server):
    import psycopg

    with psycopg.connect(postgresql_server.replace("+psycopg", "")) as connection:
        connection.execute(SETUP)
    return postgresql_server


@pytest.fixture(params=["sqlite", "postgresql"])
def connected(request, monkeypatch):
    monkeypatch.setenv("SEMMA_DATABASE_URL", request.getfixturevalue(request.param))


def test_whole_and_in_batches_with_one_execution(connected, monkeypatch):
    monkeypatch.setattr(sql, "CHUNK_VALUES", 1)
    source = TableSource(query="select * from bills order by id", id="ID")
    whole = read_source(source)
    assert_frame_equal(whole.frame, BILLS)
    batches = read_batches(source, 2)
    first = next(batches)
    monkeypatch.delenv("SEMMA_DATABASE_URL")
    assert_frame_equal(pd.concat([first.frame, next(batches).frame], ignore_index=True), BILLS)
    assert first.digest == whole.digest


def test_parameters_are_bound(connected):
    query = "select id from bills where plan = :plan and day >= :day and id > :id"
    params = {"plan": "O'Neil", "day": "2024-01-01", "id": "1"}
    assert read_table(query=query, params=params)["id"].tolist() == [3]
    with pytest.raises(InputError, match="no rows"):
        read_table(query=query, params=params | {"plan": "x' or '1'='1"})


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select * from bils", "bils"),
        ("select * from bills where id = :id", "parameter 'id'"),
        ("select id, id from bills", '2 columns are called "id"'),
        ("delete from bills", "The query failed"),
    ],
)
def test_a_wrong_query_is_a_message_and_changes_nothing(connected, query, message):
    with pytest.raises(InputError, match=message):
        read_table(query=query)
    assert len(read_table(query="select * from bills")) == 3


def test_sqlite_columns_may_mix_types(sqlite, monkeypatch):
    monkeypatch.setenv("BILLING", sqlite)
    frame = read_table(query="select 1.234 as x union all select 'n/a'", url_env="BILLING")
    assert frame["x"].fillna(0).tolist() == [1.234, 0]


def test_postgresql_types(postgresql, monkeypatch):
    monkeypatch.setenv("SEMMA_DATABASE_URL", postgresql)
    query = (
        "select 12345678901234567891::numeric a, '2024-01-01 01:00+01'::timestamptz b, true c, 'x'::char(3) d"
    )
    assert read_table(query=query).iloc[0].tolist() == ["12345678901234567891", datetime(2024, 1, 1), 1, "x"]


def shown(caplog, **settings):
    """All that a failure shows, even to someone who prints every exception in the chain."""
    with caplog.at_level(logging.DEBUG), pytest.raises(InputError) as failure:
        read_table(**settings)
    assert failure.value.__cause__ is None
    return "".join(traceback.format_exception(failure.value, limit=0)) + caplog.text


@pytest.mark.parametrize(
    ("old", "new", "query", "message"),
    [
        ("horse", "horses", "select 1", "authentication failed"),
        ("+psycopg", "+nothing", "select 1", "postgresql.nothing"),
        ("", "", f"select '{PASSWORD}'::integer", "invalid input syntax"),
    ],
)
def test_the_password_is_in_no_failure_of_postgresql(
    postgresql, monkeypatch, caplog, old, new, query, message
):
    monkeypatch.setenv("SEMMA_DATABASE_URL", postgresql.replace(old, new))
    text = shown(caplog, query=query)
    assert message in text
    assert "horse" not in text


@pytest.mark.parametrize("url", ["ann:horse", "nothing://ann:horse/db", "nothing://ann:p@horse@127.0.0.1/db"])
def test_the_password_is_in_no_complaint_about_the_url(monkeypatch, caplog, url):
    monkeypatch.setenv("SEMMA_DATABASE_URL", url)
    texts = [shown(caplog, query="select 1"), shown(caplog, query="select 1", url_env=url)]
    assert "does not hold a database URL" in texts[0]
    assert "horse" not in "".join(texts)


def test_no_database(monkeypatch, tmp_path):
    monkeypatch.delenv("SEMMA_DATABASE_URL", raising=False)
    with pytest.raises(InputError, match="SEMMA_DATABASE_URL is not set"):
        read_table(query="select 1")
    monkeypatch.setenv("SEMMA_DATABASE_URL", f"sqlite:///{tmp_path}/typo.db")
    with pytest.raises(InputError, match="does not exist"):
        read_table(query="select 1")
    assert not list(tmp_path.iterdir())
