"""Write a report as one web page that needs no network."""

import base64
import io
import os
from html import escape
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEMPLATE = Path(__file__).with_name("page.html")


def checked_path(path: str | os.PathLike[str]) -> Path:
    """Check that `path` names a web page."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file name, not {type(path).__name__}.")
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"path is {str(path)!r}, but must end in .html: it is a web page.")
    return target


def write_page(target: Path, title: str, report_html: str, figure: "Figure") -> None:
    """Write the page, with the figure embedded in it."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    page = Template(_TEMPLATE.read_text(encoding="utf-8")).substitute(
        title=escape(title),
        report=report_html,
        picture=base64.b64encode(picture.getvalue()).decode(),
    )
    target.write_text(page, encoding="utf-8")
