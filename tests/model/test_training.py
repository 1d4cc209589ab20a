"""The steps of `Training`, and the study's settings that they must apply."""

from dataclasses import replace

import numpy as np
import pytest

from semma import (
    ComponentFilter,
    ComponentMixer,
    InputError,
    Mean,
    SequenceRuleClassifier,
    Training,
    describe_filters,
    open_run,
)
from semma.demo import simulate
from semma.model.applied_settings import check_applied_settings
from semma.model.pipeline import Model
from semma.runs.directory import RunDirectory
from semma.study.loading import load_study
from studies import QUICK, run_stages

STUDY = """
name: steps
table: {path: customers.csv, id: customer, fixed: [region, plan_price, credit_score]}
history: {path: bills.csv, id: customer, time: month}
events: {path: events.csv, id: customer, time: date, event: event}
target: {event: DEBT, within: 60d, cleared_by: DEBT_SETTLED}
observe: {dates: [2025-04-30, 2025-07-31, 2025-10-31]}
limits: {of: bill}
ignore: [name, email]
"""


@pytest.fixture(scope="module")
def study_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("steps")
    for name, frame in simulate(500).items():
        frame.to_csv(directory / f"{name}.csv", index=False)
    (directory / "study.yml").write_text(STUDY + QUICK)
    return directory / "study.yml"


@pytest.fixture(scope="module")
def run(study_path):
    directory = RunDirectory.create(study_path.parent / "reports")
    run_stages(study_path, directory, stages=["sample", "explore", "modify"])
    return open_run(directory.path)


@pytest.fixture(scope="module")
def training(run):
    training = Training(run.study, run.cases, run.inputs)
    training.fit_pool(training.get_members(), SequenceRuleClassifier(max_rules=5))
    return training


@pytest.fixture(scope="module")
def model(training):
    return training.choose("tree")


def test_repeating_a_step_discards_its_earlier_result(training):
    P = training.out_of_fold[training.ensemble.members_]
    training.fit_filters({"PCA": ComponentFilter("pca"), "ICA": ComponentFilter("ica")}, P)
    training.fit_combiners({"mean": Mean(), "mixer": ComponentMixer()}, P)
    earlier = training.choose("mixer")

    training.fit_filters({"PCA": ComponentFilter("pca")}, P)
    assert list(training.ensemble.combiners_) == ["PCA"]
    training.fit_combiners({"mean": Mean()}, P)
    training.fit_combiners({"mixer": ComponentMixer()}, P)
    ensemble = training.choose("mixer").ensemble
    assert list(ensemble.oof_) == [*P, "PCA", "mixer"]
    assert "ICA" not in ensemble.combiners_["mixer"].blend_
    assert list(earlier.ensemble.oof_) == [*P, "PCA", "ICA", "mean", "mixer"]
    assert describe_filters(training.fit_filters({}, P)) == []


def test_a_step_before_the_pool_is_refused(run):
    with pytest.raises(InputError, match="calls `fit_pool` first"):
        Training(run.study, run.cases, run.inputs).choose("tree")


def test_limits_of_needs_no_step_of_its_own(model):
    assert "bill_overshoot" in model.ensemble.preparation_.inputs_


@pytest.mark.parametrize("method", ["scorecard", "paper"])
def test_weights_reach_the_rules_and_the_pool_in_the_fit_and_the_refit(run, method):
    def add_weights(dataset):
        return dataset.multiply_weights(1 + 4 * dataset.y)

    training = Training(run.study, run.cases, run.inputs, add_weights)
    training.fit_pool(["regression"], SequenceRuleClassifier(method=method))
    tested = training.choose("regression")
    for fitted, dataset in ((tested, run.train), (training.refit(tested), run.cases.mature)):
        weights = add_weights(dataset).sample_weight
        expected = np.average(dataset.y, weights=weights)
        assert expected > 2 * dataset.y.mean()
        means = np.average(fitted.apply(dataset).all, axis=0, weights=weights)
        assert means == pytest.approx([expected] * 3, rel=0.2)  # the constant, the regression, the rules
        assert len(fitted.trained_on) == len(dataset)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("champion=regression", "`champion` to regression, but the Model notebook used tree"),
        ("rules={method: paper}", "`rules.method` to paper, but the Model notebook used scorecard"),
        ("rules={max_rules: 40}", "`rules.max_rules` to 40, but the Model notebook used 5"),
        ("refit=true", "`refit` to true, but the Model notebook used false"),
    ],
)
def test_an_ignored_setting_is_refused(study_path, run, model, setting, message):
    with pytest.raises(InputError, match=message):
        check_applied_settings(load_study(study_path, [setting]), model, model)


def test_applied_settings_are_accepted_until_the_rules_are_removed(study_path, run, model):
    study = load_study(study_path, ["champion=Tree", "rules={max_rules: 5}", "refit=false"])
    training = Training(study, run.cases, run.inputs)
    check_applied_settings(training.study, model, training.refit(model))
    with pytest.raises(InputError, match="used no rules"):
        check_applied_settings(training.study, replace(model, rules=None), model)


def test_the_stored_keys_do_not_follow_the_attributes(model):
    copy = replace(model)
    copy.note = "an analyst's attribute"
    state = copy.to_state()
    assert " ".join(state) == (
        "recipe inputs ensemble given constant prior_shift profile trained_on learned_until half_life "
        "median mean rules usual limits"
    )
    assert Model.from_state(state).constant == model.constant
