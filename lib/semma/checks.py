"""The result of one check on a run or a list."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

from semma.storage import State


class Severity(StrEnum):
    """What a failure does. A blocking one keeps a run from scoring, and gives exit status 3."""

    WARNING = "warning"
    BLOCKING = "blocking"

    @classmethod
    def from_flag(cls, is_blocking: bool) -> Severity:
        return cls.BLOCKING if is_blocking else cls.WARNING


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check.

    Parameters
    ----------
    code : str
        The check's name in `summary.json`.
    passed : bool
        Whether it passed.
    finding : str
        What was found, as sentences.
    remedy : str
        What to do about a failure, as sentences.
    severity : {"warning", "blocking"}
        Whether a failure keeps the run from scoring.
    values : dict
        The figures or names behind `finding`. They must be aggregates, as they go into `summary.json`.

    Examples
    --------
    >>> check = CheckResult("regions", False, "North has no cases.", "Export it again.", "blocking")
    >>> check.blocks, check.message
    (True, 'North has no cases. Export it again.')
    """

    code: str
    passed: bool
    finding: str
    remedy: str = ""
    severity: Severity | str = Severity.WARNING
    values: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "passed", bool(self.passed))
        object.__setattr__(self, "severity", Severity(self.severity))

    @property
    def message(self) -> str:
        return f"{self.finding} {self.remedy}".strip()

    @property
    def blocks(self) -> bool:
        return not self.passed and self.severity is Severity.BLOCKING

    def to_state(self) -> State:
        """Return the form that `summary.json` and a list's `attrs["checks"]` have."""
        return {
            "code": self.code,
            "passed": self.passed,
            "blocking": self.severity is Severity.BLOCKING,
            "message": self.message,
            "values": dict(self.values),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        severity = Severity.from_flag(state["blocking"])
        return cls(state["code"], state["passed"], state["message"], "", severity, state.get("values", {}))


def load_checks(states: Iterable[State]) -> list[CheckResult]:
    return [CheckResult.from_state(state) for state in states]


def list_failures(checks: Iterable[CheckResult]) -> list[CheckResult]:
    """Return the failed checks, the blocking ones first."""
    return sorted((check for check in checks if not check.passed), key=lambda check: not check.blocks)


def is_blocked(checks: Iterable[CheckResult]) -> bool:
    return any(check.blocks for check in checks)
