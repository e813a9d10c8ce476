"""The part of the book's build that runs notebooks, on a book of two pages."""

import subprocess
import sys

import nbformat

from ..environment import ROOT

CONFIG = f"""
import sys
sys.path.insert(0, {str(ROOT / "book")!r})
extensions = ["myst_nb", "publishing.running"]
nb_execution_mode = "force"
"""
THREADS = """
import numpy, os, threadpoolctl
print("threads", max((p["num_threads"] for p in threadpoolctl.threadpool_info()), default=1))
print("frames", os.environ["COLDPOST_FRAMES"])
"""


def test_notebooks_run_afresh_on_one_thread_and_a_failing_cell_fails_the_build(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    (tmp_path / "conf.py").write_text(CONFIG)
    for name, code in [("index", THREADS), ("broken", "1 / 0")]:
        stale = nbformat.v4.new_output("stream", text="stale")
        cell = nbformat.v4.new_code_cell(code, outputs=[stale])
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / f"{name}.ipynb")
    command = [sys.executable, "-m", "sphinx", "-b", "text", tmp_path, tmp_path / "out"]
    built = subprocess.run(command, capture_output=True, text=True)
    assert built.returncode == 1
    assert "ZeroDivisionError" in built.stderr
    assert (tmp_path / "out/index.txt").read_text().split()[-4:] == ["threads", "1", "frames", "1"]
