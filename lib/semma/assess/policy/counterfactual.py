"""What the outcomes would have been with no action, as a weight for each case.

Actions that work hide risk: a customer who was called, and so paid, looks safe. The control group shows how
much is hidden. Cases are grouped by the action that they were due, and the treated cases of each group are
weighted until their event rate is the control group's. Every case still helps to rank.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.assess.policy.escalation import ActionHistory
from semma.durations import Duration, add_duration
from semma.stats.privacy import MIN_GROUP_SIZE, has_enough_customers
from semma.study.decisions import Action

_GROUP = ["group", "action", "control", "taken"]
_EARLIER = "only before the horizon"
# The assumed recovery counts for this many of the control group's events, which steadies small groups.
_PRIOR_EVENTS = 3
_MAX_ASSUMED_RECOVERY = 0.9
_MAX_RATE = 0.95
# Where the treated cases hold a smaller fraction of the events, an approximate correction suffices.
_NEGLIGIBLE_EVENT_FRACTION = 0.1


@dataclass(frozen=True)
class Correction:
    """
    weights: one for each case, averaging 1; None if no case was treated.
    table: action due, cases, event rate, control cases, control rate, rate with no action.
    measured: false if cases were treated and the control group is too small to tell what that changed.
    """

    weights: NDArray | None = None
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    measured: bool = True


def compute_no_action_weights(
    ids: ArrayLike,
    dates: ArrayLike,
    y: ArrayLike,
    history: ActionHistory,
    actions: Sequence[Action],
    horizon: Duration,
    times: ArrayLike | None = None,
) -> Correction:
    """Return a weight for each case. `y` is 0 or 1, and `times` holds the timestamp of each event.

    Where no control group measures an action's effect, its assumed recovery is used.
    """
    cases = pd.DataFrame({"id": np.asarray(ids), "date": np.asarray(dates), "y": np.asarray(y, dtype=float)})
    assumed = {action.name: min(max(action.recoveries.values()), _MAX_ASSUMED_RECOVERY) for action in actions}
    due = _assign_groups(cases, history.plans[history.plans["controlled"].astype(bool)], assumed, horizon)
    done = _assign_groups(cases, history.done.assign(control=False), assumed, horizon)
    if times is not None and done["group"].notna().any():
        # A call about a debt that has already arisen did not change whether it would.
        done = done.mask(done["taken"].astype(cases["date"].dtype) > pd.Series(np.asarray(times)))
    if done["group"].isna().all():
        return Correction()
    by_plan = due["group"].notna() & (
        (due["group"] != _EARLIER) | (done["group"].fillna(_EARLIER) == _EARLIER)
    )
    cases = cases.join(pd.concat([due[by_plan], done[~by_plan]])).assign(comparable=by_plan)

    weights, rows, control_events = np.ones(len(cases)), [], 0.0
    for name, group in cases.groupby("group"):
        is_control = group["control"].astype(bool)
        treated, control = group["y"][~is_control], group["y"][is_control]
        peers = treated[group["comparable"]]
        action = group["action"].iloc[0]
        # The action of another list works during about half of this horizon.
        prior = 1 - assumed.get(action, 0.0) * (1 if name == action else 0 if name == _EARLIER else 0.5)
        expected = len(control) * peers.mean() if len(peers) else control.sum() * prior
        ratio = (control.sum() + _PRIOR_EVENTS) / (expected + _PRIOR_EVENTS * prior)
        rate = untreated = treated.mean()
        if 0 < rate < _MAX_RATE:
            untreated = min(rate * ratio, _MAX_RATE)
            weights[treated.index] = np.where(treated, untreated / rate, (1 - untreated) / (1 - rate))
        control_events += control.sum()
        shown, control_shown = (
            1 if has_enough_customers(group["id"][side]) else np.nan for side in (~is_control, is_control)
        )
        rows.append(
            (
                name,
                len(treated),
                rate * shown,
                len(control),
                control.mean() * control_shown,
                untreated * shown,
            )
        )

    columns = ["action due", "cases", "event rate", "control cases", "control rate", "rate with no action"]
    table = pd.DataFrame(rows, columns=columns)
    treated_events = cases["y"][done["group"].notna()]
    is_slight = treated_events.sum() < _NEGLIGIBLE_EVENT_FRACTION * cases["y"].sum()
    measured = control_events >= MIN_GROUP_SIZE
    return Correction(weights, table, measured or (is_slight and table["control cases"].sum() > 0))


def _assign_groups(
    cases: pd.DataFrame, steps: pd.DataFrame, assumed: dict[str, float], horizon: Duration
) -> pd.DataFrame:
    """Return each case's group, with the action, control flag and date of the step that puts it there.

    That is the strongest action of the horizon before its date, else the first of the horizon after it. The
    first, since later ones depend on what it achieved.
    """
    if steps.empty:
        return pd.DataFrame(np.nan, cases.index, _GROUP, dtype=object)
    codes, customers = cases["id"].factorize()
    ordered = cases[["date"]].assign(id=codes).sort_values("date")
    steps = steps[["date", "action", "control"]].assign(id=customers.get_indexer(steps["id"]))
    steps = steps.astype(dict(ordered.dtypes)).sort_values("date")

    def join_nearest(candidates: pd.DataFrame, direction: str) -> pd.DataFrame:
        candidates = candidates.assign(taken=candidates["date"])
        joined = pd.merge_asof(ordered, candidates, on="date", by="id", direction=direction)  # type: ignore[arg-type]
        return joined.set_axis(ordered.index).dropna(subset="taken")

    last, coming = join_nearest(steps, "backward"), join_nearest(steps, "forward")
    coming = coming[coming["taken"] < add_duration(coming["date"], horizon)]
    layers = [last.assign(group=_EARLIER), coming.assign(group=coming["action"] + ", on a later list")]
    for name in sorted(steps["action"].unique(), key=lambda name: assumed.get(name, 0.0)):
        last = join_nearest(steps[steps["action"] == name], "backward")
        last = last[add_duration(last["taken"], horizon) > last["date"]]
        age = last["date"] - last["taken"]
        is_fresh = (age / pd.Timedelta(days=1) if age.dtype.kind == "m" else age) < horizon.days / 4
        layers.append(last.assign(group=np.where(is_fresh, name, f"{name}, on an earlier list")))
    assigned = pd.concat(layers)[_GROUP]
    return assigned[~assigned.index.duplicated(keep="last")].reindex(cases.index)
