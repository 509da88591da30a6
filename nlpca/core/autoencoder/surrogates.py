"""Linear Gaussian stand-ins for a series, made by turning its Fourier phases at random."""

import numpy as np
import torch
from torch import Tensor

from nlpca.core.estimator import Lagging, Timing

# With fewer years, or fewer times, there are too few phases to turn.
LEAST_TURNED = 10
_ROUNDING = 1e-5
_GREGORIAN_YEAR = 365.2425  # days


class Surrogates:
    """Series with the covariance and cross-spectra of (sample, M) `series`, at the same times.

    The samples are laid out as (member, year, season), and phases are turned along the years, by
    one set of angles for all seasons and PCs (after Prichard and Theiler 1994). That keeps the
    covariance of each season with each other, so it suits winters-only records and variance that
    changes through the year. Undated data, and records of a few years, have a single season.

    The ensemble mean is turned as one series, and the members' departures from it each on its own.
    A signal that the members share thus stays shared, and independent members stay independent.

    With lags it is the series before the embedding that is turned, so that a surrogate's windows
    overlap as the data's do. See `_embedded`.

    Attributes
    ----------
    observed_share : float
        How much of the table holds samples. A season with holes gets too little variance.
    """

    def __init__(self, series: Tensor, timing: Timing) -> None:
        lagging, series = timing.lagging, series - series.mean(0)
        members, steps, year_length = _calendar(lagging.timing if lagging else timing)
        (years, year), (seasons, season) = (
            np.unique(part, return_inverse=True) for part in _split(steps, year_length)
        )
        n_members = int(members.max()) + 1
        self._n_years = len(years)
        place = (members * len(years) + year) * len(seasons) + season
        if lagging:
            place = place[lagging.windows[:, 0]]
        self._places = torch.tensor(place, device=series.device)

        slots = (years[:, None] + seasons).ravel()
        self.observed_share = len(steps) / (n_members * len(slots))
        source = (lagging.source - lagging.source.mean(0)).to(series) if lagging else series
        table = _filled(source, members, steps, n_members, slots)
        if lagging:
            table = _embedded(table.view(n_members, len(slots), -1), lagging, series, self._places)
        by_year = table.view(n_members, len(years), -1)
        self._spectrum = torch.fft.rfft(_swap_in_mean(by_year), dim=1)
        self._n_pcs = series.shape[1]

    @property
    def size(self) -> int:
        """How many numbers it takes to make one surrogate."""
        return 2 * self._spectrum.numel()

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        """`count` surrogates, (surrogate, sample, M)."""
        turns = rng.random((count, *self._spectrum.shape[:2], 1))
        turns[:, :, 0] = 0  # the mean of each season stays
        if self._n_years % 2 == 0:  # the highest frequency has only a sign
            turns[:, :, -1] = np.round(2 * turns[:, :, -1]) / 2
        angles = self._spectrum.real.new_tensor(2 * np.pi * turns)
        turned = self._spectrum * torch.complex(angles.cos(), angles.sin())
        table = _swap_in_mean(torch.fft.irfft(turned, n=self._n_years, dim=2))
        return table.reshape(count, -1, self._n_pcs).index_select(1, self._places)


def _calendar(timing: Timing) -> tuple[np.ndarray, np.ndarray, float]:
    """Each sample's member and its step from 0, and the steps that are laid side by side."""
    members = np.unique(timing.members, return_inverse=True)[1]
    times, time = np.unique(timing.steps, return_inverse=True)
    if len(times) < LEAST_TURNED:
        # An ensemble at a few times: its members take the place of the years.
        return np.zeros_like(members), members * len(times) + time, len(times)
    steps, period = timing.steps - times[0], timing.steps_per_year or 1
    if len(np.unique(steps // period)) < LEAST_TURNED:
        return members, steps, 1
    if period <= 12:
        return members, steps, period
    # Over a century, winters drift by 24 days through years of 365 days, and by 18 weeks through
    # years of 52 weeks. The table would be full of holes, so take the year that lines them up.
    days_per_step = round(365 / period) or 365 / period
    lengths = period, _GREGORIAN_YEAR / days_per_step
    return members, steps, min(lengths, key=lambda length: len(np.unique(_split(steps, length)[1])))


def _split(steps: np.ndarray, year_length: float) -> tuple[np.ndarray, np.ndarray]:
    """The first step of each step's year, and the steps since then."""
    starts = np.ceil(steps // year_length * year_length).astype(int)
    return starts, steps - starts


def _filled(
    series: Tensor, members: np.ndarray, steps: np.ndarray, n_members: int, slots: np.ndarray
) -> Tensor:
    """(member x slot, M) values at the steps `slots`, with gaps filled from the nearest sample.

    That sample is damped by the lag-1 correlation for each step between. Zeros would make the
    surrogates less persistent than the data, and chance bends would pass for real ones.
    """
    stride = 4 * (int(slots.max()) + 1)  # sets each member's steps far from the next one's
    known = members * stride + steps
    order = np.argsort(known)
    known, series = known[order], series[torch.tensor(order, device=series.device)]
    wanted = (np.arange(n_members)[:, None] * stride + slots).ravel()
    nearest = np.searchsorted((known[1:] + known[:-1]) / 2, wanted)

    followed = torch.tensor(np.flatnonzero(np.diff(known) == 1), device=series.device)
    earlier, later = series[followed].flatten(), series[followed + 1].flatten()
    persistence = max(float(torch.cosine_similarity(earlier, later, dim=0)), 0.0)
    damping = series.new_tensor(persistence ** np.abs(known[nearest] - wanted))
    return series[torch.tensor(nearest, device=series.device)] * damping[:, None]


def _embedded(table: Tensor, lagging: Lagging, series: Tensor, places: Tensor) -> Tensor:
    """(member x slot, M): `series` at `places`, and at the slots that have no whole window.

    PCs of lagged rows are a linear filter of the (member, slot, pc) source. If the filter wraps
    around the ends of the record, it gives the same whether it acts before or after the phases are
    turned. So the source is filtered once here, rather than once for every surrogate.
    """

    # The rows' covariances with their PCs are the EOFs, but for factors that the regression finds.
    left, sizes, _ = torch.linalg.svd(series, full_matrices=False)
    directions = left[:, sizes > _ROUNDING * sizes[0]]
    filtered = table.new_zeros(table.shape[0] * table.shape[1], directions.shape[1])
    for lag in lagging.lags:
        source = table.roll(lag - lagging.lags[0], 1).flatten(0, 1)
        filtered += source @ (source[places].T @ directions)
    filtered -= filtered[places].mean(0)
    filtered /= filtered[places].norm(dim=0)
    filtered = filtered @ (torch.linalg.pinv(filtered[places]) @ series)
    # They differ only where a curve or a trend has been taken out of `series`.
    return filtered.index_copy_(0, places, series)


def _swap_in_mean(table: Tensor) -> Tensor:
    """Reflect (..., member, year, column) values so that member 0 holds the scaled ensemble mean.

    The reflection is orthogonal and is its own inverse.
    """
    n_members = table.shape[-3]
    if n_members == 1:
        return table
    normal = table.new_full((n_members, 1, 1), n_members**-0.5)
    normal[0] -= 1
    normal /= normal.norm()
    return table - 2 * normal * (normal * table).sum(-3, keepdim=True)
