import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

from benchmarks.null_records import red
from nlpca import plot
from nlpca.errors import InputError
from nlpca.models.nlpca.model import NLPCA
from nlpca.validation.uncertainty import bootstrap, held_out_variance
from tests.plot.drawn import assert_fits, line, titles, words


@pytest.fixture(scope="module")
def model(anom):
    return NLPCA(hidden=[1, 2, 3], n_members=8, n_eofs=4, n_surrogates=19, patience=10).fit(anom)


@pytest.fixture(scope="module")
def plane():
    points = np.random.default_rng(0).normal(size=(60, 2)) * [3, 1]
    return NLPCA(hidden=1, n_surrogates=0).fit(points)


def test_the_curve_and_its_band_in_each_plane(model):
    pcs, band = model.eof.scores(), bootstrap(model, n_resamples=10)
    figure = plot.curve(pcs, band)
    assert_fits(figure)
    for ax, pair in zip(figure.axes, ([1, 2], [2, 3], [1, 3]), strict=False):
        np.testing.assert_array_equal(line(ax, "samples").get_xydata(), pcs.sel(mode=pair))
        np.testing.assert_array_equal(line(ax, "NLPCA").get_xydata(), model.curve().sel(pc=pair))
        shares = model.eof.explained_variance_ratio()
        names = tuple(f"PC {n} ({shares.sel(mode=n).item():.1%})" for n in pair)
        assert (ax.get_xlabel(), ax.get_ylabel()) == names
        if 1 not in pair:
            assert not ax.patches
            continue
        np.testing.assert_allclose(
            ax.patches[0].get_path().get_extents().max,
            band["band"].sel(pc=pair).max(["bound", "score"]),
        )
    np.testing.assert_array_equal(
        line(figure.axes[3], "NLPCA").get_data_3d(), model.curve()[:, :3].T
    )
    assert "90% bootstrap band" in words(figure)
    assert "simulated" in words(figure)


def test_a_linear_untested_fit_of_two_features(plane):
    assert len(plot.curve(plane.eof.scores(), plane.curve()).axes) == 1
    assert plot.series(plane.scores()).axes[0].get_xlabel() == "Sample"
    assert "L = 1 (linear)" in words(plot.widths(plane.widths(), plane.summary()))
    with pytest.raises(InputError, match="No mode was tested"):
        plot.significance(plane.significance())
    with pytest.raises(InputError, match="PCs 1 and 2"):
        plot.curve(plane.eof.scores().sel(mode=1), plane.curve())


def test_given_axes(model):
    pcs = model.eof.scores()
    assert len(plot.curve(pcs, model.curve(), ax=plt.axes()).axes[0].get_lines()) == 2
    with pytest.raises(InputError, match=r"Panel 4.*needs projection"):
        plot.curve(pcs, model.curve(), ax=plt.subplots(2, 2)[1])


def test_a_surface_is_cut_to_its_samples(anom):
    flat = NLPCA(n_modes=2, modal=False, hidden=2, n_eofs=3, n_surrogates=0).fit(anom)

    def nodes(*scores):
        ax = plot.surface(flat.eof.scores(), flat.surface(), *scores).axes[0]
        points = line(ax, "NLPCA surface").get_xydata()
        return {tuple(point) for point in points if np.isfinite(point).all()}

    everywhere = {tuple(point) for point in flat.surface().values[..., :2].reshape(-1, 2)}
    assert len(nodes(flat.scores())) > 200
    assert nodes(flat.scores()) < nodes() <= everywhere


@pytest.mark.parametrize("calendar", ["standard", "360_day", "noleap"])
def test_series_match_the_index_by_month_and_show_gaps(calendar):
    time = xr.date_range("0850-01-01", periods=48, freq="MS", calendar=calendar, use_cftime=True)
    values = np.random.default_rng(0).normal(size=48)
    scores = xr.DataArray(values[:, None], {"time": time, "mode": [1]}).drop_isel(time=[20])
    soi = xr.DataArray(7 - 3 * values[6:], {"time": time[6:]}, name="$OI$")
    ax = plot.series(scores, soi).axes[0]
    x, y = line(ax, "score").get_data()
    assert (x[0], x[12]) == (850, 851)
    assert np.isnan(y[20])
    turned = line(ax, r"\$OI\$, rescaled and sign reversed").get_ydata()
    np.testing.assert_allclose(turned[6:], y[6:])
    assert ax.get_title("left") == "Mode 1, r = \N{MINUS SIGN}1.00"


