"""Every public function of dated data, on every kind of time axis and every pair of them.

A row gives a call and what it must return by plain NumPy, or the `Refusal` that it must raise.
To add a function, write a row under `@alone` or `@paired`, or name it in `UNDATED`.
"""

import logging
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import signal
from sklearn.dummy import DummyClassifier

import nlpca
from nlpca import EOF, InputError, Preparation
from tests.times.kinds import KINDS, Refusal, both_on_longer, put_on, why_unlike, why_unpaired

MONTHLY = KINDS["monthly"]
NOT_MONTHLY = Refusal("needs monthly")
ALONE, PAIRED = {}, {}
# These take no dates, or only a result or a model that a function in the table has made.
UNDATED = {
    *("ConvergenceError", "IndexUnavailableError", "InputError", "NotEnoughMemoryError"),
    *("Monitor", "Reason", "SSVM", "bootstrap", "fetch", "load", "lorenz63", "plot"),
    *("simulated_curve", "simulated_index", "simulated_pacific"),
    *(f"plot.{name}" for name in nlpca.plot.__all__ if "maps" in name),
    *("plot.alpha_ranking", "plot.compared_curves", "plot.compared_patterns", "plot.curve"),
    *("plot.eof_spectrum", "plot.error_differences", "plot.errors_by_dimension"),
    *("plot.errors_by_k", "plot.event_distances", "plot.forecast_skill", "plot.held_out_variance"),
    *("plot.plume", "plot.reliability", "plot.residual_variance", "plot.sections_by"),
    *("plot.significance", "plot.skill_by_lead", "plot.skill_by_season", "plot.surface"),
    *("plot.regime_density", "plot.regime_evidence", "plot.regime_lifetimes"),
    *("plot.bend_ranking", "plot.sweep", "plot.widths"),
    "plot.skill_by_month",
}


def rows(table):
    def for_names(*names):
        return lambda row: table.setdefault(row.__name__, (row, names))[0]

    return for_names


alone, paired = rows(ALONE), rows(PAIRED)


def check(call, expected):
    if isinstance(expected, Refusal):
        with pytest.raises(InputError, match=expected):
            call()
    else:
        np.testing.assert_allclose(call(), expected, atol=1e-5)


@pytest.fixture(autouse=True)
def quietly(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.ERROR, "nlpca")
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row", ALONE)
def test_on_one_axis(row, kind):
    for cell in ALONE[row][0](KINDS[kind]):
        check(*cell)


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize("row", PAIRED)
def test_on_two_axes(row, first):
    for second in KINDS.values():
        for cell in PAIRED[row][0](KINDS[first], second):
            try:
                check(*cell)
            except BaseException as error:
                error.add_note(f"The second axis is {second.name}.")
                raise


def test_no_public_function_is_missing():
    public = {*nlpca.__all__, *(f"plot.{name}" for name in nlpca.plot.__all__)}
    tested = {name for _, names in (*ALONE.values(), *PAIRED.values()) for name in names}
    assert public == tested | UNDATED


def one_record(data):
    return data.isel(member=0, missing_dims="ignore")


def as_scores(kind):
    return one_record(kind.field).rename(station="mode").assign_coords(mode=[1, 2, 3])


def as_map(kind, values, units="degC", lon=range(0, 360, 10)):
    """The same series in every cell of the tropics."""
    lat = np.arange(-20.0, 21, 5)
    maps = np.broadcast_to(np.asarray(values)[:, None, None], (len(values), len(lat), len(lon)))
    field = kind.dated(maps.copy(), ("lat", "lon"), attrs={"units": units})
    return field.assign_coords(lat=lat, lon=list(lon))


def cycle_design(kind):
    """Each month's own mean or, for shorter steps, four harmonics for each time of day."""
    if kind.days >= 30:
        return np.eye(12)[kind.months % 12]
    month, day = kind.months % 12, kind.start % 31 // 1
    days = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])[month] + day
    days = (
        (30 * month + day) * 365 // 360
        if kind.name == "360-day"
        else days - (month == 1) * (day == 28)
    )
    angles = np.outer(days + 1, np.arange(1, 5)) * 2 * np.pi / 365
    waves, is_noon = np.c_[np.ones(len(days)), np.cos(angles), np.sin(angles)], kind.start % 1 > 0
    return np.c_[waves * is_noon[:, None], waves * ~is_noon[:, None]]


def departures(kind, values):
    design = cycle_design(kind)
    return values - design @ np.linalg.lstsq(design, values, rcond=1e-7)[0]


