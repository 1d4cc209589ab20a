"""What the actions really achieve, measured on customers who were held back at random.

The control group never gets an action, so it measures all actions together. It cannot tell them apart,
since a customer gets several within one horizon. For that there is the holdout: an action that is due is
left out at random, and so is every other until the horizon is over. For a customer's first action, the
control group is just such a holdout.

`listed` has the rows of all lists: id, date, prediction, exposure, the columns of `assign_actions`, holdout
share, outcome (0, 1, or NaN while it is unknown) and, if that is known, the time of the event.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from semma.assess.evaluation.ranking import clip_exposure
from semma.assess.policy.allocation import get_recovery
from semma.assess.policy.outcomes import is_new_event
from semma.durations import Duration, add_duration
from semma.stats.groups import encode_groups
from semma.stats.intervals import Z, compute_margin, get_verdict
from semma.stats.privacy import MIN_GROUP_SIZE, has_enough_customers
from semma.study.decisions import NO_ACTION, Action

ALL_RISKS = "all"
LISTS_TO_DECIDE = 12

_Z_POWER = 0.8416  # The normal quantile for a power of 80%.
_MAX_INTERVAL_WIDTH = 0.3
_EFFECT_COLUMNS = [
    "action",
    "risk",
    "treated",
    "held back",
    "treated rate",
    "held-back rate",
    "assumed share",
]
_EFFECT_COLUMNS += [
    "share prevented",
    "low",
    "high",
    "share recovered",
    "recovered low",
    "recovered high",
    "verdict",
]


def estimate_policy_effect(
    listed: pd.DataFrame, actions: Sequence[Action], horizon: Duration | None
) -> pd.DataFrame:
    """All actions together, over the lists that have a control group and an outcome. Each debt counts once.

    Indexed by figure: debts prevented, money saved, net gain (that less the cost of the actions).
    Columns: with actions, with no action, value, low, high, lists, verdict. Empty with under ten
    control customers who were due an action.
    """
    rows = listed[listed["outcome"].notna()].sort_values("date", kind="stable")
    rows = rows.assign(debts=is_new_event(rows, horizon) * 1.0)
    rows = rows[rows.groupby("date")["control"].transform("any")]
    rows = rows.assign(
        money=rows["debts"] * clip_exposure(rows["exposure"]), draw=_encode_control_draws(rows)
    )
    # Until a customer is first due an action, the two groups can differ only by chance.
    due_dates = rows["date"].where(rows["planned"] != NO_ACTION)
    since_due = rows[rows["date"] >= due_dates.groupby([rows["draw"], rows["id"]]).transform("min")]
    units = since_due.groupby(["draw", "control", "id"], as_index=False)[["debts", "money"]].sum()
    held, share = units["control"].to_numpy(), units.groupby("draw")["control"].transform("mean").to_numpy()
    columns = ["with actions", "with no action", "value", "low", "high", "lists", "verdict"]
    if min(held.sum(), (~held).sum()) < MIN_GROUP_SIZE or not units["debts"].any():
        return pd.DataFrame(columns=columns).rename_axis("figure")

    weights = np.where(held, (1 - share) / np.maximum(share, 1e-9), share > 0)
    figures = {}
    for name, column in (("debts prevented", "debts"), ("money saved", "money")):
        values = units[column].to_numpy()
        happened = (values * weights)[~held].sum()
        without, low, high = happened / _estimate_ratio(values, held, weights)[[0, 2, 1]]
        figures[name] = np.array([happened, without, *np.array([without, low, high]) - happened])
    sent = listed["planned"][
        listed["date"].isin(rows["date"].unique()) & ~(listed["control"] | listed["holdout"])
    ].astype(str)
    cost = sent.map({action.name: action.cost for action in actions}).sum()
    figures["net gain"] = np.r_[np.nan, np.nan, figures["money saved"][2:] - cost]
    table = pd.DataFrame.from_dict(figures, "index", columns=columns[:5]).rename_axis("figure")
    table["lists"] = rows["date"].nunique()
    return table.assign(verdict=list(map(get_verdict, table["low"], table["high"], strict=True)))


def estimate_action_effects(
    listed: pd.DataFrame, actions: Sequence[Action], horizon: Duration | None
) -> pd.DataFrame:
    """Each action by itself: the horizon's outcome after it and nothing more, against nothing at all.

    Columns: action, risk ("all", and two bands where the effect clearly differs between them), treated,
    held back, treated rate, held-back rate, assumed share, share prevented (of the debts) with low and high,
    share recovered (of the money) with its own, verdict. An action needs ten cases on each side.
    """
    due, rows = _select_experiments(listed, horizon), []
    for action in actions:
        own = due[due["planned"] == action.name]
        if whole := _estimate_effect(own, action):
            rows.append((action.name, ALL_RISKS, *whole))
            edge = float(f"{own['prediction'].median():.2g}")
            below = own["prediction"] < edge
            if _have_different_effects(own[below], own[~below]):
                rows.append((action.name, f"under {100 * edge:g}%", *_estimate_effect(own[below], action)))
                rows.append((action.name, f"from {100 * edge:g}%", *_estimate_effect(own[~below], action)))
    return pd.DataFrame(rows, columns=_EFFECT_COLUMNS)


def format_measured_recoveries(effects: pd.DataFrame) -> dict[str, str]:
    """For each action that is measured well enough, its `recovery` as a study file writes it.

    That is where the interval is narrow, or rules the assumed value out.
    """
    offered = {}
    for name, rows in effects.groupby("action", sort=False):
        whole, shares = rows.iloc[0], [f"{share:.0%}" for share in rows["share prevented"].clip(0, 1)]
        if len(rows) > 1:
            edge = rows["risk"].iloc[2].removeprefix("from ")
            offered[str(name)] = f"{{0%: {shares[1]}, {edge}: {shares[2]}}}"
        elif (
            whole.high - whole.low < _MAX_INTERVAL_WIDTH
            or not whole.low <= whole["assumed share"] <= whole.high
        ):
            offered[str(name)] = shares[0]
    return offered


def compute_holdout_sizes(assigned: pd.DataFrame, actions: Sequence[Action]) -> pd.DataFrame:
    """How many must be held back to show, four times in five, an effect as large as the assumed one.

    `assigned` is one list. Columns: action, due (on this list), event rate (predicted), assumed share; with a
    tenth held back, the cases to hold back and the lists needed; and the holdout share needed to know after
    twelve lists, if margin is enough.
    """
    rows, shares = [], np.arange(1, 51) / 100
    for action in actions:
        due = assigned[assigned["planned"] == action.name]
        risks = due["prediction"].to_numpy()
        if not has_enough_customers(due.get("id", due.index)):
            continue
        risk, recovery = risks.mean(), min(get_recovery(action, risks).mean(), 0.99)
        variance = (1 / risk - 1) + (1 / (risk * (1 - recovery)) - 1) * shares / (1 - shares)
        needed = variance * ((Z + _Z_POWER) / np.log1p(-recovery)) ** 2
        enough = pd.Series(shares[needed <= shares * len(risks) * LISTS_TO_DECIDE])
        at_a_tenth = np.interp(0.1, shares, needed)
        lists = np.ceil(at_a_tenth / (0.1 * len(risks)))
        rows.append((action.name, len(risks), risk, recovery, np.ceil(at_a_tenth), lists, enough.min()))
    columns = [
        "action",
        "due",
        "event rate",
        "assumed share",
        "cases to hold back",
        "lists needed",
        "holdout share needed",
    ]
    return pd.DataFrame(rows, columns=columns)


def _encode_control_draws(rows: pd.DataFrame) -> pd.Series:
    """Return a code for each draw of the control group, which a new `seed` or `control` changes."""
    changed = rows["control"] != rows.groupby("id")["control"].shift().fillna(rows["control"])
    return rows["date"].map(changed.groupby(rows["date"]).any().cumsum())


def _select_experiments(listed: pd.DataFrame, horizon: Duration | None) -> pd.DataFrame:
    """Return the actions that were due, and either taken or `held` back at random, each with its `weight`.

    A treated case whose next action fell within the horizon is censored, and inverse-probability weighting
    corrects for that. A list with no holdout cannot separate its actions' effects, and is excluded.
    """
    control_share = listed.groupby("date")["control"].transform("mean")
    due = listed.assign(propensity=control_share)[listed["planned"] != NO_ACTION].sort_values("date")
    # The control group is like the others only up to its first action.
    is_first = due["date"] == due.groupby("id")["date"].transform("min")
    due["propensity"] = due["propensity"].where(is_first & (due["propensity"] > 0), due["holdout share"])
    due = due.assign(held=due["control"] | due["holdout"])[is_first | ~due["control"]].reset_index(drop=True)

    steps = due[["id", "date", "held", "propensity"]].assign(taken=due["date"])
    after = pd.merge_asof(
        due[["id", "date"]], steps, on="date", by="id", direction="forward", allow_exact_matches=False
    )
    overlaps = ~due["held"] & after["taken"].notna()
    if horizon is not None:
        overlaps &= after["taken"] < add_duration(due["date"], horizon)
    due["weight"] = np.where(due["held"], 1 / due["propensity"] - 1, 1.0)
    due.loc[overlaps, "weight"] = after["held"][overlaps].astype(float) / after["propensity"][overlaps]
    usable = (due["propensity"] > 0) & due["outcome"].notna()
    return due[usable & ~due["date"].isin(due["date"][overlaps & (after["propensity"] == 0)])]


def _estimate_effect(due: pd.DataFrame, action: Action) -> tuple:
    y, held, weights, customers = _get_experiment_arrays(due)
    sides = due["id"][held], due["id"][~held & (weights > 0)]
    if not all(map(has_enough_customers, sides)) or not y @ weights:
        return ()
    rates = [np.average(y[side], weights=weights[side]) for side in (~held, held)]
    cases, money = (
        1 - _estimate_ratio(values, held, weights, customers)[[0, 2, 1]]
        for values in (y, y * clip_exposure(due["exposure"]))
    )
    assumed = get_recovery(action, due["prediction"]).mean()
    return (~held).sum(), held.sum(), *rates, assumed, *cases, *money, get_verdict(*cases[1:])


def _have_different_effects(*bands: pd.DataFrame) -> bool:
    """Return whether two risk bins, each with ten events held back, have significantly different effects."""
    if min(band["outcome"][band["held"]].sum() for band in bands) < MIN_GROUP_SIZE:
        return False
    if not all((band["outcome"] * band["weight"])[~band["held"]].any() for band in bands):
        return False
    first, second = (np.log(_estimate_ratio(*_get_experiment_arrays(band))) for band in bands)
    return bool(abs(first[0] - second[0]) > np.hypot(first[2] - first[1], second[2] - second[1]) / 2)


def _get_experiment_arrays(due: pd.DataFrame) -> tuple[NDArray, NDArray, NDArray, NDArray | None]:
    y, held, weights = (due[name].to_numpy() for name in ("outcome", "held", "weight"))
    return y, held, weights, encode_groups(due["id"].to_numpy())


def _estimate_ratio(
    values: NDArray, held: NDArray, weights: NDArray, customers: NDArray | None = None
) -> NDArray:
    """Return the treated side's mean over the held-back side's, and the ends of its interval."""
    shares = weights / np.where(held, weights[held].sum(), weights[~held].sum())
    treated, untreated = (values * shares)[~held].sum(), (values * shares)[held].sum()
    if not (treated and untreated):
        return np.array([np.nan, np.nan, np.nan])
    influence = shares * np.where(held, 1 - values / untreated, values / treated - 1)
    margin = compute_margin(influence * len(values), customers)
    return treated / untreated * np.exp([0, -margin, margin])
