import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import coldpost as cp

from .. import oracles


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize(("n", "d"), [(30, 4), (9, 20)])
@pytest.mark.parametrize("name", cp.DIVERGENCES)
def test_divergences_and_their_optima_match_the_dense_formula(name, n, d, joint):
    features, y, new = oracles.problem(n, d)
    fit = cp.fit(features, y, noise_std=0.3, prior_variance=2)
    dense = oracles.dense(features, y, 0.3, 2)

    def expected(t):
        p, q = (new @ c @ new.T + 0.09 * np.eye(7) for c in (dense.exact, t * dense.mean_field))
        if joint:
            return oracles.joint_divergences(p, q)[name]
        return oracles.marginal_divergences(np.diag(p), np.diag(q))[name]

    comparison = cp.compare(fit.exact, fit.mean_field.at_temperature(5), new, joint=joint)
    grid = [3, 0, 0.2, 1, 40]
    sweep = comparison.sweep(name, grid)
    assert_allclose(sweep.values, [expected(t) for t in grid])
    assert sweep.best_temperature == min(grid, key=expected)
    best = comparison.optimal_temperature(name)
    assert expected(best) < min(expected(t) for t in [*grid, best * 1.001, best / 1.001])


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("name", cp.DIVERGENCES)
def test_a_posterior_matches_itself_at_the_temperature_of_the_reference(name, joint):
    features, y, new = oracles.problem(30, 4)
    exact = cp.fit(features, y).exact
    comparison = cp.compare(exact.at_temperature(0.5), exact, new, joint=joint)
    assert comparison.optimal_temperature(name) == pytest.approx(0.5, rel=1e-4)
    assert 0 <= comparison.divergence(name, 0.5) < 1e-12


def test_a_joint_comparison_of_many_points():
    features, y, _ = oracles.problem(350, 150)
    new, features, y = features[:200], features[200:], y[200:]
    fit = cp.fit(features, y, noise_std=0.3, prior_variance=2)
    dense = oracles.dense(features, y, 0.3, 2)
    p, q = (new @ c @ new.T + 0.09 * np.eye(200) for c in (dense.exact, dense.mean_field))
    comparison = cp.compare(fit.exact, fit.mean_field, new, joint=True)
    for name, expected in oracles.joint_divergences(p, q).items():
        assert comparison.divergence(name) == pytest.approx(expected, rel=1e-9)


def test_joint_hellinger_finds_its_best_temperature_after_rounding_to_one():
    features, y, _ = oracles.problem(400, 300)
    fit = cp.fit(features[:150], y[:150], noise_std=0.01, prior_variance=1)
    comparison = cp.compare(fit.exact, fit.mean_field, features[150:], joint=True)
    sweep = comparison.sweep("hellinger", [1e-3, 1, 1e3, 1e9, 1e12])
    assert (sweep.values == 1).all()
    assert sweep.best_temperature == 1e3


def test_joint_kl_survives_tiny_noise():
    features, y, new = oracles.problem(3, 6)
    fit = cp.fit(features, y, noise_std=1e-8, prior_variance=1)
    with mpmath.workdps(60):
        rows, tests, noise = mpmath.matrix(features), mpmath.matrix(new), mpmath.mpf(1e-8) ** 2
        precision = rows.T * rows / noise + mpmath.eye(6)
        diagonal = mpmath.diag([1e15 / precision[j, j] for j in range(6)])
        p, q = (tests * c * tests.T + noise * mpmath.eye(7) for c in (precision**-1, diagonal))
        ratio = q**-1 * p
        expected = (sum(ratio[i, i] for i in range(7)) - 7 - mpmath.log(mpmath.det(ratio))) / 2
    comparison = cp.compare(fit.exact, fit.mean_field, new, joint=True)
    assert comparison.divergence("forward_kl", 1e15) == pytest.approx(float(expected), rel=1e-6)


def test_joint_divergences_of_many_rows_that_span_few_directions():
    x = np.linspace(-2, 2, 90)
    features = cp.RadialBasis(np.linspace(-2, 2, 60), 3.0)(x)
    fit = cp.fit(features, np.sin(x), noise_std=0.1, prior_variance=1)
    dense = oracles.dense(features, np.sin(x), 0.1, 1)
    p, q = (
        features @ covariance @ features.T + 0.01 * np.eye(90)
        for covariance in (dense.exact, 0.5 * dense.mean_field)
    )
    comparison = cp.compare(fit.exact, fit.mean_field, features, joint=True)
    for name, expected in oracles.joint_divergences(p, q).items():
        assert comparison.divergence(name, 0.5) == pytest.approx(expected, rel=1e-6)
