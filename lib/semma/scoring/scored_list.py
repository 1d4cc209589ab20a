"""One scoring as the monthly report's notebook sees it: the list, the earlier ones, and figures of both."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from semma import assess
from semma.checks import CheckResult, load_checks
from semma.data.spec import DatasetSpec
from semma.errors import InputError
from semma.scoring.cash import forecast_weekly_cash
from semma.storage import write_json
from semma.study.decisions import Action

_FRAMES = ("rows", "drift", "earlier", "contacts")
_VALUES = ("run", "description", "label", "notices", "inputs", "learned_until", "promised", "is_trial")
_FINDINGS_NAME = "findings.json"


@dataclass
class Scoring:
    """One scoring. It is to `score.ipynb` what `Stage` is to the five stages.

    Attributes
    ----------
    label : str
        The date of the list.
    rows : DataFrame
        The list.
    drift : DataFrame
        The PSI of each input, each event and the score.
    earlier : DataFrame or None
        The earlier lists' rows, with their `outcome` where it is known by now.
    contacts : DataFrame or None
        What was really done, if the study says.
    promised : dict
        The AUC or MAE of the model's test, with its low and high.

    Examples
    --------
    >>> Scoring.load(scoring.directory).label
    '2025-12-31'
    """

    run: str
    description: str | None
    label: str
    recipe: DatasetSpec
    actions: list[Action]
    notices: list[str]
    checks: list[CheckResult]
    inputs: dict[str, str]  # A hash of each source.
    rows: pd.DataFrame
    drift: pd.DataFrame | None = None
    learned_until: str | None = None
    promised: dict[str, float] = field(default_factory=dict)
    earlier: pd.DataFrame | None = None
    contacts: pd.DataFrame | None = None
    is_trial: bool = False
    directory: Path | None = None

    @classmethod
    def load(cls, directory: str | Path) -> Self:
        """Read the directory that `semma score --report` left in the study's private directory."""
        directory = Path(directory)
        if not (directory / "scoring.json").is_file():
            raise InputError(
                f'scoring_dir is "{directory}", which holds no scoring. Run `semma score --report`, then '
                "give the scoring_… folder that it leaves in the study's private folder."
            )
        state = json.loads((directory / "scoring.json").read_bytes())
        state |= {
            "recipe": DatasetSpec.from_state(state["recipe"]),
            "checks": load_checks(state["checks"]),
            "actions": [Action(**action) for action in state["actions"]],
        }
        paths = {name: directory / f"{name}.parquet" for name in _FRAMES}
        frames = {name: pd.read_parquet(path) for name, path in paths.items() if path.is_file()}
        return cls(**state, **frames, directory=directory)

    def save(self, directory: Path) -> None:
        state = {name: getattr(self, name) for name in _VALUES} | {
            "recipe": self.recipe.to_state(),
            "checks": [check.to_state() for check in self.checks],
            "actions": [action.model_dump() for action in self.actions],
        }
        write_json(directory / "scoring.json", state)
        for name in _FRAMES:
            if (frame := getattr(self, name)) is not None:
                frame.to_parquet(directory / f"{name}.parquet")

    def show(self, *items: Any) -> None:
        """Display `items`, as `Stage.show` does."""
        from semma.report.display import show  # It loads IPython, which plain scoring does without.

        show(*items)

    def finish(self, *checks: CheckResult) -> None:
        """Hand the findings to the study's index, with any further `checks` that the notebook made."""
        assert self.directory
        findings = {
            "checks": [check.to_state() for check in [*self.all_checks, *checks]],
            "outcomes": self.outcomes.to_dict("records"),
            "effect": self.policy_effect.to_dict("index") or None,
        }
        write_json(self.directory / _FINDINGS_NAME, findings)

    def read_findings(self) -> dict[str, Any]:
        """Return what `finish` wrote, if a notebook has been executed."""
        path = self.directory and self.directory / _FINDINGS_NAME
        return json.loads(path.read_bytes()) if path and path.is_file() else {}

    @property
    def is_classification(self) -> bool:
        return self.recipe.task == "classes"

    @property
    def all_checks(self) -> list[CheckResult]:
        return [*self.checks, *filter(None, [self.decay_check])]

    @cached_property
    def volumes(self) -> pd.DataFrame:
        return assess.summarize_list(self.rows, self.is_classification)

    @cached_property
    def cash(self) -> pd.DataFrame | None:
        return forecast_weekly_cash(self.rows, self.recipe)

    @cached_property
    def action_summary(self) -> pd.DataFrame | None:
        return assess.action_summary(self.rows, self.actions) if self.actions else None

    @cached_property
    def history(self) -> assess.ActionHistory:
        assert self.earlier is not None
        return assess.ActionHistory.of(self.earlier, self.contacts)

    @cached_property
    def judged_rows(self) -> pd.DataFrame | None:
        """`earlier`, with the `weight` that gives treated cases the control group's event rate."""
        if self.earlier is None or (weights := self._correction.weights) is None:
            return self.earlier
        return self.earlier.assign(weight=pd.Series(weights, self.earlier["outcome"].dropna().index))

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        if self.judged_rows is None:
            return pd.DataFrame()
        return assess.summarize_list_outcomes(self.judged_rows, self.is_classification, self.recipe.horizon)

    @cached_property
    def decay_check(self) -> CheckResult | None:
        if (rows := self.judged_rows) is None:
            return None
        unseen = rows[(rows["run"] == self.run) & ~rows["in sample"]]
        return assess.check_decay(unseen, self.is_classification, self.promised, self._correction.measured)

    @cached_property
    def policy_effect(self) -> pd.DataFrame:
        if self.judged_rows is None or not self.actions or self.outcomes.empty:
            return pd.DataFrame()
        return assess.estimate_policy_effect(self.judged_rows, self.actions, self.recipe.horizon)

    @cached_property
    def _correction(self) -> assess.Correction:
        if self.earlier is None or not (self.actions and (horizon := self.recipe.horizon)):
            return assess.Correction()
        known = self.earlier.dropna(subset="outcome")
        return assess.compute_no_action_weights(
            known["id"], known["date"], known["outcome"], self.history, self.actions, horizon, known["time"]
        )
