import subprocess
import sys
from random import Random

import pandas as pd
import pytest
from hypothesis import given

from pattern_oracle import as_log, holds, random_limits, random_sequences, seeds
from semma.errors import InputError
from semma.sequences import matching
from semma.sequences.event_log import EventLog
from semma.sequences.matching import match
from semma.sequences.patterns import Pattern
from semma.storage import load_state, save_state


@pytest.mark.parametrize("compiled", [False, True])
@given(seed=seeds)
def test_matches_equal_brute_force(compiled, seed):
    random = Random(seed)
    sequences, until = random_sequences(random, 12, 8), random.choice([None, 22])
    cases = []
    for limits in [{}, random_limits(random), random_limits(random)] * 20:
        elements = [random.sample("abc", random.choice([1, 1, 1, 2])) for _ in range(random.randint(1, 3))]
        cases.append(
            (elements, [random.sample("abcz", random.choice([0, 0, 1, 2])) for _ in elements], limits)
        )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matching, "_INTERPRETED_WORK", 0 if compiled else 10**9)
        patch.setattr(matching, "_BATCH_ROWS", 30)
        found = match([Pattern(e, a, **limits) for e, a, limits in cases], as_log(sequences, until))
    expected = [[holds(one, e, a, until, **limits) for e, a, limits in cases] for one in sequences]
    assert found.toarray().tolist() == expected


def test_some_occurrence_with_a_clean_gap_is_enough():
    pattern = Pattern(["A", "B", "D"], [[], ["C"], []])
    assert match(pattern, [list("ABCDABD"), list("ABCD")]).toarray().ravel().tolist() == [True, False]


def test_absence_at_the_end_counts_once_its_waiting_time_has_passed():
    frame = pd.DataFrame({"id": [1], "time": pd.to_datetime(["2024-01-01"]), "event": ["reminder"]})
    log = EventLog.from_frame(frame, id="id", time="time", event="event")
    unpaid = Pattern(["reminder"], [["payment"]], wait="30d")
    assert [match(unpaid, log.cut(day)).sum() for day in ("2024-01-30", "2024-01-31")] == [0, 1]


def test_unknown_events_repeated_patterns_and_nothing_to_match():
    assert match([["x"], ["a"], ["a"]], [["a"], []]).toarray().tolist() == [[0, 1, 1], [0, 0, 0]]
    assert match([], [["a"]]).shape == (1, 0)
    assert match([["a"]], []).shape == (0, 1)
    assert match(Pattern(["a", "b"], max_gap="3d"), [[]]).sum() == 0


def test_too_many_matches_are_refused():
    with pytest.raises(InputError, match="max_matches"):
        match([["a"]], [["a"]] * 5, max_matches=4)


def test_a_small_batch_needs_neither_numba_nor_scikit_learn():
    code = (
        "import sys; from semma.sequences.matching import match;"
        "assert match([[i, 1, 2] for i in range(40)], [list(range(50))] * 100).sum() == 100;"
        "assert not {'numba', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_patterns_print_whole_and_survive_storage(tmp_path):
    pattern = Pattern(
        ["a", ("c", "b")], [["x"], ["y", "z"]], max_gap=2, max_span="2w", wait="36h", recent=1.5
    )
    assert str(pattern) == (
        "a → no x → b + c → no y or z for 36h (gaps up to 2 steps, all within 14d, "
        "in the last 1.5 time units)"
    )
    save_state(pattern.to_state(), tmp_path / "pattern")
    assert Pattern.from_state(load_state(tmp_path / "pattern")) == pattern


def test_steps_are_not_units_of_time():
    assert (
        len({Pattern([1, 2], max_gap=3), Pattern([1, 2], max_gap=3.0), Pattern([(1,), (2,)], max_gap=3)}) == 2
    )


@pytest.mark.parametrize("gap", ["30", "3m", "soon", -1, True, float("nan")])
def test_unclear_limits_are_refused(gap):
    with pytest.raises(InputError, match="max_gap is"):
        Pattern(["a", "b"], max_gap=gap)


def test_a_duration_needs_dates():
    with pytest.raises(InputError, match="no dates"):
        match(Pattern(["a", "b"], max_gap="3d"), [["a", "b"]])
