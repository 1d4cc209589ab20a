"""What a validator asks of a model, as tables and sentences: its data, specification, record and limits."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from semma import assess
from semma.assess import EvaluationSet
from semma.checks import CheckResult, list_failures
from semma.data.dataset import Dataset
from semma.ensemble.encoding import Bands, Category, Part
from semma.ensemble.members import FoldModel
from semma.formats import format_timestamp, number
from semma.model.pipeline import NAIVE, Model, sample_rows
from semma.model.refitting import needs_refit
from semma.report.blocks import Table, Text
from semma.study.schema import Study

_SUBMODEL_NAMES = {
    "linear": "a regression",
    "network": "a neural network",
    "trees": "decision trees",
    "points": "a points scorecard",
    "estimator": "an estimator of the analyst's own",
}
_MIN_EVENT_COUNT = 100
_MAX_SCORED_COUNT = 20_000
_DRIFT_SCORE = "(score for drift)"


def tabulate_population(study: Study, cases: Dataset) -> pd.DataFrame:
    """Columns: item, definition."""
    spec, period = cases.recipe, cases.period
    items = {
        "Purpose": study.description,
        "Target": spec.outcome,
        "Event class": spec.event_label if spec.target_column else None,
        "Population": f"Cases for which {spec.where}" if spec.where else "Every case with a known outcome",
        "Cases": f"{len(cases):,}, of {cases.ids.nunique():,} customers",
        "Observed": " to ".join(dict.fromkeys(map(format_timestamp, period))) if period else "With no date",
        "Look-back": spec.look_back,
        "Test cases": cases.summary.split,
        "Kept from the model": ", ".join(spec.ignored),
    }
    return _tabulate_definitions(items)


def tabulate_periods(cases: Dataset) -> pd.DataFrame:
    """Return the timeline, under plain headings."""
    mean = "event rate" if cases.recipe.task == "classes" else "mean target"
    headings = {
        "start": "inputs from",
        "first": "first observed",
        "last": "last observed",
        "end": "outcomes to",
    }
    return cases.summary.timeline.rename(columns=headings | {"mean": mean})


def tabulate_specification(study: Study, model: Model) -> pd.DataFrame:
    """Columns: item, definition."""
    ensemble = model.ensemble
    combiner = ensemble.combiners_.get(ensemble.champion_)
    items = {
        "Champion": ensemble.champion_,
        "Weights": combiner
        and ", ".join(f"{name} {weight:.3f}" for name, weight in ensemble.champion_weights_.items()),
        "Correction": ensemble.champion_is_corrected_ and "A small neural network adjusts that blend",
        "Criterion": model.recipe.criterion.replace("_", " "),
        "Correction for oversampling": model.prior_shift and f"{model.prior_shift:+.4f} in the log odds",
        "Folds": study.folds,
        "Seed": str(study.seed),
        "Stored as": "Plain data in the run's model folder, which holds every coefficient and split",
    }
    return _tabulate_definitions(items)


def tabulate_base_estimators(model: Model) -> pd.DataFrame:
    """Return the champion's base estimators. Columns: member, made of, models averaged."""
    ensemble = model.ensemble
    rows = []
    for name in [ensemble.champion_] if ensemble.champion_ in ensemble.members_ else ensemble.members_:
        fitted = ensemble.pool_.models.get(name)
        other = "a column of the data" if name in model.given else "sequential rules"
        rows.append((name, _describe_submodels(fitted[0]) if fitted else other, len(fitted) if fitted else 1))
    return pd.DataFrame(rows, columns=["member", "made of", "models averaged"])


def tabulate_features(model: Model) -> pd.DataFrame:
    """Return the champion's features. Columns: input, meaning, read as, monotone."""
    spec, card = model.recipe, model.ensemble.champion_card_
    parts = {part.column: part for part in reversed(model.ensemble.preparation_.parts_)}
    rows = []
    for name in card.inputs_ if card else model.ensemble.preparation_.inputs_:
        if part := parts.get(name):
            steps = [text for each, text in [*spec.derive.items(), *model.inputs.derived] if each == name]
            direction = {1: "up", -1: "down"}.get(part.sign, "")
            meaning = ", then ".join(steps) or spec.describe(name)
            rows.append(
                (name, meaning * (meaning != name), "" if card else _describe_encoding(part), direction)
            )
    return pd.DataFrame(rows, columns=["input", "meaning", "read as", "monotone"])


def tabulate_sources(cases: Dataset) -> pd.DataFrame:
    """Columns: source, hash. Another run read the same data if it has the same hashes."""
    return pd.DataFrame(cases.summary.digests.items(), columns=["source", "hash"])


def compute_metrics_by_month(
    model: Model, train_cases: Dataset, train: EvaluationSet, test: EvaluationSet
) -> pd.DataFrame:
    """Return `compute_monthly_metrics` by role. Oversampled training cases are omitted."""
    roles = {"test": test.select_models([test.champion]).copy_with_model(_DRIFT_SCORE, test.predicted)}
    if not train_cases.prior_shift:
        scores = train.predicted
        # Models of growing periods, like the folds' scorecards, differ in ways that would look like drift.
        if train_cases.time_ordered or model.ensemble.champion_card_:
            rows, scores = sample_rows(train_cases, _MAX_SCORED_COUNT), np.full(len(train), np.nan)
            scores[rows] = model.apply(train_cases[rows]).champion
        roles = {"train": train.copy_with_model(_DRIFT_SCORE, scores)} | roles
    return assess.compute_monthly_metrics(roles, _DRIFT_SCORE)


