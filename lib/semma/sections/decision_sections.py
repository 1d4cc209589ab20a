"""The sections of the chapter on decisions."""

from dataclasses import replace

import pandas as pd

from semma import assess
from semma.assess.evaluation.segments import select_fairness_columns
from semma.report import charts, words
from semma.report.blocks import Block, Table
from semma.scoring.cash import forecast_final_cash
from semma.study.decisions import NO_ACTION
from semma.workflow.assessment import Assessment
from semma.workflow.backtesting import compute_baseline_limits


def describe_limits(assessment: Assessment) -> list[Block | None]:
    """Back-test the personal limits against rule-of-thumb limits.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.

    Returns
    -------
    list
        Blocks for `show`. Empty if the study has no `limits`.

    Examples
    --------
    >>> bool(describe_limits(Assessment(run))) == bool(run.study.limits)
    True
    """
    settings, personal, test = assessment.run.study.limits, assessment.limits, assessment.test
    if settings is None or personal is None:
        return []
    limits = compute_baseline_limits(assessment.train_cases, assessment.test_cases, settings.alert_rate)
    limits["personal limit"] = personal["limit"].to_numpy()
    amounts = assess.EvaluationSet.from_arrays(
        personal["amount"], personal["expected"], sample_weight=test.sample_weight
    )
    backtest = assess.backtest_limits(limits, amounts, settings.alert_rate)
    blocks: list[Block | None] = [
        charts.alert_rates(backtest, settings.alert_rate),
        words.build_limits_text(backtest),
        Table(backtest, "Back-test of the limits"),
    ]
    if test.is_classification:
        alerts = assess.compare_alerts_with_outcome(limits, personal["amount"], test)
        outcome = assessment.run.cases.recipe.outcome_phrase
        blocks += [charts.alerts_against_outcome(alerts, outcome), Table(alerts, "Alerts and the outcome")]
    return blocks


def describe_dunning(assessment: Assessment) -> list[Block | None]:
    """Show the cost and the assumed gain of the study's actions, replayed through the test dates.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.

    Returns
    -------
    list
        Blocks for `show`. Empty if the study has no `actions`.

    Examples
    --------
    >>> describe_dunning(Assessment(run))[-1].numbers["action"].tolist()[-2:]
    ['none', 'all']
    """
    actions, summary = assessment.run.study.actions, assessment.action_summary
    if assessment.dunning is None or summary is None:
        return []
    assigned, eligible = assessment.dunning
    return [
        charts.profit_curve(assess.compute_profit_curve(assessment.test, actions, eligible.to_numpy())),
        charts.money_by_action(summary, [action.name for action in actions]),
        Table(
            summary,
            "Actions for one list",
            words.format_list_note(assigned),
            name="actions_on_the_test_cases",
        ),
    ]


def describe_cash(assessment: Assessment) -> list[Block | None]:
    """Forecast the weekly cash from the invoices that are open at the end of the data.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.

    Returns
    -------
    list
        Blocks for `show`. Empty unless invoices are the cases, and some are open.

    Examples
    --------
    >>> describe_cash(Assessment(run))
    []
    """
    run = assessment.run
    if not run.cases.recipe.invoices or (cash := forecast_final_cash(run.scoring_model, run.study)) is None:
        return []
    return [charts.expected_cash(cash), Table(cash, "Expected cash", folded=True)]


def describe_segments(assessment: Assessment, segments: list[str] | None = None) -> list[Block | None]:
    """Show the accuracy, the calibration and the false alarms in each group of customers.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.
    segments : list of str, optional
        The columns that define the groups. By default, the study's `segments`.

    Returns
    -------
    list
        Blocks for `show`. Empty if there is no segment.

    Examples
    --------
    >>> column = run.cases.inputs.columns[0]
    >>> set(describe_segments(Assessment(run), [column])[-1].numbers["segment"]) == {column}
    True
    """
    test = assessment.test
    if segments:
        test = replace(test, segments=assessment.test_cases.select_columns(segments, "segments"))
    if test.segments is None:
        return []
    flagged: pd.Series | None = None
    if assessment.dunning is not None:
        flagged = assessment.dunning[0]["planned"] != NO_ACTION
    elif assessment.limits is not None and not test.is_classification:
        flagged = assessment.limits["overshoot"] > 0
    table = select_fairness_columns(assess.compute_segment_metrics(test, flagged, assessment.period_shock))
    return [charts.false_alarms(table), Table(table, "Segments")]
