import numpy as np
import pandas as pd
import pytest

from semma import EnsembleRegressor
from semma.ensemble.preparation import Preparation
from semma.ensemble.rows import Rows
from semma.ensemble.target_statistics import append_means, learn_means
from semma.storage import load_state, save_state


def towns(rows):
    random = np.random.default_rng(0)
    town = random.integers(0, 60, rows)
    return pd.DataFrame({"town": [f"T{each}" for each in town]}), random.normal(size=60)[town], random


def training_rows(X, y, weights):
    preparation = Preparation().fit(X)
    return Rows(preparation, preparation.encode(X), y, weights)


def test_a_level_gets_its_weighted_mean_shrunk_and_a_new_one_gets_none():
    X, y, random = towns(2000)
    weights = random.uniform(0.5, 1.5, len(X))
    rows = training_rows(X, y, weights)
    means, _ = learn_means(rows, 0)
    frame = X.assign(weight=weights, excess=weights * (y - np.average(y, weights=weights)))
    sums = frame.groupby("town").transform("sum")
    assert append_means(rows, means).encoded[:, 0] == pytest.approx(
        sums.excess / (sums.weight + 30), abs=1e-6
    )
    new = Rows(rows.preparation, rows.preparation.encode(pd.DataFrame({"town": ["elsewhere", None]})))
    assert not append_means(new, means).encoded.any()


def test_a_training_rows_own_target_does_not_show_in_its_statistic():
    X, _, _ = towns(2000)
    rows = training_rows(X, np.eye(1, len(X))[0], np.ones(len(X)))
    means, recoded = learn_means(rows, 0)
    assert recoded.encoded[0, 0] <= 0 < append_means(rows, means).encoded[0, 0]


def test_stored_boosting_knows_each_towns_effect(tmp_path):
    X, effect, random = towns(3000)
    model = EnsembleRegressor(["random boosting"], cv=2).fit_pool(X, effect + random.normal(size=len(X)))
    save_state(model.choose("best single").to_state(explained=False), tmp_path / "model")
    stored = EnsembleRegressor.from_state(load_state(tmp_path / "model"))
    assert np.array_equal(stored.predict(X), model.predict(X))
    assert np.mean((stored.predict(X) - effect) ** 2) < 0.1
