"""The recipes for linear regression, in NumPyro, PyMC and IVON, and with the exact posterior."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal, norm

import coldpost as cp

from ... import oracles
from ...environment import require
from ...reports import kinds
from .page import BLOCKS, SECTIONS, run, run_section
from .problems import cars

MODULES = {"NumPyro": "numpyro", "PyMC": "pymc", "IVON": "ivon"}
REFITS = {"NumPyro": "Refit cold in NumPyro", "PyMC": "Refit cold in PyMC"}
DATA, FIXED_NOISE = "The data", "If your fit learned its noise"
HELD_OUT, CORRELATIONS = "Let held-out rows choose", "Keep the correlations"


@cache
def prepared(problem):
    if problem == "example":
        return run_section(DATA)
    features, y = cars()
    return run_section(DATA, {"features": features, "y": y})


@cache
def followed(library, problem):
    require(MODULES[library])
    return run(BLOCKS[library], prepared(problem))


def linear_model(names):
    return names["X"], names["target"], names["noise_std"], names["prior_variance"]


def assert_draws_match(draws, model, temperature, slack=1):
    """Compare with N(μ, T·S), allowing for 4,000 draws and for the optimiser's jitter."""
    features, dense = model[0], oracles.dense(*model)
    variances = temperature * np.diag(dense.mean_field)
    assert draws.shape == (4000, features.shape[1])
    assert_allclose(draws.var(axis=0), variances, rtol=0.15 * slack)

    curves, expected = draws @ features.T, features**2 @ variances
    assert_allclose(curves.var(axis=0), expected, rtol=0.15)
    shifts = (curves.mean(axis=0) - features @ dense.mean) / np.sqrt(expected)
    assert abs(shifts).max() < 0.2 * slack


@pytest.mark.parametrize("problem", ["example", "cars"])
@pytest.mark.parametrize("library", MODULES)
def test_draws_are_the_tempered_closed_form(library, problem):
    names = followed(library, problem)
    _, exact, diagonal = oracles.refit_without_each_row(*linear_model(names))
    temperature = exact.sum() / diagonal.sum()
    assert problem == "cars" or temperature < 0.2  # so draws that were left alone would fail
    slack = 2.5 if library == "IVON" else 1  # it trains on one draw a step, the others on many
    assert_draws_match(names["draws"], linear_model(names), temperature, slack)
    assert not names["report"].needs_refit
    assert names["last"].verdict == "leave it"
    assert names["last"].cautions == cp.diagnose(names["X"], names["target"]).cautions


@pytest.mark.parametrize("library", MODULES)
def test_the_last_check_catches_an_unfinished_fit(library, capsys):
    require(MODULES[library])
    last = run(BLOCKS[library], prepared("example"), steps=1)["last"]
    assert "unfinished_mean" in kinds(last)
    assert capsys.readouterr().out.endswith(f"{last}\n")


def evidence(features, y, prior):
    """Return the evidence's σ, and γ/γ_q there."""

    def loss(noise_std):
        covariance = prior * features @ features.T + noise_std**2 * np.eye(len(y))
        return -multivariate_normal(cov=covariance).logpdf(y)

    noise_std = minimize_scalar(loss, bounds=(y.std() / 20, y.std())).x
    dense = oracles.dense(features, y, noise_std, prior)
    gamma, gamma_q = (np.sum(1 - np.diag(c) / prior) for c in (dense.exact, dense.mean_field))
    return noise_std, gamma / gamma_q


def test_the_noise_is_fixed_under_a_readers_own_prior():
    names = run(BLOCKS[FIXED_NOISE], prepared("cars") | {"prior_variance": 1e-3})
    assert_allclose(names["noise_std"], evidence(names["X"], names["target"], 1e-3)[0], rtol=1e-3)


@pytest.mark.parametrize("problem", ["example", "cars"])
@pytest.mark.parametrize("library", REFITS)
def test_a_cold_refit_learns_the_evidences_noise(library, problem):
    names = run(BLOCKS[REFITS[library]], followed(library, problem))
    features, y, _, prior = linear_model(names)
    noise_std, temperature = evidence(features, y, prior)
    assert_allclose(names["learned_noise_std"], noise_std, rtol=0.02)
    assert_draws_match(names["draws"], (features, y, noise_std, prior), temperature)
    assert names["last"].fit.noise_std == names["learned_noise_std"]
    assert not names["last"].needs_refit


def test_cooling_in_pymc_leaves_other_variables_alone():
    names = followed("PyMC", "example")
    pm = names["pm"]
    with pm.Model():
        pm.Normal("other")
        pm.Normal("w", shape=3)
        approx = pm.MeanField()
    before = approx.std_data
    names["cool"](approx, "w", 0.25)
    assert_allclose(approx.std_data["w"], before["w"] / 2)
    assert approx.std_data["other"] == before["other"]


