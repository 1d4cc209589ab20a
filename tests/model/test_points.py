"""A study whose champion is the points scorecard, and which is compared with an existing score."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from semma import EnsembleClassifier, EnsembleRegressor, InputError, score
from semma.data.dataset_store import load_dataset
from semma.model.store import load_model
from studies import customers, run_here

STUDY = """
name: card
table: {path: table.csv, id: customer}
events: {path: events.csv, id: customer, time: step, event: event}
target: late
sample: {rows: 1500, event_share: 0.5}
models: {tree: {}, points: {base_points: 500, base_odds: 10}}
champion: points
incumbent: Bureau
segments: [region]
refit: true
folds: 2
"""
EDIT = ('# inputs.band("credit_score", [550, 650, 750])', 'inputs.band("load", [-0.5, 0.25, 1])')


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Simulated: the risk rises with `load`, and where a reminder follows the payment."""
    directory, table, random = tmp_path_factory.mktemp("card"), customers(3000), np.random.default_rng(1)
    unpaid = random.random(3000) < 0.3
    table["late"] = (random.random(3000) < expit(-2.5 + table["load"] + 2 * unpaid)).astype(int)
    table["bureau"] = (600 - 30 * table["load"] + random.normal(0, 20, 3000)).round()
    steps = np.where(unpaid[:, None], ["PAYMENT", "REMINDER"], ["REMINDER", "PAYMENT"])
    events = pd.DataFrame(
        {"customer": table["customer"].repeat(2), "step": [1, 2] * 3000, "event": steps.ravel()}
    )
    table.drop(columns="spend").to_csv(directory / "table.csv", index=False)
    events.to_csv(directory / "events.csv", index=False)
    (directory / "study.yml").write_text(STUDY, encoding="utf-8")
    counts = '# inputs.drop("region")', 'inputs.drop(*(n for n in inputs.names if "since" in n))'
    run, html = run_here(directory / "study.yml", EDIT, counts)
    table.drop(columns=["bureau", "late"]).to_csv(directory / "next.csv", index=False)
    scores = score(run.path, table=directory / "next.csv").set_index("customer").loc[table["customer"]]
    return run, html, table.assign(unpaid=unpaid).set_index("customer"), scores


def test_the_list_is_the_packs_card_added_up_by_hand(finished):
    run, _, table, scores = finished
    card = pd.read_csv(run.tables / "the_card_that_scores.csv", keep_default_na=False)
    load, rule = card.query("input == 'load'"), card[card["input"].str.startswith("rule: ")]
    assert load["band"].tolist()[1:4] == ["'-0.5 to under 0.25", "0.25 to under 1", "1 or more"]
    assert rule["band"].tolist() == ["no", "yes"] and len(load) + len(rule) == len(card)
    by_hand = load["points"].to_numpy()[np.digitize(table["load"], [-0.5, 0.25, 1])]
    by_hand += rule["points"].to_numpy()[table["unpaid"].astype(int)]
    assert scores["points"].tolist() == by_hand.tolist()
    assert set(scores["reason_codes"].str.split("; ").explode()) == {"", "load", rule["input"].iloc[0]}


def test_points_stand_for_the_true_odds_after_oversampling(finished):
    *_, table, scores = finished
    risk = 1 / (1 + 10 * 2 ** ((scores["points"].to_numpy() - 500) / 20))
    assert scores["prediction"].to_numpy() == pytest.approx(risk, abs=1e-6)
    assert risk.mean() == pytest.approx(table["late"].mean(), abs=0.02)


def test_the_incumbent_is_judged_on_the_test_cases_and_is_no_input(finished):
    run, html, table, _ = finished
    assert "bureau" not in load_model(run.model).recipe.inputs
    swaps = pd.read_csv(run.private / "swaps.csv")
    tested = table.loc[load_dataset(run.private / "cases").test.ids]
    gini = pd.read_csv(run.tables / "the_model_and_the_incumbent.csv", index_col="score")["Gini"]
    assert gini["incumbent"] == pytest.approx(2 * roc_auc_score(tested["late"], -tested["bureau"]) - 1)
    assert "ranks cases better than the incumbent" in html and "A higher Bureau means less risk" in html
    counts = pd.read_csv(run.tables / "swap_sets.csv", index_col="group")["cases"]
    assert swaps["group"].value_counts().to_dict() == counts[["swap in", "swap out"]].to_dict()


def test_no_rule_reaches_the_rows_that_its_fold_holds_out():
    table = customers(600)
    X, y, halves = table[["noise"]], table["late"], np.split(np.arange(600), 2)
    # A rule that is perfect on a fold's own rows, as one mined on them may be, is worthless on the others.
    rules = [pd.DataFrame({"rule": (y == 1) & y.index.isin(half)}) for half in (*halves, range(600))]
    model = EnsembleClassifier(["points"], cv=[halves, halves[::-1]], champion="points").fit(
        X, y, rules=rules
    )
    assert roc_auc_score(y, model.oof_["points"]) < 0.56
    assert (model.predict(X.join(rules[-1])) == y).all()
    assert len(model.pool_.models["points"]) == 1


def test_an_amount_has_no_scorecard():
    table = customers(100)
    with pytest.raises(InputError, match="two classes"):
        EnsembleRegressor(["points"]).fit(table[["load"]], table["spend"])
