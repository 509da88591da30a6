"""How unlike a mode's two phases are: its bend and, for ENSO, alpha and the E and C indices."""

import logging
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import xarray as xr
from scipy.sparse.linalg import svds

from nlpca.conventions.provenance import source_of
from nlpca.conventions.units import quantity_of
from nlpca.enso.coverage import IndexUnavailableError, dated_map, require_box
from nlpca.errors import InputError
from nlpca.grids.axes import as_field, map_dims
from nlpca.grids.regions import Span, enclosing, select_region
from nlpca.grids.regridding import regrid
from nlpca.options import check_count, check_share
from nlpca.preprocess.layout import Layout
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.trends import Detrend, trend_degree
from nlpca.statistics.bend import N_PCS, Anomalies, as_bend_map, square_weights
from nlpca.statistics.estimates import Estimate, edge_widening, interval, welch_p
from nlpca.statistics.moving_windows import MovingWindows

_log = logging.getLogger(__name__)

_ALPHA = ("alpha", "alpha_low", "alpha_high", "alpha_error", "degrees_of_freedom", "p_value")
NO_ALPHA: dict[str, Any] = dict.fromkeys(_ALPHA, np.nan) | {"eofs_mix": False}
"""What a field that has no alpha gives instead."""

_NAME = "ENSO's asymmetry"
_LAT, _LON = (-20, 20), (140, 280)
_EQUATOR = (-5, 5)
_NEEDED_LON = (160, 270)  # Niño-4 and Niño-3
_SIGN_LON = (160, 210)  # Niño-4
_LEAST_SHARE = 1e-9  # of PC 1's variance; less is rounding
# At this p, EOF 2 is turned towards EOF 3 with a standard error of about 10 degrees.
_SEPARATED = 0.01


def asymmetry(
    anom: xr.DataArray,
    *,
    model: Any = None,
    lat: Span | Literal["auto"] = "auto",
    lon: Span | Literal["auto"] = "auto",
    detrend: Detrend = 2,
    window: int | None = None,
    level: float = 0.9,
    seed: int = 0,
) -> xr.Dataset:
    """Measure how much one phase of the leading mode differs from the opposite of the other.

    Any field has a *bend*. Its maps are regressed on 1, a and a^2, where a is the standardised
    PC 1 of the area-weighted anomalies, and the map of a^2's coefficients is divided by PC 1's
    standard deviation. The points (x, k x^2), with x of unit variance, have a bend of size k.

    SST of the equatorial Pacific also has *alpha*. PCs 1 and 2 get unit variance, and signs such
    that both EOFs are positive over 5S-5N, 160E-150W. Then alpha is the least-squares coefficient
    in PC2 = alpha PC1^2 + b PC1 + c (Karamperidou et al. 2017). It is negative where strong warm
    events lie further east than cold ones, and about -0.3 in observations. The eastern and central
    Pacific indices are E = (PC1 - PC2) / sqrt 2 and C = (PC1 + PC2) / sqrt 2 (Takahashi et al.
    2011). Intervals come from a jackknife that leaves out four years at a time, and refits the
    trend and the EOFs.

    Parameters
    ----------
    anom : xarray.DataArray
        Ten years or more of a field. Its mean annual cycle is removed, so raw values do as well as
        anomalies. Ensemble members are pooled, each less its own annual cycle and trend. A field
        above 500 MB is first averaged to 2 degrees.
    model : NLPCA, optional
        A model fitted to SST. The longitudes at which the two ends of its first curve peak are
        then added. The ends are the 1st and 99th percentiles of its scores. They move by 20 to 30
        degrees between records whose curves agree.
    lat, lon : pairs, None or "auto"
        The region of the EOFs, or as much of it as the field holds; None is all. "auto" is
        20S-20N, 140E-80W where that gives an alpha, and otherwise all.
    detrend : {False, True, 1, 2, 3, "global_mean"}
        The degree of the polynomial in time that each cell loses, or "global_mean" to subtract each
        map's mean. Left in, the warming of a long record can take the place of EOF 2.
    window : int, optional
        Also measure each run of so many years, from 10 to two thirds of the record.
    level : float
        The probability of the intervals.
    seed : int
        Fixes the shuffles in the test of change.

    Returns
    -------
    xarray.Dataset
        - `bend_size`, its interval `bend_size_low` and `bend_size_high`, the `bend_p_value` of no
          bend, and `bend_map`, whose root mean square is that size.
        - `alpha`, its interval `alpha_low` and `alpha_high`, its `alpha_error` with that error's
          `degrees_of_freedom`, and the two-sided `p_value` of alpha = 0. They are NaN unless the
          field is SST that covers 5S-5N, 160E-90W; a warning says why, if it might be such SST.
        - With an alpha, `e_index` and `c_index`, which are (time,), and `eofs_mix`: True, with a
          warning, unless PCs 2 and 3 differ in variance at p <= 0.01; without that, all three
          are unreliable.
        - With `window`, along `middle_year`: `window_bend`, as a multiple of the whole record's,
          `window_bend_size` and `window_alpha`. `change_p_value` and `alpha_change_p_value` test
          whether the bend's map, and alpha, are the same throughout, allowing for all windows.
        - With `model`, `warm_peak_lon` and `cold_peak_lon`, in degrees east.

    Examples
    --------
    >>> import nlpca
    >>> found = nlpca.asymmetry(nlpca.simulated_pacific(years=40), window=20)
    >>> bool(found.alpha_high < 0 < found.bend_size_low), found.window_bend.dims
    (True, ('middle_year',))
    """
    check_share("level", level)
    check_count("seed", seed, least=0)
    for name, span in (("lat", lat), ("lon", lon)):
        if isinstance(span, str) and span != "auto":
            raise InputError(f"{name} must be a pair of degrees, None or 'auto', not {span!r}.")
    try:
        record = _Record.of_pacific(anom, lat, lon, detrend)
    except IndexUnavailableError as error:
        lat, lon = (None if isinstance(span, str) else span for span in (lat, lon))
        record = _Record(field := as_field(anom), lat, lon, detrend)
        explain_lack_of_alpha(field, error)
    result = record.bend(level) | record.alpha(level)
    if result["eofs_mix"]:
        _log.warning("EOF 2 is not separated from EOF 3, so alpha is unreliable. Go by the bend.")
    if window is not None:
        result |= record.through_time(MovingWindows(record.anomalies.samples, window), seed)
    if model is not None:
        result |= peak_longitudes(model)
    return xr.Dataset(result, attrs={"level": level, **record.source})


