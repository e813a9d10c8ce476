"""The temperature with the best held-out score, on a grid or without one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._inputs import Array, ArrayLike, Immutable, check, frozen, over_grid
from ._numerics.search import minimise
from .posterior import Prediction, negative_score

# Below this share of the noise, an epistemic variance no longer counts.
NEGLIGIBLE = 1e-8
# Below this share, no temperature that is safe to compute with would make it count.
IMMOVABLE = 1e-100
# The score's rounding error, in nats: T = 0 wins a tie within it.
_TIED = 1e-14


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Immutable):
    """A score or a divergence over a grid of temperatures.

    Attributes
    ----------
    name
        What was measured: "score", or a divergence.
    temperatures, values
        The grid in the order given, and the value at each point.
    best_temperature
        The grid point with the highest score or lowest divergence; the coldest of any ties.

    Examples
    --------
    >>> import coldpost as cp
    >>> fit = cp.fit([[1, 1], [1, 0]], [2, 1], noise_std=1, prior_variance=1)
    >>> prediction = fit.mean_field.predict([[1, 1], [1, 0]])
    >>> cp.sweep_temperature(prediction, [3, 2], [0.1, 1])
    Sweep(score, 2 temperatures, best_temperature=1, at_edge=True)
    """

    name: str
    temperatures: Array
    values: Array
    best_temperature: float

    @property
    def at_edge(self) -> bool:
        """Whether the best T is the grid's lowest or highest, so a better one may lie beyond."""
        return self.best_temperature in (self.temperatures.min(), self.temperatures.max())

    def __repr__(self) -> str:
        return (
            f"Sweep({self.name}, {len(self.values)} temperatures, "
            f"best_temperature={self.best_temperature:.4g}, at_edge={self.at_edge})"
        )


def cheapest(grid: Array, costs: Array) -> float:
    """Return the grid point of least cost. Of several that tie, return the coldest."""
    return float(grid[costs == costs.min()].min())


def _squared_errors(prediction: Prediction, y: ArrayLike) -> Array:
    """Check both arguments, and return each row's squared error."""
    check.instance("prediction", prediction, Prediction, "posterior.predict(features)")
    errors: Array = check.vector("y", y, len(prediction.mean)) - prediction.mean
    return errors**2


def sweep_temperature(prediction: Prediction, y: ArrayLike, temperatures: ArrayLike) -> Sweep:
    """Score `y` at each temperature.

    Parameters
    ----------
    prediction
        Made at held-out rows. Its own temperature is ignored.
    y
        The targets at these rows, shape (m,).
    temperatures
        The grid, in any order.

    Returns
    -------
    Sweep
        The score at each T, and the best T.

    Examples
    --------
    >>> import coldpost as cp
    >>> fit = cp.fit([[1, 1], [1, 0]], [2, 1], noise_std=1, prior_variance=1)
    >>> prediction = fit.mean_field.predict([[1, 1], [1, 0]])
    >>> cp.sweep_temperature(prediction, [3, 2], [0.1, 1, 10]).values.round(2)
    array([-1.89, -1.76, -2.  ])
    """
    squared_errors = _squared_errors(prediction, y)
    grid = check.positive_vector("temperatures", temperatures, or_zero=True)
    noise_variance = prediction.noise_std**2
    variances = prediction.untempered_variance

    def cost(temperature: Array) -> Any:
        return negative_score(squared_errors, noise_variance + temperature * variances)

    costs = over_grid(cost, grid, len(variances))
    return Sweep("score", grid, frozen(-costs), cheapest(grid, costs))


def optimal_temperature(prediction: Prediction, y: ArrayLike) -> float:
    """Return the T ≥ 0 that scores `y` best, with no grid.

    Parameters
    ----------
    prediction
        Made at held-out rows. Its own temperature is ignored.
    y
        The targets at these rows, shape (m,).

    Returns
    -------
    float
        0.0 where the score is best as T → 0, and 1.0 where T changes nothing.

    Examples
    --------
    >>> import coldpost as cp
    >>> fit = cp.fit([[1, 1], [1, 0]], [2, 1], noise_std=1, prior_variance=1)
    >>> prediction = fit.mean_field.predict([[1, 1], [1, 0]])
    >>> round(cp.optimal_temperature(prediction, [3, 2]), 1)
    1.7
    """
    # Both are in units of the noise variance, which moves the score by a constant.
    squared_errors = _squared_errors(prediction, y) / prediction.noise_std**2
    variances = prediction.untempered_variance / prediction.noise_std**2
    movable = variances > IMMOVABLE
    if not movable.any():
        return 1.0

    # Each row's term peaks where its variance equals its squared error, and falls after that.
    high = float(np.max((squared_errors[movable] - 1) / variances[movable]))
    if high <= 0:
        return 0.0
    low = NEGLIGIBLE * min(high, 1 / float(variances.max()))

    def cost(temperature: float) -> Any:
        return negative_score(squared_errors, 1 + temperature * variances)

    best = minimise(cost, low, high, slack=_TIED, width=len(variances))
    return 0.0 if best == low else best
