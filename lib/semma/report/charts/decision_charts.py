"""Charts of limits and actions, and of whom they touch."""

import numpy as np
import pandas as pd

from semma.formats import money, number, percent
from semma.report.charts.drawing import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Chart,
    as_percent,
    bars,
    intervals,
    legend_above,
    plane,
    rows,
    seaborn,
    style,
)

_MOST_ROWS = 24
_WEEKS_AHEAD = 4
_UNTREATED = "rate with no action"
_ASSUMED = "This rests on the costs and recoveries that the study assumes."


@style
def alert_rates(backtest: pd.DataFrame, wanted: float) -> Chart | None:
    """The personal limit is the last row."""
    rates = backtest.set_index("limit").filter(like=" fifth rate")
    if rates.empty:
        return None
    axes = plane("Fifth of customers, by predicted amount", "Alert rate")
    axes.axhline(wanted, color=INK, lw=0.8, ls=":")
    for (name, row), colour in zip(rates[::-1].iterrows(), (BLUE, ORANGE, GREY), strict=False):
        axes.plot(row.to_numpy(), "o-", color=colour, ms=4, label=name)
    axes.set_xticks(range(rates.shape[1]), [name.split()[0] for name in rates.columns])
    axes.set_ylim(bottom=0)
    axes.legend()
    as_percent(axes.yaxis)
    own = rates.iloc[-1]
    title = f"Personal limits alert on {percent(own.min())} to {percent(own.max())} of customers of each size"
    return Chart(
        "alert_rates", title, axes.figure, backtest, f"The dotted line is the chosen {percent(wanted)}."
    )


@style
def alerts_against_outcome(table: pd.DataFrame, outcome: str) -> Chart | None:
    """The personal limit is the last row."""
    if table.empty or table["rate difference"].isna().all():
        return None
    axes = rows(table["limit"], "Event rate with an alert, less the rate without", 1.2)
    intervals(axes, table, "rate difference", BLUE)
    axes.axvline(0, color=INK, lw=0.8)
    as_percent(axes.xaxis)
    title = {
        "foretells it": f"An amount over the personal limit foretells {outcome}",
        "foretells the opposite": f"Customers over their personal limit had {outcome} less often, not more",
        "foretells nothing": f"An amount over the personal limit foretells nothing about {outcome}",
    }.get(table["verdict"].iloc[-1], "There are too few alerts to tell what they foretell")
    return Chart("alerts_against_outcome", title, axes.figure, table, "Lines are 95% intervals.")


@style
def profit_curve(curve: pd.DataFrame) -> Chart | None:
    if curve["assumed net gain"].isna().all():
        return None
    axes = plane("Share of customers, from the most money at risk down", "Assumed net gain")
    seaborn().lineplot(
        curve, x="top share", y="assumed net gain", hue="action", estimator=None, lw=2, ax=axes
    )
    legend_above(axes)
    axes.axhline(0, color=INK, lw=0.8)
    as_percent(axes.xaxis)
    best = curve.iloc[int(np.nanargmax(curve["assumed net gain"]))]
    title = f"Used alone, {best['action']} gains most, on the top {percent(best['top share'])}"
    if (peak := best["assumed net gain"]) > 0:
        axes.set_ylim(max(axes.get_ylim()[0], -peak), 1.1 * peak)
    else:
        title = "No action pays for itself when it is used alone"
    return Chart("profit_curve", title, axes.figure, curve, f"Capacities are ignored here. {_ASSUMED}")


@style
def money_by_action(summary: pd.DataFrame, actions: list[str]) -> Chart | None:
    """The last row is the total."""
    money = summary.set_index("action")["money at risk"].iloc[:-1].dropna()
    if not money.sum():
        return None
    total = summary["money at risk"].iloc[-1]
    acted = money.index.isin(actions)
    axes = bars(money, "Money at risk (risk × exposure)", list(np.where(acted, BLUE, GREY)), number)
    title = f"The actions reach {percent(money[acted].sum() / total)} of the money at risk"
    return Chart("money_by_action", title, axes.figure, summary)


