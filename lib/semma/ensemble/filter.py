"""Improving predictions by decomposition, after Szupiluk, Wojewnik and Ząbkowski (2005, 2007)."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from semma.ensemble.combiners import Combiner
from semma.ensemble.decomposition import DECOMPOSITIONS, compute_mixing_matrices
from semma.ensemble.folds import subsample
from semma.ensemble.kinds import FILTERS
from semma.ensemble.linear import product
from semma.ensemble.losses import CLASS_CRITERIA, compute_row_losses
from semma.errors import InputError, did_you_mean
from semma.storage import State

_MAX_SEARCH_ROWS = 20_000
_CELLS_AT_ONCE = 60_000
MAX_COUNT_FOR_EXACT_SEARCH = 12
# For classes, the squared error is a close guide, so only the outputs that it ranks best are worked out.
_MAX_CLASS_OUTPUTS = 400

# From subsets × components of booleans to subsets × models of errors; infinite where an output is ruled out.
Errors = Callable[..., np.ndarray]


class ComponentFilter(TransformerMixin, Combiner, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Split the models' outputs into components, reject the destructive ones, and remix the rest.

    Parameters
    ----------
    decomposition : str, estimator or list, default "pca"
        "pca", "ica", "nmf", "nmf_kl", for rows in time order "amuse", or a linear decomposition from
        scikit-learn. A list chains stages: each filters the outputs of the one before.
    criterion : {"mse", "mae", "mape", "log_loss", "brier"}, optional
        The loss. By default it is that of the ensemble that fits the combiner, or else "mse".
    random_state : int, default 0
        The decomposition's seed.

    Attributes
    ----------
    components_ : DataFrame
        A row for each component: stage, component, variance share, effect, kind, kept. The effect is the
        relative rise in error when the component is rejected.
    mixing_ : DataFrame
        Models × components. The components have unit variance.
    rejected_ : list of str
        The names of the destructive components.
    best_model_ : str
        The model whose filtered output `predict` returns.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> y, noise = random.normal(100, 20, 300), random.normal(0, 5, 300)
    >>> P = pd.DataFrame({"first": y + noise, "second": y - noise})
    >>> fitted = ComponentFilter("pca").fit(P, y)
    >>> fitted.rejected_
    ['C2']
    >>> bool(np.std(fitted.predict(P) - y) < 1)
    True
    """

    _stored = ("mean", "unmixings", "mixings", "kept", "output")

    def __init__(
        self, decomposition: Any = "pca", criterion: str | None = None, random_state: int | None = 0
    ):
        self.decomposition = decomposition
        self.criterion = criterion
        self.random_state = random_state

    def transform(self, P: Any) -> Any:
        """Each model's improved output: a frame if `P` is one, else an array."""
        check_is_fitted(self)
        outputs = self._bounded(self._run(self._matrix(P))[0])
        return pd.DataFrame(outputs, P.index, self.models_) if isinstance(P, pd.DataFrame) else outputs

    def components(self, P: Any) -> pd.DataFrame:
        """The components' values in each row."""
        index = P.index if isinstance(P, pd.DataFrame) else None
        return pd.DataFrame(np.hstack(self._run(self._matrix(P))[1]), index, self._name_components())

    @property
    def mixing_(self) -> pd.DataFrame:
        return pd.DataFrame(
            np.hstack(self.mixings_), pd.Index(self.models_, name="model"), self._name_components()
        )

    @property
    def rejected_(self) -> list[str]:
        return [
            name
            for name, kept in zip(self._name_components(), np.hstack(self.kept_), strict=True)
            if not kept
        ]

    @property
    def best_model_(self) -> str:
        return self.models_[self.output_]

    @property
    def line_(self) -> np.ndarray:
        """What `predict` comes to, before any bounds: a slope for each model, then an offset."""
        slopes = self._compute_slopes()[self.output_]
        return np.r_[slopes, self.mean_[self.output_] - slopes @ self.mean_]

    @property
    def blend_(self) -> pd.Series:
        return pd.Series(self.line_[:-1], self.models_)

    @property
    def needs_time_order(self) -> bool:
        return "amuse" in self._list_stages()

    def to_state(self) -> State:
        """Only the learned linear map is applied later, so a scikit-learn decomposition is kept by name."""
        state = super().to_state()
        state["settings"] = {"decomposition": [str(stage) for stage in self._list_stages()]}
        return state

    def _fit(self, P: np.ndarray, y: np.ndarray, weights: np.ndarray, groups: Any) -> None:
        self.mean_ = weights @ P / len(P)
        self.unmixings_: list[np.ndarray] = []
        self.mixings_: list[np.ndarray] = []
        self.kept_: list[np.ndarray] = []
        tables = []
        for stage, decomposition in enumerate(self._list_stages(), 1):
            outputs = self._run(P)[0]
            trials = []
            for mixing in compute_mixing_matrices(decomposition, outputs, self.random_state or 0, weights):
                unmixing = np.linalg.pinv(mixing)
                errors = self._compute_errors((outputs - self.mean_) @ unmixing.T, mixing, y, weights)
                allowed = self._is_increasing(errors, mixing, unmixing) if self.monotone_ else errors
                trials.append((*find_best_subset(allowed, mixing.shape[1]), errors, mixing, unmixing))
            kept, self.output_, least, errors, mixing, unmixing = min(trials, key=lambda trial: trial[2])
            self.unmixings_.append(unmixing)
            self.mixings_.append(mixing)
            self.kept_.append(kept)
            others = np.arange(len(mixing)) != self.output_
            flipped = errors(kept ^ np.eye(len(kept), dtype=bool), others)[:, self.output_]
            variance = (mixing**2).sum(axis=0)
            tables.append(
                {
                    "stage": stage,
                    "variance share": variance / variance.sum(),
                    "effect": np.where(kept, 1, -1) * (flipped - least) / (least or 1),
                    "kind": np.where(kept, "constructive", "destructive"),
                    "kept": kept,
                }
            )
        self.components_ = pd.concat(map(pd.DataFrame, tables), ignore_index=True)
        self.components_.insert(1, "component", self._name_components())

    def _predict(self, P: np.ndarray) -> np.ndarray:
        return self._run(P)[0][:, self.output_]

    def _run(self, P: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The outputs after all stages, and each stage's components. A rejected one gives way to its mean."""
        components = []
        for unmixing, mixing, kept in zip(self.unmixings_, self.mixings_, self.kept_, strict=True):
            components.append(product(P - self.mean_, unmixing.T))
            P = P - product(components[-1], (mixing * ~kept).T)
        return P, components

    def _compute_slopes(self) -> np.ndarray:
        """Outputs × models: the stages so far as one linear map."""
        slopes = np.eye(len(self.mean_))
        for unmixing, mixing, kept in zip(self.unmixings_, self.mixings_, self.kept_, strict=True):
            slopes -= (mixing * ~kept) @ unmixing @ slopes
        return slopes

    def _compute_errors(
        self, components: np.ndarray, mixing: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> Errors:
        # The squared error follows from second moments, whatever the number of rows.
        weighted, mean = components.T * weights / len(y), weights @ y / len(y)
        moments, shared = weighted @ components, weighted @ (y - mean)
        floor = weights @ (y - mean) ** 2 / len(y) + (self.mean_ - mean) ** 2
        sample = subsample(len(y), _MAX_SEARCH_ROWS)
        by_component, y = np.vstack([components[sample].T, np.ones(len(sample))]), y[sample]
        shares, step = weights[sample] / weights[sample].sum(), max(1, _CELLS_AT_ONCE // len(y))

        def errors(subsets: np.ndarray, barred: np.ndarray | bool = False) -> np.ndarray:
            loadings = subsets[:, None, :] * mixing
            squared = floor + ((loadings @ moments - 2 * shared) * loadings).sum(axis=2)
            squared = np.where(barred, np.inf, squared)
            if self.criterion_ == "mse":
                return squared
            max_count = _MAX_CLASS_OUTPUTS if self.criterion_ in CLASS_CRITERIA else None
            tried = np.argsort(squared, axis=None, kind="stable")[: np.isfinite(squared).sum()][:max_count]
            found = np.full(squared.shape, np.inf)
            for first in range(0, len(tried), step):
                subset, model = np.unravel_index(tried[first : first + step], found.shape)
                outputs = np.column_stack([loadings[subset, model], self.mean_[model]]) @ by_component
                found[subset, model] = compute_row_losses(self.criterion_, y, self._bounded(outputs)) @ shares
            return found

        return errors

    def _is_increasing(self, errors: Errors, mixing: np.ndarray, unmixing: np.ndarray) -> Errors:
        """Rules out each output that would fall as some model's prediction rises."""
        earlier = self._compute_slopes()

        def allowed(subsets: np.ndarray) -> np.ndarray:
            slopes = earlier - (~subsets[:, None, :] * mixing) @ unmixing @ earlier
            return errors(subsets, (slopes < -1e-12).any(axis=2))

        return allowed

    def _list_stages(self) -> list[Any]:
        given = self.decomposition if isinstance(self.decomposition, list | tuple) else [self.decomposition]
        stages = [name if hasattr(name, "fit") else str(name).lower().replace("-", "_") for name in given]
        for name in stages or [""]:
            if isinstance(name, str) and name not in DECOMPOSITIONS:
                raise InputError(
                    f"`decomposition` must be one of {', '.join(DECOMPOSITIONS)}, or a list of them, "
                    f'not "{name}".{did_you_mean(name, DECOMPOSITIONS)}'
                )
        return stages

    def _name_components(self) -> list[str]:
        prefixes = [f"{stage}." * (len(self.kept_) > 1) for stage in range(1, len(self.kept_) + 1)]
        return [
            f"C{prefix}{number}"
            for prefix, kept in zip(prefixes, self.kept_, strict=True)
            for number in range(1, len(kept) + 1)
        ]


def create_default_filters(seed: int | None, in_time_order: bool = False) -> dict[str, ComponentFilter]:
    filters = {name: ComponentFilter(each, random_state=seed) for name, each in FILTERS.items()}
    return {name: each for name, each in filters.items() if in_time_order or not each.needs_time_order}


def find_best_subset(errors: Errors, count: int) -> tuple[np.ndarray, int, float]:
    """The kept components, the best model and its error. A tie goes to the subset that comes first: all."""
    if count <= MAX_COUNT_FOR_EXACT_SEARCH:
        return _select_best(
            errors, np.array(list(itertools.product([True, False], repeat=count)), dtype=bool)
        )
    # Starting from each run of leading components gets past the traps of flipping one at a time.
    kept, model, least = _select_best(errors, np.tri(count + 1, count, -1, dtype=bool)[::-1])
    while (trial := _select_best(errors, kept ^ np.eye(count, dtype=bool)))[2] < least:
        kept, model, least = trial
    return kept, model, least


def _select_best(errors: Errors, subsets: np.ndarray) -> tuple[np.ndarray, int, float]:
    table = errors(subsets)
    subset, model = np.unravel_index(table.argmin(), table.shape)
    return subsets[subset], int(model), float(table[subset, model])


def build_component_tables(filters: Mapping[str, ComponentFilter]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The fitted filters' `components_`, and their `mixing_`, each stacked by decomposition."""
    components = pd.concat(
        {name: each.components_ for name, each in filters.items()}, names=["decomposition"]
    )
    mixing = pd.concat({name: each.mixing_ for name, each in filters.items()}, names=["decomposition"])
    return components.droplevel(1).reset_index(), mixing
