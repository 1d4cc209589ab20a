"""Charts of the data, before any model."""

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from semma.formats import format_timestamp, number, percent
from semma.report.charts.drawing import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    RED,
    SKY,
    Chart,
    as_percent,
    bars,
    legend_above,
    plane,
    rows,
    seaborn,
    style,
)

MOST_BARS = 12


@style
def funnel(steps: pd.DataFrame) -> Chart:
    labels = steps["step"].mask(steps["reason"] != "", steps["step"] + ": " + steps["reason"])
    is_loss = steps["reason"] != ""
    colours = np.select([is_loss, steps["step"].str.contains("read")], [ORANGE, GREY], BLUE)
    axes = bars(steps["rows"].set_axis(labels), "Rows", list(colours), number)
    counts = steps.set_index("step")["rows"]
    title = f"{counts['Training cases']:,} cases are for training and {counts['Test cases']:,} for the test"
    return Chart("funnel", title, axes.figure, steps, "Grey: read. Orange: left out or lacking. Blue: kept.")


@style
def timeline(periods: pd.DataFrame | None) -> Chart | None:
    if periods is None or periods["first"].isna().all():
        return None
    shown = periods.tail(2 * MOST_BARS)
    dated = pd.api.types.is_datetime64_any_dtype(shown["first"])
    axes = rows(
        [f"{role}, {format_timestamp(first)}" for role, first in shown[["role", "first"]].to_numpy()], "", 1.0
    )
    places = np.arange(len(shown))
    for start, end, colour, name in (
        ("start", "first", SKY, "Look-back"),
        ("first", "last", INK, None),
        ("last", "end", ORANGE, "Horizon"),
    ):
        if (known := (shown[start].notna() & shown[end].notna()).to_numpy()).any():
            axes.hlines(places[known], shown[start][known], shown[end][known], colour, lw=8, label=name or "")
    axes.plot(shown["first"], places, "|", color=INK, ms=13, mew=2.5, label="Observed")
    if dated:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    legend_above(axes)
    title = "Inputs come from before each observation, and the target from after it"
    return Chart("timeline", title, axes.figure, periods)


@style
def target_distribution(levels: pd.DataFrame, outcome: str) -> Chart:
    if "low" in levels:
        widths = (levels["high"] - levels["low"]).replace(0, np.nan)
        step = widths.min() if widths.notna().any() else 1
        # A bar that was widened to hold ten customers is lowered to keep its area.
        heights = levels["share"] * step / widths.fillna(step)
        levels = levels.assign(**{"bar height": heights})
        edges = [*levels["low"], levels["low"].iloc[-1] + widths.fillna(step).iloc[-1]]
        axes = plane(outcome, f"Share of cases in each {number(step)}", 2.6)
        seaborn().histplot(levels, x="low", weights="bar height", bins=edges, edgecolor="white", ax=axes)
        as_percent(axes.yaxis)
        top = levels.iloc[int(heights.to_numpy().argmax())]
        title = f"The commonest amounts are from {number(top['low'])} to {number(top['high'])}"
        note = "The first and last bars take in the tails. A wider bar is lowered to keep its area."
    else:
        axes = bars(levels.set_index("level")["share"], "Share of cases", BLUE, percent)
        as_percent(axes.xaxis)
        title, note = f"{percent(levels['share'].iloc[-1])} of the training cases had {outcome}", ""
    return Chart("target_distribution", title, axes.figure, levels, note)


@style
def missing_values(summaries: pd.DataFrame) -> Chart | None:
    shares = summaries.set_index("column")["missing share"].sort_values(ascending=False, kind="stable")
    if not (shares := shares[shares > 0]).size:
        return None
    axes = bars(shares.head(MOST_BARS), "Share of cases with no value", GREY, percent)
    as_percent(axes.xaxis)
    title = f"Values are missing in {len(shares)} of the {len(summaries)} inputs"
    return Chart("missing_values", title, axes.figure, summaries)


@style
def worth(ranking: pd.DataFrame) -> Chart | None:
    if ranking.empty:
        return None
    axes = bars(
        ranking.set_index("column")["worth"].head(MOST_BARS), "Share of the target's variance explained"
    )
    as_percent(axes.xaxis)
    best = ranking.iloc[0]
    title = (
        f"Taken alone, {best['column']} tells most" if best["worth"] > 0 else "No input tells anything alone"
    )
    return Chart("variable_worth", title, axes.figure, ranking)


@style
def target_by_level(levels: pd.DataFrame) -> Chart | None:
    """For the first column of a level table."""
    if levels.empty:
        return None
    column, measure = levels["column"].iloc[0], "event rate" if "event rate" in levels else "mean target"
    means = levels[levels["column"] == column].set_index("level")[measure].head(MOST_BARS).dropna()
    if len(means) < 2:
        return None
    write = percent if measure == "event rate" else number
    axes = bars(means, measure.capitalize(), BLUE, write)
    if write is percent:
        as_percent(axes.xaxis)
    title = f"By {column}, the {measure} runs from {write(means.min())} to {write(means.max())}"
    return Chart("target_by_level", title, axes.figure, levels)


@style
def event_frequencies(events: pd.DataFrame) -> Chart | None:
    if events.empty:
        return None
    axes = bars(
        events.set_index("event")["share"].head(MOST_BARS), "Share of cases with the event", BLUE, percent
    )
    as_percent(axes.xaxis)
    return Chart("commonest_events", f"{events['event'].iloc[0]} is the commonest event", axes.figure, events)


@style
def drift(table: pd.DataFrame | None) -> Chart | None:
    if table is None or table.empty:
        return None
    top = table.head(MOST_BARS)
    colours = top["band"].map({"moderate": ORANGE, "major": RED}).astype(object).fillna(GREY)
    labels = top["name"].where(top["kind"] != "event", "event " + top["name"])
    axes = bars(top["psi"].set_axis(labels), "Population stability index (PSI)", list(colours))
    for bound in (0.1, 0.25):
        axes.axvline(bound, color=INK, lw=0.8, ls=":")
    moved = (table["band"] != "stable").sum()
    title = f"{moved} of {len(table)} measures have drifted" if moved else "Nothing has drifted beyond chance"
    note = "The dotted lines mark moderate (0.10) and major (0.25) drift. Grey: stable, allowing for chance."
    note += " Only the prediction and the leading inputs cause a warning."
    return Chart("drift", title, axes.figure, table, note)
