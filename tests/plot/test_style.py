import inspect
import pickle
from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import same_color
from matplotlib.patches import PathPatch
from matplotlib.text import Text

from nlpca import InputError, Isomap, plot
from nlpca.plot.manifolds import _swept
from tests.plot.drawn import assert_fits, line, titles, words


@pytest.fixture(scope="module")
def differences():
    ends = {"difference_low": [-3, -1, 1], "difference": [-2, 0, 2], "difference_high": [-1, 1, 3]}
    attrs = {"confidence": 0.95, "protocol": "blocked", "embedding": "Isomap", "lead": 6}
    columns = {name: ("baseline", np.array(values) / 100) for name, values in ends.items()}
    return xr.Dataset(columns, {"baseline": ["pca", "persistence", "majority"]}, attrs)


@pytest.fixture(scope="module")
def calls(eof, differences):
    scores = eof.scores()
    straight = xr.DataArray([[-1.0, 0, 0], [1, 0, 0]], dims=("score", "pc"))
    residuals = Isomap().fit(scores.values[:60]).residual_variance()
    return {
        plot.curve: (scores, straight),
        plot.embedding: (scores,),
        plot.eof_spectrum: (eof.spectrum(),),
        plot.error_differences: (differences,),
        plot.residual_variance: (residuals,),
        plot.series: (scores[:, :1],),
        plot.trajectory: (scores,),
    }


def test_two_results_share_one_axes(calls):
    for draw, data in calls.items():
        ax = plt.figure().add_subplot()
        for label, color in (("_old$", "m"), ("new", "c")):
            draw(*data, color=color, label=label, ax=ax)
        legend = ax.get_legend()
        entries = list(zip(legend.get_texts(), legend.legend_handles, strict=True))
        for name, color in ((r"_old\$", "m"), ("new", "c")):
            own = [handle for text, handle in entries if name in text.get_text()]
            assert own and all(same_color(x.get_color(), color) for x in own), draw


def test_an_overlay_keeps_each_results_title_and_rows(eof, index):
    scores = eof.scores()[:, :1]
    figure = plot.series(scores, index, label="A")
    plot.series(-scores, index, label="B", color="c", ax=figure.axes)
    first, second = titles(figure)[0].split("\n")
    assert first.startswith("A: Mode 1") and second.startswith("B: Mode 1")
    (legend,) = figure.legends
    assert {"A", "B"} <= {text.get_text() for text in legend.get_texts()}
    (ax,) = plot.sweep({"x": 1, "y": 2}, metric="FEV").axes
    plot.sweep({"z": 3, "x": 4}, metric="FEV", label="more", ax=ax)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["x", "y", "z"]
    assert line(ax, "more").get_ydata().tolist() == [2, 0]


def test_wrong_styles_are_refused(eof, phase):
    with pytest.raises(InputError, match="color="):
        plot.series(eof.scores(), color="nocolour")
    with pytest.raises(InputError, match="letters needs 4"):
        plot.series(eof.scores(), letters="ab")
    with pytest.raises(InputError, match="`phase` colours"):
        plot.embedding(eof.scores(), phase, color="c")


def test_letters_and_shares_follow_the_modes(eof):
    scores, shares = eof.scores().sel(mode=[2, 4]), eof.explained_variance_ratio().values
    expected = [f"Mode 2 ({shares[1]:.1%})", f"Mode 4 ({shares[3]:.1%})"]
    assert titles(plot.series(scores, letters=False)) == expected
    assert titles(plot.series(scores, letters=["ii", "iv"]))[1] == f"(iv) {expected[1]}"


def test_every_figure_with_panels_takes_letters():
    single = {"alpha_ranking", "bend_ranking", "event_distances"}
    for name in set(plot.__all__) - single:
        assert {"letters", "style", "options"} & set(
            inspect.signature(getattr(plot, name)).parameters
        ), name


def test_differences_state_the_lead_and_only_claim_what_the_interval_shows(differences):
    figure = plot.error_differences(differences)
    assert "lead 6 months" in titles(figure)[0]
    for label, x in (("ISOMAP is better", -2), ("no clear difference", 0), ("ISOMAP is worse", 2)):
        assert line(figure.axes[0], label).get_xdata().tolist() == [x]
    assert "worse" not in words(plot.error_differences(differences.isel(baseline=[0, 1])))


