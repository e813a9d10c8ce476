"""Where the clone is, and what a test does when an optional tool is missing."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def unavailable(reason):
    """Skip for want of an optional tool, or fail where all of them are required."""
    if os.environ.get("COLDPOST_REQUIRE_EXTRAS"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def require(*modules):
    """Go on only with these optional libraries. Call it in a test, or above a file's imports."""
    for module in modules:
        if find_spec(module) is None:
            unavailable(f"needs {module}: run `make extras`")
