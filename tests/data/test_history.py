"""Inputs from histories and events, against slow and obvious versions."""

import statistics
from math import nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portfolios import (
    MONTHS,
    assert_same,
    build_scoring_dataset,
    build_training_dataset,
    events,
    history,
    make_frame,
    table,
    to_comparable_frame,
)
from semma.data.sources import database
from semma.data.sql import timestamps
from semma.durations import Duration
from semma.errors import InputError
from semma.model.migrations.ordered_features import restore_ordered_features

BILLS = st.sampled_from([0, 5, 12.5, -3, 90])


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    sources = {"table": table(), "history": history(), "events": events()}
    study = {"observe": "2024-12-31", "look_back": "6m", "limits": {"of": "bill"}}
    return build_training_dataset(tmp_path_factory.mktemp("history"), **sources, **study).recipe


def score(spec, directory, as_of, bills, log=(("c0", "2020-01-01", "CALL"),)):
    sources = {
        "history": make_frame("id month bill late", *bills),
        "events": make_frame("id time event", *log),
    }
    return build_scoring_dataset(spec, directory, as_of, table=table(3), **sources)[0]


def summary(amounts):
    """`amounts` maps months ago to bills."""
    ago, values = list(amounts), list(amounts.values())
    last, mean = amounts.get(0, nan), statistics.fmean(values) if values else nan
    return {
        "bill_last": last,
        "bill_1_month_ago": amounts.get(1, nan),
        "bill_3_months_ago": amounts.get(3, nan),
        "bill_mean": mean,
        "bill_spread": statistics.stdev(values) if len(values) > 1 else nan,
        "bill_max": max(values, default=nan),
        "bill_change": last - amounts.get(1, nan),
        "bill_trend": -statistics.linear_regression(ago, values).slope if len(values) > 1 else nan,
        "bill_vs_mean": last / mean if mean > 0 else nan,
        "bill_months_since_nonzero": min((months for months in ago if amounts[months]), default=nan),
        "months_of_history": len(values),
    }


@settings(max_examples=8)
@given(
    st.dictionaries(st.tuples(st.integers(0, 2), st.integers(0, 11)), BILLS, min_size=8),
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 365), st.sampled_from(["CALL", "PAY"])), min_size=1),
    st.integers(0, 11),
)  # fmt: skip
def test_inputs_match_the_obvious_version(spec, tmp_path, monkeypatch, bills, log, now):
    monkeypatch.setattr(database, "_BATCH_VALUE_COUNT", 64)
    log = [(f"c{who}", pd.Timestamp("2024-01-01") + pd.Timedelta(days=day), kind) for who, day, kind in log]
    as_of, listed = MONTHS[now], [(f"c{who}", MONTHS[month], bill, 0) for (who, month), bill in bills.items()]
    cases = score(spec, tmp_path, as_of, listed, log)
    for who in range(3):
        own = {
            now - month: bill
            for (other, month), bill in bills.items()
            if other == who and 0 <= now - month < 6
        }
        expected = summary(own)
        since = as_of - pd.offsets.MonthEnd(6)
        seen = [(time, kind) for id, time, kind in log if id == f"c{who}" and since < time <= as_of]
        ages = [(as_of - time).days for time, kind in seen if kind == "CALL"]
        expected |= {
            "CALL_count": len(ages),
            "days_since_CALL": min(ages, default=nan),
            "any_event_count": len(seen),
        }
        expected["days_since_first_event"] = max(((as_of - time).days for time, _ in seen), default=nan)
        assert cases.frame.loc[who, list(expected)].to_dict() == pytest.approx(expected, nan_ok=True)
        assert cases.events.lengths[who] == len(set(seen))

        earlier = summary({months - 1: bill for months, bill in own.items() if months})
        assert cases.earlier.loc[who, list(earlier)].to_dict() == pytest.approx(earlier, nan_ok=True)
        limits = cases.latest[who], cases.previous[who], cases.usual[who]
        assert limits == pytest.approx((own.get(0, nan), own.get(1, nan), earlier["bill_mean"]), nan_ok=True)


def test_a_missing_month_is_a_gap_and_a_new_customer_is_scored(spec, tmp_path):
    bills = [("c0", "2024-04-30", 4, 0), ("c0", "2024-06-30", 6, 0), ("c1", "2024-05-31", 5, 0)]
    frame = score(spec, tmp_path, "2024-06-30", bills).frame
    lags = frame[["bill_last", "bill_1_month_ago", "bill_2_months_ago"]]
    np.testing.assert_array_equal(lags, [[6, nan, 4], [nan, 5, nan], [nan, nan, nan]])


def test_a_bill_is_not_missing_before_the_customers_billing_day(spec, tmp_path):
    bills = [("c0", "2024-06-05", 1, 0), ("c1", "2024-05-25", 2, 0), ("c2", "2024-05-05", 3, 0)]
    frame = score(spec, tmp_path, "2024-06-15", bills).frame
    np.testing.assert_array_equal(frame["bill_last"], [1, 2, nan])


