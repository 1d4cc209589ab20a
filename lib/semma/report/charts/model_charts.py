"""Charts that compare models and look inside them."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semma.formats import number, percent
from semma.report.charts.drawing import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    WIDTH,
    Chart,
    as_percent,
    bars,
    intervals,
    legend_above,
    plain_numbers,
    rows,
    seaborn,
    style,
)
from semma.report.words import CRITERIA, format_saving

_MOST_BARS = 15
_MOST_SPANS = 6
_MOST_LEVELS = 5
_PAIRED = "Paired 95% intervals. One that crosses zero, in grey, is within noise."


@style
def skill_comparison(skills: pd.DataFrame, criterion: str) -> Chart:
    """The first row is the naive baseline, and the last the champion."""
    labels = [skills["role"].iloc[0], *(skills["role"] + ": " + skills["model"])[1:]]
    axes = rows(labels, f"Share of the {CRITERIA[criterion]} removed (skill)", 0.7)
    places = np.arange(len(skills))
    colours = np.select([places == 0, places == len(skills) - 1], [GREY, RED], BLUE)
    for colour in np.unique(colours):
        intervals(axes, skills, "skill", colour, colours == colour)
    axes.axvline(0, color=GREY, lw=0.8)
    as_percent(axes.xaxis)
    champion = skills.iloc[-1]
    noise = ", which is within noise" * (champion["verdict"] == "within noise")
    title = f"The champion errs {format_saving(champion['skill'])} than no model{noise}"
    note = "Lines are the likely (95%) ranges, each paired with no model."
    return Chart("skill_comparison", title, axes.figure, skills, note)


@style
def error_comparison(
    errors: pd.DataFrame,
    criterion: str,
    champion: str,
    singles: Collection[str] = (),
    name: str = "error_comparison",
) -> Chart:
    """The first row of `errors` is the yardstick. `singles` are the pool's members."""
    axes = rows(errors["model"], f"Mean {CRITERIA[criterion]} on the test cases", 0.8)
    kinds = np.select(
        [errors["model"] == champion, np.arange(len(errors)) == 0, errors["model"].isin(singles)],
        ["Champion", "", "Single model"],
        "Combination",
    )
    for kind, colour in (("", GREY), ("Single model", BLUE), ("Combination", GREEN), ("Champion", RED)):
        intervals(axes, errors, "error", colour, kinds == kind, kind)
    yardstick, chosen = errors["error"].iloc[0], errors["error"][errors["model"] == champion].iloc[0]
    axes.axvline(chosen, color=RED, lw=0.8, ls=":")
    _leave_out_distant(axes, errors)
    if singles:
        legend_above(axes)
    saved = 1 - chosen / yardstick if yardstick else 0
    who = "champion" if singles else champion
    title = f"The {who} errs {format_saving(saved)} than the {errors['model'].iloc[0]}"
    return Chart(
        name, title, axes.figure, errors, "Lower is better. Lines are 95% intervals, and are not paired."
    )


@style
def paired_differences(differences: pd.DataFrame) -> Chart | None:
    if differences.empty:
        return None
    axes = _shares_saved(differences, differences["against"], "Share of its error that the champion saves")
    wins = (differences["verdict"] == "better").sum()
    title = f"The champion is clearly better than {wins or 'none'} of these {len(differences)} rivals"
    if losses := (differences["verdict"] == "worse").sum():
        title += f", and worse than {losses}"
    return Chart("champion_against_rivals", title, axes.figure, differences, _PAIRED)


@style
def filter_gains(gains: pd.DataFrame) -> Chart | None:
    if gains.empty:
        return None
    labels = gains["filter"] + " on " + gains["output"]
    axes = _shares_saved(gains, labels, "Share of that model's error that filtering saves")
    wins = (gains["verdict"] == "better").sum()
    title = f"{wins or 'None'} of {len(gains)} filters clearly improved on their own model"
    return Chart("filter_gains", title, axes.figure, gains, _PAIRED)


def _shares_saved(pairs: pd.DataFrame, labels: pd.Series, x_label: str) -> Axes:
    axes = rows(labels, x_label)
    for verdict, colour in (("better", BLUE), ("within noise", GREY), ("worse", RED)):
        intervals(axes, pairs, "share saved", colour, pairs["verdict"] == verdict)
    axes.axvline(0, color=INK, lw=0.8)
    as_percent(axes.xaxis)
    return axes


