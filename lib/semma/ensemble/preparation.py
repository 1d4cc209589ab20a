"""From a raw frame to the numbers that models see."""

import re
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from semma.columns import get_column_kind
from semma.ensemble import encoding
from semma.ensemble.encoding import Bands, Number, Part
from semma.ensemble.folds import subsample
from semma.errors import InputError, did_you_mean
from semma.stats.categories import MAX_INDICATOR_COUNT, Category
from semma.stats.column_values import convert_to_numbers
from semma.stats.privacy import MIN_GROUP_SIZE
from semma.stats.validation import (
    check_edges,
    check_groups,
    check_merges,
    check_names,
    check_sign,
    convert_to_frame,
)
from semma.storage import State

_MOMENT_ROWS = 50_000
_MIN_ID_ROWS = 20
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|no|nr|num|number|index|row)$)|[a-z]I[Dd]$")
_TABLE = ["column", "type", "missing", "used", "imputed", "transformed", "grouped", "set aside"]


class Preparation(BaseEstimator):
    """Imputes, encodes, transforms and sets aside columns, by what it learns from the training rows.

    It never sees the target, so one preparation serves all folds.

    Args:
        bands: For a number, the edges at which its bands begin: {"age": [25, 40, 60]}.
            For a category, the levels to merge: {"region": [["north", "east"]]}.
        monotone: "up" or "down" for each input with which predictions may only rise, or only fall.
        untransformed: Numbers that get no logarithm, however skewed they are.

    Attributes:
        table_: A row for each column: column, type, missing, used, imputed, transformed, grouped, set aside.
        inputs_: The names of the columns in use.
        terms_: The names of the columns that `transform` returns.
    """

    def __init__(self, bands: Any = None, monotone: Any = None, untransformed: Any = None):
        self.bands = bands
        self.monotone = monotone
        self.untransformed = untransformed

    def fit(self, X: Any, y: object = None, customers: Any = None) -> Self:
        """`customers` says who each row is. A level that under ten of them have is not learned."""
        frame = convert_to_frame(X)
        check_names(self.get_params(), frame)
        codes = check_groups(len(frame), customers)
        found = {name: self._examine(name, frame[name], codes) for name in frame}
        serials = [name for name, (parts, _) in found.items() if parts and _is_serial(name, frame[name])]
        # The one column that a caller offers is meant as an input, whatever it looks like.
        if isinstance(X, pd.DataFrame) and len(serials) < sum(bool(parts) for parts, _ in found.values()):
            for name in serials:
                found[name] = (
                    [],
                    found[name][1] | _set_aside("like an id: a different whole number in each row"),
                )
        self.parts_ = [part for parts, _ in found.values() for part in parts]
        self.table_ = pd.DataFrame([row for _, row in found.values()], columns=_TABLE).astype({"used": bool})
        terms = self._terms(self.encode(frame.iloc[subsample(len(frame), _MOMENT_ROWS)]))
        self.mean_, spread = terms.mean(axis=0), terms.std(axis=0)
        # A rare level or flag, scaled to unit variance, would drown the other terms.
        is_flag = ((terms == terms.min(axis=0)) | (terms == terms.max(axis=0))).all(axis=0)
        self.spread_ = np.where(is_flag, np.maximum(spread, 0.5), np.where(spread > 1e-9, spread, 1))
        return self

    def fit_transform(self, X: Any, y: object = None) -> pd.DataFrame:
        return self.fit(X).transform(X)

    def transform(self, X: Any) -> pd.DataFrame:
        """The standardised terms that regression and networks see."""
        frame = convert_to_frame(X)
        return pd.DataFrame(self.expand(self.encode(frame)), index=frame.index, columns=self.terms_)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """What trees see: a number, NaN or category code for each part."""
        for name in self.inputs_:
            if name not in frame:
                unused = [column for column in frame if column not in self.inputs_]
                raise InputError(
                    f'The model was trained with a column "{name}", which these rows lack.'
                    + (did_you_mean(name, unused) or " Add it, even if it is empty.")
                )
        encoded = np.empty((len(frame), len(self.parts_)), dtype=np.float32, order="F")
        for index, part in enumerate(self.parts_):
            encoded[:, index] = part.encode(frame[part.column])
        return np.ascontiguousarray(encoded)

    def expand(self, encoded: np.ndarray) -> np.ndarray:
        """The standardised terms of encoded rows."""
        terms = self._terms(encoded)
        terms -= self.mean_
        terms /= self.spread_
        return np.ascontiguousarray(terms)

    @property
    def inputs_(self) -> list[str]:
        return list(dict.fromkeys(part.column for part in self.parts_))

    @property
    def terms_(self) -> list[str]:
        return [term for part in self.parts_ for term in part.terms]

    @property
    def signs_(self) -> np.ndarray:
        """For each column of `encode`: 1 if predictions may only rise with it, -1 if only fall, else 0."""
        return np.array([part.sign for part in self.parts_], dtype=int)

    @property
    def term_signs_(self) -> np.ndarray:
        return np.array([sign for part in self.parts_ for sign in part.signs], dtype=int)

    def to_state(self) -> State:
        return {"parts": [asdict(part) for part in self.parts_], "mean": self.mean_, "spread": self.spread_}

    @classmethod
    def from_state(cls, state: State) -> Self:
        self = cls()
        self.parts_ = [
            (Category if "levels" in part else Bands if "edges" in part else Number)(**part)
            for part in state["parts"]
        ]
        self.mean_, self.spread_ = state["mean"], state["spread"]
        return self

    def _examine(
        self, name: str, given: pd.Series, customers: np.ndarray
    ) -> tuple[list[Part], dict[str, Any]]:
        """The parts that a column yields, and its row of the table."""
        kind, bands = get_column_kind(given), (self.bands or {}).get(name)
        sign = check_sign(self.monotone, name, kind)
        missing = int((np.isnan(convert_to_numbers(given)) if kind == "number" else given.isna()).sum())
        row = dict.fromkeys(_TABLE, "") | {"column": name, "type": kind, "missing": missing, "used": True}
        if missing == len(given):
            return [], row | _set_aside("empty")
        if kind == "category":
            distinct = given.nunique()
            if distinct > max(_MIN_ID_ROWS, 0.9 * (len(given) - missing)):
                return [], row | _set_aside("like an id: nearly every value is different")
            category = Category.learn(name, given, customers, check_merges(name, bands or [], given))
            if not category.terms or not category.levels:
                why = "constant" if distinct == 1 else f"no two levels of {MIN_GROUP_SIZE} customers or more"
                return [], row | _set_aside(why)
            return [category], row | _describe_category(category, distinct, missing)
        if bands is not None:
            if kind == "date":
                raise InputError(f'"{name}" is a date, which has no bands. Derive a number of days from it.')
            edges = check_edges(name, bands)
            grouped = "bands from " + ", ".join(f"{edge:.15g}" for edge in edges)
            imputed = "as a band of its own" * bool(missing)
            return [Bands(name, edges, sign)], row | {"grouped": grouped, "imputed": imputed}
        numbers = [
            replace(part, sign=sign, knee=part.knee * (name not in (self.untransformed or ())))
            for part in encoding.learn_parts(name, given, kind)
            if not sign or part.part in (None, "date")  # Months and weekdays go round.
        ]
        return [*numbers], row | (
            _describe_number(numbers, given, missing) if numbers else _set_aside("constant")
        )

    def _terms(self, encoded: np.ndarray) -> np.ndarray:
        by_part = np.ascontiguousarray(encoded.T, dtype=float)
        terms = [
            term for part, values in zip(self.parts_, by_part, strict=True) for term in part.expand(values)
        ]
        return np.array(terms, dtype=float).reshape(len(terms), len(encoded)).T


