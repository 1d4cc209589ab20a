"""A random forest."""

from dataclasses import replace

from semma.ensemble.estimators.tree import TREE

FOREST = replace(
    TREE,
    name="forest",
    defaults={"trees": 20, "leaves": 160, "min_leaf": 5, "column_share": 0.5, "rows": 30_000},
    ranges={**TREE.ranges, "trees": (1, 20_000), "column_share": (0.01, 1)},
)
