"""Warnings about a fit, which name the cause and point at the caller's line."""

import inspect
import warnings

import numpy as np

from .._inputs import Array, ArrayLike, check, column_means, copy_numbers, is_centred
from .evidence import Edge, Hyperparameters
from .spectrum import Spectrum

_UNDER_FOUR_DIGITS = 1e-4  # a variance with a larger relative error gets a warning
_FAR_OFFSET = 10  # y's mean over its spread, past which the evidence sees little but the mean
_FAR_SCALE = 1e6  # a column this much larger than the others hides them from one shared prior


def warn(message: str) -> None:
    """Warn at the first line outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "coldpost":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def warn_at_edge(at_edge: bool, lengthscale: float, advice: str) -> None:
    """Warn if the search for a lengthscale ended on one of its bounds."""
    if at_edge:
        where = f"the edge of the lengthscale search, {lengthscale:.3g}"
        warn(f"The evidence is highest at {where}. {advice}")


def why_noise_vanishes(spectrum: Spectrum, features: Array, y: Array) -> str | None:
    """Name a cause in the data, and its cure, for evidence that finds almost no noise."""
    if abs(y.mean()) > _FAR_OFFSET * y.std():
        return f"Centre y: it has an offset of {y.mean():.4g}, far above its spread."
    copies = copy_numbers(features, y)
    if copies is not None:
        seen = f"Repeated rows ({len(y) - copies.max() - 1} of {len(y)}) look free of noise"
        return f"{seen}: drop the repeats, or pass noise_std."
    n, d = features.shape
    if n <= d + 1 and is_centred(column_means(features), spectrum.column_squares / n):
        seen = "After centring, each row is minus the sum of the others, which looks free of noise"
        return f"{seen}: do not centre the features by these rows' own mean."
    return None


def edge_message(spectrum: Spectrum, edge: Edge, features: Array, y: Array) -> str:
    """Say why the evidence ended on an edge, from the data where they show it."""
    if edge is Edge.NOISE_FLOOR:
        cause = why_noise_vanishes(spectrum, features, y)
        return (
            f"The evidence drives noise_std down to its floor. {cause}" if cause else edge.message
        )
    sizes = np.sqrt(spectrum.column_squares) * spectrum.scale
    used = np.sort(sizes[sizes > 0])
    ratio = used[-1] / used[(len(used) - 1) // 2] if used.size else 1
    if ratio > _FAR_SCALE:
        seen = f"The scale of column {sizes.argmax()} is {ratio:.0e} times a typical column's"
        cure = "which hides the others: standardise the columns"
        return f"The evidence ended on the edge of its search. {seen}, {cure}."
    return edge.message


def warn_about(
    spectrum: Spectrum, chosen: Hyperparameters, features: ArrayLike, y: ArrayLike
) -> None:
    """Warn if the evidence ended on an edge of its search, or if few digits survive."""
    if chosen.edge:
        matrix = check.matrix("features", features, scan=False)
        warn(edge_message(spectrum, chosen.edge, matrix, check.vector("y", y)))
    elif spectrum.rounding(chosen.ridge) > _UNDER_FOUR_DIGITS:
        warn(
            "The features are so large beside noise_std/√prior_variance, and so near singular, "
            "that variances may keep under four digits. Bring the columns to a common scale."
        )
