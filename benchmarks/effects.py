"""How often the measured effects' intervals cover the truth, on simulated campaigns.

python benchmarks/effects.py [SIMULATIONS [FIRST_SEED]]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from semma import assess

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from campaigns import ACTIONS, HORIZON, campaign


def intervals(seed):
    """Rows of (figure, estimate, low, high, truth)."""
    played = campaign(seed=seed)
    listed, policy = played.listed, assess.estimate_policy_effect(played.listed, ACTIONS, HORIZON)
    for name, truth in played.prevented.items():
        yield name, *policy.loc[name, ["value", "low", "high"]], truth
    for row in (
        assess.estimate_action_effects(listed, ACTIONS, HORIZON).query("risk == 'all'").to_dict("records")
    ):
        due = listed[(listed["planned"] == row["action"]) & ~listed["control"]]
        cases, money = (
            1 - (due["if treated"] * stake).sum() / (due["if left"] * stake).sum()
            for stake in (1, due["exposure"])
        )
        yield f"{row['action']}: debts", row["share prevented"], row["low"], row["high"], cases
        yield (
            f"{row['action']}: money",
            row["share recovered"],
            row["recovered low"],
            row["recovered high"],
            money,
        )

    history = assess.ActionHistory.of(listed)
    weights = assess.compute_no_action_weights(
        listed["id"], listed["date"], listed["outcome"], history, ACTIONS, HORIZON
    ).weights
    at_risk = listed["prediction"] @ listed["exposure"]
    for name, counts in (("as it happened", 1), ("weighted", weights)):
        yield (
            f"bad debt over money at risk, {name}",
            (listed["outcome"] * counts) @ listed["exposure"] / at_risk,
            np.nan,
            np.nan,
            1,
        )
    known = listed.assign(weight=weights)
    test = campaign(months=3, seed=seed + 10**6, actions=[], effects={}).listed
    promised = assess.compute_auc(
        assess.EvaluationSet.from_arrays(test["outcome"], test["prediction"], groups=test["id"])
    )
    promised = {"AUC": promised["auc"], "low": promised["low"]}
    yield (
        "decay alarms, sound model",
        not assess.check_decay(known, True, promised)["passed"],
        np.nan,
        np.nan,
        0,
    )
    last = known["date"] == known["date"].max()
    stale = last & (np.random.default_rng(seed).random(len(known)) < 0.5)
    known.loc[stale, "prediction"] = known["prediction"][stale].sample(frac=1, random_state=seed).to_numpy()
    yield (
        "decay alarms, half the last list shuffled",
        not assess.check_decay(known, True, promised)["passed"],
        np.nan,
        np.nan,
        1,
    )


def main(count=200, first=0):
    rows = [row for seed in range(first, first + count) for row in intervals(seed)]
    found = pd.DataFrame(rows, columns=["figure", "estimate", "low", "high", "truth"]).astype(
        {"estimate": float}
    )
    # The luck of the treated customers is part of what an interval allows for, so the truth is the mean.
    truth = found.groupby("figure")["truth"].transform("mean")
    found["covered"] = truth.between(found["low"], found["high"]).astype(float).where(found["low"].notna())
    print(
        found.groupby("figure", sort=False)[["truth", "estimate", "low", "high", "covered"]]
        .mean()
        .round(3)
        .to_string()
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
