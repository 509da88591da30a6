import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import nlpca
from benchmarks.claims.response import winters
from nlpca import InputError, composites, response


@pytest.fixture(scope="module")
def record(monthly):
    """A field that is bent in its first four cells, its index, and a series related to that."""
    rng = np.random.default_rng(0)
    x, other = rng.gamma(9, size=360), rng.normal(size=360)
    x = (x - x.mean()) / x.std()
    values = rng.normal(size=(360, 2, 4)) + x[:, None, None]
    values[:, 0] += 0.5 * x[:, None] ** 2
    index = monthly(x)
    coords = {"time": index.time, "lat": [0.0, 70], "lon": 10.0 * np.arange(4)}
    return xr.DataArray(values, coords, attrs={"units": "Pa"}), index, monthly(x + other)


def least_squares(y, *terms):
    design = np.column_stack([np.ones(len(y)), *terms])
    known = np.isfinite(y + design.sum(axis=1))
    return np.linalg.lstsq(design[known], y[known], rcond=None)[0]


@pytest.mark.parametrize("lag", [0, 3])
def test_the_maps_are_those_of_least_squares_despite_gaps(record, lag):
    field, index, other = record
    field = (field + 1e5).where(np.random.default_rng(1).random(field.shape) > 0.2)
    field[:, 1, 3], other = np.nan, other.where(other.time.dt.year != 2005)
    result = response(
        field.assign_attrs(units="Pa"), 3 * index + 7, lag=lag, given={"other": other}
    )
    g = other.shift(time=lag)
    x = index.shift(time=lag).where(g.notnull())
    x = (x - x.mean()) / x.std()
    expected = least_squares(field.values[:, 0, 1], x, x**2, g, g**2)[1:3]
    np.testing.assert_allclose([result.linear[0, 1], result.quadratic[0, 1]], expected, atol=1e-6)
    assert result.quadratic[1, 3].isnull() and result.p_value[1, 3].isnull()
    assert result.linear.units == "Pa"


