"""Whether the rows that an earlier extract also covered are still there, once each and unchanged.

Rows may be added, and values filled in. Only customers and times that both extracts cover are compared.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from semma.data.sources.extract_snapshot import CELL_KEY, SourceSample
from semma.data.sources.extracts import Extract
from semma.data.sql import timestamps
from semma.quality.extract_violation import ExtractViolation
from semma.quality.timeliness import MIN_LOOK_BACK_FRACTION, find_look_back_start

# Corrections and cancellations stay under this fraction of the cells.
_MAX_CHANGED_FRACTION = 0.25
_MAX_REOPENED_FRACTION = 0.1  # Of the payments of any 30 days. A few payments bounce.
_MIN_AFFECTED_CUSTOMER_COUNT = 5
_BIN_DAYS = 30
_VALUE_TOLERANCE = 0.1  # Amounts may be revalued at a new rate of exchange.
_RATIO_TOLERANCE = 0.01


class SourceComparison:
    """Today's sample of a source beside an earlier one. `now` is the date of scoring."""

    def __init__(self, extract: Extract, current: SourceSample, previous: SourceSample, now: int) -> None:
        self.extract, self.current, self.previous, self.now = extract, current, previous, now
        self.customers = np.intersect1d(current.customers, previous.customers)
        # Today's first and last cell may be cut by the export's window, or by the date of scoring.
        self.start, self.end = max(current.start + 1, previous.start), min(current.end - 1, previous.end)
        old, new = (self._select_cells(sample) for sample in (previous, current))
        self.cells = old.merge(new, "outer", CELL_KEY, suffixes=("_old", "_new"))
        self.cells["bin"] = (self.end - self.cells["time"]) // (_BIN_DAYS * timestamps.DAY)

    @property
    def has_overlap(self) -> bool:
        customer_count = self.cells["customer"][self.cells["index_old"].notna()].nunique()
        is_same_resolution = self.current.resolution == self.previous.resolution
        return is_same_resolution and customer_count >= _MIN_AFFECTED_CUSTOMER_COUNT

    def has_same_customers(self) -> bool:
        """Return False where most rows differ in every respect, as when two regions use the same ids."""
        is_present = self.cells.groupby(["customer", "time"])[["index_old", "index_new"]].count() > 0
        if not is_present["index_old"][is_present["index_new"]].mean() > 0.5:
            return False
        agreements = []
        for column, column_type in self._columns.items():
            old, new = self._get_values(column)
            is_filled = old.notna() & new.notna() & (old != 0) & (new != 0)
            # A column that mostly holds one value agrees between any two sets of customers.
            if column_type != "date" and old[is_filled].value_counts(normalize=True).max() < 0.5:
                agreements.append(_find_common_ratio(old[is_filled], new[is_filled]) is not None)
        return any(agreements) or not agreements

    def check_rows(self) -> Iterator[ExtractViolation]:
        cells = self.cells[self.cells["time"] > self._find_required_start()]
        known_kinds = self.extract.list_known_kinds()
        cells = cells[cells["kind"].isin(["", *known_kinds])]
        loss = self._describe_loss(cells)
        kind_losses = {kind: self._describe_loss(each) for kind, each in cells.groupby("kind") if kind}
        vanished = {str(kind): description for kind, description in kind_losses.items() if description}
        remainder = cells[~cells["kind"].isin(list(vanished))]
        if loss and (
            remainder.empty or self._describe_loss(remainder) or len(vanished) > len(kind_losses) / 2
        ):
            yield ExtractViolation("thin", f"lacks {loss}.")
        else:
            for kind, description in vanished.items():
                yield ExtractViolation("vanished", f'lacks, of "{kind}", {description}.', kind)
        shared = cells.dropna()
        is_multiplied = shared["row_count_new"] >= 2 * shared["row_count_old"]
        if description := self._describe_worst_bin(shared.assign(total=1, affected=is_multiplied), 0.5):
            yield ExtractViolation("repeated", f"has twice or more {description}.")

    def estimate_max_kind_fractions(self) -> dict[str, float]:
        """Return for each known kind an upper bound on the monthly fraction of customers who had it."""
        cells = self.cells.loc[self.cells["index_old"].notna(), ["customer", "bin", "kind"]].drop_duplicates()
        counts = cells["kind"].value_counts().reindex(self.extract.list_known_kinds(), fill_value=0)
        return (
            (counts + 2 * np.sqrt(counts) + 3) / len(cells.drop_duplicates(["customer", "bin"]))
        ).to_dict()

    def check_values(self) -> Iterator[ExtractViolation]:
        ledger = self.extract.ledger
        for column, column_type in self._columns.items():
            old, new = self._get_values(column)
            is_compared = old.notna() & (old != 0)
            if ledger and column == ledger.filled_on:  # An older export has no later payments.
                is_compared &= old <= self.end
            elif self.extract.is_filled_later(column):
                continue
            old, new = old[is_compared], new[is_compared]
            is_emptied = new.isna() | (new == 0)
            tolerance = _VALUE_TOLERANCE * old.abs() if column_type == "number" else 0
            is_changed = ~is_emptied & ((new - old).abs() > tolerance)
            if column_type == "date":  # A cell holds its latest date, which a later payment raises.
                is_changed &= column != (ledger and ledger.filled_on)
            scope = "of the rows that the previous extract also held"
            if self._is_widespread(is_emptied):
                message = f'has lost "{column}" in {is_emptied.mean():.0%} {scope}.'
                yield ExtractViolation("empty", message, column)
            elif (
                ledger
                and column == ledger.filled_on
                and (lost := self._describe_lost_payments(old, is_emptied))
            ):
                yield ExtractViolation(
                    "empty", f'has lost "{column}" in {lost}, which are open again.', column
                )
            elif self._is_widespread(is_changed):
                ratio = (
                    _find_common_ratio(old[is_changed], new[is_changed]) if column_type == "number" else None
                )
                change = f'"{column}" multiplied by {ratio:.3g}' if ratio else f'another "{column}"'
                message = f"has {change} in {is_changed.mean():.0%} {scope}."
                yield ExtractViolation("scale" if ratio else "changed", message, column)

    @cached_property
    def _columns(self) -> dict[str, str]:
        earlier = self.previous.column_types
        return {name: each for name, each in self.current.column_types.items() if earlier.get(name) == each}

    @cached_property
    def _final_cells(self) -> pd.DataFrame:
        """The cells with the same rows in both. The earlier extract's last one may have been provisional."""
        cells = self.cells
        return cells[(cells["row_count_old"] == cells["row_count_new"]) & (cells["time"] < self.previous.end)]

    def _select_cells(self, sample: SourceSample) -> pd.DataFrame:
        cells = sample.cells.assign(index=np.arange(len(sample.cells)))
        return cells[cells["customer"].isin(self.customers) & cells["time"].between(self.start, self.end)]

    def _get_values(self, column: str) -> tuple[pd.Series, pd.Series]:
        """Return the earlier and the current values of the `_final_cells`."""
        cells = self._final_cells
        old, new = (
            pd.Series(sample.values[column].to_numpy()[cells[index].to_numpy(int)], cells.index)
            for sample, index in ((self.previous, "index_old"), (self.current, "index_new"))
        )
        return old, new

    def _find_required_start(self) -> int:
        """Return the timestamp after which no row may be lost."""
        start = find_look_back_start(self.extract, self.now)
        if not (ledger := self.extract.ledger):
            return start
        # A rolling window may keep old invoices while they are open, so it starts with the payments.
        starts = [days["first"].min() for days in self.extract.activity.values() if len(days)]
        starts += [self.extract.sources.extents[name].start for name in ledger.settled_by]
        return max(
            start, *starts, self.now - int(MIN_LOOK_BACK_FRACTION * (self.previous.end - self.previous.start))
        )

    def _describe_loss(self, cells: pd.DataFrame) -> str:
        """Cells that were added offset those that were lost, as a row may move to another day."""
        was_present, is_present = (cells[index].notna().astype(int) for index in ("index_old", "index_new"))
        losses = cells.assign(total=was_present, affected=was_present - is_present)
        return self._describe_worst_bin(losses, _MAX_CHANGED_FRACTION)

    def _describe_lost_payments(self, paid: pd.Series, is_emptied: pd.Series) -> str:
        """A paid invoice that is open again gets listed, so a far smaller loss counts than elsewhere."""
        times = paid.astype(np.int64)
        cells = self.cells.loc[paid.index].assign(total=1, affected=is_emptied.astype(int), time=times)
        cells["bin"] = (self.end - times) // (_BIN_DAYS * timestamps.DAY)
        return self._describe_worst_bin(cells, _MAX_REOPENED_FRACTION)

    def _describe_worst_bin(self, cells: pd.DataFrame, max_fraction: float) -> str:
        """Describe the bin with the largest `affected` fraction of its `total`, if over `max_fraction`."""
        by_customer = cells.groupby(["bin", "customer"])[["total", "affected"]].sum()
        bins = by_customer.assign(customers=np.sign(by_customer["affected"])).groupby("bin").sum()
        fractions = (bins["affected"] / bins["total"])[bins["customers"] >= _MIN_AFFECTED_CUSTOMER_COUNT]
        if not fractions.max() > max_fraction:
            return ""
        times = cells["time"][cells["bin"] == fractions.idxmax()]
        dates = " to ".join(
            dict.fromkeys(timestamps.to_text(each, True) for each in (times.min(), times.max()))
        )
        return f"{fractions.max():.0%} of the rows that the previous extract held from {dates}"

    def _is_widespread(self, is_affected: pd.Series) -> bool:
        customer_count = self.cells["customer"][is_affected.index[is_affected]].nunique()
        return customer_count >= _MIN_AFFECTED_CUSTOMER_COUNT and is_affected.mean() > _MAX_CHANGED_FRACTION


def _find_common_ratio(old: pd.Series, new: pd.Series) -> float | None:
    """Return the factor that turns most of `old` into `new`, if there is one."""
    ratios = new / old
    ratio = float(ratios.quantile(0.5, interpolation="lower"))
    return ratio if ((ratios - ratio).abs() <= _RATIO_TOLERANCE * abs(ratio)).mean() > 0.5 else None
