import pickle

import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone

import nlpca
from nlpca import EOF, NLPCA, InputError, Isomap, Preparation

QUICK = {"hidden": 2, "n_members": 5, "n_surrogates": 19}


@pytest.fixture(scope="module")
def raw():
    """Two fields on different grids, calendars, days of the month and periods."""
    whole = nlpca.simulated_pacific(years=(1971, 1995)).astype(float)
    other = (whole.roll(time=2)[60:, 1::3, 1::5] * 40).drop_attrs(deep=False)
    dates = xr.date_range("1976-01-01", periods=len(other), freq="ME", calendar="360_day")
    other = other.assign_coords(time=dates).rename("ssh").assign_attrs(units="mm")
    return {"sst": whole[:-24, ::3, ::4], "ssh": other}


@pytest.fixture(scope="module")
def anom(raw):
    return {name: nlpca.anomalies(field) for name, field in raw.items()}


def _common(fields):
    return fields["sst"][60:], fields["ssh"][:-24].assign_coords(time=fields["sst"].time[60:])


def test_eofs_are_those_of_xeofs(anom):
    xeofs = pytest.importorskip("xeofs")
    scaled = [x / np.sqrt((x.var("time") * np.cos(np.deg2rad(x.lat))).sum()) for x in _common(anom)]
    peer = xeofs.single.EOF(n_modes=3, use_coslat=True, solver="full").fit(scaled, "time")
    model = EOF(n_modes=3).fit(anom)
    np.testing.assert_allclose(model.explained_variance_ratio(), peer.explained_variance_ratio())
    for ours, theirs in zip(model.components().values(), peer.components(), strict=True):
        np.testing.assert_allclose(abs(ours), abs(theirs.transpose(*ours.dims)), atol=1e-7)


@pytest.mark.parametrize("lags", [None, [0, 3]])
@pytest.mark.parametrize(
    "kind",
    [EOF(n_modes=3), Isomap(n_neighbors=20), NLPCA(**QUICK)],
    ids=lambda model: type(model).__name__,
)
def test_a_model_of_several_fields_is_whole(raw, tmp_path, kind, lags):
    prepare = {"sst": Preparation(detrend=1), "ssh": Preparation()}
    model = clone(kind).set_params(prepare=prepare, lags=lags).fit(raw)
    scores, shares = model.scores(), model.explained_variance_by_field()
    assert str(scores.time.values[0])[:7] == ("1976-04" if lags else "1976-01")
    np.testing.assert_allclose(shares.mean("field"), model.explained_variance_ratio(), rtol=0.02)
    maps = model.inverse_transform(scores[:2])
    assert maps["ssh"].units == "mm" and maps["ssh"].shape[-2:] == raw["ssh"].shape[1:]
    model.save(tmp_path / "model.nc")
    for copy in (nlpca.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))):
        xr.testing.assert_allclose(copy.transform(dict(reversed(raw.items()))), scores, atol=1e-5)
        xr.testing.assert_allclose(copy.inverse_transform(scores[:2])["ssh"], maps["ssh"])
        xr.testing.assert_allclose(copy.explained_variance_by_field(), shares)
        assert clone(copy).prepare == prepare


@pytest.mark.parametrize(
    "kind", [EOF(n_modes=2), NLPCA(n_modes=2, **QUICK)], ids=lambda model: type(model).__name__
)
def test_shares_by_field_are_those_of_the_maps(anom, kind):
    model = clone(kind).set_params(area_weights=False).fit(anom)
    maps = model.inverse_transform(model.scores())
    for (name, fitted), field in zip(maps.items(), _common(anom), strict=True):
        share = 1 - ((field - fitted) ** 2).mean("time").sum() / field.var("time").sum()
        assert model.explained_variance_by_field().sel(field=name).sum() == pytest.approx(share)


