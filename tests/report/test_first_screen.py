"""Each figure of a first screen against the tables, summary.json, and a count made from the list itself."""

import json
import re
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import semma
from semma.demo import write_demo
from semma.runs.run import _build_summary
from semma.study.loading import load_study
from studies import QUICK, customers, run_here, table, write_study

SPLIT = "split: {column: part}\n"
CALL = {"name": "call", "cost": 20, "recovery": 0.3}


def finish_run(directory, frame, settings):
    """The run, its HTML, summary.json's headline, and the list of its test cases beside their data."""
    frame = frame.assign(part=np.resize(["train", "test"], len(frame)))
    study = write_study(directory, frame, settings + SPLIT)
    run, shown = run_here(study)
    headline = _build_summary(run, load_study(study), datetime.now(UTC), {})["headline"]
    listed = semma.score(run).merge(frame, on="customer")
    return run, shown, headline, listed[listed["part"] == "test"], listed[listed["part"] == "train"]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    frame = customers(1000).drop(columns="spend")
    frame["owed"] = np.random.default_rng(1).lognormal(5, 1.5, len(frame)).round(2)
    settings = f"target: late\nexposure: owed\nactions: [{json.dumps(CALL)}]\n"
    return finish_run(tmp_path_factory.mktemp("classes"), frame, settings)


@pytest.fixture(scope="module")
def amounts(tmp_path_factory):
    return finish_run(tmp_path_factory.mktemp("amounts"), customers(1000), "target: spend\nignore: [late]\n")


def find_block(shown, kind):
    (match,) = (part for part in shown.split('<div class="block ') if re.match(f'(text )?{kind}"', part))
    return match.split(">", 1)[1].split("<figure")[0]


def extract_numbers(html):
    return re.findall(r"[-+]?\d[\d,]*(?:\.\d+)?%?", re.sub("<[^>]+>", " ", html))


def assert_written(texts, values):
    """Each text is its value, rounded."""
    for text, value in zip(texts, values, strict=True):
        digits = text.rstrip("%").replace(",", "")
        half_unit = 0.5001 * 10 ** -len(digits.partition(".")[2])
        assert float(digits) == pytest.approx(value * (100 if "%" in text else 1), abs=half_unit), text


def assert_agree(run, shown, headline, counted, tabled):
    """`counted` and `tabled` have each figure's value, from the list and from its own table."""
    figures = table(run, "key_figures").set_index("figure")
    for name, value in counted.items():
        assert [figures["value"][name], tabled[name], headline[name]] == pytest.approx([value] * 3), name
    tiles = re.findall("<strong>(.*?)</strong>.*<small>(.*?)</small>", find_block(shown, "key-figures"))
    assert len(tiles) == 4
    for name, tile in zip(counted, tiles, strict=False):
        texts = extract_numbers(" ".join(tile))
        assert len(texts) >= 3
        assert_written(texts, figures.loc[name].iloc[: len(texts)])
        assert figures["low"][name] < figures["value"][name] < figures["high"][name]


