import numpy as np
import pandas as pd
import pytest

from portfolios import (
    MONTHS,
    assert_partitions_serialize,
    assert_same,
    build_scoring_dataset,
    build_training_dataset,
    events,
    history,
    make_frame,
    make_study,
    table,
    to_comparable_frame,
)
from semma.data.sources.tables import Sources
from semma.data.streaming import scoring_batches
from semma.data.training import training_cases
from semma.errors import InputError

DEBT = {"event": "DEBT", "within": "60d"}


def sources(size=120):
    return {"table": table(size), "history": history(size), "events": events(size)}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    study = {"observe": "2024-12-31", "ignore": ["late"]}
    return build_training_dataset(tmp_path_factory.mktemp("streaming"), **sources(), **study).recipe


@pytest.mark.parametrize("kinds", ["table", "table history events", "history events"])
def test_the_batch_size_changes_nothing(tmp_path, kinds):
    given = {
        kind: frame.sample(frac=1, random_state=0) for kind, frame in sources(2100).items() if kind in kinds
    }
    settings = {"target": DEBT, "observe": "2024-06-30", "where": "bill > 5"} if "events" in kinds else {}
    study = make_study(tmp_path, **given, **settings)
    spec, results = training_cases(study).recipe, []
    for size in (100_000, 333):
        batches = scoring_batches(spec, study, batch_size=size)
        parts = list(batches)
        assert max(map(len, parts)) <= size
        order = np.argsort(np.concatenate([cases.position for cases in parts]))
        ids = pd.concat([cases.ids for cases in parts]).iloc[order].tolist()
        results.append(
            (pd.concat(map(to_comparable_frame, parts)).sort_index(), ids, sorted(batches.notices))
        )
    assert len(parts) > 1
    assert_same(results[0][0], results[1][0])
    assert results[0][1:] == results[1][1:]
    first = next(iter(given.values()))["id"].drop_duplicates()
    assert ids == first[first.isin(ids)].tolist()


def test_a_worker_builds_a_partition_as_this_machine_does(spec, tmp_path):
    assert_partitions_serialize(spec, make_study(tmp_path, **sources(50)))


def test_one_customer_alone_is_described_as_among_all(spec, tmp_path):
    given = sources()
    given["history"]["bill"] = np.random.default_rng(0).random(1440)
    among_all, _ = build_scoring_dataset(spec, tmp_path, "2024-12-31", **given)
    alone, _ = build_scoring_dataset(
        spec, tmp_path, "2024-12-31", **{kind: frame.query("id == 'c5'") for kind, frame in given.items()}
    )
    assert_same(to_comparable_frame(alone), to_comparable_frame(among_all[[5]]))


def test_the_date_of_scoring(spec, tmp_path):
    def date(**changes):
        return build_scoring_dataset(spec, tmp_path, **sources() | changes)[0].as_of[0]

    assert date() == MONTHS[-1]
    assert date(history=history(months=MONTHS[:6])) == MONTHS[5]
    assert date(run_date="2024-05-31") == date(observe="2024-05-31") == date(as_of="2024-05-31") == MONTHS[4]
    assert date(run_date="2030-01-01") == MONTHS[-1]
    outlier = pd.concat([events(), make_frame("id time event", ("c0", pd.Timestamp("2099-12-31"), "CALL"))])
    assert (
        build_scoring_dataset(
            build_training_dataset(tmp_path, events=events(), target=DEBT).recipe, tmp_path, events=outlier
        )[0].as_of[0]
        == MONTHS[-1]
    )
    assert (
        "latest period is missing" in build_scoring_dataset(spec, tmp_path, "2025-03-01", **sources())[1][0]
    )
    with pytest.raises(InputError, match='`--as-of` is "June"'):
        date(as_of="June")


def test_a_short_history_is_announced(spec, tmp_path):
    _, notices = build_scoring_dataset(spec, tmp_path, **sources() | {"history": history(months=MONTHS[-2:])})
    assert "covers 2 of the 12 periods" in notices[0]


def test_repeats_can_be_summed_when_scoring_alone(spec, tmp_path):
    twice = pd.concat([history(), history()])
    with pytest.raises(InputError, match="repeats: sum"):
        build_scoring_dataset(spec, tmp_path, **sources() | {"history": twice})
    cases, _ = build_scoring_dataset(spec, tmp_path, **sources() | {"history": (twice, {"repeats": "sum"})})
    np.testing.assert_array_equal(cases.frame["bill_last"], 2 * history()["bill"][11::12])


