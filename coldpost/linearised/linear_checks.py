"""The checks on labels and counts that need a linear model's own features and weights."""

import numpy as np
from scipy.special import ndtri

from .._inputs import TINY, Array, quoted
from ..diagnosis import row_checks
from ..diagnosis.cautions import Caution, Kind
from ..diagnosis.checklist import Outcomes, failures
from ..diagnosis.row_checks import CHANCE
from . import count_checks, laplace_checks
from .analysis import Analysis
from .likelihoods import POISSON
from .mode import Bound, LinearModel, Mode

_RATE_ERROR = 0.2  # in the log odds or the log rate, for a missing intercept to matter
_BY_CHANCE = -ndtri(CHANCE / 2)  # standard deviations
_LEAST_ROOT = 1e-4  # dividing by the root of a smaller curvature would amplify rounding error
_FAR_SCALE = 1e3  # a column this many times another can hide it from one shared prior
_HELD_BACK = 0.1  # the data's precision over the prior's, below which a weight has no say


def find_cautions(
    model: LinearModel,
    mode: Mode,
    analysis: Analysis,
    *,
    by_evidence: bool,
    own_mean: Array | None,
    column_names: tuple[str, ...],
) -> list[Caution]:
    """Run every check. `by_evidence` says whether the evidence set the prior."""
    about_far_rows = _about_far_rows(model, analysis)
    fundamental = [_prior_at_bound(mode)]
    about_errors: Outcomes = ()
    # Far rows spoil the fit, and these checks would then point to other causes.
    if about_far_rows is None:
        if by_evidence:
            fundamental.insert(0, _hidden_column(model, mode, column_names))
        about_errors = _about_errors(model, mode, analysis, by_evidence)
    cautions = laplace_checks.discrete_cautions(
        analysis,
        about_far_rows,
        about_errors=about_errors,
        fundamental=fundamental,
        offset=model.offset,
    )
    if own_mean is not None:
        cautions += failures([_unfinished_mean(model, mode, analysis, own_mean)])
    return cautions


def _about_far_rows(model: LinearModel, analysis: Analysis) -> Caution | None:
    """Check for rows that the fit knows little about. Zero counts can do that, with no mistake."""
    only_zeros = count_checks.only_zeros(analysis) if model.likelihood is POISSON else None
    return only_zeros or _outlying_inputs(model, analysis)


def _about_errors(
    model: LinearModel, mode: Mode, analysis: Analysis, by_evidence: bool
) -> Outcomes:
    if model.likelihood is POISSON:
        mistyped = count_checks.outlying_counts(analysis)
        if mistyped is not None:  # which would pass for either of the faults below
            yield mistyped
            return
    yield _unsuited_intercept(model, mode, by_evidence) or laplace_checks.explains_nothing(
        model.likelihood, model.y, _left_out_outputs(analysis), model.offset, "on left-out rows"
    )
    if model.likelihood is POISSON:
        yield count_checks.overdispersed(analysis, has_offset=bool(model.offset.any()))
    else:
        yield laplace_checks.collapsed_confidence(analysis)


def _left_out_outputs(analysis: Analysis) -> Array:
    """Return each example's logits or log rate, after one Newton step away from that example."""
    examples = analysis.first.examples
    growth = analysis.second.full.errors - examples.residuals
    return np.asarray(examples.outputs - growth / np.maximum(examples.roots, _LEAST_ROOT))


def _outlying_inputs(model: LinearModel, analysis: Analysis) -> Caution | None:
    """Check for far rows in the features alone, since a fit can hide them, and then in the fit.

    Each column is measured in units that nine rows in ten stay within. A column that is nearly
    always near zero, as a rare indicator is, would make any value look far in its own units. So
    no unit is less than the median one.
    """
    sizes = np.abs(model.features, dtype=np.float64)
    units = np.quantile(sizes, 0.9, axis=0)
    units = np.maximum(units, np.median(units))
    if units.all():
        in_features = row_checks.outlying_inputs(np.max(sizes / units, axis=1))
        if in_features is not None:
            return in_features
    return laplace_checks.outlying_inputs(analysis)


