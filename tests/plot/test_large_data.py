"""Many samples stay legible, and a fine grid costs no more than its pixels."""

import numpy as np
import pytest
import xarray as xr

from nlpca import plot
from tests.plot.drawn import line, titles, words


def daily(values, **attrs):
    coords = {"time": xr.date_range("1980", periods=len(values))}
    return xr.DataArray(values, coords | {"mode": 1 + np.arange(values.shape[1])}, attrs=attrs)


def pixels_at(ax, points):
    ax.figure.canvas.draw()
    columns, rows = ax.transData.transform(points).astype(int).T
    return np.asarray(ax.figure.canvas.buffer_rgba())[::-1][rows, columns, :3]


def test_a_crowd_is_darker_where_it_is_denser():
    ax = plot.embedding(daily(np.random.default_rng(0).normal(size=(20_000, 2))), label="a").axes[0]
    angles = np.linspace(0, 2 * np.pi, 200)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    greys = [pixels_at(ax, radius * ring).mean() for radius in (0.3, 1, 1.7)]
    assert (np.diff(greys) > 15).all()
    assert ax.figure.legends[0].legend_handles[0].get_alpha() == 1


def test_a_long_angle_shows_its_last_turns_without_jumps():
    angle = (2 * np.pi * np.arange(10_000) / 45 + 0.01) % (2 * np.pi) - np.pi
    figure = plot.series(daily(angle[:, None], units="radians"), label="angle")
    drawn = line(figure.axes[0], "angle").get_ydata()
    assert np.nanmax(abs(np.diff(drawn))) < 0.2 and np.isnan(drawn).sum() == 29
    count = np.isfinite(drawn).sum()
    np.testing.assert_array_equal(drawn[np.isfinite(drawn)], angle[-count:])
    assert f"the last {count:,} times" in titles(figure)[0]


def test_a_long_series_is_drawn_under_its_means():
    values = np.random.default_rng(0).normal(size=(6000, 1))
    ax = plot.series(daily(values)).axes[0]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), values[:, 0])
    means = line(ax, "means of 50 samples").get_ydata()
    np.testing.assert_allclose(means, values.reshape(-1, 50).mean(1))


@pytest.mark.parametrize("power", [1, 1.5], ids=["even", "uneven"])
def test_a_fine_grid_is_an_image_with_its_values_in_place(power):
    lat, lon = 120 * np.linspace(0, 1, 360) ** power - 60, np.arange(0.25, 360, 0.5)
    field = xr.DataArray(np.outer(np.sign(lat - 20), np.sign(lon - 100)), {"lat": lat, "lon": lon})
    ax = plot.maps(field, coastlines=False).axes[0]
    assert not ax.collections and max(ax.images[0].get_size()) <= 2000
    red, _, blue = pixels_at(ax, [(98, 18), (98, 22), (102, 18), (102, 22)]).T
    assert (red > blue).tolist() == [True, False, False, True]


def test_only_loadings_are_said_to_have_no_units(eof):
    unnamed = eof.patterns().drop_attrs(deep=False)
    for draw in (plot.eof_maps, lambda maps: plot.maps_by(maps, "mode")):
        assert "no units" not in words(draw(unnamed))
        assert "no units" in words(draw(eof.components()))
