"""The frozen specification of a dataset: all that scoring needs to build what training built."""

from typing import Any, Literal, Self

from semma.data.case_spec import CaseSpec
from semma.data.targets.column_target import ColumnTarget
from semma.data.targets.target_registry import Target
from semma.durations import Duration
from semma.storage import State


class DatasetSpec(CaseSpec, frozen=True):
    """What a study said, and what training learned, about turning sources into labelled cases."""

    target: Target
    task: Literal["amount", "classes"] = "classes"
    criterion: str = "log_loss"
    horizon: Duration | None = None  # The target's or, if it has none, the median of the training invoices.
    # Quantiles of the training invoices: the days from the due date to payment, None where none came; and
    # for those paid in time, the fraction of the time allowed that they took.
    delays: list[float | None] = []
    time_taken: list[float] = []

    inputs: list[str] = []
    categories: dict[str, list[str]] = {}  # Each text feature's common values.
    extracts: dict[str, dict[str, Any]] = {}  # Each source's reference statistics, if the model has any.

    @property
    def outcome(self) -> str:
        """The target's description: "DEBT within 60 days", "next month's bill" or a column's name."""
        return self.target.describe()

    @property
    def outcome_phrase(self) -> str:
        """`outcome` for use in a sentence. For a column of classes, it names the class that is the event."""
        return self.target.describe_in_sentence()

    @property
    def event_label(self) -> str | None:
        """What y = 1 stands for, or None in regression."""
        return self.target.describe_event()

    @property
    def target_column(self) -> str | None:
        """The table's column, or the expression over its columns, that is the target."""
        return self.target.expression if isinstance(self.target, ColumnTarget) else None

    @property
    def baseline_column(self) -> str | None:
        """The history's column whose last value is the naive prediction."""
        return self.target.baseline_column

    @property
    def days_allowed(self) -> int:
        """The days after its due date for which an invoice is not yet late."""
        return self.target.days_allowed

    def to_state(self) -> State:
        return self.model_dump(mode="json")

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls.model_validate(state)
