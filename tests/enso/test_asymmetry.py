import numpy as np
import pytest
import xarray as xr
from eofs.standard import Eof

import nlpca
from nlpca import IndexUnavailableError, InputError, asymmetry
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
    ("change", "options", "error", "cause"),
    [
        (lambda f: f.sel(lon=slice(220)), {}, IndexUnavailableError, "does not cover"),
        (lambda f: f, {"lon": (140, 200)}, IndexUnavailableError, "does not cover"),
        (lambda f: f.assign_attrs(units="hPa"), {}, IndexUnavailableError, "temperature"),
        (lambda f: f.where(f.lon > 215), {}, IndexUnavailableError, "there is none"),
        (lambda f: f[:60], {}, InputError, "at least 10"),
        (lambda f: f, {"level": 90}, InputError, "between 0 and 1"),
        (lambda f: f, {"model": nlpca.EOF()}, InputError, "must be an NLPCA"),
    ],
)
def test_what_has_no_alpha(record, change, options, error, cause):
    with pytest.raises(error, match=cause):
        asymmetry(change(record), **options)
