"""A forecaster's skill on years that it was not fitted to, beside three baselines."""

from dataclasses import replace
from functools import reduce

import numpy as np
import xarray as xr

from nlpca.core.forecasting.inverse_model import inverse_model
from nlpca.core.forecasting.ridge import seasonal_spread
from nlpca.core.lags import lag_windows
from nlpca.errors import InputError
from nlpca.grids.axes import picked
from nlpca.models.forecast_inputs import at_months, checked_series, monthly_fields
from nlpca.models.forecaster import Forecaster
from nlpca.notices import gaps_unreported
from nlpca.options import check_count
from nlpca.preprocess.preprocessor import FieldData
from nlpca.preprocess.several import Maps, by_field, each_field, first_field
from nlpca.statistics.skill import normal_forecast, phase_of, skill_of
from nlpca.times.axis import TimeAxis, look_ahead
from nlpca.times.blocks import N_BLOCKS, blocked_folds, fold_gap
from nlpca.times.calendar import describe_span, month_name, month_number

BASELINES = ("persistence", "climatology", "linear_inverse_model")


def hindcast(
    forecaster: Forecaster,
    data: FieldData,
    *,
    n_folds: int | None = None,
    until: int | str | None = None,
) -> xr.Dataset:
    """Forecast the past as if it were unknown, and measure the skill beside simple baselines.

    For each block of starts, a copy of `forecaster` is fitted from the raw data up, without the
    block and without the months that its forecasts are verified in.

    Parameters
    ----------
    forecaster : Forecaster
        Only its options are used.
    data : xarray.DataArray, or a dict or Dataset of several fields
        Raw monthly maps. Anomalies that you computed beforehand have used the test years too.
    n_folds : int, optional
        The number of blocks, 7 by default.
    until : int or str, optional
        Instead, fit once, up to and including this year or month ("2001-06"), and forecast from
        every later month.

    Returns
    -------
    xarray.Dataset
        What `Forecaster.predict` gives, with `observed` (time, lead), each start's `fold`, and the
        `baseline_forecast` (baseline, time, lead) of persistence, climatology and a linear inverse
        model. Along `model` ("forecast" and the baselines) and `lead`:

        - `correlation`, `rmse` and `crps`, the continuous ranked probability score.
        - `brier_skill`: 1 - B / (climatology's B), for the Brier score B over the three phases.
        - `reliability`: the mean squared gap between a probability and the frequency that follows
          it, in five bins (`bin_probability`, `bin_frequency`, `bin_count`). 0 is best.
        - `coverage`: the share of observations inside the 90% interval.

        `skill` holds the same along `measure`, for each `season` of the start and for "all".
        `difference` is the forecast's value less each `baseline`'s. Its 95% interval, from
        `difference_low` to `difference_high`, is a jackknife over blocks of four years or more.

    Examples
    --------
    >>> import nlpca
    >>> result = nlpca.hindcast(nlpca.Forecaster(), nlpca.simulated_pacific(years=40), until=1974)
    >>> bool(result["difference"].sel(measure="rmse", season="all", lead=6).max() < 0.05)
    True
    """
    if not isinstance(forecaster, Forecaster):
        raise InputError(f"hindcast takes a Forecaster and then the data, not {type(forecaster)}.")
    forecaster.check_options()
    fields = monthly_fields(data)
    ahead = max(map(look_ahead, each_field(fields)))  # a preparation smooths only after the cut
    target = forecaster.target
    target = checked_series(target) if isinstance(target, xr.DataArray) else target
    forecaster = replace(forecaster, target=target)
    target_ahead = max(ahead, look_ahead(target))
    reach = int(forecaster.sorted_leads[-1]) + target_ahead
    smoothing = max(own.look_ahead if own else 0 for own in each_field(forecaster.prepare))
    window = fold_gap(ahead, look_ahead=smoothing, look_back=max(forecaster.lags))
    parts = []
    for number, (first, last) in enumerate(_blocks(fields, window, n_folds, until)):
        end = np.inf if until is not None else last + reach + ahead
        try:
            with gaps_unreported():
                fitted = replace(forecaster).fit(_cut(fields, first - ahead, end, inside=False))
                parts.append(_tested(fitted, fields, first, last, window, reach))
        except InputError as error:
            block = f"{month_name(first)} to {month_name(last)}"
            raise type(error)(f"With the starts from {block} held out: {error}") from error
        parts[-1]["fold"] = ("time", np.full(parts[-1].sizes["time"], number))
    return _scored(xr.concat(parts, "time"), reach)


