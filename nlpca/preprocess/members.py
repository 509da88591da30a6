"""Ensemble members whose mean states differ, as those of two models or two scenarios do."""

import numpy as np
import xarray as xr
from scipy.special import betaincinv

from nlpca.errors import InputError
from nlpca.tiles.chunks import some_columns
from nlpca.tiles.matrix import TiledMatrix
from nlpca.times.axis import TimeAxis

OFFSETS_KEPT = "member_offsets"
"""The attribute of a field that was prepared with `by_member=False`."""

_N_MODES = 10
_SAMPLED_CELLS = 251  # a prime, so as not to keep step with longitudes
_DOMINANT = 0.4  # under a half, since an offset may be split between two modes
_YEARS_OF_MEMORY = 2
_CHANCE = 1e-3


def require_one_mean_state(rows: TiledMatrix, samples: TimeAxis) -> None:
    """Raise if offsets between members dominate a leading EOF of centred (sample, cell) rows.

    A PC's share of variance between the means of m members, each with n independent samples, is
    Beta((m - 1) / 2, m (n - 1) / 2) if they have one mean state. Short runs differ by chance, as a
    forecast's members do, so the share must also be beyond what that allows.
    """
    _, members, counts = np.unique(samples.members, return_inverse=True, return_counts=True)
    n_independent = counts.mean() / (samples.steps_per_year or 12) / _YEARS_OF_MEMORY
    if len(counts) < 2 or n_independent <= 1:
        return
    values = np.asarray(some_columns(rows, _SAMPLED_CELLS), float)
    squares, axes = np.linalg.eigh(values.T @ values)
    leading = np.flatnonzero(squares > 1e-9 * squares[-1])[::-1][:_N_MODES]
    sums = np.array([np.bincount(members, pc) for pc in (values @ axes[:, leading]).T])
    shares = (sums**2 / counts).sum(1) / squares[leading]
    by_chance = betaincinv(
        (len(counts) - 1) / 2, len(counts) * (n_independent - 1) / 2, 1 - _CHANCE
    )
    if shares.max() > max(_DOMINANT, by_chance):
        raise InputError(
            f"The members have different mean states: their offsets make {shares.max():.0%} of EOF "
            f"{shares.argmax() + 1}. Give each its own climatology with by_member=True, in "
            "nlpca.Preparation or nlpca.anomalies, or keep the offsets with by_member=False. In a "
            "command, write data.by_member=true or false."
        )


def of_members(maps: xr.DataArray, field: xr.DataArray) -> xr.DataArray:
    """Fitted maps along `member`, for the members that `field` holds."""
    if "member" not in maps.dims:
        return maps
    if "member" in maps.coords and "member" in field.coords:
        if np.isin(field["member"], maps["member"]).all():
            return maps.sel(member=field["member"].values, drop=True)
    elif field.sizes.get("member") == maps.sizes["member"]:
        return maps
    raise InputError(
        "With by_member=True only the fitted members have a climatology, and the data is not among "
        "them. Label it with its `member`. For other data, fit the model to nlpca.anomalies("
        "ensemble, by_member=True), and give it that data's own anomalies."
    )
