"""Build a book of a few pages with one part of the Sphinx extension."""

import subprocess
import sys

import nbformat

from ..environment import ROOT


def notebook(*cells, **metadata):
    return nbformat.writes(nbformat.v4.new_notebook(cells=list(cells), metadata=metadata))


def build(folder, part, pages, settings="", builder="html"):
    """Write the pages, a mapping from file name to text, and build them strictly into `out`."""
    config = [
        "import sys",
        f"sys.path.insert(0, {str(ROOT / 'book')!r})",
        f"extensions = ['myst_nb', 'publishing.{part}']",
        "myst_enable_extensions = ['dollarmath']",
        "suppress_warnings = ['toc', 'myst-nb.lexer']",
        "exclude_patterns = ['out', 'jupyter_execute']",
        settings,
    ]
    (folder / "conf.py").write_text("\n".join(config))
    for name, text in pages.items():
        (folder / name).write_text(text, "utf-8")
    options = ["-q", "-W", "--keep-going", "-b", builder]
    command = [sys.executable, "-m", "sphinx", *options, folder, folder / "out"]
    return subprocess.run(command, capture_output=True, text=True)
