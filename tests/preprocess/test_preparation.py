import logging
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from nlpca import InputError, Preparation, anomalies, climatology, running_mean, smooth_121
from nlpca.notices import gaps_unreported
from nlpca.tiles import chunks
from tests.made import as_downloaded, assert_same, kelvin, make_curvilinear, make_field

OPTIONS = [
    {},
    {"base": (1991, 1995), "detrend": 3},
    {"detrend": "global_mean", "smooth_121": True},
    {"detrend": 2, "season": "NDJFM", "standardize": True},
    {"detrend": True, "running_mean": 5, "smooth_121": True, "standardize": True},
    {"anomalies": False},
    {"anomalies": False, "season": (6, 7), "running_mean": 3, "detrend": 1},
]


@pytest.fixture
def raw():
    field = make_field(120)
    return field.copy(data=field.values + (np.arange(120, dtype="f4")[:, None, None] / 80) ** 2)


def without_years(field, first, last):
    return field.isel(time=(field.time.dt.year < first) | (field.time.dt.year > last))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_way_to_prepare_the_same_data_agrees(raw, options, tmp_path):
    pacific, before = raw.sel(lat=slice(-10, 20), lon=slice(120, 270)), raw.copy()
    prepare = Preparation(**options)
    expected = prepare.fit_transform(pacific)
    xr.DataTree.from_dict(prepare.to_groups()).to_netcdf(tmp_path / "saved.nc")
    groups = {name: node.dataset for name, node in xr.load_datatree(tmp_path / "saved.nc").items()}
    for twin in (
        clone(prepare).fit(pacific),
        pickle.loads(pickle.dumps(prepare)),
        Preparation(**options).restore(groups),
    ):
        xr.testing.assert_identical(twin.transform(pacific), expected)
        assert_same(twin.transform(as_downloaded(kelvin(raw))), expected)
    assert expected.dtype == np.float32
    xr.testing.assert_identical(raw, before)


@pytest.mark.parametrize("sizes", [{"time": 17}, {"lat": 2, "lon": 6}])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_large_field_stays_lazy(raw, options, sizes, monkeypatch):
    raw[40:43, 2, 2] = np.nan
    expected = Preparation(**options).fit_transform(raw)
    monkeypatch.setattr(chunks, "LOAD_BELOW", 0)
    monkeypatch.setattr(chunks, "TILE_BYTES", 6000)
    result = Preparation(**options).fit(raw.chunk(sizes)).transform(raw.chunk(sizes))
    assert result.chunks is not None
    assert_same(result.compute(), expected)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_a_trend_is_fitted_across_holes_and_carried_on(raw, degree):
    raw = raw.astype(float)
    raw[5:30, 1, 1] = np.nan
    old = without_years(raw[:96], 1993, 1994)
    prepare = Preparation(detrend=degree).fit(old)
    design = np.c_[np.eye(12)[np.arange(120) % 12], np.vander(np.linspace(-1, 1, 120), degree + 1)]
    expected = raw.copy()
    for cell in expected.values.reshape(120, -1).T:
        if (used := raw.time.isin(old.time).values & np.isfinite(cell)).any():
            cell -= design @ np.linalg.lstsq(design[used], cell[used])[0]
    anom = (raw.groupby("time.month") - prepare.climatology_).drop_vars("month")
    assert_same(prepare.climatology_[:, 2:], old.groupby("time.month").mean()[:, 2:], atol=1e-9)
    assert_same(prepare.trend(raw.time) + 0 * raw, trend := anom - expected, atol=1e-9)
    assert_same(prepare.transform(raw), anom - trend, atol=1e-9)
    assert_same(prepare.transform(raw[-1]), (anom - trend)[-1], atol=1e-9)
    assert_same(
        prepare.transform(raw[-9:].convert_calendar("noleap")).drop_vars("time"),
        (anom - trend)[-9:].drop_vars("time"),
    )


def test_the_trend_comes_at_dates_of_any_shape(raw):
    dates = xr.DataArray(raw.time.values.reshape(60, 2), dims=("start", "lead"))
    prepare = Preparation(detrend=2).fit(raw)
    np.testing.assert_allclose(prepare.trend(dates)[:, 1], prepare.trend(raw.time)[1::2])
    assert abs(Preparation().fit(raw).trend(dates)).max() == 0
    with pytest.raises(InputError, match="global_mean"):
        Preparation(detrend="global_mean").fit(raw).trend(dates)


