"""The sections of the Assess notebook."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from semma import assess
from semma.assess.evaluation.filter_errors import compute_filter_errors
from semma.errors import InputError
from semma.model.pipeline import NAIVE
from semma.model.refitting import describe_refit
from semma.report import charts, first_screen, words
from semma.report.blocks import Block, Table, Text
from semma.workflow.assessment import Assessment
from semma.workflow.backtesting import encode_debts

_WEIGHTING_NOTE = (
    "Earlier lists changed some outcomes. So the cases are weighted until the treated ones have the event "
    "rate that the control group implies. Every figure below is on that footing. The ranges leave out the "
    "control group's own noise."
)
_RULE_COLUMNS = (
    "rule", "held", "type", "support", "confidence", "lift", "chi2", "ccr", "weight",
    "test cases", "test confidence", "test lift",
)  # fmt: skip


def describe_errors(assessment: Assessment, rivals: Sequence[str] | None = None) -> list[Block | None]:
    """Compare every model's test error, and pair the champion with its rivals.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.
    rivals : list of str, optional
        The models to pair it with. By default, the best single model and the combiners.

    Returns
    -------
    list
        Blocks for `show`. If cases were treated, the first is the table behind their weights.

    Examples
    --------
    >>> list(describe_errors(Assessment(run))[-1].numbers.columns)
    ['model', 'error', 'low', 'high']
    """
    test, ensemble, treatments = assessment.test, assessment.run.model.ensemble, assessment.treatments
    best = ensemble.best_single_
    for name in rivals or ():
        if name not in test.predictions:
            raise InputError(f'`rivals` names "{name}", but the models are {", ".join(test.predictions)}.')
    differences = assess.compare_with_champion(test, [best, *ensemble.combiners_])
    return [
        Table(treatments, "Treated cases", _WEIGHTING_NOTE) if len(treatments) else None,
        Text(f"{words.format_champion(ensemble)} {words.format_combining(differences, best)}"),
        charts.error_comparison(assessment.errors, test.criterion, test.champion, ensemble.members_),
        charts.paired_differences(
            differences if rivals is None else assess.compare_with_champion(test, rivals)
        ),
        Table(assessment.errors, "Test error of each model", folded=True, name="error_comparison"),
    ]


def describe_filter_gains(assessment: Assessment) -> list[Block | None]:
    """Compare each filter with the unfiltered model whose output it uses.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.

    Returns
    -------
    list
        Blocks for `show`. Empty if the model has no filter.

    Examples
    --------
    >>> tables = [block for block in describe_filter_gains(Assessment(run)) if isinstance(block, Table)]
    >>> list(tables[0].numbers.columns[:4])
    ['filter', 'output', 'error before', 'error after']
    """
    test, model = assessment.test, assessment.run.model
    filters, best = model.ensemble.filters_, model.ensemble.best_single_
    if not filters:
        return []
    gains = assess.compute_filter_gains(test, {name: fitted.best_model_ for name, fitted in filters.items()})
    gains["share of the champion"] = gains["filter"].map(model.ensemble.champion_weights_).fillna(0)
    against_best = assess.compare_with_champion(replace(test, champion=best), filters)

    # The filters take predictions from before the correction for oversampling.
    columns = next(iter(filters.values())).models_
    unfiltered = replace(test, predictions=assessment.prediction.uncorrected[columns]).drop_incomplete_rows()
    outputs: dict[str, pd.DataFrame] = {"unfiltered": unfiltered.predictions}
    outputs |= {name: fitted.transform(unfiltered.predictions) for name, fitted in filters.items()}
    errors = compute_filter_errors(
        {name: replace(unfiltered, predictions=model.correct_prior(frame)) for name, frame in outputs.items()}
    )
    return [
        Text(words.format_filtering(gains, against_best, best)),
        charts.filter_gains(gains),
        charts.before_and_after(errors),
        Table(gains, "Gain of each filter"),
        Table(errors, "Test error by model, decomposition and criterion", folded=True),
    ]


def describe_fit(assessment: Assessment) -> list[Block | None]:
    """Tabulate the fit statistics by role, and the bias of each model's total.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.

    Returns
    -------
    list
        Blocks for `show`.

    Examples
    --------
    >>> describe_fit(Assessment(run))[0].numbers["role"].tolist()
    ['train', 'test', 'test, with no model']
    """
    fit, bias = assessment.fit_statistics, assess.compute_total_bias(assessment.test, assessment.period_shock)
    return [
        Table(fit, "Fit statistics", words.format_unpredicted_note(len(assessment.train), fit)),
        Table(bias, "Bias of the predicted total", folded=True),
    ]


def describe_rankings(assessment: Assessment) -> list[Block | None]:
    """Show the lift and the calibration and, for two classes, the ROC curve and the cut-offs.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.

    Returns
    -------
    list
        Blocks for `show`.

    Examples
    --------
    >>> [block.title for block in describe_rankings(Assessment(run)) if isinstance(block, Table)]
    ['Score rankings', 'Cut-off table']
    """
    test, rankings = assessment.test, assessment.rankings
    order = "prediction" if test.exposure is None else "money at risk"
    blocks: list[Block | None] = [
        charts.captured(rankings),
        charts.lift(rankings),
        Table(rankings, "Score rankings", f"In order of {order}.", folded=True),
    ]
    if test.criterion not in ("mae", "mape"):  # These estimate the median or less, not the mean.
        blocks.append(charts.calibration(assess.compute_calibration_curve(test), test.is_classification))
    if test.is_classification:
        overlap = words.format_overlap_note(test.y, encode_debts(assessment.test_cases))
        blocks += [
            charts.roc(assess.compute_roc_curve(test), assess.compute_auc(test)),
            Table(
                assess.compute_cutoff_table(test), "Cut-off table", f"The cut-off is on the {order}.{overlap}"
            ),
        ]
    return blocks


def describe_rules(assessment: Assessment) -> list[Block | None]:
    """Tabulate the sequential rules, and whether each held on the test cases.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.

    Returns
    -------
    list
        Blocks for `show`. Empty if the study has no events.

    Examples
    --------
    >>> list(describe_rules(Assessment(run))[0].numbers.columns[:3])
    ['rule', 'held', 'type']
    """
    if (rules := assessment.rules) is None:
        return []
    return [
        Table(rules[list(_RULE_COLUMNS)], "Rule table"),
        Table(rules[["sentence"]], "The rules in words", folded=True),
    ]


def describe_verdict(assessment: Assessment) -> list[Block | None]:
    """Build the report's first screen: the verdict, the key figures, the advice and the warnings.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.

    Returns
    -------
    list
        Blocks for `show`. A cell tagged `summary` puts them on the first screen.

    Examples
    --------
    >>> "key figures" in [block.kind for block in describe_verdict(Assessment(run)) if block]
    True
    """
    run, test, comparison = assessment.run, assessment.test_with_incumbent, assessment.comparison
    figures, checks, spec, summary = (
        assessment.key_figures,
        assessment.checks,
        run.model.recipe,
        run.cases.summary,
    )
    roles = {
        "No model": NAIVE,
        "Incumbent": assessment.incumbent.name if assessment.incumbent else None,
        "Best single": run.model.ensemble.best_single_,
        "Best filter": run.model.ensemble.best_filter_,
        "Champion": test.champion,
    }
    return [
        first_screen.build_verdict(figures, spec, checks),
        first_screen.build_candidate_notice(comparison, checks),
        first_screen.build_key_figures(figures, spec),
        first_screen.build_advice(figures, spec, checks, assessment.action_summary),
        first_screen.build_warnings(checks, summary.warnings),
        Text(describe_refit(run.model, run.scoring_model), "about")
        if summary.out_of_time or run.study.refit
        else None,
        Text(comparison.format_advice(checks), title="Should it replace the model in use?")
        if comparison
        else None,
        charts.skill_comparison(assess.compare_skills(test, roles), test.criterion),
        first_screen.list_drivers(assessment.rules, run.load("importance"), spec),
    ]
