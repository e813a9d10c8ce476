"""List a report's advice and its rivals, score each on held-out rows, and rank them."""

from typing import NamedTuple

import numpy as np

from .._inputs import Array, frozen
from . import tuning
from .held_out import HeldOut, HeldOutRegression, Predictor
from .report import Report
from .tuning import FOLDS, N_FOLDS, Tuned
from .validation import Validation


class Candidate(NamedTuple):
    """A way to predict, and how it did."""

    name: str
    predictor: Predictor
    scores: Array  # of each row
    coverage: Array | None  # of each output


def compare_candidates(
    report: Report, held_out: HeldOut, *, has_logits: bool = False, tune_noise: bool = False
) -> Validation:
    """Do the work of a report's `validate`, once it has predicted at the held-out rows."""
    if len(held_out) < N_FOLDS:
        raise ValueError(
            f"There are {len(held_out)} held-out rows, but validate needs at least {N_FOLDS}."
        )
    remark = _check_against_training(report, held_out)

    fixed = {
        "advised T": Predictor(report.temperature),
        "T = 1": Predictor(1.0),
        held_out.plain_name: Predictor(0.0),
        "full posterior": Predictor(1.0, exact=True),
    }
    if held_out.has_own_mean:
        fixed["your fit"] = Predictor(1.0, own_mean=True)

    tuned = {"best T": tuning.best_temperature(held_out, report.temperature)}
    if has_logits:
        tuned["scaled logits"] = tuning.scaled_logits(held_out)
    if isinstance(held_out, HeldOutRegression) and tune_noise:
        tuned["constant band"] = tuning.band_for_each_output(held_out)
        tuned["tuned full posterior"] = tuning.tuned_full_posterior(held_out)
    elif isinstance(held_out, HeldOutRegression):
        tuned["constant band"] = tuning.constant_band(held_out)

    candidates = [_scored(name, predictor, held_out) for name, predictor in fixed.items()]
    candidates += [_cross_fitted(name, result, held_out) for name, result in tuned.items()]
    candidates.sort(key=lambda candidate: -candidate.scores.mean())

    predictors = {candidate.name: candidate.predictor for candidate in candidates}
    coverages = [each.coverage for each in candidates if each.coverage is not None]
    band = predictors.get("constant band")
    return Validation(
        temperature=predictors["best T"].temperature,
        constant_band=None if band is None else band.noise_std,
        logit_scale=predictors["scaled logits"].logit_scale if has_logits else None,
        _names=tuple(predictors),
        _row_scores=frozen([candidate.scores for candidate in candidates]),
        _how=_description(candidates[0].predictor, report),
        _coverages=frozen(coverages) if coverages else None,
        _predictors=tuple(predictors.values()),
        _report=report,
        _could_tune_noise=isinstance(held_out, HeldOutRegression) and not tune_noise,
        _remark=remark,
    )


def _check_against_training(report: Report, held_out: HeldOut) -> str | None:
    """Warn of training rows, and return a remark if these rows are very unlike them."""
    training_rows = report._training_rows
    if training_rows is None:  # the report was stored by an earlier release
        return None
    training_rows.warn_if_among(held_out.outputs, held_out.y)
    if held_out.errors is None:
        return None
    return training_rows.remark_on(held_out.errors)


def _scored(name: str, predictor: Predictor, held_out: HeldOut) -> Candidate:
    covered = held_out.covered(predictor)
    coverage = None if covered is None else covered.mean(axis=0)
    return Candidate(name, predictor, held_out.scores(predictor), coverage)


def _cross_fitted(name: str, tuned: Tuned, held_out: HeldOut) -> Candidate:
    """Score each fold by the predictor that was tuned without it."""
    scores = np.empty(len(held_out))
    covered_parts = []
    for fold, predictor in zip(FOLDS, tuned.without_each_fold, strict=True):
        scores[fold] = held_out.scores(predictor, fold)
        covered = held_out.covered(predictor, fold)
        if covered is not None:
            covered_parts.append(covered)
    coverage = np.concatenate(covered_parts).mean(axis=0) if covered_parts else None
    return Candidate(name, tuned.on_all_rows, scores, coverage)


def _description(winner: Predictor, report: Report) -> str:
    """Say in words what the winner is."""
    if winner.own_mean:
        return "That is your own mean and variances, as they stand."
    if winner.logit_scale is not None:
        return (
            f"It divides the plain classifier's logits by {winner.logit_scale:.3g}, which is not "
            "a posterior's T."
        )
    if winner.noise_std is not None:
        stds = ", ".join(f"{std:.3g}" for std in np.atleast_1d(winner.noise_std))
        if winner.exact:
            return f"It has T = {winner.temperature:.3g}, and a noise_std of {stds}."
        return f"It gives every prediction a standard deviation of {stds}."
    if winner.exact:
        return "It keeps the correlations between the weights."
    description = f"That is the diagonal posterior at T = {winner.temperature:.3g}."
    if report.needs_refit:
        description += " Better still, refit as the report says, and validate that fit."
    return description
