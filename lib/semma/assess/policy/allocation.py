"""Who gets which dunning action, and what that is expected to bring.

An action's expected net gain is risk × exposure × recovery − cost. Every figure of recovery or gain here
rests on the recoveries and costs that the user assumed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.ranking import (
    clip_exposure,
    compute_priority,
    divide_or_nan,
    make_even_depths,
    rank_list,
)
from semma.data.partition import hash_to_uniform
from semma.data.sql.expressions import evaluate_condition
from semma.stats.groups import encode_groups
from semma.stats.intervals import compute_margin
from semma.stats.levels import count_customers
from semma.stats.privacy import MIN_GROUP_SIZE, encode_customers, has_enough_customers, select_boundaries
from semma.study.decisions import NO_ACTION, Action

CONTROL = "held back as control"
HOLDOUT = "held back this time"
SERVED_BY = "served by"

_SPLIT_COUNT = 6
# The solver's tolerances cannot span more; larger amounts still come first.
_MAX_AMOUNT = 1e11


def compute_eligibility(actions: Sequence[Action], frame: pd.DataFrame) -> NDArray:
    """Return a mask of rows × actions: whether the action's `when` holds."""
    eligible = np.ones((len(frame), len(actions)), dtype=bool)
    for index, action in enumerate(actions):
        if action.when:
            eligible[:, index] = evaluate_condition(
                action.when, frame, f'The `when` of the action "{action.name}"'
            )
    return eligible


def get_recovery(action: Action, risk: ArrayLike) -> NDArray:
    """Return the action's recovery at each risk."""
    starts, shares = zip(*sorted(action.recoveries.items()), strict=True)
    return np.array(shares)[np.searchsorted(starts[1:], np.asarray(risk, dtype=float), side="right")]


def is_in_control_group(ids: ArrayLike, control: float, seed: int) -> NDArray:
    return hash_to_uniform(np.asarray(ids), seed, "control") < control


def assign_actions(
    risk: ArrayLike,
    exposure: ArrayLike,
    actions: Sequence[Action],
    ids: ArrayLike,
    eligible: NDArray | None = None,
    control: float = 0.0,
    seed: int = 0,
    portfolio_share: float = 1.0,
    holdout: NDArray | None = None,
) -> pd.DataFrame:
    """Assign at most one action to each row, for the greatest expected net gain over all rows together.

    Columns: action (its name, or "none"), control (in the random group that never gets one), holdout (due
    one, but held back by the mask `holdout`), planned (the action that is due), at risk
    (risk × exposure), gain. Where the rows are a sample, `portfolio_share` scales the capacities down to it.
    """
    risk, ids = np.nan_to_num(np.asarray(risk, dtype=float)), np.asarray(ids)
    at_risk = risk * clip_exposure(exposure)
    capacity = np.array(
        [np.inf if a.capacity is None else round(a.capacity * portfolio_share) for a in actions]
    )
    allowed = (capacity > 0) & (True if eligible is None else np.asarray(eligible))
    recovery = _build_recovery_matrix(actions, risk) * allowed
    terms = _Constraints(np.array([action.cost for action in actions]), capacity)

    draws = hash_to_uniform(ids, seed, "control")
    in_control = draws < control
    is_holdout = np.zeros(len(ids), dtype=bool) if holdout is None else holdout
    # The hash's later digits break ties, alike inside and outside the control group.
    order = np.lexsort([draws * 2**20 % 1, -at_risk, *recovery.T])
    indices = np.flatnonzero((in_control | is_holdout)[order])
    treated, held = np.delete(order, indices), order[indices]
    planned = np.zeros(len(at_risk), dtype=int)
    planned[treated], shadow_prices = _allocate_actions(at_risk[treated], recovery[treated], terms)
    gains = terms.compute_gains(at_risk, recovery)[np.arange(len(planned)), planned]
    chosen = planned.copy()

    planned[held] = terms.compute_gains(at_risk[held], recovery[held], shadow_prices).argmax(axis=1)
    if len(treated):
        # Shadow prices cannot split equal customers among whom a capacity runs out: follow the one before.
        before = treated[np.maximum(indices - np.arange(len(indices)) - 1, 0)]
        is_duplicate = (at_risk[before] == at_risk[held]) & (recovery[before] == recovery[held]).all(axis=1)
        planned[held[is_duplicate]] = planned[before[is_duplicate]]

    names = [NO_ACTION, *(action.name for action in actions)]
    return pd.DataFrame(
        {
            "action": pd.Categorical.from_codes(chosen, names),
            "control": in_control,
            "holdout": is_holdout & (planned > 0),
            "planned": pd.Categorical.from_codes(planned, names),
            "at risk": at_risk,
            "gain": gains,
        }
    )


