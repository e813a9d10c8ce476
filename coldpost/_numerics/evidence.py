"""The evidence p(y | σ, α), and the hyperparameters that maximise it."""

import math
from enum import StrEnum
from typing import NamedTuple

from .search import minimise
from .spectrum import Spectrum
from .tridiagonal import Tridiagonal

# The range of ridges, over the largest eigenvalue. Below it singular values are rounding error,
# and above it the features have no effect.
_LEAST_RIDGE, _GREATEST_RIDGE = 1e-30, 1e10
# Nats per row. The evidence has plateaus, flat to within this, that run out to each edge.
_FLAT = 1e-10
# A smaller eigenvalue would underflow when multiplied by the least ridge and squared.
_NO_FEATURES = 1e-150
# The evidence from a Gram matrix loses decimals as the ridge shrinks. These ridges, as shares of
# the matrix's trace, mark how many it keeps.
_SIX_DECIMALS_ABOVE, _TWO_DECIMALS_ABOVE, _UNUSABLE_BELOW = 1e-10, 1e-13, 1e-14

NOISE_FLOOR = 1e-8  # times the root mean square of y: a smaller variance is lost beside y²


class Edge(StrEnum):
    """The boundary on which a search for σ and α ended."""

    NOISE_FLOOR = (
        "The evidence drives noise_std to zero, so it stopped at the floor of 1e-08 times "
        "the root mean square of y. The features can interpolate y: pass noise_std, or use more "
        "rows or fewer features."
    )
    NO_SIGNAL = (
        "The evidence drives prior_variance to zero, so it stopped at the edge of its search. The "
        "features explain nothing in y: try other features, or pass prior_variance."
    )
    NO_PRIOR = (
        "The evidence still rises with prior_variance at the edge of its search, where rounding "
        "error takes over. Rescale the features, shorten the lengthscale, or pass prior_variance."
    )

    @property
    def message(self) -> str:
        """What to tell the user, where the data show no more particular cause."""
        return self.value


AT_FLOOR = Edge.NOISE_FLOOR


class Hyperparameters(NamedTuple):
    """σ and the ridge σ²/α, and the boundary that their search ended on, if any."""

    noise_std: float
    ridge: float
    edge: Edge | None = None

    @property
    def noise_at_floor(self) -> bool:
        """Whether the evidence drove σ down to the least value that is searched."""
        return self.edge is Edge.NOISE_FLOOR


def log_density(n: int, noise_variance: float, log_determinant: float, misfit: float) -> float:
    volume = n * math.log(2 * math.pi * noise_variance) + log_determinant
    return -0.5 * (volume + misfit / noise_variance)


def log_evidence(spectrum: Spectrum, noise_variance: float, ridge: float) -> float:
    """Return log N(y; 0, σ²(I + ZZᵀ/ridge))."""
    return log_density(spectrum.n_rows, noise_variance, *spectrum.terms(ridge))


class _Profile(NamedTuple):
    """The evidence as a function of the ridge alone, with σ at its best unless it is fixed."""

    factors: Spectrum | Tridiagonal
    noise_std: float | None
    prior: float | None
    floor: float = 0.0

    def noise_variance(self, ridge: float, misfit: float) -> float:
        if self.noise_std is not None:
            return self.noise_std**2
        if self.prior is not None:
            return ridge * self.prior
        return max(misfit / self.factors.n_rows, self.floor**2)

    def cost(self, ridge: float) -> float:
        log_determinant, misfit = self.factors.terms(ridge)
        noise_variance = self.noise_variance(ridge, misfit)
        return -log_density(self.factors.n_rows, noise_variance, log_determinant, misfit)


def maximise_evidence(
    spectrum: Spectrum, noise_std: float | None, prior: float | None
) -> Hyperparameters:
    """Keep what is given, and set the rest by evidence."""
    if noise_std is not None and prior is not None:
        return Hyperparameters(noise_std, noise_std**2 / prior)
    n, total = spectrum.n_rows, spectrum.misfit(math.inf)
    floor, slack = NOISE_FLOOR * math.sqrt(total / n), _FLAT * n
    profile = _Profile(spectrum, noise_std, prior, floor)

    def noise_variance(ridge: float) -> float:
        return profile.noise_variance(ridge, spectrum.misfit(ridge))

    if prior is not None:
        low, high = floor**2 / prior, 2 * total / prior
        edges = {low: AT_FLOOR}
    else:
        top = float(spectrum.eigenvalues[0]) if spectrum.eigenvalues[0] > _NO_FEATURES else 1.0
        low, high = _LEAST_RIDGE * top, _GREATEST_RIDGE * top
        edges = {low: Edge.NO_PRIOR, high: Edge.NO_SIGNAL}
    ridge = minimise(profile.cost, low, high, slack=slack)

    if noise_std is None and prior is None and ridge < high and noise_variance(low) == floor**2:
        floored = maximise_evidence(spectrum, floor, None)
        if -log_evidence(spectrum, floor**2, floored.ridge) <= profile.cost(ridge) + slack:
            return floored._replace(edge=AT_FLOOR)
    return Hyperparameters(noise_std or math.sqrt(noise_variance(ridge)), ridge, edges.get(ridge))


def gram_peak(
    factors: Tridiagonal, noise_std: float | None, prior: float | None
) -> tuple[float, bool] | None:
    """Return the evidence that `maximise_evidence` would reach, and whether it is precise.

    Precise means about six decimals, and otherwise it has two. Return None if the peak is at
    a ridge too small for a Gram matrix.
    """
    if not _NO_FEATURES < factors.trace < 1 / _NO_FEATURES:
        return None
    profile, low = _Profile(factors, noise_std, prior), _UNUSABLE_BELOW * factors.trace
    if noise_std is not None and prior is not None:
        ridge = noise_std**2 / prior
    else:
        high = _GREATEST_RIDGE * factors.trace if prior is None else 2 * factors.total / prior
        # The peak is flat on top, so a loose tolerance for its place still gives its height.
        ridge = minimise(profile.cost, low, high, slack=_FLAT * factors.n_rows, tolerance=1e-4)
    if ridge < _TWO_DECIMALS_ABOVE * factors.trace:
        return None
    return -profile.cost(ridge), ridge > _SIX_DECIMALS_ABOVE * factors.trace
