"""Anchors for numbered equations and links to them, on a book of two pages."""

import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from .small_book import build, notebook

SETTINGS = """
nb_execution_mode = "off"
nb_render_markdown_format = "myst"
myst_heading_anchors = 2
"""
INDEX = r"""
# Index

$$a = b \tag{1.1}$$

$$c = d \tag{1.10}$$

$$e = f \tag{S.2}$$

```{toctree}
chapter
```
"""
PROSE = r"""
# Chapter

$$g = h \tag{2.1}$$

Near: (2.1). Far: (1.1) and (1.10). *A caption: (S.2).*

<details><summary>Solution</summary>

A solution: (1.1).

</details>

Section: [by (1.10)](index.md#index). Elsewhere: [their (7.7)](https://example.org).

Not citations: (0.74), (1.0), (1.06), (1.1, 2.1), f(1.1), `(1.1)`, $(1.1)$, `(7.7)`.

```python
x = (1.1)  # (7.7)
```
"""


def computed(code, kind, output):
    return new_code_cell(code, outputs=[new_output("display_data", {kind: output})])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("book")
    chapter = notebook(
        new_markdown_cell(PROSE),
        computed(
            'Markdown(f"Computed: (1.1) gives ({a}) and ({b}).")',
            "text/markdown",
            "Computed: (1.1) gives (2.1) and (7.7).",
        ),
        computed(
            'Table(["by (S.2)"], rows)',
            "text/html",
            "<table><tr><th>by (S.2)</th></tr><tr><td>3 (1.1)</td></tr></table>",
        ),
    )
    built = build(folder, "equations", {"index.md": INDEX, "chapter.ipynb": chapter}, SETTINGS)
    assert built.returncode == 0, built.stderr
    return {
        name: BeautifulSoup((folder / f"out/{name}.html").read_text("utf-8"), "html.parser")
        for name in ("index", "chapter")
    }


def test_each_numbered_equation_has_an_anchor(site):
    anchors = [equation["id"] for equation in site["index"].select("div.math")]
    assert anchors == ["equation-1-1", "equation-1-10", "equation-s-2"]


def test_citations_are_links_and_nothing_else_is(site):
    links = site["chapter"].select("[role=main] a:not(.headerlink)")
    assert [(link.get_text(), link["href"]) for link in links] == [
        ("(2.1)", "#equation-2-1"),
        ("(1.1)", "index.html#equation-1-1"),
        ("(1.10)", "index.html#equation-1-10"),
        ("(S.2)", "index.html#equation-s-2"),
        ("(1.1)", "index.html#equation-1-1"),
        ("by (1.10)", "index.html#equation-1-10"),
        ("their (7.7)", "https://example.org"),
        ("(1.1)", "index.html#equation-1-1"),
        ("(S.2)", "index.html#equation-s-2"),
    ]


def test_the_words_around_a_citation_are_kept(site):
    assert "Near: (2.1). Far: (1.1) and (1.10)." in site["chapter"].get_text()
    cells = site["chapter"].select(".text_html table :is(th, td)")
    assert [cell.get_text() for cell in cells] == ["by (S.2)", "3 (1.1)"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (new_markdown_cell("By (1.2)."), "cites equation (1.2)"),
        (computed('Markdown("By (9.1).")', "text/markdown", "By (9.1)."), "cites equation (9.1)"),
        (new_markdown_cell(r"$$x = y \tag{1.1}$$"), "Two equations have the number (1.1)"),
    ],
    ids=["typed", "computed", "repeated"],
)
def test_a_number_that_names_no_equation_or_two_fails_the_build(tmp_path, cell, message):
    chapter = notebook(new_markdown_cell("# Chapter"), cell)
    built = build(tmp_path, "equations", {"index.md": INDEX, "chapter.ipynb": chapter}, SETTINGS)
    assert built.returncode == 1
    assert message in built.stderr
