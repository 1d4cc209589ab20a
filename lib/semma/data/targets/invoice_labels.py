"""Labels from when invoices were paid."""

from semma.data.case_spec import CaseSpec
from semma.data.features.open_items import (
    get_interval_table,
    get_item_table,
    write_day_start,
    write_days_past_due,
    write_late_start,
)
from semma.data.sql import timestamps
from semma.data.sql.clauses import Aggregate, write_if, write_ratio
from semma.data.targets.base_target import Exclusion, TimedTarget, get_settings
from semma.data.targets.event_labels import write_occurrence_labels
from semma.durations import Duration
from semma.study.schema import Study


class InvoiceTarget(TimedTarget, frozen=True):
    """A target for which each invoice of the ledger `source` is a case, observed at its issue."""

    REQUIRED_SOURCES = ("ledgers",)

    @classmethod
    def get_invoice_ledger_name(cls, study: Study) -> str:
        return getattr(study.target, cls.model_fields["kind"].default)

    def describe_exclusion(self) -> str:
        return "invoices that were already paid"

    def build_exclusion(self, spec: CaseSpec) -> Exclusion:
        rows = (
            f"SELECT c.case_no, v.paid FROM candidates c JOIN {get_item_table(self.source)} v "
            "ON v.row_no = c.invoice_no"
        )
        return Exclusion(
            {"invoice_paid": Aggregate("MAX(paid)", rows)}, "COALESCE(invoice_paid <= as_of, FALSE)"
        )

    def write_payment_query(self, label_columns: str) -> str:
        """Return a query of `label_columns` over each case's invoice `v`.

        It also has the `delay` in days after the due date, and the fraction of the time allowed that the
        payment `took`.
        """
        paid, issued = write_day_start("v.paid"), write_day_start("v.moment")
        allowed = f"{write_late_start('v.due', self.days_allowed)} - {issued} - {timestamps.DAY}"
        return (
            f"SELECT c.case_no, {timestamps.write_age(paid, 'v.due')} AS delay, "
            f"{write_ratio(f'{paid} - {issued}', allowed)} AS took, {label_columns} "
            f"FROM cases c JOIN {get_item_table(self.source)} v ON v.row_no = c.invoice_no"
        )


def parse_grace_period(study: Study, spec: CaseSpec) -> Duration | None:
    """Return `target.by` of `study`, or None if it is absent or zero."""
    duration = timestamps.parse_duration(get_settings(study).by or "0", spec.dated, "`target.by`")
    return duration if duration.size else None


def build_days_past_due(ledger: str) -> dict[str, Aggregate]:
    """Return the aggregate `past_due`: the days past due of each candidate's oldest open invoice."""
    rows = write_days_past_due(ledger, "c.as_of", "candidates")
    return {"past_due": Aggregate("CAST(MAX(days) AS INTEGER)", rows, default="0")}


def write_arrears_labels(ledger: str, horizon: Duration, days: int | str) -> str:
    """Return a label query in which y = 1 where an invoice becomes over `days` late within `horizon`."""
    late_start = write_late_start("m.due", days)
    timestamp = write_if(
        f"m.due IS NOT NULL AND (m.closed IS NULL OR m.closed >= {late_start})",
        f"GREATEST({late_start}, m.opened)",
    )
    return write_occurrence_labels(get_interval_table(ledger), horizon, timestamp)
