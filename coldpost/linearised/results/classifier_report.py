"""The report on a linear classifier, and what it predicts at new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..._inputs import Array, ArrayLike
from ...diagnosis.candidates import compare_candidates
from ...diagnosis.held_out import Predictor
from ...diagnosis.validation import Validation
from ..likelihoods import CATEGORICAL
from ..targets import class_numbers
from .glm_report import GlmReport
from .held_out_discrete import HeldOutLabels


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierDiagnosis(GlmReport):
    """A report on a linear classifier's diagonal posterior. Made by `diagnose_classifier`.

    It has all that a `Report` has, and the following.

    Attributes
    ----------
    classes
        The labels, sorted.
    mean
        The most probable weights: shape (d,) for the second of two classes, else (classes, d).
    variances
        Their variances at the advised temperature, in the same shape.
    prior_variance
        α, as given or as set by evidence.
    variance_ratios
        Your variances over the Laplace diagonal. None unless you gave some.
    """

    classes: Array
    mean: Array

    _likelihood = CATEGORICAL

    def predict_proba(
        self, features: ArrayLike, temperature: float | None = None, exact: bool = False
    ) -> Array:
        """Average the class probabilities at new rows over the posterior.

        Parameters
        ----------
        features
            The new rows, shape (m, d).
        temperature
            By default the advised T, or 1 if `exact`. At 0, this is the plain fitted classifier.
        exact
            Use the full Laplace posterior in place of the diagonal.

        Returns
        -------
        ndarray
            Shape (m, classes), with columns in the order of `classes`.

        Examples
        --------
        >>> import coldpost as cp
        >>> report = cp.diagnose_classifier([[-1], [1]], ["no", "yes"], prior_variance=1)
        >>> report.predict_proba([[0], [2]]).round(2)
        array([[0.5 , 0.5 ],
               [0.29, 0.71]])
        """
        temperature = self._temperature_for(temperature, exact)
        return self._probabilities(self._batches(features), temperature, exact)

    def validate(self, features: ArrayLike, y: ArrayLike) -> Validation:
        """Score the advice and its rivals on held-out rows, and say which to use.

        Parameters
        ----------
        features, y
            At least ten rows that the fit has not seen, and their labels.

        Returns
        -------
        Validation
            Its `predict_proba` applies the winner.

        Examples
        --------
        >>> import coldpost as cp
        >>> report = cp.diagnose_classifier([[-1], [1]], ["no", "yes"], prior_variance=1)
        >>> report.validate([[-2], [2]] * 5, ["no", "yes"] * 5).best
        'scaled logits'
        """
        rows = self._batches(features)
        rows = replace(rows, y=class_numbers(y, len(rows.features), self.classes))
        held_out = HeldOutLabels(*self._read_held_out(rows), self._own_outputs(rows))
        return compare_candidates(self, held_out, has_logits=True)

    def _predict_by(self, predictor: Predictor, rows: Any, options: Mapping[str, Any]) -> Array:
        if predictor.logit_scale is not None:
            return self._scaled_probabilities(self._batches(rows, **options), predictor.logit_scale)
        report = self._centred_for(predictor)
        return report.predict_proba(rows, predictor.temperature, predictor.exact, **options)
