import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from nlpca.errors import InputError
from nlpca.preprocess.filters import running_mean
from nlpca.preprocess.smoothing import smooth_121
from tests.made import assert_same, make_field


@given(
    window=st.sampled_from([1, 3, 5, 11]),
    missing=st.sets(st.integers(1, 46), max_size=6),
    freq=st.sampled_from(["MS", "D", "YS"]),
)
def test_running_mean_equals_rolling_and_never_bridges(window, missing, freq):
    field = make_field(freq=freq)
    gappy = field.drop_isel(time=np.array(sorted(missing), int))
    expected = gappy.reindex(time=field.time).rolling(time=window, center=True).mean()
    assert_same(running_mean(gappy, window), expected.sel(time=gappy.time))


@pytest.mark.parametrize("window", [0, 2, 2.5, 49])
def test_bad_windows(field, window):
    with pytest.raises(InputError, match=str(window)):
        running_mean(field, window)


@pytest.mark.parametrize(("lon", "mode"), [(slice(None), "wrap"), (slice(6), "constant")])
def test_121_equals_convolution(field, lon, mode):
    field = field[:, 1:, lon]

    def convolved(values):
        values = ndimage.convolve1d(values, [1, 2, 1], axis=1, mode="constant")
        return ndimage.convolve1d(values, [1, 2, 1], axis=2, mode=mode)

    expected = convolved(field.values) / convolved(np.ones(field.shape))
    np.testing.assert_allclose(smooth_121(field), expected, rtol=1e-6)


def test_land_and_gaps_neither_leak_nor_spread(field):
    level = (field * 0 + 5).where(np.random.default_rng(0).random(field.shape) > 0.2)
    assert_same(smooth_121(level), level, atol=1e-6)
