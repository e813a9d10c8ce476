"""What the README and the book tell a reader to do, done."""

import os
import re
import shutil
import subprocess
import symtable
import sys
from importlib.util import find_spec

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from coldpost.experiments import REGIMES

from ..environment import ROOT

NOTEBOOKS = sorted([*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("book/*.ipynb")])


def run_example(page, **names):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    exec(code, names)
    return names


def test_readme_results_are_true():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    a = REGIMES["A"].run()
    assert f"(regime A) | {a.inflation.mean():.2f}× |" in readme
    assert f"median {np.median(a.id_best):.2f}, cold in {sum(a.id_best < 1)} of 12 " in readme
    for name in "BC":
        best = REGIMES[name].run().ood_best
        assert f"{name}) | median {np.median(best):.1f}, warm in {sum(best > 1)} of 16 " in readme


def test_readme_example_prints_its_verdict(capsys):
    run_example("README.md")
    assert capsys.readouterr().out.startswith("Verdict: cool it.")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_notebook_is_in_the_book_and_no_cell_escapes_nbval(path):
    assert f"{path.parent.name}/{path.stem}\n" in (ROOT / "_toc.yml").read_text()
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "code":
            marks = " ".join([cell.source, *cell.metadata.get("tags", [])])
            assert not re.search(r"nbval|raises.exception|skip-execution", marks, re.I)
            assert cell.execution_count is not None


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_solutions_code_is_folded_in_jupyter_lab(path):
    for cell in nbformat.read(path, as_version=4).cells:
        if "hide-cell" in cell.metadata.get("tags", []):
            assert cell.metadata.get("jupyter", {}).get("source_hidden"), "run `make refresh`"


def globals_read(scope):
    own = {s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global()}
    return own.union(*map(globals_read, scope.get_children()))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_code_on_a_page_uses_no_name_from_a_cell_that_the_page_leaves_out(path):
    unseen = set()
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "code":
            scope = symtable.symtable(cell.source, path.name, "exec")
            made = {s.get_name() for s in scope.get_symbols() if s.is_assigned() or s.is_imported()}
            if {"remove-input", "remove-cell"}.isdisjoint(cell.metadata.get("tags", [])):
                unseen -= made
                assert not unseen & globals_read(scope)
            else:
                unseen |= made


def test_every_reference_is_cited_on_the_page_that_it_names():
    methods = (ROOT / "book/references.md").read_text(encoding="utf-8").split("\n## ")[2]
    entries = methods.split("\n- ")[1:]
    assert len(entries) > 30
    for entry in entries:
        author, page = re.match(r"\w+", entry)[0], re.findall(r"\]\(([^)#]+)", entry)[-1]
        assert author in (ROOT / "book" / page).read_text(encoding="utf-8"), entry


def test_the_contributors_example_makes_a_moving_figure():
    page = (ROOT / "book/contributing.md").read_text(encoding="utf-8")
    *setup, last = re.search(r"```python\n(.*?)```", page, re.S)[1].splitlines()
    names = {}
    exec("\n".join(setup), names)
    assert str(eval(last, names)).splitlines()[-1].split() == ["4", "4"]


def test_a_wheel_installed_elsewhere_imports_every_module_and_runs_a_copied_notebook(tmp_path):
    source, site, empty = (tmp_path / name for name in ("source", "site", "empty"))
    shutil.copytree(ROOT / "coldpost", source / "coldpost")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    empty.mkdir()

    paths = (path.relative_to(ROOT).with_suffix("") for path in ROOT.glob("coldpost/**/*.py"))
    skipped = {"__init__", "__main__"} | (set() if find_spec("torch") else {"pytorch"})
    modules = [".".join(path.parts) for path in paths if skipped.isdisjoint(path.parts)]
    notebook = nbformat.read(ROOT / "notebooks/02_inflation.ipynb", as_version=4)
    code = f"import importlib\nfor m in {modules}: print(importlib.import_module(m).__file__)"
    notebook.cells.append(nbformat.v4.new_code_cell(code))
    NotebookClient(notebook, coalesce_streams=True).execute(
        cwd=empty, env=os.environ | {"PYTHONPATH": str(site)}
    )
    files = notebook.cells[-1].outputs[-1].text.splitlines()
    assert len(files) == len(modules) and all(file.startswith(str(site)) for file in files)
