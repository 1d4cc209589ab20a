import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from semma import InputError, PointsScorecard
from semma.points import shapes
from semma.points.binning import fine_ranges
from semma.storage import load_state, save_state


def simulated(size=6000, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": random.lognormal(10, 0.5, size),
            "age": random.uniform(20, 80, size),
            "late": random.poisson(1, size).astype(float),
            "region": random.choice(["north", "south", "east", "west", None], size),
            "noise": random.normal(size=size),
        }
    )
    odds = -2.5 - 1.2 * (np.log(X.income) - 10) + ((X.age - 50) / 22) ** 2 + 0.8 * (X.region == "east")
    coded, blank = random.random(size) < 0.04, random.random(size) < 0.1
    odds += np.where(coded, -1.5, np.where(blank, 1.5, 0.5 * X.late))
    X["late"] = np.where(coded, 999, np.where(blank, np.nan, X.late))
    return X, (random.random(size) < expit(odds)).astype(int), expit(odds)


X, Y, _ = simulated()


@pytest.fixture(scope="module")
def card():
    return PointsScorecard().fit(X, Y)


def points_of(card, name):
    return card.points_.query("input == @name").set_index("bin")["points"]


def is_in(label, value):
    """Reads a printed band as a person would."""
    if pd.isna(value) or label == "missing":
        return pd.isna(value) and label == "missing"
    if isinstance(value, str):
        return value in label.split(", ")
    words = label.replace(",", "").split()
    if words[0] in ("code", "under"):
        return value == float(words[1]) if words[0] == "code" else value < float(words[1])
    return float(words[0]) <= value < (np.inf if words[-1] == "more" else float(words[-1]))


def test_adding_up_the_printed_card_by_hand_gives_the_prediction(card):
    new, lines = simulated(100, seed=1)[0], card.points_.to_dict("records")
    totals = [
        # A code's line follows the range that it would otherwise fall in.
        sum(
            {
                line["input"]: line["points"] for line in lines if is_in(line["bin"], row[line["input"]])
            }.values()
        )
        for row in new.to_dict("records")
    ]
    assert card.points_["points"].dtype.kind == "i"
    assert card.score_points(new).tolist() == totals
    assert card.predict_proba(new)[:, 1] == pytest.approx(1 / (1 + 50 * 2 ** ((np.array(totals) - 600) / 20)))


def test_it_finds_the_planted_effects(card):
    new, y, truth = simulated(20_000, seed=2)
    predicted = card.predict_proba(new)[:, 1]
    assert roc_auc_score(y, predicted) > roc_auc_score(y, truth) - 0.012
    assert predicted.mean() == pytest.approx(truth.mean(), abs=0.012)
    assert set(card.inputs_) == {"income", "age", "late", "region"}
    assert points_of(card, "income").drop("missing").is_monotonic_increasing
    age, late = points_of(card, "age").drop("missing"), points_of(card, "late")
    assert max(age.iloc[0], age.iloc[-1]) < age.max() - 20
    assert late["missing"] < late["under 1"] < late["code 999"]
    assert points_of(card, "region").idxmin() == "east" and "missing" in points_of(card, "region")


def test_counts_and_weight_of_evidence(card):
    line = card.points_.query("input == 'late' and bin == 'missing'").iloc[0]
    y = Y[X.late.isna()]
    assert (line["count"], line["events"], line["event rate"]) == (len(y), y.sum(), y.mean())
    assert line["WoE"] == pytest.approx(logit(Y.mean()) - logit(y.mean()))
    assert (card.points_.groupby("input")["count"].sum() == len(X)).all()


def test_contributions_add_up_to_the_distance_from_the_average(card):
    odds = card.decision_function(X)
    assert card.contributions(X).sum(axis=1).to_numpy() == pytest.approx(odds - odds.mean())


def test_limits_and_scaling():
    card = PointsScorecard(2, 3, base_points=1000, base_odds=4, points_to_double=80).fit(X, Y)
    assert len(card.inputs_) == 2 and all(each.ordered <= 3 for each in card.characteristics_)
    assert card.log_odds(np.array([1000, 1080])) == pytest.approx(-np.log([4, 8]))
    assert card.predict_proba(X)[:, 1].mean() == pytest.approx(Y.mean(), abs=0.005)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from(["age", "late", "income"]), st.sampled_from(["up", "down"]))
def test_a_forced_direction_holds_whatever_the_data_say(seed, name, way):
    X, y, _ = simulated(800, seed)
    card = PointsScorecard(monotone={name: way}).fit(X, y)
    grid = np.unique(X[name].dropna())
    risk = card.decision_function(X.iloc[[0] * len(grid)].assign(**{name: grid}))
    assert (np.diff(risk) * (1 if way == "up" else -1) >= 0).all()


def test_the_analysts_bands_are_kept():
    bands = {"age": [30, 45.5, 46, 70], "region": [["east", "west"]], "late": [1, 3]}
    card = PointsScorecard(bands=bands, special_codes={"late": [999]}).fit(X, Y)
    ages = ["under 30", "30 to under 45.5", "45.5 to under 46", "46 to under 70", "70 or more", "missing"]
    assert list(points_of(card, "age").index) == ages
    assert set(points_of(card, "region").index) == {"east, west", "north", "south", "missing", "any other"}
    assert "code 999" in points_of(card, "late")


