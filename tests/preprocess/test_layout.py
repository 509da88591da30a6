import pickle

import numpy as np
import pytest
import xarray as xr

from nlpca.errors import InputError
from nlpca.preprocess.anomalies import anomalies, climatology
from nlpca.preprocess.layout import Layout, Samples
from nlpca.reading.field_files import open_field
from nlpca.tiles import chunks
from tests.made import (
    as_downloaded,
    assert_same,
    kelvin,
    make_curvilinear,
    make_field,
    westward,
)


def test_the_matrix_is_centred_in_float64_and_weighted(field):
    field = (field + 101300).assign_attrs(units="Pa")
    before = field.copy()
    layout, matrix, _ = Layout.fit(field)
    exact = (field - field.astype(float).mean("time")) * np.cos(np.deg2rad(field.lat)) ** 0.5
    assert matrix.dtype == np.float32
    np.testing.assert_allclose(matrix, np.delete(exact.values.reshape(48, -1), 1, 1), atol=1e-6)
    rows = xr.DataArray(matrix, {"time": field.time}, ("time", "feature"))
    assert_same(layout.to_field(rows), field)
    xr.testing.assert_identical(field, before)


def test_a_pole_survives_the_round_trip():
    field = make_field(lat=[-90, -45, 0, 45, 90])
    layout, matrix, samples = Layout.fit(field)
    assert_same(layout.to_field(samples.label(matrix, feature=range(59))), field)


@pytest.mark.parametrize(
    ("freq", "per_year"), [("MS", 12), ("D", 365), ("YS", 1), ("QS", 4), ("6h", 1460)]
)
def test_steps_jump_at_missing_times(freq, per_year):
    kept = np.r_[0:10, 30:48]
    samples = Layout.fit(make_field(freq=freq)[kept])[2]
    assert samples.steps_per_year == per_year
    np.testing.assert_array_equal(samples.steps - samples.steps[0], kept)


def test_members_are_pooled_one_after_another(field):
    ensemble = xr.concat([field, make_field(seed=1)], "member").copy()
    ensemble[1, 5] = ensemble[:, 9] = np.nan
    layout, matrix, samples = Layout.fit(ensemble, area_weights=False)
    assert (matrix.shape, layout.n_dropped_times) == ((93, 59), 3)
    np.testing.assert_array_equal(samples.members, [0] * 47 + [1] * 46)
    labelled = samples.label(matrix[:, 0] + layout.mean[0])
    assert_same(labelled, ensemble[..., 0, 0].drop_isel(time=9).T)
    for each in (samples, Samples.from_dataset(samples.to_dataset())):
        np.testing.assert_allclose(each.unlabel(labelled.T), matrix[:, 0] + layout.mean[0])
    months = field.time.dt.year * 12 + field.time.dt.month - 1
    np.testing.assert_array_equal(samples.unlabel(months), samples.steps)


@pytest.mark.parametrize("prepare", [lambda f: f, anomalies], ids=["raw", "anomalies"])
@pytest.mark.parametrize("fitted_in_kelvin", [False, True])
def test_new_data_is_cropped_aligned_and_converted(field, prepare, fitted_in_kelvin):
    old, new = (kelvin(field), field) if fitted_in_kelvin else (field, kelvin(field))
    layout, matrix, _ = Layout.fit(prepare(old).sel(lat=slice(-10, 10), lon=slice(120, 270)))
    np.testing.assert_allclose(layout.to_matrix(as_downloaded(prepare(new)))[0], matrix, atol=1e-4)


def test_pressure_is_converted_or_refused(field):
    hectopascals = anomalies((field + 985).assign_attrs(units="millibars"))
    layout, matrix, _ = Layout.fit(hectopascals)
    pascals = 100 * hectopascals.drop_attrs()
    np.testing.assert_allclose(
        layout.to_matrix(pascals.assign_attrs(units="Pa"))[0], matrix, 0, 1e-5
    )
    for unclear in (pascals, pascals.assign_attrs(units="hPa")):
        with pytest.raises(InputError, match="units"):
            layout.to_matrix(unclear)


def test_named_features_are_matched_by_name(field):
    table = field.isel(lat=1, drop=True).rename(lon="station")
    layout, matrix, _ = Layout.fit(table)
    np.testing.assert_array_equal(layout.to_matrix(table[:, ::-1].T)[0], matrix)
    np.testing.assert_array_equal(layout.to_matrix(table.values)[0], matrix)


def test_stacked_cells_are_matched_by_place(field):
    layout, matrix, _ = Layout.fit(field.stack(cell=["lat", "lon"]))
    np.testing.assert_array_equal(layout.to_matrix(field.stack(cell=["lon", "lat"]))[0], matrix)


def test_given_cell_areas_are_the_weights():
    areas = np.linspace(1, 4, 80).reshape(8, 10)
    layout = Layout.fit(make_curvilinear().assign_coords(cell_area=(("j", "i"), areas)))[0]
    np.testing.assert_allclose(layout.weights**2, np.delete(areas / 4, 1))


