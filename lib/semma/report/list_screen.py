"""The first screen of a monthly report, and its sentences on what the actions achieved."""

from typing import Any

import pandas as pd

from semma.formats import money, number, percent
from semma.report.blocks import Advice, KeyFigure, KeyFigures, Text
from semma.report.first_screen import Checks, build_plan_table
from semma.report.words import build_description_text, get_case_noun


def build_verdict(scoring: Any, total: pd.Series, checks: Checks) -> list[Text]:
    """`total` is the last row of the list's volumes."""
    what, cases, mean = scoring.recipe.outcome_phrase, int(total["cases"]), total["mean prediction"]
    heading = [build_description_text(scoring.description, f"The list predicts {what}.")]
    if scoring.is_trial:
        heading.append(Text("This list is a trial. It is not on record, and must not be sent.", "refusal"))
    if _has_decayed(checks):
        return [*heading, Text("The model no longer does what it promised. Train it again.", "refusal")]
    if pd.isna(mean):
        sentence = f"The list has {cases} cases, too few to describe without pointing at a customer."
    elif scoring.recipe.task == "classes":
        listed = f"{cases:,} {get_case_noun(scoring.recipe)}"
        sentence = f"About {mean * cases:,.0f} of the {listed} are expected to have {what}."
    else:
        sentence = f"The total of {what} is predicted at {mean * cases:,.0f}."
    return [*heading, Text(sentence, "verdict")]


def build_key_figures(
    spec: Any, total: pd.Series, actions: pd.DataFrame | None, effect: pd.DataFrame, checks: Checks
) -> KeyFigures:
    """A model that has decayed promises no gain."""
    figures = [KeyFigure(f"{int(total['cases']):,}", f"{get_case_noun(spec)} are on the list")]
    if pd.notna(mean := total["mean prediction"]) and effect.empty:
        figures.append(
            KeyFigure(percent(mean), "is their average risk")
            if spec.task == "classes"
            else KeyFigure(number(mean), "is the average prediction")
        )
    if pd.notna(total.get("money at risk")):
        figures.append(KeyFigure(money(total["money at risk"]), "is the money at risk"))
    if actions is not None and pd.notna(gain := actions["assumed net gain"].iloc[-1]):
        if not _has_decayed(checks):
            period = f", on the debts of the next {spec.horizon}" if spec.horizon else ""
            figures.append(KeyFigure(money(gain), f"is the net gain from this list{period}", assumed=True))
    elif pd.notna(total.get("alerts")):
        figures.append(KeyFigure(number(total["alerts"]), "are over their personal limit"))
    if len(effect):
        low, high, value = effect.loc["net gain", ["low", "high", "value"]] / effect["lists"].iloc[0]
        meaning = "is the net gain from each earlier list, as the control group measures it"
        figures.append(KeyFigure(money(value), meaning, context=f"Likely {money(low)} to {money(high)}."))
    return KeyFigures(figures)


def build_advice(actions: pd.DataFrame | None, volumes: pd.DataFrame, checks: Checks) -> Advice | None:
    """`actions` is from `assess.action_summary`."""
    if actions is None:
        return None if _has_decayed(checks) else _from_the_top(volumes)
    if (plan := build_plan_table(actions)) is None:
        return Advice("Take no action: no customer is due one that pays for itself.")
    acted, cost = map(money, plan.iloc[-1][["cases", "cost"]])
    sentence = f"Act on {acted} of the {actions['customers'].iloc[-1]:,} cases, at a cost of {cost}."
    if _has_decayed(checks):
        sentence = "Run the study again, and score again with --replace, before you act on this plan."
        return Advice(sentence, plan[["cases", "cost"]])
    return Advice(sentence, plan, "Gains rest on the recoveries that the study assumes.")


def _from_the_top(volumes: pd.DataFrame) -> Advice | None:
    top, total = volumes.iloc[0], volumes.iloc[-1]
    if len(volumes) < 2 or not total.get("money at risk"):
        return None
    return Advice(
        f"Work the list from the top: its {top['band']} holds {money(top['money at risk'])} "
        f"of the {money(total['money at risk'])} at risk."
    )


def describe_policy_effect(effect: pd.DataFrame) -> Text:
    """`effect` is from `assess.estimate_policy_effect`."""
    if effect.empty:
        return Text(
            "The effect of the actions is not measured yet. That takes a control group (the study's "
            "`control`) in which ten customers were due an action, on lists whose horizon is over."
        )
    debts, gain, lists = effect.loc["debts prevented"], effect.loc["net gain"], effect["lists"].iloc[0]
    if pd.isna(debts["value"]):
        return Text("One of the two groups has had no debt yet, so they cannot be compared.")
    found = {
        "better": f"the actions prevented about {money(debts['value'])} debts",
        "worse": f"customers had about {money(-debts['value'])} more debts with the actions than without",
        "within noise": "the actions have not yet shown an effect on the number of debts beyond chance",
    }[debts["verdict"]]
    paid = {
        "better": f"After their cost they gained about {money(gain['value'])}.",
        "worse": f"They cost about {money(-gain['value'])} more than they saved.",
        "within noise": "It is not yet sure that they pay for themselves.",
    }[gain["verdict"]]
    return Text(f"Over {lists} list{'' if lists == 1 else 's'}, {found}. {paid}")


def warn_of_contacted_controls(count: int) -> Text:
    sentence = (
        f"The agents contacted {count:,} of the control group. The measured effects are too small by that "
        "much, and so are a retrained model's risks. Keep the control group off every call list."
    )
    return Text(sentence if count else "", "warning")


def offer_recoveries(offered: dict[str, str]) -> Text:
    """`offered` is from `assess.format_measured_recoveries`."""
    lines = [f"For {name}, write recovery: {value}" for name, value in offered.items()]
    return Text(lines, "rules", "Measured recoveries, to use in place of the assumed ones")


def _has_decayed(checks: Checks) -> bool:
    return any(check.code == "decay" and not check.passed for check in checks)
