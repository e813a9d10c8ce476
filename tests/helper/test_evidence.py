from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge

import coldpost as cp
from coldpost import fitting
from coldpost._numerics import solver
from coldpost._numerics.search import minimise
from coldpost._numerics.tridiagonal import Tridiagonal
from coldpost.experiments import real_data_trial

from .. import oracles


def best_by_brute_force(features, y, noise_stds, prior_variances):
    """The highest evidence on a grid, from the SVD of the features."""
    left, singular, _ = np.linalg.svd(features)
    eigenvalues = np.pad(singular**2, (0, len(y) - len(singular)))
    squares = (y @ left) ** 2
    best = -np.inf
    for noise_std in noise_stds:
        variances = noise_std**2 + np.outer(prior_variances, eigenvalues)
        best = max(best, -np.sum(np.log(2 * np.pi * variances) + squares / variances, 1).min() / 2)
    return best


def assert_is_the_maximum(fit, features, y):
    near = np.geomspace(0.8, 1.25, 11)
    stds = np.append(y.std() * np.geomspace(1e-7, 2, 150), fit.noise_std * near)
    priors = np.append(y.var() * np.geomspace(1e-8, 1e14, 150), fit.prior_variance * near)
    at_ours = best_by_brute_force(features, y, [fit.noise_std], [fit.prior_variance])
    assert best_by_brute_force(features, y, stds, priors) < at_ours + 1e-6
    # Any float64 factorisation, the one above included, may get each of the n terms wrong by ε
    # times the condition number. On naval that is 1e13, and the rows' order alone moves 0.1 nats.
    condition = np.linalg.norm(features, 2) * np.sqrt(fit.prior_variance) / fit.noise_std
    rounding = len(y) * np.finfo(float).eps * condition
    assert fit.log_evidence == pytest.approx(at_ours, abs=rounding, rel=1e-9)


def test_evidence_fit_matches_bayesian_ridge():
    features, y, new = oracles.problem(200, 12)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    ridge = BayesianRidge(fit_intercept=False, tol=1e-12, **flat).fit(features, y)
    fit = cp.fit(features, y)
    assert fit.noise_std == pytest.approx(ridge.alpha_**-0.5, rel=1e-5)
    assert fit.prior_variance == pytest.approx(1 / ridge.lambda_, rel=1e-5)
    expected = ridge.predict(new, return_std=True)[1] ** 2
    assert fit.exact.predict(new).variance == pytest.approx(expected, rel=1e-5)
    assert not fit.at_edge


@pytest.mark.parametrize(
    "given", [{}, {"noise_std": 0.5}, {"prior_variance": 0.2}, {"prior_variance": np.arange(1, 13)}]
)
def test_what_is_given_is_kept_and_the_rest_maximises_the_dense_evidence(given):
    features, y, _ = oracles.problem(50, 12)
    fit = cp.fit(features, y, **given)
    chosen = {"noise_std": fit.noise_std, "prior_variance": fit.prior_variance}
    assert fit.log_evidence == pytest.approx(oracles.log_evidence(features, y, **chosen))
    for name, value in chosen.items():
        if name in given:
            assert np.array_equal(value, given[name])
            continue
        for factor in [0.999, 1.001, *np.geomspace(0.01, 100, 20)]:
            moved = chosen | {name: value * factor}
            assert oracles.log_evidence(features, y, **moved) < fit.log_evidence


def test_evidence_finds_a_peak_that_a_gram_matrix_cannot_see():
    rng = np.random.default_rng(0)
    base, hidden = rng.standard_normal((2, 200))
    features = np.column_stack([base, base + 1e-9 * hidden])
    y = hidden + base + 0.1 * rng.standard_normal(200)
    assert cp.fit(features, y).noise_std == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize("name", ["energy", "naval"])
def test_brute_force_finds_no_higher_evidence_on_nearly_noiseless_data(shared, name):
    data = np.loadtxt(shared / "uci" / f"{name}.csv", delimiter=",", skiprows=1)
    trial = real_data_trial(data[:, :-1], data[:, -1], seed=0)
    _, features, y = trial.train
    assert_is_the_maximum(trial.fit, features, y)
    assert_is_the_maximum(cp.fit(features, y), features, y)


@pytest.mark.parametrize(("n", "d"), [(10, 200), (40, 3)])
def test_noiseless_data_stop_at_the_floor_with_a_warning(n, d):
    features, _, _ = oracles.problem(n, d)
    y = features @ features.sum(axis=0)
    with pytest.warns(UserWarning, match="floor of 1e-08"):
        fit = cp.fit(features, y)
    assert fit.at_edge
    assert fit.noise_std == pytest.approx(1e-8 * np.sqrt(np.mean(y**2)))


@pytest.mark.parametrize("column", [np.ones(4), np.zeros(4)])
def test_features_that_explain_nothing_are_reported(column):
    with pytest.warns(UserWarning, match="explain nothing"):
        fit = cp.fit(column[:, None], [1, -1, 1, -1])
    assert fit.at_edge
    assert fit.noise_std == pytest.approx(1)


@pytest.fixture
def wiggle():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 80)
    return (
        lambda length: cp.RadialBasis(np.linspace(-3, 3, 25), length),
        x,
        np.sinc(x) + 0.05 * rng.standard_normal(80),
    )


