import numpy as np
import pytest
import torch
import xarray as xr
from eofs.standard import Eof

from nlpca.errors import InputError
from nlpca.models.eof import EOF
from nlpca.models.storage import load
from nlpca.preprocess.anomalies import anomalies
from nlpca.reading.field_files import open_field
from tests.made import as_downloaded, assert_same, make_curvilinear, make_field
from tests.stray_devices import stray_tensors_rejected


@pytest.mark.parametrize("area_weights", [True, False])
def test_equals_the_eofs_package(area_weights):
    anom = anomalies(make_field(lat=range(-60, 61, 20)))
    weights = np.sqrt(np.cos(np.deg2rad(anom.lat.values)))[:, None] if area_weights else None
    oracle = Eof(anom.values.astype(float), weights=weights)
    model = EOF(n_modes=3, area_weights=area_weights).fit(anom)
    signs = np.sign((model.scores().values * oracle.pcs(npcs=3)).sum(axis=0))
    np.testing.assert_allclose(model.explained_variance_ratio(), oracle.varianceFraction(3), 1e-6)
    np.testing.assert_allclose(model.scores() * signs, oracle.pcs(npcs=3), atol=1e-4)
    np.testing.assert_allclose(
        model.components() * signs[:, None, None], oracle.eofs(neofs=3), 0, 1e-5
    )
    np.testing.assert_allclose(
        model.inverse_transform(model.scores().sel(mode=[1, 2])),
        oracle.reconstructedField(2),
        0,
        1e-4,
    )


@pytest.mark.parametrize(
    ("area_weights", "leading"), [(False, [59.929, 10.980, 7.171]), (True, [60.183, 10.971, 7.130])]
)
def test_shares_of_the_observed_sst(pacific_file, area_weights, leading):
    sst = open_field(pacific_file, lat=(-19, 19), lon=(125, -69), time=("1950", "1998"))
    shares = 100 * EOF(area_weights=area_weights).fit(anomalies(sst)).explained_variance_ratio()
    np.testing.assert_allclose(shares[:3], leading, atol=5e-4)
    assert area_weights or shares.sum() == pytest.approx(92.220, abs=5e-4)


def test_all_modes_give_the_field_back():
    anom = anomalies(make_field())
    model = EOF(n_modes=100).fit(anom)
    assert model.scores().sizes["mode"] == 48 - 12
    assert model.explained_variance_ratio().sum() == pytest.approx(1)
    back = model.inverse_transform(model.transform(anom))
    assert_same(back, anom)
    assert (back.name, back.units) == ("sst", "degC")


def test_an_array_that_the_user_opened(tmp_path):
    as_downloaded(make_field()).to_netcdf(tmp_path / "own.nc")
    twin = EOF(n_modes=3).fit(make_field())
    with xr.open_dataarray(tmp_path / "own.nc") as own:
        assert_same(EOF(n_modes=3).fit(own).scores(), twin.scores())
        assert_same(EOF(n_modes=3).fit(own, dim="valid_time").scores(), twin.scores())
        assert_same(twin.transform(own), twin.scores())


def noleap():
    return make_field().convert_calendar("noleap")


KINDS = {
    "map": make_field,
    "model calendar": noleap,
    "curvilinear": make_curvilinear,
    "annual means": lambda: make_field(120).groupby("time.year").mean(),
    "members": lambda: xr.concat(
        [make_field(), make_field(seed=1)], xr.Variable("ens", ["a", "b"])
    ),
    "levels": lambda: xr.concat([make_field(), make_field(seed=1)], xr.Variable("depth", [5, 50])),
    "stacked": lambda: make_field().stack(cell=["lat", "lon"]),
    "gaps": lambda: make_field().where(np.random.default_rng(0).random((48, 5, 12)) > 0.1),
    "array": lambda: make_field().values.reshape(48, -1),
    "masked maps": lambda: make_field().to_masked_array(),
    "integers": lambda: np.random.default_rng(0).integers(9, size=(20, 4)),
    "tensor": lambda: torch.from_numpy(make_field().values[:, 1]).requires_grad_(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_data_fits_and_survives_saving(tmp_path, kind):
    data = KINDS[kind]()
    model = EOF(n_modes=3).fit(data)
    model.save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert repr(loaded) == repr(model)
    assert_same(loaded.scores(), model.scores(), atol=0)
    assert_same(loaded.transform(data), model.scores())
    np.testing.assert_array_equal(loaded.components(), model.components())
    back = loaded.inverse_transform(loaded.scores())
    assert_same(loaded.transform(back), model.scores())


def test_simulated_data_is_marked_in_every_result():
    model = EOF(n_modes=2).fit(anomalies(make_field().assign_attrs(source="simulated")))
    results = [model.scores(), model.components(), model.explained_variance_ratio()]
    assert all(r.source == "simulated" for r in [*results, model.inverse_transform(results[0])])
    assert "2 mode(s) of 48 samples x 59 cells, simulated" in repr(model)


def test_results_are_the_callers_own():
    model = EOF(n_modes=2).fit(make_field())
    before = model.components().copy()
    model.components()[:] = 0
    xr.testing.assert_identical(model.components(), before)


def test_misuse_names_its_cause():
    assert "not fitted" in repr(EOF())
    with pytest.raises(InputError, match="not fitted"):
        EOF().components()
    with pytest.raises(InputError, match="min_coverage"):
        EOF(min_coverage=50).fit(make_field())
    with pytest.raises(InputError, match="shape"):
        EOF().fit(np.eye(5)).transform(np.eye(4))


def test_every_tensor_is_made_on_the_device():
    field = make_field()
    with stray_tensors_rejected():
        model = EOF(n_modes=3, device="cpu").fit(field)
        back = model.inverse_transform(model.transform(field))
    assert abs(back - field).mean() < 0.5


@pytest.mark.gpu
def test_cuda_equals_the_cpu(tmp_path):
    field = make_field()
    cpu, cuda = (EOF(n_modes=3, device=device).fit(field) for device in ("cpu", "cuda"))
    cuda.save(tmp_path / "model.nc")
    for model in (cuda, load(tmp_path / "model.nc")):
        assert_same(model.transform(field), cpu.scores())
        assert_same(model.inverse_transform(cpu.scores()), cpu.inverse_transform(cpu.scores()))
