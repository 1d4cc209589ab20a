import json
from math import log

import numpy as np
import pandas as pd
import pytest

from semma import EventLog, assess


def month(rows, seed, shift=0.0):
    random = np.random.default_rng(seed)
    inputs = pd.DataFrame({"bill": random.normal(shift, 1, rows), "age": random.integers(18, 80, rows)})
    inputs["region"] = random.choice(list("abcdefghijkl"), rows)
    events = EventLog.of(
        [["bill"] + ["reminder"] * int(late) for late in random.random(rows) < 0.1 + shift / 2]
    )
    return inputs, events, random.beta(1 + 2 * shift, 9, rows)


@pytest.fixture(scope="module")
def trained():
    return assess.Profile.of(*month(5000, 0))


def test_psi_by_hand():
    before, now = (pd.DataFrame({"plan": ["a"] * a + ["b"] * (10_000 - a)}) for a in (8000, 6000))
    profile = assess.Profile.of(before)
    row = assess.compute_drift(profile, profile.count(now)).iloc[0]
    assert row["psi"] == pytest.approx(-0.2 * log(0.6 / 0.8) + 0.2 * log(0.4 / 0.2))
    assert row["band"] == "moderate"
    assert abs(row["share now"] - row["share before"]) == pytest.approx(0.2)


def test_shifts_in_inputs_events_and_scores_are_found(trained):
    table = assess.compute_drift(trained, trained.count(*month(1000, 1, shift=0.8)))
    assert set(table.query("band == 'major'")["name"]) == {"bill", "reminder", "prediction"}
    assert set(table.query("name in ['age', 'region']")["band"]) == {"stable"}


@pytest.mark.parametrize("rows", [10, 30, 100])
def test_small_samples_do_not_drift(trained, rows):
    tables = pd.concat(
        assess.compute_drift(trained, trained.count(*month(rows, seed))) for seed in range(1, 30)
    )
    assert (tables["psi"] > 0.1).mean() > 0.1
    assert (tables["band"] != "stable").mean() < 0.01


def test_batches_add_up_to_the_whole_after_storage(trained):
    loaded = assess.Profile.from_state(json.loads(json.dumps(trained.to_state())))
    inputs, events, scores = month(300, 1)
    batches = np.split(np.arange(300), [1, 100])
    total = sum(loaded.count(inputs.iloc[rows], events[rows], scores[rows]) for rows in batches)
    assert total.to_state() == trained.count(inputs, events, scores).to_state()


def test_an_emptied_column_and_a_new_category_are_named_without_naming_the_category(trained):
    inputs = month(500, 1)[0].assign(bill=None, region="Ann's island").drop(columns="age")
    table = assess.compute_drift(trained, trained.count(inputs)).set_index("name")
    assert table["moved most"].to_dict() == {"bill": "(missing)", "region": "(other)"}
    assert set(table["band"]) == {"major"}


def test_a_profile_keeps_no_name_even_if_it_is_on_many_rows():
    ids = np.repeat(np.arange(20), 12)
    names = [f"Person {number}" for number in ids]
    profile = assess.Profile.of(
        pd.DataFrame({"name": names}), EventLog.of([[name] for name in names]), ids=ids
    )
    assert "Person" not in json.dumps(profile.to_state())


def test_under_ten_rows_show_nothing(trained):
    assert assess.compute_drift(trained, trained.count(*month(9, 1))).empty


def profile_periods(means):
    periods = [pd.DataFrame({"bill": np.random.default_rng(0).normal(mean, 1, 2000)}) for mean in means]
    profile = assess.Profile.of(pd.concat(periods))
    return profile.copy_with_periods(map(profile.count, periods))


@pytest.mark.parametrize(
    ("means", "mean_now", "expected_band"),
    [
        ([0, 2, 0, 2], 0, "stable"),  # a season that training saw
        ([0, 2, 0, 2], 1, "stable"),
        ([0, 2, 0, 2], 3, "major"),
        ([0, 1, 2, 3], 5, "stable"),  # a steady rise goes on
        ([0, 1, 2, 3], -1.5, "major"),
        ([3, 2, 1, 0], -2, "stable"),
        ([0, 0.01, 0.02, 0.03], 1, "major"),
    ],
)
def test_drift_is_measured_from_the_range_of_trainings_own_periods(means, mean_now, expected_band):
    stored = assess.Profile.from_state(json.loads(json.dumps(profile_periods(means).to_state())))
    now = pd.DataFrame({"bill": np.random.default_rng(1).normal(mean_now, 1, 2000)})
    assert assess.compute_drift(stored, stored.count(now))["band"][0] == expected_band


def test_chance_and_the_threshold_count_customers(trained):
    inputs = month(12, 1)[0].loc[np.repeat(np.arange(12), 100)]
    assert "major" in set(assess.compute_drift(trained, trained.count(inputs))["band"])
    assert set(assess.compute_drift(trained, trained.count(inputs, ids=inputs.index))["band"]) == {"stable"}
    assert assess.compute_drift(trained, trained.count(inputs, ids=inputs.index % 9)).empty
    ids = np.r_[np.zeros(100), np.arange(1, 901)]  # One customer has a tenth of the rows.
    assert trained.count(month(1000, 1)[0], ids=ids).customer_count == round(1000**2 / (100**2 + 900))


def test_the_score_and_the_most_important_inputs_are_leading(trained):
    profile = trained.copy_with_importances({"bill": 0.7, "age": 0.2, "region": 0.1})
    table = assess.compute_drift(profile, profile.count(*month(100, 1)))
    assert set(table["name"][table["leading"]]) == {"prediction", "bill", "age"}


def test_forty_customers_show_that_a_number_has_risen(trained):
    tables = [
        assess.compute_drift(trained, trained.count(month(40, seed, shift=1)[0])) for seed in range(1, 21)
    ]
    assert sum(table.set_index("name")["band"]["bill"] == "major" for table in tables) >= 18


def test_a_period_with_hardly_any_values_does_not_widen_the_range():
    profile = profile_periods([0, 0, 0])
    periods = [pd.DataFrame({"bill": [9.0] + [np.nan] * 99}), month(2000, 1)[0]]
    profile = profile.copy_with_periods(map(profile.count, periods))
    assert assess.compute_drift(profile, profile.count(month(2000, 2, shift=1)[0]))["band"][0] == "major"


def test_an_inputs_name_does_not_choose_its_bins():
    random = np.random.default_rng(0)
    before, after = (
        pd.DataFrame({"days_since_signup": random.uniform(*bounds, 2000)})
        for bounds in ((200, 1000), (3000, 9000))
    )
    profile = assess.Profile.of(before)
    assert assess.compute_drift(profile, profile.count(after))["band"].tolist() == ["major"]
