"""The candidates that have settings for the held-out rows to choose.

A setting would look better than it is on the rows that chose it. So these candidates are
*cross-fitted*: the rows are split into folds, and each is scored at the setting that the others
chose. The setting that all the rows choose is kept, for predicting.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from .._inputs import Array, frozen
from .held_out import HeldOut, HeldOutRegression, Predictor
from .progress import progress

N_FOLDS = 10
FOLDS = [slice(start, None, N_FOLDS) for start in range(N_FOLDS)]
_GRID_POINTS = 41
_TEMPERATURE_REACH = 1e4  # the search goes this far past both 1 and the advised T
_LOG_SCALE_STD = 0.7  # under the prior on the logits' scale, a factor of two is ordinary
_LEAST_STD = 1e-100  # for errors that are all zero
_LEAST_NOISE_SHARE = 1e-4  # of an output's mean squared error, so that no variance is zero


class Tuned(NamedTuple):
    """A candidate after tuning."""

    on_all_rows: Predictor
    without_each_fold: list[Predictor]


def best_temperature(held_out: HeldOut, advised: float) -> Tuned:
    """Tune the diagonal posterior's T."""
    low, high = sorted([1, advised])
    grid = np.geomspace(low / _TEMPERATURE_REACH, high * _TEMPERATURE_REACH, _GRID_POINTS)
    return _tune_on_grid(held_out, Predictor, np.r_[0, grid])


def scaled_logits(held_out: HeldOut) -> Tuned:
    """Tune the number that the plain classifier's logits are divided by."""

    def predictor_at(scale: float) -> Predictor:
        return Predictor(temperature=0.0, logit_scale=scale)

    # A few rows that are all classified rightly would ask for infinite confidence. This weak
    # prior stops that, and is soon outweighed by rows that really call for a large scale.
    def log_prior(scale: float) -> float:
        return -((math.log(scale) / _LOG_SCALE_STD) ** 2) / 2

    return _tune_on_grid(held_out, predictor_at, np.geomspace(0.1, 100, _GRID_POINTS), log_prior)


def constant_band(held_out: HeldOutRegression) -> Tuned:
    """Tune one standard deviation for all rows and outputs."""

    def predictor_at(std: float) -> Predictor:
        return Predictor(temperature=0.0, noise_std=std)

    typical_error = np.sqrt(np.mean(held_out.diagonal_errors**2)) or _LEAST_STD
    return _tune_on_grid(held_out, predictor_at, typical_error * np.geomspace(0.2, 5, _GRID_POINTS))


def band_for_each_output(held_out: HeldOutRegression) -> Tuned:
    """Give each output one standard deviation, which is the root mean square of its errors."""

    def fit(rows: Array) -> Predictor:
        stds = np.sqrt(_mean_squares(held_out.diagonal_errors[rows]))
        return Predictor(temperature=0.0, noise_std=_one_or_each(stds))

    return _tune_by_fitting(fit, len(held_out))


def tuned_full_posterior(held_out: HeldOutRegression) -> Tuned:
    """Tune the full posterior's T, together with a noise for each output."""

    def fit(rows: Array) -> Predictor:
        temperature, stds = _fit_temperature_and_noise(
            held_out.errors[rows], held_out.full_variances[rows]
        )
        return Predictor(temperature, exact=True, noise_std=_one_or_each(stds))

    return _tune_by_fitting(fit, len(held_out))


def _tune_on_grid(
    held_out: HeldOut,
    predictor_at: Callable[[float], Predictor],
    grid: Array,
    log_prior: Callable[[float], float] = lambda setting: 0.0,
) -> Tuned:
    """Tune one setting. Each row is scored once at each grid point, which serves every fold."""
    predictors = [predictor_at(float(setting)) for setting in grid]
    scores = np.array([held_out.scores(each) for each in progress("Tuning", predictors)])
    totals = scores.sum(axis=1) + [log_prior(setting) for setting in grid]
    totals_without_fold = [totals - scores[:, fold].sum(axis=1) for fold in FOLDS]
    without_each_fold = [predictors[np.argmax(each)] for each in totals_without_fold]

    peak = int(np.argmax(totals))
    if peak in (0, len(grid) - 1):
        return Tuned(predictors[peak], without_each_fold)
    refined = minimize_scalar(
        lambda setting: -held_out.scores(predictor_at(setting)).sum() - log_prior(setting),
        bounds=(grid[peak - 1], grid[peak + 1]),
        options={"xatol": 1e-4 * grid[peak + 1]},
    )
    return Tuned(predictor_at(float(refined.x)), without_each_fold)


def _tune_by_fitting(fit: Callable[[Array], Predictor], n_rows: int) -> Tuned:
    """Tune by a function that fits a predictor to the rows at the given positions."""
    rows = np.arange(n_rows)
    return Tuned(fit(rows), [fit(np.delete(rows, fold)) for fold in FOLDS])


def _fit_temperature_and_noise(errors: Array, variances: Array) -> tuple[float, Array]:
    """Return the T, and each output's σ, under which the errors are likeliest.

    An error has the variance T·v + σ², where v is its epistemic variance at T = 1. The search
    measures each output in units of its own errors, and T in a unit that makes a typical T·v
    about 1 too, so that it depends on none of the caller's units.
    """
    mean_squares = _mean_squares(errors)
    squares = errors**2 / mean_squares
    epistemic = variances / mean_squares
    typical = np.median(epistemic[epistemic > 0]) if epistemic.any() else 1.0
    epistemic = epistemic / typical

    def loss_and_gradient(settings: Array) -> tuple[float, Array]:
        temperature, log_noises = settings[0], settings[1:]
        noises = np.exp(log_noises)
        totals = temperature * epistemic + noises
        loss = np.sum(np.log(totals) + squares / totals)
        slopes = (1 - squares / totals) / totals  # of the loss, in each total
        gradient = np.r_[np.sum(slopes * epistemic), noises * slopes.sum(axis=0)]
        return float(loss), gradient

    n_outputs = errors.shape[1]
    start = np.r_[0.25, np.full(n_outputs, np.log(0.5))]
    bounds = [(0, np.inf)] + [(np.log(_LEAST_NOISE_SHARE), 1)] * n_outputs
    best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-12).x
    return float(best[0] / typical), np.sqrt(np.exp(best[1:]) * mean_squares)


def _mean_squares(errors: Array) -> Array:
    return np.asarray(np.maximum(np.mean(errors**2, axis=0), _LEAST_STD**2))


def _one_or_each(stds: Array) -> float | Array:
    return float(stds[0]) if len(stds) == 1 else frozen(stds)
