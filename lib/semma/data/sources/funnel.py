"""What became of every row on the way to cases."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

LEFT_OUT = "Left out"

NO_TARGET = "cases with no target"
NO_OBSERVATION_DATE = "rows with no observation date"
NO_SPLIT_TIME = "cases with no time to split by"
NO_HISTORY_IN_HORIZON = "cases with no history in their horizon"
HORIZON_NOT_COVERED = "cases whose horizon the source of outcomes does not cover"
# Cases that are excluded for missing data, and not by design, may differ from the rest.
MISSING_DATA_REASONS = frozenset(
    {NO_TARGET, NO_OBSERVATION_DATE, NO_SPLIT_TIME, NO_HISTORY_IN_HORIZON, HORIZON_NOT_COVERED}
)


@dataclass
class Funnel:
    """The row counts of each step. `excluded_cases` has the customer, as_of and reason of each exclusion."""

    steps: dict[tuple[str, str], int] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    excluded_cases: list[pd.DataFrame] = field(default_factory=list)

    def copy(self) -> Funnel:
        return Funnel(dict(self.steps), [*self.notices], [*self.warnings], [*self.excluded_cases])

    def count(self, step: str, row_count: Any, reason: str = "") -> None:
        if row_count or not reason:
            self.steps[step, reason] = self.steps.get((step, reason), 0) + int(row_count)

    def exclude(self, observations: pd.DataFrame, is_excluded: Any, reason: str) -> pd.DataFrame:
        """Return `observations` without those where `is_excluded`, and record them under `reason`."""
        if not (is_excluded := np.asarray(is_excluded, bool)).any():
            return observations
        self.count(LEFT_OUT, is_excluded.sum(), reason)
        self.excluded_cases.append(observations.loc[is_excluded, ["customer", "as_of"]].assign(reason=reason))
        return observations[~is_excluded].reset_index(drop=True)

    def describe_exclusions(self) -> str:
        reasons = [
            f"{reason} ({row_count:,})"
            for (step, reason), row_count in self.steps.items()
            if step == LEFT_OUT
        ]
        return f" Left out: {'; '.join(reasons)}." if reasons else ""

    def to_frame(self) -> pd.DataFrame:
        row_count = [(step, row_count, reason) for (step, reason), row_count in self.steps.items()]
        return pd.DataFrame(row_count, columns=["step", "rows", "reason"])

    def list_sentences(self) -> list[str]:
        """Return the notices, and each count that has a reason."""
        counts = [
            f"{step}, {reason}: {row_count:,}." for (step, reason), row_count in self.steps.items() if reason
        ]
        return [*self.notices, *counts]
