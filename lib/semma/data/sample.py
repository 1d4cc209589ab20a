"""Drawing a sample of the table's rows, or of the customers.

Each has a seeded draw below 1. A uniform sample is those under one threshold. Oversampling includes events
up to a higher one, so the rates are exact and the priors can be corrected.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from semma.data.builder import Builder
from semma.data.partition import hash_to_uniform
from semma.data.sources.funnel import LEFT_OUT, NO_TARGET, Funnel
from semma.data.sql.clauses import get_table_name
from semma.data.targets import labels

NOT_DRAWN = "cases passed over in oversampling"

_ID_BATCH_SIZE = 1_000_000


@dataclass(frozen=True)
class Sample:
    """The rows or customers that were drawn.

    drawn: `row_no` or `customer`, and `draw`.
    base_rate, event_rate: the inclusion probabilities of any case, and of an event.
    classes: the event's classes, determined on the whole table.
    """

    drawn: pd.DataFrame
    event_share: float | None
    base_rate: float
    event_rate: float
    classes: list[str]

    def oversample(self, observations: pd.DataFrame, is_training: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the subset of `is_training` that has `event_share` events, and the logit correction."""
        if not self.event_share:
            return is_training, 0.0
        event = observations["y"].to_numpy() == 1
        non_events = np.flatnonzero(is_training & ~event)
        non_event_count = max(
            1, round((is_training & event).sum() * (1 - self.event_share) / self.event_share)
        )
        surplus = non_events[
            np.argsort(observations["draw"].to_numpy()[non_events], kind="stable")[non_event_count:]
        ]
        kept = is_training.copy()
        kept[surplus] = False
        return kept, float(
            np.log(self.base_rate * (1 - len(surplus) / max(len(non_events), 1)) / self.event_rate)
        )


def draw_sample(builder: Builder, funnel: Funnel, include_churned: bool) -> Sample:
    assert builder.study.sample
    sample = (
        _sample_rows(builder, funnel)
        if builder.recipe.target_column
        else _sample_customers(builder, include_churned)
    )
    funnel.count(
        f"{'Rows' if 'row_no' in sample.drawn else 'Customers'} drawn for the sample", len(sample.drawn)
    )
    if sample.base_rate < 1:
        funnel.notices.append(f"The study uses a sample of about {sample.base_rate * 100:.2g}% of the data.")
    return sample


def _hash_customers(builder: Builder, customers: np.ndarray) -> np.ndarray:
    parts = np.array_split(customers, len(customers) // _ID_BATCH_SIZE + 1)
    return np.concatenate(
        [hash_to_uniform(builder.sources.decode_ids(part), builder.study.seed, "sample") for part in parts]
    )


def _sample_rows(builder: Builder, funnel: Funnel) -> Sample:
    """Sample the table's rows, stratified by class. Ranks replace draws, so the fractions are exact."""
    study = builder.study
    assert study.sample
    rows = builder.sources.query_frame(
        f"SELECT row_no, customer FROM {get_table_name('table')} ORDER BY row_no"
    )
    target = builder.read_target_values(rows)
    funnel.count(LEFT_OUT, target.isna().sum(), NO_TARGET)
    rows, target = rows[target.notna()], target.dropna()
    classes = labels.choose_event(target, study) if labels.has_classes(target, study) else []
    event = labels.encode_classes(target, classes) == 1 if classes else np.zeros(len(rows), bool)
    strata = pd.Series(_hash_customers(builder, rows["customer"].to_numpy())).groupby(event)
    draw = ((strata.rank(method="first") - 0.5) / strata.transform("size")).to_numpy()
    base_rate, event_fraction = min(1, study.sample.rows / max(len(rows), 1)), study.sample.event_share
    event_rate = (
        min(1, max(base_rate, event_fraction * study.sample.rows / event.sum()))
        if event_fraction and classes
        else base_rate
    )
    drawn = rows[["row_no"]].assign(draw=draw)[draw < np.where(event, event_rate, base_rate)]
    return Sample(drawn, event_fraction, base_rate, event_rate, classes)


def _sample_customers(builder: Builder, include_churned: bool) -> Sample:
    """Sample customers. The target is not known yet, so those with any event row are oversampled."""
    sources, settings = builder.sources, builder.study.sample
    assert settings
    customers = np.arange(
        len(sources.ids) if include_churned else sources.table_customer_count, dtype=np.int32
    )
    draw = _hash_customers(builder, customers)

    def find_threshold(values: np.ndarray, size: int) -> float:
        return float(np.partition(values, size)[size]) if len(values) > size else 1.0

    base_rate = event_rate = find_threshold(draw, settings.rows)
    has_event = np.zeros(len(customers), bool)
    if settings.event_share and (rows := builder.recipe.target.write_event_rows(builder.recipe)):
        has_event = np.isin(
            customers, sources.query_frame(f"SELECT DISTINCT customer FROM ({rows})")["customer"]
        )
        event_rate = max(
            base_rate, find_threshold(draw[has_event], round(settings.event_share * settings.rows))
        )
    drawn = pd.DataFrame({"customer": customers, "draw": draw})[
        draw < np.where(has_event, event_rate, base_rate)
    ]
    return Sample(drawn, settings.event_share, base_rate, event_rate, [])
