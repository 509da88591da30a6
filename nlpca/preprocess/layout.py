"""A field as a (sample, feature) matrix, and back."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import attrs_of
from nlpca.errors import InputError
from nlpca.grids.cells import flat_areas
from nlpca.grids.maps import labelled_like
from nlpca.memory import require_memory
from nlpca.options import check_flag, check_share
from nlpca.preprocess.gaps import GapFiller, guide_columns, report_gaps
from nlpca.preprocess.matching import checked_conversion, sampled_spread
from nlpca.preprocess.samples import Samples, storable
from nlpca.preprocess.series import for_fitting, for_projecting
from nlpca.preprocess.short_records import mixture_of
from nlpca.tiles.gram import Mixture
from nlpca.tiles.matrix import Index, TiledMatrix
from nlpca.tiles.sums import ColumnStatistics, column_statistics, subtract_precisely
from nlpca.times.axis import look_ahead

__all__ = ["Layout", "Matrix", "Samples"]

# Centred, weighted (sample, feature) rows without gaps; tiled only if the field stays on disk.
Matrix = np.ndarray | TiledMatrix

_LEAST_SAMPLES = 3
_LEAST_PRESENT = 0.1  # the share of the fitted cells' values that new data must have
_OWN = "layout_"  # keeps this class's variables apart from the data's coordinates
_TO_BE_SAVED = ContextVar("to_be_saved", default=False)


@contextmanager
def to_be_saved() -> Iterator[None]:
    """Within the block, a fit to a field on disk also reads what saving it will need."""
    token = _TO_BE_SAVED.set(True)
    try:
        yield
    finally:
        _TO_BE_SAVED.reset(token)


@dataclass(eq=False)
class Layout:
    """How one field becomes rows: the fitted grid, mask, weights and mean.

    Attributes
    ----------
    mask : xarray.DataArray
        Over the feature axes, True at the cells that are the matrix's columns.
    weights, mean : numpy.ndarray
        (feature,). The matrix is `(field - mean) * weights`.
    spread : float
        The field's standard deviation about `mean`, in its own units, from a sample.
    name, attrs
        Those of the fitted field.
    bare : bool
        Whether the field was an array without labels.
    n_dropped_cells, n_filled_values, n_dropped_times : int
        What was done about gaps.

    Examples
    --------
    >>> import nlpca
    >>> layout = nlpca.EOF().fit(nlpca.simulated_pacific()).layout
    >>> layout.mask.dims, layout.n_filled_values
    (('lat', 'lon'), 0)
    """

    mask: xr.DataArray
    weights: np.ndarray
    mean: np.ndarray
    spread: float
    name: str | None
    attrs: dict[str, Any]
    bare: bool
    n_dropped_cells: int = 0
    n_filled_values: int = 0
    n_dropped_times: int = 0
    # Few models ever meet new data with gaps, and learning to fill them would slow every fit. So
    # its maker stands in for the filler until it is needed, or the layout is saved or copied.
    _filler_or_maker: GapFiller | Callable[[], GapFiller] = field(init=False, repr=False)

    @classmethod
    def fit(
        cls, data: Any, *, dim: str = "time", area_weights: bool = True, min_coverage: float = 0.5
    ) -> tuple[Self, Matrix, Samples]:
        """Drop empty times and cells below `min_coverage`, fill other gaps, centre and weight."""
        check_flag("area_weights", area_weights)
        check_share("min_coverage", min_coverage, ends_allowed=True)
        array, n_row_axes = for_fitting(data, dim)
        mixture = mixture_of(array, n_row_axes, area_weights)
        raw = TiledMatrix.of(array.data, n_row_axes)
        found = _without_gaps(mixture) if mixture else column_statistics(raw)
        kept = _usable_cells(found, min_coverage)
        occupied = labelled_like(array, array.dims[:n_row_axes], found.occupied)
        samples, rows = Samples.where(occupied, array.dims[0], look_ahead(array))
        mask = labelled_like(array, array.dims[n_row_axes:], kept)
        means = found.total / np.where(kept, found.count, np.nan)
        layout = cls(
            mask=mask,
            weights=_weights(mask) if area_weights else np.ones(kept.sum()),
            mean=means[kept],
            spread=sampled_spread(raw.select(rows=rows), means),
            name=None if array.name is None else str(array.name),
            attrs=_lasting_attrs(array),
            bare=not isinstance(data, xr.DataArray),
            n_dropped_cells=int(((found.count > 0) & ~kept).sum()),
            n_filled_values=int((len(rows) - found.count[kept]).sum()),
            n_dropped_times=len(raw) - len(rows),
        )
        report_gaps(layout.n_dropped_cells, layout.n_filled_values, layout.n_dropped_times)
        matrix = _computed(layout._centred(raw.select(rows, np.flatnonzero(kept))), array)
        if layout.n_filled_values:
            matrix = _computed(layout._filled_and_recentred(matrix), array)
        else:
            layout._filler_or_maker = lambda: GapFiller.learn(matrix, *guide_columns(matrix))
        if mixture:
            matrix.rotation = mixture.centred(rows, np.flatnonzero(kept))
            if _TO_BE_SAVED.get():
                layout._filler_or_maker = GapFiller.planned(matrix, *guide_columns(matrix))
        return layout, matrix if array.chunks else np.asarray(matrix), samples

    def to_matrix(self, data: Any, *, check_range: bool = True) -> tuple[Matrix, Samples]:
        """New data cropped, converted, centred, weighted and filled by what the fit saw alone."""
        check_flag("check_range", check_range)
        mean = self.to_field(xr.DataArray(0 * self.mean, dims="feature"))
        array = for_projecting(data, mean, bare_fit=self.bare)
        n_row_axes = array.ndim - self.mask.ndim
        raw = TiledMatrix.of(array.data, n_row_axes).select(
            columns=np.flatnonzero(self.mask.values)
        )
        if array.chunks is None:
            raw = _computed(raw, array)
        found = column_statistics(raw)
        n_values = found.occupied.sum() * raw.shape[1]
        if found.count.sum() <= _LEAST_PRESENT * n_values:
            raise InputError(
                f"The data has values at only {found.count.sum() / max(n_values, 1):.0%} of the "
                "fitted cells. Check its region and its land mask."
            )
        occupied = labelled_like(array, array.dims[:n_row_axes], found.occupied, scalars=True)
        timed = n_row_axes == 1 or array.dims[0] in ("time", "year")
        dim = array.dims[0] if n_row_axes and timed else None
        samples, rows = Samples.where(occupied, dim, look_ahead(array))
        raw, scale, offset = raw.select(rows=rows), 1.0, 0.0
        if isinstance(data, xr.DataArray) and not self.bare:
            scale, offset = checked_conversion(
                raw, array.attrs, self.mean, self.spread, self.attrs, check_range=check_range
            )
        matrix = self._centred(raw, scale, offset)
        if n_missing := int(n_values - found.count.sum()):
            filler = self._filler()
            matrix = filler.fill(matrix, np.asarray(matrix.select(columns=filler.guides)))
        report_gaps(0, n_missing, occupied.size - len(rows))
        return matrix if array.chunks else np.asarray(matrix), samples

    def to_field(self, rows: xr.DataArray) -> xr.DataArray:
        """(..., feature) rows as (..., lat, lon) fields in their own units, NaN on land."""
        return self._on_map(rows, self.weights, self.mean).assign_attrs(self.attrs)

    def to_pattern(self, rows: xr.DataArray, *, unweight: bool = True) -> xr.DataArray:
        """`to_field` without the mean, and if `unweight` is False with the weights left in."""
        pattern = self._on_map(rows, self.weights if unweight else 1.0, 0.0)
        return pattern.assign_attrs(attrs_of(self, "long_name", "units", "source"))

    def to_dataset(self) -> xr.Dataset:
        """This layout, ready for a NetCDF file."""
        cell, filler = _OWN + "cell", self._filler()
        arrays: dict[str, Any] = {
            "mask": storable(self.mask),
            "weights": (cell, self.weights),
            "mean": (cell, self.mean),
            "centre": (cell, filler.centre),
            "loadings": ((_OWN + "mode", cell), filler.loadings),
            "guides": (_OWN + "guide", filler.guides),
            "noise": filler.noise,
            "spread": self.spread,
        }
        plain = ("name", "attrs", "bare", "n_dropped_cells", "n_filled_values", "n_dropped_times")
        described = json.dumps({key: getattr(self, key) for key in plain})
        saved = xr.Dataset({_OWN + key: v for key, v in arrays.items()}, attrs={"field": described})
        return saved.copy(deep=True)

    @classmethod
    def from_dataset(cls, saved: xr.Dataset) -> Self:
        """The inverse of `to_dataset`."""
        own = {str(key).removeprefix(_OWN): saved[key].values for key in saved.data_vars}
        mask = saved[_OWN + "mask"].rename(None)
        described = json.loads(saved.attrs["field"])
        layout = cls(mask, own["weights"], own["mean"], float(own["spread"]), **described)
        layout._filler_or_maker = GapFiller(
            own["loadings"], own["centre"], float(own["noise"]), own["guides"]
        )
        return layout

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy holds the gap filler, and never the fitted rows or their files."""
        self._filler()
        return vars(self)

    def _filler(self) -> GapFiller:
        if isinstance(known := self._filler_or_maker, GapFiller):
            return known
        filler = self._filler_or_maker = known()
        return filler

    def _centred(self, raw: TiledMatrix, scale: float = 1.0, offset: float = 0.0) -> TiledMatrix:
        mean = (self.mean - offset) / scale
        weights = (scale * self.weights).astype(raw.dtype)

        def centred(rows: Index, columns: Index, block: np.ndarray) -> np.ndarray:
            out = block if block.flags.owndata else None
            block = subtract_precisely(block, mean[columns], out=out)
            block *= weights[columns]
            return block

        return raw.map(centred)

    def _filled_and_recentred(self, matrix: TiledMatrix) -> TiledMatrix:
        guides, guide_values = guide_columns(matrix)
        filler = GapFiller.learn(matrix, guides, guide_values)
        filled = filler.fill(matrix, guide_values)
        shift = column_statistics(filled).total / len(filled)
        self.mean, self._filler_or_maker = self.mean + shift / self.weights, filler.shifted(shift)
        return filled.map(lambda _, columns, block: np.subtract(block, shift[columns], out=block))

    def _on_map(self, rows: xr.DataArray, weights: Any, mean: Any) -> xr.DataArray:
        rows = rows.transpose(..., "feature")
        shape = (*rows.shape[:-1], *self.mask.shape)
        require_memory(
            8.0 * (np.prod(shape, dtype=float) + rows.size),
            f"Building maps of shape {shape}",
            "Pass fewer times at once.",
        )
        cells = np.divide(rows.values, weights, dtype=float)
        cells += mean
        values = np.full(shape, np.nan)
        values[..., self.mask.values] = cells
        coords = {name: c for name, c in rows.coords.variables.items() if "feature" not in c.dims}
        grid = self.mask.copy()
        maps = xr.DataArray(values, grid.coords, (*rows.dims[:-1], *grid.dims), self.name)
        return maps.assign_coords(coords)


