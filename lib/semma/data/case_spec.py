"""How cases and their features are built from the sources, whatever the target."""

from typing import Any, Literal, Self

from pydantic import BaseModel

from semma.data.features.feature_spec import FeatureSpec
from semma.durations import Duration
from semma.io.column_spec import Types


class FrozenModel(BaseModel, frozen=True, extra="forbid", defer_build=True):
    def copy_with(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class HistorySpec(FrozenModel, frozen=True):
    period: Duration
    window: int  # The periods in a case's look-back.
    amounts: list[str] = []
    statuses: list[str] = []  # The text columns.
    levels: dict[str, list[str]] = {}  # The values of each that are counted.
    repeats: dict[str, str] = {}  # How each amount's rows in one period are joined. Empty to refuse them.
    filled_on: str | None = None  # The date column from which a row's values count as known,
    known: list[str] = []  # but for these.
    month_labels: bool = False  # Rows are all dated on a month's first day, as 2024-06 is.
    waits_for_end: bool = False  # Such a row counts as known only from its period's last day.
    shared_calendar: bool = False  # With no observation date: whether histories all end together.
    limit_of: str | None = None


class EventsSpec(FrozenModel, frozen=True):
    counted: list[str] = []  # The kinds that have inputs of their own.
    known: list[str] = []  # Those that are common in training, or named by the study.
    ignored: list[str] = []


class LedgerSpec(FrozenModel, frozen=True):
    key: str | None = None
    amount: str | None = None  # A column, or an expression.
    due: str | None = None
    event: str | None = None
    filled_on: str | None = None  # The date column of payment, from which a row's values count as known,
    known: list[str] = []  # but for these.
    settled_by: dict[str, int] = {}  # The ledgers of its payments, each with the sign of a payment there.
    numbers: list[str] = []  # The columns that are summarised,
    steady: list[str] = []  # of which these hardly change for a customer;
    texts: dict[str, list[str]] = {}  # and those of text, with the values that are counted.
    own: list[str] = []  # Where its invoices are the cases: the columns that each has at its issue.

    @property
    def roles(self) -> list[str]:
        return list(filter(None, (self.key, self.amount, self.due, self.filled_on, self.event)))

    @property
    def is_paid_later(self) -> bool:
        return bool(self.filled_on or self.settled_by)

    def knows_at_issue(self, column: str) -> bool:
        return not self.is_paid_later or column in self.known


class LookupSpec(FrozenModel, frozen=True):
    key: str
    joins: str  # The column of the case that holds the key.
    columns: list[str]


class CaseSpec(FrozenModel, frozen=True):
    """The part of a `DatasetSpec` from which features and targets write their SQL."""

    types: dict[str, Types]  # For each source, how each column is typed and cleaned.
    dated: bool = True  # False where times are positions.
    id_name: str = "row"
    date_name: str | None = None  # The table's `as_of` column.
    attributes: list[str] = []  # The table's columns, except the id, the date and the target.
    history: HistorySpec | None = None
    events: EventsSpec | None = None
    ledgers: dict[str, LedgerSpec] = {}
    lookups: dict[str, LookupSpec] = {}
    invoices: str | None = None  # The ledger whose invoices are the cases, if they are.

    # "calendar": all customers on the same dates. "table": each row on its own date.
    # "after": some time after each customer's first record. "invoice": each invoice at its issue.
    # "never": there is no observation date.
    observed: Literal["calendar", "table", "after", "invoice", "never"] = "never"
    dates: list[str] = []  # As `observe.dates` gave them.
    after: Duration | None = None
    look_back: Duration | None = None
    where: str | None = None

    derive: dict[str, str] = {}
    ignored: list[str] = []  # Columns and features that no model sees.
    # The definitions that training used, by column name. They take precedence over the library's own.
    features: dict[str, FeatureSpec] = {}

    @property
    def timed(self) -> list[str]:
        """The sources with many rows for a customer."""
        return [name for name in ("history", "events", *self.ledgers) if name in self.types]

    @property
    def observes_at_period_end(self) -> bool:
        """Whether a history's row labelled June is observed when June ends, as it may cover all of June."""
        history = self.history
        return bool(history and (history.waits_for_end or (history.month_labels and len(self.timed) > 1)))

    @property
    def period(self) -> Duration | None:
        return self.history.period if self.history else None

    @property
    def limit_of(self) -> str | None:
        return self.history.limit_of if self.history else None

    @property
    def event_kinds(self) -> list[str]:
        return self.events.counted if self.events else []

    @property
    def known_events(self) -> list[str]:
        return self.events.known if self.events else []

    def kind(self, source: str, column: str) -> str:
        """Return "text", "date" or "number": what `column` of `source` holds."""
        kind = self.types[source][column]["type"]
        return kind if kind in ("text", "date") else "number"

    def get_feature(self, name: str) -> FeatureSpec | None:
        """Return the stored definition of `name`, or None for a source's own column or a derived one."""
        return None if name in self.derive else self.features.get(name)

    def describe(self, name: str) -> str:
        """Return the description of the feature `name`, such as "number of PAYMENT in 6 months"."""
        feature = self.get_feature(name)
        return feature.description if feature else name

    def describe_features(self, names: list[str]) -> dict[str, str]:
        """Return the description of each of `names`."""
        return {name: self.describe(name) for name in names}
