import numpy as np
import pytest
import xarray as xr

import nlpca


@pytest.mark.parametrize("direction", [1, -1])
def test_phases_run_forward_in_time_whichever_way_the_angle_turns(monthly, direction):
    turned = 2 * np.pi * (np.arange(96) + 0.5) / 16 - np.pi
    angle = monthly((direction * turned + np.pi) % (2 * np.pi) - np.pi)
    field = monthly(np.arange(96.0) % 16, calendar="noleap") * xr.DataArray([1, 2], dims="x")
    found = nlpca.phase_composites({"a": field[16:]}, angle, n_phases=4)["a"]
    np.testing.assert_allclose(found[:, 0], [1.5, 5.5, 9.5, 13.5])
    assert found["n_samples"].values.tolist() == [20] * 4
    assert nlpca.cycle_period(angle.drop_isel(time=range(30, 37))) == pytest.approx(16)


def test_an_angle_must_be_one_series_of_consecutive_times(monthly):
    with pytest.raises(nlpca.InputError, match="one labelled series"):
        nlpca.cycle_period(monthly(np.arange(9.0)).expand_dims(mode=2))
    with pytest.raises(nlpca.InputError, match="no two times in a row"):
        nlpca.cycle_period(monthly(np.arange(9.0))[[0, 2, 5, 8]])
