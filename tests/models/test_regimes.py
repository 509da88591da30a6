import pickle
from itertools import pairwise

import numpy as np
import pytest
import torch
import xarray as xr
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import nlpca
from benchmarks import null_records, regime_records
from benchmarks.claims.event_types import two_types
from benchmarks.regime_records import TRIANGLE, true_states
from nlpca import InputError, Regimes, plot
from nlpca.core.clusters.verdict import separate_peaks
from nlpca.core.estimator import Timing


def fitted(data, **options):
    return Regimes(**{"n_surrogates": 19, "n_starts": 10} | options).fit(data)


def verdict(data):
    summary = fitted(data).summary()
    return summary["verdict"].item(), summary["set_aside"].item()


@pytest.fixture(scope="module")
def record():
    return regime_records.states(1, 5 * TRIANGLE, (0.5, 0.3, 0.2))


@pytest.fixture(scope="module")
def model(record):
    return fitted(record)


def test_three_states_are_found_counted_and_labelled(model):
    summary, truth = model.summary(), true_states(1, (0.5, 0.3, 0.2))
    assert summary["verdict"] == "3 separate regimes" and summary["halves_agree"]
    assert "3 separate regimes" in repr(model) and "the same clusters" in repr(model)
    assert np.mean(model.labels() == truth + 1) > 0.97


def test_states_along_a_narrow_axis_are_the_clusters_though_k_means_misses_them():
    data = regime_records.states(2, np.array([[0.0], [7]]), (0.5, 0.5))[:, :4] * [0.25, 4, 3, 3]
    truth = true_states(2, (0.5, 0.5))
    model = fitted(data)
    assert model.summary()["halves_agree"]
    assert adjusted_rand_score(model.labels(), truth) > 0.95
    assert adjusted_rand_score(fitted(data, n_regimes=2).labels(), truth) < 0.1


def test_noise_and_a_bend_have_one_peak():
    assert verdict(null_records.red(0)) == ("no more clustered than noise", "")
    for bent in (null_records.horseshoe, null_records.roll):
        assert verdict(bent(0)) == ("preferred patterns, but one peak", "")


def test_peaks_that_are_no_regimes_are_set_aside():
    noise, months = null_records.red(0, memory=0.3)[:, :3], np.arange(600)[:, None]
    angle = np.cumsum(np.random.default_rng(0).uniform(0.1, 0.4, (600, 1)), 0)
    lingering = angle + 0.45 * np.sin(2 * angle)
    signals = {
        "episode": 8 * (months > 250),
        "season": 8 * (months % 12 < 6),
        "wave": 9 * np.sin(2 * np.pi * months / 28.3) * [1, 0, 0],
        "cycle": 9 * np.c_[np.cos(lingering), np.sin(lingering), 0 * angle],
    }
    for reason, signal in signals.items():
        words, set_aside = verdict(noise + signal)
        assert set_aside == reason and "regimes" not in words


def test_a_time_of_day_and_a_member_are_no_regimes():
    noise = null_records.red(0, memory=0.3)[:, :3]
    hours = noise.assign_coords(time=xr.date_range("2000", periods=600, freq="6h"))
    assert verdict(hours + 8 * (hours["time.hour"] == 12))[1] == "season"
    members = xr.concat([noise[:300], noise[:300].copy(data=noise[300:] + 8)], "member")
    as_given = nlpca.Preparation(anomalies=False, by_member=False)
    assert fitted(members, prepare=as_given).summary()["set_aside"] == "episode"


@pytest.mark.parametrize("seed", [6, 7])
def test_a_winding_cloud_has_no_dip_where_it_is_merely_narrow(seed):
    record = regime_records.ONE_PEAK["daily S"](seed)
    assert verdict(record) == ("preferred patterns, but one peak", "")


def test_a_gap_that_few_samples_of_many_pcs_leave_by_chance_is_no_dip():
    for seed in range(10):
        points = torch.from_numpy(null_records.winters_only(seed).values)
        assert separate_peaks(points, Timing.consecutive(len(points))).count == 1


def test_a_wide_state_is_not_cut_into_strips():
    truth = true_states(0, (0.5, 0.5))[:, None]
    record = regime_records.winters(0, np.ones(10)) * (1 + truth / 2) + 6 * truth * np.eye(10)[0]
    assert verdict(record) == ("2 separate regimes", "")


def test_the_halves_agree_on_states_in_a_row():
    summary = fitted(regime_records.states(0, 5 * regime_records.ROW)[:900]).summary()
    assert summary["n_peaks"] == 3 and summary["halves_correlation"].min() > 0.9


def test_a_wave_within_the_states_does_not_hide_them():
    data, angle = regime_records.states(0, np.array([[0.0], [9]]), (0.5, 0.5)), np.arange(600) / 3
    data = data[:600, :3] + 5 * np.c_[0 * angle, np.cos(angle), np.sin(angle)]
    assert verdict(data) == ("2 separate regimes", "")


def test_the_halves_differ_if_the_states_change(record):
    changed = record.copy()
    changed[1350:] = record.values[1350:, ::-1]
    assert not fitted(changed, n_regimes=3).summary()["halves_agree"]


