"""The theorems and invariances, on seeded random problems of every shape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import coldpost as cp

from .. import oracles

pytestmark = pytest.mark.parametrize("seed", range(20))
SLACK = 1 + 1e-9


def draw(seed):
    rng = np.random.default_rng(seed)
    features, y, _ = oracles.problem(*rng.integers(2, 40, size=2), seed)
    noise_std, prior = 10 ** rng.uniform(-2, 1, size=2)
    return features, y, {"noise_std": noise_std, "prior_variance": prior}


def test_the_papers_inequalities(seed):
    features, y, given = draw(seed)
    fit = cp.fit(features, y, **given)
    assert np.all(fit.mean_field.variances <= fit.exact.variances * SLACK)
    axes = np.linalg.eigh(features.T @ features)[1].T
    exact, diagonal = (p.predict(axes).epistemic_variance for p in (fit.exact, fit.mean_field))
    assert exact[-1] <= diagonal[-1] * SLACK
    assert np.mean(diagonal / exact) == pytest.approx(1)
    gap = fit.mean_field.predict(features).variance - fit.exact.predict(features).variance
    traces = fit.exact.variances.sum() - fit.mean_field.variances.sum()
    assert gap.mean() == pytest.approx(fit.noise_std**2 * traces / (len(y) * fit.prior_variance))


def test_the_inflation_law(seed):
    features, y, given = draw(seed)
    n, d = features.shape
    given["prior_variance"] *= np.geomspace(0.1, 10, d)
    report = cp.diagnose(features, y, **given)
    gamma = report.effective_parameters
    gamma_q = d - np.sum(report.fit.mean_field.variances / given["prior_variance"])
    assert report.epistemic_inflation == pytest.approx(gamma_q / gamma)
    assert report.inflation == pytest.approx((n + gamma_q) / (n + gamma))
    assert 1 <= report.inflation < 1 + d / n


def test_row_order_changes_nothing(seed):
    features, y, given = draw(seed)
    order = np.random.default_rng(seed).permutation(len(y))
    before, after = (
        cp.diagnose(features, y, **given),
        cp.diagnose(features[order], y[order], **given),
    )
    assert after.temperature == pytest.approx(before.temperature)
    assert_allclose(after.scores, before.scores)
    assert_allclose(after.pointwise_inflation, before.pointwise_inflation[order])


@pytest.mark.parametrize("by_evidence", [False, True])
def test_units_change_no_temperature_or_ratio(seed, by_evidence):
    features, y, _ = oracles.problem(60, 8, seed)

    def measure(unit):
        given = {} if by_evidence else {"noise_std": 0.2 * unit, "prior_variance": unit**2}
        report = cp.diagnose(features[:40], unit * y[:40], **given)
        exact, diagonal = report.fit.exact, report.fit.mean_field
        comparisons = [cp.compare(exact, diagonal, features[40:], joint=j) for j in (False, True)]
        return [
            report.temperature,
            report.inflation,
            cp.optimal_temperature(diagonal.predict(features[40:]), unit * y[40:]),
            *(each.optimal_temperature(name) for each in comparisons for name in cp.DIVERGENCES),
        ]

    assert_allclose(measure(1e9 if seed % 2 else 1e-9), measure(1), rtol=2e-5)