def assign_by_customer(
    risk: ArrayLike,
    exposure: ArrayLike,
    actions: Sequence[Action],
    ids: ArrayLike,
    eligible: NDArray,
    *settings: Any,
) -> pd.DataFrame:
    """`assign_actions` for invoices: one action for a customer, weighed on all of their invoices together.

    It stands on the eligible invoice with the most money at risk, and `served by` names it on each of them.
    """
    control, seed, share, holdout = settings
    owner, customers = pd.factorize(np.asarray(ids))
    at_risk = np.nan_to_num(np.asarray(risk, dtype=float)) * (clipped_exposure := clip_exposure(exposure))
    total, allowed = (
        np.bincount(owner, clipped_exposure),
        pd.DataFrame(eligible).groupby(owner).any().to_numpy(),
    )
    mean_risk, is_holdout = divide_or_nan(np.bincount(owner, at_risk), total), np.bincount(owner, holdout) > 0
    whole = assign_actions(mean_risk, total, actions, customers, allowed, control, seed, share, is_holdout)

    rows = whole.iloc[owner].reset_index(drop=True)
    due = rows["planned"].cat.codes.to_numpy()
    qualifies = np.c_[np.ones(len(owner), dtype=bool), eligible][np.arange(len(owner)), due]
    is_main = np.zeros(len(owner), dtype=bool)
    is_main[pd.Series(np.where(qualifies, at_risk, -1)).groupby(owner).idxmax()] = True
    cost = np.array([0, *(action.cost for action in actions)])[rows["action"].cat.codes]
    rows["gain"] = (
        np.nan_to_num(divide_or_nan(at_risk, rows["at risk"])) * (rows["gain"] + cost) - cost * is_main
    )
    rows["at risk"], rows[SERVED_BY] = at_risk, rows["action"]
    rows.loc[~is_main, ["action", "planned", "holdout"]] = [NO_ACTION, NO_ACTION, False]
    return rows


def action_summary(
    assigned: pd.DataFrame, actions: Sequence[Action], bad_debt: ArrayLike | None = None, lists: float = 1.0
) -> pd.DataFrame:
    """Return a row for each action, the control group, the holdout, "none" and "all".

    `assigned` is from `assign_actions`; where its rows make up several `lists`, the figures are for one.
    Columns: action, customers, money at risk, share of money at risk, cost, assumed recovery, assumed net
    gain. Money is blank for under ten. Given each row's true `bad_debt` (outcome × exposure), also bad debt
    and share of bad debt, and the gain is reckoned on that, with low and high. Rows that share a number in a
    column `debt` hold one debt: it counts once, and each action works on what those before it left.
    """
    names = pd.Index([*(action.name for action in actions), CONTROL, HOLDOUT, NO_ACTION])
    held = np.select([assigned["control"], assigned["holdout"]], names.get_indexer([CONTROL, HOLDOUT]), -1)
    own, codes = (
        np.where(held < 0, names.get_indexer(pd.Index(column)), held)
        for column in (assigned["action"], assigned.get(SERVED_BY, assigned["action"]))
    )

    def sum_by_action(values: ArrayLike, codes: NDArray = codes) -> NDArray:
        sums = np.bincount(codes, np.asarray(values, dtype=float), len(names))
        return np.append(sums, sums.sum()) / lists

    cases, money = sum_by_action(np.ones(len(codes)), own), sum_by_action(assigned["at risk"])
    table = pd.DataFrame(
        {"action": [*names, "all"], "customers": _round_counts(cases), "money at risk": money}
    )
    table["share of money at risk"] = divide_or_nan(money, money[-1])
    cost = np.array([*(action.cost for action in actions), 0, 0, 0])[own]
    recovered = assigned["gain"].to_numpy() + cost
    if bad_debt is not None:
        recovery = np.nan_to_num(divide_or_nan(recovered, assigned["at risk"]))
        counted, recovered = _deduplicate_debts(assigned, clip_exposure(bad_debt), recovery)
        table["bad debt"] = debt = sum_by_action(counted)
        table["share of bad debt"] = divide_or_nan(debt, debt[-1])
    table["cost"], table["assumed recovery"] = sum_by_action(cost), sum_by_action(recovered)
    table["assumed net gain"] = gain = sum_by_action(recovered - cost)
    if bad_debt is not None:
        customers = encode_groups(assigned.get("id"))
        rows = [*(codes == code for code in range(len(names))), True]
        margin = (
            np.array([compute_margin((recovered - cost) * inside, customers) for inside in rows]) * cases[-1]
        )
        table["low"], table["high"] = gain - margin, gain + margin
    owners = encode_customers(assigned.get("id"), len(own))
    customer_counts = np.append(count_customers(own, len(names), owners), owners.max(initial=-1) + 1)
    is_small = (cases > 0) & (customer_counts < MIN_GROUP_SIZE)
    table.loc[is_small, table.columns.drop(["action", "customers", "cost"])] = np.nan
    return table[(cases > 0) | ~table["action"].isin([CONTROL, HOLDOUT])].reset_index(drop=True)


