"""Forecasts of an index or a field from raw fields, with intervals and probabilities."""

from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from dataclasses import field as option
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.conventions.units import conversion
from nlpca.core.forecasting.normals import Normals
from nlpca.core.lags import checked_lags
from nlpca.enso.boxes import Box
from nlpca.errors import InputError
from nlpca.grids.axes import map_dims
from nlpca.grids.regridding import on_fitted_grid
from nlpca.groups import Groups, nest, unnest
from nlpca.memory import require_memory
from nlpca.models.eof import EOF
from nlpca.models.forecast import inputs, outlook, raw_field
from nlpca.models.forecast import library as libraries
from nlpca.models.forecast.gathered import gathered
from nlpca.models.forecast.regression import Departures, Regression
from nlpca.models.forecast.stored_parts import from_group, to_group
from nlpca.models.forecast.target import Target
from nlpca.models.reducer import Reducer
from nlpca.models.storage import Stored
from nlpca.notices import warn_of_gap
from nlpca.options import check_count, check_number, searched
from nlpca.preprocess import several
from nlpca.preprocess.matching import converted
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.preprocessor import FieldData
from nlpca.preprocess.samples import storable
from nlpca.preprocess.several import Maps, Prepare
from nlpca.statistics.episodes import complete_scores
from nlpca.threads import one_thread
from nlpca.times.axis import TimeAxis, look_ahead
from nlpca.times.calendar import describe_span, month_name, month_number

_LONGEST_LEAD = 1200
_LEAST_RIDGE = 1e-6


