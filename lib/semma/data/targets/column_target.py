"""`target: COLUMN`: a column of the table, or an expression over its columns."""

import re
from typing import Any, Literal, Self

from semma.data.case_spec import CaseSpec
from semma.data.sources.tables import Sources
from semma.data.sql.clauses import (
    make_alias,
    write_if,
)
from semma.data.sql.expressions import (
    list_names,
    make_column_term,
    require_column,
    translate,
)
from semma.data.targets.base_target import BaseTarget
from semma.errors import InputError
from semma.io.names import find_column, matching_column
from semma.study.schema import Study


class ColumnTarget(BaseTarget, frozen=True):
    """`event_classes` are the normalised values that are the event, and `event_label` their spelling.

    Labelling sets both, as the values decide between classification and regression.
    """

    REQUIRED_SOURCES = ("table",)
    INCIDENTAL_FIELDS = frozenset({"event_label"})

    kind: Literal["column"] = "column"
    expression: str
    event_classes: list[str] = []
    event_label: str | None = None

    @classmethod
    def check_study(cls, study: Study) -> None:
        if study.table is None:
            raise InputError(
                f'The target "{study.target}" is a column, but the study has no `table`. To derive a target, '
                f"write {{next: {study.target}}} for a history or {{event: {study.target}, within: 60d}} for "
                "events."
            )

    @classmethod
    def plan(cls, study: Study, spec: CaseSpec, sources: Sources) -> Self:
        table, expression = sources.tables["table"], str(study.target)
        if matching_column(expression, table.values) or not re.search(r"[-+*/<>=(]| in ", expression):
            expression = find_column(expression, table.values, table.title)
        return cls(expression=expression)

    def describe(self) -> str:
        return self.expression

    def describe_in_sentence(self) -> str:
        return f"“{self.expression} = {self.event_label}”" if self.event_classes else self.expression

    def describe_event(self) -> str | None:
        return self.event_label

    def get_definition(self) -> dict[str, Any]:
        return super().get_definition() | {"event_classes": sorted(self.event_classes)}

    def list_table_columns(self, spec: CaseSpec) -> list[str]:
        columns = list(spec.types["table"])
        names = list_names(self.expression, columns, "`target`")
        return [column for name in names if (column := matching_column(name, columns))]

    def write_value(self, spec: CaseSpec) -> str:
        """Return SQL for the target of the table's row `t`. It is NULL where all its columns are."""
        columns = {name: f"t.{make_alias(name)}" for name in spec.types["table"]}
        if self.expression in columns:
            return columns[self.expression]
        terms = {name: make_column_term(sql, spec.kind("table", name)) for name, sql in columns.items()}
        term = translate(self.expression, terms, "`target`")
        operands = [
            columns[require_column(name, columns, "`target`")] for name in list_names(self.expression)
        ]
        value = f"CAST({term.sql} AS INTEGER)" if term.kind == "condition" else term.sql
        return write_if(" OR ".join(f"{sql} IS NOT NULL" for sql in operands), value)
