import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sklearn import decomposition, manifold
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from nlpca.datasets.simulated import simulated_pacific
from nlpca.enso.events import enso_phase
from nlpca.enso.indices import nino_index, oni
from nlpca.errors import InputError
from nlpca.models.eof import EOF
from nlpca.models.isomap import Isomap
from nlpca.models.nlpca.model import NLPCA
from nlpca.models.ssvm import SSVM
from nlpca.preprocess.anomalies import anomalies
from nlpca.preprocess.filters import running_mean
from nlpca.preprocess.preparation import Preparation
from nlpca.times.blocks import blocked_folds
from nlpca.validation import search
from nlpca.validation.cross_validation import cross_validate
from nlpca.validation.folds import random_folds
from nlpca.validation.phase_classifier import PhaseClassifier
from tests.stray_devices import stray_tensors_rejected

N = 240
MONTHS = np.arange(N)
both_protocols = pytest.mark.parametrize("protocol", ["blocked", "paper"])


@pytest.fixture(scope="module")
def sst():
    return simulated_pacific().isel(lat=slice(None, None, 2), lon=slice(None, None, 2))


@pytest.fixture(scope="module")
def anom(sst):
    return anomalies(sst).isel(time=slice(60, 60 + N)).astype(float)


@pytest.fixture(scope="module")
def phase(sst):
    return enso_phase(oni(sst))


def run(anom, phase, k=None, nu=100, **options):
    embedding = EOF(n_modes=4) if k is None else Isomap(n_modes=4, n_neighbors=k)
    defaults = {"target": 1, "embedding": embedding, "n_folds": 4, "n_repeats": 2}
    return cross_validate(anom, phase, **defaults | {"classifier": SSVM(nu=nu)} | options)


def bare(anom):
    return anom.stack(cell=("lat", "lon")).dropna("cell").values


def apart_from(test, gap):
    return abs(MONTHS[:, None] - MONTHS[test]).min(1) > gap


@both_protocols
@pytest.mark.parametrize("target", [1, None])
def test_errors_equal_a_plain_scikit_learn_loop(anom, phase, protocol, target):
    rows, labels = bare(anom), phase.sel(time=anom.time).values.copy()
    labels[:3] = np.nan
    used = ~np.isnan(labels)
    result = run(rows, labels, k=15, protocol=protocol, target=target)
    labels = labels if target is None else labels == target
    blocked = protocol == "blocked"
    folds = blocked_folds(MONTHS, 4, gap=12, used=used)
    if not blocked:
        folds = random_folds(MONTHS, 4, n_repeats=2, seed=0, used=used)
    peers = {"": manifold.Isomap(n_neighbors=15, n_components=4), "pca_": decomposition.PCA(4)}
    for fold, (train, test) in enumerate(zip(folds.train, folds.test, strict=True)):
        for prefix, peer in peers.items():
            if blocked or fold == 0:
                peer.fit(rows[apart_from(test, 12)] if blocked else rows)
            scores = peer.transform(rows)
            scores /= scores[train, 0].std()
            machine = LinearSVC(C=50, dual=False, tol=1e-10).fit(scores[train], labels[train])
            for part, mask in (("train", train), ("test", test)):
                error = 1 - machine.score(scores[mask], labels[mask])
                assert result[f"{prefix}{part}_error"].values[fold] == pytest.approx(error)
    assert result.baseline.values.tolist() == ["pca", "majority"]


