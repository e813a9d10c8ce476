"""Do 95% intervals hold 95% of new targets, for networks with dropout and layer norm?"""

from copy import deepcopy
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn.functional import mse_loss
from tqdm import tqdm

import coldpost as cp
from coldpost.pytorch import linearise

from . import datasets
from .datasets import Split
from .points import Linearised
from .rivals import Kfac
from .steps import FIRST_SEED, saved, trained_once
from .training import overtrain, regularised, stop_early

WIDTH = 64
SPLITS = 3
EPOCHS = 100  # of the overtrained networks
TRAININGS = ("stopped early", "overtrained")
TRAINING_ROWS = 1500
VALIDATION_ROWS = 200
FEWEST_TEST_ROWS = 1000
MOST_TEST_ROWS = 2000
CANDIDATES = (
    "full posterior",
    "tuned full posterior",
    "advised T",
    "constant band",
)


class Problem(NamedTuple):
    table: np.ndarray
    training_rows: int
    outputs: int = 1

    def split(self, seed: int) -> Split:
        sizes = [self.training_rows, VALIDATION_ROWS, MOST_TEST_ROWS]
        return datasets.random_split(self.table, sizes, self.outputs, seed)


def own_problems() -> dict[str, Problem]:
    """Return the problems that need no file. Each output adds a row to the Jacobian."""
    few = TRAINING_ROWS // 3
    return {
        "Ames": Problem(datasets.ames(), TRAINING_ROWS),
        "synthetic": Problem(datasets.synthetic([0.5]), few),
        "diamonds": Problem(datasets.diamonds(), few, outputs=3),
        "three synthetic": Problem(
            datasets.synthetic([0.1, 0.5, 2.5]), few, outputs=3
        ),
    }


def folder_problems(folder: Path) -> dict[str, Problem]:
    """Return a problem for each CSV file that has enough rows."""
    enough = TRAINING_ROWS + VALIDATION_ROWS + FEWEST_TEST_ROWS
    return {
        name: Problem(table, TRAINING_ROWS)
        for name, table in datasets.read_folder(folder).items()
        if len(table) >= enough
    }


def trained(data: Split, training: str, seed: int, path: Path) -> nn.Module:
    torch.manual_seed(seed)
    x, y = data.training
    model = regularised(x.shape[1], WIDTH, y.shape[1])
    train = {
        "stopped early": partial(stop_early, held_out=data.validation),
        "overtrained": partial(overtrain, epochs=EPOCHS),
    }[training]
    return trained_once(
        path, model, partial(train, model, data.training, mse_loss)
    )


def scored(
    points: Linearised, method: str, variances: np.ndarray
) -> list[dict]:
    """Return a record of the score and the coverage for each output."""
    scores = points.scores(variances).tolist()
    coverages = points.coverages(variances).tolist()
    return [
        {
            "method": method,
            "output": output,
            "score": scores[output],
            "coverage": coverages[output],
        }
        for output in range(len(scores))
    ]


def measure_kfac(model: nn.Module, data: Split) -> list[dict]:
    """Return the test scores of K-FAC, tuned on the validation points."""
    model = deepcopy(model)
    for layer in model.modules():
        if isinstance(layer, nn.LayerNorm):
            layer.requires_grad_(False)  # the library has no factors for it
    kfac = Kfac(model, data.training)
    setting = kfac.search(Linearised.at(model, data.validation))
    test = Linearised.at(model, data.near)
    return scored(test, "K-FAC, validation", kfac.variances(test, setting))


def measure_report(model: nn.Module, data: Split) -> tuple[dict, list[dict]]:
    """Return the figures of a network's report, and the test scores of its candidates."""
    report = cp.diagnose_network(linearise(model, data.training))
    held_out = linearise(model, data.validation)
    checked = report.validate(held_out, tune_noise=True)

    test = Linearised.at(model, data.near)
    winner = test.variances_by(checked.predict)
    scores = scored(test, "validate's choice", winner)
    for name in CANDIDATES:
        variances = winner
        if name != checked.best:
            variances = test.variances_by(checked.predict, candidate=name)
        scores += scored(test, name, variances)

    targets = data.training[1].numpy().ravel()
    figures = {
        "test_rows": len(test.errors),
        "left_out_coverage": float(report.left_out.exact.coverage(targets)),
        "left_out_error": float(report.constant_band),
        "test_error": float(np.sqrt(np.mean(test.errors**2))),
        "choice": checked.best,
    }
    return figures, scores


def run(folder: Path, steps: Path) -> dict[str, pd.DataFrame]:
    problems = folder_problems(folder) | own_problems()
    seeds = range(FIRST_SEED, FIRST_SEED + SPLITS)
    networks = list(product(seeds, problems, TRAININGS))
    reports = []
    records = []
    for seed, dataset, training in tqdm(networks, "coverage"):
        file = Path("coverage", f"{dataset}-{training}-{seed}.pt")
        data = problems[dataset].split(seed)
        model = trained(data, training, seed, steps / "weights" / file)
        kfac_scores = saved(
            steps / "kfac" / file, partial(measure_kfac, model, data)
        )
        figures, scores = saved(
            steps / "scores" / file, partial(measure_report, model, data)
        )
        network = {"training": training, "dataset": dataset, "seed": seed}
        reports.append(network | figures)
        records += [network | each for each in scores + kfac_scores]
    return {
        "coverage": pd.DataFrame(records),
        "coverage_reports": pd.DataFrame(reports),
    }
