import tracemalloc

import dask.array
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.claims.regression import unrelated
from nlpca import InputError, composites, regress
from nlpca.statistics.significance import fourier_terms, random_phase_p, significant


@pytest.fixture(scope="module")
def pair():
    field, series = unrelated(np.random.default_rng(0), 20, 0.5, 0.8)
    field.values[:, :4] += series.values[:, None, None]
    return field.assign_attrs(units="Pa"), series


@pytest.mark.parametrize("lag", [0, 5, -2])
def test_slopes_agree_with_scipy_despite_gaps_and_a_large_mean(pair, lag):
    field, series = pair[0][12:-12] + 1e5, pair[1].copy()
    field.values[np.random.default_rng(1).random(field.shape) < 0.3] = np.nan
    field[:, 0, 0], field[:, 0, 1], series[50:60] = np.nan, 7, np.nan
    result = regress(field.assign_attrs(units="Pa"), series.convert_calendar("noleap"), lag)
    x = series.shift(time=lag)[12:-12].values
    for cell in [(1, 3), (9, 20)]:
        y = field.values[:, *cell].astype(float)
        both = np.isfinite(x + y)
        fit = stats.linregress(x[both], y[both])
        assert result.slope[cell] == pytest.approx(fit.slope * np.nanstd(x), abs=1e-5)
        assert result.correlation[cell] == pytest.approx(fit.rvalue, abs=1e-5)
    assert result.slope[0, 0].isnull() and result.slope[0, 1] == 0
    assert result.p_value[0, :2].isnull().all() and not result.significant[0, :2].any()
    assert result.slope.units == "Pa"


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(-12, 12), st.integers(1, 200), st.integers(3, 30))
def test_units_and_chunks_change_nothing(pair, exponent, times, columns):
    field, series = pair
    field = field.where(np.random.default_rng(times).random(field.shape) > 0.05)
    scaled = (field * np.float32(10.0**exponent)).chunk(time=times + 39, lon=columns)
    result, expected = regress(scaled, 3 - 9 * series), regress(field, series)
    np.testing.assert_allclose(result.slope / 10.0**exponent, -expected.slope, atol=1e-5)
    np.testing.assert_allclose(result.p_value, expected.p_value, atol=2e-3)


def test_the_closed_form_is_near_the_test_that_draws_random_phases():
    rng = np.random.default_rng(0)
    for height in (1, 2.5, 3.5):
        covariances = np.r_[height, rng.normal(size=62)]
        amplitudes = abs(np.fft.rfft(covariances - covariances.mean())[1:]) * 2 / 63
        drawn = np.cos(rng.uniform(0, 2 * np.pi, (50_000, 31))) @ amplitudes
        expected = np.mean(abs(drawn) >= height - covariances.mean())
        found = random_phase_p(fourier_terms((covariances - covariances.mean())[:, None]), 63)
        assert 0.85 < found.item() / expected < 1.5  # in the far tail it errs on the safe side


@pytest.mark.parametrize("n_frequencies", [1, 3, 15])
def test_equal_amplitudes_give_students_p_value_of_a_correlation(n_frequencies):
    terms = np.zeros((2, 32, 200))
    phases = np.random.default_rng(0).uniform(0, np.linspace(0.1, 6, 200), (n_frequencies, 200))
    terms[:, 1 : n_frequencies + 1] = np.cos(phases), np.sin(phases)
    r, degrees = np.cos(phases).mean(axis=0), 2 * n_frequencies - 1
    expected = 2 * stats.t.sf(abs(r) * np.sqrt(degrees / (1 - r**2)), degrees)
    np.testing.assert_allclose(random_phase_p(terms, 63), expected, rtol=1e-7)


@pytest.mark.parametrize("on_disk", [False, True])
def test_cells_taken_in_batches_give_the_same(pair, on_disk, out_of_core, monkeypatch):
    field, series = pair[0][:, :3], pair[1]
    expected = regress(field, series)
    monkeypatch.setattr("nlpca.statistics.significance._MOST_SUMS", 2000)
    monkeypatch.setattr("nlpca.statistics.significance.available_memory", lambda: 300_000)
    found = regress(field.chunk(time=80) if on_disk else field, series)
    xr.testing.assert_allclose(found, expected, atol=1e-4)


def test_discoveries_agree_with_scipy():
    p = xr.DataArray(np.random.default_rng(0).random((2, 300)) ** 3, dims=("mode", "feature"))
    p[:, :100] = np.nan
    found = significant(p.variable, 0.1, ["feature"])
    assert not found[:, :100].any()
    np.testing.assert_equal(
        found[:, 100:], stats.false_discovery_control(p[:, 100:], axis=1) <= 0.1
    )


@pytest.mark.parametrize("case", [(12, 0.95, 0.95), (30, 0.6, 0.9)])
def test_red_noise_is_seldom_stippled(case):
    rng, found = np.random.default_rng(5), []
    for _ in range(50):
        field, series = unrelated(rng, *case)
        warm = composites(field, series, threshold=0.5).warm_significant
        found.append([regress(field, series).significant.any(), warm.any()])
    assert (np.mean(found, axis=0) <= 0.1).all()


