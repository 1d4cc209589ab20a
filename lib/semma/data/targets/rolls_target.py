"""`target: {rolls: NAME, within: …}`: a customer in arrears falls further behind within the horizon."""

from typing import Literal, Self

from semma.data.case_spec import CaseSpec
from semma.data.features.open_items import AGEING_BANDS
from semma.data.sources.ledgers import find_invoice_ledger
from semma.data.sources.periods import find_amount_column
from semma.data.sources.tables import Sources
from semma.data.sql.clauses import make_alias, write_if
from semma.data.targets.base_target import Exclusion, TimedTarget, get_settings, parse_horizon
from semma.data.targets.event_labels import build_last_timestamp
from semma.data.targets.invoice_labels import build_days_past_due, write_arrears_labels
from semma.data.targets.period_labels import (
    HISTORY,
    list_horizon_notices,
    write_condition_labels,
    write_horizon_rows,
)
from semma.durations import Duration
from semma.io.names import matching_column
from semma.study.schema import Study


class RollsTarget(TimedTarget, frozen=True):
    """The arrears are a `column` of the history or, with none, the ageing bin of the ledger `source`."""

    REQUIRED_SOURCES = ("history", "ledgers")

    kind: Literal["rolls"] = "rolls"
    horizon: Duration
    column: str | None = None

    @classmethod
    def plan(cls, study: Study, spec: CaseSpec, sources: Sources) -> Self:
        name, horizon = get_settings(study).rolls or "", parse_horizon(study, spec)
        if spec.history and not matching_column(name, spec.ledgers):
            return cls(source="history", horizon=horizon, column=find_amount_column(name, spec, sources))
        return cls(source=find_invoice_ledger(name, spec.ledgers), horizon=horizon)

    def describe_event(self) -> str:
        return f"a rise in {self.column}" if self.column else "a roll into the next band of arrears"

    def describe_exclusion(self) -> str:
        return "cases that are not in arrears"

    def list_notices(self, spec: CaseSpec) -> list[str]:
        return list_horizon_notices(spec, self.horizon) if self.column else []

    def build_exclusion(self, spec: CaseSpec) -> Exclusion:
        if not self.column:
            return Exclusion(build_days_past_due(self.source), "past_due <= 0")
        rows = f"SELECT customer, moment FROM {HISTORY} WHERE {make_alias(self.column)} > 0"
        return Exclusion(
            {"marked_last": build_last_timestamp(rows)}, "NOT COALESCE(marked_last = history_last, FALSE)"
        )

    def write_label_query(self, spec: CaseSpec) -> str:
        if not self.column:
            bin_width = AGEING_BANDS[1]
            return write_arrears_labels(
                self.source, self.horizon, f"CEIL(c.past_due / {bin_width}.0) * {bin_width}"
            )
        rows = write_horizon_rows(spec, self.horizon, f"h.{make_alias(self.column)}", include_current=True)
        current = f"MAX({write_if('NOT later', 'value')}) OVER (PARTITION BY case_no)"
        rises = f"SELECT case_no, final_from, later, moment, value > {current} AS value FROM ({rows}) p"
        return write_condition_labels(spec, self.horizon, rises)
