"""Agreement with the paper's program. Wine comes with scikit-learn, so its tests never skip."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

import coldpost as cp
from coldpost.features import Standardiser

from ..environment import ROOT


def load(request, name):
    if name == "wine":  # its labels are the paper's less 1, which no test here can see
        return load_wine(return_X_y=True)
    path = request.getfixturevalue("shared") / "uci" / f"{name}.csv"
    data = np.loadtxt(path, delimiter=",", skiprows=1)
    return data[:, :-1], data[:, -1]


def repetition(request, name):
    """Return one repetition of their program, its prepared data, and our fit at its settings."""
    path = ROOT / "book/results/authors_wine.json"
    if name != "wine":
        path = request.getfixturevalue("shared") / "reference" / f"split-{name}.json"
    split = json.loads(path.read_text())
    x, y = load(request, name)
    train = split["rows"]["train"]
    x = (x - x[train].mean(axis=0)) / (x[train].std(axis=0, ddof=1) + 1e-8)
    features, y = cp.RadialBasis(split["centres"], split["lengthscale"])(x), y - y[train].mean()
    given = {key: split[key] for key in ("noise_std", "prior_variance")}
    return split, x, features, y, cp.fit(features[train], y[train], **given)


@pytest.mark.parametrize(
    ("name", "traces", "tolerance"),
    [
        ("energy", (1.173387570e-4, 1.003523877), 1e-8),
        ("yacht", (1.954333735e-4, 4.464935679e-3), 1e-8),
        ("wine", (7.344217841e-4, 2.105714030e-3), 1e-8),
        ("kin8nm", (9.766805315e-6, 9.775286212e-6), 1e-8),
        ("naval", (2.000, 3.173), 2e-4),  # known to four digits, with constant columns at zero
    ],
)
def test_traces_match_the_authors_program(request, name, traces, tolerance):
    x, y = load(request, name)
    fit = cp.fit(Standardiser(x)(x), y, noise_std=0.1, prior_variance=1)
    assert_allclose([fit.mean_field.variances.sum(), fit.exact.variances.sum()], traces, tolerance)


@pytest.mark.parametrize("name", ["wine", "yacht"])
def test_curves_match_the_authors_program(request, name):
    split, _, features, y, fit = repetition(request, name)
    grid = split["temperatures"]
    for kind, rows in split["rows"].items():
        curves = split["curves"][kind]
        sweep = cp.sweep_temperature(fit.mean_field.predict(features[rows]), y[rows], grid)
        assert_allclose(sweep.values, curves["mean_log_likelihood"], rtol=1e-7)
        for form in ("marginal", "joint"):
            comparison = cp.compare(
                fit.exact, fit.mean_field, features[rows], joint=form == "joint"
            )
            for divergence, expected in curves[form].items():
                values = comparison.sweep(divergence, grid).values
                assert_allclose(values, expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "gap", "their_noise_is_larger"), [("wine", 5, False), ("yacht", 600, True)]
)
def test_their_evidence_fit_stops_short(request, name, gap, their_noise_is_larger):
    split, x, _, y, theirs = repetition(request, name)
    train = split["rows"]["train"]
    ours = cp.search_lengthscale(
        lambda length: cp.RadialBasis(split["centres"], length), x[train], y[train]
    ).fit
    assert ours.log_evidence > theirs.log_evidence + gap
    assert (theirs.noise_std > ours.noise_std) == their_noise_is_larger


# Median log₁₀ T* on training, ID and OOD rows from a separate trial implementation, written for
# this project. It maximised the evidence too, on other random splits.
TRIAL = {
    "boston": (-1.08, -0.98, -0.73),
    "concrete": (-0.78, -0.63, 0.43),
    "energy": (-0.73, -0.58, 1.55),
    "kin8nm": (-0.53, -0.37, 0.03),
    "naval": (-0.47, 2, 2),
    "power": (-1.74, -1.74, -1.18),
    "protein": (-1.59, -1.54, -0.93),
    "wine": (-1.28, -1.18, -0.93),
    "yacht": (-0.88, -0.53, 2),
}


@pytest.mark.parametrize("name", TRIAL)
def test_the_stored_study_spans_the_medians_of_a_second_implementation(name):
    stored = pd.read_csv(ROOT / "book/results/study.csv", index_col=["quantity", "dataset", "rows"])
    for kind, median in zip(("train", "id", "ood"), TRIAL[name], strict=True):
        low, high = np.log10(stored.loc[("best_T_marginal_forward_kl", name, kind), ["min", "max"]])
        assert low - 0.005 <= median <= high + 0.005