def whole_windows(kind, length):
    """(window, place) rows of each run of steps without a hole. Winters follow each other."""
    steps = kind.steps // 4 if kind.name == "winters" else kind.steps
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(len(steps)), length)
    return windows[np.ptp(steps[windows], axis=1) == length - 1]


def correlation(x, y):
    x, y = np.broadcast_arrays(x, y.reshape(-1, *[1] * (x.ndim - 1)))
    return ((x - x.mean(0)) * (y - y.mean(0))).mean(0) / (x.std(0) * y.std(0))


def without_nan(values):
    return values[np.isfinite(values.reshape(len(values), -1)).all(1)]


@alone("as_field", "open_field", "read_index")
def files_keep_the_values_and_their_period(kind):
    kind.series.rename("x").to_netcdf("series.nc")
    expected = (
        Refusal("undeclared") if kind.name == "undeclared" else put_on(MONTHLY, kind, kind.series)
    )
    for read in (nlpca.open_field, nlpca.read_index):
        series = read("series.nc")
        yield lambda: series.dropna("time"), kind.series  # noqa: B023
        yield lambda: nlpca.match_months(series, MONTHLY.series.time), expected  # noqa: B023


@alone("open_field")
def resampling(kind):
    kind.field.rename("x").to_netcdf("field.nc")
    expected = without_nan(put_on(MONTHLY, kind, kind.field)) if kind.days < 30 else kind.field
    yield lambda: nlpca.open_field("field.nc", resample="monthly"), expected


@alone("select_region", "area_mean", "regrid", "smooth_121")
def work_on_maps_keeps_the_period(kind):
    field = as_map(kind, kind.series, lon=[0, 10, 20])
    regridded = nlpca.regrid(nlpca.smooth_121(field), field[:, ::2])
    mean = nlpca.area_mean(nlpca.select_region(regridded, time=(1992, 1995)))
    yield lambda: mean, kind.series[(kind.months >= 1992 * 12) & (kind.months < 1996 * 12)]
    yield lambda: nlpca.match_months(mean, kind.series.time).dropna("time"), mean


@alone("anomalies", "climatology", "nino_index", "box_index")
def the_annual_cycle(kind):
    series, expected = kind.series, departures(kind, kind.series.values)
    if kind.name != "winter-only":  # on which four harmonics are all but collinear
        yield lambda: nlpca.anomalies(series), expected
    expected = nlpca.anomalies(series).values
    yield lambda: nlpca.anomalies(series, climatology=nlpca.climatology(series)), expected
    field = as_map(kind, series, lon=range(185, 250, 5))
    yield lambda: nlpca.nino_index(field), expected
    yield lambda: nlpca.box_index(field, (-5, 5, 200, 210)), expected


@alone("Preparation")
def trends_seasons_and_filters(kind):
    series = kind.series
    line = series.copy(data=kind.middle / 372)
    yield lambda: abs(nlpca.anomalies(line, detrend=1)).max() < 0.02, True

    winters = Refusal("season=None")
    if kind.days <= 90:
        winters = without_nan(put_on(KINDS["winters"], kind, series))
    yield lambda: Preparation(anomalies=False, season="DJF").fit_transform(series), winters

    weights = signal.firwin(7, 1 / 3, window="lanczos", fs=1)[1:-1]
    filtered = series.values[whole_windows(kind, 5)] @ weights / weights.sum()
    low_pass = Preparation(anomalies=False, low_pass=3, filter_length=5)
    yield lambda: low_pass.fit_transform(series), filtered


@alone("running_mean", "cycle_period")
def consecutive_steps(kind):
    means = kind.series.values[whole_windows(kind, 3)].mean(1)
    yield lambda: nlpca.running_mean(kind.series, 3).dropna("time"), means
    long = kind.of_years(40 if kind.days >= 90 else 6)
    steps = long.steps // 4 if kind.name == "winters" else long.steps
    angle = long.dated(np.angle(np.exp(2j * np.pi * steps / 8)))
    yield lambda: round(nlpca.cycle_period(angle)), 8


@alone("oscillation")
def waves(kind):
    long = kind.of_years(40 if kind.days >= 90 else 6)
    steps = long.steps // 4 if kind.name == "winters" else long.steps
    angle = 2 * np.pi * steps / 8
    wave = long.dated(np.c_[np.cos(angle), np.sin(angle)])
    found = nlpca.oscillation(wave.expand_dims(member=2) if kind.has_members else wave)
    yield lambda: (found["significant"], round(found["period"].item())), (True, 8)
    yield lambda: np.cos(one_record(found["phase"]) - angle).min() > 0.95, True


