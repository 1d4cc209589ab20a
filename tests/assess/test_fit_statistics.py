import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from semma import assess

build_set = assess.EvaluationSet.from_arrays


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_class_statistics_agree_with_scikit_learn(random):
    risk = random.random(300)
    y = random.random(300) < risk
    row = assess.compute_fit_statistics({"test": build_set(y, risk, "log_loss", groups=np.arange(300))}).iloc[
        0
    ]
    assert row["ASE"] == pytest.approx(metrics.brier_score_loss(y, risk))
    assert row["log loss"] == pytest.approx(metrics.log_loss(y, risk))
    assert row["misclassification rate"] == pytest.approx(metrics.zero_one_loss(y, risk >= 0.5))
    assert row["Gini"] == pytest.approx(2 * metrics.roc_auc_score(y, risk) - 1)
    assert row["lift at 10%"] == pytest.approx(y[np.argsort(-risk)[:30]].mean() / y.mean())


def test_amount_statistics_agree_with_scikit_learn(random):
    y = random.lognormal(size=300)
    predicted = y * random.lognormal(0, 0.2, 300)
    roles = {"test": build_set(y, predicted), "train": build_set(np.r_[0, 1, 2], np.r_[1, np.nan, 2])}
    test, train = assess.compute_fit_statistics(roles).to_dict("records")
    assert test["RMSE"] == pytest.approx(metrics.root_mean_squared_error(y, predicted))
    assert test["MAE"] == pytest.approx(metrics.mean_absolute_error(y, predicted))
    assert test["MAPE"] == pytest.approx(metrics.mean_absolute_percentage_error(y, predicted))
    assert test["R²"] == pytest.approx(metrics.r2_score(y, predicted))
    assert train["rows"] == 2
    assert np.isnan(train["MAPE"])


def test_segments_show_on_whom_false_alarms_fall(random):
    people = pd.DataFrame({"sex": random.choice(["F", "M"], 4000), "age": random.integers(18, 80, 4000)})
    y = random.random(4000) < 0.2
    risk = 0.2 + 0.2 * (people["sex"] == "M") + random.normal(0, 0.01, 4000)
    table = assess.compute_segment_metrics(build_set(y, risk, "log_loss", segments=people)).set_index("level")
    assert table.loc["M", "share of false alarms"] == 1
    assert table.loc["F", "flag rate"] == 0
    assert list(table.index[:2]) == ["F", "M"]
    assert table.loc[["F", "M"], "calibration"].tolist() == ["within noise", "too high"]
    good_men = (people["sex"] == "M") & ~y
    assert table.loc["M", "false alarm rate"] == pytest.approx(
        (risk > np.quantile(risk, 0.9))[good_men].mean()
    )
    assert table.groupby("segment")["rows"].agg(["size", "sum"]).loc["age"].tolist() == [5, 4000]


def test_equal_scores_flag_every_segment_alike():
    table = assess.compute_segment_metrics(
        build_set(np.arange(100) < 20, [0.2] * 100, "brier", segments=pd.DataFrame({"sex": ["F", "M"] * 50}))
    )
    assert table["flag rate"].tolist() == pytest.approx([0.1, 0.1])


def test_segments_of_an_amount_hide_a_small_group():
    region = pd.DataFrame({"region": ["north"] * 27 + ["Ann's island"] * 3})
    y = np.arange(30.0)
    table = assess.compute_segment_metrics(build_set(y, y + 2, "mae", segments=region), flagged=y > 26)
    assert table[["level", "rows", "MAE", "flag rate"]].to_numpy().tolist() == [
        ["north (and a few others)", 30, 2, 0.1]
    ]
