"""Ledgers, open items and lookups, against slow and obvious versions."""

import statistics
from math import nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portfolios import (
    assert_partitions_serialize,
    assert_same,
    build_scoring_dataset,
    build_training_dataset,
    make_study,
    table,
    to_comparable_frame,
)
from semma.data.features.invoices import allocate_cash, write_open_prediction
from semma.data.sql.expressions import evaluate
from semma.data.streaming import outcomes, rebuild_dataset
from semma.data.training import training_cases
from semma.errors import InputError

START, END = pd.Timestamp("2024-01-01"), pd.Timestamp("2024-12-31")
DATES = ["2024-04-30", "2024-06-15", "2024-08-31"]
ITEMS = {"key": "no", "amount": "total", "due": "due"}
PAID = ITEMS | {"paid": "paid"}
LATE = {"late": "invoices"}
BY_CUSTOMER = {"group": "id"}
seeds = st.integers(0, 10**6)


def days(numbers):
    return pd.to_timedelta(numbers, "D")


def invoices(size=40, seed=0, each=12, wait=None):
    """`days_late` and `note` are filled in at payment. Invoices that are open at the end have neither."""
    random, rows = np.random.default_rng(seed), size * each
    owner, time = random.integers(0, size, rows), START + days(random.integers(0, 366, rows))
    due = time + days(random.choice([14, 30], rows))
    paid = pd.Series(time + days(wait(random, owner) if wait else random.integers(1, 50 + 60 * (owner % 2))))
    paid = paid.where(paid <= END)
    return pd.DataFrame({
        "id": [f"c{number}" for number in owner],
        "no": [f"{number:05}" for number in range(rows)],
        "time": time,
        "due": due,
        "total": random.integers(1, 400, rows) / 4,
        "channel": random.choice(["post", "mail"], rows),
        "paid": paid,
        "days_late": (paid - due).dt.days,
        "note": np.where(paid > due, "chased", "fine"),
    })  # fmt: skip


def simulate_payments(seed, keyed, size=12):
    """Part payments, overpayments, reversals and credit notes, of which a share names an invoice."""
    random, bills = np.random.default_rng(seed), invoices(size, seed, 8)[["id", "no", "time", "due", "total"]]
    payments = pd.concat([bills, bills.sample(frac=0.5, random_state=seed)], ignore_index=True)
    payments["time"] += days(random.integers(-3, 70, len(payments)))
    payments["total"] *= random.choice([1, 1, 0.5, 0.5, 0.25, -0.5], len(payments))
    payments["no"] = payments["no"].where(random.random(len(payments)) < keyed)
    notes = bills.sample(6, random_state=seed).assign(total=-5.0, time=lambda frame: frame["time"] + days(9))
    notes["no"] = notes["no"].where(np.arange(6) < 3, "note")
    return pd.concat([bills, notes], ignore_index=True), payments.drop(columns="due")


def compute_open_amounts(bills, payments, customer, date):
    """Each open invoice's due date and amount, by going through what was known on the date."""
    bills, payments = (
        frame[(frame["id"] == customer) & (frame["time"] <= date)] for frame in (bills, payments)
    )
    own = bills[bills["total"] > 0].sort_values(["time", "due", "no"])
    left, loose = dict(zip(own["no"], own["total"], strict=True)), 0
    credits = [(row.no, row.total, row.time, False) for row in payments.itertuples()]
    credits += [(row.no, -row.total, row.time, True) for row in bills[bills["total"] < 0].itertuples()]
    for key, amount, time, is_note in credits:
        if key in left:
            left[key] -= amount
        elif (is_note or pd.isna(key)) and time >= own["time"].min():
            loose += amount
    loose -= sum(amount for amount in left.values() if amount < 0)
    actual = []
    for row in own.itertuples():
        used = min(max(loose, 0), max(left[row.no], 0))
        loose -= used
        actual += [(row.due, left[row.no] - used)] * (left[row.no] - used > 0.005)
    return actual


def make_ledger_settings(bills, payments):
    return {"invoices": (bills, ITEMS), "payments": (payments, {"amount": "total", "key": "no"})}


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    directory, study = tmp_path_factory.mktemp("ledgers"), {"observe": DATES, "split": BY_CUSTOMER}
    none = {"none": "invoices", "within": "30d"}
    return {
        "paid": build_training_dataset(
            directory, ledgers={"invoices": (invoices(), PAID | {"known": ["channel"]})}, target=none, **study
        ),
        "settled": build_training_dataset(
            directory, ledgers=make_ledger_settings(*simulate_payments(0, 0.5, 40)), target=none, **study
        ),
        "late": build_training_dataset(
            directory, ledgers={"invoices": (invoices(), PAID)}, target=LATE, split=BY_CUSTOMER
        ),
    }


