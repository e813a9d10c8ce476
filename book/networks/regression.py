"""Error bars for plain networks, near their data and far from it, on each CSV file in a folder."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from tqdm import tqdm

import coldpost as cp
from coldpost.diagnosis.validation import Validation
from coldpost.linearised.results import NetworkDiagnosis
from coldpost.pytorch import linearise

from .datasets import Split, far_split, read_folder
from .points import Linearised
from .rivals import Diagonal, Kfac, Setting
from .steps import FIRST_SEED, saved, timed, trained_once
from .training import converge, overtrain, stop_early, two_layers

WIDTH = 100
SPLITS = 3
DECAY = 0.3  # of the converged networks
UNITS = {"stopped early": nn.ReLU, "overtrained": nn.ReLU, "converged": nn.Tanh}


class Method(NamedTuple):
    """A way to give predictive variances, and its CPU seconds from a trained network."""

    variances: Callable[[Linearised], np.ndarray | float]
    seconds: float = np.nan


def half_squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return mse_loss(outputs, targets) / 2


def trained(data: Split, training: str, seed: int, path: Path) -> nn.Module:
    torch.manual_seed(seed)
    model = two_layers(data.training[0].shape[1], WIDTH, UNITS[training])
    train = {
        "stopped early": partial(
            stop_early, loss=mse_loss, held_out=data.validation
        ),
        "overtrained": partial(overtrain, loss=mse_loss),
        "converged": partial(converge, loss=half_squared_error, decay=DECAY),
    }[training]
    return trained_once(path, model, partial(train, model, data.training))


def predicting(
    predict: Callable[..., cp.Prediction], seconds: float, **options: object
) -> Method:
    """Return the method that calls a report's or a validation's `predict`."""
    variances = partial(Linearised.variances_by, predict=predict, **options)
    return Method(variances, seconds)


def report_methods(
    report: NetworkDiagnosis, seconds: float
) -> dict[str, Method]:
    """Return the methods that need the report alone."""
    return {
        "full posterior": predicting(report.predict, seconds, exact=True),
        "advised T": predicting(report.predict, seconds),
        "T = 1": predicting(report.predict, seconds, temperature=1),
        "noise alone": predicting(report.predict, seconds, temperature=0),
        "left-out band": Method(lambda _: report.constant_band**2, seconds),
    }


def validated_methods(checked: Validation, seconds: float) -> dict[str, Method]:
    """Return the methods that `validate` tunes or chooses."""
    methods = {
        name: predicting(checked.predict, seconds, candidate=name)
        for name in ("tuned full posterior", "best T", "constant band")
    }
    methods["validate's choice"] = predicting(checked.predict, seconds)
    return methods


def rival_methods(
    model: nn.Module, data: Split, noise_std: float, report_seconds: float
) -> tuple[dict[str, Method], Setting]:
    """Return the methods that do without coldpost, and what K-FAC's own evidence chose."""
    kfac, kfac_seconds = timed(lambda: Kfac(model, data.training))
    diagonal, diagonal_seconds = timed(lambda: Diagonal(model, data.training))
    validation, validation_seconds = timed(
        lambda: Linearised.at(model, data.validation)
    )
    # Each rival's posterior, how it is tuned, and the seconds spent before tuning.
    rivals = {
        "K-FAC": (kfac, kfac.by_evidence, kfac_seconds),
        "K-FAC, our σ": (
            kfac,
            partial(kfac.by_evidence, noise_std),
            kfac_seconds + report_seconds,
        ),
        "K-FAC, validation": (
            kfac,
            partial(kfac.search, validation),
            kfac_seconds + validation_seconds,
        ),
        "diagonal, validation": (
            diagonal,
            partial(diagonal.search, validation),
            diagonal_seconds + validation_seconds,
        ),
    }
    methods = {}
    settings = {}
    for name, (posterior, tune, seconds_before) in rivals.items():
        settings[name], tuning_seconds = timed(tune)
        variances = partial(posterior.variances, setting=settings[name])
        methods[name] = Method(variances, seconds_before + tuning_seconds)
    return methods, settings["K-FAC"]


def yardsticks(
    report: NetworkDiagnosis, training: Linearised
) -> dict[str, Method]:
    """Return the best constant band in hindsight, and the full posterior with no sketch."""
    dense = cp.fit(
        training.jacobian[:, 0],
        training.errors[:, 0],  # the targets do not affect the variances
        noise_std=report.noise_std,
        prior_variance=report.prior_variance,
    )

    def unsketched(points: Linearised) -> np.ndarray:
        return dense.exact.predict(points.jacobian[:, 0]).variance[:, None]

    return {
        "hindsight": Method(lambda points: np.mean(points.errors**2)),
        "no sketch": Method(unsketched),
    }


def scored(method: Method, places: dict[str, Linearised]) -> dict[str, float]:
    """Return a method's CPU seconds, and its score and coverage in each place."""
    record = {"seconds": method.seconds}
    for place, points in places.items():
        variances = method.variances(points)
        record[place] = points.scores(variances).item()
        record[f"{place}_coverage"] = points.coverages(variances).item()
    return record


def measure(model: nn.Module, data: Split) -> tuple[dict, list[dict]]:
    """Return the figures of a network's report, and a record of each method's scores."""
    batches = linearise(model, data.training)
    report, report_seconds = timed(lambda: cp.diagnose_network(batches))
    held_out = linearise(model, data.validation)
    checked, validate_seconds = timed(
        lambda: report.validate(held_out, tune_noise=True)
    )
    training = Linearised.at(model, data.training)
    places = {
        "near": Linearised.at(model, data.near),
        "far": Linearised.at(model, data.far),
    }

    rivals, kfac_setting = rival_methods(
        model, data, report.noise_std, report_seconds
    )
    methods = (
        report_methods(report, report_seconds)
        | validated_methods(checked, report_seconds + validate_seconds)
        | rivals
        | yardsticks(report, training)
    )
    scores = [
        {"method": name} | scored(method, places)
        for name, method in methods.items()
    ]
    figures = {
        "weights": len(batches.mean),
        "temperature": float(report.temperature),
        "gamma": float(report.effective_parameters),
        "noise_std": float(report.noise_std),
        "kfac_noise_std": kfac_setting.noise_variance**0.5,
        "training_error": float(np.sqrt(np.mean(training.errors**2))),
        "left_out_error": float(report.constant_band),
        "held_out_error": float(np.sqrt(np.mean(places["near"].errors ** 2))),
        "choice": checked.best,
    }
    return figures, scores


def run(folder: Path, steps: Path) -> dict[str, pd.DataFrame]:
    tables = read_folder(folder)
    seeds = range(FIRST_SEED, FIRST_SEED + SPLITS)
    networks = list(product(seeds, tables, UNITS))
    reports = []
    records = []
    for seed, dataset, training in tqdm(networks, "regression"):
        file = Path("regression", f"{dataset}-{training}-{seed}.pt")
        data = far_split(tables[dataset], seed)
        model = trained(data, training, seed, steps / "weights" / file)
        figures, scores = saved(
            steps / "scores" / file, partial(measure, model, data)
        )
        network = {"training": training, "dataset": dataset, "seed": seed}
        reports.append(network | figures)
        records += [network | each for each in scores]
    return {
        "regression": pd.DataFrame(records),
        "reports": pd.DataFrame(reports),
    }
