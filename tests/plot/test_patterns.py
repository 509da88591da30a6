import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from PIL import Image

from nlpca import plot
from nlpca.errors import InputError
from nlpca.models.event_types import event_types
from nlpca.reading.index_files import read_index
from nlpca.statistics.analogues import analogues
from nlpca.statistics.composites import composites
from tests.plot.drawn import assert_fits, titles, words


def shown(ax):
    return ax.collections[0].get_array().filled(np.nan)


def ticks(ax):
    return {label.get_text(): label.get_position()[0] for label in ax.get_xticklabels()}


def by_longitude(lon, lat=(-25.0, 0.0, 25.0)):
    values = np.broadcast_to(np.sin(np.radians(lon)), (len(lat), len(lon)))
    return xr.DataArray(values, {"lat": list(lat), "lon": lon}, name="slp")


@pytest.fixture
def along(anom):
    scores = xr.DataArray([-2.0, 0.5, 3.0], {"score": [-2.0, 0.5, 3.0]})
    return (scores * anom.isel(time=5, drop=True)).assign_attrs(anom.attrs)


def test_eofs_share_a_zero_centred_scale_with_land_and_degrees(eof):
    figure = plot.eof_maps(eof.components(), eof.explained_variance_ratio())
    for ax, pattern in zip(figure.axes[:3], eof.components(), strict=False):
        np.testing.assert_array_equal(shown(ax), pattern)
        mesh = ax.collections[0]
        assert mesh.norm is figure.axes[0].collections[0].norm
        assert mesh.norm.vmin == -mesh.norm.vmax < 0
        assert mesh.cmap.get_bad()[3] == 1
    assert titles(figure)[1] == f"(b) EOF 2 ({float(eof.explained_variance_ratio()[1]):.1%})"
    assert {"180°": 180, "90°W": 270}.items() <= ticks(figure.axes[2]).items()
    assert "simulated" in words(figure)
    assert_fits(figure)


def test_a_global_map_is_pacific_centred_and_an_atlantic_one_is_whole():
    ax = plot.maps(by_longitude(np.arange(-175.0, 180, 25))).axes[0]
    assert np.mean(ax.get_xlim()) == pytest.approx(180, abs=13)
    ax = plot.maps(by_longitude(np.r_[0:30:10, 300:360:10].astype(float))).axes[0]
    assert ax.get_xlim() == (-65, 25)
    np.testing.assert_allclose(shown(ax)[0], np.sin(np.radians(np.arange(-60, 30, 10))), atol=1e-9)
    assert {"45°W": -45, "0°": 0, "15°E": 15}.items() <= ticks(ax).items()
    assert "simulated" not in words(ax.figure)


def test_a_curvilinear_grid_with_a_seam_and_unplaced_cells_shows_values_in_place():
    row, column = np.mgrid[:40, :120]
    lon, lat = (3.0 * column + 320 + row) % 360, 2.0 * row - 40 + 3 * np.sin(column / 19.1)
    values = np.sin(np.radians(lon)) + lat / 40
    lat[0, :3] = 9.97e36
    coords = {"lat": (("j", "i"), lat), "lon": (("j", "i"), lon)}
    mesh = plot.maps(xr.DataArray(values, coords, ("j", "i"))).axes[0].images[0]
    (west, east, south, north), (rows, columns) = mesh.get_extent(), mesh.get_size()
    x = np.linspace(west, east, 2 * columns + 1)[1::2]
    x, y = np.meshgrid(x, np.linspace(south, north, 2 * rows + 1)[1::2])
    # The values change by 0.03 a degree at most, and a cell is 3.6 degrees across.
    assert abs(mesh.get_array() - np.sin(np.radians(x)) - y / 40).max() < 0.03 * 3.6
    assert not mesh.get_array().mask[abs(y) < 30].any()


def test_stations_are_points():
    coords = {"lat": ("site", [-17.5, -12.4, 5.0]), "lon": ("site", [-149.6, 130.8, 170.0])}
    ax = plot.maps(xr.DataArray([1.0, -2.0, 0.5], coords, "site")).axes[0]
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 0], [210.4, 130.8, 170])
    np.testing.assert_array_equal(shown(ax), [1, -2, 0.5])