def test_a_translucent_band_has_no_holes_or_darker_overlaps():
    x = np.linspace(0, 5, 40)
    centres = np.c_[np.cos(x), np.sin(2 * x)]
    figure = plt.figure(figsize=(2, 2))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(-2, 2), ylim=(-2, 2))
    ax.add_patch(PathPatch(_swept(centres - 0.3, centres + 0.3), alpha=0.3))
    ax.patches[0].set_linewidth(0)
    figure.canvas.draw()
    columns, rows = ax.transData.transform(centres).astype(int).T
    red = np.asarray(figure.canvas.buffer_rgba())[::-1][rows, columns, 0]
    assert red.min() == red.max() < 255


def test_a_band_may_have_no_width():
    points = np.c_[np.r_[0.0, 0, 1, 2], np.zeros(4)]
    assert _swept(points, points).get_extents().bounds == (0, 0, 2, 0)


def test_a_legend_takes_more_rows_rather_than_leave_the_page(eof):
    figure = plot.series(eof.scores()[:, :1], label="W" * 20)
    for number in range(4):
        plot.series(eof.scores()[:, :1], label=f"{'W' * 20}{number}", ax=figure.axes)
    assert_fits(figure)


def test_sizes_follow_rcparams(eof, anom, index):
    def sizes(figure):
        assert_fits(figure)
        fonts = {x.get_fontsize() for x in figure.findobj(Text) if x.get_text() and x.get_visible()}
        return np.r_[figure.get_size_inches(), sorted(fonts)]

    for draw in (lambda: plot.series(eof.scores()[:, :1], index), lambda: plot.maps(anom[0])):
        usual = sizes(draw())
        with plt.rc_context({"font.size": 20, "figure.figsize": (12.8, 9.6)}):
            np.testing.assert_allclose(sizes(draw()), 2 * usual, rtol=0.06)
        with plt.rc_context({"xtick.labelsize": 6, "axes.titlesize": 15}):
            ax = draw().axes[0]
            assert ax.get_xticklabels()[0].get_size() == 6 and ax._left_title.get_size() == 15


def test_pdfs_embed_truetype_fonts(eof, anom):
    for figure in (pickle.loads(pickle.dumps(plot.series(eof.scores()))), plot.maps(anom[0])):
        figure.savefig(pdf := BytesIO(), format="pdf")
        assert b"/FontFile2" in pdf.getvalue() and b"/Type3" not in pdf.getvalue()
    with PdfPages(book := BytesIO()) as pages:  # its fonts are the user's choice, and must be whole
        pages.savefig(figure)
    assert b"/Type3" in book.getvalue() and b"/FontFile2" not in book.getvalue()


def test_maps_of_different_boxes_keep_their_degrees_and_shapes(anom):
    wide, narrow = anom[:2].rename(time="mode"), anom[:2, 10:].rename(time="mode")[..., :20]
    wide, narrow = (x.assign_coords(mode=[1, 2]) for x in (wide, narrow))

    def labelled(figure):
        return [ax.yaxis.get_visible() for ax in figure.axes[:4]]

    assert labelled(plot.maps_by({"a": wide, "b": wide}, "mode")) == [True, True, False, False]
    figure = plot.maps_by({"a": wide, "b": narrow}, "mode")
    figure.draw_without_rendering()
    assert all(labelled(figure)) and figure.axes[2].bbox.height > 1.2 * figure.axes[0].bbox.height
    assert figure.axes[2].bbox.y1 == pytest.approx(figure.axes[0].bbox.y1)
    assert not figure.axes[2].get_tightbbox().overlaps(figure.axes[0].bbox)


def test_maps_along_takes_one_map_and_marks_extrapolation(anom):
    along = anom[:2].rename(time="score")
    along = along.assign_coords(score=[1, 9], extrapolated=("score", [False, True]))
    assert titles(plot.maps_along(along)) == ["(a) score = 1", "(b) score = 9 (beyond the data)"]
    assert titles(plot.maps_along(along[1])) == ["score = 9 (beyond the data)"]
