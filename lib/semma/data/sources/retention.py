"""How many of a source's recent customers have a row in each month, relative to the number expected.

A customer's probability of a row in one month depends on how many of the months before had one. Regular
customers then show a partial load clearly, while the season and new customers have little effect.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from semma.data.sources.extracts import PERIOD_COUNT, Extract
from semma.data.sql import timestamps
from semma.durations import Duration

_MAX_DEPTH = 6  # The earlier periods on which a probability is conditioned.
_MAX_BATCH_DELAY_DAYS = 4
_BATCH_FACTOR = 3
_RATIOS = np.arange(1, 101) / 100
_UPPER_BOUND_DEVIANCE = 4  # Two standard errors.


@dataclass(frozen=True)
class Retention:
    """One period, which ends at the timestamp `end`. The arrays are by stratum of customers."""

    end: int
    customer_counts: NDArray
    active_counts: NDArray
    probabilities: NDArray

    @property
    def expected_count(self) -> float:
        return float(self.customer_counts @ self.probabilities)

    @property
    def ratio(self) -> float:
        """The most likely factor on every customer's probability, up to 1."""
        return float(_RATIOS[self._compute_log_likelihoods(_RATIOS).argmax()])

    @property
    def upper_bound(self) -> float:
        return float(_RATIOS[self.compute_deviance(_RATIOS) <= _UPPER_BOUND_DEVIANCE].max())

    def compute_deviance(self, ratios: NDArray | float) -> NDArray:
        """Return twice the log likelihood by which `ratio` explains the counts better than `ratios`."""
        return 2 * (self._compute_log_likelihoods(self.ratio) - self._compute_log_likelihoods(ratios))

    def _compute_log_likelihoods(self, ratios: NDArray | float) -> NDArray:
        scaled = np.multiply.outer(ratios, self.probabilities).clip(1e-9, 1 - 1e-9)
        inactive_counts = self.customer_counts - self.active_counts
        return np.log(scaled) @ self.active_counts + np.log1p(-scaled) @ inactive_counts


def get_retention_period(extract: Extract) -> Duration:
    return extract.history.period if extract.history else Duration(1, "month")


def measure_retention(extract: Extract) -> list[Retention]:
    """Return the retention of each period that has enough earlier ones, the latest first."""
    if not extract.period or extract.days.empty:
        return []
    ends = _list_period_ends(extract)
    patterns = extract.sources.query_frame(
        "SELECT bits, COUNT(*) AS customers FROM (SELECT BIT_OR(1 << period) AS bits "
        f'FROM ({extract.select_rows(ends)}) GROUP BY "owner") GROUP BY 1'
    )
    start = extract.days["first"].min()
    # The oldest period counts if it is nearly complete. A history's one row makes it so.
    is_periodic = extract.history and not extract.history.repeats
    period_count = np.count_nonzero(start <= (ends[:-1] if is_periodic else ends[1:] - np.diff(ends) // 5))
    if period_count < 2:
        return []
    is_active = (patterns["bits"].to_numpy()[:, None] >> np.arange(PERIOD_COUNT) & 1)[:, :period_count]
    depth, weights = int(np.clip(period_count - 3, 1, _MAX_DEPTH)), patterns["customers"].to_numpy()

    def count_by_stratum(activity: NDArray) -> NDArray:
        """Return the customers, and those active in the first column, by their active periods after it."""
        strata = activity[:, 1 : depth + 1].sum(axis=1)
        return np.array(
            [np.bincount(strata, each, depth + 1)[1:] for each in (weights, weights * activity[:, 0])]
        )

    counts = [count_by_stratum(is_active[:, lag:]) for lag in range(period_count - depth)]
    # With two periods, the fraction of the last one's customers who had a row before is the only estimate.
    references = counts[1:] or [count_by_stratum(is_active[:, ::-1])]
    retentions = []
    for lag, (customer_counts, active_counts) in enumerate(counts[: len(references)]):
        totals, active_totals = np.sum(references[lag : lag + _MAX_DEPTH], axis=0)
        probabilities = (active_totals + active_totals.sum() / max(totals.sum(), 1)) / (totals + 2)
        retentions.append(Retention(int(ends[lag]), customer_counts, active_counts, probabilities))
    return retentions


def _list_period_ends(extract: Extract) -> NDArray:
    """Return the last month starts earlier where it would fall between a monthly batch and a delayed one."""
    ends, days = extract.list_period_ends(get_retention_period(extract)), extract.days
    earlier_start = ends[1] - _MAX_BATCH_DELAY_DAYS * timestamps.DAY
    just_before = days["rows"][days["last"].between(earlier_start, ends[1], inclusive="right")]
    if not extract.history and just_before.max() > _BATCH_FACTOR * days["rows"][days["last"] > ends[1]].max():
        ends[1:] -= _MAX_BATCH_DELAY_DAYS * timestamps.DAY
    return ends
