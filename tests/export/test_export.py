"""An exported query gives the predictions of `semma score`. All data is simulated."""

from copy import deepcopy
from functools import cache

import numpy as np
import pandas as pd
import pytest
import yaml

import semma
from semma.demo import simulate, write_demo
from semma.model.store import load_model, save_model
from semma.study.loading import load_study
from studies import customers, run_here, write_study
from warehouses import assert_same_as_scoring

POOL = {
    "regression": {},
    "tree": {},
    "forest": {"trees": 2, "leaves": 12},
    "boosting": {"trees": 8},
    "small network": {"units": 3, "epochs": 5},
}
ODD_NAME, ODD_LEVELS = 'a "b"; --', ["x'); drop table semma_table; --", "back\\slash v_1 {}", "100% &m"]
MODIFY = f"""
inputs.derive("usage", "bill_mean / plan_price")
inputs.impute("credit_score", 600)
inputs.band("plan_price", [30, 50])
inputs.impute({ODD_NAME!r}, {ODD_LEVELS[1]!r})
changes = inputs."""


def run_of(study, *edits, **changes):
    settings = yaml.safe_load(study.read_text()) | {"folds": 2, "models": POOL} | changes
    study.write_text(yaml.safe_dump({key: value for key, value in settings.items() if value is not None}))
    return run_here(study, *edits)[0]


@pytest.fixture(scope="module")
def debts(tmp_path_factory):
    """Rules, a personal limit, oversampling, an existing score with gaps, dates, edits and awkward names."""
    folder = tmp_path_factory.mktemp("debts")
    study, frames, random = write_demo(folder, 700), simulate(700), np.random.default_rng(0)
    table = frames["customers"]
    in_debt = table["customer"].isin(frames["events"].query("event == 'DEBT'")["customer"])
    table[ODD_NAME] = np.where(
        in_debt & (random.random(700) < 0.5), ODD_LEVELS[0], random.choice(ODD_LEVELS, 700)
    )
    table["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 20_000, 700), "h")
    table["old"] = np.where(random.random(700) < 0.1, np.nan, random.uniform(0.01, 0.3, 700).round(3))
    table.to_csv(folder / "customers.csv", index=False)
    changes = {
        "table": {"path": "customers.csv", "id": "customer", "fixed": "all"},
        "models": POOL | {"points": {}},
        "predictions": ["old"],
        "where": "plan_price > 0 and credit_score != 650",
        "sample": {"rows": 1800, "event_share": 0.2},
        "actions": None,
        "control": None,
    }
    return run_of(study, ("changes = inputs.", MODIFY), **changes)


# A model whose champion is a scorecard is stored without the tables that the others need.
load_original_model = cache(load_model)


def crown(run, champion):
    model = deepcopy(load_original_model(run.model))
    model.ensemble.champion_ = champion
    save_model(model, run.model)
    return model


def assert_same(run, warehouse, **options):
    warehouse.load_sources(run)
    assert_same_as_scoring(run, warehouse, **options)


@pytest.mark.slow
@pytest.mark.parametrize("champion", ["mixer", "mean", "points"])
def test_every_member_through_the_whole_chain(debts, warehouse, champion):
    assert len(crown(debts, champion).rules.adverse) > 1
    assert_same(debts, warehouse, as_of="2025-09-15" if champion == "mean" else None)


@pytest.mark.parametrize("champion", ["NMF", "ridge stacking"])
@pytest.mark.slow
@pytest.mark.parametrize("warehouse", ["duckdb"], indirect=True)
def test_other_combiners(debts, warehouse, champion):
    crown(debts, champion)
    assert_same(debts, warehouse)


@pytest.fixture(scope="module")
def invoices(tmp_path_factory):
    study = write_demo(tmp_path_factory.mktemp("invoices"), 240).with_name("invoices.yml")
    return run_of(study, champion="boosting", refit=False, models={"boosting": POOL["boosting"]})


@pytest.mark.slow
def test_open_invoices(invoices, warehouse):
    assert_same(invoices, warehouse)


@pytest.mark.slow
def test_next_months_amount_from_a_history_alone(tmp_path, warehouse):
    frames = simulate(300)
    frames["bills"].to_csv(tmp_path / "bills.csv", index=False)
    (tmp_path / "study.yml").write_text(
        "{name: bill, history: {path: bills.csv, id: customer, time: month}, target: {next: bill}}"
    )
    assert_same(run_of(tmp_path / "study.yml", criterion="mae", observe={"every": "3m"}), warehouse)


@pytest.mark.slow
def test_a_category_that_boosting_sees_as_target_statistics(tmp_path, warehouse):
    frame = customers(600)
    town = np.arange(600) % 15
    frame = frame.assign(
        region=[f"town {each}" for each in town],
        spend=frame["spend"] + 30 * frame["load"] * (town % 2) + 20 * (town % 2),
    )
    frame.loc[:3, "region"] = [None, None, "rare", "rare"]
    run = run_of(write_study(tmp_path, frame, "target: spend\nignore: [late]\n"), champion="boosting")
    boosting = load_model(run.model).ensemble.pool_.models["boosting"][0]
    assert any(getattr(piece, "means", None) for piece in boosting.pieces.values())
    assert_same(run, warehouse)


@pytest.mark.slow
def test_what_cannot_be_written_is_refused(debts):
    for dialect in ("snowflake", "bigquery", "trino", "sqlite"):
        with pytest.raises(semma.InputError, match=f"dates cannot be written for {dialect}.*postgres"):
            semma.export_run(debts, dialect)
    for dialect in ("redshift", "tsql", "oracle"):
        with pytest.raises(
            semma.InputError, match=f'cannot be written for the dialect "{dialect}".*--to-table'
        ):
            semma.export_run(debts, dialect)
    with pytest.raises(semma.InputError, match='mean "postgres"'):
        semma.export_run(debts, "postgre")
    with pytest.raises(semma.InputError, match="would replace"):
        semma.export_run(debts, "duckdb", load_study(debts.study).table.path)


@pytest.mark.slow
def test_an_own_estimator_is_refused_with_what_the_others_cost(tmp_path):
    pytest.importorskip("skl2onnx")
    edit = (
        "P = training.fit_pool",
        "from sklearn.linear_model import Ridge\nmembers['mine'] = Ridge()\nP = training.fit_pool",
    )
    study = write_study(tmp_path, customers(200), "target: spend\nignore: [late]\n")
    run = run_here(study, edit, ("choose(settings.champion)", "choose('mine')"))[0]
    with pytest.raises(
        semma.InputError, match=r"regression \(skill 9\d\.\d%\), tree .*champion's skill is 9"
    ):
        semma.export_run(run, "duckdb")
