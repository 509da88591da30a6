"""A fitted forecaster's standardised departures, turned into labelled forecasts in its units."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from nlpca.conventions.provenance import SIGNED_PHASES, attrs_of
from nlpca.core.forecasting.normals import Normals
from nlpca.core.forecasting.ridge import seasonal_spread
from nlpca.models.forecast.inputs import by_cell
from nlpca.models.forecast.library import LibraryGuess
from nlpca.models.forecast.regression import Departures, lagged_starts
from nlpca.statistics.skill import normal_forecast, skewed
from nlpca.times.calendar import month_number, month_starts

if TYPE_CHECKING:
    from nlpca.models.forecast.forecaster import Forecaster

_ENSO_THRESHOLD = 0.5
_TERCILE = 0.4307273  # of the standard normal distribution
_OFTEN = 0.1  # of the years
_ROUNDING = 1e-4  # of the anomaly of no rain, relative to its size


def embedded(model: "Forecaster", scores: xr.DataArray) -> xr.DataArray:
    """The embedding's own part of the forecaster's scores, without a library's PCs."""
    return scores[:, : model.embedding_.estimator_.scores_.shape[1]]


def library_guess(model: "Forecaster", scores: xr.DataArray) -> LibraryGuess | None:
    """What any library forecasts from the forecaster's scores."""
    if not model.library_:
        return None
    pcs = scores.values[:, -model.library_.projection.shape[1] :]
    return LibraryGuess(model.library_, pcs, month_number(scores["time"]), model.normals_)


def lead_batches(model: "Forecaster") -> list[np.ndarray]:
    """The leads to work on at once: for maps only one, which bounds the memory."""
    leads = model.sorted_leads
    return np.split(leads, len(leads) if model.definition_.is_field else 1)


def standardised(
    model: "Forecaster", scores: xr.DataArray, target: Departures, leads: np.ndarray
) -> tuple[xr.Variable, np.ndarray, np.ndarray]:
    """The dates of the starts, and their (start, lead, cell) means and spreads."""
    fit = model.regression_
    starts, rows = lagged_starts(embedded(model, scores), list(fit.lags), fit.lag_weights)
    places = dict(zip(np.searchsorted(model.sorted_leads, leads).tolist(), leads, strict=True))
    found = fit.predict(starts, target, library_guess(model, scores), places)
    return scores["time"].variable[rows], *found


def distribution(
    model: "Forecaster", time: xr.Variable, means: np.ndarray, spreads: np.ndarray, leads: Any
) -> xr.Dataset:
    """Each forecast's mean, spread, skew, floor and phase edges, labelled and in units.

    `means` and `spreads` are standardised, (start, lead, cell), and may have a first axis `model`.
    """
    normals, valid = model.normals_, month_number(xr.DataArray(time))[:, None] + leads
    normal, scale, floor = normals.at(valid), normals.scale[valid % 12], normals.floor[valid % 12]
    width, threshold = scale * normals.widening, model.threshold
    # A month that never varies, as a desert's dry season, is normal to within rounding.
    rounding = (scale == 0) * (1e-5 * abs(normals.polynomials).max((0, 1)) + 1e-20)
    # Months that are always dry have no errors, which must not narrow their neighbours' spread.
    varies = (normals.scale != 0) | np.isinf(normals.floor)
    if not varies.all():
        dilution = seasonal_spread(1.0 * varies, np.arange(12))
        spreads = spreads / np.where(varies, dilution, 1)[valid % 12]
    attrs: dict[str, Any] = dict(model.embedding_.provenance)
    # ENSO's threshold is for anomalies. A target that was never negative is always beyond it.
    if model.definition_.is_enso and (normals.floor < 0).any():
        threshold = threshold or _ENSO_THRESHOLD
    else:
        attrs |= SIGNED_PHASES
    if threshold:
        skew, attrs["threshold"] = 0 * normals.skew, threshold
        lower, upper = np.full_like(normal, -threshold), np.full_like(normal, threshold)
    else:
        skew = normals.skew
        lower, upper = (
            np.maximum(normal + width * skewed(z, skew), floor) + np.sign(z) * rounding
            for z in (-_TERCILE, _TERCILE)
        )
    counted = _counted_edges(model.target_, normals, threshold)[:, valid % 12]
    lower, upper = np.where(np.isnan(counted[:2]), [lower, upper], counted[:2])
    grid = model.target_.isel(time=0, drop=True)
    described = attrs_of(grid, "long_name", "units")

    def labelled(values: np.ndarray) -> tuple[Any, ...]:
        dims = ("model", "time", "lead")[4 - values.ndim :]
        return (*dims, *grid.dims), values.reshape((*values.shape[:-1], *grid.shape)), described

    arrays = {
        "mean": normal + scale * means,
        "spread": width * spreads + rounding / 10,
        # Bounded as the forecast is, or the bound would correlate with the observed departures.
        "normal": np.maximum(normal, floor),
    }
    # Errors are as skewed as the target only where nothing of it can be forecast.
    arrays |= {"skew": skew * spreads.clip(max=1) ** 3, "floor": floor}
    arrays |= {"lower_edge": lower, "upper_edge": upper}
    arrays |= {"latent_lower": counted[2], "latent_upper": counted[3]}
    coords = {"time": time, "lead": ("lead", leads.copy(), {"units": "months"})}
    variables = {name: labelled(values) for name, values in arrays.items()}
    return xr.Dataset(variables, dict(grid.coords) | coords, attrs)


