"""The standard notebooks on small simulated studies."""

import numpy as np
import pandas as pd
import pytest

import semma
from semma.data.dataset_store import load_dataset
from semma.demo import write_demo
from studies import QUICK, customers, run_here, table, write_study

LATE = "target: late\nignore: [spend]\n"


def get_reported_error(run, model="mixer"):
    return table(run, "error_comparison").set_index("model")["error"][model]


def test_scoring_gives_the_error_in_the_report_and_limits_give_alerts(tmp_path):
    frame = customers()
    run, shown = run_here(
        write_study(tmp_path, frame, "target: spend\nlimits: {alert_rate: 0.1}\n"), drawn=True
    )
    listed = semma.score(run)
    tested = load_dataset(run.private / "cases").role == "test"
    assert list(listed["customer"]) == list(frame["customer"])
    assert ((listed["prediction"] - frame["spend"])[tested] ** 2).mean() == pytest.approx(
        get_reported_error(run)
    )
    assert list(listed["alert"]) == list(frame["spend"] > listed["limit"])
    assert "less squared error than one amount for everyone" in shown

    frame.drop(columns="spend").tail(1).to_csv(tmp_path / "one.csv", index=False)
    one = semma.score(run, table=tmp_path / "one.csv")
    assert list(one.columns) == list(listed.columns)
    assert one[["amount", "overshoot", "alert"]].isna().all(axis=None)
    columns = ["customer", "prediction", "limit", "reasons", "reason_codes", "run"]
    assert one.iloc[0][columns].to_dict() == listed.iloc[-1][columns].to_dict()


def test_shuffled_labels_show_no_skill(tmp_path):
    write_demo(tmp_path, customers=900)
    frame = pd.read_csv(tmp_path / "customers.csv", usecols=["customer", "plan", "credit_score"])
    events = pd.read_csv(tmp_path / "events.csv")
    in_debt = frame["customer"].isin(events["customer"][events["event"] == "DEBT"])
    frame["debt"] = np.random.default_rng(0).permutation(in_debt.astype(int))
    log = "events: {path: events.csv, id: customer, time: date, event: event}\n"
    run, shown = run_here(write_study(tmp_path, frame, f"target: debt\n{log}"))
    assert "The model shows no skill" in shown
    assert "The model works" not in shown
    assert len(table(run, "rule_table")) <= 1


@pytest.mark.slow
def test_an_event_log_alone_with_the_papers_method_and_experiment(tmp_path):
    write_demo(tmp_path, customers=4000)
    (tmp_path / "study.yml").write_text(
        f"name: log\n{QUICK}events: {{path: events.csv, id: customer, time: date, event: event}}\n"
        "target: {event: DEBT, within: 90d}\nobserve: {dates: [2025-07-31]}\n"
        "rules: {method: paper, experiment: true}\n"
    )
    run, shown = run_here(tmp_path / "study.yml", drawn=True)
    assert table(run, "rules_left_after_each_step")["rules"].iloc[-1] > 0
    assert set(table(run, "paper_experiment_recall")["negative rules"]) == {0, 1}
    assert "with negative rules" in shown


def test_the_test_rows_targets_change_nothing_in_the_model(tmp_path):
    frame = customers(300).assign(part=["train", "train", "test"] * 100)
    flipped = frame.assign(late=frame["late"].where(frame["part"] == "train", 1 - frame["late"]))
    scores = [
        semma.score(run_here(write_study(tmp_path / name, each, f"{LATE}split: {{column: part}}\n"))[0])
        for name, each in (("as is", frame), ("flipped", flipped))
    ]
    assert scores[0]["prediction"].equals(scores[1]["prediction"])


def test_a_category_of_few_customers_is_named_nowhere_however_often_they_recur(tmp_path):
    frame = customers(900).assign(customer=lambda rows: "K" + (rows.index % 150).astype(str))
    frame.loc[frame.index % 150 < 8, ["region", "spend"]] = "Smallville", 400
    run, shown = run_here(write_study(tmp_path, frame, "target: spend\nsegments: [region]\n"), drawn=True)
    assert table(run, "the_regression_s_coefficients")["term"].str.startswith("region = ").any()
    assert "Smallville" not in shown + "".join(path.read_text("utf-8") for path in run.tables.iterdir())


def test_a_leak_takes_over_the_verdict(tmp_path):
    frame = customers().assign(fee=lambda frame: frame["late"] * 25)
    run, shown = run_here(write_study(tmp_path, frame, LATE))
    assert "Do not trust these figures" in shown
    failed = [check for check in run.record("assess")["checks"] if not check["passed"]]
    assert [(check["code"], check["blocking"]) for check in failed] == [("no_leaks", True)]


@pytest.mark.slow
def test_oversampled_risks_are_on_the_true_scale(tmp_path):
    frame = customers(8000)
    frame["late"] *= np.arange(len(frame)) % 4 == 0
    frame["old score"] = 0.25 / (1 + np.exp(1.5 - 2 * frame["load"]))
    settings = f"{LATE}sample: {{rows: 1200, event_share: 0.4}}\npredictions: [old score]\n"
    run, _ = run_here(write_study(tmp_path, frame, settings))
    assert semma.score(run)["prediction"].mean() == pytest.approx(frame["late"].mean(), rel=0.2)
    test = load_dataset(run.private / "cases").test
    given = test.frame["old score"].clip(0.001)
    log_loss = -np.log(np.where(test.y == 1, given, 1 - given)).mean()
    assert get_reported_error(run, "old score") == pytest.approx(log_loss, rel=0.01)


def test_existing_scores_alone_and_no_id(tmp_path):
    frame = customers()
    scores = pd.DataFrame(
        {"a": frame["spend"] + 40 * frame["noise"], "b": frame["spend"] - 40 * frame["noise"]}
    )
    frame = scores.add(np.random.default_rng(1).normal(0, 9, scores.shape)).assign(spend=frame["spend"])
    run, shown = run_here(write_study(tmp_path, frame, "target: spend\npredictions: [a, b]\n"))
    assert "combining helped" in shown
    assert list(semma.score(run).columns[:2]) == ["row", "prediction"]


@pytest.mark.parametrize("rows", [30, 10_000], ids=["30 rows", "5 events in 10,000"])
def test_too_little_evidence_gets_a_message_or_no_claim(tmp_path, rows):
    frame = customers(rows).drop(columns=["load", "spend"])
    frame["late"] = np.arange(rows) < (5 if rows > 30 else 12)
    try:
        shown = run_here(write_study(tmp_path, frame, "target: late\n"), drawn=True)[1]
    except semma.InputError as error:
        assert "cases" in str(error)
    else:
        assert "The model shows no skill" in shown


@pytest.mark.slow
def test_retraining_is_compared_on_cases_that_neither_model_saw(tmp_path):
    frame = customers(1200)
    old, _ = run_here(write_study(tmp_path, frame, "target: late\nignore: [spend, load]\n"))
    new, shown = run_here(write_study(tmp_path, frame, f"{LATE}seed: 1\n"), drawn=True)
    learned_from = set(load_dataset(old.private / "cases").train.ids)
    unseen = load_dataset(new.private / "cases").test
    unseen = unseen[~unseen.ids.isin(learned_from).to_numpy()]
    risk = semma.score(old).set_index("customer")["prediction"][unseen.ids].to_numpy()
    errors = table(new, "old_and_new_model").set_index("model")["error"]
    assert errors["model in use"] == pytest.approx(-np.log(np.where(unseen.y == 1, risk, 1 - risk)).mean())
    assert f"the model in use was that of run {old.id}" in shown
    assert errors["new model"] < errors["model in use"]
