from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

from nlpca.errors import InputError
from nlpca.times.blocks import blocked_folds
from nlpca.validation.folds import interval_half_width, random_folds


def test_blocks_and_gaps_have_exact_edges():
    months = np.arange(100, 190)
    folds = blocked_folds(months, 3, gap=12, used=months != 100)
    assert months[folds.test[1]].tolist() == list(range(131, 161))
    assert months[folds.train[1]].tolist() == [*range(101, 119), *range(173, 190)]


@given(seed=st.integers(0, 999), n_folds=st.integers(2, 9), gap=st.integers(0, 20))
def test_blocks_partition_the_months_and_keep_their_distance(seed, n_folds, gap):
    rng = np.random.default_rng(seed)
    months = np.tile(rng.choice(400, 200, replace=False), 2)
    used = rng.random(400) < 0.8
    folds = blocked_folds(months, n_folds, gap=gap, used=used)
    np.testing.assert_array_equal(folds.test.sum(0), used)
    for test, train in zip(folds.test, folds.train, strict=True):
        first, last = months[test].min(), months[test].max()
        beyond_gap = np.abs(months - months.clip(first, last)) > gap
        np.testing.assert_array_equal(train, used & beyond_gap)


def test_random_folds_are_seeded_partitions_that_keep_members_together():
    months = np.tile(np.arange(53), 2)
    used = months < 50
    draw = partial(random_folds, months, 5, n_repeats=20, used=used)
    folds = draw(seed=1)
    assert (folds.test.reshape(20, 5, -1).sum(1) == used).all()
    assert (folds.test.sum(1) == 20).all()
    np.testing.assert_array_equal(folds.train, used & ~folds.test)
    np.testing.assert_array_equal(folds.test[:, :53], folds.test[:, 53:])
    assert len(np.unique(folds.test, axis=0)) == 100
    np.testing.assert_array_equal(folds.test, draw(seed=1).test)
    assert (folds.test != draw(seed=2).test).any()


@pytest.mark.parametrize("n_months", [4, 20])
def test_a_short_record_is_refused(n_months):
    with pytest.raises(InputError, match="too few"):
        blocked_folds(np.arange(n_months), 7, gap=12)


def test_the_interval_is_the_corrected_t_interval_of_block_means():
    means = np.array([0.1, -0.2, 0.05, 0.3, 0.0])
    low, high = stats.ttest_1samp(means, 0).confidence_interval(0.95)
    found = interval_half_width(np.repeat(means, 10), np.arange(50), 5)
    assert found == pytest.approx((high - low) / 2 * np.sqrt(1 + 5 / 4))


def test_the_interval_covers_zero_under_red_noise():
    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(500, 504)))
    assert (abs(noise.mean(1)) < interval_half_width(noise, np.arange(504), 7)).mean() >= 0.95
