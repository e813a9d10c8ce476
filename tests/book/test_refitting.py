"""The optimisers and samplers that chapter 15 writes out, checked against NumPyro's."""

from types import SimpleNamespace

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ..environment import ROOT, require

require("jax", "numpyro")

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpyro  # noqa: E402
import numpyro.distributions as dist  # noqa: E402
from numpyro.diagnostics import split_gelman_rubin  # noqa: E402
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, init_to_value  # noqa: E402
from numpyro.infer.autoguide import AutoNormal  # noqa: E402

PRIOR_VARIANCE = 2.0
FAMILIES = {"poisson": lambda a: dist.Poisson(jnp.exp(a)), "logistic": dist.BernoulliLogits}


@pytest.fixture(scope="module")
def chapter():
    names = {}
    with plt.rc_context():
        for cell in nbformat.read(ROOT / "notebooks/15_refitting.ipynb", as_version=4).cells:
            if "tested" in cell.metadata.get("tags", []):
                exec(cell.source, names)
    return SimpleNamespace(**names)


def linear_problem(family):
    """Fewer training points than weights, so that the prior matters at new points."""
    rng = np.random.default_rng(0)
    features = 0.3 * (rng.standard_normal((20, 1)) + 0.7 * rng.standard_normal((20, 16)))
    a = features[:12] @ rng.normal(0.3, 0.5, 16)
    y = rng.poisson(np.exp(a)) if family == "poisson" else 1 * (a > rng.logistic(size=12))

    def model():
        w = numpyro.sample("w", dist.Normal(jnp.zeros(16), PRIOR_VARIANCE**0.5).to_event(1))
        numpyro.sample("y", FAMILIES[family](features[:12] @ w), obs=y)

    return model, features[:12], y, features[8:]


def outputs(w, x):
    beta, omega, b = w
    return jnp.cos(jnp.outer(x, omega) + b) @ beta * (2 / len(beta)) ** 0.5


def network_problem(chapter, width):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 12)
    y = np.sin(2 * x) + chapter.NOISE_STD * rng.standard_normal(12)

    def model():
        prior = dist.Normal(jnp.zeros((3, width)), np.sqrt(chapter.PRIOR))
        w = numpyro.sample("w", prior.to_event(2))
        numpyro.sample("y", dist.Normal(outputs(w, x), chapter.NOISE_STD), obs=y)

    return model, x, y


def variational(model, temperature, start):
    """NumPyro's mean field for the posterior to the power 1/T, as its mean and variances."""
    cold = numpyro.handlers.scale(model, 1 / temperature)
    guide = AutoNormal(cold, init_loc_fn=init_to_value(values={"w": start}))
    adam = numpyro.optim.Adam(lambda step: 0.03 * 0.999**step)
    svi = SVI(cold, guide, adam, Trace_ELBO(num_particles=32))
    found = svi.run(jax.random.key(0), 5000, progress_bar=False).params
    return np.array(found["w_auto_loc"]), np.array(found["w_auto_scale"]) ** 2


def nuts(model):
    mcmc = MCMC(NUTS(model, max_tree_depth=8), num_warmup=300, num_samples=2500, progress_bar=False)
    mcmc.run(jax.random.key(0))
    return mcmc.get_samples()["w"]


def assert_same_gaussians(mean, variances, expected_mean, expected_variances, within):
    """Means and standard deviations agree to this share of a standard deviation."""
    std = np.sqrt(expected_variances)
    assert_allclose(mean / std, expected_mean / std, atol=within)
    assert_allclose(np.sqrt(variances), std, rtol=within)


@pytest.mark.parametrize("temperature", [1, 0.1])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_linear_fit_is_numpyros_mean_field(chapter, family, temperature):
    model, features, y, _ = linear_problem(family)
    likelihood = getattr(chapter, family)
    found = chapter.fit_mean_field(likelihood, features, y, PRIOR_VARIANCE, temperature)
    assert_same_gaussians(*found, *variational(model, temperature, jnp.zeros(16)), within=0.03)


@pytest.mark.parametrize("temperature", [1, 0.1])
def test_numpyro_stays_at_the_networks_optimum(chapter, temperature):
    model, x, y = network_problem(chapter, 4)
    start = np.random.default_rng(1).standard_normal((3, 4))
    found = chapter.fit_network(start, x, y, temperature)
    # There are many optima, so NumPyro starts from this one's mean, with its own variances.
    assert_same_gaussians(*found, *variational(model, temperature, found[0]), within=0.1)


@pytest.mark.parametrize("temperature", [1, 0.1, 0])
def test_the_networks_loss_is_the_printed_objective_and_has_its_gradient(chapter, temperature):
    _, x, y = network_problem(chapter, 4)
    parameters = np.random.default_rng(1).normal(-0.5, 0.7, 24)

    def objective(parameters):
        mean, log_std = parameters.reshape(2, 3, 4)
        variances = np.exp(2 * log_std) * (temperature > 0)
        a, v = chapter.network_moments(mean, variances, x)
        misfit = np.sum((y - a) ** 2 + v) / chapter.NOISE_STD**2
        penalty = np.sum((mean**2 + variances) / chapter.PRIOR)
        return (misfit + penalty) / 2 - temperature * log_std.sum()

    loss, gradient = chapter.network_loss(parameters, x, y, temperature)
    assert_allclose(loss, objective(parameters))
    complex_steps = [objective(parameters + 1e-20j * unit).imag for unit in np.eye(24)]
    assert_allclose(gradient, 1e20 * np.array(complex_steps), atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_linear_sampler_agrees_with_nuts(chapter, family):
    model, features, y, new = linear_problem(family)
    problem = getattr(chapter, family), features, y, PRIOR_VARIANCE
    near_mode, _ = chapter.fit_mean_field(*problem, 0.01)
    drawn = chapter.sample_linear(*problem, near_mode, new, np.random.default_rng(0))
    expected = new @ np.array(nuts(model)).T
    moments = drawn.mean(1), drawn.var(1), expected.mean(1), expected.var(1)
    assert_same_gaussians(*moments, within=0.1)


def test_the_networks_sampler_agrees_with_nuts_over_all_the_weights(chapter):
    model, x, y = network_problem(chapter, 20)
    new = np.linspace(-3, 3, 13)  # beyond the data, the frequencies' posterior matters most
    found = chapter.sample_network(20, x, y, new, np.random.default_rng(0), draws=500)
    expected = np.array(jax.vmap(lambda w: outputs(w, new))(nuts(model)))
    assert_same_gaussians(*found, expected.mean(0), expected.var(0), within=0.1)


def test_r_hat_is_numpyros_and_notices_a_stray_or_drifting_chain(chapter):
    chains = np.random.default_rng(0).standard_normal((200, 4, 3))
    chains[:, 0, 1] += 2
    chains[:, :, 2] += np.linspace(0, 3, 200)[:, None]
    found = chapter.r_hat(chains)
    assert_allclose(found, split_gelman_rubin(chains.swapaxes(0, 1)))
    assert list(found < 1.1) == [True, False, False]
