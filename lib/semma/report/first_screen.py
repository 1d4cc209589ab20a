"""A run's first screen: the verdict, the key figures and what to do.

`figures` is from `collect_key_figures`, so each number here is one that a table shows.
"""

from collections.abc import Callable
from typing import Any

import pandas as pd

from semma.checks import CheckResult, is_blocked, list_failures
from semma.formats import money, number, percent
from semma.report.blocks import Advice, KeyFigure, KeyFigures, Text
from semma.report.words import CRITERIA, format_baseline, format_saving, get_case_noun

_MAX_PATTERN_COUNT = 3
_MAX_WARNING_COUNT = 3
_PLAN_HEADINGS = {
    "customers": "cases",
    "cost": "cost",
    "assumed recovery": "recovery",
    "assumed net gain": "net gain",
}

Checks = list[CheckResult]


def build_verdict(figures: pd.DataFrame, spec: Any, checks: Checks) -> Text:
    """Return the verdict as one sentence."""
    if refusal := _format_refusal(figures, spec, checks):
        return Text(refusal, "refusal")
    if spec.task == "amount":
        return Text(
            f"The model works: it predicts {spec.outcome_phrase} "
            f"with {format_saving(figures['value']['skill'])} "
            f"{CRITERIA[spec.criterion]} than {format_baseline(spec)}.",
            "verdict",
        )
    name, denominator = _get_captured_names(figures, spec)
    share = percent(figures["value"][name])
    opening = (
        "The model ranks well, but the level has moved" if _has_level_shift(checks) else "The model works"
    )
    return Text(
        f"{opening}: the {_format_depth(figures)} of its list holds {share} of {denominator}.", "verdict"
    )


def _has_level_shift(checks: Checks) -> bool:
    return any(check.code == "level" for check in checks)


def _format_refusal(figures: pd.DataFrame, spec: Any, checks: Checks) -> str:
    failed = {check.code for check in list_failures(checks)}
    if "no_leaks" in failed:
        return f"Do not trust these figures yet: an input seems to give {spec.outcome_phrase} away."
    if not figures["low"]["skill"] > 1e-6 and not _has_level_shift(checks):
        return (
            f"The model shows no skill: it predicts {spec.outcome_phrase} "
            f"no better than {format_baseline(spec)}."
        )
    if is_blocked(checks):
        return "This model failed a check that the study requires, so it is not used for scoring."
    return ""


def build_candidate_notice(comparison: Any, checks: Checks) -> Text | None:
    """Return a notice if `comparison` has an obstacle. A blocked run has a refusal of its own."""
    if comparison and comparison.obstacle and not is_blocked(checks):
        return Text("This run is only a candidate: it does not score unless it is approved.", "refusal")
    return None


def build_key_figures(figures: pd.DataFrame, spec: Any) -> KeyFigures:
    """Return four figures, each with its interval and the naive baseline's value."""

    def build_tile(name: str, write: Callable[[float], str], meaning: str, naive: str = "") -> KeyFigure:
        value, low, high, without = figures.loc[name]
        context = [f"Likely {write(low)} to {write(high)}."] if pd.notna(low) else []
        context += [f"{naive}: {write(without)}."] if naive else []
        return KeyFigure(write(value), meaning, name.startswith("assumed"), " ".join(context))

    name, denominator = _get_captured_names(figures, spec)
    by_exposure = name == "bad debt captured"
    naive = "Repeating" if spec.baseline_column else "No model"
    order = "money at risk" if by_exposure else "risk" if spec.task == "classes" else "predicted amount"
    meaning = f"of {denominator} can be found in the {_format_depth(figures)} of the list, by {order}"
    captured = build_tile(name, percent, meaning, "Exposure alone" if by_exposure else naive)
    skill = build_tile(
        "skill", percent, f"less {CRITERIA[spec.criterion]} than {format_baseline(spec)} (skill)"
    )
    if spec.task == "amount":
        mae = build_tile("MAE", number, "is the average miss (MAE)", naive)
        bias = build_tile(
            "bias share", _format_signed_percent, "is how far the predicted total is off (bias)", naive
        )
        return KeyFigures([skill, mae, bias, captured])
    rate = build_tile("event rate", percent, f"of the test {get_case_noun(spec)} had {spec.outcome_phrase}")
    area = build_tile(
        "AUC", "{:.2f}".format, "is how well it ranks the risks (AUC), where 1 is perfect", naive
    )
    if pd.notna(figures["value"].get("assumed net gain")):
        period = f", on the debts of the next {spec.horizon}" if spec.horizon else ""
        gain = build_tile("assumed net gain", money, f"is the net gain from one list{period}")
        return KeyFigures([gain, captured, area, rate])
    return KeyFigures([captured, area, skill, rate])


