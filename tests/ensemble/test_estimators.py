import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import FactorAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from semma import ComponentFilter, ComponentMixer, EnsembleClassifier, EnsembleRegressor, InputError
from semma.ensemble.kinds import COMBINERS, check_models
from semma.ensemble.losses import error, find_best_constant
from semma.ensemble.preparation import Preparation
from semma.storage import load_state, save_state

DEFAULT_POOL = tuple(check_models(None, classes=False))
QUICK = {"regression": {}, "boosting": {"trees": 30}}


def customers(rows, seed=0):
    """Inputs, and a score that depends on `late`, `plan` and `bill` only."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "late": random.normal(size=rows),
            "bill": random.uniform(0, 200, rows),
            "plan": random.choice(["basic", "plus", "pro"], rows, p=[0.5, 0.3, 0.2]),
            "age": np.where(random.random(rows) < 0.1, np.nan, random.normal(40, 9, rows)),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, rows), "D"),
        }
    )
    return X, (1.5 * X.late + (X.plan == "pro") + X.bill / 100 - 1).to_numpy()


def make_task(criterion, rows, seed=0):
    X, score = customers(rows, seed)
    random = np.random.default_rng(seed + 100)
    if criterion in ("log_loss", "brier"):
        return X, (random.logistic(size=rows) < score).astype(int), EnsembleClassifier
    return X, 100 + 10 * score + random.normal(0, 3, rows), EnsembleRegressor


@pytest.fixture(scope="module")
def classifier():
    X, y, _ = make_task("log_loss", 1500)
    return EnsembleClassifier().fit(X, np.where(y, "yes", "no"))


@pytest.mark.parametrize("kind", [EnsembleRegressor, EnsembleClassifier])
@pytest.mark.slow
def test_scikit_learns_checks(kind, monkeypatch):
    # Shorter training only: the checks fit a hundred times.
    monkeypatch.setattr("semma.ensemble.mixer._MAX_REPEATS", 1)
    monkeypatch.setattr("semma.ensemble.decomposition._NMF_ITERATIONS", 5)
    reason = "The base estimators sample rows, and count them in leaves."
    check_estimator(
        kind({"regression": {}, "tree": {}}, cv=2, n_jobs=1),
        expected_failed_checks={"check_sample_weight_equivalence_on_dense_data": reason},
        on_skip=None,
    )


@pytest.mark.parametrize("combiner", [ComponentFilter(), ComponentMixer()], ids=repr)
@pytest.mark.slow
def test_scikit_learns_checks_of_a_combiner(combiner, monkeypatch):
    monkeypatch.setattr("semma.ensemble.mixer._MAX_REPEATS", 1)
    monkeypatch.setattr("semma.ensemble.decomposition._NMF_ITERATIONS", 5)
    check_estimator(combiner, on_skip=None)


def test_calibration_passes_its_weights_to_the_ensemble():
    X, y, _ = make_task("log_loss", 180)
    calibrated = CalibratedClassifierCV(EnsembleClassifier(["regression"], cv=2), cv=2)
    inner = calibrated.fit(X, y, sample_weight=1 + 9 * y).calibrated_classifiers_[0].estimator
    assert inner.predict_proba(X)[:, 1].mean() > y.mean() + 0.15


@pytest.mark.parametrize("criterion", ["mse", "mae", "mape", "brier"])
def test_every_member_and_combiner_learns(criterion):
    X, y, kind = make_task(criterion, 1000)
    model = kind(criterion=criterion, cv=2).fit(X[:600], y[:600])
    predicted = model.predict_all(X[600:])
    pool = [*DEFAULT_POOL, *["points"] * (criterion == "brier")]
    assert list(predicted) == [*pool, *(name for name in COMBINERS if name != "AMUSE")]
    naive = error(criterion, y[600:], find_best_constant(criterion, y[:600]))
    errors = predicted.apply(lambda column: error(criterion, y[600:], column) / naive)
    assert errors.max() < 0.9
    assert errors["mixer"] < 1.1 * errors.min()


def test_probabilities_come_close_to_the_truth(classifier):
    X, score = customers(2000, seed=1)
    assert np.abs(classifier.predict_proba(X)[:, 1] - 1 / (1 + np.exp(-score))).mean() < 0.04
    assert np.mean((classifier.predict(X) == "yes") == (score > 0)) > 0.93


def test_odds_ratios_importance_and_reasons_find_what_was_planted(classifier):
    ratios = classifier.coefficients_.set_index("term")["odds ratio"]
    assert np.log(ratios[["late", "plan = pro", "bill"]]).tolist() == pytest.approx([1.5, 1, 0.01], rel=0.3)
    assert classifier.importance_.input.tolist()[:3] == ["late", "bill", "plan"]
    X, _ = customers(500, seed=1)
    effects = classifier.contributions(X)
    assert effects.late.corr(X.late) > 0.95
    assert effects.plan[X.plan == "pro"].min() > 0 > effects.plan[X.plan == "basic"].max()


@pytest.mark.parametrize(("rows", "idle"), [(30, 2), (600, 3), (150, 300)])
@pytest.mark.slow
def test_importance_goes_to_the_cause_and_not_to_its_echo_or_to_idle_inputs(rows, idle):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows, idle + 1))).rename(columns={0: "cause"}).rename(columns=str)
    X["echo"] = (X.cause + random.normal(size=rows) > 0).astype(int)
    model = EnsembleRegressor(["regression", "boosting"]).fit(X, 6 * X.cause + random.normal(size=rows))
    shares = model.importance_.set_index("input").share
    assert shares["cause"] > (5 if idle < rows else 1.5) * shares.drop("cause").max()


def test_a_stored_model_gives_the_same_bits_in_any_batch(classifier, tmp_path):
    save_state(classifier.to_state(), tmp_path / "model")
    stored = EnsembleClassifier.from_state(load_state(tmp_path / "model"))
    X = customers(120, seed=1)[0]
    X.loc[0, ["plan", "late", "bill"]] = "new", np.inf, 1e15
    whole = classifier.predict_all(X)
    assert whole.notna().all(axis=None)
    assert whole.equals(pd.concat([stored.predict_all(part) for part in (X[:1], X[1:70], X[70:], X[:0])]))
    assert stored.contributions(X).equals(classifier.contributions(X))
    assert stored.predict(X).tolist() == classifier.predict(X).tolist()


def test_scoring_loads_nothing_that_only_training_needs(classifier, tmp_path):
    save_state(classifier.to_state(), tmp_path / "model")
    customers(3)[0].to_parquet(tmp_path / "rows.parquet")
    script = (
        "import sys, pathlib, pandas, semma, semma.storage\n"
        "model = semma.EnsembleClassifier.from_state(semma.storage.load_state(pathlib.Path('model')))\n"
        "model.predict(pandas.read_parquet('rows.parquet'))\n"
        "print({'lightgbm', 'sklearn.linear_model', 'sklearn.decomposition'} &"
        " set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "set()"


def test_threads_and_dask_workers_change_nothing():
    distributed = pytest.importorskip("distributed")
    X, y, _ = make_task("mae", 300)

    def figures(n_jobs):
        model = EnsembleRegressor(criterion="mae", cv=2, n_jobs=n_jobs).fit(X, y)
        return pd.concat([model.oof_, model.predict_all(X)])

    alone = figures(1)
    assert figures(3).equals(alone)
    with (
        distributed.Client(
            processes=False, dashboard_address="127.0.0.1:0", protocol="tcp://", host="127.0.0.1"
        ),
        parallel_config("dask"),
    ):
        assert figures(-1).equals(alone)


def test_own_estimators_are_cross_validated_as_scikit_learn_does():
    X, y, _ = make_task("mse", 200)
    encoder = make_column_transformer((OneHotEncoder(), ["plan"]), ("passthrough", ["late"]))
    pipeline = make_pipeline(encoder, LinearRegression())
    model = EnsembleRegressor([("mine", pipeline), LinearRegression(), "tree"], cv=KFold(3)).fit(X, y)
    assert model.oof_["mine"].to_numpy() == pytest.approx(cross_val_predict(pipeline, X, y, cv=3))
    assert model.best_single_ == "LinearRegression"
    assert model.score(X, y) > 0.9


def test_own_classifiers_need_no_probabilities():
    X, y, _ = make_task("log_loss", 300)
    model = EnsembleClassifier([LinearSVC(), LogisticRegression()], champion="LinearSVC").fit(X, y)
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_a_group_is_never_on_both_sides(cv):
    random = np.random.default_rng(0)
    groups = np.tile(np.arange(60), 3)
    X, y = random.normal(size=(60, 2))[groups], random.normal(size=60)[groups]
    model = EnsembleRegressor({"memory": KNeighborsRegressor(1)}, cv=cv).fit(X, y, groups=groups)
    assert not np.isclose(model.oof_["memory"], y).any()


def test_with_time_ordered_folds_no_model_sees_the_future():
    X, y, _ = make_task("mse", 400)
    changed = np.r_[y[:300], y[300:] + 50]
    first, second = (EnsembleRegressor(cv=TimeSeriesSplit(3)).fit(X, target) for target in (y, changed))
    assert first.oof_[:100].isna().all(axis=None)
    assert first.oof_[100:].notna().all(axis=None)
    assert first.oof_[100:300][list(DEFAULT_POOL)].equals(second.oof_[100:300][list(DEFAULT_POOL)])
    assert "AMUSE" in first.filters_
    # The final models do learn from the latest rows.
    assert (second.predict_all(X) - first.predict_all(X))[list(DEFAULT_POOL)].mean().min() > 5


def test_existing_scores_are_improved_with_no_other_column():
    random = np.random.default_rng(0)
    score = random.normal(0, 2, 3000)
    y = random.logistic(size=3000) < score
    given = pd.DataFrame(
        1 / (1 + np.exp(-score[:, None] / 3 - random.normal(0, 0.2, (3000, 2)))), columns=["a", "mean"]
    )
    given.iloc[::50, 0] = np.nan
    model = EnsembleClassifier().fit(None, y[:1500], predictions=given[:1500])
    assert model.members_ == ["a", "mean (given)"]
    predicted = model.predict_proba(None, given[1500:])[:, 1]
    assert error("log_loss", y[1500:], predicted) < 0.92 * error("log_loss", y[1500:], given["mean"][1500:])
    with pytest.raises(InputError, match='predictions "a", so pass them too'):
        model.predict(pd.DataFrame(index=range(3)))


def test_a_baseline_lets_even_trees_follow_amounts_they_never_saw():
    X, score = customers(600)
    last = np.random.default_rng(1).lognormal(6, 1, 600) * np.repeat([1, 100], 300)
    y = last + 10 * score
    model = EnsembleRegressor(["tree", "forest"], "mae", cv=3).fit(X[:300], y[:300], baseline=last[:300])
    assert error("mae", y[300:], model.predict(X[300:], baseline=last[300:])) < 0.7 * error("mae", y, last)
    assert np.isfinite(model.predict(X[:2], baseline=[np.nan, 5])).all()
    with pytest.raises(InputError, match="Pass `baseline`"):
        model.predict(X)


@pytest.mark.slow
def test_five_events_in_ten_thousand_give_about_the_base_rate():
    X, _ = customers(10_000)
    probabilities = (
        EnsembleClassifier(cv=3)
        .fit(X, np.arange(10_000) % 2000 == 0)
        .predict_proba(customers(2000, 1)[0])[:, 1]
    )
    assert 0.0001 < probabilities.mean() < 0.002


@pytest.mark.parametrize("rows", [2, 30])
@pytest.mark.parametrize("criterion", ["mape", "log_loss"])
def test_a_handful_of_rows(criterion, rows):
    X, y, kind = make_task(criterion, rows)
    y = np.arange(rows) == 0 if criterion == "log_loss" else y
    predicted = kind(criterion=criterion).fit(X, y).predict_all(customers(50, 1)[0])
    assert predicted.ge(0).all(axis=None)
    assert predicted.le(2 * y.max()).all(axis=None)


@pytest.mark.parametrize("scale", [1e-9, 1e12, -1])
def test_the_targets_unit_does_not_matter(scale):
    X, y, _ = make_task("mape", 300)
    model = EnsembleRegressor(QUICK, "mape", cv=2).fit(X, y * scale)
    assert error("mape", y * scale, model.predict(X)) < 0.03


def test_a_constant_target_is_predicted():
    X, _ = customers(150)
    assert EnsembleRegressor(cv=2).fit(X, np.full(150, 7)).predict_all(X).to_numpy() == pytest.approx(7)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (EnsembleRegressor(criterion="mape"), {}, "zero in 20 of 40"),
        (EnsembleRegressor(criterion="brier"), {}, "one of mse, mae, mape"),
        (EnsembleRegressor(champion="AMUSE"), {}, "time order"),
        (EnsembleRegressor(cv=[([0, 1], [1, 2])]), {}, "also holds out"),
        (EnsembleRegressor(), {"groups": [1] * 40}, "one group"),
        (EnsembleRegressor(), {"X": pd.DataFrame({"same": [1] * 40})}, "nothing to learn from"),
        (EnsembleRegressor(), {"y": [np.nan] * 40}, "missing or infinite"),
        (EnsembleRegressor(), {"baseline": [1]}, "but 1 of `baseline`"),
        (EnsembleClassifier(), {"y": [1] * 40}, "only one class"),
        (EnsembleClassifier(), {"y": [1, 2, 3, 3] * 10}, "has 3 classes"),
        (EnsembleClassifier(), {"predictions": pd.DataFrame({"points": [620] * 40})}, "between 0 and 1"),
        (EnsembleClassifier(), {"predictions": pd.DataFrame({"grade": ["A"] * 40})}, "must be numbers"),
        (EnsembleClassifier(), {"predictions": pd.DataFrame({"p": [np.nan] * 40})}, "are empty"),
    ],
)
def test_bad_input_is_refused_before_any_fitting(model, arguments, message, monkeypatch):
    monkeypatch.setattr("semma.ensemble.pool._fit_fold", None)
    with pytest.raises(InputError, match=message):
        model.fit(**{"X": customers(40)[0], "y": [0, 1] * 20} | arguments)


def test_the_next_bill_beats_repeating_the_last(public_data):
    bills = pd.read_csv(public_data / "tables" / "taiwan_bills.csv.gz").query("ID <= 6000")
    months = [rows.set_index("ID").drop(columns="month") for _, rows in bills.groupby("month")]
    train, test = (pd.concat(months[first : first + 3], axis=1, keys=[3, 2, 1]) for first in (1, 2))
    model = EnsembleRegressor(["boosting", "network"], "mae", cv=3)
    model.fit(train, months[4].bill, baseline=months[3].bill)
    predicted = model.predict(test, baseline=months[4].bill)
    assert error("mae", months[5].bill, predicted) < 0.92 * error("mae", months[5].bill, months[4].bill)


def test_gaps_in_predictions_of_other_units_are_filled_in_those_units():
    random = np.random.default_rng(0)
    y = random.normal(20, 4, 400)
    given = pd.DataFrame({"points": 200 + 10 * random.normal(y, 0.5), "amount": random.normal(y, 1)})
    given.loc[::10, "points"] = given.loc[5::10, "amount"] = np.nan
    model = EnsembleRegressor().fit(None, y[:300], predictions=given[:300])
    stored = EnsembleRegressor.from_state(model.to_state())
    assert error("mse", y[300:], stored.predict(None, given[300:])) < 0.5


def test_a_model_holds_no_level_of_a_few_recurring_customers():
    customers = np.repeat(np.arange(60), 5)
    X = pd.DataFrame({"town": np.select([customers < 9, customers < 19], ["Hamlet", "Village"], "City")})
    y = np.random.default_rng(0).normal(size=300)
    for labels in ({"groups": customers}, {"groups": customers % 3, "customers": customers}):
        model = EnsembleRegressor(["regression"]).fit(X, y, **labels)
        assert set(model.coefficients_.term) == {"town = Village", "town is another level"}
        assert "Hamlet" not in str(model.to_state())


def test_the_steps_give_what_one_call_gives_and_take_combiners_of_ones_own():
    X, y, _ = make_task("mse", 300)
    whole = EnsembleRegressor(QUICK, cv=2).fit(X, y)
    steps = EnsembleRegressor(QUICK, cv=2).fit_pool(X, y)
    assert steps.oof_.equals(whole.oof_[list(QUICK)])
    steps.fit_combiners({"chain": ComponentFilter(["pca", FactorAnalysis(1)])})
    steps.fit_combiners({"mixer": ComponentMixer(random_state=steps.pool_.seed)})
    assert np.array_equal(steps.choose("mixer").predict(X), whole.predict(X))
    stored = EnsembleRegressor.from_state(steps.choose("chain").to_state())
    assert np.array_equal(stored.predict(X), steps.filters_["chain"].predict(steps.predict_all(X)))


@pytest.mark.parametrize("criterion", ["mse", "mae", "log_loss"])
def test_weights_decide_between_rows_that_disagree(criterion):
    X, y, kind = make_task(criterion, 1000)
    counts = np.arange(1000) % 2 == 0
    contrary = np.where(counts, y, 1 - y if criterion == "log_loss" else 220 - y)
    weights = np.where(counts, 50, 1)
    pool = [*DEFAULT_POOL, *[KNeighborsRegressor()] * (criterion == "mse")]
    model = kind(pool, criterion, cv=2).fit(X[:600], contrary[:600], sample_weight=weights[:600])
    refitted = model.refit_copy(X[:600], contrary[:600], sample_weight=weights[:600])
    naive = error(criterion, y[600:], find_best_constant(criterion, y))
    for fitted in (model, refitted):
        assert fitted.predict_all(X[600:]).apply(lambda p: error(criterion, y[600:], p)).max() < 0.97 * naive


@pytest.mark.parametrize(("criterion", "seed"), [("log_loss", 0), ("mse", 1), ("mae", 2), ("mape", 3)])
def test_monotone_holds_for_every_member_and_combiner_though_the_truth_turns_round(criterion, seed):
    X, _ = customers(700, seed)
    random = np.random.default_rng(seed)
    score = X.late + 2 * np.sin(3 * X.late) + np.cos(X.bill / 20) * (X.plan == "pro") - X.bill / 100
    score += np.nan_to_num(np.sin(X.age / 4)) + random.logistic(0, 0.3, 700)
    kind, y = (EnsembleClassifier, score > 0) if criterion == "log_loss" else (EnsembleRegressor, score + 20)
    monotone = {"late": "up", "bill": "down", "age": "up"}
    preparation = Preparation(bands={"age": [30, 35, 40, 50]})
    model = kind(criterion=criterion, cv=2, monotone=monotone, preparation=preparation).fit(X, y)
    before = model.predict_all(X)
    assert before["mixer"].corr(score) > 0.5
    for name, direction in monotone.items():
        step = random.exponential(X[name].std(), 700) * (1 if direction == "up" else -1)
        assert (model.predict_all(X.assign(**{name: X[name] + step})) - before).min(axis=None) > -1e-9
