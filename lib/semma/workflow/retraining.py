"""Training again: outcomes that earlier lists have changed, and the new model beside the one in use."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from semma import assess
from semma.assess.evaluation.comparison import IN_USE, NEW
from semma.checks import CheckResult, Severity, is_blocked, list_failures
from semma.data.dataset import Dataset
from semma.data.streaming import rebuild_dataset
from semma.errors import InputError, mask_passwords
from semma.model.pipeline import Model, Prediction, hash_cases, sample_rows
from semma.model.store import load_model, was_refitted
from semma.runs.directory import RunDirectory, get_run_in_use, list_runs
from semma.scoring.contacts import read_contacts
from semma.scoring.records import ListRecord
from semma.stats.privacy import MIN_GROUP_SIZE
from semma.workflow.backtesting import evaluate_rules
from semma.workflow.stored_run import Run
from semma.workflow.succession import describe_data_change, describe_target_change

_MAX_CASE_COUNT = 100_000


def compute_treatment_weights(run: Run, cases: Dataset) -> assess.Correction:
    """Weight the cases so that their event rate is the one that no action would have given.

    The weights come from the study's recorded lists, its control group and its `contacts`. A target with no
    horizon is not corrected, since its outcomes have no date.

    Parameters
    ----------
    run : Stage or Run
        Any stage, or the result of `open_run`.
    cases : Dataset
        The cases to weight, such as `run.train`.

    Returns
    -------
    Correction
        `weights` has a value for each case, or is None if no case was treated. `table` has the event rates by
        action, and `measured` is False if the control group is too small to estimate them.

    Examples
    --------
    >>> compute_treatment_weights(run, run.train).weights is None  # No list precedes these cases.
    True
    """
    spec, study = cases.recipe, run.study
    if spec.task != "classes" or not spec.horizon or cases.as_of is None or cases.y is None:
        return assess.Correction()
    record, directory = ListRecord.load(run.directory.study_directory), run.directory.study_directory
    # A draft of a new study has no record yet.
    if study.actions and any(other.finished for other in list_runs(directory)):
        record.require_complete(None, [spec.horizon])
    history = record.read_history(study.actions, read_contacts(study))
    return assess.compute_no_action_weights(
        cases.ids, cases.as_of, cases.y, history, study.actions, spec.horizon, cases.outcome_time
    )


def check_control_group(run: Run, correction: assess.Correction) -> list[CheckResult]:
    """Return the check control_group if any case was treated. It blocks if an earlier run can score."""
    if correction.weights is None:
        return []
    message = "Some cases were treated. The control group tells their risk with no action."
    if not correction.measured:
        message = (
            "Some cases were treated, and the control group is missing or too small to tell their risk with "
            "no action. The model rests on the assumed recoveries, and may understate the risk. "
            + (
                f"The control group needs {MIN_GROUP_SIZE} events among those who were due an action, "
                "which further lists or a larger `control` will give. "
                if run.study.control
                else "Set `control` for the coming lists. "
            )
            + "To use this model meanwhile, approve its run."
        )
    others = (
        other
        for other in list_runs(run.directory.study_directory)
        if other.finished and other.id != run.directory.id
    )
    blocking = any(other.summary()["status"] == "done" for other in others)
    return [CheckResult("control_group", correction.measured, message, severity=Severity.from_flag(blocking))]


@dataclass(frozen=True)
class ModelComparison:
    """The new model against the one in use.

    in_use: the id of the run that was in use, or None if that could not be read.
    obstacle: why the new model cannot take over by itself, as a sentence; empty if it can.
    finding: how the two compare, where that is not the obstacle.
    drift: today's test cases against those that the model in use learned from.
    errors: both models' errors on the test cases that neither learned from.
    rules: those that appeared, vanished, weakened or were kept.
    private_error: why the model in use cannot score the data. It may quote a customer, so no report shows it.
    """

    in_use: str | None
    obstacle: str = ""
    finding: str = ""
    drift: pd.DataFrame | None = None
    errors: pd.DataFrame | None = None
    rules: pd.DataFrame | None = None
    private_error: str = ""

    def format_advice(self, checks: list[CheckResult]) -> str:
        """Return whether to replace the model in use, in sentences. A blocked run replaces none."""
        if is_blocked(checks):
            return "No: this run is blocked, so scoring passes it over unless it is approved."
        sentences = [
            f"When this run was made, the model in use was that of run {self.in_use}." * bool(self.in_use)
        ]
        if self.obstacle:
            sentences += ["Keep the model in use, unless you approve this run.", self.obstacle, self.finding]
        else:
            sentences += ["The new model is fit to take over.", self.finding]
        return " ".join(filter(None, sentences))


def compare_with_model_in_use(run: Run, new: Prediction) -> ModelComparison | None:
    """Compare `new`, the prediction for the weighted test cases, with that of the model in use, if any."""
    try:
        old_run = get_run_in_use(run.directory.study_directory)
        if old_run is None or old_run.id == run.directory.id:
            return None
        model = load_model(old_run.model)
    except InputError:
        return ModelComparison(
            None, "The model in use cannot be read, so the new one is not compared with it."
        )
    if difference := describe_target_change(model.recipe, new.model.recipe):
        return ModelComparison(old_run.id, difference)

    obstacle = describe_data_change(old_run, model, run.directory, run.cases)
    if (reason := _find_disqualification(old_run)) and not run.leaks:
        finding = f"Its errors are not compared with those of the model in use: {reason}"
        return ModelComparison(old_run.id, obstacle, finding)
    rows = sample_rows(new.cases, _MAX_CASE_COUNT)
    try:
        old = model.apply(rebuild_dataset(model.recipe, run.study, new.cases[rows]))
        profile = model.profile.count(old.cases.inputs, old.cases.events, old.champion)
    except (InputError, KeyError) as error:
        obstacle = obstacle or (
            "The model in use cannot score this run's data, so the two cannot be compared. The reason is in "
            "private/comparison.log."
        )
        return ModelComparison(old_run.id, obstacle, private_error=mask_passwords(str(error)))
    drift = assess.compute_drift(model.profile, profile)

    keys = hash_cases(old.cases)
    if was_refitted(old_run.model) and np.isin(keys, model.trained_on).mean() > 0.5:
        # The refit was trained on most of these cases, so compare with the model from before the refit.
        model = load_model(old_run.model, tested=True)
        old = model.apply(old.cases)
    is_unseen = ~np.isin(keys, model.trained_on)
    if is_unseen.sum() < MIN_GROUP_SIZE:
        obstacle = obstacle or (
            "The model in use learned from nearly all of these test cases, so no fair comparison is left."
        )
        return ModelComparison(old_run.id, obstacle, drift=drift)
    cases = new.cases[rows[is_unseen]]
    evaluation = assess.EvaluationSet.from_arrays(
        np.asarray(cases.y),
        pd.DataFrame({IN_USE: old.champion[is_unseen], NEW: new.champion[rows[is_unseen]]}),
        cases.recipe.criterion,
        sample_weight=cases.sample_weight,
        groups=cases.groups,
    )
    errors, verdict, finding = assess.compare_models(evaluation)
    if verdict in ("better", "within noise") or obstacle:
        finding += " That is within noise." * (verdict == "within noise")
    else:
        obstacle, finding = finding + _describe_dropped_input(model, run) * (verdict == "worse"), ""
    rules = None
    if model.rules or new.model.rules:
        old_cases = replace(old.cases[is_unseen], sample_weight=cases.sample_weight)
        rules = assess.compare_rules(
            evaluate_rules(model.rules, old_cases) if model.rules else None,
            evaluate_rules(new.model.rules, cases) if new.model.rules else None,
        )
    return ModelComparison(old_run.id, obstacle, finding, drift, errors, rules)


def _find_disqualification(run: RunDirectory) -> str:
    """Return why the errors of `run` are no reason to keep it, or "". A leak wins any comparison."""
    failed = list_failures(run.read_checks())
    if any(check.code == "no_leaks" for check in failed):
        return "the old one was suspected of a leak, which would flatter it in any comparison."
    # With no control group, a model may be biased, but its errors are still real.
    if codes := [check.code for check in failed if check.blocks and check.code != "control_group"]:
        return f"the old one was blocked by the check {codes[0]}."
    return ""


def _describe_dropped_input(model: Model, run: Run) -> str:
    spec = run.model.recipe
    excluded = {*spec.ignored, *spec.types.get("table", ())} - set(run.inputs.sources(spec.inputs))
    if used := [name for name in model.inputs.sources(model.recipe.inputs) if name in excluded]:
        return (
            f' But the model in use has "{used[0]}", which the study now leaves out. If that gives the '
            "outcome away, its lead is false: approve this run."
        )
    return ""
