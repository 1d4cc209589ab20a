"""Each run's proof that `semma score` gives the predictions that its report judged."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from semma.data.dataset import Dataset
from semma.data.streaming import rebuild_from_batches, scoring_batches
from semma.errors import RunError
from semma.model.pipeline import Model, sample_rows
from semma.model.store import load_model, was_refitted
from semma.runs.directory import RunDirectory
from semma.scoring.extract_checks import RUN_SNAPSHOT_NAME, capture_extracts
from semma.scoring.lists import ID
from semma.scoring.scorer import score_cases
from semma.study.schema import Study

_MAX_CASE_COUNT = 2_000
# Aggregates have ten digits of their operands' size, and a trend or a difference is smaller than those.
_FEATURE_TOLERANCE = 1e-6
_ADVICE = (
    "Scoring builds its inputs from the study file and the raw data, so declare new columns under `derive`, "
    "not in a notebook, and keep the data unchanged during a run."
)


def check_scoring(run: RunDirectory, study: Study, test: Dataset, reported: np.ndarray) -> None:
    """Score the test cases again, from the raw sources and the stored model, and fail on any difference.

    The sources are then known to be those of training, and their snapshot is saved in `run.private`.
    """
    rows = sample_rows(test, _MAX_CASE_COUNT)
    tested, expected = load_model(run.model, tested=True), reported[rows]
    try:
        batches = scoring_batches(tested.recipe, study)
        rebuilt = remove_rounding_differences(rebuild_from_batches(batches, test[rows]), test[rows])
        scoring = tested
        if was_refitted(run.model):  # The model that scores is then not the one in the report.
            _require_equal_predictions(tested.apply(rebuilt).champion, expected)
            scoring = load_model(run.model)
            expected = scoring.apply(test[rows]).champion
        _require_equal_predictions(_predict_as_listed(scoring, study, rebuilt), expected)
    except KeyError as error:
        raise RunError(f"Scoring cannot build an input of the model: {error}. {_ADVICE}") from error
    capture_extracts(scoring, batches).save(run.private / RUN_SNAPSHOT_NAME)


def remove_rounding_differences(rebuilt: Dataset, original: Dataset) -> Dataset:
    """Return `rebuilt` with the values of `original` wherever the two differ only by rounding.

    The database sums rows in any order, and a model may turn a difference in the last digit into a large
    one. So the tolerance applies to the features, and the predictions must then be equal.
    """
    changes: dict[str, Any] = {}
    for name in ("frame", "earlier", "invoices"):
        actual, expected = getattr(rebuilt, name), getattr(original, name)
        if actual is not None and expected is not None:
            shared = actual.select_dtypes("floating").columns.intersection(
                expected.select_dtypes("floating").columns
            )
            changes[name] = actual.copy()
            for column in shared:
                changes[name][column] = _replace_close_values(actual[column], expected[column])
    for name in ("baseline", "latest"):
        actual, expected = getattr(rebuilt, name), getattr(original, name)
        if actual is not None and expected is not None:
            changes[name] = _replace_close_values(pd.Series(actual), pd.Series(expected)).to_numpy()
    return replace(rebuilt, **changes)


def _replace_close_values(actual: pd.Series, expected: pd.Series) -> pd.Series:
    magnitudes = expected.abs()
    typical_magnitude = np.nan_to_num(magnitudes[magnitudes > 0].median())
    is_close = (actual - expected).abs() <= _FEATURE_TOLERANCE * (magnitudes + typical_magnitude)
    return actual.mask(is_close, expected.astype(actual.dtype))


def _predict_as_listed(model: Model, study: Study, cases: Dataset) -> np.ndarray:
    # As in scoring, the cases come without targets, in batches, and out of order.
    cases = replace(cases, y=None, role=None, position=np.arange(len(cases)))
    rows = score_cases(model, study, [[batch] for batch in (cases[1::2], cases[::2]) if len(batch)]).rows
    return rows["prediction"].where(rows[ID].eq(cases.ids).fillna(False) | cases.ids.isna()).to_numpy()


def _require_equal_predictions(actual: np.ndarray, expected: np.ndarray) -> None:
    differs = ~np.isclose(actual, expected, rtol=1e-9, atol=1e-12)
    if differs.any():
        raise RunError(
            f"Scoring and the report disagree on {differs.sum():,} of {len(actual):,} test cases. {_ADVICE}"
        )
