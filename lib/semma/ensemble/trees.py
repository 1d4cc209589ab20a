"""A tree, a forest and boosting: grown by LightGBM, kept in its text format, and applied by a kernel."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import logit

from semma.ensemble.losses import ABSOLUTE, LOGISTIC, RELATIVE, SQUARED
from semma.ensemble.pairs import Pair, append_pairs, find_pairs
from semma.ensemble.rows import Rows
from semma.ensemble.target_statistics import LevelMeans, append_means, learn_means
from semma.parallel import kernel
from semma.stats.categories import Category

if TYPE_CHECKING:
    import lightgbm


_MAX_ROWS_FOR_PAIRS = 20_000
_PILOT: dict[str, Any] = {"trees": 30, "leaves": 4, "learning_rate": 0.25, "random_splits": False, "pairs": 0}
# Boosting stops once trees whose learning rates sum to _PATIENCE have gained nothing.
_PATIENCE, _MIN_GAIN = 2, 5e-5
_OBJECTIVES = {SQUARED: "l2", ABSOLUTE: "l1", RELATIVE: "l1", LOGISTIC: "binary"}
_QUIET_AND_REPEATABLE = {"verbosity": -1, "num_threads": 1, "deterministic": True, "force_row_wise": True}
_BLOCK = 512
_LARGEST = float(np.finfo(np.float32).max)
# The bits of LightGBM's `decision_type`.
_CATEGORY, _MISSING_LEFT, _KNOWS_MISSING = 1, 2, 8


@dataclass
class Trees:
    """`start` plus the sum of the trees, times `weight`. With `floor`, that is a probability to be linked.

    The trees' inputs are the encoded columns, with `means` in place of some categories' codes, then `pairs`.
    """

    text: str
    start: float
    weight: float = 1.0
    floor: float = 0.0
    pairs: list[Pair] = field(default_factory=list)
    means: LevelMeans = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.pairs = [Pair(*pair) for pair in self.pairs]  # Stored, they are plain lists.

    @cached_property
    def splits(self) -> Splits:
        return read_splits(self.text)

    def predict(self, rows: Rows) -> np.ndarray:
        inputs = append_pairs(append_means(rows, self.means), self.pairs)
        value = self.start + self.weight * sum_of_trees(self.splits, inputs)
        return logit(value.clip(self.floor, 1 - self.floor)) if self.floor else value


def fit_forest(train: Rows, settings: dict[str, Any], seed: int) -> Trees:
    """One tree on all rows or, where `settings` has a number of trees, the mean of random ones.

    Whatever the loss, they fit means: one tree grown on the signs of errors learns next to nothing.
    """
    parameters = _build_parameters(train, settings, seed) | {
        "objective": "l2",
        "learning_rate": 1,
    }
    count = settings.get("trees", 1) if len(train) > 3 else 1
    if count > 1:
        parameters |= {"boosting": "rf", "bagging_fraction": 0.63, "bagging_freq": 1}
    booster = _train_booster(train, parameters, [], {})
    for _ in range(count):
        booster.update()
    # A leaf without events shows only that they are rare.
    floor = 0.1 * float(np.clip(np.average(train.target, weights=train.weights), 1e-6, 0.1))
    return Trees(_to_text(booster), 0.0, 1 / booster.num_trees(), floor * (train.loss == LOGISTIC))


def fit_boosting(
    train: Rows,
    held: Rows | None,
    starts: tuple[np.ndarray, np.ndarray],
    settings: dict[str, Any],
    seed: int,
    rounds: int,
) -> tuple[Trees, int]:
    """Trees that add to the scores `starts` of `train` and `held`: `rounds` of them, or while they gain."""
    pairs = _find_residual_pairs(train, starts[0], settings, seed) if settings["pairs"] else []
    means, train = learn_means(train, seed)
    parameters = _build_parameters(train, settings, seed, len(pairs)) | {
        "objective": _OBJECTIVES[train.loss],
        "learning_rate": settings["learning_rate"],
        "extra_trees": settings["random_splits"],
        "max_bin": 63 if settings["random_splits"] else 255,
        "lambda_l2": max(1.0, len(train) / 5000),
    }
    if parameters["objective"] == "l1" and train.preparation.signs_.any():
        # LightGBM moves the leaves of absolute errors to their medians, which would undo the constraints.
        parameters |= {"objective": "huber", "alpha": np.abs(train.target - starts[0]).mean() / 2 or 1}
    booster = _train_booster(train, parameters, pairs, means, init_score=starts[0])
    if held is None:
        for _ in range(rounds):
            booster.update()
        return Trees(_to_text(booster), 0.0, pairs=pairs, means=means), rounds
    held = append_means(held, means)
    held_set = _build_dataset(
        held, parameters, pairs, means, init_score=starts[1], reference=booster.train_set
    )
    booster.add_valid(held_set, "held")
    best, least = 1, np.inf
    for grown in range(1, settings["trees"] + 1):
        booster.update()
        if (reached := booster.eval_valid()[0][2]) < least * (1 - _MIN_GAIN):
            best, least = grown, reached
        elif (grown - best) * settings["learning_rate"] >= _PATIENCE:
            break
    return Trees(_to_text(booster, best), 0.0, pairs=pairs, means=means), best


def _find_residual_pairs(train: Rows, start: np.ndarray, settings: dict[str, Any], seed: int) -> list[Pair]:
    """A few small trees go first, so that no pair is taken for what one of its inputs does alone."""
    sample = replace(train, positions=np.arange(len(train))).draw_sample(_MAX_ROWS_FOR_PAIRS)
    start = start[sample.positions]
    pilot, _ = fit_boosting(sample, None, (start, start), settings | _PILOT, seed, _PILOT["trees"])
    return find_pairs(sample, start + pilot.predict(sample), settings["pairs"])


def _build_parameters(train: Rows, settings: dict[str, Any], seed: int, pairs: int = 0) -> dict[str, Any]:
    signs = train.preparation.signs_
    return _QUIET_AND_REPEATABLE | {
        "monotone_constraints": signs.tolist() + [0] * pairs if signs.any() else [],
        "seed": seed,
        "num_leaves": settings["leaves"] or int(np.clip(len(train) ** 0.5 / 4, 20, 48)),
        "min_data_in_leaf": max(1, min(settings["min_leaf"], len(train) // 8)),
        "feature_fraction_bynode": settings.get("column_share", 1),
        "max_bin": 63,
        "bin_construct_sample_cnt": 50_000,
        "feature_pre_filter": False,
        "min_data_per_group": 20,
    }


def _train_booster(
    train: Rows, parameters: dict[str, Any], pairs: list[Pair], means: LevelMeans, **more: Any
) -> lightgbm.Booster:
    import lightgbm  # Slow to load, and of no use to scoring.

    return lightgbm.Booster(parameters, _build_dataset(train, parameters, pairs, means, **more))


def _build_dataset(
    rows: Rows, parameters: dict[str, Any], pairs: list[Pair], means: LevelMeans, **more: Any
) -> lightgbm.Dataset:
    import lightgbm

    parts = rows.preparation.parts_
    categories = [
        index
        for index, part in enumerate(parts)
        if isinstance(part, Category) and len(part.terms) > 1 and part.column not in means
    ]
    return lightgbm.Dataset(
        append_pairs(rows, pairs),
        rows.target,
        weight=rows.weights,
        categorical_feature=categories,
        params=parameters,
        **more,
    )


def _to_text(booster: lightgbm.Booster, count: int | None = None) -> str:
    """The trees alone: the list of training settings that follows them differs between releases."""
    trees, end, _ = booster.model_to_string(num_iteration=count).partition("end of trees\n")
    return trees + end


class Splits(NamedTuple):
    """All trees' splits in turn, each after its parent. A negative `left` or `right` is the leaf ~number."""

    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    left: np.ndarray
    right: np.ndarray
    levels: np.ndarray  # by split: its range of `goes_left`, which is empty unless it splits a category
    goes_left: np.ndarray
    leaves: np.ndarray
    first_leaf: np.ndarray  # by tree. A tree has one split fewer than leaves.


