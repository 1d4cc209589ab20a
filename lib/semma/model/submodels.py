"""Fits every part of a model to a dataset. The first fit and the refit both come through here."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from semma.assess import PersonalLimits
from semma.data.dataset import Dataset
from semma.ensemble.estimators.points import POINTS
from semma.ensemble.estimators.registry import get_estimator_spec
from semma.ensemble.losses import find_best_constant
from semma.ensemble.stacking import EnsembleClassifier, EnsembleRegressor
from semma.formats import format_timestamp
from semma.model.drift_profile import build_profile
from semma.model.expected_amount import ExpectedAmount, add_overshoot
from semma.model.inputs import Inputs
from semma.model.pipeline import Model, get_external_predictions, hash_cases, sample_rows, shift_odds
from semma.model.refitting import apply_half_life
from semma.model.rule_score import RuleScore
from semma.quality.drift import Profile
from semma.sequences.rules.classifier import SequenceRuleClassifier
from semma.study.schema import Study

_MAX_PROFILE_ROW_COUNT = 20_000


@dataclass(frozen=True)
class Submodels:
    """What `fit_submodels` learned from `train`. `features` is the table that `ensemble` was fitted to."""

    study: Study
    train: Dataset
    inputs: Inputs
    features: pd.DataFrame
    prediction_columns: list[str]
    ensemble: EnsembleClassifier | EnsembleRegressor
    expected_amount: ExpectedAmount | None
    rules: RuleScore | None
    half_life: int | None

    def build_model(
        self,
        ensemble: EnsembleClassifier | EnsembleRegressor,
        reference: Dataset,
        predict_out_of_sample: Callable[[], np.ndarray],
    ) -> Model:
        """Return the model that predicts with `ensemble`: this pool, with a champion.

        The `reference` cases give the distribution of the predictions for new cases. A limit on the target is
        fitted to `predict_out_of_sample()`, which has a value for each training case.
        """
        train, settings, limits = self.train, self.study.limits, None
        y = np.asarray(train.y)
        if settings and not settings.of:
            limits = PersonalLimits(settings.alert_rate, self.study.seed)
            limits.fit(self.features, predict_out_of_sample(), y, train.groups)
        constant = find_best_constant(train.recipe.criterion, y, train.sample_weight)
        model = Model(
            train.recipe,
            self.inputs,
            ensemble,
            self.prediction_columns,
            float(shift_odds(constant, train.prior_shift)),
            train.prior_shift,
            Profile([]),
            hash_cases(train),
            None if train.as_of is None else format_timestamp(train.as_of.max()),
            self.half_life,
            rules=self.rules,
            usual=self.expected_amount,
            limits=limits,
        )
        sample = reference[sample_rows(reference, _MAX_PROFILE_ROW_COUNT)]
        scores = model.apply(replace(sample, y=None)).champion
        model.median, model.mean = float(np.median(scores)), float(scores.mean())
        model.profile = build_profile(
            train, self.inputs, ensemble.importance_, scores, lambda cases: model.apply(cases).champion
        )
        return model


def fit_submodels(
    study: Study,
    dataset: Dataset,
    inputs: Inputs,
    estimators: dict[str, Any],
    classifier: SequenceRuleClassifier | None,
    tested: Model | None = None,
    half_life: int | None = None,
) -> Submodels:
    """Fit the expected amount, the rules and the base `estimators` to `dataset`, by its `sample_weight`.

    Without `tested` they are cross-validated. With it each takes one fit, and the rounds, the combiners and
    the champion are those of `tested`. A case's weight halves with each `half_life` days of its age.
    """
    train, spec = apply_half_life(dataset, half_life), dataset.recipe
    folds = [] if tested else train.folds()

    features, expected_amount = inputs.apply(train), None
    if study.limits and study.limits.of:
        expected_amount, limits = ExpectedAmount.fit(train, study.limits.alert_rate, study.seed)
        features = add_overshoot(features, train, limits)

    rules, rule_scores, rule_indicators = None, None, []
    if classifier and train.events is not None:
        # The paper's method has no decay with age.
        rule_cases = dataset if classifier.method == "paper" else train
        rules, rule_scores, fold_rules = RuleScore.fit(classifier, rule_cases, folds)
        if any(get_estimator_spec(each).uses_rules for each in estimators.values()):
            rule_indicators = [each.match_rules(train.events) for each in [*fold_rules, rules]]

    columns = list(train.select_columns(study.predictions, "predictions"))
    arguments: dict[str, Any] = {
        "predictions": get_external_predictions(train, columns, rule_scores, train.prior_shift),
        "baseline": train.baseline,
        "customers": train.ids,
        "sample_weight": train.sample_weight,
        "rules": rule_indicators,
    }
    estimators = _shift_base_odds(estimators, train.prior_shift - (tested.prior_shift if tested else 0))
    if tested:
        ensemble = copy(tested.ensemble)
        ensemble.pool_ = replace(ensemble.pool_, members=estimators)
        ensemble = ensemble.refit_copy(features, train.y, **arguments)
    else:
        ensemble = (EnsembleClassifier if spec.task == "classes" else EnsembleRegressor)(
            estimators, spec.criterion, folds, random_state=study.seed, preparation=inputs.preparation()
        )
        times = train.as_of if train.time_ordered else None
        ensemble.fit_pool(
            features, train.y, groups=train.groups, times=times, require_storable=True, **arguments
        )
    return Submodels(study, train, inputs, features, columns, ensemble, expected_amount, rules, half_life)


def _shift_base_odds(estimators: dict[str, Any], prior_shift: float) -> dict[str, Any]:
    """Return `estimators` with each scorecard's points scaled to the odds before oversampling."""
    factor = np.exp(prior_shift)
    return {
        name: settings | {"base_odds": settings["base_odds"] * factor}
        if get_estimator_spec(settings) is POINTS
        else settings
        for name, settings in estimators.items()
    }
