"""Agreement with independent implementations of the book's experiments."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

from coldpost.experiments import REGIMES, real_data_trial

from ..environment import ROOT


@pytest.mark.parametrize("name", REGIMES)
def test_each_seed_matches_the_reference_run(name):
    expected = pd.read_csv(ROOT / "tests/data/experiment.csv").query("regime == @name")
    results = REGIMES[name].run()
    for column in ("inflation", "epistemic_inflation", "effective_parameters"):
        assert_allclose(getattr(results, column), expected[column], rtol=1e-8)
    assert_allclose(results.id_best, expected.id_best_temperature, rtol=1e-8)
    if name != "A":
        assert_allclose(results.ood_best, expected.ood_best_temperature, rtol=1e-8)


def test_the_protocol_holds_out_the_lowest_fifth_and_standardises_by_training_rows():
    trial = real_data_trial(*load_diabetes(return_X_y=True), seed=0, n_centres=20, max_rows=200)
    assert [len(rows.y) for rows in (trial.train, trial.id, trial.ood)] == [120, 40, 40]
    assert trial.ood.x[:, 0].max() <= min(trial.train.x[:, 0].min(), trial.id.x[:, 0].min())
    assert len(np.unique(np.vstack([trial.train.x, trial.id.x, trial.ood.x]), axis=0)) == 200
    assert_allclose(trial.train.x.std(axis=0, ddof=1), 1)
    assert trial.train.y.mean() == pytest.approx(0, abs=1e-10)
