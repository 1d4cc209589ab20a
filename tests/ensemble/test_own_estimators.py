import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingRegressor, HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from semma import EnsembleClassifier, EnsembleRegressor, InputError
from semma.data.training import training_cases
from semma.demo import write_demo
from semma.ensemble.preparation import Preparation
from semma.storage import load_state, save_state
from semma.study.loading import load_study

pytest.importorskip("skl2onnx")

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "days late": RANDOM.normal(size=400),
        "1st bill": np.where(RANDOM.random(400) < 0.1, np.nan, RANDOM.uniform(0, 2, 400)),
        "płan": RANDOM.choice(["basic", "plus"], 400),
        "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.integers(0, 900, 400), "D"),
    }
)
Y = X["days late"] + (X["płan"] == "plus") + RANDOM.normal(size=400)
ENCODER = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["płan"]), (SimpleImputer(), ["days late", "1st bill"])
)


@pytest.mark.parametrize(
    ("estimator", "columns"),
    [
        (ExtraTreesClassifier(5, min_samples_leaf=10), list(X)),
        (GradientBoostingRegressor(n_estimators=10), ["days late"]),
        (MLPRegressor(hidden_layer_sizes=8, tol=1), list(X)),
        (make_pipeline(ENCODER, LogisticRegression()), list(X)),
        (make_pipeline(SimpleImputer(), StandardScaler(), LinearRegression()), ["days late", "1st bill"]),
    ],
)
def test_a_stored_estimator_predicts_as_it_did_in_any_batch(estimator, columns, tmp_path):
    kind, y = (EnsembleClassifier, Y > 0) if hasattr(estimator, "predict_proba") else (EnsembleRegressor, Y)
    model = kind({"mine": estimator}, cv=2).fit(X[columns][:100], y[:100])
    save_state(model.to_state(), tmp_path / "model")
    stored = kind.from_state(load_state(tmp_path / "model"))
    new = X[columns][100:].copy()
    new.iloc[0, 0] = np.nan
    whole = stored.predict_all(new)
    assert whole["mine"].to_numpy() == pytest.approx(model.predict_all(new)["mine"], abs=1e-4)
    stored = pickle.loads(pickle.dumps(kind.from_state(stored.to_state())))
    assert whole.equals(pd.concat([stored.predict_all(part) for part in (new[:1], new[1:], new[:0])]))


def test_a_copy_that_predicts_otherwise_is_refused(monkeypatch):
    model = EnsembleRegressor([LinearRegression()], cv=2).fit(X, Y)
    monkeypatch.setattr(LinearRegression, "predict", lambda self, X: 2 * X @ self.coef_)
    with pytest.raises(InputError, match="predicts otherwise"):
        model.to_state()


@pytest.mark.parametrize(
    ("estimator", "message"), [(LinearSVC(), "no probabilities"), (KernelRidge(), "ONNX")]
)
def test_what_cannot_be_converted_is_refused(estimator, message):
    kind, y = (EnsembleClassifier, Y > 0) if isinstance(estimator, LinearSVC) else (EnsembleRegressor, Y)
    with pytest.raises(InputError, match=message):
        kind([estimator], cv=2).fit(X, y).to_state()


def test_an_estimator_that_cannot_be_stored_is_refused_before_the_pool_is_fitted(monkeypatch):
    monkeypatch.setattr("semma.ensemble.pool._fit_fold", None)
    with pytest.raises(InputError, match="LinearSVC cannot be stored as ONNX: it gives no probabilities"):
        EnsembleClassifier(["regression", LinearSVC()]).fit_pool(X, Y > 0, require_storable=True)


def test_histogram_boosting_and_naive_bayes_are_stored_and_predict_alike_in_any_batch(tmp_path):
    train = training_cases(load_study(write_demo(tmp_path, customers=900))).train
    pool = [HistGradientBoostingClassifier(max_iter=10), GaussianNB()]
    model = EnsembleClassifier(pool, cv=2).fit_pool(train.inputs, train.y, require_storable=True)
    stored = EnsembleClassifier.from_state(model.choose("best single").to_state(explained=False))
    expected = stored.predict_all(train.inputs).to_numpy()
    assert expected == pytest.approx(model.predict_all(train.inputs).to_numpy(), abs=1e-4)
    for rows in (slice(0, None, 2), slice(1, None, 2), slice(3, None)):
        assert stored.predict_all(train.inputs[rows]).to_numpy() == pytest.approx(expected[rows], rel=1e-10)


def test_bands_hold_for_an_own_estimator_or_are_refused():
    X = pd.DataFrame({"age": np.random.default_rng(0).uniform(18, 80, 300)})
    settings = {"cv": 2, "champion": "mine", "preparation": Preparation({"age": [30, 50]})}
    fitted = EnsembleRegressor({"mine": LinearRegression()}, **settings).fit(X, X["age"])
    assert len(np.unique(fitted.predict(X).round(6))) == 3
    with pytest.raises(InputError, match='bands of "age" would not hold'):
        EnsembleRegressor({"mine": make_pipeline(LinearRegression())}, **settings).fit(X, X["age"])
