"""The cash that open invoices are expected to bring in, week by week."""

import numpy as np
import pandas as pd

from semma.data.features.invoices import allocate_cash
from semma.data.spec import DatasetSpec
from semma.data.streaming import scoring_batches
from semma.errors import InputError
from semma.model.pipeline import Model
from semma.scoring.lists import ID, build_list_rows
from semma.stats.privacy import encode_customers, has_enough_customers
from semma.study.schema import Study

_WITHHELD_LABEL = "blank weeks together"


def forecast_weekly_cash(rows: pd.DataFrame, spec: DatasetSpec) -> pd.DataFrame | None:
    """From a list's rows. Columns: week, ending, due, expected. None unless ten customers have invoices.

    An amount that under ten customers make up is blank, and is counted in one further row.
    """
    if not spec.invoices or not has_enough_customers(customers := encode_customers(rows[ID], len(rows))):
        return None
    allocations = allocate_cash(rows, rows["prediction"].to_numpy(), spec)
    week_count = allocations["due"].shape[1] - 1
    weeks = pd.DataFrame({"week": [*map(str, range(1, week_count + 1)), "later or never", _WITHHELD_LABEL]})
    weeks["ending"] = pd.Series(pd.date_range(rows["as_of"].max(), periods=week_count + 1, freq="7D")[1:])
    for name, amounts in allocations.items():
        totals, is_withheld = amounts.sum(axis=0), _select_withheld_weeks(amounts != 0, customers)
        weeks[name] = np.append(np.where(is_withheld, np.nan, totals), totals[is_withheld].sum())
    return weeks if weeks[list(allocations)].isna().any(axis=None) else weeks[:-1]


def _select_withheld_weeks(contributes: np.ndarray, customers: np.ndarray) -> np.ndarray:
    """Return a mask of the weeks to leave blank. `contributes` is a mask of invoices × weeks.

    The total of the blank weeks follows from that of the list, so it must be of ten customers too.
    """
    is_used = contributes.any(axis=0)
    is_withheld = is_used & [not has_enough_customers(customers[week]) for week in contributes.T]
    if is_withheld.any() and not has_enough_customers(customers[contributes[:, is_withheld].any(axis=1)]):
        is_withheld[np.flatnonzero(is_used & ~is_withheld)[-1:]] = True
    return is_withheld


def forecast_final_cash(model: Model, study: Study) -> pd.DataFrame | None:
    """For the invoices that are open on the data's last day, as that day's list would have it."""
    try:
        rows = [build_list_rows(study, model.apply(cases)) for cases in scoring_batches(model.recipe, study)]
    except InputError:  # No invoice is open.
        return None
    return forecast_weekly_cash(pd.concat(rows), model.recipe)
