"""The examples in the package's docstrings, run by doctest."""

import doctest
import pkgutil
from importlib import import_module

import pytest
from matplotlib import pyplot as plt

import coldpost

from ..environment import require

MODULES = [module.name for module in pkgutil.walk_packages(coldpost.__path__, "coldpost.")]


@pytest.mark.parametrize("name", ["coldpost", *(m for m in MODULES if not m.endswith("__main__"))])
def test_examples_print_what_they_show(name, tmp_path, monkeypatch):
    if name == "coldpost.pytorch":
        require("torch")
    monkeypatch.chdir(tmp_path)  # some examples save files
    with plt.rc_context():
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        results = doctest.testmod(import_module(name), optionflags=flags, verbose=False)
    plt.close("all")
    assert not results.failed, "doctest's report is in the captured output"
