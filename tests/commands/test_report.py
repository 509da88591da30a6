"""What a report says: its order, its terms, its cautions and its methods."""

import re
import sys

import numpy as np
import pytest
import xarray as xr

import nlpca
from nlpca.commands.evaluate import report_page
from nlpca.commands.train import train
from nlpca.report.kinds import workflow_of
from nlpca.report.references import cited_in
from nlpca.runs.run import Run
from nlpca.runs.wording import box_as_text

PLAIN = "classification.enabled=false"
UNSURE = ("uncertainty.n_resamples=0", "uncertainty.n_folds=0")
# Each term, with the words that must stand at its first use.
TERMS = {
    r"\bPCA\b": r"component analysis \(PCA\)",
    r"\bNLPCA\b": r"Nonlinear PCA \(NLPCA\)",
    r"\bPCs?\b": r"principal components \(PCs\)",
    r"\bEOFs?\b": r"orthogonal functions? \(EOFs?\)",
    r"\bNMSD\b": r"squared distance \(NMSD\)",
    r"\bL\b": r"width L is",
    r"\balpha\b": r"asymmetry, alpha, is",
    r"\bsurrogates?\b": r"surrogates: series of",
    r"\bcandidates?\b": r"A candidate is",
    r"\bFEV\b": "never used",
}


@pytest.fixture(scope="module")
def curved(nlpca_run, results_of):
    return results_of(Run.read(nlpca_run))


def cautions(run):
    """But for those on North's rule, which test_eof_run.py checks."""
    found = workflow_of(run.metrics["kind"])(run).cautions()
    return " ".join(caution for caution in found if "sampling error" not in caution)


def test_each_term_is_defined_where_it_first_appears(curved, words):
    text = words(report_page(curved))
    for term, definition in TERMS.items():
        if first := re.search(term, text):
            defined = re.search(definition, text)
            assert defined and defined.start() <= first.start() < defined.end(), term


def test_the_gains_are_those_of_the_model_and_are_told_apart(curved, words):
    page, run = report_page(curved), curved.run
    gains = next(section for section in page.sections if "add to PCA" in section.title)
    fitted, held_out = gains.parts[0].cells["gain"].astype(float)
    assert fitted == pytest.approx(100 * run.model.summary()["gain"].item(), abs=0.05)
    unseen = run.analyses["held_out"]
    assert held_out == pytest.approx(100 * (unseen["nlpca"] - unseen["pca"]).item(), abs=0.05)
    low, high = 100 * run.analyses["bootstrap"]["gain_interval"].values
    assert f"gains {fitted} points in the fit" in words(page)
    assert f"between {low:.1f} and {high:.1f} points" in words(page)
    r = run.metrics["correlations"]["alpha_1"]["index"]
    assert (
        f"{r:.2f} with Niño-3.4, the mean anomaly over 5°S to 5°N, 170°W to 120°W" in page.summary()
    )


def test_the_methods_follow_the_settings_and_cite_only_what_was_used(curved, fit, results_of, sst):
    methods = report_page(curved).methods
    for setting in ("312 monthly samples", "48 networks", "of 3 units", "19 phase-", "10 block"):
        assert setting in methods
    assert "removed no trend" in methods
    options = "data.detrend=2", "data.base=[1981,2000]", "model.area_weights=false", PLAIN
    other = report_page(results_of(fit(sst, *options, "model.rotation=varimax"))).methods
    for setting in ("climatology of 1981 to 2000", "a quadratic trend", "not weighted", "varimax"):
        assert setting in other
    for text, cited, unused in ((methods, "Kramer", "Kaiser"), (other, "Kaiser", "Kramer")):
        authors = [reference.split(",")[0] for reference in cited_in(text)]
        assert cited in authors and unused not in authors
        assert len(authors) == len(set(re.findall(r"(?:[a-z.] \(?)(\d{4})[);]", text)))


def test_a_linear_mode_gets_one_map_and_no_figure_of_a_gain(
    configure, results_of, sst_file, tmp_path
):
    run = train(configure(f"data.path={sst_file}", "model.hidden=1", *UNSURE), tmp_path)
    figures = {figure.name: figure for figure in report_page(results_of(run)).figures}
    assert not figures.keys() & {"correlation_maps_1", "held_out", "widths_1"}
    ((pattern,),) = (maps.values() for maps in figures["maps_1"].draw.args)
    np.testing.assert_allclose(abs(pattern), abs(run.model.eof.patterns()[0]), atol=3e-3)


def with_trend(sst):
    return sst + xr.DataArray(np.linspace(0, 10, len(sst)), dims="time")


def with_gaps(sst):
    return sst.where(np.random.default_rng(0).random(sst.shape) > 0.2)


