"""Three kinds of classifier: does `validate` choose well among their probabilities?"""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from sklearn import datasets
from torch import nn
from torch.nn.functional import cross_entropy
from tqdm import tqdm

import coldpost as cp
from coldpost.linearised.results import NetworkDiagnosis
from coldpost.pytorch import linearise

from .datasets import Split
from .points import whole_jacobian
from .steps import FIRST_SEED, saved, trained_once
from .training import Points, converge, overtrain, stop_early, two_layers

SEEDS = 10
VALIDATION_ROWS = 200
SKETCH_SIZE = 2048
DECAY = 0.1  # as in chapter 14


class Task(NamedTuple):
    """An untrained classifier, its data, and the call that trains it."""

    model: nn.Module
    data: Split
    train: Callable[[], None]


def shuffled(x: np.ndarray, y: np.ndarray, sizes: list[int]) -> list[Points]:
    """Return random parts of the given sizes, with the inputs in float32."""
    parts = torch.randperm(len(y))[: sum(sizes)].split(sizes)
    inputs = torch.tensor(x, dtype=torch.float32)
    labels = torch.tensor(y)
    return [(inputs[part], labels[part]) for part in parts]


def digits(seed: int) -> Task:
    x, y = datasets.load_digits(return_X_y=True)
    images = x.reshape(-1, 1, 8, 8) / 16
    *parts, stopping = shuffled(images, y, [400, VALIDATION_ROWS, 600, 100])
    data = Split(*parts)
    model = nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(256, 10),
    )
    train = partial(stop_early, model, data.training, cross_entropy, stopping)
    return Task(model, data, train)


def cancer(
    seed: int,
    unit: type[nn.Module] = nn.ReLU,
    width: int = 64,
    decay: float | None = None,
) -> Task:
    """With a weight decay the network is converged, and with none it is overtrained."""
    x, y = datasets.load_breast_cancer(return_X_y=True)
    parts = shuffled(x, y, [169, VALIDATION_ROWS, 200])
    scale, centre = torch.std_mean(parts[0][0], dim=0)
    data = Split(*(((x - centre) / scale, y) for x, y in parts))
    model = two_layers(30, width, unit, outputs=2)
    train = overtrain if decay is None else partial(converge, decay=decay)
    return Task(
        model, data, partial(train, model, data.training, cross_entropy)
    )


def noisy_labels(seed: int) -> Task:
    x, y = datasets.make_classification(
        1500, 10, n_informative=5, n_classes=3, flip_y=0.2, random_state=seed
    )
    data = Split(*shuffled(x, y, [300, VALIDATION_ROWS, 1000]))
    model = two_layers(10, 64, nn.ReLU, outputs=3)
    train = partial(overtrain, model, data.training, cross_entropy)
    return Task(model, data, train)


KINDS = {"digits": digits, "cancer": cancer, "noisy labels": noisy_labels}
# From the study's network for the cancer data to chapter 14's, by changing one thing at a time.
CANCER_VARIANTS = {
    "ReLU": cancer,
    "ReLU, decay": partial(cancer, decay=DECAY),
    "tanh": partial(cancer, unit=nn.Tanh),
    "tanh, decay": partial(cancer, unit=nn.Tanh, decay=DECAY),
    "narrow tanh, decay": partial(cancer, unit=nn.Tanh, width=16, decay=DECAY),
}


def log_loss(probabilities: np.ndarray, labels: torch.Tensor) -> float:
    return float(-np.log(probabilities[np.arange(len(labels)), labels]).mean())


def diagnose(model: nn.Module, training: Points) -> NetworkDiagnosis:
    batches = linearise(model, training)
    return cp.diagnose_network(
        batches, "classification", sketch_size=SKETCH_SIZE
    )


def measure_candidates(model: nn.Module, data: Split) -> dict:
    """Return what `validate` chose, and each candidate's test log loss."""
    report = diagnose(model, data.training)
    checked = report.validate(linearise(model, data.validation))
    x, labels = data.near
    new = list(linearise(model, x))
    logits = model(x).double().numpy(force=True)
    probabilities = {
        "plain classifier": softmax(logits, axis=1),
        "scaled logits": softmax(logits / checked.logit_scale, axis=1),
        "T = 1": report.predict_proba(new, temperature=1),
        "advised T": report.predict_proba(new),
        "best T": report.predict_proba(new, temperature=checked.temperature),
        "full posterior": report.predict_proba(new, exact=True),
    }
    figures = {
        "temperature": float(report.temperature),
        "best_temperature": float(checked.temperature),
        "logit_scale": float(checked.logit_scale),
        "accuracy": float(np.mean(logits.argmax(axis=1) == labels.numpy())),
        "cautioned": any(
            each.kind == "collapsed_confidence" for each in report.cautions
        ),
        "choice": checked.best,
    }
    losses = {
        name: log_loss(each, labels) for name, each in probabilities.items()
    }
    return figures | losses


def measure_divisor(model: nn.Module, data: Split) -> dict:
    """Return what the advised T divides a two-class logit by, what sets that, and its loss."""
    report = diagnose(model, data.training)
    checked = report.validate(linearise(model, data.validation))
    x, labels = data.near
    jacobian, logits = whole_jacobian(model, x)
    gradients = jacobian[:, 1] - jacobian[:, 0]  # of the log odds
    divisors = np.sqrt(1 + gradients**2 @ report.variances / 1.6**2)
    return {
        "prior_variance": float(report.prior_variance),
        "gradient": float(np.median(np.linalg.norm(gradients, axis=1))),
        "divisor": float(np.median(divisors)),
        "logit_scale": float(checked.logit_scale),
        "plain classifier": log_loss(softmax(logits, axis=1), labels),
        "advised T": log_loss(report.predict_proba(jacobian, logits), labels),
    }


def measure_each(
    kinds: dict[str, Callable[[int], Task]],
    measure: Callable[[nn.Module, Split], dict],
    name: str,
    steps: Path,
) -> pd.DataFrame:
    """Train and measure a classifier of each kind from each seed."""
    seeds = range(FIRST_SEED, FIRST_SEED + SEEDS)
    records = []
    for seed, kind in tqdm(list(product(seeds, kinds)), name):
        file = Path(name, f"{kind}-{seed}.pt")
        torch.manual_seed(seed)
        model, data, train = kinds[kind](seed)
        trained_once(steps / "weights" / file, model, train)
        figures = saved(steps / "scores" / file, partial(measure, model, data))
        records.append({"kind": kind, "seed": seed} | figures)
    return pd.DataFrame(records)


def run(steps: Path) -> dict[str, pd.DataFrame]:
    return {
        "classifiers": measure_each(
            KINDS, measure_candidates, "classifiers", steps
        ),
        "cancer": measure_each(
            CANCER_VARIANTS, measure_divisor, "cancer", steps
        ),
    }
