"""Programs written against each release still run, and what they pickled still opens."""

import pickle
from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from pkgutil import resolve_name

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from ..environment import require
from . import first, second, third
from .record import parameters, recorded, stored

PROGRAMS = {program.COMMIT: program for program in (first, second, third)}
EVERYTHING = [(commit, name) for commit in PROGRAMS for name in recorded(commit, "results")]
ADVICE = recorded(third.COMMIT, "advice")


@cache
def remade():
    """Run the latest program, which makes the earlier ones' objects too."""
    return third.objects()


def parts(thing):
    """Yield every coldpost object that `thing` is or holds, however deeply."""
    if isinstance(thing, dict):
        held = thing.values()
    elif isinstance(thing, list | tuple):
        held = thing
    elif type(thing).__module__.startswith("coldpost") and hasattr(thing, "__dict__"):
        yield thing
        held = vars(thing).values()
    else:
        held = ()
    for each in held:
        yield from parts(each)


def declared_fields(cls):
    """Return the attributes that today's code gives to every instance of a class."""
    if is_dataclass(cls):
        return {field.name for field in fields(cls)}
    instances = [vars(part) for part in parts(remade()) if type(part) is cls]
    return {name for state in instances for name in state if not is_cached(cls, name)}


def is_cached(cls, name):
    return isinstance(getattr(cls, name, None), cached_property)


@pytest.mark.parametrize("commit", PROGRAMS)
def test_every_stored_field_keeps_its_name(commit):
    """A renamed field that has a default would open without an error, and lose its value."""
    undeclared = {
        f"{type(part).__name__}.{name}"
        for part in parts(stored(commit))
        for name in vars(part).keys() - declared_fields(type(part))
        if not is_cached(type(part), name)
    }
    assert not undeclared


@pytest.mark.parametrize("commit", PROGRAMS)
def test_a_field_that_a_pickle_lacks_has_a_default(commit):
    missing = {
        f"{type(part).__name__}.{field.name}"
        for part in filter(is_dataclass, parts(stored(commit)))
        for field in fields(part)
        if not hasattr(part, field.name)
    }
    assert not missing


@pytest.mark.parametrize(("commit", "name"), EVERYTHING)
def test_a_released_pickle_opens_whole(commit, name):
    opened, expected = stored(commit)[name], recorded(commit, "results")[name]
    if name == "pickled linearisation":
        require("torch")
    for thing in (opened, pickle.loads(pickle.dumps(opened))):
        assert_allclose(PROGRAMS[commit].results(thing), expected, rtol=1e-7, atol=1e-10)
        assert repr(thing)


@pytest.mark.parametrize(("commit", "name"), EVERYTHING)
def test_a_released_program_gets_the_same_results(commit, name):
    program = PROGRAMS[commit]
    if name in third.NEEDS_TORCH:
        require("torch")
    results, expected = program.results(remade()[name]), recorded(commit, "results")[name]
    assert len(results) == len(expected)
    kept = slice(program.STILL_THE_SAME.get(name))
    if name in third.BY_LAPLACE_EVIDENCE:
        tolerances = {"rtol": 1e-2, "atol": 1e-3}
    else:
        tolerances = {"rtol": 1e-5, "atol": 1e-8}
    assert_allclose(results[kept], expected[kept], **tolerances)


@pytest.mark.parametrize("name", ADVICE)
def test_a_stored_report_gives_the_advice_that_it_gave(name):
    opened = stored(third.COMMIT)[name]
    for thing in (opened, pickle.loads(pickle.dumps(opened))):
        assert third.advice(thing) == ADVICE[name]


@pytest.mark.parametrize("name", ADVICE)
def test_a_released_program_gets_the_same_advice(name):
    if name in third.NEEDS_TORCH:
        require("torch")
    advice, released = third.advice(remade()[name]), ADVICE[name]
    for key in released.keys() - {"cautions", "best"}:
        assert advice[key] == released[key], key
    if name not in third.STILL_THE_SAME:
        assert advice.get("best") == released.get("best")


@pytest.mark.parametrize("commit", PROGRAMS)
def test_a_released_estimator_can_be_cloned_and_refitted(commit):
    refitted = clone(stored(commit)["estimator"]).fit(first.X, first.Y + 1000)
    assert_allclose(first.results(refitted), recorded(commit, "results")["estimator"], rtol=1e-5)


def assert_takes(function, released, name):
    """Check that every call that suited the `released` parameters suits `function`."""
    current = parameters(function)
    positional = [each[:2] for each in released if each[1] != "KEYWORD_ONLY"]
    assert [each[:2] for each in current[: len(positional)]] == positional, name

    defaults = {argument: default for argument, _, default in current}
    for argument, _, released_default in released:
        assert argument in defaults, f"{name} has lost {argument}"
        default = defaults.pop(argument)
        # An argument that was required may gain a default.
        assert released_default in (None, default), f"{name} has a new default for {argument}"
    assert None not in defaults.values(), f"a new argument of {name} needs a default"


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
            assert_takes(current, released, name)