def test_two_rows_for_one_month_are_refused_or_summed(tmp_path):
    bills = pd.concat(
        [history(), make_frame("id month bill late", ("c0", pd.Timestamp("2024-12-02"), 1000, 0))]
    )
    with pytest.raises(InputError, match=r"rows 12 and 1,441.*repeats: sum"):
        build_training_dataset(tmp_path, table=table(), history=bills)
    cases = build_training_dataset(tmp_path, table=table(), history=(bills, {"repeats": "sum"}))
    assert cases.frame["bill_last"][0] == history()["bill"][11] + 1000
    assert any("were summed" in notice for notice in cases.summary.notices)


@pytest.mark.parametrize(
    ("dates", "column"),
    [
        (pd.date_range("2024-01-01", periods=9, freq="D"), "bill_2_days_ago"),
        (pd.date_range("2024-01-07", periods=9, freq="W"), "bill_2_weeks_ago"),
        (pd.date_range("2024-01-01", periods=9, freq="MS"), "bill_2_months_ago"),
        (pd.date_range("2024-01-01", periods=9, freq="BME"), "bill_2_months_ago"),
        (pd.date_range("2022-01-01", periods=9, freq="QE"), "bill_2_periods_ago"),
        ([202309, 202310, 202311, 202312, 202401, 202402, 202403, 202404, 202405], "bill_2_months_ago"),
        (range(1, 10), "bill_2_steps_ago"),
    ],
)
def test_the_period_is_the_historys_own(tmp_path, dates, column):
    bills = history(30, months=dates)
    test = build_training_dataset(tmp_path, history=bills, target={"next": "bill"}, split={"test": 0.1}).test
    by_customer = bills["bill"].to_numpy().reshape(30, 9)
    np.testing.assert_array_equal(test.frame[column], by_customer[:, 5])
    np.testing.assert_array_equal(test.baseline, by_customer[:, 7])
    np.testing.assert_array_equal(test.y, by_customer[:, 8])


def test_months_as_day_numbers_are_refused(tmp_path):
    serials = (MONTHS - pd.Timestamp("1899-12-30")).days
    with pytest.raises(InputError, match="day numbers of Excel or SAS"):
        build_training_dataset(tmp_path, history=history(months=serials), target={"next": "bill"})


def test_the_default_look_back_is_what_training_cases_have(tmp_path):
    cases = build_training_dataset(
        tmp_path, history=history(months=MONTHS[:6]), events=events(), target={"next": "bill"}
    )
    assert cases.train.frame["months_of_history"].max() == cases.test.frame["months_of_history"].max() == 4
    assert cases.recipe.look_back == Duration(121, "day")
    assert any(
        "first cases have 2 periods of history and the last 4" in notice for notice in cases.summary.notices
    )
    assert any("4 months of history" in notice for notice in cases.summary.notices)
    np.testing.assert_array_equal(cases.full_look_back, cases.frame["months_of_history"] == 4)


def test_with_a_long_history_every_date_has_a_full_look_back(tmp_path):
    cases = build_training_dataset(
        tmp_path,
        history=history(30, months=pd.date_range("2023", periods=24, freq="ME")),
        target={"next": "bill"},
    )
    assert set(cases.frame["months_of_history"]) == {8}
    assert cases.as_of.nunique() == 16
    assert cases.full_look_back.all()


