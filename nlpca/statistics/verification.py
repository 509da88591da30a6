"""An ensemble forecast against the observations, in an embedding."""

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import source_of
from nlpca.errors import InputError
from nlpca.notices import gaps_unreported
from nlpca.options import check_number
from nlpca.statistics.episodes import complete_scores
from nlpca.statistics.skill import Edge, ensemble_forecast, normal_forecast, phase_of, skill_of
from nlpca.times.averaging import MONTHS_IN, resampled
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import WRITTEN_MONTH, month_number
from nlpca.times.leads import start_keys, valid_time
from nlpca.times.pairing import at_valid_times, known_at

_LEAST_YEARS = 5  # that make a calendar month's mean


def verify_forecast(
    forecast_scores: xr.DataArray,
    observed_scores: xr.DataArray,
    *,
    phases: xr.DataArray | None = None,
    threshold: float | None = None,
) -> xr.Dataset:
    """Measure an ensemble forecast's spread and error in an embedding, at each lead.

    Parameters
    ----------
    forecast_scores : xarray.DataArray
        `model.transform(forecast)`: (member, lead, mode), with one start or several along `time`.
    observed_scores : xarray.DataArray
        The same model's scores, (time, mode). They are matched by valid date, and averaged if
        their time step is shorter than the forecast's.
    phases : xarray.DataArray, optional
        A class for each member and lead, as `PhaseClassifier.predict(forecast)` gives.
    threshold : float, optional
        For the Brier skill and reliability, each mode is cut into three classes at minus and plus
        this value. By default it is cut at the terciles of the observed scores.

    Returns
    -------
    xarray.Dataset
        Along `lead`, as root mean squares over members and starts:

        - `spread`: the distance of the members from their mean.
        - `distance`: from that mean to the observation; NaN where there is none yet.
        - `member_distance`: from the members to the observation.
        - `climatology_distance`: from the observed scores' annual cycle and trend (with fewer than
          five years, their mean) to the observation; the baseline.

        The distances use the `n_verified` starts that have an observation. `spread_by_start` and
        `distance_by_start` keep several starts apart. With `phases`, `phase_share` (lead, phase)
        is the share of members in each class.

        With several starts, there are also the skill measures of `hindcast` for each `lead` and
        `mode`: `correlation`, `rmse`, `crps`, `brier_skill`, `reliability`, `coverage`, `skill`,
        `skill_by_month` and `difference`. Correlations are those of departures from climatology:
        the annual cycle and linear trend of what was observed at that lead or, with fewer than five
        years of starts, of all observed scores. Persistence keeps the departure of the last
        observation before the start. Both baselines are normal distributions with the size of
        their own errors.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=(1981, 2010)))
    >>> scores = anom.sel(lat=0, lon=[180, 250], method="nearest").rename(lon="mode")
    >>> forecast = scores[-6:] + 0.3  # one run, which is off by 0.3 in each of two modes
    >>> nlpca.verify_forecast(forecast, scores)["distance"].values.round(2).tolist()
    [0.42, 0.42, 0.42, 0.42, 0.42, 0.42]
    """
    if threshold is not None:
        check_number("threshold", threshold)
    forecast = as_forecast(forecast_scores)
    history = complete_scores(observed_scores)
    observed = observed_at(forecast, history)
    if (period := TimeAxis.of(forecast).period) in MONTHS_IN:  # for the baselines
        with gaps_unreported():
            history = resampled(history, period)
    usual = _normal(history, history.mean("time"))
    mean = forecast.mean("member")
    squares = xr.Dataset(
        {
            "spread": _squared(forecast - mean).mean("member"),
            "distance": _squared(mean - observed),
            "member_distance": _squared(forecast - observed).mean("member"),
            "climatology_distance": _squared(observed - observed_at(forecast, usual)),
        }
    )
    verified = squares["distance"].notnull()
    squares["climatology_distance"] = squares["climatology_distance"].where(verified)
    starts = [dim for dim in verified.dims if dim != "lead"]
    result = (squares.mean(starts) ** 0.5).assign(n_verified=verified.sum(starts).astype(int))
    if starts:
        result = result.assign({f"{n}_by_start": squares[n] ** 0.5 for n in ("spread", "distance")})
        skill = _skill(forecast, observed, history, usual, threshold)
        result = result.assign(skill.drop_vars(["n_verified", "p_value"]))
    if phases is not None:
        result["phase_share"] = _shares(phases, forecast)
    for variable in result.data_vars.values():
        variable.attrs = {}
    result = result.assign_coords(valid_time=valid_time(forecast))
    result["lead"].attrs = dict(forecast["lead"].attrs)
    result.attrs = source_of(observed_scores) | source_of(forecast_scores)
    return result


def as_forecast(scores: xr.DataArray) -> xr.DataArray:
    """Scores with `member`, `lead` and `mode` axes, and `time` if there are several starts."""
    if not isinstance(scores, xr.DataArray) or "mode" not in (*scores.dims, *scores.coords):
        raise InputError("A forecast's scores are what model.transform(forecast) gives.")
    scores = _along_leads(scores if "mode" in scores.dims else scores.expand_dims("mode"))
    if others := set(scores.dims) - {"time", "member", "lead", "mode"}:
        raise InputError(
            f"The forecast has the axes {sorted(map(str, others))} besides time, member and lead. "
            "Select one of each, or rename the ensemble's axis to `member`."
        )
    return scores.astype(float, keep_attrs=True).transpose(..., "member", "lead", "mode")


