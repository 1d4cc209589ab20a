"""Converts the state of a model of format 2, which release 0.2.0 stored."""

from typing import Any

import numpy as np

from semma.data.sql import timestamps
from semma.model.migrations.spec_state import upgrade_spec
from semma.storage import State


def upgrade_from_format_2(state: State) -> State:
    state["recipe"] = upgrade_spec(state["recipe"], format_version=2)
    return upgrade_check_state(state)


def upgrade_check_state(state: State) -> State:
    """Convert the reference statistics and the profile in a model's `state`, in place, and return it."""
    recipe = state["recipe"]
    for statistics in recipe.get("extracts", {}).values():
        _upgrade_statistics(statistics, state.get("learned_until"), recipe["dated"])
    state["profile"]["customer_count"] = None
    for tally in state["profile"]["tallies"]:
        tally |= {"period_counts": [], "importance": None}
        if tally["kind"] == "input" and tally["type"] == "number" and "days_since" in tally["name"]:
            _merge_levels_by_month(tally)
    return state


def _merge_levels_by_month(tally: dict[str, Any]) -> None:
    """The days since a monthly event depend on the day of scoring, and these models saw only one day."""
    cuts = np.array(tally["cuts"])
    kept = np.flatnonzero(np.diff((cuts // 31).clip(0), prepend=0))
    tally["counts"] = np.add.reduceat(tally["counts"], [0, *(kept + 1), len(cuts) + 1]).tolist()
    tally["cuts"] = cuts[kept].tolist()


def _upgrade_statistics(statistics: dict[str, Any], learned_until: str | None, dated: bool) -> None:
    # At most twice as many rows have a copy as are copies.
    statistics["duplicated"] = min(2 * (1 - statistics.pop("different")), 1)
    if "start" in statistics:
        start = statistics.pop("start")
        statistics["starts"] = dict.fromkeys(statistics["lags"], start)
        # The data ended later than its last case, by an unknown time.
        statistics["end"] = (
            timestamps.parse(learned_until, dated, "learned_until") if learned_until else start
        )
        statistics["retention"] = statistics.pop("volume")
