"""The sections of the Sample stage."""

from semma.data.dataset import Dataset
from semma.data.profiling import summarise_target_by_role
from semma.report import charts, words
from semma.report.blocks import Blocks, Table, Text


def describe_cases(cases: Dataset) -> Blocks:
    """Account for every column and row that was read.

    Parameters
    ----------
    cases : Dataset
        The result of `build_inputs`.

    Returns
    -------
    list of blocks
        The cases by role, each column's type and role, the funnel from rows to cases, the timeline, and any
        warnings.

    Examples
    --------
    >>> describe_cases(run.cases)[0].numbers["role"].tolist()
    ['train', 'test']
    """
    summary = cases.summary
    assert cases.y is not None and cases.role is not None
    return [
        Table(summarise_target_by_role(cases.y, cases.role, cases.ids), "Cases by role"),
        Table(summary.columns, "Columns read"),
        charts.funnel(summary.funnel),
        charts.timeline(summary.timeline),
        Text([*summary.warnings, *summary.notices]),
    ]


def describe_scope(cases: Dataset, description: str | None = None) -> Blocks:
    """Say which data and period a report is about, for its first screen.

    Parameters
    ----------
    cases : Dataset
        The training and test cases.
    description : str, optional
        The study's purpose, which comes first.

    Returns
    -------
    list of blocks
        One text.

    Examples
    --------
    >>> describe_scope(run.cases, "Debts")[0].sentences[:22]
    'Debts. From the table,'
    """
    return [words.build_about_text(description, cases)]
