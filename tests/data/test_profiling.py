from math import log

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semma import EventLog
from semma.data import profiling


@pytest.fixture
def random():
    return np.random.default_rng(0)


@st.composite
def awkward_columns(draw):
    random, rows = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(10, 300))
    values = random.lognormal(0, 2, rows)
    columns = {
        "amount": values,
        "mostly zero": np.where(values < 5, 0, values),
        "wild": np.r_[1e15, np.inf, -np.inf, values[3:]],
        "count": pd.array(np.minimum(values, 4).astype(int), dtype="Int64"),
        "constant": 7,
        "empty": np.nan,
        "flag": values > 1,
        "text": np.log(values).round().astype(str),
        "category": pd.Categorical(values.round()),
        "date": pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(np.minimum(values, 9999).round(), "D"),
    }
    frame = pd.DataFrame(columns)
    frame = frame.mask(random.random(frame.shape) < draw(st.sampled_from([0, 0.02, 0.5])))
    return frame, draw(st.sampled_from([values, values > 1]))


@given(awkward_columns())
def test_levels_cover_every_row_in_groups_of_ten_or_more(case):
    X, y = case
    table = profiling.summarise_levels(X, y)
    assert table["rows"].min() >= 10
    assert (table.groupby("column")["rows"].sum() == len(X)).all()
    assert not table.duplicated(["column", "level"]).any()
    assert profiling.variable_worth(X, y)["worth"].between(0, 1 + 1e-9).all()
    assert not np.isinf(profiling.summarise_columns(X, y).select_dtypes("number")).any(axis=None)


def test_a_band_holds_what_its_label_says(random):
    X = pd.DataFrame({"bill": np.r_[np.zeros(400), random.lognormal(8, 2, 600)]})
    table = profiling.summarise_levels(X, X["bill"])
    assert table.loc[0, ["level", "rows"]].tolist() == ["0", 400]
    for level, rows in zip(table["level"][1:-1], table["rows"][1:-1], strict=True):
        low, high = map(float, level.replace(",", "").split(" to under "))
        assert X["bill"].between(low, high, inclusive="left").sum() == rows


def test_summaries_agree_with_pandas(random):
    X = pd.DataFrame({"bill": random.lognormal(5, 1, 5000), "plan": random.choice(["a", "b", None], 5000)})
    X.loc[:99, "bill"] = np.nan
    y = random.random(5000) < 0.3
    bill, plan = profiling.summarise_columns(X, y).to_dict("records")
    expected = {"missing share": 0.02, "distinct": 4900, "mean": X["bill"].mean(), "sd": X["bill"].std()}
    expected |= {"skewness": X["bill"].skew(), "median": X["bill"].median(), "p99": X["bill"].quantile(0.99)}
    expected |= {"mean with event": X["bill"][y].mean(), "mean without": X["bill"][~y].mean()}
    assert {name: bill[name] for name in expected} == pytest.approx(expected, rel=0.005)
    assert (plan["type"], plan["distinct"], plan["missing share"]) == ("category", 2, X["plan"].isna().mean())


def test_no_one_customer_can_be_read_from_a_summary(random):
    X = pd.DataFrame({"bill": random.lognormal(5, 1, 31), "rare": [1234.5] * 3 + [np.nan] * 28})
    summary = profiling.summarise_columns(X)
    assert summary.loc[0, ["p1", "p99"]].isna().all()
    assert not np.isin(summary.select_dtypes("number"), X.stack().dropna()).any()


@pytest.mark.parametrize("months", [1, 12])
def test_names_and_account_numbers_are_never_shown(months, random):
    ids = np.repeat(np.arange(200), months)
    X = pd.DataFrame({"name": [f"Person {n}" for n in ids], "account": 880_000_000 + ids})
    X["phone"] = random.integers(600_000_000, 700_000_000, 200)[ids]
    y, events = ids % 2, EventLog.of([[name] for name in X["name"]])
    tables = [make(X, y, ids) for make in (profiling.summarise_columns, profiling.summarise_levels)]
    text = "".join(table.to_csv() for table in [*tables, profiling.compute_event_frequencies(events, y, ids)])
    assert not [value for value in X.astype(str).to_numpy().ravel() if value in text.replace(",", "")]


