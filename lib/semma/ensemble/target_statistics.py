"""A category of many levels as one number: each level's mean target, shrunk towards the overall mean.

A tree that may part the levels freely finds a good split in noise alone. In this order it has few to try.
"""

from dataclasses import replace

import numpy as np

from semma.ensemble.folds import assign_folds
from semma.ensemble.rows import Rows
from semma.stats.categories import Category

LevelMeans = dict[str, np.ndarray]

_MANY_LEVELS = 10
_PRIOR_ROWS = 30
_FOLDS = 5


def learn_means(train: Rows, seed: int) -> tuple[LevelMeans, Rows]:
    """Each such column's means by code; and the rows recoded, each by means that leave its own target out."""
    means, encoded = {}, train.encoded.copy()
    fold, prior = (
        assign_folds(len(train), _FOLDS, None, seed),
        np.average(train.target, weights=train.weights),
    )
    for index, part in enumerate(train.preparation.parts_):
        if isinstance(part, Category) and len(part.levels) >= _MANY_LEVELS:
            codes = encoded[:, index].astype(int)
            sums, counts = np.zeros((2, _FOLDS, len(part.levels) + 1))
            np.add.at(sums, (fold, codes), train.weights * (train.target - prior))
            np.add.at(counts, (fold, codes), train.weights)
            means[part.column] = (sums.sum(axis=0) / (counts.sum(axis=0) + _PRIOR_ROWS)).astype(np.float32)
            others = (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts + _PRIOR_ROWS)
            encoded[:, index] = others[fold, codes]
    return means, replace(train, encoded=encoded)


def append_means(rows: Rows, means: LevelMeans) -> Rows:
    if not means:
        return rows
    encoded = rows.encoded.copy()
    for index, part in enumerate(rows.preparation.parts_):
        if part.column in means:
            encoded[:, index] = means[part.column][encoded[:, index].astype(int)]
    return replace(rows, encoded=encoded)
