import copy
import dataclasses
import pickle
from operator import attrgetter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import coldpost as cp
from coldpost.features import Standardiser

from .. import oracles
from ..benchmarks.measure import peak_bytes

SHAPES = [(30, 5), (10, 20), (8, 8), (1, 4), (6, 1), (1, 1)]


def fitted_and_dense(n, d, per_feature):
    features, y, new = oracles.problem(n, d)
    prior = np.geomspace(0.1, 30, d) if per_feature else 0.7
    fit = cp.fit(features, y, noise_std=0.3, prior_variance=prior)
    return fit, oracles.dense(features, y, 0.3, prior), features, y, new


@pytest.mark.parametrize("per_feature", [False, True])
@pytest.mark.parametrize(("n", "d"), [*SHAPES, (700, 400)])
def test_posteriors_match_the_dense_formula(n, d, per_feature):
    fit, dense, features, y, new = fitted_and_dense(n, d, per_feature)
    for posterior, covariance in [(fit.exact, dense.exact), (fit.mean_field, dense.mean_field)]:
        assert_allclose(posterior.mean, dense.mean, atol=1e-9)
        assert_allclose(posterior.covariance(), covariance, atol=1e-10)
        assert_allclose(posterior.variances, np.diag(covariance))
        for rows in (new, features):
            prediction = posterior.predict(rows)
            assert_allclose(prediction.mean, rows @ dense.mean, atol=1e-9)
            assert_allclose(prediction.epistemic_variance, oracles.along(covariance, rows))
    gamma = d - np.sum(np.diag(dense.exact) / fit.prior_variance)
    assert fit.effective_parameters == pytest.approx(gamma)
    evidence = oracles.log_evidence(features, y, 0.3, fit.prior_variance)
    assert fit.log_evidence == pytest.approx(evidence)


@pytest.mark.parametrize("per_feature", [False, True])
@pytest.mark.parametrize(("n", "d"), SHAPES)
def test_low_rank_matches_the_dense_formula_at_every_rank(n, d, per_feature):
    fit, dense, features, _, new = fitted_and_dense(n, d, per_feature)
    for rank in range(d + 1):
        expected = oracles.low_rank(features, dense.precision, 0.3, rank)
        posterior = fit.low_rank(rank)
        assert_allclose(posterior.mean, dense.mean)
        assert_allclose(posterior.covariance(), expected, atol=1e-10)
        assert_allclose(posterior.variances, np.diag(expected))
        assert_allclose(posterior.predict(new).epistemic_variance, oracles.along(expected, new))


@pytest.mark.parametrize("units", [[1e-8, 1e8], [1e8, 1e-8], [1, 1e-20, 1e20, 1e-9]])
@pytest.mark.parametrize("n", [30, 3])
def test_low_rank_with_a_prior_that_undoes_the_columns_units(n, units):
    plain, y, _ = oracles.problem(n, len(units))
    features, prior = plain * units, 1 / np.square(units)
    fit = cp.fit(features, y, noise_std=0.1, prior_variance=prior)
    for rank in range(1, len(units) + 1):
        expected = oracles.precise_low_rank(features, 0.1, prior, rank)
        assert_allclose(fit.low_rank(rank).variances, expected, rtol=1e-6)
    assert_allclose(fit.low_rank(len(units)).variances, fit.exact.variances)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_results_stay_read_only_when_copied(duplicate):
    fit, _, features, y, _ = fitted_and_dense(30, 5, True)
    prediction = fit.exact.predict(features)
    for result, names in [
        (fit, "prior_variance exact.mean mean_field.mean"),
        (fit.low_rank(2), "mean variances"),
        (prediction, "mean variance"),
        (cp.sweep_temperature(prediction, y, [1, 2]), "temperatures values"),
        (cp.RandomFourierFeatures(3), "frequencies phases"),
        (cp.RadialBasis(features), "centres"),
        (Standardiser(features), "mean scale"),
    ]:
        for name in names.split():
            with pytest.raises(ValueError, match="read-only"):
                attrgetter(name)(duplicate(result))[:] = 0


def test_low_rank_holds_only_its_own_numbers():
    fit = fitted_and_dense(400, 300, False)[0]
    assert len(pickle.dumps(fit.low_rank(3))) < 8 * 300 * (3 + 4)


def test_temperature_scales_the_epistemic_variance_alone_and_does_not_compound():
    features, y, new = oracles.problem(20, 4)
    posterior = cp.fit(features, y, noise_std=0.5, prior_variance=1).mean_field
    cold = posterior.at_temperature(9).at_temperature(0.25)
    before, after = posterior.predict(new), cold.predict(new)
    assert_allclose(cold.covariance(), posterior.covariance() / 4)
    assert_allclose(after.mean, before.mean)
    assert_allclose(after.epistemic_variance, before.epistemic_variance / 4)
    assert_allclose(after.variance - after.epistemic_variance, 0.25)
    assert_allclose(posterior.at_temperature(0).predict(new).variance, 0.25)


def test_score_interval_and_coverage_match_scipy():
    fit, _, features, y, _ = fitted_and_dense(60, 5, False)
    prediction = fit.exact.predict(features)
    gaussian = norm(prediction.mean, np.sqrt(prediction.variance))
    assert prediction.mean_log_likelihood(y) == pytest.approx(gaussian.logpdf(y).mean())
    assert_allclose(prediction.interval(0.8), gaussian.interval(0.8))
    assert prediction.coverage(y, 0.5) == np.mean(abs(gaussian.cdf(y) - 0.5) < 0.25)


def test_results_are_immutable_and_print_readably():
    fit, _, _, _, new = fitted_and_dense(30, 5, False)
    prediction = fit.exact.predict(new)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.prior_variance = 2
    for array in (fit.exact.mean, fit.mean_field.variances, prediction.mean):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert "30 rows, 5 features" in repr(fit)
    assert "mean field" in repr(fit.mean_field)


def peak_over_input(features, work):
    return peak_bytes(work) / features.nbytes


@pytest.mark.parametrize(("dtype", "noise_std"), [("f8", 0.3), ("f4", 0.3), ("f8", 1e-8)])
def test_a_tall_problem_adds_under_a_quarter_of_its_size(dtype, noise_std):
    features, y, _ = oracles.problem(80_000, 150)
    features = features.astype(dtype)

    def work():
        fit = cp.fit(features, y, noise_std=noise_std, prior_variance=1)
        cp.sweep_temperature(fit.exact.predict(features), y, np.geomspace(0.1, 10, 20))

    assert peak_over_input(features, work) < 0.25


@pytest.mark.parametrize("noise_std", [0.3, 1e-8])
def test_a_wide_diagnosis_adds_under_one_and_a_half_times_its_size(noise_std):
    features, y, _ = oracles.problem(500, 12_000)
    given = {"noise_std": noise_std, "prior_variance": 1}
    assert peak_over_input(features, lambda: cp.diagnose(features, y, **given)) < 1.5
