import threading

import pytest
from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper


@pytest.fixture
def reads(monkeypatch):
    """The thread and the size of each read of maps from a NetCDF file, in this process."""
    found, read = [], NetCDF4ArrayWrapper._getitem

    def counted(variable, key):
        values = read(variable, key)
        if variable.variable_name == "sst":
            found.append((threading.get_ident(), values.size))
        return values

    monkeypatch.setattr(NetCDF4ArrayWrapper, "_getitem", counted)
    return found
