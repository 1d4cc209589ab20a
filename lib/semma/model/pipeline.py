"""A study's model: all that turns cases into predictions. The report and scoring both use the stored one."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from semma.assess import PersonalLimits
from semma.data.dataset import Dataset
from semma.data.features.invoices import write_open_prediction
from semma.data.spec import DatasetSpec
from semma.data.sql.expressions import evaluate
from semma.ensemble.points_member import append_rules
from semma.ensemble.stacking import EnsembleClassifier, EnsembleRegressor
from semma.model.expected_amount import ExpectedAmount, add_overshoot
from semma.model.inputs import Inputs
from semma.model.rule_score import RuleScore
from semma.quality.drift import Profile
from semma.storage import State

NAIVE = "naive baseline"
RULES = "rules"

# Each key of the stored state, with the attribute of `Model` that it holds. The keys are the file format.
_ATTRIBUTES_BY_KEY = {
    "recipe": "recipe",
    "inputs": "inputs",
    "ensemble": "ensemble",
    "given": "given",
    "constant": "constant",
    "prior_shift": "prior_shift",
    "profile": "profile",
    "trained_on": "trained_on",
    "learned_until": "learned_until",
    "half_life": "half_life",
    "median": "median",
    "mean": "mean",
    "rules": "rules",
    "usual": "usual",
    "limits": "limits",
}


@dataclass
class Model:
    """The fitted pipeline from cases to predictions.

    Attributes
    ----------
    recipe
        How cases are built.
    inputs
        The Modify stage's transformations of the features.
    ensemble
        The base estimators and their combiners.
    given
        The columns that hold existing models' predictions.
    constant
        The naive prediction, where there is no last amount to repeat.
    prior_shift
        The logit that corrects for oversampling.
    profile
        The training cases' distributions, for drift.
    trained_on
        The training cases' `hash_cases`.
    learned_until
        Their last observation date, if they have dates.
    half_life
        The age in days at which a training case's weight was halved.
    median, mean
        Of the predictions for new cases.
    rules, usual, limits
        The rule score, the expected amount of `limits.of`, and the limit on a regression target.
    out_of_fold
        The champion's prediction for each training case, NaN where there is none. It is not stored.
    """

    recipe: DatasetSpec
    inputs: Inputs
    ensemble: EnsembleRegressor | EnsembleClassifier
    given: list[str]
    constant: float
    prior_shift: float
    profile: Profile
    trained_on: np.ndarray = field(repr=False)
    learned_until: str | None = None
    half_life: int | None = None
    median: float = 0.0
    mean: float = 0.0
    rules: RuleScore | None = None
    usual: ExpectedAmount | None = None
    limits: PersonalLimits | None = None
    out_of_fold: np.ndarray | None = field(default=None, repr=False)

    def apply(self, cases: Dataset) -> Prediction:
        return Prediction(self, cases)

    def effect_curves(self) -> pd.DataFrame:
        """Return the ensemble's effect curves, corrected for oversampling."""
        curves = self.ensemble.effect_curves()
        return curves.assign(prediction=self.correct_prior(curves["prediction"]))

    def correct_prior(self, probability: Any) -> Any:
        """Return `probability`, corrected for any oversampling."""
        return shift_odds(probability, self.prior_shift)

    def to_state(self, explained: bool = True) -> State:
        """Return the model as data. Unless it is `explained`, the stored model gives no reason codes."""
        state: State = {}
        for key, attribute in _ATTRIBUTES_BY_KEY.items():
            value = getattr(self, attribute)
            if value is self.ensemble:
                state[key] = value.to_state(explained)
            else:
                state[key] = value.to_state() if hasattr(value, "to_state") else value
        return state

    @classmethod
    def from_state(cls, state: State) -> Self:
        classes_by_key: dict[str, Any] = {
            "recipe": DatasetSpec,
            "inputs": Inputs,
            "ensemble": EnsembleClassifier if "classes" in state["ensemble"] else EnsembleRegressor,
            "profile": Profile,
            "rules": RuleScore,
            "usual": ExpectedAmount,
            "limits": PersonalLimits,
        }
        values = state | {
            key: each.from_state(state[key]) for key, each in classes_by_key.items() if state[key] is not None
        }
        return cls(**{_ATTRIBUTES_BY_KEY[key]: value for key, value in values.items()})