def observed_at(forecast: xr.DataArray, history: xr.DataArray) -> xr.DataArray:
    """The observed scores in each period that the forecast describes; NaN where there are none."""
    modes = [each["mode"].values.tolist() for each in (forecast, history)]
    if modes[0] != modes[1]:
        raise InputError(
            f"The forecast has modes {modes[0]} and the observations {modes[1]}. Take both from "
            "one model, with the same modes."
        )
    if "member" in valid_time(forecast).dims:
        raise InputError("The members are valid at different dates. Line them up by lead first.")
    return at_valid_times(history.reset_coords(drop=True), forecast)


def _skill(
    forecast: xr.DataArray,
    observed: xr.DataArray,
    history: xr.DataArray,
    usual: xr.DataArray,
    threshold: float | None,
) -> xr.Dataset:
    """The skill of each mode's ensemble, beside persistence and climatology.

    Climatology is fitted to the verified years, or if they are too few it is `usual`, that of the
    whole `history`. `remove_drift` gives a forecast the observed mean of the verified years, and
    against the whole history's mean that would pass for skill.
    """
    normal = _normal(observed, observed_at(forecast, usual)).reset_coords(drop=True)
    valid = valid_time(forecast).broadcast_like(forecast["time"]).transpose("time", "lead")
    months, starts = month_number(valid), start_keys(forecast)
    forecast, observed = forecast.reset_coords(drop=True), observed.reset_coords(drop=True)
    history = history.reset_coords(drop=True)
    edges: list[Edge] = [
        history.quantile(share, "time").drop_vars("quantile") for share in (1 / 3, 2 / 3)
    ]
    cold, warm = edges if threshold is None else (-threshold, threshold)
    latest, usual = (
        known_at(each, starts, stale=True).assign_coords(time=forecast["time"])
        for each in (history, usual.reset_coords(drop=True))
    )
    persisted = normal + latest - _normal(latest, usual)
    methods = {"forecast": ensemble_forecast(forecast, cold, warm, observed)}
    for name, mean in (("persistence", persisted), ("climatology", normal)):
        spread = ((observed - mean) ** 2).mean("time") ** 0.5
        methods[name] = normal_forecast(mean.broadcast_like(observed), spread, cold, warm, observed)
    reach = int((months - starts[:, None] // WRITTEN_MONTH).max())
    phase = phase_of(observed, cold, warm)
    return skill_of(methods, observed, phase, reach=reach, valid=valid, normal=normal)


def _normal(values: xr.DataArray, otherwise: xr.DataArray) -> xr.DataArray:
    """Each calendar month's mean plus one trend, or `otherwise` if it has too few years."""
    months = xr.DataArray(month_number(values["time"]), dims="time")
    month, known = (months % 12).rename("month"), values.notnull()

    def month_sum(terms: xr.DataArray) -> xr.DataArray:
        return xr.DataArray(terms.groupby(month).sum().sel(month=month).variable)

    opens_month = xr.DataArray(~months.to_index().duplicated(), dims="time")
    has_years = month_sum(known & opens_month) >= _LEAST_YEARS
    count = month_sum(known).where(has_years)
    offset = months - month_sum(known * months) / count
    slope = (offset * values).sum("time") / (known * offset**2).sum("time").clip(min=1)
    normal = (month_sum(values) / count + slope * offset).where(has_years, otherwise.variable)
    return values.copy(data=normal.transpose(*values.dims).values)


def _along_leads(values: xr.DataArray) -> xr.DataArray:
    """The values with `lead` and `member` axes. One dated run counts its leads from its start."""
    if "lead" not in values.dims:
        dates = valid_time(values)
        if "lead" in values.coords and not values["lead"].ndim:
            values = values.assign_coords(valid_time=dates).expand_dims("lead")
            values = values.assign_coords(valid_time=values["valid_time"].expand_dims("lead"))
        else:
            values = values if "time" in values.dims else values.expand_dims("time")
            axis = TimeAxis.of(values)
            units = {"units": "months"} if axis.is_monthly else {}
            lead = xr.Variable("time", axis.steps - axis.steps.min(), units)
            values = values.assign_coords(lead=lead).swap_dims(time="lead")
            values = values.rename(time="valid_time")
    if values.sizes.get("time") == 1:
        values = values.squeeze("time")
    return values if "member" in values.dims else values.expand_dims("member")


def _squared(difference: xr.DataArray) -> xr.DataArray:
    return (difference**2).sum("mode", skipna=False)


def _shares(phases: xr.DataArray, forecast: xr.DataArray) -> xr.DataArray:
    """(lead, phase): each phase's share among the members, of all starts, that have one."""
    frame = forecast.isel(mode=0, drop=True)
    if isinstance(phases, xr.DataArray):
        phases = _along_leads(phases)
    if not (
        isinstance(phases, xr.DataArray)
        and dict(phases.sizes) == dict(frame.sizes)
        and phases["lead"].variable.equals(frame["lead"].variable)
        and (phases.fillna(0) % 1 == 0).all()
    ):
        raise InputError(
            f"`phases` must hold a whole number for each of the forecast's {dict(frame.sizes)}, "
            "as PhaseClassifier.predict(forecast) does."
        )
    classes = np.union1d([-1, 0, 1], phases.values[phases.notnull().values]).astype(int)
    pooled = [dim for dim in phases.dims if dim != "lead"]
    counts = (phases == xr.DataArray(classes, {"phase": classes})).sum(pooled)
    return counts / counts.sum("phase").where(lambda total: total > 0)
