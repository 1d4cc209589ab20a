"""The points scorecard, as a scikit-learn classifier."""

from dataclasses import asdict, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from semma.columns import get_column_kind
from semma.errors import InputError, did_you_mean
from semma.points.backfitting import AdditiveModel, Term
from semma.points.binning import MAX_BIN_COUNT, Characteristic, fine_levels, fine_ranges
from semma.points.shapes import DOWN, FREE, UP
from semma.stats.column_values import convert_to_numbers
from semma.stats.privacy import MIN_GROUP_SIZE
from semma.stats.validation import (
    check_edges,
    check_groups,
    check_merges,
    check_names,
    check_sign,
    check_weights,
    convert_to_frame,
    encode_binary_target,
)
from semma.storage import State

_SCALING = ("base_points", "base_odds", "points_to_double")
_TABLE = ["input", "bin", "points", "count", "events", "event rate", "WoE", "IV"]


class PointsScorecard(ClassifierMixin, BaseEstimator):
    """Predicts one of two classes from a sum of whole points. The later class in sorted order is the event.

    More points mean less risk. Effects only rise or only fall unless the data clearly say otherwise.
    Columns of dates are not used, since later cases would all fall in the last band.

    Parameters
    ----------
    max_inputs : int, default 15
        The maximum number of features on the card.
    max_bands : int, default 8
        The maximum number of bins of a feature, besides those for special codes and missing values.
    base_points, base_odds : float, default 600 and 50
        A score of `base_points` means odds of `base_odds` to 1 against the event.
    points_to_double : float, default 20
        The points that double those odds.
    monotone : dict, optional
        "up" or "down" for each feature with which the risk may only rise, or only fall.
    bands : dict, optional
        For a number, the lower edges of its bins: `{"age": [25, 40, 60]}`. For a category, the levels to
        merge: `{"region": [["north", "east"]]}`. These are merged no further.
    special_codes : dict, optional
        Sentinel values, each to have its own bin: `{"late": [96, 98]}`. They are detected in the numbers
        that this, `bands` and `monotone` do not name.

    Attributes
    ----------
    points_ : DataFrame
        A row for each feature and bin, with its points, and the training rows' count, events, event rate,
        WoE and IV. These are empty for a bin of one to nine customers.
    characteristics_ : list
        The same card as data, the most important feature first.
    constant_ : int
        Points that every row gets: 0, unless the card has no feature.

    Examples
    --------
    >>> X = pd.DataFrame({"days_late": np.arange(600) % 30})
    >>> card = PointsScorecard().fit(X, X["days_late"] >= 20)
    >>> punctual, late = card.score_points(pd.DataFrame({"days_late": [2, 28]}))
    >>> card.inputs_, bool(punctual > late)
    (['days_late'], True)
    """

    def __init__(
        self,
        max_inputs: int = 15,
        max_bands: int = 8,
        base_points: float = 600,
        base_odds: float = 50,
        points_to_double: float = 20,
        monotone: dict[str, str] | None = None,
        bands: dict[str, Any] | None = None,
        special_codes: dict[str, Any] | None = None,
    ):
        self.max_inputs = max_inputs
        self.max_bands = max_bands
        self.base_points = base_points
        self.base_odds = base_odds
        self.points_to_double = points_to_double
        self.monotone = monotone
        self.bands = bands
        self.special_codes = special_codes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, customers: Any = None) -> Self:
        """`customers` says who each row is. A level that under ten of them have is not learned."""
        frame = self._to_frame(X, reset=True)
        classes, target = encode_binary_target(y, len(frame))
        counted = np.asarray(sample_weight) != 0
        if counted.shape == target.shape and not counted.all():
            if not counted.any():
                raise InputError("Every `sample_weight` is zero, so there is nothing to learn from.")
            customers = check_groups(len(frame), customers)[counted]
            frame, target, sample_weight = frame[counted], target[counted], np.asarray(sample_weight)[counted]
        self.fit_codes(frame, target, sample_weight, customers).classes_ = classes
        return self

    def fit_codes(self, frame: pd.DataFrame, target: np.ndarray, sample_weight: Any, customers: Any) -> Self:
        """As `fit`, for a `target` of 1.0 and 0.0. It may lack either, as a small fold can."""
        self._check_settings(frame)
        self.classes_ = np.array([0, 1])
        weights, people = check_weights(sample_weight, len(frame)), check_groups(len(frame), customers)
        # Unequal weights carry less evidence than as many equal ones, whatever their scale.
        model = AdditiveModel(target, weights * weights.sum() / (weights @ weights))
        terms = (self._compute_term(str(name), column, people) for name, column in frame.items())
        model.select([term for term in terms if term and np.ptp(term.bands)], self.max_inputs)
        model.coarsen(self.max_bands)
        self._scale(model, None if customers is None else people)
        return self

    def score_points(self, X: Any) -> np.ndarray:
        """Each row's total."""
        return self.constant_ + self.input_points(X).to_numpy(int).sum(axis=1)

    def input_points(self, X: Any) -> pd.DataFrame:
        """Rows × the card's inputs: the points that each gives."""
        check_is_fitted(self)
        frame = self._to_frame(X, reset=False)
        points = {
            each.column: np.array(each.points)[each.bands(frame[each.column])]
            for each in self.characteristics_
        }
        return pd.DataFrame(points, frame.index, copy=False)

    def contributions(self, X: Any) -> pd.DataFrame:
        """Rows × the card's inputs: how far each raises the log odds above the training rows' average.

        These are the exact Shapley values.
        """
        return (self.average_points_ - self.input_points(X)) / self._points_per_logit

    def log_odds(self, points: Any) -> Any:
        """The log odds of the event at a total of `points`."""
        return (self.base_points - points) / self._points_per_logit - np.log(self.base_odds)

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.log_odds(self.score_points(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        probability = expit(self.decision_function(X))
        return np.column_stack([1 - probability, probability])

    def predict(self, X: Any) -> np.ndarray:
        likelier = (self.decision_function(X) > 0).astype(int)
        return self.classes_[likelier]

    @property
    def inputs_(self) -> list[str]:
        return [each.column for each in self.characteristics_]

    @property
    def points_(self) -> pd.DataFrame:
        tables = [
            _build_bin_table(each, *counts)
            for each, counts in zip(self.characteristics_, self.counts_, strict=True)
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_TABLE)

    def to_state(self) -> State:
        return {name: getattr(self, name) for name in _SCALING} | {
            "classes": self.classes_.tolist(),
            "characteristics": list(map(asdict, self.characteristics_)),
            "constant": self.constant_,
            "average_points": self.average_points_,
            "counts": self.counts_,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        self = cls(**{name: state[name] for name in _SCALING})
        self.classes_, self.constant_ = np.array(state["classes"]), state["constant"]
        self.characteristics_ = [Characteristic(**each) for each in state["characteristics"]]
        self.average_points_, self.counts_ = state["average_points"], state["counts"]
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.classifier_tags.multi_class = False
        return tags

    @property
    def _points_per_logit(self) -> float:
        return self.points_to_double / np.log(2)

    def _to_frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """A frame's columns are found by name, so their order is free. An array's are found by place."""
        frame, named = convert_to_frame(X), isinstance(X, pd.DataFrame)
        if not reset and not named and hasattr(self, "feature_names_in_"):
            names = self.feature_names_in_
            frame, named = (
                (frame.set_axis(names, axis=1), True) if len(names) == frame.shape[1] else (frame, False)
            )
        if reset or not named:
            validate_data(self, frame if named else frame.to_numpy(), reset=reset, skip_check_array=True)
        for name in [] if reset else self.inputs_:
            if name not in frame:
                raise InputError(
                    f'The card has an input "{name}", which these rows lack.{did_you_mean(name, frame)}'
                )
        return frame

    def _check_settings(self, frame: pd.DataFrame) -> None:
        for name, least in (("max_inputs", 1), ("max_bands", 2)):
            if not isinstance(value := getattr(self, name), Integral) or value < least:
                raise InputError(f"`{name}` must be a whole number of {least} or more, not {value!r}.")
        for name in _SCALING:
            if not isinstance(value := getattr(self, name), Real) or not 0 < float(value) < np.inf:
                raise InputError(f"`{name}` must be a number above 0, not {value!r}.")
        check_names({name: getattr(self, name) for name in ("monotone", "bands", "special_codes")}, frame)

    def _compute_term(self, name: str, given: pd.Series, customers: np.ndarray) -> Term | None:
        """An input in fine bands, or in the analyst's."""
        kind = get_column_kind(given)
        sign = check_sign(self.monotone, name, kind)
        bands, special = (self.bands or {}).get(name), (self.special_codes or {}).get(name)
        if (kind != "number" and special is not None) or (kind == "date" and bands is not None):
            raise InputError(f'"{name}" is a {kind}, so it cannot have these bands or special codes.')
        if kind == "date":
            return None
        if kind == "category":
            fine = fine_levels(name, given, customers, check_merges(name, bands or [], given))
            return Term(fine, fine.bands(given), FREE, bands is not None)
        values = convert_to_numbers(given)
        if special is not None or sign:
            special = _check_codes(name, [] if special is None else special)
        if bands is None:
            fine = fine_ranges(name, values, customers, special)
        else:
            fine = Characteristic(name, check_edges(name, bands), special or [])
        if fine.size > MAX_BIN_COUNT:
            raise InputError(f'"{name}" has {fine.size:,} bands. A card takes up to {MAX_BIN_COUNT}.')
        return Term(fine, fine.number_bands(values), {1: UP, -1: DOWN}.get(sign), bands is not None)

    def _scale(self, model: AdditiveModel, customers: np.ndarray | None) -> None:
        """Turn effects into whole points, with the intercept shared out among the inputs."""
        lines, total = (
            [],
            self.base_points - (model.intercept + np.log(self.base_odds)) * self._points_per_logit,
        )
        for term in model.terms:
            size, exact = len(term.effects), -term.effects * self._points_per_logit
            shares = np.bincount(term.bands, model.weights, size) / model.weights.sum()
            points = np.round(exact - shares @ exact).astype(int)
            total += shares @ (exact - points)
            if np.ptp(points[shares > 0]):
                lines.append((term, points, shares))
        lines.sort(key=lambda line: -line[2] @ np.abs(line[1]))
        self.constant_ = 0 if lines else round(total)
        self.characteristics_, self.counts_, averages = [], [], []
        for index, (term, points, shares) in enumerate(lines):
            points += (round(total) + index) // len(lines)
            self.characteristics_.append(replace(term.characteristic, points=points.tolist()))
            self.counts_.append(_counts(term.bands, len(points), model.y, customers))
            averages.append(shares @ points)
        self.average_points_ = np.array(averages)


def _check_codes(name: str, codes: Any) -> list[float]:
    if np.ndim(codes) != 1 or not all(isinstance(code, Real) for code in codes):
        raise InputError(f'The special codes of "{name}" must be a list of numbers, not {codes!r}.')
    return sorted({float(code) for code in codes})


def _counts(bands: np.ndarray, size: int, y: np.ndarray, customers: np.ndarray | None) -> np.ndarray:
    """The rows and the events in each band; NaN where they would describe a handful of customers."""
    counts = np.array([np.bincount(bands, None, size), np.bincount(bands, y, size)], float)
    holders = (
        counts[0]
        if customers is None
        else np.bincount(pd.unique(customers * size + bands) % size, None, size)
    )
    counts[:, (holders > 0) & (holders < MIN_GROUP_SIZE)] = np.nan
    return counts


def _build_bin_table(characteristic: Characteristic, count: np.ndarray, events: np.ndarray) -> pd.DataFrame:
    """Weight of evidence is the log of a band's share of non-events over its share of events."""
    count_or_none = np.where(count > 0, count, np.nan)
    # Half a row keeps it finite in a band of one class.
    good, bad = (np.maximum(each, 0.5) / max(np.nansum(each), 1) for each in (count_or_none - events, events))
    evidence = np.log(good / bad)
    columns = [characteristic.column, characteristic.labels, characteristic.points]
    columns += [pd.array(count, "Int64"), pd.array(events, "Int64"), events / count_or_none]
    return pd.DataFrame(dict(zip(_TABLE, [*columns, evidence, (good - bad) * evidence], strict=True)))