@settings(max_examples=3)
@given(seeds, st.integers(60, 365))
def test_inputs_match_the_obvious_version(specs, tmp_path, seed, day):
    bills, date = invoices(6, seed), START + days(day)
    cases, _ = build_scoring_dataset(
        specs["paid"].recipe, tmp_path, date, ledgers={"invoices": (bills, PAID)}
    )
    for customer, (_, actual) in zip(cases.ids, cases.frame.iterrows(), strict=True):
        own = bills[(bills["id"] == customer) & (bills["time"] <= date)]
        age, paid = (date - own["time"]).dt.days, own[own["paid"] <= date]
        behind = (date - own["due"]).dt.days[~own.index.isin(paid.index)]
        occasions = age.nunique()
        expected = {
            "count": len(own),
            "count_30d": (age < 30).sum(),
            "days_since_last": age.min(),
            "usual_gap": (age.max() - age.min()) / (occasions - 1) if occasions > 1 else nan,
            "total_sum_90d": own["total"][age < 90].sum(),
            "total_last": own["total"][age == age.min()].mean(),
            "total_max": own["total"].max(),
            "total_spread": own["total"].std(),
            "total_trend": -30 * statistics.linear_regression(age, own["total"]).slope
            if occasions > 1
            else nan,
            "channel_post_count": (own["channel"] == "post").sum(),
            "channel_post_sum": own["total"][own["channel"] == "post"].sum(),
            "open_amount": own["total"][behind.index].sum(),
            "overdue_count": (behind > 0).sum(),
            "overdue_31_to_60_amount": own["total"][behind.index[behind.between(31, 60)]].sum(),
            "days_past_due": max([0, *behind]),
            "delay_mean": paid["days_late"].mean(),
            "delay_max": paid["days_late"].max(),
            "delay_last": paid["days_late"][paid["paid"] == paid["paid"].max()].mean(),
            "paid_late_share": (paid["days_late"] > 0).mean(),
            "days_late_mean": paid["days_late"].mean(),
            "note_chased_count": (paid["note"] == "chased").sum(),
        }
        assert {name: actual[f"invoices_{name}"] for name in expected} == pytest.approx(
            expected, nan_ok=True, abs=1e-6
        )
        assert actual["PAID_LATE_count"] == (paid["days_late"] > 0).sum()
        assert actual["OVERDUE_count"] == (paid["days_late"] > 0).sum() + (behind > 0).sum()


@settings(max_examples=6)
@given(seeds, st.sampled_from([0, 0.5, 1]), st.integers(60, 365))
def test_payments_settle_by_key_or_oldest_first(specs, tmp_path, seed, keyed, day):
    (bills, payments), date = simulate_payments(seed, keyed), START + days(day)
    cases, _ = build_scoring_dataset(
        specs["settled"].recipe, tmp_path, date, ledgers=make_ledger_settings(bills, payments)
    )
    for customer, (_, actual) in zip(cases.ids, cases.frame.iterrows(), strict=True):
        left = compute_open_amounts(bills, payments, customer, date)
        assert actual["invoices_open_count"] == len(left)
        assert actual["invoices_open_amount"] == pytest.approx(sum(amount for _, amount in left))
        assert actual["invoices_overdue_amount"] == pytest.approx(
            sum(amount for due, amount in left if due < date)
        )
        assert actual["invoices_days_past_due"] == max([0, *((date - due).days for due, _ in left)])


@settings(max_examples=6)
@given(seeds, st.sampled_from(["paid", "settled", "late"]), st.integers(100, 300))
def test_nothing_later_changes_an_input_not_even_a_payment_date(specs, tmp_path, seed, which, day):
    date = START + days(day)

    def another_future(frame, other):
        if "paid" in frame:
            frame = frame.copy()
            frame.loc[~(frame["paid"] <= date), ["paid", "days_late", "note"]] = date + days(2), 99, "sued"
        other = other[other["time"] > date]
        return pd.concat([other.assign(no="x" + other["no"]), frame[frame["time"] <= date]])

    if which == "settled":
        frames, others = simulate_payments(seed, 0.5), simulate_payments(seed + 1, 0.5, 20)
        before, after = (
            make_ledger_settings(*frames),
            make_ledger_settings(*map(another_future, frames, others, strict=True)),
        )
    else:
        bills = invoices(12, seed)
        before, after = (
            {"invoices": (frame, PAID)} for frame in (bills, another_future(bills, invoices(20)))
        )
    first, second = (
        build_scoring_dataset(specs[which].recipe, tmp_path, date, ledgers=each)[0]
        for each in (before, after)
    )
    assert_same(to_comparable_frame(first), to_comparable_frame(second))


