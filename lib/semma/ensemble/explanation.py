"""What drives a fitted champion: Shapley values, importance, effect curves and the regression's terms."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semma.ensemble.attribution import ShapleyTables, mix_rows
from semma.ensemble.encoding import Part
from semma.ensemble.folds import subsample
from semma.ensemble.linear import coefficient_table
from semma.ensemble.pool import Pool
from semma.errors import InputError
from semma.points.scorecard import PointsScorecard
from semma.stats.categories import Category
from semma.stats.column_values import convert_to_numbers
from semma.stats.privacy import find_min_prefix_length, sort_with_customers

BASELINE = "(baseline)"

_MAX_ROWS, _PROBED_ROWS = 5000, 1000
_CURVE_ROWS, _CURVE_POINTS = 100, 10
# A curve turns round if it both rises and falls by this share of its range.
_TURN = 0.1


def score_name(column: str) -> str:
    """What a column of `predictions` is called among the inputs."""
    return f"{column} (score)"


@dataclass
class Explanation:
    """`champion` turns the members' predictions into its own. `sample` holds training rows, from `joined`.

    Each result is worked out when it is first asked for. Only the `tables` are stored.
    """

    pool: Pool
    champion: Callable[[np.ndarray], np.ndarray]
    sample: pd.DataFrame | None = None
    tables: ShapleyTables | None = None
    card: PointsScorecard | None = None  # The champion, if it is one. Its Shapley values are exact.

    @staticmethod
    def sample_of(
        pool: Pool, frame: pd.DataFrame, predictions: Any, baseline: Any, customers: np.ndarray
    ) -> pd.DataFrame:
        """Return some training rows, indexed by their `customers`."""
        rows = subsample(len(frame), _MAX_ROWS)
        return joined(pool, frame, predictions, baseline).iloc[rows].set_axis(customers[rows])

    def contributions(self, rows: pd.DataFrame) -> pd.DataFrame:
        if self.card:
            return self.card.contributions(rows)
        names = [part.column for part in self.pool.preparation.parts_] + _append_external_columns(self.pool)
        by_column = self.learned_tables().of(self._encode_rows(rows))
        values: dict[str, np.ndarray] = {}
        for name, column in zip(names, by_column.T, strict=True):  # A date has several columns.
            values[name] = values[name] + column if name in values else column
        return pd.DataFrame(values, rows.index)

    def learned_tables(self) -> ShapleyTables:
        if self.tables is None:
            predicted, parts = self._predict(self._rows), self.pool.preparation.parts_
            mixed = mix_rows(self._rows, predicted)
            scores = self.pool.objective.scores(self._predict(mixed))
            levels = {index: len(getattr(part, "levels", ())) for index, part in enumerate(parts)}
            for index, name in enumerate(_append_external_columns(self.pool), len(parts)):
                # A score that the champion ignores must get no credit at all.
                few = self._rows[:_PROBED_ROWS]
                if (
                    self._predict(few.assign(**{name: few[name].to_numpy()[::-1]})) != predicted[: len(few)]
                ).any():
                    levels[index] = 0
            self.tables = ShapleyTables.learn(
                self._encode_rows(mixed), scores, self._encode_rows(self._rows), levels
            )
        return self.tables

    @cached_property
    def importance(self) -> pd.DataFrame:
        sizes = self.contributions(self._rows).abs().mean().astype(float)
        table = sizes.sort_values(ascending=False, kind="stable").rename_axis("input")
        return table.reset_index(name="importance").assign(share=table.to_numpy() / (sizes.sum() or 1))

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        for models in self.pool.models.values():
            if list(models[0].pieces) == ["linear"]:
                fits = [(model.pieces["linear"], model.scale) for model in models]
                return coefficient_table(self.pool.rows(self._rows), fits)
        return pd.DataFrame(columns=["term", "coefficient", "standardised"])

    def curves(self, count: int) -> pd.DataFrame:
        parts = {
            part.column: part for part in self.pool.preparation.parts_ if not getattr(part, "part", None)
        }
        leading = [name for name in self.importance.query("importance > 0")["input"] if name in parts]
        curves = [self._compute_curve(parts[name]) for name in leading[:count]]
        return pd.concat(curves or [pd.DataFrame(columns=["input", "value", "prediction", "shape"])])

    @property
    def _rows(self) -> pd.DataFrame:
        if self.sample is None:
            raise InputError("A stored model keeps no training rows, so ask for this before storing it.")
        return self.sample

    def _compute_curve(self, part: Part) -> pd.DataFrame:
        grid = _make_grid(self._rows[part.column], part)
        rows = self._rows.iloc[np.tile(subsample(len(self._rows), _CURVE_ROWS), len(grid))]
        rows = rows.assign(**{part.column: np.repeat(grid, len(rows) // len(grid))})
        curve = self._predict(rows).reshape(len(grid), -1).mean(axis=1)
        shape = "levels" if isinstance(part, Category) else _classify_shape(curve)
        return pd.DataFrame({"input": part.column, "value": grid, "prediction": curve, "shape": shape})

    def _predict(self, rows: pd.DataFrame) -> np.ndarray:
        pool = self.pool
        given = {column: rows[score_name(column)].to_numpy() for column in pool.external.members.values()}
        return self.champion(pool.predictions(pool.scores(pool.rows(rows), -1), given, rows.get(BASELINE))[0])

    def _encode_rows(self, rows: pd.DataFrame) -> np.ndarray:
        beside = rows[_append_external_columns(self.pool)].to_numpy(np.float32)
        return np.hstack([self.pool.preparation.encode(rows), beside])


def joined(pool: Pool, frame: pd.DataFrame, predictions: Any, baseline: Any) -> pd.DataFrame:
    """All that a prediction rests on, as one frame. What is not given counts as missing."""
    given = dict(pd.DataFrame(predictions).rename(columns=score_name).items())
    given |= {} if baseline is None else {BASELINE: pd.Series(baseline)}
    beside = {
        name: given[name].to_numpy(float, na_value=np.nan) if name in given else np.nan
        for name in _append_external_columns(pool)
        if name not in pool.rules_
    }
    return pd.concat([frame, pd.DataFrame(beside, frame.index)], axis="columns") if beside else frame


def build_pair_table(pool: Pool) -> pd.DataFrame:
    """Return the pairs in at least half of a member's fold models. Columns: model, pair, share of fits."""
    names, rows = [part.name for part in pool.preparation.parts_], []
    for member, models in pool.models.items():
        pairs = [pair for model in models for pair in getattr(model.pieces.get("trees"), "pairs", ())]
        counts = Counter(f"{names[a]} {sign} {names[b]}" for a, sign, b, _ in pairs).most_common()
        rows += [(member, pair, count / len(models)) for pair, count in counts if 2 * count >= len(models)]
    return pd.DataFrame(rows, columns=["model", "pair", "share of fits"])


