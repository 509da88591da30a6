"""Where each row of a matrix came from."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.grids.axes import named
from nlpca.times.calendar import time_steps

_OWN = "row_"  # keeps this class's variables apart from the data's coordinates


@dataclass(frozen=True)
class Samples:
    """The rows' labels. Rows go member by member, and in time within each; empty maps have none.

    frame: over the sample dimensions, True where there is a row.
    positions: (row,) flat position in the frame.
    steps: (row,) position in time steps (month number for monthly data); jumps at missing times.
    series: (row,) which ensemble member the row belongs to.
    steps_per_year: 12 for monthly data, 365 or 360 daily, 1 annual; None without dates.
    """

    frame: xr.DataArray
    positions: np.ndarray
    steps: np.ndarray
    series: np.ndarray
    steps_per_year: int | None

    @classmethod
    def of(cls, occupied: xr.DataArray, dim: Hashable) -> tuple[Self, np.ndarray]:
        """The samples where `occupied` is True, and their flat positions in it.

        `dim` is the first dimension, if it is one at all. Times that are all empty are left out.
        """
        n_times = occupied.sizes.get(dim, occupied.size)
        present = occupied.values.reshape(n_times, -1)
        series, times = np.nonzero(present.T)
        steps, per_year = np.arange(n_times), None
        if dim in occupied.xindexes:
            steps, per_year = time_steps(occupied[dim])
        sources = positions = times * present.shape[1] + series
        if dim in occupied.dims and not (kept := present.any(axis=1)).all():
            occupied = occupied.isel({dim: kept})
            positions = (np.cumsum(kept) - 1)[times] * present.shape[1] + series
        return cls(occupied, positions, steps[times], series, per_year), sources

    def select(self, rows: np.ndarray) -> Self:
        """The samples of these rows, which are in rising order. Times that keep none go."""
        present = np.zeros(self.frame.size, dtype=bool)
        present[self.positions[rows]] = True
        frame, dim = self.frame.copy(data=present.reshape(self.frame.shape)), self.frame.dims[0]
        if dim not in frame.coords:  # or nothing would tell which are left
            frame = frame.assign_coords({dim: np.unique(self.steps)})
        kept = self.of(frame, dim)[0]
        return replace(kept, steps=self.steps[rows], steps_per_year=self.steps_per_year)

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
        rows = {"positions": self.positions, "steps": self.steps, "series": self.series}
        variables: dict[str, Any] = {_OWN + key: (_OWN + "number", v) for key, v in rows.items()}
        variables[_OWN + "frame"] = storable(self.frame)
        saved = xr.Dataset(variables, attrs={"steps_per_year": self.steps_per_year or 0})
        return saved.copy(deep=True)

    @classmethod
    def from_dataset(cls, saved: xr.Dataset) -> Self:
        """The inverse of `to_dataset`."""
        positions, steps, series = (
            saved[_OWN + k].values for k in ("positions", "steps", "series")
        )
        per_year = int(saved.attrs["steps_per_year"]) or None
        return cls(saved[_OWN + "frame"].rename(None), positions, steps, series, per_year)


def storable(array: xr.DataArray) -> xr.DataArray:
    """The array with only such attributes on its coordinates as NetCDF can hold."""
    array = array.drop_encoding().copy()
    for coord in array.coords.values():
        kinds = {"long_name": str, "standard_name": str, "stamps": str, "first_month": int}
        kinds |= {"units": str} if coord.dtype.kind in "fiu" else {}
        coord.attrs = {key: kinds[key](value) for key, value in coord.attrs.items() if key in kinds}
    return array