def with_an_intercept(names, features, y):
    """Return the raw columns and a constant, and their weights' dense mean and covariance."""
    features, y = features.to_numpy(float), y.to_numpy(float).ravel()
    design = np.c_[features, np.ones(len(y))]
    priors = names["prior_variance"] * y.var() / features.var(axis=0, ddof=1)
    noise = names["noise_std"] ** 2 * y.var()
    covariance = np.linalg.inv(design.T @ design / noise + np.diag(np.r_[1 / priors, 0]))
    return design, covariance @ design.T @ y / noise, covariance


def test_the_exact_posterior_gives_intervals_in_raw_units_and_the_next_candidate():
    names = run(BLOCKS[CORRELATIONS][:1], prepared("cars"))
    design, mean, covariance = with_an_intercept(names, *cars())
    expected = norm.interval(0.95, mean[:-1], np.sqrt(np.diag(covariance))[:-1])
    assert_allclose([names["low"], names["high"]], expected, rtol=1e-3)
    bounds = design @ mean + 2 * np.sqrt(np.diag(design @ covariance @ design.T))
    assert_allclose(names["y"].mean() + names["y"].std() * names["bound"], bounds, atol=1e-4)
    assert names["chosen"] == bounds.argmax()


@pytest.mark.parametrize("n_candidates", [30, 392])
def test_an_average_keeps_the_correlations_and_the_intercepts_doubt(n_candidates):
    candidates = cars()[0][:n_candidates]
    names = run(BLOCKS[CORRELATIONS][:1], prepared("cars") | {"features": candidates})
    design, mean, covariance = with_an_intercept(names, *cars())
    rows = design[:n_candidates]
    assert_allclose(names["average_mean"], np.mean(rows @ mean), rtol=1e-5)
    assert_allclose(names["average_std"] ** 2, np.mean(rows @ covariance @ rows.T), rtol=1e-3)


def test_the_functions_of_exact_draws_are_those_of_a_model_with_an_intercept():
    names = prepared("cars")
    draws = names["fit"].exact.sample(20_000, rng=0)
    functions = names["functions"](draws, cars()[0][:40], names["noise_std"])
    design, mean, covariance = with_an_intercept(names, *cars())
    rows = design[:40]
    assert_allclose(functions.mean(axis=0), rows @ mean, atol=0.03)
    assert_allclose(np.cov(functions.T), rows @ covariance @ rows.T, rtol=0.05, atol=0.01)


@pytest.mark.filterwarnings("ignore:The evidence drives")  # on a seed with little signal
def test_error_bars_cover_the_truth_over_seeds_on_frames_far_from_zero():
    covered = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(60, 3))
        features = pd.DataFrame(x * [1, 1e-3, 1e4] + [1e6, 0, 0]).assign(constant=14.62)
        weights = rng.normal(size=3)
        truth = 1e5 + x @ weights
        y = pd.Series(truth + rng.normal(0, 0.5, 60))
        names = run(BLOCKS[CORRELATIONS][:1], run_section(DATA, {"features": features, "y": y}))

        # The libraries' cooled draws have this distribution, as the first test shows.
        draws = names["report"].posterior.sample(400, rng=rng)
        functions = names["functions"](draws, features, names["noise_std"])
        low, high = np.quantile(functions, [0.025, 0.975], axis=0)
        covered.append(
            {
                "average": abs(names["average_mean"] - truth.mean()) < 1.96 * names["average_std"],
                "coefficient": names["low"][0] < weights[0] < names["high"][0],
                "functions": np.mean((low < truth) & (truth < high)),
            }
        )
    shares = pd.DataFrame(covered).mean()
    assert shares.between(0.9, 0.99).all(), shares


def test_the_low_rank_stand_in_is_close_to_the_exact_posterior():
    names = run(BLOCKS[CORRELATIONS][:1], prepared("example"))
    call = "report.fit.low_rank(np.ceil(report.effective_parameters))"
    assert f"`{call}`" in SECTIONS[CORRELATIONS]
    found = eval(call, names).predict(names["X"]).variance
    assert_allclose(found, names["posterior"].predict(names["X"]).variance, rtol=0.1)


def test_held_out_rows_choose_intervals_that_cover_in_the_units_of_y():
    assert run(BLOCKS[HELD_OUT], prepared("example"))["std"] == pytest.approx(0.15, rel=0.2)

    covered = []
    for seed in range(10):
        auto = pd.concat(cars(), axis=1).assign(constant=14.62).sample(frac=1, random_state=seed)
        features, y = auto.drop(columns="mpg"), auto[["mpg"]] + 1e5
        names = run_section(DATA, {"features": features[:100], "y": y[:100]})
        names |= {"held_features": features[100:250], "held_y": y[100:250]}
        names = run_section(HELD_OUT, names | {"new_features": features[250:]})
        covered.append(np.mean(abs(y["mpg"][250:] - names["mean"]) < 1.96 * names["std"]))
    assert 0.92 < np.mean(covered) < 0.98
