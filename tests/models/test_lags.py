import tracemalloc

import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import nlpca
from nlpca import EOF, NLPCA, InputError
from nlpca.core.autoencoder.significance import assess_significance
from nlpca.core.autoencoder.surrogates import Surrogates
from nlpca.core.lags import lag_windows


@pytest.fixture(scope="module")
def anom():
    return nlpca.anomalies(nlpca.simulated_pacific(years=20)[:, ::3, ::4].astype(float))


def _red_noise(seed, n_months=360, n_series=4):
    shocks = np.random.default_rng(seed).normal(size=(100 + n_months, n_series))
    values = lfilter([1], [1, -0.9], shocks, axis=0)[100:] / np.arange(1, n_series + 1)
    time = xr.date_range("1950-01", periods=n_months, freq="MS")
    return xr.DataArray(values, {"time": time}, ("time", "x"))


@given(
    st.sets(st.tuples(st.integers(0, 2), st.integers(0, 12)), min_size=1),
    st.sets(st.integers(0, 4), min_size=1),
)
def test_no_window_bridges_a_gap_or_two_members(present, lags):
    rows, lags = sorted(present), sorted(lags)
    members, steps = np.transpose(rows)
    ends, windows = lag_windows(steps, members, lags)
    whole = [(m, t) for m, t in rows if all((m, t - n) in present for n in range(lags[-1] + 1))]
    assert [rows[end] for end in ends] == whole
    assert windows.tolist() == [[rows.index((m, t - lag)) for lag in lags] for m, t in whole]


@pytest.mark.parametrize("n_pcs", [None, 8])
def test_extended_eofs_are_those_of_xeofs(anom, n_pcs):
    xeofs = pytest.importorskip("xeofs")
    peer = xeofs.single.ExtendedEOF(
        n_modes=3, tau=3, embedding=4, n_pca_modes=n_pcs, use_coslat=True, solver="full"
    ).fit(anom, "time")
    model = EOF(n_modes=3, lags=range(0, 10, 3), n_lag_pcs=n_pcs or 10**4).fit(anom)
    # xeofs counts lags into the future, and dates a window by its first month.
    theirs = peer.components().transpose("mode", "embedding", ...)[:, ::-1]
    np.testing.assert_allclose(abs(model.components()), abs(theirs), atol=1e-4)
    scores = peer.scores().dropna("time").transpose("time", "mode")
    assert (abs(np.corrcoef(model.scores().T, scores.T).diagonal(3)) > 1 - 1e-6).all()
    if n_pcs is None:
        shares = model.explained_variance_ratio()
        np.testing.assert_allclose(shares, peer.explained_variance_ratio(), rtol=1e-6)


def test_shares_are_of_the_whole_field_however_few_pcs_are_kept(anom):
    few, every = (EOF(n_modes=1, lags=[0, 3], n_lag_pcs=n).fit(anom) for n in (4, 10**4))
    xr.testing.assert_allclose(
        few.explained_variance_ratio(), every.explained_variance_ratio(), rtol=0.01
    )


def test_all_modes_give_back_each_lag_of_new_data():
    noise = _red_noise(0)
    model = EOF(n_modes=12, lags=[0, 2, 5]).fit(noise[:200])
    scores = model.transform(noise[200:])
    assert scores.time[0] == noise.time[205]
    maps = model.inverse_transform(scores)
    assert maps.dims == ("time", "lag", "x")
    np.testing.assert_allclose(maps.sel(lag=2), noise[203:-2], atol=1e-9)
    np.testing.assert_allclose(model.inverse_transform(scores, lag=0), noise[205:], atol=1e-9)


def test_gaps_members_and_bare_arrays_keep_their_labels():
    members = xr.concat([_red_noise(0, 60), _red_noise(1, 60)], "member").copy()
    members[1, 30] = np.nan
    model = EOF(n_modes=2, lags=[0, 4]).fit(members)
    assert model.scores().count("time").values[:, 0].tolist() == [56, 51]
    xr.testing.assert_allclose(model.transform(members[0]), model.scores()[:, 0])
    bare = EOF(lags=[0, 4]).fit(members[0].values)
    assert bare.transform(members[0].values)["sample"].values.tolist() == list(range(4, 60))


