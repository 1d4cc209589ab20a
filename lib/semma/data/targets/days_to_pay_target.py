"""`target: {days_to_pay: LEDGER}`: the days from an invoice's issue to its payment."""

from typing import Literal, Self

from semma.data.case_spec import CaseSpec
from semma.data.features.open_items import write_day_start
from semma.data.sources.tables import Sources
from semma.data.sql import timestamps
from semma.data.targets.base_target import parse_horizon
from semma.data.targets.invoice_labels import InvoiceTarget
from semma.durations import Duration
from semma.study.schema import Study

_DEFAULT_HORIZON = "90d"


class DaysToPayTarget(InvoiceTarget, frozen=True):
    """An invoice that is still open at the end of `horizon` counts as paid on that day."""

    TASK = "amount"

    kind: Literal["days_to_pay"] = "days_to_pay"
    horizon: Duration

    @classmethod
    def plan(cls, study: Study, spec: CaseSpec, sources: Sources) -> Self:
        assert spec.invoices
        return cls(source=spec.invoices, horizon=parse_horizon(study, spec, _DEFAULT_HORIZON))

    def describe(self) -> str:
        return "days until payment"

    def write_label_query(self, spec: CaseSpec) -> str:
        paid, issued = write_day_start("v.paid"), write_day_start("v.moment")
        end = timestamps.write_shift(issued, self.horizon)
        days = timestamps.write_age(f"LEAST(COALESCE({paid}, {end}), {end})", issued)
        return self.write_payment_query(f"{days} AS y, {end} AS horizon_end")