ATTRS = {
    "kept": lambda values, source: values.assign_attrs(source.attrs),
    "dropped": lambda values, source: values.drop_attrs(deep=False),
}


@pytest.mark.parametrize("fitted_attrs", ATTRS)
@pytest.mark.parametrize("new_attrs", ATTRS)
@pytest.mark.parametrize("times", [slice(None), [7], 7], ids=["all", "one", "scalar"])
def test_raw_values_and_anomalies_are_told_apart(field, fitted_attrs, new_attrs, times):
    anom, old, new = anomalies(field), ATTRS[fitted_attrs], ATTRS[new_attrs]
    on_anomalies, on_raw = Layout.fit(old(anom, anom))[0], Layout.fit(old(field, field))[0]
    for source in (field, anom):  # arithmetic may leave either's attributes on either
        with pytest.raises(InputError, match="fitted on anomalies"):
            on_anomalies.to_matrix(new(field.drop_attrs(), source)[times])
        with pytest.raises(InputError, match="fitted on raw"):
            on_raw.to_matrix(new(anom.drop_attrs(), source)[times])
    strong = new(2 * anom.drop_attrs() + 4, anom)[times]
    assert on_anomalies.to_matrix(strong)[0].mean() > 3
    assert on_anomalies.to_matrix(field[times], check_range=False)[0].mean() > 25


def test_raw_winds_are_refused_though_their_mean_is_small(field):
    wind = (field - 24).assign_attrs(units="m/s")
    with pytest.raises(InputError, match="fitted on anomalies"):
        Layout.fit(anomalies(wind))[0].to_matrix(wind)
    with pytest.raises(InputError, match="fitted on raw"):
        Layout.fit(wind)[0].to_matrix(anomalies(wind))


@pytest.mark.parametrize("box", [((-19, 19), (125, -69)), ((-5, 5), (-150, -90))])
def test_no_observed_month_is_refused_by_a_short_quiet_fit(pacific_file, box):
    sst = open_field(pacific_file, lat=box[0], lon=box[1])
    quiet = sst.sel(time=slice("1959", "1962"))
    layout = Layout.fit(anomalies(quiet))[0]
    anom = anomalies(sst, climatology=climatology(quiet))
    for month in ("1997-12", "2015-11", "1988-11"):
        for new in (anom.sel(time=month), anom.sel(time=month).drop_attrs()):
            largest = abs(layout.to_matrix(new)[0] / layout.weights).max()
            assert largest == pytest.approx(abs(new).max().item(), abs=1e-4)
        with pytest.raises(InputError, match="fitted on anomalies"):
            layout.to_matrix(sst.sel(time=month))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: f[:2], "Too few samples"),
        (lambda f: f[:0], "empty"),
        (lambda f: f * 0 + f[0].drop_vars("time"), "constant"),
        (lambda f: f * np.nan, "no values"),
        (lambda f: f.where(f.time != f.time[3], -np.inf), "infinite"),
        (lambda f: f[[0, 1, 1, 2]], "more than once"),
        (lambda f: f.drop_vars("time").rename(time="run"), "dim="),
        (lambda f: f.expand_dims(lead=2), "one lead"),
        (lambda f: f.to_dataset(), "Pick a variable"),
        (lambda f: f.values[:, 0, 0], r"\(sample, feature\)"),
        (lambda f: "sst.nc", "open_field"),
    ],
)
def test_data_that_cannot_be_fitted(field, change, cause):
    with pytest.raises(InputError, match=cause):
        Layout.fit(change(field))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: f[:, 1:], "another grid"),
        (lambda f: make_field(lon=range(0, 300, 15)), "does not reach"),
        (lambda f: f.isel(lat=0), "another grid"),
        (lambda f: make_curvilinear(), "another grid"),
        (lambda f: f.values, "bare array"),
        (lambda f: f.where(f.lon == 0), "land mask"),
        (lambda f: f.where(f.time != f.time[3], np.inf), "infinite"),
        (lambda f: f.assign_attrs(units="m/s"), "cannot be converted"),
        (lambda f: f + 273.15, "units"),
    ],
)
def test_new_data_that_cannot_be_projected(field, change, cause):
    with pytest.raises(InputError, match=cause):
        Layout.fit(field)[0].to_matrix(change(field))


def test_a_much_warmer_climate_is_not_mistaken_for_other_units():
    annual = make_field(120).groupby("time.year").mean()
    layout = Layout.fit(annual, area_weights=False)[0]
    assert layout.to_matrix(annual + 5)[0].mean() == pytest.approx(5)


@pytest.mark.parametrize("dims", [("step", "x"), ("run", "number"), ("time", "l")])
def test_a_table_may_use_any_names(dims):
    table = xr.DataArray(np.random.default_rng(0).random((9, 4)), dims=dims)
    np.testing.assert_allclose(Layout.fit(table.T, dim=dims[0])[1], table - table.mean(dims[0]))