def test_nothing_in_a_test_block_or_its_gaps_reaches_the_fold(anom, phase, monkeypatch):
    """The second of four blocks is months 60 to 119, so with a lead of 2, 46 to 133 are barred."""
    calls, predict = [], search.predict_by_fold

    def recording(settings, points, labels, n_classes, training, **options):
        seen = training.any(0)
        calls.append((points[:, seen], labels[:, seen], training))
        return predict(settings, points, labels, n_classes, training, **options)

    def second_fold(field, labels):
        calls.clear()
        result = run(field, labels, k=[10, 20], nu=[1, 100], dimensions=[2, 4], lead=2)
        chosen = [name for name in result if "chosen" in name or name.endswith("train_error")]
        quarter = len(calls) // 4
        return result[chosen].sel(fold=2), calls[quarter : 2 * quarter]

    def spoil(first, last):
        field, labels = holed.copy(), phase.copy()
        field[first : last + 1] = 3 * field[first : last + 1].values[::-1] + 1
        labels[60 + first + 2 : 60 + last + 3] *= -1
        return field, labels

    monkeypatch.setattr(search, "predict_by_fold", recording)
    holed = anom.where(np.random.default_rng(0).random(anom.shape) > 0.01)
    expected, expected_calls = second_fold(holed, phase)
    found, found_calls = second_fold(*spoil(46, 133))
    xr.testing.assert_identical(found, expected)
    for before, after in zip(expected_calls, found_calls, strict=True):
        assert all(old.equal(new) for old, new in zip(before, after, strict=True))
    assert not second_fold(*spoil(46, 134))[1][0][0].equal(expected_calls[0][0])


@pytest.mark.parametrize(
    ("options", "gap"), [({"detrend": 2, "standardize": True}, 12), ({"running_mean": 3}, 14)]
)
def test_each_fold_equals_a_whole_model_fitted_apart_from_its_block(sst, phase, options, gap):
    raw, embedding = sst[60 : 60 + N], EOF(n_modes=4, prepare=Preparation(**options))
    result = run(raw, phase, embedding=embedding)
    times = result.time
    for fold, block in enumerate(np.array_split(times.values, 4), 1):
        model = PhaseClassifier(embedding=embedding, classifier=SSVM(), target=1)
        model.fit(raw[apart_from(np.isin(raw.time, block), gap)], phase)
        wrong = (model.predict(raw) != (phase == 1)).sel(time=block)
        np.testing.assert_array_equal(result.test_error_by_month.sel(time=block), wrong)
        assert result.n_train.sel(fold=fold) == len(model.embedding_.scores())


def test_a_test_block_reaches_no_climatology_not_even_the_baseline_s(sst, phase):
    raw, embedding = sst[60 : 60 + N], EOF(n_modes=4, prepare=Preparation())
    spoiled = raw.copy()
    spoiled[60:120:12] += 9
    before, after = (run(field, phase, embedding=embedding) for field in (raw, spoiled))
    for name in ("train_error", "pca_train_error", "nino34_train_error"):
        assert after[name].sel(fold=2) == before[name].sel(fold=2)
        assert not after[name].equals(before[name])


@both_protocols
def test_another_classifier_gives_the_errors_of_the_ssvm_that_it_equals(anom, phase, protocol):
    options = {"k": [10, 20], "dimensions": [2, 4], "target": None, "protocol": protocol}
    found = run(anom, phase, classifier=LinearSVC(C=50, dual=False, tol=1e-10), **options)
    expected = run(anom, phase, **options).drop_dims("nu").drop_vars(["chosen_nu", "pca_chosen_nu"])
    xr.testing.assert_allclose(found, expected)


def test_another_classifier_sees_the_phases_and_may_be_nonlinear():
    rows = np.random.default_rng(0).normal(size=(N, 2))
    ring = np.where(np.hypot(*rows.T) > 1.2, 5, -1)
    options = {"embedding": EOF(n_modes=2), "target": None}
    assert run(rows, ring, classifier=KNeighborsClassifier(), **options).test_error.mean() < 0.15
    constant = run(
        rows, ring, classifier=DummyClassifier(strategy="constant", constant=5), **options
    )
    np.testing.assert_array_equal(constant.test_error_by_month, ring != 5)


def test_the_inner_search_keeps_the_same_gap(anom, phase, monkeypatch):
    gaps, mean_test_error = [], search.GridSearch.mean_test_error

    def recording(*arguments):
        inner = arguments[-1]
        for train, test in zip(inner.train, inner.test, strict=True):
            gaps.append(abs(MONTHS[train, None] - MONTHS[test]).min() - 1)
        return mean_test_error(*arguments)

    monkeypatch.setattr(search.GridSearch, "mean_test_error", recording)
    run(anom, phase, dimensions=[2, 4], lead=2)
    assert min(gaps) == 12 + 2


