"""A program written against release 49b2830: all of the first one, and what that release added."""

from importlib.util import find_spec

import numpy as np

import coldpost as cp
from coldpost.estimator import ColdPosteriorRegressor
from coldpost.explore import Slider, explore

from . import first
from .first import GIVEN, NEW, X, Y, basis

COMMIT = "49b2830"
MODULES = first.MODULES + [
    f"coldpost.{name}" for name in ("explore", "linearised", "pytorch", "study", "study.command")
]
NEEDS_TORCH = ("PyTorch report",)
# Their α comes from a search that stops within a tolerance, so their last digits may move.
BY_LAPLACE_EVIDENCE = ("two classes",)
# How many of an object's results hold, where the rest were wrong and have been corrected.
STILL_THE_SAME = {
    "network by evidence": 0,  # σ and α assumed that training had reached their own optimum
    "PyTorch report": -len(X),  # and so did the left-out means, which come last
}
# Names that were on no page of that release.
INTERNAL = (
    "coldpost.posterior:surprise",
    "coldpost.study.command:ENCODINGS",
    "coldpost.study.command:FILES",
)
LABELS = {2: Y > 0, 3: np.array(["low", "mid", "top"])[np.digitize(Y, [-0.5, 0.5])]}


def network(x, outputs, width):
    """The Jacobian and outputs of a made-up network. Its outputs are not linear in its weights."""
    jacobian = np.stack([basis(width)(x + shift) for shift in range(outputs)], axis=1)
    return jacobian, np.stack(
        [np.sin(x[:, 0] + shift) + x[:, 1] / 2 for shift in range(outputs)], 1
    )


def pytorch_model():
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Tanh(), torch.nn.Linear(3, 1))
    weights = torch.linspace(-1, 1, 13, dtype=torch.float64)
    torch.nn.utils.vector_to_parameters(weights, model.double().parameters())
    return model


def pytorch_report():
    return cp.diagnose_network(cp.pytorch.linearise(pytorch_model(), (X, Y)), **GIVEN)


def draw(figure, T):
    figure.subplots().plot([0, T])
    return {"twice": 2 * T}


def objects():
    """One of everything that a user might have pickled, by every route."""
    tall, groups = basis(8)(X), np.arange(24) // 3
    one, two = [(*network(X, 1, 8), Y)], [(*network(X, 2, 60), np.c_[Y, -Y])]
    own = {"variances": np.full(8, 0.1)}
    made = first.objects() | {
        "grouped report": cp.diagnose(tall, Y, groups=groups),
        "report on a mean": cp.diagnose(tall, Y, mean=np.ones(8), **GIVEN),
        "report on learned noise": cp.diagnose(tall, Y, noise_std=1, prior_variance=1),
        "exact estimator": ColdPosteriorRegressor(
            12, lengthscale=2, covariance="exact", random_state=0
        ).fit(X, Y, groups=groups),
        "two classes": cp.diagnose_classifier(tall, LABELS[2]),
        "three classes": cp.diagnose_classifier(tall, LABELS[3], prior_variance=np.arange(1, 9)),
        "own classifier": cp.diagnose_classifier(tall, LABELS[2], prior_variance=1, **own),
        "sketched classifier": cp.diagnose_classifier(
            basis(60)(X), LABELS[3], prior_variance=1, sketch_size=50
        ),
        "network": cp.diagnose_network(one, **GIVEN),
        "network with no mean": cp.diagnose_network(one, prior_variance=1),
        "network by evidence": cp.diagnose_network(one, mean=np.ones(8)),
        "own network": cp.diagnose_network(one, **own, **GIVEN),
        "wide network": cp.diagnose_network(two, **GIVEN),
        "sketched network": cp.diagnose_network(two, sketch_size=40, **GIVEN),
        "folded network": cp.diagnose_network(
            [(*network(X, 1, 33_000), Y)], sketch_size=64, **GIVEN
        ).predict(*network(NEW, 1, 33_000), exact=True),
        "network classifier": cp.diagnose_network(
            [(*network(X, 3, 8), np.arange(24) % 3)], "classification", mean=np.ones(8)
        ),
        "moving figure": str(explore(draw, Slider("T", [0.5, 2.0], start=2.0))),
    }
    return made | ({"PyTorch report": pytorch_report()} if find_spec("torch") else {})


def results(thing):
    """Return every number that the release lets a user read from `thing`."""
    kind = type(thing).__name__
    if kind == "str":
        return [float(word) for word in thing.split()[2:]]
    if kind == "Diagnosis":
        parts = [first.results(thing), *map(first.results, thing.left_out), thing.influential_rows]
        parts += [thing.evidence_noise_std or 0, thing.refit_temperature or 0]
    elif kind in ("ClassifierDiagnosis", "NetworkDiagnosis"):
        names = "temperature", "effective_parameters", "epistemic_inflation", "prior_variance"
        parts = [getattr(thing, name) for name in (*names, "variances")]
        parts += [] if thing.variance_ratios is None else [thing.variance_ratios]
        parts += _classifier(thing) if kind == "ClassifierDiagnosis" else _network(thing)
    else:
        return first.results(thing)
    return first.flatten(parts)


WAYS = ({}, {"temperature": 0.5}, {"exact": True})


def _classifier(report):
    rows = basis(report.mean.shape[-1])(NEW)
    return [report.mean, len(report.classes), *(report.predict_proba(rows, **way) for way in WAYS)]


def _network(report):
    if report.noise_std is None:
        return [report.predict_proba(*network(NEW, 3, 8), **way) for way in WAYS]
    rows = network(NEW, len(report.left_out.exact.mean) // len(X), len(report.variances))
    parts = [report.noise_std, *(first.results(report.predict(*rows, **way)) for way in WAYS)]
    return parts + [each.variance for each in report.left_out] + [report.left_out.exact.mean]
