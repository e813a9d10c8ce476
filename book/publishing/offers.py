"""The site's links to the PDF, which exist only once it does.

The build leaves each in an inert <template>, and `make pdf` takes it out.
"""

import re
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

PDF = "downloads/coldpost.pdf"
OFFER = re.compile(r'<template class="pdf-offer">(.*?)</template>', re.S)
# _templates/download-menu.html makes the offer on every page, and these end with it too.
PAGES = ["book/index", "book/run"]


def add_offer(
    _: Sphinx, name: str, __: str, context: dict[str, Any], doctree: object
) -> None:
    if name in PAGES:
        href = context["pathto"](PDF, 1)
        context["body"] += (
            '<template class="pdf-offer"><p class="site-only">'
            f'To print or to read offline, here is <a href="{href}" download>'
            "the whole book as one PDF</a>, with the solutions.</p></template>"
        )


def reveal_offers(site: Path) -> None:
    for page in site.rglob("*.html"):
        html, offers = OFFER.subn(r"\1", page.read_text("utf-8"))
        if offers:
            page.write_text(html, "utf-8")


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", add_offer)
