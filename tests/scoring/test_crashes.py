"""Kills at every write, and random sequences of commands. The oracle reads only what was published."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from itertools import count, pairwise
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import semma
from scoring_desk import DATES, Desk, get_ids_with
from studies import run_here

pytestmark = pytest.mark.slow

COOLDOWNS = {"call": pd.DateOffset(days=60), "suspension": pd.DateOffset(months=6)}
# The month, the option, the settings, the kill point, and whether the command is then repeated.
COMMANDS = st.tuples(
    st.sampled_from([4, 5, 6, 7, 3, None]),
    st.sampled_from([None, None, None, "trial", "replace"]),
    st.sampled_from([{"actions.0.capacity": 40}, {}, {"where": "credit_score < 640"}]),
    st.sampled_from([None] * 12 + list(range(18))),
    st.booleans(),
)
SIGKILL_AFTER_THE_LIST_APPEARS = """
import os, pathlib, signal, sys
from semma.cli import main
replace = pathlib.Path.replace
def replace_and_die(source, target):
    replace(source, target)
    if target.name == "list.csv":
        os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.replace = replace_and_die
main(sys.argv[1:])
"""


class Killed(BaseException):
    pass


def call_with_kill(desk, function, kill_index):
    """Return whether `function` was killed: before its first rename for 0, after it for 1, and so on.

    The files are put back as they were at that instant, so no handler's clean-up counts.
    """
    counter, replace, image = count(), Path.replace, desk.directory.with_name("image")

    def pass_kill_point():
        if next(counter) == kill_index:
            shutil.copytree(desk.directory, image)
            raise Killed

    def replace_between_kill_points(source, target):
        pass_kill_point()
        replace(source, target)
        pass_kill_point()

    try:
        with patch.object(Path, "replace", replace_between_kill_points):
            function()
    except Killed:
        shutil.rmtree(desk.directory)
        image.rename(desk.directory)
        return True
    return False


def read_table(desk):
    with closing(sqlite3.connect(desk.directory / "lists.db")) as connection:
        if not connection.execute("select 1 from sqlite_master").fetchall():
            return None
        table = pd.read_sql("select * from list", connection)
        return table if len(table) else None


def get_actions(listed):
    return frozenset(listed.loc[listed["action"] != "none", ["customer", "action"]].itertuples(index=False))


def read_recorded_actions(desk, pattern="*.parquet"):
    """The sent actions of each file in the record, by date."""
    recorded = set()
    for path in desk.reports.glob(f"private/lists/{pattern}"):
        recorded.add((path.name[:10], get_actions(pd.read_parquet(path).rename(columns={"id": "customer"}))))
    return recorded


def test_a_retry_after_a_kill_at_any_write_publishes_the_same_list(tmp_path_factory, monkeypatch):
    expected = get_actions(Desk.create(tmp_path_factory).score().reset_index())
    published_counts = set()
    for kill_index in count():
        desk = Desk.create(tmp_path_factory)
        (desk.directory / "lists.db").touch()
        monkeypatch.setenv("SEMMA_DATABASE_URL", f"sqlite:///{desk.directory / 'lists.db'}")
        if not call_with_kill(desk, lambda desk=desk: desk.score(to_table="list"), kill_index):
            break
        published = [pd.read_csv(desk.out) if desk.out.exists() else None, read_table(desk)]
        published = [each for each in published if each is not None]
        published_counts.add(len(published))
        if published:
            assert read_recorded_actions(desk) == {(DATES[-1], expected)}
            desk.edit_sources(lambda frame: frame.assign(plan_price="20"), ["customers"])
        try:
            desk.score(to_table="list")
        except semma.InputError:
            assert len(published) == 2  # It had finished.
        assert get_actions(pd.read_csv(desk.out)) == get_actions(read_table(desk)) == expected
        assert read_recorded_actions(desk) == {(DATES[-1], expected)}
        assert not list(desk.directory.glob("*.tmp"))
    assert published_counts == {0, 1, 2}


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_real_kill_frees_the_lock_and_loses_no_list(desk, caplog):
    arguments = ["score", desk.reports, "--as-of", DATES[0], "--out", desk.out]
    result = subprocess.run(
        [sys.executable, "-c", SIGKILL_AFTER_THE_LIST_APPEARS, *arguments], capture_output=True
    )
    assert result.returncode == -signal.SIGKILL
    called = get_ids_with(pd.read_csv(desk.out, index_col=0), "call")
    assert called
    assert set(desk.score(1, trial=True)["action"].reindex(list(called)).dropna()) == {"none"}
    assert "writing it was interrupted" in caplog.text
    desk.score(0)
    assert set() < get_ids_with(desk.score(1), "suspension") <= called


class CollectionsTeam(RuleBasedStateMachine):
    """Acts on each list that appears and is not marked as a trial. A list that it has had is ignored."""

    def __init__(self, tmp_path_factory, totals):
        super().__init__()
        self.desk, self.totals = Desk.create(tmp_path_factory), totals
        self.published, self.contacts, self.replaced_dates = set(), set(), set()
        self.has_retrained = False

    def collect_list(self):
        if not self.desk.out.exists():
            return
        listed = pd.read_csv(self.desk.out)
        self.desk.out.unlink()
        if "trial_list" in listed:
            return
        date, actions = listed["as_of"][0], get_actions(listed)
        assert (date, actions) in read_recorded_actions(self.desk)
        is_new = (date, actions) not in self.published
        if date in self.replaced_dates:  # The earlier list of that date was never acted on.
            ids = set(listed["customer"])
            self.contacts = {each for each in self.contacts if each[2] != date or each[0] not in ids}
        if is_new or date in self.replaced_dates:
            new = {(customer, action, date) for customer, action in actions}
            assert not new & self.contacts
            self.contacts |= new
        self.published.add((date, actions))
        self.totals["lists"] += is_new

    @initialize(command=COMMANDS)
    def score_first(self, command):
        self.score(command)

    @rule(commands=st.lists(COMMANDS, min_size=1, max_size=3))
    def score_several(self, commands):
        for command in commands:
            self.score(command)
            self.no_action_repeats_within_its_cooldown()

    def score(self, command):
        month, mode, change, kill_index, is_retried = command
        options = {"settings": change} | ({mode: True} if mode else {})
        if mode == "replace":
            self.replaced_dates.add(DATES[-1 if month is None else month])
        for index in [kill_index, *[None] * is_retried]:
            try:
                self.totals["kills"] += call_with_kill(
                    self.desk, lambda: self.desk.score(month, **options), index
                )
            except semma.InputError:
                self.totals["refusals"] += 1
                assert not self.desk.out.exists()
            self.collect_list()

    @precondition(lambda self: self.published and not self.has_retrained)
    @rule(kill_index=st.none() | st.integers(0, 40))
    def retrain(self, kill_index):
        self.has_retrained = True
        with suppress(semma.InputError):
            call_with_kill(self.desk, lambda: run_here(self.desk.directory / "study.yml"), kill_index)

    @precondition(lambda self: self.published)
    @rule(ignored=st.sampled_from(["private", "record.json", "*.html", "lists", "nothing"]), command=COMMANDS)
    def copy(self, ignored, command):
        with self.restore_afterwards():
            copy = self.desk.directory.with_name(f"{self.desk.directory.name}+")
            self.desk = Desk(
                shutil.copytree(self.desk.directory, copy, ignore=shutil.ignore_patterns(ignored))
            )
            self.score(command)

    @precondition(lambda self: self.published)
    @rule(
        pattern=st.sampled_from(["private/lists/*.parquet", "record.json", "lists/*", "index.html"]),
        index=st.integers(0, 9),
        command=COMMANDS,
    )
    def delete(self, pattern, index, command):
        with self.restore_afterwards():
            if paths := sorted(self.desk.reports.glob(pattern)):
                paths[index % len(paths)].unlink()
            self.score(command)

    @contextmanager
    def restore_afterwards(self):
        """Put back from a backup what is missing from the record, as a refusal advises."""
        paths = [self.desk.reports / "record.json", *self.desk.reports.glob("private/lists/**/*.parquet")]
        backup = {path.relative_to(self.desk.reports): path.read_bytes() for path in paths}
        yield
        for name, content in backup.items():
            path = self.desk.reports / name
            if not (path.exists() or (path.parent / "set_aside" / path.name).exists()):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)

    @invariant()
    def no_action_repeats_within_its_cooldown(self):
        for first, second in pairwise(sorted(self.contacts)):
            if first[:2] == second[:2]:
                assert pd.Timestamp(first[2]) + COOLDOWNS[first[1]] <= pd.Timestamp(second[2]), (
                    first,
                    second,
                )

    @invariant()
    def no_published_list_is_missing_from_the_record(self):
        assert self.published <= read_recorded_actions(self.desk, "**/*.parquet")


def test_no_sequence_of_commands_repeats_an_action_or_loses_a_list(tmp_path_factory):
    totals = dict.fromkeys(["lists", "kills", "refusals"], 0)
    run_state_machine_as_test(
        lambda: CollectionsTeam(tmp_path_factory, totals),
        settings=settings(max_examples=15, stateful_step_count=8),
    )
    assert min(totals.values()) >= 10, totals