def forecast_of(found: xr.Dataset, observed: xr.DataArray | None = None) -> xr.Dataset:
    """What `Forecaster.predict` gives, from a `distribution`; with `observed`, its `crps` too."""
    edges = found["lower_edge"], found["upper_edge"]
    result = normal_forecast(
        found["mean"], found["spread"], *edges, observed, skew=found["skew"], floor=found["floor"]
    )
    if (is_counted := found["latent_lower"].notnull()).any():
        latent = normal_forecast(
            *found[["mean", "spread", "latent_lower", "latent_upper"]].values()
        )
        result["probability"] = latent["probability"].where(is_counted, result["probability"])
    for name in ("forecast", "low", "high"):
        result[name].attrs = dict(found["mean"].attrs)
    # Dated only here, once folds are joined: dates are NumPy's only if all lie in 1678 to 2261.
    valid = month_starts(month_number(found["time"])[:, None] + found["lead"].values)
    result = result.assign_coords(valid_time=(("time", "lead"), valid))
    kept = ["normal"] if "threshold" in found.attrs else ["normal", "lower_edge", "upper_edge"]
    return result.assign({name: found[name].variable for name in kept}).assign_attrs(found.attrs)


def _counted_edges(target: xr.DataArray, normals: Normals, threshold: float | None) -> np.ndarray:
    """(4, calendar month, cell): the phases' lower and upper edge, and the latent variable's.

    No smooth distribution has rain's point mass at 0. So in a month that is often at its floor, but
    not always, the phases are counted in the training years, and a forecast shifts a normal
    variable that is cut at those frequencies, as in a probit model. Other months get NaN.
    """
    found, months = np.full((4, *normals.floor.shape), np.nan), month_number(target["time"]) % 12
    for month in np.flatnonzero(np.isfinite(normals.floor).any(1)):
        values, floor = by_cell(target)[months == month], normals.floor[month]
        rounding = _ROUNDING * abs(np.nan_to_num(floor, neginf=0)) + 1e-20
        count = np.isfinite(values).sum(0)
        cells = ((values <= floor + rounding).sum(0) > _OFTEN * count) & (normals.scale[month] > 0)
        values, count, rounding = np.sort(values[:, cells], 0), count[cells], rounding[cells]
        third = (count + 1) // 3
        lower, upper = np.take_along_axis(values, np.stack([third - 1, count - third]), 0)
        # Dry years are below normal, unless they are so many that both terciles are dry.
        inward = np.where(upper - lower > 2 * rounding, rounding, -rounding)
        lower, upper = (-threshold, threshold) if threshold else (lower + inward, upper - inward)
        is_low, is_high = values <= lower, values >= upper
        shares = np.stack([(is_low & ~is_high).sum(0), count - (is_high & ~is_low).sum(0)]) / count
        width = (normals.scale[month] * normals.widening)[cells]
        latent = np.nanmean(values, 0) + width * ndtri(shares).clip(-99, 99)
        found[:, month, cells] = np.broadcast_arrays(lower, upper, *latent)
    return found
