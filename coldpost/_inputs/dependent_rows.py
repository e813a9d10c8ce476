"""Find rows that the others determine, and that leaving out therefore cannot make new.

That happens when a row has an exact copy, or when the columns were centred.
"""

import numpy as np

from .arrays import Array, row_blocks

# If this share of the distinct rows have inputs of their own, or a target of their own, then two
# rows that agree in both are copies. Otherwise the data are discrete, and rows agree by chance.
_MOSTLY_DISTINCT = 0.9
_SAME = 1e-12  # relative: a matrix product may round two equal rows differently
_CENTRED = 1e-5  # a column's mean over its size, after centring in float32


def copy_numbers(features: Array, y: Array) -> Array | None:
    """Number the rows so that copies share a number. Return None if no row is a copy.

    In discrete data, such as ratings by category, rows tie by chance. Those are not copies.
    """
    distinct_targets, target_numbers = np.unique(y, return_inverse=True)
    if len(distinct_targets) == len(y):
        return None
    input_numbers = _number_equal_rows(features)
    pair_codes = input_numbers * len(y) + target_numbers
    distinct_pairs, pair_numbers = np.unique(pair_codes, return_inverse=True)
    if len(distinct_pairs) == len(y):
        return None
    n_distinct_inputs = input_numbers.max() + 1
    if max(n_distinct_inputs, len(distinct_targets)) < _MOSTLY_DISTINCT * len(distinct_pairs):
        return None
    return pair_numbers


def _number_equal_rows(features: Array) -> Array:
    """Number the rows from 0, so that those that are equal up to rounding share a number."""
    # Equal rows have equal projections on a random direction, and other rows almost never do.
    direction = np.random.default_rng(0).standard_normal(features.shape[1])
    projections = np.concatenate(
        [(block - features[0]) @ direction for _, block in row_blocks(features)]
    )
    order = np.argsort(projections)
    differs_from_previous = np.diff(projections[order]) > _SAME * np.ptp(projections)
    numbers = np.zeros(len(features), dtype=int)
    numbers[order[1:]] = np.cumsum(differs_from_previous)
    return numbers


def column_means(features: Array) -> Array:
    """Return the mean row, in float64."""
    return np.asarray(np.einsum("ij->j", features, dtype=np.float64) / len(features))


def is_centred(means: Array, mean_squares: Array) -> bool:
    """Say whether the rows sum to zero, so that each is minus the sum of the others."""
    if not mean_squares.any():
        return False
    return bool(np.all(np.abs(means) <= _CENTRED * np.sqrt(mean_squares)))
