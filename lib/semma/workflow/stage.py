"""A notebook's handle on one of the five stages."""

import logging
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Any

import pandas as pd
from IPython import get_ipython
from IPython.display import display

from semma.checks import CheckResult
from semma.data.dataset import Dataset
from semma.data.dataset_store import save_dataset
from semma.errors import InputError
from semma.io.write import write_csv
from semma.model.inputs import Inputs, require_unchanged
from semma.report.blocks import Table
from semma.runs.drafts import TOKEN_TYPE, compute_digest
from semma.runs.stages import Workspace, get_notebook_name, read_file_stamps
from semma.storage import save_state
from semma.study.scope import STAGES, list_values
from semma.workflow.stored_run import Run

if TYPE_CHECKING:
    from semma.model.pipeline import Model
    from semma.workflow.assessment import Assessment

log = logging.getLogger(__name__)


class Stage(Run):
    """One of the five stages. It reads what earlier ones stored, as a `Run` does, and stores its own work.

    Opening a stage changes nothing. Once it saves anything, it counts as not finished until `finish`, and so
    do the later stages that used its work. A finished run stays as it is: the work goes to a copy.

    Parameters
    ----------
    name : {"sample", "explore", "modify", "model", "assess"}
        The stage.
    study : path-like, optional
        The study file. By default it is that of `run_dir`, or else the demo.
    run_dir : path-like, optional
        The directory to work in. By default it is `reports/<study name>/draft`, beside the study file.

    Examples
    --------
    >>> stage = Stage("explore", run_dir=run.directory)
    >>> stage.train.recipe.outcome
    'DEBT within 60 days'
    """

    def __init__(self, name: str, study: str | Path = "", run_dir: str | Path = "") -> None:
        self._workspace = Workspace.open(name, study, run_dir)
        super().__init__(self._workspace.directory, self._workspace.study)
        self.name = name
        self._settings, self._file_stamps = list_values(self.study), read_file_stamps(self.study)
        self._earlier_records = self._read_earlier_records()
        self._used_stages: set[str] = set()
        self._outputs: set[Path] = set()
        self._overrides: dict[str, Any] = {}
        self._results: dict[str, Any] = {}
        pd.set_option("display.max_colwidth", None)

    def save_cases(self, cases: Dataset) -> None:
        """Store the result of `build_inputs`, with the settings that the notebook's steps changed."""
        from semma.data.training import dump_step_settings

        require_unchanged(cases, cases.as_built or cases)
        save_dataset(cases, self.reserve_path("cases"))
        self._results = {"inputs": cases.summary.digests, "headline": {"cases": len(cases)}}
        in_file, in_effect = dump_step_settings(self.study), cases.summary.settings
        self._overrides = {key: value for key, value in in_effect.items() if value != in_file.get(key)}
        if self._overrides:
            rows = [(key, str(in_file.get(key, "")), str(value)) for key, value in self._overrides.items()]
            changes = pd.DataFrame(rows, columns=["setting", "in the study file", "took effect"])
            self.show(Table(changes, "Settings that the notebook changed"))
        if len(cases.summary.excluded):
            write_csv(cases.summary.excluded, self.reserve_path("set_aside.csv"))

    def save_inputs(self, inputs: Inputs) -> None:
        """Store Modify's changes. A further change to `inputs` makes the stage unfinished again."""
        inputs.require_repeatable(self._require_unedited_cases().train)
        self.reserve_path("inputs.npz")
        save_state(inputs.to_state(), self.reserve_path("inputs.json"))
        inputs.on_change = self._reopen_after_change

    def save_model(self, model: Model, scoring_model: Model) -> None:
        """Store the `model` that Assess judges, and the `scoring_model`, which is the same or its refit."""
        from semma.model.applied_settings import check_applied_settings
        from semma.model.store import save_model

        check_applied_settings(self.study, model, scoring_model)
        self._require_unedited_cases()
        self._begin_writing()
        save_model(model, self.directory.model, None if scoring_model is model else scoring_model)
        self._outputs.add(self.directory.model)
        self.save("out_of_fold", pd.DataFrame({"prediction": model.out_of_fold}))
        self.save("importance", scoring_model.ensemble.importance_)

    def save(self, name: str, frame: pd.DataFrame) -> None:
        """Store `frame` in private/, where later notebooks `load` it by `name`."""
        frame.to_parquet(self.reserve_path(f"{name}.parquet"))

    def reserve_path(self, name: str) -> Path:
        """Return the path in private/ at which the stage may write the file or directory `name`."""
        self._begin_writing()
        self._outputs.add(path := self.directory.private / name)
        return path

    def finish(self, assessment: Assessment | None = None, **results: Any) -> None:
        """Record that the stage reached its end.

        Assess also stores the assessment, compares the model with the one in use, and fails unless scoring
        gives the test predictions that were assessed.

        Parameters
        ----------
        assessment : Assessment, optional
            In Assess, the one that the notebook reported. Without it, everything is computed again.
        **results
            Values for `results(stage)`. `headline`, `checks` and `inputs` also go into summary.json. In
            Assess, `headline` and `checks` add to those of the assessment.
        """
        for key, _ in list_values(self.study).items() - self._settings.items():
            raise InputError(
                f"`{key}` was changed in this notebook, where scoring cannot see it. Set it in the study."
            )
        self._begin_writing()
        if self.name == "assess":
            results = self._store_assessment(assessment, results)
        for key in results.keys() & {"checks", "leaks"}:
            results[key] = [_serialize_check(check, key) for check in results[key]]
        shell, token = get_ipython(), token_hex(8)
        history = shell.history_manager.input_hist_raw[1:] if shell else []
        record: dict[str, Any] = {
            "used": sorted(self._used_stages),
            "outputs": sorted(path.relative_to(self.directory.path).as_posix() for path in self._outputs),
            "history": list(map(compute_digest, history)),
            "token": token,
        }
        if self.name == "sample":
            record["file_stamps"] = self._file_stamps
        self._workspace.finish(_merge_results(self._results, results) | record, self._overrides)
        if shell:
            display({TOKEN_TYPE: {"token": token}, "text/plain": self._describe_next_step()}, raw=True)

    def _store_assessment(self, assessment: Assessment | None, results: dict[str, Any]) -> dict[str, Any]:
        """Run the self-check, save the outputs of `assessment`, and return `results` with its record."""
        from semma.workflow.assessment import Assessment  # Slow to import, and only Assess needs these.
        from semma.workflow.self_check import check_scoring

        if assessment is None:
            assessment = Assessment(self)
        elif not isinstance(assessment, Assessment) or assessment.run is not self:
            raise InputError("`assessment` must be the Assessment of this stage: `Assessment(stage)`.")
        self._require_unedited_cases()
        check_scoring(self.directory, self.study, self.cases.test, assessment.test.predicted)
        assessment.save_outputs(self.reserve_path)
        record = assessment.build_record()
        record["headline"] |= results.get("headline", {})
        added_checks = [check for check in results.get("checks", ()) if check not in record["checks"]]
        return results | record | {"checks": record["checks"] + added_checks}

    def _describe_next_step(self) -> str:
        waiting = [get_notebook_name(stage) for stage in STAGES if self.directory.record(stage) is None]
        advice = "Save the notebooks: `semma finish` makes a run of them."
        return f"{self.name.title()} is finished. {f'Next, run {waiting[0]}.' if waiting else advice}"

    def _read_earlier_records(self) -> dict[str, Any]:
        return {stage: self.directory.record(stage) for stage in STAGES[: STAGES.index(self.name)]}

    def _require_stage(self, stage: str) -> None:
        if stage in self._earlier_records:
            self._used_stages.add(stage)
        elif stage != self.name:
            raise InputError(
                f"The {self.name.title()} stage comes before {stage.title()}, so it cannot use that stage's "
                "work. Move this cell to a later notebook, or to a chapter."
            )

    def _require_unedited_cases(self) -> Dataset:
        """Return the stored cases. Raise if `cases` or `train` differ from them."""
        stored = self._load_cases()
        require_unchanged(self.cases, stored)
        if "train" in vars(self):
            require_unchanged(self.train, stored.train)
        return stored

    def _reopen_after_change(self) -> None:
        if self.directory.record(self.name) is not None:
            log.warning("Modify is unfinished again. Put this change above its last cell, and run that cell.")
        self._begin_writing()

    def _begin_writing(self) -> None:
        # In JupyterLab, cells and notebooks run in any order.
        for stage, record in self._read_earlier_records().items():
            if stage in self._used_stages and record != self._earlier_records[stage]:
                raise InputError(
                    f"The {stage.title()} stage has run again since this one started. "
                    "Run this notebook from its first cell."
                )
        self._workspace.begin_writing()
        self.directory = self._workspace.directory


def _serialize_check(check: object, key: str) -> dict[str, Any]:
    if not isinstance(check, CheckResult):
        raise InputError(f"`{key}` must be a list of CheckResult, but holds a {type(check).__name__}.")
    return check.to_state()


def _merge_results(defaults: dict[str, Any], results: dict[str, Any]) -> dict[str, Any]:
    return results | {key: value | results.get(key, {}) for key, value in defaults.items()}
