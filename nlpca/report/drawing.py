"""Drawing a page's figures, into the page and into files."""

from io import BytesIO
from pathlib import Path

import matplotlib.pyplot as plt

from nlpca.files import replacing
from nlpca.report.document import Page
from nlpca.runs import folders

_DPI = 150
_PNG = {"compress_level": 3}  # quicker than the default of 6, and hardly larger


def draw_figures(page: Page, folder: Path, kind: str) -> dict[str, bytes]:
    """Put each figure in the page and in a file. Returns their PNGs, by name."""
    images = {}
    for figure in page.figures:
        with page.notes.optional(f"the figure {figure.name}"):
            drawn = figure.draw()
            drawn.set_dpi(_DPI)
            # Unlike `savefig`, this does not go through the figure once more for its layout.
            drawn.canvas.print_png(png := BytesIO(), pil_kwargs=_PNG)
            images[figure.name] = png.getvalue()
            figure.embed(png.getvalue(), drawn.get_figwidth())
            with replacing(folders.claim_figure(folder, f"{figure.name}.{kind}")) as scratch:
                if kind == "png":
                    scratch.write_bytes(png.getvalue())
                else:
                    drawn.savefig(scratch, dpi=2 * _DPI)
            plt.close(drawn)
    return images
