"""Stages that run one by one: what makes them stale, which edits count, and how they become a run."""

import re
import shutil

import nbformat
import numpy as np
import pytest

import semma
from semma.errors import RunError
from semma.runs.directory import RunDirectory
from semma.runs.drafts import find_reusable
from semma.runs.executor import execute_notebooks
from semma.runs.notebooks import copy_notebooks, find_notebooks
from semma.runs.run import finish_draft
from semma.scoring import scorer
from semma.study.loading import StudyFile, load_study
from semma.study.scope import STAGES
from semma.workflow.stage import Stage
from stand_ins import contents
from studies import customers, run_here, run_stages, table, write_study

SETTINGS = "target: late\nignore: [spend]\nexposure: spend\nactions: [{name: call, cost: 1, recovery: 0.2}]\n"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    study = write_study(tmp_path_factory.mktemp("draft"), customers(300), SETTINGS)
    run_stages(study, RunDirectory(study.parent / "work"), stages=["sample", "explore", "modify", "model"])
    return study


@pytest.fixture
def draft(fitted, tmp_path):
    """A copy of the study beside its data, and a copy of the stages up to Model."""
    study = shutil.copy(fitted, fitted.with_name(f"{tmp_path.name}.yml"))
    return study, RunDirectory(shutil.copytree(fitted.parent / "work", tmp_path / "work"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("folds: 3", "folds: 3\nchampion: mean", "`champion` has changed.* 4_model"),
        ("folds: 3", "folds: 3\nmonotone: {load: up}", "`monotone` has changed.* 4_model"),
        ("folds: 3", "folds: 3\nlimits: {}", "`limits` has changed"),
        ("recovery: 0.2", "recovery: 0.3", r"`actions\.0\.recovery` has changed.* 4_model"),
        ("folds: 3", "folds: 4\nchampion: mean", "`folds` has changed.* 1_sample"),
        ("id: customer", "id: customer, missing: [NA]", "`table.missing` has changed.* 1_sample"),
    ],
)
def test_a_changed_setting_names_the_earliest_stage_that_read_it(draft, old, new, message):
    study, run = draft
    study.write_text(study.read_text().replace(old, new))
    with pytest.raises(semma.InputError, match=message):
        Stage("assess", study, run)


def test_a_setting_that_no_earlier_stage_read_may_change(draft):
    study, run = draft
    study.write_text(study.read_text().replace("cost: 1", "cost: 5") + "checks: {min_rows: 9}\nseed: 0\n")
    assert Stage("assess", study, run).study.actions[0].cost == 5


def test_a_changed_file_makes_sample_stale(tmp_path):
    study, run = write_study(tmp_path, customers(100), SETTINGS), RunDirectory(tmp_path / "work")
    run_stages(study, run, stages=["sample", "explore"])
    customers(101).to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(semma.InputError, match=r"table\.csv has changed.* 1_sample"):
        Stage("modify", study, run)


def test_exploring_again_needs_no_new_fit_but_modifying_does(draft):
    run_stages(*draft, stages=["explore"])
    assert Stage("assess", *draft).model.inputs.names
    run_stages(*draft, stages=["modify"])
    with pytest.raises(semma.InputError, match=r"Run 4_model\.ipynb first"):
        Stage("assess", *draft)


def test_an_open_stage_cannot_finish_on_what_has_since_been_redone(draft):
    model = Stage("model", *draft)
    assert model.inputs.names
    run_stages(*draft, stages=["modify"])
    with pytest.raises(semma.InputError, match="The Modify stage has run again"):
        model.finish()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stage.study.ignore.append('load')", "`ignore` was changed in this notebook"),
        ("stage.study.actions[0].cost = 9", r"`actions\.0\.cost` was changed"),
    ],
)
def test_an_edit_to_explore_that_cannot_reach_scoring_is_refused(draft, line, message):
    with pytest.raises(semma.InputError, match=message):
        run_stages(*draft, ("stage.finish(", f"{line}\nstage.finish("), stages=["explore"])


def test_outcomes_that_assess_edits_are_refused(draft):
    edit = ("assessment = Assessment", "stage.cases.y[:20] = 1\nassessment = Assessment")
    with pytest.raises(semma.InputError, match="The cases were changed"):
        run_stages(*draft, edit, stages=["assess"])


def test_explores_frames_are_the_analysts_own(draft):
    stored = contents(draft[1].private / "cases")
    edit = ("stage.finish(", "X['helper'] = 1\ntrain.frame['load'] = 0\nstage.finish(")
    run_stages(*draft, edit, stages=["explore"])
    assert draft[1].record("model") and contents(draft[1].private / "cases") == stored


@pytest.mark.parametrize("stage", STAGES)
def test_opening_a_stage_or_a_run_changes_no_file(draft, stage):
    before = contents(draft[1])
    assert Stage(stage, *draft).study.name == "trial"
    run = semma.open_run(draft[1])
    frame = run.cases.to_frame().assign(prediction=run.predictions)
    assert list(frame) == ["customer", "as_of", "role", "target", "load", "noise", "region", "prediction"]
    assert frame.groupby("role").apply(lambda rows: rows["prediction"].corr(rows["load"])).min() > 0.7
    assert contents(draft[1]) == before


def test_a_change_below_the_last_cell_of_modify_makes_it_unfinished(draft):
    run_stages(*draft, ("stage.finish()", "stage.finish()\ninputs.drop('noise')"), stages=["modify"])
    assert draft[1].record("modify") is None


