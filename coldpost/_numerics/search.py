"""The one-variable search behind every optimum: scan a log grid, then polish."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from .._inputs import Array, over_grid

# The costs are sums of terms that each turn over a decade or so, so no dip hides between these.
_PER_DECADE = 4
_LEAST_POINTS = 9
_POLISHING_STEPS = 100


def minimise(
    cost: Callable[[float], float],
    low: float,
    high: float,
    *,
    points: int | None = None,
    slack: float = 0.0,
    tolerance: float = 1e-9,
    budget: int | None = None,
    width: int | None = None,
) -> float:
    """Return the point in [low, high] where `cost` is least.

    Parameters
    ----------
    points
        The size of the grid that is scanned. By default, four points to a decade.
    slack
        Costs this close count as equal. A bound that ties with the best is returned exactly.
    tolerance
        The relative precision of the answer.
    budget
        The most calls to `cost`. With a budget only the grid's deepest dip is polished, and
        without one every dip is.
    width
        For a `cost` that takes a column of points at once: how many rows it averages over.
    """
    if high <= low * (1 + tolerance):
        return high
    if points is None:
        points = max(_LEAST_POINTS, int(_PER_DECADE * math.log10(high / low)))
    grid = np.geomspace(low, high, points)
    if width is None:
        costs = np.array([cost(point) for point in grid.tolist()])
    else:
        costs = over_grid(cost, grid, width)

    deepest = int(np.argmin(costs))
    if budget is None:
        dips = {deepest, *_dips(costs, slack)}
        max_steps = _POLISHING_STEPS
    else:
        dips = {deepest}
        max_steps = budget - points
    candidates = [(costs[deepest], float(grid[deepest]))]
    candidates += [_polish(cost, grid, dip, tolerance, max_steps) for dip in dips]
    least_cost, best = min(candidates)

    if costs[-1] <= least_cost + slack:
        return high
    if costs[0] <= least_cost + slack:
        return low
    return best


def _dips(costs: Array, slack: float) -> list[int]:
    """Return the positions that are below both neighbours, and more than `slack` below one."""
    rise_before = costs[:-2] - costs[1:-1]
    rise_after = costs[2:] - costs[1:-1]
    below_both = np.minimum(rise_before, rise_after) > 0
    clearly_below_one = np.maximum(rise_before, rise_after) > slack
    return [1 + int(inner) for inner in np.flatnonzero(below_both & clearly_below_one)]


def _polish(
    cost: Callable[[float], float], grid: Array, dip: int, tolerance: float, max_steps: int
) -> tuple[float, float]:
    """Search between the neighbours of grid[dip]. Return the least cost, and its point."""
    centre = float(grid[dip])
    neighbours = grid[[max(dip - 1, 0), min(dip + 1, len(grid) - 1)]]
    result = minimize_scalar(
        lambda log_step: cost(centre * math.exp(log_step)),
        bounds=np.log(neighbours / centre),
        options={"xatol": tolerance, "maxiter": max_steps},
    )
    return result.fun, centre * math.exp(result.x)
