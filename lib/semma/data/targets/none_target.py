"""`target: {none: KIND, within: …}`: an event does not occur within the horizon."""

from typing import Literal, Self

from semma.data.case_spec import CaseSpec
from semma.data.sources.tables import Sources
from semma.data.sql.clauses import append_columns, write_if
from semma.data.targets.base_target import Exclusion, TimedTarget, get_settings, parse_horizon
from semma.data.targets.event_labels import (
    build_open_state,
    find_event_kinds,
    find_event_source,
    write_first_row_query,
    write_kind_rows,
)
from semma.durations import Duration
from semma.study.schema import Study


class NoneTarget(TimedTarget, frozen=True):
    """With `after`, the cases are the customers who have had one of those, and none of `events` since."""

    REQUIRED_SOURCES = ("events", "ledgers")
    INCIDENTAL_FIELDS = frozenset({"source"})

    kind: Literal["none"] = "none"
    horizon: Duration
    events: list[str]
    after: list[str] = []

    @classmethod
    def plan(cls, study: Study, spec: CaseSpec, sources: Sources) -> Self:
        settings, horizon = get_settings(study), parse_horizon(study, spec)
        events = find_event_kinds(settings.none, "none", spec, sources)
        after = find_event_kinds(settings.after, "after", spec, sources)
        return cls(
            source=find_event_source(events[0], spec, sources), horizon=horizon, events=events, after=after
        )

    def describe_event(self) -> str:
        return f"no {' or '.join(self.events)}"

    def describe_exclusion(self) -> str:
        return "cases that are not in arrears" if self.after else super().describe_exclusion()

    def build_exclusion(self, spec: CaseSpec) -> Exclusion:
        if not self.after:
            return super().build_exclusion(spec)
        aggregates, is_open = build_open_state(self.after, self.events, spec)
        return Exclusion(aggregates, f"NOT {is_open}")

    def list_outcome_sources(self, spec: CaseSpec) -> list[str]:
        """The absence of a ledger's own rows does not depend on their payments."""
        return [self.source] if self.events == [self.source] else super().list_outcome_sources(spec)

    def write_label_query(self, spec: CaseSpec) -> str:
        query = write_first_row_query(f"({write_kind_rows(self.events, spec)})", self.horizon)
        is_absent = "first_row IS NULL"
        return append_columns(
            query, y=f"CAST({is_absent} AS DOUBLE)", happened=write_if(is_absent, "horizon_end")
        )
