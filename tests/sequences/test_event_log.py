from random import Random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from pattern_oracle import random_sequences, seeds
from semma.errors import InputError
from semma.sequences.event_log import EventLog
from semma.storage import load_state, save_state

FRAME = pd.DataFrame(
    [("7", "2024-01-09", "pay"), ("007", "2024-01-05", "bill"), ("7", "2024-01-02", "call"),
     ("7", "2024-01-02", "bill"), ("7", "2024-01-02", "call")],
    columns=["who", "when", "what"],
)  # fmt: skip


def read(frame=FRAME, **settings):
    return EventLog.from_frame(frame, id="who", time="when", event="what", **settings)


def test_sequences_follow_each_ids_first_row_and_ties_are_sets():
    log = read()
    assert list(log.ids) == ["7", "007"]
    assert list(log) == [[("bill", "call"), "pay"], ["bill"]]


@given(seed=seeds)
def test_shuffled_and_repeated_rows_give_the_same_log(seed):
    random = Random(seed)
    sequences = random_sequences(random, 6, 6)
    rows = [
        (i, time / 2, event) for i, one in enumerate(sequences) for time, step in one for event in step
    ] * 2
    random.shuffle(rows)
    log = read(pd.DataFrame(rows, columns=FRAME.columns), ids=range(6))
    assert [[set(step) for step in one] for one in log] == [[step for _, step in one] for one in sequences]


def test_wanted_ids_may_be_absent_or_repeated():
    assert list(read(ids=["007", "8", "007"])) == [["bill"], [], ["bill"]]


def test_ids_of_another_type_are_not_taken_for_absent():
    with pytest.raises(InputError, match="Convert one"):
        read(ids=[7, 8])


@pytest.mark.parametrize(
    "change",
    [
        lambda when: pd.to_datetime(when).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda when: pd.to_datetime(when).dt.date,
        lambda when: pd.to_datetime(when).dt.as_unit("s"),
        lambda when: pd.to_datetime(when).dt.to_period("D"),
        lambda when: when.astype("category"),
    ],
)
def test_dates_in_any_form(change):
    assert read(FRAME.assign(when=change(FRAME.when))).clock().tolist() == read().clock().tolist()


def test_cut_keeps_what_was_known_and_selection_keeps_the_moment():
    log = read().cut(["2024-01-09", "2024-01-04"], since="2024-01-02")
    assert list(log) == [["pay"], []]
    assert log[np.array([False, True])].until == np.datetime64("2024-01-04")
    assert (log.cut("2025-01-01").until == log.until).all()


def test_concat_merges_names():
    log = EventLog.concat([EventLog.of([["b", "c"]]), EventLog.of([[], ["c", {"a", 1}]])])
    assert log.names == (1, "a", "b", "c")
    assert list(log) == [["b", "c"], [], ["c", (1, "a")]]


def test_storage(tmp_path):
    log = read(until="2024-01-06")
    save_state(log.to_state(), tmp_path / "log")
    loaded = EventLog.from_state(load_state(tmp_path / "log"))
    pd.testing.assert_frame_equal(loaded.to_frame(), log.to_frame())
    assert (loaded.until == log.until).all()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.rename(columns={"what": "whta"}), 'Did you mean "whta"'),
        (FRAME.assign(what=["a", None, "b", "c", "d"]), '"what" is empty in 1 rows, the first being row 1'),
        (FRAME.assign(when="01/02/2024"), "to_datetime"),
    ],
)
def test_bad_frames(frame, message):
    with pytest.raises(InputError, match=message):
        read(frame)


@pytest.mark.parametrize("sequences", [FRAME, ["ab", "c"], [1, 2], None, [["a", None]], [[float("nan")]]])
def test_bad_sequences(sequences):
    with pytest.raises(InputError):
        EventLog.of(sequences)
