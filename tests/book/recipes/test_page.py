"""The page of recipes as a whole, and its one recipe that needs no optional library."""

import re
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.model_selection import GroupKFold

from .page import BLOCKS, PAGE, SECTIONS, run_section


def test_every_section_with_code_is_named_by_a_test():
    sources = "".join(
        path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("*.py")
    )
    with_code = [heading for heading, code in BLOCKS.items() if code]
    assert [heading for heading in with_code if f'"{heading}"' not in sources] == []
    assert sum(map(len, BLOCKS.values())) == PAGE.count("```") / 2


def test_the_opening_table_leads_to_every_library():
    table = "".join(re.findall(r"^\|.*", SECTIONS["Find your case"], re.M))
    for library in ("NumPyro", "PyMC", "IVON", "laplace-torch", "scikit-learn"):
        assert library in table


def test_cross_validation_scores_the_error_bars_on_whole_groups():
    names = run_section("Cross-validation in scikit-learn")
    inputs, y, groups, results = (
        *map(names.get, ["inputs", "y", "groups"]),
        names["search"].cv_results_,
    )
    assert np.ptp(results["mean_test_r2"]) < 1e-9 < np.ptp(results["mean_test_score"])

    seen, held = next(GroupKFold(4).split(inputs, y, groups))
    advised = names["ColdPosteriorRegressor"](random_state=0).fit(
        inputs[seen], y[seen], groups[seen]
    )
    expected = norm.logpdf(y[held], *advised.predict(inputs[held], return_std=True)).mean()
    assert_allclose(results["split0_test_score"][2], expected)
