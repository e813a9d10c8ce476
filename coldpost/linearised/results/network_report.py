"""The report on a network, and what it predicts at new rows."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._inputs import Array, ArrayLike, check
from ..._numerics.fit_warnings import warn
from ...diagnosis.candidates import compare_candidates
from ...diagnosis.held_out import HeldOutRegression, Predictor
from ...diagnosis.leaving_out import LeftOut
from ...diagnosis.report import SCOPE, constant_band
from ...diagnosis.validation import Validation
from ...posterior import Prediction
from ..batches import checked_arrays
from ..likelihoods import CATEGORICAL, Gaussian, Likelihood
from ..streaming import weight_sample
from .held_out_discrete import HeldOutLabels
from .linearised_report import LinearisedReport, differ_from_laplace

_SAME_WEIGHTS = 1e-5  # relative: above the rounding of float32


@dataclass(frozen=True, eq=False, repr=False)
class LogitPrediction(Prediction):
    """A classifier's logits. It refuses to score them against labels, which would mean nothing."""

    _n_classes: int = field(kw_only=True)

    def mean_log_likelihood(self, y: ArrayLike) -> float:
        self._refuse_labels(y)
        return super().mean_log_likelihood(y)

    def coverage(self, y: ArrayLike, level: float = 0.95) -> float:
        self._refuse_labels(y)
        return super().coverage(y, level)

    def _refuse_labels(self, y: ArrayLike) -> None:
        if np.isin(check.real_array("y", y), np.arange(self._n_classes)).all():
            raise ValueError(
                "y holds class labels, but these predictions are of logits. For probabilities, "
                "call the report's predict_proba. To score them, call its validate."
            )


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

    # What `linearise` said of the model. The defaults also complete an older pickle.
    _weight_sample: Array | None = field(default=None, kw_only=True)
    _input_names: tuple[str, ...] | None = field(default=None, kw_only=True)

    _rows_argument = "jacobian"
    _row_options = ("outputs",)
    _scope = SCOPE  # its first paragraph has already said to validate

    @property
    def _likelihood(self) -> Likelihood:
        return CATEGORICAL if self.noise_std is None else Gaussian(self.noise_std)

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
            Several outputs are flattened, as by `y.ravel()`. A classifier gives its logits, which
            have no noise, and cannot be scored against labels: use `predict_proba` for that.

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
        if self.noise_std is None:
            n_logits, _ = self._jacobian_shape
            return LogitPrediction(mean, 0.0, temperature, variances, _n_classes=max(2, n_logits))
        return Prediction(mean, self.noise_std, temperature, variances)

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
        tune_noise = check.flag("tune_noise", tune_noise)
        self._warn_if_retrained(batches)
        if self.noise_std is None:
            if tune_noise:
                raise ValueError("tune_noise is for regression. Leave it out for classification.")
            labels = HeldOutLabels(*self._read_held_out(batches))
            return compare_candidates(self, labels, has_logits=True)

        rows = self._read_held_out(batches)
        held_out = HeldOutRegression(
            y=rows.y,
            outputs=rows.outputs,
            noise_std=self.noise_std,
            diagonal_errors=rows.y - rows.outputs,
            diagonal_variances=np.einsum("gii->gi", rows.diagonal_covariances),
            full_variances=np.einsum("gii->gi", rows.full_covariances),
        )
        return compare_candidates(self, held_out, tune_noise=tune_noise)

    def _batches(self, jacobian: Any, outputs: ArrayLike | None = None) -> Any:
        """Return new rows as batches, whichever of the two ways they were given in."""
        if isinstance(outputs, numbers.Number):
            raise TypeError(
                f"outputs is the single number {outputs}, but must be an array, or left out if "
                f"you give batches. For a temperature, write temperature={outputs}."
            )
        if outputs is not None:
            return [checked_arrays(jacobian, outputs, "", self._jacobian_shape)]
        batches = jacobian
        self._warn_if_retrained(batches)
        if self._input_names and hasattr(batches, "as_new_rows"):
            return batches.as_new_rows(self._input_names)  # which refuses an input taken for y
        return batches

    def _warn_if_retrained(self, batches: Any) -> None:
        """Compare the weights that `linearise` attached to these batches with the report's."""
        old = self._weight_sample
        new = weight_sample(batches)
        if old is None or new is None or new.shape != old.shape:
            return  # another number of weights is refused when the batches are read
        if np.linalg.norm(new - old) > _SAME_WEIGHTS * np.linalg.norm(old):
            warn(
                "These batches come from other weights than this report was made from, so its "
                "error bars do not apply to them. Load the checkpoint that you diagnosed, or "
                "diagnose this one."
            )

    def _predict_by(self, predictor: Predictor, rows: Any, options: Mapping[str, Any]) -> Any:
        if predictor.logit_scale is not None:
            return self._scaled_probabilities(self._batches(rows, **options), predictor.logit_scale)
        settings = {"temperature": predictor.temperature, "exact": predictor.exact, **options}
        if self._likelihood is CATEGORICAL:
            return self.predict_proba(rows, **settings)
        return predictor.with_its_noise(self.predict(rows, **settings))

    def _lead(self) -> list[str]:
        if self._likelihood is CATEGORICAL:
            action = "Give held-out rows to validate, and call its result's predict_proba."
        else:
            action = (
                "Give held-out rows to validate, with tune_noise=True, and call its result's "
                "predict."
            )
        return [
            f"What to do: {action} The left-out figures below are optimistic, because the network "
            "learned its features from every training row."
        ]

    def _remarks(self) -> list[str]:
        remarks = super()._remarks()
        if differ_from_laplace(self.variance_ratios):
            remarks.append(
                "If they are weight noise, take the Jacobian at one draw of the weights. At their "
                "means, units that training has switched off are invisible, and T is too warm."
            )
        elif self.verdict == "cool it" and self.variance_ratios is None:
            remarks.append(
                "If the network was trained with weight noise, this T is not for it. Diagnose it "
                "at one draw of its weights, with its own variances, and then refit it cold."
            )
        return remarks