def _set_aside(why: str) -> dict[str, Any]:
    return {"used": False, "imputed": "", "transformed": "", "grouped": "", "set aside": why}


def _is_serial(name: str, given: pd.Series) -> bool:
    if len(given) < _MIN_ID_ROWS or get_column_kind(given) != "number" or not given.iloc[:100].is_unique:
        return False
    values = convert_to_numbers(given)
    if np.any(values != np.round(values)) or not given.is_unique:
        return False
    return bool(_ID_NAME.search(name)) or np.ptp(values) < 2 * len(values)


def _describe_category(category: Category, distinct: int, missing: int) -> dict[str, str]:
    bands = sorted(set(category.merged.values()))
    named = [level for level in category.levels if level is not None and level not in bands]
    rare = distinct - len(named) - len(category.merged)
    capped = f", the {MAX_INDICATOR_COUNT} commonest only" * (len(category.levels) > MAX_INDICATOR_COUNT)
    return {
        "imputed": ("as a level of its own" if None in category.levels else "as a rare level")
        * bool(missing),
        "transformed": f"an indicator for each level{capped}",
        "grouped": "; ".join(bands + [f"{rare:,} rare of {distinct:,} levels, as one"] * bool(rare)),
    }


def _describe_number(parts: list[Number], given: pd.Series, missing: int) -> dict[str, str]:
    first = parts[0]
    if first.part is None:
        values = convert_to_numbers(given)
        wild = np.count_nonzero((values < first.low) | (values > first.high))
        steps = [f"extreme values capped ({wild:,})"] * bool(wild) + ["standardised"]
        steps += ["also as a logarithm, being skewed"] * bool(first.knee)
    else:
        steps = [part.part.replace("date", "days since 1970") for part in parts if part.part]
    return {
        "imputed": ("the median" + ", with a flag" * first.flagged) * bool(missing),
        "transformed": ", ".join(steps),
    }
