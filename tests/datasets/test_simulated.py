import numpy as np
import pytest
import xarray as xr
from scipy.stats import skew

from nlpca.datasets.simulated import simulated_curve, simulated_index, simulated_pacific
from nlpca.errors import InputError
from nlpca.preprocess.anomalies import anomalies


def test_land_is_where_the_continents_are():
    sst = simulated_pacific(years=2)
    for lat, lon in [(-24, 134), (-6, 142), (24, 256), (-10, 290)]:
        assert sst.sel(lat=lat, lon=lon).isnull().all()
    assert sst.sel(lat=slice(-10, 10), lon=slice(160, 270)).notnull().all()
    assert 10 < sst.min() < sst.max() < 34
    assert sst.attrs["source"] == "simulated"


def test_a_seed_fixes_the_field():
    xr.testing.assert_identical(simulated_pacific(years=2), simulated_pacific(years=(1950, 1951)))
    assert not simulated_pacific(years=2).equals(simulated_pacific(years=2, seed=1))


@pytest.mark.parametrize("seed", range(3))
def test_the_true_curve_beats_the_first_eof(seed):
    def matrix(field):
        rows = field.sel(lat=slice(-19, 19)).values.reshape(field.sizes["time"], -1)
        rows = rows[:, np.isfinite(rows[0])].astype(float)
        return rows - rows.mean(axis=0)

    data = matrix(anomalies(simulated_pacific(seed=seed)))
    curve = matrix(simulated_curve(simulated_index(seed=seed)))
    variances = np.linalg.eigvalsh(data @ data.T)
    linear = variances[-1] / variances.sum()
    assert 0.52 < linear < 0.66
    assert 1 - ((data - curve) ** 2).sum() / (data**2).sum() > linear + 0.03


def test_the_index_is_a_skewed_oscillation_of_about_four_years():
    index = simulated_index(years=(1700, 2199)).values
    lagged = [np.corrcoef(index[:-lag], index[lag:])[0, 1] for lag in range(1, 40)]
    assert 18 <= np.argmin(lagged) + 1 <= 28
    assert skew(index) > 0.2


def test_warm_events_peak_east_of_cold_ones():
    warm, cold = simulated_curve(np.array([2.0, -2.0])).sel(lat=0)
    assert warm.idxmax("lon") > cold.idxmin("lon") + 20


def test_an_empty_period_is_refused():
    with pytest.raises(InputError, match="no year"):
        simulated_pacific(years=(2000, 1999))
