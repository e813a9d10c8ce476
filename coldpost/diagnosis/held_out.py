"""Held-out rows, which can score any way of predicting from a report."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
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


@dataclass(frozen=True, eq=False)
class HeldOut(ABC):
    """The targets at some held-out rows, with what both posteriors predict there at T = 1."""

    y: Array  # a row for each, as in all these arrays
    outputs: Array  # the means of the full posterior: targets, logits or log rates

    plain_name: ClassVar[str]  # of the candidate at T = 0

    def __len__(self) -> int:
        return len(self.y)

    @property
    def errors(self) -> Array | None:
        """The errors, in the units of a report's left-out ones. Labels have none of use."""
        return None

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
    diagonal_errors: Array  # which differ from `errors` if the caller gave a mean
    diagonal_variances: Array
    full_variances: Array

    plain_name = "noise alone"

    @cached_property
    def errors(self) -> Array:
        return np.asarray(self.y - self.outputs)

    def scores(self, predictor: Predictor, rows: slice = ALL_ROWS) -> Array:
        errors, variances = self._errors_and_variances(predictor, rows)
        return np.asarray(-negative_score(errors**2, variances))

    def covered(self, predictor: Predictor, rows: slice = ALL_ROWS) -> Array:
        errors, variances = self._errors_and_variances(predictor, rows)
        return np.asarray(np.abs(errors) <= ndtri((1 + LEVEL) / 2) * np.sqrt(variances))

    def _errors_and_variances(self, predictor: Predictor, rows: slice) -> tuple[Array, Array]:
        errors = self.errors if predictor.exact else self.diagonal_errors
        epistemic = self.full_variances if predictor.exact else self.diagonal_variances
        noise_std = self.noise_std if predictor.noise_std is None else predictor.noise_std
        return errors[rows], predictor.temperature * epistemic[rows] + noise_std**2
