"""`target: {event: KIND, within: …}`: an event occurs within the horizon."""

from typing import Literal, Self

from semma.data.case_spec import CaseSpec
from semma.data.sources.tables import Sources
from semma.data.targets.base_target import Exclusion, TimedTarget, get_settings, parse_horizon
from semma.data.targets.event_labels import (
    build_open_state,
    find_event_kinds,
    find_event_source,
    write_kind_rows,
    write_occurrence_labels,
)
from semma.durations import Duration
from semma.study.schema import Study


class EventTarget(TimedTarget, frozen=True):
    """A customer who has had one of `events`, and none of `cleared_by` since, is not a case."""

    REQUIRED_SOURCES = ("events", "ledgers")
    INCIDENTAL_FIELDS = frozenset({"source"})

    kind: Literal["event"] = "event"
    horizon: Duration
    events: list[str]
    cleared_by: list[str] = []

    @classmethod
    def plan(cls, study: Study, spec: CaseSpec, sources: Sources) -> Self:
        settings, horizon = get_settings(study), parse_horizon(study, spec)
        events = find_event_kinds(settings.event, "event", spec, sources)
        cleared_by = find_event_kinds(settings.cleared_by, "cleared_by", spec, sources)
        source = find_event_source(events[0], spec, sources)
        return cls(source=source, horizon=horizon, events=events, cleared_by=cleared_by)

    def describe_event(self) -> str:
        return " or ".join(self.events)

    def build_exclusion(self, spec: CaseSpec) -> Exclusion:
        return build_open_state(self.events, self.cleared_by, spec)

    def write_event_rows(self, spec: CaseSpec) -> str:
        return write_kind_rows(self.events, spec)

    def write_label_query(self, spec: CaseSpec) -> str:
        return write_occurrence_labels(f"({self.write_event_rows(spec)})", self.horizon)
