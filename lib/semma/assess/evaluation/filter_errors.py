"""Each base estimator's error before and after each decomposition, as the papers tabulate it."""

from collections.abc import Mapping

import pandas as pd

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.fit_statistics import compute_error
from semma.ensemble.losses import AMOUNT_CRITERIA, CLASS_CRITERIA


def compute_filter_errors(outputs: Mapping[str, EvaluationSet]) -> pd.DataFrame:
    """Return the columns criterion, model, and the error in each of `outputs`, which have the same models.

    Every criterion of the task has rows, and the sets' own comes first.
    """
    first = next(iter(outputs.values()))
    criteria = dict.fromkeys(
        [first.criterion, *(CLASS_CRITERIA if first.is_classification else AMOUNT_CRITERIA)]
    )
    return pd.DataFrame(
        {"criterion": criterion, "model": model}
        | {name: compute_error(each.select_models([model]), criterion) for name, each in outputs.items()}
        for criterion in criteria
        if criterion != "mape" or first.y.all()
        for model in first.predictions
    )
