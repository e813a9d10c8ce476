"""New rows for a model of several inputs, where the last could be taken for y."""

# ruff: noqa: E402
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ..environment import require

require("torch")

import torch
from torch import nn

import coldpost as cp
from coldpost.pytorch import linearise

RNG = np.random.default_rng(0)
X, SITE, Y = RNG.normal(size=(3, 20, 1)).astype(np.float32)


class Sites(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)

    def forward(self, x, site=None):
        return super().forward(x if site is None else x + site)


class Unnamed(Sites):
    def forward(self, *inputs):
        return super().forward(*inputs)


def names_after_reading(model, data):
    batches = linearise(model, data)
    list(batches)
    return batches.input_names


@pytest.mark.parametrize(
    ("model", "data", "names"),
    [
        (Sites(), (X, SITE, Y), ("x", "site")),
        (Sites(), {"x": X, "site": SITE, "labels": Y}, ("x", "site")),
        (Sites(), (X, Y), ("x",)),
        (Unnamed(), (X, SITE, Y), ("input 1", "input 2")),
    ],
)
def test_inputs_are_named_as_forward_names_them(model, data, names):
    assert names_after_reading(model, data) == names


def test_an_input_in_the_place_of_y_is_refused_with_the_mapping_form():
    new = linearise(Sites(), (X, SITE))
    with pytest.raises(ValueError, match=r'lack site.*\{"x": x, "site": site\}'):
        list(new.as_new_rows(("x", "site")))


def test_inputs_without_names_are_told_to_add_a_y():
    new = linearise(Unnamed(), (X, SITE))
    with pytest.raises(ValueError, match=r"lack input 2.*and then a y"):
        list(new.as_new_rows(("input 1", "input 2")))


@pytest.mark.parametrize(
    ("trained_names", "data", "site"),
    [
        (("x", "site"), {"x": X, "site": SITE}, SITE),
        (("x", "site"), (X, SITE, Y), SITE),
        (("x", "site"), X, 0),
        (("x", "site"), ({"x": X}, Y), 0),
        (("x",), (X, Y), 0),
    ],
)
def test_rows_that_can_be_read_in_only_one_way_are_accepted(trained_names, data, site):
    model = Sites()
    [(_, outputs, _)] = linearise(model, data).as_new_rows(trained_names)
    assert_allclose(outputs, model(torch.tensor(X + site)).detach(), atol=1e-6)


def test_a_frozen_model_is_told_how_to_reload_an_adapter():
    with pytest.raises(ValueError, match=r"no trainable weights.*is_trainable=True"):
        linearise(Sites().requires_grad_(False), (X, Y))


def test_a_report_remembers_its_inputs_when_it_predicts():
    model = Sites()
    report = cp.diagnose_network(linearise(model, (X, SITE, Y)), noise_std=1, prior_variance=1)
    with pytest.raises(ValueError, match="lack site"):
        report.predict(linearise(model, (X, SITE)))
    prediction = report.predict(linearise(model, {"x": X, "site": SITE}))
    assert_allclose(prediction.mean, model(torch.tensor(X + SITE)).detach()[:, 0], atol=1e-6)
