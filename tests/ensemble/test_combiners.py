import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from semma import ComponentFilter, ComponentMixer, InputError
from semma.ensemble.combiners import GreedySelection, Mean, RidgeStacking
from semma.ensemble.decomposition import DECOMPOSITIONS
from semma.ensemble.losses import CRITERIA, error

COMBINERS = {name: partial(ComponentFilter, name) for name in DECOMPOSITIONS} | {
    kind.__name__: kind for kind in (Mean, RidgeStacking, GreedySelection, ComponentMixer)
}
DEGENERATE = {
    "twins": lambda P: P[:, [0, 0, 1]],
    "near twins": lambda P: np.c_[P[:, :2], P[:, 0] * (1 - 1e-13)],
    "a constant": lambda P: np.c_[P[:, :2], np.full(len(P), 0.3)],
    "a zero column": lambda P: np.c_[P[:, :2], np.zeros(len(P))],
    "only constants": lambda P: np.full_like(P[:, :2], 0.1),
    "one model": lambda P: P[:, :1],
}


def pool(rows, criterion="mse", seed=0, models=3):
    random = np.random.default_rng(seed)
    truth = random.uniform(0.2, 0.8, rows)
    P = (truth[:, None] + random.normal(0, 0.05, (rows, models))).clip(0.01, 0.99)
    classes = criterion in ("log_loss", "brier")
    return P, (random.random(rows) < truth) * 1.0 if classes else truth + random.normal(0, 0.03, rows)


def ratio_to_greedy(criterion, P, y, train, test, groups=None):
    mixer = ComponentMixer(criterion).fit(P[train], y[train], groups)
    greedy = GreedySelection(criterion).fit(P[train], y[train])
    return error(criterion, y[test], mixer.predict(P[test])) / error(
        criterion, y[test], greedy.predict(P[test])
    )


@pytest.mark.parametrize("criterion", ["mse", "log_loss"])
@pytest.mark.parametrize("name", COMBINERS)
def test_degenerate_pools_do_about_as_well_as_their_best_model(name, criterion):
    P, y = pool(400, criterion)
    for case, spoil in DEGENERATE.items():
        Q = spoil(P)
        plain = error(criterion, y[200:], Q[200:].mean(axis=1) if name == "Mean" else Q[200:, 0])
        predicted = COMBINERS[name](criterion).fit(Q[:200], y[:200]).predict(Q[200:])
        assert error(criterion, y[200:], predicted) < 1.1 * plain, case


@pytest.mark.parametrize("name", COMBINERS)
def test_more_models_than_rows_and_negative_values(name):
    P, y = pool(108, models=30)
    predicted = COMBINERS[name]("mae").fit(P[:8] - 0.5, y[:8] - 0.5).predict(P[8:] - 0.5)
    assert error("mae", y[8:] - 0.5, predicted) < 0.1


@pytest.mark.parametrize("name", COMBINERS)
def test_one_row_or_one_class_gives_finite_results(name):
    P, _ = pool(120)
    assert np.isfinite(COMBINERS[name]("mse").fit(P[:1], [1.0]).predict(P)).all()
    assert np.isfinite(COMBINERS[name]("log_loss").fit(P, np.zeros(120)).predict(P)).all()


@pytest.mark.parametrize("name", COMBINERS)
def test_a_stored_combiner_finds_its_columns_by_name(name):
    P, y = pool(150)
    frame = pd.DataFrame(P**2, columns=["a", "b", "c"])
    fitted = COMBINERS[name]("mape").fit(frame, y)
    json.dumps(fitted.to_state(), default=np.ndarray.tolist)
    stored = type(fitted).from_state(fitted.to_state())
    assert np.array_equal(stored.predict(frame.assign(d=0).iloc[7:9, ::-1]), fitted.predict(P**2)[7:9])


@pytest.mark.parametrize(
    ("criterion", "P", "y", "message"),
    [
        ("mse", [[1, np.nan]], [1], '"model 2" have missing'),
        ("brier", [[0.5, 620]], [1], '"model 2" are not all between 0 and 1'),
        ("mse", [[1], [2]], [1], "2 rows of predictions and 1 targets"),
        ("mse", [[1]], [np.nan], "target has missing"),
        ("mape", [[1]], [0], "zero in 1"),
        ("mse", np.empty((1, 0)), [0], "one or more"),
    ],
)
def test_unusable_predictions_are_refused(criterion, P, y, message):
    with pytest.raises(InputError, match=message):
        ComponentMixer(criterion).fit(P, y)


