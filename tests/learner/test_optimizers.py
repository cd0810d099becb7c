from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge

from streamlr.errors import Diverged
from streamlr.learner import Learner, fit
from tests.learner.streams import (
    AUTO,
    EXACT,
    SGD,
    at,
    batch_of,
    category,
    contents,
    feed,
    learned,
    learned_by_workers,
    least_squares,
    linear,
)

HEIGHTS = [147, 150, 153, 158, 163, 165, 168, 170, 173, 175, 178, 180, 183]
KILOS = [49, 50, 51, 54, 58, 59, 60, 62, 63, 64, 66, 67, 68]
PEOPLE = batch_of(HEIGHTS, KILOS)


@pytest.mark.parametrize(
    ("train", "tolerance"),
    [
        (lambda: fit(PEOPLE, EXACT), 0.005),
        (lambda: learned(PEOPLE, 1, EXACT), 0.005),
        (lambda: fit(PEOPLE, AUTO), 0.1),
        (lambda: learned(PEOPLE, 1), 1),
        (lambda: learned(PEOPLE, 13), 1),
        (lambda: fit(batch_of([*HEIGHTS, 150], [*KILOS, 90]), AUTO), 0.9),
    ],
)
def test_heights(train, tolerance):
    learner = train()
    assert [at(learner, 155), at(learner, 160)] == pytest.approx([52.94, 55.74], abs=tolerance)


def test_sgd_is_the_textbook_loop():
    x, y = make_regression(500, 1, noise=15, random_state=4)
    weights, bias = np.zeros(1), 0.0
    for _ in range(1000):
        errors = x @ weights + bias - y
        weights -= 0.01 * x.T @ errors / len(y)
        bias -= 0.01 * errors.mean()
    model = fit(batch_of(x, y), SGD).model()
    assert [*model.weights, model.bias] == pytest.approx([*weights, bias], rel=0, abs=1e-10)


def test_sgd_says_that_it_diverged_and_keeps_its_state():
    learner = Learner(SGD)
    with pytest.raises(Diverged, match="--learning-rate"):
        for _ in range(10):
            before = contents(learner.state())
            learner.apply(learner.summarise(PEOPLE))
    assert contents(learner.state()) == before


@pytest.mark.parametrize("size", [1, 7, 300])
def test_exact_is_least_squares_on_filled_and_one_hot_columns(size):
    random = np.random.default_rng(size)
    x, y, _ = linear(size, 300, 4)
    x = x * [1, 1e-3, 1e4, 1] + [5, 1, 1e5, -3]
    codes, weights = random.integers(5, size=300), random.exponential(size=300)
    weights[::17] = 0
    y += codes**2
    x[random.random(x.shape) < 0.2] = np.nan
    x[:100, 0] = x[200:, 1] = np.nan
    batch = batch_of(x, y, [category("zone", codes)], weights)
    means = np.nansum(x * weights[:, None], axis=0) / (weights @ ~np.isnan(x))
    columns = np.column_stack([np.where(np.isnan(x), 0, x - means), np.eye(5)[codes]])
    slopes, bias = least_squares(columns, y, weights)
    for learner in (learned(batch, size, EXACT), learned_by_workers(batch, size, 9, EXACT)):
        assert learner.model().predict(batch) == pytest.approx(columns @ slopes + bias, abs=1e-8)


def test_exact_solves_an_ill_conditioned_polynomial():
    powers = np.arange(21.0)[:, None] ** np.arange(1, 6)
    model = fit(batch_of(powers, 1 + powers.sum(axis=1)), EXACT).model()
    assert [*model.weights, model.bias] == pytest.approx(np.ones(6), rel=1e-6)


@pytest.mark.parametrize(("options", "tolerance"), [(EXACT, 1e-9), (SGD, 1e-4), (AUTO, 0.01)])
def test_l2_is_ridge_on_the_mean_squared_error(options, tolerance):
    x, y, _ = linear(0, 500, 3)
    model = fit(batch_of(x, y), replace(options, l2=0.5)).model()
    assert model.weights == pytest.approx(Ridge(0.5 * 500).fit(x, y).coef_, abs=tolerance)


@pytest.mark.parametrize("size", [1, 50, 1000])
@pytest.mark.parametrize(("options", "tolerance"), [(EXACT, 1e-9), (AUTO, 0.03)])
def test_a_fixed_half_life_discounts_each_row(options, tolerance, size):
    x, y, _ = linear(0, 1000, 3)
    y[800:] += x[800:, 0]
    learner = learned(batch_of(x, y), size, replace(options, half_life=100))
    weights, _ = least_squares(x, y, 0.5 ** (np.arange(1000)[::-1] / 100))
    assert learner.model().weights == pytest.approx(weights, abs=tolerance)
    assert learner.memory_length == 100


@pytest.mark.parametrize("options", [AUTO, EXACT, SGD])
def test_rows_that_weigh_nothing_teach_nothing(options):
    x, y, _ = linear(0, 200, 2)
    learner = learned(batch_of(x, y), 50, options)
    before = learner.model(50)
    feed(learner, batch_of(x, -y, weights=np.zeros(200)), 50)
    assert learner.model(50).weights == pytest.approx(before.weights)


def test_sample_weights_tilt_the_fit_whatever_their_unit():
    x, y, _ = linear(0, 4000, 2)
    weights = np.where(np.arange(4000) % 2, 9.0, 1.0)
    y += 2 * (weights == 9)
    for unit in (1e-9, 1, 1e9):
        batch = batch_of(x, y, weights=weights * unit)
        for learner in (fit(batch, AUTO), learned(batch, 100)):
            assert learner.model().bias == pytest.approx(1.8, abs=0.1)
