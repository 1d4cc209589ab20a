"""The steps of the Model stage."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from semma.data.dataset import Dataset
from semma.ensemble.combiners import Combiner
from semma.ensemble.filter import ComponentFilter
from semma.ensemble.kinds import check_models
from semma.ensemble.stacking import EnsembleClassifier, EnsembleRegressor
from semma.errors import InputError
from semma.model.inputs import Inputs, require_unchanged
from semma.model.monotone import apply_monotone_constraints
from semma.model.pipeline import Model, hash_cases
from semma.model.refitting import needs_refit, predict_out_of_sample, select_half_life
from semma.model.submodels import Submodels, fit_submodels
from semma.parallel import on_cluster
from semma.sequences.rules.classifier import SequenceRuleClassifier
from semma.study.schema import Study


class Training:
    """Trains a study's model, one step at a time.

    The steps are `fit_pool`, `fit_filters`, `fit_combiners`, `choose` and `refit`. Repeating a step discards
    its earlier result and those of the later steps, so a notebook's cell can be edited and run again.

    Parameters
    ----------
    study : Study
        The settings.
    cases : Dataset
        The training and test cases. No step reads the test cases' targets before `refit`.
    inputs : Inputs
        The result of the Modify stage.
    add_weights : callable, optional
        Takes the cases of a fit or a refit, and returns them with a `sample_weight`.

    Attributes
    ----------
    train : Dataset
        The training cases, with their weights.
    ensemble : EnsembleClassifier or EnsembleRegressor
        The pool, with the filters and combiners that were fitted so far.

    Examples
    --------
    >>> training = Training(run.study, run.cases, run.inputs)
    >>> P = training.fit_pool(["regression", "tree"])
    >>> filters = training.fit_filters({"PCA": ComponentFilter("pca")}, P)
    >>> combiners = training.fit_combiners({"mean": Mean()}, P)
    >>> list(training.choose("mean").ensemble.combiners_)
    ['PCA', 'mean']
    """

    def __init__(
        self,
        study: Study,
        cases: Dataset,
        inputs: Inputs,
        add_weights: Callable[[Dataset], Dataset] | None = None,
    ) -> None:
        self.study, self.cases = study, cases
        self._add_weights = add_weights or (lambda dataset: dataset)
        self.train = self._add_weights(cases.train)
        self.inputs, self.directions = apply_monotone_constraints(inputs, study.monotone, self.train)
        self._submodels: Submodels | None = None
        # The ensemble after `fit_filters` and after `fit_combiners`. Each step works on a copy.
        self._filtered: EnsembleClassifier | EnsembleRegressor | None = None
        self._combined: EnsembleClassifier | EnsembleRegressor | None = None

    @property
    def submodels(self) -> Submodels:
        """The result of `fit_pool`."""
        if self._submodels is None:
            raise InputError("The pool is not fitted. Run the cell that calls `fit_pool` first.")
        return self._submodels

    @property
    def ensemble(self) -> EnsembleClassifier | EnsembleRegressor:
        return self._combined or self._filtered or self.submodels.ensemble

    @property
    def out_of_fold(self) -> pd.DataFrame:
        """The validation cases' predictions by each base estimator, and by each combiner so far."""
        return self.ensemble.oof_.dropna(subset=self.ensemble.members_)

    @property
    def y(self) -> np.ndarray:
        """The targets of the rows of `out_of_fold`."""
        return np.asarray(self.train.y)[self.out_of_fold.index]

    def get_members(self) -> dict[str, Any]:
        """Return a new dict of the study's `models`: each name, with its settings at the study's `effort`."""
        return self._check_members(self.study.models)

    def fit_pool(self, members: Any, rules: SequenceRuleClassifier | None = None) -> pd.DataFrame:
        """Fit the base estimators in folds, after the study's `limits.of` and the rules.

        Parameters
        ----------
        members : dict or list
            The base estimators, as `estimators` of `EnsembleRegressor`.
        rules : SequenceRuleClassifier, optional
            If the cases have events, a copy is fitted in each fold, and its score joins the pool.

        Returns
        -------
        DataFrame
            The out-of-fold predictions: a column for each member, and a row for each validation case.
        """
        self._submodels = self._filtered = self._combined = None
        members = self._check_members(members)
        with on_cluster(self.study.dask):
            self._submodels = fit_submodels(self.study, self.train, self.inputs, members, rules)
        return self.out_of_fold

    def fit_filters(
        self, filters: Mapping[str, ComponentFilter], P: pd.DataFrame
    ) -> dict[str, ComponentFilter]:
        """Return copies of `filters`, fitted to the result `P` of `fit_pool`."""
        self._filtered = self._combined = None
        self._filtered = self._copy_with_combiners(filters, P)
        return {name: self._filtered.combiners_[name] for name in filters}

    def fit_combiners(self, combiners: Mapping[str, Combiner], P: pd.DataFrame) -> dict[str, Combiner]:
        """Return copies of `combiners`, fitted to `P`. A mixer also draws on the fitted filters."""
        self._combined = None
        self._combined = self._copy_with_combiners(combiners, P)
        return {name: self._combined.combiners_[name] for name in combiners}

    def choose(self, champion: str) -> Model:
        """Return the model that predicts with `champion`: a combiner, filter or member, or "best single"."""
        require_unchanged(self.train, self.cases.train)
        ensemble = copy(self.ensemble).choose(champion)
        out_of_fold = ensemble.oof_[ensemble.champion_].to_numpy()
        model = self.submodels.build_model(ensemble, self.cases.test, lambda: out_of_fold)
        model.out_of_fold = out_of_fold
        return model

    def refit(self, model: Model) -> Model:
        """Return the model that scores: `model`, or its refit on all the cases whose outcome is known.

        The study's `refit` decides. By default there is a refit after a test out of time. The members'
        rounds, the combiners and the champion stay as in `model`, so each member takes one fit.
        """
        if not needs_refit(self.study, self.cases):
            return model
        mature = self.cases.mature
        submodels = fit_submodels(
            self.study,
            self._add_weights(mature),
            model.inputs,
            model.ensemble.pool_.members,
            model.rules.classifier if model.rules else None,
            tested=model,
            half_life=select_half_life(model, mature),
        )
        is_new = ~np.isin(hash_cases(mature), model.trained_on)
        reference = mature[is_new] if is_new.any() else mature
        return submodels.build_model(
            submodels.ensemble, reference, lambda: predict_out_of_sample(model, mature)
        )

    def _check_members(self, members: Any) -> dict[str, Any]:
        return check_models(members, self.study.effort, classes=self.train.recipe.task == "classes")

    def _copy_with_combiners(
        self, combiners: Mapping[str, Combiner], P: pd.DataFrame
    ) -> EnsembleClassifier | EnsembleRegressor:
        if not P.equals(self.out_of_fold[self.ensemble.members_]):
            raise InputError(
                "The out-of-fold predictions were changed, and scoring cannot repeat that. "
                "To add or drop a model, change `members` before `fit_pool`."
            )
        return copy(self.ensemble).fit_combiners(combiners)
