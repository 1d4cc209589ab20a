"""The study as a whole, and the settings that turn its sources into cases."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from semma.study.decisions import Action, Checks, ContactsSource, Limits, Share, check_ladder
from semma.study.sources import (
    DelayText,
    DurationText,
    EventsSource,
    HistorySource,
    LedgerSource,
    LookupSource,
    Settings,
    Source,
    TableSource,
    Texts,
)


def _given(settings: Settings, *keys: str) -> list[str]:
    return [key for key in keys if getattr(settings, key) is not None]


class DerivedTarget(Settings):
    """An outcome worked out from what followed the observation date."""

    next: str | None = None
    event: Texts | None = None
    when: str | None = None
    none: Texts | None = None
    rolls: str | None = None
    overdue: str | None = None
    late: str | None = None
    days_to_pay: str | None = None
    within: DurationText | None = None
    by: DelayText | None = None
    cleared_by: Texts | None = None
    after: Texts | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = ("next", "event", "when", "none", "rolls", "overdue", "late", "days_to_pay")
        if len(_given(self, *kinds)) != 1:
            raise ValueError(f"A derived target has exactly one of `{'`, `'.join(kinds)}`.")
        if self.within is None and not (self.next or self.late or self.days_to_pay):
            raise ValueError("This target needs `within`, the time allowed for the outcome, such as 60d.")
        if self.within is not None and self.next:
            raise ValueError("`next` looks one period ahead. Remove `within`.")
        if self.within is not None and self.late:
            raise ValueError("`late` looks as far as each invoice's due date. Use `by` to allow more time.")
        if self.by is not None and not (self.late or self.overdue):
            raise ValueError("`by` goes with `late` or `overdue`. Remove it.")
        if self.cleared_by and not self.event:
            raise ValueError("`cleared_by` goes with `event`. Remove it.")
        if self.after and not self.none:
            raise ValueError("`after` goes with `none`. Remove it.")
        return self


class Observe(Settings):
    """When customers are observed: on given dates, every period, or a time after their first record."""

    dates: Texts | None = None
    every: DurationText | None = None
    after: DelayText | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_dates(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"dates": value}

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if len(_given(self, "dates", "every", "after")) != 1:
            raise ValueError("`observe` has exactly one of `dates`, `every` and `after`.")
        return self


class Split(Settings):
    """Which cases are held back for the test."""

    test: float = Field(default=0.25, gt=0, lt=1)
    time: str | None = None
    group: str | None = None
    column: str | None = None
    gap: DelayText | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if len(_given(self, "time", "group", "column")) > 1:
            raise ValueError("`split` has at most one of `time`, `group` and `column`.")
        return self


class Sample(Settings):
    """How many rows to draw, and the share of events wanted among the training cases."""

    rows: int = Field(ge=1)
    event_share: float | None = Field(default=None, gt=0, lt=1)


class Rules(Settings):
    method: Literal["scorecard", "paper"] = "scorecard"
    max_rules: int = Field(default=40, ge=1)
    experiment: bool = False


class Study(Settings):
    """One study file, validated. docs/study.md describes each key."""

    name: str
    description: str | None = None
    run_date: str | None = None
    vars: dict[str, str] = {}

    table: TableSource | None = None
    history: HistorySource | None = None
    events: EventsSource | None = None
    ledgers: dict[str, LedgerSource] = {}
    lookups: dict[str, LookupSource] = {}

    target: str | DerivedTarget
    task: Literal["amount", "classes"] | None = None
    event_class: Texts | None = None
    observe: Observe | None = None
    look_back: DurationText | None = None
    derive: dict[str, str] = {}
    where: str | None = None
    ignore: list[str] = []
    sample: Sample | None = None
    split: Split = Split()
    folds: int = Field(default=5, ge=2, le=20)

    criterion: Literal["mse", "mae", "mape", "log_loss", "brier"] | None = None
    models: list[str] | dict[str, dict[str, Any]] | None = None
    effort: Literal["low", "normal", "high"] = "normal"
    predictions: list[str] = []
    incumbent: str | None = None
    champion: str = "mixer"
    monotone: dict[str, Literal["up", "down"]] = {}
    refit: bool | None = None
    reasons: dict[str, str] = {}
    rules: Rules = Rules()

    limits: Limits | None = None
    exposure: str | None = None
    actions: list[Action] = []
    control: Share = Field(default=0, ge=0, lt=1)
    holdout: Share | None = Field(default=None, ge=0, lt=1)
    contacts: ContactsSource | None = None
    keep: list[str] = []
    segments: list[str] = []

    checks: Checks = Checks()
    time_limit: str | None = None
    notebooks: str | None = None
    dask: str | None = None
    seed: int = Field(default=0, ge=0, lt=2**31)

    @property
    def sources(self) -> dict[str, Source]:
        """Each source of cases, by name."""
        named = {"table": self.table, "history": self.history, "events": self.events}
        return {**{name: source for name, source in named.items() if source}, **self.ledgers, **self.lookups}

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if not (self.table or self.history or self.events or self.ledgers):
            raise ValueError("A study needs at least one of `table`, `history`, `events` and `ledgers`.")
        names = ["table", "history", "events", "contacts", *map(str.casefold, [*self.ledgers, *self.lookups])]
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(
                f'Two sources are named "{name}". Give each ledger and lookup a name of its own.'
            )
        if self.actions and not self.exposure:
            raise ValueError("`actions` needs `exposure`: the column or expression for the money at stake.")
        check_ladder(self.actions)
        if not self.actions and (self.contacts or self.holdout):
            raise ValueError("`contacts` and `holdout` are about `actions`, and the study has none.")
        if self.limits and self.limits.of and not self.history:
            raise ValueError("`limits.of` names a history column, but the study has no `history`.")
        return self
