"""A program written against release e2fbabc: all of the second one, and what that release added."""

import pickle
import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd

import coldpost as cp
from coldpost.estimator import ColdPosteriorRegressor

from . import first, second
from .first import GIVEN, NEW, X, Y, basis
from .second import LABELS, WAYS, network

COMMIT = "e2fbabc"
# From this release on, a name is public if a package exports it or the API page lists it.
MODULES = ["coldpost", "coldpost.diagnosis", "coldpost.linearised", "coldpost.study"]
LISTED = {
    "coldpost.diagnosis.report": "Report",
    "coldpost.estimator": "ColdPosteriorRegressor log_likelihood",
    "coldpost.experiments": "REGIMES Regime real_data_trial Trial Rows Results",
    "coldpost.explore": "explore Slider",
    "coldpost.features": "Standardiser",
    "coldpost.fitting": "LengthscaleSearch",
    "coldpost.plots": (
        "use_style legend log_axis band ellipse sweeps optima "
        "EXACT MEAN_FIELD COLD WARM LOW_RANK NEUTRAL"
    ),
    "coldpost.pytorch": "linearise Linearisation",
    "coldpost.tables": "Table",
}
NEEDS_TORCH = (*second.NEEDS_TORCH, "pickled linearisation")
BY_LAPLACE_EVIDENCE = (*second.BY_LAPLACE_EVIDENCE, "counts by evidence")
# The logits' scale has since gained a weak prior. That scale and its score come last.
STILL_THE_SAME = {
    "validated two classes": -2,
    "validated three classes": -2,
    "validated own classifier": -2,
    "validated network classifier": -2,
}


def draw_rows(n, seed):
    """Return inputs, and a target of each kind."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (n, 2))
    signal = np.sin(x[:, 0]) + x[:, 1] / 2
    blurred = signal + rng.normal(0, 0.6, n)
    offset = np.log(rng.uniform(1, 4, n))
    return {
        "x": x,
        "features": basis(8)(x),
        "y": signal + rng.normal(0, 0.2, n),
        "two": blurred > 0,
        "three": np.digitize(blurred, [-0.5, 0.5]),
        "offset": offset,
        "counts": rng.poisson(np.exp(signal + offset)),
    }


TRAIN, HELD_OUT = draw_rows(40, seed=1), draw_rows(100, seed=2)
NEW_OFFSET, NEW_COUNTS = np.log([1, 2, 3, 4]), [0, 1, 2, 7]


def count_reports():
    rows = TRAIN["features"], TRAIN["counts"]
    exposed = {"offset": TRAIN["offset"], "prior_variance": 2}
    laplace = cp.diagnose_counts(*rows, **exposed)
    variances = laplace.variances / laplace.temperature
    return {
        "counts": cp.diagnose_counts(*rows, prior_variance=2),
        "counts by evidence": cp.diagnose_counts(*rows),
        "counts with an offset": laplace,
        "counts with a mean": cp.diagnose_counts(*rows, mean=0.9 * laplace.mean, **exposed),
        "counts with variances": cp.diagnose_counts(*rows, variances=1.3 * variances, **exposed),
        "counts at the mode": cp.diagnose_counts(
            *rows, mean=laplace.mean, variances=variances, **exposed
        ),
    }


def other_reports():
    """Between them and the second program's, every optional field has a value of its own."""
    tall = basis(8)(X)
    mode = cp.diagnose_classifier(tall, LABELS[2], prior_variance=1).mean
    twice = np.r_[0:24, 0:6]
    return {
        "report on a frame": cp.diagnose(pd.DataFrame(tall, columns=list("abcdefgh")), Y),
        "classifier with a mean": cp.diagnose_classifier(
            tall, LABELS[2], mean=1.2 * mode, prior_variance=1
        ),
        "estimator on repeats": ColdPosteriorRegressor(12, lengthscale=2, random_state=0).fit(
            X[twice], Y[twice]
        ),
    }


def reports_with_cautions():
    features, y = TRAIN["features"], TRAIN["y"]
    noiseless = features @ np.arange(8)
    mistyped = np.where(np.arange(40) == 7, 30, y)
    bursts = TRAIN["counts"] * np.resize([0, 0, 9], 40)
    fit = cp.fit(features, y, **GIVEN).mean_field
    batches = [(features, features @ fit.mean, y)]
    inflated = {"noise_std": 1, "prior_variance": 1}
    laplace = cp.fit(features, y, **inflated).mean_field.variances
    return {
        "inflated noise": cp.diagnose(features, y, **inflated),
        "inflated noise on exact rows": cp.diagnose(features, noiseless, **inflated),
        "inflated network": cp.diagnose_network(batches, **inflated),
        "own inflated network": cp.diagnose_network(batches, variances=laplace, **inflated),
        "too little noise": cp.diagnose(features, y, noise_std=0.05, prior_variance=1),
        "outlier": cp.diagnose(features, mistyped),
        "labels as y": cp.diagnose(features, TRAIN["two"] - 0.5),
        "unfinished variances": cp.diagnose(features, y, variances=50 * fit.variances, **GIVEN),
        "overdispersed": cp.diagnose_counts(features, bursts, prior_variance=2),
        "random labels": cp.diagnose_classifier(features, np.arange(40) % 2, prior_variance=1),
    }