def _build_recovery_matrix(actions: Sequence[Action], risk: NDArray) -> NDArray:
    """Return the recoveries as rows × actions."""
    return np.reshape([get_recovery(action, risk) for action in actions], (len(actions), len(risk))).T


def _round_counts(counts: NDArray) -> NDArray:
    """Return `counts` rounded so that they still sum to the last one, which is their total."""
    running = np.rint(counts[:-1].cumsum()).astype(int)
    return np.append(np.diff(running, prepend=0), running[-1])


def _deduplicate_debts(assigned: pd.DataFrame, debt: NDArray, recovery: NDArray) -> tuple[NDArray, NDArray]:
    """Return each row's debt, or 0 unless it is the first acted on for that debt, and its recovery."""
    if "debt" not in assigned:
        return debt, debt * recovery
    rows = assigned[["debt", "date"]].reset_index(drop=True).assign(left=1 - recovery, idle=recovery == 0)
    rows = rows.sort_values(["idle", "date"], kind="stable")
    left_before = rows.groupby("debt")["left"].cumprod().groupby(rows["debt"]).shift(fill_value=1.0)
    is_first = ~rows["debt"].duplicated().sort_index().to_numpy()
    return debt * is_first, debt * left_before.sort_index().to_numpy() * recovery


def compute_profit_curve(
    evaluation: EvaluationSet, actions: Sequence[Action], eligible: NDArray | None = None
) -> pd.DataFrame:
    """Return the result of giving one action to every eligible case down to each depth, with no capacity.

    The list is ranked by risk × exposure. Columns: action, top share, contacted, bad debt captured,
    assumed net gain (the assumed recovery of the actual bad debt, minus the cost).
    """
    debt, ranking = compute_priority(evaluation.y, evaluation.exposure), rank_list(evaluation)
    weights, order = evaluation.sample_weight, np.argsort(ranking.ranks, kind="stable")
    depths = np.append(0, make_even_depths(len(debt), max_step_count=50))
    customers, curves = encode_customers(evaluation.ids, len(debt))[order], []
    for index, action in enumerate(actions):
        allowed = np.ones(len(debt)) if eligible is None else eligible[:, index]
        contacted, captured = ranking.sum_top(allowed, depths), ranking.sum_top(debt * allowed, depths)
        recovered = ranking.sum_top(debt * allowed * get_recovery(action, evaluation.predicted), depths)
        row_counts = np.rint(ranking.sum_top(allowed / weights, depths)).astype(int)
        curve = {
            "action": action.name,
            "top share": depths,
            "contacted": np.rint(contacted).astype(int),
            "bad debt captured": divide_or_nan(captured, (debt * weights).sum()),
            "assumed net gain": recovered - contacted * action.cost,
        }
        curves.append(pd.DataFrame(curve)[_select_steps(row_counts, customers[allowed[order] > 0])])
    columns = ["action", "top share", "contacted", "bad debt captured", "assumed net gain"]
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=columns)


def _select_steps(counts: NDArray, customers: NDArray) -> NDArray:
    """Return a mask of the ascending `counts` of rows such that no step covers under ten `customers`."""
    shown_counts = [0, *counts[select_boundaries(counts, customers)]]
    return np.isin(counts, shown_counts + [len(customers)] * has_enough_customers(customers))


