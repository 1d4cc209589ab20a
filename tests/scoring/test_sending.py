"""Accidents on the day of sending: each gives the right list, or a refusal that names its cause."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import semma
from scoring_desk import DATES, Desk, get_ids_with
from semma.runs.directory import list_runs
from semma.runs.manifest import restart_record
from stand_ins import contents, start
from stand_ins import semma as run_command
from studies import customers, run_here, write_study

NORTH, SOUTH = {"where": "credit_score >= 650"}, {"where": "credit_score < 650"}


def assert_refused(desk, expected, month, **options):
    """The refusal changes no file."""
    before = contents(desk.directory)
    with pytest.raises(semma.InputError, match=expected):
        desk.score(month, **options)
    assert contents(desk.directory) == before


def read_index_rows(desk):
    table = (desk.reports / "index.html").read_text(encoding="utf-8").split("<h2>Runs")[0].split("<tbody>")[1]
    return [" ".join(re.sub("<[^>]+>", " ", row).split()) for row in table.split("<tr>")[1:]]


def test_an_extract_that_has_not_moved_gives_no_second_list(desk):
    desk.score(0)  # An earlier date from the same files is no obstacle.
    first = desk.score()
    assert_refused(desk, "2025-12-31 is already on record", None)
    assert_refused(desk, "already on record", None, out=desk.directory / "next month.csv")
    pd.testing.assert_frame_equal(desk.score(7), first)
    assert len(desk.record.manifest.entries) == 2


def test_an_undated_extract_that_has_not_moved_gives_no_second_list(tmp_path):
    actions = "target: late\nexposure: spend\nactions: [{name: call, cost: 1, recovery: 20%}]\n"
    run, _ = run_here(write_study(tmp_path, customers(), actions))
    semma.score(run, tmp_path / "list.csv", settings={"run_date": "2026-01-01"})
    with pytest.raises(semma.InputError, match="2026-01-01 is already on record"):
        semma.score(run, tmp_path / "list.csv")
    customers()[::-1].to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(semma.InputError, match="2026-01-01 is already on record"):
        semma.score(run, tmp_path / "list.csv")
    customers(seed=1).to_csv(tmp_path / "table.csv", index=False)
    assert (semma.score(run, tmp_path / "list.csv")["action"] == "call").any()


def test_a_cooldown_counts_later_lists_and_after_does_not(desk):
    later = desk.score(as_of="2025-08-02")
    earlier = desk.score(as_of="2025-07-31")
    assert not get_ids_with(later, "call") & get_ids_with(earlier, "call")
    assert not get_ids_with(earlier, "suspension")
    assert get_ids_with(later, "call") & get_ids_with(desk.score(0), "call")  # 63 days apart.


@pytest.mark.slow
def test_two_commands_at_once_take_turns(desk):
    paths = [desk.directory / f"{month}.csv" for month in (0, 1)]
    # Each report takes seconds, in which the other command would read the record without a lock.
    processes = [
        start("score", desk.reports, "--as-of", DATES[month], "--out", path, "--report")
        for month, path in enumerate(paths)
    ]
    errors = [process.communicate(timeout=300)[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], errors
    first, second = (get_ids_with(pd.read_csv(path, index_col=0), "call") for path in paths)
    assert first | second
    assert not first & second


def test_another_list_for_the_same_customers_is_refused_unless_it_replaces(desk):
    first = desk.score(0, settings={"actions.0.capacity": 10, "where": "credit_score > 600"})
    assert 300 < len(first) < 550
    assert_refused(desk, "differs from it", 0, settings={"actions.0.capacity": 10})
    assert_refused(desk, "differs from it", 0, settings={"where": "credit_score > 600"})
    second = desk.score(0, replace=True)
    recorded = desk.read_recorded_rows().set_index("id")
    assert get_ids_with(second, "call") == set(
        recorded.index[(recorded["planned"] == "call") & ~recorded["control"]]
    )
    (withdrawn,) = desk.record.manifest.list_directory.glob("set_aside/*")
    assert len(pd.read_parquet(withdrawn)) == len(first)


def test_the_same_actions_can_be_written_again_with_other_columns(desk):
    first, second = desk.score(0), desk.score(0, settings={"keep": ["name"]})
    pd.testing.assert_frame_equal(second.drop(columns="name"), first)
    assert len(desk.read_recorded_rows()) == len(first)


def test_a_recorded_list_is_written_as_it_was_once_the_data_has_changed(desk):
    keep = {"keep": ["name"]}
    first = desk.score(0, settings=keep)
    desk.edit_sources(lambda frame: frame.assign(name="changed"), ["customers"])
    pd.testing.assert_frame_equal(desk.score(0, settings=keep), first)
    desk.edit_sources(lambda frame: frame.assign(plan_price="20"), ["customers"])
    assert_refused(desk, "add --recorded", 0, settings=keep)
    pd.testing.assert_frame_equal(desk.score(0, settings=keep, recorded=True), first)
    assert_refused(desk, "no whole copy", 1, settings=keep, recorded=True)
    assert len(desk.record.manifest.entries) == 1


def test_replace_is_refused_where_it_would_end_cooldowns_by_accident(desk):
    desk.score(6)
    desk.score(7)
    assert_refused(desk, "this one has none", 7, replace=True, settings=["actions=", "control="])
    assert_refused(desk, "a later list is on record", None, replace=True, settings={"run_date": DATES[6]})


def test_a_renamed_action_is_refused(desk):
    first = desk.score(0)
    rename = lambda name: {"actions.0.name": name, "actions.1.after": name}  # noqa: E731
    assert not get_ids_with(desk.score(1, settings=rename("Call"), out=None), "Call") & get_ids_with(
        first, "call"
    )
    assert_refused(desk, 'the action "call", and the study now has "phone"', 1, settings=rename("phone"))
    accepted = desk.score(1, settings=rename("phone"), accept="unmatched:record")
    assert not get_ids_with(desk.score(2, settings=rename("phone")), "phone") & get_ids_with(
        accepted, "phone"
    )


def test_customers_who_are_on_a_list_of_the_date_are_left_off_the_next(desk):
    few = desk.score(0, settings={"where": "credit_score < 600"})
    rest = desk.score(0)
    assert 0 < len(few) < len(rest)
    assert not set(few.index) & set(rest.index)
    assert len(pd.read_csv(desk.out)) + len(few) == len(desk.read_recorded_rows())


def test_a_replacement_for_some_customers_repeats_nothing_for_the_others(desk):
    first, replacement = desk.score(0), desk.score(0, replace=True, settings=NORTH)
    others = get_ids_with(first, "call") - set(replacement.index)
    assert others
    assert set(desk.score(1)["action"].reindex(list(others)).dropna()) == {"none"}


def test_a_list_that_is_moved_to_set_aside_is_withdrawn(desk):
    first, directory = desk.score(0), desk.record.manifest.list_directory
    (path,) = directory.glob("*.parquet")
    (directory / "set_aside").mkdir()
    path.rename(directory / "set_aside" / path.name)
    assert get_ids_with(desk.score(1), "call") & get_ids_with(first, "call")
    assert [row[:10] for row in read_index_rows(desk)] == [DATES[1]]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("private", f"list of {DATES[0]} is missing"),
        (f"private/lists/{DATES[1]}*", f"list of {DATES[1]} is missing"),
        ("record.json", "has no record.json"),
        ("[!0-9]*", "has no record.json"),
    ],
)
def test_an_incomplete_record_is_refused_until_it_is_restarted(desk, pattern, expected):
    desk.score(0, settings={"actions.0.capacity": 20})
    desk.score(1)
    for path in set(desk.reports.glob(pattern)) - {desk.reports / ".lock"}:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert_refused(desk, f"{expected}.*from a backup.*semma restart-record", 2)
    with pytest.raises(semma.InputError, match="restart-record"):
        run_here(desk.directory / "study.yml")
    assert desk.score(2, trial=True)["trial_list"].all()
    assert restart_record(desk.reports) == len(list(desk.reports.glob("private/lists/*.parquet")))
    assert len(desk.score(2))


def test_the_index_is_no_part_of_the_record_and_old_lists_may_be_deleted(desk):
    desk.score(as_of="2025-03-31")
    latest = desk.score(6)
    (desk.reports / "index.html").unlink()
    next(desk.reports.glob("private/lists/2025-03-31*")).unlink()
    assert not get_ids_with(desk.score(7), "call") & get_ids_with(latest, "call")


def test_a_manifest_from_an_older_backup_hides_no_list(desk):
    backup = (desk.reports / "record.json").read_bytes()
    first = desk.score(0)
    (desk.reports / "record.json").write_bytes(backup)
    assert not get_ids_with(desk.score(1), "call") & get_ids_with(first, "call")
    (desk.reports / "record.json").write_bytes(backup[:10])
    assert_refused(desk, "record.json is damaged", 2)
    result = run_command("restart-record", desk.reports)
    assert result.stdout.endswith(": 2.\n")


def test_a_run_outside_its_study_sends_no_actions(desk):
    (run,) = list_runs(desk.reports)
    alone = shutil.copytree(run.path, desk.directory / "elsewhere" / run.id)
    with pytest.raises(semma.InputError, match="use it from its study's directory"):
        semma.score(alone, desk.out)
    assert not desk.out.exists()


def test_a_record_of_the_last_release_is_checked_too(tmp_path):
    desk = Desk(shutil.copytree(Path(__file__).parents[1] / "stored" / "format_2", tmp_path / "copy"))
    score = lambda date: semma.score(desk.directory / "ladder", desk.out, as_of=date)  # noqa: E731
    path = next(desk.directory.glob("ladder/private/lists/2025-11-30*"))
    content = path.read_bytes()
    path.unlink()
    with pytest.raises(semma.InputError, match="list of 2025-11-30 is missing"):
        score("2025-12-31")
    path.write_bytes(content)
    (desk.directory / "ladder" / "index.html").unlink()
    recorded = pd.read_parquet(path)
    sent = recorded["planned"].astype(str).mask(recorded["control"] | recorded["holdout"], "none")
    assert score("2025-11-30")["action"].tolist() == sent.tolist()
    expected = pd.read_csv(desk.directory / "ladder.scored.csv")["action"]
    assert score("2025-12-31")["action"].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("respell", "expected"),
    [
        (lambda ids: ids.str.lower(), "only in case"),
        (lambda ids: ids.mask(ids.str.endswith("7"), ids.str.replace("C000", "C")), "leading zeros"),
        (lambda ids: "NEW-" + ids, "100% of the customers"),
        (lambda ids: ids.mask(ids < "C0000200", "X" + ids), "3.% of today's are on no recent list"),
    ],
)
def test_ids_that_no_longer_match_are_refused(desk, respell, expected):
    desk.score(0)
    desk.edit_sources(lambda frame: frame.assign(customer=respell(frame["customer"])))
    assert_refused(desk, f"{expected}.*--accept unmatched:record", 1)
    accepted = desk.score(1, accept=["unmatched:record"])
    assert not get_ids_with(desk.score(2), "call") & get_ids_with(accepted, "call")


def test_a_few_customers_of_the_record_can_be_scored_alone(desk):
    first = desk.score(0)
    desk.edit_sources(lambda frame: frame[frame["customer"] < "C0000100"])
    assert set() < get_ids_with(desk.score(1), "suspension") <= get_ids_with(first, "call")


def test_a_list_without_actions_can_be_made_again(tmp_path):
    run, _ = run_here(write_study(tmp_path, customers(), "target: late\n"))
    semma.score(run, tmp_path / "list.csv")
    customers(seed=1).to_csv(tmp_path / "table.csv", index=False)
    second = semma.score(run, tmp_path / "list.csv")
    assert Desk(tmp_path).read_recorded_rows()["prediction"].tolist() == second["prediction"].tolist()


def test_the_rank_is_the_order_of_the_workbook_and_rows_keep_theirs(desk):
    listed = desk.score(0)
    desk.score(0, out=desk.out.with_suffix(".xlsx"))
    workbook, text = semma.read_table(desk.out.with_suffix(".xlsx")), pd.read_csv(desk.out)
    assert text["customer"].is_monotonic_increasing
    assert workbook["rank"].tolist() == list(range(1, len(text) + 1))
    assert workbook["customer"].tolist() == text.sort_values("rank")["customer"].tolist()
    ranked = listed.sort_values("rank")
    keys = list(zip(ranked["action"] != "none", ranked["prediction"] * ranked["exposure"], strict=True))
    assert keys == sorted(keys, reverse=True)


@pytest.mark.slow
def test_the_index_shows_each_list_on_record_with_its_own_outcomes(desk):
    north, south = desk.score(0, settings=NORTH), desk.score(0, settings=SOUTH)
    desk.score(4, report=True)
    rows = read_index_rows(desk)
    assert [row.split()[:3] for row in rows[1:]] == [
        [DATES[0], "(2)", str(len(south))],
        [DATES[0], str(len(north)), rows[2].split()[2]],
    ]
    outcomes = json.loads((desk.reports / "lists" / f"{DATES[4]}.json").read_bytes())["outcomes"]
    assert [row["listed"] for row in outcomes] == [len(north), len(south)]

    desk.score(4, replace=True, settings={"actions.0.capacity": 5})
    assert read_index_rows(desk)[1:] == rows[1:]
    assert f"lists/{DATES[4]}.html" not in (desk.reports / "index.html").read_text(encoding="utf-8")
    desk.score(0, replace=True, settings=NORTH | {"control": 0})
    assert [row.count("–") > rows[1].count("–") for row in read_index_rows(desk)[1:]] == [False, True]


@pytest.mark.slow
def test_a_trial_is_marked_and_leaves_no_record(desk):
    desk.score(0, trial=True, report=True)
    assert pd.read_csv(desk.out)["trial_list"].all()
    assert "This list is a trial" in desk.out.with_suffix(".html").read_text(encoding="utf-8")
    assert desk.record.manifest.entries == []
    assert "trial_list" not in desk.score(0)