def _hidden_column(model: LinearModel, mode: Mode, names: tuple[str, ...]) -> Caution | None:
    """Check for a column that matters, but is held at zero by the prior of a far larger one."""
    features = np.asarray(model.features, dtype=np.float64)
    squares = features**2
    scales = np.sqrt(squares.mean(axis=0))
    expected = model.likelihood.expected(model.outputs(mode.weights))
    observed = model.likelihood.observed(model.y, model.n_outputs)

    # A score test for each weight: the slope of the loss, in its standard deviations.
    precisions = model.likelihood.curvatures(expected).T @ squares
    slopes = np.abs((observed - expected).T @ features) / np.sqrt(np.maximum(precisions, TINY))
    is_held_back = mode.prior_variance * precisions < _HELD_BACK
    is_dwarfed = _FAR_SCALE * scales < scales.max()
    hidden_slopes = np.max(slopes * is_held_back * is_dwarfed, axis=0)
    if hidden_slopes.max() < -ndtri(CHANCE / 2 / slopes.size):
        return None

    labels = names or range(len(scales))
    largest = int(scales.argmax())
    hidden = int(hidden_slopes.argmax())
    return Caution(
        Kind.HIDDEN_COLUMN,
        f"Column {quoted(labels[largest])} is {scales[largest] / scales[hidden]:.0e} times as "
        f"large as column {quoted(labels[hidden])}. The one prior that they share suits the "
        "first, and holds the second's weight at zero although it matters. Standardise the "
        "columns, or pass one prior_variance for each.",
    )


def _unfinished_mean(
    model: LinearModel, mode: Mode, analysis: Analysis, own_mean: Array
) -> Caution | None:
    """Check that a given mean fits the training rows about as well as the mode.

    A variational mean does, although it is not the mode. For counts it does so only after
    allowing for its variances, since it lowers each log rate by half the variance there.
    """
    outputs = model.outputs(np.atleast_2d(own_mean))
    readings = [outputs]
    if model.likelihood is POISSON:
        readings.append(outputs + (model.features**2 @ analysis.variances)[:, None] / 2)
        if analysis.variance_ratios is None:  # then the variances above were only a guess
            readings.append(POISSON.matched_to_total(model.y, outputs))
    loss = min(model.likelihood.loss(model.y, reading) for reading in readings)
    excess = loss - model.likelihood.loss(model.y, model.outputs(mode.weights))
    # A draw from the posterior would lose about γ/2.
    if excess < analysis.effective_parameters - np.log(CHANCE):
        return None
    message = (
        f"Your mean is far from the optimum: its loss on the training rows is {excess:.3g} nats "
        "above the mode's. Train for longer, and check that the model saw these columns, in "
        "this order."
    )
    if model.likelihood is POISSON:
        message += " Check that it had the same offset."
    else:
        message += " Check that its classes are in the order of report.classes."
    return Caution(Kind.UNFINISHED_MEAN, message)


def _prior_at_bound(mode: Mode) -> Caution | None:
    if mode.bound is Bound.LOWER:
        return Caution(
            Kind.PRIOR_AT_BOUND,
            "The evidence drives prior_variance to zero, so it stopped at its bound. The fit "
            "explains almost nothing: try other features, add a column of ones, or pass "
            "prior_variance.",
        )
    if mode.bound is Bound.UPPER:
        return Caution(
            Kind.PRIOR_AT_BOUND,
            "The evidence still rises with prior_variance at its bound. Separable labels or "
            "columns of very different scales do this: standardise the columns, or pass "
            "prior_variance.",
        )
    return None


def _unsuited_intercept(model: LinearModel, mode: Mode, by_evidence: bool) -> Caution | None:
    """Check for an intercept that is missing, or that one prior for all the weights cannot suit."""
    if model.n_outputs > 1:
        return None
    first_row = model.features[0]
    is_constant = np.all(model.features == first_row, axis=0) & (first_row != 0)

    # A free intercept would make the fitted values add up to the observed ones.
    expected = model.likelihood.expected(model.outputs(mode.weights))
    shortfall = abs(np.sum(model.y - expected))
    variance = np.sum(model.likelihood.curvatures(expected))
    misses_the_total = shortfall > max(variance * _RATE_ERROR, _BY_CHANCE * variance**0.5)

    # The evidence can also settle on a prior in which the intercept is far out in the tail.
    deviations = np.abs(mode.weights[0, is_constant]) / mode.prior_variance**0.5
    is_in_the_tail = by_evidence and np.any(deviations >= _BY_CHANCE)
    if not (misses_the_total or is_in_the_tail):
        return None
    if is_constant.any():
        cure = "multiply its column by 100"
    else:
        cure = "add a column that is 100 throughout"
    return Caution(
        Kind.MISSING_CONSTANT,
        f"The prior does not suit the intercept: the fitted values average {expected.mean():.3g}, "
        f"and the observed ones {model.y.mean():.3g}. Give the intercept alone a wide prior: "
        f"{cure}, or pass one prior_variance for each column.",
    )
