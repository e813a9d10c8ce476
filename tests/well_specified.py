"""Problems drawn from the very model that is fitted, for counting false alarms.

`python -m tests.well_specified FIRST LAST` counts them over those seeds.
"""

import sys
import warnings

import numpy as np
from scipy.optimize import least_squares, minimize
from scipy.special import expit

import coldpost as cp

KINDS = ("gaussian", "correlated", "fourier", "fourier, gaussian inputs", "radial")


def draw_features(kind, n, d, rng):
    if kind in ("gaussian", "correlated"):
        shared = rng.normal(size=(n, 3)) @ rng.normal(size=(3, d))
        features = rng.normal(size=(n, d))
        if kind == "correlated":
            features += shared
        return features / np.sqrt(d)
    columns = int(rng.integers(1, 4))
    lengthscale = rng.uniform(0.5, 2)
    x = rng.normal(size=(n, columns)) if "gaussian" in kind else rng.uniform(-2, 2, (n, columns))
    if kind == "radial":
        return cp.RadialBasis(rng.uniform(-2, 2, (d, columns)), lengthscale)(x) * np.sqrt(4 / d)
    return cp.RandomFourierFeatures(d, columns, lengthscale, rng)(x)


def log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def regression(seed):
    """Diagnose 20 to 1,000 rows of 3 to 300 features. Odd seeds are told σ and α."""
    rng = np.random.default_rng(seed)
    n, d, noise_std = log_uniform(rng, [20, 3, 0.05], [1000, 300, 0.5])
    features = draw_features(KINDS[seed % 5], int(n), int(d), rng)
    y = features @ rng.normal(size=int(d)) + rng.normal(0, noise_std, int(n))
    given = {"noise_std": noise_std, "prior_variance": 1.0} if seed % 2 else {}
    return cp.diagnose(features, y, **given)


def _outputs(seed, rng, columns, spread):
    """Draw 100 to 1,000 rows of 3 to 100 features, with an α that lets the outputs vary.

    Without that, many draws would have no signal, and "explains nothing" would be true of them.
    """
    n, d = log_uniform(rng, [100, 3], [1000, 100]).astype(int)
    features = draw_features(KINDS[seed % 5], n, d, rng)
    outputs = features @ rng.normal(size=(d, columns))
    scale = spread / np.sqrt(np.mean(np.var(outputs, axis=0)))
    given = {"prior_variance": scale**2} if seed % 2 else {}
    return features, scale * outputs, given


def classifier(seed):
    """Two classes, or three for one seed in three. The logits vary by 1.5 to 3.

    It is drawn again until there are ten of each class, as anyone who fits one would want.
    """
    rng = np.random.default_rng(seed)
    classes = 2 if seed % 3 else 3
    n_logits = 1 if classes == 2 else 3
    labels = np.zeros(1, dtype=int)
    while np.bincount(labels, minlength=classes).min() < 10:
        features, logits, given = _outputs(seed, rng, n_logits, rng.uniform(1.5, 3))
        if classes == 2:
            logits = np.c_[0 * logits, logits]
        labels = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    return cp.diagnose_classifier(features, labels, **given)


def counts(seed):
    """The log rates vary by 0.5 to 1, and the exposures by a factor of ten."""
    rng = np.random.default_rng(seed)
    features, log_rates, given = _outputs(seed, rng, 1, rng.uniform(0.5, 1))
    offset = np.log(rng.uniform(1, 10, len(features))) - log_rates.mean()
    y = rng.poisson(np.exp(log_rates[:, 0] + offset))
    return cp.diagnose_counts(features, y, offset=offset, **given)


def _tanh(weights, x):
    """The Jacobian and outputs of one hidden layer of tanh units, with biases."""
    x = np.c_[x, np.ones(len(x))]
    table = weights[:-1].reshape(x.shape[1] + 1, -1)
    hidden, last = np.tanh(x @ table[:-1]), table[-1]
    inner = (x[:, :, None] * (last * (1 - hidden**2))[:, None]).reshape(len(x), -1)
    return np.c_[inner, hidden, x[:, -1]], hidden @ last + weights[-1]


def _teacher(rng):
    """Draw 100 to 400 rows, and 3 to 12 units from the prior. Start the fit near the truth."""
    n, width = log_uniform(rng, [100, 3], [400, 13]).astype(int)
    x = rng.uniform(-2, 2, (n, rng.integers(1, 4)))
    weights = rng.normal(size=(x.shape[1] + 2) * width + 1)
    return x, _tanh(weights, x)[1], weights


def network(seed):
    """A regression network at its MAP fit. Odd seeds are told σ and α."""
    rng = np.random.default_rng(seed)
    x, f, weights = _teacher(rng)
    noise_std = log_uniform(rng, 0.05, 0.5) * f.std()
    y = rng.normal(f, noise_std)
    weights = least_squares(
        lambda w: np.r_[(_tanh(w, x)[1] - y) / noise_std, w],
        weights,
        lambda w: np.r_[_tanh(w, x)[0] / noise_std, np.eye(len(w))],
        max_nfev=40,
    ).x
    given = {"noise_std": noise_std, "prior_variance": 1.0} if seed % 2 else {}
    return cp.diagnose_network([(*_tanh(weights, x), y)], mean=weights, **given)


def network_classifier(seed):
    """A network of one logit at its MAP fit, drawn until its logits vary by 1.5 about zero."""
    rng = np.random.default_rng(seed)
    x, f, weights = _teacher(rng)
    while f.std() < max(1.5, abs(f.mean())):
        x, f, weights = _teacher(rng)
    y = rng.random(len(f)) < expit(f)

    def loss(w):
        jacobian, f = _tanh(w, x)
        return np.sum(np.logaddexp(0, f) - y * f) + w @ w / 2, (expit(f) - y) @ jacobian + w

    weights = minimize(loss, weights, jac=True, method="L-BFGS-B").x
    given = {"prior_variance": 1.0} if seed % 2 else {}
    return cp.diagnose_network([(*_tanh(weights, x), y)], "classification", mean=weights, **given)


PROBLEMS = regression, classifier, counts, network, network_classifier


def false_alarms(problem, seeds):
    """Return the first caution of each report that has one."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The evidence")
        return [report.cautions[0] for report in map(problem, seeds) if report.cautions]


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]), int(sys.argv[2]) + 1)
    for problem in PROBLEMS:
        print(f"{problem.__name__}: {len(false_alarms(problem, seeds))} of {len(seeds)}")
