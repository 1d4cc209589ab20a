import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from semma import InputError
from semma.ensemble.losses import error, find_best_constant

REFERENCES = {
    "mse": metrics.mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "mape": metrics.mean_absolute_percentage_error,
    "log_loss": metrics.log_loss,
    "brier": metrics.brier_score_loss,
}


@pytest.mark.parametrize("criterion", REFERENCES)
def test_errors_equal_scikit_learns(criterion):
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 50) if criterion in ("log_loss", "brier") else random.normal(size=50)
    predicted = random.random(50)
    assert error(criterion, y, predicted) == pytest.approx(REFERENCES[criterion](y, predicted))


@given(
    st.lists(st.integers(-50, 50).filter(bool), min_size=1, max_size=12),
    st.sampled_from(["mse", "mae", "mape"]),
)
def test_no_constant_beats_the_best(y, criterion):
    least = min(error(criterion, y, constant) for constant in range(-50, 51))
    assert error(criterion, y, find_best_constant(criterion, y)) <= least + 1e-9


def test_a_certain_mistake_has_a_finite_log_loss():
    assert 30 < error("log_loss", [1, 0], [0, 1]) < 40


@pytest.mark.parametrize(
    ("criterion", "y", "message"),
    [
        ("mape", [0, 2], "zero in 1 of 2"),
        ("logloss", [0, 1], 'mean "log_loss"'),
        ("brier", [1, 2], "0 and 1"),
    ],
)
def test_an_undefined_error_is_refused(criterion, y, message):
    with pytest.raises(InputError, match=message):
        error(criterion, y, [0.5, 0.5])
