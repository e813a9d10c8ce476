"""The report on a Poisson regression, and what it predicts at new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._inputs import Array, ArrayLike, Immutable, check, frozen
from ..._numerics.fit_warnings import warn
from ...diagnosis.candidates import compare_candidates
from ...diagnosis.held_out import Predictor
from ...diagnosis.validation import Validation
from ..likelihoods import POISSON
from ..probabilities import count_quantiles, counts_inside, log_count_probabilities
from ..targets import checked_counts
from .glm_report import GlmReport
from .held_out_discrete import HeldOutCounts


@dataclass(frozen=True, eq=False)
class CountPrediction(Immutable):
    """Predicted counts at m rows, each Poisson with a Gaussian log rate.

    Attributes
    ----------
    log_rate, log_rate_variance
        That Gaussian's mean, offset included, and its variance. Both have shape (m,).
    """

    log_rate: Array
    log_rate_variance: Array

    @property
    def mean(self) -> Array:
        """The expected count, exp(log_rate + log_rate_variance/2)."""
        return frozen(np.exp(self.log_rate + self.log_rate_variance / 2))

    @property
    def variance(self) -> Array:
        """The count's variance, which is the Poisson noise plus the doubt about the rate."""
        return frozen(self.mean + np.expm1(self.log_rate_variance) * self.mean**2)

    def mean_log_likelihood(self, counts: ArrayLike) -> float:
        """Return the log probability of `counts`, averaged over rows. Higher is better.

        Parameters
        ----------
        counts
            The counts at these rows, shape (m,).

        Returns
        -------
        float
            In nats per row.

        Examples
        --------
        >>> import coldpost as cp
        >>> report = cp.diagnose_counts([[1], [1]], [1, 1], prior_variance=1)
        >>> round(report.predict([[1]], temperature=0).mean_log_likelihood([0]), 2)
        -1.0
        """
        y = checked_counts(counts, len(self.log_rate))[:, 0]
        return float(log_count_probabilities(y, self.log_rate, self.log_rate_variance).mean())

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Return the central predictive interval at each row, with both ends included.

        Counts are whole numbers, so an interval holds at least `level`, and for low rates more.

        Parameters
        ----------
        level
            The interval's least probability, between 0 and 1.

        Returns
        -------
        tuple of ndarray
            The lowest and the highest count, as floats that are whole, each of shape (m,).

        Examples
        --------
        >>> import coldpost as cp
        >>> report = cp.diagnose_counts([[1]] * 4, [9, 12, 8, 11], prior_variance=100)
        >>> report.predict([[1]]).interval()
        (array([4.]), array([18.]))
        """
        tail = (1 - check.interval_level(level)) / 2
        lower = count_quantiles(tail, self.log_rate, self.log_rate_variance)
        upper = count_quantiles(1 - tail, self.log_rate, self.log_rate_variance)
        return lower, upper

    def coverage(self, counts: ArrayLike, level: float = 0.95) -> float:
        """Return the share of `counts` that falls inside `interval(level)`.

        Parameters
        ----------
        counts
            The counts at these rows, shape (m,).
        level
            The interval's least probability, between 0 and 1.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        >>> import coldpost as cp
        >>> report = cp.diagnose_counts([[1]] * 4, [9, 12, 8, 11], prior_variance=100)
        >>> report.predict([[1], [1]]).coverage([10, 30])
        0.5
        """
        y = checked_counts(counts, len(self.log_rate))[:, 0]
        inside = counts_inside(
            y, self.log_rate, self.log_rate_variance, check.interval_level(level)
        )
        return float(inside.mean())


@dataclass(frozen=True, eq=False, repr=False)
class CountDiagnosis(GlmReport):
    """A report on a Poisson regression's diagonal posterior. Made by `diagnose_counts`.

    It has all that a `Report` has, and the following.

    Attributes
    ----------
    mean
        The most probable weights, shape (d,).
    variances
        Their variances at the advised temperature.
    prior_variance
        α, as given or as set by evidence.
    variance_ratios
        Your variances over the Laplace diagonal. None unless you gave some.
    """

    mean: Array
    _has_offset: bool

    _likelihood = POISSON
    _row_options = ("offset",)

    def predict(
        self,
        features: ArrayLike,
        temperature: float | None = None,
        exact: bool = False,
        *,
        offset: ArrayLike | None = None,
    ) -> CountPrediction:
        """Predict the counts at new rows.

        Parameters
        ----------
        features
            The new rows, shape (m, d).
        temperature
            By default the advised T, or 1 if `exact`. At 0, this is the MAP fit.
        exact
            Use the full Laplace posterior in place of the diagonal.
        offset
            The log of each row's exposure. If it is left out, the exposure is 1, with a warning
            if the fit had an offset.

        Returns
        -------
        CountPrediction

        Examples
        --------
        >>> import coldpost as cp, numpy as np
        >>> report = cp.diagnose_counts([[1], [1]], [1, 1], prior_variance=1)
        >>> report.predict([[1], [1]], temperature=0, offset=np.log([1, 5])).mean.round(2)
        array([1., 5.])
        """
        temperature = self._temperature_for(temperature, exact)
        if self._has_offset and offset is None:
            warn(
                "offset is missing, but the fit had one, so these predictions are for an exposure "
                "of 1. Pass these rows' offset, or offset=0 if that is what you meant."
            )
        log_rate, variances = self._marginals(self._batches(features, offset), exact)
        return CountPrediction(log_rate, frozen(temperature * variances))

    def validate(
        self, features: ArrayLike, y: ArrayLike, *, offset: ArrayLike | None = None
    ) -> Validation:
        """Score the advice and its rivals on held-out rows, and say which to use.

        Parameters
        ----------
        features, y
            At least ten rows that the fit has not seen, and their counts.
        offset
            The log of each row's exposure. It is needed if the fit had one.

        Returns
        -------
        Validation
            Its `predict` applies the winner.

        Examples
        --------
        >>> import coldpost as cp
        >>> report = cp.diagnose_counts([[1], [1]], [1, 1], prior_variance=1)
        >>> report.validate([[2]] * 10, [1] * 10).best
        'MAP fit'
        """
        if self._has_offset and offset is None:
            raise ValueError("offset is missing, but the fit had one. Pass these rows' offset.")
        rows = self._batches(features, offset)
        rows = replace(rows, y=checked_counts(y, len(rows.features), "y"))
        held_out = HeldOutCounts(*self._read_held_out(rows), self._own_outputs(rows))
        return compare_candidates(self, held_out)

    def _predict_by(
        self, predictor: Predictor, rows: Any, options: Mapping[str, Any]
    ) -> CountPrediction:
        report = self._centred_for(predictor)
        return report.predict(rows, predictor.temperature, predictor.exact, **options)
