"""Forecasts of an index from raw fields, with intervals and probabilities."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from dataclasses import field as option
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import phases_of
from nlpca.core.lags import checked_lags
from nlpca.enso.boxes import Box
from nlpca.errors import InputError
from nlpca.groups import Groups, nest, unnest
from nlpca.models import forecast_inputs as inputs
from nlpca.models.eof import EOF
from nlpca.models.forecast_regression import ScoreRegression
from nlpca.models.forecast_target import Target
from nlpca.models.reducer import Reducer
from nlpca.models.storage import Stored
from nlpca.options import check_count, check_number, searched
from nlpca.preprocess import several
from nlpca.preprocess.preparation import Preparation
from nlpca.preprocess.preprocessor import FieldData
from nlpca.preprocess.samples import storable
from nlpca.preprocess.several import Maps, Prepare
from nlpca.statistics.episodes import complete_scores
from nlpca.statistics.skill import normal_forecast
from nlpca.times.axis import TimeAxis, look_ahead
from nlpca.times.calendar import describe_span, month_number

_LONGEST_LEAD = 1200
_LEAST_RIDGE = 1e-6


@dataclass(kw_only=True, eq=False, repr=False)
class Forecaster(Stored):
    """Forecast Nino-3.4 or another monthly index from one or several fields, with probabilities.

    The target at each lead is regressed on the embedding's recent scores x, by kernel ridge
    regression with the kernel (x . x' + exp(-gamma ‖x - x'‖^2)) (1 + cos(a) / 2), where a is the
    angle between the two starts in the calendar. The forecast is a normal distribution, as wide as
    the errors on held-out blocks of the training years, for that lead and time of year.

    Parameters
    ----------
    leads : sequence of int
        Months after the last month seen.
    target : str, (south, north, west, east) or xarray.DataArray, optional
        Nino-3.4 by default. A name or a box as for `box_index` is the field's mean anomaly against
        the climatology of `prepare`, or the field's plain mean if it has none. A series is taken as
        it is, or as monthly means if it is finer, and only in the months of the fitted fields.
    minus : str or (south, north, west, east), optional
        A second box, whose mean anomaly is subtracted.
    target_field : str, optional
        Which of several fields holds the box. By default the first.
    threshold : float
        The warm phase is at or above this value of the target, and the cold at or below minus it.
    prepare : Preparation, a dict of them by field, or None
        By default anomalies without their linear trend. The target loses a trend of the same degree
        for the fit, and gets it back in each forecast. Smoothing applies to the predictors alone.
    embedding : EOF, Isomap or NLPCA
        By default 12 EOFs. It stays unfitted, and has no `prepare` or `lags` of its own.
    lags : sequence of int
        The months before the start whose scores are predictors. A start needs every month back to
        the longest lag.
    memory : float
        Scores at a lag are weighted by exp(-lag / memory). Together they have variance 1.
    gamma, ridge : float or sequence of float
        The Gaussian kernel's sharpness and the ridge penalty. Of several, those with the least
        squared error over all leads on the held-out blocks are chosen.

    Attributes
    ----------
    embedding_
        The fitted embedding, which takes raw data.
    target_ : xarray.DataArray
        The target in the training months.
    regression_
        Holds the chosen `gamma` and `ridge`, and `spread` (calendar month of the start, lead): the
        forecasts' standard deviation.

    Examples
    --------
    >>> import nlpca
    >>> sst = nlpca.simulated_pacific(years=30)
    >>> latest = nlpca.Forecaster(leads=[3, 6]).fit(sst).predict(sst).isel(time=-1)
    >>> latest["probability"].shape, latest["valid_time"].dt.strftime("%Y-%m").values.tolist()
    ((2, 3), ['1980-03', '1980-06'])
    """

    leads: Sequence[int] = range(1, 13)
    target: Box | xr.DataArray | None = None
    minus: Box | None = None
    target_field: str | None = None
    threshold: float = 0.5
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

    def fit(self, data: FieldData, y: None = None) -> Self:
        """Learn everything from `data`: climatology, trend, embedding, regression and errors.

        Parameters
        ----------
        data : xarray.DataArray, or a dict or Dataset of several fields
            Raw monthly maps. The record may have holes. The defaults need 12 years.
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
        'Nino-3'
        """
        if y is not None:
            raise InputError("To forecast a series, give it as Forecaster(target=series).")
        self.check_options()
        self._forget_fit()
        fields = inputs.monthly_fields(data)
        self.embedding_ = replace(self.embedding, prepare=self.prepare).fit(fields)
        self.months_ahead_ = look_ahead(self.embedding_.scores())
        scores = inputs.dated(self.embedding_.scores(), self.months_ahead_)
        fitted = self.embedding_.preprocessor_
        self.definition_ = self._make_target().fit(fields, fitted)
        target = self.definition_.of(fields, fitted)
        self.target_ = inputs.seen_within(target, month_number(scores["time"]))
        self.regression_ = self._make_regression().fit(
            scores,
            self.target_,
            degree=self.definition_.degree(fitted),
            months_ahead=self.months_ahead_,
            gammas=searched("gamma", self.gamma),
            ridges=searched("ridge", self.ridge),
        )
        return self

    def predict(self, data: FieldData) -> xr.Dataset:
        """Forecast from every month of `data` whose past, back to the longest lag, is there too.

        Each forecast uses only the data up to its start. Those that start in the training years
        are fits, and not forecasts: measure skill with `hindcast`.

        Parameters
        ----------
        data : xarray.DataArray, dict or Dataset
            Raw data of the kind that `fit` got. The defaults need its last 37 months.

        Returns
        -------
        xarray.Dataset
            Along `time`, the last month seen, and `lead`: the `forecast`, its 90% interval from
            `low` to `high`, and the `probability` of each `phase` (-1 cold, 0 neutral, 1 warm).
            The coordinate `valid_time` holds the months that are forecast.

        Examples
        --------
        >>> import nlpca
        >>> sst = nlpca.simulated_pacific(years=30)
        >>> nlpca.Forecaster().fit(sst[:-40]).predict(sst[-40:])["forecast"].shape
        (4, 12)
        """
        return self.predict_from_scores(self.scores(data))

    def scores(self, data: FieldData | None = None) -> xr.DataArray:
        """The embedding's scores, dated by the last month that each has seen.

        Parameters
        ----------
        data : xarray.DataArray, dict or Dataset, optional
            Raw data. By default the scores are those of the training data.

        Returns
        -------
        xarray.DataArray
            (time, mode), for `predict_from_scores` or `analogues`.

        Examples
        --------
        >>> import nlpca
        >>> nlpca.Forecaster().fit(nlpca.simulated_pacific(years=20)).scores().shape
        (240, 12)
        """
        self._require_fit()
        if data is None:
            return inputs.dated(self.embedding_.scores(), self.months_ahead_)
        fields = self._fitted_fields(data)
        scores = self.embedding_.transform(fields)
        return inputs.dated(scores, look_ahead(scores))

    def predict_from_scores(self, scores: xr.DataArray) -> xr.Dataset:
        """Forecast from scores instead of fields.

        Join the scores of a few new months to the stored ones, and the old fields are not needed.

        Parameters
        ----------
        scores : xarray.DataArray
            (time, mode), as this forecaster's `scores` gives them.

        Returns
        -------
        xarray.Dataset
            As for `predict`.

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
        if scores.sizes["mode"] != self.embedding_.estimator_.scores_.shape[1]:
            raise InputError("Give all the modes, as this forecaster's scores(data) does.")
        result = normal_forecast(*self.regression_.predict(scores), -self.threshold, self.threshold)
        described = {k: v for k, v in self.target_.attrs.items() if k in ("long_name", "units")}
        for name in ("forecast", "low", "high"):
            result[name].attrs = dict(described)
        marks = phases_of(self.target_) | self.embedding_.provenance
        return result.assign_attrs(marks, threshold=self.threshold)

    def observed(self, data: FieldData) -> xr.DataArray:
        """The target as it is in `data`, against the fitted climatology: what to verify against.

        Parameters
        ----------
        data : xarray.DataArray, dict or Dataset
            Raw data of the kind that `fit` got.

        Returns
        -------
        xarray.DataArray
            (time,). If `target` is a series, it is that series.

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
        return np.array(searched("leads", self.leads))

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
        regression = self.regression_.to_dataset()
        return {
            "regression": regression.assign_attrs(months_ahead=self.months_ahead_),
            "target": storable(self.target_).to_dataset(name="values"),
            **self.definition_.to_groups(),
            **nest("embedding", self.embedding_.to_groups()),
        }

    def restore(self, groups: Groups) -> None:
        if "given" in groups:
            self.target = groups["given"]["values"]
        self.embedding_ = replace(self.embedding, prepare=deepcopy(self.prepare))
        self.embedding_.restore(unnest("embedding", groups))
        self.definition_ = self._make_target().restore(groups)
        self.target_ = groups["target"]["values"]
        self.months_ahead_ = int(groups["regression"].attrs["months_ahead"])
        self.regression_ = self._make_regression().restore(groups["regression"])

    def __repr__(self) -> str:
        leads = self.sorted_leads
        described = f"leads {leads[0]} to {leads[-1]}, lags up to {max(self.lags)}"
        if not self.__sklearn_is_fitted__():
            return f"Forecaster({type(self.embedding).__name__}, {described}), not fitted"
        return (
            f"Forecaster of {self.target_.attrs['long_name']}: {described}, ridge "
            f"{self.regression_.ridge:g}, fitted to {describe_span(self.target_['time'])}, on\n"
            f"{self.embedding_!r}"
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "regression_")

    def _fitted_fields(self, data: FieldData) -> Maps:
        return inputs.monthly_fields(self.embedding_.preprocessor_.select(data))

    def _make_target(self) -> Target:
        return Target("3.4" if self.target is None else self.target, self.minus, self.target_field)

    def _make_regression(self) -> ScoreRegression:
        lags = checked_lags(self.lags)
        return ScoreRegression(leads=self.sorted_leads, lags=lags, memory=self.memory)
