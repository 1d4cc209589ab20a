"""Features from a ledger, as of each case's date.

A row has two times. What is known at its issue counts from then; its delay, and any column that may have
been filled in later, count from its payment.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from semma.data.case_spec import CaseSpec, LedgerSpec
from semma.data.features.feature_spec import FeatureSpec
from semma.data.features.open_items import (
    build_open_item_features,
    get_item_table,
    write_day_start,
    write_days_past_due,
    write_is_invoice,
)
from semma.data.sql import timestamps
from semma.data.sql.clauses import (
    Aggregate,
    Anchors,
    make_alias,
    write_if,
    write_literal,
    write_ratio,
    write_rounding,
)
from semma.data.sql.expressions import Term, translate
from semma.durations import Duration

_SHORT_WINDOWS = (Duration(30, "day"), Duration(90, "day"))
_DEFAULT_LOOK_BACK = Duration(24, "month")
# Which of the look-back and the short windows have each statistic: the first alone, or the first and last.
_WINDOW_STEPS = {"last": 3, "vs_mean": 3, "spread": 3, "trend": 3, "min": 2, "max": 2}


class _Value(NamedTuple):
    """A value of the ledger's row `i`: its `sql`, the `column` that it comes from, and its `role`."""

    sql: str
    column: str
    role: Literal["column", "amount", "delay", "is_late"] = "column"


class _Window(NamedTuple):
    """A `duration` before each case, the `suffix` of its features' names, and the name of its `row_set`."""

    duration: Duration
    suffix: str
    row_set: str


def write_amount(name: str, spec: CaseSpec) -> str:
    """Return SQL for the amount of the ledger's row `r`: a column, or an expression over several."""
    if not (amount := spec.ledgers[name].amount):
        return "CAST(NULL AS DOUBLE)"
    columns = {
        column: Term(f"r.{make_alias(column)}", spec.kind(name, column)) for column in spec.types[name]
    }
    return translate(amount, columns, f"`ledgers.{name}.amount`").sql


def build_ledger_anchors(name: str, spec: CaseSpec) -> Iterator[Anchors]:
    """Yield each candidate's last row, and its last payment; then the start of its look-back."""
    now, after = make_alias(name, "now"), make_alias(name, "after")
    for time in ("moment", "paid") if spec.ledgers[name].is_paid_later else ("moment",):
        last = make_alias(name, f"last_{time}")
        rows = (
            f"SELECT c.case_no, i.{time} AS moment FROM candidates c JOIN {get_item_table(name)} i "
            f"ON i.customer = c.customer AND i.{time} <= "
            f"c.as_of{f' AND {write_is_invoice()}' * (time == 'paid')}"
        )
        end = f"COALESCE({last}, 0)" if spec.observed == "never" else "as_of"
        layers = (
            [{now: end}, {after: timestamps.write_shift(now, _get_look_back(spec), -1)}]
            if time == "moment"
            else []
        )
        yield Anchors(last, Aggregate("MAX(moment)", rows), layers, f"{last} > {after}")


def write_ledger_row_sets(name: str, spec: CaseSpec) -> dict[str, str]:
    """Return the row sets of the ledger `name`: one for each window and time, and its open invoices."""
    now, row_sets = f"c.{make_alias(name, 'now')}", {}
    for time, values in _list_values(name, spec).items():
        selected = "".join(f", {value.sql} AS {make_alias(column)}" for column, value in values.items())
        for window in _list_windows(name, spec, time):
            start = (
                timestamps.write_shift(now, window.duration, -1)
                if window.suffix
                else f"c.{make_alias(name, 'after')}"
            )
            row_sets[window.row_set] = (
                f"SELECT c.case_no, {timestamps.write_age(now, f'i.{time}')} AS age, "
                f"i.{time} = c.{make_alias(name, f'last_{time}')} AS is_last{selected} "
                f"FROM cases c JOIN {get_item_table(name)} i ON i.customer = c.customer "
                f"AND i.{time} <= {now}{f' AND {write_is_invoice()}' * (time == 'paid')} "
                f"AND i.{time} > {start}"
            )
    return row_sets | {make_alias(name, "open"): write_days_past_due(name, now)}


def build_ledger_features(name: str, spec: CaseSpec) -> Iterator[FeatureSpec]:
    """Yield the features of the ledger `name`."""
    values = _list_values(name, spec)
    yield from _build_frequency_features(name, _list_windows(name, spec, "moment"))
    yield from _build_value_features(name, spec, "moment", values["moment"])
    if spec.ledgers[name].due:
        yield from build_open_item_features(name, spec, f"{{{make_alias(name, 'open')}}}")
    yield from _build_value_features(name, spec, "paid", values["paid"])


