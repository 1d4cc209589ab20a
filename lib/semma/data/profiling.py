"""What the Explore stage shows of the training rows: aggregates only.

`y` is 0/1 for classes, else an amount. Give `ids` where a customer may have several rows, so that
groups are sized in customers.
"""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.columns import get_column_kind, to_numbers
from semma.stats.levels import (
    Levels,
    assign_reportable_levels,
    compute_percentiles,
    count_customers,
    encode_repeated_customers,
    is_identifier_column,
)
from semma.stats.privacy import (
    MIN_GROUP_SIZE,
    encode_customers,
    find_min_prefix_length,
    has_enough_customers,
    select_boundaries,
    sort_with_customers,
)

if TYPE_CHECKING:
    from semma.sequences.event_log import EventLog

_PERCENTILES = {"p1": 0.01, "p25": 0.25, "median": 0.5, "p75": 0.75, "p99": 0.99}


def is_binary(y: NDArray) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def summarise_target_by_role(y: NDArray, role: ArrayLike, ids: ArrayLike | None = None) -> pd.DataFrame:
    """The number of cases and their mean target, for training and test."""
    roles = pd.Series(y).groupby(np.asarray(role)).agg(cases="size", mean="mean").iloc[::-1]
    customer_counts = pd.Series(encode_customers(ids, len(y))).groupby(np.asarray(role)).nunique()
    roles["mean"] = roles["mean"].where(customer_counts >= MIN_GROUP_SIZE)
    return roles.rename(columns={"mean": get_target_heading(y)}).rename_axis("role")


def get_target_heading(y: NDArray) -> str:
    """The heading for a group's mean of `y`."""
    return "event rate" if is_binary(y) else "mean target"


def summarise_columns(
    X: pd.DataFrame, y: ArrayLike | None = None, ids: ArrayLike | None = None
) -> pd.DataFrame:
    """Columns: column, type, missing share, distinct; for numbers mean, sd, skewness, p1, p25, median,
    p75, p99; and given classes, mean with event and mean without.

    Infinity counts as missing. A percentile is blank unless ten customers reach it from either side.
    """
    target = None if y is None else np.asarray(y, dtype=float)
    event = target == 1 if target is not None and is_binary(target) else None
    rows, customers = [], encode_repeated_customers(ids)
    for name, column in X.items():
        row = {"column": name, "type": get_column_kind(column)}
        if row["type"] == "number":
            row |= _summarise_numbers(to_numbers(column), event, customers)
        else:
            row |= {"missing share": column.isna().mean(), "distinct": column.nunique()}
        rows.append(row)
    headings = ["column", "type", "missing share", "distinct", "mean", "sd", "skewness", *_PERCENTILES]
    by_class = [] if event is None else ["mean with event", "mean without"]
    return pd.DataFrame(rows, columns=headings + by_class)


def _summarise_numbers(values: NDArray, event: NDArray | None, customers: NDArray | None) -> dict:
    present = ~np.isnan(values)
    ordered, ordered_customers = sort_with_customers(values, customers)
    distinct = np.count_nonzero(ordered[1:] != ordered[:-1]) + bool(len(ordered))
    row = {"missing share": 1 - len(ordered) / max(len(values), 1), "distinct": distinct}
    if not has_enough_customers(ordered_customers):
        return row
    if is_identifier_column(ordered, customers):
        return row | {"type": "serial number"}
    centred = ordered - ordered.mean()
    sd = ordered.std(ddof=1)
    centred /= sd or 1
    row |= {"mean": ordered.mean(), "sd": sd, "skewness": (centred * centred * centred).mean()}
    lowest, highest = _find_inner_range(ordered, ordered_customers)
    for heading, fraction in _PERCENTILES.items():
        if lowest <= ordered[round(fraction * (len(ordered) - 1))] <= highest:
            row[heading] = compute_percentiles(ordered, [fraction])[0]
    if event is not None:
        for heading, rows in (("mean with event", event & present), ("mean without", ~event & present)):
            if has_enough_customers(np.flatnonzero(rows) if customers is None else customers[rows]):
                row[heading] = values[rows].mean()
    return row


def _find_inner_range(ordered: NDArray, customers: NDArray) -> tuple[float, float]:
    """Return the bounds of the values that ten customers reach from below, and ten from above."""
    return ordered[find_min_prefix_length(customers) - 1], ordered[-find_min_prefix_length(customers[::-1])]