@dataclass(frozen=True)
class _Constraints:
    """One entry for each action. An unlimited capacity is infinite."""

    cost: NDArray
    capacity: NDArray

    def compute_gains(
        self, at_risk: NDArray, recovery: NDArray, shadow_prices: NDArray | float = 0.0
    ) -> NDArray:
        """Return the gains as rows × choices. Choice 0 is to do nothing, which wins ties."""
        gains = np.zeros((len(at_risk), len(self.cost) + 1))
        gains[:, 1:] = np.where(
            recovery > 0, at_risk[:, None] * recovery - self.cost - shadow_prices, -np.inf
        )
        return gains


def _allocate_actions(at_risk: NDArray, recovery: NDArray, terms: _Constraints) -> tuple[NDArray, NDArray]:
    """Return each row's choice, and each action's shadow price: the gain from one more unit of capacity.

    `recovery` is rows × actions, and 0 where a row is not eligible. Rows that are equal in it must be
    together, with `at_risk` falling among them.

    This is a transportation problem, so its linear programme has a whole-numbered optimum. A million rows
    are too many for a solver, but customers who are eligible for the same actions and have similar amounts at
    risk have the same best action. So the programme is solved for blocks, and a block is split until the
    capacities' shadow prices prove that its first and last rows both have their best action.
    """
    choice = terms.compute_gains(at_risk, recovery).argmax(axis=1)
    if (np.bincount(choice, minlength=len(terms.cost) + 1)[1:] <= terms.capacity).all():
        return choice, np.zeros(len(terms.cost))

    at_risk = np.minimum(at_risk, _MAX_AMOUNT)
    cuts = np.flatnonzero(np.r_[True, (recovery[1:] != recovery[:-1]).any(axis=1), True])
    while True:
        starts, ends = cuts[:-1], cuts[1:]
        means = np.add.reduceat(at_risk, starts) / (ends - starts)
        counts, shadow_prices = _solve_blocks(
            terms.compute_gains(means, recovery[starts]), ends - starts, terms.capacity
        )
        mixed = np.zeros(len(starts), dtype=bool)
        for member in (starts, ends - 1):
            gains = terms.compute_gains(at_risk[member], recovery[starts], shadow_prices)
            regret = gains.max(axis=1, keepdims=True) - gains
            mixed |= ((counts > 0) & (regret > 1e-9)).any(axis=1)
        mixed &= at_risk[starts] > at_risk[ends - 1]
        if not mixed.any():
            break
        cuts = np.union1d(cuts, np.linspace(starts[mixed], ends[mixed], _SPLIT_COUNT + 1).astype(int))

    strongest_first = np.argsort(-np.c_[np.zeros(len(starts)), recovery[starts]], kind="stable")
    choice = np.repeat(strongest_first.ravel(), np.take_along_axis(counts, strongest_first, 1).ravel())
    # A block may hold customers for whom its action only breaks even.
    return choice * (
        terms.compute_gains(at_risk, recovery)[np.arange(len(choice)), choice] > 0
    ), shadow_prices


def _solve_blocks(gains: NDArray, sizes: NDArray, capacity: NDArray) -> tuple[NDArray, NDArray]:
    """Return the number of rows of each block that take each choice, and the actions' shadow prices."""
    from scipy.optimize import linprog  # slow to import, and needed only where a capacity binds
    from scipy.sparse import coo_array

    counts, shadow_prices = np.zeros(gains.shape, dtype=int), np.zeros(len(capacity))
    block, choice = np.nonzero(gains > 0)
    if len(block):
        constraints = np.r_[block, len(sizes) + choice - 1], np.tile(np.arange(len(block)), 2)
        result = linprog(
            -gains[block, choice],
            A_ub=coo_array((np.ones(2 * len(block)), constraints), (len(sizes) + len(capacity), len(block))),
            b_ub=np.r_[sizes, np.minimum(capacity, sizes.sum() + 1)],
            method="highs-ipm",  # ends on a vertex too, and the simplex takes quadratic time here
        )
        if not result.success:
            raise RuntimeError(f"The actions could not be shared out: {result.message}")
        counts[block, choice] = np.rint(result.x)
        shadow_prices = -result.ineqlin.marginals[len(sizes) :]
    counts[:, 0] = sizes - counts.sum(axis=1)
    return counts, shadow_prices
