"""Fitting every member to every fold, and predicting with the mean of a member's fold models."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from semma.ensemble.combiners import check_predictions, fit_lines, to_own_scale, to_target_scale
from semma.ensemble.estimators.custom import CUSTOM
from semma.ensemble.estimators.estimator_spec import FitTask, Rounds
from semma.ensemble.estimators.registry import get_estimator_spec
from semma.ensemble.folds import Folds
from semma.ensemble.kinds import BEST_SINGLE, COMBINERS
from semma.ensemble.losses import CLASS_CRITERIA, Objective, find_best_constant
from semma.ensemble.members import MAX_FOLD_MODEL_COUNT, FoldModel, fit_fold_model
from semma.ensemble.points_member import CardContext, Points, append_rules
from semma.ensemble.preparation import Preparation
from semma.ensemble.rows import CHUNK_SIZE, Rows, predict_in_chunks
from semma.errors import InputError, did_you_mean
from semma.parallel import one_thread
from semma.storage import State

_LARGE_ROW_COUNT = 100_000
_MAX_TRIAL_ROW_COUNT = 2000


@dataclass
class Pool:
    """Each member's fold `models`. Its settings or estimator, and the `rounds` it took, are not stored."""

    preparation: Preparation
    objective: Objective
    external: External
    members: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    models: dict[str, list[FoldModel]] = field(default_factory=dict)
    rounds: dict[str, Rounds] = field(default_factory=dict)

    @property
    def cards(self) -> dict[str, Points]:
        return {
            name: submodel
            for name, (model, *_) in self.models.items()
            if (submodel := model.pieces.get("points"))
        }

    @property
    def rules_(self) -> list[str]:
        """The rules that are lines of a card. To predict, each must be a column beside the inputs."""
        return list(dict.fromkeys(rule for submodel in self.cards.values() for rule in submodel.rules))

    def rows(self, frame: pd.DataFrame) -> Rows:
        encoded, positions = self.preparation.encode(frame), np.arange(len(frame))
        return Rows(self.preparation, encoded, loss=self.objective.loss, source=frame, positions=positions)

    def training_rows(self, frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray, baseline: Any) -> Rows:
        target = self.objective.target(y) - self.external.starts(baseline, len(y))
        return replace(self.rows(frame), target=target, weights=self.objective.weights(y, weights))

    def fit(self, rows: Rows, folds: Folds, context: CardContext, n_jobs: int | None) -> np.ndarray:
        """Returns the out-of-fold scores: rows × members, NaN where no fold holds a row out."""
        results = _run(
            [
                self._build_task(name, number, rows, context, *fold)
                for name in self.members
                for number, fold in enumerate(folds)
            ],
            n_jobs,
        )
        scores, counts = np.zeros((len(rows), len(self.members))), np.zeros(len(rows))
        trained = np.zeros(len(rows), dtype=bool)
        for train, validation_indices in folds:
            counts[validation_indices] += 1
            trained[train] = True
        for index, name in enumerate(self.members):
            models, validation_scores, rounds = zip(*results[index * len(folds) :][: len(folds)], strict=True)
            for (_, validation_indices), values in zip(folds, validation_scores, strict=True):
                scores[validation_indices, index] += values / counts[validation_indices]
            self.models[name] = list(models[: MAX_FOLD_MODEL_COUNT if len(rows) > _LARGE_ROW_COUNT else None])
            self.rounds[name] = rounds[int(np.argmax([len(train) for train, _ in folds]))]
        # Time-ordered folds never train on the latest rows, which matter most.
        refit_names = [
            name
            for name, member in self.members.items()
            if not (get_estimator_spec(member).averages_folds and trained.all())
        ]
        self.fit_once(refit_names, rows, context, n_jobs)
        scores[counts == 0] = np.nan
        return scores

    def check_storable(self, rows: Rows) -> None:
        """Fit each of the user's estimators to a sample of `rows`, and raise if it cannot be stored."""
        for member in self.members.values():
            if get_estimator_spec(member) is CUSTOM:
                sample = rows.draw_sample(_MAX_TRIAL_ROW_COUNT)
                sample = replace(sample, weights=np.ones(len(sample)))  # Resampling could lose a rare class.
                with one_thread():
                    model, _ = fit_fold_model(FitTask(member, sample, None, self.objective, self.seed, {}))
                    model.to_state()

    def fit_once(self, names: list[str], rows: Rows, context: CardContext, n_jobs: int | None) -> None:
        """Fit these members to all of `rows`, for the rounds that the folds found."""
        results = _run(
            [self._build_task(name, -1, rows, context, np.arange(len(rows)), None) for name in names], n_jobs
        )
        self.models = self.models | {
            name: [model] for name, (model, _, _) in zip(names, results, strict=True)
        }

    def scores(self, rows: Rows, n_jobs: int | None = 1) -> np.ndarray:
        """Rows × members, on the link's scale."""

        def chunk_scores(chunk: slice) -> np.ndarray:
            chunk_rows = rows.take(chunk)
            scores = np.zeros((len(chunk_rows), len(self.models)))
            for index, models in enumerate(self.models.values()):
                for model in models:
                    scores[:, index] += model.predict(chunk_rows) / len(models)
            return scores

        return map_chunks(chunk_scores, len(rows), len(self.models), n_jobs)

    def predictions(self, scores: np.ndarray, given: Any, baseline: Any) -> tuple[np.ndarray, np.ndarray]:
        """Rows × all members, the `given` predictions included; and which rows have any."""
        own = self.objective.predictions(scores + self.external.starts(baseline, len(scores))[:, None])
        return self.external.joined(own, given, self.objective)

    def to_state(self) -> State:
        return {
            "preparation": self.preparation.to_state(),
            "objective": asdict(self.objective),
            "external": asdict(self.external),
            "models": {name: [model.to_state() for model in models] for name, models in self.models.items()},
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(
            Preparation.from_state(state["preparation"]),
            Objective(**state["objective"]),
            External(**state["external"]),
            models={name: list(map(FoldModel.from_state, each)) for name, each in state["models"].items()},
        )

    def _build_task(
        self,
        name: str,
        fold: int,
        rows: Rows,
        context: CardContext,
        train: np.ndarray,
        validation_indices: np.ndarray | None,
    ) -> Any:
        member, rounds = self.members[name], self.rounds.get(name, {})
        seed = (self.seed + 1009 * fold + 7919 * list(self.members).index(name)) % 2**31
        card_context = context if get_estimator_spec(member).uses_rules else None
        return delayed(_fit_fold)(
            member, rows, train, validation_indices, self.objective, seed, rounds, card_context, fold
        )


def map_chunks(
    compute: Callable[[slice], np.ndarray], count: int, width: int, n_jobs: int | None
) -> np.ndarray:
    """Fill a matrix a few thousand rows at a time, on this machine's threads."""
    result = np.empty((count, width))

    def fill(chunk: slice) -> None:
        result[chunk] = compute(chunk)

    chunks = [slice(first, first + CHUNK_SIZE) for first in range(0, count, CHUNK_SIZE)]
    with one_thread():
        Parallel(n_jobs=n_jobs if len(chunks) > 1 else 1, backend="threading")(map(delayed(fill), chunks))
    return result


def _run(tasks: list[Any], n_jobs: int | None) -> list[Any]:
    with one_thread():
        return Parallel(n_jobs=n_jobs, prefer="threads", batch_size=1)(tasks)


def _fit_fold(
    member: Any,
    rows: Rows,
    train: np.ndarray,
    validation_indices: np.ndarray | None,
    objective: Objective,
    seed: int,
    rounds: Rounds,
    context: CardContext | None,
    fold: int,
) -> tuple[FoldModel, np.ndarray | None, Rounds]:
    """Return the fitted model, its scores for the validation rows, and its rounds."""
    customers = None
    if context:
        rows = replace(
            rows, source=append_rules(rows.source[rows.preparation.inputs_], context.rules_of(fold))
        )
        customers = context.customers
    validation = None if validation_indices is None else rows.take(validation_indices)
    task = FitTask(member, rows.take(train), validation, objective, seed, rounds, customers)
    with one_thread():
        model, rounds = fit_fold_model(task)
        return model, None if validation is None else predict_in_chunks(model, validation), rounds


@dataclass
class External:
    """What a caller brings besides inputs: other models' predictions, and a baseline amount.

    `members` maps names in the pool to columns of `predictions`.

    Gaps are filled with the help of `lines`, which relate each to the target's scale, or else by `constant`.
    """

    members: dict[str, str]
    has_baseline: bool
    constant: float
    lines: np.ndarray

    @classmethod
    def learn(
        cls,
        predictions: Any,
        baseline: Any,
        taken: list[str],
        y: np.ndarray,
        weights: np.ndarray,
        objective: Objective,
        rising: bool,
    ) -> Self:
        criterion = objective.criterion
        if baseline is not None and criterion in CLASS_CRITERIA:
            raise InputError("`baseline` is for amounts. For classes, pass earlier scores as `predictions`.")
        columns = [] if predictions is None else list(_to_frame(predictions))
        taken = [*taken, *COMBINERS, BEST_SINGLE]
        members = {f"{name} (given)" if name in taken else name: name for name in columns}
        if len(members) < len(columns):
            raise InputError("Two columns of `predictions` have the same name. Rename or drop one.")
        P = np.empty((len(y), len(columns)))
        for name, values in zip(columns, P.T, strict=True):
            values[:] = _to_column(_to_frame(predictions), name, len(y))
            if not np.isfinite(values).any():
                raise InputError(f'The predictions "{name}" are empty in all training rows. Leave them out.')
            check_predictions(values[np.isfinite(values), None], [name], criterion)
        lines = fit_lines(P, y, weights, objective, rising)
        return cls(members, baseline is not None, find_best_constant(criterion, y, weights), lines)

    def starts(self, baseline: Any, count: int) -> np.ndarray:
        """The amount from which each row's change is predicted."""
        if (baseline is not None) != self.has_baseline:
            raise InputError(
                "Pass `baseline` when predicting if, and only if, the model was fitted with one."
            )
        if baseline is None:
            return np.zeros(count)
        values = pd.Series(baseline).to_numpy(dtype=float, na_value=np.nan)
        _check_count("baseline", len(values), count)
        return np.where(np.isfinite(values), values, self.constant)

    def joined(
        self, own: np.ndarray, predictions: Any, objective: Objective
    ) -> tuple[np.ndarray, np.ndarray]:
        """All members' predictions, a gap being filled with the mean of its row; and which rows have any."""
        scored = np.isfinite(own).all(axis=1)
        if not self.members:
            return own, scored
        frame = pd.DataFrame() if predictions is None else _to_frame(predictions)
        P = np.column_stack([_to_column(frame, name, len(own)) for name in self.members.values()])
        known = np.isfinite(P)
        P = np.where(known, P, 0)
        check_predictions(P, list(self.members.values()), objective.criterion)
        comparable = np.hstack([own, np.where(known, to_target_scale(P, self.lines, objective), np.nan)])
        counts = np.isfinite(comparable).sum(axis=1)
        means = np.where(counts, sum(np.nan_to_num(comparable).T) / np.maximum(counts, 1), self.constant)
        P = np.hstack([own, np.where(known, P, to_own_scale(means, self.lines, objective))])
        return np.where(np.isfinite(P), P, means[:, None]), scored & (counts > 0)


def _to_frame(predictions: Any) -> pd.DataFrame:
    return pd.DataFrame(predictions).rename(columns=str)


def _to_column(frame: pd.DataFrame, name: str, count: int) -> np.ndarray:
    if name not in frame:
        raise InputError(
            f'The model was fitted with the predictions "{name}", so pass them too.'
            + did_you_mean(name, frame)
        )
    _check_count("predictions", len(frame), count)
    try:
        return frame[name].to_numpy(dtype=float, na_value=np.nan)
    except TypeError, ValueError:
        raise InputError(f'The predictions "{name}" must be numbers, but they hold other values.') from None


def _check_count(argument: str, actual_count: int, count: int) -> None:
    if actual_count != count:
        raise InputError(f"There are {count:,} rows of inputs but {actual_count:,} of `{argument}`.")
