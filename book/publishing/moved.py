"""Keep released links working, by forwarding the anchors in `moved.toml`.

The old anchor becomes a note that shows only when a link lands on it. book.js follows the note.
"""

import tomllib
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

MOVED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def add_notes(
    _: Sphinx, name: str, __: str, context: dict[str, Any], doctree: object
) -> None:
    for old, new in MOVED.items():
        old_page, old_anchor = old.split("#")
        new_page, new_anchor = new.split("#")
        if old_page == name:
            href = "" if new_page == name else context["pathto"](new_page)
            context["body"] += (
                f'<p class="moved site-only" id="{old_anchor}">'
                f'<a href="{href}#{new_anchor}">This section has moved.</a></p>'
            )


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", add_notes)
