"""The recipes for a hierarchical model, compared with mean field and NUTS."""

from functools import cache

import numpy as np
from numpy.testing import assert_allclose

from ...environment import require
from . import hierarchical
from .hierarchical import EXAMPLE, NUMPYRO, PYMC
from .page import BLOCKS, run


def learned_scales(draws):
    return {method: np.median(each["scale"]) for method, each in draws.items()}


@cache
def on_the_example():
    require("numpyro")
    model = run([*BLOCKS[EXAMPLE], BLOCKS[NUMPYRO][0]], {})["model"]
    return hierarchical.numpyro_draws(model)[0]


def test_with_overlapping_features_only_full_rank_learns_the_scale():
    scales = learned_scales(on_the_example())
    assert 0.7 < scales["full rank"] / scales["NUTS"] < 1
    assert scales["mean field"] < scales["rank 10"] < scales["NUTS"] / 2


def test_full_rank_is_too_sure_of_the_scale():
    draws = on_the_example()
    assert np.log(draws["full rank"]["scale"]).std() < np.log(draws["NUTS"]["scale"]).std() / 2


def test_pymc_finds_the_gaussian_that_numpyro_does():
    require("pymc")
    found, expected = (
        run([*BLOCKS[EXAMPLE], *BLOCKS[PYMC]], {})["draws"],
        on_the_example()["full rank"],
    )
    for name in ("intercept", "scale"):
        assert_allclose(np.median(found[name]), np.median(expected[name]), rtol=0.1)
        assert_allclose(np.std(found[name]), np.std(expected[name]), rtol=0.2)


def test_with_varying_intercepts_either_guide_restores_the_intercepts_doubt():
    require("numpyro")
    training, held_out = hierarchical.split(hierarchical.cbpp())
    draws, _ = hierarchical.numpyro_draws(hierarchical.numpyro_model(training))
    scales = learned_scales(draws)
    stds = {method: each["b"][:, 0].std() for method, each in draws.items()}
    scores = {
        method: hierarchical.row_scores(held_out, each).mean() for method, each in draws.items()
    }
    assert stds["mean field"] < 0.7 * stds["NUTS"]
    for guide in ("rank 10", "full rank"):
        assert_allclose(stds[guide], stds["NUTS"], rtol=0.25)
        assert_allclose(scales[guide], scales["NUTS"], rtol=0.15)
        assert_allclose(scores[guide], scores["NUTS"], atol=0.05)
