"""Link the guides to the reference, so that their Markdown stays plain."""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

import nlpca

INDEX = "docs/site/reference"
# As in `regress`, `nlpca.plot.curve`, `EOF(n_modes=3)` or `summary()["reason"]`, but not `lag=3`.
NAME = re.compile(r"(?:nlpca\.)?([\w.]+)(\(.*)?")


def is_public(path: str) -> bool:
    """Whether `nlpca.PATH` is a public name, a figure or a class's method."""
    name, _, member = path.partition(".")
    return name in nlpca.__all__ and (not member or hasattr(getattr(nlpca, name), member))


def link_names(app: Sphinx, page: nodes.document) -> None:
    """Link each public name. A bare `method()` is that of the page's first class that has it."""
    if app.env.docname.startswith("docs/site/"):
        return
    classes = []
    for code in list(page.findall(nodes.literal)):
        match = NAME.fullmatch(code.astext())
        if not match or isinstance(code.parent, nodes.title | nodes.reference | nodes.inline):
            continue
        name, call = match.groups()
        methods = [f"{owner}.{name}" for owner in classes] if call else []
        path = next(filter(is_public, [name, *methods]), None)
        if path is None:
            continue
        if isinstance(getattr(nlpca, path, None), type):
            classes.append(path)
        link = addnodes.pending_xref("", refdomain="py", reftype="obj", reftarget=f"nlpca.{path}")
        code.replace_self(link)
        link += code


def list_names(app: Sphinx, page: str, source: list[str]) -> None:
    """Add every public name, with its summary, to the reference's first page."""
    if page != INDEX:
        return
    for title, module in (("Analyses and data", nlpca), ("Figures", nlpca.plot)):
        names = "".join(f"   {name}\n" for name in sorted(module.__all__, key=str.lower))
        source[0] += (
            f"\n{title}\n{'-' * len(title)}\n\n.. currentmodule:: {module.__name__}\n\n"
            f".. autosummary::\n   :nosignatures:\n\n{names}"
        )


def setup(app: Sphinx) -> None:
    app.connect("source-read", list_names)
    app.connect("doctree-read", link_names)
