"""What the site adds to a page, so that its notebook can stay plain Markdown."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from bs4 import BeautifulSoup, Tag
from sphinx.application import Sphinx

Address = Callable[[str], str | None]


def fold_solutions(page: BeautifulSoup) -> None:
    """Move the hidden cells that follow a solution inside its bar."""
    for solution in page.select("details:not([class])"):
        solution["class"] = "solution"
        while (cell := solution.find_next_sibling()) and _hidden(cell):
            if bar := cell.details:
                bar.summary.decompose()
                bar.unwrap()
            solution.append(cell)


def _hidden(element: Tag) -> bool:
    return "tag_hide-cell" in element.get("class", [])


def link_figures(page: BeautifulSoup) -> None:
    """Send a link that says "figure" to the first figure of the section that it names.

    A notebook can link only to headings, and on a phone those are screens above their figures.
    """
    for section in page.select("section[id]"):
        if output := section.select_one("div.cell_output:has(img)"):
            output.insert(0, page.new_tag("div", id=f"{section['id']}-figure"))
    for link in page.select("a.internal[href*='#']"):
        if re.search(r"\bfigure\b", link.get_text(), re.I):
            link["href"] += "-figure"


def number_equations(page: BeautifulSoup) -> None:
    """Move an equation's number out of the `split` that Sphinx puts around several lines.

    TeX allows no number inside one.
    """
    misplaced = re.compile(r"(\\tag\{[^}]*\})(.*\\end\{split\})", re.S)
    for block in page.select("div.math"):
        if tex := block.find(string=misplaced):
            tex.replace_with(misplaced.sub(r"\2\1", tex))


def keep_punctuation(page: BeautifulSoup) -> None:
    """Stop the comma or full stop after a formula from wrapping to the next line alone."""
    for formula in page.select("span.math"):
        text = formula.next_sibling
        if isinstance(text, str) and (marks := re.match(r"[.,:;?)]+", text)):
            formula.wrap(
                page.new_tag("span", attrs={"class": "unbroken"})
            ).append(marks[0])
            text.replace_with(text[marks.end() :])


def spellings(names: list[str]) -> dict[str, str]:
    """Map each way to write a documented name, such as `cp.fit` or `Fit.exact`, to that name."""
    pairs = []
    for name in names:
        parts = name.split(".")
        pairs.append((".".join(["cp", *parts[1:]]), name))
        pairs += [(".".join(parts[i:]), name) for i in range(len(parts) - 1)]
        # A lone word such as `mean` could be anything, but `Fit` or `low_rank` could not.
        if re.search("[A-Z_]", parts[-1]) and not (
            parts[-2][0].isupper() and len(parts) > 2
        ):
            pairs.append((parts[-1], name))
    counts = Counter(spelling for spelling, _ in pairs)
    return {short: name for short, name in pairs if counts[short] == 1}


def link_names(page: BeautifulSoup, address: Address) -> None:
    """Link the package's names, in the text and in code, to their documentation."""

    def link(name: str, *elements: Tag) -> None:
        if (href := address(name)) and not elements[0].find_parent("a"):
            anchor = page.new_tag("a", href=href, attrs={"class": "api"})
            elements[0].insert_before(anchor)
            anchor.extend(elements)

    for code in page.select("code.literal"):
        link(code.get_text().partition("(")[0], code)
    for word in page.select(".highlight span.n"):
        dotted = [word]
        before = word.previous_sibling
        if word.parent.name == "a" or (before and before.get_text() == "."):
            continue
        while (dot := dotted[-1].next_sibling) and dot.get_text() == ".":
            if dot.next_sibling is None:
                break
            dotted += [dot, dot.next_sibling]
        link("".join(part.get_text() for part in dotted), *dotted)


def link_result_types(page: BeautifulSoup, address: Address) -> None:
    """Link the types that the API's fields name, such as the `Fit` that `cp.fit` returns."""
    for kind in page.select("dl.field-list dd em"):
        words = re.split(r"([\w.]+)", kind.get_text())
        kind.clear()
        for word in words:
            if href := address(word):
                kind.append(page.new_tag("a", href=href, string=word))
            else:
                kind.append(word)


def offer_to_run(page: BeautifulSoup, href: str) -> None:
    line = f'<p class="run-it">This page is a notebook. <a href="{href}">Run it yourself</a>.</p>'
    page.h1.insert_after(BeautifulSoup(line, "html.parser"))


def finish(
    app: Sphinx, name: str, _: str, context: dict[str, Any], doctree: object
) -> None:
    if doctree is None:
        return
    objects = app.env.domains["py"].objects
    known = spellings(
        [
            full
            for full, entry in objects.items()
            if not entry.aliased and entry.objtype != "module"
        ]
    )

    def address(spelling: str) -> str | None:
        if entry := objects.get(known.get(spelling)):
            document = app.builder.get_relative_uri(name, entry.docname)
            return f"{document}#{entry.node_id}"
        return None

    page = BeautifulSoup(context["body"], "html.parser")
    fold_solutions(page)
    link_figures(page)
    number_equations(page)
    keep_punctuation(page)
    link_names(page, address)
    link_result_types(page, address)
    is_notebook = str(app.env.doc2path(name)).endswith(".ipynb")
    if is_notebook and name != app.config.root_doc:
        offer_to_run(page, context["pathto"]("book/run"))
    context["body"] = str(page)


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", finish)
