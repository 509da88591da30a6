import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import signal, stats

import nlpca
from nlpca import InputError, plot
from nlpca.preprocess.layout import Layout
from nlpca.statistics.bend import Anomalies
from nlpca.statistics.estimates import welch_p
from nlpca.validation.comparison_bends import _spread_p_value
from tests.bends import bend_by_polyfit, red_series

QUICK = {"model": nlpca.NLPCA(hidden=1, n_surrogates=0), "n_exchanges": 19}


def test_the_bend_is_a_projection_on_the_references_map():
    first, second = (
        nlpca.anomalies(nlpca.simulated_pacific(seed=seed, years=20)[:, 6:-5:3, 10:-10:4])
        for seed in (0, 1)
    )
    records = {"first": first, "second": 3 * second, "mirror": -first}
    found = nlpca.compare(records, prepare=nlpca.Preparation(), **QUICK)
    ours, theirs = bend_by_polyfit(second), bend_by_polyfit(first)
    np.testing.assert_allclose(found.bend, [1, ours @ theirs / (theirs @ theirs), -1], atol=1e-3)
    assert found.bend_size[1] == pytest.approx(np.linalg.norm(ours), rel=1e-3)
    product = found.bend_correlation * found.bend_size / found.bend_size[0]
    np.testing.assert_allclose(product, found.bend, atol=1e-6)
    assert found.shared_weather.values.round(2)[[0, 2]].tolist() == [1, -1]
    assert abs(found.shared_weather[1]) < 0.6


@pytest.fixture(scope="module")
def found():
    flat = [red_series(seed, 1200).assign_attrs(source_id="flat") for seed in (1, 2)]
    records = {
        "reference": red_series(0, 480, 0.4),
        "flat a": flat[0],
        "half": xr.concat([red_series(seed, 1200, 0.2) for seed in (3, 4, 5)], "member"),
        "perfect": [red_series(seed, 1200, 0.4) for seed in (6, 7)],
        "flat b": flat[1],
        "short": {"r1": red_series(8, 240, 0.4)},
    }
    return nlpca.compare(records, **QUICK)


def test_runs_are_grouped_and_models_ranked(found):
    assert found.dataset.values.tolist()[3:] == ["perfect 1", "perfect 2", "flat b", "short r1"]
    models = found.sel(model=["perfect", "half", "flat", "short"])
    assert found.model.values.tolist()[2:] == ["half", "flat"]
    assert models.n_members.values.tolist() == [2, 3, 2, 1]
    assert models.n_windows.values.tolist() == [5, 7.5, 5, 1]
    np.testing.assert_allclose(models.model_bend[:3], [1, 0.5, 0], atol=0.15)
    assert (models.model_p_value <= 0.05).values.tolist() == [False, True, True, False]
    bends = found.bend.sel(dataset=["flat a", "flat b"])
    assert models.member_spread[2] == pytest.approx(bends.std(ddof=1).item(), abs=1e-6)
    assert models.window_min[2] < bends.min() < bends.max() < models.window_max[2]
    assert found.mean_bend == pytest.approx(models.model_bend.mean().item())


def test_the_p_values_allow_for_the_number_of_models(found):
    records = {"reference": red_series(0, 480, 0.4), "flat": [red_series(n, 1200) for n in (1, 2)]}
    alone, among_four = nlpca.compare(records, **QUICK).model_p_value, found.model_p_value
    rank = int((among_four <= among_four.sel(model="flat")).sum())
    assert among_four.sel(model="flat") == pytest.approx(alone.item() * 4 / rank)


def test_the_figure_shows_each_model_and_member(found):
    plt.switch_backend("agg")
    view = plot.bend_ranking(found).axes[0]
    names = [label.get_text() for label in view.get_yticklabels()]
    assert names == found.model.values.tolist()
    x, y = next(line for line in view.lines if line.get_label() == "members").get_xydata().T
    np.testing.assert_allclose(x[y == names.index("half")], found.member_bend.sel(dataset="half"))
    assert len(plot.bend_ranking(found.sel(model="flat")).axes[0].get_yticks()) == 1
    plt.close("all")


