"""What each of a study's files and its columns are for, as far as their names and values tell."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from semma.io.conversion import Reading
from semma.io.names import matching_column

# Each is matched against whole words of a column's name.
CUSTOMER = r"(customer|cust|client|debtor|subscriber|borrower|account|acct|case|contract|loan) ?"
NUMBER = r"id|key|uuid|no|nr|num|number|code|ref"
ID = r"id|key|uuid|no|nr|num|number|\w{3,}(?<!pa|al|vo)id$"
TIME = r"time|timestamp|\w*date|datetime|months?|period|day|week|position|step|seq|sequence"
SNAPSHOT = r"as ?of|snapshot|observ\w+|cut ?off"
EVENT = r"event|activity|action"
TARGET = r"target|label|class|outcome|y|bad|default(ed)?|churn(ed)?|fraud|unpaid|charged? ?off"
STATUS = r"status|result|late|delinquen\w+|overdue|arrears"
AMOUNT = r"\w*amount|amt|total\w*|sum|value|gross|bill(ed)?|invoice|charges?|balance|usage"
# These are looked for anywhere in the name of a column of dates.
_ISSUED = r"issue|invoice|doc|approv|appl|bill|post|book|trans"
_DUE = r"due|matur|deadline"
_PAID = r"paid|pay|settle|clear"
_NO_START = rf"{_DUE}|{_PAID}|clos|end|last|updat|birth|dob|churn|cancel|termin"

_MIN_UNIQUE_FRACTION = 0.98


def filter_by_name(columns: Iterable[str], words: str) -> list[str]:
    """The columns that have one of `words` in their names.

    >>> filter_by_name(["CustomerSex", "Essex", "SEX_CD"], "sex")
    ['CustomerSex', 'SEX_CD']
    """
    spaced = {name: re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower() for name in columns}
    return [name for name in spaced if re.search(rf"\b({words})\b", spaced[name])]


@dataclass(eq=False)
class File:
    """`role` is table, history, events, ledgers or lookups, and `keys` are its settings in that role.

    A key's value is None where it is needed but cannot be told. With no role, the file is left out.
    """

    path: Path
    reading: Reading
    settings: dict[str, Any]
    role: str = ""
    name: str = ""
    id: str | None = None
    keys: dict[str, str | None] = field(default_factory=dict)

    @property
    def frame(self) -> pd.DataFrame:
        return self.reading.frame

    @property
    def words(self) -> list[str]:
        """Those of its name."""
        return re.findall(r"[^\W_]+", self.path.absolute().name.split(".")[0].lower())

    def list_free_columns(self, *kinds: str) -> list[str]:
        """Those of these types that have no role yet."""
        taken = {self.id, *self.keys.values()}
        return [
            name for name, each in self.reading.types.items() if each["type"] in kinds and name not in taken
        ]

    @cached_property
    def distinct(self) -> pd.Series:
        return self.frame.nunique()

    def is_key(self, name: str) -> bool:
        """Whether each value has one row, but for a few that are repeated."""
        return bool(self.distinct[name] >= _MIN_UNIQUE_FRACTION * self.frame[name].count())

    def count_classes(self, name: str) -> int:
        return len({str(value).casefold() for value in self.frame[name].dropna().unique()[:100]})

    def find_target(self, by_status: bool = False) -> str | None:
        """The column whose name says that it is the outcome, or `by_status` one that may well be."""
        amounts, columns = self.list_free_columns("number"), self.list_free_columns("number", "text")
        matches = [
            name
            for name in filter_by_name(columns, TARGET)
            if self.count_classes(name) == 2 or name in amounts
        ]
        matches = [name for name in matches if re.fullmatch(TARGET, name.lower())] or [
            name for name in matches if self.count_classes(name) == 2
        ]
        if by_status and not matches:
            statuses = filter_by_name(columns, rf"^(({CUSTOMER}|payment |is )?({STATUS}|{TARGET}))$")
            matches = [name for name in statuses if 2 <= self.count_classes(name) <= 10]
        return matches[-1] if matches else None


def assign_roles(files: list[File]) -> None:
    _assign_names(files)
    for file in files:
        file.id = _find_id_column(file, [other for other in files if other is not file])
    once = [file for file in files if file.id is None or file.is_key(file.id)]
    labelled = [
        file for file in files if file.find_target() and (file in once or not _find_date_columns(file, _DUE))
    ]
    joined = [file for file in once if file.id] or once * (len(files) == 1)
    table = next(
        iter(labelled + [file for file in joined if file.find_target(by_status=True)] + joined), None
    )
    if (
        table
        and table not in labelled
        and _find_date_columns(table, _DUE)
        and _find_date_columns(table, _PAID)
    ):
        table = None  # invoices, though each customer has only one
    for file in files:
        if file is table:
            file.role = "table"
        elif file.id and (file not in once or (table is None and _find_date_columns(file, _DUE))):
            _assign_timed_role(file, taken={other.role for other in files})
    if not any(file.role for file in files):
        (table := files[0]).role = "table"
    _pair_payments([file for file in files if file.role == "ledgers"])
    if table:
        _assign_observation_date(table, [file for file in files if "time" in file.keys])
    for file in sorted((file for file in files if not file.role), key=lambda file: not file.id):
        _assign_lookup_role(file, [other for other in files if other.role in ("table", "lookups")])


def _assign_names(files: list[File]) -> None:
    """After its file, less what all the files' names begin with."""
    words = [file.words for file in files]
    while len(files) > 1 and all(len(each) > 1 and each[0] == words[0][0] for each in words):
        words = [each[1:] for each in words]
    taken = {"table", "history", "events", "contacts"}
    for number, (file, each) in enumerate(zip(files, words, strict=True), 1):
        name = "_".join(word for word in each if not word[0].isdigit())
        file.name = name if name and name not in taken else f"{name or 'source'}_{number}"
        taken.add(file.name)


