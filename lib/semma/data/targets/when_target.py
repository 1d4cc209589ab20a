"""`target: {when: CONDITION, within: …}`: a row of the history meets a condition within the horizon."""

from typing import Literal, Self

from semma.data.case_spec import CaseSpec
from semma.data.features.history_features import build_row_terms
from semma.data.sources.tables import Sources
from semma.data.sql.expressions import list_names, translate_condition
from semma.data.targets.base_target import Exclusion, TimedTarget, get_settings, parse_horizon
from semma.data.targets.event_labels import build_last_timestamp
from semma.data.targets.period_labels import (
    HISTORY,
    list_horizon_notices,
    write_condition_labels,
    write_horizon_rows,
)
from semma.durations import Duration
from semma.errors import InputError
from semma.io.names import matching_column
from semma.study.schema import Study


class WhenTarget(TimedTarget, frozen=True):
    """A customer whose latest row meets `condition` is not a case."""

    REQUIRED_SOURCES = ("history",)

    kind: Literal["when"] = "when"
    horizon: Duration
    condition: str

    @classmethod
    def plan(cls, study: Study, spec: CaseSpec, sources: Sources) -> Self:
        history, columns, condition = spec.history, sources.tables["history"].values, get_settings(study).when
        assert history and condition
        late_columns = [name for name in columns if history.filled_on and name not in history.known]
        for name in list_names(condition, columns, "`target.when`"):
            if matching_column(name, late_columns):
                raise InputError(
                    f'`target.when` uses "{name}", which is not known until "{history.filled_on}", so an '
                    "unpaid row would count as good. Read the file under `ledgers`, and use a target such as "
                    "{late: NAME}."
                )
        return cls(source="history", horizon=parse_horizon(study, spec), condition=condition)

    def describe_event(self) -> str:
        return self.condition

    def list_notices(self, spec: CaseSpec) -> list[str]:
        return list_horizon_notices(spec, self.horizon)

    def build_exclusion(self, spec: CaseSpec) -> Exclusion:
        last_match = build_last_timestamp(self.write_event_rows(spec))
        return Exclusion({"marked_last": last_match}, "COALESCE(marked_last = history_last, FALSE)")

    def write_event_rows(self, spec: CaseSpec) -> str:
        return f"SELECT customer, moment FROM {HISTORY} h WHERE {self._write_condition(spec)}"

    def write_label_query(self, spec: CaseSpec) -> str:
        rows = write_horizon_rows(spec, self.horizon, self._write_condition(spec), include_current=False)
        return write_condition_labels(spec, self.horizon, rows)

    def _write_condition(self, spec: CaseSpec) -> str:
        return translate_condition(self.condition, build_row_terms(spec), "`target.when`")
