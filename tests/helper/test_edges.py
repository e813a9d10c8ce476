"""Where the search for σ and α ended is held as an enum, in new fits and in old pickles."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import coldpost as cp
from coldpost._numerics.evidence import Edge

FEATURES = np.random.default_rng(0).normal(size=(20, 3))
# What releases up to 0.3 stored in place of each edge.
STORED_TEXT = {
    Edge.NOISE_FLOOR: (
        "The evidence drives noise_std to zero, so it stopped at the floor of 1e-08 times "
        "the root mean square of y. The features can interpolate y: pass noise_std, or use more "
        "rows or fewer features."
    ),
    Edge.NO_SIGNAL: (
        "The evidence drives prior_variance to zero, so it stopped at the edge of its search. The "
        "features explain nothing in y: try other features, or pass prior_variance."
    ),
    Edge.NO_PRIOR: (
        "The evidence still rises with prior_variance at the edge of its search, where rounding "
        "error takes over. Rescale the features, shorten the lengthscale, or pass prior_variance."
    ),
}


@pytest.mark.parametrize("edge", Edge)
def test_an_old_pickles_text_opens_as_its_edge(edge):
    fit = cp.fit(FEATURES, FEATURES[:, 0], noise_std=1, prior_variance=1)
    old = replace(fit, _chosen=fit.hyperparameters._replace(edge=STORED_TEXT[edge]))
    opened = pickle.loads(pickle.dumps(old))
    assert opened.at_edge
    assert opened.hyperparameters.edge is edge
    assert opened.hyperparameters.noise_at_floor == (edge is Edge.NOISE_FLOOR)


def test_a_new_pickle_holds_its_edge_and_no_message():
    with pytest.warns(UserWarning, match="noise_std"):
        fit = cp.fit(FEATURES, FEATURES @ [1, 2, 3])
    stored = pickle.dumps(fit)
    assert pickle.loads(stored).hyperparameters.noise_at_floor
    assert b"The evidence" not in stored
