"""A cycle described by an angle: its period, and the mean field in each of its phases."""

from typing import Any

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import named
from nlpca.grids.maps import samples_first
from nlpca.options import check_count
from nlpca.preprocess.several import as_fields, by_field, match_fields
from nlpca.times.axis import TimeAxis

_MOST_PHASES = 360


def cycle_period(angle: xr.DataArray) -> float:
    """The mean period of a circular mode: a full turn over the angle's mean advance in a step.

    Noise that is projected on a closed curve gives a period too, so a period alone is no
    evidence of an oscillation.

    Parameters
    ----------
    angle : xarray.DataArray
        One mode of the scores of `NLPCA(circular=True)`, in radians. Gaps are not bridged.

    Returns
    -------
    float
        In time steps, which are months for monthly data.

    Examples
    --------
    >>> import numpy as np, xarray as xr, nlpca
    >>> round(nlpca.cycle_period(xr.DataArray(np.arange(100) * np.pi / 14, dims="time")))
    28
    """
    advance = abs(_mean_advance(_one_mode(angle)))
    return 2 * np.pi / advance if advance else np.inf


def phase_composites(field: Any, angle: xr.DataArray, *, n_phases: int = 8) -> Any:
    """The mean field in each of `n_phases` equal sectors of a circular mode's angle.

    The phases are numbered from 1 in the order in which the cycle mostly passes through them.

    Parameters
    ----------
    field : xarray.DataArray, or a dict or Dataset of several
        Any anomalies, not only the fitted ones. They are matched with `angle` by date.
    angle : xarray.DataArray
        One mode of the scores of `NLPCA(circular=True)`, in radians.
    n_phases : int
        How many sectors the circle is cut into.

    Returns
    -------
    xarray.DataArray, or for several fields a dict of them
        (phase, lat, lon), with the coordinates `angle`, each sector's centre, and `n_samples`. A
        phase that never occurs is NaN.

    Examples
    --------
    >>> import numpy as np, nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
    >>> pcs = nlpca.EOF(n_modes=2, lags=range(13)).fit(anom).scores()
    >>> angle = np.arctan2(pcs.sel(mode=2, drop=True), pcs.sel(mode=1, drop=True))
    >>> nlpca.phase_composites(anom, angle).dims
    ('phase', 'lat', 'lon')
    """
    check_count("n_phases", n_phases, least=2, most=_MOST_PHASES)
    angle = _one_mode(angle)
    direction, width = -1 if _mean_advance(angle) < 0 else 1, 2 * np.pi / n_phases
    phase = xr.DataArray(numbers := np.arange(1, n_phases + 1), {"phase": numbers})
    centres = direction * ((phase - 0.5) * width - np.pi)

    def composite(own: xr.DataArray) -> xr.DataArray:
        axes = TimeAxis.of(angle), TimeAxis.of(named(own))
        if all(axis.is_dated for axis in axes) and axes[1].span > axes[0].span:
            raise InputError(
                f"An angle has no mean, so {axes[0]} cannot sort a field of {axes[1]}."
            )
        matched = match_fields({"angle": angle, "field": own}, angle.dims[0])
        angles, maps = matched["angle"].reset_coords(drop=True), matched["field"]
        inside = (direction * angles + np.pi) // width % n_phases + 1 == phase
        means = maps.weighted(inside).mean(angles.dims, keep_attrs=True).transpose("phase", ...)
        return means.assign_coords(angle=centres, n_samples=inside.sum(angles.dims)).compute()

    return by_field(composite, as_fields(field) or field)


def _one_mode(angle: Any) -> xr.DataArray:
    if not isinstance(angle, xr.DataArray) or angle.sizes.get("mode", 1) > 1:
        raise InputError("angle must be one labelled series, as model.scores().sel(mode=1) is.")
    angle = angle.isel(mode=0, missing_dims="ignore").drop_vars("mode", errors="ignore")
    if not angle.ndim:
        raise InputError("angle is a single value. Pass a series of them.")
    return samples_first(angle, "time" if "time" in angle.dims else angle.dims[0])[0]


def _mean_advance(angle: xr.DataArray) -> float:
    """The mean change from one time step to the next, each taken the short way round."""
    follows = np.diff(TimeAxis.of(angle).steps) == 1
    changes = (np.diff(angle.values, axis=0)[follows] + np.pi) % (2 * np.pi) - np.pi
    if not np.isfinite(changes).any():
        raise InputError("The angle has no two times in a row, so its direction is unknown.")
    return float(np.nanmean(changes))
