"""A limit for each customer that normal behaviour exceeds at a chosen rate, and its back-test.

In the back-test, `limits` has a column for each method, and a row for each test case.
"""

from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.ranking import Ranking
from semma.columns import to_numbers
from semma.errors import InputError
from semma.stats.groups import encode_groups
from semma.stats.intervals import compute_mean_rate_interval, compute_rate_difference
from semma.stats.levels import Levels
from semma.stats.privacy import MIN_GROUP_SIZE, has_enough_customers
from semma.stats.quantile_bins import compute_quantile_edges
from semma.storage import State

if TYPE_CHECKING:
    from lightgbm import Booster

FLAT = "one limit for everyone"
MULTIPLE = "a multiple of the usual amount"
FIFTHS = ("smallest", "second", "middle", "fourth", "largest")

_FOLD_COUNT = 4
_MAX_ROW_COUNT = 60_000
_MAX_TREE_COUNT = 150
# Sizes below are counted in expected alerts, since the rows above a quantile are what pin it down.
_MIN_ALERTS_FOR_TREES = 30
_ALERTS_PER_BIN = 20
_ALERTS_PER_LEAF = 6


class PersonalLimits:
    """The predicted amount plus an allowance, so that `alert_rate` of normal amounts lie above it.

    The allowance starts from the typical residual at that size of prediction. Quantile trees then widen
    it for erratic customers and narrow it for steady ones. Last, it is conformally calibrated on out-of-fold
    values within each fifth of predicted size.

    After `fit`, `oof_` holds the training rows' limits, each from trees that did not see the row.
    """

    def __init__(self, alert_rate: float = 0.05, random_state: int = 0) -> None:
        self.alert_rate = alert_rate
        self.random_state = random_state

    def fit(
        self, X: pd.DataFrame, predicted: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None
    ) -> Self:
        """`predicted` must be out-of-fold. Rows that lack it or `y` are passed over."""
        predicted, y = np.asarray(predicted, dtype=float), np.asarray(y, dtype=float)
        known = np.isfinite(predicted) & np.isfinite(y)
        self._validate(int(known.sum()))
        alerts = known.sum() * self.alert_rate
        bin_count = int(np.clip(alerts // _ALERTS_PER_BIN, 1, 5))
        self.edges_ = compute_quantile_edges(predicted[known], bin_count)
        self.knots_, self.misses_ = _compute_typical_residuals(predicted[known], y[known])
        # A limit below zero would alert on a customer who used nothing.
        self.never_negative_ = bool((y[known] >= 0).mean() >= 0.9)
        self.inputs_ = {name: Levels.of(column) for name, column in X.items()}
        self.trees_: Booster | None = None

        scaled = np.where(known, y - predicted, np.nan) / self._compute_scale(predicted)
        learned = np.zeros(len(y))
        if alerts >= _MIN_ALERTS_FOR_TREES:
            learned = self._fit_trees(X, predicted, scaled, encode_groups(groups))
        excess, bin_codes = scaled - learned, np.searchsorted(self.edges_, predicted, side="right")
        if self.never_negative_:  # these rows cannot alert, so they must not use up the rate
            excess[y <= 0] = np.nanmin(excess)
        # With Weibull's positions, a new row exceeds the quantile at just the rate asked for.
        excess_by_bin = (excess[known & (bin_codes == code)] for code in range(len(self.edges_) + 1))
        self.offsets_ = np.array(
            [np.quantile(rows, 1 - self.alert_rate, method="weibull") for rows in excess_by_bin]
        )
        self.oof_ = self._compute_limits(predicted, learned)
        return self

    def limit(self, X: pd.DataFrame, predicted: ArrayLike) -> NDArray:
        """Each row's limit; NaN where there is no prediction. An amount above it is an alert."""
        predicted = np.asarray(predicted, dtype=float)
        return self._compute_limits(predicted, self._predict_trees(self.trees_, X, predicted))

    def to_state(self) -> State:
        return {
            "alert_rate": self.alert_rate,
            "edges": self.edges_,
            "offsets": self.offsets_,
            "knots": self.knots_,
            "misses": self.misses_,
            "never_negative": self.never_negative_,
            "inputs": [{"name": name, "type": v.kind, "cuts": v.cuts} for name, v in self.inputs_.items()],
            "trees": self._serialize_trees(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        limits = cls(state["alert_rate"])
        limits.edges_, limits.offsets_ = state["edges"], state["offsets"]
        limits.knots_, limits.misses_ = state["knots"], state["misses"]
        limits.never_negative_ = state["never_negative"]
        limits.inputs_ = {item["name"]: Levels(item["type"], item["cuts"]) for item in state["inputs"]}
        limits.trees_ = None
        if state["trees"]:
            from lightgbm import Booster

            limits.trees_ = Booster(model_str=state["trees"])
        return limits

    def _serialize_trees(self) -> str | None:
        """Without the training settings that follow the trees, which differ between releases."""
        if self.trees_ is None:
            return None
        return "".join(self.trees_.model_to_string().partition("end of trees\n")[:2])

    def _validate(self, rows: int) -> None:
        if not 0 < self.alert_rate < 1:
            raise InputError(f"`alert_rate` must be between 0 and 1, not {self.alert_rate}.")
        if rows < (needed := int(np.ceil(1 / self.alert_rate)) - 1):
            raise InputError(
                f"Limits with an `alert_rate` of {self.alert_rate:g} need at least {needed:,} training cases "
                f"with a known amount, and there are {rows:,}. Add cases, or raise the rate."
            )

    def _compute_scale(self, predicted: NDArray) -> NDArray:
        # Beyond the largest customers seen, residuals grow in proportion.
        beyond = np.maximum(predicted / self.knots_[-1], 1) if self.knots_[-1] > self.misses_[-1] else 1
        return np.interp(predicted, self.knots_, self.misses_) * beyond

    def _compute_limits(self, predicted: NDArray, learned: NDArray) -> NDArray:
        offsets = self.offsets_[np.searchsorted(self.edges_, predicted, side="right")]
        limits = predicted + self._compute_scale(predicted) * (learned + offsets)
        # The margin keeps rounding from raising an alert on a flat fee that is exactly at its limit.
        limits += 1e-9 * (np.abs(predicted) + np.abs(limits))
        return np.maximum(limits, 0) if self.never_negative_ else limits

    def _build_features(self, X: pd.DataFrame, predicted: NDArray) -> NDArray:
        """The inputs, and how far each number is from the prediction: room left under a credit line, say."""
        inputs, distances, scale = [], [], self._compute_scale(predicted)
        for name, levels in self.inputs_.items():
            if name not in X:
                raise InputError(f'The limits need the column "{name}", which these rows do not have.')
            inputs.append(levels.codes(X[name]) if levels.kind == "category" else to_numbers(X[name]))
            if levels.kind == "number":
                distances.append((inputs[-1] - predicted) / scale)
        return np.array([*inputs, *distances, predicted]).T

    def _predict_trees(
        self, trees: Booster | None, X: pd.DataFrame, predicted: NDArray, count: int = 0
    ) -> NDArray:
        learned = np.zeros(len(predicted))
        if trees is not None:
            for start in range(0, len(predicted), _MAX_ROW_COUNT):
                rows = slice(start, start + _MAX_ROW_COUNT)
                learned[rows] = trees.predict(
                    self._build_features(X.iloc[rows], predicted[rows]), num_iteration=count
                )
        return learned

    def _fit_trees(
        self, X: pd.DataFrame, predicted: NDArray, scaled: NDArray, groups: NDArray | None
    ) -> NDArray:
        """Fit `trees_`, and return out-of-fold values."""
        import lightgbm

        random = np.random.default_rng(self.random_state)
        if groups is None or groups.max() < 5 * _FOLD_COUNT:
            groups = np.arange(len(scaled))
        fold = random.permutation(groups.max() + 1)[groups] % _FOLD_COUNT
        rows = np.sort(random.permutation(np.flatnonzero(~np.isnan(scaled)))[:_MAX_ROW_COUNT])
        settings = {
            "objective": "quantile",
            "alpha": 1 - self.alert_rate,
            "learning_rate": 0.1,
            "num_leaves": 15,
            "min_data_in_leaf": round(_ALERTS_PER_LEAF / self.alert_rate),
            "feature_fraction": 0.7,
            "max_bin": 63,
            "seed": self.random_state,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        }
        categories = [
            index for index, levels in enumerate(self.inputs_.values()) if levels.kind == "category"
        ]
        features = self._build_features(X.iloc[rows], predicted[rows])
        data = lightgbm.Dataset(features, scaled[rows], categorical_feature=categories, params=settings)
        splits = [
            (np.flatnonzero(fold[rows] != k), np.flatnonzero(fold[rows] == k)) for k in range(_FOLD_COUNT)
        ]
        stop = lightgbm.early_stopping(10, verbose=False)
        cv_result = lightgbm.cv(
            settings, data, _MAX_TREE_COUNT, splits, callbacks=[stop], return_cvbooster=True
        )
        trees = len(cv_result["valid quantile-mean"])  # type: ignore[arg-type]
        learned = np.empty(len(scaled))
        for k, model in enumerate(cv_result["cvbooster"].boosters):  # type: ignore[union-attr]
            learned[fold == k] = self._predict_trees(model, X[fold == k], predicted[fold == k], trees)
        self.trees_ = lightgbm.train(settings, data, trees)
        return learned


def _compute_typical_residuals(predicted: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    """Return each prediction bin's median, and its mean absolute residual with outliers clipped."""
    bin_codes = np.searchsorted(
        compute_quantile_edges(predicted, min(max(len(y) // 50, 1), 10)), predicted, side="right"
    )
    residuals = np.abs(y - predicted)
    knots, misses = [], []
    for code in range(bin_codes.max() + 1):
        inside = residuals[bin_codes == code]
        knots.append(np.median(predicted[bin_codes == code]))
        misses.append(np.minimum(inside, np.quantile(inside, 0.98, method="lower")).mean())
    return np.array(knots), np.maximum(misses, 1e-6 * max(misses) or 1.0)


def compute_simple_limits(
    alert_rate: float,
    train_amount: ArrayLike,
    rows: int,
    train_usual: ArrayLike | None = None,
    usual: ArrayLike | None = None,
) -> pd.DataFrame:
    """Return the rule-of-thumb limits, for `rows` test cases, tuned to `alert_rate` on training rows.

    One is flat. Given each customer's `usual` (own mean) amount, the other is a factor times that, where
    the usual amount counts as no less than the smallest tenth's. With none, the flat limit applies.
    """
    amount = np.asarray(train_amount, dtype=float)
    flat = np.nanquantile(amount, 1 - alert_rate)
    limits = pd.DataFrame({FLAT: np.full(rows, flat)})
    if train_usual is None or usual is None:
        return limits
    own = np.asarray(train_usual, dtype=float)
    if ((own > 0) & ~np.isnan(amount)).any():
        min_baseline = np.quantile(own[own > 0], 0.1)
        factor = np.nanquantile(amount / np.maximum(own, min_baseline), 1 - alert_rate)
        limits[MULTIPLE] = pd.Series(
            factor * np.maximum(np.asarray(usual, dtype=float), min_baseline)
        ).fillna(flat)
    return limits


def backtest_limits(limits: pd.DataFrame, amounts: EvaluationSet, alert_rate: float) -> pd.DataFrame:
    """Evaluate each limit on `amounts`, which holds the actual and the expected amount of the same rows.

    Columns: limit, pinball loss, alert rate, low, high, and from 50 rows up the alert rate in each quintile
    of the expected amount: "smallest fifth rate" to "largest fifth rate". Incomplete rows are excluded.
    """
    is_complete = ~np.isnan(amounts.y + amounts.predicted) & limits.notna().all(axis=1).to_numpy()
    amounts, rows = amounts[is_complete], []
    if len(amounts) < MIN_GROUP_SIZE:
        return pd.DataFrame(columns=["limit", "pinball loss", "alert rate", "low", "high"])
    weights, ranking = amounts.sample_weight, Ranking(-amounts.predicted, amounts.sample_weight)
    for name, limit in limits.items():
        excess = amounts.y - limit.to_numpy(dtype=float)[is_complete]
        alerts = excess > 0
        low, high = compute_mean_rate_interval(alerts.astype(float), sample_weight=weights)
        row = {"limit": name, "pinball loss": amounts.compute_mean(excess * (alerts - alert_rate))}
        row |= {"alert rate": amounts.compute_mean(alerts), "low": low, "high": high}
        if len(amounts) >= 5 * MIN_GROUP_SIZE:
            rates = np.diff(ranking.sum_top(alerts, np.linspace(0, 1, 6))) / (weights.sum() / 5)
            row |= {f"{fifth} fifth rate": rate for fifth, rate in zip(FIFTHS, rates, strict=True)}
        rows.append(row)
    return pd.DataFrame(rows)


def compare_alerts_with_outcome(
    limits: pd.DataFrame, amount: ArrayLike, evaluation: EvaluationSet
) -> pd.DataFrame:
    """Test whether an `amount` over each limit predicts the event in `evaluation`.

    Columns: limit, alerts, event rate with alert, event rate without, rate difference, low, high, recall,
    verdict: "foretells it", "foretells nothing", "foretells the opposite" or "too few to tell".
    """
    amount = np.asarray(amount, dtype=float)
    is_complete = ~np.isnan(amount) & limits.notna().all(axis=1).to_numpy()
    evaluation, rows = evaluation[is_complete], []
    y, weights = evaluation.y, evaluation.sample_weight
    units = np.arange(len(y)) if evaluation.groups is None else evaluation.groups
    for name, limit in limits.items():
        alerts = (amount > limit.to_numpy(dtype=float))[is_complete]
        alert_count = round(weights[alerts].sum())
        if not (has_enough_customers(units[alerts]) and has_enough_customers(units[~alerts]) and y.any()):
            rows.append((name, alert_count, *[np.nan] * 6, "too few to tell"))
            continue
        gap, low, high = compute_rate_difference(y, alerts, evaluation.groups, weights)
        verdict = "foretells it" if low > 0 else "foretells the opposite" if high < 0 else "foretells nothing"
        rates = [np.average(y[side], weights=weights[side]) for side in (alerts, ~alerts)]
        recall = y[alerts] @ weights[alerts] / (y @ weights)
        rows.append((name, alert_count, *rates, gap, low, high, recall, verdict))
    columns = ["limit", "alerts", "event rate with alert", "event rate without", "rate difference"]
    return pd.DataFrame(rows, columns=[*columns, "low", "high", "recall", "verdict"])
