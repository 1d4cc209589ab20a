"""A first study file for the user's data. What cannot be told from the data is left blank."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from semma.errors import InputError
from semma.io.read import read_source, source_of
from semma.quality.leakage import find_leaks
from semma.scaffold.roles import AMOUNT, ID, STATUS, TIME, File, assign_roles, filter_by_name
from semma.study.placeholders import escape_placeholders

_ROLES = {
    "table": "one row per case",
    "history": "one row per customer and period",
    "events": "one row per thing that happened",
    "ledgers": "any number of rows per customer",
    "lookups": "one row per key",
}
_REMARKS = {
    "as_of": "CONFIRM: the date on which the row was known",
    "paid": "the date of payment. Or add the file of payments, as a ledger that `settles` this one",
    "due": "the due date. If there is none, repeat the `time` column",
}
_SENSITIVE = (
    r"sex|gender|marital|marriage|married|personal status|race|ethnic\w*|religio\w+|nationality|citizenship"
    r"|foreign|disab\w+|pregnan\w+|sexual"
)
_PERSONAL = r"name|surname|e ?mail|phone|telephone|mobile|address|iban|ssn|pesel|passport"
_FIXED = (
    r"birth\w*|born|dob|opened|opening|joined|since|sign ?up|activat\w+|acqui\w+|origina\w+|initial"
    r"|application|channel|country|region|district"
)
_BAD = r"debt|default|collect|unpaid|cancel|late|overdue|arrear|delinq"
_TARGET_CASE_COUNT = 200_000


def propose_study(paths: Sequence[Path], directory: Path, settings: Iterable[str] = ()) -> str:
    """Commented YAML for a study in `directory`. `settings` such as "encoding=cp1252" apply to every file."""
    try:
        files = [
            _read_file(Path(path), dict(each.partition("=")[::2] for each in settings)) for path in paths
        ]
    except InputError as error:
        raise InputError(f"{error} To change how the files are read, add --set KEY=VALUE.") from None
    assign_roles(files)
    target, about_target = _propose_target(files)
    is_dated = target is None or any("as_of" in file.keys for file in files)

    name = os.path.commonpath(["/".join(file.words) for file in files]) or "-".join(files[0].words)
    name = re.sub(r"[\W_]+", "-", name)
    lines = [
        "# Written by `semma init`. Check each CONFIRM, and complete any FILL IN.",
        _format_line("name", name or "study"),
    ]
    for role, meaning in _ROLES.items():
        chosen = [file for file in files if file.role == role]
        lines += ["", f"{role}:  # {meaning}"] * bool(chosen)
        for file in chosen:
            block = _format_source(file, directory, files)
            if role in ("table", "lookups") and "as_of" not in file.keys and is_dated and len(files) > 1:
                block += _format_fixed_columns(file)
            if role in ("ledgers", "lookups"):
                block = [f"{file.name}:", *(f"  {line}" for line in block)]
            lines += [f"  {line}" for line in block]
    for file in (file for file in files if not file.role):
        lines += [
            "",
            _format_comment(f"Left out: {file.path.name}. No way was found to join it to the others."),
        ]
    return "\n".join([*lines, "", *about_target, "", *_format_ignored_columns(files, target)]) + "\n"


def _read_file(path: Path, settings: dict[str, Any]) -> File:
    """Digits such as 20240131, or else 240131, are dates in a column that is named as one."""
    names = (
        {"names": [name.strip() for name in settings["names"].strip("[]").split(",")]}
        if "names" in settings
        else {}
    )
    file = File(path, read_source(source_of(path, **settings | names)), settings | names)
    digits = [
        name
        for name in filter_by_name(file.list_free_columns("number"), TIME)
        if file.frame[name].min() > 10_000
    ]
    for order in [{}, {"date_order": "ymd"}] if digits else ():
        try:
            reading = read_source(source_of(path, **order | file.settings), dates=digits)
        except InputError:
            continue
        if any(reading.types[name]["type"] == "date" for name in digits):
            return File(path, reading, order | file.settings)
    return file


def _format_source(file: File, directory: Path, files: list[File]) -> list[str]:
    lines = [_format_line("path", _make_relative(file.path, directory), f"{len(file.frame):,} rows")]
    lines += [_format_line(key, value) for key, value in file.settings.items()]
    if file.role != "lookups":
        none = "# id: COLUMN  # the customer; none was found"
        lines.append(_format_line("id", file.id, f"{file.distinct[file.id]:,} distinct") if file.id else none)
    lines += [
        _format_line(key, value, _REMARKS.get(key, "") * (not value or key == "as_of"))
        for key, value in file.keys.items()
    ]
    if (
        file.role == "table"
        and "as_of" not in file.keys
        and file.find_target(by_status=True)
        and len(files) > 1
    ):
        lines.append("# as_of: COLUMN  # without this date, every event and bill counts as known in advance")
    if file.keys.get("due") and (others := file.list_free_columns("number", "text", "date")):
        lines.append(
            _format_comment(f"known: []  # those of {_format_examples(others)} that are set at issue")
        )
    return lines


def _format_fixed_columns(file: File) -> list[str]:
    columns = file.list_free_columns("number", "text", "date")
    columns = [name for name in columns if not filter_by_name([name], f"{_SENSITIVE}|{_PERSONAL}")]
    fixed = filter_by_name(columns, _FIXED)
    others = [name for name in columns if name not in fixed]
    lines = [
        _format_line(
            "fixed", fixed, "CONFIRM: the file has no date, so only columns that never change are inputs"
        )
    ]
    return lines + [
        _format_comment(f"Add any of these that never change: {_format_examples(others)}")
    ] * bool(others)


def _propose_target(files: list[File]) -> tuple[str | None, list[str]]:
    """The target if it is a column, and the lines that propose it."""
    first = {file.role: file for file in reversed(files)}
    table = first.get("table")
    if table and (
        target := table.find_target()
        or (table.find_target(by_status=True) if "as_of" in table.keys else None)
    ):
        return target, _propose_column_target(table, target)
    for file in (file for file in files if file.keys.get("due") and "key" in file.keys):
        return None, [
            f"target: {{late: {file.name}}}  # CONFIRM: whether each invoice is paid after its due date",
            f"# target: {{overdue: {file.name}, by: 30d, within: 90d}}  # or whether a customer falls behind",
        ]
    if "history" in first:
        return None, _propose_history_target(first["history"])
    if "events" in first:
        return None, _propose_event_target(first["events"])
    if ledger := first.get("ledgers"):
        if ledger.keys.get("due"):
            return None, [
                f"target: {{overdue: {ledger.name}, by: 30d, within: 90d}}  # CONFIRM: falls behind"
            ]
        return None, [
            f"target: {{none: {ledger.name}, within: 60d}}  # CONFIRM: no further row by then",
            "observe: {every: month}",
        ]
    assert table
    columns = [
        name for name in table.list_free_columns("number", "text") if not filter_by_name([name], _SENSITIVE)
    ]
    usable = [
        name
        for name in columns
        if table.count_classes(name) == 2
        or (name in table.list_free_columns("number") and table.count_classes(name) > 2)
    ]
    if not usable:
        raise InputError("No column could be a target. Add one that holds an amount or two classes.")
    is_last_flag = usable[-1] == table.frame.columns[-1] and set(table.frame[usable[-1]].dropna()) == {0, 1}
    if target := table.find_target(by_status=True) or (
        usable[-1] if len(usable) == 1 or is_last_flag else None
    ):
        return target, _propose_column_target(table, target)
    return None, [
        _format_line("target", None, f"the column to predict, such as {_format_examples(usable[::-1])}")
    ]


def _propose_column_target(table: File, target: str) -> list[str]:
    counts = table.frame[target].value_counts()
    values = [f"{value:g}" if is_numeric_dtype(counts.index) else value for value in counts.index]
    is_amount = table.count_classes(target) > 2 and is_numeric_dtype(counts.index)
    lines = [_format_line("target", target, "CONFIRM: " + ("an amount" if is_amount else "classes"))]
    if table.count_classes(target) > 2 and not is_amount:
        lines.append(
            _format_line(
                "event_class", None, f"a list of the bad ones among {_format_examples(sorted(values))}"
            )
        )
    elif len(counts) == 2 and set(counts.index) != {0, 1}:
        lines.append("# " + _format_line("event_class", values[-1], "the class to predict"))
    if (dates := table.list_free_columns("date")) and "as_of" not in table.keys:
        # Rows that are nobody's, one after another in time, are a series.
        times = table.frame[dates[0]]
        split = f"split: {{time: {_format_scalar(dates[0])}}}  # test on the latest rows"
        is_series = (times.is_monotonic_increasing or not table.id) and times.notna().all()
        lines.append(split if is_series else f"# {split}")
    return lines


def _propose_history_target(history: File) -> list[str]:
    amounts, dated = (
        history.list_free_columns("number"),
        history.reading.types[str(history.keys["time"])]["type"] == "date",
    )
    within = "3m" if dated else "3"
    for amount in filter_by_name(amounts, AMOUNT) or amounts:
        return [
            f"target: {{next: {_format_scalar(amount)}}}  # CONFIRM: next period's amount",
            f'# target: {{when: "COLUMN >= 2", within: {within}}}  # or whether something comes about',
        ]
    status = (filter_by_name(history.list_free_columns("text"), STATUS) or history.list_free_columns("text"))[
        0
    ]
    values = sorted(history.frame[status].dropna().unique())
    # Among credit statuses, a number from 1 counts the periods past due.
    late = [
        value for value in values if re.fullmatch(r"[1-9]\d*\+?", value) or re.search(_BAD, value.lower())
    ]
    if not (0 < len(late) < len(values) and status.isidentifier()):
        example = f"{{when: \"{status} in ['VALUE']\", within: {within}}}"
        return [
            _format_line(
                "target", None, f"such as {example}, with the bad ones among {_format_examples(values)}"
            )
        ]
    every = -(-len(history.frame) // _TARGET_CASE_COUNT)
    return [
        f"target: {{when: {_format_scalar(f'{status} in {late}')}, within: {within}}} "
        " # CONFIRM: the late statuses",
        _format_comment(f"Its values are {_format_examples(values)}"),
        *[f"observe: {{every: {every}{'m' * dated}}}"] * (every > 1),
    ]


def _propose_event_target(log: File) -> list[str]:
    """An event that ends many sequences but is not in most, and a horizon within the log's span."""
    frame, id, time, event = log.frame, log.id, log.keys["time"], log.keys["event"]
    ordered = frame.dropna(subset=[id, time, event]).sort_values(time, kind="stable")
    customers = ordered.groupby(id)
    fractions = ordered.groupby(event)[id].nunique() / customers.ngroups
    endings = customers[event].last().value_counts().index
    likely = [kind for kind in endings if fractions[kind] < 0.5] or list(endings)
    bad = [kind for kind in likely if re.search(_BAD, str(kind).lower())]
    spans = customers[time].max() - customers[time].min()
    whole = ordered[time].max() - ordered[time].min()
    typical, unit = min(spans.quantile(0.75), whole / 6), ""
    if not is_numeric_dtype(spans):
        typical, unit = min(typical.days, 60), "d"
    within = max(round(typical), 1)
    # Customers who stay throughout are watched regularly; those who come and go, once each.
    if unit and spans.median() > whole / 2:
        observe = "{every: month}" if whole.days > 180 else f"{{every: {within}d}}"
    else:
        observe = f"{{after: {max(within // 3, 1)}{unit}}}"
    return [
        f"target: {{event: {_format_scalar(bad[0]) if bad else ''}, within: {within}{unit}}}"
        f"  # {'CONFIRM both' if bad else 'FILL IN: the event to predict'}",
        _format_comment(f"Events that often come last: {_format_examples(likely)}"),
        f"observe: {observe}  # when to predict: `every` period, or some time `after` the first event",
    ]


