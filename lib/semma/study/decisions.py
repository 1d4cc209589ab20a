"""The settings that turn predictions into decisions."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError, field_validator

from semma.errors import did_you_mean
from semma.study.sources import DelayText, Settings, Source, Texts

NO_ACTION = "none"
# The columns that the ladder adds for an action's `when`.
LAST_ACTION = "last_action"
DAYS_SINCE_ACTION = "days_since_action"
BEFORE_ANY_ACTION = {LAST_ACTION: NO_ACTION, DAYS_SINCE_ACTION: float("nan")}


def _percent(value: object) -> object:
    if isinstance(value, str) and value.rstrip().endswith("%"):
        try:
            return float(value.rstrip()[:-1]) / 100
        except ValueError:
            raise ValueError(f'"{value}" is not a share. Write it like 0.05 or 5%.') from None
    return value


Share = Annotated[float, BeforeValidator(_percent)]
Fraction = Annotated[Share, Field(ge=0, le=1)]


class Limits(Settings):
    """A personal limit on the amount target, or on the history column `of`."""

    alert_rate: Share = Field(default=0.05, gt=0, lt=0.5)
    of: str | None = None


class Action(Settings):
    """A step of the dunning ladder. `recovery` is the assumed extra share of a bad debt that it brings in.

    Where that depends on the risk, `recovery` maps the risk at which each band starts to its share.
    """

    name: str = Field(min_length=1)
    cost: float = Field(ge=0, allow_inf_nan=False)
    recovery: Fraction | dict[Fraction, Fraction]
    capacity: int | None = Field(default=None, ge=0)
    when: str | None = None
    after: Texts | None = None
    rest: DelayText | None = None

    @property
    def recoveries(self) -> dict[float, float]:
        return self.recovery if isinstance(self.recovery, dict) else {0.0: self.recovery}

    @field_validator("recovery", mode="wrap")
    @classmethod
    def _is_a_share_or_bands(cls, value: object, validate: Callable[[object], Any]) -> Any:
        try:
            recovery = validate(value)
            if not isinstance(recovery, dict) or 0 in recovery:
                return recovery
        except ValidationError:
            pass
        raise ValueError(
            f"`recovery` is {value}. Write a share from 0% to 100%, or one for each band of risk, starting "
            "at 0%: {0%: 10%, 15%: 30%}."
        )

    @field_validator("name")
    @classmethod
    def _name_is_free(cls, name: str) -> str:
        if name.strip().casefold() == NO_ACTION:
            raise ValueError(f'In the list, "{NO_ACTION}" means that nothing is done. Choose another name.')
        return name


def check_ladder(actions: list[Action]) -> None:
    """Each action must be within reach of a customer who has had none."""
    names, reached = [action.name for action in actions], set[str]()
    if len(set(names)) < len(names):
        raise ValueError("Two `actions` have the same name. Give each its own.")
    for action in actions:
        for name in set(action.after or ()) - set(names):
            raise ValueError(
                f'"{action.name}" comes `after` "{name}", which is no action.{did_you_mean(name, names)}'
            )
    for _ in actions:
        reached |= {action.name for action in actions if not action.after or reached & set(action.after)}
    for name in sorted(set(names) - reached):
        raise ValueError(f'"{name}" can never be taken, as its `after` leads in a circle.')


class ContactsSource(Source):
    """One row for each action that was really taken."""

    id: str
    time: str
    action: str

    @property
    def event(self) -> str:
        """The reader takes the action for an event's name, and so as text."""
        return self.action


class Checks(Settings):
    """What blocks a run from scoring. `trust` names inputs and events that only look like leaks."""

    min_skill: Share | None = Field(default=None, le=1)
    max_drift: float | None = Field(default=None, gt=0)
    min_rows: int | None = Field(default=None, ge=1)
    no_leaks: bool = True
    trust: list[str] = []
