import numpy as np
import pandas as pd
import pytest
from scipy import stats

from semma import InputError, assess
from semma.assess.evaluation.filter_errors import compute_filter_errors

build_set = assess.EvaluationSet.from_arrays


def compute_skill(predicted, naive, y, criterion):
    return assess.compute_skill(build_set(y, predicted, criterion).copy_with_model("naive", naive), "naive")


def simulate_models(rows=400, seed=0):
    random = np.random.default_rng(seed)
    y = random.normal(10, 3, rows)
    noise = {"good": 1, "poor": 2, "as good": 1}
    return pd.DataFrame({name: y + random.normal(0, sd, rows) for name, sd in noise.items()}), y


def test_errors_are_mean_losses_with_nearly_the_textbook_interval():
    predictions, y = simulate_models(5000)
    row = assess.compare_errors(predictions, y, "mae").set_index("model").loc["poor"]
    losses = (predictions["poor"] - y).abs()
    assert row["error"] == pytest.approx(losses.mean())
    textbook = stats.ttest_1samp(losses, 0).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(textbook, rel=1e-3)


def test_verdicts_name_the_champion_better_worse_or_within_noise():
    predictions, y = simulate_models()
    good = assess.paired_differences(predictions, y, "mse", "good")
    assert dict(zip(good["against"], good["verdict"], strict=True)) == {
        "poor": "better",
        "as good": "within noise",
    }
    assert good["share saved"][0] == pytest.approx(1 - good["champion error"][0] / good["error"][0])
    assert assess.paired_differences(predictions, y, "mse", "poor", ["good"])["verdict"].tolist() == ["worse"]


def test_twins_that_differ_by_rounding_are_within_noise():
    predictions, y = simulate_models()
    twins = pd.DataFrame({"a": predictions["good"], "b": y + (predictions["good"] - y) * (1 + 1e-12)})
    assert assess.paired_differences(twins, y, "mse", "a")["verdict"][0] == "within noise"


def test_copies_of_rows_do_not_narrow_an_interval_when_grouped():
    predictions, y = simulate_models(100)
    copies = np.repeat(np.arange(100), 8)
    grouped = assess.compare_errors(predictions.iloc[copies], y[copies], "mse", groups=copies.astype(str))
    pd.testing.assert_frame_equal(grouped, assess.compare_errors(predictions, y, "mse"))


@pytest.mark.parametrize("rows", [30, 500])
def test_equally_good_models_are_seldom_told_apart(rows):
    verdicts = [
        compute_skill(predictions["good"], predictions["as good"], y, "mse")["verdict"]
        for predictions, y in (simulate_models(rows, seed) for seed in range(200))
    ]
    assert verdicts.count("within noise") >= 184


def test_a_test_set_that_happens_to_lack_events_proves_no_skill():
    assert compute_skill(np.full(500, 0.0005), 0.002, np.zeros(500), "log_loss")["verdict"] == "within noise"


@pytest.mark.parametrize("criterion", ["log_loss", "brier"])
@pytest.mark.parametrize("epsilon", [1e-3, 1e-12])
@pytest.mark.parametrize("rows", [30, 150])
def test_a_model_that_is_all_but_sure_and_right_is_better(criterion, epsilon, rows):
    y = np.arange(rows) < 0.28 * rows
    actual = compute_skill(np.clip(y, epsilon, 1 - epsilon), 0.28, y, criterion)
    assert actual["verdict"] == "better"
    assert 0.3 < actual["low"] < 0.99


def test_a_perfect_model_and_a_perfect_baseline():
    y = np.arange(50.0)
    assert compute_skill(y, y.mean(), y, "mae") == {
        "error": 0,
        "skill": 1,
        "low": 1,
        "high": 1,
        "verdict": "better",
    }
    assert compute_skill(y, y, y, "mae")["skill"] == 0
    assert compute_skill(y + 1, y, y, "mae")["verdict"] == "worse"


def test_one_outlying_target_gives_finite_figures_and_no_claim():
    predictions, y = simulate_models()
    y[0] = 1e15
    assert np.isfinite(assess.compare_errors(predictions, y, "mse").iloc[:, 1:]).all(axis=None)
    assert compute_skill(predictions["good"], 10, y, "mse")["verdict"] == "within noise"


def test_rows_without_a_prediction_are_left_out_for_all_models():
    predictions, y = simulate_models()
    predictions.loc[:99, "good"] = np.nan
    actual = assess.compare_errors(predictions, y, "mse", groups=np.arange(400) // 2)
    assert actual["error"][1] == pytest.approx(((predictions["poor"] - y)[100:] ** 2).mean())
    with pytest.raises(InputError, match="No row"):
        assess.compare_errors(predictions[:50], y[:50], "mse")


def test_bias_of_the_total():
    predictions, y = simulate_models()
    actual = assess.compute_total_bias(build_set(y, predictions[["good"]].assign(low=0.9 * y, high=y + 1)))
    assert actual["verdict"].tolist() == ["within noise", "too low", "too high"]
    assert actual["bias share"][1] == pytest.approx(-0.1)
    assert np.isnan(assess.compute_total_bias(build_set(y * 0, predictions))["bias share"]).all()


def test_filter_errors_are_weighted_and_cover_each_criterion_and_model():
    predictions, y = simulate_models()
    weights = np.random.default_rng(1).lognormal(size=len(y))
    outputs = {"unfiltered": predictions, "PCA": predictions + 1}
    table = compute_filter_errors(
        {name: build_set(y, frame, "mae", sample_weight=weights) for name, frame in outputs.items()}
    )
    assert table["criterion"].tolist() == ["mae"] * 3 + ["mse"] * 3 + ["mape"] * 3
    expected = [np.average((frame["poor"] - y) ** 2, weights=weights) for frame in outputs.values()]
    assert table.set_index(["criterion", "model"]).loc["mse", "poor"].tolist() == pytest.approx(expected)
