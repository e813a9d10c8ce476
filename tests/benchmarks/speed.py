"""Time and memory, each measured side by side with what it is compared to.

A limit on time is there to catch a regression, so it leaves room for a noisy machine.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import dtrmm
from sklearn.linear_model import BayesianRidge

import coldpost as cp

from .. import oracles
from .measure import Row, peak, race

GIVEN = {"noise_std": 0.5, "prior_variance": 1.0}
GRID = np.geomspace(1e-3, 1e2, 100)
JOINT = ("forward_kl", "reverse_kl", "hellinger", "variance_gap")


def data(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Independent Gaussian features, with y drawn from the model."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((n, d))
    features /= np.sqrt(d)
    return features, features @ rng.standard_normal(d) + 0.5 * rng.standard_normal(n)


def means(features: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    fit = cp.fit(features, y, **GIVEN)
    return fit.exact.mean, fit.mean_field.mean


def against_bayesian_ridge(
    features: np.ndarray, y: np.ndarray, new: np.ndarray, goal: float
) -> Row:
    fit = cp.fit(features, y)
    dense = oracles.dense(features, y, fit.noise_std, fit.prior_variance)
    assert_allclose(
        fit.exact.predict(new).epistemic_variance, oracles.along(dense.exact, new), 1e-6
    )
    return race(
        f"fit by evidence, {len(y):,} × {new.shape[1]:,}, and predict {len(new):,} rows",
        lambda: cp.fit(features, y).exact.predict(new).variance,
        "BayesianRidge",
        lambda: BayesianRidge(fit_intercept=False).fit(features, y).predict(new, return_std=True),
        faster_by=goal,
        rounds=3,
    )


def tall() -> Iterator[Row]:
    features, y = data(100_000, 500)
    dense = oracles.dense(features, y, **GIVEN)
    assert_allclose(means(features, y), [dense.mean] * 2)
    _, temperature = oracles.leave_one_out(features, dense.exact, dense.precision, 0.25)
    assert_allclose(cp.diagnose(features, y, **GIVEN).temperature, temperature)
    triangle = np.asfortranarray(np.linalg.cholesky(dense.exact).T)
    narrow = features[:, :50].copy()
    groups = np.arange(len(y)) // 10

    def fit(rows: int = len(y)) -> object:
        return means(features[:rows], y[:rows])

    def diagnose(rows: int = len(y), **options) -> object:
        return cp.diagnose(features[:rows], y[:rows], **GIVEN, **options)

    def syrk() -> object:
        return features.T @ features  # NumPy hands this to syrk, in the same BLAS that fit uses

    def predict() -> cp.Prediction:
        return cp.fit(features, y).exact.predict(features)

    yield race("fit and both means, 100,000 × 500", fit, "one syrk", syrk, at_most=1.6, rounds=9)
    yield race(
        "fit by evidence and exact prediction, 100,000 × 500",
        predict,
        "one syrk and one trmm",
        lambda: (syrk(), dtrmm(1.0, triangle, features.T)),
        at_most=1.4,
        rounds=7,
    )
    yield against_bayesian_ridge(features, y, features, 4)
    yield race("diagnose, 100,000 × 500", diagnose, "fit", fit, at_most=5, rounds=7)
    yield race(
        "diagnose with groups of ten rows, 100,000 × 500",
        lambda: diagnose(groups=groups),
        "fit",
        fit,
        at_most=6,
    )
    for call in (fit, diagnose):
        work = f"{call.__name__}, 100,000 × 500"
        tenth = partial(call, 10_000)
        yield race(work, call, "a tenth of the rows", tenth, at_most=15, rounds=3)
    yield race("fit, 100,000 × 500", fit, "a tenth of the columns", lambda: means(narrow, y))
    yield peak(
        "fit, predict and sweep, 100,000 × 500",
        lambda: cp.sweep_temperature(predict(), y, GRID),
        "the input",
        features.nbytes,
        at_most=0.25,
    )
    yield from large_groups()


def large_groups() -> Iterator[Row]:
    """Groups with more rows than weights: given, or made by the check on rows that tie in y."""
    features, y = data(100_000, 200)

    def in_groups_of(size: int) -> Callable:
        return partial(cp.diagnose, features, y, **GIVEN, groups=np.arange(len(y)) // size)

    work = "diagnose with groups of 201 rows, 100,000 × 200"
    yield race(work, in_groups_of(201), "groups of 200", in_groups_of(200), at_most=2, rounds=3)
    whole = partial(cp.diagnose, features, np.round(10 * y))
    continuous = partial(cp.diagnose, features, y)
    work = "diagnose with y in whole numbers, 100,000 × 200"
    yield race(work, whole, "a continuous y", continuous, at_most=3, rounds=9)
    yield peak(work, whole, "the input", features.nbytes, at_most=0.25)


def wide() -> Iterator[Row]:
    features, y = data(1_200, 5_000)
    yield against_bayesian_ridge(features[:200], y[:200], features[200:], 50)

    features, y = data(500, 100_000)
    kernel = features @ features.T + 0.25 * np.eye(500)
    assert_allclose(means(features, y)[0], np.linalg.solve(kernel, y) @ features, atol=1e-12)
    fit = partial(means, features, y)
    narrow = features[:, :10_000].copy()
    yield race("fit, 500 × 100,000", fit, "a tenth of the columns", lambda: means(narrow, y))
    diagnose = partial(cp.diagnose, features, y, **GIVEN)
    yield peak("diagnose, 500 × 100,000", diagnose, "the input", features.nbytes, at_most=1.5)

    work = "100 exact draws, 500 × 100,000"
    sample = partial(cp.fit(features, y, **GIVEN).exact.sample, 100, rng=0)
    yield race(work, sample, "fit", fit, at_most=2)
    yield peak(work, sample, "the draws", sample().nbytes, at_most=3)


def joint() -> Iterator[Row]:
    features, y = data(1_600, 500)
    new = features[:600]
    features, y = features[600:], y[600:]
    fit = cp.fit(features, y, **GIVEN)
    dense = oracles.dense(features, y, **GIVEN)

    def ours() -> list:
        comparison = cp.compare(fit.exact, fit.mean_field, new, joint=True)
        return [comparison.sweep(name, GRID).values for name in JOINT]

    def by_cholesky() -> np.ndarray:
        def factor(matrix: np.ndarray) -> tuple:
            result = cho_factor(matrix, check_finite=False)
            return result, 2 * np.log(np.diag(result[0])).sum()

        noise = 0.25 * np.eye(600)
        p = new @ dense.exact @ new.T + noise
        epistemic = new @ dense.mean_field @ new.T
        p_factor, p_det = factor(p)
        curves = []
        for temperature in GRID:
            q = temperature * epistemic + noise
            q_factor, q_det = factor(q)
            forward = np.trace(cho_solve(q_factor, p, check_finite=False)) - 600 + q_det - p_det
            reverse = np.trace(cho_solve(p_factor, q, check_finite=False)) - 600 + p_det - q_det
            hellinger = -np.expm1((p_det + q_det) / 4 - factor((p + q) / 2)[1] / 2)
            curves.append([forward / 2, reverse / 2, hellinger, np.sum((p - q) ** 2)])
        return np.transpose(curves)

    assert_allclose(ours(), by_cholesky())
    work = "four joint divergences, 600 rows, d = 500, 100 temperatures"
    yield race(work, ours, "a Cholesky solve at each T", by_cholesky, faster_by=20, rounds=3)
