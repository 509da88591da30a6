import json
import shutil
from datetime import date, datetime
from pathlib import Path

import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import nlpca
from nlpca import InputError
from nlpca.files import write_netcdf
from nlpca.groups import describe, from_json, to_json
from nlpca.models.storage import read_groups

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def saved(tmp_path):
    nlpca.EOF(n_modes=2).fit(nlpca.lorenz63()).save(tmp_path / "model.nc")
    return tmp_path / "model.nc"


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_truncated_file_is_refused(saved, share):
    whole = saved.read_bytes()
    saved.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match="cut short"):
        nlpca.load(saved)


def test_a_missing_or_foreign_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="no model file"):
        nlpca.load(tmp_path / "data.nc")
    nlpca.lorenz63().to_netcdf(tmp_path / "data.nc")
    with pytest.raises(InputError, match="not an nlpca model"):
        nlpca.load(tmp_path / "data.nc")


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"nlpca_format": 4}, "format 4.*Upgrade"),
        ({"model": json.dumps({"class": "Path", "options": {}})}, "not an nlpca model"),
    ],
)
def test_a_newer_format_or_another_class_is_refused(saved, attrs, message):
    rewrite(saved, sealed=True, **attrs)
    with pytest.raises(InputError, match=message):
        nlpca.load(saved)


