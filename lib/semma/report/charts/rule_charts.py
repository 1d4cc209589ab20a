"""Charts about the sequential rules."""

import pandas as pd

from semma.formats import number, percent
from semma.report.charts.drawing import BLUE, Chart, as_percent, legend_above, plane, seaborn, style


@style
def early_detection(skill: pd.DataFrame, unit: str) -> Chart | None:
    if len(skill) < 2 or skill["share of skill"].isna().all():
        return None
    moment = "outcome" if skill["before outcome"].notna().all() else "observation"
    before = skill[f"before {moment}"]
    axes = plane(f"{unit.capitalize()} before the {moment}", "Share of the rules' skill")
    axes.plot(before, skill["share of skill"], "o-", color=BLUE, ms=4)
    axes.invert_xaxis()
    axes.set_ylim(bottom=min(0, skill["share of skill"].min()))
    as_percent(axes.yaxis)
    earliest = before[(skill["share of skill"] >= 0.5).cummin()].max()
    title = f"Half of the rules' skill is there {number(round(earliest))} {unit} before the {moment}"
    if earliest == before.iloc[0]:
        title = "Most of the rules' skill comes from the last events before the observation"
    return Chart("early_detection", title, axes.figure, skill, "Skill is the AUC above 0.5.")


@style
def paper_experiment(results: pd.DataFrame, measure: str) -> Chart:
    axes = plane("Most rules allowed", measure.capitalize())
    lines = {"hue": "pattern set", "style": "negative rules", "dashes": {True: "", False: (3, 2)}}
    seaborn().lineplot(results, x="max rules", y=measure, estimator=None, ax=axes, **lines)
    legend_above(axes)
    as_percent(axes.yaxis)
    best = results.groupby("negative rules")[measure].max()
    title = f"Best {measure}: {percent(best[True])} with negative rules, {percent(best[False])} without"
    numbers = results[["pattern set", "negative rules", "max rules", "rules", measure]]
    note = "Lines that coincide hide each other."
    return Chart(f"paper_experiment_{measure}", title, axes.figure, numbers, note)
