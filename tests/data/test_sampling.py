import numpy as np
import pytest

from portfolios import (
    assert_same,
    build_training_dataset,
    events,
    history,
    make_study,
    table,
    to_comparable_frame,
)
from semma.data.sources import tables as reading
from semma.data.streaming import rebuild_dataset
from semma.data.training import training_cases
from semma.errors import InputError


def compute_corrected_rate(cases):
    rate = cases.train.y.mean()
    return 1 / (1 + (1 - rate) / rate * np.exp(-cases.prior_shift))


@pytest.mark.parametrize("target", ["bad", "age"])
def test_a_sample_is_stratified_whatever_the_batches(tmp_path, monkeypatch, target):
    frame = table(3000, rate=0.1)
    study = make_study(tmp_path, table=frame, target=target, sample={"rows": 500})
    whole = training_cases(study)
    monkeypatch.setattr(reading, "BATCH_ROWS", 700)
    cases = training_cases(study)
    assert_same(to_comparable_frame(cases), to_comparable_frame(whole))
    assert len(cases) == pytest.approx(500, abs=1)
    assert cases.prior_shift == 0
    assert cases.summary.test_list_count == pytest.approx(len(cases.test) / 3000, rel=0.01)
    np.testing.assert_array_equal(cases.y, frame[target][cases.position])
    assert cases.y.mean() == pytest.approx(frame[target].mean(), rel=0.01 if target == "bad" else 0.06)
    assert cases.summary.funnel["rows"][0] == 3000


def test_sampled_customers_are_described_as_without_a_sample(tmp_path):
    sources = {"table": table(400), "history": history(400), "events": events(400)}
    study = make_study(tmp_path, **sources, sample={"rows": 100})
    cases = training_cases(study)
    assert len(cases) == 100
    assert_same(to_comparable_frame(rebuild_dataset(cases.recipe, study, cases)), to_comparable_frame(cases))
    assert_same(
        to_comparable_frame(cases),
        to_comparable_frame(build_training_dataset(tmp_path, **sources)).loc[sorted(cases.ids)],
    )


@pytest.mark.parametrize("split", [{}, {"time": "age"}])
def test_oversampling_corrects_the_priors_and_leaves_the_test_plain(tmp_path, split):
    frame = table(30_000, rate=0.02)
    cases = build_training_dataset(
        tmp_path, table=frame, sample={"rows": 4000, "event_share": 0.4}, split=split
    )
    plain = build_training_dataset(tmp_path, table=frame, sample={"rows": 4000}, split=split)
    assert cases.train.y.mean() == pytest.approx(0.4, abs=0.002)
    assert compute_corrected_rate(cases) == pytest.approx(frame["bad"].mean(), rel=0.1)
    assert set(cases.test.ids) == set(plain.test.ids)


@pytest.mark.parametrize(
    "target", [{"event": "DEBT", "within": "30d"}, {"when": "bill > 98", "within": "2m"}]
)
def test_oversampling_a_derived_target(tmp_path, target):
    sources = {"events": events(8000, each=3)} if "event" in target else {"history": history(8000)}
    study = {**sources, "target": target, "observe": "2024-06-30"}
    whole = build_training_dataset(tmp_path, **study)
    cases = build_training_dataset(tmp_path, **study, sample={"rows": 2500, "event_share": 0.3})
    assert cases.train.y.mean() == pytest.approx(0.3, abs=0.01)
    assert compute_corrected_rate(cases) == pytest.approx(whole.y.mean(), rel=0.25)
    assert cases.test.y.mean() < 2 * whole.y.mean()


def test_a_sample_larger_than_the_table_is_the_table(tmp_path):
    assert len(build_training_dataset(tmp_path, table=table(), sample={"rows": 10**6})) == 120


def test_an_amount_cannot_be_oversampled(tmp_path):
    with pytest.raises(InputError, match="two classes"):
        build_training_dataset(
            tmp_path, table=table(), target="age", sample={"rows": 100, "event_share": 0.5}
        )
