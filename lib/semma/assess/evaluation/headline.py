"""A run's key figures. Each is copied from the table that computed it, and keeps its name there."""

import pandas as pd

_FROM_FIT = ("event rate", "AUC", "MAE", "bias share")
_DEPTH = 0.1


def collect_key_figures(
    fit: pd.DataFrame, skill: dict, rankings: pd.DataFrame, actions: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return the figures of the first screen and summary.json, by name. Columns: value, low, high, no model.

    The arguments are from `compute_fit_statistics` (with the roles "test" and "test, with no model"),
    `compute_skill`, `compute_rankings` and `action_summary`. "top share" is the depth of the captured
    fraction: 0.1, unless the test cases are too few.
    """
    by_role = fit.set_index("role")
    test, naive = by_role.loc["test"], by_role.loc["test, with no model"]
    figures: dict[str, tuple] = {"skill": (skill["skill"], skill["low"], skill["high"], 0.0)}
    for name in test.index.intersection(list(_FROM_FIT)):
        figures[name] = (test[name], test[f"{name} low"], test[f"{name} high"], naive[name])

    top = rankings[rankings["top share"] >= _DEPTH].iloc[0]
    captured = "bad debt captured" if "bad debt captured" in top else "captured"
    figures["top share"] = (top["top share"], None, None, None)
    figures[captured] = (top[captured], top["low"], top["high"], top["captured with no model"])
    if actions is not None:
        total = actions.iloc[-1]
        figures["assumed net gain"] = (total["assumed net gain"], total.get("low"), total.get("high"), None)
    table = pd.DataFrame.from_dict(figures, "index", float, ["value", "low", "high", "no model"])
    return table.rename_axis("figure")
