import pytest
import xarray as xr

from nlpca.conventions.units import quantity_of


@pytest.mark.parametrize("value", [0.3, 27.0, 1010.0])
@pytest.mark.parametrize(
    ("name", "attrs", "quantity"),
    [
        (None, {"units": "K"}, "temperature"),
        ("sst", {"units": "Pa"}, "pressure"),
        ("sst", {"units": "m s-1"}, None),
        ("x", {"standard_name": "sea_surface_temperature"}, "temperature"),
        ("x", {"standard_name": "air_pressure_at_mean_sea_level"}, "pressure"),
        ("ts", {"standard_name": "snow_depth"}, None),
        ("SST", {}, "temperature"),
        ("ssta", {"units": ""}, "temperature"),
        ("msl", {}, "pressure"),
        ("ssh", {}, None),
        (None, {}, None),
    ],
)
def test_the_quantity_is_what_the_field_declares(value, name, attrs, quantity):
    assert quantity_of(xr.DataArray([value], name=name, attrs=attrs)) == quantity
