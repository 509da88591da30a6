"""Quick, seeded forms of the benchmarks of verdicts, and the sentences that report a verdict."""

from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import nlpca
from benchmarks import known_truths as truths
from benchmarks import null_records as records
from nlpca import NLPCA, Reason
from nlpca.models.nlpca.tables import verdict
from tests.parabola import QUICK, parabola

TESTED = QUICK | {"n_surrogates": 199}
STORED = Path(__file__).parents[1] / "stored"


def failed_test(data):
    return NLPCA(hidden=1).fit(data).summary()["failed_test"].item()


def at_least(count, facts):
    """Whether so many are true. Those that can no longer matter are not worked out."""
    return count in accumulate(map(bool, facts))


@pytest.mark.parametrize("name", records.NULLS)
def test_records_without_a_curve_seldom_pass(name):
    assert at_least(10, (failed_test(records.NULLS[name](seed)) for seed in range(12)))


def test_a_weak_parabola_is_mostly_found():
    assert at_least(16, (not failed_test(records.weak_parabola(seed)) for seed in range(20)))


@pytest.mark.parametrize("bend", [0.75, 2])
def test_a_deep_parabola_is_found_whichever_way_the_eofs_lie(bend):
    assert not any(failed_test(records.weak_parabola(seed, bend)) for seed in range(5))


def test_noise_that_grows_with_pc_1_is_named_as_the_rival():
    fit = NLPCA(**TESTED).fit(records.multiplicative(0))
    test = fit.significance().isel(mode=0)
    assert test["p_whole_record"] <= 0.05 < test["p_mean_bend"] == test["p_value"]
    assert fit.summary()["reason"].item() == Reason.UNEVEN_NOISE and "grows along the" in repr(fit)


def test_the_seed_changes_no_verdict_even_if_the_networks_disagree():
    """An open curve can leave its gap anywhere in a ring."""
    ring = truths.points_near("ring", 0, 200)
    fits = [NLPCA(hidden=[4, 5], n_members=5, seed=seed).fit(ring) for seed in range(3)]
    for fit in fits:
        xr.testing.assert_identical(fit.significance(), fits[0].significance())
        assert not fit.summary()["linear"].item() and not fit.summary()["robust"].item()
        assert "a ring that holds" in repr(fit) and "its exact course is uncertain" in repr(fit)


@pytest.mark.parametrize(
    ("p", "expected"),
    [(0.025, "significant"), (0.03, "marginal"), (0.1, "marginal"), (0.11, "not significant")],
)
def test_a_p_within_a_factor_of_two_of_the_limit_is_marginal(p, expected):
    assert verdict(p, linear=p > 0.05) == expected


def test_a_marginal_record_says_so_in_its_headline():
    fit = NLPCA(**TESTED).fit(records.weak_parabola(15, 0.15))
    assert 0.025 < fit.summary()["p_value"].item() <= 0.1
    assert ", on marginal evidence, and" in repr(fit) and "is significant" not in repr(fit)


def test_a_line_through_several_fields_does_not_speak_for_each():
    fields = {"a": records.red(0, 120), "b": records.red(1, 120)}
    assert "One field may still bend" in repr(NLPCA(hidden=1).fit(fields))
    assert "One field" not in repr(NLPCA(hidden=1).fit(fields["a"]))


def test_the_count_of_networks_is_of_all_settings_and_is_measured_from_the_curve():
    fit = NLPCA(hidden=[2, 3], n_members=10).fit(parabola()[1])
    row, passed = fit.summary().isel(mode=0), int(fit.candidates()["candidate"].sum())
    assert row["n_candidates"] == passed > fit.widths()["n_candidates"].max()
    assert f"{round(row['agreement'].item() * passed)} of the {passed} networks" in repr(fit)
    assert row["robust"] and row["n_settings"] == 6


def test_a_line_is_not_robust_and_says_what_bend_it_could_have_shown():
    short, long = (NLPCA(hidden=1).fit(records.red(0, months)) for months in (600, 6000))
    assert not short.summary()["robust"].item() and not short.widths()["robust"].any()
    least = short.summary()["least_bend"].item()
    assert f"would have to hold about {least:.1%}" in repr(short)
    assert 4 < least / long.summary()["least_bend"].item() < 25


def test_a_small_bend_in_a_long_run_is_slight():
    series = records.red(0, 3000, 0.5)
    series[:, 1] += 0.06 * series[:, 0] ** 2
    assert "Mode 1 is slightly curved" in repr(NLPCA(**TESTED).fit(series))
    assert "Mode 1 is curved" in repr(NLPCA(**TESTED).fit(parabola()[1]))


def test_the_year_that_holds_much_of_the_bend_is_named():
    series = records.red(0, 600, 0.5)
    series.loc["1983"][:, 0] = np.tile([3, -3], 6)
    series[:, 1] += 0.25 * series[:, 0] ** 2
    fit = NLPCA(**TESTED).fit(series)
    influence = fit.significance()["influence"].sel(mode=1)
    assert influence.idxmax() == 1983 and influence.sizes["year"] == 50
    assert f"shrinks by {influence.max().item():.0%} without 1983" in repr(fit)


