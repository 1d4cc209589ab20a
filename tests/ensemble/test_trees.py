"""The compiled walk through trees, against LightGBM's own."""

import lightgbm
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from semma.ensemble.trees import read_splits, sum_of_trees


def inputs(random, rows, levels, missing):
    numbers = random.normal(size=(rows, 3)) * [1, 1e-6, 1e30]
    numbers[random.random((rows, 3)) < 0.2] = 0
    numbers[random.random((rows, 3)) < missing] = np.nan
    codes = random.integers(0, [4, levels], (rows, 2))
    return np.hstack([numbers, codes, random.integers(-2, 3, (rows, 1))]).astype(np.float32)


@given(
    seed=st.integers(0, 1000),
    leaves=st.sampled_from([2, 7, 200]),
    min_leaf=st.sampled_from([1, 1000]),  # The second leaves a tree without any split.
    missing=st.sampled_from([0, 0.3]),
)
def test_sums_equal_lightgbms_also_for_new_levels_and_new_gaps(seed, leaves, min_leaf, missing):
    random = np.random.default_rng(seed)
    X = inputs(random, 700, 70, missing)
    y = np.nan_to_num(np.sign(X[:, :3]), nan=2).sum(axis=1) + np.sin(7 * X[:, 3:]).sum(axis=1)
    settings = {"num_leaves": leaves, "min_data_in_leaf": min_leaf, "min_data_per_group": 2, "cat_smooth": 1}
    settings |= {"verbosity": -1, "num_threads": 1, "feature_pre_filter": False}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, y, categorical_feature=[3, 4]), 4)
    splits = read_splits(booster.model_to_string())
    new = inputs(random, 600, 130, 0.2)
    # Values on a threshold and just above it show a wrong rounding.
    edges = np.resize(splits.threshold[(splits.feature == 0) & (abs(splits.threshold) > 1e-30)], 100)
    new[:100, 0], new[100:200, 0] = edges, np.nextafter(edges, np.float32(9))
    for rows in (X, new, new[:1], new[:0]):
        expected = booster.predict(rows, raw_score=True) if len(rows) else []
        np.testing.assert_array_equal(sum_of_trees(splits, rows), expected)
