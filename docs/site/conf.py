"""Sphinx's settings. The sources' root is the repository's, so links work on a code host too."""

import os
import sys
from pathlib import Path

import nbformat
from sphinx.application import Sphinx
from sphinx.util import logging

import nlpca

logger = logging.getLogger(__name__)

project = "nlpca"
release = nlpca.__version__
html_title = f"nlpca {release}"
html_theme = "furo"
html_show_copyright = False
html_copy_source = False
html_static_path = ["static"]
html_css_files = ["site.css"]

extensions = ["myst_nb", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinx_external_toc"]
sys.path.append(str(Path(__file__).with_name("hooks")))
extensions += ["formulas", "notebook_pages", "reference_links"]
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "notebooks/*.ipynb"]
exclude_patterns = [".*", "outputs", "docs/site/templates"]
external_toc_path = "docs/site/contents.yml"
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
html_math_renderer = "mathml"
suppress_warnings = ["etoc.toctree"]  # autosummary lists its own pages, outside contents.yml

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_execution_timeout = 600
nb_output_stderr = "remove"
# The site is the same everywhere, and shows no observed data.
os.environ.pop("NLPCA_DATA_DIR", None)

templates_path = [str(Path(__file__).with_name("templates"))]
autosummary_ignore_module_all = False  # the public names are those of `__all__`
autosummary_imported_members = True
autodoc_typehints = "none"  # the docstrings give types and shapes
default_role = "py:obj"  # `name` in a docstring links to that name, if it is public
napoleon_use_ivar = True
napoleon_use_rtype = False


def check_notebooks(app: Sphinx, error: Exception | None) -> None:
    """Warn unless each notebook drew a figure and said that its data is simulated."""
    if error or app.config.nb_execution_mode == "off":
        return
    for source in sorted(Path(app.srcdir).glob("notebooks/*.ipynb")):
        executed = Path(app.env.mystnb_config.output_folder, "notebooks", source.name)
        cells = nbformat.read(executed, as_version=4).cells
        outputs = [output for cell in cells for output in cell.get("outputs", [])]
        if not any("simulated" in output.get("text", "") for output in outputs):
            logger.warning(f"{source} does not say that its data is simulated")
        if not any("image/png" in output.get("data", {}) for output in outputs):
            logger.warning(f"{source} draws no figure")


def check_reference(app: Sphinx, error: Exception | None) -> None:
    """Warn of public names that have no page, since autosummary leaves them out in silence."""
    if error:
        return
    for module in (nlpca, nlpca.plot):
        for name in module.__all__:
            if f"docs/site/generated/{module.__name__}.{name}" not in app.env.found_docs:
                logger.warning(f"{module.__name__}.{name} is not in the reference")


def skip_inherited(app: Sphinx, what: str, name: str, member: object, *_: object) -> bool | None:
    """Leave out the methods that classes get from scikit-learn and from `str`."""
    module = getattr(member, "__module__", None) or "builtins"
    return True if callable(member) and not module.startswith("nlpca") else None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_inherited)
    app.connect("build-finished", check_notebooks)
    app.connect("build-finished", check_reference)