def _find_id_column(file: File, others: list[File]) -> str | None:
    """Of a row's own number and its customer's, the customer's is named so, or is in the other files too."""
    usable = [
        name
        for name in file.list_free_columns("number", "text")
        if file.frame[name].notna().mean() > 0.5
        and file.distinct[name] > min(20, len(file.frame) / 20)
        and (name in file.list_free_columns("text") or not (file.frame[name].dropna() % 1).any())
    ]
    first = [name for name in usable if name == file.frame.columns[0]]
    # A bare word such as LOAN or Contract is as often an amount or a kind.
    customers = filter_by_name(usable, rf"{CUSTOMER}({NUMBER})$") + filter_by_name(
        first + file.list_free_columns("text"), rf"^{CUSTOMER}$"
    )
    likely = [name for name in [*customers, *filter_by_name(usable, ID)] if name in usable]

    def count_shared(name: str) -> int:
        return sum(bool(matching_column(name, other.frame.columns)) for other in others)

    def is_person(name: str) -> bool:
        return bool(name in customers and not filter_by_name([name], r"(contract|loan)\w*"))

    plain = [
        name
        for name in first
        if count_shared(name)
        or (
            file.frame[name].is_unique
            and not others
            and (name in file.list_free_columns("text") or file.frame[name].is_monotonic_increasing)
        )
    ]
    best = max(likely + plain, key=lambda name: (is_person(name), count_shared(name)), default=None)
    is_foreign = best and others and not (best in customers or count_shared(best) == len(others))
    return (
        None
        if is_foreign
        and any(filter_by_name(other.frame, rf"{CUSTOMER}({NUMBER})?$") for other in others)
        and best
        and file.is_key(best)
        else best
    )


def _find_date_columns(file: File, pattern: str) -> list[str]:
    return [name for name in file.list_free_columns("date") if re.search(pattern, name, re.IGNORECASE)]


def _assign_timed_role(file: File, taken: set[str]) -> None:
    """A history has a row for each customer and period, a log has only events, and all else is a ledger."""
    dates = file.list_free_columns("date")
    starts = [name for name in dates if name not in _find_date_columns(file, _NO_START)] or dates
    times = (
        [name for name in _find_date_columns(file, _ISSUED) if name in starts]
        or filter_by_name(starts, TIME)
        or starts
    )
    if (
        not (times := times or filter_by_name(file.list_free_columns("number"), TIME))
        or file.frame.shape[1] < 2
    ):
        return
    file.keys["time"] = times[0]
    texts, amounts = (
        file.list_free_columns("text"),
        [name for name in file.list_free_columns("number") if not filter_by_name([name], ID)],
    )
    events = [
        name
        for name in filter_by_name(texts + amounts, EVENT)
        if file.distinct[name] <= max(len(file.frame) / 2, 20)
    ]
    due = _find_date_columns(file, _DUE)
    paid = [
        name for name in _find_date_columns(file, _PAID) + _find_date_columns(file, "clos") if name not in due
    ]
    if not (events or due or paid or "history" in taken) and (texts or amounts) and _is_periodic(file):
        file.role = "history"
    elif (
        (events or texts)
        and not (due or paid or (filter_by_name(amounts, f"{AMOUNT}|price") and dates))
        and "events" not in taken
    ):
        file.role, file.keys["event"] = "events", (events or sorted(texts, key=file.distinct.get))[0]
    elif dates:
        file.role = "ledgers"
        numbers = filter_by_name(
            file.list_free_columns("text", "number"), rf"{ID}|^(invoice|document|reference)$"
        )
        keys = filter_by_name([name for name in numbers if file.is_key(name)], r"(invoice|doc)\w*")
        matches = {"amount": _find_amount(file, amounts), "event": next(iter(events), None)}
        if due:
            key = next(iter(keys + [name for name in numbers if file.is_key(name)]), None)
            matches = {"key": key, **matches, "due": due[0], "paid": next(iter(paid), None)}
        file.keys |= {key: value for key, value in matches.items() if value}
        if paid and not due:
            file.keys |= {"due": None, "paid": paid[0]}
    else:
        file.keys.clear()


