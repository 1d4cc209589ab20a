"""`score --to-table`."""

import shutil

import pandas as pd
import pytest
import sqlalchemy
from sqlalchemy.dialects import oracle

import semma
from scoring_desk import DATES
from semma.io.list_table import _SQL_TYPES


@pytest.fixture(params=["sqlite", "postgresql"])
def execute(request, tmp_path, monkeypatch):
    """Runs SQL in the database of SEMMA_DATABASE_URL, which has no table `list` yet."""
    is_sqlite = request.param == "sqlite"
    url = f"sqlite:///{tmp_path / 'own.db'}" if is_sqlite else request.getfixturevalue("postgresql_server")
    monkeypatch.setenv("SEMMA_DATABASE_URL", url)

    def execute(sql):
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
            result = connection.exec_driver_sql(sql)
            return pd.DataFrame(result.all(), columns=list(result.keys())) if result.returns_rows else None

    execute("drop table if exists list")
    return execute


def test_columns_and_types_hold_from_month_to_month(desk, execute):
    schemas, out = [], desk.out.with_suffix(".parquet")
    for month, balance in enumerate(["0", "0.49"]):
        desk.edit_sources(lambda frame, balance=balance: frame.assign(balance=balance), ["customers"])
        listed = desk.score(month, out=out, to_table="list", settings={"keep": ["balance"]})
        schemas.append(pd.read_parquet(out).dtypes.to_dict())
        assert listed["holdout"].any() == bool(month)
        table = execute("select * from list order by customer").set_index("customer")
        assert set(table["balance"]) == {float(balance)}
        for name in ("prediction", "action", "holdout", "rank"):
            assert table[name].tolist() == listed[name].tolist()
    assert schemas[0] == schemas[1]


def test_an_older_table_gains_columns_and_never_rounds(desk, execute):
    execute("create table list (customer text, prediction float, balance bigint, run text)")
    desk.edit_sources(lambda frame: frame.assign(balance="3", **{"50% :of it": "x"}), ["customers"])
    listed = desk.score(0, to_table="list", settings={"keep": ["balance", "50% :of it"]})
    assert set(execute("select * from list")) == {"customer", *listed}
    desk.edit_sources(lambda frame: frame.assign(balance="0.49"), ["customers"])
    before = desk.out.read_bytes()
    with pytest.raises(semma.InputError, match='"balance" of list has an integer type'):
        desk.score(1, to_table="list", settings={"keep": ["balance"]})
    assert (desk.out.read_bytes(), len(desk.record.manifest.entries)) == (before, 1)
    assert len(execute("select * from list")) == len(listed)


@pytest.mark.parametrize("is_trial", [False, True])
def test_trials_and_real_lists_never_share_a_table(desk, execute, is_trial):
    desk.score(0, to_table="list", trial=is_trial)
    with pytest.raises(semma.InputError, match="Name another"):
        desk.score(1, to_table="list", trial=not is_trial)


def test_a_table_shows_that_a_restored_record_lacks_a_list(desk, execute, tmp_path):
    desk.score(0, to_table="list")
    backup = shutil.copytree(desk.reports, tmp_path / "backup")
    desk.score(1, to_table="list")
    shutil.rmtree(desk.reports)
    shutil.copytree(backup, desk.reports)
    with pytest.raises(semma.InputError, match=f"list of {DATES[1]}, which is not on record"):
        desk.score(2, to_table="list")
    assert len(desk.score(2, to_table="list", accept="unmatched:record")) == len(
        execute("select * from list")
    )


def test_a_table_that_is_no_list_is_left_alone(desk, execute):
    execute("create table list as select 5 as amount")
    with pytest.raises(semma.InputError, match="other than a list"):
        desk.score(0, to_table="list")
    assert len(execute("select * from list")) == 1
    assert not desk.out.exists()


@pytest.mark.parametrize("execute", ["postgresql"], indirect=True)
def test_a_commit_that_fails_publishes_nothing_and_the_retry_publishes_the_same_list(desk, execute):
    expected = desk.score(trial=True, out=None).drop(columns="trial_list")
    execute("create table list (prediction float, run text unique deferrable initially deferred)")
    with pytest.raises(semma.InputError, match=r"(?s)could not be written to list.*is on record, but"):
        desk.score(to_table="list")
    assert not desk.out.exists()
    execute("drop table list")
    desk.edit_sources(lambda frame: frame.assign(plan_price="20"), ["customers"])
    pd.testing.assert_frame_equal(desk.score(to_table="list"), expected)
    assert (
        execute("select action from list order by customer")["action"].tolist() == expected["action"].tolist()
    )


def test_oracle_gets_a_type_of_number_that_it_has():
    assert _SQL_TYPES["f"]().compile(oracle.dialect()) == "DOUBLE PRECISION"