def test_memory_does_not_grow_as_cells_times_lags():
    values = np.random.default_rng(0).normal(size=(150, 4000))
    tracemalloc.start()
    model = EOF(n_modes=2, lags=range(60)).fit(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * values.nbytes
    assert model.estimator_.basis_.patterns.shape == (2, 60 * 50)


def test_what_has_no_whole_window_is_refused(anom):
    for lags in (12, [], [-1, 0], [0.5], "03", range(10**9), iter([0, 1])):
        with pytest.raises(InputError, match="lags"):
            EOF(lags=lags)
    with pytest.raises(InputError, match="longer record, or shorter lags"):
        EOF(lags=[0, 3]).fit(anom.sel(time=anom.time.dt.month < 4))
    model = EOF(lags=[0, 3]).fit(anom)
    for data, message in [
        (anom[:3], "needs the 3 time steps before it"),
        (anom[0].expand_dims(member=9), "needs a record along 'time'"),
        (anom[::12], "is for monthly data"),
    ]:
        with pytest.raises(InputError, match=message):
            model.transform(data)
    with pytest.raises(InputError, match="lag=1 is not known"):
        model.inverse_transform(model.scores(), lag=1)


def test_surrogates_are_embeddings_of_surrogates_of_the_source():
    model = EOF(n_modes=3, lags=[1, 4, 9]).fit(_red_noise(0))
    timing, basis = model.timing_, model.estimator_.basis_
    lagging = timing.lagging
    ours = Surrogates(basis.scores, timing).draw(2, np.random.default_rng(0))
    sources = Surrogates(lagging.source, lagging.timing).draw(2, np.random.default_rng(0))
    plain = sources[:, torch.from_numpy(lagging.windows)].flatten(2) @ basis.patterns.T
    torch.testing.assert_close(*(x - x.mean(1, keepdim=True) for x in (ours, plain)))


def test_with_lags_red_noise_seldom_gives_a_curve_and_a_parabola_does():
    def is_curved(noise, seed):
        model = EOF(lags=range(0, 25, 3)).fit(noise)
        series, options = model.estimator_.scores_, {"n_leading": 1, "n_surrogates": 39}
        return assess_significance(series, model.timing_, key=(seed,), **options).failure is None

    assert sum(is_curved(_red_noise(seed), seed) for seed in range(30)) <= 3
    bent = _red_noise(0, 1200)
    bent[:, 1] += 0.15 * bent[:, 0] ** 2
    assert is_curved(bent, 0)


@pytest.mark.parametrize("lags", [range(0, 25, 3), [2, 5, 14]])
def test_one_wild_map_gives_no_curve_though_it_is_in_many_windows(lags):
    for seed in range(6):
        noise = _red_noise(seed)
        noise[100 + seed, :2] += 35
        model = EOF(lags=lags).fit(noise)
        options = {"n_leading": 1, "n_surrogates": 39, "key": (seed,)}
        assert assess_significance(model.estimator_.scores_, model.timing_, **options).failure


def test_a_standing_oscillation_has_a_phase_only_with_lags():
    phase = 2 * np.pi * np.arange(300) / 27
    noise = np.random.default_rng(0).normal(size=(300, 6))
    values = np.outer(np.sin(phase), np.ones(6)) + noise

    def coherence(lags):
        options = {"hidden": 2, "n_members": 5, "n_surrogates": 0, "n_eofs": 4, "penalty": 0}
        angle = NLPCA(circular=True, lags=lags, **options).fit(values).scores().values[:, 0]
        return max(abs(np.exp(1j * (angle + s * phase[-len(angle) :])).mean()) for s in (1, -1))

    assert coherence(range(14)) > 0.95
    assert coherence(None) < 0.8
