"""The threshold counts customers, however many rows each has. All data is simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semma import EnsembleRegressor, EventLog, assess
from semma.data import profiling
from semma.data.spec import DatasetSpec
from semma.report import charts
from semma.scoring.cash import forecast_weekly_cash
from semma.stats.privacy import select_boundaries
from semma.study.decisions import Action

seeds = st.integers(0, 10**6)


def simulate_rows(seed):
    """One customer has a fifth of the rows, and all the largest amounts."""
    random = np.random.default_rng(seed)
    ids = np.r_[random.integers(1, random.integers(15, 200), 800), np.zeros(200, int)]
    amount = np.where(ids == 0, 70_000, 100 + ids) * random.uniform(0.9, 1.1, 1000)
    return pd.DataFrame({"id": ids, "amount": amount, "y": (random.random(1000) < 0.4) * 1.0})


def count_customers_by_segment(ordered_ids, segment_lengths):
    return [
        len(set(segment)) for segment in np.split(np.asarray(ordered_ids), np.cumsum(segment_lengths)[:-1])
    ]


@given(seeds)
def test_boundaries_match_a_greedy_scan(seed):
    random = np.random.default_rng(seed)
    customers = np.repeat(random.integers(0, 60, 80), random.choice([1, 2, 700], 80, p=[0.6, 0.35, 0.05]))
    boundaries, expected, start = np.sort(random.integers(0, len(customers) + 1, 25)), [], 0
    for boundary in boundaries:
        expected.append(min(len(set(customers[start:boundary])), len(set(customers[boundary:]))) >= 10)
        start = boundary if expected[-1] else start
    assert select_boundaries(boundaries, customers).tolist() == expected


@given(seeds)
def test_no_percentile_or_bin_edge_is_one_customers_amount(seed):
    rows = simulate_rows(seed)
    summary = profiling.summarise_columns(rows[["amount"]], rows["y"], rows["id"]).iloc[0]
    assert np.isnan(summary["p99"])
    bars = profiling.compute_target_distribution(rows["amount"], ids=rows["id"])
    assert min(count_customers_by_segment(rows.sort_values("amount")["id"], bars["rows"])) >= 10
    (tally,) = assess.Profile.of(rows[["amount"]], ids=rows["id"]).tallies
    assert max(tally.levels.cuts, default=0) < 1000


@given(seeds)
def test_each_step_of_a_ranking_has_ten_customers(seed):
    rows = simulate_rows(seed).sort_values("amount", ascending=False)
    y, amount, ids, risk = rows["y"], rows["amount"], rows["id"], np.full(1000, 0.4)
    rankings = assess.score_rankings(y, risk, amount, ids=ids)
    evaluation = assess.EvaluationSet.from_arrays(y, risk, exposure=amount, ids=ids)
    curve = assess.compute_profit_curve(evaluation, [Action(name="call", cost=1, recovery=0.1)])
    for lengths in (
        rankings["rows"],
        np.diff(assess.compute_cutoff_table(evaluation)["flagged"], prepend=0),
        assess.compute_calibration_curve(assess.EvaluationSet.from_arrays(y, amount / amount.max(), ids=ids))[
            "rows"
        ][::-1],
        np.diff(curve["contacted"]),
        assess.summarize_list(rows.assign(prediction=risk, exposure=amount), classes=True)["cases"][:-1],
    ):
        assert min(count_customers_by_segment(ids, lengths)) >= 10
    assert np.average(rankings["event rate"], weights=rankings["rows"]) == pytest.approx(y.mean())


def test_a_group_of_one_customers_rows_shows_no_rate_or_amount():
    rows = simulate_rows(0)
    y, ids, is_large = rows["y"], rows["id"], rows["id"] == 0
    evaluation = assess.EvaluationSet.from_arrays(y, rows["amount"], exposure=rows["amount"], ids=ids)
    swaps = assess.summarize_swap_sets(evaluation.copy_with_model("old", -rows["amount"]), "old")
    assert swaps["bad debt"].isna().tolist()[1] and swaps["bad debt"].notna().any()
    roles = profiling.summarise_target_by_role(y.to_numpy(), np.where(is_large, "test", "train"), ids)
    assert roles["event rate"].isna().to_dict() == {"train": False, "test": True}
    log = EventLog.of([[] if large else ["bill"] for large in is_large])
    assert profiling.compute_event_frequencies(log, y, ids)["event rate without"].isna().all()
    rare = profiling.summarise_columns(rows[["amount"]].where(is_large), y, ids)
    assert rare[["mean", "median", "mean with event"]].isna().all(axis=None)


def test_an_effect_curve_ends_before_one_customers_amounts():
    rows = simulate_rows(0)
    ensemble = EnsembleRegressor(["regression", "tree"], cv=2)
    ensemble.fit(rows[["amount"]], np.log(rows["amount"]), groups=rows["id"])
    assert 100 < ensemble.effect_curves()["value"].max() < 1000


@pytest.mark.parametrize("task", ["classes", "amount"])
def test_an_invoice_alone_in_its_week_is_not_shown_or_left_to_subtraction(task):
    spec = DatasetSpec(
        types={},
        task=task,
        target={"kind": "late", "source": "invoices"},
        invoices="invoices",
        delays=[-1.0, 0.0, 2.0],
    )
    due_in = np.r_[np.full(30, 3), np.full(30, 10), np.full(12, 45)]
    rows = pd.DataFrame({"id": np.minimum(np.arange(72), 60), "allowed": due_in, "waited": 0})
    rows["open_amount"], rows["as_of"] = np.where(rows["id"] == 60, 777.0, 10.0), pd.Timestamp("2025-01-31")
    rows["prediction"] = 0.3 if task == "classes" else due_in
    weeks = forecast_weekly_cash(rows, spec).set_index("week")
    for column in ("due", "expected"):
        assert weeks[column].dropna().loc[lambda amounts: amounts != 0].to_dict() == pytest.approx(
            {"1": 300, "blank weeks together": 300 + 12 * 777}
        )
    assert "next week, 300 is due and 300 is" in charts.expected_cash(weeks.reset_index()).title
    assert len(forecast_weekly_cash(rows[:60], spec).dropna(subset=["due", "expected"])) == 14