def on_the_globe(sst):
    lat, lon = np.linspace(-80, 80, sst.sizes["lat"]), np.linspace(0, 350, sst.sizes["lon"])
    return sst.assign_coords(lat=lat, lon=lon)


@pytest.mark.parametrize(
    ("change", "arguments", "caution"),
    [
        (None, [], None),
        (with_trend, [], "Mode 1 follows a trend"),
        (with_trend, ["data.detrend=true"], None),
        (None, ["data.anomalies=false"], "Mode 1 follows the annual cycle"),
        (with_gaps, [], "20% of the values were missing"),
        (on_the_globe, [], "The domain is global"),
        (on_the_globe, ["data.lat=[-70,70]"], None),
        (on_the_globe, ["data.lat=[-70,70]", "model.area_weights=false"], "not weighted by area"),
    ],
)
def test_a_caution_is_given_only_where_it_applies(fit, sst, change, arguments, caution):
    field = change(sst).assign_attrs(sst.attrs) if change else sst
    found = cautions(fit(field, "model.n_modes=1", PLAIN, *arguments))
    assert caution in found if caution else not found, found


@pytest.mark.parametrize(
    ("p", "borderline"), [(0.005, False), (0.04, True), (0.08, True), (0.3, False)]
)
def test_a_p_near_the_limit_is_called_borderline(curved, monkeypatch, p, borderline):
    summary = curved.run.model.summary().assign(p_value=("mode", [p]), share_at_bound=("mode", [p]))
    monkeypatch.setattr(nlpca.NLPCA, "summary", lambda _: summary)
    assert ("borderline" in cautions(curved.run)) == borderline
    assert ("at one bound" in cautions(curved.run)) == (p > 0.02)


@pytest.mark.parametrize(
    ("gains", "count", "is_fragile"),
    [([1, 1, 0], "2 of 3", False), ([1, 0, 0], "1 of 3", True), ([0, 0, 0], "None of 3", True)],
)
def test_the_headline_takes_in_the_refits(curved, monkeypatch, gains, count, is_fragile):
    run, pca = curved.run, np.full(3, 0.5)
    folds = {"nlpca_by_fold": ("fold", pca + 0.01 * np.array(gains)), "pca_by_fold": ("fold", pca)}
    monkeypatch.setitem(run.analyses, "held_out", xr.Dataset(folds))
    headline = next(workflow_of("nlpca")(run).answer())
    assert f"{count} refits" in headline
    assert headline.startswith("The curve is fragile") == is_fragile


@pytest.mark.parametrize(("p", "verb"), [(0.01, "goes"), (0.3, "is not shown to go")])
def test_a_loop_opens_by_saying_whether_there_is_a_cycle(curved, monkeypatch, p, verb):
    summary = curved.run.model.summary().assign(p_value=("mode", [p]))
    monkeypatch.setattr(nlpca.NLPCA, "summary", lambda _: summary)
    monkeypatch.setattr(Run, "is_circular", True)
    page = workflow_of("nlpca")(curved.run).opening()
    assert "cycle?" in page.question and page.answer[0].startswith(f"The field {verb} round a")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_bars_go_to_a_terminal_and_a_log_gets_a_line_a_stage(
    configure, quick, tmp_path, capsys, monkeypatch, is_terminal
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    run = train(configure("data=lorenz", *quick, "model.penalty=0"), tmp_path)
    printed = capsys.readouterr()
    assert ("\r" in printed.err) == is_terminal
    assert is_terminal or [line[:7] for line in printed.err.splitlines()] == [
        "Fitting",
        *["Refitti"] * 2,
    ]
    assert f"explains {run.model.summary()['fev'].item():.1%} of the variance" in printed.out


def test_a_box_reads_the_same_in_either_convention():
    assert box_as_text([-5, 0], [190, 240]) == box_as_text([-5, 0], [-170, -120])
    assert box_as_text([-5, 0], [180, 240]) == "5°S to 0°, 180° to 120°W"


@pytest.mark.parametrize("axis", ["member", "year"])
def test_the_variance_is_partitioned_along_other_axes(
    configure, results_of, words, sst, tmp_path, axis
):
    years = sst[::12].rename(time="year").assign_coords(year=range(1971, 2006))
    field = years if axis == "year" else xr.concat([sst[:60], 2 * sst[:60]], "member")
    field.to_netcdf(path := tmp_path / "field.nc")
    options = (f"data.path={path}", "data.by_member=false", "model.hidden=1", *UNSURE)
    results = results_of(train(configure(*options), tmp_path))
    for share in results["variance_partition"]["residual"].values.ravel():
        assert f"{share:.1%}" in words(report_page(results))
