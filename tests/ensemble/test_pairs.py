import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from semma import EnsembleClassifier, EnsembleRegressor
from semma.ensemble.explanation import build_pair_table
from semma.ensemble.losses import error
from semma.ensemble.pairs import Pair, append_pairs
from semma.ensemble.preparation import Preparation
from semma.ensemble.rows import Rows

POOL = {"boosting": {"trees": 40, "learning_rate": 0.2}, "plain": {"kind": "boosting", "pairs": 0}}
TRUTHS = {
    "billed - paid": lambda X: abs(X.billed - X.paid) > 5,
    "billed / limit": lambda X: abs(X.billed / X.limit - 0.5) > 0.04,
    "paid * share": lambda X: abs(X.paid * X.share - 40) > 4,
}


def accounts(rows):
    random = np.random.default_rng(0)
    billed = random.lognormal(5, 1, rows).round(2)
    paid = billed + random.normal(0, 8, rows).round(2)
    return pd.DataFrame(
        {
            "billed": billed,
            "paid": paid,
            "limit": billed * random.uniform(1.5, 2.5, rows),
            "share": random.uniform(30, 50, rows) / paid,
            "age": random.integers(18, 80, rows),
        }
    )


def encoded(X):
    preparation = Preparation().fit(X)
    return Rows(preparation, preparation.encode(X))


@pytest.mark.parametrize("pair", TRUTHS)
def test_a_planted_pair_is_found_and_lowers_the_error_on_new_rows(pair):
    X = accounts(2500)
    y = np.random.default_rng(1).random(len(X)) < expit(4 * TRUTHS[pair](X) - 3)
    model = EnsembleClassifier(POOL, cv=2).fit_pool(X[:1500], y[:1500]).choose("boosting")
    assert build_pair_table(model.pool_).iloc[0].tolist() == ["boosting", pair, 1]
    predicted = model.predict_all(X[1500:])
    assert error("log_loss", y[1500:], predicted.boosting) < 0.9 * error(
        "log_loss", y[1500:], predicted.plain
    )

    state = model.to_state(explained=False)
    trees = state["pool"]["models"]["boosting"][0]["pieces"]["trees"]
    trees["pairs"] = json.loads(json.dumps(trees["pairs"]))
    assert EnsembleClassifier.from_state(state).predict_all(X[1500:]).equals(predicted)


def test_effects_of_single_inputs_are_not_taken_for_pairs():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.lognormal(size=(1500, 8)))
    y = np.log(X[0]) + (X[1] > 1) + random.normal(size=len(X))
    model = EnsembleRegressor(["boosting"], cv=3).fit_pool(X, y)
    assert build_pair_table(model.pool_).empty


def test_an_input_with_a_monotone_effect_joins_no_pair():
    X = accounts(1000)
    model = EnsembleClassifier(["boosting"], cv=2, monotone={"paid": "down"})
    model.fit_pool(X, TRUTHS["billed - paid"](X))
    assert not build_pair_table(model.pool_).pair.str.contains("paid").any()


def test_pairs_are_worked_out_in_the_inputs_own_units():
    X = accounts(300)[["billed", "paid"]]
    X.loc[:9, "paid"], X.loc[10:19, "paid"], X.loc[20:200, "paid"] = 0, np.nan, X.billed[20:201]
    step = np.exp(-5)
    columns = append_pairs(encoded(X), [Pair(0, sign, 1, step) for sign in "-/*"])[:, 2:] * step
    expected = np.c_[X.billed - X.paid, X.billed / X.paid.replace(0, np.nan), X.billed * X.paid]
    assert columns == pytest.approx(expected, abs=step, rel=1e-4, nan_ok=True)
    # A bill that was paid in full leaves exactly nothing, though the two columns were encoded apart.
    assert not columns[20:201, 0].any()