def test_the_settings_that_sample_changes_are_added_stored_and_reported(tmp_path):
    study = write_study(tmp_path, customers(300), "target: late\nignore: [spend]\n")
    run, shown = run_here(study, ("build_inputs(parted)", "build_inputs(parted, ignore=['noise'], folds=4)"))
    opened = semma.open_run(run)
    assert opened.cases.recipe.inputs == ["load", "region"]
    assert (opened.study.ignore, opened.study.folds, len(opened.train.folds())) == (["spend", "noise"], 4, 4)
    assert load_study(run.study).folds == 4
    assert "The study ignores spend, noise." in shown
    assert (
        table(run, "settings_that_the_notebook_changed")["took effect"].tolist()
        == ["4", "['spend', 'noise']"][::-1]
    )


def test_a_leak_that_modify_drops_is_no_longer_one(tmp_path):
    frame = customers(200).assign(fee=lambda rows: rows["late"] * 25, fine=lambda rows: rows["late"] * 3)
    study, run = write_study(tmp_path, frame, SETTINGS), RunDirectory(tmp_path / "work")
    edit = (
        "changes = inputs.",
        "inputs.derive('twice', 'fine * 2')\ninputs.drop('fee', 'fine')\nchanges = inputs.",
    )
    run_stages(study, run, edit, stages=["sample", "explore", "modify"])
    assert [leak.values["columns"] for leak in Stage("model", study, run).leaks] == [["fine"]]


@pytest.mark.parametrize("fault", ["order", "report"])
def test_a_run_fails_if_scoring_would_not_give_what_it_reports(draft, monkeypatch, fault):
    edits, score_batch = [], scorer._score_batch
    if fault == "order":
        monkeypatch.setattr(
            scorer, "_score_batch", lambda *given: (b := score_batch(*given))._replace(position=-b.position)
        )
    else:
        edits = [("stage.finish(", "assessment.test.predictions.iloc[:, 1:] *= 0.99\nstage.finish(")]
    with pytest.raises(RunError, match="Scoring and the report disagree"):
        run_stages(*draft, *edits, stages=["assess"])


def edit_cell(notebook, old, new):
    content = nbformat.read(notebook, 4)
    (cell,) = [cell for cell in content.cells if old in cell.source and cell.cell_type == "code"]
    cell.source = cell.source.replace(old, new)
    nbformat.write(content, notebook)


@pytest.mark.slow
def test_a_draft_becomes_a_run_with_its_edits_and_its_very_model(tmp_path):
    study = write_study(tmp_path, customers(300), SETTINGS + "notebooks: notebooks\n")
    folder, draft = tmp_path / "notebooks", RunDirectory(tmp_path / "reports/trial/draft")
    copy_notebooks(folder, study)
    doubt = (
        "CheckResult('leak_column', False, 'Ask Billing when load is known.', values={'columns': ['load']})"
    )
    edit_cell(
        folder / "2_explore.ipynb",
        "stage.finish(leaks=leaks)",
        f"from semma import CheckResult\nstage.finish(leaks=[{doubt}])",
    )
    edit_cell(
        folder / "3_modify.ipynb",
        "changes = inputs.",
        "inputs.transform('load', 'min(load, 1)')\nchanges = inputs.",
    )
    execute_notebooks(find_notebooks(str(folder))[:4], draft.notebooks, {})

    run = finish_draft(study, tmp_path / "reports", ["actions.0.cost=2"])
    assert (run.model / "model.json").read_bytes() == (draft.model / "model.json").read_bytes()
    assert re.search(
        "Inputs by worth.*min\\(load.*Out-of-fold errors.*Fit statistics", run.report.read_text("utf-8"), re.S
    )
    assert len(table(run, "changes_to_the_inputs")) == 1
    assert len(np.unique(semma.score(run)["prediction"])) > 50
    with pytest.raises(semma.InputError, match="passed its blocking checks"):  # the edit to Explore
        semma.score(run.study_directory)

    def list_executed_stages(*settings):
        timings = finish_draft(study, tmp_path / "reports", settings).summary()["timings"]
        return [stage for stage in STAGES if stage in timings]

    assert [stage for stage in STAGES if stage in run.summary()["timings"]] == ["assess"]
    (draft.notebooks / "2_explore.ipynb").unlink()
    assert list_executed_stages("champion=mean") == ["explore", "model", "assess"]
    edit_cell(folder / "3_modify.ipynb", "min(load, 1)", "min(load, 2)")
    assert list_executed_stages() == ["explore", "modify", "model", "assess"]


@pytest.mark.slow
def test_a_stage_that_imports_the_analysts_module_is_executed_again(tmp_path):
    study = write_study(tmp_path, customers(100), SETTINGS + "notebooks: notebooks\n")
    directory, draft = tmp_path / "notebooks", RunDirectory(tmp_path / "reports/trial/draft")
    copy_notebooks(directory, study)
    (directory / "policy.py").write_text("DROP = 'noise'")
    code = "import sys\nsys.path.append('.')\nimport policy\ninputs.drop(policy.DROP)\nchanges = inputs."
    edit_cell(directory / "3_modify.ipynb", "changes = inputs.", code)
    paths = find_notebooks(str(directory))[:3]
    execute_notebooks(paths, draft.notebooks, {})
    assert list(find_reusable(draft, StudyFile.read(study), paths)) == paths[:2]


def test_an_existing_score_that_remembers_the_target_is_a_leak(tmp_path):
    frame = customers(200).assign(old=lambda rows: 0.6 * rows["late"] + 0.1 * rows["noise"].abs().clip(0, 3))
    study, run = (
        write_study(tmp_path, frame, f"{SETTINGS}predictions: [old]\n"),
        RunDirectory(tmp_path / "work"),
    )
    run_stages(study, run, stages=["sample", "explore"])
    assert [leak["values"]["columns"] for leak in run.record("explore")["leaks"]] == [["old"]]
