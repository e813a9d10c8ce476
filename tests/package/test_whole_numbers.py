"""A float with a whole value, such as `np.ceil` returns, serves wherever a count is asked for."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import coldpost as cp
from coldpost.estimator import ColdPosteriorRegressor
from coldpost.experiments import Regime, real_data_trial

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 6))
Y = X[:, 0] + RNG.normal(0, 0.3, 40)
GIVEN = {"noise_std": 0.3, "prior_variance": 1.0}
FIT = cp.fit(X, Y, **GIVEN)


def regime(number):
    sizes = dict.fromkeys(["n_train", "n_features", "n_seeds", "n_test"], number(3))
    return Regime(**sizes, grid=(0.1, 10, number(5))).run().id_best


def trial(number):
    return real_data_trial(X[:, :1], Y, 0, n_centres=number(4), max_rows=number(30)).id.features


def estimator(number):
    model = ColdPosteriorRegressor(number(8), lengthscale=1, random_state=0, **GIVEN)
    return model.fit(X, Y).predict(X)


def network(number):
    batches = [(X, X[:, 0], Y)]
    return cp.diagnose_network(batches, sketch_size=number(100), **GIVEN).temperature


def classifier(number):
    return cp.diagnose_classifier(X, Y > 0, prior_variance=1, sketch_size=number(100)).temperature


def low_rank(number):
    return FIT.low_rank(number(2)).variances


def sample(number):
    return FIT.exact.sample(number(3), rng=0)


def features(number):
    return cp.RandomFourierFeatures(number(5), number(6), rng=0)(X)


@pytest.mark.filterwarnings("ignore:The evidence")
@pytest.mark.parametrize(
    "call", [regime, trial, estimator, network, classifier, low_rank, sample, features]
)
def test_a_whole_float_gives_what_the_integer_gives(call):
    assert_array_equal(call(np.float64), call(int))


def test_the_rank_may_be_the_ceiling_of_the_effective_parameters():
    assert FIT.low_rank(np.ceil(FIT.effective_parameters)).name == "rank 6"


@pytest.mark.parametrize("rank", [2.5, np.nan, np.inf, True, np.True_, "2"])
def test_anything_else_is_refused(rank):
    with pytest.raises(TypeError, match="rank must be a whole number"):
        FIT.low_rank(rank)
