"""Converts a `DatasetSpec` of format 1 or 2, which stored its target as settings and its features as names.

The features get the library's current definitions. When a formula changes, its former one must be set here,
as `ordered_features` does for format 1.
"""

from semma.data.case_spec import HistorySpec
from semma.data.features.catalog import freeze_features
from semma.data.spec import DatasetSpec
from semma.data.targets.labels import normalize_label
from semma.durations import Duration
from semma.model.migrations.ordered_features import restore_ordered_features
from semma.storage import State


def upgrade_spec(state: State, format_version: int) -> State:
    """Return a spec's `state`, which has `format_version` 1 or 2, in the current format."""
    state = _group_source_settings(state) if format_version == 1 else state
    history = state.get("history") and dict(state["history"])
    has_ordered_sums = bool(history and history.pop("ordered_sums", False))
    settings = state["target"]
    fields = {name: value for name, value in state.items() if name in DatasetSpec.model_fields} | {
        "history": history,
        "target": _convert_target(state),
        "invoices": settings.get("late") or settings.get("days_to_pay"),
    }
    spec = DatasetSpec.from_state(fields)
    spec = freeze_features(spec, spec.baseline_column)
    return (restore_ordered_features(spec) if has_ordered_sums else spec).to_state()


def _group_source_settings(state: State) -> State:
    """Return a `state` of format 1 in format 2."""
    durations = ("period", "look_back", "horizon", "after")
    state = state | {name: state[name] and Duration.parse(state[name]) for name in durations}
    if state["period"]:
        history = {name: value for name, value in state.items() if name in HistorySpec.model_fields}
        repeats = dict.fromkeys(state["amounts"] or [""], "sum") if state["sums_repeats"] else {}
        state["history"] = history | {"repeats": repeats, "ordered_sums": True}
    if "events" in state["types"]:
        keys = {"counted": "event_kinds", "known": "known_events", "ignored": "ignored_events"}
        state["events"] = {name: state[key] for name, key in keys.items()}
    is_class_column = state["target_column"] and state["event_label"]
    return state | {"event_classes": [normalize_label(state["event_label"])] if is_class_column else []}


def _convert_target(state: State) -> State:
    if expression := state["target_column"]:
        classes = {name: state[name] for name in ("event_classes", "event_label")}
        return {"kind": "column", "expression": expression} | classes
    settings = state["target"]
    (kind,) = settings.keys() & {"next", "event", "none", "when", "rolls", "overdue", "late", "days_to_pay"}
    source = settings.get("source") or ("events" if kind in ("event", "none") else "history")
    grace_period = Duration.parse(settings.get("by", "0"))
    fields: State = {
        "next": {"column": settings[kind]},
        "event": {"events": settings[kind], "cleared_by": settings.get("cleared_by") or []},
        "none": {"events": settings[kind], "after": settings.get("after") or []},
        "when": {"condition": settings[kind]},
        "rolls": {"column": settings[kind] if source == "history" else None},
    }
    target = {"kind": kind, "source": source, "horizon": None if kind == "late" else state["horizon"]}
    return target | fields.get(kind, {}) | ({"grace_period": grace_period} if grace_period.size else {})
