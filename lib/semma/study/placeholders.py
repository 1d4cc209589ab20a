"""`{run_date:%Y%m}`, `{NAME}` and `${NAME}` in settings, through which one study serves every period."""

import os
import re
from datetime import date
from functools import partial

from semma.durations import Duration, add_duration
from semma.errors import InputError, did_you_mean
from semma.study.document import Document, Key, dotted, map_text

_PLACEHOLDER = re.compile(
    r"\{(?P<escaped>\$?\{[^{}]*\})\}"
    r"|\$\{(?P<variable>\w+)\}"
    r"|\{(?P<name>[^\W\d]\w*)"
    r"(?: ?(?P<sign>[+-]) ?(?P<shift>\d{1,3} ?[A-Za-z]+))?(?::(?P<format>[^{}]+))?\}"
)


def fill_placeholders(document: Document) -> Document:
    """Return a copy of `document` with its placeholders filled. `vars` may use earlier values."""
    values: dict[str, str] = {}

    def fill(text: str, key: Key) -> str:
        # Values reach SQL only as bound parameters, so that they stay text.
        if "query" in key[1:2]:
            return text
        return _PLACEHOLDER.sub(lambda match: _resolve_placeholder(match, values, dotted(key)), text)

    values["run_date"] = date.today().isoformat()
    if isinstance(run_date := document.get("run_date"), str):
        values["run_date"] = _parse_date(fill(run_date, ("run_date",)), "run_date").isoformat()
    variables = document.get("vars")
    for name, text in variables.items() if isinstance(variables, dict) else ():
        if name == "run_date":
            raise InputError("`run_date` is a key of its own. Move it out of `vars`.")
        if isinstance(text, str):
            values[name] = fill(text, ("vars", name))
    filled = map_text(document, fill)
    return filled | ({"run_date": values["run_date"]} if isinstance(run_date, str) else {})


def escape_placeholders(document: Document) -> Document:
    """Return a copy of `document` that `fill_placeholders` turns back into `document`."""

    def escape(text: str, key: Key) -> str:
        return text if "query" in key[1:2] else re.sub(r"\$?\{[^{}]*\}", r"{\g<0>}", text)

    return map_text(document, escape)


def _resolve_placeholder(match: re.Match[str], values: dict[str, str], key: str) -> str:
    if match["escaped"]:
        return match["escaped"]
    if variable := match["variable"]:
        if variable not in os.environ:
            raise InputError(f"`{key}` needs the environment variable {variable}, which is not set.")
        return os.environ[variable]
    name = match["name"]
    if name not in values:
        raise InputError(
            f"`{key}` holds {match[0]}, but `vars` has no `{name}`.{did_you_mean(name, values)} "
            "Double the braces to keep them as text."
        )
    if not (match["shift"] or match["format"]):
        return values[name]
    day = _parse_date(values[name], name)
    if match["shift"]:
        shift = Duration.parse(match["shift"]).times(int(match["sign"] + "1"))
        if shift.unit in ("hour", "step"):
            raise InputError(f"A date moves by days, weeks, months or years, and not by {shift.unit}s.")
        day = add_duration(day, shift)
    # Windows has no %-m for a number without its leading zero.
    date_format = re.sub(r"%%|%[-#]([a-zA-Z])", partial(_format_unpadded, day), match["format"] or "%Y-%m-%d")
    return day.strftime(date_format)


def _format_unpadded(day: date, match: re.Match[str]) -> str:
    return day.strftime(f"%{match[1]}").lstrip("0") or "0" if match[1] else match[0]


def _parse_date(text: str, name: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise InputError(f'`{name}` is "{text}", which is not a date. Write it like 2026-03-31.') from None
