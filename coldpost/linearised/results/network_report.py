"""The report on a network, and what it predicts at new rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._inputs import Array, ArrayLike
from ...diagnosis.candidates import compare_candidates
from ...diagnosis.held_out import HeldOutRegression, Predictor
from ...diagnosis.leaving_out import LeftOut
from ...diagnosis.report import checked_flag, constant_band
from ...diagnosis.validation import Validation
from ...posterior import Prediction
from ..batches import checked_arrays
from ..likelihoods import CATEGORICAL
from .held_out_discrete import HeldOutLabels
from .linearised_report import LinearisedReport


@dataclass(frozen=True, eq=False, repr=False)
class NetworkDiagnosis(LinearisedReport):
    """A report on a network's diagonal posterior. Made by `diagnose_network`.

    It has all that a `Report` has, and the following.

    Attributes
    ----------
    variances
        Each weight's variance at the advised temperature, shape (d,).
    noise_std, prior_variance
        σ and α, as given or as set by evidence. σ is None for classification.
    variance_ratios
        Your variances over the Laplace diagonal. None unless you gave some.
    """

    _rows_argument = "jacobian"

    @property
    def left_out(self) -> LeftOut | None:
        """The `exact` and the `diagonal` `Prediction` at each row, left out, both at T = 1.

        Rows are in the order of the first pass. It is None for classification.
        """
        return None if self._likelihood is CATEGORICAL else self._left_out

    @property
    def constant_band(self) -> float | None:
        """The standard deviation of one band for all rows, as on `Diagnosis`. For regression."""
        if self.left_out is None:
            return None
        band = constant_band(self._y.ravel(), self.left_out.exact.mean)
        return None if band is None else float(band.noise_std)

    def predict(
        self,
        jacobian: Any,
        outputs: Any = None,
        temperature: float | None = None,
        exact: bool = False,
    ) -> Prediction:
        """Put error bars on the network's outputs at new rows.

        Parameters
        ----------
        jacobian, outputs
            The new rows: either batches alone, such as `linearise(model, x)`, or one batch's
            two arrays. Batches are read once, and need no y.
        temperature
            By default the advised T, or 1 if `exact`. At 0, only the noise is left.
        exact
            Use the full linearised posterior, through the sketch, in place of the diagonal.

        Returns
        -------
        Prediction
            Several outputs are flattened, as by `y.ravel()`. Logits have no noise.

        Examples
        --------
        >>> import coldpost as cp
        >>> batch = [[1, 1]] * 4, [1, 1, 1, 1], [0, 1, 1, 2]
        >>> report = cp.diagnose_network([batch], noise_std=1, prior_variance=1)
        >>> report.predict([[1, -1]], [0], exact=True).epistemic_variance.round(2)
        array([2.])
        """
        temperature = self._temperature_for(temperature, exact)
        mean, variances = self._marginals(self._batches(jacobian, outputs), exact)
        return Prediction(mean, self.noise_std or 0.0, temperature, variances)

    def predict_proba(
        self,
        jacobian: Any,
        outputs: Any = None,
        temperature: float | None = None,
        exact: bool = False,
    ) -> Array:
        """Average the class probabilities at new rows over the posterior.

        Parameters
        ----------
        jacobian, outputs, temperature, exact
            As for `predict`. A temperature of 0 gives the plain network.

        Returns
        -------
        ndarray
            Shape (rows, classes).

        Examples
        --------
        >>> import coldpost as cp
        >>> batch = [[1, 1], [-1, -1]], [1.0, -1.0], [1, 0]
        >>> report = cp.diagnose_network([batch], "classification", prior_variance=1)
        >>> report.predict_proba([[2, 2]], [2.0], temperature=0).round(2)
        array([[0.12, 0.88]])
        """
        if self._likelihood is not CATEGORICAL:
            raise ValueError("predict_proba is for classification. For regression, use predict.")
        temperature = self._temperature_for(temperature, exact)
        return self._probabilities(self._batches(jacobian, outputs), temperature, exact)

    def validate(self, batches: Iterable[Any], *, tune_noise: bool = False) -> Validation:
        """Score the advice and its rivals on held-out rows, and say which to use.

        Parameters
        ----------
        batches
            Yields (jacobian, outputs, y) for at least ten rows that the network has not seen,
            as `linearise(model, (x, y))` does. It is read once, a batch at a time.
        tune_noise
            For regression, also try the full posterior with its T and its noise fitted to these
            rows. That noise and the constant band then have one value for each output.

        Returns
        -------
        Validation
            Its `predict` or `predict_proba` applies the winner.

        Examples
        --------
        >>> import coldpost as cp, numpy as np
        >>> rng = np.random.default_rng(0)
        >>> x = rng.normal(size=(440, 2))
        >>> outputs = x.sum(axis=1)
        >>> y = rng.normal(outputs, 0.5)
        >>> training, held_out = (x[:40], outputs[:40], y[:40]), (x[40:], outputs[40:], y[40:])
        >>> report = cp.diagnose_network([training], noise_std=0.25, prior_variance=1)
        >>> coverage = report.validate([held_out], tune_noise=True).coverage
        >>> round(coverage["full posterior"], 2), round(coverage["tuned full posterior"], 2)
        (0.69, 0.95)
        """
        tune_noise = checked_flag("tune_noise", tune_noise)
        if self.noise_std is None:
            if tune_noise:
                raise ValueError("tune_noise is for regression. Leave it out for classification.")
            labels = HeldOutLabels(*self._read_held_out(batches))
            return compare_candidates(self, labels, has_logits=True)

        rows = self._read_held_out(batches)
        errors = rows.y - rows.outputs
        held_out = HeldOutRegression(
            noise_std=self.noise_std,
            diagonal_errors=errors,
            diagonal_variances=np.einsum("gii->gi", rows.diagonal_covariances),
            full_errors=errors,
            full_variances=np.einsum("gii->gi", rows.full_covariances),
        )
        return compare_candidates(self, held_out, tune_noise=tune_noise)

    def _batches(self, jacobian: Any, outputs: ArrayLike | None = None) -> Any:
        """Return new rows as batches, whichever of the two ways they were given in."""
        if outputs is None:
            return jacobian
        return [checked_arrays(jacobian, outputs, "", self._jacobian_shape)]

    def _predict_by(self, predictor: Predictor, rows: Any, options: Mapping[str, Any]) -> Any:
        if predictor.logit_scale is not None:
            return self._scaled_probabilities(self._batches(rows, **options), predictor.logit_scale)
        settings = {"temperature": predictor.temperature, "exact": predictor.exact, **options}
        if self._likelihood is CATEGORICAL:
            return self.predict_proba(rows, **settings)
        return predictor.with_its_noise(self.predict(rows, **settings))

    def _effect(self) -> str:
        effect = super()._effect()
        if self.verdict == "cool it" and self.variance_ratios is None:
            effect += " If it was trained with weight noise, refit the network at T instead."
        return effect
