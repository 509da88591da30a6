"""A monthly series at each lead, regressed on an embedding's recent scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from nlpca.core.forecasting.ridge import RidgeFit, Starts, seasonal_spread, tuned_ridge
from nlpca.core.lags import lag_windows
from nlpca.errors import InputError
from nlpca.models.forecast_inputs import at_months
from nlpca.preprocess.trends import fit_trend, trend_terms
from nlpca.times.axis import look_ahead
from nlpca.times.blocks import N_BLOCKS, blocked_folds, fold_gap
from nlpca.times.calendar import describe_span, month_number, month_starts

_LONGEST_BLOCK = 120  # starts; a block's errors cost the cube of its length
_SPARE_STARTS = 36  # beyond the gaps around a held-out block


@dataclass(kw_only=True, eq=False)
class ScoreRegression:
    """The part of a `Forecaster` that sees only scores and a series. It explains the options.

    Scores are (time, mode), dated by the last month that they have seen.
    """

    leads: np.ndarray  # in rising order, as are the lags
    lags: list[int]
    memory: float

    def fit(
        self,
        scores: xr.DataArray,
        target: xr.DataArray,
        *,
        degree: int,
        months_ahead: int,
        gammas: Sequence[float],
        ridges: Sequence[float],
    ) -> Self:
        """Fit the target less a trend of `degree`, and tune and measure on held-out blocks.

        `months_ahead` is the half width of the running mean that the scores have been through.
        """
        self._scale = float(np.sqrt(scores.values.var(0).sum()))
        starts, _ = self._starts(scores)
        # Neither the window nor the targets of a training start reach a held-out block's months.
        reach = int(self.leads[-1]) + look_ahead(target)
        gap = (reach, fold_gap(reach, look_ahead=months_ahead, look_back=self.lags[-1]))
        valid = starts.months[:, None] + self.leads
        known = np.flatnonzero(np.isin(valid, month_number(target["time"])).all(1))
        if len(known) < (needed := sum(gap) + _SPARE_STARTS):
            raise InputError(
                f"The record is too short for leads up to {self.leads[-1]} and lags up to "
                f"{self.lags[-1]} months: {len(known)} starts have their whole past and every "
                f"lead's target, and {needed} are needed. Use a longer record or target without "
                "holes, or fewer leads or lags."
            )
        starts, valid = starts[known], valid[known]
        self._trend = fit_trend(target, 1, degree)
        self._fit, errors = tuned_ridge(
            starts,
            at_months(target, valid) - self.trend_at(valid),
            blocked_folds(starts.months, max(N_BLOCKS, len(valid) // _LONGEST_BLOCK), gap=gap),
            gammas=gammas,
            ridges=ridges,
        )
        self.spread = seasonal_spread(errors, starts.months)  # (calendar month of the start, lead)
        return self

    def predict(self, scores: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
        """(time, lead) means and standard deviations, from each month that has a whole window."""
        starts, rows = self._starts(scores)
        if not len(rows):
            raise InputError(
                f"A forecast needs {self.lags[-1] + 1} months in a row, but the data, from "
                f"{describe_span(scores['time'])}, has no such run. Add the earlier months."
            )
        valid = starts.months[:, None] + self.leads
        coords = {
            "time": scores["time"].variable[rows],
            "lead": ("lead", self.leads.copy(), {"units": "months"}),
            "valid_time": (("time", "lead"), month_starts(valid)),
        }
        values = self._fit.predict(starts) + self.trend_at(valid)
        mean = xr.DataArray(values, coords, ("time", "lead"))
        return mean, mean.copy(data=self.spread[starts.months % 12])

    @property
    def gamma(self) -> float:
        """The chosen sharpness of the Gaussian kernel."""
        return self._fit.gamma

    @property
    def ridge(self) -> float:
        """The chosen penalty."""
        return self._fit.ridge

    def trend_at(self, months: np.ndarray) -> np.ndarray:
        """What is put back into a forecast for each month number: the target's trend, or mean."""
        dates = xr.DataArray(month_starts(np.arange(months.min(), months.max() + 1)))
        return (trend_terms(self._trend, dates) @ self._trend.values)[months - months.min()]

    def to_dataset(self) -> xr.Dataset:
        """What fitting found, for the model file."""
        arrays = {
            "predictors": (("centre", "feature"), self._fit.centres.predictors),
            "months": ("centre", self._fit.centres.months),
            "weights": (("centre", "lead"), self._fit.weights),
            "spread": (("month", "lead"), self.spread),
            "trend": self._trend,
        }
        numbers = {"gamma": self.gamma, "ridge": self.ridge, "scale": self._scale}
        return xr.Dataset(arrays, attrs=numbers)

    def restore(self, saved: xr.Dataset) -> Self:
        """Take back what `to_dataset` gave."""
        gamma, ridge, self._scale = (float(saved.attrs[k]) for k in ("gamma", "ridge", "scale"))
        centres = Starts(saved["predictors"].values, saved["months"].values)
        self._fit = RidgeFit(centres, saved["weights"].values, gamma, ridge)
        self._trend, self.spread = saved["trend"], saved["spread"].values
        return self

    def _starts(self, scores: xr.DataArray) -> tuple[Starts, np.ndarray]:
        """The weighted predictors of each month with a whole window, and its row in `scores`."""
        months = month_number(scores["time"])
        rows, windows = lag_windows(months, np.zeros_like(months), self.lags)
        weights = np.exp((self.lags[0] - np.array(self.lags)) / self.memory)
        weights /= self._scale * np.linalg.norm(weights)
        predictors = scores.values[windows] * weights[:, None]
        size = len(self.lags) * scores.sizes["mode"]
        return Starts(predictors.reshape(len(rows), size), months[rows]), rows