@alone("EOF", "NLPCA", "Isomap")
def lags(kind):
    kind = kind.of_years(30 if kind.days >= 90 else 6)
    field, windows = one_record(kind.field)[:120], whole_windows(kind, 3)
    rows = field.values[windows[windows[:, -1] < 120][:, [0, 2]]].reshape(-1, 6)
    left, _, _ = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    for model in (
        EOF(n_modes=1, lags=[0, 2]),
        nlpca.NLPCA(hidden=1, n_surrogates=0, lags=[0, 2]),
        nlpca.Isomap(n_modes=1, lags=[0, 2], n_neighbors=len(rows) - 1),
    ):
        scores = model.fit(field).scores().values[:, 0]
        yield lambda: abs(correlation(scores, left[:, 0])), 1  # noqa: B023


@alone("Regimes")
def transitions(kind):
    kind = kind.of_years(30 if kind.days >= 90 else 6)
    field, pairs = kind.field[:120], whole_windows(kind, 2)
    model = nlpca.Regimes(n_regimes=2, n_starts=1, n_surrogates=19).fit(field)
    now, following = model.labels().values[pairs[pairs[:, 1] < 120].T]
    counts = [[np.sum((now == a) & (following == b)) for b in (1, 2)] for a in (1, 2)]
    yield lambda: model.transitions()["n_transitions"], counts
    yield lambda: model.predict(field), model.labels()


