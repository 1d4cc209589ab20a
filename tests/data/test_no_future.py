"""The central promises: nothing after a case's date reaches it, and scoring builds what training built."""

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
    make_study,
    table,
    to_comparable_frame,
)
from semma import EnsembleClassifier
from semma.data.spec import DatasetSpec
from semma.data.streaming import rebuild_dataset, scoring_batches
from semma.data.training import training_cases
from semma.errors import InputError
from semma.storage import load_state, save_state

SETTINGS = {"derive": {"share": "bill / bill_mean"}, "limits": {"of": "bill"}}
TARGETS = [{"next": "bill"}, {"event": "DEBT", "within": "60d"}, {"when": "late >= 2", "within": "2m"}]
seeds = st.integers(0, 10**6)


def simulate_irregular_sources(seed, size=120):
    """Sources with gaps, late joiners, billing days of their own, blanks, and rows in no order."""
    random = np.random.default_rng(seed)
    bills = history(size, seed)
    bills["month"] -= pd.to_timedelta(np.repeat(random.choice([0, 0, 10, 25], size), 12), "D")
    bills["bill"] = bills["bill"].mask(random.random(len(bills)) < 0.05) * 1.1
    joined = np.repeat(random.choice(MONTHS[[0, 0, 0, 3, 9]], size), 12) - pd.Timedelta(days=28)
    bills = bills[bills["month"] > joined].sample(frac=0.9, random_state=seed)
    return {"table": table(size, seed).drop(columns="bad"), "history": bills, "events": events(size, seed)}


def replace_future(sources, date, seed, keep):
    """The same past. The future loses rows, has values changed, and gains rows, customers and event kinds."""
    other = simulate_irregular_sources(seed + 1, 150)
    other["events"]["event"] = other["events"]["event"].replace("CALL", "AAA_NEW")
    other["history"]["bill"] *= 1000
    changed = dict(sources)
    for kind, time in [("history", "month"), ("events", "time")]:
        future = other[kind][other[kind][time] > date].sample(frac=keep, random_state=seed)
        changed[kind] = pd.concat([future, sources[kind][sources[kind][time] <= date]])
    return changed


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    directory, sources = tmp_path_factory.mktemp("recipes"), simulate_irregular_sources(0)
    with_table = [
        build_training_dataset(directory, **sources, target=target, **SETTINGS) for target in TARGETS
    ]
    del sources["table"]
    return [
        *with_table,
        build_training_dataset(directory, **sources, target=TARGETS[2], look_back="90d", where="bill > 9"),
    ]


@pytest.fixture(scope="module")
def model(specs):
    cases = specs[1]
    return EnsembleClassifier(["regression"], cv=2, champion="mean").fit(cases.inputs, cases.y)


