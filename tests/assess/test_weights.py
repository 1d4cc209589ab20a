"""Weighted metrics against repeated rows and slow, obvious versions. All data is simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

from semma import EventLog, InputError, SequenceRuleClassifier, assess
from semma.assess.evaluation.incumbent import ScoreCalibration
from semma.sequences.early import early_detection
from semma.sequences.rules import rule_table
from semma.stats.intervals import compute_mean_rate_interval, compute_rate_difference
from semma.study.decisions import Action

build_set = assess.EvaluationSet.from_arrays
seeds = st.integers(0, 10**6)
CALL = Action(name="call", cost=1, recovery=0.3)


def simulate_set(seed, criterion="log_loss", row_count=1200):
    """Return a set with tied predictions, and integer weights that depend on the outcome."""
    random = np.random.default_rng(seed)
    risk = random.beta(2, 4, row_count).round(2).clip(0.01, 0.99)
    y = (random.random(row_count) < risk) * 1.0
    weights = random.integers(1, 3, row_count) + 2 * y
    return build_set(
        y if criterion == "log_loss" else y + random.lognormal(size=row_count),
        pd.DataFrame({"model": risk, "old": risk * random.uniform(0.3, 1, row_count), "naive": 0.3}),
        criterion,
        sample_weight=weights,
        exposure=random.lognormal(3, 1, row_count),
        dates=random.choice(pd.date_range("2025-01-31", periods=3, freq="ME"), row_count),
        segments=pd.DataFrame({"region": np.where(np.arange(row_count) % 4, "north", "south")}),
    )


def list_repeats(evaluation):
    return np.repeat(np.arange(len(evaluation)), evaluation.sample_weight.astype(int))


def repeat_rows(evaluation):
    repeated = evaluation[list_repeats(evaluation)]
    return replace(repeated, sample_weight=np.ones(len(repeated)))


def assert_equal_estimates(actual, expected, ignored=()):
    """Compare all numeric columns but the intervals and the unweighted row counts."""
    names = [name for name in expected.select_dtypes("number") if not name.endswith(("low", "high"))]
    names = [name for name in names if name not in ("rows", *ignored)]
    assert names and len(expected)
    pd.testing.assert_frame_equal(actual[names], expected[names], check_dtype=False, rtol=1e-9)


def get_limits(evaluation):
    return pd.DataFrame({"limit": np.full(len(evaluation), 30.0)})


TABLES = {
    "errors": assess.compute_errors,
    "differences": assess.compare_with_champion,
    "skills": lambda each: assess.compare_skills(each, {"none": "naive", "champion": "model"}),
    "filter gains": lambda each: assess.compute_filter_gains(each, {"model": "old"}),
    "bias": assess.compute_total_bias,
    "fit": lambda each: assess.compute_fit_statistics({"test": each}),
    "rankings": lambda each: assess.compute_rankings(each, "naive"),
    "segments": assess.compute_segment_metrics,
    "months": lambda each: assess.compute_monthly_metrics({"test": each}, "naive"),
    "limits": lambda each: assess.backtest_limits(get_limits(each) / 40, each, 0.05),
}
CLASSIFICATION_TABLES = {
    "roc": assess.compute_roc_curve,
    "incumbent": lambda each: assess.compare_rankings(each, "old"),
    "profit": lambda each: assess.compute_profit_curve(each, [CALL]),
    "alerts": lambda each: assess.compare_alerts_with_outcome(get_limits(each), each.exposure, each),
}
CASES = [(name, criterion) for name in TABLES for criterion in ("log_loss", "mse")]
CASES += [(name, "log_loss") for name in CLASSIFICATION_TABLES]


@pytest.mark.parametrize(("name", "criterion"), CASES)
@settings(max_examples=4)
@given(seeds)
def test_integer_weights_give_the_estimates_of_repeated_rows(name, criterion, seed):
    evaluation, tabulate = simulate_set(seed, criterion), (TABLES | CLASSIFICATION_TABLES)[name]
    assert_equal_estimates(tabulate(evaluation), tabulate(repeat_rows(evaluation)), ignored=["psi"])


@pytest.mark.parametrize("name", ["errors", "differences", "fit", "segments", "incumbent"])
def test_the_scale_of_the_weights_changes_no_estimate_or_interval(name):
    evaluation, tabulate = simulate_set(0), (TABLES | CLASSIFICATION_TABLES)[name]
    scaled = replace(evaluation, sample_weight=evaluation.sample_weight / 37)
    pd.testing.assert_frame_equal(tabulate(scaled), tabulate(evaluation))


@settings(max_examples=5)
@given(seeds)
def test_fractional_weights_agree_with_scikit_learn_and_with_sums(seed):
    weights = np.random.default_rng(seed).lognormal(size=1200)
    evaluation = replace(simulate_set(seed), sample_weight=weights, exposure=None)
    y, risk = evaluation.y, evaluation.predicted
    assert assess.compute_auc(evaluation)["auc"] == pytest.approx(
        roc_auc_score(y, risk, sample_weight=weights)
    )
    errors = assess.compare_errors(evaluation.predictions, y, "log_loss", sample_weight=weights)
    assert errors["error"][0] == pytest.approx(log_loss(y, risk, sample_weight=weights))
    for row in assess.compute_cutoff_table(evaluation).to_dict("records"):
        is_flagged = risk >= row["cut-off"]
        assert row["precision"] == pytest.approx(np.average(y[is_flagged], weights=weights[is_flagged]))
        assert row["accuracy"] == pytest.approx(np.average(is_flagged == y, weights=weights))
    curve = assess.compute_calibration_curve(evaluation)
    bins = np.split(np.argsort(risk), curve["rows"].cumsum().to_numpy()[:-1])
    assert curve["actual"].tolist() == pytest.approx(
        [np.average(y[rows], weights=weights[rows]) for rows in bins]
    )
    swap_sets = assess.assign_swap_sets(evaluation, "old")
    flagged_weight = weights[swap_sets.isin(["flagged by both", "swap in"])].sum()
    assert flagged_weight == pytest.approx(weights.sum() / 10, abs=weights.max() / 2)
    rates = assess.summarize_swap_sets(evaluation, "old").set_index("group")["event rate"]
    is_out = swap_sets == "swap out"
    assert rates["swap out"] == pytest.approx(np.average(y[is_out], weights=weights[is_out]))


def test_weighted_intervals_cover_the_true_values():
    def estimate(seed, row_count):
        evaluation = simulate_set(seed, row_count=row_count)
        y, weights = evaluation.y, evaluation.sample_weight
        return [
            list(assess.compute_auc(evaluation).values())[:3],
            list(assess.compute_skill(evaluation, "naive").values())[1:4],
            [evaluation.compute_mean(y), *compute_mean_rate_interval(y, sample_weight=weights)],
            compute_rate_difference(y, evaluation.predicted > 0.3, sample_weight=weights),
        ]

    expected = np.array(estimate(0, 300_000))[:, 0]
    trials = np.array([estimate(seed, 600) for seed in range(1, 301)])
    coverage = ((trials[..., 1] <= expected) & (expected <= trials[..., 2])).mean(axis=0)
    assert ((coverage > 0.91) & (coverage < 0.99)).all(), coverage


def test_the_incumbent_is_calibrated_on_weighted_outcomes():
    evaluation = simulate_set(0)
    evaluation.predictions.loc[:99, "model"] = np.nan
    actual, expected = (ScoreCalibration.fit(each) for each in (evaluation, repeat_rows(evaluation)))
    assert vars(actual) == pytest.approx(vars(expected), abs=1e-3)


def test_the_outcomes_of_a_list_are_weighted():
    evaluation = simulate_set(0)
    rows = pd.DataFrame({"outcome": evaluation.y, "prediction": evaluation.predicted, "date": 1.0})
    rows["id"], rows["exposure"] = rows.index, evaluation.exposure
    actual = assess.summarize_list_outcomes(rows.assign(weight=evaluation.sample_weight), True).iloc[0]
    expected = assess.summarize_list_outcomes(rows.iloc[list_repeats(evaluation)], True).iloc[0]
    names = ["AUC", "captured in top 10%"]
    assert [*actual[names], actual["rate with no action"]] == pytest.approx(
        [*expected[names], expected["actual"]]
    )


def test_rules_and_early_detection_are_weighted():
    evaluation, random = simulate_set(0), np.random.default_rng(1)
    y, rows = evaluation.y.astype(int), list_repeats(evaluation)
    sequences = [
        list(
            random.permutation(
                ["bill", "usage", "reminder" if random.random() < 0.05 + 0.3 * label else "call"]
            )
        )
        for label in y
    ]
    log, weights = EventLog.of(sequences), evaluation.sample_weight
    model = SequenceRuleClassifier().fit(log, y)
    actual = rule_table.evaluation(model.ruleset_, model.rules_, log, y, None, "cases", weights)
    assert_equal_estimates(actual, model.evaluate(log[rows], y[rows]), ignored=["test cases"])
    actual, expected = (
        early_detection(model, log, y, sample_weight=weights),
        early_detection(model, log[rows], y[rows]),
    )
    assert_equal_estimates(actual.skill, expected.skill)
    assert_equal_estimates(actual.warning, expected.warning, ignored=["outcomes", "warned"])


def test_a_selection_keeps_every_attribute_aligned():
    evaluation, order = simulate_set(0), np.random.default_rng(0).permutation(1200)
    for tabulate in (TABLES["fit"], TABLES["months"], TABLES["segments"]):
        pd.testing.assert_frame_equal(tabulate(evaluation[order]), tabulate(evaluation))


def test_misaligned_arguments_and_invalid_weights_are_refused():
    frame = pd.DataFrame({"y": [0, 1, 1], "risk": [0.1, 0.9, 0.5]})
    with pytest.raises(InputError, match="`y` and `predictions` have the same index labels"):
        assess.score_rankings(frame["y"], frame["risk"].sort_values())
    with pytest.raises(InputError, match="`exposure` has 2 rows, but `y` has 3"):
        build_set(frame["y"], frame["risk"], exposure=[1, 2])
    with pytest.raises(InputError, match="`sample_weight`"):
        build_set(frame["y"], frame["risk"], sample_weight=[1, np.nan, 1])