def enso_alpha(field: xr.DataArray, *, detrend: Detrend = 2, level: float = 0.9) -> xr.Dataset:
    """Alpha and its companions, without warnings, or else `IndexUnavailableError`."""
    record = _Record.of_pacific(field, "auto", "auto", detrend)
    return xr.Dataset(record.alpha(level), attrs={"level": level, **record.source})


def pacific_of(field: xr.DataArray, lat: Span = _LAT, lon: Span = _LON) -> xr.DataArray:
    """The region of a field that alpha is measured in, or else `IndexUnavailableError`."""
    field = dated_map(field, _NAME, "temperature")
    _require_equator(field)
    _require_equator(field := select_region(field, lat=lat, lon=lon))
    return field


def explain_lack_of_alpha(field: xr.DataArray, cause: Exception) -> None:
    """Warn, unless the field is plainly of another quantity or place than ENSO's."""
    try:
        enclosing(field, _EQUATOR, _NEEDED_LON, None)
    except InputError:
        return
    if quantity_of(field) == "temperature" or "units" not in field.attrs:
        _log.warning("No alpha, only the bend. %s", cause)


class _Record:
    """A region's anomalies, with their leading EOFs."""

    def __init__(self, field: xr.DataArray, lat: Span, lon: Span, detrend: Detrend) -> None:
        if lat is not None or lon is not None:
            field = select_region(field, lat=lat, lon=lon)
        if field.chunks is not None and map_dims(field):  # too large to load, and EOFs are smooth
            field = regrid(field, _blank(np.arange(-89.0, 90, 2), np.arange(1.0, 360, 2), lat, lon))
        prepared = Preparation(by_member=True, detrend=detrend).fit_transform(field.compute())
        self.layout, rows, samples = Layout.fit(prepared, dim=str(prepared.dims[0]))
        pcs, self.patterns = _leading_pcs(np.asarray(rows))
        self.anomalies = Anomalies(rows, pcs, samples, trend_degree(detrend))
        self.source = source_of(field)
        self.box_sums: np.ndarray | None = None  # of each EOF, over the box that fixes its sign

    @classmethod
    def of_pacific(cls, anom: xr.DataArray, lat: Any, lon: Any, detrend: Detrend) -> "_Record":
        """A record that has an alpha, or else `IndexUnavailableError`."""
        lat, lon = _LAT if isinstance(lat, str) else lat, _LON if isinstance(lon, str) else lon
        record = cls(pacific_of(anom, lat, lon), lat, lon, detrend)
        mask, (west, east) = record.layout.mask, _SIGN_LON
        lat, lon = (mask[axis].broadcast_like(mask).values[mask.values] for axis in ("lat", "lon"))
        inside = (abs(lat) <= _EQUATOR[1]) & (lon % 360 >= west) & (lon % 360 <= east)
        if not inside.any():
            raise IndexUnavailableError(f"{_NAME} needs data in Niño-4's box, and there is none.")
        record.box_sums = record.patterns @ (inside * record.layout.weights)
        return record

    def bend(self, level: float) -> dict[str, Any]:
        bend = self.anomalies.bend()
        low, high = bend.size_interval(level)
        return {
            "bend_size": bend.size,
            "bend_size_low": low,
            "bend_size_high": high,
            "bend_p_value": bend.p_value,
            "bend_map": as_bend_map(bend.value, self.layout),
        }

    def alpha(self, level: float) -> dict[str, Any]:
        if self.box_sums is None:
            return NO_ALPHA
        data = self.anomalies
        alphas = self._alphas(data, [data.whole, *data.without_each_block()])
        alpha, error = alphas[0], Estimate(alphas[0], alphas[1:]).error
        numbers = alpha, *interval(alpha, *error, level), *error, welch_p(alpha, error)
        found: dict[str, Any] = dict(zip(_ALPHA, numbers, strict=True))
        first, second = self._signed_pcs(data, data.whole)
        for name, index in (("e", first - second), ("c", first + second)):
            attrs = {"long_name": f"{name.upper()} index", **self.source}
            found[f"{name}_index"] = data.samples.label(index / np.sqrt(2)).assign_attrs(attrs)
        return found | {"eofs_mix": _eofs_mix(data)}

    def through_time(self, windows: MovingWindows, seed: int) -> dict[str, Any]:
        # A window's own trend would take more of its bend than the whole record's took.
        data = replace(self.anomalies, trend_degree=0)
        whole, *maps = (data.bend_maps([part])[0] for part in [data.whole, *windows.rows])
        refits = replace(data, rows=data.pcs).bend().refits
        first, later = data.pcs[:, 0], data.pcs[:, 1:]
        effects = square_weights(first / first.std())[:, None] * later  # each sample's, on the bend
        widening = edge_widening(effects, data.samples.year_blocks())
        found = {
            "window_bend": windows.label(maps @ whole / (whole @ whole)),
            "window_bend_size": windows.label(np.linalg.norm(maps, axis=1)),
            "change_p_value": windows.change_p_value(refits, widening, seed),
        }
        if self.box_sums is not None:
            refits = self._alphas(data, data.without_each_block())[:, None]
            found["window_alpha"] = windows.label(self._alphas(data, windows.rows))
            found["alpha_change_p_value"] = windows.change_p_value(refits, widening, seed)
        return found

    def _signed_pcs(self, data: Anomalies, part: np.ndarray) -> np.ndarray:
        """(2, sample): a part's standardised PCs 1 and 2, of EOFs that are positive in the box."""
        pcs, axes = data.own_pcs(part)
        return (pcs / np.copysign(pcs.std(0), self.box_sums @ axes)).T

    def _alphas(self, data: Anomalies, parts: list[np.ndarray]) -> np.ndarray:
        pairs = (self._signed_pcs(data, part) for part in parts)
        return np.array([square_weights(first) @ second for first, second in pairs])


