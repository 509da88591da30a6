import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca import EOF, InputError, Preparation


def run(seed, years=20):
    return nlpca.simulated_pacific(seed=seed, years=years)[:, 6:-5:3, 10:-10:3]


@pytest.fixture(scope="module")
def alike():
    return xr.concat([run(0), run(1), run(2)], "member").assign_coords(member=list("abc"))


@pytest.fixture(scope="module")
def unlike(alike):
    """Members that differ in their mean, their annual cycle and their trend."""
    state = 1 + np.cos(alike.time.dt.month / 2) / 4 + np.linspace(0, 0.5, 240)
    offsets = xr.DataArray([0, 1, -0.5], dims="member") * state
    return alike.copy(data=(alike + offsets).values.astype(alike.dtype))


@pytest.mark.parametrize(
    "options",
    [
        {"detrend": 2, "standardize": True, "base": (1955, 1964)},
        {"detrend": 1, "season": "DJF", "running_mean": 3},
        {"detrend": "global_mean", "smooth_121": True, "low_pass": 6},
    ],
    ids=str,
)
def test_by_member_prepares_each_as_if_it_were_alone(unlike, options):
    prepare = Preparation(by_member=True, **options)
    found = prepare.fit_transform(unlike)
    assert found.dims == ("time", "member", "lat", "lon")
    alone = Preparation(**options).fit_transform(unlike.sel(member="b", drop=True))
    for again in (found, prepare.transform(unlike.sel(member=["c", "b"]))):
        np.testing.assert_allclose(again.sel(member="b"), alone, atol=1e-4)
    np.testing.assert_allclose(prepare.transform(unlike.sel(member="b")), alone, atol=1e-4)


def test_a_stored_model_knows_its_members_and_refuses_others(unlike, tmp_path):
    model = EOF(prepare=Preparation(by_member=True)).fit(unlike)
    model.save(tmp_path / "model.nc")
    again = nlpca.load(tmp_path / "model.nc").transform(unlike.sel(member="c"))
    np.testing.assert_allclose(again, model.scores().sel(member="c"), atol=1e-3)
    for stranger in (run(3), unlike.assign_coords(member=list("abd"))):
        with pytest.raises(InputError, match="only the fitted members"):
            model.transform(stranger)


def test_an_offset_that_makes_a_mode_is_refused_unless_it_is_asked_for(alike, unlike):
    EOF(prepare=Preparation()).fit(alike)
    for model in (EOF(prepare=Preparation()), EOF(), nlpca.Isomap()):
        with pytest.raises(InputError, match=r"different mean states.*by_member=True"):
            model.fit(unlike if model.prepare else nlpca.anomalies(unlike))
    means = EOF().fit(nlpca.anomalies(unlike, by_member=False)).scores().mean("time")
    assert abs(means).max() > 1


@pytest.mark.parametrize(("years", "n_members"), [(1, 12), (3, 2), (5, 2), (10, 2), (3, 8)])
def test_short_runs_of_one_climate_are_not_refused(years, n_members):
    anom, length = nlpca.anomalies(run(4, 120)), 12 * years
    for runs in anom.values.reshape(-1, n_members, length, *anom.shape[1:]):
        EOF().fit(anom[:length].expand_dims(member=n_members).copy(data=runs))


def test_statistics_of_variability_ignore_the_members_mean_states(alike, unlike):
    assert abs(nlpca.asymmetry(unlike).alpha - nlpca.asymmetry(alike).alpha) < 1e-3
    index = nlpca.nino_index(unlike).sel(member="b")
    np.testing.assert_allclose(index, nlpca.nino_index(unlike.sel(member="b")), atol=1e-5)
    linear = nlpca.NLPCA(hidden=1, n_surrogates=0)
    found = nlpca.compare({"alike": alike, "unlike": unlike}, model=linear, n_exchanges=19)
    assert found.distance[1] < 1e-2 and found.difference_p_value[1] > 0.9