@style
def volumes(bands: pd.DataFrame, is_probability: bool) -> Chart | None:
    """The last row is the total."""
    means = bands.set_index("band")["mean prediction"].iloc[:-1].dropna()
    if len(means) < 2:
        return None
    write = percent if is_probability else number
    axes = bars(means, "Average risk" if is_probability else "Average prediction", BLUE, write)
    if is_probability:
        as_percent(axes.xaxis)
    title = f"Predictions average {write(means.iloc[0])} at the top and {write(means.iloc[-1])} at the bottom"
    order = "money at risk" if "money at risk" in bands else "prediction"
    return Chart("volumes", title, axes.figure, bands, f"The bands are in order of {order}.")


@style
def expected_cash(table: pd.DataFrame | None) -> Chart | None:
    """The first row with no `ending` is what comes later, or never. Any further one is not drawn."""
    if table is None:
        return None
    weeks = table[: table["ending"].count() + 1]
    axes = plane(f"Weeks from {weeks['ending'].iloc[0] - pd.Timedelta(days=7):%Y-%m-%d}", "Cash", 2.6)
    places = np.arange(len(weeks))
    axes.bar(places - 0.2, weeks["due"], 0.4, color=GREY, label="Due, or overdue")
    axes.bar(places + 0.2, weeks["expected"], 0.4, color=BLUE, label="Expected")
    axes.set_xticks(places[1::2], [*weeks["week"][1:-1:2], "later"])
    legend_above(axes)
    # Totals with different weeks withheld cannot be compared, so the title stops at the first such week.
    amounts = weeks[["due", "expected"]][:_WEEKS_AHEAD]
    soon = amounts[amounts.notna().all(axis=1).cummin()]
    due, expected = map(money, soon.sum())
    period = "week" if len(soon) == 1 else f"{len(soon)} weeks"
    title = f"In the next {period}, {due} is due and {expected} is expected" if len(soon) else "Cash by week"
    note = "From the open invoices alone. The last bar includes what is never paid."
    note += " An amount of under ten customers is not shown." * (len(weeks) < len(table))
    return Chart("expected_cash", title, axes.figure, table, note)


@style
def false_alarms(segments: pd.DataFrame) -> Chart | None:
    if "false alarm rate" not in segments or segments["false alarm rate"].isna().all():
        return None
    known = segments.dropna(subset="false alarm rate")
    shown = known.loc[known["rows"].nlargest(_MOST_ROWS).index.sort_values()]
    axes = rows(shown["segment"] + ": " + shown["level"].astype(str), "Share of good payers who are flagged")
    intervals(axes, shown, "false alarm rate", BLUE)
    axes.set_xlim(left=0)
    as_percent(axes.xaxis)
    worst = shown.loc[shown["false alarm rate"].idxmax()]
    title = f"False alarms are commonest where {worst['segment']} is {worst['level']}"
    if (known["low"] <= known.groupby("segment")["high"].transform("min")).all():
        title = "No group clearly gets more false alarms than another"
    note = "Lines are 95% intervals: where they overlap widely, the difference may be chance."
    return Chart("false_alarms", title, axes.figure, segments, note)


@style
def list_outcomes(lists: pd.DataFrame, is_probability: bool) -> Chart | None:
    if lists.empty:
        return None
    numbers, lists = lists, lists.tail(_MOST_ROWS)
    axes = rows(lists["as of"], "Event rate" if is_probability else "Mean amount", 1.0)
    for column, marker, colour in (
        ("predicted", "o", BLUE),
        ("actual", "D", ORANGE),
        (_UNTREATED, "s", GREY),
    ):
        if column in lists:
            axes.plot(lists[column], np.arange(len(lists)), marker, color=colour, label=column.capitalize())
    axes.axvline(0, lw=0)  # Takes zero into the axis, with the usual margins.
    legend_above(axes)
    if is_probability:
        as_percent(axes.xaxis)
    last, write = lists.iloc[-1], percent if is_probability else number
    title = (
        f"{last['as of']}: {write(last['predicted'])} was predicted, and it came to {write(last['actual'])}"
    )
    if _UNTREATED in lists:
        title += f", or {write(last[_UNTREATED])} with no action"
    return Chart("predicted_and_actual", title, axes.figure, numbers)
