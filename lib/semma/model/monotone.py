"""From a study's `monotone` to the direction of every feature that depends on one that it names."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from semma.data.dataset import Dataset
from semma.data.spec import DatasetSpec
from semma.data.sql.expressions import evaluate, require_column
from semma.errors import InputError
from semma.model.expected_amount import get_overshoot_name
from semma.model.inputs import Inputs
from semma.model.pipeline import sample_rows

_PROBED_ROW_COUNT = 5000
# How each statistic of a history's amount moves as its latest value rises: 1 for up, 0 for either way.
_DIRECTIONS = {
    "last": 1,
    "mean": 1,
    "max": 1,
    "change": 1,
    "trend": 1,
    "spread": 0,
    "vs_mean": 0,
    "recency": 0,
}


def apply_monotone_constraints(
    inputs: Inputs, monotone: Mapping[str, str], train: Dataset
) -> tuple[Inputs, pd.DataFrame]:
    """Return `inputs` under `monotone`, and a table of the constraints: input, direction, because of.

    A feature that is computed from a named one could undo the constraint, so it gets a direction too.
    If it can move either way, a history's summary is left out, and an analyst's own input is refused.
    """
    spec = train.recipe
    known = dict.fromkeys([*inputs.names, *spec.inputs])
    constraints: dict[str, tuple[int, str]] = {}
    for setting, direction in monotone.items():
        source, sign = require_column(setting, known, "`monotone`"), 1 if direction == "up" else -1
        if source == f"{spec.baseline_column}_last" and sign < 0:
            raise InputError(f'`monotone`: the prediction starts from "{source}", so it cannot fall with it.')
        related = _get_related_directions(source, spec)
        for built, related_sign in related.items():
            for name, signs in _probe_directions(built, train, inputs).items():
                combined = sign * related_sign * signs
                if constraints.setdefault(name, (combined, source))[0] != combined:
                    constraints[name] = 0, source
                if not constraints[name][0] and (name not in related or name in map(str, monotone)):
                    raise InputError(
                        f'`monotone` cannot hold for "{source}" while "{name}" is an input, since that moves '
                        f"with it and can push the prediction either way. Put {name} under `ignore`, drop it "
                        "in the Modify stage, or change `monotone`."
                    )
        if source == f"{spec.limit_of}_last":
            constraints[get_overshoot_name(spec)] = sign, source
    rows = [
        (name, ["down", "left out", "up"][sign + 1], source) for name, (sign, source) in constraints.items()
    ]
    directions = {name: direction for name, direction, _ in rows if direction != "left out"}
    names = [name for name in inputs.names if name in directions or name not in constraints]
    bands = {name: edges for name, edges in inputs.bands.items() if name in names}
    table = pd.DataFrame(rows, columns=["input", "direction", "because of"])
    return replace(inputs, names=names, bands=bands, monotone=directions), table


def _get_related_directions(name: str, spec: DatasetSpec) -> dict[str, int]:
    """Return how the built features move as the feature `name` rises: 1 for up, and 0 for either way."""
    latest = spec.get_feature(name)
    if not latest or (latest.source, latest.statistic, latest.kind) != ("history", "last", "number"):
        return {name: 1}
    related = {
        feature.statistic: feature.name
        for feature in spec.features.values()
        if feature.origin == latest.origin and feature.role == "feature"
    }
    return {related[statistic]: sign for statistic, sign in _DIRECTIONS.items() if statistic in related}


def _probe_directions(source: str, train: Dataset, inputs: Inputs) -> dict[str, int]:
    """Return the features that change as `source` rises in `train`: 1 up, -1 down, 0 either way."""
    is_built, is_replaced = source in train.frame, source in dict(inputs.derived)
    signs = {source: 1} if source in inputs.names and not (is_built and is_replaced) else {}
    if not is_built or not pd.api.types.is_numeric_dtype(train.frame[source]):
        return signs
    frame = train.frame.iloc[sample_rows(train, _PROBED_ROW_COUNT)].reset_index(drop=True)

    def compute_features(values: np.ndarray) -> pd.DataFrame:
        changed = frame.assign(**{source: values})
        for name, expression in train.recipe.derive.items():
            if name != source:
                changed[name] = evaluate(expression, changed)
        return inputs.computed_from(changed[train.recipe.inputs])

    values = frame[source].to_numpy(float, na_value=np.nan)
    others = np.random.default_rng(0).permutation(values)
    lower, higher = compute_features(np.minimum(values, others)), compute_features(np.maximum(values, others))
    for name in lower:
        if not lower[name].equals(higher[name]):
            # A gap that opens or closes, like another level, can be either better or worse.
            is_ordered = pd.api.types.is_numeric_dtype(lower[name]) and lower[name].isna().equals(
                higher[name].isna()
            )
            rise = higher[name].astype(float) - lower[name].astype(float) if is_ordered else np.array([-1, 1])
            signs[name] = int((rise > 0).any()) - int((rise < 0).any())
    return signs
