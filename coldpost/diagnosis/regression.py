"""Diagnose a linear regression: fit it, leave its rows out, check it, and build the report."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._inputs import Array, ArrayLike, check, column_means, copy_numbers, frozen, is_centred
from .._numerics.covariance import Diagonal
from .._numerics.evidence import Edge
from .._numerics.fit_warnings import edge_message, warn_about, why_noise_vanishes
from .._numerics.solver import checked_rows
from ..fitting import Fit, solve
from ..posterior import Posterior, Prediction
from . import own_fit, row_checks
from .cautions import Caution, Kind
from .checklist import NoiseChecks, Outcomes, RowStatistics, WaysOut, failures, find_cautions
from .groups import group_labels, group_numbers
from .leaving_out import LeftOut, influential_rows, leave_one_out_temperature, variance_ratio
from .report import constant_band
from .results import ByPosterior, Diagnosis
from .training_rows import TrainingRows, column_names
from .variances import DiagonalRows, ExactRows, diagonal_rows, exact_rows

_MANY_VALUES = 20  # with fewer, y is a scale of ratings, and ties are to be expected


class CallerSettings(NamedTuple):
    """What the caller of `diagnose_fit` knows. The estimator is the one that sets most of it."""

    noise_given: bool = False
    column_names: tuple[str, ...] = ()
    ways_out: WaysOut = WaysOut()
    judge_exact: bool = False  # in place of mean field
    centres_y: bool = False
    copies_handled: int = 0  # repeated rows that it kept from the evidence
    far_rows: Caution | None = None  # on the raw inputs, which only the caller sees
    temperature_in_use: float | None = None  # if it will not use the advised T


def diagnose(
    features: ArrayLike,
    y: ArrayLike,
    *,
    noise_std: float | None = None,
    prior_variance: ArrayLike | None = None,
    variances: ArrayLike | None = None,
    mean: ArrayLike | None = None,
    groups: Any = None,
) -> Diagnosis:
    """Measure mean field's inflation and find its temperature, with no validation set.

    Parameters
    ----------
    features, y, noise_std, prior_variance
        As for `fit`.
    variances, mean
        The d weight variances and means of your own diagonal fit, to judge in place of mean
        field's. Either needs the `noise_std` and `prior_variance` that you used.
    groups
        One label per row, such as a patient's or a site's. Rows that share a label are left out
        together, so that the report is about new groups.

    Returns
    -------
    Diagnosis
        Print it, and read its cautions first.

    Examples
    --------
    >>> import coldpost as cp, numpy as np
    >>> x = np.linspace(-2, 2, 60)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.15, 60)
    >>> report = cp.diagnose(cp.RandomFourierFeatures(40, rng=0)(x), y)
    >>> report.verdict, round(report.temperature, 2), report.cautions
    ('cool it', 0.14, ())
    """
    by_evidence = noise_std is None or prior_variance is None
    matrix, targets = checked_rows(features, y, by_evidence=by_evidence)
    n, d = matrix.shape
    check.require_their_model((variances, mean), noise_std=noise_std, prior_variance=prior_variance)
    if variances is not None:
        variances = check.positive_vector("variances", variances, d)
    if mean is not None:
        mean = check.vector("mean", mean, d, "feature")
    if groups is not None:
        groups = group_numbers(group_labels(groups, n))

    fitted = solve(matrix, targets, noise_std, prior_variance)
    warn_about(fitted.spectrum, fitted.hyperparameters, matrix, targets)
    caller = CallerSettings(noise_given=noise_std is not None, column_names=column_names(features))
    return diagnose_fit(fitted, matrix, targets, variances, mean=mean, groups=groups, caller=caller)


def diagnose_fit(
    fitted: Fit,
    features: Array,
    y: Array,
    variances: Array | None,
    *,
    mean: Array | None = None,
    groups: Array | None = None,
    caller: CallerSettings | None = None,
) -> Diagnosis:
    """Diagnose a fit, given the checked rows that it was made from and their group numbers."""
    caller = caller or CallerSettings()
    noise_variance = fitted.noise_std**2
    optimum = fitted.exact if caller.judge_exact else fitted.mean_field
    judged = _with_own_values(optimum, mean, variances)
    variance_ratios = None if variances is None else frozen(variances / optimum.variances)
    mean_error = None if mean is None else _mean_error(fitted, features, mean)

    # Leave each row out of both posteriors.
    exact = exact_rows(fitted, features, y, groups)
    exact_variances = noise_variance * exact.leverages
    exact_left_out = noise_variance * exact.left_out_variances
    if caller.judge_exact:
        diagonal = DiagonalRows(exact_variances, exact_left_out)
    else:
        diagonal = diagonal_rows(fitted, features, judged.variances, exact.leverages, groups)
    temperature = leave_one_out_temperature(exact_left_out, diagonal.left_out_variances)
    epistemic_inflation = variance_ratio(diagonal.variances, exact_variances)

    # A given mean cannot be refitted without a row, so its error moves each prediction as it is.
    exact_mean = y - exact.left_out_errors
    judged_mean = exact_mean if mean_error is None else exact_mean + mean_error.shifts
    left_out = LeftOut(
        exact=Prediction(frozen(exact_mean), fitted.noise_std, 1.0, exact_left_out),
        diagonal=Prediction(
            frozen(judged_mean), fitted.noise_std, 1.0, diagonal.left_out_variances
        ),
    )

    # Check the model and its rows, and then what the caller brought.
    n_groups = len(y) if groups is None else int(groups.max()) + 1
    is_grouped = n_groups < len(y) - caller.copies_handled  # by more than being copies
    means = column_means(features)
    rows = RowStatistics(
        temperature=temperature,
        effective_parameters=fitted.effective_parameters,
        epistemic_inflation=epistemic_inflation,
        left_out=left_out,
        y=y[:, None],
        fitted=(y - exact.residuals)[:, None],
        residuals=exact.residuals[:, None],
        errors=exact.left_out_errors[:, None],
        leverages=exact.leverages[:, None],
        exact_variances=exact_left_out,
        diagonal_variances=diagonal.left_out_variances,
        far_rows=caller.far_rows or row_checks.outlying_inputs(np.sqrt(exact.left_out_variances)),
        copy_numbers=copy_numbers(features, y),
        copies_are_handled=caller.copies_handled > 0,
        is_centred=is_centred(means, fitted.spectrum.column_squares / len(y)),
        is_grouped=is_grouped,
    )
    preferred = own_fit.preferred_noise(fitted, features, y, caller.noise_given)
    checks = _RegressionChecks(fitted, features, y, means, exact, caller)
    cautions = checks.run(rows, own_fit.wrong_noise(fitted.noise_std, preferred))
    if mean_error is not None:
        cautions += failures([own_fit.unfinished_mean(fitted, mean_error)])
    if variance_ratios is not None:
        cautions += failures([own_fit.unfinished_variances(variance_ratios, temperature)])

    # Build the report.
    predictions = *left_out, left_out.diagonal.at_temperature(temperature)
    influence = influential_rows(exact_left_out, diagonal.left_out_variances)
    band = constant_band(y, left_out.diagonal.mean)
    diagonal_total = diagonal.variances + noise_variance
    exact_total = exact_variances + noise_variance
    return Diagnosis(
        fit=fitted,
        posterior=judged.at_temperature(temperature),
        temperature=temperature,
        cautions=tuple(cautions),
        inflation=variance_ratio(diagonal_total, exact_total),
        epistemic_inflation=epistemic_inflation,
        pointwise_inflation=frozen(diagonal_total / exact_total),
        scores=ByPosterior(*(prediction.mean_log_likelihood(y) for prediction in predictions)),
        coverage=ByPosterior(*(prediction.coverage(y) for prediction in predictions)),
        influential_rows=influence.rows,
        variance_ratios=variance_ratios,
        evidence_noise_std=preferred.noise_std,
        refit_temperature=preferred.refit_temperature,
        _temperature_of_rest=influence.temperature_of_rest,
        _left_out=(left_out.exact, left_out.diagonal),
        _mean_cost=None if mean_error is None else mean_error.cost,
        _constant_band=None if band is None else (band.mean_log_likelihood(y), band.coverage(y)),
        _n_groups=n_groups if is_grouped else None,
        _n_copies=caller.copies_handled,
        _temperature_in_use=caller.temperature_in_use,
        _column_names=caller.column_names,
        _training_rows=TrainingRows.of(rows.fitted, rows.y, rows.errors),
    )


def _with_own_values(optimum: Posterior, mean: Array | None, variances: Array | None) -> Posterior:
    """Return the posterior to judge: the optimum, with whatever the caller brought in its place."""
    if mean is None and variances is None:
        return optimum
    if mean is None:
        mean = optimum.mean
    if variances is None:
        variances = optimum.variances
    return Posterior("your fit", mean, optimum.noise_std, Diagonal(variances))


def _mean_error(fitted: Fit, features: Array, mean: Array) -> own_fit.MeanError:
    """Measure a caller's mean against the exact one. An error e costs eᵀΛe/2 of ELBO."""
    error = mean - fitted.exact.mean
    shifts = replace(fitted.mean_field, mean=error).predict(features).mean
    from_rows = shifts @ shifts / fitted.noise_std**2
    from_prior = np.sum(error**2 / fitted.prior_variance)
    return own_fit.MeanError(shifts, cost=float(from_rows + from_prior) / 2)


