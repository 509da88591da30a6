"""How unlike El Nino and La Nina are: alpha, the E and C indices, and where each phase peaks."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.sparse.linalg import svds
from scipy.special import stdtr, stdtrit

from nlpca.conventions.provenance import source_of
from nlpca.enso.coverage import IndexUnavailableError, covered_box, dated_map
from nlpca.errors import InputError
from nlpca.grids.axes import map_dims
from nlpca.grids.regions import Span, select_region
from nlpca.grids.regridding import regrid
from nlpca.options import check_share
from nlpca.preprocess.layout import Layout
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.trends import Detrend
from nlpca.times.axis import TimeAxis
from nlpca.times.blocks import jackknife

_NAME = "ENSO's asymmetry"
_LAT, _LON = (-20, 20), (140, 280)
_EQUATOR = (-5, 5)
_NEEDED_LON = (160, 270)  # Nino-4 and Nino-3
_SIGN_LON = (160, 210)  # Nino-4
_N_PCS = 16  # the space in which the two EOFs are refitted
_LEAST_SHARE = 1e-9  # of PC 1's variance; less is rounding


def asymmetry(
    anom: xr.DataArray,
    *,
    model: Any = None,
    lat: Span = _LAT,
    lon: Span = _LON,
    detrend: Detrend = 2,
    level: float = 0.9,
) -> xr.Dataset:
    """Measure how much El Nino differs from the opposite of La Nina, with an interval.

    PCs 1 and 2 of the area-weighted anomalies get unit variance, and signs such that both EOFs are
    positive over 5S-5N, 160E-150W. Then alpha is the least-squares coefficient in
    PC2 = alpha PC1^2 + b PC1 + c (Karamperidou et al. 2017). It is negative where strong warm
    events lie further east than cold ones, and about -0.3 in observations. The eastern and central
    Pacific indices are E = (PC1 - PC2) / sqrt 2 and C = (PC1 + PC2) / sqrt 2 (Takahashi et al.
    2011). The interval comes from a jackknife that leaves out four years at a time, and refits
    the EOFs.

    Parameters
    ----------
    anom : xarray.DataArray
        Ten years or more of SST that covers 5S-5N, 160E-90W. Its mean annual cycle is removed, so
        raw values do as well as anomalies. Ensemble members are pooled, each less its own annual
        cycle and trend.
    model : NLPCA, optional
        A model fitted to SST. The longitudes at which the two ends of its first curve peak are
        then added. The ends are the 1st and 99th percentiles of its scores.
    lat, lon : pairs
        The region of the EOFs, or as much of it as the field holds.
    detrend : {False, True, 1, 2, 3, "global_mean"}
        As for `anomalies`. Left in, the warming of a long record can take the place of EOF 2.
    level : float
        The probability of the interval.

    Returns
    -------
    xarray.Dataset
        `alpha`, its interval `alpha_low` and `alpha_high`, its `alpha_error` with that error's
        `degrees_of_freedom`, and the two-sided `p_value` of alpha = 0. `e_index` and `c_index` are
        (time,). With `model`, also `warm_peak_lon` and `cold_peak_lon`, in degrees east.

    Examples
    --------
    >>> import nlpca
    >>> found = nlpca.asymmetry(nlpca.simulated_pacific(years=40))
    >>> bool(found.alpha_low < found.alpha < found.alpha_high < 0), found.e_index.dims
    (True, ('time',))
    """
    check_share("level", level)
    field = dated_map(anom, _NAME, "temperature")
    _require_equator(field)
    field = select_region(field, lat=lat, lon=lon)
    _require_equator(field)
    if field.chunks is not None:  # too large to load, and the two EOFs are smooth
        field = regrid(field, _blank(np.arange(-89.0, 90, 2), np.arange(1.0, 360, 2), lat, lon))
    TimeAxis.of(field).year_blocks()  # a shorter member's own climatology would hold its events
    prepared = Preparation(by_member=True, detrend=detrend).fit_transform(field.compute())
    layout, rows, samples = Layout.fit(prepared)
    blocks = samples.year_blocks()
    pcs, box_sums = _leading_pcs(np.asarray(rows), layout)
    alpha, first, second = _fit(pcs, box_sums)
    refits = [_fit(pcs[blocks != block], box_sums)[0] for block in range(blocks.max() + 1)]
    error, degrees_of_freedom = jackknife(np.array(refits))
    margin = error * stdtrit(degrees_of_freedom, (1 + level) / 2)
    result = xr.Dataset(
        {
            "alpha": alpha,
            "alpha_low": alpha - margin,
            "alpha_high": alpha + margin,
            "alpha_error": error,
            "degrees_of_freedom": degrees_of_freedom,
            "p_value": 2 * stdtr(degrees_of_freedom, -abs(alpha) / error),
            "e_index": samples.label((first - second) / np.sqrt(2)),
            "c_index": samples.label((first + second) / np.sqrt(2)),
        },
        attrs={"level": level, **source_of(field)},
    )
    for name in "ec":
        result[f"{name}_index"].attrs = {"long_name": f"{name.upper()} index", **source_of(field)}
    return result if model is None else result.assign(peak_longitudes(model))


def has_ends(model: Any) -> bool:
    """Whether a model has a fitted curve whose two ends are one map each."""
    if not hasattr(model, "maps_along") or not hasattr(model, "preprocessor_"):
        return False
    return not (model.circular or model.preprocessor_.names or model.preprocessor_.lagged)


def peak_longitudes(model: Any) -> dict[str, float]:
    """Where on the equator the warm and the cold end of an NLPCA's first curve are strongest."""
    if not has_ends(model):
        raise InputError(
            "model must be an NLPCA with an open curve, fitted to one field without lags."
        )
    ends = model.maps_along(model.scores().sel(mode=1).quantile([0.01, 0.99]).values)
    layout = model.preprocessor_.main_layout
    ends = ends - layout.to_field(xr.DataArray(0 * layout.mean, dims="feature"))
    _require_equator(ends)
    if map_dims(ends) == ("lat", "lon"):
        band = select_region(ends, lat=_EQUATOR, lon=_LON)
    else:
        band = regrid(ends, _blank(np.arange(-4.0, 5, 2), np.arange(0.0, 360, 2), _EQUATOR, _LON))
    profiles = band.mean("lat")
    cold, warm = profiles.sortby(profiles.sel(lon=slice(*_NEEDED_LON)).mean("lon"))
    return {"warm_peak_lon": float(warm.idxmax()), "cold_peak_lon": float(cold.idxmin())}