def compute_feature_drift(model: Model, test: Dataset) -> pd.DataFrame:
    """Return `compute_drift` from training to `test`, for the champion's features."""
    pooled = model.profile.copy_with_periods([])  # A validator expects the plain PSI.
    drift = assess.compute_drift(pooled, pooled.count(test.inputs, test.events, ids=test.ids))
    if card := model.ensemble.champion_card_:
        read = replace(model.inputs, names=card.inputs_).sources(model.recipe.inputs)
        drift = drift[
            drift["name"].isin(read) | (drift["kind"] == "event") & bool(model.ensemble.pool_.rules_)
        ]
    return drift.drop(columns="kind")


def list_limits_of_use(
    study: Study,
    cases: Dataset,
    by_month: pd.DataFrame,
    by_segment: pd.DataFrame,
    drift: pd.DataFrame,
    checks: list[CheckResult],
) -> list[str]:
    """Return sentences on what the model was not tested for, and on the weaknesses that the run found."""
    spec, test = cases.recipe, cases.test
    limits = [
        f"It predicts {spec.outcome} for the population above, and was tested on nothing else.",
        "It shows association, not cause. It does not say what an action would change.",
        "It learned from outcomes under the policy of their time. Validate it again if that changes.",
    ]
    if needs_refit(study, cases):
        limits.append("The model that scores was refitted after the test. It has had no test of its own.")
    if not cases.summary.out_of_time:
        limits.append(
            "It was not tested on a later period, so it may do worse on new months than shown here."
        )
    if spec.task == "classes" and (events := int(np.sum(test.y == 1))) < _MIN_EVENT_COUNT:
        limits.append(f"The test has only {events} events, so its figures are imprecise.")
    if not study.segments:
        limits.append("No segments were named, so it was not checked for any group of customers.")
    for table, name in ((by_month, "{role} cases of {month}"), (by_segment, "{segment} {level}")):
        for verdict in ("too high", "too low"):
            rows = [row for row in table.to_dict("records") if row["calibration"] == verdict]
            if groups := [name.format_map(row) for row in rows if row.get("role") != "train"]:
                limits.append(f"Its predictions were {verdict} for: {_join_names(groups)}.")
    if moved := drift.loc[drift["band"] == "major", "name"].tolist():
        limits.append(f"These inputs changed greatly between training and test: {_join_names(moved)}.")
    failed = [check.message for check in list_failures(checks)]
    return list(dict.fromkeys([*limits, *cases.summary.warnings, *failed]))


def build_scorecard_table(model: Model, title: str, folded: bool = False) -> Table | None:
    """Return the model's scorecard, if its pool has one, with how to read it."""
    if not (card := model.ensemble.card_):
        return None
    odds = card.base_odds / np.exp(model.prior_shift)
    note = (
        f"Add up one line of each input. A total of {number(card.base_points)} means odds of "
        f"{number(round(odds, 6))} to 1 against the event, and every {number(card.points_to_double)} points "
        f"more double them. Counts are of the {'oversampled ' * bool(model.prior_shift)}cases that it "
        "learned from, and are withheld for under ten customers."
    )
    if model.ensemble.pool_.rules_ and model.recipe.look_back:
        note += f" Rules look at the events of the last {model.recipe.look_back}."
    if not card.inputs_:
        note = f"No input was worth any points, so every case gets {card.constant_}."
    table = card.points_.rename(columns={"bin": "band", "WoE": "woe", "IV": "iv"})
    # The card holds every number in one way, but a rule is met or not.
    rules = table["input"].isin(model.ensemble.pool_.rules_)
    table.loc[rules, "band"] = table["band"].map({"under 1": "no", "1 or more": "yes"})
    return Table(table.dropna(subset="band"), title, note, folded)


def build_scorecard_cost_text(model: Model, test: EvaluationSet) -> Text | None:
    """Return the skill that the scorecard loses against the champion or, if it is the champion, the mixer."""
    ensemble = model.ensemble
    card = next((name for name, piece in ensemble.pool_.cards.items() if piece.card is ensemble.card_), None)
    rival = next((name for name in (ensemble.champion_, "mixer") if name in ensemble.combiners_), None)
    if not card or not rival:
        return None
    card_skill, rival_skill = (assess.compute_skill(test, NAIVE, name)["skill"] for name in (card, rival))
    verdict = assess.compute_skill(test, rival, card)["verdict"]
    cost = 100 * (rival_skill - card_skill)
    verdicts = {
        "better": "The card is ahead, beyond chance",
        "worse": f"So the card costs {cost:.1f} points of skill, which is beyond chance",
        "within noise": "The difference is within noise",
    }
    skills = f"The card's skill is {card_skill:z.1%}, and the ensemble's ({rival}) {rival_skill:z.1%}."
    return Text(f"{skills} {verdicts[verdict]}.")


def _tabulate_definitions(items: Mapping[str, object]) -> pd.DataFrame:
    rows = [(item, str(text)) for item, text in items.items() if text]
    return pd.DataFrame(rows, columns=["item", "definition"])


def _describe_submodels(model: FoldModel) -> str:
    return " plus ".join(_SUBMODEL_NAMES.get(piece, piece) for piece in model.pieces)


def _describe_encoding(part: Part) -> str:
    if isinstance(part, Category):
        return f"{len(part.levels)} levels"
    if isinstance(part, Bands):
        return "bands from " + ", ".join(map(number, part.edges))
    return "a date" if part.part else "a number"


def _join_names(names: list[str], max_count: int = 8) -> str:
    return "; ".join(names[:max_count]) + f"; and {len(names) - max_count} more" * (len(names) > max_count)
