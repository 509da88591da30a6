"""What is done to a raw field before a fit, remembered so that new data gets the same."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import attrs_of, described, prepared_attrs
from nlpca.errors import InputError
from nlpca.grids.maps import as_maps, in_order_of, map_dates, samples_first
from nlpca.grids.regions import Span
from nlpca.grids.regridding import on_fitted_grid
from nlpca.options import check_flag
from nlpca.preprocess.annual_cycle import (
    as_climatology,
    fit_cycle,
    mean_and_spread,
    without_cycle,
)
from nlpca.preprocess.matching import checked_conversion, converted, sampled_spread
from nlpca.preprocess.samples import storable
from nlpca.preprocess.scaling import divided, fit_scale
from nlpca.preprocess.seasons import Season, season_months, seasonal_means
from nlpca.preprocess.smoothing import (
    check_window,
    require_same_step,
    running_mean,
    smooth_121,
    steps_per_year,
    whole_windows,
)
from nlpca.preprocess.trends import (
    Detrend,
    fit_trend,
    trend_degree,
    trend_terms,
    without_map_mean,
    without_trend,
)
from nlpca.tiles.matrix import TiledMatrix
from nlpca.tiles.sums import column_means


@dataclass
class _Fitted:
    """What fitting found. All maps are on the fitted grid, and in the fitted units."""

    mean: xr.DataArray | None = None  # of the raw data, with its attributes
    climatology: xr.DataArray | None = None
    trend: xr.DataArray | None = None
    scale: xr.DataArray | None = None
    spread: float = 0.0  # the raw data's standard deviation about `mean`
    dim: str = "time"
    steps_per_year: int = 0  # only where the result depends on it


@dataclass(kw_only=True)
class Preparation:
    """The steps from a raw field to the one that is analysed, fitted once and applied to any data.

    Give it to a model as `prepare=`, which then takes raw data everywhere, or use it on its own.
    The steps run in this order: annual cycle, season, trend, running mean, 1-2-1 filter, scale.

    Parameters
    ----------
    anomalies : bool
        Subtract the mean annual cycle (see `climatology`). The data needs dates or a `year` axis.
    base : (first, last), optional
        The years of the climatology, by default all. Those that the fitted data lacks, as in a fold
        of a cross-validation, are left out; at least two must remain.
    detrend : {False, True, 1, 2, 3, "global_mean"}
        Subtract each cell's least-squares polynomial of this degree in time (True is 1), which is
        carried on to new dates. "global_mean" subtracts each map's own area-weighted mean instead;
        that is the globe's only if the field is global.
    season : str, int or sequence of int, optional
        Average consecutive months, as in "DJF", "JJAS" or (12, 1, 2), to one map a year. Only
        complete seasons count. Each is dated by its middle month, or the later of two.
    running_mean : int
        The odd number of time steps in a centred mean; with `season` they are years. Times whose
        window runs off the record or into a hole in it are dropped.
    smooth_121 : bool
        Smooth each map with weights 1-2-1 (see `smooth_121`).
    standardize : bool
        Divide each cell by its standard deviation. A cell that was constant becomes 0.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific()
    >>> prepare = nlpca.Preparation(detrend=2, season="DJF").fit(sst.sel(time=slice("1989")))
    >>> winters = prepare.transform(sst.sel(time=slice("1990", "1993")))
    >>> winters.time.dt.strftime("%Y-%m").values.tolist()
    ['1991-01', '1992-01', '1993-01']
    """

    anomalies: bool = True
    base: Span = None
    detrend: Detrend = False
    season: Season | None = None
    running_mean: int = 1
    smooth_121: bool = False
    standardize: bool = False

    def __setattr__(self, name: str, value: Any) -> None:
        """What was fitted holds only for the options that it was fitted with."""
        super().__setattr__(name, value)
        if name in self.__dataclass_fields__:
            self._fitted: _Fitted | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options by name, as scikit-learn asks for them.

        Parameters
        ----------
        deep : bool
            Has no effect, since no option has options of its own.

        Returns
        -------
        dict

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Preparation(detrend=2).get_params()["detrend"]
        2
        """
        return {option.name: getattr(self, option.name) for option in fields(self)}

    def set_params(self, **options: Any) -> Self:
        """Change options, and forget what was fitted with the old ones.

        Parameters
        ----------
        **options
            New values by name. They are checked by the next `fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Preparation().set_params(season="DJF").season
        'DJF'
        """
        if unknown := sorted(set(options) - set(self.get_params())):
            raise InputError(
                f"Preparation has no option {unknown}, only {list(self.get_params())}."
            )
        for name, value in options.items():
            setattr(self, name, value)
        return self

    def check_options(self) -> None:
        """Raise `InputError` if an option is invalid. `fit` calls this too.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Preparation(detrend=2, season="DJF").check_options()
        """
        for name in ("anomalies", "smooth_121", "standardize"):
            check_flag(name, getattr(self, name))
        trend_degree(self.detrend)
        check_window("running_mean", self.running_mean)
        if self.season is not None:
            season_months(self.season)
        if self.base is not None and not self.anomalies:
            raise InputError("base is the climatology's period, so it needs anomalies=True.")

    def fit(self, raw: xr.DataArray, y: object = None, *, dim: Hashable = "time") -> Self:
        """Learn the climatology, the trend and each cell's scale.

        Parameters
        ----------
        raw : xarray.DataArray
            The record, which may have holes in time. Ensemble members are pooled.
        y : ignored
            For scikit-learn's pipelines.
        dim : str
            The axis that counts the maps, if it is not `time`, `year` or `sample`.

        Returns
        -------
        Preparation
            This object, fitted.

        Examples
        --------
        >>> import nlpca
        >>> prepare = nlpca.Preparation().fit(nlpca.simulated_pacific(years=5))
        >>> prepare.climatology_.dims
        ('month', 'lat', 'lon')
        """
        self.fit_transform(raw, dim=dim)
        return self

    def fit_transform(
        self, raw: xr.DataArray, y: object = None, *, dim: Hashable = "time"
    ) -> xr.DataArray:
        """Fit, and prepare the same data without going through it again.

        Parameters
        ----------
        raw, y, dim
            As in `fit`.

        Returns
        -------
        xarray.DataArray
            What `transform(raw)` would give.

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific(years=5)
        >>> nlpca.Preparation(season="JJA").fit_transform(sst).sizes["time"]
        5
        """
        self.check_options()
        self._fitted = None
        field, n_leading = samples_first(raw, dim)
        fitted = _Fitted(dim=str(dim))
        if self.running_mean > 1 and self.season is None:
            fitted.steps_per_year = steps_per_year(field)
        if self.anomalies:
            dates = map_dates(field, n_leading)
            normals = fit_cycle(field, n_leading, dates, self.base, two_years_needed=True)
            mean, fitted.spread = mean_and_spread(normals)
            fitted.climatology = described(normals)
            field = without_cycle(field, dates, normals, 1.0, 0.0)
        elif not n_leading:
            raise InputError(
                f"The data has no axis '{dim}', only {list(field.dims)}. Name the one that runs "
                "over samples, as in fit(data, dim=...)."
            )
        else:
            matrix = TiledMatrix.of(field.data, n_leading)
            means = column_means(matrix)
            mean = as_maps(means, field, n_leading).assign_attrs(field.attrs)
            fitted.spread = sampled_spread(matrix, means)
        fitted.mean = described(mean)
        field = self._remaining_steps(field, n_leading, fitted, fitting=True)
        self._fitted = fitted
        return in_order_of(raw, field)

    def transform(self, raw: xr.DataArray, *, check_range: bool = True) -> xr.DataArray:
        """Prepare any raw data with what was fitted, and with nothing learnt from the new data.

        Parameters
        ----------
        raw : xarray.DataArray
            Any period, a single map, an ensemble, or a forecast, which goes by its valid dates. A
            larger region is cropped, another grid regridded, and other declared units converted.
        check_range : bool
            Whether to refuse data that lies absurdly far from the fitted raw data, as anomalies do.

        Returns
        -------
        xarray.DataArray
            The prepared field on the fitted grid. A field that is on disk stays lazy.

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific(years=5)
        >>> nlpca.Preparation().fit(sst[:-12]).transform(sst[-12:]).sizes["time"]
        12
        """
        check_flag("check_range", check_range)
        fitted = self._state
        if trend_degree(self.detrend) and fitted.trend is None:
            raise InputError(
                "This model's trend was not stored, since nlpca 0.1.0 made it, so new data cannot "
                "be prepared in the same way. Fit it again."
            )
        field, n_leading = samples_first(raw, fitted.dim)
        if fitted.steps_per_year:
            require_same_step(fitted.steps_per_year, steps_per_year(field))
        scale, offset = 1.0, 0.0
        if (mean := fitted.mean) is not None:
            field = on_fitted_grid(field, mean.copy())
            n_leading = field.ndim - mean.ndim
            scale, offset = checked_conversion(
                TiledMatrix.of(field.data, n_leading),
                field.attrs,
                mean.values.ravel(),
                fitted.spread,
                mean.attrs,
                check_range=check_range,
            )
        if fitted.climatology is None:
            field = converted(field, scale, offset)
        else:
            dates = map_dates(field, n_leading)
            field = without_cycle(field, dates, fitted.climatology, scale, offset)
        return in_order_of(raw, self._remaining_steps(field, n_leading, fitted, fitting=False))

    @property
    def climatology_(self) -> xr.DataArray | None:
        """A copy of the annual cycle that is subtracted, or None with `anomalies=False`.

        Examples
        --------
        >>> import nlpca
        >>> prepare = nlpca.Preparation().fit(nlpca.simulated_pacific(years=5))
        >>> prepare.climatology_.sizes["month"]
        12
        """
        return None if self._state.climatology is None else self._state.climatology.copy()

    @property
    def scale_(self) -> xr.DataArray | None:
        """A copy of the map of standard deviations that `standardize` divides by, or else None.

        Examples
        --------
        >>> import nlpca
        >>> prepare = nlpca.Preparation(standardize=True).fit(nlpca.simulated_pacific(years=5))
        >>> prepare.scale_.dims
        ('lat', 'lon')
        """
        return None if self._state.scale is None else self._state.scale.copy()

    @property
    def look_ahead(self) -> int:
        """How many time steps after its own date the running mean takes into a prepared map.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Preparation(running_mean=5).look_ahead
        2
        """
        return self.running_mean // 2

    def trend(self, time: xr.DataArray) -> xr.DataArray:
        """The trend that is subtracted at these dates, for example to add it back to a forecast.

        Parameters
        ----------
        time : xarray.DataArray
            Dates along any axes, inside or outside the fitted period.

        Returns
        -------
        xarray.DataArray
            (..., lat, lon), with the axes of `time` first. It is in the fitted data's units, before
            any smoothing or scaling. All 0 with `detrend=False`.

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific()
        >>> prepare = nlpca.Preparation(detrend=1).fit(sst)
        >>> restored = prepare.transform(sst) + prepare.trend(sst.time)
        >>> bool(abs(restored - nlpca.anomalies(sst)).max() < 1e-5)
        True
        """
        mean, trend = self._state.mean, self._state.trend
        if mean is None or (self.detrend and trend is None):
            raise InputError(
                "No trend in time is stored: detrend='global_mean' takes each map's own mean, and "
                "nlpca 0.1.0 stored none. Fit with detrend=1, 2 or 3."
            )
        if trend is None:
            values = np.broadcast_to(0 * mean.values, (time.size, *mean.shape)).copy()
        else:
            values = np.tensordot(trend_terms(trend, time), trend.values, 1)
        units = attrs_of(mean, "units", "source")
        maps = values.reshape((*time.shape, *mean.shape))
        result = xr.DataArray(maps, mean.copy().coords, (*time.dims, *mean.dims), "trend", units)
        return result.assign_coords(time.coords)

    def to_groups(self) -> dict[str, xr.Dataset]:
        """What fitting found, as the groups of a model's file.

        Returns
        -------
        dict of xarray.Dataset
            By the name of the group. The options are not among them.

        Examples
        --------
        >>> import nlpca
        >>> prepare = nlpca.Preparation().fit(nlpca.simulated_pacific(years=5))
        >>> "climatology" in prepare.to_groups()
        True
        """
        state = vars(self._state)
        plain = {key: state[key] for key in ("spread", "dim", "steps_per_year")}
        return {"fitted": xr.Dataset(attrs=plain)} | {
            key: storable(array).to_dataset(name="values")
            for key, array in state.items()
            if isinstance(array, xr.DataArray)
        }

    def restore(self, groups: Mapping[str, xr.Dataset]) -> Self:
        """Become fitted, from the groups of a preparation with the same options.

        Parameters
        ----------
        groups : dict of xarray.Dataset
            The result of `to_groups`.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> prepare = nlpca.Preparation().fit(nlpca.simulated_pacific(years=5))
        >>> nlpca.Preparation().restore(prepare.to_groups()).climatology_.sizes["month"]
        12
        """
        maps: dict[str, Any] = {
            key: groups[key]["values"].rename(None) for key in groups if key != "fitted"
        }
        self._fitted = _Fitted(**maps, **groups["fitted"].attrs)
        return self

    @classmethod
    def from_climatology(cls, climatology: xr.DataArray | None, **options: Any) -> Self:
        """A fitted preparation that subtracts a climatology which you have already.

        Parameters
        ----------
        climatology : xarray.DataArray or None
            From `nlpca.climatology`, xarray's groupby or a run of version 0.1.0. None subtracts
            nothing.
        **options
            The other options. A polynomial trend or a scale cannot be known from a climatology:
            with the first `transform` refuses, and the second is refused here.

        Returns
        -------
        Preparation

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific()
        >>> prepare = nlpca.Preparation.from_climatology(nlpca.climatology(sst), smooth_121=True)
        >>> prepare.transform(sst.isel(time=0)).dims
        ('lat', 'lon')
        """
        preparation = cls(**options).set_params(anomalies=climatology is not None)
        if climatology is None:
            preparation.base = None
        preparation.check_options()
        if preparation.standardize:
            raise InputError("standardize=True needs the data itself. Use fit.")
        fitted = preparation._fitted = _Fitted()
        if climatology is not None:
            fitted.climatology = described(normals := as_climatology(climatology))
            mean, fitted.spread = mean_and_spread(normals)
            fitted.mean = described(mean)
        return preparation

    @property
    def _state(self) -> _Fitted:
        if self._fitted is None:
            raise InputError("This Preparation is not fitted yet. Call fit(raw) first.")
        return self._fitted

    def _remaining_steps(
        self, field: xr.DataArray, n_leading: int, fitted: _Fitted, *, fitting: bool
    ) -> xr.DataArray:
        """Every step after the annual cycle. While `fitting`, each first learns what it needs."""
        n_map_axes = field.ndim - n_leading
        field = field.drop_encoding()
        known = {} if fitted.mean is None else fitted.mean.attrs
        departures = self.anomalies or bool(self.detrend)
        field.attrs = prepared_attrs(
            field, known, departures=departures, standardized=self.standardize
        )
        if self.season is not None:
            field = seasonal_means(field, n_leading, season_months(self.season))
            n_leading = field.ndim - n_map_axes
        if degree := trend_degree(self.detrend):
            if fitting:
                fitted.trend = fit_trend(field, n_leading, degree)
            assert fitted.trend is not None
            field = without_trend(field, n_leading, fitted.trend)
        elif self.detrend:
            field = without_map_mean(field, n_leading)
        dims = field.dims
        if self.running_mean > 1:
            field = whole_windows(running_mean(field, self.running_mean), self.running_mean)
        if self.smooth_121:
            field = smooth_121(field)
        if field.dims != dims:  # smoothing gives the standard order, which puts `year` later
            field = field.transpose(*dims, missing_dims="ignore")
        if self.standardize:
            if fitting:
                assert fitted.mean is not None
                fitted.scale = fit_scale(field, n_leading, fitted.mean)
            assert fitted.scale is not None
            field = divided(field, n_leading, fitted.scale)
        return field
