"""The tables, charts and sentences of the Model notebook."""

from collections.abc import Mapping

from semma.assess import compare_errors
from semma.ensemble.explanation import build_pair_table
from semma.ensemble.filter import ComponentFilter, build_component_tables
from semma.model.fitting import Training
from semma.model.pipeline import Model
from semma.model.reason_codes import build_reason_table
from semma.model.refitting import describe_refit
from semma.report import charts, words
from semma.report.blocks import Block, Table, Text

_PAIRS_NOTE = (
    "Boosting looks for a difference, ratio or product of two inputs that explains what it would otherwise "
    "miss. Check that each pair makes sense: two harmless columns can give the outcome away together."
)
_MONOTONE_NOTE = (
    "An input that moves with a named one is constrained too, or left out if it can move either way."
)
_RULES_NOTE = (
    "A rule is a pattern in a customer's events, such as a reminder followed by no payment. Rules are mined "
    "afresh in each fold, and their score joins the pool. For an amount, the rules look for the top fifth."
)
_EXPECTED_AMOUNT_NOTE = (
    "A first ensemble predicts each customer's latest amount from the earlier ones, and sets a personal "
    "limit that normal behaviour seldom exceeds. How far the real amount overshot it is an input to the pool."
)


def describe_pool(training: Training) -> list[Block]:
    """Describe the out-of-fold predictions of the base estimators, and what else went into the pool.

    Parameters
    ----------
    training : Training
        After `fit_pool`.

    Returns
    -------
    list of Block
        The predictions' moments, the correlation of their residuals and the pairs of inputs. Where the study
        has them, also the monotone inputs, the rule counts and the errors of the expected amount.

    Examples
    --------
    >>> training = Training(run.study, run.cases, run.inputs)
    >>> P = training.fit_pool(["regression", "tree"])
    >>> list(describe_pool(training)[0].numbers["model"])
    ['regression', 'tree']
    """
    submodels, P = training.submodels, training.out_of_fold[training.ensemble.members_]
    residuals, pairs = P.sub(training.y, axis="index"), build_pair_table(training.ensemble.pool_)
    blocks: list[Block] = [
        Table(P.describe().T[["mean", "std"]].rename_axis("model"), "Out-of-fold predictions", folded=True),
        Table(residuals.corr().rename_axis("model"), "Correlation of the models' mistakes", folded=True),
        Table(pairs, "Pairs of inputs", _PAIRS_NOTE)
        if len(pairs)
        else Text("No pair of inputs was used in half the folds."),
    ]
    if training.study.monotone:
        blocks.append(Table(training.directions, "Monotone inputs", _MONOTONE_NOTE))
    if submodels.rules:
        blocks.append(Table(submodels.rules.classifier.steps_, "Rules left after each step", _RULES_NOTE))
    if submodels.expected_amount:
        title = "Out-of-fold error in the latest amount"
        blocks.append(Table(submodels.expected_amount.errors, title, _EXPECTED_AMOUNT_NOTE, folded=True))
    return blocks


def describe_filters(filters: Mapping[str, ComponentFilter]) -> list[Block | None]:
    """Describe the components that each filter found.

    Parameters
    ----------
    filters : dict of str to ComponentFilter
        Fitted filters, as `Training.fit_filters` returns them.

    Returns
    -------
    list of Block
        A chart and a table of the components' effects, and the mixing matrices. Empty without filters.

    Examples
    --------
    >>> training = Training(run.study, run.cases, run.inputs)
    >>> P = training.fit_pool(["regression", "tree"])
    >>> chart, components, mixing = describe_filters(training.fit_filters({"PCA": ComponentFilter()}, P))
    >>> list(components.numbers["component"])
    ['C1', 'C2']
    """
    if not filters:
        return []
    components, mixing = build_component_tables(filters)
    return [
        charts.component_effects(components),
        Table(components, "Components", folded=True),
        Table(mixing, "Mixing matrices", folded=True),
    ]


def describe_champion(training: Training, model: Model) -> list[Block]:
    """Describe the champion, beside the out-of-fold error of every candidate.

    Parameters
    ----------
    training : Training
        The training that gave `model`.
    model : Model
        The result of `Training.choose`.

    Returns
    -------
    list of Block
        The errors, a sentence on what the champion consists of, and its weights.

    Examples
    --------
    >>> training = Training(run.study, run.cases, run.inputs)
    >>> P = training.fit_pool(["regression", "tree"])
    >>> describe_champion(training, training.choose("tree"))[1].sentences
    'The champion is one model alone: tree.'
    """
    errors = compare_errors(training.out_of_fold, training.y, model.recipe.criterion)
    return [
        Table(errors, "Out-of-fold errors", folded=True),
        Text(words.format_champion(model.ensemble)),
        Table(model.ensemble.champion_weights_.to_frame(), "Weights in the champion", folded=True),
    ]


def describe_drivers(training: Training, model: Model, scoring_model: Model) -> list[Block | None]:
    """Describe what drives the predictions of the model that scores.

    Parameters
    ----------
    training : Training
        The training that gave the models.
    model : Model
        The result of `Training.choose`.
    scoring_model : Model
        The result of `Training.refit`, which may be `model`.

    Returns
    -------
    list of Block or None
        After a refit, what each model was trained on. Then the inputs' importance and effect curves, the
        regression's coefficients and the reason codes.

    Examples
    --------
    >>> training = Training(run.study, run.cases, run.inputs)
    >>> P = training.fit_pool(["regression"])
    >>> model = training.choose("regression")
    >>> describe_drivers(training, model, model)[-1].title
    'Reason codes'
    """
    ensemble, curves = scoring_model.ensemble, scoring_model.effect_curves()
    return [
        None if scoring_model is model else Text(describe_refit(model, scoring_model)),
        charts.importance(ensemble.importance_),
        charts.effect_curves(curves, model.recipe.task == "classes"),
        Table(curves, "Effect curves", folded=True),
        Table(ensemble.coefficients_, "The regression's coefficients", folded=True),
        Table(build_reason_table(scoring_model, training.study), "Reason codes", folded=True),
    ]