def test_weights_undo_oversampling_whatever_their_scale():
    kept = (Y == 1) | (np.arange(len(Y)) % 3 == 0)
    weights = np.where(Y[kept] == 1, 1.0, 3.0)
    first, second = (PointsScorecard().fit(X[kept], Y[kept], scale * weights) for scale in (1, 1024))
    assert first.predict_proba(X)[:, 1].mean() == pytest.approx(Y.mean(), abs=0.015)
    assert first.points_.equals(second.points_)


def test_no_level_of_under_ten_customers_is_stored_or_counted():
    customers = np.arange(len(X))
    customers[:60] %= 3
    secret = X.assign(region=np.where(customers < 3, "Ann's farm", X.region))
    card = PointsScorecard().fit(secret, np.where(customers < 3, 1, Y), customers=customers)
    assert "Ann" not in json.dumps(card.to_state(), default=np.ndarray.tolist)
    assert pd.isna(card.points_.query("bin == 'any other'")["count"].item())


def test_a_stored_card_is_the_same_card(card, tmp_path):
    save_state(card.to_state(), tmp_path / "card")
    loaded = PointsScorecard.from_state(load_state(tmp_path / "card"))
    assert loaded.points_.equals(card.points_)
    assert loaded.contributions(X).equals(card.contributions(X))
    assert (loaded.predict_proba(X[X.columns[::-1]]) == card.predict_proba(X)).all()


def test_awkward_columns():
    awkward = X.assign(
        empty=np.nan,
        constant=1,
        day=pd.Timestamp("2025-01-01") + pd.to_timedelta(Y, "D"),
        name=[f"n{row}" for row in range(len(X))],
        wild=X.noise.mask(X.index == 0, 1e300).mask(X.index == 1, -np.inf),
        flag=pd.array(X.age > 70, "boolean"),
    )
    card = PointsScorecard().fit(awkward, Y)
    assert not {"empty", "constant", "day", "name"} & set(card.inputs_)
    unseen = card.predict_proba(awkward.assign(region="moon", income=np.nan))[:, 1]
    assert unseen.mean() == pytest.approx(Y.mean(), abs=0.04)


def test_with_nothing_to_learn_every_row_gets_the_average():
    card = PointsScorecard().fit(X[["noise"]] * 0, Y)
    assert card.points_.empty
    assert card.predict_proba(X)[:, 1] == pytest.approx(Y.mean(), abs=0.005)


def test_an_input_that_separates_the_classes_gives_finite_points():
    card = PointsScorecard().fit(X.assign(leak=Y), Y)
    assert (card.predict(X.assign(leak=Y)) == Y).all() and card.points_["points"].abs().max() < 2000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_inputs": 0}, "max_inputs"),
        ({"points_to_double": -20}, "above 0"),
        ({"monotone": {"incme": "up"}}, 'Did you mean "income"'),
        ({"monotone": {"region": "up"}}, "no order"),
        ({"bands": {"age": [40, 30]}}, "rising numbers"),
        ({"bands": {"age": list(range(300))}}, "up to 250"),
        ({"special_codes": {"region": ["east"]}}, "is a category"),
        ({"special_codes": {"late": 999}}, "list of numbers"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InputError, match=message):
        PointsScorecard(**options).fit(X, Y)


def test_a_lacking_input_is_named(card):
    with pytest.raises(InputError, match='input "age"'):
        card.predict(X.drop(columns="age"))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=40))
def test_fine_bands_rise_and_hold_ten_rows(distinct):
    values = np.repeat(distinct, 7)
    fine = fine_ranges("x", values, np.arange(len(values)), [])
    assert (np.diff(fine.edges) > 0).all()
    assert (fine.number_bands(values) == np.digitize(values, fine.edges)).all()
    assert np.bincount(fine.number_bands(values)).min() >= min(10, len(values))


@pytest.mark.parametrize(
    ("distinct", "customers", "codes"),
    [
        ([0, 1, 2, 13, 96, 98], 60, [96, 98]),
        ([-999, 0, 5, 40], 60, [-999]),
        ([0, 550, 600, 720], 60, [0]),
        ([10, 20, 30, 100], 60, []),
        ([0, 1, 2, 999], 9, []),
        ([0, 1], 60, []),
    ],
)
def test_what_counts_as_a_special_code(distinct, customers, codes):
    values = np.repeat(distinct, 60).astype(float)
    assert fine_ranges("x", values, np.arange(len(values)) % customers, None).special == codes


@pytest.mark.parametrize("seed", range(5))
def test_shapes_against_dense_algebra(seed):
    random = np.random.default_rng(seed)
    weight = random.uniform(1, 30, 9)
    pull = weight * random.normal(0, 0.3, 9).cumsum()
    steps, fits = np.diff(np.eye(9), axis=0), []
    for variance in shapes._STEP_VARIANCES:
        prior = steps.T @ steps / variance + np.diag(np.eye(9)[0])
        effects = np.linalg.solve(prior + np.diag(weight), pull)
        fits.append(
            (pull @ effects - np.linalg.slogdet(np.eye(9) + np.linalg.inv(prior) * weight)[1], effects)
        )
    effects = shapes.smoothed(pull, weight, 9)[0]
    assert effects == pytest.approx(max(fits, key=lambda fit: fit[0])[1])
    rising = shapes.constrained(effects, pull, weight, 9, np.array([0, *[np.inf] * 4]))[0]
    assert rising == pytest.approx(isotonic_regression(effects, weights=weight).x)


@parametrize_with_checks(
    [PointsScorecard()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Weights are relative, and not counts of rows."
    },
)
def test_scikit_learns_conventions(estimator, check):
    check(estimator)
