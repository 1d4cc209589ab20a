"""`target: {overdue: LEDGER, within: …}`: any of a customer's invoices becomes late within the horizon."""

from typing import Literal, Self

from semma.data.case_spec import CaseSpec
from semma.data.features.open_items import write_overdue_rows
from semma.data.sources.ledgers import find_invoice_ledger
from semma.data.sources.tables import Sources
from semma.data.targets.base_target import Exclusion, TimedTarget, get_settings, parse_horizon
from semma.data.targets.invoice_labels import build_days_past_due, parse_grace_period, write_arrears_labels
from semma.durations import Duration
from semma.study.schema import Study


class OverdueTarget(TimedTarget, frozen=True):
    """A customer with an invoice that is already late by more than `grace_period` is not a case."""

    REQUIRED_SOURCES = ("ledgers",)

    kind: Literal["overdue"] = "overdue"
    horizon: Duration
    grace_period: Duration | None = None

    @classmethod
    def plan(cls, study: Study, spec: CaseSpec, sources: Sources) -> Self:
        return cls(
            horizon=parse_horizon(study, spec),
            grace_period=parse_grace_period(study, spec),
            source=find_invoice_ledger(get_settings(study).overdue or "", spec.ledgers),
        )

    @property
    def days_allowed(self) -> int:
        return round(self.grace_period.days) if self.grace_period else 0

    def describe_event(self) -> str:
        return f"an invoice over {self.grace_period} late" if self.grace_period else "an invoice late"

    def build_exclusion(self, spec: CaseSpec) -> Exclusion:
        return Exclusion(build_days_past_due(self.source), f"past_due > {self.days_allowed}")

    def write_event_rows(self, spec: CaseSpec) -> str:
        return write_overdue_rows(self.source, self.days_allowed)

    def write_label_query(self, spec: CaseSpec) -> str:
        return write_arrears_labels(self.source, self.horizon, self.days_allowed)
