import numpy as np
import pytest
from matplotlib.quiver import Quiver

import nlpca
from nlpca import plot
from tests.plot.test_patterns import shown, titles


def arrows(figure):
    return [each for ax in figure.axes for each in ax.collections if isinstance(each, Quiver)]


def test_a_response_is_drawn_at_four_values_of_the_series(anom, index):
    found = nlpca.response(anom, index)
    figure = plot.response_maps(found)
    assert titles(figure)[1].startswith("(b) Nonlinear part (p ")
    for ax, x in zip(figure.axes[2:], (-1, -2, 1, 2), strict=False):
        np.testing.assert_allclose(shown(ax), x * found.linear + (x**2 - 1) * found.quadratic)
        assert f"{x:+}".replace("-", "\N{MINUS SIGN}") in ax.get_title("left")


@pytest.mark.parametrize(
    "names", [("u", "v"), ("U10", "V10"), ("taux", "tauy"), ("zonal_wind", "meridional_wind")]
)
def test_components_get_arrows(anom, names):
    east, north = anom[0], anom[1]
    first, _ = arrows(plot.maps(dict(zip(names[::-1], (north, east), strict=True))))
    at = {"lon": first.X[40], "lat": first.Y[40]}
    assert (first.U[40], first.V[40]) == (east.sel(at), north.sel(at))


def test_each_mode_gets_its_own_arrows_by_long_name(anom):
    east = anom[:30].assign_attrs(long_name="Eastward Wind")
    north = (-2 * east).assign_attrs(east.attrs, long_name="Northward Wind")
    model = nlpca.EOF(n_modes=2).fit({"a": east, "b": north})
    found = arrows(plot.maps_by(model.patterns(), "mode"))
    assert len(found) == 4 and not np.allclose(found[0].U, found[1].U)
    for each in found:
        sea = ~each.Umask
        np.testing.assert_allclose(each.V[sea], -2 * each.U[sea], atol=1e-4)
    assert not arrows(plot.maps_by(model.components(), "mode"))


def test_other_maps_get_none(anom):
    assert not arrows(plot.maps({"upper": anom[0], "vpper": anom[1]}))
    assert not arrows(plot.maps({"u": anom[0], "v": anom[1].assign_attrs(units="m")}))
