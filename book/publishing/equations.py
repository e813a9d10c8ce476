r"""Give each `\tag`ged equation an anchor, and make each plain "(2.7)" a link to it.

The anchors are kept with Sphinx's own labels, and looked up once every page has been read.
"""

import re
from collections.abc import Callable, Iterator

import nbformat
from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging
from sphinx.util.nodes import make_refnode

# A chapter's number or an appendix's letter, and a count from 1. So 0.5, 1.0 and 1.06 are not.
NUMBER = r"(?:[1-9]\d?|[A-Z])\.[1-9]\d?[a-z]?"
CITATION = re.compile(rf"(?<!\w)\(({NUMBER})\)")
CITATION_IN_A_TABLE = re.compile(CITATION.pattern + r"(?=[^<>]*</t[hd]>)")
TAG = re.compile(r"\\tag\{([^}]*)\}")
NOT_PROSE = (
    nodes.FixedTextElement,
    nodes.literal,
    nodes.math,
    nodes.title,
)

logger = logging.getLogger(__name__)


def label(number: str) -> str:
    return "equation-" + number.lower().replace(".", "-")


def add_anchors(app: Sphinx, doctree: nodes.document) -> None:
    labels = app.env.domains["std"].anonlabels
    for equation in doctree.findall(nodes.math_block):
        for number in TAG.findall(equation.astext()):
            if label(number) in labels:
                logger.warning(
                    f"Two equations have the number ({number}).",
                    location=app.env.docname,
                )
            labels[label(number)] = (app.env.docname, label(number))
            equation["ids"].append(label(number))


def link(number: str, *words: nodes.Node) -> nodes.inline:
    text = nodes.inline("", "", *words)
    pending = addnodes.pending_xref(
        "", text, refdomain="", reftype="tag", reftarget=number
    )
    return nodes.inline("", "", pending, classes=["cited"])


def ancestors(node: nodes.Node) -> Iterator[nodes.Element]:
    while (node := node.parent) is not None:
        yield node


def split_at_citations(
    text: str,
    citations: list[re.Match],
    make_node: Callable[[str], nodes.Node],
) -> list[nodes.Node]:
    pieces = []
    position = 0
    for citation in citations:
        pieces.append(make_node(text[position : citation.start()]))
        pieces.append(link(citation[1], nodes.Text(citation[0])))
        position = citation.end()
    return [*pieces, make_node(text[position:])]


class Citations:
    """Finds the citations on one page."""

    def __init__(self, app: Sphinx) -> None:
        path = str(app.env.doc2path(app.env.docname))
        self.cells = []
        if path.endswith(".ipynb"):
            self.cells = nbformat.read(path, as_version=4).cells

    def within(self, node: nodes.Node, pattern: re.Pattern) -> list[re.Match]:
        """In a cell's output, a citation was typed in its code, and a result was not."""
        found = list(pattern.finditer(node.astext()))
        for container in ancestors(node):
            if container.get("nb_element") == "cell_code":
                code = self.cells[container["cell_index"]].source
                return [citation for citation in found if citation[0] in code]
        return found


def link_prose(doctree: nodes.document, citations: Citations) -> None:
    for text in list(doctree.findall(nodes.Text)):
        found = citations.within(text, CITATION)
        around = list(ancestors(text))
        if not found or any(isinstance(node, NOT_PROSE) for node in around):
            continue
        links = [
            node
            for node in around
            if isinstance(node, nodes.reference | addnodes.pending_xref)
        ]
        if not links:
            pieces = split_at_citations(text.astext(), found, nodes.Text)
            text.parent.replace(text, pieces)
        elif "://" not in links[0].get("refuri", ""):
            # A notebook can link only to the equation's section, which may be screens above it.
            links[0].replace_self(link(found[0][1], *links[0].children))


def link_tables(doctree: nodes.document, citations: Citations) -> None:
    """A computed table reaches Sphinx as raw HTML."""

    def html(text: str) -> nodes.raw:
        return nodes.raw("", text, format="html")

    for table in list(doctree.findall(nodes.raw)):
        if found := citations.within(table, CITATION_IN_A_TABLE):
            pieces = split_at_citations(table.astext(), found, html)
            table.replace_self(
                nodes.container("", *pieces, classes=table["classes"])
            )


def link_citations(app: Sphinx, doctree: nodes.document) -> None:
    citations = Citations(app)
    link_prose(doctree, citations)
    link_tables(doctree, citations)


def resolve(
    app: Sphinx,
    env: BuildEnvironment,
    citation: addnodes.pending_xref,
    text: nodes.inline,
) -> nodes.Element | None:
    if citation["reftype"] != "tag":
        return None
    number, page = citation["reftarget"], citation["refdoc"]
    if place := env.domains["std"].anonlabels.get(label(number)):
        return make_refnode(app.builder, page, *place, text)
    logger.warning(
        f"The text cites equation ({number}), but no equation has that tag. "
        "If it is not a citation, write it without the parentheses.",
        location=page,
    )
    return text


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", add_anchors)
    app.connect("doctree-read", link_citations)
    app.connect("missing-reference", resolve)
