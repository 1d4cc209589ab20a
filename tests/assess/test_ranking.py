from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ks_2samp

from semma import assess

build_set = assess.EvaluationSet.from_arrays


def compute_calibration(y, predicted, groups=None):
    return assess.compute_calibration_curve(build_set(y, predicted, groups=groups))


@st.composite
def draw_tied_scores(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    rows, values = draw(st.integers(12, 400)), draw(st.sampled_from([1, 2, 7, 1000]))
    scores = (random.integers(0, values, rows) + 0.5) / values
    return np.r_[0, 1, random.random(rows - 2) < scores[2:]], scores


@given(draw_tied_scores())
def test_auc_is_the_share_of_pairs_in_the_right_order(case):
    y, scores = case
    bad, good = scores[y == 1], scores[y == 0]
    actual = assess.compute_auc(build_set(y, scores))
    assert actual["auc"] == pytest.approx((np.sign(bad[:, None] - good).mean() + 1) / 2)
    assert actual["ks"] == pytest.approx(ks_2samp(bad, good, method="asymp").statistic)
    assert 0 <= actual["low"] <= actual["auc"] <= actual["high"] <= 1


def test_the_auc_interval_is_as_wide_as_the_bootstrap_says():
    random = np.random.default_rng(0)
    scores = random.random(1000)
    y = random.random(1000) < scores
    bootstrapped = [
        assess.compute_auc(build_set(y[rows], scores[rows]))["auc"]
        for rows in random.integers(0, 1000, (300, 1000))
    ]
    actual = assess.compute_auc(build_set(y, scores))
    assert actual["high"] - actual["low"] == pytest.approx(2 * 1.96 * np.std(bootstrapped), rel=0.12)


def test_two_events_ranked_first_leave_a_wide_interval():
    actual = assess.compute_auc(build_set(np.arange(2500) >= 2498, np.arange(2500)))
    assert actual["auc"] == 1
    assert actual["low"] < 0.7
    assert np.isnan(assess.compute_auc(build_set(np.zeros(30), np.arange(30)))["auc"])


def test_ties_are_shared_as_on_average_over_every_order():
    y, scores = [1, 0, 0, 1, 1, 0], [9, 5, 5, 5, 1, 1]
    tops = [sorted(order, key=lambda row: -scores[row])[:2] for order in permutations(range(6))]
    assert assess.compute_captured_fraction(build_set(y, scores), 1 / 3) == pytest.approx(
        np.take(y, tops).sum(axis=1).mean() / 3
    )


def test_bad_debt_is_chased_by_risk_times_exposure():
    y, risk, exposure = [1, 1, 0, 1], [0.9, 0.5, 0.1, 0.9], [10, 90, 50, np.nan]
    assert assess.compute_captured_fraction(build_set(y, risk, exposure=exposure), 0.25) == pytest.approx(0.9)


def test_every_table_follows_the_lists_own_order():
    random = np.random.default_rng(0)
    risk, exposure = random.beta(1, 4, 1000), random.lognormal(0, 1.5, 1000)
    rows = pd.DataFrame({"y": random.random(1000) < risk, "at risk": risk * exposure, "exposure": exposure})
    rows["debt"] = rows["y"] * exposure
    top = assess.score_rankings(rows["y"], risk, exposure).iloc[1]
    listed, largest = rows.nlargest(100, "at risk"), rows.nlargest(100, "exposure")
    assert top["bad debt captured"] == pytest.approx(listed["debt"].sum() / rows["debt"].sum())
    assert top["captured with no model"] == pytest.approx(largest["debt"].sum() / rows["debt"].sum())
    fit = assess.compute_fit_statistics(
        {"test": build_set(rows["y"], risk, "log_loss", exposure=exposure)}
    ).iloc[0]
    lift = listed["y"].mean() / rows["y"].mean()
    assert [top["cumulative lift"], fit["lift at 10%"]] == pytest.approx([lift, lift])


@pytest.mark.parametrize("rows_per_customer", [1, 5], ids=["one row a customer", "five"])
def test_the_interval_of_what_the_top_tenth_captures_holds_the_truth(rows_per_customer):
    random = np.random.default_rng(0)

    def rank_top_decile(rows):
        risk, size = (
            random.beta(1, 5, rows // rows_per_customer),
            random.lognormal(0, 0.7, rows // rows_per_customer),
        )
        y, risk, size = np.repeat([random.random(len(risk)) < risk, risk, size], rows_per_customer, axis=1)
        return assess.score_rankings(y, risk, size, np.arange(rows) // rows_per_customer).iloc[1]

    truth = rank_top_decile(200_000)["bad debt captured"]
    trials = pd.DataFrame([rank_top_decile(600 * rows_per_customer) for _ in range(120)])
    assert 0.9 <= ((trials["low"] <= truth) & (truth <= trials["high"])).mean() < 1


def test_score_rankings_of_a_perfect_score():
    y = np.arange(1000) < 100
    table = assess.score_rankings(y, y * 0.8, exposure=np.ones(1000))
    assert len(table) == 20
    expected = {"top share": 0.1, "rows": 50, "predicted": 0.8, "event rate": 1, "lift": 10}
    expected |= {"cumulative lift": 10, "gain": 900, "captured": 1, "bad debt captured": 1}
    expected |= {"high": 1, "captured with no model": 0.1}
    assert table.iloc[1].drop("low").to_dict() == pytest.approx(expected)
    assert table.iloc[-1][["lift", "cumulative lift", "gain"]].tolist() == pytest.approx([0, 1, 0])


@given(draw_tied_scores())
def test_cutoffs_against_counting(case):
    y, scores = case
    exposure = np.arange(len(y)) + 1.0
    table = assess.compute_cutoff_table(build_set(y, scores, exposure=exposure))
    for row in table.to_dict("records"):
        flagged = scores * exposure >= row["cut-off"]
        assert (row["flagged"], row["events found"]) == (flagged.sum(), y[flagged].sum())
        assert row["accuracy"] == pytest.approx((flagged == y).mean())
        assert row["false alarm rate"] == pytest.approx(flagged[y == 0].mean())
        assert row["bad debt captured"] == pytest.approx((y * exposure)[flagged].sum() / (y @ exposure))
    assert np.diff(table["flagged"], prepend=0).min() >= 10


@given(draw_tied_scores())
def test_no_table_has_a_group_under_ten_or_depends_on_row_order(case):
    y, scores = case
    for tabulate in (assess.score_rankings, compute_calibration):
        table = tabulate(y, scores)
        assert table["rows"].min() >= 10
        assert table["rows"].sum() == len(y)
        pd.testing.assert_frame_equal(table, tabulate(y[::-1], scores[::-1]))


def test_the_roc_points_enclose_the_auc():
    random = np.random.default_rng(1)
    scores = random.random(3000)
    y = random.random(3000) < scores
    points = assess.compute_roc_curve(build_set(y, scores))
    area = np.trapezoid(points["recall"], points["false alarm rate"])
    assert area == pytest.approx(assess.compute_auc(build_set(y, scores))["auc"], abs=1e-3)


def test_calibration_has_wilson_intervals_for_classes_and_t_intervals_for_amounts():
    y, scores = np.r_[np.arange(40) < 4, np.arange(60) < 30], np.repeat([0.2, 0.6], [40, 60])
    table = compute_calibration(y, scores)
    assert table[["predicted", "actual"]].to_numpy() == pytest.approx(np.array([[0.2, 0.1], [0.6, 0.5]]))
    assert table.loc[0, ["low", "high"]].tolist() == pytest.approx(
        binomtest(4, 40).proportion_ci(method="wilson")
    )
    amounts = compute_calibration(np.tile([2, 4], 50), np.ones(100))
    assert amounts.loc[0, ["low", "high"]].tolist() == pytest.approx([2.8, 3.2], abs=0.001)


def test_calibration_counts_a_recurring_customer_once():
    random = np.random.default_rng(0)
    risk = random.beta(1, 4, 1000)
    y = (random.random(1000) < risk) * 1.0
    once, thrice = (
        compute_calibration(y, risk),
        compute_calibration(*np.tile([y, risk], 3), np.tile(range(1000), 3)),
    )
    assert thrice["high"].tolist() == pytest.approx(once["high"].tolist(), abs=0.01)
