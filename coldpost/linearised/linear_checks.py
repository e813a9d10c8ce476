"""The checks on labels and counts that need a linear model's own features and weights."""

import numpy as np
from scipy.special import ndtri

from ..diagnosis.cautions import Caution, Kind
from ..diagnosis.checklist import Outcomes
from ..diagnosis.row_checks import CHANCE
from . import laplace_checks
from .analysis import Analysis
from .likelihoods import POISSON
from .mode import Bound, LinearModel, Mode

_RATE_ERROR = 0.2  # in the log odds or the log rate, for a missing intercept to matter
_BY_CHANCE = -ndtri(CHANCE / 2)  # standard deviations


def find_cautions(
    model: LinearModel, mode: Mode, analysis: Analysis, *, by_evidence: bool
) -> list[Caution]:
    """Run every check. `by_evidence` says whether the evidence set the prior."""
    return laplace_checks.find_cautions(
        analysis,
        fundamental=[_prior_at_bound(mode)],
        about_errors=_about_errors(model, mode, analysis, by_evidence),
    )


def _about_errors(
    model: LinearModel, mode: Mode, analysis: Analysis, by_evidence: bool
) -> Outcomes:
    left_out = laplace_checks.left_out_outputs(analysis)
    yield _unsuited_intercept(model, mode, by_evidence) or laplace_checks.explains_nothing(
        model.likelihood, model.y, left_out, model.offset
    )
    if model.likelihood is POISSON:
        yield laplace_checks.overdispersed(analysis)
    else:
        yield laplace_checks.collapsed_confidence(analysis)


def _prior_at_bound(mode: Mode) -> Caution | None:
    if mode.bound is Bound.LOWER:
        return Caution(
            Kind.PRIOR_AT_BOUND,
            "The evidence drives prior_variance to zero, so it stopped at its bound. The fit "
            "explains almost nothing: try others, add a column of ones, or pass prior_variance.",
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
