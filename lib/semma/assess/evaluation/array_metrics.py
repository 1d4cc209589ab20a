"""The main metrics for plain arrays and frames. Each builds an `EvaluationSet` from its arguments.

`groups` labels dependent rows: those of one customer, or of one block of time.
"""

from collections.abc import Iterable

import pandas as pd
from numpy.typing import ArrayLike

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.metrics import compare_with_champion, compute_errors
from semma.assess.evaluation.ranking import compute_rankings


def compare_errors(
    predictions: pd.DataFrame,
    y: ArrayLike,
    criterion: str,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Return the error of each column of `predictions`. Columns: model, error, low, high.

    Two intervals may overlap although one model is significantly better: `paired_differences` tests that.
    """
    return compute_errors(
        EvaluationSet.from_arrays(y, predictions, criterion, groups=groups, sample_weight=sample_weight)
    )


def paired_differences(
    predictions: pd.DataFrame,
    y: ArrayLike,
    criterion: str,
    champion: str,
    others: Iterable[str] | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Compare the column `champion` with each of `others`, by default all, on the same rows.

    Columns: against, error (the other's), champion error, share saved, low, high, verdict.
    """
    evaluation = EvaluationSet.from_arrays(
        y, predictions, criterion, champion=champion, groups=groups, sample_weight=sample_weight
    )
    return compare_with_champion(evaluation, others)


def score_rankings(
    y: ArrayLike,
    predicted: ArrayLike,
    exposure: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    naive: ArrayLike = 1.0,
    ids: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Return the lift and the captured fraction in 5% steps of the list, as `compute_rankings` does."""
    evaluation = EvaluationSet.from_arrays(
        y, predicted, exposure=exposure, groups=groups, ids=ids, sample_weight=sample_weight
    )
    return compute_rankings(evaluation.copy_with_model("naive", naive), "naive")