def read_splits(text: str) -> Splits:
    def lines(name: str) -> list[str]:
        return re.findall(rf"\n{name}=(.*)", text)

    def numbers(name: str, kind: type = np.int32) -> np.ndarray:
        return np.array(" ".join(lines(name)).split(), float).astype(kind)

    decision, exact = numbers("decision_type"), numbers("threshold", float)
    # Rounded down, a threshold parts single-precision inputs just as it did.
    threshold = exact.clip(-_LARGEST, _LARGEST).astype(np.float32)
    threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
    widths = np.zeros(len(decision), np.int64)
    widths[decision & _CATEGORY > 0] = [
        width for line in lines("cat_boundaries") for width in 32 * np.diff(np.array(line.split(), int))
    ]
    return Splits(
        feature=numbers("split_feature"),
        threshold=threshold,
        # A split that saw no missing value takes one for zero.
        missing_left=np.where(decision & _KNOWS_MISSING, decision & _MISSING_LEFT > 0, exact >= 0),
        left=numbers("left_child"),
        right=numbers("right_child"),
        levels=np.append(0, np.cumsum(widths)),
        goes_left=np.unpackbits(numbers("cat_threshold", np.uint32).view(np.uint8), bitorder="little"),
        leaves=numbers("leaf_value", float),
        first_leaf=np.append(0, np.cumsum(numbers("num_leaves"))),
    )


