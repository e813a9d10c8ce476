"""What the reports on classifiers, counts and networks share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import softmax

from ..._inputs import Array, check, frozen
from ..._numerics.covariance import Covariance
from ...diagnosis.cautions import Caution, Kind
from ...diagnosis.leaving_out import LeftOut
from ...diagnosis.report import Report, constant_band, describe_variances, left_out_table
from ...diagnosis.training_rows import TrainingRows
from ...posterior import Prediction
from ...tables import Table
from ..analysis import Analysis
from ..likelihoods import CATEGORICAL, POISSON, Likelihood, class_logits
from ..probabilities import mean_probabilities
from ..sketch import Sketch
from ..streaming import read_jacobians, with_targets

_BLOCK = 2**22  # entries of a Jacobian that are held as float64 at a time
_NEGLIGIBLE = 1e-9  # of the largest variance; a smaller one is mostly rounding error
_NEAR_LAPLACE = 0.05  # given variances whose logarithms are this near Laplace's were not trained


def shared_fields(analysis: Analysis) -> dict[str, Any]:
    """Return the fields that every linearised report takes from its analysis as they are."""
    examples = analysis.first.examples
    errors = analysis.second.full.errors
    sketch_ridge = analysis.hyperparameters.sketch_ridge
    noise_std = analysis.hyperparameters.noise_variance**0.5
    return {
        "temperature": analysis.temperature,
        "effective_parameters": analysis.effective_parameters,
        "epistemic_inflation": analysis.epistemic_inflation,
        "noise_std": analysis.noise_std,
        "_untempered": analysis.variances,
        "_exact": analysis.spectrum.covariance(noise_std, sketch_ridge),
        "_sketch": analysis.first.sketch,
        "_y": frozen(examples.y),
        "_errors": frozen(errors),
        "_spreads": analysis.left_out_variances,
        "_training_rows": TrainingRows.of(examples.outputs, examples.y, errors),
    }


def differ_from_laplace(variance_ratios: Array | None) -> bool:
    """Say whether the caller gave variances other than the Laplace diagonal."""
    if variance_ratios is None:
        return False
    return bool(np.abs(np.log(variance_ratios)).max() > _NEAR_LAPLACE)


def left_out_predictions(
    y: Array, errors: Array, variances: Array, noise_std: float | None
) -> LeftOut:
    """Return what both posteriors predict at left-out rows, given their epistemic `variances`.

    Labels and counts have no `noise_std`, and only their variances are of use. Each example gets
    the sum of its weighted outputs' variances, around a mean of zero.
    """
    if noise_std is not None:
        mean = frozen((y - errors).ravel())
        full, diagonal = variances.reshape(2, -1)
    elif variances.any():
        totals = variances.sum(axis=2)
        full, diagonal = totals[:, totals[0] > _NEGLIGIBLE * totals[0].max()]
        mean = np.zeros(len(full))
    else:  # no output depends on the weights, so the two posteriors agree
        full = diagonal = np.ones(1)
        mean = np.zeros(1)
    noise_std = noise_std or 0.0
    return LeftOut(
        exact=Prediction(mean, noise_std, 1.0, full),
        diagonal=Prediction(mean, noise_std, 1.0, diagonal),
    )


class HeldOutArrays(NamedTuple):
    """All that `validate` keeps of its batches. The covariances are the outputs', at T = 1."""

    y: Array
    outputs: Array
    diagonal_covariances: Array
    full_covariances: Array


