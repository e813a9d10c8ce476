"""Held-out rows, which can score any way of predicting from a report."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import ndtri

from .._inputs import Array, Immutable, frozen
from ..posterior import Prediction, negative_score

LEVEL = 0.95  # of the intervals whose coverage is counted
ALL_ROWS = slice(None)


@dataclass(frozen=True, eq=False)
class Predictor(Immutable):
    """One way to predict from a report. Each of `validate`'s candidates comes down to one."""

    temperature: float
    exact: bool = False  # the full posterior, in place of the diagonal
    own_mean: bool = False  # for labels and counts: the caller's mean, in place of the mode
    logit_scale: float | None = None  # for labels: what to divide the logits by
    noise_std: float | Array | None = None  # in place of the report's; an array is per output

    def with_its_noise(self, prediction: Prediction) -> Prediction:
        """Give a regression's prediction this predictor's noise, if it has one of its own."""
        if self.noise_std is None:
            return prediction
        if isinstance(self.noise_std, float):
            return replace(prediction, noise_std=self.noise_std)
        n_rows = len(prediction.mean) // len(self.noise_std)
        return replace(prediction, noise_std=frozen(np.tile(self.noise_std, n_rows)))


class HeldOut(ABC):
    """The targets at some held-out rows, with what both posteriors predict there at T = 1."""

    plain_name: ClassVar[str]  # of the candidate at T = 0

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of rows."""

    @property
    def has_own_mean(self) -> bool:
        """Whether the caller gave a mean that the report does not predict from."""
        return False

    @abstractmethod
    def scores(self, predictor: Predictor, rows: slice = ALL_ROWS) -> Array:
        """Return each row's log likelihood, averaged over a regression's outputs."""

    def covered(self, predictor: Predictor, rows: slice = ALL_ROWS) -> Array | None:
        """Say which targets are inside their intervals, by row and output. Labels have none."""
        return None


@dataclass(frozen=True, eq=False)
class HeldOutRegression(HeldOut):
    """Real targets. The arrays have shape (rows, outputs), and the variances are epistemic."""

    noise_std: float
    diagonal_errors: Array
    diagonal_variances: Array
    full_errors: Array
    full_variances: Array

    plain_name = "noise alone"

    def __len__(self) -> int:
        return len(self.full_errors)

    def scores(self, predictor: Predictor, rows: slice = ALL_ROWS) -> Array:
        errors, variances = self._errors_and_variances(predictor, rows)
        return np.asarray(-negative_score(errors**2, variances))

    def covered(self, predictor: Predictor, rows: slice = ALL_ROWS) -> Array:
        errors, variances = self._errors_and_variances(predictor, rows)
        return np.asarray(np.abs(errors) <= ndtri((1 + LEVEL) / 2) * np.sqrt(variances))

    def _errors_and_variances(self, predictor: Predictor, rows: slice) -> tuple[Array, Array]:
        errors = self.full_errors if predictor.exact else self.diagonal_errors
        epistemic = self.full_variances if predictor.exact else self.diagonal_variances
        noise_std = self.noise_std if predictor.noise_std is None else predictor.noise_std
        return errors[rows], predictor.temperature * epistemic[rows] + noise_std**2
