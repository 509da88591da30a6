"""Where each row of a matrix came from."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import named
from nlpca.notices import report_dropped
from nlpca.times.axis import LOOK_AHEAD, TimeAxis, look_ahead
from nlpca.times.periods import PERIOD, STAMPS

_OWN = "row_"  # keeps this class's variables apart from the data's coordinates


@dataclass(frozen=True, eq=False, kw_only=True)
class Samples(TimeAxis):
    """The time axis of a matrix's rows, with their labels.

    Rows go member by member, and in time within each. Empty maps have none.

    Attributes
    ----------
    frame : xarray.DataArray
        Over the sample dimensions, True where there is a row.
    positions : numpy.ndarray
        (row,): each one's flat position in the frame.
    """

    frame: xr.DataArray
    positions: np.ndarray

    @classmethod
    def where(
        cls, occupied: xr.DataArray, dim: Hashable, look_ahead: int = 0
    ) -> tuple[Self, np.ndarray]:
        """The samples where `occupied` is True, and their flat positions in it.

        `dim` is the first dimension, if it is one at all. Times that are all empty are left out.
        """
        n_times = occupied.sizes.get(dim, occupied.size)
        present = occupied.values.reshape(n_times, -1)
        members, times = np.nonzero(present.T)
        axis = _axis_along(occupied, dim)
        sources = positions = times * present.shape[1] + members
        if dim in occupied.dims and not (kept := present.any(axis=1)).all():
            occupied = occupied.isel({dim: kept})
            positions = (np.cumsum(kept) - 1)[times] * present.shape[1] + members
        timing = axis.time[present.any(axis=1)], axis.steps[times], members, axis.step, axis.period
        return cls(*timing, look_ahead, frame=occupied, positions=positions), sources

    @property
    def times(self) -> TimeAxis:
        """The axis with one sample at each time, whatever the members."""
        return replace(_axis_along(self.frame, self.frame.dims[0]), look_ahead=self.look_ahead)

    def with_whole_windows(self, rows: np.ndarray) -> Self:
        """The samples of these rows, in rising order, which have all their lags. The rest go."""
        report_dropped(len(rows), len(self.steps), "samples, which lack the times of their lags")
        present = np.zeros(self.frame.size, dtype=bool)
        present[self.positions[rows]] = True
        frame, dim = self.frame.copy(data=present.reshape(self.frame.shape)), self.frame.dims[0]
        if dim not in frame.coords:  # or nothing would tell which are left
            frame = frame.assign_coords({dim: np.unique(self.steps)})
        kept = self.where(frame, dim, self.look_ahead)[0]
        return replace(kept, steps=self.steps[rows], step=self.step)

    def label(self, values: np.ndarray, **trailing: Any) -> xr.DataArray:
        """(row, *trailing) to (*sample dims, *trailing), as in `label(scores, mode=[1, 2])`."""
        values = np.asarray(values)
        shape = (self.frame.size, *values.shape[1:])
        whole = len(self.positions) == self.frame.size
        placed = np.empty(shape, values.dtype) if whole else np.full(shape, np.nan)
        placed[self.positions] = values
        placed = placed.reshape((*self.frame.shape, *values.shape[1:]))
        # Cheaper than `assign_coords`, which would align the frame with the new labels.
        own = {**self.frame.copy().coords.variables}
        own |= {name: np.asarray(labels) for name, labels in trailing.items()}
        return xr.DataArray(placed, own, (*self.frame.dims, *trailing))

    def unlabel(self, series: xr.DataArray) -> np.ndarray:
        """The inverse of `label`, matched by coordinates. Members share a series that has none."""
        try:
            series = named(series)
            shared = {
                dim: self.frame[dim].values for dim in self.frame.xindexes if dim in series.xindexes
            }
            series = series.sel(shared)
            others = {dim: size for dim, size in series.sizes.items() if dim not in self.frame.dims}
            values = series.variable.set_dims({**self.frame.sizes, **others}).values
            return values.reshape(self.frame.size, *others.values())[self.positions]
        except (KeyError, ValueError) as error:
            raise InputError(
                f"The series, of sizes {dict(series.sizes)}, does not cover the samples, of sizes "
                f"{dict(self.frame.sizes)}."
            ) from error

    def to_dataset(self) -> xr.Dataset:
        """These labels, ready for a NetCDF file."""
        rows = {"positions": self.positions, "steps": self.steps, "series": self.members}
        variables: dict[str, Any] = {_OWN + key: (_OWN + "number", v) for key, v in rows.items()}
        variables[_OWN + "frame"] = storable(self.frame)
        saved = xr.Dataset(
            variables, attrs={LOOK_AHEAD: self.look_ahead, PERIOD: self.period or ""}
        )
        return saved.copy(deep=True)

    @classmethod
    def from_dataset(cls, saved: xr.Dataset) -> Self:
        """The inverse of `to_dataset`."""
        positions, steps, members = (
            saved[_OWN + k].values for k in ("positions", "steps", "series")
        )
        frame = saved[_OWN + "frame"].rename(None)
        if saved.attrs.get(PERIOD) and "time" in frame.coords:
            frame["time"].encoding[PERIOD] = saved.attrs[PERIOD]
        axis = _axis_along(frame, frame.dims[0])
        timing = axis.time, steps, members, axis.step, axis.period, look_ahead(saved)
        return cls(*timing, frame=frame, positions=positions)


def _axis_along(frame: xr.DataArray, dim: Hashable) -> TimeAxis:
    """The axis of the labels along `dim`, or without any that of consecutive positions."""
    if dim in frame.xindexes:
        return TimeAxis.of(frame[dim].reset_coords(drop=True), dim)
    return TimeAxis.of(
        xr.DataArray(np.arange(frame.sizes.get(dim, frame.size)), dims=[dim or "row"])
    )


def storable(array: xr.DataArray) -> xr.DataArray:
    """The array with only such attributes on its coordinates as NetCDF can hold."""
    array = array.drop_encoding().copy()
    for coord in array.coords.values():
        kinds: dict[str, type] = dict.fromkeys(("long_name", "standard_name", STAMPS, PERIOD), str)
        kinds["first_month"] = int
        kinds |= {"units": str} if coord.dtype.kind in "fiu" else {}
        coord.attrs = {key: kinds[key](value) for key, value in coord.attrs.items() if key in kinds}
    return array
