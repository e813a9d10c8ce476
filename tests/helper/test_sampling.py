import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import coldpost as cp

from .. import oracles
from ..benchmarks.measure import peak_bytes

DESIGNS = oracles.hard_designs()


class UnitVectors(np.random.Generator):
    """Gives the identity in place of white noise, so that the draws are a root of C."""

    def __init__(self):
        super().__init__(np.random.PCG64(0))

    def standard_normal(self, shape):
        return np.eye(*shape)


def posteriors(features, y, prior):
    """Each kind of posterior, with its dense covariance."""
    fit = cp.fit(features, y, noise_std=0.3, prior_variance=prior)
    dense = oracles.dense(features, y, 0.3, prior)
    yield fit.exact, dense.exact
    yield fit.mean_field, dense.mean_field
    for rank in (1, features.shape[1]):
        yield fit.low_rank(rank), oracles.low_rank(features, dense.precision, 0.3, rank)


@pytest.mark.parametrize("temperature", [0.2, 1, 3])
@pytest.mark.parametrize("per_feature", [False, True])
@pytest.mark.parametrize(("n", "d"), [(30, 5), (4, 9), (6, 6), (1, 4), (6, 1)])
def test_draws_have_the_dense_mean_and_covariance(n, d, per_feature, temperature):
    features, y, _ = oracles.problem(n, d)
    prior, size = np.geomspace(0.1, 30, d) if per_feature else 0.7, 10_000
    mean = oracles.dense(features, y, 0.3, prior).mean
    for posterior, covariance in posteriors(features, y, prior):
        tempered = posterior.at_temperature(temperature)
        root = np.linalg.cholesky(temperature * covariance)
        white = np.linalg.solve(root, (tempered.sample(size, rng=0) - mean).T).T
        # Five standard errors of a mean, and of a variance.
        assert_allclose(white.mean(axis=0), 0, atol=5 / size**0.5)
        assert_allclose(white.T @ white / size, np.eye(d), atol=5 * (2 / size) ** 0.5)
        steps = tempered.sample(d, UnitVectors()) - mean
        assert_allclose(steps.T @ steps, temperature * covariance, atol=1e-9)


@pytest.mark.parametrize("noise_std", [1e-2, 1e-4, 1e-8])
@pytest.mark.parametrize("name", DESIGNS)
def test_draws_are_right_in_directions_that_the_data_pin_down(name, noise_std):
    features, new = DESIGNS[name]
    y, d = np.zeros(len(features)), features.shape[1]
    truth = oracles.precise(features, y, new, noise_std)["variances"]
    fit = cp.fit(features, y, noise_std=noise_std, prior_variance=1)
    for posterior in (fit.exact, fit.low_rank(d)):
        functions = posterior.sample(d, UnitVectors()) @ new.T
        # A weight of order 1 holds only eight digits of a step of 1e-8, and a row adds up many.
        assert_allclose(np.sum(functions**2, axis=0), truth, rtol=max(1e-6, 1e-13 / noise_std))


@pytest.mark.parametrize(("n", "d"), [(30, 8), (8, 30)])
def test_seeded_draws_do_not_depend_on_how_the_fit_was_factorised(n, d):
    features, y, _ = oracles.problem(n, d)
    features[:, 1:4] = features[:, :1]  # a null space, whose basis is arbitrary
    rotation = np.linalg.qr(np.random.default_rng(1).standard_normal((n, n)))[0]
    rotated = posteriors(rotation @ features, rotation @ y, 2.0)
    for (one, _), (other, _) in zip(posteriors(features, y, 2.0), rotated, strict=True):
        assert_allclose(one.sample(5, rng=3), other.sample(5, rng=3), atol=1e-9)


@pytest.fixture
def posterior():
    return cp.fit(*oracles.problem(5, 8)[:2], noise_std=0.3, prior_variance=1).exact


def test_a_seed_repeats_its_draws_and_a_generator_moves_on(posterior):
    before, generator = posterior.covariance(), np.random.default_rng(4)
    first, second = posterior.sample(3, generator), posterior.sample(3, generator)
    assert_allclose(posterior.sample(6, rng=4), np.vstack([first, second]))
    assert not np.array_equal(posterior.sample(3), posterior.sample(3))
    assert_array_equal(posterior.covariance(), before)


def test_no_draws_and_draws_at_zero_temperature(posterior):
    assert posterior.sample(0).shape == (0, 8)
    assert_array_equal(posterior.at_temperature(0).sample(2), [posterior.mean] * 2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((-1,), ValueError, "size is -1"),
        ((2.5,), TypeError, "size must be a whole number"),
        (((2, 3),), TypeError, "size must be a whole number"),
        ((10**9,), ValueError, "1,000,000,000 × 8 .* fewer draws"),
        ((2, "seed"), TypeError, "rng must be a Generator"),
        ((2, -1), ValueError, "rng is -1"),
    ],
)
def test_bad_requests_are_refused_by_name(posterior, arguments, error, message):
    with pytest.raises(error, match=message):
        posterior.sample(*arguments)


def test_draws_from_a_wide_fit_add_under_three_times_their_size():
    fit = cp.fit(*oracles.problem(100, 10_000)[:2], noise_std=0.3, prior_variance=1)
    for posterior in (fit.exact, fit.mean_field, fit.low_rank(50)):
        assert peak_bytes(lambda: posterior.sample(20, rng=0)) < 3 * 20 * 10_000 * 8  # noqa: B023