@pytest.mark.parametrize("fault", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_model_and_no_scraps(saved, fault, monkeypatch):
    def write_half(self, path):
        path.write_bytes(b"CDF")
        raise fault

    earlier = saved.read_bytes()
    monkeypatch.setattr(xr.DataTree, "to_netcdf", write_half)
    with pytest.raises(type(fault)):
        nlpca.EOF(n_modes=1).fit(nlpca.lorenz63()).save(saved)
    assert saved.read_bytes() == earlier and list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(
    "model", [nlpca.EOF(n_modes=2), nlpca.NLPCA(n_modes=2, hidden=3, n_members=8, n_surrogates=0)]
)
def test_aligned_signs_hold_for_every_method_and_in_the_file(model, tmp_path):
    anom = nlpca.anomalies(nlpca.simulated_pacific(years=15)[:, ::3, ::3])
    before = model.fit(anom).scores()
    field = model.inverse_transform(before)
    model.align_signs(-before.sum("mode"), modes=[2]).save(tmp_path / "model.nc")
    for each in (model, nlpca.load(tmp_path / "model.nc")):
        np.testing.assert_allclose(each.scores(), before * [1, -1])
        np.testing.assert_allclose(each.transform(anom), each.scores(), atol=1e-4)
        np.testing.assert_allclose(each.inverse_transform(each.scores()), field, atol=1e-6)


def test_a_damaged_file_is_refused(saved):
    whole = saved.read_bytes()
    for start in np.random.default_rng(0).integers(len(whole) - 512, size=40):
        if any(whole[start : start + 512]):
            saved.write_bytes(whole[:start] + bytes(512) + whole[start + 512 :])
            with pytest.raises(InputError, match="damaged"):
                nlpca.load(saved)


@pytest.fixture(scope="module")
def sst():
    return nlpca.simulated_pacific(years=14)[:, 1::2, ::3]


def rewrite(path, *, without=None, sealed=False, **attrs):
    with xr.open_dataset(path) as root:
        groups = {"/": root.assign_attrs(attrs)}
    for name, group in read_groups(path).items():
        if not f"{name}/".startswith(f"{without}/"):
            groups[name] = group
    write_netcdf(path, xr.DataTree.from_dict(groups), sealed=sealed)


def test_a_file_that_lacks_a_group_is_refused(sst, tmp_path):
    nlpca.EOF(prepare=nlpca.Preparation(detrend=1)).fit(sst).save(path := tmp_path / "model.nc")
    rewrite(path, without="preprocessor/field_0/preparation/trend_cycle")
    with pytest.raises(InputError, match="damaged"):
        nlpca.load(path)


@pytest.mark.parametrize(
    ("file", "group"),
    [
        ("isomap/model.nc", "preparation"),
        ("isomap/model.nc", "preparation/climatology"),
        ("isomap/classifier.nc", "embedding/preparation/mean"),
        ("forecast/model.nc", "embedding/preparation/climatology"),
        ("two_fields_with_lags.nc", "lagged"),
    ],
)
def test_so_is_one_of_format_2_which_has_no_checksum(file, group, tmp_path):
    path = shutil.copyfile(STORED / "format_2" / file, tmp_path / "model.nc")
    rewrite(path, without=group)
    with pytest.raises(InputError, match="lacks a part"):
        nlpca.load(path)


@pytest.mark.parametrize(
    ("model", "option", "value"),
    [
        (nlpca.EOF(n_modes=1), "standardize_scores", True),
        (nlpca.Isomap(), "n_neighbors", 20),
        (nlpca.SSVM(), "kernel", "gaussian"),
        (nlpca.PhaseClassifier(embedding=nlpca.EOF(), classifier=nlpca.SSVM()), "lead", 3),
    ],
)
def test_setting_an_option_forgets_the_fit(model, option, value, tmp_path):
    points = nlpca.lorenz63().values
    model.fit(points, points[:, 0] > 0)
    setattr(model, option, value)
    with pytest.raises(ValueError, match="not fitted"):
        model.save(tmp_path / "model.nc")


def test_options_of_use_keep_the_fit_and_are_saved(sst, tmp_path):
    model = nlpca.EOF().fit(sst)
    model.check_range, model.device = False, "cpu"
    model.save(tmp_path / "model.nc")
    assert nlpca.load(tmp_path / "model.nc").get_params() == model.get_params()


def test_a_change_inside_an_option_does_not_reach_the_file(sst, tmp_path):
    embedding, prepare, leads = nlpca.EOF(n_modes=2), nlpca.Preparation(), [1, 2]
    forecaster = nlpca.Forecaster(embedding=embedding, prepare=prepare, leads=leads, lags=[0])
    classifier = nlpca.PhaseClassifier(embedding=embedding, classifier=nlpca.SSVM())
    models = forecaster.fit(sst), classifier.fit(sst, nlpca.nino_index(sst) > 0)
    as_fitted = describe(list(models))
    embedding.standardize_scores, prepare.standardize, classifier.classifier.nu = True, True, 1
    leads.append(3)
    for model, options in zip(models, as_fitted, strict=True):
        model.save(tmp_path / "model.nc")
        loaded = nlpca.load(tmp_path / "model.nc")
        assert describe(loaded) == options
        xr.testing.assert_allclose(loaded.predict(sst), model.predict(sst))


@pytest.mark.parametrize(
    "base",
    [
        (1951, 1960),
        ["1951", None],
        slice("1951", "1960-06"),
        (np.datetime64("1951-01-01", "ns"), np.datetime64("1960")),
        (pd.Timestamp("1951-03-01"), datetime(1960, 1, 1, 12)),
        (date(1951, 1, 1), date(1960, 1, 1)),
        (cftime.Datetime360Day(1, 2, 30), cftime.DatetimeNoLeap(60, 1, 1, 12, 30)),
        (pd.Period("1951"), pd.Period("1960-06")),
    ],
)
def test_options_come_back_equal(base):
    model = nlpca.NLPCA(prepare=nlpca.Preparation(base=base, season=(12, 1)), lags=range(0, 7, 3))
    assert from_json(to_json(model)).get_params() == model.get_params()


def test_a_base_taken_from_the_dates_gives_the_same_fit_again(sst, tmp_path):
    model = nlpca.EOF(prepare=nlpca.Preparation(base=sst["time"].values[[12, 71]])).fit(sst)
    model.save(tmp_path / "model.nc")
    xr.testing.assert_identical(nlpca.load(tmp_path / "model.nc").fit(sst).scores(), model.scores())


def test_a_base_that_format_2_saved_as_nanoseconds_is_dates_again(tmp_path):
    dates = np.array(["1981-01-01", "2000-12-01"], "datetime64[ns]")
    tree = xr.load_datatree(STORED / "format_2/nlpca/model.nc", decode_timedelta=False)
    for ends, expected in ((dates.tolist(), list(dates)), ([0, 2000], [0, 2000])):
        old = tree.copy(deep=True)
        for attrs, key in ((old.attrs, "model"), (old["preparation"].attrs, "options")):
            attrs[key] = attrs[key].replace('"base": null', f'"base": {ends}')
        old.to_netcdf(tmp_path / "old.nc")
        model = nlpca.load(tmp_path / "old.nc")
        assert model.prepare.base == model.preparation_.base == expected
