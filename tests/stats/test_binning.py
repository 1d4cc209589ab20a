import numpy as np
import pytest

from semma.stats.quantile_bins import compute_midpoint_edges, compute_quantile_edges, select_quantiles

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "continuous": RANDOM.normal(size=1000),
    "mostly zero": RANDOM.exponential(size=1000) * (RANDOM.random(1000) < 0.3),
    "counts": RANDOM.poisson(2, 1000).astype(float),
}


@pytest.mark.parametrize("values", COLUMNS.values(), ids=COLUMNS)
def test_quantiles_equal_numpys(values):
    fractions = RANDOM.random(20)
    for rounding, method in ((np.floor, "lower"), (np.rint, "nearest")):
        expected = np.quantile(values, fractions, method=method)
        assert np.array_equal(select_quantiles(np.sort(values), fractions, rounding), expected)


@pytest.mark.parametrize("values", COLUMNS.values(), ids=COLUMNS)
def test_no_quantile_bin_is_under_half_the_mean_size(values):
    sizes = np.bincount(np.digitize(values, compute_quantile_edges(values, 10)))
    assert len(sizes) >= 4 and sizes.min() >= 50


def test_a_frequent_value_takes_one_midpoint_bin():
    values = COLUMNS["mostly zero"]
    edges = compute_midpoint_edges(values, np.arange(1, 10) / 10)
    assert len(edges) >= 8 and not np.isin(edges, values).any()
