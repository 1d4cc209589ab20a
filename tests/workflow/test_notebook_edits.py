"""An edit to Modify or Model reaches `semma score`, or stops the run."""

import numpy as np
import pandas as pd
import pytest

import semma
from semma.model.store import load_model
from studies import customers, run_here, table, write_study

CHANGES, MEMBERS, FILTERS = "changes = inputs.", "P = training.fit_pool", "fitted_filters ="


def insert_before(anchor, *lines):
    return anchor, "\n".join([*lines, anchor])


def score_frame(run, directory, frame):
    frame.to_csv(directory / "next.csv", index=False)
    return semma.score(run, table=directory / "next.csv")["prediction"]


def test_each_change_in_modify_is_what_scoring_uses(tmp_path):
    frame = customers(500)
    random = np.random.default_rng(1)
    frame = frame.assign(
        limit=random.uniform(1, 9, 500).round(2),
        age=random.integers(18, 80, 500),
        income=random.choice([np.nan, 0, 1, 2, 3, 4], 500),
        used=random.uniform(1, 9, 500).round(2),
    )
    frame["spend"] += frame["age"] + 9 * frame["income"].fillna(0) + 20 * frame["used"] / frame["limit"]
    frame["spend"] += 30 * (frame["region"] == "NA")
    edit = insert_before(
        CHANGES,
        'inputs.derive("usage", "used / limit")',
        'inputs.drop("used", "limit", "noise")',
        'inputs.impute("income", 0)',
        'inputs.transform("load", "min(load, 1)")',
        'inputs.band("age", [30, 60])',
        'inputs.band("region", [["north", "south"]])',
    )
    run, _ = run_here(write_study(tmp_path, frame, "target: spend\nignore: [late]\n"), edit)
    assert len(table(run, "changes_to_the_inputs")) == 8

    # None of this is visible through the changed inputs, and each of the others is.
    unseen = frame.assign(
        noise=0,
        used=frame["used"] * 2,
        limit=frame["limit"] * 2,
        income=frame["income"].fillna(0),
        load=frame["load"].mask(frame["load"] > 1, 1.5),
        age=np.select([frame["age"] < 30, frame["age"] < 60], [29, 30], 99),
        region=frame["region"].replace({"north": "south"}),
    )
    seen = [{"used": frame["used"] * 2}, {"income": 4}, {"load": 1}, {"age": 60}, {"region": "NA"}]
    copies = pd.concat([frame, unseen, *(frame.assign(**change) for change in seen)], ignore_index=True)
    first, same, *others = (
        score_frame(run, tmp_path, copies.assign(customer=copies.index)).to_numpy().reshape(7, -1)
    )
    assert np.array_equal(first, same)
    assert all(np.mean(other - first) > 5 for other in others)


def test_an_own_estimator_and_filters_of_ones_own_are_what_scoring_uses(tmp_path):
    pytest.importorskip("skl2onnx")
    frame = customers(500).assign(spend=lambda rows: rows["spend"] + 40 * np.sin(4 * rows["noise"]))
    edits = [
        insert_before(
            MEMBERS,
            "from sklearn.ensemble import ExtraTreesRegressor",
            'members["mine"] = ExtraTreesRegressor(10)',
        ),
        insert_before(
            FILTERS,
            "from sklearn.decomposition import FactorAnalysis",
            'filters["chain"] = ComponentFilter([FactorAnalysis(1), "pca"])',
        ),
        ("choose(settings.champion)", 'choose("chain")'),
    ]
    run, html = run_here(write_study(tmp_path, frame, "target: spend\nignore: [late]\n"), *edits)
    assert "The champion is mine filtered by chain." in html
    ensemble = load_model(run.model).ensemble
    expected = ensemble.filters_["chain"].predict(ensemble.predict_all(frame))
    assert semma.score(run)["prediction"].to_numpy() == pytest.approx(expected)
    assert np.corrcoef(expected, 40 * np.sin(4 * frame["noise"]))[0, 1] > 0.5


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (insert_before(CHANGES, "inputs.frame = inputs.frame.drop(columns='load')"), "use inputs.drop"),
        (insert_before(CHANGES, "inputs.frame['load'] *= 2", "inputs.drop('noise')"), "use inputs.drop"),
        (insert_before(CHANGES, "stage.cases.frame['twice'] = 2"), "use inputs.drop"),
        (insert_before(CHANGES, "inputs.derive('leak', 'spend * 2')"), '"spend", which is not'),
        (insert_before(CHANGES, "inputs.drop('laod')"), 'mean "load"'),
        (insert_before(CHANGES, "inputs.band('load', [2, 1])"), "rising numbers"),
        (insert_before(MEMBERS, "training.train.frame['load'] *= 2"), "use inputs.drop"),
        (insert_before(MEMBERS, "training.train.frame['load'].array[0] = 9"), "use inputs.drop"),
        (insert_before(FILTERS, "P = P.drop(columns='tree')"), "change `members`"),
        (
            insert_before(MEMBERS, "settings = settings.model_copy(update={'champion': 'tree'})"),
            "`champion` to mean",
        ),
    ],
)
def test_an_edit_that_scoring_cannot_repeat_stops_the_run(tmp_path, edit, message):
    with pytest.raises(semma.InputError, match=message):
        run_here(
            write_study(tmp_path, customers(120), "target: late\nignore: [spend]\nchampion: mean\n"), edit
        )


def test_monotone_reaches_through_derived_inputs_or_is_refused(tmp_path):
    frame = customers(400).assign(spend=lambda rows: rows["spend"] + 60 * np.sin(3 * rows["load"]))
    settings = "target: spend\nignore: [late]\nmonotone: {LOAD: up}\nderive: {rest: 1 - load}\n"
    run, _ = run_here(
        write_study(tmp_path, frame, settings), insert_before(CHANGES, 'inputs.derive("cube", "load ** 3")')
    )
    grid = frame.assign(load=np.linspace(-3, 3, 400), noise=0, region="north")
    grid.to_csv(tmp_path / "grid.csv", index=False)
    uniform = ["empty:table.noise", "empty:table.region"]
    steps = semma.score(run, table=tmp_path / "grid.csv", accept=uniform)["prediction"].diff().dropna()
    assert steps.min() >= 0 and steps.sum() > 50
    with pytest.raises(semma.InputError, match='cannot hold for "load" while "rest"'):
        run_here(write_study(tmp_path, frame, settings.replace("1 - load", "load * load")))
