"""The SQL from which base estimators build their formulas: the preparation, trees, networks and points."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from semma.data.sql import timestamps
from semma.data.sql.clauses import write_if, write_literal
from semma.ensemble.encoding import Bands, Number, Part
from semma.ensemble.estimators.registry import get_submodel_spec
from semma.ensemble.members import FoldModel
from semma.ensemble.mlp import Network
from semma.ensemble.pairs import Pair
from semma.ensemble.preparation import Preparation
from semma.ensemble.target_statistics import LevelMeans
from semma.ensemble.trees import Trees, read_splits
from semma.export.formulas import (
    Formulas,
    arcsinh,
    banded,
    clipped,
    indicator,
    number,
    single,
    total,
    weighted,
)
from semma.points.binning import Characteristic
from semma.points.scorecard import PointsScorecard
from semma.stats.categories import MAX_INDICATOR_COUNT, Category


class NoSqlError(Exception):
    """The model has a part, such as an ONNX graph, that SQL cannot express."""


class MemberSql:
    """The `SqlWriter` for one pool. `inputs` has each feature's formula: a double, text or timestamp."""

    def __init__(self, formulas: Formulas, preparation: Preparation, inputs: Mapping[str, str]) -> None:
        self.formulas, self.parts, self.inputs = formulas, preparation.parts_, inputs
        self.encoded = [self._add_encoded(part) for part in self.parts]
        terms = [term for pair in zip(self.parts, self.encoded, strict=True) for term in _write_terms(*pair)]
        self.terms = [
            formulas.add(f"(CAST({term} AS DOUBLE) - {number(mean)}) / {number(spread)}")
            for term, mean, spread in zip(terms, preparation.mean_, preparation.spread_, strict=True)
        ]

    def add_score(self, models: list[FoldModel]) -> str:
        """Return the formula for the mean of a base estimator's fold `models`, on the link's scale."""
        scores = [
            weighted(
                [total([self._add_submodel(*item) for item in each.pieces.items()])],
                [each.scale],
                each.centre,
            )
            for each in models
        ]
        return self.formulas.arithmetic(f"{total(scores)} / {len(models)}")

    def add_points(self, card: PointsScorecard) -> str:
        """Return the formula for a case's total points on `card`, as a double."""
        points = [
            self.formulas.add(
                write_characteristic(each, self.inputs[each.column]), [self.inputs[each.column]]
            )
            for each in card.characteristics_
        ]
        return self.formulas.add(f"CAST({total([*points, str(card.constant_)])} AS DOUBLE)")

    def write_number(self, value: float) -> str:
        return number(value)

    def add_formula(self, sql: str) -> str:
        return self.formulas.add(sql)

    def add_weighted_sum(self, terms: Iterable[str], weights: Iterable[float], offset: float) -> str:
        return self.formulas.arithmetic(weighted(terms, weights, offset))

    def add_clipped(self, value: str, low: float, high: float) -> str:
        return self.formulas.arithmetic(clipped(value, low, high))

    def add_trees(self, trees: Trees) -> str:
        """Return the formula for the sum of the leaves of `trees`."""
        columns = [*self._add_target_encoding(trees.means), *map(self._add_pair, trees.pairs)]
        return write_trees(self.formulas, trees.text, columns)

    def add_network(self, network: Network, inputs: list[str]) -> str:
        return write_network(self.formulas, network, inputs)

    def _add_submodel(self, key: str, submodel: object) -> str:
        if (write_sql := get_submodel_spec(key).write_sql) is None:
            raise NoSqlError
        return write_sql(submodel, self)

    def _add_encoded(self, part: Part) -> str:
        value = self.inputs[part.column]
        if isinstance(part, Category):
            return self.formulas.add(
                _write_level_lookup(value, part.codes_by_level, len(part.levels)), [value]
            )
        if isinstance(part, Bands):
            bin_indices = list(map(str, range(len(part.edges) + 1)))
            return self.formulas.add(write_if(f"{value} IS NOT NULL", banded(value, part.edges, bin_indices)))
        if part.part:
            value = self.formulas.add(f"CAST({_write_date_part(value, part.part)} AS DOUBLE)")
        width = part.high - part.low
        value = clipped(value, part.low - width / 2, part.high + width / 2)
        return self.formulas.add(single(f"({value} - {number(part.median)}) / {number(width)}"))

    def _add_target_encoding(self, means: LevelMeans) -> list[str]:
        """Return the encoded columns, with `means` instead of the codes of the categories that have them."""
        columns = list(self.encoded)
        for index, part in enumerate(self.parts):
            if (by_code := means.get(part.column)) is not None:
                sql = banded(columns[index], range(1, len(by_code)), list(map(number, by_code)))
                columns[index] = self.formulas.add(single(sql))
        return columns

    def _add_pair(self, pair: Pair) -> str:
        def unscale(index: int) -> str:
            part, x = self.parts[index], self.encoded[index]
            assert isinstance(part, Number)
            width = part.high - part.low
            zero = number(float(np.float32(-part.median / width)))
            return self.formulas.arithmetic(
                f"CASE WHEN {x} = {zero} THEN 0 ELSE {x} * {number(width)} + {number(part.median)} END"
            )

        first, second = unscale(pair.first), unscale(pair.second)
        second = f"NULLIF({second}, 0)" if pair.operation == "/" else second
        steps = self.formulas.add(
            f"({first} {pair.operation} {second}) / {number(pair.step)} + {number(0.5)}"
        )
        return self.formulas.add(single(f"FLOOR({clipped(steps, -1e18, 1e18)})"))


