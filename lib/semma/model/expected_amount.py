"""The first model of the prevention system: the expected value of a customer's latest amount."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from semma.assess import PersonalLimits, compare_errors
from semma.data.dataset import Dataset
from semma.data.spec import DatasetSpec
from semma.ensemble.combiners import GreedySelection
from semma.ensemble.stacking import EnsembleRegressor
from semma.errors import InputError
from semma.storage import State

# This model only feeds the risk model, so it gets a smaller pool and fewer rows than the study's own.
_BASE_ESTIMATORS = ["regression", "boosting"]
_FOLD_COUNT = 3
_MAX_ROW_COUNT = 100_000
_MIN_ROW_COUNT = 30


@dataclass
class ExpectedAmount:
    """Predicts the latest amount of `limits.of` from the earlier ones, and sets a personal limit on it."""

    ensemble: EnsembleRegressor
    limits: PersonalLimits
    errors: pd.DataFrame | None = None  # Each model's and their blend's, out of fold. Not stored.

    @classmethod
    def fit(cls, train: Dataset, alert_rate: float, seed: int = 0) -> tuple[Self, pd.DataFrame]:
        """Return the model, and the out-of-fold equivalent of `apply(train)`."""
        assert train.latest is not None
        known_indices = np.flatnonzero(~np.isnan(train.latest))
        if len(known_indices) < _MIN_ROW_COUNT:
            raise InputError(
                f"`limits.of`: only {len(known_indices)} training cases have a latest "
                f"{train.recipe.limit_of}, and a limit needs {_MIN_ROW_COUNT}. "
                "Give more history, or leave out `limits`."
            )
        is_sampled = np.zeros(len(train), bool)
        is_sampled[np.random.default_rng(seed).permutation(known_indices)[:_MAX_ROW_COUNT]] = True
        cases, latest = train[is_sampled], train.latest[is_sampled]
        ensemble = EnsembleRegressor(_BASE_ESTIMATORS, "mae", cv=_FOLD_COUNT, random_state=seed)
        ensemble.fit_pool(cases.earlier, latest, groups=cases.ids, baseline=cases.previous)
        ensemble.fit_combiners({"greedy selection": GreedySelection()}).choose("greedy selection")
        expected = ensemble.oof_[ensemble.champion_].to_numpy()
        limits = PersonalLimits(alert_rate, seed).fit(cases.earlier, expected, latest, cases.ids)

        errors = compare_errors(ensemble.oof_, latest, "mae")
        # One model instead of one for each fold makes scoring faster, and an exported query shorter.
        ensemble = ensemble.refit_copy(cases.earlier, latest, baseline=cases.previous, customers=cases.ids)
        self = cls(ensemble, limits, errors)
        tables = [_build_limit_table(cases, expected, limits.oof_).set_axis(np.flatnonzero(is_sampled))]
        if not is_sampled.all():
            tables.append(self.apply(train[~is_sampled]).set_axis(np.flatnonzero(~is_sampled)))
        return self, pd.concat(tables).sort_index()

    def apply(self, cases: Dataset) -> pd.DataFrame:
        """Return the columns expected, limit and overshoot (the latest amount minus the limit)."""
        expected = self.ensemble.predict(cases.earlier, baseline=cases.previous)
        return _build_limit_table(cases, expected, self.limits.limit(cases.earlier, expected))

    def to_state(self) -> State:
        return {"ensemble": self.ensemble.to_state(explained=False), "limits": self.limits.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            EnsembleRegressor.from_state(state["ensemble"]), PersonalLimits.from_state(state["limits"])
        )


def get_overshoot_name(spec: DatasetSpec) -> str:
    return f"{spec.limit_of}_overshoot"


def add_overshoot(features: pd.DataFrame, cases: Dataset, limits: pd.DataFrame) -> pd.DataFrame:
    """Return `features` with the overshoot column of `limits`."""
    return features.assign(**{get_overshoot_name(cases.recipe): limits["overshoot"].to_numpy()})


def _build_limit_table(cases: Dataset, expected: np.ndarray, limit: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"expected": expected, "limit": limit, "overshoot": cases.latest - limit})
