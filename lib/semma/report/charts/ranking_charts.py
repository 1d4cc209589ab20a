"""Charts of how well the champion ranks cases, and how true its predictions are."""

import pandas as pd

from semma.formats import percent
from semma.report.charts.drawing import BLUE, GREY, Chart, as_percent, plane, style


@style
def captured(rankings: pd.DataFrame) -> Chart | None:
    column = "bad debt captured" if "bad debt captured" in rankings else "captured"
    if len(rankings) < 2 or rankings[column].isna().all():
        return None
    axes = plane(_depth(rankings), column.capitalize())
    curve = rankings.set_index("top share").reindex([0, *rankings["top share"]], fill_value=0)
    axes.fill_between(curve.index, curve["low"], curve["high"], color=BLUE, alpha=0.15, lw=0)
    axes.plot(curve[column], color=BLUE, lw=2, label="Champion, and its 95% range")
    axes.plot(curve["captured with no model"], color=GREY, ls=":", label="No model")
    axes.legend(loc="lower right")
    as_percent(axes.xaxis, axes.yaxis)
    top = rankings[rankings["top share"] >= 0.1].iloc[0]
    what = "events" if "event rate" in rankings else "total amount"
    what = "bad debt" if column == "bad debt captured" else what
    title = f"The top {percent(top['top share'])} of the list holds {percent(top[column])} of the {what}"
    return Chart("cumulative_captured", title, axes.figure, rankings)


@style
def lift(rankings: pd.DataFrame) -> Chart | None:
    if len(rankings) < 2 or rankings["lift"].isna().all():
        return None
    axes = plane(_depth(rankings), "Lift (times the average)")
    step = rankings["top share"].iloc[0]
    widths = rankings["top share"].diff().fillna(step)
    axes.bar(rankings["top share"] - widths / 2, rankings["lift"], 0.85 * widths, color=BLUE)
    axes.axhline(1, color=GREY, ls=":")
    as_percent(axes.xaxis)
    what = "event rate" if "event rate" in rankings else "amount"
    title = f"In the top {percent(step)}, the {what} is {rankings['lift'].iloc[0]:.1f} times the average"
    return Chart("lift", title, axes.figure, rankings)


def _depth(rankings: pd.DataFrame) -> str:
    order = "money at risk" if "bad debt captured" in rankings else "prediction"
    return f"Share of the list, in order of {order}"


@style
def roc(points: pd.DataFrame, area: dict[str, float]) -> Chart | None:
    if pd.isna(area["auc"]):
        return None
    axes = plane("Share of the other cases flagged (false alarms)", "Share of events found")
    axes.plot([0, 1], [0, 1], color=GREY, ls=":")
    axes.plot(points["false alarm rate"], points["recall"], color=BLUE, lw=2)
    as_percent(axes.xaxis, axes.yaxis)
    title = f"The area under the ROC curve is {area['auc']:.3f} ({area['low']:.3f} to {area['high']:.3f})"
    return Chart("roc_curve", title, axes.figure, points)


@style
def calibration(bands: pd.DataFrame, is_probability: bool) -> Chart | None:
    if len(bands) < 2:
        return None
    axes = plane("Predicted", "Actual")
    ends = [bands["predicted"].min(), bands["predicted"].max()]
    axes.plot(ends, ends, color=GREY, ls=":")
    axes.vlines(bands["predicted"], bands["low"], bands["high"], BLUE, lw=1.4)
    axes.plot(bands["predicted"], bands["actual"], "o", color=BLUE, ms=5)
    if is_probability:
        as_percent(axes.xaxis, axes.yaxis)
    true = bands["predicted"].between(bands["low"], bands["high"]).sum()
    title = f"Predictions match what happened in {true} of {len(bands)} bands"
    note = "Cases are banded by prediction. A band matches if its 95% interval reaches the dotted line."
    return Chart("calibration", title, axes.figure, bands, note)
