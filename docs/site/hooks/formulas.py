"""Typeset formulas as MathML, which browsers draw without a script from the network."""

import re

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

POWER = re.compile(r"\^(-?\d+(?:\.\d+)?)")


def write_mathml(writer: HTML5Translator, formula: nodes.Element) -> None:
    writer.body.append(tex2mathml(formula.astext(), as_block=isinstance(formula, nodes.math_block)))
    raise nodes.SkipNode


def typeset_docstrings(app: Sphinx, page: nodes.document) -> None:
    """Raise the powers and draw the roots of docstrings, which are plain text for `help`."""
    if not app.env.docname.startswith("docs/site/generated/"):
        return
    for text in list(page.findall(nodes.Text)):
        if isinstance(text.parent, nodes.FixedTextElement) or not re.search(r"\^|sqrt", text):
            continue
        # Splitting on a group puts the exponents at the odd places.
        pieces = POWER.split(re.sub(r"\bsqrt ?", "√", text))
        typeset = [
            nodes.superscript(text=piece) if place % 2 else nodes.Text(piece)
            for place, piece in enumerate(pieces)
        ]
        text.parent.replace(text, typeset)


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("doctree-read", typeset_docstrings)
