import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import coldpost as cp
from coldpost.experiments import REGIMES


def held_out(seed=1, kind="id"):
    trial = REGIMES["B"].trial(seed)
    rows = getattr(trial, kind)
    return trial.fit.mean_field.predict(rows.features), rows.y


def test_sweep_matches_scipy_whatever_temperature_the_prediction_is_at():
    prediction, y = held_out()
    grid = np.array([0, 0.1, 1, 7])
    stds = np.sqrt(0.15**2 + grid[:, None] * prediction.epistemic_variance)
    sweep = cp.sweep_temperature(prediction.at_temperature(0), y, grid)
    assert_allclose(sweep.values, norm.logpdf(y, prediction.mean, stds).mean(axis=1))


@pytest.mark.parametrize(
    ("grid", "best", "at_edge"), [([0.1, 0, 9, 3], 0.1, False), ([5, 1, 9], 1, True)]
)
def test_an_unsorted_grid_has_its_edges_at_the_lowest_and_highest(grid, best, at_edge):
    sweep = cp.sweep_temperature(*held_out(2), grid)
    assert (sweep.best_temperature, sweep.at_edge) == (best, at_edge)
    assert sweep.temperatures.tolist() == grid


@pytest.mark.parametrize("kind", ["id", "ood"])
@pytest.mark.parametrize("seed", range(6))
def test_no_grid_point_beats_the_optimum(seed, kind):
    prediction, y = held_out(seed, kind)
    best = prediction.at_temperature(cp.optimal_temperature(prediction, y))
    sweep = cp.sweep_temperature(prediction, y, [0, *np.geomspace(1e-5, 1e3, 2000)])
    assert best.mean_log_likelihood(y) >= sweep.values.max() - 1e-12


def test_optimum_of_one_point_has_a_closed_form():
    posterior = cp.fit([[1.0]], [0.0], noise_std=1, prior_variance=1).mean_field
    assert cp.optimal_temperature(posterior.predict([[1.0]]), [1e4]) == pytest.approx(2 * (1e8 - 1))
    assert cp.optimal_temperature(posterior.predict([[1.0]]), [0.5]) == 0.0
    assert cp.optimal_temperature(posterior.predict([[1.0], [1.0]]), [1.2, 0]) == 0.0
    assert cp.optimal_temperature(posterior.predict([[0.0]]), [3]) == 1.0


def test_a_noise_level_for_each_row_is_used_throughout():
    noise_std = np.array([0.5, 2.0, 0.5, 2.0])
    y = np.array([1.5, -3.0, -1.0, 5.0])
    prediction = cp.Prediction(np.zeros(4), noise_std, 1.0, np.ones(4))
    grid = np.geomspace(0.1, 100, 2001)
    scores = norm.logpdf(y, scale=np.sqrt(noise_std**2 + grid[:, None])).mean(axis=1)
    assert cp.sweep_temperature(prediction, y, grid).values == pytest.approx(scores)
    assert cp.optimal_temperature(prediction, y) == pytest.approx(grid[scores.argmax()], rel=0.01)
    assert prediction.interval(0.9)[1] == pytest.approx(norm.ppf(0.95) * np.hypot(noise_std, 1))
