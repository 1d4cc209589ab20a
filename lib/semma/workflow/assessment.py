"""The evaluation of a run's model on its test cases. Each quantity is computed once, on first use."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semma import assess
from semma.assess import EvaluationSet
from semma.checks import CheckResult, Severity
from semma.data.dataset import Dataset
from semma.model.pipeline import NAIVE, Prediction
from semma.quality.drift import compute_drift
from semma.scoring.lists import compute_exposure
from semma.workflow.backtesting import backtest_actions, evaluate_rules
from semma.workflow.benchmarking import Incumbent, save_swap_sets
from semma.workflow.retraining import (
    ModelComparison,
    check_control_group,
    compare_with_model_in_use,
    compute_treatment_weights,
)
from semma.workflow.stored_run import Run
from semma.workflow.validation_pack import compute_feature_drift, compute_metrics_by_month

_COMPARISON_TABLES = ("drift", "errors", "rules")


@dataclass(frozen=True, eq=False)
class Assessment:
    """The evaluation of a run's model on its test cases, from which the `describe_*` functions draw.

    Each quantity is computed once, on first use, and reading one writes no file. Where earlier lists changed
    outcomes, every metric is weighted to the risk with no action. For a run from `open_run`, the test
    predictions, the weights, the dunning back-test, the comparison with the model in use and the checks are
    those that its Assess stage stored.

    Parameters
    ----------
    run : Stage or Run
        The Assess stage, or the result of `open_run`.

    Attributes
    ----------
    test : EvaluationSet
        The test cases' `y`, `predictions` (a column for each model) and `sample_weight`, on one index.
    checks : list of CheckResult
        The checks on the run. In the Assess stage, append your own before the first screen is shown.
    check_table : DataFrame
        `checks`, with a row for each.
    key_figures : DataFrame
        The figures of the first screen, by name. Columns: value, low, high, no model.

    Examples
    --------
    >>> assessment = Assessment(run)
    >>> list(assessment.key_figures.columns)
    ['value', 'low', 'high', 'no model']
    >>> len(assessment.test) == len(run.cases.test)
    True
    """

    run: Run
    _frames: dict[str, pd.DataFrame] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def test(self) -> EvaluationSet:
        predictions = self._load_or_compute("test_predictions", lambda: self.prediction.all)
        return self._build_set(self.test_cases, predictions, self.run.study.segments)

    @cached_property
    def train(self) -> EvaluationSet:
        """The training cases, with the champion's out-of-fold predictions."""
        predicted = self.run.load("out_of_fold")["prediction"].to_numpy()
        return self._build_set(self.train_cases, pd.DataFrame({self._champion: predicted}))

    @cached_property
    def test_cases(self) -> Dataset:
        return self._select_weighted_cases("test")

    @cached_property
    def train_cases(self) -> Dataset:
        return self._select_weighted_cases("train")

    @cached_property
    def prediction(self) -> Prediction:
        return self.run.model.apply(self.test_cases)

    @property
    def treatments(self) -> pd.DataFrame:
        """The event rates of treated and control cases, by action. Empty if no case was treated."""
        return self._load_or_compute("treatments", lambda: self._correction.table)

    @cached_property
    def errors(self) -> pd.DataFrame:
        return assess.compute_errors(self.test)

    @cached_property
    def skill(self) -> dict:
        return assess.compute_skill(self.test, NAIVE)

    @cached_property
    def period_shock(self) -> float:
        return assess.estimate_period_shock(self.train, self.test, self.run.cases.recipe.horizon)

    @cached_property
    def fit_statistics(self) -> pd.DataFrame:
        roles = {
            "train": self.train,
            "test": self.test,
            "test, with no model": self.test.select_models([NAIVE]),
        }
        return assess.compute_fit_statistics(roles, self.period_shock)

    @cached_property
    def rankings(self) -> pd.DataFrame:
        return assess.compute_rankings(self.test, NAIVE)

    @cached_property
    def monthly_metrics(self) -> pd.DataFrame:
        return compute_metrics_by_month(self.run.model, self.train_cases, self.train, self.test)

    @cached_property
    def segment_metrics(self) -> pd.DataFrame:
        return assess.compute_segment_metrics(self.test, shock=self.period_shock)

    @cached_property
    def feature_drift(self) -> pd.DataFrame:
        return compute_feature_drift(self.run.model, self.test_cases)

    @property
    def rules(self) -> pd.DataFrame | None:
        """The rule table, evaluated on the test cases. None if the model has no rules."""
        if not (rules := self.run.model.rules):
            return None
        return self._load_or_compute("test_rules", lambda: evaluate_rules(rules, self.test_cases))

    @property
    def limits(self) -> pd.DataFrame | None:
        """Each test case's expected, limit, amount and overshoot. None if the study has no `limits`."""
        if not self.run.study.limits:
            return None
        return self._load_or_compute("test_limits", lambda: self.prediction.limits)

    @cached_property
    def dunning(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """The result of `backtest_actions`. None if the study has no `actions`."""
        if not self.run.study.actions:
            return None
        backtest = cache(lambda: backtest_actions(self.run.study, self.prediction))
        return (
            self._load_or_compute("test_actions", lambda: backtest()[0]),
            self._load_or_compute("test_eligibility", lambda: backtest()[1]),
        )

    @cached_property
    def action_summary(self) -> pd.DataFrame | None:
        if (dunning := self.dunning) is None:
            return None
        # A list and its capacities count actual cases, so the weights apply to the outcomes alone.
        bad_debt = assess.compute_priority(self.test.y * self.test.sample_weight, self.test.exposure)
        list_count = self.run.cases.summary.test_list_count
        return self._load_or_compute(
            "test_action_summary",
            lambda: assess.action_summary(dunning[0], self.run.study.actions, bad_debt, list_count),
        )

    @cached_property
    def incumbent(self) -> Incumbent | None:
        column = self.run.study.incumbent
        return Incumbent.fit(column, self.train_cases, self.test_cases) if column else None

    @cached_property
    def test_with_incumbent(self) -> EvaluationSet:
        """`test`, with a column of predictions for the incumbent if the study names one."""
        incumbent = self.incumbent
        return self.test.copy_with_model(incumbent.name, incumbent.predicted) if incumbent else self.test

    @cached_property
    def comparison(self) -> ModelComparison | None:
        """The comparison with the model in use. None if no other run was in use."""
        if (stored := self._record.get("comparison")) is None:
            return compare_with_model_in_use(self.run, self.prediction)
        if not (stored["run"] or stored["obstacle"]):
            return None
        tables: dict[str, Any] = {name: self._load_frame(f"comparison_{name}") for name in _COMPARISON_TABLES}
        return ModelComparison(stored["run"], stored["obstacle"], stored.get("finding", ""), **tables)

    @cached_property
    def checks(self) -> list[CheckResult]:
        if self._record:
            return self.run.checks
        if (drift := self.comparison.drift if self.comparison else None) is None:
            profile, cases = self.run.model.profile, self.test_cases
            drift = compute_drift(
                profile, profile.count(cases.inputs, cases.events, self.test.predicted, cases.ids)
            )
        checks = assess.run_checks(
            self.run.study.checks,
            row_count=len(self.run.cases),
            skill=self.skill,
            leaks=self.run.leaks,
            drift=drift,
            level=assess.detect_level_shift(self.test),
        )
        return checks + check_control_group(self.run, self._correction)

    @property
    def check_table(self) -> pd.DataFrame:
        rows = [
            (each.code, each.passed, each.severity is Severity.BLOCKING, each.message) for each in self.checks
        ]
        return pd.DataFrame(rows, columns=["check", "passed", "blocking", "finding"])

    @cached_property
    def key_figures(self) -> pd.DataFrame:
        return assess.collect_key_figures(self.fit_statistics, self.skill, self.rankings, self.action_summary)

    def build_record(self) -> dict[str, Any]:
        """Return the entries of the Assess stage's record."""
        errors, champion = dict(self.errors[["model", "error"]].to_numpy()), self.test.champion
        comparison = self.comparison or ModelComparison(None)
        return {
            "headline": {
                **self.key_figures["value"].drop("top share").to_dict(),
                "test error": errors[champion],
                "criterion": self.test.criterion,
                "champion": champion,
            },
            "checks": self.checks,
            "key_figures": self.key_figures[["value", "low", "high"]].to_dict("index"),
            "test_errors": errors,
            "champion": champion,
            "comparison": {
                "run": comparison.in_use,
                "obstacle": comparison.obstacle,
                "finding": comparison.finding,
            },
        }

    def save_outputs(self, reserve_path: Callable[[str], Path]) -> None:
        """Write the private files of the Assess stage, to the paths from `reserve_path`."""
        # Reading these attributes adds their frames to `_frames`.
        _ = self.test, self.treatments, self.rules, self.limits, self.action_summary
        tables = {f"comparison_{name}": getattr(self.comparison, name, None) for name in _COMPARISON_TABLES}
        for name, frame in (self._frames | tables).items():
            if frame is not None:
                frame.to_parquet(reserve_path(f"{name}.parquet"))
        if self.comparison and self.comparison.private_error:
            reserve_path("comparison.log").write_text(self.comparison.private_error, encoding="utf-8")
        if self.incumbent and self.test.is_classification:
            swap_sets = assess.assign_swap_sets(self.test_with_incumbent, self.incumbent.name)
            save_swap_sets(swap_sets, self.test_cases, reserve_path("swaps.csv"))

    @cached_property
    def _record(self) -> dict[str, Any]:
        """The Assess stage's record. Empty for a `Stage`, which must compute everything anew."""
        return (self.run.directory.record("assess") or {}) if type(self.run) is Run else {}

    @property
    def _champion(self) -> str:
        # With the name from the record, a chapter that needs only predictions does not load the model.
        return self._record.get("champion") or self.run.model.ensemble.champion_

    @cached_property
    def _correction(self) -> assess.Correction:
        return compute_treatment_weights(self.run, self.run.cases)

    def _load_frame(self, name: str) -> pd.DataFrame | None:
        return self.run.load(name) if f"private/{name}.parquet" in self._record.get("outputs", ()) else None

    def _load_or_compute(self, name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        if name not in self._frames:
            stored = self._load_frame(name)
            self._frames[name] = compute() if stored is None else stored
        return self._frames[name]

    def _select_weighted_cases(self, role: str) -> Dataset:
        """Return the cases of `role`, with a `sample_weight` that averages 1 if they have any."""
        is_selected = self.run.cases.role == role
        cases = self.run.cases[is_selected]
        # Stored, since the study's record of lists grows after the run.
        stored = self._load_or_compute("treatment_weights", self._tabulate_treatment_weights)
        cases = cases.multiply_weights(stored["weight"].to_numpy()[is_selected] if len(stored) else None)
        weights = cases.sample_weight
        return cases if weights is None else replace(cases, sample_weight=weights / weights.mean())

    def _tabulate_treatment_weights(self) -> pd.DataFrame:
        weights = self._correction.weights
        return pd.DataFrame({"weight": np.empty(0) if weights is None else weights})

    def _build_set(
        self, cases: Dataset, predictions: pd.DataFrame, segments: list[str] | None = None
    ) -> EvaluationSet:
        return EvaluationSet.from_arrays(
            np.asarray(cases.y),
            predictions,
            cases.recipe.criterion,
            champion=self._champion,
            sample_weight=cases.sample_weight,
            groups=cases.groups,
            ids=cases.ids,
            dates=cases.as_of,
            exposure=compute_exposure(self.run.study, cases) if cases.recipe.task == "classes" else None,
            segments=cases.select_columns(segments, "segments") if segments else None,
        )
