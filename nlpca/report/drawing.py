"""Drawing a page's figures, into the page and into files."""

from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.animation import Animation

from nlpca.files import replacing
from nlpca.report.document import Page
from nlpca.runs import folders

_DPI = 150
_PNG = {"compress_level": 3}  # quicker than the default of 6, and hardly larger


def draw_figures(page: Page, folder: Path, kind: str) -> dict[str, bytes]:
    """Put each figure in the page and in a file. Returns the PNGs of those that are still."""
    images = {}
    for figure in page.figures:
        with page.notes.optional(f"the figure {figure.name}"):
            moves = isinstance(drawn := figure.draw(), Animation)
            file = folders.claim_figure(folder, f"{figure.name}.{'gif' if moves else kind}")
            with replacing(file) as scratch:
                if moves:
                    drawn.save(scratch, writer="pillow")
                    figure.embed(scratch.read_bytes(), (drawn := plt.gcf()).get_figwidth(), "gif")
                else:
                    images[figure.name] = png = _saved(drawn, scratch, kind)
                    figure.embed(png, drawn.get_figwidth())
            plt.close(drawn)
    return images


def _saved(drawn: Any, file: Path, kind: str) -> bytes:
    """Write a figure in the format `kind`, and return it as a PNG."""
    drawn.set_dpi(_DPI)
    if getattr(drawn, "is_laid_out", False):
        drawn.set_layout_engine("none")
    # Unlike `savefig`, this does not go through the figure once more for its layout.
    drawn.canvas.print_png(png := BytesIO(), pil_kwargs=_PNG)
    if kind == "png":
        file.write_bytes(png.getvalue())
    else:
        drawn.savefig(file, dpi=2 * _DPI)
    return png.getvalue()
