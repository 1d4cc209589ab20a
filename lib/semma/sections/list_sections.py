"""The sections of the monthly report. `scoring` is what `Scoring.load` gave."""

from semma import assess
from semma.report import charts, first_screen, list_screen
from semma.report.blocks import Blocks, Table, Text
from semma.scoring.scored_list import Scoring

_CASH_NOTE = (
    "Each invoice on the list is paid in time or late as "
    "the model predicts, and on which day as past invoices "
    "were. One that is already overdue counts as due in the first week."
)
_ACTIONS_NOTE = (
    "Each customer gets the action with the best expected "
    "net gain among those that the ladder allows, within "
    "the capacities. Assumed figures rest on the costs and "
    "recoveries in the study. Two random groups are held "
    "back, so that the real effect can be measured: the control group gets no action on any list, and the "
    "holdout misses the action that is due this time."
)
_POLICY_NOTE = (
    "Customers who were due an action are compared with "
    "those of the control group who were. Each debt counts "
    "once."
)
_EACH_ACTION_NOTE = (
    "A customer gets several actions within one horizon, "
    "so the control group cannot tell them apart. Here an "
    "action that was taken, with no other after it, is compared with the same action held back by lot."
)


def describe_list(scoring: Scoring) -> Blocks:
    """Show the list by tenth and, where they apply, its expected cash and its actions.

    Parameters
    ----------
    scoring : Scoring
        The list.

    Returns
    -------
    list of blocks

    Examples
    --------
    >>> describe_list(scoring)[0].numbers["band"].iloc[-1]
    'all'
    """
    blocks: Blocks = [
        Table(scoring.volumes, "Volumes", "The cases in equal parts of the list, in its own order.")
    ]
    if scoring.cash is not None:
        blocks.append(Table(scoring.cash, "Expected cash", _CASH_NOTE))
    if (summary := scoring.action_summary) is not None:
        chart = charts.money_by_action(summary, [action.name for action in scoring.actions])
        blocks += [chart, Table(summary, "Actions", _ACTIONS_NOTE)]
    return blocks


def describe_drift(scoring: Scoring) -> Blocks:
    """Show how far the list's inputs, events and scores are from those of training.

    Parameters
    ----------
    scoring : Scoring
        The list.

    Returns
    -------
    list of blocks

    Examples
    --------
    >>> "psi" in describe_drift(scoring)[-1].numbers
    True
    """
    if scoring.drift is None:
        return []
    return [charts.drift(scoring.drift), Table(scoring.drift, "Drift of each measure", folded=True)]


def describe_earlier_lists(scoring: Scoring) -> Blocks:
    """Show how the earlier lists turned out, where their horizon is over.

    Parameters
    ----------
    scoring : Scoring
        The list, with the rows of the earlier ones.

    Returns
    -------
    list of blocks

    Examples
    --------
    >>> describe_earlier_lists(scoring)[0].sentences
    'No earlier list has a known outcome yet.'
    """
    if scoring.outcomes.empty or scoring.decay_check is None:
        return [Text("No earlier list has a known outcome yet.")]
    return [
        charts.list_outcomes(scoring.outcomes, scoring.is_classification),
        Table(scoring.outcomes, "How earlier lists turned out", scoring.decay_check.message),
    ]


def describe_effects(scoring: Scoring) -> Blocks:
    """Show what the actions achieved, together and one by one, as measured on those who were held back.

    Parameters
    ----------
    scoring : Scoring
        The list, with the rows of the earlier ones.

    Returns
    -------
    list of blocks
        Empty for a study without actions.

    Examples
    --------
    >>> describe_effects(scoring)[-1].title
    'How many to hold back'
    """
    blocks: Blocks = []
    if scoring.actions and scoring.judged_rows is not None and len(scoring.outcomes):
        overall = scoring.policy_effect
        by_action = assess.estimate_action_effects(
            scoring.judged_rows, scoring.actions, scoring.recipe.horizon
        )
        blocks += [
            list_screen.describe_policy_effect(overall),
            list_screen.warn_of_contacted_controls(scoring.history.contacted_controls),
            Table(overall, "Measured effect of all actions", _POLICY_NOTE) if len(overall) else None,
            Table(by_action, "Measured effect of each action", _EACH_ACTION_NOTE)
            if len(by_action)
            else Text(
                "No action has been held back from ten cases yet, in a way that tells it from the others."
            ),
            list_screen.offer_recoveries(assess.format_measured_recoveries(by_action)),
        ]
    if scoring.actions and len(sizes := assess.compute_holdout_sizes(scoring.rows, scoring.actions)):
        note = "Enough to show, four times in five, an effect as large as the assumed one."
        blocks.append(Table(sizes, "How many to hold back", note))
    return blocks


def describe_list_verdict(scoring: Scoring) -> Blocks:
    """Give the monthly report's first screen: the verdict, the key figures, what to do, and the warnings.

    Parameters
    ----------
    scoring : Scoring
        The list.

    Returns
    -------
    list of blocks

    Examples
    --------
    >>> "advice" in [block.kind for block in describe_list_verdict(scoring) if block]
    True
    """
    volumes, summary, checks = scoring.volumes, scoring.action_summary, scoring.all_checks
    total = volumes.iloc[-1]
    return [
        *list_screen.build_verdict(scoring, total, checks),
        list_screen.build_key_figures(scoring.recipe, total, summary, scoring.policy_effect, checks),
        list_screen.build_advice(summary, volumes, checks),
        first_screen.build_warnings(checks),
        charts.expected_cash(scoring.cash) or charts.volumes(volumes, scoring.is_classification),
        Text(scoring.notices, "rules", "About the data"),
    ]
