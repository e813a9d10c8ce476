"""What `import coldpost` loads and offers."""

import subprocess
import sys
import tomllib

import coldpost as cp

from ..environment import ROOT


def test_importing_loads_the_helper_alone():
    code = (
        "import sys, coldpost\n"
        "for name, module in sys.modules.items():\n"
        "    if name.startswith('coldpost'): print(module.__file__)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    files = {ROOT / line for line in printed.decode().splitlines()}
    assert {path.parent.name for path in files} == {"coldpost", "_inputs", "_numerics"}


def test_the_docstring_maps_the_top_folder():
    folder = ROOT / "coldpost"
    assert all(path.stem in cp.__doc__ for path in folder.glob("[a-z]*") if path.name != "py.typed")


def test_every_public_name_is_listed_and_loads():
    assert set(cp.__all__) <= set(dir(cp))
    assert all(getattr(cp, name) for name in cp.__all__)


def test_the_version_is_the_projects():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert cp.__version__ == project["version"]
