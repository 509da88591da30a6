import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

from nlpca import InputError, composites, plot, regress
from nlpca.plot.cartography.coastlines import coastlines

CAPES = {"Good Hope": (18.5, -34.3), "Horn": (-67.3, -56), "Dezhnev": (-169.7, 66.1)}


def lines(ax, name):
    return next(line for line in ax.lines if line.get_gid() == name).get_xydata()


@pytest.fixture(scope="module")
def world():
    coords = {"lat": np.arange(-85.0, 90, 10), "lon": np.arange(5.0, 360, 10)}
    return xr.DataArray(np.random.default_rng(0).normal(size=(18, 36)), coords)


@pytest.mark.parametrize("west", [-180, 0, 100])
def test_coastlines_pass_the_capes_without_streaks_in_any_convention(west):
    points = coastlines(west, west + 360, -90, 90)
    for lon, lat in CAPES.values():
        assert np.nanmin(np.hypot(*(points - ((lon - west) % 360 + west, lat)).T)) < 1.5
    assert np.nanmax(abs(np.diff(points[:, 0]))) < 30
    on_date_line = abs(points[:, 0] % 360 - 180) < 1e-6
    assert not (on_date_line[1:] & on_date_line[:-1]).any() and np.nanmin(points[:, 1]) > -86


def test_small_islands_show_in_small_maps_and_the_open_sea_has_no_coast():
    assert np.nanmin(np.hypot(*(coastlines(208, 213, -20, -15) - (210.5, -17.6)).T)) < 0.3
    assert not len(coastlines(225, 240, -5, 5))


def test_dots_lie_on_significant_cells_alone(anom, index):
    result = regress(anom, index)
    for figure, mask in (
        (plot.regression_maps(result), result.significant),
        (plot.composite_maps(parts := composites(anom, index)), parts.warm_significant),
    ):
        lon, lat = (xr.DataArray(x) for x in lines(figure.axes[0], "stippling").T)
        assert lon.size and mask.sel(lon=lon, lat=lat).all() and not mask.all()


def test_maps_fill_the_page_in_their_true_shape_and_wide_letters_keep_to_their_column(world):
    figure = plot.maps(dict.fromkeys(["WWW " * 12, "ill " * 9, "c"], world), coastlines=False)
    figure.draw_without_rendering()
    for ax in figure.axes[:3]:
        assert ax.bbox.height / ax.bbox.width == pytest.approx(0.5)
        assert ax._left_title.get_window_extent().width <= 1.02 * ax.bbox.width
    assert "\n" not in figure.axes[1].get_title("left")
    np.testing.assert_allclose(figure.get_tightbbox().size, figure.get_size_inches(), atol=0.2)


@pytest.mark.parametrize("projection", [None, "Robinson"])
def test_maps_are_in_place_without_another_layout(world, projection):
    if projection:
        pytest.importorskip("cartopy")
    figure = plot.maps(dict.fromkeys("abc", world), coastlines=False, projection=projection)
    assert figure.is_laid_out and all(ax.get_in_layout() for ax in figure.axes)
    boxes = []
    for engine in ("none", figure.get_layout_engine()):
        figure.set_layout_engine(engine)
        figure.draw_without_rendering()
        boxes.append([ax.get_position().bounds for ax in figure.axes])
    np.testing.assert_allclose(*boxes, atol=0.015)


def test_colours_levels_and_letters_are_the_users(world):
    options = {"cmap": "BrBG", "levels": [-2, 0, 1, 3], "letters": "xy", "coastlines": False}
    figure = plot.maps({"A": world, "B": world}, **options)
    mesh = figure.axes[1].collections[0]
    assert mesh.cmap.name == "BrBG" and mesh.norm.boundaries.tolist() == [-2, 0, 1, 3]
    assert figure.axes[1].get_title("left") == "(y) B" and not figure.axes[1].lines


@pytest.mark.parametrize(
    "wrong",
    [{"cmap": "x"}, {"levels": [2, 1]}, {"levels": 10**9}, {"letters": "a"}, {"projection": "CRS"}],
)
def test_wrong_options_are_refused(world, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        plot.maps({"A": world, "B": world}, **wrong)
    assert not plt.get_fignums()


def test_a_projection_gets_our_own_coastlines(world):
    crs = pytest.importorskip("cartopy.crs")
    from cartopy.mpl.feature_artist import FeatureArtist

    ax = plot.maps(world, projection="Robinson").axes[0]
    points = lines(ax, "coastlines")
    cape = ax.projection.transform_point(*CAPES["Horn"], crs.PlateCarree())
    assert np.nanmin(np.hypot(*(points - cape).T)) < 2e5  # metres
    assert np.nanmax(abs(np.diff(points[:, 0]))) < 2e6 and not ax.findobj(FeatureArtist)


def test_without_cartopy_the_error_says_how_to_get_it(world, monkeypatch):
    monkeypatch.setitem(sys.modules, "cartopy", None)
    assert len(lines(plot.maps(world).axes[0], "coastlines"))
    with pytest.raises(InputError, match=r"pip install 'nlpca\[maps\]'"):
        plot.maps(world, projection="Robinson")
