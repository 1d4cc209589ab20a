import numpy as np
import pandas as pd
import pytest

from semma import assess
from semma.assess.policy.outcomes import encode_events
from semma.durations import Duration

SIXTY_DAYS = Duration(60, "day")
PROMISED = {"AUC": 0.75, "low": 0.72}


def simulate_list(date, skill=1.0, level=1.0, rows=4000, seed=0):
    """Simulated: with full `skill` the predictions are the true risks, and have an AUC of 0.75."""
    random = np.random.default_rng(seed)
    seen, unseen = random.normal(size=(2, rows))
    predicted, risk = 1 / (1 + np.exp(3 - np.array([seen, skill * seen + (1 - skill**2) ** 0.5 * unseen])))
    outcome = (random.random(rows) < level * risk) * 1.0
    return pd.DataFrame(
        {"id": range(rows), "date": pd.Timestamp(date), "prediction": predicted, "outcome": outcome}
    )


def test_a_debt_that_two_lists_see_counts_once():
    dates = pd.to_datetime(["2026-01-31", "2026-02-28", "2026-03-31", "2026-08-31"])
    times = pd.to_datetime(["2026-03-10", "2026-03-10", "2026-04-20", "2026-09-02"])
    listed = pd.DataFrame(
        {"id": np.repeat(range(10), 4), "date": np.tile(dates, 10), "time": np.tile(times, 10)}
    )
    listed = listed.assign(outcome=1.0, prediction=0.5, exposure=100)
    table = assess.summarize_list_outcomes(listed, True, SIXTY_DAYS)
    assert table["new events"].tolist() == [10, 0, 10, 10]
    assert table["bad debt"].sum() == 3000
    assert encode_events(listed, SIXTY_DAYS)[:8].tolist() == [0, 0, 2, 3, 4, 4, 6, 7]
    # Arrears that are never settled have no time, and last from list to list.
    assert encode_events(listed.drop(columns="time"), SIXTY_DAYS)[:4].tolist() == [0, 0, 0, 3]


def test_only_lists_whose_horizon_is_over_are_shown():
    listed = pd.concat([simulate_list("2026-02-28").assign(outcome=np.nan), simulate_list("2026-01-31")])
    (row,) = assess.summarize_list_outcomes(listed, True, SIXTY_DAYS).to_dict("records")
    assert (row["as of"], row["known"]) == ("2026-01-31", 4000)
    assert row["low"] < 0.75 < row["high"]


def test_a_sound_model_is_seldom_said_to_decay():
    checks = [
        assess.check_decay(simulate_list("2026-01-31", seed=seed), True, PROMISED) for seed in range(40)
    ]
    assert sum(not check.passed for check in checks) <= 1


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"skill": 0.45}, "AUC of 0.6"), ({"level": 2}, "a rate of"), ({"level": 0.5}, "a rate of")],
)
def test_decay_in_the_latest_list_is_found(change, expected):
    listed = pd.concat([simulate_list("2026-01-31", seed=1), simulate_list("2026-02-28", **change)])
    check = assess.check_decay(listed, True, PROMISED)
    assert not check.passed
    assert expected in check.message


def test_a_list_of_amounts():
    listed = pd.DataFrame({"id": range(20), "date": 7.0, "prediction": 11.0, "outcome": 10.0})
    (row,) = assess.summarize_list_outcomes(listed, False).to_dict("records")
    assert (row["as of"], row["MAE"], row["bias share"]) == ("7", 1, pytest.approx(0.1))
    assert assess.check_decay(listed, False, {"MAE": 0.9}).passed
    assert not assess.check_decay(listed, False, {"MAE": 0.5}).passed


def test_the_volumes_of_a_list():
    alerts = pd.array([None] + [0] * 36 + [1] * 3, dtype="Int8")
    listed = pd.DataFrame(
        {"prediction": np.repeat([0.1, 0.2, 0.3, 0.4], 10), "exposure": 100, "alert": alerts}
    )
    table = assess.summarize_list(listed, classes=True).set_index("band")
    assert list(table.index) == ["top 25%", "25% to 50%", "50% to 75%", "75% to 100%", "all"]
    assert table.loc["top 25%"].tolist() == pytest.approx([10, 0.4, 1000, 400, 3])
    assert table.loc["all"].tolist() == pytest.approx([40, 0.25, 4000, 1000, 3])
    assert assess.summarize_list(listed[:15], classes=False)["band"].tolist() == ["all"]
    assert assess.summarize_list(listed[:9], classes=True).dropna(axis=1).to_numpy().tolist() == [["all", 9]]
