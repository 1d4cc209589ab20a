"""A model's rules, limits and actions, applied to its test cases."""

import numpy as np
import pandas as pd

from semma import assess
from semma.assess.policy.outcomes import encode_events
from semma.data.dataset import Dataset
from semma.model.pipeline import Prediction
from semma.model.rule_score import RuleScore
from semma.scoring.lists import ID, build_list_rows, build_policy, get_list_date, select_condition_columns
from semma.sequences.rules import rule_table
from semma.study.schema import Study


def evaluate_rules(rules: RuleScore, test: Dataset) -> pd.DataFrame:
    """Return the table of `SequenceRuleClassifier.evaluate` for `test`, weighted by its `sample_weight`."""
    assert test.events is not None
    spec, classifier = test.recipe, rules.classifier
    verb = "had" if spec.task == "classes" else "were in the top fifth of"
    unit = "test customers" if test.ids.is_unique and spec.id_name != "row" else "test cases"
    return rule_table.evaluation(
        classifier.ruleset_,
        classifier.rules_,
        test.events,
        rules.labels(test),
        f"{verb} {spec.outcome_phrase}",
        unit,
        test.sample_weight,
    )


def compute_baseline_limits(train: Dataset, test: Dataset, alert_rate: float) -> pd.DataFrame:
    """Return a column for each rule-of-thumb limit on `test`, tuned to `alert_rate` on `train`."""
    amount = train.y if train.latest is None else train.latest
    assert amount is not None
    means = _get_customer_means(train), _get_customer_means(test)
    return assess.compute_simple_limits(alert_rate, amount, len(test), *means)


def backtest_actions(study: Study, prediction: Prediction) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the cases' lists, date by date, and their eligibility for each action on a first list.

    Both frames have a row for each case. Rows that see the same debt have the same code in `debt`.
    """
    cases, history = prediction.cases, assess.ActionHistory()
    policy, list_count = build_policy(study, cases.recipe), cases.summary.test_list_count
    rows, conditions = build_list_rows(study, prediction), select_condition_columns(study, cases)
    list_date = get_list_date(study, rows)
    eligible = policy.eligible(conditions, rows[ID], list_date, history)
    if cases.recipe.invoices:  # As many lists as it takes to hold each invoice once.
        periods = pd.cut(rows["as_of"], max(round(list_count), 1))
        rows["as_of"] = rows["as_of"].groupby(periods, observed=True).transform("max")
        assigned = policy.replay(rows, conditions, list_count)
    elif cases.recipe.observed == "calendar":
        assigned = policy.replay(rows, conditions, list_count).assign(debt=encode_debts(cases))
    else:
        assigned = policy.assign(rows, conditions, list_date, history, list_count)
    return assigned, pd.DataFrame(eligible, columns=[action.name for action in study.actions])


def encode_debts(cases: Dataset) -> np.ndarray:
    """Return a code for each case. Cases of one customer share it if their horizons hold the same event."""
    if cases.recipe.observed != "calendar":
        return np.arange(len(cases))
    rows = pd.DataFrame({ID: cases.ids, "date": cases.as_of, "outcome": cases.y})
    if cases.outcome_time is not None:
        rows["time"] = cases.outcome_time
    return encode_events(rows, cases.recipe.horizon)


def _get_customer_means(cases: Dataset) -> np.ndarray | None:
    if cases.latest is not None:
        return cases.usual
    column = cases.frame.get(f"{cases.recipe.baseline_column}_mean")
    return None if column is None else column.to_numpy()
