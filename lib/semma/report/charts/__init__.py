"""The report's charts. Each takes finished statistics, and gives None if it has nothing to draw."""

from semma.report.charts.data_charts import (
    drift,
    event_frequencies,
    funnel,
    missing_values,
    target_by_level,
    target_distribution,
    timeline,
    worth,
)
from semma.report.charts.decision_charts import (
    alert_rates,
    alerts_against_outcome,
    expected_cash,
    false_alarms,
    list_outcomes,
    money_by_action,
    profit_curve,
    volumes,
)
from semma.report.charts.model_charts import (
    before_and_after,
    component_effects,
    effect_curves,
    error_comparison,
    filter_gains,
    importance,
    paired_differences,
    skill_comparison,
)
from semma.report.charts.ranking_charts import calibration, captured, lift, roc
from semma.report.charts.rule_charts import early_detection, paper_experiment

__all__ = [
    "alert_rates",
    "alerts_against_outcome",
    "before_and_after",
    "calibration",
    "captured",
    "component_effects",
    "drift",
    "early_detection",
    "effect_curves",
    "error_comparison",
    "event_frequencies",
    "expected_cash",
    "false_alarms",
    "filter_gains",
    "funnel",
    "importance",
    "lift",
    "list_outcomes",
    "missing_values",
    "money_by_action",
    "paired_differences",
    "paper_experiment",
    "profit_curve",
    "roc",
    "skill_comparison",
    "target_by_level",
    "target_distribution",
    "timeline",
    "volumes",
    "worth",
]