def build_advice(figures: pd.DataFrame, spec: Any, checks: Checks, actions: pd.DataFrame | None) -> Advice:
    """`actions` is from `assess.action_summary`."""
    if _format_refusal(figures, spec, checks):
        note = "This run is blocked, so scoring passes it over unless it is approved." * is_blocked(checks)
        return Advice(
            "Act on no list from this model. Mend the cause below, and run the study again.", note=note
        )
    if actions is not None and pd.notna(figures["value"]["assumed net gain"]):
        return _build_plan_advice(figures.loc["assumed net gain"], actions)
    if spec.task == "classes":
        name, denominator = _get_captured_names(figures, spec)
        share, unaided = map(percent, figures.loc[name, ["value", "no model"]])
        missing = "actions" if name == "bad debt captured" else "exposure and the actions"
        return Advice(
            f"Work the list from the top. Contacting its {_format_depth(figures)} reaches "
            f"{share} of {denominator}, against {unaided} with no model.",
            note=f"For a plan with its cost and gain, add the {missing} to the study.",
        )
    mae, naive_mae = figures.loc["MAE", ["value", "no model"]]
    if mae < naive_mae:
        return Advice(
            f"Use these predictions in place of {format_baseline(spec)}: "
            f"the average miss falls from {number(naive_mae)} to {number(mae)}."
        )
    return Advice(
        f"Use these predictions only if the {CRITERIA[spec.criterion]} is what matters. "
        f"The average miss is {number(mae)}, "
        f"and {format_baseline(spec)} misses by only {number(naive_mae)}.",
        note="To aim at the average miss, set the study's criterion to mae.",
    )


def _build_plan_advice(gain: pd.Series, actions: pd.DataFrame) -> Advice:
    total, plan = actions.iloc[-1], build_plan_table(actions)
    note = "Recoveries are the study's assumptions, applied to the test cases' real debts."
    if plan is None:
        return Advice("Take no action: at the study's costs, none pays for itself.", note=note)
    sentence = (
        f"Act on {money(plan['cases'].iloc[-1])} of the {total['customers']:,} cases on a list. "
        f"That costs {money(total['cost'])} and recovers about {money(total['assumed recovery'])}."
    )
    if gain["value"] <= 0:
        sentence = "Review the actions before you use them: on the test cases, this plan lost money."
    elif gain["low"] <= 0:
        sentence += " The gain is not sure: it could be a loss."
    return Advice(sentence, plan, note)


def build_plan_table(actions: pd.DataFrame) -> pd.DataFrame | None:
    """Return the actions that anyone gets, and their total, in whole numbers."""
    taken = actions[:-1].query("cost > 0 or `assumed recovery` > 0")
    if taken.empty:
        return None
    plan = pd.concat([taken, actions[-1:].assign(action="in all", customers=taken["customers"].sum())])
    return (plan.set_index("action")[list(_PLAN_HEADINGS)].rename(columns=_PLAN_HEADINGS) + 0.5) // 1


def build_warnings(checks: Checks, notices: list[str] | None = None) -> Text:
    sentences = [f"{'Blocking: ' * check.blocks}{check.message}" for check in list_failures(checks)]
    notices = notices or []
    sentences += notices[:_MAX_WARNING_COUNT]
    if more := len(notices[_MAX_WARNING_COUNT:]):
        sentences.append(f"{more} more about the data are listed below.")
    return Text(sentences, "warning", "Warnings")


def list_drivers(rules: pd.DataFrame | None, importance: pd.DataFrame, spec: Any) -> Text:
    """Return the strongest rules that held on the test cases or, with none, the strongest inputs."""
    held = (
        [] if rules is None else rules["sentence"][rules["held"] == "yes"].head(_MAX_PATTERN_COUNT).tolist()
    )
    if held:
        return Text(held, "rules", "Patterns that matter most")
    top = importance[importance["share"] > 0].head(_MAX_PATTERN_COUNT + 1)
    names = top["input"].replace({"(baseline)": "the last amount"}).map(spec.describe)
    sentences = [
        f"{name}: {percent(share)} of all inputs' effect"
        for name, share in zip(names, top["share"], strict=True)
    ]
    return Text(sentences, "rules", "Inputs that move the prediction most")


def _get_captured_names(figures: pd.DataFrame, spec: Any) -> tuple[str, str]:
    """Return the name of the captured fraction, and a phrase for its denominator."""
    if "bad debt captured" in figures.index:
        return "bad debt captured", "the late money" if spec.invoices else "the bad debt"
    return (
        "captured",
        f"the {get_case_noun(spec)} with {spec.outcome_phrase}"
        if spec.task == "classes"
        else "the total amount",
    )


def _format_depth(figures: pd.DataFrame) -> str:
    return f"top {percent(figures['value']['top share'])}"


def _format_signed_percent(fraction: float) -> str:
    return "+" * (percent(fraction) != "0%" and bool(fraction > 0)) + percent(fraction)