def validations(reports):
    x, features = HELD_OUT["x"], HELD_OUT["features"]
    names = np.array(["low", "mid", "top"])[HELD_OUT["three"]]
    exposed = {"y": HELD_OUT["counts"], "offset": HELD_OUT["offset"]}
    two = cp.diagnose_classifier(TRAIN["features"], TRAIN["two"], prior_variance=2)
    return {
        "validated report": reports["report"].validate(features, HELD_OUT["y"]),
        "validated inflated noise": reports["inflated noise"].validate(features, HELD_OUT["y"]),
        "validated two classes": two.validate(features, HELD_OUT["two"]),
        "validated three classes": reports["three classes"].validate(features, names),
        "validated own classifier": reports["classifier with a mean"].validate(
            features, HELD_OUT["two"]
        ),
        "validated counts": reports["counts"].validate(features, HELD_OUT["counts"]),
        "validated own counts": reports["counts with a mean"].validate(features, **exposed),
        "validated network": reports["network"].validate([(*network(x, 1, 8), HELD_OUT["y"])]),
        "validated network classifier": reports["network classifier"].validate(
            [(*network(x, 3, 8), HELD_OUT["three"])]
        ),
    }


def pickled_linearisation():
    """It stays as bytes, so that the other objects open without PyTorch."""
    return pickle.dumps(cp.pytorch.linearise(second.pytorch_model(), (X, Y)), protocol=4)


def objects():
    """One of everything that a user might have pickled, by every route."""
    made = second.objects() | count_reports() | other_reports()
    with warnings.catch_warnings(action="ignore"):  # the cautions say the same
        made |= reports_with_cautions()
    made |= validations(made)
    made["count prediction"] = made["counts with an offset"].predict(
        basis(8)(NEW), offset=NEW_OFFSET
    )
    made["lengthscale search"] = cp.search_lengthscale(
        lambda lengthscale: cp.RadialBasis(X[:8], lengthscale), X, Y
    )
    if find_spec("torch"):
        made["pickled linearisation"] = pickled_linearisation()
    return made


def results(thing):
    """Return every number that the release lets a user read from `thing`."""
    match type(thing).__name__:
        case "Diagnosis":
            parts = [thing.constant_band, thing.weight_std_ratios, second.results(thing)]
        case "NetworkDiagnosis":
            parts = [thing.constant_band or 0, second.results(thing)]
        case "CountDiagnosis":
            parts = _count_report(thing)
        case "CountPrediction":
            parts = [thing.log_rate, thing.log_rate_variance, thing.mean, thing.variance]
            parts.append(thing.mean_log_likelihood(NEW_COUNTS))
        case "Validation":
            parts = _validation(thing)
        case "LengthscaleSearch":
            parts = [thing.lengthscale, thing.at_edge, thing.basis(NEW), thing.fit.exact.mean]
        case "bytes":
            batches = pickle.loads(thing)
            parts = [batches.mean, list(batches.sizes.values()), *next(iter(batches))]
        case _:
            return second.results(thing)
    return first.flatten(parts)


def _count_report(report):
    parts = [report.temperature, report.effective_parameters, report.epistemic_inflation]
    parts += [report.prior_variance, report.mean, report.variances]
    if report.variance_ratios is not None:
        parts.append(report.variance_ratios)
    for way in WAYS:
        parts.append(results(report.predict(basis(8)(NEW), offset=NEW_OFFSET, **way)))
    checked = report.validate(HELD_OUT["features"], HELD_OUT["counts"], offset=HELD_OUT["offset"])
    return [*parts, checked.scores["advised T"], checked.scores.get("your fit", 0)]


def _validation(checked):
    scores = dict(checked.scores)
    scaled_logits = scores.pop("scaled logits", 0)
    parts = [checked.temperature, checked.constant_band or 0]
    parts += [scores[name] for name in sorted(scores)]
    return [*parts, scaled_logits, checked.logit_scale or 0]


def advice(thing):
    """Return what a report or a validation tells its reader, or None for anything else."""
    thing = getattr(thing, "diagnosis_", thing)
    if type(thing).__name__ == "Validation":
        return {"best": thing.best, "candidates": sorted(thing.scores)}
    if not hasattr(thing, "verdict"):
        return None
    told = {"verdict": thing.verdict, "needs_refit": thing.needs_refit}
    if type(thing).__name__ == "ClassifierDiagnosis":
        told["classes"] = thing.classes.tolist()
    if type(thing).__name__ == "CountDiagnosis":
        told["needs an offset"] = _needs_an_offset(thing)
    return told | {"cautions": [str(caution) for caution in thing.cautions]}


def _needs_an_offset(report):
    try:
        report.validate(HELD_OUT["features"], HELD_OUT["counts"])
    except ValueError:
        return True
    return False
