"""Validates the names and settings of base estimators and combiners. It imports no numerical library."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from semma.ensemble.estimators.estimator_spec import EstimatorSpec, Settings
from semma.ensemble.estimators.registry import ESTIMATORS, get_estimator_spec
from semma.errors import InputError, did_you_mean

FILTERS = {"PCA": "pca", "ICA": "ica", "NMF": "nmf", "NMF-KL": "nmf_kl", "AMUSE": "amuse"}
COMBINERS = ("mean", *FILTERS, "ridge stacking", "greedy selection", "mixer")
BEST_SINGLE = "best single"

# An effort multiplies these defaults, and divides the learning rates by as much.
EFFORTS = {"low": 0.5, "normal": 1, "high": 3}
_COST_SETTINGS = ("trees", "epochs", "rows")


def check_models(models: Any, effort: str = "normal", classes: bool = True) -> dict[str, Any]:
    """Return each base estimator's name with its full settings, or with the user's own estimator.

    `models` is None for the default pool, a dict of name to settings or estimator,
    or a list of names, estimators and such pairs. `effort` changes only the settings that it leaves out.

    >>> check_models({"stump": {"kind": "tree", "leaves": 2}})
    {'stump': {'kind': 'tree', 'leaves': 2, 'min_leaf': 30, 'rows': 40000}}
    """
    if not isinstance(effort, str) or effort not in EFFORTS:
        raise InputError(f"`effort` must be one of {', '.join(EFFORTS)}, not {effort!r}.")
    if models is None:
        models = [
            name
            for name, spec in ESTIMATORS.items()
            if spec.is_default and (classes or spec.supports_regression)
        ]
    if not isinstance(models, Mapping | list | tuple):
        raise InputError(
            f"The pool must be a list or a mapping, such as [regression, boosting], not {models!r}."
        )
    members: dict[str, Any] = {}
    for item in models.items() if isinstance(models, Mapping) else models:
        if hasattr(item, "fit"):
            item = (type(item).__name__, item)
        name, overrides = item if isinstance(item, tuple | list) and len(item) == 2 else (item, None)
        if name in members or _normalize_name(name) in map(_normalize_name, (*COMBINERS, BEST_SINGLE)):
            raise InputError(f'In the pool, the name "{name}" is taken. Give each member a name of its own.')
        members[str(name)] = (
            overrides if hasattr(overrides, "fit") else _resolve_settings(str(name), overrides or {}, effort)
        )
    for name, estimator in members.items():
        if not (classes or get_estimator_spec(estimator).supports_regression):
            raise InputError(
                f'The model "{name}" predicts two classes, not an amount. Take it out of the pool.'
            )
    return members


def check_champion(champion: str, members: Any, combiners: Any = COMBINERS) -> str:
    """Return the combiner or base estimator that `champion` names, ignoring case and separators."""
    names = [*combiners, BEST_SINGLE, *members]
    spellings = {_normalize_name(name): name for name in names} | {
        "greedy": "greedy selection",
        "ridge": "ridge stacking",
    }
    if champion in names:
        return champion
    if spellings.get(_normalize_name(champion)) not in names:
        raise InputError(
            f'`champion` must be one of {", ".join(names)}, not "{champion}".{did_you_mean(champion, names)}'
        )
    return spellings[_normalize_name(champion)]


def _normalize_name(name: object) -> str:
    return str(name).casefold().replace("_", " ").replace("-", " ")


def _resolve_settings(name: str, overrides: Any, effort: str) -> Settings:
    if not isinstance(overrides, Mapping):
        raise InputError(
            f'In the pool, "{name}" needs a mapping of settings or an estimator, not {overrides!r}.'
        )
    kind = _normalize_name(overrides.get("kind", name))
    if kind not in ESTIMATORS:
        raise InputError(
            f'In the pool, "{overrides.get("kind", name)}" is not a kind of model.'
            f"{did_you_mean(kind, ESTIMATORS)} The kinds are {', '.join(ESTIMATORS)}. "
            "A member with another name needs one as its `kind`."
        )
    spec = ESTIMATORS[kind]
    settings = {"kind": kind, **spec.defaults}
    settings |= {key: round(settings[key] * EFFORTS[effort]) for key in _COST_SETTINGS if key in settings}
    if "learning_rate" in settings:
        settings["learning_rate"] /= EFFORTS[effort]
    for key, value in overrides.items():
        if key not in settings:
            raise InputError(
                f'In the pool, "{name}" has no setting "{key}".{did_you_mean(key, settings)} '
                f"It takes {', '.join(settings)}."
            )
        if key != "kind" and value != settings[key]:
            settings[key] = _parse_setting(f'In the pool, {key} of "{name}"', spec, key, value, settings[key])
    return settings


def _parse_setting(subject: str, spec: EstimatorSpec, key: str, value: Any, default: Any) -> Any:
    if isinstance(default, bool):
        if str(value).casefold() not in ("true", "false"):
            raise InputError(f"{subject} must be true or false, not {value!r}.")
        return str(value).casefold() == "true"
    low, high = spec.ranges[key]
    is_integer = isinstance(default, Integral)
    try:
        number = float(value) if isinstance(value, Real | str) else float("nan")
    except ValueError:
        number = float("nan")
    if not (low <= number <= high or number == default) or (is_integer and not number.is_integer()):
        raise InputError(
            f"{subject} must be a {'whole ' * is_integer}number from {low} to {high:,}, not {value!r}."
        )
    return int(number) if is_integer else number
