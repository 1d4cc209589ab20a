"""The sample of an extract that the next one is compared with. All data is simulated."""

import numpy as np
import pandas as pd
import pytest

from portfolios import events, history, make_study, table
from semma.data.sources import extract_snapshot
from semma.data.sources.extract_snapshot import ExtractSnapshot, capture_snapshot
from semma.data.sql import timestamps
from semma.data.streaming import scoring_batches
from semma.data.training import training_cases

SETTINGS = {"target": {"event": "DEBT", "within": "30d"}, "look_back": "3m"}
SOURCES = {"table": table(), "history": history(), "events": events()}


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    directory = tmp_path_factory.mktemp("snapshot")
    spec = training_cases(make_study(directory, **SOURCES, **SETTINGS)).recipe

    def capture_sources(until=timestamps.FOREVER, **sources):
        batches = scoring_batches(spec, make_study(directory, **SOURCES | sources, **SETTINGS))
        return capture_snapshot(batches.sources, spec, {"history": ["bill"], "events": []}, until)

    return capture_sources


def assert_samples_equal(actual, expected):
    assert actual.samples.keys() == expected.samples.keys()
    for name, sample in expected.samples.items():
        pd.testing.assert_frame_equal(actual.samples[name].cells, sample.cells)
        np.testing.assert_array_equal(actual.samples[name].values, sample.values)
        np.testing.assert_array_equal(actual.samples[name].customers, sample.customers)
        assert (actual.samples[name].start, actual.samples[name].end) == (sample.start, sample.end)


def test_cells_aggregate_the_rows_up_to_the_date(capture):
    samples = capture(timestamps.parse("2024-06-30", True, "until")).samples
    log, bills = SOURCES["events"].query("time <= '2024-06-30'"), SOURCES["history"]
    assert sorted(samples["events"].cells["row_count"]) == sorted(log.value_counts())
    assert sorted(samples["history"].values["bill"]) == sorted(bills.query("month <= '2024-06-30'")["bill"])


def test_a_snapshot_is_one_file_that_loads_unchanged(capture, tmp_path):
    snapshot = capture()
    snapshot.save(tmp_path / "any.name")
    assert [path.name for path in tmp_path.iterdir()] == ["any.name"]
    assert_samples_equal(ExtractSnapshot.load(tmp_path / "any.name"), snapshot)


@pytest.mark.parametrize(("limit", "value"), [("MAX_CUSTOMER_COUNT", 20), ("MAX_VALUE_COUNT", 1000)])
def test_the_sample_is_bounded_and_independent_of_the_row_order(capture, monkeypatch, limit, value):
    monkeypatch.setattr(extract_snapshot, limit, value)
    snapshot = capture()
    sample = snapshot.samples["history"]
    assert 10 < len(sample.customers) <= 20
    assert sample.cells["customer"].value_counts().to_dict() == dict.fromkeys(sample.customers, 12)
    shuffled = {name: frame.sample(frac=1, random_state=0) for name, frame in SOURCES.items()}
    assert_samples_equal(capture(**shuffled), snapshot)