def test_greedy_selection_finds_the_mixture_that_made_the_target():
    P = np.random.default_rng(0).normal(size=(100, 3))
    assert GreedySelection().fit(P, P @ [0.75, 0, 0.25]).weights_ == pytest.approx([0.75, 0, 0.25])


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_mixer_undoes_a_distortion_that_no_average_can(criterion):
    P, y = pool(2400, criterion)
    assert ratio_to_greedy(criterion, P**3, y, slice(1200), slice(1200, None)) < 0.85


@pytest.mark.parametrize("rows", [60, 600])
@pytest.mark.parametrize("criterion", ["mse", "mae", "mape"])
def test_the_mixer_does_as_well_in_any_units(criterion, rows):
    P, y = pool(rows + 1000, criterion)
    errors = [
        error(criterion, y[rows:], ComponentMixer(criterion).fit(Q[:rows], y[:rows]).predict(Q[rows:]))
        for Q in (P, 10 * P + 200, P * [1, -1e6, 1e-3])
    ]
    assert max(errors) < 1.1 * errors[0]


@pytest.mark.parametrize(("slope", "offset"), [(1, 2.5), (-1, 0)])
def test_the_mixer_corrects_another_prior_and_the_chance_of_the_other_class(slope, offset):
    random = np.random.default_rng(0)
    logits = random.normal(-1, 2, 2090)
    y, P = random.random(2090) < expit(logits), expit(slope * logits + offset)[:, None]
    predicted = ComponentMixer("log_loss").fit(P[:90], y[:90]).predict(P[90:])
    assert error("log_loss", y[90:], predicted) < 1.1 * error("log_loss", y[90:], expit(logits[90:]))


def test_one_outlier_does_not_rescale_a_model():
    P, y = pool(80)
    P[0], y[0] = 5, 50
    assert ComponentMixer().fit(P, y).lines_[:, :2].tolist() == [[1, 0]] * 3


def test_the_mixer_gains_as_much_on_rows_sorted_by_the_target():
    P, y = pool(3000)
    y = y + np.random.default_rng(1).normal(0, 0.02, 3000)
    P = np.c_[P, P[:, 0] - P.mean(axis=1) + 0.5][:, [0, 3]]
    assert ratio_to_greedy("mse", P, y, np.argsort(y[:2000]), slice(2000, None)) < 0.7


@pytest.mark.parametrize("rows", [10, 40, 120, 300])
def test_the_mixer_is_safe_on_small_samples(rows):
    ratios = [
        ratio_to_greedy("log_loss", *pool(rows + 3000, "log_loss", seed), slice(rows), slice(rows, None))
        for seed in range(4)
    ]
    assert max(ratios) < 1.02


@pytest.mark.parametrize("grouped", [True, False])
def test_the_mixer_does_not_learn_the_noise_of_dependent_rows(grouped):
    """Sixty customers, or moments in time, have twenty rows each."""
    P, y = pool(3060)
    train = np.tile(np.arange(60), 20) if grouped else np.repeat(np.arange(60), 20)
    assert ratio_to_greedy("mse", P, y, train, slice(60, None), train if grouped else None) < 1.05


def test_the_median_of_a_count_is_a_count():
    random = np.random.default_rng(0)
    rate = random.uniform(1, 4, 1500)
    mixer = ComponentMixer("mae").fit(rate[:, None], random.poisson(rate))
    assert set(mixer.predict(rate[:, None])) <= set(range(6))


def test_a_filter_takes_the_blend_where_no_average_cancels_a_shared_mistake():
    random = np.random.default_rng(0)
    y, mistake = random.gamma(0.5, 3, 1500), random.uniform(-0.5, 0.5, 1500)
    P = pd.DataFrame(y[:, None] + np.outer(mistake, [0.5, 1, 1.5]) + random.normal(0, 0.01, (1500, 3)))
    ica = ComponentFilter("ica").fit(P[:1000], y[:1000])
    mixer = ComponentMixer().fit(P[:1000], y[:1000], filters={"ICA": ica})
    assert mixer.blend_["ICA"] > 0.8
    assert error("mse", y[1000:], mixer.predict(P[1000:])) < 0.1 * error("mse", y[1000:], P[0][1000:])
    assert P.to_numpy() @ ica.line_[:-1] + ica.line_[-1] == pytest.approx(ica.predict(P))


def test_stacking_takes_the_blend_where_each_model_knows_a_part_of_the_risk():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (3000, 3))
    P, y = expit(logits / 1.5), random.random(3000) < expit(logits.sum(axis=1))
    mixer = ComponentMixer("log_loss").fit(P[:600], y[:600], filters={})
    assert mixer.blend_["ridge stacking"] > 0.7
    truth = error("log_loss", y[600:], expit(logits[600:].sum(axis=1)))
    assert error("log_loss", y[600:], mixer.predict(P[600:])) < 1.1 * truth