def test_the_figures_for_two_classes_agree_everywhere(classes):
    run, shown, headline, test, train = classes
    debt, called = test["late"] * test["owed"], test["action"] == "call"
    top = (test["prediction"] * test["owed"]).nlargest(len(test) // 10).index
    # The test cases are half of one list.
    calls, recovery = 2 * called.sum(), 2 * CALL["recovery"] * debt[called].sum()
    cost = CALL["cost"] * calls
    naive = np.full(len(test), train["late"].mean())
    counted = {
        "assumed net gain": recovery - cost,
        "bad debt captured": debt[top].sum() / debt.sum(),
        "AUC": roc_auc_score(test["late"], test["prediction"]),
        "event rate": test["late"].mean(),
        "skill": 1
        - log_loss(test["late"], test["prediction"].clip(0.001, 0.999)) / log_loss(test["late"], naive),
    }
    tabled = {
        **table(run, "fit_statistics").iloc[1],
        **table(run, "actions_on_the_test_cases").iloc[-1],
        "bad debt captured": table(run, "score_rankings")["bad debt captured"][1],
        "skill": table(run, "skill_comparison")["skill"].iloc[-1],
    }
    assert_agree(run, shown, headline, counted, tabled)
    assert_written(extract_numbers(find_block(shown, "is-verdict")), [0.1, counted["bad debt captured"]])
    plan = [calls, cost, recovery, recovery - cost]
    assert_written(
        extract_numbers(find_block(shown, "advice")), [calls, 2 * len(test), cost, recovery, *plan, *plan]
    )


def test_the_figures_for_an_amount_agree_everywhere(amounts):
    run, shown, headline, test, train = amounts
    residuals, naive_residuals = test["prediction"] - test["spend"], train["spend"].mean() - test["spend"]
    counted = {
        "skill": 1 - (residuals**2).sum() / (naive_residuals**2).sum(),
        "MAE": residuals.abs().mean(),
        "bias share": residuals.sum() / test["spend"].sum(),
        "captured": test.nlargest(len(test) // 10, "prediction")["spend"].sum() / test["spend"].sum(),
    }
    tabled = {
        **table(run, "fit_statistics").iloc[1],
        "captured": table(run, "score_rankings")["captured"][1],
        "skill": table(run, "skill_comparison")["skill"].iloc[-1],
    }
    assert_agree(run, shown, headline, counted, tabled)
    assert_written(extract_numbers(find_block(shown, "is-verdict")), [counted["skill"]])
    assert_written(
        extract_numbers(find_block(shown, "advice")), [naive_residuals.abs().mean(), counted["MAE"]]
    )


def test_an_amount_study_explains_only_what_it_shows(amounts):
    shown = amounts[1]
    text = re.sub('(src|href)="[^"]*"', "", shown)
    assert [term for term in ("AUC", "KS", "Gini", "odds ratio", "information value") if term in text] == []
    assert "<dfn>MAE</dfn>" in text


def test_no_table_is_written_twice(classes, amounts):
    for run, *_ in (classes, amounts):
        files = {path.stem: path.read_bytes() for path in run.tables.iterdir()}
        copies = Counter(files.values())
        assert [name for name, content in files.items() if copies[content] > 1] == []


def test_a_filter_is_measured_against_the_output_that_it_uses(classes):
    errors = table(classes[0], "error_comparison").set_index("model")["error"]
    gains = table(classes[0], "gain_of_each_filter")
    saved = 1 - errors[gains["filter"]].to_numpy() / errors[gains["output"]].to_numpy()
    assert len(gains) > 1
    assert gains["share saved"].to_numpy() == pytest.approx(saved)


@pytest.mark.slow
def test_an_invoice_study_expects_the_cash_of_its_list(tmp_path):
    study = write_demo(tmp_path, customers=240).with_name("invoices.yml")
    study.write_text(study.read_text(encoding="utf-8") + QUICK, encoding="utf-8")
    run, shown = run_here(study)
    weeks, listed = table(run, "expected_cash"), semma.score(run)
    first_week = listed["due"] <= pd.Timestamp(weeks["ending"][0])
    assert weeks["due"][0] == pytest.approx(listed["open_amount"][first_week].sum())
    assert weeks["expected"].sum() == pytest.approx(listed["open_amount"].sum())
    due, expected = weeks[["due", "expected"]][:4].cumsum(skipna=False).dropna().iloc[-1]
    assert f"{due:,.0f} is due and {expected:,.0f} is expected" in shown
    is_late = listed["due"] + pd.Timedelta(days=3) <= listed["as_of"]
    assert is_late.any() and is_late.equals(listed["reasons"] == "already late")
    assert "The data has changed" not in shown  # Counts grow at first, as the ledger fills the look-back.
