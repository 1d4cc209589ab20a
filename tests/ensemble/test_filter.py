from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semma import ComponentFilter, InputError
from semma.ensemble.decomposition import DECOMPOSITIONS

LOSSES = {
    "mse": lambda y, p: np.mean((y - p) ** 2),
    "mae": lambda y, p: np.mean(abs(y - p)),
    "mape": lambda y, p: np.mean(abs(y - p) / y),
    "brier": lambda y, p: np.mean((y - p.clip(0.001, 0.999)) ** 2),
    "log_loss": lambda y, p: -np.mean(np.log(np.where(y, p, 1 - p).clip(0.001, 0.999))),
}


def noisy_pool(seed, models, rows=120):
    random = np.random.default_rng(seed)
    truth = random.uniform(0.2, 0.8, rows)
    return truth, (truth[:, None] + random.normal(0, 0.07, (rows, models))).clip(0, 1)


def shared_noise(decomposition, rows=3000):
    """Each model is the target plus its own share of one noise source, in a form that the method can tell."""
    random = np.random.default_rng(0)
    if decomposition == "amuse":
        y, noise = 10 + 3 * np.sin(np.arange(rows) / 30), np.diff(random.normal(size=rows + 1))
    else:
        y, noise = random.gamma(0.5, 3, rows), random.gamma(0.5, 2, rows)
    # PCA finds only what is orthogonal to the target's own loadings.
    shares = [1, -1, 0.6, -0.6] if decomposition == "pca" else [0.5, 0.8, 1.1, 1.5]
    if not decomposition.startswith("nmf"):
        noise -= noise.mean()
    return y, noise, y[:, None] + np.outer(noise, shares) + abs(random.normal(0, 0.01, (rows, 4)))


@pytest.mark.parametrize("decomposition", DECOMPOSITIONS)
def test_a_planted_shared_noise_is_removed(decomposition):
    y, noise, P = shared_noise(decomposition)
    fitted = ComponentFilter(decomposition).fit(P[:2000], y[:2000])
    y, noise, P = y[2000:], noise[2000:], P[2000:]
    before, after = ((outputs - y[:, None]).var(axis=0) for outputs in (P, fitted.transform(P)))
    assert (after < 0.25 * before).all()
    likeness = fitted.components(P)[fitted.rejected_].corrwith(pd.Series(noise)).abs()
    assert likeness.max() > 0.9


@given(st.integers(0, 999), st.integers(1, 5), st.sampled_from(list(LOSSES)), st.sampled_from(DECOMPOSITIONS))
def test_the_search_finds_what_trying_every_subset_finds(seed, models, criterion, decomposition):
    y, P = noisy_pool(seed, models)
    if criterion in ("brier", "log_loss"):
        y = (np.random.default_rng(seed + 1).random(len(y)) < y).astype(float)
    fitted = ComponentFilter(decomposition, criterion).fit(P, y)
    mixing, sources = fitted.mixing_.to_numpy(), fitted.components(P).to_numpy()
    assert sources @ mixing.T + P.mean(axis=0) == pytest.approx(P)
    least = min(
        LOSSES[criterion](y, output)
        for kept in product([0, 1], repeat=models)
        for output in ((sources * kept) @ mixing.T + P.mean(axis=0)).T
    )
    assert LOSSES[criterion](y, fitted.predict(P)) == pytest.approx(least)


def test_past_a_dozen_components_the_local_search_finds_the_optimum_of_mse():
    y, P = noisy_pool(0, 20, rows=400)
    fitted = ComponentFilter().fit(P, y)
    # Uncorrelated components can be judged one by one.
    least = np.inf
    for loadings, mean in zip(fitted.mixing_.to_numpy(), P.mean(axis=0), strict=True):
        parts = fitted.components(P).to_numpy() * loadings
        helpful = ((y[:, None] - mean - parts) ** 2).mean(axis=0) < np.mean((y - mean) ** 2)
        least = min(least, LOSSES["mse"](y, mean + parts[:, helpful].sum(axis=1)))
    assert len(fitted.rejected_) > 5
    assert LOSSES["mse"](y, fitted.predict(P)) == pytest.approx(least, rel=0.01)


def test_chained_stages_equal_one_filter_fed_by_another():
    y, P = noisy_pool(1, 5)
    first = ComponentFilter("ica", "mae").fit(P, y).transform(P)
    chained = ComponentFilter(["ica", "pca"], "mae").fit(P, y)
    assert chained.predict(P) == pytest.approx(ComponentFilter("pca", "mae").fit(first, y).predict(first))
    assert set(chained.components_.stage) == {1, 2}


def test_a_components_effect_is_the_change_in_error_without_it():
    y, P = noisy_pool(2, 4)
    fitted = ComponentFilter(criterion="mae").fit(pd.DataFrame(P, columns=list("abcd")), y)
    output = fitted.predict(P)
    for row in fitted.components_.itertuples():
        part = fitted.components(P)[row.component] * fitted.mixing_.loc[fitted.best_model_, row.component]
        without, within = (output - part, output) if row.kept else (output, output + part)
        change = LOSSES["mae"](y, without) - LOSSES["mae"](y, within)
        assert row.effect == pytest.approx(change / LOSSES["mae"](y, output))
        assert row.kind == ("constructive" if change > 0 else "destructive")


def test_an_unknown_decomposition_is_refused():
    with pytest.raises(InputError, match='mean "amuse"'):
        ComponentFilter("amuze").fit([[1], [2]], [1, 2])
