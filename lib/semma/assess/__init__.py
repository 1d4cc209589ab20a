"""The evaluation of predictions, and the decisions made from them. Every function returns aggregates only,
but for the actions, the weights and the limits, which have a value for each row.

Intervals (`low`, `high`) are at 95%.
"""

from semma.assess.evaluation.array_metrics import compare_errors, paired_differences, score_rankings
from semma.assess.evaluation.calibration import compute_calibration_curve, compute_total_bias
from semma.assess.evaluation.comparison import compare_models, compare_rules
from semma.assess.evaluation.evaluation_set import EvaluationSet
from semma.assess.evaluation.fit_statistics import compute_fit_statistics
from semma.assess.evaluation.headline import collect_key_figures
from semma.assess.evaluation.incumbent import assign_swap_sets, compare_rankings, summarize_swap_sets
from semma.assess.evaluation.metrics import (
    compare_skills,
    compare_with_champion,
    compute_errors,
    compute_filter_gains,
    compute_skill,
)
from semma.assess.evaluation.period_shock import estimate_period_shock
from semma.assess.evaluation.ranking import (
    compute_auc,
    compute_captured_fraction,
    compute_cutoff_table,
    compute_priority,
    compute_rankings,
    compute_roc_curve,
)
from semma.assess.evaluation.segments import compute_monthly_metrics, compute_segment_metrics
from semma.assess.policy.allocation import (
    action_summary,
    assign_actions,
    compute_eligibility,
    compute_profit_curve,
)
from semma.assess.policy.counterfactual import Correction, compute_no_action_weights
from semma.assess.policy.effects import (
    compute_holdout_sizes,
    estimate_action_effects,
    estimate_policy_effect,
    format_measured_recoveries,
)
from semma.assess.policy.escalation import ActionHistory, EscalationPolicy
from semma.assess.policy.limits import (
    PersonalLimits,
    backtest_limits,
    compare_alerts_with_outcome,
    compute_simple_limits,
)
from semma.assess.policy.outcomes import check_decay, summarize_list, summarize_list_outcomes
from semma.assess.quality_gates import check_drift, detect_level_shift, run_checks
from semma.quality.drift import Profile, compute_drift

__all__ = [
    "ActionHistory",
    "Correction",
    "EscalationPolicy",
    "EvaluationSet",
    "PersonalLimits",
    "Profile",
    "action_summary",
    "assign_actions",
    "assign_swap_sets",
    "backtest_limits",
    "check_decay",
    "check_drift",
    "collect_key_figures",
    "compare_alerts_with_outcome",
    "compare_errors",
    "compare_models",
    "compare_rankings",
    "compare_rules",
    "compare_skills",
    "compare_with_champion",
    "compute_auc",
    "compute_calibration_curve",
    "compute_captured_fraction",
    "compute_cutoff_table",
    "compute_drift",
    "compute_eligibility",
    "compute_errors",
    "compute_filter_gains",
    "compute_fit_statistics",
    "compute_holdout_sizes",
    "compute_monthly_metrics",
    "compute_no_action_weights",
    "compute_priority",
    "compute_profit_curve",
    "compute_rankings",
    "compute_roc_curve",
    "compute_segment_metrics",
    "compute_simple_limits",
    "compute_skill",
    "compute_total_bias",
    "detect_level_shift",
    "estimate_action_effects",
    "estimate_period_shock",
    "estimate_policy_effect",
    "format_measured_recoveries",
    "paired_differences",
    "run_checks",
    "score_rankings",
    "summarize_list",
    "summarize_list_outcomes",
    "summarize_swap_sets",
]