class _RegressionChecks(NamedTuple):
    """Runs the shared checklist, with the checks that need a regression's whole features."""

    fitted: Fit
    features: Array
    y: Array
    column_means: Array
    exact: ExactRows
    caller: CallerSettings

    def run(self, rows: RowStatistics, wrong_noise: Caution | None) -> list[Caution]:
        noise = NoiseChecks(
            self.caller.noise_given, wrong_noise, self._cure_for_too_few_rows, self._near_copies
        )
        return find_cautions(rows, self._ways_out(), fundamental=self._fundamental(), noise=noise)

    def _ways_out(self) -> WaysOut:
        ways_out = self.caller.ways_out
        mean_squares = self.fitted.spectrum.column_squares / len(self.y)
        if self.caller.centres_y or row_checks.has_constant(self.column_means, mean_squares):
            return ways_out
        return ways_out._replace(better_fit=f"{ways_out.better_fit} Or add a column of ones.")

    def _fundamental(self) -> Outcomes:
        spectrum = self.fitted.spectrum
        hyperparameters = self.fitted.hyperparameters
        if hyperparameters.noise_at_floor:
            yield Caution(Kind.NOISE_AT_FLOOR, self._why_at_floor())
        if not self.caller.centres_y:
            yield row_checks.missing_constant(
                spectrum, hyperparameters.ridge, self.column_means, self.y, self.exact.residuals
            )

    def _why_at_floor(self) -> str:
        if self.caller.copies_handled:  # so the copies in these rows are not the cause
            return Edge.NOISE_FLOOR.message
        return edge_message(self.fitted.spectrum, Edge.NOISE_FLOOR, self.features, self.y)

    def _cure_for_too_few_rows(self) -> str:
        cure = None
        if not self.caller.copies_handled:
            cure = why_noise_vanishes(self.fitted.spectrum, self.features, self.y)
        return cure or "Pass noise_std, or use more rows or fewer features."

    def _near_copies(self) -> Caution | None:
        """Leave out together the rows that tie in y, if the fit could learn each value by heart."""
        values, ties = np.unique(self.y, return_inverse=True)
        if not _MANY_VALUES <= len(values) < min(len(self.y), 2 * self.fitted.effective_parameters):
            return None
        without_ties = exact_rows(self.fitted, self.features, self.y, ties)
        return row_checks.near_copies(self.exact.left_out_errors, without_ties.left_out_errors)
