"""Whole runs from the command line, with stand-in notebooks."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from semma import run_study
from semma.runs.directory import RunDirectory, find_run, list_runs
from stand_ins import STAGES, contents, doing, semma, start, write_notebook, write_study

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, limits or terminals")
CHAPTERS = ("early_detection", "decisions", "validation")
LONG_RECORDS = (
    "import json; [run.record_path(s).write_text(json.dumps(dict(inputs=dict([(s, 'x' * 30_000)])))) "
    "for s in ('sample', 'modify')]"
)
WAIT = "import os, time; (run.private / 'pid').write_text(str(os.getpid())); time.sleep(200)"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("first")
    study = write_study(directory)
    return study, semma("run", study, "--set", "seed=7", "--set", "run_date=2026-03-31", cwd=directory)


@pytest.fixture
def project(first_run, tmp_path):
    """A study that has one good run, which the test must leave as it was and in use."""
    shutil.copytree(first_run[0].parent, tmp_path, dirs_exist_ok=True)
    good = find_run(tmp_path / "reports/trial")
    before = contents(good)
    yield tmp_path
    assert contents(good) == before
    assert find_run(good.study_directory) == good
    assert f"Run {good.id}" in (good.study_directory / "latest.html").read_text(encoding="utf-8")


def newest(project):
    return list_runs(project / "reports/trial")[0]


def wait_for(condition):
    deadline = time.monotonic() + 100
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def waiting_kernel(project):
    pids = wait_for(
        lambda: [path.read_text() for path in project.glob("reports/*/*/private/pid") if path.stat().st_size]
    )
    return psutil.Process(int(pids[0]))


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def assert_unfinished(run):
    assert not run.finished
    assert not run.report.exists()


def test_a_run_leaves_its_folder_and_plain_log_lines(first_run):
    study, result = first_run
    run = find_run(study.parent / "reports/trial")
    assert (result.returncode, result.stdout.splitlines()) == (0, [str(run.report)])
    assert all(re.fullmatch(r"[\d :-]+ INFO [\w .]+", line) for line in result.stderr.splitlines())
    assert "Assess finished" in result.stderr
    assert "Assess finished" in run.log.read_text()
    assert [path.stem[2:] for path in sorted(run.notebooks.iterdir())] == [*STAGES, *CHAPTERS]
    assert all(f"{stage} ran" in run.report.read_text(encoding="utf-8") for stage in STAGES)
    summary = run.summary()
    assert (summary["status"], summary["seed"], summary["run_date"]) == ("done", 7, "2026-03-31")
    assert summary["headline"] == {f"{stage} seed": 7 for stage in STAGES}
    assert list(summary["timings"]) == [*STAGES, *CHAPTERS, "total"]
    assert "scikit-learn" in summary["versions"]
    injected = json.loads((run.notebooks / "4_model.ipynb").read_bytes())["metadata"]["papermill"][
        "parameters"
    ]
    assert injected == {"study": str(run.study), "run_dir": str(run.path)}
    assert os.name != "posix" or run.private.stat().st_mode & 0o077 == 0


def test_summary_is_documented(first_run, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/scheduling.md").read_text(encoding="utf-8")
    assert [key for key in newest(first_run[0].parent).summary() if f"`{key}`" not in manual] == []


@posix_only
@pytest.mark.parametrize("stage", ["sample", "assess"])
@pytest.mark.slow
def test_killed_in_the_first_or_last_stage(project, stage):
    process = start("run", "study.yml", *doing(stage, WAIT), cwd=project)
    kernel = waiting_kernel(project)
    process.kill()
    process.communicate()
    wait_for(lambda: has_ended(kernel))
    assert_unfinished(newest(project))
    assert re.findall(r"(\w+) started", newest(project).log.read_text())[-1] == stage.title()


@posix_only
@pytest.mark.parametrize(("stop", "stage"), [(signal.SIGINT, "assess"), (signal.SIGTERM, "sample")])
@pytest.mark.slow
def test_interrupted(project, stop, stage):
    process = start("run", "study.yml", *doing(stage, WAIT), cwd=project)
    kernel = waiting_kernel(project)
    process.send_signal(stop)
    stdout, stderr = process.communicate(timeout=100)
    assert (process.returncode, stdout) == (1, "")
    assert f"Interrupted.\nThe {stage.title()} stage stopped" in stderr
    assert "Traceback" not in stderr
    assert has_ended(kernel)
    assert_unfinished(newest(project))


@pytest.mark.parametrize(
    ("code", "status", "expected"),
    [
        ("1 / 0", 1, "raised ZeroDivisionError"),
        ("import sys; sys.exit(0)", 1, "raised SystemExit"),
        ("workspace.finish(results); exit()", 1, "raised SystemExit"),
        ("import os; os._exit(0)", 1, "The kernel died"),
        ("workspace.finish = print", 1, "never recorded that it finished"),
        ("import semma; raise semma.InputError('No column \"x\".')", 2, 'Error: No column "x".'),
    ],
)
def test_a_failing_cell(project, code, status, expected):
    result = semma("run", "study.yml", *doing("modify", code), cwd=project)
    output = [line for line in result.stderr.splitlines() if " INFO " not in line]
    assert (result.returncode, result.stdout, len(output)) == (status, "", 3)
    assert expected in output[0]
    assert "Modify stage" in output[1]
    run = newest(project)
    assert_unfinished(run)
    assert [path.stem[2:] for path in sorted(run.notebooks.iterdir())] == list(STAGES[:3])
    assert "Modify failed" in run.log.read_text()
    assert "<td>failed</td>" in (run.study_directory / "index.html").read_text(encoding="utf-8")


@posix_only
@pytest.mark.slow
def test_time_limit_ends_the_kernel_and_its_children(project):
    code = f"import subprocess; subprocess.Popen(['sleep', '200']); {WAIT}"
    for seconds in (3, 30):  # on a busy machine, the first limit may pass before the cell begins
        result = semma(
            "run", "study.yml", "--set", f"time_limit={seconds}s", *doing("sample", code), cwd=project
        )
        assert result.returncode == 1
        assert "Raise `time_limit`" in result.stderr
        if (pid := newest(project).private / "pid").exists():
            break
    assert not psutil.pid_exists(int(pid.read_text()))
    directory = str(project / "notebooks")
    wait_for(lambda: all(each.info["cwd"] != directory for each in psutil.process_iter(["cwd"])))
    assert_unfinished(newest(project))


@posix_only
@pytest.mark.parametrize(
    ("limit", "code", "expected"),
    [
        (0, "pass", "File too large"),
        (2000, "pass", "Sample stage stopped"),
        (50_000, "(run.private / 'cases').write_bytes(bytes(60_000))", "Model stage stopped"),
        (50_000, "print('<' * 20_000)", "File too large"),  # escaped, it outgrows only the report
        (50_000, LONG_RECORDS, "File too large"),
    ],
    ids=["study", "notebook", "stage data", "report", "summary"],
)  # fmt: skip
@pytest.mark.slow
def test_writes_that_fail(project, limit, code, expected):
    import resource

    result = semma(
        *("run", "study.yml", *doing("model", code)),
        cwd=project,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert expected in result.stderr
    assert "Traceback" not in result.stderr
    assert_unfinished(newest(project))
    assert not list(project.rglob(".*.*"))


def test_a_failed_blocking_check_keeps_its_report_and_gives_status_3(project, caplog):
    checks = (
        "[dict(code=c, passed=False, blocking=c == 'rows', message=c + ' fails') for c in ('rows', 'leak')]"
    )
    result = semma("run", "study.yml", *doing("assess", f"results['checks'] = {checks}"), cwd=project)
    run = newest(project)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (3, str(run.report))
    assert "Blocking check failed: rows fails" in result.stderr
    assert "Warning: leak fails" in result.stderr
    assert run.summary()["status"] == "blocked"
    assert find_run(run.study_directory) != find_run(run)
    assert [f"{run.id}, is blocked" in caplog.messages[0], "rows fails" in caplog.messages[1]] == [True, True]


@pytest.mark.slow
def test_four_runs_at_once(tmp_path):
    study = write_study(tmp_path)
    processes = [start("run", study, "--set", f"seed={seed}", cwd=tmp_path) for seed in range(4)]
    reports = [process.communicate(timeout=300)[0].strip() for process in processes]
    assert [process.returncode for process in processes] == [0] * 4
    runs = [find_run(report) for report in reports]
    assert [run.summary()["headline"]["assess seed"] for run in runs] == list(range(4))
    index = (tmp_path / "reports/trial/index.html").read_text(encoding="utf-8")
    assert all(f'<a href="{run.id}/report.html">{run.id}</a>' in index for run in runs)
    assert f"Run {newest(tmp_path).id}" in (tmp_path / "reports/trial/latest.html").read_text(
        encoding="utf-8"
    )


@posix_only
@pytest.mark.slow
def test_bare_environment_foreign_kernels_and_awkward_paths(tmp_path):
    directory = tmp_path / "my {studies} [2026] żółć"
    study = write_study(directory, name="../x", kernel="a-colleagues-kernel")
    hijacked = tmp_path / "jupyter/kernels/python3"
    hijacked.mkdir(parents=True)
    (hijacked / "kernel.json").write_text(
        '{"argv": ["false"], "display_name": "other", "language": "python"}'
    )
    (directory / "notebooks/random.py").write_text("raise SystemExit")
    (directory / "notebooks/own_module.py").write_text("answer = 42")
    write_notebook(
        directory / "notebooks/6_extra.ipynb", ["", "import own_module; print('answer', own_module.answer)"]
    )
    before = contents(tmp_path)
    bare = {"PATH": "/nonexistent", "HOME": os.devnull, "JUPYTER_PATH": str(tmp_path / "jupyter")}
    result = semma("run", study, "--out", directory / "out put", cwd="/", env=bare, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr
    assert "answer 42" in find_run(result.stdout.strip()).report.read_text(encoding="utf-8")
    written = [path for path in contents(tmp_path).keys() - before if path.suffix != ".pyc"]
    assert all(directory / "out put" in path.parents for path in written)


def test_a_kernel_that_cannot_use_a_socket_file_is_encrypted(tmp_path):
    (long_directory := tmp_path / ("x" * 80)).mkdir()
    code = (
        "import ipykernel, json; info = json.load(open(ipykernel.get_connection_file())); "
        "print('transport', info['transport'], 'curve_secretkey' in info)"
    )
    environment = os.environ | {"TMPDIR": str(long_directory)}
    result = semma("run", write_study(tmp_path), *doing("sample", code), cwd=tmp_path, env=environment)
    assert "transport tcp True" in find_run(result.stdout.strip()).report.read_text(encoding="utf-8")


def test_a_database_url_reaches_the_kernel_and_its_password_nothing_else(project):
    code = "import os; raise OSError(os.environ['SEMMA_DATABASE_URL'])"
    environment = os.environ | {"SEMMA_DATABASE_URL": "postgresql://ann:hunter2@db/x"}
    result = semma("run", "study.yml", *doing("explore", code), cwd=project, env=environment)
    assert "OSError: postgresql://ann:***@db/x" in result.stderr
    assert [path for path, data in contents(project).items() if b"hunter2" in data] == []


@posix_only
@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(tmp_path):
    import pty
    import termios

    terminal, stderr = pty.openpty()
    termios.tcsetwinsize(stderr, (24, 100))
    process = start("run", write_study(tmp_path), cwd=tmp_path, stderr=stderr)
    os.close(stderr)
    shown = b""
    with suppress(OSError), open(terminal, "rb", buffering=0) as screen:
        while piece := screen.read(4096):
            shown += piece
    process.communicate()
    assert re.search(r"Validation +100%.* 31/31 cells", shown.decode())
    assert b"started" not in shown


def test_run_study_works_inside_an_event_loop_as_in_a_notebook(tmp_path):
    async def in_a_notebook():
        return run_study(write_study(tmp_path), out=tmp_path / "out", settings={"seed": 2})

    children = psutil.Process().children()
    run = asyncio.run(in_a_notebook())
    assert isinstance(run, RunDirectory)
    assert run.summary()["seed"] == 2
    assert psutil.Process().children() == children


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--set", "sed=1"], 'Did you mean "seed"?'),
        (["--set", "table.path=tabel.csv"], 'Did you mean "table.csv"?'),
        (["--set", "time_limit=30"], "a number and a unit"),
        (["--set", "time_limit=30m"], "counts months"),
        (["--out", "table.csv"], "Choose another --out"),
        (["postgresql://ann:hunter2@db/x"], "ann:***@db"),
    ],
)
def test_wrong_settings_are_refused_before_anything_heavy_loads(tmp_path, arguments, expected):
    write_study(tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "semma", "run", "study.yml", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert expected in result.stderr
    assert not re.search(r"Traceback|\| +(numpy|pandas|jupyter_client|papermill)\n", result.stderr)
    assert not (tmp_path / "reports").exists()


def test_approve_and_score_name_their_run(project):
    result = semma("approve", newest(project), cwd=project)
    assert (result.returncode, newest(project).id in result.stdout) == (0, True)
    result = semma("score", "reports", "--out", "list.csv", cwd=project)
    assert (result.returncode, "Name one study's folder" in result.stderr) == (2, True)
