import matplotlib.pyplot as plt
import pytest

from nlpca.datasets.simulated import simulated_pacific
from nlpca.enso.events import enso_events, enso_phase
from nlpca.enso.indices import nino_index
from nlpca.models.eof import EOF
from nlpca.preprocess.anomalies import anomalies


@pytest.fixture(autouse=True)
def unchanged_settings():
    plt.switch_backend("agg")
    before = dict(plt.rcParams)
    yield
    plt.close("all")
    assert dict(plt.rcParams) == before


@pytest.fixture(scope="session")
def anom():
    return anomalies(simulated_pacific(years=30).isel(lon=slice(None, None, 2)))


@pytest.fixture(scope="session")
def index(anom):
    return nino_index(anom)


@pytest.fixture(scope="session")
def phase(index):
    return enso_phase(index)


@pytest.fixture(scope="session")
def events(index):
    return enso_events(index)


@pytest.fixture(scope="session")
def eof(anom):
    return EOF(n_modes=4).fit(anom)