def test_each_invoice_is_a_case_and_one_that_is_not_due_has_no_outcome(specs, tmp_path):
    bills, cases = invoices().set_index("no", drop=False), specs["late"]
    mature = bills[bills["due"] < END]
    assert cases.invoices["key"].tolist() == mature["no"].tolist()
    assert cases.y.tolist() == (~(mature["paid"] <= mature["due"])).tolist()
    assert not {"days_late", "note", "channel"} & set(cases.inputs)
    study = make_study(tmp_path, ledgers={"invoices": (bills, PAID)}, target=LATE)
    assert_same(rebuild_dataset(cases.recipe, study, cases.test).inputs, cases.test.inputs)
    actual = outcomes(cases.recipe, study, bills["id"], keys=bills["no"])
    np.testing.assert_array_equal(actual, pd.Series(cases.y, mature.index).reindex(bills.index))

    listed, _ = build_scoring_dataset(
        cases.recipe, tmp_path, "2024-06-30", ledgers={"invoices": (bills, PAID)}
    )
    still_open = bills[(bills["time"] <= "2024-06-30") & ~(bills["paid"] <= "2024-06-30")]
    assert listed.invoices["key"].tolist() == still_open["no"].tolist()


def test_days_of_grace_and_days_until_payment(tmp_path):
    bills = invoices().set_index("no", drop=False)
    study = {"ledgers": {"invoices": (bills, PAID)}, "split": BY_CUSTOMER}
    graced = build_training_dataset(tmp_path, **study, target=LATE | {"by": "10d"})
    assert graced.y.tolist() == (~(bills["days_late"][graced.invoices["key"]] <= 10)).tolist()
    waits = build_training_dataset(tmp_path, **study, target={"days_to_pay": "invoices", "within": "60d"})
    mature = bills[bills["time"] + days(60) <= END]
    assert waits.y.tolist() == (mature["paid"] - mature["time"]).dt.days.fillna(60).clip(upper=60).tolist()


