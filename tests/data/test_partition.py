import numpy as np
import pandas as pd
import pytest

from portfolios import MONTHS, build_training_dataset, count_exclusions, events, history, make_study, table
from semma.data.training import label, observe, read_sources, split
from semma.errors import InputError


def are_disjoint(cases, labels):
    """Whether no label is on both sides of the split or of a fold."""
    labels, train = np.asarray(labels), cases.role == "train"
    return not any(set(labels[one]) & set(labels[other]) for one, other in [(train, ~train), *cases.folds()])


def test_rows_are_stratified(tmp_path):
    frame = table(1000).drop(columns="id").assign(bad=np.arange(1000) < 100)
    cases = build_training_dataset(tmp_path, table=(frame, {"id": None}))
    assert (len(cases.test), cases.test.y.sum()) == (250, 25)
    assert [cases.y[validation].sum() for _, validation in cases.folds()] == [15] * 5
    assert (cases.ids.name, cases.ids[0], cases.groups) == ("row", "1", None)
    validation = np.concatenate([validation for _, validation in cases.train.folds()])
    assert sorted(validation) == list(range(750))


def test_test_customers_stay_as_the_data_changes(tmp_path):
    first = build_training_dataset(tmp_path, table=table(400))
    later = build_training_dataset(tmp_path, table=table(600, seed=1)[::-1])
    assert set(first.test.ids) == set(later.test.ids) & set(first.ids)
    assert set(first.test.ids) != set(build_training_dataset(tmp_path, table=table(400), seed=1).test.ids)


def test_a_rare_class_is_on_both_sides_whatever_the_hash(tmp_path):
    train = build_training_dataset(tmp_path, table=table(400)).train.ids
    cases = build_training_dataset(
        tmp_path, table=table(400).assign(bad=lambda frame: frame["id"].isin(train[:12]))
    )
    assert cases.test.y.sum() == 3


def test_a_repeated_id_is_never_on_both_sides(tmp_path):
    cases = build_training_dataset(tmp_path, table=pd.concat([table(seed=seed) for seed in range(3)]))
    assert are_disjoint(cases, cases.ids)
    assert len(set(cases.groups)) == 120


def test_groups_and_their_customers_stay_together(tmp_path):
    frame = table(400).assign(shop=np.arange(400) // 5)
    frame = pd.concat([frame, frame[:100:10].assign(shop=np.arange(70, 80))])
    cases = build_training_dataset(tmp_path, table=frame, split={"group": "shop"})
    assert are_disjoint(cases, frame["shop"])
    assert are_disjoint(cases, frame["id"])
    assert "shop" not in cases.inputs


def test_by_a_column(tmp_path):
    frame = table().assign(part=np.resize(["train", "TRAIN", "Test", None], 120))
    cases = build_training_dataset(tmp_path, table=frame, split={"column": "part"})
    assert cases.role.tolist() == ["train", "train", "test"] * 30
    assert "part" not in cases.inputs
    with pytest.raises(InputError, match='must hold "train" or "test"'):
        build_training_dataset(tmp_path, table=frame, split={"column": "region"})
    with pytest.raises(InputError, match="leaves 0 test cases"):
        build_training_dataset(tmp_path, table=frame.assign(part="train"), split={"column": "part"})


def test_by_time_with_a_gap(tmp_path):
    frame = (
        table(800)
        .assign(day=pd.date_range("2020-01-01", periods=400).repeat(2))
        .sample(frac=1, random_state=0)
    )
    cases = build_training_dataset(
        tmp_path, table=(frame.drop(columns="id"), {"id": None}), split={"time": "day", "gap": "10d"}
    )
    day, gap = cases.frame["day"], pd.Timedelta(days=10)
    assert len(cases.test) == 200
    assert cases.time_ordered
    assert day.is_monotonic_increasing
    for training, validation in [(cases.role == "train", cases.role == "test"), *cases.folds()]:
        assert day[training].max() + gap == day[validation].min()
    assert 10 < len(set(cases.groups)) < 30


def test_several_dates_are_tested_out_of_time(tmp_path):
    cases = build_training_dataset(
        tmp_path, history=history(), events=events(), target={"event": "DEBT", "within": "45d"}
    )
    assert cases.time_ordered
    assert len(cases.folds()) >= 2
    assert cases.summary.test_list_count == pytest.approx(cases.test.as_of.nunique())
    for training, validation in [(cases.role == "train", cases.role == "test"), *cases.folds()]:
        assert cases.as_of[training].max() + pd.Timedelta(days=45) <= cases.as_of[validation].min()
    assert count_exclusions(cases)["cases whose horizon reaches into the test period"] > 0
    recurring = len(set(cases.test.ids) & set(cases.train.ids))
    assert any(notice.startswith(f"{recurring} of the") for notice in cases.summary.notices)


def test_with_two_dates_folds_divide_the_customers(tmp_path):
    cases = build_training_dataset(tmp_path, history=history(months=MONTHS[:3]), target={"next": "bill"})
    assert (cases.test.as_of == MONTHS[1]).all()
    assert not cases.time_ordered
    assert len(cases.folds()) == 5
    assert any("too few dates" in notice for notice in cases.summary.notices)


def test_a_grouped_split_of_several_dates_tests_other_customers(tmp_path):
    cases = build_training_dataset(
        tmp_path, history=history(), target={"next": "bill"}, split={"group": "id"}
    )
    assert are_disjoint(cases, cases.ids)


def test_the_test_list_count_of_a_long_ledger_does_not_overflow(tmp_path):
    random = np.random.default_rng(0)
    issued = pd.Timestamp("1985-01-01") + pd.to_timedelta(random.integers(0, 40 * 365, 40_000), "D")
    invoices = pd.DataFrame({"id": random.integers(0, 4000, 40_000), "time": issued, "no": range(40_000)})
    invoices["due"] = issued + pd.Timedelta(days=30)
    invoices["paid"] = issued + pd.to_timedelta(random.integers(1, 45, 40_000), "D")
    ledgers = {"invoices": (invoices, {"key": "no", "due": "due", "paid": "paid"})}
    study = make_study(tmp_path, ledgers=ledgers, target={"late": "invoices"})
    partitioned = split(label(observe(read_sources(study), study)))
    test_count = int((partitioned.observations["role"] == "test").sum())
    assert test_count * 40 * 365 * 86_400 * 10**6 > 2**63
    assert partitioned.split.test_list_count == pytest.approx(
        test_count / (40_000 * 31 / (40 * 365)), rel=0.01
    )