def _blocks(
    fields: Maps, window: int, n_folds: int | None, until: int | str | None
) -> list[tuple[int, int]]:
    """The month numbers of each test block's first and last start."""
    months = reduce(np.intersect1d, [month_number(each["time"]) for each in each_field(fields)])
    if until is None:
        check_count("n_folds", n_folds := N_BLOCKS if n_folds is None else n_folds, least=2)
        starts = months[lag_windows(months, np.zeros_like(months), [window])[0]]
        return [
            (starts[test][0], starts[test][-1])
            for test in blocked_folds(starts, n_folds, gap=0).test
        ]
    if n_folds is not None:
        raise InputError("Give either n_folds, for blocks, or until, for one fit.")
    time = first_field(fields)["time"]
    later = months[
        months > month_number(time)[TimeAxis.of(time).within((None, until), "until")].max()
    ]
    if not len(later):
        raise InputError(f"until={until} leaves nothing to test in {describe_span(time)}.")
    return [(later[0], later[-1])]


def _cut(fields: Maps, first: float, last: float, *, inside: bool = True) -> Maps:
    """The fields inside a span of month numbers, or outside it."""

    def part(field: xr.DataArray) -> xr.DataArray:
        months = month_number(field["time"])
        kept = ((first <= months) & (months <= last)) == inside
        return picked(field, {"time": np.flatnonzero(kept)})

    return by_field(part, fields)


def _tested(
    fitted: Forecaster, fields: Maps, first: int, last: int, window: int, reach: int
) -> xr.Dataset:
    """One block's forecasts, and the baselines' means and spreads, with what was observed."""
    scores = fitted.scores(_cut(fields, first - window, last))
    result = fitted.predict_from_scores(scores)
    months = month_number(result["time"])
    result = result.isel(time=(first <= months) & (months <= last))
    months, dims = month_number(result["time"]), ("time", "lead")
    target = fitted.observed(_cut(fields, first - window - reach, last + reach))
    observed = at_months(target, months[:, None] + fitted.sorted_leads)
    means, spreads = _baselines(fitted, scores.sel(time=result["time"]), target)
    return result.assign(
        observed=(dims, observed, result["forecast"].attrs),
        spread=(dims, fitted.regression_.spread[months % 12]),
        baseline_forecast=(("baseline", *dims), means, result["forecast"].attrs),
        baseline_spread=(("baseline", *dims), spreads),
    )


def _baselines(
    fitted: Forecaster, scores: xr.DataArray, target: xr.DataArray
) -> tuple[np.ndarray, np.ndarray]:
    """(baseline, start, lead) means, and spreads from each one's errors in the training years."""
    leads, trained, known = fitted.sorted_leads, fitted.scores(), fitted.target_
    months = month_number(trained["time"])
    # A smoothed map describes an earlier month than the last one that it has seen.
    described = months - fitted.months_ahead_
    detrended = at_months(known, described) - fitted.regression_.trend_at(described)
    advance = inverse_model(trained.values, months, detrended, leads + fitted.months_ahead_)

    def means(scores: xr.DataArray, series: xr.DataArray) -> np.ndarray:
        starts = month_number(scores["time"])[:, None]
        latest = at_months(series, starts - look_ahead(series))
        advanced = scores.values @ advance + fitted.regression_.trend_at(starts + leads)
        return np.stack(np.broadcast_arrays(latest, known.values.mean(), advanced))

    errors = at_months(known, months[:, None] + leads) - means(trained, known)
    spreads = np.stack([seasonal_spread(each, months) for each in errors])
    return means(scores, target), spreads[:, month_number(scores["time"]) % 12]


def _scored(tested: xr.Dataset, reach: int) -> xr.Dataset:
    tested = tested.assign_coords(baseline=list(BASELINES))
    plain, threshold = tested.reset_coords(drop=True), tested.attrs["threshold"]
    observed = plain["observed"]
    if observed.isnull().all():
        raise InputError("No forecast can be verified: the target is unknown in all their months.")
    normals = {"forecast": (plain["forecast"], plain["spread"])}
    for name in BASELINES:
        baseline = plain.sel(baseline=name, drop=True)
        normals[name] = baseline["baseline_forecast"], baseline["baseline_spread"]
    methods = {
        name: normal_forecast(mean, spread, -threshold, threshold, observed)
        for name, (mean, spread) in normals.items()
    }
    skill = skill_of(methods, observed, phase_of(observed, -threshold, threshold), reach=reach)
    return tested.drop_vars(["spread", "baseline_spread"]).assign(skill)
