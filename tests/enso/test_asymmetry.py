import numpy as np
import pytest
import xarray as xr
from eofs.standard import Eof

import nlpca
from nlpca import InputError, asymmetry
from tests.bends import bend_by_polyfit, red_series
from tests.made import as_downloaded, kelvin


def coarse(**options):
    return nlpca.simulated_pacific(**options)[:, 6:-5:3, 10:-10:3]


@pytest.fixture(scope="module")
def record():
    return coarse(years=(1951, 1990))


def by_the_recipe(anom):
    solver = Eof(anom.values, weights=np.sqrt(np.cos(np.deg2rad(anom.lat.values)))[:, None])
    box = ((abs(anom.lat) <= 5) & (anom.lon >= 160) & (anom.lon <= 210)).values
    first, second = (solver.pcs(1, 2) * np.sign(solver.eofs(neofs=2)[:, box].mean(1))).T
    return np.polyfit(first, second, 2)[0], (first - second) / 2**0.5, (first + second) / 2**0.5


def test_alpha_and_the_indices_follow_the_recipe(record):
    anom = nlpca.anomalies(record, detrend=2)
    found, (alpha, east, central) = asymmetry(anom), by_the_recipe(anom)
    assert found.alpha == pytest.approx(alpha, abs=2e-3)
    np.testing.assert_allclose([found.e_index, found.c_index], [east, central], atol=0.01)
    assert found.p_value < 0.001 and found.source == "simulated"


def test_the_error_is_a_jackknife_that_refits_the_eofs():
    anom = nlpca.anomalies(coarse(years=25).sel(time=slice("1950-06", "1974-05")))
    refits = [by_the_recipe(anom.drop_isel(time=range(n, n + 36)))[0] for n in range(0, 288, 36)]
    found = asymmetry(anom, detrend=False)
    assert found.alpha_error == pytest.approx(np.std(refits) * 7**0.5, rel=0.02)
    edge = asymmetry(anom, detrend=False, level=1 - found.p_value.item())
    assert edge.alpha_high == pytest.approx(0, abs=1e-6)


def test_only_the_anomalies_matter_and_a_mirror_image_turns_the_sign(record):
    alpha = asymmetry(record).alpha.item()
    warming = record.copy(data=record + np.linspace(0, 1, 480)[:, None, None] ** 2)
    for same in (as_downloaded(kelvin(record)), warming, record.convert_calendar("noleap")):
        assert asymmetry(same).alpha == pytest.approx(alpha, abs=5e-3)
    assert asymmetry(-record).alpha == pytest.approx(-alpha, abs=1e-4)


def test_a_field_on_disk_is_averaged_to_two_degrees(monkeypatch):
    sst = nlpca.simulated_pacific(years=15)
    alpha = asymmetry(sst).alpha.item()
    monkeypatch.setattr("nlpca.tiles.chunks.LOAD_BELOW", 0)
    assert asymmetry(sst.chunk(time=60)).alpha == pytest.approx(alpha, abs=0.02)


def test_members_are_pooled_and_narrow_the_interval():
    members = xr.concat([coarse(seed=seed, years=20) for seed in range(6)], "member")
    pooled = asymmetry(members)
    assert pooled.e_index.dims == ("time", "member")
    assert pooled.alpha_error < 0.7 * np.mean([asymmetry(x).alpha_error for x in members])


def test_the_curves_ends_peak_where_the_true_ones_do(record):
    model = nlpca.NLPCA(hidden=3, n_members=10, n_surrogates=0, prepare=nlpca.Preparation())
    found = asymmetry(record, model=model.fit(record))
    cold, warm = nlpca.simulated_curve(np.array([-2.0, 2.8])).sel(lat=slice(-5, 5)).mean("lat")
    assert found.warm_peak_lon == pytest.approx(warm.idxmax().item(), abs=12)
    assert found.cold_peak_lon == pytest.approx(cold.idxmin().item(), abs=20)
    turned = asymmetry(record, model=model.align_signs(-model.scores()))
    assert turned.warm_peak_lon == found.warm_peak_lon > found.cold_peak_lon + 30


