"""The records that verdicts are measured on are what they say."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from benchmarks import null_records as records

ALL = records.NULLS | records.CURVES | records.WAVES


def pooled(record, n_seeds=30):
    return np.concatenate([record(seed).values for seed in range(n_seeds)])


@pytest.mark.parametrize("name", ALL)
def test_a_record_is_dated_whole_and_fixed_by_its_seed(name):
    record = ALL[name](1)
    assert record.dims[-2:] == ("time", "series")
    assert record.time.dtype.kind == "M"
    assert np.isfinite(record).all()
    xr.testing.assert_identical(record, ALL[name](1))
    assert not record.equals(ALL[name](2))


def test_the_noises_have_the_tails_that_their_names_say():
    assert abs(stats.kurtosis(pooled(records.red)[:, 0])) < 0.3
    assert stats.kurtosis(pooled(records.heavy_tailed)[:, 0]) > 1
    assert stats.kurtosis(pooled(records.stormy)[:, 0]) > 1
    assert stats.skew(pooled(records.skewed)[:, 0]) > 1


def test_multiplicative_noise_changes_its_size_and_not_its_mean():
    first, second = pooled(records.multiplicative)[:, :2].T
    assert second[first > 0].std() > 1.8 * second[first < 0].std()
    assert abs(np.polyfit(first, second, 2)[0]) < 0.08


def test_a_wave_advances_by_its_period():
    wave = pooled(lambda seed: records.damped_wave(seed, noise=0))[:, :2] @ [1, 1j]
    advance = np.angle(np.vdot(wave[:-1], wave[1:]))
    assert 2 * np.pi / advance == pytest.approx(records.WAVE_PERIOD, rel=0.05)
