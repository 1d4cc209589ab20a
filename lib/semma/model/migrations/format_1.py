"""Converts the state of a model of format 1, which release 0.1.0 stored."""

import numpy as np
from scipy.special import expit, logit

from semma.model.migrations.format_2 import upgrade_check_state
from semma.model.migrations.spec_state import upgrade_spec
from semma.storage import State

_COMBINER_KINDS = {
    "mean": "Mean",
    "ridge stacking": "RidgeStacking",
    "greedy selection": "GreedySelection",
    "mixer": "ComponentMixer",
}


def upgrade_from_format_1(state: State) -> State:
    state["inputs"] = {"names": state["recipe"]["inputs"], "derived": []}
    state["recipe"] = upgrade_spec(state["recipe"], format_version=1)
    state["median"] = state["mean"] = state["constant"]
    if state["rules"]:
        state["rules"]["shares"] = np.full(len(state["rules"]["classifier"]["rules"]), 0.5)
    _upgrade_ensemble(state["ensemble"])
    if state["usual"]:
        _upgrade_ensemble(state["usual"]["ensemble"])
    return upgrade_check_state(state)


def _upgrade_ensemble(state: State) -> None:
    state["pool"]["external"] = state.pop("given")
    state["shapley"] = _build_shapley_tables(state)
    for name, combiner in state["combiners"].items():
        combiner["kind"] = _COMBINER_KINDS.get(name, "ComponentFilter")
    state["combiners"]["mixer"] |= {"filter_lines": {}, "stack": None}
    state["best_filter"] = None


def _build_shapley_tables(state: State) -> State:
    """Format 1 has each feature's main effect. An external score adds its weighted logit."""
    effects, external = state.pop("effects"), state["pool"]["external"]
    edges, values = effects["edges"], effects["values"]
    combiner = state["combiners"].get(state["champion"], {"models": [state["champion"]], "weights": [1]})
    weights = dict(zip(combiner["models"], combiner.get("weights", []), strict=False))
    logits = np.linspace(-7, 7, 57)
    for name in [*external["members"], *[""] * external["has_baseline"]]:
        weight = weights.get(name, 0) * (state["pool"]["objective"]["link"] == "logit")
        edges.append(expit(logits[1:]))
        values.append(np.r_[weight * (logits - (logit(external["constant"]) if weight else 0)), 0])
    columns = list(range(len(edges)))
    tables = [effect[:, None] for effect in values]
    return {"columns": columns, "edges": edges, "terms": [[column] for column in columns], "tables": tables}
