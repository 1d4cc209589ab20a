import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from semma import EnsembleClassifier, EnsembleRegressor
from shapley_oracle import shapley_values

POOL = {"regression": {}, "boosting": {"trees": 60}}


@pytest.fixture(scope="module")
def fitted():
    """Simulated: an interaction, an effect that turns round, an echo of a cause, and an existing score."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(3000, 4)), columns=["late", "age", "income", "idle"])
    X["echo"] = X.late + random.normal(0, 0.5, 3000)
    X["plan"] = random.choice(["basic", "plus", "pro"], 3000)
    hidden = random.normal(size=3000)
    score = X.late * (1 + (X.plan == "pro")) + X.age**2 - X.income + 2 * hidden - 2
    given = pd.DataFrame({"old": expit(2 * hidden - 1)})
    return X, given, EnsembleClassifier(POOL, cv=2).fit(X, random.logistic(size=3000) < score, None, given)


@pytest.mark.parametrize("champion", ["mixer", "boosting"])
def test_contributions_agree_with_slow_shapley_values(fitted, champion):
    X, given, model = fitted
    if champion != "mixer":
        model = EnsembleClassifier(POOL, cv=2, champion=champion).fit(X, model.predict(X, given), None, given)
    both = X.join(given)

    def predict(rows):
        return logit(model.predict_proba(rows, rows[["old"]])[:, 1])

    risky = both[predict(both) > np.quantile(predict(both), 0.8)].head(30)
    slow = shapley_values(predict, risky, both, 200)
    fast = model.contributions(risky, risky[["old"]]).rename(columns={"old (score)": "old"})
    assert (fast.idxmax(axis=1) == slow.idxmax(axis=1)).mean() >= 0.9
    assert (fast - slow).abs().mean(axis=None) < 0.15 * slow.abs().mean(axis=None)
    assert fast["old"].any() == (champion == "mixer")


def test_effect_curves_point_out_the_one_that_turns_round(fitted):
    curves = fitted[2].effect_curves()
    shapes = curves.groupby("input")["shape"].first()
    expected = {"late": "rises", "income": "falls", "age": "turns round", "plan": "levels"}
    assert shapes[list(expected)].to_dict() == expected
    age = curves[curves.input == "age"]
    assert abs(age.value[age.prediction.idxmin()]) < 0.6


def test_a_baseline_and_each_part_of_a_date_get_their_due():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 700, 600), "D")})
    last, weekend = random.uniform(50, 150, 600), 40.0 * (X.day.dt.day_of_week > 4)
    values = (
        EnsembleRegressor(["tree"], cv=2).fit(X, last + weekend, baseline=last).contributions(X, None, last)
    )
    assert (values["day"] - weekend + weekend.mean()).abs().mean() < 1.5
    assert values["(baseline)"].corr(pd.Series(last)) > 0.99
