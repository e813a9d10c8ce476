"""What a report remembers of its training rows, so as to notice a slip in later ones."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from .._inputs import Array, Immutable, frozen
from .._numerics.fit_warnings import warn
from .row_checks import CHANCE

_SAME_KEY = 1e-5  # above what float32 changes when a row moves to another batch
_FAR_FACTOR = 3.0  # held-out errors this many times the left-out ones suggest a slip


@dataclass(frozen=True, eq=False)
class TrainingRows(Immutable):
    """One number by which to know each training row again, and the size of their errors.

    A row's key is a fixed combination of its outputs and targets, each in standard units.
    """

    keys: Array
    coefficients: Array  # of that combination
    typical_error: float  # the median size of the left-out errors

    @classmethod
    def of(cls, outputs: Array, y: Array, left_out_errors: Array) -> "TrainingRows":
        """Remember rows by their fitted `outputs` and targets. All have a column per output."""
        table = np.hstack([outputs, y])
        stds = table.std(axis=0)
        # Unequal, irrational factors keep whole-number targets from cancelling each other.
        factors = np.sqrt(2 + np.pi * np.arange(table.shape[1]) / table.shape[1])
        coefficients = factors / np.where(stds > 0, stds, 1)
        typical_error = float(np.median(np.abs(left_out_errors)))
        return cls(frozen(table @ coefficients), frozen(coefficients), typical_error)

    def warn_if_among(self, outputs: Array, y: Array) -> None:
        """Warn if more of these held-out rows are training rows than chance would explain.

        In discrete data, a new row often equals an old one. That happens about as often as one
        training row equals another, which is the rate to allow for.
        """
        known = np.sort(self.keys)
        keys = np.hstack([outputs, y]) @ self.coefficients
        n_matches = int(np.count_nonzero(_count_near(known, keys)))
        n_with_twin = int(np.count_nonzero(_count_near(known, known) > 1))
        margin = 0.5 + 3 * np.sqrt(2 * n_with_twin)  # for that count's own sampling error
        chance_rate = min(1, (n_with_twin + margin) / len(known))
        if n_matches and bdtrc(n_matches - 1, len(keys), chance_rate) < CHANCE:
            warn(
                f"{n_matches:,} of these {len(keys):,} rows are training rows, or copies of them. "
                "They favour error bars that are too narrow, so validate on rows that the fit "
                "has not seen."
            )

    def remark_on(self, errors: Array) -> str | None:
        """Say so, if held-out `errors` are far larger than the left-out ones."""
        typical_error = float(np.median(np.abs(errors)))
        if not 0 < _FAR_FACTOR * self.typical_error < typical_error:
            return None
        return (
            "These scores are far from the left-out ones: a typical error is "
            f"{typical_error / self.typical_error:.3g} times as large. Check that these rows were "
            "prepared as the training rows were, with the same centring, scaling and offset. If "
            "they were, the result holds for rows like these, and the report's figures do not."
        )


def _count_near(sorted_keys: Array, keys: Array) -> Array:
    """Count the `sorted_keys` that are the same as each of `keys`, but for rounding."""
    ends = np.searchsorted(sorted_keys, keys + _SAME_KEY, side="right")
    return np.asarray(ends - np.searchsorted(sorted_keys, keys - _SAME_KEY))
