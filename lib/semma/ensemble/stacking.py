"""A pool of base estimators with combiners on top, in the manner of scikit-learn's stacking estimators."""

import logging
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from semma.ensemble.attribution import ShapleyTables
from semma.ensemble.combiners import Combiner, GreedySelection, Mean, RidgeStacking
from semma.ensemble.explanation import Explanation, joined
from semma.ensemble.filter import ComponentFilter, create_default_filters
from semma.ensemble.folds import is_forward_chaining, make_folds
from semma.ensemble.kinds import BEST_SINGLE, check_champion, check_models
from semma.ensemble.losses import AMOUNT_CRITERIA, CLASS_CRITERIA, Objective, check_criterion, error
from semma.ensemble.mixer import ComponentMixer
from semma.ensemble.points_member import CardContext, append_rules
from semma.ensemble.pool import External, Pool, map_chunks
from semma.ensemble.preparation import Preparation
from semma.errors import InputError
from semma.parallel import one_thread
from semma.points.scorecard import PointsScorecard
from semma.stats.validation import (
    check_groups,
    check_target,
    check_weights,
    convert_to_frame,
    encode_binary_target,
)
from semma.storage import State

log = logging.getLogger(__name__)

_COMBINER_CLASSES: dict[str, Any] = {
    kind.__name__: kind for kind in (Mean, ComponentFilter, RidgeStacking, GreedySelection, ComponentMixer)
}


@dataclass
class _ValidationRows:
    """The training rows that have out-of-fold predictions, in time order if there is one."""

    indices: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    in_time_order: bool
    sample: pd.DataFrame


