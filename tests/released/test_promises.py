"""Programs written against each release still run, and what they pickled still opens."""

import json
import pickle
from functools import cache
from pkgutil import resolve_name

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from ..environment import require
from . import first, second
from .record import folder, parameters, stored

PROGRAMS = {program.COMMIT: program for program in (first, second)}


@cache
def recorded(commit, name):
    return json.loads((folder(PROGRAMS[commit]) / f"{name}.json").read_text())


@cache
def remade(commit):
    return PROGRAMS[commit].objects()


EVERYTHING = [(commit, name) for commit in PROGRAMS for name in recorded(commit, "results")]


@pytest.mark.parametrize(("commit", "name"), EVERYTHING)
def test_a_released_pickle_opens_whole(commit, name):
    opened, expected = stored(commit)[name], recorded(commit, "results")[name]
    for thing in (opened, pickle.loads(pickle.dumps(opened))):
        assert_allclose(PROGRAMS[commit].results(thing), expected, rtol=1e-7, atol=1e-10)
        assert repr(thing)


@pytest.mark.parametrize(("commit", "name"), EVERYTHING)
def test_a_released_program_gets_the_same_results(commit, name):
    if name in second.NEEDS_TORCH:
        require("torch")
    found = PROGRAMS[commit].results(remade(commit)[name])
    expected = recorded(commit, "results")[name]
    assert len(found) == len(expected)
    kept = slice(second.STILL_THE_SAME.get(name))
    assert_allclose(found[kept], expected[kept], rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("commit", PROGRAMS)
def test_a_released_estimator_can_be_cloned_and_refitted(commit):
    refitted = clone(stored(commit)["estimator"]).fit(first.X, first.Y + 1000)
    assert_allclose(first.results(refitted), recorded(commit, "results")["estimator"], rtol=1e-5)


@pytest.mark.parametrize("commit", PROGRAMS)
@pytest.mark.parametrize("needs_torch", [False, True])
def test_every_released_name_takes_its_released_arguments(commit, needs_torch):
    if needs_torch:
        require("torch")
    for name, released in recorded(commit, "interface").items():
        if name in second.INTERNAL or (name.startswith("coldpost.pytorch") and not needs_torch):
            continue
        current = resolve_name(name)
        if released is not None:
            now = parameters(current)
            positional = [each[:2] for each in released if each[1] != "KEYWORD_ONLY"]
            assert [each[:2] for each in now[: len(positional)]] == positional, name
            defaults = {each[0]: each[2] for each in now}
            for argument, _, default in released:  # one that was required may gain a default
                assert argument in defaults and default in (None, defaults[argument]), name
                del defaults[argument]
            assert None not in defaults.values(), f"a new argument of {name} needs a default"
