"""`open_run` reads the runs that earlier releases made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import semma

RELEASES = sorted((Path(__file__).parent / "releases").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@pytest.mark.parametrize(("name", "outcome"), [("debt", "DEBT within 30 days"), ("leak", "defaulted")])
def test_cases_predictions_and_model_are_read(release, name, outcome):
    run = semma.open_run(release / name)
    frame = run.cases.to_frame().assign(prediction=run.predictions)
    stored = pd.read_parquet(release / name / "private" / "cases" / "frame.parquet")
    assert list(frame.columns[:4]) == ["customer", "as_of", "role", "target"]
    pd.testing.assert_frame_equal(run.inputs.apply(run.cases), stored[list(frame.columns[4:-1])])
    assert run.cases.recipe.outcome == run.model.recipe.outcome == outcome
    assert run.cases.summary.out_of_time == (name == "debt")
    assert len(run.cases.train.folds()) == 2

    test = frame[frame["role"] == "test"]
    log_loss = -np.log(test["prediction"].where(test["target"] == 1, 1 - test["prediction"])).mean()
    headline = json.loads((release / name / "summary.json").read_bytes())["headline"]
    assert log_loss == pytest.approx(headline["test error"], rel=1e-4)


def test_leaks_are_read(release):
    (leak,) = semma.open_run(release / "leak").leaks
    assert (leak.code, leak.passed, leak.values) == ("leak_column", False, {"columns": ["written_off"]})
    assert "gives the target away" in leak.message


def test_a_stage_stores_its_work_in_a_copy(release, tmp_path):
    run_path = shutil.copytree(release, tmp_path / "release") / "debt"
    stage = semma.Stage("modify", run_dir=run_path)
    inputs = semma.Inputs.from_dataset(stage.train)
    inputs.drop(dropped := inputs.names[0])
    stage.save_inputs(inputs)
    stage.finish()
    assert dropped not in semma.Stage("model", run_dir=run_path).inputs.names
    assert dropped in semma.open_run(run_path).inputs.names