def test_the_interval_covers_the_true_bend():
    covered, samples = [], Layout.fit(red_series(0, 480), dim="time")[2]
    for seed in range(200):
        rows = signal.detrend(red_series(seed, 480, 0.3).values, axis=0)
        bend = Anomalies(rows, rows, samples, trend_degree=1).bend()
        low, high = bend.along(np.eye(4)[1]).stretched_interval(0.9)
        covered.append(low < 0.3 < high)
    assert 0.86 <= np.mean(covered) <= 0.94


def test_each_member_of_a_part_loses_its_own_trend_again():
    members = xr.concat([red_series(seed, 240, 0.3) for seed in (0, 1)], "member")
    _, rows, samples = Layout.fit(members.transpose("time", ...), dim="time")
    part = np.r_[60:240, 300:480]
    alone = np.vstack([signal.detrend(member[60:], axis=0) for member in members.values])
    first = alone @ np.linalg.svd(alone, full_matrices=False)[2][0]
    square = np.polyfit(first, first**2, 1)
    square = first**2 - np.polyval(square, first)
    expected = square @ alone / (square @ square) * first.std()
    found = Anomalies(rows, rows, samples, trend_degree=1).bend_maps([part])[0]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_members_that_share_all_their_weather_count_once():
    reference, run = red_series(0, 480, 0.4), red_series(1, 480, 0.3)
    records = {"reference": reference, "one": run, "list": [run] * 3}
    found = nlpca.compare(records | {"axis": xr.concat([run] * 3, "member")}, **QUICK)
    for name in ("model_bend_low", "model_bend_high", "model_p_value"):
        np.testing.assert_allclose(found[name], found[name].sel(model="one"), rtol=1e-4)
    widths = found.band.diff("bound").mean(("bound", "score", "pc"))
    # Independent members would give 0.58. The ends, which are quantiles, differ a little.
    assert widths.sel(dataset="axis") / widths.sel(dataset="one") > 0.95


def test_opened_runs_are_grouped_as_their_files_declare(tmp_path):
    def opened(seed, variant, experiment):
        attrs = {"source_id": "A", "variant_label": variant, "experiment_id": experiment}
        field = nlpca.simulated_pacific(seed=seed, years=20)[:, 8:-8:5, 10:-10:10]
        field.to_dataset().assign_attrs(attrs).to_netcdf(tmp_path / f"{seed}.nc")
        return nlpca.open_field(tmp_path / f"{seed}.nc")

    control, split = opened(0, "r1", "piControl"), opened(3, "r3", "historical")
    records = {"control": control, "x": opened(1, "r1", "historical")}
    records |= {"y": opened(2, "r2", "historical"), "early": split[:120], "late": split[120:]}
    models = nlpca.compare(records, **QUICK).source_id.values.tolist()
    assert models == ["A piControl", "A historical", "A historical", "early", "late"]


@pytest.mark.parametrize("noise", [0.05, 0.3])
def test_a_reference_drawn_from_the_model_is_seldom_outside_its_spread(noise):
    """With much noise, the reference's score of 1 is well above that of every other window."""
    rng, p_values = np.random.default_rng(0), []
    for _ in range(1000):
        reference, *windows = np.eye(8)[0] + noise * rng.standard_normal((21, 8))
        directions, triangle = np.linalg.qr(np.c_[reference, np.eye(8)])
        windows = windows @ directions / triangle[0, 0]
        p_values.append(_spread_p_value(windows, np.ones(20), 20, stats.sem(windows[:, 0])))
    assert 0.02 < np.mean(np.array(p_values) <= 0.05) < 0.07


def test_welchs_test_is_scipys():
    expected = stats.ttest_ind_from_stats(1.0, 2.0, 9, -0.5, 1.0, 16, equal_var=False).pvalue
    assert welch_p(1.5, (2 / 3, 8), (1 / 4, 15)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        (dict.fromkeys(range(2001)), "at most 2,000"),
        ({"a": [None] * 10**6}, "at most 2,000"),
        ({"a": []}, "runs of 'a'"),
    ],
)
def test_too_many_runs_or_none_are_refused(records, cause):
    with pytest.raises(InputError, match=cause):
        nlpca.compare(records)