def build_invoice_features(name: str, spec: CaseSpec) -> Iterator[FeatureSpec]:
    """Yield what the invoice `v` of the ledger `name` states at its issue, where invoices are the cases."""
    ledger = spec.ledgers[name]
    yield FeatureSpec(
        "terms",
        timestamps.write_age("v.due", write_day_start("v.moment")),
        source=name,
        column=ledger.due or "",
        statistic="terms",
        unit="day",
        description="days allowed for payment",
    )
    if ledger.amount:
        yield FeatureSpec(_get_amount_name(name, spec), "v.amount", source=name, column=ledger.amount)
    for column in ledger.own:
        yield FeatureSpec(
            column, f"v.{make_alias(column)}", kind=spec.kind(name, column), source=name, column=column
        )


def _get_look_back(spec: CaseSpec) -> Duration:
    return spec.look_back or _DEFAULT_LOOK_BACK


def _get_amount_name(name: str, spec: CaseSpec) -> str:
    amount = spec.ledgers[name].amount
    return amount if amount and amount in spec.types[name] else "amount"


def _list_values(name: str, spec: CaseSpec) -> dict[str, dict[str, _Value]]:
    """Return by name the values that are known from a row's `moment`, and those known once it is `paid`."""
    ledger = spec.ledgers[name]
    columns = {
        column: _Value(f"i.{make_alias(column)}", column) for column in [*ledger.numbers, *ledger.texts]
    }
    at_issue = {column: value for column, value in columns.items() if ledger.knows_at_issue(column)}
    at_payment = {column: value for column, value in columns.items() if column not in at_issue}
    if ledger.amount:
        at_issue = {_get_amount_name(name, spec): _Value("i.amount", ledger.amount, "amount")} | at_issue
    if ledger.due:
        delay = timestamps.write_age(write_day_start("i.paid"), "i.due")
        at_payment = {
            "delay": _Value(delay, ledger.due, "delay"),
            "paid_late": _Value(f"CAST({delay} > 0 AS INTEGER)", ledger.due, "is_late"),
        } | at_payment
    return {"moment": at_issue, "paid": at_payment}


def _list_windows(name: str, spec: CaseSpec, time: str) -> list[_Window]:
    """Return the look-back, then each shorter window, over the column `time`."""
    look_back = _get_look_back(spec)
    suffixes = [(look_back, "")]
    suffixes += [
        (duration, f"_{duration.size}d") for duration in _SHORT_WINDOWS if duration.days < look_back.days
    ]
    return [
        _Window(duration, suffix, make_alias(name, f"by_{time}{suffix}_of")) for duration, suffix in suffixes
    ]


def _make_feature(source: str, window: _Window, stem: str, sql: str, **fields: Any) -> FeatureSpec:
    name, rows = f"{source}_{stem}{window.suffix}", f"{{{window.row_set}}}"
    return FeatureSpec(name, sql, rows, source=source, window=window.duration, **fields)


def _build_count(
    source: str, window: _Window, stem: str, sql: str, label: str, column: str = ""
) -> FeatureSpec:
    return _make_feature(
        source,
        window,
        stem,
        f"CAST(COUNT({sql}) AS DOUBLE)",
        default=write_literal(0),
        column=column,
        statistic="count",
        description=f"number of {label} in {window.duration}",
        absence=f"no {label} in {window.duration}",
    )


def _build_recency(
    source: str, window: _Window, stem: str, age: str, label: str, column: str = ""
) -> FeatureSpec:
    return _make_feature(
        source,
        window,
        stem,
        f"MIN({age})",
        column=column,
        statistic="recency",
        unit="day",
        description=f"days since the last of the {label}",
        subject=f"last of the {label}",
        absence=f"no {label} in {window.duration}",
    )


