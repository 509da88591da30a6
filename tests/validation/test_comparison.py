import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy.interpolate import CubicSpline
from scipy.signal import lfilter

import nlpca
from nlpca import InputError, plot
from nlpca.preprocess.layout import Layout
from nlpca.validation.comparison_curves import SplineCurve
from tests.made import as_downloaded, kelvin

QUICK = {"hidden": 3, "n_members": 8, "n_surrogates": 19}
LINEAR = nlpca.NLPCA(hidden=1, n_surrogates=0)


def coarse(seed, years=40):
    return nlpca.simulated_pacific(seed=seed, years=years)[:, 6:-5:3, 10:-10:3]


@pytest.fixture(scope="module")
def first():
    return coarse(0)


@pytest.fixture(scope="module")
def found(first):
    finer = as_downloaded(
        kelvin(nlpca.simulated_pacific(seed=1, years=30).convert_calendar("noleap"))
    )
    records = {"first": first, "_finer $x$": finer, "mirror": -first, "copy": kelvin(first)}
    return nlpca.compare(records, model=nlpca.NLPCA(**QUICK))


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_only_the_mirror_image_differs(found):
    for name in ("difference_p_value", "alpha_difference_p_value"):
        assert (found[name] <= 0.05).values.tolist() == [False, False, True, False]
    assert found.regridded.values.tolist() == [False, True, False, False]
    assert found.n_samples.values.tolist() == [480, 360, 480, 480]
    assert (found.verdict == "significant").all() and (found.gain > 0.05).all()
    assert found.distance.sel(dataset=["first", "copy"]).max() < 1e-4


def test_each_record_has_its_own_alpha_and_gain(found, first):
    own, row = nlpca.asymmetry(first), found.sel(dataset="first")
    for name in ("alpha", "alpha_low", "alpha_high"):
        assert row[name] == pytest.approx(own[name].item(), abs=2e-3)
    model = nlpca.NLPCA(**QUICK, prepare=nlpca.Preparation(detrend=2)).fit(first)
    assert row.gain == pytest.approx(model.summary().gain.item(), abs=1e-3)
    plot.curve(model.eof.scores(), row.curve)  # it is in the same basis


def test_the_curves_follow_the_true_one(found, first):
    eof = nlpca.EOF(check_range=False).fit(nlpca.anomalies(first, detrend=2))
    index = nlpca.simulated_index(years=40)
    truth = nlpca.simulated_curve(index).sel(lat=first.lat, lon=first.lon)
    x, y = eof.transform(truth - truth.mean("time")).sortby(index).values.T[:2]
    x, y = (x, y) if x[0] < x[-1] else (x[::-1], y[::-1])
    curve, band = (found[name].sel(dataset="first").values for name in ("curve", "band"))
    assert abs(curve[:, 1] - np.interp(curve[:, 0], x, y)).mean() < 0.06 * np.ptp(curve[:, 1])
    assert (band[0, :, 1] < curve[:, 1]).all() and (curve[:, 1] < band[1, :, 1]).all()
    mirror = found.curve.sel(dataset="mirror").values
    np.testing.assert_allclose(mirror, -curve[::-1], atol=1e-3)


def arch(rng, n_blocks, bend=0.4):
    """Red noise about a parabola, in blocks of 48 steps."""
    noise = lfilter([0.19**0.5], [1, -0.9], rng.standard_normal((48 * n_blocks, 3)), axis=0)
    pcs = noise * [1, 0.4, 0.3] + bend * np.outer(noise[:, 0] ** 2, [0, 1, 0])
    return pcs, np.arange(len(pcs)) // 48


def test_the_spline_is_a_least_squares_fit():
    pcs, blocks = arch(np.random.default_rng(0), 200)
    points, _ = SplineCurve(pcs, blocks, 1.0).with_band(0.9)
    pcs = pcs - pcs.mean(0)
    natural = CubicSpline(np.linspace(-1.5, 1.5, 4), np.eye(4), bc_type="natural")

    def basis(x):
        inside = x.clip(-1.5, 1.5)
        return natural(inside) + natural(inside, 1) * (x - inside)[:, None]

    expected = basis(points[:, 0]) @ np.linalg.lstsq(basis(pcs[:, 0]), pcs)[0]
    np.testing.assert_allclose(points, expected, atol=1e-6)


@pytest.mark.parametrize("amplitude", [0.01, 0.2])
def test_a_record_too_quiet_to_span_the_knots_is_told_from_a_tilted_one_only(amplitude):
    pcs, blocks = arch(np.random.default_rng(0), 20, 0.0)
    quiet = SplineCurve(amplitude * pcs, blocks, 1.0)
    tilted = SplineCurve(amplitude * (pcs + np.outer(pcs[:, 0], [0, 1, 0])), blocks, 1.0)
    assert quiet.difference(quiet, 99, 0)[1] == 1
    assert quiet.difference(tilted, 99, 0)[1] <= 0.05


