import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge

from semma.ensemble.linear import PENALTIES, fit_linear, product
from semma.ensemble.losses import ABSOLUTE, LOGISTIC, RELATIVE, SQUARED
from semma.ensemble.mlp import adamw_steps
from semma.ensemble.preparation import Preparation
from semma.ensemble.rows import Rows
from semma.stats.validation import convert_to_frame

LOSSES = {
    SQUARED: lambda target, score: (score - target) ** 2 / 2,
    ABSOLUTE: lambda target, score: abs(score - target),
    RELATIVE: lambda target, score: abs(np.exp(score) - np.exp(target)) / np.exp(target),
    LOGISTIC: lambda target, score: np.log(1 + np.exp(score)) - target * score,
}


def rows_of(loss, count=400, shift=0):
    random = np.random.default_rng(0)
    X = convert_to_frame(random.normal(size=(count, 3)))
    target = X.to_numpy() @ [1, -0.5, 0] + random.exponential(size=count) - 1 + shift
    preparation = Preparation().fit(X)
    return Rows(
        preparation,
        preparation.encode(X),
        (target > 0) * 1.0 if loss == LOGISTIC else target,
        np.ones(count),
        loss,
    )


@pytest.mark.parametrize(
    ("loss", "reference"),
    [
        (SQUARED, Ridge(PENALTIES[-1])),
        (LOGISTIC, LogisticRegression(alpha=PENALTIES[-1])),
        (ABSOLUTE, QuantileRegressor(alpha=0)),
    ],
)
def test_the_regression_equals_scikit_learns(loss, reference):
    rows = rows_of(loss)
    fitted, _ = fit_linear(rows, None, len(PENALTIES))
    reference.fit(rows.terms, rows.target)
    expected = np.r_[reference.coef_.ravel(), reference.intercept_]
    assert np.r_[fitted.coefficients, fitted.intercept] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_kernels_gradient_equals_finite_differences(loss):
    random = np.random.default_rng(0)
    width, units, count = 3, 4, 6
    inputs = random.normal(size=(count, width)).astype(np.float32)
    rows = np.c_[random.integers(0, 2, count), random.random(count), random.normal(0, 0.3, count)].astype(
        np.float32
    )
    state = np.zeros((4, (width + units + 2) * units + width), dtype=np.float32)
    state[0] = random.normal(0, 0.3, state.shape[1])

    def cost(values):
        first, second = values[:12].reshape(3, 4), values[12:28].reshape(4, 4)
        hidden = np.maximum(np.maximum(inputs @ first, 0) @ second + values[28:32], 0)
        scores = rows[:, 2] + hidden @ values[32:36] + inputs @ values[36:]
        return np.mean(rows[:, 1] * LOSSES[loss](rows[:, 0], scores))

    expected = [
        (cost(state[0] + step) - cost(state[0] - step)) / 2e-6 for step in 1e-6 * np.eye(state.shape[1])
    ]
    free = np.outer([-9, 9], np.ones(state.shape[1])).astype(np.float32)
    adamw_steps(inputs, rows, np.arange(count)[None], np.zeros(1), loss, state, free, units, 0.0, 0.0, 0.0)
    assert 10 * state[1] == pytest.approx(expected, abs=1e-5)


def test_a_sample_keeps_every_rare_event_and_the_event_rate():
    rows = rows_of(LOGISTIC, 5000, shift=-4)
    sample = rows.draw_sample(500)
    assert (len(sample), sample.target.sum()) == (500, rows.target.sum())
    assert np.average(sample.target, weights=sample.weights) == pytest.approx(rows.target.mean())


@pytest.mark.parametrize("shape", [(37,), (37, 1), (37, 7), (37, 64)])
def test_a_rows_product_has_the_same_bits_in_any_batch(shape):
    random = np.random.default_rng(0)
    rows, weights = random.normal(size=(200, 37)), random.normal(size=shape)
    whole = product(rows, weights)
    assert whole == pytest.approx(rows @ weights)
    assert np.array_equal(whole, np.concatenate([product(row[None], weights) for row in rows]))