def test_bare_values_and_their_labelled_array_give_the_same_rows(field):
    labelled = westward(field).isel(lat=slice(None, None, -1))
    layout, matrix, _ = Layout.fit(labelled.values)
    rows, samples = layout.to_matrix(labelled)
    np.testing.assert_array_equal(rows, matrix)
    np.testing.assert_array_equal(samples.frame.time, field.time)
    with pytest.raises(InputError, match="last axes"):
        layout.to_matrix(labelled.transpose("time", "lon", "lat"))


def test_years_are_matched_by_label():
    annual = make_field(120).groupby("time.year").mean()
    _, matrix, samples = Layout.fit(annual[::-1])
    np.testing.assert_array_equal(matrix, Layout.fit(annual)[1])
    np.testing.assert_array_equal(samples.unlabel(annual.year[::-1]), range(1990, 2000))


def test_a_future_with_little_ice_is_valid():
    field = make_field(120, lat=range(60, 90, 5))
    ice = (
        (0.1 * (field - 27) + (field.lat - 55) / 30).clip(0, 1).drop_attrs().assign_attrs(units="1")
    )
    future = (ice - 0.85).clip(0).assign_attrs(units="1")
    layout = Layout.fit(ice, area_weights=False)[0]
    for new in (future, future[-1:], 0 * future):
        shift = (new.mean() - ice.mean()).item()
        assert layout.to_matrix(new)[0].mean() == pytest.approx(shift, abs=1e-5)


def test_anomalies_are_refused_by_a_fit_to_a_raw_field_with_strong_contrasts(field):
    globe = (field - 1.4 * abs(field.lat)).assign_attrs(field.attrs)
    for times in (slice(None), 7):
        with pytest.raises(InputError, match="fitted on raw"):
            Layout.fit(globe)[0].to_matrix(anomalies(globe)[times])


@pytest.mark.parametrize("check_range", [True, False])
def test_an_offset_goes_by_what_the_data_declares(field, check_range):
    anom = anomalies(field).drop_attrs()
    layout, matrix, _ = Layout.fit(anom.assign_attrs(units="degC"))
    with pytest.raises(InputError, match="units_metadata"):
        layout.to_matrix(anom.assign_attrs(units="K"), check_range=check_range)
    for declared in (
        {"units_metadata": "temperature: difference"},
        {"standard_name": "surface_temperature_anomaly"},
    ):
        new = (1.8 * anom).assign_attrs(declared, units="degF")
        np.testing.assert_allclose(
            layout.to_matrix(new, check_range=check_range)[0], matrix, 0, 1e-5
        )


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_pickle_fills_gaps_but_holds_no_fitted_rows(on_disk, monkeypatch):
    field = make_field(2400)
    gappy = field[:5].where(field.lon != 90)
    expected = Layout.fit(field)[0].to_matrix(gappy)[0]
    if on_disk:
        monkeypatch.setattr(chunks, "LOAD_BELOW", 0)
        field = field.chunk(time=600)
    pickled = pickle.dumps(Layout.fit(field)[0])
    assert len(pickled) < field.nbytes / 20
    np.testing.assert_allclose(pickle.loads(pickled).to_matrix(gappy)[0], expected, atol=1e-5)


def test_no_coordinate_is_shared_with_the_data_or_the_results():
    ocean = make_curvilinear().assign_coords(run=("time", np.arange(36.0)))
    layout, matrix, samples = Layout.fit(ocean)
    before = layout.mask.copy(), samples.frame.copy()
    rows = samples.label(matrix, feature=range(matrix.shape[1]))
    for values in (ocean.nav_lat, ocean.run, rows.run, layout.to_field(rows).lat):
        values.values[:] = 0
    xr.testing.assert_identical(layout.mask, before[0])
    xr.testing.assert_identical(samples.frame, before[1])


@pytest.mark.parametrize("option", ["area_weights", "min_coverage"])
def test_text_is_no_value_for_an_option(field, option):
    with pytest.raises(InputError, match=option):
        Layout.fit(field, **{option: "false"})


@pytest.mark.parametrize("box", [((-19, 19), (125, -69)), ((-5, 5), (-150, -90))])
def test_an_el_nino_year_passes_whoever_made_its_anomalies(pacific_file, box):
    sst = open_field(pacific_file, lat=box[0], lon=box[1])
    ours = anomalies(sst)
    theirs = ours.drop_attrs(deep=False).assign_attrs(sst.attrs)  # as xarray's arithmetic leaves it
    for fitted, new in ((ours, theirs), (theirs, ours)):
        layout, matrix, _ = Layout.fit(fitted)
        year = (
            (sst.time >= np.datetime64("1997-05")) & (sst.time < np.datetime64("1998-05"))
        ).values
        np.testing.assert_allclose(layout.to_matrix(new[year])[0], matrix[year], atol=1e-5)
    for fitted, new in ((sst, ours), (sst, theirs), (ours, sst), (theirs, sst)):
        with pytest.raises(InputError, match="far from the fitted"):
            Layout.fit(fitted)[0].to_matrix(new)
