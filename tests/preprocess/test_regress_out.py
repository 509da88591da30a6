import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import nlpca
from nlpca import InputError, Preparation, regress_out


@pytest.fixture(scope="module")
def record(monthly):
    """A raw field that follows an index. Both have an annual cycle and a trend."""
    rng, months = np.random.default_rng(0), np.arange(240)
    index = monthly(300 + rng.normal(size=240) + np.cos(months * np.pi / 6) + months / 100)
    noise = rng.normal(size=(240, 3)) + np.c_[np.sin(months * np.pi / 6) - months / 50]
    return index * xr.DataArray([1.0, -2, 0], dims="feature") + noise, index


def residual(y, *terms):
    design = np.column_stack([np.ones(len(y)), *terms])
    return y - design @ np.linalg.lstsq(design, y, rcond=None)[0]


@settings(max_examples=6, deadline=None)
@given(st.integers(1, 3), st.sets(st.integers(-5, 5), min_size=1, max_size=3), st.integers(-9, 9))
def test_it_leaves_the_residual_of_least_squares(record, degree, lags, exponent):
    field, index = record
    other = field[:, 2] ** 2
    found = regress_out(field[6:-6, :2], [index, other * 10.0**exponent], degree, lags=lags)
    series = [(x - x.mean()).shift(time=lag)[6:-6] for x in (index, other) for lag in lags]
    terms = [x**power for x in series for power in range(1, degree + 1)]
    np.testing.assert_allclose(found, residual(field.values[6:-6, :2], *terms), atol=1e-6)


def test_gaps_are_kept_and_times_without_the_series_are_counted(record, caplog, out_of_core):
    field, index = record[0].copy(), record[1]
    field[:50, 0] = np.nan
    found = regress_out(field.chunk(time=70), index[:200].assign_attrs(look_ahead=1))
    assert found.chunks and "Left out 40 of 240" in caplog.text and found.look_ahead == 1
    np.testing.assert_allclose(found[50:, 0], residual(field.values[50:200, 0], index[50:200]))
    assert found[:50, 0].isnull().all()


def test_a_preparation_fits_the_series_with_the_cycle_and_trend_to_the_fitted_times_alone(record):
    field, index = record
    prepare = Preparation(detrend=1, regress_out=index).fit(field[:120])
    design = np.column_stack([np.eye(12)[np.arange(240) % 12], np.arange(240), index])
    fit = np.linalg.lstsq(design[:120], field.values[:120], rcond=None)[0]
    np.testing.assert_allclose(prepare.transform(field), field - design @ fit, atol=1e-6)


def test_offsets_between_members_move_no_slope(record):
    field, index = (xr.concat([x, x.roll(time=30)], "member") for x in record)
    offsets = xr.DataArray([-3.0, 3], dims="member")
    moved = regress_out(field + offsets, index + offsets) - regress_out(field, index)
    assert moved.std("time").max() < 1e-9
    found, expected = (
        Preparation(by_member=True, regress_out=index + each).fit_transform(field + each)
        for each in (offsets, 0)
    )
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_winter_means_lose_the_winters_index(record):
    field, index = record
    found = Preparation(season="DJF", regress_out=index).fit_transform(field)
    assert abs(nlpca.regress(found, index).slope).max() < 1e-9


def test_each_fold_is_fitted_again(record, monkeypatch):
    sizes, fit_terms = [], nlpca.preprocess.regressors.fit_terms
    counted = lambda field, terms: sizes.append(len(field)) or fit_terms(field, terms)  # noqa: E731
    monkeypatch.setattr("nlpca.preprocess.regressors.fit_terms", counted)
    model = nlpca.NLPCA(hidden=1, n_surrogates=0, prepare=Preparation(regress_out=record[1]))
    nlpca.held_out_variance(model, record[0], n_folds=3)
    assert sum(size <= 160 for size in sizes) == 3


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_a_saved_or_cloned_model_keeps_its_series(record, tmp_path, calendar):
    field, index = record
    series = {"index": index.where(index < 304).convert_calendar(calendar)}
    model = nlpca.EOF(n_modes=2, prepare=Preparation(regress_out=series, regress_out_lags=[0, 2]))
    model.fit(field[:200]).save(tmp_path / "model.nc")
    loaded = nlpca.load(tmp_path / "model.nc")
    for copy in (loaded, clone(loaded).fit(field[:200])):
        xr.testing.assert_allclose(copy.transform(field[200:]), model.transform(field[200:]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, s: regress_out(f, s, 4), "at most 3"),
        (lambda f, s: regress_out(f, s.values), "must be a series"),
        (lambda f, s: regress_out(f, s, lags=range(10_000)), "at most 100 terms"),
        (lambda f, s: regress_out(f[:3], s, 2), "too few"),
        (lambda f, s: regress_out(f, [s[:100], s[100:]]), "At no time"),
        (lambda f, s: Preparation(regress_out="nino"), "must be a series"),
        (lambda f, s: Preparation.from_climatology(None, regress_out=s), "needs the data"),
    ],
)
def test_bad_input_is_refused(record, call, message):
    with pytest.raises(InputError, match=message):
        call(*record)
