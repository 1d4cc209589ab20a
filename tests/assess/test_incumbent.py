import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from semma import assess
from semma.assess.evaluation.incumbent import ScoreCalibration

build_set = assess.EvaluationSet.from_arrays


def pair_scores(y, predicted, incumbent, groups=None, exposure=None):
    return build_set(y, predicted, groups=groups, exposure=exposure).copy_with_model("old", incumbent), "old"


def simulate_scores(size, seed):
    random = np.random.default_rng(seed)
    first, second = random.normal(size=(2, size))
    return first, second, (random.random(size) < expit(first + second - 2)).astype(float)


@pytest.mark.parametrize("scale", [expit, lambda odds: expit(-odds), lambda odds: 600 - 29 * odds])
def test_any_scale_and_direction_gives_the_true_risk(scale):
    first, second, y = simulate_scores(30_000, 0)
    odds = first + second - 2
    scores = np.where(odds > 1, np.nan, scale(odds))
    risk = ScoreCalibration.fit(build_set(y, scores)).predict_risk(scores)
    assert risk[odds <= 1] == pytest.approx(expit(odds[odds <= 1]), abs=0.02)
    assert risk[odds > 1] == pytest.approx(y[odds > 1].mean(), abs=0.02)


def test_gini_and_ks_are_the_usual_ones():
    first, second, y = simulate_scores(3000, 1)
    table = assess.compare_rankings(*pair_scores(y, first + second, first.round())).set_index("score")
    ginis = [2 * roc_auc_score(y, scores) - 1 for scores in (first + second, first.round())]
    assert table["Gini"].tolist() == pytest.approx([*ginis, ginis[0] - ginis[1]])
    assert table["KS"]["incumbent"] == pytest.approx(ks_2samp(*(first.round()[y == c] for c in (0, 1)))[0])
    assert table["verdict"]["difference"] == "better"


def test_equally_good_scores_are_told_apart_one_time_in_twenty():
    verdicts = []
    for seed in range(200):
        first, second, y = simulate_scores(500, seed)
        # Each customer is there three times, and counts once.
        thrice = np.repeat([y, 2 * first + second, first + 2 * second, np.arange(500)], 3, axis=1)
        verdicts.append(assess.compare_rankings(*pair_scores(*thrice))["verdict"].iloc[-1])
    assert 0.91 < verdicts.count("within noise") / 200 < 0.99


def test_swap_sets_are_the_differences_of_the_two_lists():
    first, second, y = simulate_scores(1000, 2)
    ours, theirs, exposure = expit(first + second), expit(first), np.arange(1000.0)
    top, their_top = (set(np.argsort(-risk * exposure)[:100]) for risk in (ours, theirs))
    arguments = pair_scores(y, ours, theirs, exposure=exposure)
    swapped = assess.assign_swap_sets(*arguments)
    assert set(np.flatnonzero(swapped == "swap in")) == top - their_top
    row, out = assess.summarize_swap_sets(*arguments).set_index("group").loc["swap out"], [*their_top - top]
    assert row[["cases", "events", "bad debt"]].tolist() == [len(out), y[out].sum(), y[out] @ exposure[out]]


def test_equal_scores_swap_no_one_even_where_they_tie():
    first, _, y = simulate_scores(1000, 3)
    table = assess.summarize_swap_sets(*pair_scores(y, first.round(), first.round()))
    assert table["cases"].tolist() == [100, 0, 0, 900]
    assert table["events"].isna().tolist() == [False, True, True, False]


def test_a_month_that_goes_wrong_is_the_one_pointed_out():
    first, second, y = simulate_scores(12_000, 4)
    month = np.repeat(["2025-01", "2025-02", "2025-03"], 4000)
    role = np.where(month == "2025-03", "test", "train")
    predicted = expit(np.where(role == "test", first, first + second - 2))
    dates, segments = pd.to_datetime(month), pd.DataFrame({"month": month})
    evaluation = build_set(y, predicted, "log_loss", dates=dates, segments=segments)
    table = assess.compute_monthly_metrics(
        {name: evaluation[role == name] for name in ("train", "test")}, "model"
    )
    assert table["calibration"].tolist() == ["within noise", "within noise", "too high"]
    assert table["stability"].tolist() == ["stable", "stable", "major"]
    assert table["Gini"][2] == pytest.approx(2 * roc_auc_score(y[8000:], first[8000:]) - 1)
    by_segment = assess.compute_segment_metrics(evaluation)
    assert by_segment.sort_values("level")["KS"].tolist() == table["KS"].tolist()
