"""A program written against release 3a684c6."""

import numpy as np

import coldpost as cp
from coldpost.estimator import ColdPosteriorRegressor
from coldpost.experiments import Regime
from coldpost.features import Standardiser

COMMIT = "3a684c6"
MODULES = ["coldpost"] + [
    f"coldpost.{name}"
    for name in (
        *("comparison", "diagnosis", "estimator", "experiments", "features"),
        *("fitting", "plots", "posterior", "sweeps", "tables"),
    )
]
STILL_THE_SAME = {}  # none of its results has needed correcting
_rng = np.random.default_rng(0)
X, NEW = _rng.uniform(-2, 2, (24, 2)), _rng.uniform(-3, 3, (4, 2))
Y = np.sin(X[:, 0]) + X[:, 1] / 2 + _rng.normal(0, 0.2, 24)
GIVEN = {"noise_std": 0.2, "prior_variance": 1.0}


def basis(width):
    return cp.RandomFourierFeatures(width, 2, 2.0, rng=1)


def objects():
    """One of everything that a user might have pickled, by every route."""
    tall, wide = basis(8)(X), basis(30)(X)
    fits = {
        "tall": cp.fit(tall, Y),
        "wide": cp.fit(wide, Y, **GIVEN),
        "stable": cp.fit(wide, Y, noise_std=1e-5, prior_variance=1),
        "per-feature": cp.fit(tall, Y, prior_variance=np.arange(1, 9)),
    }
    fit, report = fits["tall"], cp.diagnose(tall, Y)
    return {
        **{f"{name} fit": each for name, each in fits.items()},
        "exact": fit.exact,
        "wide exact": fits["wide"].exact,
        "cooled": fit.mean_field.at_temperature(0.25),
        "low rank": fit.low_rank(3),
        "prediction": fit.mean_field.predict(tall).at_temperature(0.5),
        "sweep": cp.sweep_temperature(fit.mean_field.predict(tall), Y, [0.1, 1, 10]),
        "comparison": cp.compare(fit.exact, fit.mean_field, tall),
        "joint comparison": cp.compare(fit.exact, fit.mean_field, tall, joint=True),
        "report": report,
        "own report": cp.diagnose(wide, Y, variances=np.full(30, 0.1), **GIVEN),
        "check": report.check(basis(8)(NEW), 1.05),
        "basis": basis(8),
        "bumps": cp.RadialBasis(X[:3], 2),
        "standardiser": Standardiser(X),
        "trial": Regime(n_train=6, n_features=4, n_test=3).trial(0).fit,
        "estimator": ColdPosteriorRegressor(12, lengthscale=2, random_state=0).fit(X, Y + 1000),
        "cold estimator": ColdPosteriorRegressor(
            12, lengthscale=2, temperature=0.01, random_state=0, **GIVEN
        ).fit(X, Y),
    }


def results(thing):
    """Return every number that the release lets a user read from `thing`."""

    def read(*names):
        return [getattr(thing, name) for name in names]

    def rows(posterior):
        return basis(len(posterior.mean))(NEW)

    match type(thing).__name__:
        case "Fit":
            parts = read("noise_std", "prior_variance", "log_evidence", "effective_parameters")
            parts += map(results, [thing.exact, thing.mean_field, thing.low_rank(2)])
        case "Posterior":
            parts = read("mean", "variances", "noise_std", "temperature")
            parts += [thing.covariance()[0], results(thing.predict(rows(thing)))]
        case "Prediction":
            parts = [*read("mean", "variance", "epistemic_variance"), thing.interval(0.9)]
        case "Sweep":
            parts = read("temperatures", "values", "best_temperature", "at_edge")
        case "Comparison":
            parts = [thing.divergence(name, 0.5) for name in cp.DIVERGENCES]
        case "Diagnosis":
            parts = read("temperature", "inflation", "epistemic_inflation", "pointwise_inflation")
            parts += read("scores", "coverage", "effective_parameters", "distance_from_optimum")
            parts += [results(thing.posterior), results(thing.check(rows(thing.posterior)))]
        case "Overconfidence":
            parts = read("factors", "threshold", "rows")
        case "ColdPosteriorRegressor":
            parts = read("lengthscale_", "noise_std_", "prior_variance_", "temperature_")
            parts += [thing.predict(NEW, return_std=True), results(thing.posterior_)]
            parts += [thing.features(NEW), thing.diagnosis_.temperature]
        case _:
            parts = [thing(NEW)]
    return flatten(parts)


def flatten(parts):
    return np.concatenate([np.ravel(part) for part in parts]).tolist()