def test_a_daily_trend_runs_within_the_month():
    field = make_field(1095, freq="D", start="1993")
    line = 0 * field + 27 + np.arange(1095)[:, None, None] / 100
    prepare = Preparation(anomalies=False, detrend=1).fit(line[:800])
    assert abs(prepare.transform(line)).max() < 1e-9


def test_the_global_mean_is_each_map_s_weighted_mean(raw):
    anom = anomalies(raw)
    expected = anom - anom.weighted(np.cos(np.deg2rad(raw.lat))).mean(["lat", "lon"])
    assert_same(anomalies(raw, detrend="global_mean"), expected)


@given(first=st.integers(1, 12), length=st.integers(1, 12), start=st.integers(1, 12))
def test_seasons_are_whole_and_never_bridge_a_hole(first, length, start):
    field = make_field(72, start=f"1990-{start}", lon=[0, 30])
    holed = field.drop_isel(time=range(30, 42))
    months = [(first + n - 1) % 12 + 1 for n in range(length)]
    rolled = holed.reindex(time=field.time).rolling(time=length, center=True).mean()
    expected = rolled[rolled.time.dt.month == months[length // 2]].dropna("time", how="all")
    assert_same(Preparation(anomalies=False, season=months).fit_transform(holed), expected)


@pytest.mark.parametrize(
    ("letters", "numbers"),
    [("DJF", (12, 1, 2)), ("jjas", range(6, 10)), ("JA", [7, 8]), ("D", 12), ("F", np.array([2]))],
)
def test_seasons_by_initials_or_numbers(raw, letters, numbers):
    by_letters, by_numbers = (Preparation(season=s).fit_transform(raw) for s in (letters, numbers))
    xr.testing.assert_identical(by_letters, by_numbers)


def test_a_season_s_own_trend_is_removed(raw):
    winter_warming = raw.time.dt.month.isin([12, 1, 2]) * (raw.time.dt.year - 1990)
    winters = Preparation(season="DJF", detrend=1).fit_transform(raw + winter_warming)
    np.testing.assert_allclose(np.polyfit(range(9), winters[:, 2], 1), 0, atol=1e-9)


@pytest.mark.parametrize(("freq", "n_times"), [("D", 1500), ("12h", 3000), ("7D", 215)])
def test_seasons_of_finer_data_need_every_step(freq, n_times):
    field = make_field(n_times, freq=freq, start="1989-12-20", lon=[0, 30])
    holed = field.drop_sel(time=field.time.sel(time=slice("1992-01-05", "1992-01-19")))
    result = Preparation(anomalies=False, season="DJF").fit_transform(holed)
    assert result.time.dt.year.values.tolist() == [1991, 1993]
    assert_same(result[1], field.sel(time=slice("1992-12", "1993-02")).mean("time", skipna=False))


def test_a_running_mean_stops_at_holes_and_tells_its_look_ahead(raw):
    holed = without_years(raw, 1993, 1994)
    prepare = Preparation(running_mean=5)
    result = prepare.fit_transform(holed)
    rolled = anomalies(holed).reindex(time=raw.time).rolling(time=5, center=True).mean()
    assert_same(result, rolled.dropna("time", how="all"))
    assert result.look_ahead == prepare.look_ahead == 2
    assert prepare.transform(running_mean(raw, 3)).look_ahead == 3
    assert smooth_121(anomalies(running_mean(running_mean(raw, 7), 3), detrend=1)).look_ahead == 4
    assert Preparation(season="DJF").fit_transform(running_mean(raw, 3)).look_ahead == 1


def test_a_fold_uses_what_is_left_of_the_base(raw, caplog):
    fold = without_years(raw, 1991, 1993)
    with gaps_unreported(), caplog.at_level(logging.WARNING):
        normals = Preparation(base=(1992, 1996)).fit(fold).climatology_
    assert not caplog.records
    assert_same(normals, raw.sel(time=slice("1994", "1996")).groupby("time.month").mean())
    for base in [(1991, 1993), (1992, 1994)]:
        with pytest.raises(InputError, match="base"):
            Preparation(base=base).fit(fold)


def test_standardizing_leaves_constant_cells_at_zero(raw):
    raw[:, 1, 0] = -1.8
    raw[:, 1, 1] = 300 + np.arange(120) / 7  # all trend, and rounding
    raw[:, 1, 2] = 1e-9 * raw[:, 2, 2]  # small, but it varies
    prepare = Preparation(anomalies=False, detrend=1, standardize=True)
    result = prepare.fit_transform(raw)
    np.testing.assert_allclose(result[:, 1].std("time"), [0, 0] + [1] * 10, atol=1e-5)
    assert result.units == "1"
    assert result[:, 0, 1].isnull().all()
    assert (prepare.transform(raw + 0.5)[:, 1, :2] == 0).all()


@pytest.mark.parametrize("window", [3, 7, 9, 91, 731])
def test_a_running_mean_keeps_float32_cells_constant(window):
    rng = np.random.default_rng(0)
    values = np.tile(10 ** rng.uniform(-3, 5, (2, 100)), (1000, 1, 1)).astype(np.float32)
    values[:, 1][rng.random((1000, 100)) < 0.1] = np.nan
    coords = {"time": pd.date_range("2000", periods=1000), "lat": [0, 1], "lon": range(100)}
    prepare = Preparation(anomalies=False, running_mean=window, standardize=True)
    assert abs(prepare.fit_transform(xr.DataArray(values, coords))).max() == 0


def forecast_of(raw, start):
    leads = {"lead": ("lead", range(7), {"units": "months"}), "time": pd.Timestamp(start)}
    truth = raw.sel(time=slice(start, None))[:7].drop_vars("time").rename(time="lead")
    return xr.concat([truth, truth], "member").assign_coords(leads)


@pytest.mark.parametrize("options", OPTIONS[:-1], ids=str)
def test_a_perfect_forecast_is_prepared_as_the_observations_are(raw, options):
    prepare = Preparation(**options).fit(raw[:84])
    result = prepare.transform(forecast_of(raw, "1998-10")).isel(member=1)
    january = result.sel(time="1999-01-01") if "season" in options else result.sel(lead=3)
    assert_same(january, prepare.transform(raw).sel(time="1999-01-01"))


def test_members_share_one_trend_and_scale(raw):
    ensemble = xr.concat([raw + 1, raw - 1], "member")
    result = Preparation(detrend=2, season="JJA").fit_transform(ensemble)
    assert_same(result[:, 0], Preparation(detrend=2, season="JJA").fit_transform(raw) + 1)
    pooled = Preparation(standardize=True).fit_transform(ensemble).std(["time", "member"])
    np.testing.assert_allclose(pooled[1:], 1, rtol=1e-5)


def test_annual_data_by_dates_or_by_year(raw):
    dated, by_year = raw.resample(time="YS").mean(), raw.groupby("time.year").mean()
    prepare = Preparation(base=(1990, 1994), detrend=1, running_mean=3)
    expected = prepare.fit(dated[:8]).transform(dated)
    result = prepare.fit(by_year[:8]).transform(by_year.transpose(..., "year"))
    assert result.year.values.tolist() == list(range(1991, 1999))
    np.testing.assert_allclose(result, expected, atol=1e-6)


def test_undated_tables_can_be_standardized():
    table = xr.DataArray(np.random.default_rng(0).random((3, 20)), dims=("probe", "run"))
    prepare = Preparation(anomalies=False, standardize=True).fit(table, dim="run")
    assert_same(prepare.transform(table), (table / table.std("run")).T)


def test_a_curvilinear_grid_and_a_single_series(raw):
    for data in (make_curvilinear(), raw[:, 2, 2].reset_coords(drop=True)):
        prepare = Preparation(detrend=1, standardize=True).fit(data)
        expected = anomalies(data, detrend=1)
        assert_same(prepare.transform(data), expected / expected.std("time"))


def test_a_stored_climatology_gives_a_fitted_preparation(raw):
    options = {"base": (1990, 1995), "running_mean": 3, "smooth_121": True}
    normals = climatology(raw, base=options["base"])
    expected = Preparation(**options).fit_transform(raw)
    assert_same(Preparation.from_climatology(normals, **options).transform(raw), expected)
    plain = Preparation.from_climatology(None, **options)
    assert_same(plain.transform(raw), smooth_121(running_mean(raw))[1:-1])
    with pytest.raises(InputError, match="trend was not stored"):
        Preparation.from_climatology(normals, detrend=True).transform(raw)


def test_nothing_handed_out_is_the_fitted_state(raw):
    prepare = Preparation(detrend=1, standardize=True)
    expected = prepare.fit_transform(raw).copy()
    groups = [group["values"] for group in prepare.to_groups().values() if group]
    for array in (prepare.climatology_, prepare.scale_, prepare.trend(raw.time), *groups):
        array.values[:] = 7
    xr.testing.assert_identical(prepare.transform(raw), expected)


def test_changed_options_need_a_new_fit(raw):
    prepare = Preparation().fit(raw)
    with pytest.raises(InputError, match="not fitted"):
        prepare.set_params(detrend=2).transform(raw)
    prepare.fit(raw).standardize = True
    with pytest.raises(InputError, match="not fitted"):
        prepare.transform(raw)
    with pytest.raises(InputError, match="no option"):
        prepare.set_params(trend=2)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("detrend", v) for v in ("none", "quadratic", "1", 4, -1, 1.5, None, [1])),
        *(("season", v) for v in ("", "J", "DFJ", "winter", (1, 3), (0, 1), 13, True, [], 1.0)),
        ("season", "JFMAMJJASONDJ"),
        *(("running_mean", v) for v in (0, 2, -1, True, 3.0, "3")),
        *((name, "false") for name in ("anomalies", "smooth_121", "standardize")),
        ("base", 1990),
    ],
)
def test_a_bad_option_is_named(raw, option, value):
    with pytest.raises(InputError, match=option):
        Preparation(**{option: value}).fit(raw)


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({}, lambda f: f.assign_coords(time=np.arange(120.0)), "no dates.*anomalies=False"),
        ({}, lambda f: f.values, "DataArray"),
        ({}, lambda f: f * np.nan, "no values"),
        ({"anomalies": False, "detrend": 1}, lambda f: f.drop_vars("time"), "no dates"),
        ({"anomalies": False, "detrend": 3}, lambda f: f[:4], "at least 5 times"),
        ({"anomalies": False, "base": (1990, 1995)}, lambda f: f, "anomalies=True"),
        ({"season": "DJF"}, lambda f: f[::12], "undeclared period.*period="),
        ({"season": "DJF"}, lambda f: f[f.time.dt.month != 1], "no complete DJF"),
        ({"running_mean": 5}, lambda f: f[f.time.dt.month < 4], "in a row"),
    ],
)
def test_data_that_cannot_be_prepared(raw, options, change, cause):
    with pytest.raises(InputError, match=cause):
        Preparation(**options).fit(change(raw))


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({}, anomalies, "raw values"),
        ({"anomalies": False, "detrend": 1}, anomalies, "raw values"),
        ({}, lambda f: f[:, 1:], "another grid"),
        ({"running_mean": 3}, lambda f: f[5], "needs that many"),
        ({"season": "DJF"}, lambda f: f[12], "no complete DJF"),
        ({"running_mean": 3}, lambda f: make_field(90, freq="D"), "resample"),
        ({}, lambda f: f.groupby("time.year").mean(), "is for monthly data"),
        (
            {"season": "DJF"},
            lambda f: xr.concat([forecast_of(f, s) for s in ("1998-10", "1998-11")], "time"),
            "one start",
        ),
    ],
)
def test_new_data_that_cannot_be_prepared(raw, options, change, cause):
    prepare = Preparation(**options).fit(raw)
    with pytest.raises(InputError, match=cause):
        prepare.transform(change(raw))