@pytest.mark.parametrize(("years", "gaps"), [(30, 0), (30, 0.1), (12, 0.1), (4, 0)])
def test_a_variance_that_follows_the_season_gives_fair_p_values(years, gaps):
    rng, found = np.random.default_rng(5), []
    for _ in range(8):
        field, series = unrelated(rng, years, 0.3, 0.8)
        spread = 1 + 0.9 * np.cos(2 * np.pi * field.time.dt.month / 12)
        kept = rng.random(len(series)) >= gaps
        found.append(regress(field * spread, (series * spread)[kept]).p_value)
    assert 0.03 < np.mean(np.array(found) < 0.05) < 0.075


def test_a_real_relation_is_found_where_it_is(pair):
    found = regress(*pair).significant
    assert found[:4].mean() > 0.95 and found[4:].mean() < 0.1
    field, series = unrelated(np.random.default_rng(0), 60, 0.5, 0.8)
    field.values[:, :4] += series.values[:, None, None]
    result = composites(field, series)
    for found in (result.warm_significant, result.cold_significant):
        assert found[:4].mean() > 0.8 and found[4:].mean() < 0.1
    chunked = composites(field.chunk(time=100, lat=5), series)
    xr.testing.assert_allclose(chunked, result, atol=1e-4)


def test_each_mode_gets_its_map_even_with_gaps_of_its_own(pair):
    field, series = pair
    scores = xr.concat([series, series.shift(time=7)], "mode").assign_coords(mode=[1, 2]).T
    result = regress(field, scores)
    for mode in (1, 2):
        expected = regress(field, scores.sel(mode=mode, drop=True))
        xr.testing.assert_allclose(result.sel(mode=mode, drop=True), expected)


@pytest.mark.parametrize("function", [regress, composites])
def test_offsets_between_members_change_nothing(pair, function):
    field, series = (xr.concat([x, x.roll(time=30), -x], "member") for x in pair)
    offsets = xr.DataArray([-3.0, 1, 2], dims="member")
    found = function(field + 2 * offsets, series + offsets)
    xr.testing.assert_allclose(found, function(field, series), atol=1e-4)


def test_members_are_pooled_by_label_and_copies_add_no_evidence(pair):
    field, series = (xr.concat([x, -x], "member").assign_coords(member=["a", "b"]) for x in pair)
    pooled = regress(field, series.isel(member=[1, 0]))
    x, y = ((each - each.mean("time")).values.ravel() for each in (series, field[..., 2, 2]))
    assert pooled.slope[2, 2] == pytest.approx(stats.linregress(x, y).slope * x.std(), abs=1e-5)
    assert regress(field, pair[1]).slope.dims == ("member", "lat", "lon")
    copies = [x.expand_dims(member=3) for x in pair]
    np.testing.assert_allclose(regress(*copies).p_value, regress(*pair).p_value, atol=1e-3)
    thrice, once = composites(*copies), composites(*pair)
    assert thrice.n_warm == 3 * once.n_warm == thrice.warm_years.size
    np.testing.assert_allclose(thrice.warm, once.warm, atol=1e-6)
    np.testing.assert_allclose(thrice.warm_p_value, once.warm_p_value, atol=1e-3)


@pytest.mark.parametrize("step", ["D", "6h", "YS", None])
def test_a_lag_counts_the_fields_time_steps(step):
    time = np.arange(90) if step is None else xr.date_range("2001-01-01", periods=90, freq=step)
    series = xr.DataArray(np.random.default_rng(0).normal(size=90), {"time": time})
    field = (series.shift(time=3) * xr.DataArray([1.0, -1], dims="feature")).drop_isel(time=40)
    np.testing.assert_allclose(regress(field, series[5:], 3).correlation, [1, -1])


def test_a_field_on_disk_takes_far_less_memory_than_its_size(monthly, monkeypatch):
    monkeypatch.setattr("nlpca.tiles.chunks.LOAD_BELOW", 0)
    monkeypatch.setattr("nlpca.tiles.chunks.TILE_BYTES", 2e6)
    series = monthly(np.random.default_rng(0).normal(size=3600))
    values = dask.array.random.default_rng(0).random((3600, 4000), "f4", chunks=(100, -1))
    field = xr.DataArray(values, {"time": series.time}, ("time", "feature"))
    for work in (regress, composites):
        work(field[:120], series)  # the imports are not to be counted
        tracemalloc.start()
        with dask.config.set(num_workers=2):
            work(field, series)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < field.nbytes / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f, s: (f, s * 0), "over which the series varies"),
        (lambda f, s: (f[:3], s), "share 3 times"),
        (lambda f, s: (f, s, 500), "no whole period in common"),
        (lambda f, s: (f, s, 1.5), "whole number"),
        (lambda f, s: (f, s.values), "Expected an xarray.DataArray"),
        (lambda f, s: (f, f), "share one axis"),
        (lambda f, s: (f.where(f < 3, np.inf), s), "infinite"),
        (lambda f, s: (f.where(f["lon"] > f["lon"][0], -np.inf), s), "infinite"),
    ],
)
def test_bad_input_is_refused(pair, change, message):
    with pytest.raises(InputError, match=message):
        regress(*change(*pair))
