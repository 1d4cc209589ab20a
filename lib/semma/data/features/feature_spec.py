"""The definition of one feature."""

from dataclasses import dataclass
from typing import Literal

from semma.durations import Duration


@dataclass(frozen=True)
class FeatureSpec:
    """A column with one value for each case. A stored model holds these, so the fields are stored keys.

    Attributes
    ----------
    name
        The name in frames, settings and reason codes.
    sql
        An aggregate over `rows` or, with no `rows`, an expression over the case's joined rows.
    rows
        A query with a `case_no` column. In it, `{name}` stands for a row set of `query.write_row_sets`.
    default
        The SQL value for a case that has no rows.
    kind
        "number", "text" or "date".
    source, column
        What it is computed from. `column` is a kind of event for the events, and empty for a whole source.
    statistic
        Such as "last", "mean", "count" or "recency". Empty for a source's column as it is.
    window
        How far back it aggregates, or None if there is no bound.
    unit
        For a length of time, its unit in the singular.
    description
        The feature for a reader: "number of PAYMENT in 6 months".
    subject
        For a recency, what happened that long ago: "last PAYMENT".
    absence
        What a count of 0 or a missing recency means: "no PAYMENT in 6 months".
    role
        "feature"; or "baseline", "latest" or "earlier", for the attribute of `Dataset` that it goes to.
    requires
        What the database must support, beyond standard aggregates.
    """

    name: str
    sql: str
    rows: str = ""
    default: str = ""
    kind: str = "number"
    source: str = ""
    column: str = ""
    statistic: str = ""
    window: Duration | None = None
    unit: str = ""
    description: str = ""
    subject: str = ""
    absence: str = ""
    role: Literal["feature", "baseline", "latest", "earlier"] = "feature"
    requires: Literal["", "ordered_sums", "row_order"] = ""

    @property
    def origin(self) -> tuple[str, str]:
        return self.source, self.column

    @property
    def key(self) -> str:
        """A name that is unique across roles."""
        return self.name if self.role == "feature" else f"({self.role} {self.name})"
