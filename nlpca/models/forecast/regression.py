"""A target at each lead, from an embedding's recent scores, a library's forecast and its own past.

All is in standardised departures from the target's `Normals`, along (start, lead, cell). A series
has one cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from nlpca.core.forecasting.mixing import mixing_weights, recent_means
from nlpca.core.forecasting.normals import Normals
from nlpca.core.forecasting.ridge import Starts, seasonal_kernel, seasonal_spread, tuned_ridge
from nlpca.core.lags import lag_windows
from nlpca.core.linear.eof import leading_eofs
from nlpca.errors import InputError
from nlpca.models.forecast.inputs import at_months, by_cell, lead_years
from nlpca.models.forecast.library import LibraryGuess
from nlpca.times.axis import look_ahead
from nlpca.times.blocks import N_BLOCKS, blocked_folds, fold_gap
from nlpca.times.calendar import month_number

_LONGEST_BLOCK = 120  # starts; a block's errors cost the cube of its length
_SPARE_STARTS = 36  # beyond the gaps around a held-out block
_N_PATTERNS = 20  # of a field that is forecast


@dataclass(frozen=True)
class Departures:
    """A target's standardised departures from normal, (time, cell), at the month numbers."""

    values: np.ndarray
    months: np.ndarray
    look_ahead: int

    @classmethod
    def of(cls, target: xr.DataArray, normals: Normals) -> Self:
        months = month_number(target["time"])
        values = normals.standardised(by_cell(target) - normals.at(months), months)
        return cls(values, months, look_ahead(target))

    def at(self, months: np.ndarray) -> np.ndarray:
        return at_months(self.values, self.months, months)

    def own_past(self, starts: np.ndarray, longest_lag: int) -> np.ndarray:
        """(2, start, cell): the latest value that is complete at a start, and the year's mean."""
        ends = starts - self.look_ahead
        year = recent_means(self.values, self.months, ends, (0, min(longest_lag + 1, 12)))[0]
        return np.stack([self.at(ends), year])


