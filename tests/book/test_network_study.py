"""Chapter 14's PyTorch code, and the network study's splits, rivals and command."""

# ruff: noqa: E402
import copy
import re
import runpy

import nbformat
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ..environment import ROOT, require

require("torch", "laplace", "ivon")

import torch
from laplace import DiagLaplace
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from book.networks import classifiers, common, regression, sine

CHAPTER = ROOT / "notebooks" / "14_networks.ipynb"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1)) + rng.normal(0, 0.5, (200, 3))
    return np.column_stack([x, np.sin(x[:, 0]) + rng.normal(0, 0.2, 200)])


@pytest.fixture(scope="module")
def fitted(table):
    data = regression.split(table, 0)
    torch.manual_seed(0)
    model = common.two_layers(3, 8, nn.Tanh)
    start = copy.deepcopy(model)
    regression.converge(model, *data.training)
    return data, model, start


def test_the_chapters_pytorch_code_predicts_well(fitted):
    data, model, pretrained = fitted
    (x, y), (x_held, y_held), (x_new, y_new), _ = data
    labels, labels_held, labels_new = ((each[:, 0] > 0).long() for each in (y, y_held, y_new))
    classifier = common.two_layers(3, 8, nn.ReLU, outputs=2)
    common.stop_early(classifier, (x, labels), cross_entropy, (x_held, labels_held))
    names = dict(locals())
    text = "\n".join(cell.source for cell in nbformat.read(CHAPTER, 4).cells)
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, names)

    assert names["prediction"].coverage(y_new.numpy()) > 0.85
    assert np.mean(names["probabilities"].argmax(axis=1) == labels_new.numpy()) > 0.75
    assert names["report"].predict(names["linearise"](model, x_new)).coverage(y_new.numpy()) > 0.85


def test_the_far_points_lie_beyond_the_others(table):
    data = regression.split(table, 0)
    assert [len(x) for x, _ in data] == [80, 32, 48, 40]
    # The three inputs share one factor, so their sum is close to the first principal component.
    near = torch.cat([x.sum(1) for x, _ in data[:3]])
    assert data.far[0].sum(1).min() > near.quantile(0.97)


def test_the_diagonal_rival_is_laplace_torchs(fitted):
    data, model, _ = fitted
    theirs = DiagLaplace(model, "regression", sigma_noise=0.3, prior_precision=2.0)
    theirs.fit(DataLoader(TensorDataset(*data.training), 32))
    points = regression.Linearised.at(model, data.near)
    ours = regression.Diagonal(model, data.training[0]).variances(points, 0.3, 2.0)
    assert_allclose(ours, 0.3**2 + theirs(data.near[0])[1].ravel(), rtol=1e-4)


def test_the_search_gives_kfac_its_best_noise_level(fitted):
    data, model, _ = fitted
    kfac, points = regression.Kfac(model, data.training), regression.Linearised.at(model, data.near)
    variances = kfac.variances(points, *regression.search(kfac, points))
    assert points.score(variances) > max(points.score(variances * each) for each in (0.95, 1.05))


def test_kfac_reaches_the_top_of_its_evidence(fitted):
    data, model, _ = fitted
    kfac = regression.Kfac(model, data.training)
    noise_std, precision = kfac.by_evidence(None)

    def evidence(wider, stronger):
        settings = torch.tensor([precision * stronger, noise_std * wider])
        return kfac.laplace.log_marginal_likelihood(*settings).item()

    nearby = [(0.95, 1), (1.05, 1), (1, 0.9), (1, 1.1)]
    assert evidence(1, 1) > max(evidence(*each) for each in nearby)


@pytest.fixture
def study(table, tmp_path, monkeypatch):
    """Run the study's command in miniature, and return the tables that it wrote."""
    pd.DataFrame(table, columns=list("abcy")).to_csv(tmp_path / "curve.csv", index=False)
    for module, name, value in [
        (common, "EPOCHS", 20),
        (regression, "WIDTH", 8),
        (regression, "SPLITS", 1),
        (regression, "STEPS", 100),
        (classifiers, "SEEDS", 1),
        (classifiers, "KINDS", {"cancer": classifiers.cancer}),
        (classifiers, "SKETCH_SIZE", 512),
        (sine, "SETTINGS", {4: (1e-4, 20, 0.9)}),
        # These two would outlast the test.
        (torch, "set_num_threads", lambda _: None),
        (torch, "set_flush_denormal", lambda _: None),
    ]:
        monkeypatch.setattr(module, name, value)

    def run(module, *options):
        out = tmp_path / "out"
        monkeypatch.setattr("sys.argv", [module, str(tmp_path), "--out", str(out), *options])
        runpy.run_module(module, run_name="__main__")
        return {path.name: pd.read_csv(path) for path in out.glob("*.csv")}

    return run


def test_the_command_writes_the_tables_that_the_page_reads_and_resumes(study, monkeypatch):
    written = study("tests.benchmarks.network_study")
    stored = {path.name: pd.read_csv(path) for path in ROOT.glob("book/results/network_*.csv")}
    assert {name: list(each) for name, each in written.items()} == {
        name: list(each) for name, each in stored.items()
    }
    runs = written["network_regression.csv"]
    assert set(runs.method) == set(stored["network_regression.csv"].method)
    # These networks are too small to be sketched, so the two full posteriors are the same.
    scores = runs.set_index("method")[["near", "far"]]
    assert_allclose(scores.loc["full posterior"], scores.loc["no sketch"], rtol=1e-3)

    for module, name in [(regression, "trained"), (classifiers, "overtrain"), (sine, "IVON")]:
        monkeypatch.delattr(module, name)
    for name, again in study("tests.benchmarks.network_study").items():
        pd.testing.assert_frame_equal(again, written[name])


def test_the_retired_part_is_named_and_stops_no_other(study, capsys):
    with pytest.raises(SystemExit, match="2"):
        study("tests.benchmarks.network_study", "--parts", "transformer")
    assert "no longer has a transformer part" in capsys.readouterr().err
    written = study("tests.benchmarks.network_study", "--parts", "transformer", "sine")
    assert list(written) == ["network_sine.csv"]
    assert "no longer has a transformer part" in capsys.readouterr().err
