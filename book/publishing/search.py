"""The text that _static/search.js searches, section by section.

Sphinx's own search knows only pages, and from a folder it cannot quote them.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from bs4 import BeautifulSoup, SoupStrainer, Tag
from sphinx.application import Sphinx

UNSEARCHED = "script, .headerlink, div.math, .run-it, summary, .toctree-wrapper"
# Most of a page's tags only colour its code, and parsing them would take seconds.
SPAN = re.compile(r"</?span\b[^>]*>")


def words(element: Tag) -> str:
    if element.name == "tr":
        return " · ".join(map(words, element.select("th, td")))
    return " ".join(element.get_text().split())


def entries(name: str, html: str) -> Iterator[dict[str, object]]:
    """Yield each section and each documented name, with its own paragraphs and lines of code."""
    article = BeautifulSoup(
        SPAN.sub("", html), "html.parser", parse_only=SoupStrainer("article")
    )
    for element in article.select(UNSEARCHED):
        element.extract()
    page = words(article.h1)
    # Innermost first, so that each leaves its parent only the parent's own text.
    for part in reversed(article.select("section[id], dl.py:has(> dt[id])")):
        part.extract()
        is_name = part.name == "dl"
        anchor = part.dt["id"] if is_name else part["id"]
        title = anchor if is_name else words(part.select_one("h1, h2, h3, h4"))
        prose = part.select("p:not(tr p), tr, dd dt")
        code = "\n".join(block.get_text() for block in part.select("pre"))
        yield {
            "href": f"{name}.html#{anchor}",
            "page": page,
            "title": title.replace("coldpost.", "cp."),
            "isName": is_name,
            "prose": list(map(words, prose)),
            "code": [
                line.strip() for line in code.splitlines() if line.strip()
            ],
        }


def write(app: Sphinx, error: Exception | None) -> None:
    if error:
        return
    site = Path(app.outdir)
    found = [
        entry
        for name in sorted(app.env.all_docs)
        for entry in entries(name, (site / f"{name}.html").read_text("utf-8"))
    ]
    text = json.dumps(found, separators=(",", ":"))
    (site / "sections.js").write_text(f"const SECTIONS = {text};")


def setup(app: Sphinx) -> None:
    app.set_html_assets_policy("always")  # so that results can show their maths
    app.connect("build-finished", write)