def test_weight_of_evidence_by_hand():
    X, y = pd.DataFrame({"plan": ["a"] * 60 + ["b"] * 40}), np.r_[np.arange(60) < 6, np.arange(40) < 14]
    woe = [log((54 / 80) / (6 / 20)), log((26 / 80) / (14 / 20))]
    assert profiling.summarise_levels(X, y)["woe"].tolist() == pytest.approx(woe)
    assert profiling.variable_worth(X, y)["iv"][0] == pytest.approx(0.375 * woe[0] - 0.375 * woe[1])


def test_a_good_predictor_of_a_rare_event_is_strong(random):
    X = pd.DataFrame({"late": random.random(20_000) < 0.2})
    assert (
        profiling.variable_worth(X, random.random(20_000) < 0.005 + 0.02 * X["late"])["strength"][0]
        == "strong"
    )


def test_worth_sees_a_curve_but_is_not_fooled_by_many_levels_or_a_wild_target(random):
    X = pd.DataFrame({"many": random.integers(0, 25, 500).astype(str), "curve": random.normal(size=500)})
    X["id"] = np.arange(500).astype(str)
    y = np.r_[1e15, X["curve"][1:] ** 2 + random.normal(size=499)]
    table = profiling.variable_worth(X, y)
    assert table["column"][0] == "curve"
    assert table["strength"].tolist() == ["strong", "within noise", "within noise"]


@pytest.mark.parametrize("rows", [30, 5000])
def test_a_wild_value_or_infinity_does_not_flatten_the_histogram(rows, random):
    table = profiling.compute_target_distribution(np.r_[1e15, np.inf, np.nan, random.normal(50, 5, rows)])
    assert table["rows"].sum() == rows + 2
    assert table["rows"].min() >= 10
    assert len(table) >= 2
    assert 30 < table["low"].min() < table["high"].max() < 70


def test_distribution_of_classes_and_of_a_constant():
    assert profiling.compute_target_distribution([0, 1, 0, 0])["share"].tolist() == [0.75, 0.25]
    assert profiling.compute_target_distribution([5.5] * 40)["rows"].tolist() == [40]


@pytest.mark.parametrize("rare_kinds", [5, 400])
def test_event_frequencies_against_counting(rare_kinds, random):
    names = ["bill", "call", *(f"rare {n}" for n in range(rare_kinds))]
    odds = np.r_[0.6, 0.36, [0.04 / rare_kinds] * rare_kinds]
    sequences = [random.choice(names, random.integers(0, 5), p=odds).tolist() for _ in range(250)]
    y = random.random(250) < 0.3
    table = profiling.compute_event_frequencies(EventLog.of(sequences), y).set_index("event")
    assert list(table.index) == ["bill", "call", "(rare events)"]
    for label, start in (("call", "call"), ("(rare events)", "rare")):
        times = np.array([sum(event.startswith(start) for event in sequence) for sequence in sequences])
        has = times > 0
        assert table.loc[label].tolist() == pytest.approx(
            [times.sum(), has.sum(), has.mean(), y[has].mean(), y[~has].mean()]
        )


def test_a_study_with_no_columns_or_events():
    X, y = pd.DataFrame(index=range(40)), np.arange(40) % 2
    for make in (profiling.summarise_columns, profiling.summarise_levels, profiling.variable_worth):
        assert make(X, y).empty
    assert profiling.compute_event_frequencies(EventLog.of([[]] * 40), y).empty


def test_an_amount_that_is_often_at_its_maximum_still_has_two_classes():
    assert profiling.binarize_target(np.array([0.0, 1, 2, 2, 2])).tolist() == [0, 0, 1, 1, 1]
