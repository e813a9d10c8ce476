import matplotlib
import pytest

from .environment import ROOT

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "uci").is_dir():
        pytest.skip("needs the paper's data and reference curves in ../shared (not redistributed)")
    return folder
