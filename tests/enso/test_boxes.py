import numpy as np
import pytest
import xarray as xr

from nlpca import InputError, anomalies, box_index, enso_events, enso_phase, nino_index, soi
from nlpca.conventions.provenance import phases_of


@pytest.fixture(scope="module")
def globe(monthly):
    grid = {"lat": np.arange(-20.0, 21, 2), "lon": np.arange(0.0, 360, 2)}
    values = np.random.default_rng(0).normal(300, 3, size=(48, 21, 180))
    coords = {"time": monthly(range(48)).time, **grid}
    return xr.DataArray(values, coords, name="sst", attrs={"units": "K"})


def by_xarray(field, south, north, lons):
    box = field.sel(lat=slice(south, north), lon=list(lons))
    mean = box.weighted(np.cos(np.deg2rad(box.lat))).mean(("lat", "lon"))
    return mean.groupby("time.month") - mean.groupby("time.month").mean()


@pytest.mark.parametrize("centred", [False, True])
def test_boxes_agree_with_xarray_across_either_seam(globe, centred):
    field = globe.assign_coords(lon=(globe.lon + 180) % 360 - 180) if centred else globe
    field = field.sortby("lon")
    dmi = by_xarray(globe, -10, 10, range(50, 71, 2)) - by_xarray(globe, -10, 0, range(90, 111, 2))
    for box, expected in [
        ("DMI", dmi),
        ("atl3", by_xarray(globe, -3, 3, [*range(340, 360, 2), 0])),
        ((0, 8, 350, 6), by_xarray(globe, 0, 8, [*range(350, 360, 2), 0, 2, 4, 6])),
        ((0, 8, 170, -170), by_xarray(globe, 0, 8, range(170, 191, 2))),
    ]:
        np.testing.assert_allclose(box_index(field, box), expected, atol=1e-8)
    own = box_index(field.assign_attrs(units="Pa"), (-10, 10, 50, 70), minus=(-10, 0, 90, 110))
    np.testing.assert_allclose(own, dmi, atol=1e-8)
    assert own.units == "Pa"


def test_only_nino_boxes_have_ensos_phases(globe):
    dmi = box_index(globe, "dmi")
    assert phases_of(dmi) and phases_of(enso_phase(dmi)) and phases_of(enso_events(dmi))
    assert not phases_of(box_index(globe, 3.4)) and phases_of(box_index(globe, "3", minus="4"))


@pytest.mark.parametrize("level", [0, 5, 50])
def test_the_size_of_the_values_does_not_decide_what_they_are(globe, level):
    expected = nino_index(globe)
    values = (anomalies(globe) + level).drop_attrs().assign_attrs(units="K").rename("sst")
    np.testing.assert_allclose(nino_index(values), expected, atol=1e-8)
    for declared in (
        values.rename("ssta"),
        values.assign_attrs(long_name="SST Anomalies"),
        values.assign_attrs(units_metadata="temperature: difference"),
    ):
        np.testing.assert_allclose(nino_index(declared), expected + level, atol=1e-8)
        np.testing.assert_allclose(nino_index(declared, is_anomaly=False), expected, atol=1e-8)


@pytest.mark.parametrize(
    "box", ["nao", "1234", (1, 2), (5, -5, 0, 9), (50, 110, -5, 5), (0, 5, 0, np.nan), None]
)
def test_wrong_boxes_are_refused(globe, box):
    with pytest.raises(InputError, match="south, north, west, east"):
        box_index(globe, box)


def test_the_soi_of_winter_means_is_not_smoothed_across_years(globe):
    winters = globe[::12].assign_attrs(units="hPa")
    difference = winters.sel(lat=-18, lon=210) - winters.sel(lat=-12, lon=130)
    index = soi(winters.sel(lat=[-18, -12], lon=[130, 210]))
    np.testing.assert_allclose(index, difference - difference.mean(), atol=1e-8)
