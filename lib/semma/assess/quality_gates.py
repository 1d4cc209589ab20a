"""The checks on a run. A suspected leak or no skill blocks it; the study's `checks` can add to that."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.metrics import compute_skill
from semma.checks import CheckResult, Severity
from semma.quality.drift import MAJOR_PSI
from semma.stats.intervals import compute_mean_rate_interval
from semma.study.decisions import Checks

_DEFAULT_MIN_ROW_COUNT = 200
_MIN_ODDS_RATIO = 1.5


def run_checks(
    checks: Checks,
    *,
    row_count: int,
    skill: dict,
    leaks: Sequence[CheckResult] = (),
    drift: pd.DataFrame | None = None,
    level: dict | None = None,
) -> list[CheckResult]:
    """Return the checks min_rows, min_skill, no_leaks and max_drift, and level if only that has moved.

    `skill` is from `compute_skill`, `leaks` from `find_leaks`, `level` from
    `detect_level_shift`, and `drift` from `compute_drift`, or None where there is nothing to compare with.
    """
    # Where only the level has moved, the order of the list is still sound.
    ranks_well = bool(level and level["verdict"] == "better")
    results = [
        _check_row_count(row_count, checks.min_rows),
        _check_skill(skill, checks.min_skill, ranks_well),
        _check_leaks(leaks, checks),
        check_drift(checks, drift),
    ]
    return [*results, _check_level(level)] if level and ranks_well else results


def detect_level_shift(evaluation: EvaluationSet) -> dict | None:
    """Return None, unless the event rate differs significantly and substantially from the mean risk.

    Then return {predicted, actual}, and the `compute_skill` of model and baseline recalibrated to that rate.
    """
    if not evaluation.is_classification:
        return None
    risk = np.clip(evaluation.predicted, 1e-9, 1 - 1e-9)
    mean, rate = evaluation.compute_mean(risk), evaluation.compute_mean(evaluation.y)
    low, high = compute_mean_rate_interval(evaluation.y, evaluation.groups, evaluation.sample_weight)
    if not 0 < rate < 1 or low <= mean <= high or abs(logit(mean) - logit(rate)) < np.log(_MIN_ODDS_RATIO):
        return None
    shift = brentq(lambda shift: evaluation.compute_mean(expit(logit(risk) + shift)) - rate, -50, 50)
    recalibrated = evaluation.copy_with_model("shifted", expit(logit(risk) + shift)).copy_with_model(
        "rate", rate
    )
    return {"predicted": mean, "actual": rate} | compute_skill(recalibrated, "rate", "shifted")


def check_drift(checks: Checks, drift: pd.DataFrame | None) -> CheckResult:
    """Return the check max_drift, which scoring makes too."""
    result = partial(CheckResult, "max_drift", severity=Severity.from_flag(checks.max_drift is not None))
    if drift is None or drift.empty:
        return result(True, "Drift was not measured: there is nothing to compare with.")
    limit = checks.max_drift or MAJOR_PSI
    over = drift[drift["leading"] & (drift["beyond chance"] > limit)]
    over = over.sort_values(["importance", "beyond chance"], ascending=False)
    if over.empty:
        finding = f"Neither the prediction nor a leading input has a PSI over {limit:g}, beyond chance."
        return result(True, finding)
    names = [f'"{name}"' for name in over["name"][:3]] + [f"{len(over) - 3} more"] * (len(over) > 3)
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return result(
        False,
        f"The data has changed since training, in {listed}.",
        "Check the extract; if the change is real, a model trained on newer data may do better. "
        f"(PSI up to {over['psi'].max():.2f}; limit {limit:g}.)",
        values={"names": over["name"].tolist(), "psi": float(over["psi"].max()), "limit": limit},
    )


def _check_row_count(row_count: int, min_rows: int | None) -> CheckResult:
    severity = Severity.from_flag(min_rows is not None)
    result = partial(CheckResult, "min_rows", severity=severity, values={"cases": row_count})
    if row_count >= (min_rows or _DEFAULT_MIN_ROW_COUNT):
        return result(True, f"There are {row_count:,} cases.")
    if min_rows is None:
        finding = f"There are only {row_count:,} cases, so every figure is rough."
        return result(False, finding, "Add cases if you can.")
    finding = f"There are {row_count:,} cases, and the study asks for {min_rows:,}."
    return result(False, finding, "Check that the extract is whole.")


def _check_skill(skill: dict, min_skill: float | None, ranks_well: bool) -> CheckResult:
    fraction = skill["skill"]
    result = partial(CheckResult, "min_skill", severity=Severity.BLOCKING, values={"skill": float(fraction)})
    finding = (
        f"The model errs {abs(fraction):.1%} {'less' if fraction >= 0 else 'more'} than the naive baseline"
    )
    if min_skill is not None and not fraction >= min_skill:
        finding += f", and the study asks for {min_skill:.1%} less."
        return result(False, finding, "Look for lost or changed inputs.")
    if skill["verdict"] == "better" or (min_skill is not None and min_skill < 0):
        return result(True, f"{finding}.")
    if ranks_well:
        return result(True, f"{finding}, but beats it once both allow for the change in the event rate.")
    finding += ", which is within noise" * (skill["verdict"] == "within noise") + ": it shows no skill."
    return result(False, finding, "Add cases or inputs, and do not act on its scores.")


def _check_level(level: dict) -> CheckResult:
    return CheckResult(
        "level",
        False,
        f"The level has moved: the model expected the event in {level['predicted']:.1%} of the test cases, "
        f"and {level['actual']:.1%} had it.",
        "Trust the order of a list more than its risks and sums.",
        values={name: float(level[name]) for name in ("predicted", "actual")},
    )


def _check_leaks(leaks: Sequence[CheckResult], checks: Checks) -> CheckResult:
    trusted = {name.casefold() for name in checks.trust}
    leaks = [leak for leak in leaks if not {name.casefold() for name in leak.values["columns"]} <= trusted]
    result = partial(CheckResult, "no_leaks", severity=Severity.from_flag(checks.no_leaks))
    if not leaks:
        return result(True, "No input seems to give the target away.")
    more = f" {len(leaks) - 3} more are listed under Explore." if len(leaks) > 3 else ""
    return result(
        False,
        f"Suspected leak. {' '.join(leak.message for leak in leaks[:3])}{more}",
        "What is surely known in time goes under `checks.trust`.",
        values={"columns": [name for leak in leaks for name in leak.values["columns"]]},
    )
