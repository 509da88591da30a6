"""Jobs that share the reads of a field on disk."""

import threading
from functools import partial

import dask.array
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from nlpca.tiles import convoy
from nlpca.tiles.chunks import map_tiles, read_by
from nlpca.tiles.convoy import in_convoy, shared
from nlpca.tiles.matrix import TiledMatrix, read_block
from nlpca.tiles.sums import column_means

VALUES = np.random.default_rng(0).standard_normal((6, 40))


def counted():
    """The values in ten bands, and the list of those that have been read."""
    array, seen = dask.array.from_array(VALUES, (6, 4)), []

    def read(numbers):
        seen.append(numbers[1])
        return read_block(array, numbers)

    return shared(read_by(xr.DataArray(array), read)), seen


def means(field, columns=None):
    return column_means(TiledMatrix.of(field.data, 1).select(columns=columns))


@pytest.mark.parametrize("cores", [1, 2, 8])
def test_jobs_on_a_field_and_on_one_made_of_it_read_each_tile_once(monkeypatch, cores):
    monkeypatch.setattr(convoy, "thread_budget", lambda: cores)
    (raw, seen), found = counted(), {}
    doubled = shared(raw.copy(data=map_tiles(lambda block, _: 2 * block, raw.data)))

    def job(name, field):
        found[name] = means(field)

    in_convoy([partial(job, *each) for each in enumerate([raw, doubled, doubled, raw[:, 20:]])])
    assert sorted(seen) == list(range(10))
    exact = VALUES.mean(0)
    for name, wanted in enumerate([exact, 2 * exact, 2 * exact, exact[20:]]):
        np.testing.assert_allclose(found[name], wanted)


@settings(max_examples=15)
@given(st.lists(st.lists(st.sets(st.integers(0, 39), min_size=1), max_size=3), max_size=4))
def test_any_passes_end_with_their_own_results_and_no_more_reads_than_alone(plans):
    (field, seen), found = counted(), []

    def job(plan):
        found.extend((columns, means(field, np.array(columns))) for columns in map(sorted, plan))

    in_convoy([partial(job, plan) for plan in plans])
    assert len(found) == sum(map(len, plans))
    for columns, values in found:
        np.testing.assert_allclose(values, VALUES.mean(0)[columns])
    assert len(seen) <= sum(len({at // 4 for at in columns}) for columns, _ in found)


def test_no_more_jobs_work_at_once_than_there_are_cores(monkeypatch):
    monkeypatch.setattr(convoy, "thread_budget", lambda: 2)
    three = threading.Barrier(3, timeout=0.2)
    with pytest.raises(threading.BrokenBarrierError):
        in_convoy([three.wait] * 3)


def test_an_error_comes_out_and_ends_a_job_that_would_go_on():
    field, _ = counted()

    def fail():
        raise KeyError("mine")

    def endless():
        while True:
            means(field)

    with pytest.raises(KeyError, match="mine"):
        in_convoy([fail, endless])
