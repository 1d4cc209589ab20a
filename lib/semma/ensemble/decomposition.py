"""Mixing matrices: each column says how strongly one latent component enters each model's output."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from semma.ensemble.folds import subsample
from semma.errors import InputError

DECOMPOSITIONS = ("pca", "ica", "nmf", "nmf_kl", "amuse")

_MAX_ROWS = 10_000
_MAX_NMF_ROWS = 1000
_NMF_RANKS = (2, 3, 4)
_NMF_ITERATIONS = 150


def compute_mixing_matrices(
    decomposition: Any, X: np.ndarray, seed: int, weights: np.ndarray
) -> list[np.ndarray]:
    """Candidates, each of full column rank: one matrix, or for NMF one for each rank tried.

    `decomposition` is one of `DECOMPOSITIONS`, or a linear decomposition from scikit-learn.
    Twin and constant models are dealt with first, by working within the span of the principal axes.
    Only PCA uses the rows' `weights`, whose mean is one.
    """
    centred = X - X.mean(axis=0)
    axes, spread = compute_principal_axes(X, weights if decomposition == "pca" and np.ptp(weights) else None)
    if decomposition == "pca" or len(spread) < 2:
        return [axes * spread]
    if not isinstance(decomposition, str):
        return [
            _complete_basis(
                _fit_factors(decomposition, _make_non_negative(X, _MAX_ROWS), seed), centred, axes
            )
        ]
    if decomposition.startswith("nmf"):
        sample, divergence = _make_non_negative(X, _MAX_NMF_ROWS), decomposition == "nmf_kl"
        ranks = [rank for rank in _NMF_RANKS if rank <= len(spread)]
        return [_complete_basis(_fit_nmf(sample, rank, divergence, seed), centred, axes) for rank in ranks]
    white = centred @ axes / spread
    rotation = _fit_ica(white, seed) if decomposition == "ica" else _fit_amuse(white)
    mixing = signed((axes * spread) @ rotation)
    return [mixing[:, np.argsort(-(mixing**2).sum(axis=0), kind="stable")]]


def compute_principal_axes(
    rows: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Unit axes (as columns) and the spread along each, widest first, less those that are only rounding."""
    centred = rows - rows[0]  # Leaves a constant column at exactly zero.
    centred = centred - np.average(centred, axis=0, weights=weights)
    if weights is not None:
        centred *= np.sqrt(weights)[:, None]
    _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
    real = lengths > 1e-6 * lengths.max(initial=0)
    return signed(axes[real].T), lengths[real] / np.sqrt(len(centred))


def signed(columns: np.ndarray) -> np.ndarray:
    """Each column turned so that its largest entry is positive, since a decomposition leaves signs open."""
    return columns * np.sign(columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])])


def _make_non_negative(X: np.ndarray, max_count: int) -> np.ndarray:
    sample = X[subsample(len(X), max_count)] - min(X.min(), 0)
    return sample / (sample.mean() or 1)


def _fit_factors(decomposition: Any, X: np.ndarray, seed: int) -> np.ndarray:
    """Models × factors."""
    model = clone(decomposition)
    if model.get_params().get("random_state", 0) is None:
        model.set_params(random_state=seed)
    with warnings.catch_warnings():
        # ICA cannot converge among Gaussian components, but any basis will do: the subset search judges it.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(X)
    if np.shape(getattr(model, "components_", ()))[1:] != X.shape[1:]:
        raise InputError(
            f"{type(model).__name__} has no `components_` to remix. Use a linear decomposition, "
            "such as FactorAnalysis, SparsePCA or TruncatedSVD."
        )
    return model.mixing_ if hasattr(model, "mixing_") else model.components_.T


def _fit_ica(white: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.decomposition import FastICA  # Slow to load, and of no use to scoring.

    return _fit_factors(FastICA(whiten=False, max_iter=60), white[subsample(len(white), _MAX_ROWS)], seed)


def _fit_nmf(X: np.ndarray, rank: int, divergence: bool, seed: int) -> np.ndarray:
    from sklearn.decomposition import NMF

    loss = "kullback-leibler" if divergence else "frobenius"
    model = NMF(rank, init="custom", solver="mu", beta_loss=loss, tol=0, max_iter=_NMF_ITERATIONS)
    # Any factors that enclose the rows fit them. Started close together, they part no more than they must.
    random = np.random.default_rng(seed)
    start = {"W": random.uniform(0.1, 1, (len(X), rank)), "H": random.uniform(0.9, 1, (rank, X.shape[1]))}
    return model.fit(X, **start).components_.T


def _fit_amuse(white: np.ndarray) -> np.ndarray:
    lagged = white[1:].T @ white[:-1]
    return np.linalg.eigh(lagged + lagged.T)[1]


def _complete_basis(factors: np.ndarray, centred: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The factors, then the principal axes of what they leave, scaled for components of unit variance."""
    lengths = np.linalg.norm(factors, axis=0)
    factors = axes.T @ (factors / np.where(lengths, lengths, 1))[:, lengths > 0][:, : axes.shape[1]]
    left, lengths, _ = np.linalg.svd(factors)
    if not len(lengths) or lengths[-1] < 1e-6 * max(lengths[0], 1):
        factors = left[:, :1]
    rest = left[:, factors.shape[1] :]
    within = centred @ axes
    rest = rest @ np.linalg.eigh(rest.T @ (within.T @ within) @ rest)[1][:, ::-1]
    basis = np.column_stack([factors, rest])
    return signed(axes @ basis * np.linalg.solve(basis, within.T).std(axis=1))
