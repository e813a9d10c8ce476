"""Held-out labels and counts, which can score any way of predicting from a report."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._inputs import TINY, Array
from ...diagnosis.held_out import ALL_ROWS, LEVEL, HeldOut, Predictor
from ..likelihoods import CATEGORICAL, POISSON
from ..probabilities import LabelProbabilities, counts_inside, log_count_probabilities


@dataclass(frozen=True, eq=False)
class HeldOutDiscrete(HeldOut):
    """Labels or counts, with the Gaussians that both posteriors give the outputs at T = 1."""

    diagonal_covariances: Array  # (rows, C, C)
    full_covariances: Array
    own_outputs: Array | None = None  # from a mean that the caller gave

    @property
    def has_own_mean(self) -> bool:
        return self.own_outputs is not None

    def _gaussians(self, predictor: Predictor) -> tuple[Array, Array]:
        """Return the outputs and their covariances at T = 1."""
        if predictor.own_mean and self.own_outputs is not None:
            return self.own_outputs, self.diagonal_covariances
        if predictor.exact:
            return self.outputs, self.full_covariances
        return self.outputs, self.diagonal_covariances


class HeldOutLabels(HeldOutDiscrete):
    """The outputs are logits, and y numbers the classes."""

    plain_name = "plain classifier"

    def scores(self, predictor: Predictor, rows: slice = ALL_ROWS) -> Array:
        if predictor.temperature == 0:
            logits = self.outputs[rows] / (predictor.logit_scale or 1.0)
            return -CATEGORICAL.losses(self.y[rows], logits)
        if predictor.exact or predictor.own_mean:
            probabilities = self._prepare(predictor)
        else:
            probabilities = self._diagonal
        return np.log(np.maximum(probabilities.at_temperature(predictor.temperature, rows), TINY))

    @cached_property
    def _diagonal(self) -> LabelProbabilities:
        """Kept, because tuning scores the diagonal posterior at dozens of temperatures."""
        return self._prepare(Predictor(1.0))

    def _prepare(self, predictor: Predictor) -> LabelProbabilities:
        return LabelProbabilities(*self._gaussians(predictor), labels=self.y[:, 0].astype(int))


class HeldOutCounts(HeldOutDiscrete):
    """The one output is a log rate."""

    plain_name = "MAP fit"

    @property
    def errors(self) -> Array:
        """Pearson's residuals."""
        rates = POISSON.expected(self.outputs).clip(TINY, 1 / TINY)
        return np.asarray((self.y - rates) / np.sqrt(rates))

    def scores(self, predictor: Predictor, rows: slice = ALL_ROWS) -> Array:
        return log_count_probabilities(self.y[rows, 0], *self._log_rates(predictor, rows))

    def covered(self, predictor: Predictor, rows: slice = ALL_ROWS) -> Array:
        return counts_inside(self.y[rows, 0], *self._log_rates(predictor, rows), LEVEL)[:, None]

    def _log_rates(self, predictor: Predictor, rows: slice) -> tuple[Array, Array]:
        """Return the log rates' means and variances."""
        outputs, covariances = self._gaussians(predictor)
        return outputs[rows, 0], predictor.temperature * covariances[rows, 0, 0]