def test_the_verdict_depends_on_neither_seed_nor_embedding_nor_count():
    data, names = null_records.bent(0)[:150], ["verdict", "p_value", "n_peaks"]
    expected = fitted(data).summary()[names]
    isomap = nlpca.Isomap(n_surrogates=0)
    for options in ({"seed": 5, "n_starts": 1}, {"n_regimes": 4}, {"embedding": isomap}):
        xr.testing.assert_equal(fitted(data, **options).summary()[names], expected)


def test_transitions_skip_gaps_and_members_and_noise_is_as_persistent_as_noise():
    data = null_records.pooled_members(0, null_records.red).drop_isel(time=[50, 51, 120])
    data[2, 7] = np.nan
    model = fitted(data, n_regimes=3)
    labels, expected = model.labels().resample(time="MS").first(), np.zeros((3, 3))
    for series in labels.transpose("member", "time").values:
        for now, following in pairwise(series):
            if np.isfinite(now + following):
                expected[int(now) - 1, int(following) - 1] += 1
    found = model.transitions()
    np.testing.assert_array_equal(found["n_transitions"], expected)
    leaving = 1 - np.diag(expected) / expected.sum(1)
    np.testing.assert_allclose(found["lifetime"], 1 / leaving)
    np.testing.assert_allclose(found["noise_lifetime"].sel(quantile=0.5), 1 / leaving, rtol=0.3)
    np.testing.assert_allclose(model.shares_by_year().sum("regime"), 1)


def test_a_winter_is_one_year(model):
    winter = model.labels().sel(time=slice("1984-12", "1985-02"))
    shares = model.shares_by_year()
    assert shares["year"].values.tolist() == list(range(1981, 2011))
    assert shares["n_samples"].sel(year=[1984, 1985]).values.tolist() == [91, 90]
    np.testing.assert_allclose(shares.sel(year=1985), [np.mean(winter == n) for n in (1, 2, 3)])


def test_maps_are_composites_and_a_saved_model_labels_raw_forecasts(sst, tmp_path):
    raw = sst[:120, ::4, ::6]
    model = fitted(raw, n_regimes=3, prepare=nlpca.Preparation())
    means = nlpca.anomalies(raw).groupby(model.labels()).mean()
    np.testing.assert_allclose(model.patterns(), means.transpose("regime", ...), atol=1e-4)
    model.save(tmp_path / "model.nc")
    ensemble = raw[-5:].expand_dims(member=[1, 2])
    for copy in (nlpca.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        xr.testing.assert_identical(copy.transitions(), model.transitions())
        np.testing.assert_array_equal(copy.predict(ensemble).sel(member=2), model.labels()[-5:])


def test_the_figures_show_the_results(model):
    summary = model.summary()
    view = plot.regime_density(model.embedding_.scores(), summary).axes[0]
    drawn, centroids = np.array([x.get_position() for x in view.texts]), summary["centroid"].values
    np.testing.assert_allclose(*(np.linalg.norm(x[0] - x[2]) for x in (drawn, centroids)), 1e-3)
    (line,) = plot.regime_lifetimes(model.transitions()).axes[0].lines
    np.testing.assert_allclose(line.get_ydata(), model.transitions()["lifetime"])
    (line,) = plot.regime_evidence(model.significance()).axes[0].lines
    assert line.get_xdata()[line.get_ydata().argmax()] == 3


def test_refusals(record):
    few_places = np.random.default_rng(0).integers(3, size=(100, 1)) * [1.0, 2]
    for call, cause in (
        (lambda: Regimes(n_regimes=1), "n_regimes"),
        (lambda: Regimes(n_regimes=range(2, 10**9)), "n_regimes"),
        (lambda: Regimes(n_surrogates=5), "at least 19"),
        (lambda: Regimes(embedding="eof"), "must be a reducer"),
        (lambda: Regimes().labels(), "not fitted"),
        (lambda: fitted(record[:20]), "longer record"),
        (lambda: fitted(few_places, n_regimes=4), "too few distinct"),
        (lambda: fitted(record.values[:40]).shares_by_year(), "not dates"),
    ):
        with pytest.raises(InputError, match=cause):
            call()


def test_event_types_are_tested_within_each_phase():
    for record, expected in [
        (null_records.red(0, 1800), "no more clustered than noise"),
        (two_types(0), "2 separate regimes"),
    ]:
        scores, events = record.rename(series="mode"), nlpca.enso_events(record[:, 0])
        assert nlpca.event_types(scores, events, n_types=2)["verdict"] == expected


def test_the_north_atlantic_has_preferred_patterns_but_one_peak(data_dir):
    pcs = nlpca.open_field(data_dir / "era20c_z500_djf_daily_pcs_1900-2010.nc")
    model = fitted(pcs, n_regimes=4)
    summary, points = model.summary(), pcs.values.astype(float)
    assert summary["verdict"] == "preferred patterns, but one peak"
    inertia = KMeans(4, n_init=5, random_state=0).fit(points).inertia_
    assert 1 - summary["between_share"] <= 1.001 * inertia / points.var(0).sum() / len(points)


def test_the_qbo_is_a_cycle(data_dir):
    winds = nlpca.open_field(data_dir / "qbo_winds_1953-2024.nc", variable="u")
    found = verdict(winds.sel(pressure=[70, 50, 40, 30, 20, 15, 10]))
    assert found == ("preferred patterns, but one peak", "cycle")