def test_new_categories_and_events_are_scored_and_counted(spec, tmp_path):
    given = sources()
    given["table"].loc[:2, "region"] = "moon"
    given["events"].loc[:4, "event"] = "NEW"
    cases, notices = build_scoring_dataset(spec, tmp_path, **given)
    assert len(cases) == 120
    assert notices == [
        'New since training, cases with a new or rare category in "region": 3.',
        "New since training, events of a new or rare kind: 5.",
    ]


@pytest.mark.parametrize(("kind", "column"), [("table", "age"), ("history", "bill")])
def test_a_missing_column_is_a_message(spec, tmp_path, kind, column):
    with pytest.raises(InputError, match=f'{kind}.csv has no column "{column}"'):
        build_scoring_dataset(spec, tmp_path, **sources() | {kind: sources()[kind].drop(columns=column)})


def test_the_target_and_ignored_columns_are_not_needed(spec, tmp_path):
    lean = {
        "table": table().drop(columns="bad").rename(columns=str.upper),
        "history": history().drop(columns="late"),
    }
    cases, _ = build_scoring_dataset(spec, tmp_path, **sources() | lean)
    assert_same(cases.inputs, build_scoring_dataset(spec, tmp_path, **sources())[0].inputs)


def test_ids_that_no_longer_join_are_a_message(spec, tmp_path):
    with pytest.raises(InputError, match="Hardly any id joins"):
        build_scoring_dataset(spec, tmp_path, **sources() | {"table": table().assign(id=range(120))})


def test_those_in_the_bad_state_or_outside_the_filter_are_counted(tmp_path):
    spec = build_training_dataset(
        tmp_path, history=history(), target={"when": "late >= 2", "within": "2m"}, where="bill > 9"
    ).recipe
    cases, notices = build_scoring_dataset(spec, tmp_path, history=history())
    last = history()[11::12]
    assert cases.ids.tolist() == last.query("late < 2 and bill > 9")["id"].tolist()
    assert notices[0] == f"Left out, cases already in the bad state: {(last['late'] >= 2).sum()}."
    with pytest.raises(InputError, match="no case to score as of 2020-01-01"):
        build_scoring_dataset(spec, tmp_path, "2020-01-01", history=history())


def test_a_dated_table(tmp_path):
    frame = pd.concat([table(seed=month).assign(date=MONTHS[month]) for month in (3, 6, 9)])
    spec = build_training_dataset(
        tmp_path, table=(frame, {"as_of": "date"}), events=events(), target="age"
    ).recipe
    own, _ = build_scoring_dataset(spec, tmp_path, table=frame, events=events())
    assert own.as_of.tolist() == frame["date"].tolist()
    np.testing.assert_array_equal(own.actual, frame["age"])
    then, _ = build_scoring_dataset(spec, tmp_path, "2024-08-15", table=frame, events=events())
    assert then.frame["bad"].tolist() == table(seed=6)["bad"].tolist()
    assert (then.as_of == "2024-08-15").all()
    undated, _ = build_scoring_dataset(spec, tmp_path, table=table().drop(columns="age"), events=events())
    assert (undated.as_of == MONTHS[-1]).all()
    assert undated.actual is None


def test_ids_that_share_a_hash_stay_apart(spec, tmp_path, monkeypatch):
    given = sources(40)
    expected, _ = build_scoring_dataset(spec, tmp_path, **given)
    query = Sources.query_arrow
    monkeypatch.setattr("semma.data.sources.tables._MIN_ID_COUNT_FOR_HASHING", 0)
    monkeypatch.setattr("semma.data.sources.tables.BATCH_ROWS", 100)
    monkeypatch.setattr(
        Sources,
        "query_arrow",
        lambda self, sql, **frames: query(self, sql.replace("(id) >> 1", "(id) % 30"), **frames),
    )
    actual, _ = build_scoring_dataset(spec, tmp_path, **given)
    assert actual.ids.equals(expected.ids)
    assert_same(to_comparable_frame(actual), to_comparable_frame(expected))
