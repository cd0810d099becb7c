"""Runs of wild records that are long enough to pass for a lasting change, and then end."""

import numpy as np
import pytest

from streamlr import LinearRegression


def feed(model, x, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(x[start : start + size, None], y[start : start + size])


def base(rows):
    x = np.arange(rows) % 10.0
    return x, 1 + 3 * x


@pytest.mark.parametrize(("size", "run"), [(1, 10), (10, 10), (10, 300), (500, 2000)])
@pytest.mark.parametrize(("x", "y"), [(1e9, 4), (1, 1e6), (1, -1e99), (1e4, 1e9)])
def test_the_model_comes_back_with_the_ordinary_values(x, y, size, run, tmp_path):
    model = LinearRegression()
    feed(model, *base(1000), 100)
    for _ in range(2):
        feed(model, np.full(run, float(x)), np.full(run, float(y)), size)
        model.save(tmp_path)
        model = LinearRegression.load(tmp_path)
        feed(model, *base(400 + min(run, 1000)), size)
        # The first few wild targets are learned, though bounded.
        assert model.predict([[1], [9]]) == pytest.approx([4, 28], abs=1)


def test_a_first_large_batch_with_categories_is_learned_as_well_as_small_ones():
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=(5000, 25)), rng.integers(200, size=5000)
    y = x @ rng.normal(size=25) + rng.normal(size=200)[codes] + rng.normal(size=5000)
    rows = np.column_stack([x, codes])
    model = LinearRegression(categorical=["x25"]).partial_fit(rows[:4000], y[:4000])
    assert np.std(model.predict(rows[4000:]) - y[4000:]) < 1.15
