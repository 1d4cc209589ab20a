"""The columns of the cases that a study's settings refer to."""

import re
from collections.abc import Callable, Iterable

from semma.data.case_spec import CaseSpec
from semma.data.features.catalog import build_features
from semma.data.sql.expressions import find_named_column, list_names
from semma.errors import did_you_mean
from semma.io.names import matching_column
from semma.study.decisions import BEFORE_ANY_ACTION
from semma.study.schema import Study

_EVENT_FEATURE_PATTERN = re.compile(r"(?:days|steps)[ _]since[ _](.+)|(.+)[ _]count", re.IGNORECASE)


def list_required_columns(study: Study) -> list[tuple[str, str]]:
    """Return each setting that names a column of the cases, with that name."""
    return [(f"`{key}`", name) for key in ("predictions", "keep", "segments") for name in getattr(study, key)]


def list_required_expressions(study: Study) -> list[tuple[str, str]]:
    """Return each setting that decisions will evaluate on the cases, with its expression."""
    conditions = [(f"`when` of the action {action.name}", action.when) for action in study.actions]
    return [(setting, text) for setting, text in [("`exposure`", study.exposure), *conditions] if text]


def list_used_names(spec: CaseSpec, study: Study) -> list[tuple[str, str]]:
    """Return each column that a setting or its expression names, after that setting."""
    expressions = [(f"`derive.{name}`", text) for name, text in spec.derive.items()]
    expressions += [("`where`", spec.where)] if spec.where else []
    columns = [*(name for types in spec.types.values() for name in types), *spec.derive]
    return list_required_columns(study) + [
        (setting, name)
        for setting, text in expressions + list_required_expressions(study)
        for name in list_names(text, columns, setting)
        if name in columns or name not in BEFORE_ANY_ACTION
    ]


def add_named_events[Spec: CaseSpec](
    spec: Spec, study: Study, list_present_kinds: Callable[[], Iterable[str]]
) -> Spec:
    """Return `spec` with a count and a recency for each event that a setting names, as in `PROMISE_count`.

    An action may wait for an event that no customer has had yet, unless its name looks like a misspelling.
    """
    if not (events := spec.events):
        return spec
    counted, columns = list(events.counted), [*build_features(spec), *spec.derive]
    for setting, name in list_used_names(spec, study):
        if (match := _EVENT_FEATURE_PATTERN.fullmatch(name)) and not find_named_column(name, columns):
            requested_kind, kinds = (
                match[1] or match[2],
                list(dict.fromkeys([*events.known, *list_present_kinds()])),
            )
            if kind := matching_column(requested_kind, kinds):
                counted.append(kind)
            elif setting.startswith("`when`") and not did_you_mean(requested_kind, kinds):
                counted.append(requested_kind)
    return spec.copy_with(events=events.copy_with(counted=list(dict.fromkeys(counted))))
