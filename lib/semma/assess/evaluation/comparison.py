"""What changed between the model in use and a newly trained one."""

import numpy as np
import pandas as pd

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.metrics import compute_errors, compute_skill
from semma.stats.intervals import compute_rate_interval
from semma.stats.privacy import MIN_GROUP_SIZE

IN_USE = "model in use"
NEW = "new model"

_CHANGES = ("weakened", "vanished", "appeared", "kept")
_MIN_CASE_COUNT = 3 * MIN_GROUP_SIZE


def compare_rules(old: pd.DataFrame | None, new: pd.DataFrame | None) -> pd.DataFrame:
    """Compare two rule tables, each evaluated on the new test cases; None for a model without rules.

    Columns: rule, type, change, lift before (on the old model's training cases), lift now, test cases, held.
    The change is appeared, vanished, weakened or kept. A rule has weakened if it has lost over half of its
    lift's distance from 1, and more than sampling error explains.
    """
    before, now = (
        {} if table is None else {(row["rule"], row["type"]): row for row in table.to_dict("records")}
        for table in (old, new)
    )
    rows = []
    for key, row in (now | before).items():
        change = "appeared" if key not in before else "vanished" if key not in now else "kept"
        if change == "kept" and _has_weakened(row):
            change = "weakened"
        earlier = row["lift"] if key in before else np.nan
        rows.append((*key, change, earlier, row["test lift"], row["test cases"], row["held"]))
    rows.sort(key=lambda row: _CHANGES.index(row[2]))
    columns = ["rule", "type", "change", "lift before", "lift now", "test cases", "held"]
    return pd.DataFrame(rows, columns=columns).astype({"test cases": "Int64"})


def _has_weakened(rule: dict) -> bool:
    before, now = rule["lift"], rule["test lift"]
    if pd.isna(now):
        return False
    base_rate = rule["test confidence"] / now if now else rule["confidence"] / before
    low, high = np.divide(compute_rate_interval(rule["test confidence"], rule["test cases"]), base_rate)
    return bool((now - 1) * (before - 1) < (before - 1) ** 2 / 2 and not low <= before <= high)


def compare_models(evaluation: EvaluationSet) -> tuple[pd.DataFrame, str, str]:
    """Return the `compute_errors` of the models `IN_USE` and `NEW`, the verdict on `NEW`, and a sentence.

    `evaluation` must hold only test cases that neither model was trained on.
    """
    if len(evaluation) < _MIN_CASE_COUNT:
        finding = f"Only {len(evaluation)} test cases are new to both models, too few to compare them."
        return pd.DataFrame(columns=["model", "error", "low", "high"]), "too few to tell", finding
    result = compute_skill(evaluation, IN_USE, NEW)
    saved = result["skill"]
    amount = f"{abs(saved):.1%} {'less' if saved >= 0 else 'more'} than"
    finding = (
        f"On {len(evaluation):,} test cases that neither was trained on, the new model errs "
        f"{amount if round(saved, 3) else 'as much as'} the one in use."
    )
    return compute_errors(evaluation), result["verdict"], finding
