"""Targets, derived and given, and who is a case."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from portfolios import (
    MONTHS,
    build_training_dataset,
    count_exclusions,
    events,
    history,
    make_frame,
    make_study,
    table,
)
from semma.data import observation
from semma.data.dataset_store import load_dataset, save_dataset
from semma.data.streaming import outcomes
from semma.data.training import training_cases
from semma.errors import InputError

DEBT = {"event": "DEBT", "within": "60d"}
LATE = {"when": "late >= 2", "within": "60d"}
DATES = [str(date.date()) for date in MONTHS]
GROUPED = {"group": "id"}


def targets(cases):
    return dict(zip(zip(cases.ids, cases.as_of, strict=True), cases.y, strict=True))


@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from([None, "PAY"]))
@example(seed=290, cleared_by=None)  # Two customers have no event for half a year.
def test_an_event_target_matches_the_obvious_version(tmp_path, seed, cleared_by):
    log, expected, first = events(60, seed), {}, {}
    for id, own in log.groupby("id"):
        debts, payments = (own["time"][own["event"] == kind].tolist() for kind in ("DEBT", cleared_by))
        for date in MONTHS:
            end = date + pd.Timedelta(days=60)
            in_debt = any(
                debt <= date and not any(debt <= paid <= date for paid in payments) for debt in debts
            )
            if own["time"].min() <= date and end <= log["time"].max() and not in_debt:
                first[id, date] = min((debt for debt in debts if date < debt <= end), default=pd.NaT)
                expected[id, date] = float(first[id, date] is not pd.NaT)
    cases = build_training_dataset(
        tmp_path,
        events=log,
        target=DEBT | {"cleared_by": cleared_by},
        observe=DATES,
        look_back="24m",
        split=GROUPED,
    )
    assert targets(cases) == expected
    assert cases.outcome_time.tolist() == [first[key] for key in targets(cases)]


@settings(max_examples=4)
@given(st.integers(0, 1000))
def test_history_targets_match_the_obvious_version(tmp_path, seed):
    bills = history(40, seed).sample(frac=0.8, random_state=seed)
    late, amount = {}, {}
    for id, own in bills.groupby("id"):
        known = {MONTHS.get_loc(row.month): row for row in own.itertuples()}
        for month in range(min(known), 12):
            later = [known[other].late >= 2 for other in (month + 1, month + 2) if other in known]
            if month < 10 and later and known[max(other for other in known if other <= month)].late < 2:
                late[id, MONTHS[month]] = float(any(later))
            if month + 1 in known:
                amount[id, MONTHS[month]] = known[month + 1].bill
    study = {"history": bills, "observe": DATES, "split": GROUPED}
    assert targets(build_training_dataset(tmp_path, **study, target=LATE)) == late
    assert targets(build_training_dataset(tmp_path, **study, target={"next": "bill"})) == amount


def test_both_classes_are_cut_alike_and_the_funnel_adds_up(tmp_path):
    cases = build_training_dataset(tmp_path, history=history(), target=LATE)
    assert cases.as_of.max() == MONTHS[9]
    assert count_exclusions(cases)["cases whose horizon is not over"] == 240
    assert count_exclusions(cases)["cases already in the bad state when observed"] > 0
    assert (
        len(cases) + sum(count_exclusions(cases).values())
        == 12 * 120
        == len(cases) + len(cases.summary.excluded)
    )
    assert "The horizon of 60 days is taken as the next 2 months of the history." in cases.summary.notices
    assert cases.summary.timeline["cases"].sum() == len(cases)
    assert (cases.summary.timeline["end"] == cases.summary.timeline["first"] + pd.offsets.MonthEnd(2)).all()


@pytest.mark.parametrize(("every", "frequency"), [("month", "ME"), ("2w", "2W"), ("30d", "30D")])
def test_regular_dates_of_an_event_log(tmp_path, every, frequency):
    cases = build_training_dataset(
        tmp_path, events=events(), target=DEBT, observe={"every": every}, split=GROUPED
    )
    dates = cases.as_of.drop_duplicates().sort_values().tolist()
    assert dates == pd.date_range(dates[0], dates[-1], freq=frequency).tolist()
    assert dates[-1] + pd.Timedelta(days=60) <= MONTHS[-1] < dates[-1] + pd.Timedelta(days=60 + 31)
    assert count_exclusions(cases)["cases too near the start of the data"] > 0


def test_observing_after_the_first_record(tmp_path):
    log = events(300)
    cases = build_training_dataset(tmp_path, events=log, target=DEBT, observe={"after": "10d"}, split=GROUPED)
    first = log.groupby("id")["time"].min()
    assert (cases.as_of == first[cases.ids].to_numpy() + pd.Timedelta(days=10)).all()


def test_times_that_are_positions(tmp_path):
    log = events(300).assign(time=lambda frame: frame["time"].dt.day_of_year)
    study = {"observe": {"after": 10}, "split": GROUPED}
    by_steps = build_training_dataset(tmp_path, events=log, target=DEBT | {"within": 60}, **study)
    by_days = build_training_dataset(
        tmp_path, events=events(300), target=DEBT, observe={"after": "10d"}, split=GROUPED
    )
    np.testing.assert_array_equal(by_steps.y, by_days.y)
    np.testing.assert_array_equal(by_steps.inputs, by_days.inputs)
    with pytest.raises(InputError, match="times are positions"):
        build_training_dataset(tmp_path, events=log, target=DEBT, **study)


def test_a_stray_date_does_not_make_horizons_over(tmp_path):
    log = pd.concat([events(200), make_frame("id time event", ("c0", pd.Timestamp("2099-12-31"), "CALL"))])
    cases = build_training_dataset(tmp_path, events=log, target=DEBT)
    assert targets(cases) == targets(build_training_dataset(tmp_path, events=events(200), target=DEBT))
    assert any("2099-12-31" in notice for notice in cases.summary.notices)


@pytest.mark.parametrize("date", ["1900-01-01", "2025-01-31", "9999-12-31"])
def test_a_stray_row_of_history_adds_no_observation_date(tmp_path, date):
    bills = history(200).astype({"month": str})
    outlier = pd.concat([bills, make_frame("id month bill late", ("c0", date, 1, 0))])
    first, second = (
        build_training_dataset(tmp_path, history=given, target=LATE) for given in (bills, outlier)
    )
    assert targets(first) == targets(second)


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"target": DEBT | {"within": "2y"}}, "No case's horizon is over.*24 months.*2024-12-31"),
        ({"target": DEBT, "observe": "2024-12-01"}, "No case's horizon is over"),
        ({"target": DEBT, "observe": "2020-01-01"}, "No case is left"),
        ({"target": DEBT, "observe": "01/02/2024"}, "a date such as 2024-06-30"),
        ({"target": DEBT, "observe": ["2024-03-31", "2024-04-30"]}, "too short to test out of time"),
        ({"target": DEBT | {"within": "60"}}, "needs a unit"),
        ({"target": DEBT | {"event": "DEPT"}}, 'Did you mean "DEBT"'),
        ({"target": {"next": "bil"}}, 'Did you mean "bill"'),
        ({"target": LATE | {"when": "late > 5"}}, "is 0 in all"),
        ({"target": LATE | {"when": "lat > 5"}}, 'Did you mean "late"'),
        ({"target": LATE, "where": "bill > 1000"}, "No case is left.*do not meet the filter"),
        ({"target": LATE, "criterion": "mae"}, "log_loss or brier"),
        ({"target": LATE, "limits": {}}, "`limits` needs an amount"),
        ({"target": {"next": "bill"}, "criterion": "mape"}, "zero in"),
        ({"target": LATE, "exposure": "bill * rate"}, '`exposure` names "rate"'),
        ({"target": LATE, "keep": ["phone"]}, '`keep` names "phone"'),
        ({"target": "bill"}, "{next: bill}"),
    ],
)
def test_unusable_settings(tmp_path, study, message):
    with pytest.raises(InputError, match=message):
        build_training_dataset(tmp_path, history=history(30), events=events(30), **study)


@pytest.mark.parametrize(
    "study",
    [
        {"target": {"event": "DEBT"}},
        {"target": DEBT | {"next": "bill"}},
        {"target": DEBT | {"within": "soon"}},
        {"target": DEBT | {"within": "0d"}},
        {"observe": {"every": "month", "after": "1d"}},
        {"split": {"time": "a", "group": "b"}},
    ],
)
def test_contradictory_settings(tmp_path, study):
    with pytest.raises(ValidationError):
        make_study(tmp_path, table=table(3), **study)


def test_too_many_cases_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(observation, "MAX_CASE_COUNT", 1000)
    with pytest.raises(InputError, match=r"120 customers on 12 dates.*`sample`"):
        build_training_dataset(tmp_path, history=history(), target=LATE)


@pytest.mark.parametrize(
    ("event", "other", "label"),
    [
        (["Yes", "Yes", " YES"], ["No", "no"], "Yes"),
        (["1", "1.0"], ["0"], "1"),
        ([2], [1], "2"),
        (["x"], ["o"], "x"),
    ],
)
def test_spellings_of_a_class(tmp_path, event, other, label):
    frame = table()
    spelt = np.where(frame["bad"], np.resize(event, 120), np.resize(other, 120))
    cases = build_training_dataset(tmp_path, table=frame.assign(bad=spelt))
    np.testing.assert_array_equal(cases.y, frame["bad"])
    assert f'taken as two classes, and "{label}" is the event' in cases.summary.notices[0]


def test_settings_override_the_task_and_the_event(tmp_path):
    frame = table()
    assert build_training_dataset(tmp_path, table=frame, task="amount").recipe.criterion == "mse"
    np.testing.assert_array_equal(
        build_training_dataset(tmp_path, table=frame, event_class="0").y, 1 - frame["bad"]
    )
    few = frame.assign(bad=frame["age"] % 3)
    assert (
        "taken as an amount, though it has only 3 values"
        in build_training_dataset(tmp_path, table=few).summary.notices[0]
    )
    np.testing.assert_array_equal(
        build_training_dataset(tmp_path, table=few, event_class="2").y, few["bad"] == 2
    )


def test_rows_with_no_target_are_counted(tmp_path):
    frame = table()
    cases = build_training_dataset(tmp_path, table=frame.assign(bad=frame["bad"].mask(frame.index < 7)))
    assert count_exclusions(cases) == {"cases with no target": 7}
    assert cases.ids.tolist() == frame["id"][7:].tolist()


@pytest.mark.parametrize("outliers", [[1e15], [-1e15], [999_999_999] * 5, [1e15, 1e9]])
def test_outlier_amounts_are_excluded_and_named(tmp_path, outliers):
    frame = table(600).assign(bad=lambda frame: frame["age"] * 1.5)
    frame.loc[: len(outliers) - 1, "bad"] = outliers
    cases = build_training_dataset(tmp_path, table=frame)
    assert cases.ids.tolist() == frame["id"][len(outliers) :].tolist()
    assert cases.summary.excluded["id"].tolist() == frame["id"][: len(outliers)].tolist()
    (warning,) = cases.summary.warnings
    assert warning.startswith(f'In {len(outliers)} of the cases "bad" is over 1,000 times')
    assert "left out" in warning


def test_a_wild_bill_is_neither_a_target_nor_a_baseline(tmp_path):
    bills = history().astype({"bill": float})
    bills.loc[10, "bill"] = 1e15
    cases = build_training_dataset(tmp_path, history=bills, target={"next": "bill"})
    assert max(cases.y.max(), cases.baseline.max()) < 100
    assert count_exclusions(cases)["cases with an amount over 1,000 times all others"] == 2
    assert len(cases.summary.warnings) == 1


def test_large_amounts_that_may_be_real_are_kept(tmp_path):
    frame, random = table(2000), np.random.default_rng(0)
    heavy_tail = random.lognormal(0, 3, 2000)
    rare_debts_among_rounding = np.where(frame.index < 15, 100 + frame.index, 1e-9)
    two_prices = np.where(frame.index < 100, 5000, frame.index % 3)
    for amounts in (heavy_tail, rare_debts_among_rounding, two_prices):
        cases = build_training_dataset(tmp_path, table=frame.assign(bad=amounts))
        assert (len(cases), cases.summary.warnings) == (2000, [])
    cases = build_training_dataset(
        tmp_path, table=frame.assign(bad=frame["age"].mask(frame.index == 0, 9999))
    )
    assert len(cases) == 2000
    assert (
        "over 30 times its size in any other, up to about 1e+04. Such cases are kept"
        in cases.summary.warnings[0]
    )


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (table().assign(bad=1), 'only the value "1"'),
        (table().assign(bad=np.nan), "no values"),
        (table().assign(bad=np.resize(["a", "b", "c"], 120)), r"3 classes \(a, b, c\)"),
        (table(10_000).assign(bad=np.arange(10_000) < 5), "5 of the 10,000 cases are events"),
        (table(12), "only 12 cases"),
        (table()[["id", "bad"]], "No column is left"),
    ],
)
def test_unusable_targets(tmp_path, frame, message):
    with pytest.raises(InputError, match=message):
        build_training_dataset(tmp_path, table=frame)


def test_customers_with_no_events_and_events_with_no_customer(tmp_path):
    log = events(150).query("id != 'c0'")
    cases = build_training_dataset(tmp_path, table=table(), events=log)
    counts = dict(cases.summary.funnel[["reason", "rows"]].to_numpy())
    assert cases.events[0] == []
    assert counts["customers with no row"] == 1
    assert counts["rows of customers who are not in the table"] == (~log["id"].isin(cases.ids)).sum()


def test_many_lost_rows_are_a_warning(tmp_path):
    assert not build_training_dataset(
        tmp_path, table=table(), events=events(), observe="2024-06-30"
    ).summary.warnings
    frame, log = table(300), events(300)
    frame["bad"] = frame["bad"].mask(frame.index < 100)
    log["id"] = log["id"].str.replace("c1", "x").str.replace("c2", "y")
    unjoined, unlabelled = build_training_dataset(
        tmp_path, table=frame, events=log, observe="2024-06-30"
    ).summary.warnings
    assert unjoined.startswith("Only 26% of the customers")
    assert unlabelled.startswith("100 cases with no target")


def test_sources_with_nothing_in_them(tmp_path):
    with pytest.raises(InputError, match="no complete row"):
        build_training_dataset(tmp_path, table=table(), events=events().assign(event=None))
    with pytest.raises(InputError, match="no column beside"):
        build_training_dataset(tmp_path, table=table(), history=history()[["id", "month"]])


def test_hardly_any_id_joins(tmp_path):
    log = events().assign(id=lambda frame: frame["id"].str[1:].str.zfill(5))
    with pytest.raises(InputError, match=r'Hardly any id joins: 0 of the 120.*"A0" in the table and "00\d+"'):
        build_training_dataset(tmp_path, table=table(), events=log)


def test_ids_join_as_text_and_come_back_as_given(tmp_path):
    ids = ["007", "7", "12", "1" * 20, "1" * 19 + "2", None, None, *map(str, range(100, 213))]
    log = make_frame("id time event", ("007", 1, "A"), ("12.0", 1, "B"), ("1" * 20, 1, "C"), (None, 1, "D"))
    cases = build_training_dataset(tmp_path, table=table().assign(id=ids), events=log)
    assert cases.ids[:7].tolist() == [*ids[:5], "", ""]
    assert list(cases.events[:7]) == [["A"], [], ["B"], ["C"], [], [], []]


def test_derived_columns_filters_and_predictions(tmp_path):
    frame = table(200).assign(score=0.5)
    study = {"derive": {"old": "age > 50", "twice": "old * 2"}, "where": "region == 'north' or twice"}
    cases = build_training_dataset(tmp_path, table=frame, **study, predictions=["SCORE"], segments=["Region"])
    assert cases.ids.tolist() == frame.query("region == 'north' or age > 50")["id"].tolist()
    assert cases.recipe.inputs == ["age", "region", "old", "twice"]
    assert {"SCORE", "Region"} <= set(cases.frame)
    assert cases.summary.columns["role"].tolist() == ["id", "input", "input", "target", "prediction"]
    with pytest.raises(InputError, match="must hold probabilities"):
        build_training_dataset(tmp_path, table=frame, predictions=["age"])


def test_outcomes_of_earlier_lists(tmp_path):
    study = make_study(tmp_path, history=history(), target=LATE)
    cases = training_cases(study)
    np.testing.assert_array_equal(outcomes(cases.recipe, study, cases.ids, cases.as_of), cases.y)
    assert np.isnan(outcomes(cases.recipe, study, ["c0", "c1"], "2024-11-30")).all()
    assert np.isnan(outcomes(cases.recipe, study, ["stranger"], "2024-05-31")).all()

    study = make_study(tmp_path, table=table())
    actual = outcomes(training_cases(study).recipe, study, ["c2", "stranger", "c1"])
    np.testing.assert_array_equal(actual, [table()["bad"][2], np.nan, table()["bad"][1]])


def test_cases_are_saved_whole(tmp_path):
    cases = build_training_dataset(
        tmp_path, history=history(), events=events(), target=DEBT, limits={"of": "bill"}
    )
    save_dataset(cases, tmp_path / "cases")
    for name, value in vars(load_dataset(tmp_path / "cases")).items():
        original = getattr(cases, name)
        if name == "as_built":
            continue
        if name in ("between", "reference_lists"):
            value, original = value.frame, original.frame
        if name in ("cv", "summary"):
            value, original = (
                {key: part.to_csv() if hasattr(part, "to_csv") else part for key, part in vars(each).items()}
                for each in (value, original)
            )
        if name == "events":
            value, original = value.to_frame(), original.to_frame()
        if isinstance(value, pd.Series | pd.DataFrame):
            pd.testing.assert_frame_equal(pd.DataFrame(value), pd.DataFrame(original), check_dtype=False)
        else:
            np.testing.assert_equal(value, original)


def test_several_values_or_an_expression_as_the_event(tmp_path):
    frame = table(200).assign(status=np.resize(list("ABCDA"), 200)).drop(columns="bad")
    cases = build_training_dataset(tmp_path, table=frame, target="status", event_class=["B", "d"])
    assert cases.y.tolist() == frame["status"].isin(["B", "D"]).tolist()
    assert cases.recipe.event_label == "B or D"
    frame.loc[:4, ["age", "status"]] = np.nan
    cases = build_training_dataset(tmp_path, table=frame, target="age > 60 or status == 'B'")
    assert cases.y.tolist() == ((frame["age"] > 60) | (frame["status"] == "B"))[5:].tolist()
    assert cases.recipe.inputs == ["region"]
    with pytest.raises(InputError, match="`event_class` is for a target that is a column"):
        build_training_dataset(tmp_path, events=events(), target=DEBT, event_class="0")


def test_who_will_not_cure_and_who_will_roll(tmp_path):
    log, date, study = events(300), MONTHS[5], {"observe": DATES[5]}
    last = log[log["time"] <= date].pivot_table("time", "id", "event", "max")
    in_arrears = last.index[last["DEBT"].notna() & ~(last["PAY"] >= last["DEBT"])]
    cured = log["id"][(log["event"] == "PAY") & (log["time"] - date).dt.days.between(1, 60)]
    cases = build_training_dataset(
        tmp_path, events=log, target={"none": "PAY", "within": "60d", "after": "DEBT"}, **study
    )
    assert targets(cases) == {(id, date): id not in set(cured) for id in in_arrears}
    late = history(400).pivot(index="id", columns="month", values="late")
    cases = build_training_dataset(
        tmp_path, history=history(400), target={"rolls": "late", "within": "1m"}, **study
    )
    assert targets(cases) == {
        (id, date): row[MONTHS[6]] > row[date] for id, row in late.iterrows() if row[date]
    }


def test_the_mature_cases_are_all_whose_outcome_is_known(tmp_path):
    cases = build_training_dataset(tmp_path, history=history(), target=LATE)
    mature = cases.mature
    assert (
        len(mature)
        == len(cases) + count_exclusions(cases)["cases whose horizon reaches into the test period"]
    )
    assert mature.as_of.is_monotonic_increasing and mature.as_of.max() == cases.test.as_of.max()
    for training, validation in mature.folds():
        assert mature.as_of[training].max() + pd.offsets.MonthEnd(2) <= mature.as_of[validation].min()