def test_attributes_that_netcdf_cannot_hold_are_not_stored(raw, tmp_path):
    prepare = Preparation().fit(raw.assign_attrs(checked=True, origin={"run": None}))
    xr.DataTree.from_dict(prepare.to_groups()).to_netcdf(tmp_path / "saved.nc")
    assert set(prepare.climatology_.attrs) == {"units", "base", "standard_deviation"}


def test_a_much_warmer_future_is_valid_raw_data(raw):
    prepare = Preparation().fit(raw)
    assert_same(prepare.transform(raw + 8), prepare.transform(raw) + 8)
    assert prepare.transform(raw + 100, check_range=False).mean() == pytest.approx(100)


@pytest.mark.parametrize("hidden", [0, 0.2])
def test_a_large_mean_does_not_disturb_a_daily_winter_climatology(hidden):
    field = make_field(1500, freq="D").astype(float).assign_attrs(units="Pa")
    field = field.where(np.random.default_rng(0).random(field.shape) >= hidden)
    winters = field[field.time.dt.month.isin([12, 1, 2])]
    winters[:, 1, 0] = 0.1
    prepare = Preparation(detrend=2, standardize=True)
    assert_same(prepare.fit_transform(winters + 101300), prepare.fit_transform(winters))
    assert prepare.fit(winters + 101300).scale_[1, 0] == 0
