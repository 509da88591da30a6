import gc
import logging
import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import settings

import nlpca
from tests.made import make_field

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# Whether a test meets the notice about compiling depends on the tests before it.
logging.getLogger("nlpca.core.kernels").setLevel(logging.ERROR)
# Garbage collection would take much of the session's time. With a far higher threshold, the tests
# of peak memory would count garbage.
gc.set_threshold(5000)


def pytest_collection_finish():
    gc.freeze()  # the libraries' objects all last to the end


def pytest_runtest_setup(item):
    import torch  # not at the top, or xdist's controller would import it before the workers start

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of observed data, which is not part of the project."""
    if not os.environ.get("NLPCA_DATA_DIR"):
        pytest.skip("NLPCA_DATA_DIR is not set")
    return Path(os.environ["NLPCA_DATA_DIR"]).resolve()


@pytest.fixture(scope="session")
def pacific_file(data_dir):
    return data_dir / "ersstv5_pacific_1950-2022.nc"


@pytest.fixture(scope="session")
def monthly():
    def series(values, start="2000-01-01", calendar="standard"):
        time = xr.date_range(start, periods=len(values), freq="MS", calendar=calendar)
        return xr.DataArray(np.asarray(values), coords={"time": time}, dims="time")

    return series


@pytest.fixture(scope="session")
def sst():
    return nlpca.simulated_pacific()


@pytest.fixture
def field():
    return make_field()


@pytest.fixture
def saved(tmp_path):
    def save(data, name="field.nc", **options):
        data.to_netcdf(tmp_path / name, **options)
        return tmp_path / name

    return save


@pytest.fixture
def out_of_core(monkeypatch):
    """Every lazy field counts as too large to load, and has many tiles."""
    monkeypatch.setattr("nlpca.tiles.chunks.LOAD_BELOW", 0)
    monkeypatch.setattr("nlpca.tiles.chunks.TILE_BYTES", 3000)
