import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss

from semma import InputError, assess
from semma.storage import load_state, save_state


def simulate_customers(rows, seed):
    """Bills from tens to tens of thousands; those on the roaming plan are five times as erratic."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"plan": random.choice(["home", "roaming"], rows), "usual": random.lognormal(5, 1.5, rows)}
    )
    spread = np.where(X["plan"] == "roaming", 0.5, 0.1)
    return X, X["usual"].to_numpy(copy=True), X["usual"].to_numpy() * random.lognormal(0, spread)


@pytest.fixture(scope="module")
def limits():
    return assess.PersonalLimits(0.05).fit(*simulate_customers(8000, 0))


def test_the_alert_rate_is_even_over_sizes_and_plans(limits):
    X, predicted, y = simulate_customers(20_000, 1)
    alerts = pd.Series(y > limits.limit(X, predicted))
    assert alerts.groupby(pd.qcut(predicted, 5), observed=True).mean().between(0.035, 0.065).all()
    assert alerts.groupby(X["plan"]).mean().between(0.03, 0.07).all()
    assert (simulate_customers(8000, 0)[2] > limits.oof_).mean() == pytest.approx(0.05, abs=0.002)


def test_limits_come_close_to_the_true_quantile(limits):
    X, predicted, y = simulate_customers(20_000, 1)
    true = predicted * np.exp(1.645 * np.where(X["plan"] == "roaming", 0.5, 0.1))
    losses = [
        mean_pinball_loss(y / predicted, found / predicted, alpha=0.95)
        for found in (limits.limit(X, predicted), true)
    ]
    assert losses[0] < 1.15 * losses[1]


def test_stored_limits_are_the_same_in_any_batch(limits, tmp_path):
    save_state(limits.to_state(), tmp_path / "limits")
    loaded = assess.PersonalLimits.from_state(load_state(tmp_path / "limits"))
    X, predicted, _ = simulate_customers(50, 2)
    X.loc[3] = ["a new plan", np.nan]
    whole = limits.limit(X, predicted)
    assert np.isfinite(whole).all()
    assert loaded.limit(X[3:4], predicted[3:4]) == whole[3]
    assert loaded.limit(X[:0], predicted[:0]).shape == (0,)
    with pytest.raises(InputError, match='"plan"'):
        loaded.limit(X[["usual"]], predicted)


def test_a_few_rows_give_the_right_rate_on_average():
    X, predicted, y = simulate_customers(3000, 99)
    fitted = (assess.PersonalLimits(0.05).fit(*simulate_customers(60, seed)) for seed in range(60))
    assert np.mean([y > limits.limit(X, predicted) for limits in fitted]) == pytest.approx(0.05, abs=0.015)


def test_too_few_rows_for_the_rate_get_a_message():
    with pytest.raises(InputError, match="at least 99 training cases"):
        assess.PersonalLimits(0.01).fit(*simulate_customers(30, 0))


def test_flat_fees_and_idle_accounts_raise_no_alert():
    y = np.tile([0, 29.99], 500)
    X, predicted = pd.DataFrame(index=range(1000)), np.tile([-0.3, 30.1], 500)
    assert not (y > assess.PersonalLimits().fit(X, predicted, y).limit(X, predicted)).any()


def test_customers_in_credit_do_not_use_up_the_alert_rate():
    random = np.random.default_rng(0)
    X, predicted = pd.DataFrame(index=range(500)), np.r_[np.full(40, -1000), np.full(460, 100)]
    y = predicted + np.r_[np.full(40, 900), random.normal(0, 10, 460)]
    assert (y > assess.PersonalLimits().fit(X, predicted, y).oof_).mean() == pytest.approx(0.05, abs=0.005)


def test_missing_rows_and_an_outlier_do_no_harm():
    X, predicted, y = simulate_customers(2000, 0)
    predicted, y[500], y[501] = np.r_[[np.nan] * 400, predicted[400:]], 1e15, np.nan
    limits = assess.PersonalLimits().fit(X, predicted, y, groups=np.arange(2000) // 4)
    assert np.isnan(limits.oof_).tolist() == [True] * 400 + [False] * 1600
    assert np.nanmedian(limits.oof_ / predicted) < 2.5


def test_the_back_test_shows_that_a_flat_limit_picks_on_large_customers(limits):
    (_, trained, train_y), (X, predicted, y) = simulate_customers(8000, 0), simulate_customers(5000, 1)
    methods = assess.compute_simple_limits(0.05, train_y, 5000, trained, predicted).assign(
        own=limits.limit(X, predicted)
    )
    table = assess.backtest_limits(methods, assess.EvaluationSet.from_arrays(y, predicted), 0.05)
    assert table["pinball loss"].tolist() == pytest.approx(
        [mean_pinball_loss(y, methods[name], alpha=0.95) for name in methods]
    )
    assert table["pinball loss"].is_monotonic_decreasing
    assert table["alert rate"].between(0.04, 0.06).all()
    assert table["smallest fifth rate"][0] == 0
    assert table["largest fifth rate"][0] == pytest.approx(
        (y > methods.iloc[:, 0])[np.argsort(predicted)[-1000:]].mean()
    )


def test_a_customer_with_no_usual_amount_gets_the_flat_limit():
    methods = assess.compute_simple_limits(0.05, np.arange(101.0), 2, np.arange(101.0) / 2, [np.nan, 30])
    assert methods.to_numpy().tolist() == [[95, 95], [95, 60]]


def test_alerts_are_said_to_foretell_only_what_they_do():
    random = np.random.default_rng(0)
    amount = random.random(4000)
    y = random.random(4000) < np.where(amount > 0.95, 0.5, 0.1)
    methods = pd.DataFrame({"true": 0.95, "random": amount + random.normal(1.6, 1, 4000), "never": 1})
    methods["reversed"] = np.where(amount < 0.5, 0, 1)
    verdicts = assess.compare_alerts_with_outcome(
        methods, amount, assess.EvaluationSet.from_arrays(y, amount)
    )["verdict"].tolist()
    assert verdicts == ["foretells it", "foretells nothing", "too few to tell", "foretells the opposite"]