def test_the_test_is_calibrated_and_has_power():
    rng = np.random.default_rng(0)

    def share_that_differ(bend, n_trials):
        pairs = ((arch(rng, 9), arch(rng, 22, bend)) for _ in range(n_trials))
        curves = ([SplineCurve(*each, 1.0) for each in pair] for pair in pairs)
        return np.mean([a.difference(b, 99, 0)[1] <= 0.05 for a, b in curves])

    assert 0.01 <= share_that_differ(0.4, 300) <= 0.08
    assert share_that_differ(0.0, 20) > 0.8


def test_what_may_be_sst_is_told_once_why_it_has_no_alpha(first, caplog):
    bare = first[:144].drop_attrs().rename("t")
    nlpca.compare({"a": bare, "b": -bare}, model=LINEAR, n_exchanges=19)
    assert caplog.text.count("No alpha") == 1 and "has no units" in caplog.text


def test_members_that_share_a_forcing_seldom_make_curves_differ():
    def curve(rng):
        forcing, blocks = arch(rng, 8, 0.0)
        members = [forcing + arch(rng, 8, 0.0)[0] for _ in range(5)]
        time = xr.date_range("1950-06", periods=len(blocks), freq="MS")
        field = xr.DataArray(np.stack(members, 1), {"time": time}, ("time", "member", "pc"))
        _, rows, samples = Layout.fit(field, dim="time")
        return SplineCurve(rows, samples.year_blocks(), 1.4)

    rng = np.random.default_rng(0)
    assert sum(curve(rng).difference(curve(rng), 39, 0)[1] <= 0.05 for _ in range(20)) <= 3


def test_another_quantity_has_curves_but_no_alpha(first, caplog):
    pressure = first.assign_attrs(units="hPa")
    holed = pressure.where(pressure.lon > 145).assign_attrs(units="hPa")
    found = nlpca.compare({"a": pressure, "b": holed}, model=LINEAR)
    assert found.alpha.isnull().all() and "alpha" not in caplog.text
    assert 0.9 < found.coverage[1] < 1 and found.distance[1] < 0.02
    with pytest.raises(InputError, match="No record has an alpha"):
        plot.alpha_ranking(found)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: f[:, 1:], "does not reach"),
        (lambda f: f[:60], "at least 10"),
        (lambda f: f[::12], "is for monthly data"),
        (lambda f: f.where(f.lon > 200), "land mask"),
        (lambda f: f.assign_attrs(units="hPa"), "cannot be converted"),
        (lambda f: f * 0, "constant"),
        (lambda f: f.values, "DataArray"),
    ],
)
def test_a_bad_record_is_named(first, change, cause):
    with pytest.raises(InputError, match=f"'b' cannot be compared.*{cause}"):
        nlpca.compare({"a": first, "b": change(first)}, model=LINEAR)


@pytest.mark.parametrize(
    "options",
    [
        {"n_exchanges": 10**9},
        {"level": 1},
        {"prepare": True},
        {"model": nlpca.NLPCA(circular=True)},
        {"model": nlpca.NLPCA(prepare=nlpca.Preparation())},
    ],
)
def test_bad_options(first, options):
    with pytest.raises(InputError, match=next(iter(options))):
        nlpca.compare({"a": first}, **options)


def test_the_figures_show_each_record(found):
    figure = plot.compared_curves(found)
    lines = figure.axes[0].lines
    assert len({line.get_color() for line in lines}) == len(figure.legends[0].texts) == 4
    for line, curve in zip(lines, found.curve, strict=True):
        np.testing.assert_allclose(line.get_xydata(), curve[:, :2])
    names = [x.get_text() for x in plot.alpha_ranking(found).axes[0].get_yticklabels()]
    assert names == [x.replace("$", r"\$") for x in found.sortby("alpha").dataset.values]
    assert len(plot.compared_curves(found.sel(dataset="mirror")).axes[0].lines) == 1


def test_curves_of_two_bases_are_not_mixed(found, first, tmp_path):
    anom, other_anom = nlpca.anomalies(first), nlpca.anomalies(coarse(1))
    model, other = (nlpca.NLPCA(**QUICK).fit(each) for each in (anom, other_anom))
    model.save(tmp_path / "model.nc")
    curve = nlpca.load(tmp_path / "model.nc").curve()
    axes = plot.curve(nlpca.EOF(n_modes=3).fit(anom.astype(float)).scores(), curve).axes
    plot.curve(model.eof.transform(other_anom), model.curve(), ax=axes)
    for mixed in (
        lambda: plot.curve(other.eof.scores(), curve),
        lambda: plot.curve(other.eof.scores(), nlpca.bootstrap(model, n_resamples=10)),
        lambda: plot.curve(nlpca.EOF(standardize_scores=True).fit(anom).scores(), curve),
        lambda: plot.curve(other.eof.scores(), other.curve(), ax=axes),
        lambda: plot.compared_curves(found, ax=axes[0]),
    ):
        with pytest.raises(InputError, match=r"EOFs.*nlpca\.compare"):
            mixed()


def test_the_result_is_saved_as_it_is(found, tmp_path):
    found.to_netcdf(tmp_path / "comparison.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "comparison.nc"), found)
