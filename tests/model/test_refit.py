"""One simulated history, in which the cause of arrears changes six months before the data ends."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import semma
from semma.model.store import load_model
from studies import run_here, table

CUSTOMERS, MONTHS, CHANGE = 500, 18, 12
STUDY = """
name: change
table: {path: table.csv, id: customer, fixed: [town]}
history: {path: history.csv, id: customer, time: month}
target: {when: late > 0, within: 1m}
look_back: 3m
models: [regression, boosting]
folds: 2
monotone: {usage: up}
reasons: {usage_last: Heavy use}
"""


def simulate(directory, seed=0):
    """Also gives the outcome of the month after the last."""
    random = np.random.default_rng(seed)
    usage, calls = random.normal(size=(2, MONTHS + 1, CUSTOMERS)).round(3) + 5
    cause = np.where(np.arange(MONTHS + 1)[:, None] < CHANGE, calls, usage) - 5
    late = np.roll(random.logistic(size=cause.shape) < 1.5 * cause - 2, 1, axis=0).astype(int)
    months = pd.date_range("2023-01-31", periods=MONTHS + 1, freq="ME")
    ids = [f"K{number:04}" for number in range(CUSTOMERS)]
    history = pd.DataFrame(
        {"customer": ids * (MONTHS + 1), "month": months.repeat(CUSTOMERS)}
        | {"usage": usage.ravel(), "calls": calls.ravel(), "late": late.ravel()}
    )
    history[:-CUSTOMERS].to_csv(directory / "history.csv", index=False)
    towns = np.where(np.arange(CUSTOMERS) < 9, "Smallville", random.choice(["Leeds", "York"], CUSTOMERS))
    pd.DataFrame({"customer": ids, "town": towns}).to_csv(directory / "table.csv", index=False)
    return pd.Series(late[-1], ids)


@pytest.fixture(scope="module")
def fitted_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("change")
    outcome = simulate(directory)
    (directory / "study.yml").write_text(STUDY)
    run, html = run_here(directory / "study.yml")
    return directory, run, html, outcome


def test_the_list_comes_from_a_model_that_saw_the_newest_months(fitted_run):
    directory, run, html, outcome = fitted_run
    (directory / "study.yml").write_text(STUDY + "refit: false")
    unrefitted, _ = run_here(directory / "study.yml")
    new, old = (
        roc_auc_score(outcome[scores["customer"]], scores["prediction"])
        for scores in (semma.score(run), semma.score(unrefitted))
    )
    assert new > 0.75 and old < 0.6
    assert table(run, "fit_statistics").equals(table(unrefitted, "fit_statistics"))
    tested, scoring = load_model(run.model, tested=True), load_model(run.model)
    assert tested.learned_until < scoring.learned_until == "2024-05-31"
    assert f"observed up to {tested.learned_until}. Scoring uses the same method" in html
    assert load_model(unrefitted.model).learned_until == tested.learned_until


def test_monotone_holds_through_all_the_summaries_of_a_history(fitted_run):
    directory, run, *_ = fitted_run
    history = pd.read_csv(directory / "history.csv")
    latest = history["month"] == history["month"].max()
    history.loc[latest, "usage"] += np.random.default_rng(0).exponential(0.3, CUSTOMERS)
    history.to_csv(directory / "more.csv", index=False)
    increases = (
        semma.score(run, history=directory / "more.csv")["prediction"] - semma.score(run)["prediction"]
    )
    assert increases.min() >= 0 < increases.mean()
    directions = table(run, "monotone_inputs").set_index("input")["direction"]
    assert directions[["usage_trend", "usage_spread"]].tolist() == ["up", "left out"]


def test_reasons_name_the_cause_in_the_studys_words_and_spare_low_risks(fitted_run):
    scores = semma.score(fitted_run[1]).sort_values("prediction")
    assert (scores["reasons"].head(len(scores) // 2) == "").all()
    top = scores.tail(30)
    assert top["reason_codes"].str.match("usage_").all()
    assert top["reasons"].str.contains("Heavy use").equals(top["reason_codes"].str.contains("usage_last"))


def test_no_stored_model_holds_a_value_of_few_customers(fitted_run):
    stored = "".join(path.read_text("utf-8") for path in fitted_run[1].model.glob("*.json"))
    assert "Leeds" in stored
    assert "Smallville" not in stored and "K000" not in stored
