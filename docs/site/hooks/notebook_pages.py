"""Give each notebook's page a link to its file, and its figures alternative text."""

import re
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

import nlpca

# Before Sphinx collects the files to download, which it does at 500.
EARLY = 400


def add_download(app: Sphinx, page: nodes.document) -> None:
    source = Path(app.env.doc2path(app.env.docname))
    if source.suffix == ".ipynb":
        label = nodes.inline(text="Download this notebook")
        link = addnodes.download_reference("", "", label, reftarget=source.name)
        page.next_node(nodes.section).insert(1, nodes.paragraph("", "", link))


def describe_figures(app: Sphinx, page: nodes.document) -> None:
    """Describe a figure by the summary of the function that drew it, or else by the text above."""
    for cell in page.findall(nodes.container):
        images = list(cell.findall(nodes.image))
        if cell.get("nb_element") != "cell_code" or not images:
            continue
        calls = re.findall(r"\bplot\.(\w+)\(", cell.next_node(nodes.literal_block).astext())
        texts = [summary(name) for name in calls if name in nlpca.plot.__all__]
        if len(texts) != len(images):
            above = [node for node in cell.parent[: cell.parent.index(cell)] if is_prose(node)]
            texts = [above[-1].astext()] * len(images)
        for image, text in zip(images, texts, strict=True):
            image["alt"] = text


def summary(function: str) -> str:
    line = getattr(nlpca.plot, function).__doc__.splitlines()[0]
    return "Figure: " + line.removeprefix("Draw ").removeprefix("Show ").replace("`", "")


def is_prose(node: nodes.Node) -> bool:
    return isinstance(node, nodes.paragraph | nodes.title)


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", add_download, priority=EARLY)
    app.connect("doctree-read", describe_figures)
