"""Read-only access to a run or a draft, for any notebook."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from semma.checks import CheckResult, load_checks
from semma.data.dataset import Dataset
from semma.data.dataset_store import load_dataset
from semma.errors import InputError
from semma.model.inputs import Inputs
from semma.model.migrations.run_state import load_inputs_state, upgrade_dataset_state, upgrade_leak_state
from semma.report.display import show
from semma.runs.directory import RunDirectory, find_run
from semma.runs.stages import apply_overrides, get_demo_study_path, get_draft_directory, get_notebook_name
from semma.study.loading import PathLike, StudyFile
from semma.study.schema import Study
from semma.study.scope import STAGES

if TYPE_CHECKING:
    from semma.model.pipeline import Model


class Run:
    """What the stages of a run or a draft have stored. Reading it, or editing what it gives, changes no file.

    Attributes
    ----------
    study : Study
        The settings that took effect.
    directory : RunDirectory
        The paths of its files.
    """

    show = staticmethod(show)

    def __init__(self, directory: RunDirectory, study: Study) -> None:
        self.directory, self.study = directory, study

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.study.name} in {self.directory.path}>"

    @cached_property
    def cases(self) -> Dataset:
        """The training and test cases. `cases.to_frame()` has their ids, dates, targets and inputs."""
        self._require_stage("sample")
        return self._load_cases()

    @cached_property
    def train(self) -> Dataset:
        """The training cases."""
        return self.cases.train

    @cached_property
    def inputs(self) -> Inputs:
        """What Modify made of the inputs. `inputs.apply(cases)` is the table that the models get."""
        self._require_stage("modify")
        return Inputs.from_state(load_inputs_state(self.directory.private))

    @cached_property
    def model(self) -> Model:
        """The model that was fitted to the training cases, which the report judges."""
        from semma.model.store import load_model

        self._require_stage("model")
        return load_model(self.directory.model, tested=True)

    @cached_property
    def scoring_model(self) -> Model:
        """The model that scores: `model`, or its refit."""
        from semma.model.store import load_model, was_refitted

        self._require_stage("model")
        return load_model(self.directory.model) if was_refitted(self.directory.model) else self.model

    @cached_property
    def predictions(self) -> pd.Series:
        """The prediction of `model` for each row of `cases`, made without sight of that case's target.

        Those of training cases are out of fold, and missing where no fold validates the case.
        """
        is_test, values = self.cases.role == "test", np.empty(len(self.cases))
        values[is_test] = self.model.apply(self.cases.test).champion
        values[~is_test] = self.load("out_of_fold")["prediction"]
        return pd.Series(values, name="prediction")

    @property
    def leaks(self) -> list[CheckResult]:
        """The leaks that Explore suspected, but for those of inputs that Modify dropped."""
        built = self.cases.recipe.inputs
        dropped = set(built) - set(self.inputs.sources(built))
        leaks = load_checks(map(upgrade_leak_state, self.results("explore")["leaks"]))
        return [leak for leak in leaks if not dropped & set(leak.values["columns"])]

    @property
    def checks(self) -> list[CheckResult]:
        """The checks that Assess made."""
        return load_checks(self.results("assess").get("checks", ()))

    def load(self, name: str) -> pd.DataFrame:
        """Return the frame that a stage saved as `name`."""
        path = self.directory.private / f"{name}.parquet"
        for stage in STAGES:
            if f"private/{path.name}" in (self.directory.record(stage) or {}).get("outputs", ()):
                self._require_stage(stage)
        if not path.is_file():
            raise InputError(f'No stage has saved a frame "{name}" in {self.directory.path}.')
        return pd.read_parquet(path)

    def results(self, stage: str) -> dict[str, Any]:
        """Return what `stage` gave to `finish`."""
        self._require_stage(stage)
        return self.directory.record(stage) or {}

    def _load_cases(self) -> Dataset:
        return load_dataset(self.directory.private / "cases", upgrade_dataset_state)

    def _require_stage(self, stage: str) -> None:
        if not self.directory.finished and self.directory.record(stage) is None:
            raise InputError(
                f"The {stage.title()} stage has not run to its end in {self.directory.path}. "
                f"Run {get_notebook_name(stage)} first."
            )


def open_run(path: PathLike = "") -> Run:
    """Open a finished run or a draft, read-only.

    Parameters
    ----------
    path : path-like
        A run's or a draft's directory. A study's directory stands for its run in use. A study file stands for
        its draft or, if it has none, for the run in use under `reports` beside it. Empty means the demo's.

    Returns
    -------
    Run
        It has `cases`, `predictions`, `model` and `study`.

    Examples
    --------
    >>> run = open_run("reports/telecom")
    >>> frame = run.cases.to_frame().assign(prediction=run.predictions)
    >>> list(frame.columns[:4])
    ['customer', 'as_of', 'role', 'target']
    """
    location = Path(
        str(path) if isinstance(path, int | float) else path or get_demo_study_path()
    ).expanduser()
    if location.is_file() and location.suffix != ".html":
        draft = get_draft_directory(StudyFile.read(location), is_demo=not path)
        location = draft.path if draft.record("sample") else draft.study_directory
    directory = RunDirectory(location)
    if directory.finished or not directory.record("sample"):
        directory = find_run(location, warn=False)
    return Run(directory, apply_overrides(StudyFile.read(directory.study), directory).study())
