"""Early detection: how much of a model's skill is there how long before, and the warning that it gives."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from semma.errors import InputError
from semma.sequences.class_labels import class_numbers
from semma.sequences.event_log import EventLog
from semma.sequences.times import as_clock, as_times
from semma.stats.privacy import MIN_GROUP_SIZE

MAX_CASES = 50_000

_DAY = 86_400e6
_MOMENTS = 12
_ROUND_STEPS = np.array([float(f"{digit}e{power}") for power in range(-6, 16) for digit in (1, 2, 5)])


class EarlyDetection(NamedTuple):
    """Times are in `unit`: days for a dated log, else the log's own. Figures on under ten cases are missing.

    skill: a row for each moment, the first being the observation itself.
        before observation: how far back the histories were cut.
        before outcome: that plus the median time from observation to outcome; missing without outcome times.
        auc; share of skill: (auc − 0.5) as a share of the same at observation, missing if there is none then.
        flagged share: of all cases, those on the list; captured: of the outcomes, those on the list.
    warning: one row, on the outcomes that are on the list at observation.
        outcomes, warned, warned share.
        median gained: how long before observation they had come onto the list to stay.
        median warning, lower quartile, upper quartile: the time from then to the outcome, or without outcome
        times to the observation.
    """

    skill: pd.DataFrame
    warning: pd.DataFrame
    unit: str


def early_detection(
    model: Any,
    sequences: Any,
    y: Any,
    outcome_time: Any = None,
    *,
    sample_weight: np.ndarray | None = None,
    flagged: float = 0.1,
    random_state: int = 0,
) -> EarlyDetection:
    """Score the same cases with their histories cut ever earlier. Give cases that `model` did not learn from.

    Every case is cut by the same rule, counted back from its own observation (or, with no `until`, its last
    event) and never from its outcome, which would give the label away. At each moment the `flagged` share
    with the highest risk is on the list. Of very many cases, a sample is scored. `sample_weight`
    should average 1; the counts of outcomes and of warned cases are unweighted.
    """
    if len(model.classes_) != 2:
        raise InputError(f"Early detection needs two classes, but the model has {len(model.classes_)}.")
    if not 0 < flagged < 1:
        raise InputError(f"flagged is {flagged!r}, but must be a share between 0 and 1.")
    log = EventLog.of(sequences)
    labels = class_numbers(log, y, model.classes_)
    if labels.min() == labels.max():
        raise InputError("Early detection needs cases of both classes, but y holds only one.")
    unit = _DAY if log.dated else 1.0
    delays = _delays(log, outcome_time) / unit
    weights = np.ones(len(log)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    if len(weights) != len(log):
        raise InputError(f"sample_weight has {len(weights):,} values for {len(log):,} sequences.")
    if len(log) > MAX_CASES:
        random = np.random.default_rng(random_state)
        share = MAX_CASES / len(log)
        rows = np.concatenate([
            random.choice(found, int(np.ceil(share * len(found))), replace=False)
            for found in (np.flatnonzero(labels == label) for label in (0, 1))
        ])  # fmt: skip
        log, labels, delays, weights = log[rows], labels[rows], delays[rows], weights[rows]
    happened = labels == 1
    leads = _leads(log, unit)
    risks = np.array([model.predict_proba(_earlier(log, lead * unit))[:, 1] for lead in leads])
    listed = np.array([_on_list(risk, flagged, weights) for risk in risks])
    auc = np.array([roc_auc_score(happened, risk, sample_weight=weights) for risk in risks])
    enough = happened.sum() >= MIN_GROUP_SIZE
    skill = pd.DataFrame(
        {
            "before observation": leads,
            "before outcome": leads
            + (_compute_quantile(delays[happened], weights[happened], 0.5) if enough else np.nan),
            "auc": auc,
            "share of skill": (auc - 0.5) / (auc[0] - 0.5) if auc[0] > 0.5 else np.nan,
            "flagged share": np.average(listed, 1, weights),
            "captured": np.average(listed[:, happened], 1, weights[happened]) if enough else np.nan,
        }
    )
    warned = happened & listed[0]
    gained = leads[np.logical_and.accumulate(listed[:, warned]).sum(axis=0) - 1]
    times = gained + (0 if outcome_time is None else delays[warned])
    figures = {
        "warned": warned.sum(),
        "warned share": weights[warned].sum() / weights[happened].sum(),
        "median gained": _compute_quantile(gained, weights[warned], 0.5),
        "median warning": _compute_quantile(times, weights[warned], 0.5),
        "lower quartile": _compute_quantile(times, weights[warned], 0.25),
        "upper quartile": _compute_quantile(times, weights[warned], 0.75),
    }
    if warned.sum() < MIN_GROUP_SIZE:
        figures = dict.fromkeys(figures, np.nan)
    warning = pd.DataFrame([{"outcomes": happened.sum(), **figures}])
    return EarlyDetection(skill, warning, "days" if log.dated else "time units")


def _delays(log: EventLog, outcome_time: Any) -> np.ndarray:
    """From each observation to its outcome, on the log's clock."""
    delays = np.full(len(log), np.nan)
    if outcome_time is None:
        return delays
    times = as_times(log.align(outcome_time, "outcome_time"), "outcome_time")
    if len(times) != len(log) or (times.dtype.kind == "M") != log.dated:
        kind = "date" if log.dated else "number"
        raise InputError(
            f"outcome_time needs a {kind} for each of the {len(log):,} sequences, or a missing value."
        )
    # A case with no events and no `until` has no moment to count from.
    known = ~pd.isna(times) & ((log.until is not None) | (log.lengths > 0))
    delays[known] = as_clock(times[known]) - log.horizons()[known]
    return delays


def _leads(log: EventLog, unit: float) -> np.ndarray:
    """Round, equal steps back from the observation, until most histories have not begun."""
    filled = log.lengths > 0
    spans = (log.horizons()[filled] - log.clock()[log.offsets[:-1][filled]]) / unit
    if not spans.any():
        return np.zeros(1)
    reach = np.quantile(spans[spans > 0], 0.75)
    step = _ROUND_STEPS[np.searchsorted(_ROUND_STEPS[:-1], reach / (2 * _MOMENTS))]
    if log.times.dtype.kind == "i":
        step = max(step, 1)
    return (np.arange(int(reach / step) + 1) * step).round(6)


def _earlier(log: EventLog, lead: float) -> EventLog:
    until = log.horizons() - lead
    return log.cut(until.round().astype(np.int64).view("datetime64[us]") if log.dated else until)


def _compute_quantile(
    values: np.ndarray, weights: np.ndarray, fraction: float, interpolate: bool = True
) -> float:
    """Return the quantile of `values` other than NaN, as if each were repeated `weights` times.

    It lies between two order statistics, or without `interpolate` is the higher one.
    """
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.nan
    cumulative = weights[order].cumsum()
    position = fraction * max(cumulative[-1] - 1, 0)
    indices = np.searchsorted(cumulative[:-1], [np.floor(position), np.ceil(position)], side="right")
    lower, higher = values[order[indices]]
    return float(lower + (higher - lower) * (position % 1) if interpolate else higher)


def _on_list(risk: np.ndarray, share: float, weights: np.ndarray) -> np.ndarray:
    """The riskiest cases. Those tied at the edge are all on or all off, whichever is nearer the share."""
    edge = _compute_quantile(risk, weights, 1 - share, interpolate=False)
    above, with_ties = risk > edge, risk >= edge
    min_fraction, max_fraction = np.average([above, with_ties], 1, weights)
    if with_ties.all() or (above.any() and share - min_fraction < max_fraction - share):
        return above
    return with_ties