@settings(max_examples=10)
@given(seeds, st.integers(0, 3), st.integers(40 * 24, 360 * 24), st.sampled_from([0, 0.5, 1]))
def test_the_future_changes_no_input_and_no_score(specs, model, tmp_path, seed, which, hours, keep):
    date = pd.Timestamp("2024-01-01") + pd.Timedelta(hours=hours if seed % 2 else hours // 24 * 24)
    spec, sources = specs[which].recipe, simulate_irregular_sources(seed, 40)
    before, _ = build_scoring_dataset(spec, tmp_path, date, **sources)
    after, _ = build_scoring_dataset(spec, tmp_path, date, **replace_future(sources, date, seed, keep))
    assert_same(to_comparable_frame(before), to_comparable_frame(after))
    if which == 1:
        np.testing.assert_array_equal(model.predict_proba(before.inputs), model.predict_proba(after.inputs))


def test_a_change_on_the_date_itself_is_seen(specs, tmp_path):
    sources, date = simulate_irregular_sources(1, 40), MONTHS[5]
    before, _ = build_scoring_dataset(specs[0].recipe, tmp_path, date, **sources)
    sources["history"].loc[sources["history"]["month"] == date, "bill"] += 1
    after, _ = build_scoring_dataset(specs[0].recipe, tmp_path, date, **sources)
    assert (after.frame["bill_last"] > before.frame["bill_last"]).any()


@settings(max_examples=4)
@given(seeds, st.sampled_from(TARGETS))
def test_the_future_changes_no_training_input(tmp_path, seed, target):
    sources, date = simulate_irregular_sources(seed, 240), MONTHS[5]
    study = {"target": target, "observe": str(date.date()), "look_back": "4m", **SETTINGS}
    before = to_comparable_frame(build_training_dataset(tmp_path, **sources, **study))
    after = to_comparable_frame(
        build_training_dataset(tmp_path, **replace_future(sources, date, seed, 1), **study)
    )
    cases, columns = before.index.intersection(after.index), before.columns.intersection(after.columns)
    assert len(cases) > 40
    assert len(columns) >= len(before.columns) - 2
    assert_same(before.loc[cases, columns], after.loc[cases, columns])


@settings(max_examples=8)
@given(
    seeds,
    st.sampled_from([*TARGETS, "bad"]),
    st.sampled_from(["every", "date", "after", "column", "never"]),
    st.sampled_from([None, "3m"]),
)
def test_training_and_scoring_build_equal_inputs(tmp_path, seed, target, observed, look_back):
    sources, when = simulate_irregular_sources(seed, 200), {}
    sources["table"] = table(200, seed)
    if observed == "column":
        dates = np.random.default_rng(seed).choice(MONTHS[2:9], 200)
        sources["table"] = (sources["table"].assign(date=dates), {"as_of": "date"})
    elif observed != "never":
        choices = {"every": {"every": "2m"}, "date": "2024-06-15", "after": {"after": "70d"}}
        when = {"observe": choices["date" if (observed, target) == ("every", "bad") else observed]}
    study = make_study(
        tmp_path, **sources, **when, **SETTINGS, target=target, look_back=look_back, split={"group": "id"}
    )
    cases = training_cases(study)
    save_state(cases.recipe.to_state(), tmp_path / "recipe")
    spec = DatasetSpec.from_state(load_state(tmp_path / "recipe"))
    assert spec == cases.recipe

    date = cases.as_of.max() if spec.observed == "calendar" else None
    (rebuilt,) = scoring_batches(spec, study, date)
    expected = to_comparable_frame(cases if date is None else cases[cases.as_of == date])
    columns = to_comparable_frame(rebuilt).columns
    assert set(spec.inputs) <= set(columns)
    assert_same(to_comparable_frame(rebuilt).loc[expected.index], expected[columns])
    assert_same(
        to_comparable_frame(rebuild_dataset(spec, study, cases.test)),
        to_comparable_frame(cases.test)[columns],
    )


def test_a_row_labelled_june_does_not_foretell_junes_events(tmp_path):
    log, bills = events(300), history(300)
    bills["month"] = bills["month"].dt.strftime("%Y-%m")
    debts = log.query("event == 'DEBT'")
    in_debt = set(debts["id"] + debts["time"].dt.strftime("%Y-%m"))
    bills["in_debt"] = (bills["id"] + bills["month"]).isin(in_debt).astype(int)
    sources = {"history": bills, "events": log, "target": {"event": "DEBT", "within": "1m"}}
    cases = build_training_dataset(tmp_path, **sources)
    assert cases.as_of.dt.is_month_end.all()
    assert cases.y.any() and not cases.frame["in_debt_last"].any()
    assert not cases.summary.warnings

    later, _ = build_scoring_dataset(
        cases.recipe, tmp_path, history=bills.query("month < '2024-11'"), events=log
    )
    assert set(later.as_of) == {pd.Timestamp("2024-10-31")}
    early = build_training_dataset(tmp_path, **sources, observe="2024-03-10")
    assert early.y.any() and not early.frame["in_debt_last"].any()
    assert (
        early.frame["bill_last"].tolist()
        == bills.query("month == '2024-02'").set_index("id")["bill"][early.ids].tolist()
    )


def test_a_repeated_id_with_no_date_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"repeats an id.*row 121.*table\.as_of"):
        build_training_dataset(tmp_path, table=pd.concat([table(), table()]), events=events())


def test_no_date_is_announced(tmp_path):
    cases = build_training_dataset(tmp_path, table=table(), events=events())
    assert cases.as_of is None
    assert cases.frame["any_event_count"].sum() == len(events())
    assert any("every row of the events counts as known" in warning for warning in cases.summary.warnings)


@pytest.mark.parametrize("setting", [{"derive": {"x": "BAD * 2"}}, {"where": "bad >= 0"}, {"keep": ["bad"]}])
def test_the_target_cannot_be_used(tmp_path, setting):
    with pytest.raises(InputError, match='uses the target "bad"'):
        build_training_dataset(tmp_path, table=table(), **setting)
