import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel

import coldpost as cp
from coldpost.features import Standardiser


def test_fourier_inner_product_approaches_the_kernel():
    a, b = cp.RandomFourierFeatures(200_000, lengthscale=2.0, rng=0)([0.0, 2.0])
    assert a @ b == pytest.approx(np.exp(-0.5), abs=0.01)
    assert a @ a == pytest.approx(1, abs=0.01)


def test_a_seed_and_its_generator_give_the_same_features():
    x = np.arange(6.0).reshape(3, 2)
    seeded = cp.RandomFourierFeatures(5, input_dim=2, rng=3)
    assert_array_equal(seeded(x), cp.RandomFourierFeatures(5, 2, rng=np.random.default_rng(3))(x))


def test_radial_basis_matches_scikit_learn():
    x, centres = np.random.default_rng(0).standard_normal((2, 6, 3))
    expected = rbf_kernel(x, centres, gamma=1 / (2 * 1.7**2))
    basis = cp.RadialBasis(centres, lengthscale=1.7)
    centres[:] = 0
    assert_allclose(basis(x), expected)


def test_standardiser_zeroes_a_constant_column_and_keeps_a_tiny_one():
    tiny = 1e-9 * np.random.default_rng(0).standard_normal(1000)
    x = np.column_stack([np.full(1000, 14.62), tiny])
    result = Standardiser(x)(x)
    assert not result[:, 0].any()
    assert_allclose(result[:, 1], (tiny - tiny.mean()) / tiny.std(ddof=1))


def sums_to_one(dtype):
    return np.random.default_rng(0).dirichlet(np.ones(5), 400).astype(dtype).sum(axis=1)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(
    "table",
    [
        np.column_stack,
        lambda columns: pd.DataFrame(dict(zip("ab", columns, strict=True))),
    ],
)
def test_a_column_is_constant_at_its_own_precision(table, dtype):
    ones = sums_to_one(dtype)
    assert np.ptp(ones) > 0
    x = table([ones, np.linspace(1, 1.1, 400, dtype=dtype)])
    assert_allclose(Standardiser(x)(x).std(axis=0, ddof=1), [0, 1])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"single": "Float32"}),
    ],
)
def test_each_column_of_a_frame_keeps_its_own_precision(frame):
    ones = sums_to_one("f4")
    x = frame({"single": ones, "double": ones.astype(float), "whole": 10**9 + np.arange(400) % 2})
    assert_allclose(Standardiser(x)(x).std(axis=0, ddof=1), [0, 1, 1], rtol=1e-6)


def test_the_evidence_refuses_a_y_that_is_constant_at_its_own_precision():
    x, y = np.linspace(0, 1, 400), sums_to_one("f4")
    with pytest.raises(ValueError, match="y is constant"):
        cp.fit(x[:, None], y)
    with pytest.raises(ValueError, match="y is constant"):
        cp.search_lengthscale(lambda length: cp.RadialBasis([0, 1], length), x, y)


def test_features_may_have_as_many_rows_as_columns_past_the_limit_for_a_square(monkeypatch):
    monkeypatch.setattr("coldpost._inputs.checks.MAX_SIDE", 100)
    assert cp.RandomFourierFeatures(101)(np.zeros(101)).shape == (101, 101)
