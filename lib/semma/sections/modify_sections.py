"""The section of the Modify stage."""

from semma.data.dataset import Dataset
from semma.model.inputs import Inputs
from semma.report.blocks import Blocks, Table, Text


def describe_preparation(inputs: Inputs, train: Dataset) -> Blocks:
    """Show how each input is prepared for the models, and which are not used.

    Parameters
    ----------
    inputs : Inputs
        The inputs, after the analyst's changes.
    train : Dataset
        The training cases.

    Returns
    -------
    list of blocks
        The steps for each input that is used, and the reason for each that is not.

    Examples
    --------
    >>> describe_preparation(run.inputs, run.train)[1].title
    'Preparation of each input'
    """
    steps = inputs.preparation().fit(inputs.apply(train), customers=train.ids).table_
    used = steps[steps["used"]].drop(columns=["used", "set aside"])
    unused = steps.loc[~steps["used"], ["column", "type", "set aside"]]
    ignored = train.recipe.ignored
    return [
        Text(f"{len(used)} of the {len(steps)} inputs are used."),
        Table(used, "Preparation of each input"),
        Table(unused, "Inputs set aside", "No model sees these columns.") if len(unused) else None,
        Text(f"The study ignores {', '.join(ignored)}.") if ignored else None,
    ]
