"""Textbook formulas, written without coldpost, for tests and benchmarks to compare with."""

from types import SimpleNamespace

import mpmath
import numpy as np
from scipy.linalg import sqrtm
from scipy.stats import multivariate_normal


def problem(n, d, seed=0, noise_std=0.3):
    """Correlated features, their targets, and seven new rows."""
    rng = np.random.default_rng(seed)
    rows = (rng.standard_normal((n + 7, d)) + rng.standard_normal((n + 7, 1))) / np.sqrt(d)
    y = rows[:n] @ rng.standard_normal(d) + noise_std * rng.standard_normal(n)
    return rows[:n], y, rows[n:]


def dense(features, y, noise_std, prior_variance):
    """The precision, the mean, and the exact and mean-field covariances, by inverting."""
    prior = np.broadcast_to(prior_variance, features.shape[1])
    precision = features.T @ features / noise_std**2 + np.diag(1 / prior)
    exact = np.linalg.inv(precision)
    return SimpleNamespace(
        precision=precision,
        exact=exact,
        mean_field=np.diag(1 / np.diag(precision)),
        mean=exact @ features.T @ y / noise_std**2,
    )


def low_rank(features, precision, noise_std, rank):
    """The covariance that keeps the data's leading eigenpairs, and the diagonal of the rest."""
    values, vectors = np.linalg.eigh(features.T @ features / noise_std**2)
    leading = slice(len(values) - rank, None)
    kept = vectors[:, leading] * values[leading] @ vectors[:, leading].T
    return np.linalg.inv(kept + np.diag(np.diag(precision - kept)))


def along(covariance, rows):
    """The variance φᵀCφ along each row φ."""
    return np.sum(rows @ covariance * rows, axis=1)


def log_evidence(features, y, noise_std, prior_variance):
    covariance = features * prior_variance @ features.T + noise_std**2 * np.eye(len(y))
    return multivariate_normal(cov=covariance).logpdf(y)


def refit_without_each_row(features, y, noise_std, prior_variance):
    """Return each left-out row's mean, exact epistemic variance and mean-field one."""
    results = []
    for i, row in enumerate(features):
        rest = dense(np.delete(features, i, 0), np.delete(y, i), noise_std, prior_variance)
        results.append([row @ rest.mean, row @ rest.exact @ row, row @ rest.mean_field @ row])
    return np.transpose(results)


def leave_one_out(features, exact, precision, noise_variance):
    """Return the leverages and T_loo by their closed forms, in the arguments' arithmetic."""
    leverages = along(exact, features) / noise_variance
    mean_field = np.sum(features**2 / (np.diag(precision) - features**2 / noise_variance))
    return leverages, np.sum(noise_variance * leverages / (1 - leverages)) / mean_field


def joint_divergences(p, q):
    def log_det(matrix):
        return np.linalg.slogdet(matrix)[1]

    def kl(a, b):
        return (np.trace(np.linalg.solve(b, a)) - len(a) + log_det(b) - log_det(a)) / 2

    return {
        "forward_kl": kl(p, q),
        "reverse_kl": kl(q, p),
        "hellinger": 1 - np.exp((log_det(p) + log_det(q)) / 4 - log_det((p + q) / 2) / 2),
        "wasserstein": np.trace(p + q - 2 * sqrtm(sqrtm(p) @ q @ sqrtm(p))).real,
        "variance_gap": np.sum((p - q) ** 2),
    }


def marginal_divergences(p, q):
    each = [joint_divergences(np.array([[a]]), np.array([[b]])) for a, b in zip(p, q, strict=True)]
    return {name: np.mean([point[name] for point in each]) for name in each[0]}


def as_mpmath(array):
    return np.vectorize(mpmath.mpf, otypes=[object])(array)


def precise(features, y, new_rows, noise_std):
    """The textbook inverse at 60 digits, with α = 1."""
    with mpmath.workdps(60):
        rows = as_mpmath(features)
        noise = mpmath.mpf(noise_std) ** 2
        precision = rows.T @ rows / noise + np.eye(rows.shape[1])
        exact = np.array(mpmath.inverse(mpmath.matrix(precision.tolist())).tolist())
        leverages, temperature = leave_one_out(rows, exact, precision, noise)
        errors = y - rows @ (exact @ (rows.T @ y)) / noise
        results = {
            "variances": along(exact, as_mpmath(new_rows)),
            "weight_variances": np.diag(exact),
            "leverages": leverages,
            "temperature": temperature,
            "left_out_errors": errors / (1 - leverages),
        }
    return {name: np.array(value, dtype=float) for name, value in results.items()}


def precise_low_rank(features, noise_std, prior_variances, rank):
    """The variances of `low_rank` at 150 digits."""
    with mpmath.workdps(150):
        rows = mpmath.matrix(features.tolist()) / noise_std
        values, vectors = mpmath.eigsy(rows.T * rows)
        d = len(values)
        leading = [values[k] if k >= d - rank else 0 for k in range(d)]
        kept = vectors * mpmath.diag(leading) * vectors.T
        rest = rows.T * rows - kept
        diagonal = [rest[j, j] + 1 / prior_variances[j] for j in range(d)]
        covariance = mpmath.inverse(kept + mpmath.diag(diagonal))
        return [float(covariance[j, j]) for j in range(d)]


def hard_designs():
    """Features of order 1 that defeat a Gram matrix, each with new rows to predict at."""
    rng = np.random.default_rng(0)

    def fourier(n, d, lengthscale):
        x = np.append(rng.uniform(-2, 2, n + 3), [3, 6])
        angles = np.outer(x, rng.normal(0, 1 / lengthscale, d)) + rng.uniform(0, 2 * np.pi, d)
        return np.sqrt(2 / d) * np.cos(angles)

    def repeated(n, d):
        rows = rng.standard_normal((n + 5, d))
        rows[1:3] = rows[0]
        rows[:, 1] = rows[:, 0]
        return rows

    lonely = np.column_stack([fourier(30, 11, 1), np.eye(35)[4]])
    lonely[7, 0] = 0
    designs = {
        "tall, Fourier": fourier(40, 16, 1),
        "wide, Fourier": fourier(14, 24, 1),
        "square, Fourier": fourier(16, 16, 1),
        "long lengthscale": fourier(30, 12, 30),
        "tall, repeats": repeated(25, 8),
        "wide, repeats": repeated(9, 20),
        "one spare row": rng.standard_normal((16, 10)),
        "wide, independent": rng.standard_normal((13, 20)),
        "a row alone in its column": lonely,
        "one-hot": np.eye(6)[[0, 0, 1, 2, 2, 2, 3, 4, 4, 0, 1, 3, 5, 2]],
    }
    return {name: (rows[:-5], np.vstack([rows[-5:], rows[:2]])) for name, rows in designs.items()}