class Ensemble(BaseEstimator):
    """See `EnsembleRegressor` for the settings and the learned attributes."""

    _criteria: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        estimators: Any = None,
        criterion: str | None = None,
        cv: Any = 5,
        champion: str = "mixer",
        random_state: Any = 0,
        n_jobs: int | None = -1,
        monotone: dict[str, str] | None = None,
        preparation: Preparation | None = None,
        effort: str = "normal",
    ):
        self.estimators = estimators
        self.criterion = criterion
        self.cv = cv
        self.champion = champion
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.monotone = monotone
        self.preparation = preparation
        self.effort = effort

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        predictions: Any = None,
        baseline: Any = None,
        times: Any = None,
        customers: Any = None,
        sample_weight: Any = None,
        rules: Sequence[pd.DataFrame] = (),
    ) -> Self:
        """Call `fit_pool`, which describes the parameters, then `fit_combiners` and `choose`."""
        self.fit_pool(X, y, groups, predictions, baseline, times, customers, sample_weight, rules)
        self.fit_combiners(self._build_default_combiners()).choose(self.champion)
        del self._validation
        return self

    def fit_pool(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        predictions: Any = None,
        baseline: Any = None,
        times: Any = None,
        customers: Any = None,
        sample_weight: Any = None,
        rules: Sequence[pd.DataFrame] = (),
        *,
        require_storable: bool = False,
    ) -> Self:
        """Cross-validate each base estimator. `oof_` then holds their out-of-fold predictions.

        Parameters
        ----------
        X : DataFrame or array
            The features. It may be None if there are `predictions`.
        y : array
            The target.
        groups : array, optional
            Labels of dependent rows. An integer `cv` keeps each group in one fold.
        predictions : DataFrame, optional
            Other models' out-of-sample predictions, which join the pool.
        baseline : array, optional
            An amount, such as the last bill, from which the base estimators learn the change.
        times : array, optional
            The rows' dates, for AMUSE. Without them, folds that run forward imply time order.
        customers : array, optional
            Each row's customer; by default its group. No category of under ten customers is learned.
        sample_weight : array, optional
            A positive weight for each row, for the base estimators and the combiners.
        rules : list of DataFrame, optional
            Further features for a points scorecard: which rows match the rules of each fold, and then those
            mined from all rows. To predict, add the last frame's columns to `X`.
        require_storable : bool, default False
            Whether to refuse, before the pool is fitted, an estimator of your own that has no ONNX form.
        """
        self.criterion_ = self.criterion or self._criteria[0]
        members = check_models(self.estimators, self.effort, self._criteria == CLASS_CRITERIA)
        X = self._validate_features(X, predictions, reset=True)
        y, weights = self._encode_target(y, len(X)), check_weights(sample_weight, len(X))
        check_criterion(self.criterion_, y, self._criteria)
        seed = int(check_random_state(self.random_state).randint(2**30))
        objective = Objective.of(self.criterion_, y, additive=baseline is not None)
        folds = make_folds(self.cv, X, y, groups, objective.link == "logit", seed)

        preparation = clone(self.preparation or Preparation())
        preparation.monotone = (preparation.monotone or {}) | (self.monotone or {})
        context = CardContext(check_groups(len(y), groups if customers is None else customers), rules)
        preparation.fit(X, customers=context.customers)
        custom = {name: member for name, member in members.items() if not isinstance(member, dict)}
        if custom and preparation.monotone:
            raise InputError(
                f'`monotone` cannot hold for your own estimator "{next(iter(custom))}". Drop either.'
            )
        members = members if preparation.parts_ else custom
        external = External.learn(
            predictions, baseline, list(members), y, weights, objective, bool(preparation.monotone)
        )
        self.pool_ = Pool(preparation, objective, external, members, seed)
        self.members_ = [*members, *external.members]
        if not self.members_:
            raise InputError(
                "There is nothing to learn from: the pool is empty, or every input is empty, constant or "
                "like an id. Add inputs, or `predictions`."
            )
        in_time_order = times is not None or is_forward_chaining(folds)
        if check_champion(self.champion, self.members_) == "AMUSE" and not in_time_order:
            raise InputError('The champion "AMUSE" needs rows in time order. Split by time, or name another.')

        log.info("Fitting %d models to each of %d folds", len(members), len(folds))
        rows = self.pool_.training_rows(convert_to_frame(X), y, weights, baseline)
        if require_storable:
            self.pool_.check_storable(rows)
        P, is_known = self.pool_.predictions(
            self.pool_.fit(rows, folds, context, self.n_jobs), predictions, baseline
        )
        self.oof_ = pd.DataFrame(np.where(is_known[:, None], P, np.nan), rows.source.index, self.members_)
        indices = np.flatnonzero(is_known)
        if times is not None:
            indices = indices[np.argsort(np.asarray(times)[indices], kind="stable")]
        groups = None if groups is None else check_groups(len(y), groups)[indices]
        sample = Explanation.sample_of(
            self.pool_,
            append_rules(rows.source, context.rules_of(-1)),
            predictions,
            baseline,
            context.customers,
        )
        self._validation = _ValidationRows(
            indices, y[indices], weights[indices], groups, in_time_order, sample
        )
        self.best_single_ = min(self.members_, key=self._compute_validation_error)
        self.best_filter_: str | None = None
        self.combiners_: dict[str, Any] = {}
        return self

    def fit_combiners(self, combiners: Mapping[str, Combiner]) -> Self:
        """Fit copies of `combiners` to the out-of-fold predictions. They join `combiners_` and `oof_`.

        The filters fitted before a mixer are its candidates, beside the members.
        """
        # A shallow copy of this ensemble shares both, and must not get the new combiners.
        self.combiners_, self.oof_ = dict(self.combiners_), self.oof_.copy(deep=False)
        validation = self._validation
        P = self.oof_[self.members_].iloc[validation.indices]
        for name, combiner in combiners.items():
            if name in self.members_ or type(combiner) not in _COMBINER_CLASSES.values():
                raise InputError(
                    f'"{name}" must be one of {", ".join(_COMBINER_CLASSES)}, under a name no member has.'
                )
            if getattr(combiner, "needs_time_order", False) and not validation.in_time_order:
                raise InputError(f'"{name}" needs rows in time order. Split by time, or leave it out.')
            fitted = clone(combiner).set_params(criterion=combiner.criterion or self.criterion_)
            check_criterion(fitted.criterion, accepted=self._criteria)
            keywords = {"filters": self.filters_} if isinstance(fitted, ComponentMixer) else {}
            self.combiners_[name] = fitted.fit(
                P,
                validation.y,
                validation.groups,
                validation.weights,
                self.preparation_.signs_.any(),
                **keywords,
            )
            column = np.full(len(self.oof_), np.nan)
            with one_thread():
                column[validation.indices] = (
                    fitted.held_out_ if hasattr(fitted, "held_out_") else fitted.predict(P)
                )
            self.oof_[name] = column
        self.best_filter_ = min(self.filters_, key=self._compute_validation_error, default=None)
        return self

    def choose(self, champion: str) -> Self:
        """Set the combiner or base estimator that `predict` uses."""
        champion = check_champion(champion, self.members_, self.combiners_)
        self.champion_ = self.best_single_ if champion == BEST_SINGLE else champion
        self._explanation = Explanation(
            self.pool_, self._apply_champion, self._validation.sample, card=self.champion_card_
        )
        return self

    def refit_copy(
        self,
        X: Any,
        y: Any,
        predictions: Any = None,
        baseline: Any = None,
        customers: Any = None,
        sample_weight: Any = None,
        rules: Sequence[pd.DataFrame] = (),
    ) -> Self:
        """Return a copy whose preparation and base estimators are fitted to these rows, once each.

        The rounds, the combiners and the champion stay as cross-validation selected them.
        """
        ensemble = copy(self)
        X = ensemble._validate_features(X, predictions, reset=True)
        y, weights = ensemble._encode_target(y, len(X)), check_weights(sample_weight, len(X))
        check_criterion(self.criterion_, y)
        ensemble.pool_ = replace(self.pool_, preparation=clone(self.preparation_).fit(X, customers=customers))
        rows = ensemble.pool_.training_rows(convert_to_frame(X), y, weights, baseline)
        context = CardContext(check_groups(len(y), customers), rules)
        ensemble.pool_.fit_once(list(ensemble.pool_.members), rows, context, self.n_jobs)
        sample = Explanation.sample_of(
            ensemble.pool_,
            append_rules(rows.source, context.rules_of(-1)),
            predictions,
            baseline,
            context.customers,
        )
        ensemble._explanation = Explanation(
            ensemble.pool_, ensemble._apply_champion, sample, card=ensemble.champion_card_
        )
        return ensemble

    def predict_all(self, X: Any, predictions: Any = None, baseline: Any = None) -> pd.DataFrame:
        """Return a column for each base estimator and combiner: amounts, or the event's probability."""
        P = self._predict_pool(X, predictions, baseline)
        values = np.hstack([P, self._apply_combiners(P, list(self.combiners_))])
        index = X.index if hasattr(X, "iloc") else None
        return pd.DataFrame(values, index, [*self.members_, *self.combiners_], copy=False)

    def contributions(self, X: Any, predictions: Any = None, baseline: Any = None) -> pd.DataFrame:
        """Return rows × features: each one's Shapley value for the champion, in logits for classes.

        That is how far it moves the prediction from that of the average training row, approximately.
        """
        check_is_fitted(self)
        frame = convert_to_frame(self._validate_features(X, predictions, reset=False))
        return self._explanation.contributions(joined(self.pool_, frame, predictions, baseline))

    def effect_curves(self, count: int = 6) -> pd.DataFrame:
        """Return the partial dependence of the prediction on the `count` most important features.

        Columns: input, value, prediction, shape ("rises", "falls", "turns round", "flat" or "levels").
        """
        return self._explanation.curves(count).reset_index(drop=True)

    @property
    def importance_(self) -> pd.DataFrame:
        return self._explanation.importance

    @property
    def coefficients_(self) -> pd.DataFrame:
        return self._explanation.coefficients

    @property
    def preparation_(self) -> Preparation:
        return self.pool_.preparation

    @property
    def champion_card_(self) -> PointsScorecard | None:
        """The champion, if it is a points scorecard."""
        return submodel.card if (submodel := self.pool_.cards.get(self.champion_)) else None

    @property
    def card_(self) -> PointsScorecard | None:
        """The pool's points scorecard. Of several, the champion or else the first."""
        return self.champion_card_ or next((submodel.card for submodel in self.pool_.cards.values()), None)

    @property
    def filters_(self) -> dict[str, ComponentFilter]:
        return {name: each for name, each in self.combiners_.items() if isinstance(each, ComponentFilter)}

    @property
    def champion_weights_(self) -> pd.Series:
        combiner = self.combiners_.get(self.champion_)
        weights = combiner.blend_ if combiner else pd.Series({self.champion_: 1.0})
        weights = weights[weights.abs() > 1e-9].sort_values(ascending=False, kind="stable")
        return weights.rename("weight").rename_axis("candidate")

    @property
    def champion_is_corrected_(self) -> bool:
        return bool(getattr(self.combiners_.get(self.champion_), "networks_", None))

    def to_state(self, explained: bool = True) -> State:
        """Return the model as data. Unless it is `explained`, it predicts but has no `contributions`."""
        return {
            "criterion": self.criterion_,
            "champion": self.champion_,
            "best_single": self.best_single_,
            "best_filter": self.best_filter_,
            "pool": self.pool_.to_state(),
            "combiners": {
                name: each.to_state() | {"kind": type(each).__name__}
                for name, each in self.combiners_.items()
            },
            "shapley": asdict(self._explanation.learned_tables())
            if explained and not self.champion_card_
            else None,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        self = cls(criterion=state["criterion"], champion=state["champion"])
        self.criterion_, self.champion_ = state["criterion"], state["champion"]
        self.best_single_, self.best_filter_ = state["best_single"], state["best_filter"]
        self.pool_ = Pool.from_state(state["pool"])
        self.members_ = [*self.pool_.models, *self.pool_.external.members]
        self.combiners_ = {
            name: _COMBINER_CLASSES[part["kind"]].from_state(part)
            for name, part in state["combiners"].items()
        }
        tables = state["shapley"] and ShapleyTables(**state["shapley"])
        self._explanation = Explanation(
            self.pool_, self._apply_champion, tables=tables, card=self.champion_card_
        )
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _encode_target(self, y: Any, row_count: int) -> np.ndarray:
        raise NotImplementedError

    def _compute_validation_error(self, name: str) -> float:
        validation = self._validation
        return error(
            self.criterion_, validation.y, self.oof_[name].to_numpy()[validation.indices], validation.weights
        )

    def _build_default_combiners(self) -> dict[str, Combiner]:
        seed = self.pool_.seed
        filters = create_default_filters(seed, self._validation.in_time_order)
        baselines = {"ridge stacking": RidgeStacking(), "greedy selection": GreedySelection()}
        return {"mean": Mean(), **filters, **baselines, "mixer": ComponentMixer(random_state=seed)}

    def _validate_features(self, X: Any, predictions: Any, reset: bool) -> Any:
        """Return `X` as a frame or an array. A frame's columns are matched by name, in any order."""
        if X is None and predictions is not None:
            X = pd.DataFrame(index=pd.DataFrame(predictions).index)
        if isinstance(X, pd.DataFrame):
            if reset:
                self.n_features_in_ = X.shape[1]
                self.feature_names_in_ = convert_to_frame(X).columns.to_numpy(dtype=object)
            elif hasattr(self, "n_features_in_") and not hasattr(self, "feature_names_in_"):
                return self._validate_features(X.to_numpy(), predictions, reset)
            return X
        array = convert_to_frame(X).to_numpy()
        names = getattr(self, "feature_names_in_", None)
        if not reset and names is not None and len(names) == array.shape[1]:
            return pd.DataFrame(array, columns=names)
        return validate_data(self, array, reset=reset, skip_check_array=True)

    def _predict_pool(self, X: Any, predictions: Any, baseline: Any) -> np.ndarray:
        check_is_fitted(self)
        rows = self.pool_.rows(convert_to_frame(self._validate_features(X, predictions, reset=False)))
        return self.pool_.predictions(self.pool_.scores(rows, self.n_jobs), predictions, baseline)[0]

    def _predict_champion(self, X: Any, predictions: Any, baseline: Any) -> np.ndarray:
        return self._apply_champion(self._predict_pool(X, predictions, baseline))

    def _apply_champion(self, P: np.ndarray) -> np.ndarray:
        if self.champion_ in self.members_:
            return P[:, self.members_.index(self.champion_)]
        return self._apply_combiners(P, [self.champion_])[:, 0]

    def _apply_combiners(self, P: np.ndarray, names: list[str]) -> np.ndarray:
        def compute(chunk: slice) -> np.ndarray:
            return np.column_stack(
                [self.combiners_[name].predict(P[chunk]) for name in names] or [P[chunk, :0]]
            )

        return map_chunks(compute, len(P), len(names), self.n_jobs)


class EnsembleRegressor(RegressorMixin, Ensemble):
    """Predicts an amount with a pool of base estimators and a combiner.

    Parameters
    ----------
    estimators : list or dict, optional
        Names of built-in kinds, or a dict of name to settings or to a scikit-learn estimator. By default,
        every kind that suits the target.
    criterion : {"mse", "mae", "mape"}, default "mse"
        The loss that the base estimators and the combiners minimise.
    cv : int, splitter or list, default 5
        A number of folds, a scikit-learn splitter, or pairs of training and validation indices.
    champion : str, default "mixer"
        The combiner or base estimator that `predict` uses, or "best single".
    random_state : int, default 0
        The seed.
    n_jobs : int, default -1
        The number of threads. It changes no result.
    monotone : dict, optional
        "up" or "down" for each feature with which predictions may only rise, or only fall.
    preparation : Preparation, optional
        The preprocessing, with bins of your own.
    effort : {"low", "normal", "high"}, default "normal"
        Scales the base estimators' default trees, epochs and sample sizes.

    Attributes
    ----------
    members_ : list of str
        The names of the base estimators.
    champion_, best_single_, best_filter_ : str
        Names of columns of `predict_all` and `oof_`.
    champion_weights_ : Series
        The weight of each base estimator and filter in the champion.
    champion_is_corrected_ : bool
        Whether networks then correct that blend.
    oof_ : DataFrame
        Out-of-fold predictions for the training rows; NaN in rows that no fold validates.
    combiners_, filters_ : dict
        The fitted combiners, and the filters among them, by name.
    preparation_ : Preparation
        The fitted preprocessing.
    importance_ : DataFrame
        Columns: input, importance (the mean absolute Shapley value), share.
    coefficients_ : DataFrame
        The regression's term, coefficient, standardised and, for classes, odds ratio.

    Examples
    --------
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)), columns=["usage", "noise"])
    >>> model = EnsembleRegressor(["regression", "tree"], cv=2).fit(X, 50 + 10 * X["usage"])
    >>> model.best_single_, model.importance_["input"][0]
    ('regression', 'usage')
    """

    _criteria = AMOUNT_CRITERIA

    def predict(self, X: Any, predictions: Any = None, baseline: Any = None) -> np.ndarray:
        return self._predict_champion(X, predictions, baseline)

    def _encode_target(self, y: Any, row_count: int) -> np.ndarray:
        values = check_target(y, row_count)
        try:
            return values.astype(float)
        except ValueError:
            raise InputError("The target must be numbers. For two classes, use EnsembleClassifier.") from None


class EnsembleClassifier(ClassifierMixin, Ensemble):
    """Predicts one of two classes with a pool of base estimators and a combiner.

    The later class in sorted order is the event.

    Parameters
    ----------
    criterion : {"log_loss", "brier"}, default "log_loss"
        The loss that the combiners minimise.
    estimators, cv, champion, random_state, n_jobs, monotone, preparation, effort
        As in `EnsembleRegressor`. The default pool also has a points scorecard.

    Attributes
    ----------
    classes_ : ndarray
        The two classes. The other attributes are those of `EnsembleRegressor`.
    card_ : PointsScorecard or None
        The pool's points scorecard.

    Examples
    --------
    >>> X = pd.DataFrame({"days_late": np.arange(90) % 30})
    >>> y = np.where(X["days_late"] > 20, "unpaid", "paid")
    >>> model = EnsembleClassifier(["regression", "tree"], cv=2).fit(X, y)
    >>> model.predict(pd.DataFrame({"days_late": [2, 28]})).tolist()
    ['paid', 'unpaid']
    """

    _criteria = CLASS_CRITERIA

    def predict_proba(self, X: Any, predictions: Any = None, baseline: Any = None) -> np.ndarray:
        probability = self._predict_champion(X, predictions, baseline)
        return np.column_stack([1 - probability, probability])

    def predict(self, X: Any, predictions: Any = None, baseline: Any = None) -> np.ndarray:
        class_indices = self.predict_proba(X, predictions, baseline).argmax(axis=1)
        return self.classes_[class_indices]

    def to_state(self, explained: bool = True) -> State:
        return super().to_state(explained) | {"classes": self.classes_.tolist()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        self = super().from_state(state)
        self.classes_ = np.array(state["classes"])
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _encode_target(self, y: Any, row_count: int) -> np.ndarray:
        self.classes_, codes = encode_binary_target(y, row_count)
        return codes
