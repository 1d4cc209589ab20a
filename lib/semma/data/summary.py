"""What is known of a dataset as a whole, whichever of its rows are selected."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True, eq=False)
class DatasetSummary:
    """How a study's cases came about. Cases that are built for scoring have an empty one.

    Attributes
    ----------
    columns
        Each column that was read: source, column, type, label, role, missing, and what was excluded.
    funnel
        Each step from the rows read to the cases: step, rows, reason.
    timeline
        role, start (of the look-back), first and last (observation dates), end (of the horizon), cases,
        and mean (of the target; missing for under ten customers).
    excluded
        The values and cases that were left out: source, row, reason and more. It holds customers' data.
    split
        How the test cases were chosen, in words.
    out_of_time
        Whether the test cases follow the training cases.
    test_list_count
        The test cases over the whole portfolio's cases on one date: 2 for two full dates.
    warnings
        Why the figures may be too good, or mean something else.
    notices
        Other sentences for the reader of a report.
    digests
        A hash of each source.
    settings
        The values that took effect, for the study's keys that a step of Sample can change.
    """

    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    funnel: pd.DataFrame = field(default_factory=pd.DataFrame)
    timeline: pd.DataFrame = field(default_factory=pd.DataFrame)
    excluded: pd.DataFrame = field(default_factory=pd.DataFrame)
    split: str = ""
    out_of_time: bool = False
    test_list_count: float = 1.0
    warnings: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