def _without_gaps(mixture: Mixture) -> ColumnStatistics:
    full, n_rows = ~np.isnan(mixture.mean), len(mixture.mixing)
    total, varies = n_rows * mixture.mean, full & mixture.varies
    return ColumnStatistics(total, n_rows * full, np.ones(n_rows, bool), varies)


def _usable_cells(found: ColumnStatistics, min_coverage: float) -> np.ndarray:
    n_samples = int(found.occupied.sum())
    if not n_samples:
        raise InputError("The data holds no values: all are missing. Is the region all land?")
    if n_samples < _LEAST_SAMPLES:
        raise InputError(
            f"Too few samples: the data has {n_samples}, and a fit needs at least "
            f"{_LEAST_SAMPLES}. Use a longer period."
        )
    kept = found.count >= max(min_coverage * n_samples - 1e-9, 2)
    if not kept.any():
        raise InputError(
            f"No cell has data at {min_coverage:.0%} of the times; the best has "
            f"{found.count.max() / n_samples:.0%}. Lower min_coverage, or use a fuller period."
        )
    if not found.varies[kept].any():
        raise InputError("The data is constant in time, so it has no modes. Check the variable.")
    return kept


def _weights(mask: xr.DataArray) -> np.ndarray:
    areas = flat_areas(mask, mask.dims)[mask.values.ravel()]
    if not (areas > 0).all():
        raise InputError(
            f"{(~(areas > 0)).sum()} cell(s) have data but no positive area. Check cell_area, or "
            "pass area_weights=False."
        )
    return np.sqrt(areas)


def _lasting_attrs(array: xr.DataArray) -> dict[str, Any]:
    kept = attrs_of(array, "units", "units_metadata", "long_name", "standard_name", "source")
    return {key: str(value) for key, value in kept.items()}


def _computed(matrix: TiledMatrix, source: xr.DataArray) -> TiledMatrix:
    """The matrix worked out once and for all, if its source is in memory."""
    if source.chunks is not None:
        return matrix
    require_memory(
        2 * matrix.size * matrix.dtype.itemsize,
        f"Preparing {matrix.shape[0]:,} samples of {matrix.shape[1]:,} cells",
        "Save the field to a file and use nlpca.open_field, which works through it in chunks.",
    )
    return TiledMatrix.of(np.asarray(matrix), 1)
