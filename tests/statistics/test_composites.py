import numpy as np
import pytest
import xarray as xr

from nlpca.enso.indices import nino_index
from nlpca.errors import InputError
from nlpca.preprocess.anomalies import anomalies
from nlpca.preprocess.preparation import Preparation
from nlpca.reading.field_files import open_field
from nlpca.statistics.composites import composites
from nlpca.statistics.similarity import pattern_correlation
from tests.made import make_field


@pytest.fixture(scope="module")
def anom(sst):
    return anomalies(sst.sel(lat=slice(-6, 6)))


def test_composites_agree_with_resampling(anom):
    index = nino_index(anom)

    def ndj(data):
        means = data.resample(time="QS-NOV").mean()
        return means.sel(time=means.time.dt.month == 11).isel(time=slice(1, -1))

    x, maps = ndj(index), ndj(anom)
    warm, cold = x > x.mean() + x.std(), x < x.mean() - x.std()
    result = composites(anom, index)
    assert (result.n_warm, result.n_cold) == (warm.sum(), cold.sum())
    np.testing.assert_allclose(result.warm, maps[warm].mean("time"), atol=1e-5)
    np.testing.assert_allclose(result.cold, maps[cold].mean("time"), atol=1e-5)
    assert result.attrs["source"] == result.warm.attrs["source"] == "simulated"


def test_the_parts_of_a_quadratic_response_are_recovered(monthly):
    x = np.random.default_rng(0).gamma(8, size=40)
    x = monthly(np.repeat((x - x.mean()) / x.std(), 12), "1959-07-01")
    linear, square = xr.DataArray([[1.0, -2, 0], [0.5, 0, 3]], dims=("part", "feature"))
    result = composites(x * linear + (x**2 - 1) * square, 5 * x + 3, season="DJF")
    np.testing.assert_allclose(result.antisymmetric, linear, atol=1e-12)
    np.testing.assert_allclose(result.symmetric, square, atol=1e-12)


def test_a_season_with_an_absent_month_is_left_out(monthly):
    index = monthly(np.repeat([0.0, 3, 0, -3, 0, 4, 0], 12), "2000-07-01")
    assert composites(index, index, threshold=0.9).n_warm == 2
    assert composites(index.drop_sel(time="2005-12-01"), index).warm == 3


def test_bad_seasons_and_short_records_are_refused(monthly):
    index = monthly(np.arange(15.0))
    with pytest.raises(InputError, match="initials"):
        composites(index, index, season="winter")
    with pytest.raises(InputError, match="Of 1 complete NDJ"):
        composites(index, index)


def test_observed_parts_resemble_the_first_two_eofs(pacific_file):
    field = open_field(pacific_file, lat=(-19, 19), lon=(125, -69), time=("1950", "1998"))
    anom = anomalies(field)
    result = composites(anom, nino_index(anom, "monahan"))
    rows = anom.fillna(0).values.reshape(anom.sizes["time"], -1)
    eofs = np.linalg.svd(rows, full_matrices=False).Vh[:2]
    for part, eof, expected in zip(
        ("antisymmetric", "symmetric"), eofs, (0.969, 0.867), strict=True
    ):
        pattern = result[part].copy(data=eof.reshape(anom.shape[1:]))
        correlation = pattern_correlation(result[part], pattern, area_weights=False)
        # One winter lies at the threshold, and moves the second figure from 0.85 to 0.88.
        assert abs(float(correlation)) == pytest.approx(expected, abs=0.025)


def test_seasonal_means_give_the_composites_of_their_months(anom):
    index = nino_index(anom)
    winters = [data.rolling(time=3, center=True).mean()[12::12] for data in (anom, index)]
    expected = composites(anom, index, season=(12, 1, 2))
    result, names = composites(*winters, season=None), ["warm_season", "cold_season"]
    xr.testing.assert_allclose(result.drop_vars(names), expected.drop_vars(names), atol=1e-4)
    assert [int(name[:4]) + 1 for name in expected.warm_season.values] == list(
        map(int, result.warm_season.values)
    )


@pytest.mark.parametrize("season", ["NDJ", "DJF", "JJA"])
def test_the_years_select_the_seasons_of_the_composite(anom, season):
    result = composites(anom, nino_index(anom), season=season)
    means = Preparation(anomalies=False, season=season).fit_transform(anom)
    for name in ("warm", "cold"):
        chosen = means[means.time.dt.year.isin(result[f"{name}_years"])]
        np.testing.assert_allclose(chosen.mean("time"), result[name], atol=1e-5)


def test_the_parts_do_not_depend_on_the_base_period(anom):
    index = nino_index(anom)[30:]
    expected, offset = composites(anom, index), composites(anom + 0.1 * anom.lon, index + 2)
    for part in ("antisymmetric", "symmetric"):
        np.testing.assert_allclose(offset[part], expected[part], atol=1e-4)


def test_composites_that_hold_every_season_give_no_parts(anom):
    result = composites(anom, nino_index(anom), threshold=0)
    assert result.n_warm + result.n_cold == anom.sizes["time"] // 12 - 1
    assert result.warm.notnull().any()
    assert result.symmetric.isnull().all() and result.antisymmetric.isnull().all()


def test_changing_a_result_leaves_the_input_alone(anom):
    index = nino_index(anom)
    before = anom.copy(deep=True), index.copy(deep=True)
    for variable in composites(anom, index).data_vars.values():
        variable.values[...] = 0
        variable.attrs["units"] = "changed"
    xr.testing.assert_identical(anom, before[0])
    xr.testing.assert_identical(index, before[1])


def test_composites_of_another_index_are_not_called_warm_and_cold():
    field = make_field(240)
    found = composites(field, field[:, 2, 2].assign_attrs(phases="positive and negative"))
    assert found["warm"].long_name == "positive NDJ composite"
    assert found["cold"].long_name == "negative NDJ composite"
