"""The sections of the chapter on validation, which ends with the validation pack."""

from semma import assess
from semma.assess.evaluation.comparison import NEW
from semma.assess.evaluation.segments import select_stability_columns
from semma.errors import InputError
from semma.model.refitting import describe_refit
from semma.report import charts
from semma.report.blocks import Block, Table, Text
from semma.workflow import validation_pack as pack
from semma.workflow.assessment import Assessment
from semma.workflow.benchmarking import format_ranking_sentence, format_swap_sentence


def describe_scorecard(assessment: Assessment) -> list[Block | None]:
    """Show the points scorecard that was tested, and the skill that it gives up against the ensemble.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.

    Returns
    -------
    list
        Blocks for `show`. All are None if the pool has no scorecard.

    Examples
    --------
    >>> any(describe_scorecard(Assessment(run))) == ("points" in run.model.ensemble.members_)
    True
    """
    model = assessment.run.model
    return [
        pack.build_scorecard_cost_text(model, assessment.test),
        pack.build_scorecard_table(
            model, "The card that was tested", folded=not model.ensemble.champion_card_
        ),
    ]


def describe_incumbent(assessment: Assessment, top_fraction: float = 0.1) -> list[Block | None]:
    """Compare the model with the score that is used today: errors, rankings and swap sets.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.
    top_fraction : float, optional
        The fraction of its list that each score flags. `private/swaps.csv` is always for 0.1.

    Returns
    -------
    list
        Blocks for `show`. Empty if the study has no `incumbent`.

    Examples
    --------
    >>> describe_incumbent(Assessment(run), top_fraction=0.2)
    []
    """
    if not 0 < top_fraction < 1:
        raise InputError(f"`top_fraction` must be between 0 and 1, not {top_fraction!r}.")
    blocks: list[Block | None] = [*_compare_with_incumbent(assessment)]
    if assessment.incumbent and assessment.test.is_classification:
        table = assess.summarize_swap_sets(
            assessment.test_with_incumbent, assessment.incumbent.name, top_fraction
        )
        blocks.append(Table(table, "Swap sets", format_swap_sentence(table, top_fraction)))
    return blocks


def describe_changes(assessment: Assessment) -> list[Block | None]:
    """Compare the new model with the one that was in use: drift, errors and rules.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.

    Returns
    -------
    list
        Blocks for `show`. Empty if no other run was in use.

    Examples
    --------
    >>> describe_changes(Assessment(run))
    []
    """
    if not (comparison := assessment.comparison):
        return []
    errors, rules, criterion = comparison.errors, comparison.rules, assessment.test.criterion
    return [
        charts.drift(comparison.drift),
        None if errors is None else charts.error_comparison(errors, criterion, NEW, name="old_and_new_model"),
        None if rules is None else Table(rules, "Changes in the rules"),
    ]


def describe_specification(assessment: Assessment) -> list[Block | None]:
    """Define the population, the target and the model that scores, with its inputs and sources.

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
    >>> [block.title for block in describe_specification(Assessment(run))[:3]]
    ['Definitions', 'Periods', 'Exclusions']
    """
    run = assessment.run
    model = run.scoring_model
    return [
        Table(pack.tabulate_population(run.study, run.cases), "Definitions"),
        Table(pack.tabulate_periods(run.cases), "Periods"),
        Table(run.cases.summary.funnel, "Exclusions", name="funnel"),
        Text(describe_refit(run.model, model)),
        Table(pack.tabulate_specification(run.study, model), "The model that scores"),
        pack.build_scorecard_table(model, "The card that scores")
        if model.ensemble.champion_card_
        else Table(pack.tabulate_base_estimators(model), "Its members"),
        Table(pack.tabulate_features(model), "Its inputs"),
        Table(pack.tabulate_sources(run.cases), "The data that it learned from"),
    ]


def describe_stability(assessment: Assessment, max_input_count: int = 15) -> list[Block | None]:
    """Tabulate the performance by month and by segment, and the inputs' drift from training to test.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.
    max_input_count : int, optional
        The number of inputs in the table of drift.

    Returns
    -------
    list
        Blocks for `show`.

    Examples
    --------
    >>> len(describe_stability(Assessment(run), max_input_count=3)[-1].numbers)
    3
    """
    by_month, by_segment = map(
        select_stability_columns, (assessment.monthly_metrics, assessment.segment_metrics)
    )
    return [
        Table(
            by_month,
            "By month of observation",
            "The PSI is of the predictions, against all of the first role.",
        ),
        Table(by_segment, "By segment, on the test cases") if assessment.run.study.segments else None,
        *_compare_with_incumbent(assessment)[-1:],
        Table(assessment.feature_drift.head(max_input_count), "Inputs that moved most from training to test"),
    ]


def describe_limits_of_use(assessment: Assessment) -> list[Block | None]:
    """List what the model was not tested for, and the weaknesses that the run found.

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
    >>> describe_limits_of_use(Assessment(run))[0].sentences[1]
    'It shows association, not cause. It does not say what an action would change.'
    """
    tables = assessment.monthly_metrics, assessment.segment_metrics, assessment.feature_drift
    return [
        Text(pack.list_limits_of_use(assessment.run.study, assessment.run.cases, *tables, assessment.checks))
    ]


def _compare_with_incumbent(assessment: Assessment) -> list[Table]:
    """Return the table of errors and, for classification, that of rankings. Empty with no incumbent."""
    if not (incumbent := assessment.incumbent):
        return []
    test = assessment.test_with_incumbent
    tables = [
        Table(
            assess.compare_with_champion(test, [incumbent.name]),
            "Error against the incumbent",
            incumbent.note,
        )
    ]
    if test.is_classification:
        rankings = assess.compare_rankings(test, incumbent.name)
        tables.append(Table(rankings, "The model and the incumbent", format_ranking_sentence(rankings)))
    return tables