def test_lengthscale_search_matches_a_fine_grid_in_25_tries(wiggle):
    make_basis, x, y = wiggle
    best = max(
        cp.fit(make_basis(length)(x), y).log_evidence for length in np.geomspace(0.1, 3, 150)
    )
    calls = []
    found = cp.search_lengthscale(lambda length: calls.append(length) or make_basis(length), x, y)
    assert found.fit.log_evidence > best - 0.05
    assert 0 < len(calls) <= 25
    assert not found.at_edge


def stable_search(make_basis, x, y, bounds, noise_std=None, prior_variance=None):
    """The same search, with a QR and an SVD at every lengthscale."""

    def cost(lengthscale):
        request = solver.checked_request(make_basis(lengthscale)(x), y, noise_std, prior_variance)
        return -cp.Fit(*solver.stable_route(request)).log_evidence

    return minimise(cost, *bounds, points=11, tolerance=0.03, budget=25)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"noise_std": 0.1},
        {"prior_variance": 2.0},
        {"noise_std": 0.1, "prior_variance": 2.0},
        {"prior_variance": np.geomspace(0.1, 10, 30)},
    ],
)
@pytest.mark.parametrize(("n", "noise_std"), [(20, 0.1), (30, 0.1), (90, 0.1), (90, 1e-7)])
def test_the_quick_scan_ends_where_a_stable_one_does(n, noise_std, given):
    rng = np.random.default_rng(n)
    x = rng.uniform(-2, 2, (n, 2))
    y = np.sin(x[:, 0]) + x[:, 1] ** 2 / 4 + noise_std * rng.standard_normal(n)
    problem = partial(cp.RandomFourierFeatures, 30, 2, rng=0), x, y, (0.05, 50)
    found = fitting.best_lengthscale(*problem, **given)
    assert found.lengthscale == pytest.approx(stable_search(*problem, **given), rel=1e-4)
    assert found.fit.spectrum.stable


@pytest.mark.filterwarnings("ignore:The features are so large")
@pytest.mark.parametrize("name", ["energy", "naval"])
def test_the_quick_scan_ends_where_a_stable_one_does_on_nearly_noiseless_data(shared, name):
    data = np.loadtxt(shared / "uci" / f"{name}.csv", delimiter=",", skiprows=1)
    trial = real_data_trial(data[:, :-1], data[:, -1], seed=1, n_centres=150, max_rows=600)
    x, _, y = trial.train
    spread = np.sqrt(x.var(axis=0).sum())
    make_basis = partial(cp.RadialBasis, trial.basis.centres)
    expected = stable_search(make_basis, x, y, (spread / 30, spread * 30))
    assert trial.basis.lengthscale == pytest.approx(expected, rel=1e-4)


def test_an_easy_search_makes_one_full_factorisation(wiggle, monkeypatch):
    calls, factorise = [], solver.factorise
    monkeypatch.setattr(solver, "factorise", lambda *a, **k: calls.append(1) or factorise(*a, **k))
    cp.search_lengthscale(*wiggle, bounds=(0.1, 1.5))
    assert len(calls) == 1


def test_the_search_starts_again_if_its_winner_hid_a_higher_peak():
    base, hidden, other, noise = np.random.default_rng(0).standard_normal((4, 200))
    y = base + hidden + 0.1 * noise

    def make_basis(length):
        """What a Gram matrix sees is best at ℓ = 1. What it cannot see is best at ℓ = 3."""
        seen = base + 0.02 * np.log(length) * (other - hidden * np.sign(np.log(length)))
        faint = hidden + 0.3 * np.log(length / 3) * other
        return lambda _: np.column_stack([seen, seen + 1e-9 * faint])

    found = cp.search_lengthscale(make_basis, base, y, bounds=(0.1, 10))
    assert found.lengthscale == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize(("n", "d"), [(30, 6), (6, 30), (7, 7), (5, 1), (1, 3), (3000, 100)])
@pytest.mark.parametrize("rank", [2, 100])
def test_the_tridiagonal_form_gives_the_terms_of_the_evidence(n, d, rank):
    features, y, _ = oracles.problem(n, d)
    features = features[:, np.arange(d) % rank]
    scale = np.geomspace(0.5, 3, d)
    stacked = np.vstack([features * scale, np.sqrt(0.4) * np.eye(d)])
    misfit = np.linalg.lstsq(stacked, np.append(y, np.zeros(d)))[1][0]
    log_determinant = np.linalg.slogdet(stacked.T @ stacked / 0.4)[1]
    assert Tridiagonal(features, y, scale).terms(0.4) == pytest.approx((log_determinant, misfit))


def test_evidence_that_rises_until_rounding_takes_over_is_reported():
    base, hidden = np.random.default_rng(0).standard_normal((2, 200))
    features = np.column_stack([base, base + 1e-13 * hidden])
    with pytest.warns(UserWarning, match="still rises with prior_variance"):
        fit = cp.fit(features, 100 * hidden, noise_std=1e-3)
    assert fit.at_edge


def test_a_narrow_deep_dip_beats_a_broad_one_that_the_grid_prefers():
    def cost(x):
        return min((np.log10(x) - 1) ** 2, 100 * (np.log10(x) - 3.15) ** 2 - 1)

    assert minimise(cost, 1, 1e4, points=9) == pytest.approx(10**3.15)


def test_a_lengthscale_on_the_boundary_is_reported(wiggle):
    with pytest.warns(UserWarning, match="edge of the lengthscale search"):
        found = cp.search_lengthscale(*wiggle, bounds=(0.02, 0.1))
    assert found.at_edge
    assert found.lengthscale == 0.1
