"""A run of matplotlib figures as compact SVG that follows the book's theme."""

import re
from collections.abc import Iterable
from html import escape
from io import StringIO
from xml.etree import ElementTree

import matplotlib as mpl
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from .plots import COLD, EXACT

# book/_static/explore.css gives these variables a value in each theme.
THEMED = {
    "#000000": "currentColor",
    EXACT.lower(): "currentColor",
    COLD.lower(): "var(--cold)",
    "#ffffff": "var(--ground)",
    "#f2f2f2": "var(--shade)",
}
_INVISIBLE_TAGS = ("style", "metadata")
_COORDINATES = ("d", "x", "y")  # the attributes that hold positions; "d" is a path
_DECIMALS = 2  # of a point, which is finer than any screen


def copy_layout(model: Figure, figure: Figure) -> Figure:
    """Put the axes where the model has them, which is quick and keeps them from jumping."""
    if len(figure.axes) != len(model.axes) or figure.subfigs:
        return figure
    figure.set_layout_engine("none")
    for ax, model_ax in zip(figure.axes, model.axes, strict=True):
        ax.set_position(model_ax.get_position(original=True))
    for text, model_text in zip(figure.texts, model.texts, strict=False):
        if text.get_in_layout() and model_text.get_position() != text.get_position():
            _, height = model_text.get_position()
            text.set_y(height)
    return figure


def pack(figures: Iterable[Figure]) -> dict[str, object]:
    """Return `parts`, each distinct SVG element once, and `frames`, each figure's root part.

    Within a part, ``{7}`` stands for part 7.
    """
    parts: dict[str, int] = {}

    def store(element: ElementTree.Element) -> int:
        """Store the element and all that it holds, and return its number."""
        tag = _without_namespace(element.tag)
        children = [
            store(child)
            for child in element
            if _without_namespace(child.tag) not in _INVISIBLE_TAGS
        ]
        attributes = _attributes(element, tag)
        if children:
            references = "".join("{" + str(child) + "}" for child in children)
            markup = f"<{tag}{attributes}>{references}</{tag}>"
        else:
            markup = f"<{tag}{attributes}/>"
        return parts.setdefault(markup, len(parts))

    frames = [store(_svg(figure)) for figure in figures]
    return {"parts": list(parts), "frames": frames}


def _svg(figure: Figure) -> ElementTree.Element:
    text = StringIO()
    # Letters are outlines, so that they look the same whatever fonts the reader has.
    with mpl.rc_context({"svg.fonttype": "path", "svg.hashsalt": "coldpost"}):
        FigureCanvasSVG(figure).print_svg(text)  # type: ignore[no-untyped-call]
    return ElementTree.fromstring(text.getvalue())


def _without_namespace(name: str) -> str:
    """Turn ElementTree's "{namespace}name" into "name"."""
    return name.split("}")[-1]


def _attributes(element: ElementTree.Element, tag: str) -> str:
    """Write an element's attributes briefly, and with the theme's colours."""
    written = []
    for qualified_name, value in element.items():
        name = _without_namespace(qualified_name)
        if name == "id" and tag == "g":
            # matplotlib numbers its groups, which would make equal ones differ.
            name = "class"
            value = re.sub(r"_\d+$", "", value).replace(".", "-")
        elif name == "style":
            value = re.sub(r"#[0-9a-f]{6}", _themed, value)
        elif name in _COORDINATES:
            value = re.sub(r"-?\d+\.\d+", _rounded, value)
        if name == "d":  # a path needs no spaces around its commands
            value = re.sub(r"\s*([MLQCz])\s*", r"\1", value)
        written.append(f" {name}='{escape(value)}'")
    return "".join(written)


def _themed(colour: re.Match[str]) -> str:
    return THEMED.get(colour[0], colour[0])


def _rounded(number: re.Match[str]) -> str:
    return f"{round(float(number[0]), _DECIMALS):g}"
