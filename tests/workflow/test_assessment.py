"""`Assessment`, the Assess stage's record, and the chapters that read it. All data is simulated."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import semma
from scoring_desk import DATES, Desk, get_ids_with
from semma import Assessment, CheckResult, InputError, Stage, compute_treatment_weights, open_run
from semma.runs.directory import RunDirectory
from semma.runs.notebooks import find_notebooks, get_stage_name, is_needed
from semma.study.loading import load_study
from semma.workflow import assessment as assessment_module
from studies import customers, run_here, run_stages, table, write_study

CHAPTERS = ["early_detection", "decisions", "validation"]
LATE = "target: late\nignore: [spend]\n"


@pytest.fixture(scope="module")
def retraining(tmp_path_factory):
    """A run whose cases three lists have treated, its weights, and the calls of the costly functions."""
    desk = Desk.create(tmp_path_factory)
    called = set().union(*(get_ids_with(desk.score(month), "call") for month in (1, 3, 5)))
    cured = sorted(called)[::2]  # The calls work: half of the called customers have no later debt.
    desk.edit_sources(
        lambda events: events.query(f"not (customer in {cured} and event == 'DEBT' and date > '{DATES[1]}')"),
        names=["events"],
    )
    study = desk.directory / "study.yml"
    study.write_text(study.read_text() + "incumbent: credit_score\nsegments: [region]\n")
    compare, backtest = assessment_module.compare_with_model_in_use, assessment_module.backtest_actions
    with (
        patch.object(assessment_module, "compare_with_model_in_use", wraps=compare) as compare_spy,
        patch.object(assessment_module, "backtest_actions", wraps=backtest) as backtest_spy,
    ):
        run = open_run(run_here(study)[0].path)
    weights = compute_treatment_weights(run, run.cases).weights
    frame = run.cases.to_frame().assign(prediction=run.predictions, weight=weights)
    assert frame.query("role == 'test'")["weight"].std() > 0.01
    return run, frame, [compare_spy.call_count, backtest_spy.call_count]


@pytest.fixture(scope="module")
def draft(tmp_path_factory):
    directory = tmp_path_factory.mktemp("draft")
    study, run = write_study(directory, customers(300), LATE), RunDirectory(directory / "work")
    run_stages(study, run, stages=["sample", "explore", "modify", "model"])
    return study, run


def compute_gini(rows):
    return 2 * roc_auc_score(rows["target"], rows["prediction"], sample_weight=rows["weight"]) - 1


def read_file_stamps(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


@pytest.mark.slow
def test_after_retraining_each_month_pairs_outcomes_with_their_own_predictions(retraining):
    run, frame, _ = retraining
    frame = frame.dropna(subset="prediction").assign(month=frame["as_of"].dt.strftime("%Y-%m"))
    actual = table(run.directory, "by_month_of_observation").set_index(["role", "month"])["Gini"]
    expected = {key: compute_gini(rows) for key, rows in frame.groupby(["role", "month"])}
    assert actual.to_dict() == pytest.approx(expected)
    overall = table(run.directory, "fit_statistics").set_index("role")["Gini"]
    assert overall["test"] == pytest.approx(compute_gini(frame.query("role == 'test'")))


@pytest.mark.slow
def test_after_retraining_the_incumbent_is_calibrated_on_the_risk_with_no_action(retraining):
    run, frame, _ = retraining
    assessment, train = Assessment(run), frame.query("role == 'train'")
    incumbent = assessment.incumbent.fit("credit_score", assessment.train_cases, assessment.train_cases)
    expected = np.average(train["target"], weights=train["weight"])
    assert expected != pytest.approx(train["target"].mean(), rel=0.02)
    assert np.average(incumbent.predicted, weights=train["weight"]) == pytest.approx(expected, rel=0.005)


@pytest.mark.slow
def test_the_record_has_the_weighted_errors_and_the_key_figures(retraining):
    run, frame, _ = retraining
    record, test = run.results("assess"), frame.query("role == 'test'")
    expected = log_loss(test["target"], test["prediction"], sample_weight=test["weight"])
    assert record["test_errors"][record["headline"]["champion"]] == pytest.approx(expected)
    auc = record["key_figures"]["AUC"]
    assert auc["low"] < auc["value"] == pytest.approx((compute_gini(test) + 1) / 2)
    bad_debt = (test["target"] * test["weight"]).to_numpy() @ Assessment(run).test.exposure
    summary = table(run.directory, "actions_on_the_test_cases").iloc[-1]
    # A debt that two lists see counts once.
    assert 0.5 * bad_debt < summary["bad debt"] * run.cases.summary.test_list_count <= bad_debt


@pytest.mark.slow
def test_the_comparison_and_the_back_test_run_once_and_chapters_write_nothing(retraining):
    run, _, call_counts = retraining
    assert call_counts == [1, 1]
    stamps = read_file_stamps(run.directory.study_directory)
    with patch.object(assessment_module, "compute_treatment_weights", side_effect=AssertionError):
        shown = run_stages(run.directory.study, run.directory, stages=CHAPTERS)
    assert all(title in shown for title in ("Actions for one list", "Swap sets", "Changes in the rules"))
    assert read_file_stamps(run.directory.study_directory) == stamps


@pytest.mark.parametrize(
    ("settings", "expected"), [("", ["validation"]), ("segments: [region]", ["decisions", "validation"])]
)
def test_a_chapter_runs_only_if_the_study_needs_it(tmp_path, settings, expected):
    study = load_study(write_study(tmp_path, customers(30), LATE + settings))
    names = [get_stage_name(path) for path in find_notebooks(None) if is_needed(path, study)]
    assert names[5:] == expected


def test_assessing_writes_nothing_until_the_stage_finishes(draft):
    stamps = read_file_stamps(draft[1].path)
    assessment = Assessment(stage := Stage("assess", *draft))
    assert semma.describe_verdict(assessment)
    assert read_file_stamps(draft[1].path) == stamps

    assessment.checks.append(CheckResult("appended", False, "A finding."))
    stage.finish(assessment, checks=[CheckResult("passed_in", True, "Another.")], headline={"own": 1})
    run = open_run(draft[1].path)
    assert [check.code for check in Assessment(run).checks][-3:] == ["max_drift", "appended", "passed_in"]
    assert {"own", "skill"} <= run.results("assess")["headline"].keys()
    pd.testing.assert_frame_equal(Assessment(run).key_figures, assessment.key_figures)


def test_invalid_arguments_get_a_message(draft):
    assessment = Assessment(open_run(draft[1].path))
    with pytest.raises(InputError, match="must be the Assessment of this stage"):
        Stage("assess", *draft).finish(assessment)
    with pytest.raises(InputError, match='`rivals` names "forest", but the models are'):
        semma.describe_errors(assessment, rivals=["forest"])
    with pytest.raises(InputError, match="`top_fraction` must be between 0 and 1, not 10"):
        semma.describe_incumbent(assessment, top_fraction=10)
