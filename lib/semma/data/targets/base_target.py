"""What every kind of target provides."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple, Self

from semma.data.case_spec import CaseSpec, FrozenModel
from semma.data.sources.tables import Sources
from semma.data.sql import timestamps
from semma.data.sql.clauses import Aggregate
from semma.durations import Duration
from semma.errors import InputError
from semma.study.schema import DerivedTarget, Study


class Exclusion(NamedTuple):
    """The `condition`, over `aggregates` of the candidates, under which there is nothing to predict."""

    aggregates: dict[str, Aggregate]
    condition: str


class BaseTarget(FrozenModel, frozen=True):
    """A target, with its names resolved against the sources. Its fields are stored with the model.

    A subclass sets `kind`, which for a derived target is its key under `target` in a study.
    """

    TASK: ClassVar[Literal["amount", "classes"]] = "classes"
    # The study needs one of these sources. Messages name the first.
    REQUIRED_SOURCES: ClassVar[tuple[str, ...]]
    # Fields that may differ between two runs that predict the same thing.
    INCIDENTAL_FIELDS: ClassVar[frozenset[str]] = frozenset()

    kind: str
    horizon: Duration | None = None

    @classmethod
    @abstractmethod
    def check_study(cls, study: Study) -> None:
        """Raise InputError for settings of `study` that do not fit this kind, before any data is read."""

    @classmethod
    def get_invoice_ledger_name(cls, study: Study) -> str | None:
        """Return the ledger whose invoices are the cases, as `study` spells it. None for other cases."""
        return None

    @classmethod
    @abstractmethod
    def plan(cls, study: Study, spec: CaseSpec, sources: Sources) -> Self:
        """Return the target of `study`. Raise InputError if `sources` cannot give it."""

    @abstractmethod
    def describe(self) -> str:
        """Return the target for a reader, such as "DEBT within 60 days"."""

    def describe_in_sentence(self) -> str:
        return self.describe()

    def describe_event(self) -> str | None:
        """Return what y = 1 stands for, or None in regression."""
        return None

    def describe_exclusion(self) -> str:
        """Return the cases that `build_exclusion` matches, as a noun phrase."""
        return "cases already in the bad state"

    def build_exclusion(self, spec: CaseSpec) -> Exclusion:
        """Return the condition that a candidate's outcome has already occurred, or cannot occur."""
        return Exclusion({}, "FALSE")

    def write_event_rows(self, spec: CaseSpec) -> str | None:
        """Return a query for the customer and moment of each row that makes y = 1, if rows do."""
        return None

    def list_table_columns(self, spec: CaseSpec) -> list[str]:
        """Return the table's columns that the target is computed from. They are never features."""
        return []

    def list_notices(self, spec: CaseSpec) -> list[str]:
        """Return sentences for the report on how the settings were interpreted."""
        return []

    def get_definition(self) -> dict[str, Any]:
        """Return the fields that are equal in two runs if they predict the same thing."""
        return self.model_dump(exclude=set(self.INCIDENTAL_FIELDS))

    @property
    def baseline_column(self) -> str | None:
        return None

    @property
    def days_allowed(self) -> int:
        return 0


class TimedTarget(BaseTarget, frozen=True):
    """A target that is derived from the rows of `source` after each observation date."""

    source: str

    @classmethod
    def check_study(cls, study: Study) -> None:
        if not any(getattr(study, name) for name in cls.REQUIRED_SOURCES):
            name = cls.REQUIRED_SOURCES[0]
            raise InputError(f"This target is derived from the {name}, but the study has no `{name}`.")
        if study.observe and cls.get_invoice_ledger_name(study):
            raise InputError("Each invoice is observed at its issue. Remove `observe`.")
        if study.event_class is not None:
            raise InputError("`event_class` is for a target that is a column. Remove it, or change `target`.")

    @abstractmethod
    def write_label_query(self, spec: CaseSpec) -> str:
        """Return a query with a row for each row of `cases`.

        Its columns are `case_no`; `y`, which is NULL where `source` has no value; `horizon_end`, which must
        not depend on the outcome; and for an event, the time at which it `happened`.
        """

    def describe(self) -> str:
        event = self.describe_event() or ""
        return f"{event} within {self.horizon}" if self.horizon else event

    def list_outcome_sources(self, spec: CaseSpec) -> list[str]:
        """Return the sources that must cover a case's horizon. For invoices, those are their payments."""
        ledger = spec.ledgers.get(self.source)
        return list(ledger.settled_by) if ledger and ledger.settled_by else [self.source]


def get_settings(study: Study) -> DerivedTarget:
    """Return the `target` block of a `study` whose target is derived."""
    assert isinstance(study.target, DerivedTarget)
    return study.target


def parse_horizon(study: Study, spec: CaseSpec, default: str = "") -> Duration:
    """Return `target.within` of `study`, or else `default`."""
    return timestamps.parse_duration(get_settings(study).within or default, spec.dated, "`target.within`")