def write_trees(formulas: Formulas, text: str, columns: list[str]) -> str:
    """Return the formula for the sum of the trees in LightGBM's `text`."""
    splits = read_splits(text)
    thresholds = " ".join(re.findall(r"\nthreshold=(.*)", text)).split()

    def write_node(tree: int, node: int) -> str:
        if node < 0:
            return number(splits.leaves[splits.first_leaf[tree] + ~node])
        split_index = splits.first_leaf[tree] - tree + node
        x, left, right = (
            columns[splits.feature[split_index]],
            write_node(tree, splits.left[split_index]),
            write_node(tree, splits.right[split_index]),
        )
        threshold = number(np.clip(float(thresholds[split_index]), -1e300, 1e300))
        if len(listed := splits.goes_left[splits.levels[split_index] : splits.levels[split_index + 1]]):
            codes = ", ".join(map(str, np.flatnonzero(listed)))
            return formulas.choice(f"{x} IN ({codes})", left, right)
        if splits.missing_left[split_index]:
            return formulas.choice(f"{x} > {threshold}", right, left)
        return formulas.choice(f"{x} <= {threshold}", left, right)

    trees = [
        write_node(tree, 0 if leaves > 1 else -1) for tree, leaves in enumerate(np.diff(splits.first_leaf))
    ]
    return formulas.add(f"CAST({formulas.arithmetic(total(trees))} AS DOUBLE)")


def write_network(formulas: Formulas, network: Network, inputs: list[str]) -> str:
    lower = [formulas.rectify(weighted(inputs, unit[:-1], unit[-1])) for unit in network.first.T]
    upper = [
        formulas.rectify(weighted(lower, unit, bias))
        for unit, bias in zip(network.second.T, network.bias, strict=True)
    ]
    skip = formulas.arithmetic(weighted(inputs, network.skip[:-1], network.skip[-1]))
    return formulas.arithmetic(weighted([*upper, skip], [*network.last, 1]))


def write_characteristic(characteristic: Characteristic, value: str) -> str:
    points = characteristic.points
    if characteristic.levels is not None:
        by_level = {
            level: each
            for levels, each in zip(characteristic.levels, points, strict=False)
            for level in levels
        }
        return _write_level_lookup(value, by_level, points[-1])
    codes = zip(characteristic.special, points[characteristic.ordered :], strict=False)
    special = "".join(f" WHEN {value} = {number(code)} THEN {each}" for code, each in codes)
    ranges = banded(value, characteristic.edges, list(map(str, points[: characteristic.ordered])))
    return f"CASE WHEN {value} IS NULL THEN {points[-1]}{special} ELSE {ranges} END"


def _write_level_lookup(value: str, results: Mapping[str | None, int], other: int) -> str:
    tests = "".join(
        f" WHEN {value} = {write_literal(level)} THEN {each}"
        for level, each in results.items()
        if level is not None
    )
    return f"CASE WHEN {value} IS NULL THEN {results.get(None, other)}{tests} ELSE {other} END"


def _write_terms(part: Part, x: str) -> list[str]:
    """Return the SQL equivalent of `part.expand` for the encoded column `x`."""
    missing = indicator(f"{x} IS NULL")
    if isinstance(part, Bands):
        return [*(indicator(f"{x} > {index}") for index in range(len(part.edges))), missing]
    if isinstance(part, Category):
        count = min(len(part.levels), MAX_INDICATOR_COUNT)
        return [indicator(f"{x} = {code}") for code in range(1, count)] + [
            indicator(f"{x} >= {count}")
        ] * part.has_other
    filled = f"COALESCE({x}, 0)"
    unscaled = f"({filled} * {number(part.high - part.low)} + {number(part.median)})"
    return (
        [filled] + [arcsinh(f"{unscaled} / {number(part.knee)}")] * bool(part.knee) + [missing] * part.flagged
    )


def _write_date_part(timestamp: str, part: str) -> str:
    def write_quotient(length: float) -> str:
        return f"FLOOR(CAST({timestamp} AS DOUBLE) / {number(length)})"

    day = write_quotient(timestamps.DAY)
    return {
        "date": f"{write_quotient(1e6)} / {number(86_400)}",
        "month": f"MONTH(MAKE_TIMESTAMP({timestamp}))",
        # 1 January 1970 was a Thursday, and Monday is 0.
        "weekday": f"{day} + 3 - 7 * FLOOR(({day} + 3) / {number(7)})",
        "hour": f"{write_quotient(timestamps.DAY / 24)} - 24 * {day}",
    }[part]