@dataclass(kw_only=True, eq=False, repr=False)
class Forecaster(Stored):
    """Forecast Niño-3.4, another monthly index or a whole field, with probabilities.

    What is forecast is the departure from the target's own annual cycle and trend. At each lead it
    is regressed on the embedding's recent scores x, by kernel ridge regression with the kernel
    (x . x' + exp(-gamma ‖x - x'‖^2)) (1 + cos(a) / 2), where a is the angle between the two starts
    in the calendar. That is mixed with the target's own past, and with the forecast that any
    `library` has taught. The interval is as wide as the errors on held-out blocks of the training
    years, for that lead and time of year.

    Parameters
    ----------
    leads : sequence of int
        Months after the last month seen.
    target : str, (south, north, west, east) or xarray.DataArray, optional
        Niño-3.4 by default. A name or a box as for `box_index` is the field's mean anomaly against
        the climatology of `prepare`, or the field's plain mean if it has none. A series is taken as
        it is, or as monthly means if it is finer. "field" forecasts the field's maps.
    minus : str or (south, north, west, east), optional
        A second box, whose mean anomaly is subtracted.
    target_field : str, optional
        Which of several fields holds the box, or is forecast. By default the first.
    threshold : float, optional
        The upper phase is at or above this value of the target, and the lower at or below minus it.
        By default it is 0.5 for a Niño box, or a series whose name holds Niño, Niño, ONI or RONI.
        Any other target, and one that was never negative, is cut at its calendar month's terciles.
    library : list or dict, optional
        Free runs of climate models, of the target's field: monthly, raw or anomalies, on any grids
        and calendars. Each is a field, a path, or a dict of the arguments of `open_field`. Files
        are read one at a time, and a saved forecaster does not need them.
    prepare : Preparation, a dict of them by field, or None
        By default anomalies without their linear trend. The target's trend has the same degree,
        and at least 1. Smoothing applies to the predictors alone.
    embedding : EOF, Isomap or NLPCA
        By default 12 EOFs. It stays unfitted, and has no `prepare` or `lags` of its own.
    lags : sequence of int
        The months before the start whose scores are predictors. A start needs every month back to
        the longest lag.
    memory : float
        Scores at a lag are weighted by exp(-lag / memory). Together they have variance 1.
    gamma, ridge : float or sequence of float
        The Gaussian kernel's sharpness and the ridge penalty. Of several, those with the least
        squared error on the held-out blocks are chosen for each lead.

    Attributes
    ----------
    embedding_
        The fitted embedding, which takes raw data.
    target_ : xarray.DataArray
        The target in the training months.
    regression_
        Holds the chosen `gamma` and `ridge` of each lead.
    library_
        None, or what the library has taught, with its `n_runs`.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=30)
    >>> latest = nlpca.Forecaster(leads=[3, 6]).fit(sst).predict(sst).isel(time=-1)
    >>> latest["probability"].shape, latest["valid_time"].dt.strftime("%Y-%m").values.tolist()
    ((2, 3), ['1980-03', '1980-06'])
    """

    leads: Sequence[int] = range(1, 13)
    target: Box | xr.DataArray | Target | None = None
    minus: Box | None = None
    target_field: str | None = None
    threshold: float | None = None
    library: libraries.Runs | libraries.Learned | None = None
    prepare: Prepare = option(default_factory=lambda: Preparation(detrend=1))
    embedding: Reducer = option(default_factory=lambda: EOF(n_modes=12))
    lags: Sequence[int] = range(0, 37, 3)
    memory: float = 12.0
    gamma: float | Sequence[float] = 0.3
    ridge: float | Sequence[float] = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)

    def __post_init__(self) -> None:
        self.check_options()

    def check_options(self) -> None:
        """Raise `InputError` if an option is invalid.

        The constructor and `fit` call this. Call it yourself to check an option that you
        changed.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Forecaster()
        >>> model.leads = [3, 6]
        >>> model.check_options()
        """
        for lead in searched("leads", self.leads):
            check_count("Each of leads", lead, most=_LONGEST_LEAD)
        checked_lags(self.lags)
        if self.threshold is not None:
            check_number("threshold", self.threshold)
        check_number("memory", self.memory)
        for name in ("gamma", "ridge"):
            for value in searched(name, getattr(self, name)):
                check_number(name, value)
        if searched("ridge", self.ridge)[0] < _LEAST_RIDGE:
            raise InputError(f"ridge must be at least {_LEAST_RIDGE:g}, or rounding rules the fit.")
        self._make_target()
        several.check_prepare(self.prepare)
        if any(own and own.season is not None for own in several.each_field(self.prepare)):
            raise InputError("A forecast needs every month, so its preparation takes no season.")
        if not isinstance(self.embedding, Reducer):
            raise InputError(f"embedding must be a reducer, such as EOF, not {self.embedding!r}.")
        if self.embedding.prepare is not None or self.embedding.lags is not None:
            raise InputError("Give prepare and lags to the Forecaster, and not to its embedding.")
        self.embedding.check_options()
        if not isinstance(self.library, libraries.Learned | None):
            libraries.named_runs(self.library)
            if isinstance(self.target, xr.DataArray):
                raise InputError("A library's runs hold no series. Give a box as the target.")

    @one_thread()
    def fit(self, data: FieldData, y: None = None) -> Self:
        """Learn everything from `data`: climatology, trend, embedding, regression and errors.

        Parameters
        ----------
        data : xarray.DataArray, or a dict or Dataset of several fields
            Raw monthly maps and, in a dict, any series too. The record may have holes. The
            defaults need 12 years.
        y : None
            A series to forecast goes to the option `target`.

        Returns
        -------
        self

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific(years=20)
        >>> nlpca.Forecaster(target="3").fit(sst).target_.long_name
        'Niño-3'
        """
        if y is not None:
            raise InputError("To forecast a series, give it as Forecaster(target=series).")
        self.check_options()
        self._forget_fit()
        definition = self._make_target()
        fields = definition.at_hand(inputs.monthly_fields(data))
        self.leads_ = self.sorted_leads.tolist()
        self.embedding_ = replace(self.embedding, prepare=self.prepare).fit(fields)
        fitted, own_scores = self.embedding_.preprocessor_, self.embedding_.scores()
        self.library_ = learned_library(self, fields)
        source = self.definition_ = definition.fit(fields, fitted)
        # What is gathered from a field on disk is kept with it, so a hindcast needs no read.
        is_on_disk = definition.own(fields).chunks is not None
        if is_on_disk and (found := gathered(definition, fields, self.library_)):
            source = found.fit(fields, fitted)
        scores = self.scores_ = self._with_library_pcs(own_scores, fields, source)
        target = source.of(fields, fitted)
        self.target_ = inputs.seen_within(target, month_number(scores["time"]))
        months, degree = month_number(self.target_["time"]), self.definition_.degree(fitted)
        self.normals_ = Normals.fit(inputs.by_cell(self.target_), months, degree)
        if (floor := source.floor(fields, fitted)) is not None:
            self.normals_ = replace(self.normals_, floor=floor)
        self.regression_ = Regression.fit(
            outlook.embedded(self, scores),
            Departures.of(self.target_, self.normals_),
            outlook.library_guess(self, scores),
            leads=self.sorted_leads,
            lags=checked_lags(self.lags),
            memory=self.memory,
            months_ahead=look_ahead(own_scores),
            gammas=searched("gamma", self.gamma),
            ridges=searched("ridge", self.ridge),
        )
        return self

    def predict(self, data: FieldData) -> xr.Dataset:
        """Forecast from every month of `data` whose past, back to the longest lag, is there too.

        Each forecast uses only the data up to its start. Those that start in the training years
        are fits, and not forecasts: measure skill with `hindcast`. The last forecast is always from
        the last month of the target's field, or else of the first: if a missing month in any field
        or series prevents that, the data is refused.

        Parameters
        ----------
        data : xarray.DataArray, dict or Dataset
            Raw data of the kind that `fit` got. The defaults need its last 37 months.

        Returns
        -------
        xarray.Dataset
            Along `time`, the last month seen, `lead` and any map: the `forecast`, its 90% interval
            from `low` to `high`, the month's `normal`, and the `probability` of each `phase`
            (-1, 0 and 1). Terciles lie at `lower_edge` and `upper_edge`. The coordinate
            `valid_time` holds the months that are forecast.

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific(years=30)
        >>> nlpca.Forecaster().fit(sst[:-40]).predict(sst[-40:])["forecast"].shape
        (4, 12)
        """
        self._require_fit()
        fields = self._fitted_fields(data)
        scores = self.scores(fields)
        last = month_number(self.definition_.own(fields)["time"])[-1]
        self._require_window(scores, max(last, month_number(scores["time"])[-1]))
        return self.predict_from_scores(scores, observed=self.observed(fields))

    def scores(self, data: FieldData | None = None) -> xr.DataArray:
        """The embedding's scores, dated by the last month that each has seen.

        Parameters
        ----------
        data : xarray.DataArray, dict or Dataset, optional
            Raw data. By default the scores are those of the training data.

        Returns
        -------
        xarray.DataArray
            (time, mode), for `predict_from_scores` or `analogues`. With a library, the last modes
            are the PCs that it forecasts from.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Forecaster().fit(nlpca.simulated_pacific(years=20)).scores().shape
        (240, 12)
        """
        self._require_fit()
        if data is None:
            return self.scores_.copy()
        fields = self._fitted_fields(data)
        return self._with_library_pcs(self.embedding_.transform(fields), fields, self.definition_)

    def predict_from_scores(
        self, scores: xr.DataArray, *, observed: xr.DataArray | None = None
    ) -> xr.Dataset:
        """Forecast from scores instead of fields.

        Join the scores of a few new months to the stored ones, and the old fields are not needed.

        Parameters
        ----------
        scores : xarray.DataArray
            (time, mode), as this forecaster's `scores` gives them.
        observed : xarray.DataArray, optional
            The target up to the starts, as `observed` gives it, or newer values of a series. By
            default what `fit` had. Starts that it lacks are forecast without the target's own past.

        Returns
        -------
        xarray.Dataset
            The `forecast`, its interval and the phases' probabilities; see `predict`.

        Examples
        --------
        >>> import nlpca, xarray as xr
        >>> sst = nlpca.simulated_pacific(years=20)
        >>> model = nlpca.Forecaster().fit(sst[:-2])
        >>> scores = xr.concat([model.scores(), model.scores(sst[-2:])], "time")
        >>> str(model.predict_from_scores(scores)["time"].values[-1])[:7]
        '1969-12'
        """
        self._require_fit()
        scores = complete_scores(scores)
        TimeAxis.of(scores).require_monthly("A forecast")
        if scores.sizes["mode"] != self.scores_.sizes["mode"]:
            raise InputError("Give all the modes, as this forecaster's scores(data) does.")
        self._require_window(scores, last := month_number(scores["time"])[-1])
        observed = self._checked_target(observed)
        require_memory(
            64.0 * len(scores) * len(self.sorted_leads) * observed[0].size,
            f"Forecasting from {len(scores):,} months",
            f"Give only the last {max(self.lags) + 1} months, or forecast fewer leads.",
        )
        target = Departures.of(observed, self.normals_)
        is_unknown = np.isnan(target.at(np.array([last - target.look_ahead]))).all()
        if is_unknown and self.regression_.mix[:, :, -2:].any():
            warn_of_gap(
                f"The target is unknown at the last start, {month_name(last)}, so that forecast "
                "comes from the fields alone. predict_from_scores takes newer values as observed=."
            )
        parts = []
        for leads in outlook.lead_batches(self):
            found = outlook.standardised(self, scores, target, leads)
            result = outlook.forecast_of(outlook.distribution(self, *found, leads))
            parts.append(result.astype(self.target_.dtype))
        return xr.concat(parts, "lead", coords="minimal", compat="override")

    def observed(self, data: FieldData) -> xr.DataArray:
        """The target as it is in `data`, against the fitted climatology: what to verify against.

        Parameters
        ----------
        data : xarray.DataArray, dict or Dataset
            Raw data of the kind that `fit` got.

        Returns
        -------
        xarray.DataArray
            (time,), or maps. If `target` is a series, it is that series.

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific(years=20)
        >>> observed = nlpca.Forecaster().fit(sst).observed(sst)
        >>> bool(abs(observed - nlpca.nino_index(sst)).max() < 1e-4)
        True
        """
        self._require_fit()
        return self.definition_.of(self._fitted_fields(data), self.embedding_.preprocessor_)

    @property
    def sorted_leads(self) -> np.ndarray:
        """The distinct `leads` in rising order, as the forecasts have them.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Forecaster(leads=[6, 3]).sorted_leads.tolist()
        [3, 6]
        """
        # A fit keeps its own, since the caller may go on to change the list.
        return np.array(searched("leads", getattr(self, "leads_", self.leads)))

    @property
    def preparation_(self) -> Any:
        """The fitted `Preparation`, or for several fields a dict of them.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Forecaster().fit(nlpca.simulated_pacific(years=13))
        >>> model.preparation_.detrend
        1
        """
        return self.embedding_.preparation_

    @property
    def layout_(self) -> Any:
        """The embedding's grid, mask and weights; see `EOF.layout`.

        Examples
        --------
        >>> import nlpca
        >>> model = nlpca.Forecaster().fit(nlpca.simulated_pacific(years=13))
        >>> model.layout_.mask.dims
        ('lat', 'lon')
        """
        return self.embedding_.layout

    def to_groups(self) -> Groups:
        self._require_fit()
        parts: dict[str, Any] = {"regression": self.regression_, "normals": self.normals_}
        if self.library_:
            parts |= {"library": self.library_, "library_normals": self.library_normals_}
        scores = storable(self.scores_).to_dataset(name="values")
        return {
            **{name: to_group(vars(part)) for name, part in parts.items()},
            **({"library_scores": scores} if self.library_ else {}),
            "target": storable(self.target_).to_dataset(name="values"),
            **self.definition_.to_groups(),
            **nest("embedding", self.embedding_.to_groups()),
        }

    def restore(self, groups: Groups) -> None:
        if "given" in groups:
            self.target = groups["given"]["values"]
        self.leads_ = self.sorted_leads.tolist()
        self.embedding_ = replace(self.embedding, prepare=deepcopy(self.prepare))
        self.embedding_.restore(unnest("embedding", groups))
        self.definition_ = self._make_target().restore(groups)
        self.target_ = groups["target"]["values"]
        self.scores_, self.library_ = inputs.dated(self.embedding_.scores()), None
        if "library" in groups:
            self.scores_ = groups["library_scores"]["values"].rename("scores")
            self.library_ = libraries.Library(**from_group(groups["library"]))
            self.library_normals_ = Normals(**from_group(groups["library_normals"]))
        self.normals_ = Normals(**from_group(groups["normals"]))
        self.regression_ = Regression(**from_group(groups["regression"]))

    def __repr__(self) -> str:
        leads = self.sorted_leads
        described = f"leads {leads[0]} to {leads[-1]}, lags up to {max(self.lags)}"
        if not self.__sklearn_is_fitted__():
            return f"Forecaster({type(self.embedding).__name__}, {described}), not fitted"
        if self.library_:
            described += f", a library of {self.library_.n_runs} run(s)"
        return (
            f"Forecaster of {self.target_.attrs['long_name']}: {described}, fitted to "
            f"{describe_span(self.target_['time'])}, on\n{self.embedding_!r}"
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "regression_")

    def _fitted_fields(self, data: FieldData) -> Maps:
        return inputs.monthly_fields(self.embedding_.preprocessor_.select(data))

    def _make_target(self) -> Target:
        if isinstance(self.target, Target):  # a hindcast's, which its folds share
            return copy(self.target)
        return Target("3.4" if self.target is None else self.target, self.minus, self.target_field)

    def _with_library_pcs(self, scores: xr.DataArray, fields: Maps, target: Target) -> xr.DataArray:
        """The dated scores, and then any library's PCs less their normals, which a fit learns."""
        scores, fitted = inputs.dated(scores), self.embedding_.preprocessor_
        if not self.library_:
            return scores
        maps = target.maps(fields, fitted)
        months = month_number(scores["time"])
        pcs = target.pcs(maps, self.library_.projection)
        pcs = inputs.at_months(pcs, month_number(maps["time"]), months)
        if not self.__sklearn_is_fitted__():
            self.library_normals_ = Normals.fit(pcs, months, self.definition_.degree(fitted))
        values = np.c_[scores.values, np.nan_to_num(pcs - self.library_normals_.at(months))]
        return scores.reindex(mode=np.arange(values.shape[1]) + 1).copy(data=values)

    def _checked_target(self, observed: xr.DataArray | None) -> xr.DataArray:
        given = self.definition_.given
        if observed is None:
            return given if isinstance(given, xr.DataArray) else self.target_
        if self.definition_.is_field:
            grid = self.target_[0].drop_vars("time")
            observed = on_fitted_grid(inputs.monthly_field(observed), grid)
        else:
            observed = inputs.checked_series(observed)
        return converted(observed, *conversion(observed.attrs, self.target_.attrs))

    def _require_window(self, scores: xr.DataArray, last: int) -> None:
        """Raise unless the month `last` can start a forecast, lest an older one pass for it."""
        window = last - np.arange(max(self.lags) + 1)
        if len(missing := np.setdiff1d(window, month_number(scores["time"]))):
            raise InputError(
                f"A forecast from {month_name(last)} needs {len(window)} months in a row, but "
                f"{month_name(missing[-1])} is missing or empty. Give data that holds it and, for "
                "a running mean, its neighbours; or cut all the data before it."
            )


def learned_library(model: Forecaster, fields: Maps) -> libraries.Library | None:
    """What the model's runs teach. It depends on the fields' grid, and on none of their values."""
    if isinstance(model.library, libraries.Learned | None):
        return model.library.library if model.library else None
    target, own = model._make_target(), model.prepare
    field = raw_field.quickest(target.own(fields))
    if isinstance(own, Mapping):
        own = own.get(model.target_field or next(iter(several.by_name(fields))))
    if not (own and own.anomalies and map_dims(field)) or look_ahead(field):
        raise InputError(
            "With a library, the target's field must be unsmoothed maps, and its preparation must "
            "have anomalies=True."
        )
    box = target.box_weights(raw_field.ocean_of(field).assign_attrs(field.attrs))
    return libraries.Library.fit(model.library, field, box, model.sorted_leads, max(model.lags))