def _format_ignored_columns(files: list[File], target: str | None) -> list[str]:
    reasons: dict[str, str] = {}
    for file in (file for file in files if file.role in ("table", "history", "ledgers")):
        columns = [name for name in file.list_free_columns("number", "text", "date") if name != target]
        if file.role == "table":
            reasons |= _find_leaking_columns(file.frame[[*columns, target]], target) if target else {}
            varied = [name for name in columns if file.distinct[name] > len(file.frame) / 2]
            personal = filter_by_name(varied, f"{_PERSONAL}|{ID}|index|column 1|unnamed")
            personal = [
                name for name in personal if name in file.list_free_columns("text") or file.is_key(name)
            ]
            reasons |= dict.fromkeys(personal, "seems to identify a person or a row")
        reasons |= dict.fromkeys(filter_by_name(columns, _SENSITIVE), "the law may forbid its use")
    if not reasons:
        return ["# ignore: [COLUMN]  # never given to a model"]
    return [
        "ignore:  # never given to a model",
        *(f"  - {_format_scalar(n)}  {_format_comment(r)}" for n, r in reasons.items()),
    ]


def _find_leaking_columns(frame: pd.DataFrame, target: str) -> dict[str, str]:
    known = frame.dropna(subset=target)
    y = known.pop(target)
    if not (is_numeric_dtype(y) and y.nunique() > 2):
        y = pd.factorize(y.astype(str).str.casefold())[0]
        if y.max() > 1:  # which classes are the event is not known yet
            return {}
    why = f"seems to give {target} away; keep it if it is known in advance"
    return {name: why for leak in find_leaks(known, y) for name in leak.values["columns"]}