@dataclass
class Prediction:
    """The outputs of `model` for `cases`. Each is computed on first access."""

    model: Model
    cases: Dataset

    @cached_property
    def champion(self) -> np.ndarray:
        """The amount, or the probability of the event."""
        ensemble = self.model.ensemble
        if isinstance(ensemble, EnsembleRegressor):
            return ensemble.predict(*self.arguments)
        return self.model.correct_prior(ensemble.predict_proba(*self.arguments)[:, 1])

    @cached_property
    def listed(self) -> np.ndarray:
        """The champion's prediction, given for an invoice that it is still open."""
        if (invoices := self.cases.invoices) is None:
            return self.champion
        return evaluate(
            write_open_prediction(self.model.recipe), invoices.assign(prediction=self.champion)
        ).to_numpy()

    @cached_property
    def all(self) -> pd.DataFrame:
        """A column for the naive baseline, each model and each combiner."""
        naive = self.model.constant if self.cases.baseline is None else self.cases.baseline
        columns = self.model.correct_prior(self.uncorrected).copy()
        columns.insert(0, NAIVE, naive)
        return columns

    @cached_property
    def uncorrected(self) -> pd.DataFrame:
        """Each model's and combiner's column, before any correction for oversampling."""
        return self.model.ensemble.predict_all(*self.arguments)

    @cached_property
    def inputs(self) -> pd.DataFrame:
        inputs = self.model.inputs.apply(self.cases)
        return add_overshoot(inputs, self.cases, self.limits) if self.model.usual else inputs

    @cached_property
    def limits(self) -> pd.DataFrame:
        """For a study with `limits`. Columns: expected, limit, amount (missing where unknown), overshoot."""
        cases = self.cases
        if self.model.usual:
            return self.model.usual.apply(cases).assign(amount=cases.latest)
        assert self.model.limits is not None
        limit = self.model.limits.limit(self.inputs, self.champion)
        amount = next((values for values in (cases.y, cases.actual) if values is not None), np.nan)
        return pd.DataFrame(
            {"expected": self.champion, "limit": limit, "amount": amount, "overshoot": amount - limit}
        )

    @cached_property
    def arguments(self) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray | None]:
        """The features, external predictions and baseline that the ensemble takes."""
        scores = self.model.rules.predict(self.cases.events) if self.model.rules else None
        external = get_external_predictions(self.cases, self.model.given, scores, self.model.prior_shift)
        rules, rule_names = self.model.rules, self.model.ensemble.pool_.rules_
        indicators = rules.match_rules(self.cases.events)[rule_names] if rules and rule_names else None
        return append_rules(self.inputs, indicators), external, self.cases.baseline


def get_external_predictions(
    cases: Dataset, columns: list[str], rule_scores: np.ndarray | None, prior_shift: float
) -> pd.DataFrame:
    """Return the predictions that the pool does not fit: existing models' `columns`, and the rule score."""
    external = shift_odds(cases.frame[columns], -prior_shift)
    if rule_scores is None:
        return external
    return external.assign(**{get_rule_score_name(columns): rule_scores})


def get_rule_score_name(columns: list[str]) -> str:
    return f"{RULES} (mined)" if RULES in columns else RULES


def shift_odds(probability: Any, logit: float) -> Any:
    """Return `probability` with `logit` added to its log odds.

    >>> round(shift_odds(0.5, np.log(1 / 9)), 3).item()
    0.1
    """
    if not logit:
        return probability
    weighted = probability * np.exp(logit)
    return weighted / (weighted + 1 - probability)


def sample_rows(cases: Dataset, max_count: int) -> np.ndarray:
    """Return the sorted indices of a seeded sample of at most `max_count` cases."""
    return np.sort(np.random.default_rng(0).permutation(len(cases))[:max_count])


def hash_cases(cases: Dataset) -> np.ndarray:
    """Return a hash of each case's id and date, or with no id of its features. It is equal in any run."""
    if cases.recipe.id_name == "row":
        columns = [column for _, column in cases.inputs.items()] or [cases.ids]
    else:
        columns = [cases.ids] if cases.as_of is None else [cases.ids, cases.as_of]
    return pd.util.hash_pandas_object(
        pd.concat(map(_normalize_dtype, columns), axis=1), index=False
    ).to_numpy()


def _normalize_dtype(column: pd.Series) -> pd.Series:
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.as_unit("s")
    return column.astype(float) if pd.api.types.is_numeric_dtype(column) else column