def _require_equator(field: xr.DataArray) -> None:
    covered_box(field.isel(time=slice(2), missing_dims="ignore"), _NAME, _EQUATOR, _NEEDED_LON)


def _blank(lats: np.ndarray, lons: np.ndarray, lat: Span, lon: Span) -> xr.DataArray:
    grid = xr.DataArray(np.zeros((len(lats), len(lons))), {"lat": lats, "lon": lons})
    return select_region(grid, lat=lat, lon=lon)


def _leading_pcs(rows: np.ndarray, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """(sample, pc) PCs, and each EOF's area-weighted sum over the box that fixes its sign."""
    if min(rows.shape) > 4 * _N_PCS:
        start = np.random.default_rng(0).standard_normal(min(rows.shape)).astype(rows.dtype)
        left, singular, patterns = svds(rows, _N_PCS, v0=start, tol=1e-2)
    else:
        left, singular, patterns = np.linalg.svd(rows, full_matrices=False)
    leading = np.argsort(-singular)[:_N_PCS]
    left, singular, patterns = left[:, leading], singular[leading], patterns[leading]
    lat, lon = (
        layout.mask[axis].broadcast_like(layout.mask).values[layout.mask.values]
        for axis in ("lat", "lon")
    )
    inside = (abs(lat) <= _EQUATOR[1]) & (lon % 360 >= _SIGN_LON[0]) & (lon % 360 <= _SIGN_LON[1])
    if not inside.any():
        raise IndexUnavailableError(f"{_NAME} needs data in 5S-5N, 160E-150W, and there is none.")
    if len(singular) < 2 or singular[1] ** 2 < _LEAST_SHARE * singular[0] ** 2:
        raise IndexUnavailableError(f"{_NAME} needs two EOFs, and this field has only one.")
    return (left * singular).astype(float), patterns @ (inside * layout.weights)


def _fit(pcs: np.ndarray, box_sums: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Alpha, and the standardised PCs 1 and 2 of these samples' own EOFs."""
    centred = pcs - pcs.mean(0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    variances, axes = variances[[-1, -2]], axes[:, [-1, -2]]
    first, second = (centred @ (axes * np.copysign(variances**-0.5, box_sums @ axes))).T
    # What is left of PC1^2 after its regression on 1 and PC1, with which PC2 is uncorrelated.
    bend = first * (first - np.mean(first * first * first)) - 1
    return float(bend @ second / (bend @ bend)), first, second
