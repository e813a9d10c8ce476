"""Divergences between N(0, I + E) and N(0, I + T·M): variances are in units of the noise.

E belongs to the reference, and M to the approximation, whose temperature T is called `t`. It
may be one number, or a column of them.

`hellinger` here is −log(1 − H²) in the joint case, where H² itself rounds to 1.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dtrtri

from .._inputs import Array, row_squares
from .spectrum import svd

# Above this, forming FFᵀ would round away the identity that is added to it.
_GRAM_LIMIT = 1e8


@dataclass(frozen=True, eq=False)
class Marginal:
    """Each point alone, averaged over the points. E and M are then vectors."""

    reference: Array  # E
    variances: Array  # M

    def _log_ratio(self, t: float | Array) -> Array:
        """Return the log of the approximation's variance over the reference's, noise included."""
        return np.asarray(np.log1p(t * self.variances) - np.log1p(self.reference))

    def forward_kl(self, t: float | Array) -> Any:
        log_ratio = self._log_ratio(t)
        return np.mean(log_ratio + np.expm1(-log_ratio), axis=-1) / 2

    def reverse_kl(self, t: float | Array) -> Any:
        log_ratio = self._log_ratio(t)
        return np.mean(np.expm1(log_ratio) - log_ratio, axis=-1) / 2

    def hellinger(self, t: float | Array) -> Any:
        log_cosh = np.log1p(2 * np.sinh(self._log_ratio(t) / 4) ** 2)
        return np.mean(-np.expm1(-log_cosh / 2), axis=-1)

    def wasserstein(self, t: float | Array) -> Any:
        return np.mean((1 + self.reference) * np.expm1(self._log_ratio(t) / 2) ** 2, axis=-1)

    def variance_gap(self, t: float | Array) -> Any:
        return np.mean((t * self.variances - self.reference) ** 2, axis=-1)


def _gram_is_safe(root: Array) -> bool:
    """Say whether I + root·rootᵀ can be formed without losing the identity to rounding."""
    return bool(row_squares(root).sum() < _GRAM_LIMIT)


def _eigenvalues(root: Array, by_gram: bool) -> Array:
    """Return the eigenvalues of root·rootᵀ."""
    if by_gram:
        return np.asarray(np.maximum(np.linalg.eigvalsh(root @ root.T), 0))
    return np.asarray(np.linalg.svdvals(root) ** 2)


class Joint:
    """All m points together, given roots of E and M.

    It works in M's eigenbasis, where I + T·M is diagonal at every T. In that basis `variances`
    is the diagonal of M, `reference` is the diagonal of E, and `_gram` is the whole of E.
    """

    def __init__(self, reference_root: Array, root: Array) -> None:
        # The temperatures of interest scale M up to E, so E's size counts for both.
        self._by_gram = _gram_is_safe(root) and _gram_is_safe(reference_root)
        if self._by_gram:
            values, basis = np.linalg.eigh(root @ root.T)
        else:
            basis, singular, _ = svd(root, full=len(root) > root.shape[1])
            values = np.pad(singular**2, (0, len(root) - len(singular)))
        self.variances: Array = np.maximum(values, 0)
        self._root: Array = basis.T @ reference_root
        self._gram: Array = self._root @ self._root.T
        self.reference: Array = np.diag(self._gram)

    def _cholesky(self, shift: float) -> tuple[Array, float]:
        """Return the lower factor of shift·I + E, and that matrix's log-determinant."""
        identity = np.eye(len(self._root))
        if self._by_gram:
            lower = np.linalg.cholesky(self._gram + shift * identity)
        else:
            stack = np.vstack([self._root.T, shift**0.5 * identity])
            lower = np.transpose(np.linalg.qr(stack, mode="r"))
        log_determinant = 2 * float(np.log(np.abs(np.diag(lower))).sum())
        return lower, log_determinant

    @cached_property
    def _factor(self) -> tuple[Array, float]:
        """The lower factor of I + E, and log det(I + E)."""
        return self._cholesky(1.0)

    @property
    def _reference_log_determinant(self) -> float:
        _, log_determinant = self._factor
        return log_determinant

    @cached_property
    def _inverse_diagonal(self) -> Array:
        """The diagonal of (I + E)⁻¹."""
        lower, _ = self._factor
        return row_squares(_invert_lower(lower).T)

    @cached_property
    def _midpoint(self) -> tuple[Array, float]:
        """The eigenvalues of (2I + E)⁻¹M, and log det(I + E/2)."""
        lower, log_determinant = self._cholesky(2.0)
        eigenvalues = _eigenvalues(_invert_lower(lower) * np.sqrt(self.variances), self._by_gram)
        return eigenvalues, log_determinant - len(lower) * float(np.log(2))

    @cached_property
    def _off_diagonal(self) -> float:
        """The sum of the squares of E's entries off the diagonal."""
        return 2 * float(row_squares(np.triu(self._gram, 1)).sum())

    def _log_determinant(self, t: float | Array) -> Any:
        """Return log det(I + T·M)."""
        return np.log1p(t * self.variances).sum(axis=-1)

    def forward_kl(self, t: float | Array) -> Any:
        # tr((I + T·M)⁻¹(I + E)) − m
        trace = np.sum((self.reference - t * self.variances) / (1 + t * self.variances), axis=-1)
        return (trace + self._log_determinant(t) - self._reference_log_determinant) / 2

    def reverse_kl(self, t: float | Array) -> Any:
        # tr((I + E)⁻¹(I + T·M)) − m
        trace = np.sum(self._inverse_diagonal * (1 + t * self.variances) - 1, axis=-1)
        return (trace - self._log_determinant(t) + self._reference_log_determinant) / 2

    def hellinger(self, t: float | Array) -> Any:
        eigenvalues, log_determinant = self._midpoint
        at_midpoint = log_determinant + np.log1p(t * eigenvalues).sum(axis=-1)
        at_ends = self._log_determinant(t) + self._reference_log_determinant
        return at_midpoint / 2 - at_ends / 4

    def wasserstein(self, t: float) -> float:
        """Return tr P + tr Q − 2·tr (Q^½ P Q^½)^½, for P = I + E and Q = I + T·M."""
        diagonal = 1 + t * self.variances
        std = np.sqrt(diagonal)
        if diagonal @ (1 + self.reference) < _GRAM_LIMIT:
            product = self._gram * std * std[:, None]
            product[np.diag_indices_from(product)] += diagonal
            root_eigenvalues = np.sqrt(np.maximum(np.linalg.eigvalsh(product), 0))
        else:
            lower, _ = self._factor
            root_eigenvalues = np.linalg.svdvals(std[:, None] * lower)
        return float(np.sum(1 + self.reference + diagonal) - 2 * root_eigenvalues.sum())

    def variance_gap(self, t: float | Array) -> Any:
        return self._off_diagonal + np.sum((t * self.variances - self.reference) ** 2, axis=-1)


def _invert_lower(lower: Array) -> Array:
    inverse, _ = dtrtri(lower, lower=True)
    return np.asarray(inverse)