def _is_periodic(file: File) -> bool:
    """Whether a customer's rows mostly follow one another at one interval."""
    time = str(file.keys["time"])
    rows = file.frame[[file.id, time]].dropna().sort_values([file.id, time])
    gaps = rows.groupby(file.id)[time].diff().dropna()
    median_gap = gaps.median()
    return bool(
        len(gaps)
        and median_gap
        and (gaps == 0 * median_gap).mean() < 0.01
        and (gaps / median_gap).between(0.85, 1.15).mean() > 0.7
    )


def _find_amount(file: File, numbers: list[str]) -> str | None:
    quantity, price = filter_by_name(numbers, "quantity|qty|units"), filter_by_name(numbers, r"\w*price")
    for words in AMOUNT.split("|"):
        if matches := filter_by_name(numbers, words):
            return matches[0]
    if quantity and price and (quantity[0] + price[0]).isidentifier():
        return f"{quantity[0]} * {price[0]}"
    return numbers[0] if len(numbers) == 1 else None


def _pair_payments(ledgers: list[File]) -> None:
    """Invoices with no date of payment are settled by the one ledger that can hold payments."""
    for invoices in (file for file in ledgers if file.keys.get("due") and "paid" not in file.keys):
        others = [
            file for file in ledgers if "amount" in file.keys and not {"due", "settles"} & set(file.keys)
        ]
        others = [
            file
            for file in others
            if re.search(f"(?i){_PAID}|receipt|cash", f"{file.name} {file.keys['time']}")
        ]
        if len(others) != 1 or "amount" not in invoices.keys:
            invoices.keys["paid"] = None
            continue
        others[0].keys["settles"] = invoices.name
        if key := matching_column(invoices.keys.get("key") or "", others[0].frame.columns):
            others[0].keys["key"] = key


def _assign_observation_date(table: File, timed: list[File]) -> None:
    """A table's own outcome needs the date of each row, or whatever came after it would foretell it."""
    starts = [
        name for name in table.list_free_columns("date") if name not in _find_date_columns(table, _NO_START)
    ]
    matches = filter_by_name(table.list_free_columns("date"), SNAPSHOT)
    if not matches and table.id and not table.is_key(table.id):
        matches = filter_by_name(starts, TIME) or starts
    if not matches and timed and table.find_target(by_status=True):
        preferred = [name for name in _find_date_columns(table, _ISSUED) if name in starts]
        matches = [name for name in preferred + starts if any(_has_past(table, name, file) for file in timed)]
    if matches:
        table.keys["as_of"] = matches[0]


def _has_past(table: File, date: str, timed: File) -> bool:
    """Whether most customers have a row before that date, as none would before the day they joined."""
    if not table.id or timed.reading.types[str(timed.keys["time"])]["type"] != "date":
        return False
    firsts = timed.frame[timed.keys["time"]].groupby(_normalize_keys(timed.frame[timed.id])).min()
    first = firsts.reindex(_normalize_keys(table.frame[table.id])).to_numpy()
    return bool((first < table.frame[date].to_numpy()).sum() > pd.notna(first).sum() / 2)


def _assign_lookup_role(file: File, holders: list[File]) -> None:
    """Joined by the customer, or by a column of another file that is named after this one or its key."""
    key = file.id or file.frame.columns[0]
    if file.frame.drop_duplicates()[key].dropna().duplicated().any():
        return
    if file.id:
        table = next((holder for holder in holders if holder.role == "table"), None)
        joins = table.id if table else None
        file.role, file.keys = (
            "lookups" * bool(joins),
            {"key": key} | ({"joins": joins} if joins != key else {}),
        )
        return
    stem = file.name.split("_")[-1][:-2] if len(file.name) > 5 else file.name.removesuffix("s")
    for holder in holders:
        columns = holder.list_free_columns("number", "text")
        for column in filter(None, [matching_column(key, columns), *filter_by_name(columns, rf"{stem}\w*")]):
            if (
                _normalize_keys(holder.frame[column].dropna()).isin(_normalize_keys(file.frame[key])).mean()
                > 0.9
            ):
                file.role, file.keys = "lookups", {"key": key} | ({"joins": column} if column != key else {})
                return


def _normalize_keys(column: pd.Series) -> pd.Series:
    return column.astype(str).str.removesuffix(".0")