def test_observations_give_the_published_values(data_dir, pacific_file):
    found = asymmetry(nlpca.open_field(pacific_file, time=(1960, 2019)))
    assert found.alpha == pytest.approx(-0.326, abs=1e-3)
    published = xr.load_dataset(data_dir / "indices/e_and_c_indices_1960-2019.nc")
    for name in ("e_index", "c_index"):
        assert np.corrcoef(found[name], published[name])[0, 1] > 0.96


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda f: f.sel(lon=slice(220)), {}, "does not cover"),
        (lambda f: f, {"lon": (140, 200)}, "does not cover"),
        (lambda f: f.drop_attrs().rename("t"), {}, "temperature"),
        (lambda f: f.where(f.lon > 215), {}, "there is none"),
    ],
)
def test_what_has_no_alpha_has_a_bend(record, change, options, cause, caplog):
    found = asymmetry(change(record), **options)
    assert found.alpha.isnull() and "e_index" not in found and cause in caplog.text
    assert found.bend_size_low < found.bend_size < found.bend_size_high


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda f: f[:60], {}, "at least 10"),
        (lambda f: f, {"level": 90}, "between 0 and 1"),
        (lambda f: f, {"lat": "tropics"}, "lat must be"),
        (lambda f: f, {"model": nlpca.EOF()}, "must be an NLPCA"),
        (lambda f: f, {"window": 5}, "window must be"),
        (lambda f: f, {"window": 30}, "needs a record of 45"),
    ],
)
def test_bad_input(record, change, options, cause):
    with pytest.raises(InputError, match=cause):
        asymmetry(change(record), **options)


def test_the_bend_is_the_map_of_the_square_of_pc_1(record):
    anom = nlpca.anomalies(record, detrend=2).assign_attrs(units="hPa")
    found, expected = asymmetry(anom, detrend=False), bend_by_polyfit(anom)
    assert found.bend_size == pytest.approx(np.linalg.norm(expected), rel=1e-3)
    weights = np.cos(np.deg2rad(anom.lat)) * anom[0].notnull()
    weighted = (found.bend_map * np.sqrt(weights / weights.sum())).fillna(0)
    np.testing.assert_allclose(weighted.values.ravel(), expected, atol=1e-4)
    assert found.bend_p_value < 0.01
    # Neither the units nor the sign of the field change its size.
    assert asymmetry(-100 * anom, detrend=False).bend_size == pytest.approx(found.bend_size.item())


def test_a_field_that_is_plainly_not_ensos_hears_nothing_of_alpha(record, caplog):
    for field in (record.assign_attrs(units="hPa"), record.sel(lat=slice(8, None))):
        assert asymmetry(field[:144]).alpha.isnull()
    assert "alpha" not in caplog.text


def test_a_parabola_has_its_coefficient_whichever_eofs_hold_it():
    series = red_series(0, 6000)
    series.values[:, 1:3] += np.outer(series[:, 0] ** 2, [0.15, 0.2])
    found = asymmetry(series)
    assert found.bend_size_low < 0.25 < found.bend_size_high < found.bend_size_low + 0.1
    np.testing.assert_allclose(found.bend_map / 2, [0, 0.15, 0.2, 0], atol=0.04)


def test_alpha_is_doubted_where_eofs_2_and_3_are_alike(record, caplog):
    anom = nlpca.anomalies(record, detrend=2)
    eof = nlpca.EOF(n_modes=5).fit(anom)
    scores = eof.scores()
    assert not asymmetry(anom).eofs_mix and "not separated" not in caplog.text
    scores[:, 2] *= 0.97 * scores[:, 1].std() / scores[:, 2].std()
    assert asymmetry(eof.inverse_transform(scores)).eofs_mix and "not separated" in caplog.text


def test_each_window_is_measured_as_a_record_of_its_own(record):
    anom = nlpca.anomalies(record, detrend=2)
    found = asymmetry(anom, detrend=False, window=20)
    assert found.middle_year.values.tolist() == list(range(1961, 1982))
    years, window = anom.sel(time=slice("1956", "1975")), found.sel(middle_year=1966)
    own, whole = bend_by_polyfit(years), bend_by_polyfit(anom)
    assert window.window_bend == pytest.approx(own @ whole / (whole @ whole), abs=5e-3)
    assert window.window_bend_size == pytest.approx(np.linalg.norm(own), abs=1e-3)
    assert window.window_alpha == pytest.approx(by_the_recipe(years)[0], abs=5e-3)


def test_a_bend_that_turns_over_has_changed_and_a_steady_one_has_not():
    steady = nlpca.anomalies(coarse(years=80))
    turned = steady.where(steady.time.dt.year < 1990, -steady)
    names = ["change_p_value", "alpha_change_p_value"]
    assert asymmetry(steady, window=30)[names].to_dataarray().min() > 0.05
    assert asymmetry(turned, window=30)[names].to_dataarray().max() < 0.05


def test_windows_in_a_gap_are_left_out_and_counted(record, caplog):
    found = asymmetry(record.drop_isel(time=range(120, 240)), window=10)
    assert found.middle_year.values.tolist() == [1956, 1957, 1958, *range(1974, 1987)]
    assert "Left out 15 of 31 windows" in caplog.text