@dataclass(frozen=True)
class Regression:
    """The kernel ridge regression of each lead, and the weights that mix it with other guesses.

    `mix` and `spread` have two cases: without the target's own past, for the starts at which that
    is unknown, and with it.
    """

    lags: np.ndarray
    lag_weights: np.ndarray
    centres: np.ndarray  # (centre, predictor)
    centre_months: np.ndarray
    gamma: np.ndarray  # (lead,)
    ridge: np.ndarray
    weights: np.ndarray  # (lead, centre, pattern)
    patterns: np.ndarray  # (pattern, cell)
    mix: np.ndarray  # (lead, case, guess, cell): the kernel's, any library's and `own_past`'s two
    spread: np.ndarray  # (lead, case, calendar month of the start, cell)

    @classmethod
    def fit(
        cls,
        scores: xr.DataArray,
        target: Departures,
        library_guess: LibraryGuess | None,
        *,
        leads: np.ndarray,
        lags: list[int],
        memory: float,
        months_ahead: int,
        gammas: Sequence[float],
        ridges: Sequence[float],
    ) -> Self:
        """Fit each lead, and tune and measure it on held-out blocks.

        Scores are (time, mode), dated by the last month that they have seen. `months_ahead` is the
        half width of the running mean that they have been through.
        """
        lag_weights = np.exp((lags[0] - np.array(lags)) / memory)
        lag_weights /= np.sqrt(scores.values.var(0).sum()) * np.linalg.norm(lag_weights)
        starts, _ = lagged_starts(scores, lags, lag_weights)
        filled, patterns = np.nan_to_num(target.values), np.ones((1, 1))
        if filled.shape[1] > 1:
            patterns = leading_eofs(filled, _N_PATTERNS, "cpu").patterns.numpy()
        amounts = filled @ patterns.T
        usable = target.months[np.isfinite(target.values).any(1)]
        found: list[tuple[float, float, np.ndarray, np.ndarray]] = []
        weights = np.zeros((len(leads), len(starts.months), len(patterns)))
        for year, own_leads in lead_years(leads):
            # Neither the window nor the targets of a training start reach a held-out block.
            reach = year[-1] + target.look_ahead
            gap = (reach, fold_gap(reach, look_ahead=months_ahead, look_back=lags[-1]))
            known = np.flatnonzero(np.isin(starts.months[:, None] + year, usable).all(1))
            if len(known) < (needed := sum(gap) + _SPARE_STARTS):
                raise InputError(
                    f"The record is too short for leads up to {year[-1]} and lags up to "
                    f"{lags[-1]} months: {len(known)} starts have their whole past and a year of "
                    f"targets, and {needed} are needed. Use a longer record or target without "
                    "holes, or shorter leads or lags."
                )
            months = starts.months[known]
            fits = tuned_ridge(
                starts[known],
                at_months(amounts, target.months, own_leads[:, None] + months),
                blocked_folds(months, max(N_BLOCKS, len(known) // _LONGEST_BLOCK), gap=gap),
                gammas=gammas,
                ridges=ridges,
            )
            own_past = target.own_past(months, lags[-1])
            for lead, fit in zip(own_leads, fits, strict=True):
                weights[len(found), known[fit.centres]] = fit.weights
                guesses, prior = [fit.held_out @ patterns], [1.0]
                if library_guess:
                    share = library_guess.share(len(known))
                    guesses, prior = [*guesses, library_guess(months, lead)], [1 - share, share]
                every = np.stack([*guesses, *own_past])
                mixed = _mixed(every, target.at(months + lead), np.array(prior), months, lead)
                found.append((fit.gamma, fit.ridge, *mixed))
        gamma, ridge, mix, spread = map(np.array, zip(*found, strict=True))
        used = weights.any((0, 2))
        kernel = starts.predictors[used], starts.months[used], gamma, ridge, weights[:, used]
        return cls(np.array(lags), lag_weights, *kernel, patterns, mix, spread)

    def predict(
        self,
        starts: Starts,
        target: Departures,
        library_guess: LibraryGuess | None,
        leads: dict[int, int],
    ) -> tuple[np.ndarray, np.ndarray]:
        """(start, lead, cell) means and standard deviations. `leads` are given by their places."""
        centres, months = Starts(self.centres, self.centre_months), starts.months
        kernels = {gamma: seasonal_kernel(starts, centres, gamma) for gamma in set(self.gamma)}
        own_past = target.own_past(months, self.lags[-1])
        has_past, means, spreads = np.isfinite(own_past[0]), [], []
        for place, lead in leads.items():
            guesses = [kernels[self.gamma[place]] @ self.weights[place] @ self.patterns]
            guesses += [library_guess(months, lead)] if library_guess else []
            every = np.stack([*guesses, *np.nan_to_num(own_past)])
            without, with_past = np.einsum("kgc,gsc->ksc", self.mix[place], every)
            means.append(np.where(has_past, with_past, without))
            without, with_past = self.spread[place][:, months % 12]
            spreads.append(np.where(has_past, with_past, without))
        return np.stack(means, 1), np.stack(spreads, 1)


def lagged_starts(
    scores: xr.DataArray, lags: Sequence[int], lag_weights: np.ndarray
) -> tuple[Starts, np.ndarray]:
    """The weighted predictors of each month with a whole window, and its row in `scores`."""
    months = month_number(scores["time"])
    rows, windows = lag_windows(months, np.zeros_like(months), lags)
    predictors = scores.values[windows] * lag_weights[:, None]
    size = len(lags) * scores.sizes["mode"]
    return Starts(predictors.reshape(len(rows), size), months[rows]), rows


def _mixed(
    guesses: np.ndarray, target: np.ndarray, prior: np.ndarray, months: np.ndarray, lead: int
) -> tuple[np.ndarray, np.ndarray]:
    """One lead's `mix` and `spread`. `prior` weights the guesses that come before the own past."""
    mix, spread = np.zeros((2, len(guesses), target.shape[1])), []
    for case, own_prior in enumerate((prior, np.r_[prior, 0, 0])):
        own = guesses[: len(own_prior)]
        mix[case, : len(own)] = weights = mixing_weights(own, target, own_prior, lead)
        spread.append(seasonal_spread(target - np.einsum("gc,gsc->sc", weights, own), months))
    return mix, np.stack(spread)