def _append_external_columns(pool: Pool) -> list[str]:
    return [
        *map(score_name, pool.external.members.values()),
        *[BASELINE] * pool.external.has_baseline,
        *pool.rules_,
    ]


def _make_grid(given: pd.Series, part: Part) -> np.ndarray:
    """The commonest levels, or round numbers that ten customers, by the index, reach at either end."""
    if isinstance(part, Category):
        return np.array(part.levels[:_CURVE_POINTS], dtype=object)
    values = convert_to_numbers(given)
    known, customers = sort_with_customers(
        np.where(np.isfinite(values), values, np.nan), given.index.to_numpy()
    )
    low, high = (
        min(find_min_prefix_length(each) - 1, (len(known) - 1) // 2) for each in (customers, customers[::-1])
    )
    inner = known[low : len(known) - high] if len(known) else np.zeros(1)
    grid = np.unique(inner)
    if len(grid) > _CURVE_POINTS + 2:
        shares = np.array([0.01, *np.linspace(0.05, 0.95, _CURVE_POINTS - 2), 0.99])
        grid = np.quantile(inner, shares, method="lower")
    return np.unique(grid.round(2 - int(np.floor(np.log10(np.ptp(grid) or 1)))))


def _classify_shape(curve: np.ndarray) -> str:
    rise, fall = (curve - np.minimum.accumulate(curve)).max(), (np.maximum.accumulate(curve) - curve).max()
    if min(rise, fall) > _TURN * np.ptp(curve):
        return "turns round"
    return "rises" if rise > fall else "falls" if fall else "flat"
