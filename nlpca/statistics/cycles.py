"""A cycle described by an angle: its period, and the mean field in each of its phases."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import stdtr

from nlpca.errors import InputError
from nlpca.grids.axes import named
from nlpca.grids.maps import samples_first
from nlpca.options import check_count, check_share
from nlpca.preprocess.several import as_fields, by_field, match_fields
from nlpca.statistics.oscillations import series_rows
from nlpca.statistics.significance import significant
from nlpca.statistics.turning import Turning, cycle_blocks
from nlpca.times.axis import TimeAxis
from nlpca.times.blocks import jackknife

_MOST_PHASES = 360


def cycle_period(angle: xr.DataArray) -> float:
    """The period of an angle: that of its cosine and sine, as `oscillation` measures it.

    Noise that is projected on a closed curve gives a period too, so a period alone is no
    evidence of an oscillation.

    Parameters
    ----------
    angle : xarray.DataArray
        One mode of the scores of `NLPCA(circular=True)`, in radians.

    Returns
    -------
    float
        In time steps, which are months for monthly data. NaN if the spectrum has no peak.

    Examples
    --------
    >>> import numpy as np, xarray as xr, nlpca
    >>> round(nlpca.cycle_period(xr.DataArray(np.arange(100) * np.pi / 14, dims="time")))
    28
    """
    return _turning(_one_mode(angle)).period()[0]


def phase_composites(
    field: Any, angle: xr.DataArray, *, n_phases: int = 8, false_discovery_rate: float | None = 0.05
) -> Any:
    """The mean field in each of `n_phases` equal sectors of a cycle, and where it is significant.

    The phases are numbered from 1 in the order in which the cycle mostly passes through them.
    Each composite is tested for differing from the mean of all phases, by its scatter between
    16 blocks of time. That shows that the field follows the angle, as the fitted field does by
    construction. Whether the angle oscillates is for `oscillation` to say.

    Parameters
    ----------
    field : xarray.DataArray, or a dict or Dataset of several
        Any anomalies, not only the fitted ones. They are matched with `angle` by date.
    angle : xarray.DataArray
        One mode of the scores of `NLPCA(circular=True)`, or the `phase` of `oscillation`, in
        radians. Times at which it is NaN are left out, as by `phase.where(amplitude > 1)`.
    n_phases : int
        How many sectors the circle is cut into.
    false_discovery_rate : float or None
        The expected share of chance cells among the significant ones, over all phases together.
        None skips the test.

    Returns
    -------
    xarray.DataArray, or for several fields a dict of them
        (phase, lat, lon), with the coordinates `angle`, each sector's centre, and `n_samples`. The
        test gives the coordinates `p_value` and `significant`, for each cell and phase. A phase
        that never occurs is NaN.

    Examples
    --------
    >>> import nlpca
    >>> anom = nlpca.anomalies(nlpca.simulated_pacific(years=10))
    >>> cycle = nlpca.oscillation(nlpca.EOF(n_modes=2).fit(anom).scores())
    >>> nlpca.phase_composites(anom, cycle.phase).significant.dims
    ('phase', 'lat', 'lon')
    """
    check_count("n_phases", n_phases, least=2, most=_MOST_PHASES)
    if false_discovery_rate is not None:
        check_share("false_discovery_rate", false_discovery_rate)
    angle = _one_mode(angle)
    direction, width = np.sign(np.linalg.det(_turning(angle).plane)), 2 * np.pi / n_phases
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
        means = means.assign_coords(angle=centres, n_samples=inside.sum(angles.dims)).compute()
        if false_discovery_rate is None:
            return means
        p_values = _p_values(maps, inside.where(angles.notnull()))
        passed = significant(p_values, false_discovery_rate, p_values.dims)
        return means.assign_coords(p_value=p_values, significant=passed)

    return by_field(composite, as_fields(field) or field)


def _one_mode(angle: Any) -> xr.DataArray:
    if not isinstance(angle, xr.DataArray) or angle.sizes.get("mode", 1) > 1:
        raise InputError("angle must be one labelled series, as model.scores().sel(mode=1) is.")
    angle = angle.isel(mode=0, missing_dims="ignore").drop_vars("mode", errors="ignore")
    if not angle.ndim:
        raise InputError("angle is a single value. Pass a series of them.")
    return samples_first(angle, "time" if "time" in angle.dims else angle.dims[0])[0]


def _turning(angle: xr.DataArray) -> Turning:
    samples, points = series_rows(np.cos(angle - xr.DataArray([0, np.pi / 2], dims="axis")))
    if not np.ptp(points, axis=0).any():
        raise InputError("The angle never changes, so it has no period or direction.")
    return Turning(points - points.mean(0), samples.steps, samples.members)


def _p_values(maps: xr.DataArray, inside: xr.DataArray) -> xr.Variable:
    """(phase, ...): whether blocks of time agree that a phase differs from the mean, by t-test.

    `inside` is 1 or 0, and NaN without an angle. The shifted copies with which `regress` tests
    would not do, since a regular cycle survives a shift. Each block loses its own means, so that a
    step or a trend in both is not counted once for each block. Testing the composite itself rather
    than this sum of products would find more, but is fooled by skewed fields such as rain.
    """
    samples = [dim for dim in inside.dims if dim != "phase"]
    maps = maps.where(inside.notnull().all("phase"))
    blocks, sums = cycle_blocks(TimeAxis.of(maps, samples[0]).steps), []
    for block in np.unique(blocks):
        parts = (x[{samples[0]: blocks == block}] for x in (inside, maps))
        departures = ((x - x.mean(samples[:1])).fillna(0) for x in parts)
        sums.append(xr.dot(*departures, dim=samples, optimize=True))
    by_block = xr.concat(sums, "block").transpose("block", "phase", ...).variable.compute()
    total = by_block.sum("block")
    error, degrees_of_freedom = jackknife(total.values - by_block.values)
    statistic = abs(total.values) / np.where(error > 0, error, np.nan)
    return total.copy(data=2 * stdtr(degrees_of_freedom, -statistic))
