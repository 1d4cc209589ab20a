"""Which run scores: a new one takes over by itself only if it is a fit successor."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

import semma
from semma.model.store import load_model
from semma.runs.approval import approve_run, describe_standing
from semma.runs.directory import RunDirectory, find_run, read_approvals
from semma.storage import write_json
from semma.workflow.succession import describe_target_change
from stand_ins import add_run
from stand_ins import semma as run_command
from stand_ins import write_study as write_stand_in_study
from studies import customers, run_stages, write_study

pytestmark = pytest.mark.slow


def run_study(study, *edits, during=lambda: None, **options):
    """`semma.run_study`, with the stages in this process. Returns the run, and what its stages showed."""
    shown = []

    def execute_notebooks(notebooks, directory, parameters, **_):
        shown.append(run_stages(parameters["study"], RunDirectory(parameters["run_dir"]), *edits))
        during()
        return {}

    with (
        patch("semma.runs.executor.execute_notebooks", execute_notebooks),
        patch("semma.report.page.write_tables"),
        patch("semma.report.page.build_report", lambda notebooks, path, *_: path.write_text("<body>")),
    ):
        run = semma.run_study(study, study.parent / "runs", **options)
    return run, shown[0]


@pytest.fixture(scope="module")
def first_project(tmp_path_factory):
    study = write_study(tmp_path_factory.mktemp("first"), customers(2000), "target: late\nignore: [spend]\n")
    customers(2000)[:700].to_csv(study.with_name("part.csv"), index=False)
    later = customers(2000, seed=1).assign(customer=lambda frame: "N" + frame["customer"])
    later.to_csv(study.with_name("later.csv"), index=False)
    run_study(study, settings={"run_date": "2026-03-31"})
    return study.parent


@pytest.fixture
def study(first_project, tmp_path):
    return shutil.copytree(first_project, tmp_path / "copy") / "study.yml"


def get_run_in_use(study):
    return find_run(next((study.parent / "runs").iterdir()))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"derive": {"rough": "load + noise"}, "ignore": ["spend", "load", "noise"]},
            "more than the one in use",
        ),
        ({"where": "region == 'north'"}, "`where` is not the same"),
        ({"table.path": "part.csv"}, "only 35% of that model's customers"),
        ({"target": "spend", "ignore": ["late"]}, "Its target is spend"),
        ({"event_class": 0}, "target"),
        ({"run_date": "2026-02-28"}, "Its data is older"),
    ],
)
def test_an_unfit_run_is_only_a_candidate(study, settings, expected, caplog):
    first = get_run_in_use(study)
    run, shown = run_study(study, settings=settings)
    assert run.summary()["status"] == "done"
    assert get_run_in_use(study) == first
    assert "is only a candidate" in caplog.text
    assert expected in run.summary()["candidate"]
    assert "Keep the model in use" in shown
    assert "only a candidate" in shown
    assert describe_standing(run).endswith(f"semma approve {run.path}")
    assert set(semma.score(run.study_directory)["run"]) == {first.id}
    approve_run(run)
    assert get_run_in_use(study) == run


@pytest.mark.parametrize("settings", [{"seed": 3}, {"run_date": "2026-04-30", "table.path": "later.csv"}])
def test_a_fit_successor_takes_over(study, settings):
    run, shown = run_study(study, settings=settings)
    assert (get_run_in_use(study), describe_standing(run)) == (run, "")
    assert "fit to take over" in shown


def test_a_notebook_that_skips_the_comparison_lets_nothing_through(study):
    edit = "stage.finish(assessment)", "stage.finish(comparison=None)"
    run, _ = run_study(study, edit, settings={"where": "load > -1"})
    assert "`where`" in run.summary()["candidate"]


def test_a_run_that_was_not_compared_with_a_concurrent_successor_is_a_candidate(study):
    others = []
    run, _ = run_study(study, during=lambda: others.append(run_study(study)[0]))
    assert get_run_in_use(study) == others[0]
    assert "took over in the meantime" in run.summary()["candidate"]


def test_a_model_that_was_suspected_of_a_leak_is_not_kept_for_its_errors(study):
    old = get_run_in_use(study)
    leak = {"code": "no_leaks", "passed": False, "blocking": False, "message": "Suspected leak."}
    write_json(old.path / "summary.json", old.summary() | {"checks": [leak]})
    run, _ = run_study(
        study, settings={"derive": {"rough": "load + noise"}, "ignore": ["spend", "load", "noise"]}
    )
    assert get_run_in_use(study) == run


def test_on_dated_data_only_a_retraining_that_is_no_older_and_no_worse_takes_over(desk):
    study = desk.directory / "study.yml"
    first, _ = run_study(study, settings={"run_date": "2025-11-30", "checks.min_skill": -1})
    assert (first.model / "tested.json").exists()  # The refit has seen every test case of a variant.
    worse = {
        "run_date": "2025-11-30",
        "checks.min_skill": -1,
        "look_back": "1d",
        "table.fixed": ["plan_price"],
    }
    assert "more than the one in use" in run_study(study, settings=worse)[0].summary()["candidate"]
    back_test, _ = run_study(study, settings={"run_date": "2025-09-30", "checks.min_skill": -1})
    assert "its last case is of" in back_test.summary()["candidate"]
    assert get_run_in_use(study) == first
    later, _ = run_study(study, settings={"run_date": "2025-12-31", "checks.min_skill": -1})
    assert get_run_in_use(study) == later


@pytest.mark.parametrize("name", ["debt", "bill"])
def test_stored_models_have_the_target_of_their_successors(name):
    old, new = (load_model(Path(__file__).parents[1] / f"stored/format_{n}" / name / "model") for n in (1, 2))
    assert describe_target_change(old.recipe, new.recipe) == ""
    assert describe_target_change(old.recipe, new.recipe.copy_with(horizon=None))


def test_a_trial_scores_only_if_it_is_named_or_approved(tmp_path):
    study = write_stand_in_study(tmp_path)
    first = find_run(run_command("run", study, cwd=tmp_path).stdout.strip())
    result = run_command("run", study, "--trial", "--label", "no <ICA>", cwd=tmp_path)
    trial = find_run(result.stdout.strip())
    assert (result.returncode, find_run(trial.study_directory)) == (0, first)
    assert f"It is a trial.\nTo score with it: semma approve {trial.path}" in result.stderr
    assert f"Run {first.id}" in (trial.study_directory / "latest.html").read_text(encoding="utf-8")
    assert "no &lt;ICA&gt; · a trial" in trial.report.read_text(encoding="utf-8")

    run_command("approve", trial, "--by", "Risk <committee>", "--note", "Simpler, and as good")
    assert find_run(trial.study_directory) == trial
    index = (trial.study_directory / "index.html").read_text(encoding="utf-8")
    assert all(text in index for text in ["no &lt;ICA&gt;", "Risk &lt;committee&gt;", "Simpler, and as good"])
    assert f"run {trial.id} is approved and stays" in run_command("run", study, cwd=tmp_path).stderr


def test_every_approval_is_kept(tmp_path):
    first, second = add_run(tmp_path), add_run(tmp_path)
    write_json(tmp_path / "approved.json", {"run": first.id, "approved": "2026-01-31T10:00:00+00:00"})
    approve_run(second, "Risk", "Newer data")
    approve_run(first, "Audit", "Rolled back")
    assert json.loads((tmp_path / "approved.json").read_bytes())["run"] == first.id
    (tmp_path / "approved.json").unlink()
    approvals = pd.DataFrame(read_approvals(tmp_path))
    assert approvals[["run", "by", "note"]].to_numpy().tolist() == [
        [first.id, "", ""],
        [second.id, "Risk", "Newer data"],
        [first.id, "Audit", "Rolled back"],
    ]
    assert approvals["approved"].is_monotonic_increasing
    assert find_run(tmp_path) == second
