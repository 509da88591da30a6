"""A forecaster's skill on years that it was not fitted to, beside four baselines."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np
import xarray as xr

from nlpca.core.forecasting.inverse_model import inverse_model
from nlpca.core.forecasting.mixing import mixing_weights
from nlpca.core.forecasting.ridge import seasonal_spread
from nlpca.core.lags import lag_windows
from nlpca.errors import InputError
from nlpca.grids.axes import picked
from nlpca.memory import require_memory
from nlpca.models.eof import EOF
from nlpca.models.forecast import inputs, outlook
from nlpca.models.forecast.forecaster import Forecaster, learned_library
from nlpca.models.forecast.gathered import gathered
from nlpca.models.forecast.library import Learned
from nlpca.models.forecast.regression import Departures
from nlpca.notices import gaps_unreported
from nlpca.options import check_count
from nlpca.preprocess.preprocessor import FieldData
from nlpca.preprocess.several import Maps, by_field, each_field, first_field
from nlpca.statistics.significance import significant
from nlpca.statistics.skill import phase_of, skill_of
from nlpca.threads import one_thread, share_out, thread_budget
from nlpca.tiles.chunks import is_small
from nlpca.times.axis import TimeAxis, look_ahead
from nlpca.times.blocks import N_BLOCKS, blocked_folds, fold_gap
from nlpca.times.calendar import describe_span, month_name, month_number
from nlpca.validation.dated_samples import condensed_for

BASELINES = ("persistence", "climatology", "linear_inverse_model", "autoregression")
_LEVEL = 0.025  # one side of a 95% interval


@one_thread()
def hindcast(
    forecaster: Forecaster,
    data: FieldData,
    *,
    n_folds: int | None = None,
    until: int | str | None = None,
) -> xr.Dataset:
    """Forecast the past as if it were unknown, and measure the skill beside simple baselines.

    For each block of starts, a copy of `forecaster` is fitted from the raw data up, without the
    block and without the year after it (two years for leads of 13 to 24, and so on). Skill is that
    of departures from the target's annual cycle and trend in the remaining years, which every
    baseline knows too.

    Parameters
    ----------
    forecaster : Forecaster
        Only its options are used.
    data : xarray.DataArray, or a dict or Dataset of several fields
        Raw monthly maps. Anomalies that you computed beforehand have used the test years too.
    n_folds : int, optional
        The number of blocks, 7 by default.
    until : int or str, optional
        Instead, fit once, up to and including this year or month ("2001-06"), and forecast from
        every later month.

    Returns
    -------
    xarray.Dataset
        What `Forecaster.predict` gives, with `observed` (time, lead), each start's `fold`, and the
        `baseline_forecast` (baseline, time, lead) of persistence, climatology, a linear inverse
        model and an autoregression. For maps, only `forecast`, `low`, `high`, `normal` and
        `observed` are kept for each start. Along `model` ("forecast" and the baselines), `lead` and
        any map:

        - `correlation` of the departures, `rmse` and `crps` (continuous ranked probability score).
        - `brier_skill`: 1 - B / (climatology's B), for the Brier score B over the three phases.
        - `reliability`: the mean squared gap between a probability and the frequency that follows
          it, in five bins (`bin_probability`, `bin_frequency`, `bin_count`). 0 is best.
        - `coverage`: the share of observations inside the 90% interval.

        `skill` holds the same along `measure`, for each `season` of the start and for "all", and
        `skill_by_month` for each `target_month`.
        `difference` is the forecast's value less each `baseline`'s. Its 95% interval, from
        `difference_low` to `difference_high`, is a jackknife over blocks of four years or more.
        `has_skill` says, for each lead, whether the RMSE and the CRPS are surely below every
        baseline's: whether the largest one-sided `p_value` is at most 0.025. On a map, that is the
        false discovery rate.

    Examples
    --------
    >>> import nlpca
    >>> result = nlpca.hindcast(nlpca.Forecaster(), nlpca.simulated_pacific(years=40), until=1974)
    >>> bool(result["difference"].sel(measure="rmse", season="all", lead=6).max() < 0.05)
    True
    """
    if not isinstance(forecaster, Forecaster):
        raise InputError(f"hindcast takes a Forecaster and then the data, not {type(forecaster)}.")
    forecaster.check_options()
    target = forecaster._make_target()
    fields = target.at_hand(inputs.monthly_fields(data))
    ahead = max(map(look_ahead, each_field(fields)))  # a preparation smooths only after the cut
    target_ahead = max(ahead, look_ahead(target.given))
    smoothing = max(own.look_ahead if own else 0 for own in each_field(forecaster.prepare))
    window = fold_gap(ahead, look_ahead=smoothing, look_back=max(forecaster.lags))
    blocks, parts = _blocks(fields, window, n_folds, until), []
    small = condensed_for(replace(forecaster.embedding, prepare=forecaster.prepare), fields)
    library = learned_library(forecaster, fields)
    target = gathered(target, fields, library) or target
    taught = replace(forecaster, target=target, library=Learned(library))
    # Only small folds are held side by side. Other embeddings share out their own work.
    fold_bytes = sum(each.nbytes for each in each_field(fields if target.is_field else small))
    n_bytes = min(thread_budget(), len(blocks)) * fold_bytes
    is_light = type(forecaster.embedding) is EOF and is_small(n_bytes)

    @gaps_unreported()
    def held_out(leads: np.ndarray, reach: int, block: tuple[int, int]) -> _Fold:
        end = np.inf if until is not None else block[1] + reach + ahead
        training = _cut(small, block[0] - ahead, end, inside=False)
        try:
            fitted = replace(taught, leads=leads.tolist()).fit(training)
            return _Fold(fitted, small, *block, window, reach)
        except InputError as error:
            months = " to ".join(map(month_name, block))
            raise type(error)(f"With the starts from {months} held out: {error}") from error

    for year, leads in inputs.lead_years(forecaster.sorted_leads):
        refit = partial(held_out, leads, reach := int(year[-1]) + target_ahead)
        folds = share_out(refit, blocks) if is_light else [refit(block) for block in blocks]
        fitted = folds[0].fitted
        n_values = (blocks[-1][1] - blocks[0][0] + 1) * fitted.target_[0].size
        require_memory(
            n_values * (700.0 + 40 * len(forecaster.sorted_leads)),
            "Scoring the hindcast",
            "Choose a smaller region, a coarser grid or fewer leads.",
        )
        parts += [_scored(folds, batch, reach) for batch in outlook.lead_batches(fitted)]
    result = xr.concat(parts, "lead", data_vars="minimal", coords="minimal", compat="override")
    if not result["n_verified"].any():
        raise InputError("No forecast can be verified: the target is unknown in all their months.")
    return result


def _blocks(
    fields: Maps, window: int, n_folds: int | None, until: int | str | None
) -> list[tuple[int, int]]:
    """The month numbers of each test block's first and last start."""
    months = reduce(np.intersect1d, [month_number(each["time"]) for each in each_field(fields)])
    if until is None:
        check_count("n_folds", n_folds := N_BLOCKS if n_folds is None else n_folds, least=2)
        starts = months[lag_windows(months, np.zeros_like(months), [window])[0]]
        return [
            (starts[test][0], starts[test][-1])
            for test in blocked_folds(starts, n_folds, gap=0).test
        ]
    if n_folds is not None:
        raise InputError("Give either n_folds, for blocks, or until, for one fit.")
    time = first_field(fields)["time"]
    later = months[
        months > month_number(time)[TimeAxis.of(time).within((None, until), "until")].max()
    ]
    if not len(later):
        raise InputError(f"until={until} leaves nothing to test in {describe_span(time)}.")
    return [(later[0], later[-1])]


def _cut(fields: Maps, first: float, last: float, *, inside: bool = True) -> Maps:
    """The fields inside a span of month numbers, or outside it."""

    def part(field: xr.DataArray) -> xr.DataArray:
        months = month_number(field["time"])
        kept = ((first <= months) & (months <= last)) == inside
        return picked(field, {"time": np.flatnonzero(kept)})

    return by_field(part, fields)


class _Fold:
    """A forecaster that was fitted without a block, and what is known in that block."""

    def __init__(
        self, fitted: Forecaster, fields: Maps, first: int, last: int, window: int, reach: int
    ) -> None:
        self.fitted, self.first, self.last = fitted, first, last
        self.scores = fitted.scores(_cut(fields, first - window, last))
        self.target = fitted.observed(_cut(fields, first - window - reach, last + reach))

    def tested(self, leads: np.ndarray) -> xr.Dataset:
        """The `distribution` of the forecast and of each baseline, and what was observed."""
        target = Departures.of(self.target, self.fitted.normals_)
        time, means, spreads = outlook.standardised(self.fitted, self.scores, target, leads)
        months = month_number(xr.DataArray(time))
        other_means, other_spreads = self._baselines(months, target, leads)
        means, spreads = np.r_[means[None], other_means], np.r_[spreads[None], other_spreads]
        found = outlook.distribution(self.fitted, time, means, spreads, leads)
        observed = inputs.at_months(
            inputs.by_cell(self.target), target.months, months[:, None] + leads
        )
        found["observed"] = found["normal"].copy(data=observed.reshape(found["normal"].shape))
        return found.isel(time=(self.first <= months) & (months <= self.last))

    def _baselines(
        self, starts: np.ndarray, target: Departures, leads: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Standardised (baseline, start, lead, cell) means, and spreads from the training years."""
        fitted, normals, longest_lag = self.fitted, self.fitted.normals_, max(self.fitted.lags)
        trained, known = fitted.scores_, Departures.of(fitted.target_, normals)
        months = month_number(trained["time"])
        # A smoothed map describes an earlier month than the last one that it has seen.
        ahead = fitted.embedding_.samples_.look_ahead
        described = known.at(months - ahead) * normals.scale[(months - ahead) % 12]
        values, scores = (outlook.embedded(fitted, each) for each in (trained, self.scores))
        propagator, readout = inverse_model(values.values, months, described)
        own_past = known.own_past(months, longest_lag)
        training = values.values, own_past, months
        recent = inputs.at_months(scores.values, month_number(scores["time"]), starts)
        testing = recent, target.own_past(starts, longest_lag), starts
        powers = (np.linalg.matrix_power(propagator, lead + ahead) for lead in leads)
        advance = np.stack([power @ readout for power in powers], 1)
        truth = known.at(months[:, None] + leads)
        # Each lead of each cell is a column of its own.
        weights = mixing_weights(
            np.tile(own_past, len(leads)),
            truth.reshape(len(months), -1),
            np.zeros(2),
            np.repeat(leads, truth.shape[2]),
        ).reshape(2, *truth.shape[1:])

        def means(scores: np.ndarray, past: np.ndarray, starts: np.ndarray) -> np.ndarray:
            latest = past[0] * normals.scale[(starts - known.look_ahead) % 12]
            advanced = np.tensordot(scores, advance, 1)
            departures = np.stack(np.broadcast_arrays(latest[:, None], 0, advanced))
            regressed = np.einsum("glc,gsc->slc", weights, past)
            return np.r_[normals.standardised(departures, starts[:, None] + leads), regressed[None]]

        spreads = np.stack([seasonal_spread(each, months) for each in truth - means(*training)])
        return means(*testing), spreads[:, starts % 12]


def _scored(folds: list[_Fold], leads: np.ndarray, reach: int) -> xr.Dataset:
    """The result for a few leads."""
    parts = share_out(lambda fold: fold.tested(leads), folds)
    numbers = np.repeat(np.arange(len(parts)), [part.sizes["time"] for part in parts])
    found = xr.concat(parts, "time", data_vars="all", coords="minimal", compat="override")
    observed = found["observed"]
    methods = {
        name: outlook.forecast_of(found.isel(model=place), observed)
        for place, name in enumerate(("forecast", *BASELINES))
    }
    phase = phase_of(observed, found["lower_edge"], found["upper_edge"])
    valid, normal = methods["forecast"]["valid_time"], found["normal"]
    skill = skill_of(methods, observed, phase, reach=reach, valid=valid, normal=normal)
    result = methods["forecast"].drop_vars("crps").assign(observed=observed)
    if cells := observed.dims[2:]:
        result = result[["forecast", "low", "high", "normal", "observed"]].astype(np.float32)
    else:
        means = np.stack([methods[name]["forecast"] for name in BASELINES])
        result["baseline_forecast"] = ("baseline", *observed.dims), means, observed.attrs
    has_skill = significant(skill["p_value"].variable, _LEVEL, cells)
    return result.assign(skill).assign(fold=("time", numbers), has_skill=has_skill)