@pytest.mark.parametrize("lags", [None, [0, 1]])
def test_white_noise_joined_to_a_bent_field_is_not_called_bent(lags):
    bent = records.weak_parabola(0, 0.3)
    white = bent.pad(series=(0, 90)).copy(data=np.random.default_rng(0).normal(size=(540, 100)))
    fit = NLPCA(**TESTED, lags=lags).fit({"bent": bent, "white": white})
    test = fit.significance().sel(mode=1)
    assert test["field_p_value"].sel(field="bent") < 0.05 < test["field_p_value"].sel(field="white")
    gains = fit.explained_variance_by_field() - fit.eof.explained_variance_by_field()
    np.testing.assert_allclose(test["field_gain"], gains.sel(mode=1), atol=1e-6)
    assert "in white (not significant" in repr(fit)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_fit_claims_only_the_tests_that_it_had(version):
    fit = nlpca.load(STORED / f"format_{version}/nlpca/model.nc")
    assert "did not test it against noise that is skewed" in repr(fit)
    assert "It is robust at L = 3" in repr(fit) and "seldom bends as much, even" not in repr(fit)
    fresh = NLPCA(**QUICK).fit(parabola()[1])
    assert set(fit.summary()) == set(fresh.summary())
    assert set(fit.significance()) == set(fresh.significance())


def test_a_stored_line_is_not_robust():
    row = nlpca.load(STORED / "format_1/nlpca/model_surface.nc").summary()
    assert row["linear"].item() and not row["robust"].item()


# The limits are the largest distances at which nlpca 0.1.0 found them, in ten sets.
@pytest.mark.parametrize(("shape", "limit"), [("horseshoe", 0.057), ("S", 0.052), ("ring", 0.034)])
def test_known_shapes_are_found(shape, limit):
    fit = NLPCA(circular=shape == "ring").fit(truths.points_near(shape, 0))
    assert truths.distance_from_truth(fit, shape) < limit


def test_twelve_zeroed_cells_in_one_month_are_named_and_make_no_curve():
    sst = 27 + 0.5 * records.red(1).values @ np.random.default_rng(0).normal(size=(10, 200))
    sst[305, :12] = 0
    fit = NLPCA(**TESTED).fit(records.red(1).pad(series=(0, 190)).copy(data=sst))
    row = fit.summary().isel(mode=0)
    assert row["linear"] and row["reason"] in (Reason.NOISE, Reason.ONE_EPISODE)


def test_the_reason_names_the_month_of_an_outlier():
    series = records.red(0)
    series.loc["1983-02-01"] = np.r_[6, 9, np.zeros(8)]
    fit = NLPCA(**TESTED).fit(series)
    assert fit.summary()["reason"].item() == Reason.ONE_EPISODE and fit.summary()["linear"].item()
    assert "rests on 1983-02 alone" in repr(fit) and "significant" not in repr(fit)


def test_a_bend_made_by_trends_says_that_detrending_removes_it():
    series = records.two_trends(0)
    fit = NLPCA(**TESTED).fit(series)
    assert fit.summary()["reason"].item() == Reason.TREND and "detrend=2" in repr(fit)
    assert failed_test(nlpca.anomalies(series, detrend=2)) == Reason.NOISE


@pytest.mark.parametrize("anomalies", [False, True])
def test_values_at_a_bound_are_pointed_out(anomalies):
    plain = records.red(0)
    rain = plain.clip(min=0)
    for data, share in ((rain, 0.5), (plain, 0), (plain.round(1), 0)):
        fit = NLPCA(hidden=1, n_surrogates=0).fit(nlpca.anomalies(data) if anomalies else data)
        assert fit.summary()["share_at_bound"].item() == pytest.approx(
            share, abs=0.1 if share else 0.01
        )
        assert ("sit at one bound" in repr(fit)) == bool(share)


def test_a_linear_mode_is_never_called_significant():
    fit = NLPCA(hidden=1).fit(parabola()[1])
    assert fit.summary()["verdict"].item() == "not Gaussian, but no curve found"
    assert "no reproducible curve" in repr(fit) and "significant" not in repr(fit)


def test_robust_is_said_only_beside_a_small_nmsd():
    options = {"hidden": 8, "n_members": 60, "selection": "monahan", "n_surrogates": 0}
    for data, robust in (
        (parabola()[1], True),
        (np.random.default_rng(0).normal(size=(300, 4)), False),
    ):
        fit = NLPCA(**options, validation="random").fit(data)
        row = fit.summary().isel(mode=0)
        assert row["robust"] == robust == ("It is robust" in repr(fit))
        assert (row["largest_nmsd"] <= 0.05) == robust


def test_scores_beyond_the_fitted_range_are_marked(recwarn):
    fit = NLPCA(**QUICK).fit(parabola()[1])
    assert not fit.maps_along()["extrapolated"].any() and not fit.curve()["extrapolated"].any()
    assert not recwarn.list
    with pytest.warns(UserWarning, match="2 of those asked for lie beyond"):
        assert fit.maps_along([0, 5, 10])["extrapolated"].values.tolist() == [False, True, True]


@pytest.mark.parametrize(("years", "season"), [(("1950", "1985"), None), (("1950", "2022"), "DJF")])
def test_observed_sst_gives_one_plain_arch_at_every_seed(pacific_file, years, season):
    sst = nlpca.open_field(pacific_file, lat=(-19, 19), lon=(125, -69), time=years)
    field = nlpca.Preparation(season=season).fit_transform(sst)
    fits = [NLPCA(seed=seed).fit(field) for seed in (0, 1, 8)]
    assert all(fit.summary()["verdict"].item() == "significant" for fit in fits)
    assert max(map(truths.turning, fits)) <= 200 and truths.largest_nmsd(fits) <= 0.01
