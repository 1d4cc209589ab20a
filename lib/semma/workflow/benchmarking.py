"""The model beside the study's `incumbent`. Only the assessment reads that column."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.incumbent import ScoreCalibration
from semma.data.dataset import Dataset
from semma.data.selection import get_incumbent_scores
from semma.errors import InputError
from semma.formats import number, percent
from semma.io.write import write_csv


@dataclass
class Incumbent:
    """`predicted` is its risk or amount for each test case. `note` says how its values were read."""

    name: str
    predicted: np.ndarray
    note: str

    @classmethod
    def fit(cls, column: str, train: Dataset, test: Dataset) -> Self:
        """Calibrate the scores in `column` on `train`, by its `sample_weight`, and apply that to `test`."""
        train_scores, test_scores = (get_incumbent_scores(column, cases.frame) for cases in (train, test))
        evaluation = EvaluationSet.from_arrays(
            np.asarray(train.y), train_scores, sample_weight=train.sample_weight
        )
        has_score, missing_count = np.isfinite(train_scores), int((~np.isfinite(test_scores)).sum())
        if len(set(evaluation.y[has_score])) < 2 or missing_count == len(test):
            raise InputError(f'`incumbent` names "{column}", which too few training or test cases have.')
        missing_note = f" The {missing_count:,} test cases without it get the average of such training cases."
        missing_note *= bool(missing_count)
        name = f"{column} (existing)"  # No base estimator has this name.
        if train.recipe.task == "amount":
            reference = evaluation if has_score.all() else evaluation[~has_score]
            filled = np.where(np.isfinite(test_scores), test_scores, reference.compute_mean(reference.y))
            return cls(name, filled, f"{column} is taken as a prediction of the amount.{missing_note}")
        calibration = ScoreCalibration.fit(evaluation, train.prior_shift)
        direction = "more" if calibration.slope > 0 else "less"
        return cls(
            name,
            calibration.predict_risk(test_scores),
            f"A higher {column} means {direction} risk. It was turned into a risk on the training cases, so "
            f"it is not marked down for its scale or level.{missing_note}",
        )


def save_swap_sets(swaps: pd.Categorical, test: Dataset, path: Path) -> None:
    """Write the cases of `test` that swap in or out to the CSV file `path`."""
    rows = pd.DataFrame(
        {test.recipe.id_name: test.ids, "as_of": test.as_of, "group": swaps, "outcome": test.y}
    )
    write_csv(rows.dropna(axis="columns", how="all")[swaps.isin(["swap in", "swap out"])], path)


def format_ranking_sentence(comparison: pd.DataFrame) -> str:
    """Summarize the result of `compare_rankings`."""
    rows = comparison.set_index("score")
    if "difference" not in rows.index:
        return "The test cases all have one outcome, so the two rankings cannot be compared."
    phrases = {"better": "better than", "worse": "worse than", "within noise": "no differently from"}
    phrase = phrases[str(rows["verdict"]["difference"])] + " the incumbent"
    phrase += ", as far as these cases can tell" * (rows["verdict"]["difference"] == "within noise")
    return (
        f"The model ranks cases {phrase}: "
        f"a Gini of {rows['Gini']['model']:z.3f} against {rows['Gini']['incumbent']:z.3f}."
    )


def format_swap_sentence(table: pd.DataFrame, top_fraction: float) -> str:
    """Summarize the result of `summarize_swap_sets` for `top_fraction`."""
    swapped_in, swapped_out = (table.set_index("group").loc[name] for name in ("swap in", "swap out"))
    swap_count = number(swapped_in["cases"])
    start = f"If each flags the top {percent(top_fraction)} of its list, {swap_count} cases swap in"
    if np.isnan(swapped_in["events"]):
        return f"{start} and as many out, which is too few to compare."
    return (
        f"{start} and as many out. Of those that only the model flags, {number(swapped_in['events'])} had "
        f"the event; of those that only the incumbent flags, {number(swapped_out['events'])} did."
    )