def test_an_open_invoices_risk_and_the_cash_allow_for_how_long_it_has_waited(tmp_path):
    """Simulated: invoices are late by chance, with a risk of 20% or 50% by customer."""

    def wait(random, owner):
        is_late = random.random(len(owner)) < np.where(owner % 2, 0.5, 0.2)
        return np.where(is_late, random.integers(31, 70, len(owner)), random.integers(1, 31, len(owner)))

    bills = (
        invoices(400, each=60, wait=wait)
        .assign(due=lambda frame: frame["time"] + days(30))
        .set_index("no", drop=False)
    )
    ledgers = {"invoices": (bills[["id", "no", "time", "due", "total", "paid"]], PAID)}
    spec = build_training_dataset(tmp_path, ledgers=ledgers, target=LATE, sample={"rows": 100}).recipe
    cases, _ = build_scoring_dataset(spec, tmp_path, "2024-09-30", ledgers=ledgers)
    at_issue, truth = np.where(cases.ids.str[1:].astype(int) % 2, 0.5, 0.2), bills.loc[cases.invoices["key"]]
    risk = evaluate(write_open_prediction(spec), cases.invoices.assign(prediction=at_issue)).to_numpy()
    is_late, waited = (truth["paid"] > truth["due"]).to_numpy(), cases.invoices["waited"].to_numpy()
    for low, high in [(0, 10), (10, 20), (20, 30)]:
        own = (low <= waited) & (waited < high)
        assert risk[own].mean() == pytest.approx(is_late[own].mean(), abs=0.05)
    assert (risk[waited >= 30] == 1).all()
    cash = {name: each.sum(axis=0) for name, each in allocate_cash(cases.invoices, risk, spec).items()}
    weeks = truth["total"].groupby(((truth["paid"] - pd.Timestamp("2024-09-30")).dt.days - 1) // 7).sum()
    assert cash["expected"].sum() == pytest.approx(truth["total"].sum()) == cash["due"].sum()
    assert cash["expected"][:4].tolist() == pytest.approx(weeks[:4].tolist(), rel=0.2)


@pytest.mark.parametrize(
    "target", [{"overdue": "invoices", "by": "20d"}, {"rolls": "invoices"}, {"none": "invoices"}]
)
def test_customer_targets_match_the_obvious_version(tmp_path, target):
    bills, expected = invoices(60), {}
    for customer, own in bills.groupby("id"):
        for date in map(pd.Timestamp, DATES):
            now = max([0, *(date - own["due"][(own["time"] <= date) & ~(own["paid"] <= date)]).dt.days])
            limit = 20 if "overdue" in target else -(-now // 30) * 30
            reached = own["due"] + days(limit + 1)
            is_reached = (date < reached) & (reached <= date + days(30)) & ~(own["paid"] < reached)
            if own["time"].min() > date:
                continue
            if "none" in target:
                expected[customer, date] = not own["time"].between(date + days(1), date + days(30)).any()
            elif now <= 20 if "overdue" in target else now > 0:
                expected[customer, date] = is_reached.any()
    study = {"target": target | {"within": "30d"}, "observe": DATES, "split": BY_CUSTOMER}
    cases = build_training_dataset(tmp_path, ledgers={"invoices": (bills, PAID)}, **study)
    assert dict(zip(zip(cases.ids, cases.as_of, strict=True), cases.y, strict=True)) == expected


def test_a_ledgers_inputs_are_bounded_and_named(tmp_path):
    bills, random = invoices(60)[["id", "time", "total", "channel"]], np.random.default_rng(0)
    wide = bills.assign(
        **{f"n{number}": random.random(len(bills)) for number in range(12)},
        serial=np.arange(len(bills)),
        person=[f"name {number}" for number in range(len(bills))],
    )
    study = {"target": {"none": "sales", "within": "30d"}, "observe": DATES[1]}
    cases = build_training_dataset(
        tmp_path, ledgers={"sales": (wide, {"amount": "total * 2", "event": "channel"})}, **study
    )
    assert len(cases.recipe.ledgers["sales"].numbers) == 6
    assert not [name for name in cases.inputs if "serial" in name or "person" in name]
    assert set(cases.events.names) == {"mail", "post"}
    assert cases.recipe.describe("sales_amount_sum_30d") == "total amount of sales in 30 days"
    country = bills.assign(country=bills["id"].str[1:].astype(int) % 3 + 390)
    inputs = build_training_dataset(tmp_path, ledgers={"sales": (country, {})}, **study).inputs
    assert [name for name in inputs if "country" in name] == ["sales_country_last"]


def test_a_worker_settles_its_partitions_invoices_as_this_machine_does(specs, tmp_path):
    study = make_study(tmp_path, ledgers=make_ledger_settings(*simulate_payments(1, 0.5, 40)))
    assert_partitions_serialize(specs["settled"].recipe, study)


def test_lookups_join_by_a_key_that_the_case_has_and_count_only_if_fixed(tmp_path):
    customers = table(60).assign(branch=np.arange(60) % 3)
    branches = pd.DataFrame(
        {"code": ["0", "1", "1", "2", "x"], "size": [5, 6, 6, 7, 8], "rating": list("abbcd")}
    )
    lookups = {
        "branches": (branches, {"key": "code", "joins": "branch", "fixed": ["size"]}),
        "scores": (customers[["id", "age"]], {"key": "id", "fixed": "all"}),
    }
    sources = {
        "table": customers,
        "ledgers": {"sales": (invoices(60)[["id", "time"]], {})},
        "lookups": lookups,
    }
    study = make_study(tmp_path, **sources, observe=DATES[1])
    cases = training_cases(study)
    assert cases.inputs["branches_size"].tolist() == (5 + customers["branch"]).tolist()
    assert cases.inputs["scores_age"].tolist() == customers["age"].tolist()
    assert "branches_rating" not in cases.inputs
    assert_same(rebuild_dataset(cases.recipe, study, cases).inputs, cases.inputs)
    assert_partitions_serialize(cases.recipe, study)
    branches.loc[2, "size"] = 60
    with pytest.raises(InputError, match='different rows for one "code"'):
        build_training_dataset(tmp_path, **sources, observe=DATES[1])


@pytest.mark.parametrize(
    ("ledgers", "message"),
    [
        ({"invoices": (invoices(), ITEMS)}, "nothing says when its rows were paid"),
        (
            {"invoices": (pd.concat([invoices()] * 2), PAID)},
            'repeats a customer\'s "no", first in data row 481',
        ),
        ({"invoices": (invoices(), {"amount": "total"})}, 'each row\'s "paid" comes later'),
        ({"invoices": (invoices().assign(time=5), PAID)}, '"time" must hold dates|holds numbers'),
        ({"invoices": (invoices(), PAID | {"key": None})}, "needs a `key`"),
        ({"bills": (invoices(), PAID)}, "no ledger with a `due` date"),
        (
            make_ledger_settings(invoices(), invoices()[["id", "no", "time", "total"]].assign(no="p")),
            "Only 0% of the values",
        ),
        (
            make_ledger_settings(
                invoices(), invoices().query("time > '2024-08'")[["id", "no", "time", "total"]]
            ),
            "same date",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ledgers_that_would_come_out_wrong_are_refused(tmp_path, ledgers, message):
    with pytest.raises(InputError, match=message):
        build_training_dataset(tmp_path, ledgers=ledgers, target=LATE)
