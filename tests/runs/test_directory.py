import json

import numpy as np
import pytest

from semma.errors import InputError
from semma.runs.approval import approve_run
from semma.runs.directory import FORMAT_VERSION, RunDirectory, find_run, get_study_directory
from semma.runs.index import refresh_index
from semma.storage import replacing, write_json
from stand_ins import add_run


def test_scoring_uses_the_latest_good_run_until_one_is_approved(tmp_path):
    first, second = add_run(tmp_path), add_run(tmp_path)
    blocked, unfinished = add_run(tmp_path, "blocked"), add_run(tmp_path, "unfinished")
    assert find_run(tmp_path) == second
    assert find_run(blocked.report) == blocked
    approve_run(first.path)
    newest = add_run(tmp_path)
    refresh_index(tmp_path)
    assert find_run(tmp_path) == first
    assert f"report of {newest.id}" in (tmp_path / "latest.html").read_text()
    for path, expected in [(unfinished.path, "not a finished run"), (tmp_path, "Name one of its runs")]:
        with pytest.raises(InputError, match=expected):
            approve_run(path)
    assert find_run(tmp_path) == first


def test_a_blocked_run_is_used_only_once_approved(tmp_path, caplog):
    blocked = add_run(tmp_path, "blocked")
    with pytest.raises(InputError, match="passed its blocking checks"):
        find_run(tmp_path)
    approve_run(blocked)
    assert find_run(tmp_path) == blocked
    assert "Skill is <low>." in caplog.text
    assert not (tmp_path / "latest.html").exists()


def test_scoring_never_moves_to_another_run_in_silence(tmp_path):
    add_run(tmp_path)
    approved = approve_run(add_run(tmp_path))
    (approved.path / "summary.json").write_text('{"format_ver')
    with pytest.raises(InputError, match="damaged"):
        find_run(tmp_path)
    approved.path.rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="is gone"):
        find_run(tmp_path)
    (tmp_path / "approved.json").write_text("")
    with pytest.raises(InputError, match="Approve a run again"):
        find_run(tmp_path)


def test_newer_format(tmp_path):
    add_run(tmp_path)
    add_run(tmp_path, version=FORMAT_VERSION + 1)
    with pytest.raises(InputError, match="Upgrade semma"):
        find_run(tmp_path)


def test_the_folder_of_all_studies_names_them(tmp_path):
    refresh_index(add_run(tmp_path / "cards").study_directory)
    with pytest.raises(InputError, match=r"Name one study's folder: .*cards"):
        find_run(tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        find_run(tmp_path / "absent")


@pytest.mark.parametrize(
    "name", ["../x", "..", ".", "/etc/x", "C:\\x", "a/../../b", "x" * 500, "客" * 500, "a\0b"]
)
def test_no_name_leads_out_of_the_output_folder(tmp_path, name):
    assert RunDirectory.create(get_study_directory(tmp_path, name)).path.resolve().parents[1] == tmp_path


def test_runs_made_in_the_same_moment_are_distinct_and_in_order(tmp_path):
    ids = [RunDirectory.create(tmp_path).id for _ in range(30)]
    assert ids == sorted(set(ids))


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "list.csv").write_text("earlier")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "list.csv") as unfinished:
        unfinished.write_text("half")
        raise ZeroDivisionError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("list.csv", "earlier")]


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "a.json", {"a": np.float32(0.5), "b": [np.nan, np.inf], "c": np.True_})
    assert json.loads((tmp_path / "a.json").read_text()) == {"a": 0.5, "b": [None, None], "c": True}


def test_a_name_that_windows_keeps_for_a_device_gets_another_folder(tmp_path):
    names = [get_study_directory(tmp_path, name).name for name in ("aux", "COM1.old", "auxiliary")]
    assert names == ["_aux", "_COM1.old", "auxiliary"]
