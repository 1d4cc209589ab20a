"""`target: {next: COLUMN}`: an amount in the history's next period."""

from typing import Literal, Self

from semma.data.case_spec import CaseSpec
from semma.data.features.history_features import write_period_aggregate
from semma.data.sources.periods import find_amount_column
from semma.data.sources.tables import Sources
from semma.data.sql.clauses import make_alias, write_if, write_rounding
from semma.data.targets.base_target import TimedTarget, get_settings
from semma.data.targets.period_labels import write_horizon_rows, write_period_labels
from semma.durations import Duration
from semma.study.schema import Study


class NextTarget(TimedTarget, frozen=True):
    TASK = "amount"
    REQUIRED_SOURCES = ("history",)

    kind: Literal["next"] = "next"
    horizon: Duration
    column: str

    @classmethod
    def plan(cls, study: Study, spec: CaseSpec, sources: Sources) -> Self:
        assert spec.period
        column = find_amount_column(get_settings(study).next or "", spec, sources)
        return cls(source="history", horizon=spec.period, column=column)

    @property
    def baseline_column(self) -> str:
        return self.column

    def describe(self) -> str:
        return f"next {self.horizon.word}'s {self.column}"

    def write_label_query(self, spec: CaseSpec) -> str:
        """The query also has `previous`, the absolute amount of the case's own period."""
        history = spec.history
        assert history
        rows = write_horizon_rows(spec, self.horizon, f"h.{make_alias(self.column)}", include_current=True)
        if history.repeats.get(self.column) == "last":
            rows = f"SELECT p.*, MAX(moment) OVER (PARTITION BY case_no) AS period_last FROM ({rows}) p"
        amount = write_period_aggregate(history, self.column, "value", "moment >= final_from")
        y = write_rounding(amount, "SUM(ABS(value))") if history.repeats else amount
        return write_period_labels(
            spec, self.horizon, rows, y=y, previous=f"MAX({write_if('NOT later', 'ABS(value)')})"
        )