def compute_target_distribution(y: ArrayLike, bars: int = 30, ids: ArrayLike | None = None) -> pd.DataFrame:
    """Columns: level, rows, share; for an amount also low and high, the edges of each bar.

    Bars are equally wide, but for those joined to reach ten customers. The first and last take in the
    tails, so one wild value does not flatten the chart.
    """
    values, customers = sort_with_customers(np.asarray(y, dtype=float), encode_repeated_customers(ids))
    if is_binary(values):
        table = pd.DataFrame({"level": ["no event", "event"], "rows": np.bincount(values == 1, minlength=2)})
        return table.assign(share=table["rows"] / max(len(values), 1))
    edges = _compute_bar_edges(values[np.isfinite(values)], bars)
    inner = edges[1:-1][select_boundaries(np.searchsorted(values, edges[1:-1]), customers)].tolist()
    rows = np.diff([0, *np.searchsorted(values, inner), len(values)])
    table = {"level": Levels("number", inner).labels()[:-1], "rows": rows, "share": rows / len(values)}
    return pd.DataFrame(table | {"low": [edges[0], *inner], "high": [*inner, edges[-1]]})


def _compute_bar_edges(ordered: NDArray, bars: int) -> NDArray:
    """Round, evenly spaced numbers that span all but the outer hundredths."""
    if not len(ordered):
        return np.array([0.0, 1.0])
    tail = min(max(len(ordered) // 100, 2), (len(ordered) - 1) // 2)
    low, high = ordered[tail], ordered[-1 - tail]
    rough = (high - low) / bars or max(abs(high), 1.0)
    if (ordered == np.round(ordered)).all():
        rough = max(rough, 1.0)
    power = 10.0 ** np.floor(np.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    steps = np.arange(np.floor(low / step), np.floor(high / step) + 2)
    return np.array([float(f"{edge:.15g}") for edge in steps * step])


def summarise_levels(X: pd.DataFrame, y: ArrayLike, ids: ArrayLike | None = None) -> pd.DataFrame:
    """The target by category, or by band of a number.

    Columns: column, level, rows, share, and mean target; or for classes event rate, woe and iv. The weight
    of evidence is positive where events are rarer than usual.
    """
    target, customers = np.asarray(y, dtype=float), encode_repeated_customers(ids)
    heading = get_target_heading(target)
    parts = []
    for name, column in X.items():
        codes, labels = assign_reportable_levels(column, customers=customers)
        rows, sums = np.bincount(codes), np.bincount(codes, target)
        part = {"column": name, "level": labels, "rows": rows, "share": rows / len(X), heading: sums / rows}
        if heading == "event rate":
            part["woe"], part["iv"] = _compute_evidence(rows, sums)
        parts.append(pd.DataFrame(part))
    if not parts:
        return pd.DataFrame(columns=["column", "level", "rows", "share", heading])
    return pd.concat(parts, ignore_index=True)


def _compute_evidence(rows: NDArray, events: NDArray) -> tuple[NDArray, NDArray]:
    """Weight of evidence and information value. An empty cell counts as half a case."""
    good, bad = np.maximum(rows - events, 0.5), np.maximum(events, 0.5)
    good, bad = good / good.sum(), bad / bad.sum()
    return np.log(good / bad), (good - bad) * np.log(good / bad)


def variable_worth(X: pd.DataFrame, y: ArrayLike, ids: ArrayLike | None = None) -> pd.DataFrame:
    """The inputs, best first. Columns: column, worth, strength, levels, and for classes iv.

    Worth is the share of the target's variance that the column's levels explain, less what that many
    levels explain by chance. Amounts are clipped to their 1st and 99th percentiles first.
    """
    target, customers = np.asarray(y, dtype=float), encode_repeated_customers(ids)
    classes = is_binary(target)
    if not classes:
        low, high = np.quantile(target, 0.01, method="higher"), np.quantile(target, 0.99, method="lower")
        target = np.clip(target, low, high) if low < high else target
    mean, total = target.mean(), target.var() * len(target)
    records = []
    for name, column in X.items():
        levels = Levels.of(column, customers=customers)
        codes = levels.codes(column)
        rows, sums = np.bincount(codes), np.bincount(codes, target)
        rows, sums = rows[rows > 0], sums[rows > 0]
        explained = (rows * (sums / rows - mean) ** 2).sum() / total if total else 0.0
        chance = (len(rows) - 1) / max(len(target) - 1, 1)
        worth = max((explained - chance) / (1 - chance), 0.0) if chance < 1 else 0.0
        # Under no relation, the explained share is about χ² over the rows, whose sd is √(2 × levels).
        clear = len(rows) > 1 and worth > 4 * np.sqrt(2 * (len(rows) - 1)) / len(target)
        iv = _compute_evidence(rows, sums)[1].sum() if classes else np.nan
        # A rare class leaves little variance to explain, so classes go by the trade's bands of IV.
        size, medium, strong = (
            (iv - chance / mean / (1 - mean), 0.1, 0.3) if classes and total else (worth, 0.015, 0.05)
        )
        strength = "strong" if size >= strong else "medium" if size >= medium else "weak"
        records.append((name, worth, strength if clear else "within noise", len(rows), iv))
    table = pd.DataFrame(records, columns=["column", "worth", "strength", "levels", "iv"])
    table = table.sort_values("worth", ascending=False, kind="stable", ignore_index=True)
    return table if classes else table.drop(columns="iv")


def find_top_threshold(y: NDArray) -> float:
    """Return the amount above which `y` is in its top fifth, or is its maximum if more than that share it."""
    return float(min(np.quantile(y, 0.8), y[y < y.max()].max(initial=y.min())))


def binarize_target(y: NDArray) -> NDArray:
    """Return 1 for the event, or for an amount above `find_top_threshold`, and else 0."""
    return (y if is_binary(y) else y > find_top_threshold(y)).astype(int)


def compute_min_support(ids: ArrayLike, share: float = 0.0) -> int:
    """That share of the cases, or if it is more, the fewest cases that must come from ten customers."""
    cases = pd.Series(ids).value_counts()
    return max(int(share * cases.sum()), int(cases.head(MIN_GROUP_SIZE - 1).sum()) + 1)


def compute_event_presence(events: EventLog) -> tuple[NDArray, NDArray]:
    """The case and the event's code, once for each event that a case has."""
    kinds = max(len(events.names), 1)
    keys = events.owners().astype(np.int64) * kinds + events.codes
    if len(events) * kinds <= 16 * len(keys):
        seen = np.zeros(len(events) * kinds, dtype=bool)
        seen[keys] = True
        return np.divmod(np.flatnonzero(seen), kinds)
    return np.divmod(pd.unique(keys), kinds)


def compute_event_frequencies(events: EventLog, y: ArrayLike, ids: ArrayLike | None = None) -> pd.DataFrame:
    """The events, commonest first. Columns: event, times, cases, share, and "event rate with" and
    "event rate without" (for an amount, "mean target with" and "mean target without").

    Events that under ten customers have are pooled as "(rare events)".
    """
    target, customers = np.asarray(y, dtype=float), encode_repeated_customers(ids)
    names = np.array([*map(str, events.names), "(rare events)"], dtype=object)
    size = len(names)
    cases, codes = compute_event_presence(events)
    common = count_customers(codes, size, None if customers is None else customers[cases]) >= MIN_GROUP_SIZE
    times = np.bincount(events.codes, minlength=size)
    counts, sums = np.bincount(codes, minlength=size), np.bincount(codes, target[cases], size)

    rare = np.unique(cases[~common[codes]])
    times[-1], counts[-1], sums[-1] = times[~common].sum(), len(rare), target[rare].sum()
    common[-1] = len(rare if customers is None else np.unique(customers[rare])) >= MIN_GROUP_SIZE

    # A customer is among the others unless each of their cases has the event.
    owners = encode_customers(ids, len(target))
    case_counts = np.bincount(owners)
    pairs = pd.Series(np.append(owners[cases] * size + codes, owners[rare] * size + size - 1)).value_counts()
    owner, code = np.divmod(pairs.index.to_numpy(), size)
    other_counts = len(case_counts) - np.bincount(
        code[pairs.to_numpy() == case_counts[owner]], minlength=size
    )
    others = np.where(other_counts >= MIN_GROUP_SIZE, len(target) - counts, np.nan)
    heading = get_target_heading(target)
    table = pd.DataFrame({"event": names, "times": times, "cases": counts, "share": counts / len(target)})
    table[f"{heading} with"] = sums / np.maximum(counts, 1)
    table[f"{heading} without"] = (target.sum() - sums) / others
    return table[common].sort_values(["cases", "event"], ascending=[False, True], ignore_index=True)