def _eofs_mix(data: Anomalies) -> bool:
    """Whether PCs 2 and 3 may have one variance, whichever way their plane is turned."""
    if data.pcs.shape[1] < 3:
        return False
    second, third = data.pcs[:, 1:3].T
    contrasts = np.c_[second**2 - third**2, 2 * second * third]
    refits = np.array([contrasts[part].mean(0) for part in data.without_each_block()])
    return Estimate(contrasts.mean(0), refits).p_value > _SEPARATED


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
    require_box(field, _NAME, _EQUATOR, _NEEDED_LON)


def _blank(lats: np.ndarray, lons: np.ndarray, lat: Span, lon: Span) -> xr.DataArray:
    grid = xr.DataArray(np.zeros((len(lats), len(lons))), {"lat": lats, "lon": lons})
    return select_region(grid, lat=lat, lon=lon)


def _leading_pcs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (sample, pc) PCs and the (pc, cell) EOFs of centred rows."""
    if min(rows.shape) > 4 * N_PCS:
        start = np.random.default_rng(0).standard_normal(min(rows.shape)).astype(rows.dtype)
        left, singular, patterns = svds(rows, N_PCS, v0=start, tol=1e-2)
    else:
        left, singular, patterns = np.linalg.svd(rows, full_matrices=False)
    leading = np.argsort(-singular)[:N_PCS]
    left, singular, patterns = left[:, leading], singular[leading], patterns[leading]
    if len(singular) < 2 or singular[1] ** 2 < _LEAST_SHARE * singular[0] ** 2:
        raise IndexUnavailableError("Asymmetry needs two EOFs, and this field has only one.")
    return (left * singular).astype(float), patterns
