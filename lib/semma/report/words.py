"""Findings in a manager's words."""

from typing import Any

import pandas as pd

from semma.formats import format_timestamp, percent
from semma.report.blocks import Text

CRITERIA = {
    "mse": "squared error",
    "mae": "absolute error",
    "mape": "relative error",
    "log_loss": "log loss",
    "brier": "Brier error",
}
_MIN_USEFUL_GAIN = 0.03


def get_case_noun(spec: Any) -> str:
    return "invoices" if spec.invoices else "cases"


def build_about_text(description: str | None, cases: Any) -> Text:
    """State what data and period a report is about."""
    sources = [{"events": "event log"}.get(name, name) for name in cases.recipe.types]
    when = ""
    if cases.period:
        first, last = map(format_timestamp, cases.period)
        when = f", observed on {first}" if first == last else f", observed from {first} to {last}"
    tested = (cases.role == "test").sum()
    facts = f"From the {_join_words(sources)}{when}. "
    facts += f"All figures are from {tested:,} {get_case_noun(cases.recipe)} held back as a test."
    return build_description_text(description, facts)


def format_baseline(spec: Any) -> str:
    if spec.task == "classes":
        return "giving everyone the same risk"
    return "repeating the last amount" if spec.baseline_column else "one amount for everyone"


def format_champion(ensemble: Any) -> str:
    """State what the champion is made of."""
    name, weights = ensemble.champion_, ensemble.champion_weights_

    def format_candidate(candidate: str) -> str:
        fitted = ensemble.filters_.get(candidate)
        return f"{fitted.best_model_} filtered by {candidate}" if fitted else candidate

    if name in ensemble.members_:
        return f"The champion is one model alone: {name}."
    if name in ensemble.filters_:
        return f"The champion is {format_candidate(name)}."
    if len(weights) == 1 and weights.iloc[0] == 1:
        composition = f"is {format_candidate(weights.index[0])} alone"
    else:
        composition = "weighs " + _join_words(
            [f"{format_candidate(each)} at {percent(weight)}" for each, weight in weights.items()]
        )
    network = (
        "A small network corrects that." if ensemble.champion_is_corrected_ else "No network corrects that."
    )
    return f"The champion, {name}, {composition if len(weights) else 'is a constant'}. {network}"


def format_combining(differences: pd.DataFrame, best_single: str) -> str:
    """State whether combining helped, from the champion's `paired_differences`."""
    if best_single not in differences["against"].to_numpy():
        return "That is the best single model in training."
    row = differences.set_index("against").loc[best_single]
    size = format_saving(row["share saved"])
    finding = f"It errs {size} than {best_single}, the best single model in training."
    meaning = {
        "better": "That gain is beyond noise, so combining helped.",
        "worse": "That is beyond noise: combining did harm here.",
    }.get(row["verdict"], "That is within noise: combining did not measurably help here.")
    return f"{finding} {meaning}"


def format_filtering(gains: pd.DataFrame, differences: pd.DataFrame, best_single: str) -> list[str]:
    """State what filtering did. `differences` pairs the model `best_single` with each filter."""
    meanings = {"better": "helped", "within noise": "made no measurable difference", "worse": "did harm"}
    names = gains.groupby("verdict")["filter"].agg(list)
    findings = [f"{_join_words(names[key])} {meaning}" for key, meaning in meanings.items() if key in names]
    ahead = differences["against"][differences["verdict"] == "worse"].tolist() or ["no filter"]
    return [
        f"Beside the same output unfiltered, {'; '.join(findings)}.",
        f"Beside {best_single}, the best single model, {_join_words(ahead)} erred clearly less.",
    ] * bool(findings)


def format_unpredicted_note(train_count: int, fit: pd.DataFrame) -> str:
    """State why the fit statistics count fewer training cases than Sample does."""
    if not (missing := train_count - fit["rows"].iloc[0]):
        return "Training figures are out of fold."
    return (
        f"Training figures are out of fold, so they lack {missing:,} of the {train_count:,} training cases: "
        "the earliest, which no fold predicts, since there is nothing before them to learn from."
    )


def build_limits_text(backtest: pd.DataFrame) -> Text | None:
    """State whether the personal limit, in the last row, beat the simple ones."""
    losses = backtest.set_index("limit")["pinball loss"].dropna()
    if len(losses) < 2 or not losses.iloc[:-1].min():
        return None
    rival = losses.iloc[:-1].idxmin()
    saved = 1 - losses.iloc[-1] / losses[rival]
    remark = "" if saved > _MIN_USEFUL_GAIN else " Here the simple rule does about as well, or better."
    return Text(f"The personal limit has {format_saving(saved)} pinball loss than {rival}.{remark}")


def build_warning_time_text(warning: pd.DataFrame, unit: str, top_fraction: float) -> Text | None:
    """Summarize the `warning` table of `early_detection`."""
    row = warning.iloc[0]
    if pd.isna(row["median warning"]):
        return None
    top = "tenth" if top_fraction == 0.1 else percent(top_fraction)
    return Text(
        f"The rules put {percent(row['warned share'])} of the cases with the outcome in the top {top}. "
        f"Half of those were there at least {row['median gained']:,.0f} {unit} before the observation, "
        "which is the warning time gained by scoring continually. "
        f"The median warning in all is {row['median warning']:,.0f} {unit}."
    )


def format_list_note(assigned: pd.DataFrame) -> str:
    """State what the test's table of actions stands for."""
    sentence = "The test cases are scaled to one list of the whole portfolio."
    if (dates := assigned["date"].nunique()) < 2:
        return sentence
    return f"{sentence} The figures are means of {dates} lists in a row, and each debt counts once."


def format_overlap_note(y: Any, debts: Any) -> str:
    """Return "" unless some cases share an event. `debts` is from `encode_debts`."""
    cases, events = int(sum(y)), len(set(debts[y == 1]))
    if cases == events:
        return ""
    return (
        f" Horizons overlap, so the {cases:,} test cases with the event saw only {events:,} distinct events."
    )


def format_saving(saved: float) -> str:
    return f"{percent(abs(saved))} {'less' if saved >= 0 else 'more'}"


def build_description_text(description: str | None, facts: str) -> Text:
    return Text(f"{description.rstrip('.')}. {facts}" if description else facts, "about")


def _join_words(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