def test_dollars_stay_text_and_long_names_fit():
    field = by_longitude(np.arange(120.0, 290, 10))
    field.attrs = {"long_name": r"cost $\nonsense{$ " + "of pressure " * 12, "units": "$/m$"}
    figure = plot.maps({r"$\frac$": field, "a long title " * 9: field})
    figure.savefig(io.BytesIO())
    assert titles(figure)[0] == r"(a) \$\frac\$"
    assert_fits(figure)


def test_values_beyond_the_limit_are_flagged_on_the_bar():
    field = by_longitude(np.arange(120.0, 290, 10))
    for limit, extend in ((0.5, "both"), (2, "neither")):
        mesh = plot.maps(field, limit=limit).axes[0].collections[0]
        assert (mesh.get_clim(), mesh.colorbar.extend) == ((-limit, limit), extend)


def test_maps_along_and_raw_kelvins(along):
    figure = plot.maps_along(along)
    np.testing.assert_array_equal(shown(figure.axes[2]), along[2])
    assert titles(figure)[1] == "(b) score = 0.5"
    assert "°C" in figure.axes[-1].get_xlabel()
    assert plot.maps_along(along + 300).axes[0].collections[0].norm.vmin > 280


def test_composites_correlations_and_compared_patterns(anom, index, eof):
    found = composites(anom, index)
    figure = plot.composite_maps(found)
    for ax, name in zip(figure.axes, ("warm", "cold", "antisymmetric", "symmetric"), strict=False):
        np.testing.assert_array_equal(shown(ax), found[name])
    assert [title.split()[1] for title in titles(figure)] == ["Warm", "Cold", "Linear", "Nonlinear"]
    a, b = np.tanh(found["warm"]), np.tanh(found["cold"])
    figure = plot.correlation_maps({"PCA": a, "modal": b})
    assert figure.axes[0].collections[0].get_clim() == (-1, 1)
    np.testing.assert_array_equal(shown(figure.axes[2]), b - a)
    rounding = plot.correlation_maps({"PCA": a, "linear": a + 1e-7})
    assert rounding.axes[2].collections[0].get_clim() == (-0.01, 0.01)
    figure = plot.compared_patterns({"A": eof.components(), "B": 9 * eof.components()}, n_modes=2)
    left, right = (figure.axes[n].collections[0].norm.vmax for n in (0, 2))
    assert right == pytest.approx(9 * left)
    assert titles(figure)[2] == "(c) B mode 1"
    assert_fits(figure)


def test_analogue_and_type_composites(anom, eof, events):
    found = analogues(eof.scores(), "1960-12", n=3, field=anom)
    figure = plot.analogue_maps(found)
    np.testing.assert_array_equal(shown(figure.axes[1]), found["composite"])
    assert all(name in titles(figure)[1] for name in found["name"].values)
    types = event_types(eof.scores(), events, n_types=2, field=anom)
    figure = plot.event_type_maps(types)
    np.testing.assert_array_equal(shown(figure.axes[1]), types["composite"].sel(type=2))
    assert events["name"].values[events["peak"].values.argmax()] in titles(figure)[0]


def test_given_axes_are_used_and_marked(eof):
    figure, axes = plt.subplots(3)
    assert plot.eof_maps(eof.components(), n_modes=2, ax=axes[:2]) is figure
    assert plt.get_fignums() == [figure.number]
    assert [bool(ax.collections) for ax in axes] == [True, True, False]
    assert ["simulated" in words(ax) for ax in axes] == [True, True, False]


def test_cartopy_axes_put_cells_at_their_longitudes(eof):
    crs = pytest.importorskip("cartopy.crs")
    ax = plt.axes(projection=crs.PlateCarree(central_longitude=180))
    plot.eof_maps(eof.components(), n_modes=1, ax=ax).savefig(io.BytesIO())
    assert ax.get_xlim() == pytest.approx((-62, 122), abs=3)
    mesh = next(each for each in ax.collections if each.colorbar)
    np.testing.assert_allclose(
        mesh.get_transform().transform([(180, 0)]), ax.transData.transform([(0, 0)])
    )