def test_unrelated_labels_get_no_skill(anom):
    rng = np.random.default_rng(0)
    errors = [
        run(bare(anom), np.repeat(rng.random(N // 8) < 0.5, 8), k=[8, 16], dimensions=[2, 4])
        .test_error.mean()
        .item()
        for _ in range(5)
    ]
    assert np.mean(errors) > 0.45


@both_protocols
def test_related_labels_beat_the_majority_and_the_result_is_writable(
    anom, phase, protocol, tmp_path
):
    plain = Isomap(n_modes=4, n_neighbors=15, min_separation=0)
    result = run(anom, phase, embedding=plain, protocol=protocol, n_folds=None)
    assert result.sizes["fold"] == {"blocked": 7, "paper": 10}[protocol]
    assert result.difference_high.sel(baseline="majority") < 0
    by_month = result.test_error_by_month.mean().item()
    assert by_month == pytest.approx(np.average(result.test_error, weights=result.n_test))
    assert result.source == "simulated"
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)


@both_protocols
def test_each_interval_is_the_corrected_t_interval_of_the_paired_blocks(anom, phase, protocol):
    options = {"lead": 3, "protocol": protocol, "n_folds": 7}
    result = run(anom, phase, k=15, **options)
    excess = result.test_error_by_month - run(anom, phase, **options).test_error_by_month
    by_block = {"pca": [block.mean() for block in np.array_split(excess.values, 7)]}
    for name in ("pca", "nino34", "majority", "persistence"):
        by_fold = (result.test_error - result[f"{name}_test_error"]).values
        assert result.difference.sel(baseline=name) == pytest.approx(by_fold.mean())
        if protocol == "blocked":
            by_block.setdefault(name, by_fold)
    for name, means in by_block.items():
        half = stats.t.ppf(0.975, 6) * np.std(means, ddof=1) * np.sqrt(1 / 7 + 1 / 6)
        row = result.sel(baseline=name)
        assert half > 0
        assert row.difference - row.difference_low == pytest.approx(half)
        assert row.difference_high - row.difference == pytest.approx(half)


@both_protocols
def test_targets_and_curves_equal_separate_runs(anom, phase, protocol):
    result = run(anom, phase, k=[10, 30], target=[1, -1], protocol=protocol)
    for k, target in ((10, -1), (30, 1)):
        alone = run(anom, phase, k=k, target=target, protocol=protocol)
        found = result.test_error_by_k.sel(n_neighbors=k, target=target)
        assert found.item() == pytest.approx(alone.test_error.mean().item())
        chose_k = result.chosen_n_neighbors.sel(target=target) == k
        assert (result.test_error.sel(target=target) == alone.test_error)[chose_k].all()
    if protocol == "paper":
        xr.testing.assert_allclose(
            result.test_error.mean("fold"), result.test_error_by_k.min("n_neighbors")
        )


@both_protocols
def test_the_search_finds_the_dimension_that_holds_the_labels(protocol):
    rows = np.random.default_rng(0).normal(size=(N, 4)) * [27, 9, 3, 1]
    result = run(rows, rows[:, 2] > 0, target=None, dimensions=[1, 2, 3], protocol=protocol)
    assert (result.chosen_dimension == 3).all()
    assert result.test_error_by_dimension.sel(dimension=2) > 0.3 > 0.1 > result.test_error.mean()


def test_a_search_leaves_out_disconnected_graphs():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(N, 6))
    rows[::30, 5] += 100
    result = run(rows, rows[:, 0] > 0, k=[3, 12])
    assert (result.chosen_n_neighbors == 12).all()
    assert result.test_error_by_k.isnull().values.tolist() == [True, False]
    with pytest.raises(InputError, match="connect"):
        run(rows, rows[:, 0] > 0, k=[2, 3])


def test_labels_are_matched_by_month(anom, phase):
    other = phase.convert_calendar("360_day", align_on="date").isel(time=slice(None, 9, -1))
    xr.testing.assert_identical(run(anom, other), run(anom, phase))


def test_bare_labels_follow_the_field_s_own_order(anom, phase):
    backwards = anom[::-1]
    found = run(backwards, phase.sel(time=backwards.time).values)
    xr.testing.assert_identical(found, run(anom, phase))


@pytest.mark.parametrize("lead", [0, 2])
def test_labels_along_year_are_matched_by_year(lead):
    values, years = np.random.default_rng(0).normal(size=(80, 4)), np.arange(1901, 1981)
    field = xr.DataArray(values * [9, 1, 1, 1], {"year": years}, ("year", "station"))
    labels = (field[:, 0].drop_attrs() > 0).assign_coords(year=years + lead)
    result = run(field.drop_sel(year=[1930, 1931]), labels[::-1], lead=lead)
    assert result.n_test.sum() == 78
    assert result.test_error.mean() < 0.1
    with pytest.raises(InputError, match="no year in common"):
        run(field, labels.assign_coords(year=years + 100))


def test_empty_months_are_left_out(anom, phase):
    result = run(anom.where(anom.time != anom.time[70]), phase)
    xr.testing.assert_identical(result, run(anom.drop_isel(time=70), phase))
    assert result.n_test.sum() == N - 1


@pytest.mark.parametrize(
    "embedding", [NLPCA(hidden=2, n_members=4, n_surrogates=0), Isomap(n_landmarks=30)]
)
def test_any_reducer_serves(anom, phase, embedding):
    result = run(anom, phase, embedding=embedding, n_folds=3)
    assert result.test_error.mean() < result.majority_test_error.mean() / 2


def test_neutral_months_can_be_dropped(anom, phase):
    result = run(anom, phase, drop_neutral=True)
    neutral = phase.sel(time=anom.time) == 0
    np.testing.assert_array_equal(result.test_error_by_month.isnull(), neutral)


def test_members_are_pooled_with_their_own_labels(anom, phase):
    members = xr.concat([anom, -anom], "member").assign_coords(member=["a", "b"])
    labels = xr.concat([-phase, phase], "member").assign_coords(member=["b", "a"])
    result = run(members, labels)
    assert result.n_test.sum() == 2 * N
    assert result.difference_high.sel(baseline="majority") < 0


@pytest.mark.parametrize("boolean", [False, True])
def test_persistence_is_the_starting_month_s_own_state(anom, phase, boolean):
    labels = {"phase": phase == -1, "target": None} if boolean else {"phase": phase, "target": -1}
    result = run(anom, **labels, lead=3)
    later = phase.shift(time=-3).sel(time=anom.time) == -1
    wrong = (nino_index(anom) <= -0.445) != later
    np.testing.assert_allclose(result.persistence_test_error, wrong.values.reshape(4, -1).mean(1))


def test_a_lead_uses_nothing_after_the_starting_month(anom, phase):
    spoiled = anom.copy()
    spoiled[90:130] *= -5
    before, after = (run(field, phase, k=15, lead=3) for field in (anom, spoiled))
    changed = before.test_error_by_month != after.test_error_by_month
    assert changed[90:120].any()
    assert not changed[60:90].any()


@pytest.fixture(scope="module")
def noise(anom):
    """A field without memory, and its own sign as the phase: nothing can foretell that."""
    rng = np.random.default_rng(0)
    time = xr.date_range("1901", periods=1200, freq="MS")
    signal = xr.DataArray(rng.normal(size=len(time)), {"time": time})
    grid = xr.zeros_like(anom[0].sel(lat=slice(-8, 8), lon=slice(184, 246)).drop_vars("time"))
    field = signal + grid + 0.1 * rng.normal(size=(len(time), *grid.shape))
    return field.assign_attrs(units="K"), np.sign(signal)


@pytest.mark.parametrize("inside", [False, True])
def test_a_running_mean_cannot_see_the_month_that_it_is_to_foretell(noise, inside):
    field, phase = noise
    embedding = EOF(n_modes=2, prepare=Preparation(running_mean=7) if inside else None)
    field = field if inside else running_mean(field, 7)
    seen, ahead = (run(field, phase, embedding=embedding, lead=lead) for lead in (0, 3))
    for name in ("test_error", "nino34_test_error"):
        assert seen[name].mean() < 0.43 < 0.46 < ahead[name].mean()


def test_a_smoothed_index_cannot_see_ahead_whatever_its_name(noise):
    field, phase = noise
    index = running_mean(nino_index(field), 5)
    assert index.name == "nino34"
    seen, ahead = (run(field, phase, index=index, lead=lead) for lead in (0, 2))
    assert seen.nino34_test_error.mean() < 0.4 < 0.46 < ahead.nino34_test_error.mean()


def test_a_lead_counts_from_the_end_of_a_season(noise):
    field, _ = noise
    embedding = EOF(n_modes=2, prepare=Preparation(season="DJF"))
    after_season = np.sign(running_mean(nino_index(field), 3)).shift(time=2)
    result = run(field, after_season, embedding=embedding, lead=1)
    assert result.n_test.sum() == 99
    assert result.test_error.mean() < 0.1


def test_a_lead_reads_an_index_as_far_back_as_it_has_seen_ahead(anom, phase):
    index = nino_index(anom)
    expected = run(anom, phase, lead=2, index=index.shift(time=3))
    early = index.assign_attrs(look_ahead=3)
    xr.testing.assert_identical(run(anom, phase, lead=2, index=early), expected)
    undeclared = index.shift(time=3).drop_attrs()
    xr.testing.assert_identical(run(anom, phase, lead=2, index=undeclared), expected)
    assert not run(anom, phase, lead=2, index=index).equals(expected)


def test_an_index_is_scored_only_where_it_has_values(anom, phase):
    west = anom.sel(lon=slice(None, 180))
    assert "nino34_test_error" not in run(west, phase)
    result = run(west, phase, index=phase.sel(time=anom.time[60:]))
    np.testing.assert_array_equal(result.nino34_test_error, [np.nan, 0, 0, 0])
    difference = result.difference.sel(baseline="nino34").item()
    assert difference == pytest.approx(result.test_error[1:].mean().item())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda p: p * 0, {}, "one class only"),
        (lambda p: p.clip(max=0), {}, "one class only"),
        (lambda p: p.time == p.time[99], {}, "fold 1 holds one class only"),
        (lambda p: p[:40], {}, "no whole period in common"),
        (lambda p: p.values, {}, "by position"),
        (lambda p: p / 3, {}, "enso_phase"),
        (lambda p: p.astype(str), {}, "numbers or booleans"),
        (lambda p: p.expand_dims(version=2), {}, "Select one series"),
        (lambda p: p, {"protocol": "random"}, "blocked"),
        (lambda p: p, {"lead": -1}, "lead"),
        (lambda p: p, {"dimensions": [5]}, "n_modes=4"),
        (lambda p: p, {"classifier": LinearRegression()}, "scikit-learn classifier"),
        (lambda p: p, {"classifier": LinearSVC}, "an instance"),
        (lambda p: p, {"drop_neutral": "no"}, "True or False"),
        (lambda p: p, {"n_repeats": 10**9}, "at most"),
    ],
)
def test_bad_input_is_named(anom, phase, change, options, message):
    with pytest.raises(InputError, match=message):
        run(anom, change(phase), **options)


@both_protocols
def test_tensors_stay_on_their_device(anom, phase, protocol):
    expected = run(anom, phase, k=[10, 20], protocol=protocol)
    with stray_tensors_rejected():
        xr.testing.assert_identical(run(anom, phase, k=[10, 20], protocol=protocol), expected)


@pytest.mark.gpu
@both_protocols
def test_cuda_matches_the_cpu(anom, phase, protocol):
    cpu, cuda = (
        run(
            anom,
            phase,
            embedding=Isomap(n_modes=4, n_neighbors=15, device=device),
            classifier=SSVM(device=device),
            protocol=protocol,
        )
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(cuda.test_error, cpu.test_error, atol=0.02)
