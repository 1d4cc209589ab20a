"""The demo from the command line, and the monthly scoring that follows it."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pytest

import semma
from semma.demo import PLANTED_RULES
from semma.runs.directory import RunDirectory
from stand_ins import semma as command
from studies import table


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    result = command("demo", "--out", tmp_path_factory.mktemp("my reports"))
    assert result.returncode == 0, result.stderr
    return RunDirectory(Path(result.stdout.splitlines()[-1]).parent)


@pytest.fixture(scope="module")
def data(run):
    return run.study_directory.parent / "demo-data"


@pytest.fixture(scope="module")
def listed(run):
    return semma.score(run)


def assert_names_nobody(text):
    assert not re.search(r"Simulated Person|@example\.com|C\d{7}", unquote(text))


def test_the_planted_rules_are_found_and_hold(run):
    rules = table(run, "rule_table")
    held = rules["rule"][(rules["held"] == "yes") & (rules["weight"] > 0)]
    for planted in PLANTED_RULES:
        expected = ".*".join([*planted.events, *([f"no {planted.absent}"] if planted.absent else [])])
        assert held.str.match(expected).any(), planted


def test_the_report_has_a_verdict_no_code_and_says_that_it_is_simulated(run):
    page = run.report.read_text(encoding="utf-8")
    first_screen = page[page.index("<header") : page.index("</header>")]
    for expected in ("Simulated", "The model works", "What to do", run.id, "REMINDER, then no PAYMENT"):
        assert expected in first_screen
    assert "stage.show" not in page
    assert len(page) < 1_500_000


def test_nothing_outside_private_and_model_names_a_customer(run):
    shared = [path for path in run.path.rglob("*.*") if not {"private", "model"} & set(path.parts)]
    assert len(shared) > 30
    for path in shared:
        assert_names_nobody(path.read_text(encoding="utf-8"))


def test_the_model_is_data(run):
    assert {path.suffix for path in run.model.iterdir()} == {".json", ".npz"}


def test_the_list_keeps_capacities_and_the_control_group(listed, data):
    assert list(listed.columns[:3]) == ["customer", "prediction", "as_of"]
    assert {"exposure", "limit", "alert", "action", "reasons", "name", "run"} <= set(listed.columns)
    capacities = re.findall(r"name: (\w+),.*capacity: (\d+)", (data / "study.yml").read_text())
    assert len(capacities) == 2
    for action, capacity in capacities:
        assert 0 < (listed["action"] == action).sum() <= int(capacity)
    assert set(listed["action"][listed["control"]]) == {"none"}
    assert listed.nlargest(20, "prediction")["reasons"].str.contains("REMINDER|ADDRESS_CHANGE").all()


def test_reasons_speak_of_events_in_words_and_say_nothing_twice(listed):
    phrases = listed["reasons"].str.split("; ")
    assert (phrases.map(len) == phrases.map(set).map(len)).all()
    assert phrases.explode().str.fullmatch("no AUTOPAY in 6 months").any()
    assert (
        phrases.explode()
        .str.fullmatch(r"REMINDER, then no PAYMENT for \d+ days or more \(in 6 months\)")
        .any()
    )
    assert not listed["reasons"].str.contains("REMINDER_count|days_since_REMINDER").any()


def test_the_batch_size_changes_nothing(run, listed):
    pd.testing.assert_frame_equal(semma.score(run, batch_size=400), listed, check_exact=True)


@pytest.mark.slow
def test_the_monthly_report_follows_up_an_earlier_list(run, tmp_path):
    earlier = semma.score(run.study_directory, tmp_path / "october.csv", as_of="2025-10-31")
    result = command("score", run.study_directory, "--out", tmp_path / "december.csv", "--report")
    assert result.returncode == 0, result.stderr
    page = (tmp_path / "december.html").read_text(encoding="utf-8")
    assert_names_nobody(page)
    for expected in ("money at risk", "PSI", "Measured effect of all actions"):
        assert expected in page
    (outcomes,) = run.study_directory.glob("private/*/tables/how_earlier_lists_turned_out.csv")
    october = pd.read_csv(outcomes).iloc[0]
    tested = table(run, "fit_statistics").set_index("role").loc["test"]
    assert october["known"] == len(earlier)
    assert october["AUC"] > tested["AUC"]  # The refitted model has learned from October.


@pytest.mark.slow
def test_blocking_drift_gives_status_3_and_keeps_the_list(run, data, tmp_path):
    bills = pd.read_csv(data / "bills.csv")
    bills.assign(bill=bills["bill"] * 100).to_csv(tmp_path / "cents.csv", index=False)
    changes = ["--history", tmp_path / "cents.csv", "--set", "checks.max_drift=0.5"]
    changes += ["--accept", "scale:history.bill", "--trial"]
    result = command("score", run, *changes, "--out", tmp_path / "list.csv")
    assert result.returncode == 3, result.stderr
    assert "PSI" in result.stderr
    assert (tmp_path / "list.csv").is_file()


def test_a_failed_scoring_leaves_the_earlier_list(run, data, tmp_path):
    (tmp_path / "list.csv").write_text("last month")
    pd.read_csv(data / "customers.csv").drop(columns="credit_score").to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(semma.InputError, match="credit_score"):
        semma.score(run, tmp_path / "list.csv", table=tmp_path / "t.csv")
    assert (tmp_path / "list.csv").read_text() == "last month"


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.npz", lambda content: content[:-9], "damaged: model.npz has changed"),
        ("model.json", lambda content: content.replace(b"0.", b"1.", 1), "damaged: model.json has changed"),
        ("manifest.json", lambda _: b"{", "damaged: manifest.json cannot be read"),
        ("manifest.json", lambda _: json.dumps({"format_version": 99}).encode(), "newer.*Upgrade"),
    ],
)
def test_a_damaged_or_newer_model_gets_a_message(run, tmp_path, file, change, message):
    copy = RunDirectory(shutil.copytree(run, tmp_path / "copy", ignore=shutil.ignore_patterns("private")))
    (copy.model / file).write_bytes(change((copy.model / file).read_bytes()))
    with pytest.raises(semma.InputError, match=message):
        semma.score(copy)