def _build_frequency_features(name: str, windows: list[_Window]) -> Iterator[FeatureSpec]:
    """Yield how often the ledger has rows, and how long ago it last had one."""
    for window in windows:
        yield _build_count(name, window, "count", "*", name)
    look_back = windows[0]
    yield _build_recency(name, look_back, "days_since_last", "age", name)
    # The lines of one invoice, or a day's transactions, count once.
    day_count = "CAST(COUNT(DISTINCT FLOOR(age)) AS DOUBLE)"
    gap = write_ratio("MAX(age) - MIN(age)", f"{day_count} - 1")
    relative_gap, label = write_ratio("MIN(age)", gap), f"{name} in {look_back.duration}"
    for stem, statistic, sql, unit, description in [
        ("days_since_first", "tenure", "MAX(age)", "day", f"days since the first of the {label}"),
        ("active_days", "day_count", day_count, "day", f"days with {label}"),
        ("usual_gap", "mean_gap", gap, "day", f"usual days between {label}"),
        (
            "gap_vs_usual",
            "gap_ratio",
            relative_gap,
            "",
            f"time since the last of the {name} over the usual gap",
        ),
    ]:
        yield _make_feature(
            name, look_back, stem, sql, statistic=statistic, unit=unit, description=description
        )


def _build_value_features(
    name: str, spec: CaseSpec, time: str, values: dict[str, _Value]
) -> Iterator[FeatureSpec]:
    ledger, windows = spec.ledgers[name], _list_windows(name, spec, time)
    amount = next((make_alias(column) for column, value in values.items() if value.role == "amount"), "")
    for column, value in values.items():
        if column in ledger.texts:
            yield from _build_level_features(name, column, ledger.texts[column], windows, amount)
            continue
        label = f"of {name} paid late" if value.role == "is_late" else f"{column.replace('_', ' ')} of {name}"
        for statistic, (adjective, sql) in _write_statistics(ledger, column, value).items():
            for window in windows[:: _WINDOW_STEPS.get(statistic, 1)]:
                yield _make_feature(
                    name,
                    window,
                    f"{column}_{statistic}",
                    f"CAST({sql} AS DOUBLE)",
                    default=write_literal(0) if statistic == "sum" else "",
                    column=value.column,
                    statistic=statistic,
                    unit="day" if value.role == "delay" and statistic not in ("vs_mean", "trend") else "",
                    description=f"{adjective} {label}{f' in {window.duration}' * (statistic != 'last')}",
                )


def _write_statistics(ledger: LedgerSpec, column: str, value: _Value) -> dict[str, tuple[str, str]]:
    """Return for each statistic of a numeric `value` the start of its description, and its SQL."""
    x = make_alias(column)
    scale = f"GREATEST(ABS(MIN({x})), ABS(MAX({x})))"
    mean, last = write_rounding(f"AVG({x})", scale), write_rounding(f"AVG({write_if('is_last', x)})", scale)
    if value.role == "is_late":
        return {"share": ("share", mean)}
    statistics = {"last": ("latest", last)}
    if column in ledger.steady:
        return statistics
    statistics |= {"mean": ("average", mean), "min": ("lowest", f"MIN({x})"), "max": ("highest", f"MAX({x})")}
    if value.role == ("amount" if ledger.amount else "column"):
        statistics["sum"] = "total", write_rounding(f"SUM({x})", f"COUNT({x}) * {scale}")
    age = write_if(f"{x} IS NOT NULL", "age")
    trend = write_if(f"MIN({age}) < MAX({age})", write_rounding(f"-30 * REGR_SLOPE({x}, age)", scale))
    return statistics | {
        "vs_mean": ("latest over the average", write_ratio(last, mean)),
        "spread": ("spread of", write_rounding(f"STDDEV_SAMP({x})", scale)),
        "trend": ("trend of", trend),
    }


def _build_level_features(
    name: str, column: str, levels: list[str], windows: list[_Window], amount: str
) -> Iterator[FeatureSpec]:
    """Yield a text `column`'s latest value; and for each of `levels` its recency, counts and total."""
    x, look_back = make_alias(column), windows[0]
    yield _make_feature(
        name,
        look_back,
        f"{column}_last",
        f"MAX({write_if('is_last', x)})",
        kind="text",
        column=column,
        statistic="last",
        description=f"latest {column} of {name}",
    )
    for level in levels:
        has_level = f"{x} = {write_literal(level)}"
        stem, label = f"{column}_{level}", f"{name} with {column} {level}"
        yield _build_recency(name, look_back, f"{stem}_since_last", write_if(has_level, "age"), label, column)
        for window in [look_back, *windows[1:][-1:]]:
            yield _build_count(name, window, f"{stem}_count", write_if(has_level), label, column)
        if amount:
            yield _make_feature(
                name,
                look_back,
                f"{stem}_sum",
                write_rounding(f"SUM({write_if(has_level, amount)})", f"SUM(ABS({amount}))"),
                default=write_literal(0),
                column=column,
                statistic="sum",
                description=f"total of {label} in {look_back.duration}",
            )
