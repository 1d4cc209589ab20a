"""Where a study's data is and how to read it (docs/data.md), and the types that all settings share."""

import glob
import os
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from semma.durations import Duration


def _some_time(text: str) -> str:
    if not Duration.parse(text).size:
        raise ValueError(f'"{text}" is no time at all. Write a length such as 60d.')
    return text


def _any_time(text: str) -> str:
    Duration.parse(text)
    return text


def _as_texts(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value])]


DurationText = Annotated[str, BeforeValidator(str), AfterValidator(_some_time)]
DelayText = Annotated[str, BeforeValidator(str), AfterValidator(_any_time)]
Texts = Annotated[list[str], BeforeValidator(_as_texts), Field(min_length=1)]


class Settings(BaseModel):
    """A block of the study file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    def given(self) -> dict[str, Any]:
        """The settings that have a value."""
        return {name: value for name in vars(self) if (value := getattr(self, name)) is not None}


Columns = Literal["all"] | list[str]
Joining = Literal["sum", "last", "mean"]


class Source(Settings, coerce_numbers_to_str=True):
    """A file, folder or glob (`path`), or a SQL `query`."""

    path: str | None = None
    id: str | None = None

    query: str | None = None
    params: dict[str, str | int | float] = {}
    url_env: str = "SEMMA_DATABASE_URL"

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    catalog: str | None = None
    header: int | None = Field(default=None, ge=1)
    names: list[str] = []
    footer: int | None = Field(default=None, ge=0, le=100)

    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    missing: list[str] = []
    types: dict[
        str, Literal["number", "text", "date", "sas_date", "sas_datetime", "excel_date", "unix_time"]
    ] = {}

    def files(self) -> list[Path]:
        """Every file that `path` names, holds or matches."""
        path = self.path or ""
        named = [Path(path)] if os.path.exists(path) else map(Path, glob.glob(path, recursive=True))
        return [file for each in named for file in (each, *each.rglob("*")) if file.is_file()]

    def covers(self, file: Path) -> bool:
        """Whether `file` is part of this source, or would be if it were written."""
        if file.exists() and any(file.samefile(own) for own in self.files()):
            return True
        pattern = Path(os.path.realpath(self.path)).parts if self.path else ()
        return any(
            place.parts == pattern
            or (
                (len(place.parts) == len(pattern) or "**" in pattern)
                and fnmatch(str(place), os.path.join(*pattern).replace(f"**{os.sep}", "*"))
            )
            for place in (file.resolve(), *file.resolve().parents)
        )

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", "\\t"):
            return "\t"
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise ValueError('`separator` is one character, such as ";", or the word tab.')
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f'"{encoding}" is no `encoding`. Try cp1252, cp1250 or utf-16.') from None
        return encoding

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.path) == bool(self.query):
            raise ValueError("A source needs either a `path` or a `query`, and not both.")
        # The value is not quoted back: it may be a URL with its password.
        if not self.url_env.isidentifier() or "://" in (self.path or ""):
            raise ValueError(
                "A study holds no URL. For a database, put the URL in an environment variable, "
                "give that variable's name as `url_env`, and write a `query`."
            )
        return self


class TableSource(Source):
    """One row per case, or per dated version of a customer."""

    as_of: str | None = None
    fixed: Columns = []


class HistorySource(Source):
    """Amounts per customer and period."""

    id: str
    time: str
    period: DurationText | None = None
    repeats: Literal["refuse"] | Joining | dict[str, Joining] = "refuse"
    known: Columns | None = None


class EventsSource(Source):
    """One row per thing that happened."""

    id: str
    time: str
    event: str


class LedgerSource(Source):
    """Any number of rows for a customer, at any times: invoices, payments or transactions."""

    id: str
    time: str
    key: str | None = None
    amount: str | None = None
    due: str | None = None
    paid: str | None = None
    settles: str | None = None
    event: str | None = None
    known: Columns | None = None

    @model_validator(mode="after")
    def _roles_fit_together(self) -> Self:
        if self.paid and not self.due:
            raise ValueError("`paid` needs `due`. If there is no due date, name the `time` column there.")
        if self.settles and (self.due or not self.amount):
            raise ValueError(
                "A ledger that `settles` another holds payments. It has an `amount` and no `due`."
            )
        return self


class LookupSource(Source):
    """A further table, with one row for each value of a key that a case already has."""

    key: str
    joins: str | None = None
    fixed: Columns = []

    @model_validator(mode="after")
    def _has_no_id(self) -> Self:
        if self.id:
            raise ValueError("A lookup has no `id`. To join it by customer, name that column as its `key`.")
        return self
