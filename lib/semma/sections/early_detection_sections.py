"""The sections of the chapter on early detection."""

from semma.report import charts, words
from semma.report.blocks import Block, Table
from semma.sequences.early import early_detection
from semma.sequences.experiment import paper_experiment
from semma.workflow.assessment import Assessment


def describe_early_detection(assessment: Assessment, top_fraction: float = 0.1) -> list[Block | None]:
    """Score the test cases with their events cut off ever earlier, and show the skill that remains.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.
    top_fraction : float, optional
        The fraction of the cases that the rules flag at each time.

    Returns
    -------
    list
        Blocks for `show`. Empty if the model has no rule, or the test cases have one class.

    Examples
    --------
    >>> describe_early_detection(Assessment(run), top_fraction=0.2)[-1].title
    'Skill by time before the outcome'
    """
    rules, table, test = assessment.run.model.rules, assessment.rules, assessment.test_cases
    if not rules or table is None or table.empty or not 0 < (labels := rules.labels(test)).mean() < 1:
        return []
    result = early_detection(
        rules.classifier,
        test.events,
        labels,
        test.outcome_time,
        sample_weight=test.sample_weight,
        flagged=top_fraction,
    )
    return [
        charts.early_detection(result.skill, result.unit),
        words.build_warning_time_text(result.warning, result.unit, top_fraction),
        Table(result.skill, "Skill by time before the outcome", folded=True),
    ]


def describe_paper_experiment(assessment: Assessment) -> list[Block | None]:
    """Repeat the experiment of Zhao et al. (2009), with and without negative rules, on unweighted cases.

    Parameters
    ----------
    assessment : Assessment
        The evaluation of the run.

    Returns
    -------
    list
        Blocks for `show`. Empty unless the study sets `rules.experiment`.

    Examples
    --------
    >>> describe_paper_experiment(Assessment(run))
    []
    """
    rules = assessment.run.model.rules
    if not (rules and assessment.run.study.rules.experiment):
        return []
    train, test = assessment.train_cases, assessment.test_cases
    experiment = paper_experiment(train.events, rules.labels(train), test.events, rules.labels(test))
    return [
        *(charts.paper_experiment(experiment.results, name) for name in ("recall", "precision", "accuracy")),
        Table(experiment.types, "Rules by type"),
    ]