def test_rotated_patterns_are_regressions_in_each_fields_units(anom):
    model = EOF(n_modes=3, lags=[0, 4], rotation="varimax", standardize_scores=True).fit(anom)
    regressed = xr.cov(model.scores(), _common(anom)[0].shift(time=4), "time", ddof=0)
    found = model.patterns()["sst"].sel(lag=4)
    assert abs(found - regressed).max() < 0.05 * abs(regressed).max() and found.units == "degC"
    shares = model.explained_variance_by_field().mean("field")
    np.testing.assert_allclose(shares, model.explained_variance_ratio(), rtol=1e-3)


def test_results_do_not_depend_on_units_or_storage(anom):
    expected = EOF(n_modes=3).fit(anom)
    other = {"sst": anom["sst"].chunk(time=100), "ssh": (1e-6 * anom["ssh"] + 7).chunk(lat=3)}
    for fields in (other, other | {"sst": anom["sst"]}):
        found = EOF(n_modes=3).fit(fields)
        xr.testing.assert_allclose(found.scores(), expected.scores(), atol=1e-3)
    assert found.inverse_transform([[0.0]])["ssh"].mean() == pytest.approx(7)


def test_a_dataset_gives_its_fields_and_not_its_masks(anom):
    sst = anom["sst"]
    dataset = xr.Dataset({"a": sst, "b": sst**2, "mask": sst[0].drop_vars("time").notnull() * 1})
    model = EOF(n_modes=2).fit(dataset)
    assert list(model.components()) == ["a", "b"]
    xr.testing.assert_allclose(model.transform(dataset.isel(time=5)), model.scores()[5])


def test_a_map_that_one_field_lacks_is_left_out_of_all(anom):
    gappy = anom | {"ssh": anom["ssh"].where(anom["ssh"].time.dt.year != 1980)}
    without = anom | {"sst": anom["sst"].sel(time=anom["sst"].time.dt.year != 1980)}
    model = EOF(n_modes=2).fit(gappy)
    xr.testing.assert_allclose(model.scores(), EOF(n_modes=2).fit(without).scores())
    xr.testing.assert_allclose(model.transform(gappy), model.scores())


def test_days_are_matched_by_date_across_calendars():
    def days(calendar, hour):
        time = xr.date_range(f"2000-02-20 {hour}:00", periods=20, calendar=calendar)
        values = np.outer(100 * time.month + time.day, [1.0, 2.0])
        return xr.DataArray(values, {"time": time}, ("time", "x"))

    model = EOF().fit({"a": days("standard", "00"), "b": days("noleap", "12")})
    assert model.scores().shape == (19, 1)  # no 29 February, and both fields agree on every day


def test_fields_that_cannot_be_matched_are_refused(raw):
    sst, ssh = raw.values()
    for fields, prepare, message in [
        ({"sst": sst[:60], "ssh": ssh}, None, "no dates in common: 'sst' runs from 1971-01"),
        ({"sst": sst[::12], "ssh": ssh}, None, "undeclared period.*period="),
        (raw, {"sst": Preparation()}, "prepare names the fields"),
        (sst, {"sst": Preparation()}, "single field"),
        ({"sst": sst, "ssh": ssh.expand_dims(member=2)}, None, "same sample axes"),
        ({"sst": sst, "ssh": ssh.drop_vars("time")}, None, "only some have dates"),
        ({"a": np.eye(5), "b": np.eye(6)}, None, "matched by position"),
        ({"sst": sst, "ssh": 0 * ssh}, None, "Field 'ssh': The data is constant"),
        ({}, None, "by name"),
    ]:
        with pytest.raises(InputError, match=message):
            EOF(prepare=prepare).fit(fields)
    with pytest.raises(InputError, match=r"fitted to the fields \['sst', 'ssh'\]"):
        EOF().fit(raw).transform(sst)
    with pytest.raises(InputError, match="no dates in common"):
        EOF().fit(raw).transform({"sst": sst[0], "ssh": ssh[0]})
