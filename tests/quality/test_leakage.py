import numpy as np
import pandas as pd
import pytest

from semma import EventLog
from semma.quality.leakage import find_leaks

ROWS = 1500


def simulate_sound_inputs(rows=ROWS, seed=0, columns=6):
    """Inputs that tell much of an amount and of a class, but not all."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    amount = (2 * X["x0"] + X["x1"] + random.normal(0, 0.7, rows)).to_numpy(copy=True)
    X["name"] = [f"Person {number}" for number in range(rows)]
    X["region"] = random.choice(["a", "b", None], rows)
    return X.assign(empty=np.nan, constant=1), amount, amount + random.normal(0, 1, rows) > 2


def list_leaks(*arguments):
    return [(leak.code, *leak.values["columns"]) for leak in find_leaks(*arguments)]


def test_a_strong_input_on_few_rows_is_no_leak():
    for seed in range(60):
        random = np.random.default_rng(seed)
        x = random.normal(size=100)
        assert list_leaks(pd.DataFrame({"x": x}), random.random(100) < 1 / (1 + np.exp(0.5 - 2.5 * x))) == []


@pytest.mark.parametrize(("rows", "columns"), [(30, 6), (30, 60), (200, 60), (ROWS, 6)])
def test_good_honest_inputs_raise_no_alarm(rows, columns):
    for seed in range(3):
        X, amount, event = simulate_sound_inputs(rows, seed, columns)
        assert list_leaks(X, amount) == list_leaks(X, event) == []


@pytest.mark.parametrize(
    "leak",
    [lambda y: 1.23 * y, np.exp, lambda y: y.round(1).astype(str), lambda y: np.r_[1e15, np.nan, -y[2:]]],
)
def test_a_column_that_restates_an_amount(leak):
    X, amount, _ = simulate_sound_inputs()
    assert list_leaks(X.assign(gross=leak(amount)), amount) == [("leak_column", "gross")]


@pytest.mark.parametrize(
    "leak",
    [
        lambda y, u: np.where(y, "written off", "open"),
        lambda y, u: y ^ (u < 0.01),
        lambda y, u: np.where(y & (u < 0.6), 100 * u, 0),
        lambda y, u: pd.Timestamp("2024-01-01") + pd.to_timedelta(y + u, "D"),
    ],
)
def test_a_column_that_betrays_a_class(leak):
    X, _, y = simulate_sound_inputs()
    X["status"] = leak(y, np.random.default_rng(1).random(ROWS))
    assert list_leaks(X, y) == list_leaks(X, ~y) == [("leak_column", "status")]


def test_a_column_filled_in_only_after_the_event():
    X, _, y = simulate_sound_inputs()
    (leak,) = find_leaks(X.assign(agency=np.where(y & (X["x5"] < 0.5), "Acme", None)), y)
    assert leak.code == "leak_missing"
    assert '"agency" is filled in' in leak.message


def test_a_small_difference_of_large_columns_with_gaps_and_a_wild_value():
    X, amount, _ = simulate_sound_inputs(columns=30)
    X["opening"] = 1000 * X["x9"].sample(frac=1, random_state=0).to_numpy()
    X["closing"] = X["opening"] + amount
    X.loc[0, "closing"], X.loc[1:150, "opening"] = 1e15, np.nan
    assert list_leaks(X, amount) == [("leak_combination", "opening", "closing")]


def test_a_class_that_is_a_comparison_of_two_columns():
    X, *_ = simulate_sound_inputs()
    assert list_leaks(X, X["x2"] > X["x3"] + 1) == [("leak_combination", "x2", "x3")]


def test_one_wild_row_in_both_column_and_target_is_no_leak():
    X, amount, _ = simulate_sound_inputs()
    X.loc[0, "x4"] = amount[0] = 1e15
    assert list_leaks(X, amount) == []


def test_a_name_on_many_rows_is_no_leak():
    X, amount, y = simulate_sound_inputs(100)
    ids = np.repeat(np.arange(100), 12)
    for target in (amount, y):
        assert list_leaks(X[["name"]].iloc[ids], target[ids], None, ids) == []


def test_an_event_that_is_the_outcome():
    X, _, y = simulate_sound_inputs()
    events = [
        ["bill", "write-off" if bad else "closed"] + ["call"] * (u > 0)
        for bad, u in zip(y, X["x0"], strict=True)
    ]
    assert list_leaks(X[[]], y, EventLog.of(events)) == [
        ("leak_event", "closed"),
        ("leak_event", "write-off"),
    ]


def test_a_rare_class_is_not_lost_in_sampling():
    y = np.arange(200_000) % 10_000 == 0
    assert list_leaks(pd.DataFrame({"written off": y * 1.0}), y) == [("leak_column", "written off")]


def test_the_public_tables(public_data):
    bike = pd.read_csv(public_data / "tables" / "bike_hour.csv.gz")
    assert list_leaks(bike.drop(columns="cnt"), bike["cnt"]) == [("leak_combination", "casual", "registered")]
    for file in (public_data / "tasks").glob("*.train.csv.gz"):
        task = pd.read_csv(file)
        assert list_leaks(task.drop(columns="y"), task["y"]) == [], file.name