def _make_relative(path: Path, directory: Path) -> str:
    """A path near the study moves with it; one far away stays whole."""
    path = Path(os.path.abspath(path))
    near = path.is_relative_to(Path(os.path.abspath(directory)).parent)
    return Path(os.path.relpath(path, directory) if near else path).as_posix()


def _format_scalar(value: object) -> str:
    """Text that YAML and the study's placeholders both leave as it is."""
    text = escape_placeholders({"text": str(value)})["text"]
    keyword = text.lower() in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    plain = re.fullmatch(r"(\.*/|[^\W\d])[\w./+-]*( [\w./+-]+)*", text) and not keyword
    return text if plain else json.dumps(text, ensure_ascii=False)


def _format_comment(text: str) -> str:
    return "# " + "".join(c if c.isprintable() else " " for c in text)


def _format_examples(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:8])) + ", …" * (len(names) > 8)


def _format_line(key: str, value: object, remark: str = "") -> str:
    """With no value, a blank for the user to fill in."""
    if value is None:
        return f"{key}:  {_format_comment(f'FILL IN: {remark}')}"
    text = f"[{', '.join(map(_format_scalar, value))}]" if isinstance(value, list) else _format_scalar(value)
    return f"{key}: {text}" + (f"  {_format_comment(remark)}" if remark else "")