def test_cartopy_shows_a_map_that_crosses_its_seam():
    crs = pytest.importorskip("cartopy.crs")
    field = abs(by_longitude(np.arange(5.0, 360, 25), np.arange(-75.0, 76, 25))) * 0 + 1
    ax = plt.axes(projection=crs.Robinson(central_longitude=180))
    figure = plot.maps(field.where(field["lon"] != 105), ax=ax, coastlines=False)
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1]
    for lon, colour in ((105, (166, 166, 166)), (215, (103, 0, 31))):
        x, y = ax.transData.transform(ax.projection.transform_point(lon, 9, crs.PlateCarree()))
        np.testing.assert_allclose(pixels[int(y), int(x), :3], colour, atol=3)


def test_the_animation_has_a_frame_for_each_score_on_one_scale(along, tmp_path):
    plot.animate_maps(along).save(tmp_path / "along.gif", writer="pillow", dpi=40)
    assert Image.open(tmp_path / "along.gif").n_frames == 3
    ax = plt.gcf().axes[0]
    np.testing.assert_array_equal(shown(ax), along[-1])
    assert ax.collections[0].get_clim() == plot.maps_along(along).axes[0].collections[0].get_clim()


def test_refusals_name_the_cause_and_leave_no_figure(anom, eof):
    features = xr.DataArray(np.ones((2, 3)), {"mode": [1, 2]}, ("mode", "feature"))
    for call, cause in (
        (lambda: plot.eof_maps(features), "no map"),
        (lambda: plot.maps(anom), "one map"),
        (lambda: plot.maps(anom[0] * np.nan), "no values"),
        (lambda: plot.maps(anom[0], limit=-1), "positive"),
        (lambda: plot.eof_maps(eof), "components"),
        (lambda: plot.eof_maps(eof.components(), ax=[1, 2, 3]), "3 matplotlib axes"),
        (lambda: plot.analogue_maps(analogues(eof.scores(), "1960-01")), "field="),
    ):
        with pytest.raises(InputError, match=cause):
            call()
    assert not plt.get_fignums()


@pytest.mark.parametrize(("size", "power"), [(3e-5, "⁻⁵"), (3e7, "⁷")])
def test_a_colour_bars_power_of_ten_is_in_its_label(size, power):
    figure = plot.maps({"rain": size * by_longitude(np.arange(0.0, 360, 30))})
    figure.draw_without_rendering()
    bar = figure.axes[-1]
    assert bar.get_xlabel().endswith(f"10{power}") and not bar.xaxis.get_offset_text().get_text()
    assert ticks(bar)["2"] == pytest.approx(2 / 3 * size)


def test_small_scores_hide_no_title_or_label(eof):
    scores = eof.scores().copy(data=1e-6 * eof.scores().values / eof.scores().values.std(0))
    for figure in (plot.series(scores), plot.embedding(scores)):
        figure.draw_without_rendering()
        view = figure.axes[0]
        offset = view.yaxis.get_offset_text()
        assert (offset.get_text() == "1e\N{MINUS SIGN}6") != view.get_ylabel().endswith("10⁻⁶")
        assert offset.get_window_extent().x1 < view.bbox.x0


@pytest.mark.parametrize(("name", "high"), [("nao", "Positive"), ("nino34", "Warm")])
def test_a_published_index_is_warm_only_if_named_for_enso(anom, index, tmp_path, name, high):
    index.rename("value").to_series().to_csv(tmp_path / f"{name}.csv")
    found = composites(anom, read_index(tmp_path / f"{name}.csv"))
    assert titles(plot.composite_maps(found))[0].split()[1] == high


def test_a_modes_composites_are_not_warm(anom, eof):
    found = composites(anom, eof.scores().sel(mode=1))
    assert titles(plot.composite_maps(found))[0].split()[1] == "Positive"
