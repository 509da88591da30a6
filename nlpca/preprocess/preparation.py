"""What is done to a raw field before a fit, remembered so that new data gets the same."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import SPREAD, attrs_of, described, prepared_attrs
from nlpca.errors import InputError
from nlpca.grids.axes import as_field
from nlpca.grids.maps import along_valid_time, as_maps, in_order_of, map_dates, samples_first
from nlpca.grids.regions import Span
from nlpca.grids.regridding import coarsener, on_fitted_grid
from nlpca.groups import nest, unnest
from nlpca.notices import gaps_unreported
from nlpca.options import check_flag
from nlpca.parameters import Parameters
from nlpca.preprocess import regressors
from nlpca.preprocess.annual_cycle import (
    as_climatology,
    cadence_of,
    fit_cycle,
    mean_and_spread,
    without_cycle,
)
from nlpca.preprocess.filters import (
    check_window,
    lanczos_filter,
    lanczos_window,
    running_mean,
    whole_windows,
)
from nlpca.preprocess.matching import checked_conversion, converted, on_grid_of_mean, sampled_spread
from nlpca.preprocess.members import OFFSETS_KEPT, of_members
from nlpca.preprocess.samples import storable
from nlpca.preprocess.scaling import divided, fit_scale
from nlpca.preprocess.short_records import mixed_maps, with_features
from nlpca.preprocess.smoothing import smooth_121
from nlpca.preprocess.trends import (
    Detrend,
    fit_cycle_and_trend,
    fit_trend,
    trend_degree,
    trend_terms,
    without_map_mean,
    without_trend,
)
from nlpca.tiles.bands import in_bands, is_in_bands
from nlpca.tiles.gram import Mixture
from nlpca.tiles.matrix import TiledMatrix, known_of
from nlpca.tiles.sums import column_means
from nlpca.times.averaging import seasonal_means
from nlpca.times.axis import TimeAxis
from nlpca.times.cadence import Cadence
from nlpca.times.periods import Season, season_months


@dataclass
class _Fitted:
    """What fitting found. All maps are on the fitted grid, and in the fitted units."""

    mean: xr.DataArray | None = None  # of the raw data, with its attributes
    climatology: xr.DataArray | None = None
    trend: xr.DataArray | None = None
    trend_cycle: xr.DataArray | None = None  # of the trend's terms, if the climatology holds that
    regression: xr.DataArray | None = None  # on the terms of `regress_out`
    of_terms: "Preparation | None" = None  # takes the annual cycle and the trend from those
    scale: xr.DataArray | None = None
    spread: float = 0.0  # the raw data's standard deviation about `mean`
    dim: str = "time"
    step: str = ""  # with `period`, the raw data's cadence
    period: str = ""

    def with_maps(self, change: Callable[[xr.DataArray], xr.DataArray]) -> "_Fitted":
        """A copy in which each stack of maps has been through `change`."""
        stacks = {key: getattr(self, key) for key in ("mean", "climatology", "trend", "scale")}
        changed: dict[str, Any] = {key: change(x) for key, x in stacks.items() if x is not None}
        return replace(self, **changed)


@dataclass(kw_only=True)
class Preparation(Parameters):
    """The steps from a raw field to the one that is analysed, fitted once and applied to any data.

    Give it to a model as `prepare=`, which then takes raw data everywhere, or use it on its own.
    The steps run in this order: annual cycle, season, trend, other series, running mean, Lanczos
    filter, 1-2-1 filter, scale. New data must have the fitted data's time step and period.

    Parameters
    ----------
    anomalies : bool
        Subtract the mean annual cycle (see `climatology`). The data needs dates or a `year` axis.
    base : (first, last), optional
        The years of the climatology, by default all. Those that the fitted data lacks, as in a fold
        of a cross-validation, are left out; at least two must remain.
    by_member : bool, optional
        True gives each ensemble member its own climatology, trend and scale; new data must then be
        of those members. False pools the members, which keeps the offsets between them. The default
        pools them too, but a model then refuses offsets that dominate one of the ten leading EOFs.
    detrend : {False, True, 1, 2, 3, "global_mean"}
        Subtract each cell's least-squares polynomial of this degree in time (True is 1), which is
        fitted together with the annual cycle, and carried on to new dates.
        "global_mean" subtracts each map's own area-weighted mean instead;
        that is the globe's only if the field is global.
    season : str, int or sequence of int, optional
        Average consecutive months, as in "DJF", "JJAS" or (12, 1, 2), to one map a year. Only
        complete seasons count. Each is dated by its middle month, or the later of two.
    regress_out : xarray.DataArray, or a list, dict or Dataset of them, optional
        Subtract each cell's fit to these series, as the function `regress_out` does. They lose
        their annual cycle and trend as the field does. Times that they lack are dropped.
    regress_out_lags, regress_out_degree : int or sequence of int, and int
        That function's `lags` and `degree`.
    running_mean : int
        The odd number of time steps in a centred mean; with `season` they are years. Times whose
        window runs off the record or into a hole in it are dropped.
    low_pass, high_pass : float, optional
        Keep the periods that are longer than `low_pass` time steps, and shorter than `high_pass`.
        Both give a band pass, as `low_pass=20, high_pass=100` does for the MJO in daily data. The
        low pass at P has the weights `sinc(2 k / P) sinc(k / (n + 1))`, for k from -n to n, scaled
        to sum to 1 (Duchon 1979). Times without a whole window are dropped.
    filter_length : int, optional
        That filter's odd number of weights, 2 n + 1. By default n is the longest period given.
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
    by_member: bool | None = None
    detrend: Detrend = False
    season: Season | None = None
    regress_out: Any = None
    regress_out_lags: int | Sequence[int] = 0
    regress_out_degree: int = 1
    running_mean: int = 1
    low_pass: float | None = None
    high_pass: float | None = None
    filter_length: int | None = None
    smooth_121: bool = False
    standardize: bool = False

    def __setattr__(self, name: str, value: Any) -> None:
        """What was fitted holds only for the options that it was fitted with."""
        if name == "regress_out" and not isinstance(value, regressors.SeriesAsText | None):
            value = regressors.SeriesAsText.of(value, name)
        super().__setattr__(name, value)
        if name in self.__dataclass_fields__:
            self._fitted: _Fitted | None = None

    def check_options(self) -> None:
        """Raise `InputError` if an option is invalid. `fit` calls this too.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Preparation(detrend=2, season="DJF").check_options()
        """
        for name in ("anomalies", "smooth_121", "standardize"):
            check_flag(name, getattr(self, name))
        if self.by_member is not None:
            check_flag("by_member", self.by_member)
        trend_degree(self.detrend)
        regressors.checked_lags(self.regress_out_lags, self.regress_out_degree, "regress_out_")
        check_window("running_mean", self.running_mean)
        lanczos_window(self.low_pass, self.high_pass, self.filter_length)
        if self.season is not None:
            season_months(self.season)
        if self.base is not None and not self.anomalies:
            raise InputError("base is the climatology's period, so it needs anomalies=True.")
        if self.by_member and not self.anomalies:
            raise InputError("by_member=True is about climatologies, so it needs anomalies=True.")

    def fit(self, raw: xr.DataArray, y: object = None, *, dim: Hashable = "time") -> Self:
        """Learn the climatology, the trend and each cell's scale.

        Parameters
        ----------
        raw : xarray.DataArray
            The record, which may have holes in time, and ensemble members (see `by_member`).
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
        raw : xarray.DataArray
            The record, which may have holes in time, and ensemble members (see `by_member`).
        y : ignored
            For scikit-learn's pipelines.
        dim : str
            The axis that counts the maps, if it is not `time`, `year` or `sample`.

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
        field = in_bands(field, n_leading)
        if self.by_member and "member" in field.dims[1:]:  # they count as a part of the map
            leading = [name for name in field.dims[:n_leading] if name != "member"]
            field, n_leading = field.transpose(*leading, ...), len(leading)
        elif replace(self, by_member=None).acts_on_time_alone:
            prepared = self._fitted_in_one_read(field, n_leading, dim)
            if prepared is not None:
                return in_order_of(raw, prepared)
        fitted = _Fitted(dim=str(dim), **Cadence.of(TimeAxis.of(field))._asdict())
        if self.anomalies:
            dates = map_dates(field, n_leading)
            if (degree := trend_degree(self.detrend)) and self.season is None:
                found = fit_cycle_and_trend(field, n_leading, self.base, degree)
                normals, fitted.trend, fitted.trend_cycle = found
            else:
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
        field = self._remaining_steps(field, n_leading, fitted)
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
                "This preparation was made from a climatology, so its trend was not stored, and "
                "new data cannot be prepared in the same way. Fit it again."
            )
        field, n_leading = samples_first(raw, fitted.dim)
        if self.season is None:  # which is the same mean, whatever the steps within it
            Cadence(fitted.step, fitted.period).require_of(
                TimeAxis.of(field), "The preparation", same_step=self.look_ahead > 0
            )
        fitted = fitted.with_maps(lambda maps: of_members(maps, field))
        scale, offset, coarse = 1.0, 0.0, None
        if (mean := fitted.mean) is not None:
            if (self.anomalies or fitted.trend is not None) and (coarsen := coarsener(field, mean)):
                coarse, mean = fitted.with_maps(coarsen), coarsen(mean)
            field = on_grid_of_mean(field, mean.copy())
            n_leading = field.ndim - mean.ndim
            scale, offset = checked_conversion(
                TiledMatrix.of(field.data, n_leading),
                field.attrs,
                mean.values.ravel(),
                fitted.spread,
                mean.attrs,
                check_range=check_range,
            )
        if (normals := (coarse or fitted).climatology) is None:
            field = converted(field, scale, offset)
        else:
            field = without_cycle(field, map_dates(field, n_leading), normals, scale, offset)
        return in_order_of(raw, self._remaining_steps(field, n_leading, fitted, coarse))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, so that a scikit-learn pipeline can set the output of its later steps.

        Parameters
        ----------
        transform : str, optional
            Prepared maps stay a DataArray, whatever this is.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Preparation(detrend=2).set_output(transform="pandas").detrend
        2
        """
        return self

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
        """How many time steps after its own date the filters take into a prepared map.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Preparation(running_mean=5).look_ahead
        2
        """
        return self.running_mean // 2 + self._filter_window // 2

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
                "a climatology holds none. Fit with detrend=1, 2 or 3."
            )
        if trend is None:
            values = np.broadcast_to(0 * mean.values, (time.size, *mean.shape)).copy()
        else:
            values = np.tensordot(
                trend_terms(trend, time, self._state.trend_cycle), trend.values, 1
            )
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
        plain = {key: state[key] for key in ("spread", "dim", "step", "period")}
        of_terms = nest("terms", state["of_terms"].to_groups() if state["of_terms"] else {})
        return {"fitted": xr.Dataset(attrs=plain), **of_terms} | {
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
            key: groups[key]["values"].rename(None)
            for key in groups
            if key.split("/")[0] not in ("fitted", "terms")
        }
        if of_terms := unnest("terms", dict(groups)):
            maps["of_terms"] = self._for_terms().restore(of_terms)
        self._fitted = _Fitted(**maps, **groups["fitted"].attrs)
        return self

    @classmethod
    def from_climatology(cls, climatology: xr.DataArray | None, **options: Any) -> Self:
        """A fitted preparation that subtracts a climatology which you have already.

        Parameters
        ----------
        climatology : xarray.DataArray or None
            From `nlpca.climatology` or xarray's groupby. None subtracts nothing.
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
            preparation.base = preparation.by_member = None
        preparation.check_options()
        if preparation.standardize or preparation.regress_out:
            raise InputError(
                "standardize=True needs the data itself, as regress_out does. Use fit."
            )
        fitted = preparation._fitted = _Fitted()
        if climatology is not None:
            fitted.climatology = described(normals := as_climatology(climatology))
            mean, fitted.spread = mean_and_spread(normals)
            fitted.mean = described(mean)
            fitted.step, fitted.period = cadence_of(normals)
        return preparation

    @property
    def acts_on_time_alone(self) -> bool:
        """Whether every cell's series is mixed by the same weights, whatever its values.

        Then a large field is read only once for the preparation and all folds of a validation.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Preparation(detrend=2, season="DJF").acts_on_time_alone
        True
        """
        mixes_cells = self.smooth_121 or self.detrend == "global_mean"
        return not (mixes_cells or self.standardize or self.by_member)

    def _fitted_in_one_read(
        self, field: xr.DataArray, n_leading: int, dim: Hashable
    ) -> xr.DataArray | None:
        """`fit_transform` of a field in bands. None for any other, or one with gaps.

        Fitted to the identity matrix, each step gives the weights by which it mixes the maps.
        """
        if not is_in_bands(field.data, n_leading):
            return None
        identity = with_features(field, n_leading, np.eye(prod(field.shape[:n_leading])))
        with gaps_unreported():
            identity = identity.rename(field.name).assign_attrs(field.attrs)
            mixed = (twin := replace(self)).fit_transform(identity, dim=dim)
        weights = {
            k: x for k, x in vars(twin._state).items() if "feature" in getattr(x, "dims", ())
        }
        mixing, *stacks = (x.values.reshape(-1, x.shape[-1]) for x in (mixed, *weights.values()))
        wanted, known = np.vstack([*stacks, mixing.mean(axis=0)]), known_of(field.data)
        # A run's models each fit the same preparation again, which then needs no read.
        asked, maps = known.get("prepared", (None, None))
        if not np.array_equal(asked, wanted):
            maps = mixed_maps(field, n_leading, wanted)
            known["prepared"] = wanted, maps
        if maps is None:
            return None
        *parts, (mean,) = np.split(maps, np.cumsum([len(stack) for stack in stacks]))
        spread = sampled_spread(TiledMatrix.of(field.data, n_leading), parts[0][0])
        self._fitted = replace(twin._state, spread=spread)
        for (key, own), values in zip(weights.items(), parts, strict=True):
            labels = {str(axis): own[axis].values for axis in own.dims[:-1]}
            attrs = own.attrs | ({SPREAD: spread} if SPREAD in own.attrs else {})
            found = as_maps(values, field, n_leading, **labels).rename(own.name)
            setattr(self._fitted, key, found.assign_attrs(attrs))
        prepared, n_row_axes = samples_first(self.transform(field, check_range=False), dim)
        source = known[n_leading]
        known_of(prepared.data)[n_row_axes] = Mixture(source.record, mixing @ source.mixing, mean)
        return prepared

    @property
    def _filter_window(self) -> int:
        return lanczos_window(self.low_pass, self.high_pass, self.filter_length)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    @property
    def _state(self) -> _Fitted:
        self._require_fit()
        assert self._fitted
        return self._fitted

    def _remaining_steps(
        self, field: xr.DataArray, n_leading: int, fitted: _Fitted, coarse: _Fitted | None = None
    ) -> xr.DataArray:
        """Every step after the annual cycle. Each first learns what `fitted` still lacks.

        `coarse` is `fitted` on the grid of a coarser field, which is regridded after its trend.
        """
        n_map_axes = field.ndim - n_leading
        field = field.copy(deep=False)
        field.encoding = {}
        known = {} if fitted.mean is None else fitted.mean.attrs
        departures = self.anomalies or bool(self.detrend)
        field.attrs = prepared_attrs(
            field, known, departures=departures, standardized=self.standardize
        )
        if self.by_member is False:
            field.attrs[OFFSETS_KEPT] = "kept"
        if self.season is not None:
            field = seasonal_means(along_valid_time(field, n_leading), season_months(self.season))
            n_leading = field.ndim - n_map_axes
        if degree := trend_degree(self.detrend):
            if fitted.trend is None:
                fitted.trend = fit_trend(field, n_leading, degree)
            trend = fitted.trend if coarse is None or coarse.trend is None else coarse.trend
            field = without_trend(field, n_leading, trend, fitted.trend_cycle)
        if coarse and fitted.mean is not None:
            field = on_fitted_grid(field, fitted.mean.copy())
        if self.detrend == "global_mean":
            field = without_map_mean(field, n_leading + ("member" in field.dims[n_leading:]))
        dims = field.dims
        if self.regress_out:
            field = self._without_series(*samples_first(field, fitted.dim), fitted)
        if self.running_mean > 1:
            field = whole_windows(running_mean(field, self.running_mean), self.running_mean)
        if (window := self._filter_window) > 1:
            field = lanczos_filter(as_field(field), self.low_pass, self.high_pass, window)
            field = whole_windows(field, window)
        if self.smooth_121:
            field = smooth_121(field)
        if field.dims != dims:  # smoothing gives the standard order, which puts `year` later
            field = field.transpose(*dims, missing_dims="ignore")
        if self.standardize:
            if fitted.scale is None:
                assert fitted.mean is not None
                fitted.scale = fit_scale(field, n_leading, fitted.mean)
            field = divided(field, n_leading, fitted.scale)
        return samples_first(field, fitted.dim)[0] if self.by_member else field

    def _without_series(self, field: xr.DataArray, n_leading: int, fitted: _Fitted) -> xr.DataArray:
        degree = self.regress_out_degree
        lags = regressors.checked_lags(self.regress_out_lags, degree)
        terms = regressors.terms_at(field, n_leading, self.regress_out.read(), lags, degree)
        field, terms = regressors.where_known(field, terms)
        # Terms that kept their annual cycle or trend would put those back into the field.
        fitted.of_terms = fitted.of_terms or self._for_terms().fit(terms, dim=fitted.dim)
        terms = terms.copy(data=fitted.of_terms.transform(terms, check_range=False).values)
        if fitted.regression is None:
            fitted.regression = regressors.fit_terms(field, terms)
        return regressors.without_terms(field, terms, fitted.regression)

    def _for_terms(self) -> "Preparation":
        degree = trend_degree(self.detrend)
        return Preparation(anomalies=self.anomalies, by_member=self.by_member, detrend=degree)
