"""The self-check allows for rounding in the features, and for nothing else. All data is simulated."""

from dataclasses import replace
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest

from semma.data.dataset_store import load_dataset
from semma.data.sql.clauses import write_rounding
from semma.errors import RunError
from semma.model.store import load_model
from semma.study.loading import load_study
from semma.workflow.self_check import check_scoring
from studies import run_here

STUDY = """\
name: ties
history: {path: history.csv, id: customer, time: month, repeats: last}
target: {when: "late == 1", within: 1m}
models: [regression]
folds: 2
"""


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """Values of ten digits, so that the mean of an even number of them often falls on a rounding tie."""
    directory, random = tmp_path_factory.mktemp("ties"), np.random.default_rng(0)
    history = pd.DataFrame({"customer": np.repeat(np.arange(200), 12).astype(str)})
    history["month"] = np.tile(pd.date_range("2023-01-31", periods=12, freq="ME"), 200)
    history["ltv"] = random.normal(120, 4, 2400).round(7)
    history["late"] = (random.random(2400) < np.where(history["ltv"].shift() > 122, 0.5, 0.1)).astype(int)
    history.sample(frac=1, random_state=0).to_csv(directory / "history.csv", index=False)
    (directory / "study.yml").write_text(STUDY)
    run, _ = run_here(directory / "study.yml")
    return run, load_study(directory / "study.yml"), load_dataset(run.private / "cases").test


def check_with_scaled_feature(finished_run, factor):
    run, study, test = finished_run
    test = replace(test, frame=test.frame.assign(ltv_last=test.frame["ltv_last"] * factor))
    check_scoring(run, study, test, load_model(run.model, tested=True).apply(test).champion)


@pytest.mark.slow
def test_a_difference_in_the_last_digits_of_a_feature_passes_and_a_larger_one_fails(finished_run):
    check_with_scaled_feature(finished_run, 1 + 1e-7)
    with pytest.raises(RunError, match="disagree"):
        check_with_scaled_feature(finished_run, 1 + 1e-4)


@pytest.mark.slow
def test_one_slightly_edited_prediction_fails(finished_run):
    run, study, test = finished_run
    reported = load_model(run.model, tested=True).apply(test).champion.copy()
    reported[3] *= 1 + 1e-7
    with pytest.raises(RunError, match="disagree on 1 of"):
        check_scoring(run, study, test, reported)


@pytest.mark.parametrize(
    ("value", "size"), [("115.71829835", "120"), ("-0.00000005", "120"), ("33.333333333333", "100")]
)
def test_rounding_ignores_the_last_bits_at_a_tie_and_at_a_power_of_ten(value, size):
    noise = np.arange(-8, 9) * 1e-14
    operands = pd.DataFrame({"x": float(value) + noise, "size": float(size) + noise})
    with duckdb.connect() as connection:
        connection.register("operands", operands)
        (result,) = connection.sql(f"SELECT DISTINCT {write_rounding('x', 'size')} FROM operands").fetchall()
    assert abs(Decimal(result[0]) - Decimal(value)) < Decimal("6e-8")
