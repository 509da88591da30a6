import json

import netCDF4
import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca import InputError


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
    with netCDF4.Dataset(saved, "a") as file:
        file.setncatts(attrs)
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
