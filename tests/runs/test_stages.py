import nbformat
import pytest

from semma.errors import InputError
from semma.runs.notebooks import (
    STANDARD_NOTEBOOKS,
    adopt_notebooks,
    copy_notebooks,
    find_notebooks,
    is_needed,
)
from semma.runs.stages import Workspace
from semma.study.loading import load_study
from semma.study.scope import STAGES
from stand_ins import contents, write_notebook, write_study


def run_stages(stages, study, run_dir=""):
    for stage in stages:
        workspace = Workspace.open(stage, study, run_dir)
        workspace.finish({"headline": {stage: 1}})
    return workspace.directory


def test_a_stage_names_the_earlier_one_that_has_not_run(tmp_path):
    study = write_study(tmp_path)
    with pytest.raises(InputError, match=r"Run 1_sample\.ipynb first"):
        Workspace.open("model", study, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    run = run_stages(STAGES, study, tmp_path / "run")
    Workspace.open("modify", study, run).begin_writing()
    assert [bool(run.record(stage)) for stage in STAGES] == [True, True, False, False, False]
    with pytest.raises(InputError, match=r"Run 3_modify\.ipynb first"):
        Workspace.open("assess", study, run)


def test_a_chapter_is_told_to_open_the_run(tmp_path):
    with pytest.raises(InputError, match="open_run"):
        Workspace.open("regions", write_study(tmp_path))


def test_stages_without_a_run_dir_share_a_draft_whatever_the_working_folder(tmp_path, monkeypatch):
    study = write_study(tmp_path)
    first = run_stages(STAGES[:1], study)
    monkeypatch.chdir(tmp_path / "notebooks")
    assert run_stages(STAGES[1:], "../study.yml") == first
    assert first.path == tmp_path / "reports/trial/draft"
    assert Workspace.open("assess", "", first).study.name == "trial"


def test_a_run_dir_that_papermill_reads_as_a_number(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Workspace.open("sample", write_study(tmp_path), 202403).directory.path == tmp_path / "202403"


def test_a_finished_run_is_never_altered(tmp_path):
    run = run_stages(STAGES, write_study(tmp_path), tmp_path / "run")
    (run.path / "summary.json").write_text("{}")
    before = contents(run)
    copy = run_stages(["model", "assess"], run.study, run)
    assert (copy.path, copy.id, copy.study_directory) == (run.private / "draft", "run", tmp_path)
    assert copy.record("assess")["headline"] == {"assess": 1}
    for stage in ["explore", "assess", "sample"]:
        run_stages([stage], tmp_path / "study.yml", run)
    assert {path: data for path, data in contents(run).items() if copy.path not in path.parents} == before


def test_own_notebooks_replace_and_add_to_the_standard_ones(tmp_path):
    for name in ["2_explore.ipynb", "2_explore-Copy1.ipynb", "9_my charts.ipynb", "Untitled.ipynb"]:
        write_notebook(tmp_path / name, ["mine"])
    paths = find_notebooks(str(tmp_path))
    assert [path.name for path in paths] == [
        *(path.name for path in find_notebooks(None)),
        "9_my charts.ipynb",
    ]
    assert [path.parent for path in paths[:2]] == [STANDARD_NOTEBOOKS, tmp_path]
    copy_notebooks(tmp_path)
    assert {path.parent for path in find_notebooks(str(tmp_path))} == {tmp_path}
    assert nbformat.read(tmp_path / "2_explore.ipynb", 4).cells[0].source == "mine"
    with pytest.raises(InputError, match="holds no notebook"):
        find_notebooks(str(tmp_path / "absent"))


def test_an_outdated_copy_is_refused_with_an_upgrade_step_that_works(tmp_path):
    old_copy = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("my edit")])
    nbformat.write(old_copy, tmp_path / "4_model.ipynb")
    with pytest.raises(InputError, match=r"4_model\.ipynb was copied from an earlier.*semma notebooks"):
        find_notebooks(str(tmp_path))
    assert copy_notebooks(tmp_path) == [tmp_path / "outdated" / "4_model.ipynb"]
    assert nbformat.read(tmp_path / "outdated" / "4_model.ipynb", 4) == old_copy
    assert {path.parent for path in find_notebooks(str(tmp_path))} == {tmp_path}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [([], True), (["needs:actions"], False), (["needs:actions", "needs:table.path"], True)],
)
def test_a_chapter_runs_if_the_study_sets_a_key_that_it_needs(tmp_path, tags, expected):
    cell = nbformat.v4.new_code_cell("pass", metadata={"tags": tags})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "9_mine.ipynb")
    assert is_needed(tmp_path / "9_mine.ipynb", load_study(write_study(tmp_path))) == expected


def test_a_study_adopts_notebooks_that_open_it(tmp_path):
    (study := tmp_path / "my study.yml").write_text("name: a\ntable: t.csv\ntarget: y")
    assert adopt_notebooks(study) == adopt_notebooks(study) == (tmp_path / "notebooks", [])
    assert load_study(study).notebooks == str(tmp_path / "notebooks")
    for notebook in find_notebooks(load_study(study).notebooks):
        assert 'study = "../my study.yml"' in nbformat.read(notebook, 4).cells[1].source