@style
def before_and_after(filtered: pd.DataFrame) -> Chart:
    """From `compute_filter_errors`, for its first criterion."""
    criterion = filtered["criterion"].iloc[0]
    errors = filtered[filtered["criterion"] == criterion].drop(columns="criterion").set_index("model")
    axes = rows(errors.index, f"Mean {CRITERIA[criterion]} on the test cases", 1.3)
    places, after = np.arange(len(errors)), errors.drop(columns="unfiltered")
    axes.hlines(places, errors.min(axis=1), errors.max(axis=1), "#dce2e8", lw=2, zorder=0)
    axes.plot(errors["unfiltered"], places, "|", color=INK, ms=14, mew=2.5, label="Before")
    points = after.set_axis(places).melt(var_name="filter", value_name="error", ignore_index=False)
    points = points.reset_index(names="place")
    seaborn().scatterplot(points, x="error", y="place", hue="filter", style="filter", ax=axes).set_ylabel("")
    legend_above(axes)
    improved = after.lt(errors["unfiltered"] * (1 - 1e-6), axis="index").to_numpy()
    title = f"Of {improved.size} filtered outputs, {improved.sum() or 'none'} err less than before"
    note = "Each filter is tuned for its one best output, so it may leave the others worse."
    return Chart("before_and_after_filtering", title, axes.figure, filtered, note)


@style
def component_effects(components: pd.DataFrame) -> Chart | None:
    """Columns: decomposition, component, effect, kept."""
    if components.empty:
        return None
    labels = components["decomposition"] + " " + components["component"].astype(str)
    colours = np.where(components["kept"], BLUE, ORANGE)
    axes = bars(components["effect"].set_axis(labels), "Rise in error without the component", list(colours))
    axes.set_xscale("symlog", linthresh=0.01)
    axes.axvline(0, color=INK, lw=0.8)
    as_percent(axes.xaxis)
    title = f"The filters rejected {(~components['kept']).sum()} of {len(components)} components"
    return Chart("component_effects", title, axes.figure, components, "Blue: kept. Orange: rejected.")


@style
def importance(table: pd.DataFrame) -> Chart | None:
    shares = table.set_index("input")["share"]
    if not shares.any():
        return None
    axes = bars(shares[shares > 0].head(_MOST_BARS), "Share of all inputs' effects", BLUE, percent)
    as_percent(axes.xaxis)
    return Chart(
        "variable_importance", f"{table['input'].iloc[0]} moves the prediction most", axes.figure, table
    )


@style
def effect_curves(curves: pd.DataFrame, classes: bool) -> Chart | None:
    """A panel for each input, on one scale. The curves that turn round stand out."""
    if curves.empty:
        return None
    panels = list(curves.groupby("input", sort=False))
    lines = -(-len(panels) // 2)
    figure = Figure((WIDTH, 1.45 * lines + 0.1))
    grid = figure.subplots(lines, 2, sharey=True, squeeze=False).ravel()
    figure.subplots_adjust(0.13, 0.2 / lines, 0.97, 1 - 0.17 / lines, wspace=0.12, hspace=0.65)
    turning = list(curves["input"][curves["shape"] == "turns round"].unique())
    for axes, (name, curve) in zip(grid, panels, strict=False):
        plain_numbers(axes.yaxis)
        if curve["shape"].iloc[0] == "levels":
            shown = curve.head(_MOST_LEVELS).fillna({"value": "missing"})
            axes.plot(shown["prediction"].to_numpy(), "o", color=BLUE, ms=4)
            width = 30 // len(shown)
            labels = [level[: width - 1] + "…" if len(level) > width else level for level in shown["value"]]
            axes.set_xticks(range(len(shown)), labels, fontsize=8)
            axes.set_xlim(-0.5, len(shown) - 0.5)
        else:
            axes.plot(curve["value"], curve["prediction"], ".-", color=RED if name in turning else BLUE)
            plain_numbers(axes.xaxis, 3)
        axes.set_title(str(name)[:32], loc="left", fontsize=10, pad=3)
        axes.grid(axis="y")
    for axes in grid[len(panels) :]:
        axes.remove()
    if classes:
        as_percent(grid[0].yaxis)
    figure.supylabel("Average risk" if classes else "Average prediction", x=0.005, fontsize=10)
    title, note = "No leading input's effect turns round", ""
    if turning:
        title = f"The effect of {', '.join(turning)} turns round"
        note = "Red curves both rise and fall. Where that makes no sense, name the input under monotone."
    return Chart("effect_curves", title, figure, curves, note)


def _leave_out_distant(axes: Axes, errors: pd.DataFrame) -> None:
    """Write errors that would squeeze the others into a corner as numbers at the edge."""
    left = errors["low"].min()
    span = errors["high"].quantile(0.75, interpolation="lower") - left
    distant = (errors["low"] > left + _MOST_SPANS * span).to_numpy()
    if span > 0 and distant.any() and len(errors) > 2:
        width = errors["high"][~distant].max() - left
        axes.set_xlim(left - 0.05 * width, edge := left + 1.15 * width)
        for place in np.flatnonzero(distant).tolist():
            axes.text(
                edge, place, f"far off, at {number(errors['error'].iloc[place])} →", ha="right", va="center"
            )