def sum_of_trees(splits: Splits, encoded: np.ndarray) -> np.ndarray:
    """LightGBM's raw score, to the last bit, about ten times faster than its own walk row by row.

    Each split moves on all the rows that stand at it, in a loop without branches that is vectorised.
    """
    total = np.zeros(len(encoded))
    for first in range(0, len(encoded), _BLOCK):
        columns = np.ascontiguousarray(encoded[first : first + _BLOCK].T)
        _add_leaves(splits, columns, np.empty(columns.shape[1], np.int32), total[first : first + _BLOCK])
    return total


@kernel
def _add_leaves(splits: Any, columns: Any, at: Any, total: Any) -> None:
    """A row moves on by an exclusive or, as a conditional store is four times slower without AVX-512."""
    features, thresholds, missing_left, lefts, rights, levels, goes_left, leaves, first_leaves = splits
    for tree in range(len(first_leaves) - 1):
        first_leaf = first_leaves[tree]
        count = first_leaves[tree + 1] - first_leaf - 1
        for row in range(len(at)):
            at[row] = 0 if count else -1
        for node in range(count):
            split, here = first_leaf - tree + node, np.int32(node)
            column, threshold = np.uint64(features[split]), thresholds[split]
            left, right = np.int32(lefts[split] ^ here), np.int32(rights[split] ^ here)
            if levels[split] < levels[split + 1]:
                # One level at a time. The rows go right, and then those of a listed level change sides.
                sides, onward = np.int32(left ^ right), rights[split]
                for row in range(len(at)):
                    at[row] ^= right & -np.int32(at[row] == here)
                for level in np.flatnonzero(goes_left[levels[split] : levels[split + 1]]):
                    code = np.float32(level)
                    for row in range(len(at)):
                        at[row] ^= sides & -np.int32((at[row] == onward) & (columns[column, row] == code))
            elif missing_left[split]:
                for row in range(len(at)):
                    step = right if columns[column, row] > threshold else left
                    at[row] ^= step & -np.int32(at[row] == here)
            else:
                for row in range(len(at)):
                    step = left if columns[column, row] <= threshold else right
                    at[row] ^= step & -np.int32(at[row] == here)
        for row in range(len(at)):
            total[row] += leaves[np.uint64(first_leaf + ~at[row])]
