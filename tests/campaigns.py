"""Monthly lists on a simulated portfolio, in which each action's true effect is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from semma import assess
from semma.durations import Duration
from semma.study.decisions import Action

HORIZON = Duration(2, "month")
ACTIONS = [
    Action(name="text", cost=0.5, recovery=0.05),
    Action(name="call", cost=4, recovery=0.2),
    Action(name="suspension", cost=12, recovery=0.45, after="call", rest="6m"),
]
# An action takes this share off the monthly hazard, for two months.
EFFECTS = {"text": 0.0, "call": 0.5, "suspension": 0.3}


@dataclass
class Campaign:
    """`listed` also has each case's chance of a debt: `if left` alone from now on, and `if treated` once.

    `prevented` has the debts and money that the actions saved, against the same luck with no action.
    """

    listed: pd.DataFrame
    prevented: dict


def campaign(size=3000, months=12, seed=0, control=0.1, holdout=0.1, effects=EFFECTS, actions=ACTIONS):
    """The lists' `prediction` is the true risk with no action ever. An effect may be a function of that."""
    random = np.random.default_rng(seed)
    dates = pd.date_range("2025-01-01", periods=months + 2, freq="MS", unit="us")
    ids, bill = pd.Series([f"c{n}" for n in range(size)]), random.lognormal(5, 0.6, size)
    hazard = 1 / (1 + np.exp(random.normal(3.3, 0.9, size) + random.normal(0, 0.3, (months + 1, size))))
    falls, settles = random.random((2, months + 1, size))
    ladder, factor = assess.EscalationPolicy(actions, HORIZON, control, holdout, seed), np.ones_like(hazard)
    in_debt, lists, debts = np.zeros(size, bool), [], []

    def next_month(month, in_debt, factor):
        falling = ~in_debt & (falls[month] < hazard[month] * factor)
        return falling, falling | (in_debt & (settles[month] > 0.6))

    def chance(month, factor):
        return 1 - (1 - hazard[month : month + 2] * factor).prod(axis=0)

    for month in range(months + 1):
        if month < months:
            rows = pd.DataFrame({"id": ids, "prediction": chance(month, 1), "exposure": bill})[~in_debt]
            history = assess.ActionHistory.of(pd.concat(lists)) if lists else assess.ActionHistory()
            rows = ladder.assign(rows, rows[[]], dates[month], history).assign(month=month)
            cut, now = np.zeros(size), factor[month : month + 2]
            for name, effect in effects.items():
                due = rows[rows["planned"] == name]
                cut[due.index] = effect(due["prediction"]) if callable(effect) else effect
            rows["if left"] = chance(month, now)[rows.index]
            rows["if treated"] = chance(month, now * (1 - cut))[rows.index]
            taken = rows.index[rows["action"] != "none"]
            now[:, taken] *= 1 - cut[taken]
            lists.append(rows)
        falling, in_debt = next_month(month, in_debt, factor[month])
        debts.append(falling)

    listed, debts = pd.concat(lists), np.array(debts)
    month, who = listed["month"].to_numpy(), listed.index.to_numpy()
    first, second = debts[month, who], debts[month + 1, who]
    listed["outcome"] = (first | second) * 1.0
    listed["time"] = pd.Series(dates[month + ~first]).where(first | second).to_numpy()
    listed["holdout share"] = holdout

    in_debt, saved = np.zeros(size, bool), -debts.sum(axis=0)
    for month in range(months + 1):
        falling, in_debt = next_month(month, in_debt, 1)
        saved += falling
    return Campaign(
        listed.reset_index(drop=True), {"debts prevented": saved.sum(), "money saved": saved @ bill}
    )


def bias_verdicts(seed, shock=0.15, bias=1.0, size=4000):
    """The verdict without and with the allowance for shocks, on 3 test months after 12 of training."""
    random = np.random.default_rng(seed)
    hazard = random.beta(1, 20, size) * random.lognormal(0, shock, (18, 1))
    debts = random.random(hazard.shape) < hazard
    y, dates = (debts[:-1] | debts[1:]) * 1.0, pd.date_range("2025-01-31", periods=17, freq="ME")
    predicted = np.tile(hazard[0] * y[:12].mean() / hazard[0].mean(), (17, 1))
    train, test = (y[:12].ravel(), predicted[:12].ravel()), (y[14:].ravel(), bias * predicted[14:].ravel())
    when, customers = dates.repeat(size), np.tile(np.arange(size), 3)
    train = assess.EvaluationSet.from_arrays(*train, dates=when[: 12 * size])
    test = assess.EvaluationSet.from_arrays(*test, dates=when[14 * size :], groups=customers)
    shock = assess.estimate_period_shock(train, test, Duration(60, "day"))
    return [assess.compute_total_bias(test, each)["verdict"][0] for each in (0, shock)]