@alone("held_out_variance")
def held_out_years(kind):
    field = kind.of_years(50 if kind.days >= 90 else 6).field
    model = nlpca.NLPCA(n_modes=3, hidden=1, n_surrogates=0)
    result = nlpca.held_out_variance(model, field, n_folds=2)
    yield lambda: result["pca"], 1
    a_year = 1 if kind.name == "winters" else len(kind.starts(1991))
    yield lambda: result.attrs["gap"], min(a_year, len(field) // 4)


@alone("oni", "roni", "soi", "enso_phase", "known_phase", "enso_events")
def indices_of_months(kind):
    short = kind.of_years(3 if kind.days < 30 else 6)
    series, is_monthly = short.series, kind.is_monthly
    rows = whole_windows(short, 3)
    smooth = departures(short, series.values)[rows].mean(1) if is_monthly else NOT_MONTHLY
    field = as_map(short, series, lon=range(0, 360, 5))
    yield lambda: nlpca.oni(field).dropna("time"), smooth
    # The relative index is rescaled to the size of Nino-3.4, here from a constant share of it.
    relative = field.where(abs(field.lat) <= 5, 0).assign_attrs(units="degC")
    yield lambda: nlpca.roni(relative).dropna("time"), smooth
    east = field.where(field.lon > 180, 0).assign_attrs(units="hPa")
    is_yearly = kind.name in ("winters", "annual", "undeclared")
    yield (
        lambda: nlpca.soi(east).dropna("time"),
        departures(short, series.values) if is_yearly else smooth,
    )

    warm = series.copy(data=1.0 * (short.months // 12 == 1992))
    yield lambda: nlpca.enso_phase(warm), warm if is_monthly else NOT_MONTHLY
    yield lambda: nlpca.known_phase(warm, lag=0), warm if is_monthly else NOT_MONTHLY
    yield lambda: nlpca.enso_events(warm)["months"], [12] if is_monthly else NOT_MONTHLY


@cache
def bent_pacific(kind):
    """Two patterns, of which the second bends with the first."""
    kind, rng = kind.of_years(24 if kind.days >= 90 else 12), np.random.default_rng(2)
    first, noise = rng.normal(size=(2, len(kind.steps)))
    lon = np.arange(160.0, 275, 5)
    patterns = np.array([np.ones(len(lon)), -(lon - lon.mean()) / 200])[:, None] * np.ones((3, 1))
    pcs = np.c_[first, noise - first**2 / 2]
    field = kind.dated(np.tensordot(pcs, patterns, 1), ("lat", "lon"), attrs={"units": "degC"})
    return field.assign_coords(lat=[-5.0, 0, 5], lon=lon), kind


@alone("asymmetry")
def alpha(kind):
    field, _ = bent_pacific(kind)
    anom = nlpca.anomalies(field)[:, 1].values
    left, _, patterns = np.linalg.svd(anom - anom.mean(0), full_matrices=False)
    first, second = (left[:, :2] * np.sign(patterns[:2, :11].sum(1)) * np.sqrt(len(left))).T
    yield lambda: nlpca.asymmetry(field, detrend=False)["alpha"], np.polyfit(first, second, 2)[0]


@alone("analogues", "event_distances", "event_types", "plot.trajectory", "plot.animate_trajectory")
def times_and_events_in_an_embedding(kind):
    scores = as_scores(kind)
    far = kind.end <= kind.start[-1] - 12 * 31
    nearest = np.linalg.norm(scores.values[far] - scores.values[-1], axis=1).min()
    yield lambda: nlpca.analogues(scores, scores.time[-1], n=1)["distance"], [nearest]

    peaks = np.array([1992, 1994]) * 12
    warm = MONTHLY.series.copy(
        data=np.maximum(3 - abs(MONTHLY.months[:, None] - peaks).min(1), 0.0)
    )
    events, reach = nlpca.enso_events(warm), 31 * (kind.days <= 30)
    near = (kind.end > peaks[:, None] * 31 - reach) & (
        kind.start < (peaks[:, None] + 1) * 31 + reach
    )
    points = near @ scores.values / near.sum(1, keepdims=True)
    refusal = Refusal("period=") if kind.name == "undeclared" else None
    distance = np.linalg.norm(points[0] - points[1])
    yield lambda: nlpca.event_distances(scores, events)[0, 1], refusal or distance
    yield lambda: nlpca.event_types(scores, events, n_types=1)["position"], refusal or points

    def ends_at_the_last_sample(axes):
        return any(
            (line.get_xydata()[-1:] == scores.values[-1, :2]).all(1).any() for line in axes.lines
        )

    yield lambda: ends_at_the_last_sample(nlpca.plot.trajectory(scores).axes[0]), True


@paired("match_months")
def matching(a, b):
    expected = why_unpaired(a, b) or put_on(a, b, b.series)
    if (a.name, b.name) == ("winter-only", "annual"):  # days lie within years that they don't fill
        expected = put_on(a, b, b.series)
    yield lambda: nlpca.match_months(b.series, a.field.time), expected


@paired("regress", "composites", "pointwise_correlation", "EOF")
def a_field_and_a_series(a, b):
    field, series = a.field, b.series
    r = high = sign = why_unpaired(a, b)
    before = eof_of(a).scores()
    if not r:
        x, y = both_on_longer(a, field, b, series)
        r, high = correlation(x, y), x[y > y.mean() + 0.1 * y.std()].mean(0)
        scores = both_on_longer(a, before.values[..., 0], b, series)[0]
        sign = np.sign(np.sum((scores - scores.mean(0)).T * (y - y.mean())))
    yield lambda: nlpca.regress(field, series)["correlation"], r
    options = {"season": None, "threshold": 0.1, "false_discovery_rate": None}
    yield lambda: nlpca.composites(field, series, **options)["warm"], high
    if a.days != b.days or a is b:  # otherwise it wants the same labels, or a part of them
        yield lambda: nlpca.pointwise_correlation(field, series), r

    def turned():
        return eof_of(a).align_signs(series).scores().values.flat[0] / before.values.flat[0]

    yield turned, sign


@paired("response", "regress_out")
def a_field_and_the_powers_of_a_series(a, b):
    if MONTHLY not in (a, b):  # the rest are paired by the same code as in `regress`
        return
    a, b = (kind.of_years(12) for kind in (a, b))
    field, series = one_record(a.field), b.series
    quadratic = rest = why_unpaired(a, b)
    if not quadratic:
        y, x = both_on_longer(a, field, b, series)
        quadratic = np.polyfit((x - x.mean()) / x.std(), y, 2)[0]
        known = np.isfinite(x := put_on(a, b, series))
        slope, constant = np.polyfit(x[known], field.values[known], 1)
        rest = field.values[known] - np.outer(x[known], slope) - constant
    yield lambda: nlpca.response(field, series)["quadratic"], quadratic
    yield lambda: nlpca.regress_out(field, series), rest


@cache
def eof_of(kind):
    return EOF(n_modes=1).fit(kind.field)


@paired("EOF", "variance_partition", "pattern_correlation", "phase_composites")
def two_fields(a, b):
    first, second = one_record(a.field), one_record(b.field) + b.series
    share = residual = r = in_phase = why_unpaired(a, b)
    if not share:
        x, y = both_on_longer(a, first, b, second)
        rows = np.hstack([(v - v.mean(0)) / np.sqrt(v.var(0).sum()) for v in (x, y)])
        share = np.linalg.eigvalsh(rows.T @ rows / len(rows))[-1] / 2
        residual = np.mean((x - y) ** 2) / x.var(0).mean()
        r = correlation(x[0], y[0])
        angles, maps = both_on_longer(a, a.series, b, second)
        in_phase = sorted(maps[side, 0].mean() for side in (angles < 0, angles >= 0))
    fields = {"a": first, "b": second}
    yield lambda: EOF(n_modes=1).fit(fields).explained_variance_ratio()[0], share
    if a.days != b.days or a is b:
        yield lambda: nlpca.variance_partition(first, second)["residual"], residual
        yield lambda: nlpca.pattern_correlation(first, second)[0], r
    if b.days > a.days:
        in_phase = Refusal("An angle has no mean")
    angle = np.sign(a.series) * np.pi / 2
    # The slow test of significance sees only the matched axis, so once for each kind will do.
    options = {"n_phases": 2, "false_discovery_rate": 0.05 if a is b else None}
    yield lambda: sorted(nlpca.phase_composites(second, angle, **options)[:, 0].values), in_phase


@paired("CoupledModes")
def coupled_fields(a, b):
    if MONTHLY not in (a, b):  # the rest are matched by the same code as in `EOF`
        return
    a, b = (kind.of_years(12) for kind in (a, b))
    fields, share = {"a": one_record(a.field), "b": one_record(b.field)}, why_unpaired(a, b)
    if not share:
        x, y = both_on_longer(a, fields["a"], b, fields["b"])
        squares = np.linalg.svd((x - x.mean(0)).T @ y)[1] ** 2
        share = squares / squares.sum()
    model = nlpca.CoupledModes(n_surrogates=0, n_folds=0)
    yield lambda: model.fit(fields).summary()["covariance_share"], share


@cache
def prepared_model(kind):
    return EOF(n_modes=1, prepare=Preparation()).fit(kind.field)


@paired("EOF", "Preparation")
def new_data(a, b):
    plain, field = eof_of(a), b.field
    centred = field.values - a.field.values.reshape(-1, 3).mean(0)
    yield lambda: plain.transform(field), why_unlike(a, b) or centred @ plain.components().values.T

    # Its own values, on the other's dates, must lose its own annual cycle.
    model, expected = prepared_model(a), why_unlike(a, b)
    if a.name == "winter-only" and not expected and a is not b:
        expected = Refusal("climatology lacks")
    if not expected:
        normals = (one_record(a.field) - one_record(model.prepared(a.field))).values
        known = put_on(b, a, normals)
        expected = without_nan(one_record(field).values - known)
        if "360-day" in (a.name, b.name) and a is not b:  # whose year is stretched by up to 2 days
            yield (
                lambda: abs(model.prepared(field)[np.isfinite(known[:, 0])] - expected).max() < 0.1,
                True,
            )
            return
        yield lambda: one_record(model.prepared(field))[np.isfinite(known[:, 0])], expected
    else:
        yield lambda: model.transform(field), expected


def commonest(labels, axis):
    """Of 0 and 1. A tie is as near to the one as to the other, and goes to the first."""
    return labels.mean(axis) > 0.5


@paired("cross_validate", "PhaseClassifier", "plot.embedding", "plot.series")
def labels(a, b):
    # Classes last some years, so that every kind of period can have both.
    phase = b.series.copy(data=1.0 * ((b.middle // 372 % 2 == 0) ^ (b.series.values > 1)))
    expected = why_unpaired(a, b)
    if not expected or (a.name, b.name) == ("winter-only", "annual"):
        expected = put_on(a, b, phase, commonest)
    refusal = expected if isinstance(expected, Refusal) else None
    field, always_warm = one_record(a.field), DummyClassifier(strategy="constant", constant=1)
    options = {"embedding": EOF(n_modes=1), "classifier": always_warm}
    model = nlpca.PhaseClassifier(**options)
    yield lambda: model.fit(field, phase).score(field, phase), refusal or np.nanmean(expected)
    if MONTHLY not in (a, b):  # the rest match labels by the same code, and take far longer
        return
    if a.days < 90:  # a few years cannot fill two folds with both classes
        folds = {"protocol": "paper", "n_folds": 2, "n_repeats": 1}
        validate = lambda: nlpca.cross_validate(field, phase, **options, **folds)  # noqa: E731
        yield lambda: 1 - validate()["test_error_by_month"], expected

    def n_warm():
        lines = nlpca.plot.embedding(as_scores(a)[:, :2], phase).axes[0].lines
        return sum(len(line.get_xdata()) for line in lines if "Niño" in line.get_label())

    yield n_warm, refusal or np.nansum(expected)

    def r():
        title = nlpca.plot.series(as_scores(a)[:, :1], b.series).axes[0].get_title("left")
        return float(title.partition("r = ")[2].replace("\N{MINUS SIGN}", "-"))

    if not refusal:
        known = np.isfinite(index := put_on(a, b, b.series))
        refusal = round(correlation(field.values[known, 0], index[known]), 2)
    yield r, refusal


@paired("Forecaster", "hindcast")
def targets(a, b):
    a, b = (kind.of_years(12 if a.is_monthly else 6) for kind in (a, b))
    options = {"leads": [1], "lags": [0], "embedding": EOF(n_modes=1), "ridge": 1.0}
    model = lambda: nlpca.Forecaster(target=b.series, **options)  # noqa: E731
    expected = without_nan(put_on(a, b, b.series)) if b.days <= 30 else NOT_MONTHLY
    if b.days <= 30 and (not a.is_monthly or a.has_members):
        expected = Refusal("needs one record") if a.has_members else NOT_MONTHLY
    if b.name == "winter-only" and not isinstance(expected, Refusal):
        expected = Refusal("every calendar month")
    yield lambda: model().fit(a.field).target_, expected
    if not isinstance(expected, Refusal):
        months = MONTHLY.of_years(12)
        later = a.months[a.months >= 2001 * 12] + 1 - months.months[0]
        expected = np.r_[put_on(months, b, b.series), np.nan][later]
    if a.name == "monthly" or b.name == "monthly":
        yield lambda: nlpca.hindcast(model(), a.field, until=2000)["observed"][:, 0], expected


@cache
def forecast_of(kind):
    """Runs of two steps from 1 January of 1992 to 1995, and which times they are valid at."""
    rows = np.searchsorted(kind.start, np.arange(1992, 1996) * 372)[:, None] + np.arange(2)
    units = {0.5: ("hours", 12), 1: ("days", 1), 30: ("months", 1), 360: ("years", 1)}
    unit, size = units[kind.days]
    coords = {"time": kind.dates[rows[:, 0]], "lead": ("lead", [0, size], {"units": unit})}
    return xr.DataArray(np.arange(8.0).reshape(4, 2) ** 2, coords), rows


@paired("verify_forecast", "remove_drift", "plot.forecast_members")
def forecasts(a, b):
    """Leads can be hours, days, months or years. A run of other means has dates and no leads."""
    refusal = why_unpaired(a, b)
    if b.days > a.days:
        refusal = Refusal("Average the forecast")
    truth = None if refusal else put_on(a, b, b.series)
    observed = b.series.expand_dims(mode=[1], axis=1)
    run = a.series.expand_dims(mode=[1], axis=1)[:400]
    if refusal != "in common":
        distance = refusal or abs(truth - a.series.values)[:400]
        yield lambda: nlpca.verify_forecast(run, observed)["distance"], distance
    if a is MONTHLY:
        scores = as_scores(b)[:, :2]
        drawn = lambda: nlpca.plot.forecast_members(as_scores(a)[12:14, :2], scores).axes[0]  # noqa: E731
        path = refusal or put_on(a, b, scores)[12:14]
        yield lambda: drawn().lines[-1].get_xydata(), path
    if (
        a.name not in ("sub-daily", "daily", "360-day", "monthly", "annual")
        or b.name == "undeclared"
    ):
        return
    runs, rows = forecast_of(a)
    errors = refusal or runs.values - truth[rows]
    if not refusal:
        errors = runs.values - np.nanmean(errors, 0)
    if a.name == "monthly" or not np.isnan(truth[rows] if not refusal else 0).any():
        yield lambda: nlpca.remove_drift(runs, observed=b.series), errors


@cache
def compared(kind):
    field, kind = bent_pacific(kind)
    return field[:, :, ::11], kind


@paired("compare")
def records(a, b):
    if MONTHLY not in (a, b) and a is not b:  # `new_data` has every pair, and this uses its check
        return
    (first, _), (second, long) = compared(a), compared(b)
    model = nlpca.NLPCA(hidden=1, n_surrogates=0)
    compare = lambda: nlpca.compare({"a": first, "b": second}, model=model, n_exchanges=19)  # noqa: E731
    yield lambda: compare()["n_samples"][1], why_unlike(a, b) or len(long.steps)