def test_undated_histories_end_together_or_each_on_its_own(tmp_path):
    bills = history()
    closed = build_training_dataset(tmp_path, table=table(), history=bills.drop(11))
    assert np.isnan(closed.frame["bill_last"][0])
    cut = bills[bills.index % 12 <= bills.index // 12 % 12]
    own = build_training_dataset(tmp_path, table=table(), history=cut)
    assert own.frame["bill_last"].tolist() == cut.groupby("id", sort=False)["bill"].last().tolist()


def test_text_in_a_history_gives_its_latest_value(tmp_path):
    bills = history().assign(status=lambda frame: np.where(frame["late"] > 0, "late", "fine"))
    cases = build_training_dataset(tmp_path, table=table(), history=bills, observe="2024-03-31")
    assert cases.inputs["status_last"].tolist() == bills["status"][2::12].tolist()


def test_shuffled_rows_and_tied_times_change_nothing(tmp_path):
    sources = {"history": history(), "events": events(each=60)}
    shuffled = {kind: frame.sample(frac=1, random_state=1) for kind, frame in sources.items()}
    first, second = (
        build_training_dataset(tmp_path, **given, target={"next": "bill"}) for given in (sources, shuffled)
    )
    assert_same(to_comparable_frame(first), to_comparable_frame(second))


def test_a_long_sequence_and_many_kinds_of_event(tmp_path):
    long = pd.DataFrame({"id": "c0", "time": range(50_000), "event": np.arange(50_000) % 20_000})
    common = pd.DataFrame({"id": table()["id"].repeat(60), "time": -1, "event": np.tile(range(60), 120)})
    cases = build_training_dataset(tmp_path, table=table(), events=pd.concat([long, common]))
    assert cases.events.lengths[0] == cases.frame["any_event_count"][0] == 50_060
    assert len(cases.events.names) == 20_000
    assert len(cases.recipe.event_kinds) == 50
    assert any("50 commonest of 60" in notice for notice in cases.summary.notices)


def test_an_event_of_a_few_customers_gets_no_column_unless_named(tmp_path):
    log = pd.concat([events(), make_frame("id time event", *[("c1", MONTHS[3], "Jane Roe")] * 30)])
    assert "Jane Roe_count" not in build_training_dataset(tmp_path, table=table(), events=log).frame
    cases = build_training_dataset(tmp_path, table=table(), events=log, exposure="`Jane Roe_count`")
    assert cases.frame["Jane Roe_count"][1] == 30
    assert "Jane Roe_count" not in cases.inputs


def test_ignoring_an_amount_or_an_event_removes_all_made_from_it(tmp_path):
    sources = {"table": table(), "history": history(), "events": events()}
    cases = build_training_dataset(
        tmp_path, **sources, ignore=["LATE", "DEBT", "bill_max", "Region"], limits={"of": "bill"}
    )
    shown = [*cases.inputs, *cases.earlier, *cases.events.names]
    assert not [name for name in shown if name.startswith(("late", "region")) or "DEBT" in name]
    assert "bill_max" not in shown
    assert cases.frame["any_event_count"].sum() == (events()["event"] != "DEBT").sum()
    with pytest.raises(InputError, match='Did you mean "region"'):
        build_training_dataset(tmp_path, **sources, ignore=["regoin"])


def test_a_table_keeps_a_name_that_an_input_would_take(tmp_path):
    cases = build_training_dataset(tmp_path, table=table().assign(bill_mean=-1), history=history())
    assert (cases.inputs["bill_mean"] == -1).all()
    assert (cases.inputs["bill_mean_derived"] > 0).all()


@given(st.datetimes(pd.Timestamp("1900-01-01"), pd.Timestamp("2100-01-01")), st.integers(-30, 30))
def test_moving_by_months_matches_pandas(timestamp, months):
    timestamp = pd.Timestamp(timestamp)
    expected = timestamp + (
        pd.offsets.MonthEnd(months) if timestamp.is_month_end else pd.DateOffset(months=months)
    )
    moved = timestamps.evaluate(
        timestamps.write_shift("t", Duration(1, "month"), months), timestamps.encode(pd.Series([timestamp]))
    )
    assert (timestamps.decode(moved, True) == expected).all()


def test_a_text_column_gives_counts_and_recency_by_value(tmp_path):
    bills = history().assign(status=lambda frame: np.where(frame["late"] > 1, "behind", "fine"))
    inputs = build_training_dataset(tmp_path, table=table(), history=bills, observe="2024-12-31").inputs
    behind = (bills["status"] == "behind").to_numpy().reshape(120, 12)[:, ::-1]
    assert inputs["status_behind_count"].tolist() == behind.sum(axis=1).tolist()
    np.testing.assert_array_equal(
        inputs["months_since_status_behind"], np.where(behind.any(1), behind.argmax(1), nan)
    )


def test_repeats_are_joined_by_column(tmp_path):
    earlier = history(seed=1).assign(month=lambda frame: frame["month"] - pd.Timedelta(days=9))
    bills = pd.concat([history(), earlier]).assign(rate=lambda frame: frame["bill"])
    repeat_settings = {"period": "month", "repeats": {"bill": "sum", "late": "last", "rate": "mean"}}
    inputs = build_training_dataset(
        tmp_path, table=table(), history=(bills, repeat_settings), observe="2024-12-31"
    ).inputs
    total = (history()["bill"] + earlier["bill"])[11::12]
    assert inputs["bill_last"].tolist() == total.tolist() == (2 * inputs["rate_last"]).tolist()
    assert inputs["late_last"].tolist() == history()["late"][11::12].tolist()
    with pytest.raises(InputError, match='does not name "late"'):
        build_training_dataset(
            tmp_path, table=table(), history=(bills, repeat_settings | {"repeats": {"bill": "sum"}})
        )


def test_a_model_of_format_1_gets_its_sums_to_the_last_bit(spec, tmp_path):
    """That release added the periods up from the latest back, and did not round."""
    bills, random = history(), np.random.default_rng(0)
    bills["bill"] = random.choice([0.1, 0.2, 0.7], len(bills))
    old = restore_ordered_features(spec)
    frame = build_scoring_dataset(
        old, tmp_path, table=table(), history=bills.sample(frac=1), events=events()
    )[0].frame
    by_lag = bills["bill"].to_numpy().reshape(120, 12).T[:5:-1]
    deviation, age = by_lag - sum(by_lag) / 6, np.arange(6)[:, None] - 2.5
    assert frame["bill_trend"].tolist() == (-sum(age * deviation) / sum(age**2)).tolist()
    assert frame["bill_spread"].tolist() == np.sqrt(sum(deviation**2) / 5).tolist()