@dataclass(frozen=True, eq=False, repr=False)
class LinearisedReport(Report):
    """A report on a model that Laplace's approximation has made a weighted regression."""

    temperature: float
    cautions: tuple[Caution, ...]
    effective_parameters: float
    epistemic_inflation: float
    noise_std: float | None  # None for labels and counts
    prior_variance: float | Array
    variance_ratios: Array | None
    # Stored reports fix the names of these fields.
    _untempered: Array  # the diagonal posterior's variances at T = 1
    _exact: Covariance  # the full posterior's, over the sketch's columns
    _sketch: Sketch
    _y: Array
    _errors: Array  # left out, shape (examples, C)
    _spreads: Array  # the full and the diagonal left-out epistemic variances, (2, examples, C)
    # The default completes a report that was pickled without this field.
    _training_rows: TrainingRows | None = field(default=None, kw_only=True)

    _rows_argument: ClassVar[str]  # what a message should call the new rows

    @property
    def needs_refit(self) -> bool:
        """Whether the variances took part in the fit, so that it must be refitted, not rescaled."""
        if self.variance_ratios is None:
            return False
        return differ_from_laplace(self.variance_ratios) or self._has_caution(Kind.INFLATED_NOISE)

    @property
    def variances(self) -> Array:
        """Each weight's variance, at the advised temperature."""
        return frozen(self.temperature * self._untempered)

    @property
    @abstractmethod
    def _likelihood(self) -> Likelihood:
        """How y depends on the outputs."""

    @property
    def _jacobian_shape(self) -> tuple[int, int]:
        """The numbers of outputs and of weights."""
        return self._errors.shape[1], len(self._untempered)

    @property
    def _left_out(self) -> LeftOut:  # type: ignore[override]
        return left_out_predictions(self._y, self._errors, self._spreads, self.noise_std)

    # Predicting

    @np.errstate(over="ignore", invalid="ignore")
    def _covariances(self, jacobian: Array, exact: bool) -> Array:
        """Return the covariance of each example's outputs at T = 1, shape (m, C, C)."""
        step = max(1, _BLOCK // jacobian[0].size)
        parts = []
        for start in range(0, len(jacobian), step):
            block = jacobian[start : start + step]
            if exact:
                rows = self._sketch(block).reshape(-1, self._sketch.size)
                roots = self._exact.root(rows).reshape(*block.shape[:2], -1)
            else:
                roots = block * np.sqrt(self._untempered)
            parts.append(roots @ roots.mT)
        covariances = np.concatenate(parts)
        if not np.isfinite(covariances).all():
            check.reject_overflow(self._rows_argument, np.abs(jacobian).max(axis=1))
        return covariances

    def _gaussians(self, batches: Iterable[Any], exact: bool) -> Iterator[tuple[Array, Array]]:
        """Yield each batch's outputs, and their covariances at T = 1."""
        for batch in read_jacobians(batches, "Predicting", self._jacobian_shape):
            yield batch.outputs, self._covariances(batch.jacobian, exact)

    def _marginals(self, batches: Iterable[Any], exact: bool) -> tuple[Array, Array]:
        """Return the outputs and their variances at T = 1, both flat."""
        means = []
        variances = []
        for outputs, covariances in self._gaussians(batches, exact):
            means.append(outputs.ravel())
            variances.append(np.einsum("gii->gi", covariances).ravel())
        return frozen(np.concatenate(means)), frozen(np.concatenate(variances))

    def _probabilities(self, batches: Iterable[Any], temperature: float, exact: bool) -> Array:
        """Return the classes' probabilities, averaged over the posterior."""
        parts = [
            mean_probabilities(logits, temperature * covariances)
            for logits, covariances in self._gaussians(batches, exact)
        ]
        return np.vstack(parts)

    def _scaled_probabilities(self, batches: Iterable[Any], logit_scale: float) -> Array:
        """Return the plain classifier's probabilities, with its logits divided by `logit_scale`."""
        stream = read_jacobians(batches, "Predicting", self._jacobian_shape)
        logits = class_logits(np.vstack([batch.outputs for batch in stream]))
        return np.asarray(softmax(logits / logit_scale, axis=1))

    def _read_held_out(self, batches: Iterable[Any]) -> HeldOutArrays:
        """Read the batches once, and keep what is needed to score any candidate."""
        stream = read_jacobians(batches, "Validating", self._jacobian_shape)
        parts = []
        for batch in with_targets(stream, self._likelihood):
            diagonal = self._covariances(batch.jacobian, exact=False)
            full = self._covariances(batch.jacobian, exact=True)
            parts.append((batch.y, batch.outputs, diagonal, full))
        return HeldOutArrays(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    # Printing

    def _effect(self) -> str:
        full, diagonal = self._left_out
        width = np.median(np.sqrt(diagonal.variance / full.variance))
        intervals = "intervals"
        if self._likelihood is CATEGORICAL:
            intervals = "intervals for logits"
        elif self._likelihood is POISSON:
            intervals = "intervals for log rates"
        return (
            f"At T = 1, {intervals} on left-out rows are typically {width:.2f} times as wide as "
            "the full posterior's."
        )

    def _remarks(self) -> list[str]:
        remarks = [self._about_rivals()]
        n_targets = self._y.shape[1]
        if n_targets > 1:
            remarks.append(f"All {n_targets} outputs share one noise_std.")
        if self.variance_ratios is not None:
            remarks.append(describe_variances(self.variance_ratios, "the Laplace diagonal"))
        return remarks

    def _about_rivals(self) -> str:
        text = (
            "This T imitates the full Laplace posterior, which is safer at new kinds of row. To "
            "use that, predict with exact=True."
        )
        if self._likelihood is CATEGORICAL:
            text += " The plain fitted classifier, temperature=0, often beats both."
        return text

    def _tables(self) -> list[Table]:
        if self.noise_std is None:
            return [self._training_table()]
        return [self._training_table(), self._left_out_table()]

    def _training_table(self) -> Table:
        n_weights = self._untempered.size
        prior = self.prior_variance if isinstance(self.prior_variance, float) else "as given"
        rows: list[tuple[str, object]] = [
            ("epistemic inflation", self.epistemic_inflation),
            ("effective parameters", f"{self.effective_parameters:.1f} of {n_weights:,}"),
            ("prior_variance", prior),
        ]
        if self._sketch.is_projected:
            rows.append(("columns of the sketch", f"{self._sketch.size:,}"))
        if self.noise_std is not None:
            rows.append(("noise_std", self.noise_std))
        return Table([f"On {len(self._y):,} training rows", "value"], rows)

    def _left_out_table(self) -> Table:
        full, diagonal = self._left_out
        y = self._y.ravel()
        bands = {
            "full posterior": full,
            "T = 1": diagonal,
            f"T = {self.temperature:.3g}": diagonal.at_temperature(self.temperature),
            "constant band": constant_band(y, full.mean),
            "noise alone": diagonal.at_temperature(0),
        }
        figures = [
            (name, band.mean_log_likelihood(y), band.coverage(y))
            for name, band in bands.items()
            if band is not None
        ]
        return left_out_table("Leave-one-out (optimistic)", figures)