def test_widths_show_what_decides(model):
    table = model.widths().isel(mode=0)
    figure = plot.widths(model.widths(), model.summary())
    likelihood, weights, fev, _ = figure.axes
    for penalty, bars in zip(table["penalty"].values, weights.containers, strict=True):
        row, name = table.sel(penalty=penalty), f"penalty {penalty:g}"
        below_best = row["log_likelihood"] - table["log_likelihood"].max()
        np.testing.assert_allclose(line(likelihood, name).get_ydata(), below_best)
        np.testing.assert_allclose(bars.datavalues, 100 * row["weight"])
        np.testing.assert_allclose(line(fev, name).get_ydata(), 100 * row["fev"])
    assert line(fev, "PCA").get_ydata()[0] == 100 * model.summary()["pca_fev"].item()
    assert_fits(figure)
    with pytest.raises(InputError, match="mode must be"):
        plot.widths(model.widths(), mode=2)


def test_widths_without_a_likelihood_and_with_one_candidate(model):
    table = model.widths().isel(penalty=[0]).drop_vars(["log_likelihood", "weight"])
    table["n_candidates"][:], table["robust"][:] = [[[0], [1], [5]]], [[[True], [False], [True]]]
    table["largest_nmsd"][:] = 0.02
    _, disagreement = plot.widths(table).axes
    np.testing.assert_allclose(line(disagreement, "penalty 0").get_ydata(), [2, np.nan, 2])
    (hollow,) = (x for x in disagreement.lines if x.get_gid() == "not robust")
    assert hollow.get_xdata().tolist() == [2]
    plot.widths(model.widths(), ax=plt.subplots(2)[1])


def test_significance(model):
    test = model.significance().isel(mode=0)
    ax = plot.significance(model.significance()).axes[0]
    assert ax.patches[0].get_data().values.sum() == test.sizes["surrogate"]
    assert line(ax, "the data").get_xdata()[0] == test["statistic"]
    assert f"p = {float(test['p_value']):.2g}" in ax.get_title("left")


def test_held_out_variance(anom):
    options = NLPCA(hidden=2, n_members=4, n_eofs=3, n_surrogates=0, patience=5)
    result = held_out_variance(options, anom, n_folds=2)
    figure = plot.held_out_variance(result)
    for name in ("pca", "nlpca"):
        expected = 100 * np.r_[result[f"{name}_by_fold"], result[name]]
        np.testing.assert_allclose(line(figure.axes[0], name.upper()).get_ydata(), expected)
    assert f"PCA {float(result['pca']):.1%}" in titles(figure)[0]


def test_sweep():
    runs = {"hidden=2": 0.6, r"path=$\x$/" + "long" * 30: 0.7, "failed": None}
    figure = plot.sweep(runs, metric="FEV", baseline=0.5, simulated=True)
    np.testing.assert_array_equal(line(figure.axes[0], "run").get_xdata(), [0.6, 0.7, np.nan])
    assert line(figure.axes[0], "PCA").get_xdata()[0] == 0.5
    assert "simulated" in words(figure)
    assert_fits(figure)
    own = plot.sweep(runs, metric="FEV", baseline={"failed": 0.4}).axes[0]
    np.testing.assert_array_equal(line(own, "PCA").get_xdata(), [np.nan, np.nan, 0.4])


def test_the_figure_opens_on_the_pcs_that_hold_the_bend_and_names_years():
    fit = NLPCA(hidden=1, n_surrogates=0).fit(red(0, 240))
    pcs, bent = fit.eof.scores(), 0 * fit.curve()
    bent[:, 0], bent[:, 4] = bent["score"], 0.1 * bent["score"] ** 2
    first = plot.curve(pcs, bent, years=[1955]).axes[0]
    assert (first.get_xlabel()[:4], first.get_ylabel()[:4]) == ("PC 1", "PC 5")
    assert "1955" in [text.get_text() for text in first.texts]
    (dot,) = (each.get_xydata() for each in first.lines if len(each.get_xdata()) == 1)
    own = pcs.sel(time="1955", mode=[1, 5]).values
    np.testing.assert_allclose(dot[0], own[np.hypot(*own.T).argmax()])

    plot.curve(pcs, bent.roll(pc=1), ax=first)  # it bends in other PCs, but the axes keep theirs
    assert first.get_ylabel()[:4] == "PC 5" and not first.lines[-1].get_ydata().any()
    with pytest.raises(InputError, match="no sample of the year 1900"):
        plot.curve(pcs, bent, years=[1900])
