"""`target: {late: LEDGER}`: an invoice is not paid by its due date."""

from typing import Literal, Self

from semma.data.case_spec import CaseSpec
from semma.data.features.open_items import write_late_start, write_overdue_rows
from semma.data.sources.tables import Sources
from semma.data.targets.invoice_labels import InvoiceTarget, parse_grace_period
from semma.durations import Duration
from semma.study.schema import Study


class LateTarget(InvoiceTarget, frozen=True):
    """Each invoice's horizon ends with its own due date plus `grace_period`."""

    kind: Literal["late"] = "late"
    grace_period: Duration | None = None

    @classmethod
    def plan(cls, study: Study, spec: CaseSpec, sources: Sources) -> Self:
        assert spec.invoices
        return cls(source=spec.invoices, grace_period=parse_grace_period(study, spec))

    @property
    def days_allowed(self) -> int:
        return round(self.grace_period.days) if self.grace_period else 0

    def describe_event(self) -> str:
        return f"payment over {self.grace_period} late" if self.grace_period else "late payment"

    def write_event_rows(self, spec: CaseSpec) -> str:
        return write_overdue_rows(self.source, self.days_allowed)

    def write_label_query(self, spec: CaseSpec) -> str:
        end = f"GREATEST({write_late_start('v.due', self.days_allowed)}, v.moment)"
        query = self.write_payment_query(
            f"CAST(o.moment IS NOT NULL AS DOUBLE) AS y, o.moment AS happened, {end} AS horizon_end"
        )
        return f"{query} LEFT JOIN ({self.write_event_rows(spec)}) o ON o.row_no = v.row_no"
