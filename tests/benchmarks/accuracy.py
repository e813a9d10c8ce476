"""The worst error against mpmath over the hard designs, beside the textbook inverse's."""

import numpy as np

import coldpost as cp

from .. import oracles


def ours(features: np.ndarray, y: np.ndarray, new: np.ndarray, noise_std: float) -> dict:
    report = cp.diagnose(features, y, noise_std=noise_std, prior_variance=1)
    return {
        "variances": report.fit.exact.predict(new).epistemic_variance,
        "leverages": report.fit.exact.predict(features).epistemic_variance / noise_std**2,
        "temperature": report.temperature,
    }


def textbook(features: np.ndarray, y: np.ndarray, new: np.ndarray, noise_std: float) -> dict:
    dense = oracles.dense(features, y, noise_std, 1)
    leverages, temperature = oracles.leave_one_out(
        features, dense.exact, dense.precision, noise_std**2
    )
    return {
        "variances": oracles.along(dense.exact, new),
        "leverages": leverages,
        "temperature": temperature,
    }


def worst_errors() -> list[dict]:
    """Return one record per σ. An error of 1 stands for no correct digits, or a failure."""
    records = []
    for noise_std in np.geomspace(1, 1e-8, 17).tolist():
        worst = {"ours": 0.0, "textbook": 0.0}
        for features, new in oracles.hard_designs().values():
            y = np.zeros(len(features))
            truth = oracles.precise(features, y, new, noise_std)
            for method in (ours, textbook):
                try:
                    with np.errstate(all="ignore"):
                        computed = method(features, y, new, noise_std)
                    errors = [np.max(abs(computed[key] / truth[key] - 1)) for key in computed]
                    error = np.max(errors)
                except np.linalg.LinAlgError:
                    error = 1.0
                worst[method.__name__] = max(worst[method.__name__], float(np.fmin(error, 1)))
        records.append({"noise_std": noise_std, **worst})
    return records