def test_one_cell_is_tested_as_by_a_plain_jackknife(record):
    y, x = record[0][:, 0, 0] - 0.35 * record[1] ** 2, record[1].values
    terms = np.column_stack([np.ones(360), x, x**2])
    weights = np.column_stack([np.ones(360), x, x**2 / (1 + x**2 / 4)])
    subsets = [np.arange(360) // 18 != block for block in range(-1, 20)]
    whole, *parts = (
        np.linalg.solve(weights[k].T @ terms[k], weights[k].T @ y.values[k])[2] for k in subsets
    )
    squares = (parts - np.mean(parts)) ** 2
    t, freedom = whole / np.sqrt(19 / 20 * squares.sum()), squares.sum() ** 2 / (squares**2).sum()
    result = response(y, record[1])
    for found in (result.p_value, result.field_p_value):
        assert found.item() == pytest.approx(2 * stats.t.sf(abs(t), freedom), rel=1e-5)


def test_a_bend_is_found_where_it_is(record):
    result = response(*record[:2])
    assert result.field_p_value < 1e-4
    assert result.significant[0].all() and not result.significant[1].any()


def test_what_is_given_takes_its_bend_with_it(record):
    _, index, other = record
    field = (index + index**2).expand_dims(member=20, feature=3, axis=(1, 2))
    field = (field + np.random.default_rng(1).normal(size=field.shape)).rename(feature="lat")
    field = field.assign_coords(lat=[0.0, 5, 10])
    assert (response(field, other).field_p_value < 0.05).all()
    assert (response(field, other, given=[index, 2 * index]).field_p_value < 0.05).sum() <= 3


@pytest.mark.parametrize(
    ("options", "least", "most"),
    [({}, 0, 0.1), ({"uneven": True}, 0, 0.1), ({"bend": 0.3}, 0.5, 1)],
)
def test_false_alarms_and_power(options, least, most):
    found = [response(*winters(seed, **options)).field_p_value <= 0.05 for seed in range(30)]
    assert least <= np.mean(found) <= most


def test_a_series_that_is_mostly_a_trend_gets_maps_but_no_verdict(record, caplog):
    result = response(record[0], record[1] + np.arange(360) / 20)
    assert result.field_p_value.isnull() and not result.significant.any()
    assert result.quadratic.notnull().all() and "too seldom" in caplog.text


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_exact_line_and_a_constant_are_not_bent(record, dtype):
    index = record[1]
    field = (index * xr.DataArray([0, 1, -3.3], dims="feature") + 300).astype(dtype)
    result, parts = response(field, index), composites(field, index)
    assert not result.significant.any() and result.field_p_value > 0.05
    assert not parts.symmetric_significant.any() and parts.symmetric_field_p_value > 0.05


@settings(max_examples=5, deadline=None)
@given(st.integers(-12, 12), st.integers(40, 360), st.integers(1, 4))
def test_units_and_chunks_change_nothing(record, exponent, times, columns):
    field, index, _ = record
    expected = response(field, index)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nlpca.tiles.chunks.LOAD_BELOW", 0)
        patch.setattr("nlpca.tiles.chunks.TILE_BYTES", 3000)
        patch.setattr("nlpca.statistics.significance.available_memory", lambda: 100_000)
        found = response((field * 10.0**exponent).chunk(time=times, lon=columns), 3 - 9 * index)
    np.testing.assert_allclose(found.quadratic / 10.0**exponent, expected.quadratic, atol=1e-8)
    np.testing.assert_allclose(found.p_value, expected.p_value, rtol=1e-5)
    np.testing.assert_allclose(found.field_p_value, expected.field_p_value, rtol=1e-5)


def test_each_mode_and_each_member_gets_its_own_test(record):
    field, index, other = record
    fields = xr.concat([field, field[::-1].assign_coords(time=field.time)], "member")
    result = response(fields, xr.concat([index, other], "mode"))
    assert result.field_p_value.dims == ("mode", "member")
    expected = response(fields[1], other)
    for name in ("quadratic", "p_value", "field_p_value"):
        np.testing.assert_allclose(result[name][1, 1], expected[name])


def test_offsets_between_members_are_no_bend_and_copies_are_no_evidence(record):
    field, index, _ = record
    copies = response(field.expand_dims(member=3), index.expand_dims(member=3))
    np.testing.assert_allclose(copies.p_value, response(field, index).p_value, rtol=1e-6)
    indices = xr.concat([index, 3 * index], "member")
    fields = indices + xr.DataArray([[0.0, 0], [5, -9]], dims=("member", "feature"))
    assert abs(response(fields, indices).quadratic).max() < 1e-9
    assert abs(composites(fields, indices).symmetric).max() < 1e-9


def test_a_given_series_keeps_the_lag_when_the_field_is_averaged(record):
    field, index, other = record
    means = nlpca.Preparation(anomalies=False, season="DJF").fit_transform
    expected = response(means(field.shift(time=-2)), means(index), given=means(other))
    found = response(field, means(index), lag=2, given=other)
    np.testing.assert_allclose(found.quadratic, expected.quadratic)


def test_the_parts_of_composites_are_tested_and_allow_for_each_cells_gaps(record):
    field, index, _ = record
    result = composites(field, index, season=None)
    assert result.antisymmetric_significant.all() and result.symmetric_field_p_value < 1e-3
    assert result.symmetric_significant[0].all() and not result.symmetric_significant[1].any()
    line = xr.concat([index, index.where(index < 1.5)], "feature")
    assert abs(composites(line, index, season=None).symmetric).max() < 1e-9
    assert composites(field[:100], index, threshold=0.3).symmetric_field_p_value.isnull()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f, s: (f[:9], s), "at least 10"),
        (lambda f, s: (f, 1.0 * (s > 1)), "more than two values"),
        (lambda f, s: (f, s, 2 * s), "told apart"),
        (lambda f, s: (f, s, s.values), "given must be a series"),
        (lambda f, s: (f, s, s.expand_dims(member=2)), "members that the data lacks"),
        (lambda f, s: (f, s, s.expand_dims(cell=60)), "at most 100 terms"),
        (lambda f, s: (f.where(f < 3, np.inf), s), "infinite"),
    ],
)
def test_bad_input_is_refused(record, change, message):
    with pytest.raises(InputError, match=message):
        field, series, *given = change(*record[:2])
        response(field, series, given=given[0] if given else None)
