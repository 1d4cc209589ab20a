"""A user's scikit-learn estimator as a member of the pool, and its stored form, which is ONNX."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from semma.ensemble.folds import subsample
from semma.ensemble.losses import Objective
from semma.ensemble.rows import Rows
from semma.errors import InputError
from semma.storage import State

_CHECKED_ROWS = 2000
# ONNX computes in single precision, which now and then puts a row on the other side of a tree's split.
_MIN_AGREEING_FRACTION, _TOLERANCE = 0.99, 1e-3
_BLOCK = 256


@dataclass
class OwnEstimator:
    """`model` takes the `columns` as they were given or, with none, the prepared terms.

    `means` fill gaps that it never met in training. `sample` is for checking the stored form.
    """

    model: Any
    columns: list[str]
    means: dict[str, float]
    objective: Objective
    sample: Any = None

    @classmethod
    def fit(cls, estimator: Any, train: Rows, objective: Objective, seed: int) -> Self:
        model, frame = clone(estimator), train.frame
        parameters = model.get_params()
        unseeded = [name for name in parameters if name.endswith("random_state") and parameters[name] is None]
        model.set_params(**dict.fromkeys(unseeded, seed))
        self = cls(model, [], {}, objective)
        if any(isinstance(part, Pipeline) for part in (model, *parameters.values())):
            for column in train.preparation.bands or ():
                raise InputError(
                    f'Your pipeline takes the inputs unprepared, so the bands of "{column}" would not hold '
                    "for it. Use an estimator without a pipeline, "
                    "or `inputs.transform` in place of the bands."
                )
            self.columns = list(frame)
        elif not train.preparation.bands and _is_complete_numbers(train.source):
            self.columns, self.means = list(frame), frame.astype(float).mean().to_dict()

        weights = {}
        if np.ptp(train.weights) and has_fit_parameter(model, "sample_weight"):
            weights = {"sample_weight": train.weights}
        elif np.ptp(train.weights):
            shares = train.weights / train.weights.sum()
            train = train.take(np.random.default_rng(seed).choice(len(train), len(train), p=shares))
        y = np.exp(train.target) if objective.link == "log" else train.target
        model.fit(self._build_inputs(train), y.astype(int if objective.link == "logit" else float), **weights)
        self.sample = self._build_inputs(train.take(subsample(len(train), _CHECKED_ROWS)))
        return self

    def predict(self, rows: Rows) -> np.ndarray:
        return self._compute_scores(self._build_inputs(rows))

    def to_state(self) -> State:
        model = self.model if isinstance(self.model, OnnxModel) else self._convert_to_onnx()
        settings = {"columns": self.columns, "means": self.means, "objective": vars(self.objective)}
        return {"graph": model.graph, "by_name": model.by_name, **settings}

    def _convert_to_onnx(self) -> OnnxModel:
        """The ONNX copy, once it is seen to predict as the estimator does."""
        model = OnnxModel.of(self.model, self.sample, self.objective.link == "logit")
        exact, converted = (
            self.objective.predictions(each._compute_scores(self.sample))
            for each in (self, replace(self, model=model))
        )
        close = np.isclose(converted, exact, rtol=1e-5, atol=_TOLERANCE * exact.std())
        if close.mean() < _MIN_AGREEING_FRACTION:
            raise _create_storage_error(
                self.model, f"the copy predicts otherwise for {1 - close.mean():.0%} of rows"
            )
        return model

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = OnnxModel(state["graph"], state["by_name"])
        return cls(model, state["columns"], state["means"], Objective(**state["objective"]))

    def _build_inputs(self, rows: Rows) -> Any:
        if not self.columns:
            return _round_to_float32(rows.terms)
        frame = rows.frame[self.columns]
        if self.means:
            frame = frame.astype(float).replace([np.inf, -np.inf], np.nan).fillna(self.means)
        return frame.assign(**{name: _round_to_float32(frame[name]) for name in frame.select_dtypes(float)})

    def _compute_scores(self, X: Any) -> np.ndarray:
        if self.objective.link != "logit" or isinstance(self.model, OnnxModel):
            return self.objective.scores(np.ravel(self.model.predict(X)))
        if hasattr(self.model, "predict_proba"):
            return self.objective.scores(self.model.predict_proba(X) @ self.model.classes_)
        return self.model.decision_function(X)


@dataclass
class OnnxModel:
    """`graph` holds the bytes. It takes one matrix or, `by_name`, a column for each of its inputs."""

    graph: np.ndarray
    by_name: bool

    @classmethod
    def of(cls, estimator: Any, X: Any, classes: bool) -> OnnxModel:
        skl2onnx, types = _import_extra("skl2onnx"), _import_extra("skl2onnx.common.data_types")
        if classes and not hasattr(estimator, "predict_proba"):
            raise _create_storage_error(
                estimator, "it gives no probabilities, as CalibratedClassifierCV would"
            )
        by_name = any(hasattr(part, "transformers") for part in estimator.get_params().values())

        def convert(number_type: Any) -> tuple[OnnxModel, set[str]]:
            """Return the copy, and the names of its operators."""
            inputs = [("X", number_type([None, X.shape[1]]))]
            if by_name:
                inputs = [
                    (name, (number_type if _is_number(X[name]) else types.StringTensorType)([None, 1]))
                    for name in X
                ]
            try:
                graph = skl2onnx.convert_sklearn(
                    estimator, "", inputs, options={"zipmap": False} if classes else None
                )
                model = cls(np.frombuffer(graph.SerializeToString(), np.uint8), by_name)
                model.predict(X[:1])
            except Exception as error:  # Converters fail with errors of every kind.
                raise _create_storage_error(estimator, str(error).partition("\n")[0][:200]) from error
            return model, {node.op_type for node in graph.graph.node}

        model, operators = convert(types.FloatTensorType)
        # A reduction's rounding can depend on the row's index in its block. In single precision that is
        # enough for scoring and the report to disagree, as with GaussianNB.
        if any(operator.startswith("Reduce") for operator in operators):
            with suppress(InputError):
                model, _ = convert(types.DoubleTensorType)
        return model

    def predict(self, X: Any) -> np.ndarray:
        """The amount, or the event's probability. Whole blocks give a row the same bits in any batch."""
        frame = pd.DataFrame(X)
        columns = {}
        for feed in self._session.get_inputs():
            values = frame[[feed.name]] if self.by_name else frame
            if feed.type == "tensor(string)":
                columns[feed.name] = values.to_numpy(str)
            else:
                dtype = np.float64 if feed.type == "tensor(double)" else np.float32
                columns[feed.name] = values.to_numpy(dtype, na_value=np.nan)
        outputs = []
        for first in range(0, len(frame), _BLOCK):
            block = np.arange(first, first + _BLOCK).clip(max=len(frame) - 1)
            output = self._session.run(None, {name: values[block] for name, values in columns.items()})[-1]
            outputs.append(output.reshape(_BLOCK, -1)[:, -1])
        return np.concatenate(outputs, dtype=float)[: len(frame)]

    def __getstate__(self) -> dict[str, Any]:
        return {"graph": self.graph, "by_name": self.by_name}  # A session cannot travel to a Dask worker.

    @cached_property
    def _session(self) -> Any:
        runtime = _import_extra("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return runtime.InferenceSession(self.graph.tobytes(), options, ["CPUExecutionProvider"])


def _round_to_float32(values: Any) -> Any:
    """Return `values` as ONNX will get them. A split at a training value then keeps its side when stored."""
    limit = np.finfo(np.float32).max
    return values.clip(-limit, limit).astype(np.float32).astype(float)


def _is_number(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def _is_complete_numbers(frame: pd.DataFrame) -> bool:
    numbers = frame.select_dtypes(["number", "bool"], exclude="timedelta")
    return numbers.shape == frame.shape and bool(np.isfinite(numbers.to_numpy(float, na_value=np.nan)).all())


def _import_extra(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            'A stored estimator of your own needs the onnx extra. In the checkout: pip install ".[onnx]"'
        ) from None


def _create_storage_error(estimator: Any, cause: str) -> InputError:
    return InputError(
        f"Your {type(estimator).__name__} cannot be stored as ONNX: {cause.rstrip('.')}. "
        "Use another estimator, or name its out-of-sample scores under `predictions`."
    )
