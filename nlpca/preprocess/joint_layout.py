"""Several fields side by side in one (sample, feature) matrix, and back."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
import xarray as xr

from nlpca.errors import InputError
from nlpca.memory import require_memory
from nlpca.preprocess.layout import Layout, Matrix, Samples
from nlpca.preprocess.several import Fields, by_field, first_field, match_fields
from nlpca.tiles.matrix import Index, TiledMatrix, Tiles, compact


@dataclass(eq=False)
class JointLayout:
    """How several fields become rows. Each keeps its own grid and weights, and has variance 1.

    Attributes
    ----------
    fields : dict of Layout
        By name, in the order of their columns.
    scales : dict of float
        What each field's own rows are multiplied by: 1 over the root of their total variance.
    dim : str
        The axis along which the fields are matched.
    """

    fields: dict[str, Layout]
    scales: dict[str, float]
    dim: str

    @classmethod
    def fit(
        cls, fields: Fields, *, dim: str = "time", **options: Any
    ) -> tuple[Self, Matrix, Samples]:
        """Fit a `Layout` with these options to each field, at the times when all have a map."""
        fitted = _on_shared_samples(
            lambda matched: by_field(lambda x: Layout.fit(x, dim=dim, **options), matched),
            match_fields(fields, dim),
        )
        layout = cls(
            {name: own for name, (own, _, _) in fitted.items()},
            {name: squared_lengths(rows).mean() ** -0.5 for name, (_, rows, _) in fitted.items()},
            dim,
        )
        matrices = [rows for _, rows, _ in fitted.values()]
        return layout, layout._joined(matrices), first_field(fitted)[-1]

    @property
    def provenance(self) -> dict[str, str]:
        """The attributes that every result carries. One simulated field makes them simulated."""
        sources = [own.attrs["source"] for own in self.fields.values() if "source" in own.attrs]
        source = "simulated" if "simulated" in sources else "; ".join(dict.fromkeys(sources))
        return {"source": source} if source else {}

    def to_matrix(self, fields: Fields, *, check_range: bool = True) -> tuple[Matrix, Samples]:
        """New data as rows, at the times when all fields have a map."""

        def rows_of(field: xr.DataArray, own: Layout) -> tuple[Matrix, Samples]:
            return own.to_matrix(field, check_range=check_range)

        found = _on_shared_samples(
            lambda matched: by_field(rows_of, matched, self.fields), match_fields(fields, self.dim)
        )
        return self._joined([rows for rows, _ in found.values()]), first_field(found)[-1]

    def split(self, rows: Any) -> dict[str, Any]:
        """Each field's columns of (..., feature) rows, still scaled."""
        ends = np.cumsum([len(own.weights) for own in self.fields.values()])
        return {
            name: rows[..., end - len(own.weights) : end]
            for (name, own), end in zip(self.fields.items(), ends, strict=True)
        }

    def to_field(self, rows: xr.DataArray) -> Fields:
        """(..., feature) rows as fields by name, each on its own grid and in its own units."""
        parts = self.split(rows.transpose(..., "feature"))
        return {n: own.to_field(parts[n] / self.scales[n]) for n, own in self.fields.items()}

    def to_pattern(self, rows: xr.DataArray, *, unweight: bool = True) -> Fields:
        """`to_field` without the mean, and if `unweight` is False with weights and scales."""
        parts = self.split(rows.transpose(..., "feature"))
        if unweight:
            parts = {name: part / self.scales[name] for name, part in parts.items()}
        return {n: own.to_pattern(parts[n], unweight=unweight) for n, own in self.fields.items()}

    def to_groups(self) -> dict[str, xr.Dataset]:
        """This layout as groups of a NetCDF file. They are numbered, as a name may be any text."""
        groups = {f"field_{n}": own.to_dataset() for n, own in enumerate(self.fields.values())}
        attrs = {"scales": json.dumps(self.scales), "dim": self.dim}
        return {"joint": xr.Dataset(attrs=attrs), **groups}

    @classmethod
    def from_groups(cls, groups: Mapping[str, xr.Dataset]) -> Self:
        """The inverse of `to_groups`."""
        scales = json.loads(groups["joint"].attrs["scales"])
        fields = {name: Layout.from_dataset(groups[f"field_{n}"]) for n, name in enumerate(scales)}
        return cls(fields, scales, groups["joint"].attrs["dim"])

    def _joined(self, matrices: list[Matrix]) -> Matrix:
        scales = list(self.scales.values())
        if any(isinstance(matrix, TiledMatrix) for matrix in matrices):
            return _tiled_side_by_side([tiled(matrix) for matrix in matrices], scales)
        shape = len(matrices[0]), sum(matrix.shape[1] for matrix in matrices)
        dtype = np.result_type(*(matrix.dtype for matrix in matrices))
        require_memory(
            shape[0] * shape[1] * dtype.itemsize,
            f"Joining {shape[0]:,} samples of {shape[1]:,} cells",
            "Choose smaller regions, or coarsen the grids.",
        )
        rows = np.empty(shape, dtype)
        for matrix, scale, columns in zip(matrices, scales, self.split(rows).values(), strict=True):
            np.multiply(matrix, dtype.type(scale), out=columns)
        return rows


def tiled(rows: Matrix) -> TiledMatrix:
    """The rows as a tiled matrix, if they are not one already."""
    return rows if isinstance(rows, TiledMatrix) else TiledMatrix.of(rows, 1)


def squared_lengths(rows: Matrix) -> np.ndarray:
    """(row,): each row's sum of squares."""
    n_rows = len(rows)

    def add_up(tiles: Tiles) -> tuple[np.ndarray]:
        lengths = np.zeros(n_rows)
        for part, _, tile in tiles:
            lengths[part] += np.einsum("ij,ij->i", tile, tile, dtype=float)
        return (lengths,)

    return tiled(rows).summed(add_up)[0]


def _on_shared_samples(convert: Callable[[Fields], Any], fields: Fields) -> dict[str, Any]:
    """`convert(fields)`, whose results end in `Samples`, without the maps that any field lacks."""
    found = convert(fields)
    if _have_same_frames(found):
        return found
    # Empty maps are rare, and looking for them beforehand would read every field once more.
    frames = {name: result[-1].frame.reset_coords(drop=True) for name, result in found.items()}
    if any(dim not in frame.coords for frame in frames.values() for dim in frame.dims[:1]):
        raise InputError("Some samples are empty in only some fields. Drop those, or label them.")
    shared = reduce(np.logical_and, xr.align(*frames.values()))
    if not shared.any():
        raise InputError(
            f"The fields {list(fields)} have no dates in common at which all hold values. Choose "
            "periods that overlap."
        )
    labels = {dim: shared[dim] for dim in shared.dims if dim in shared.coords}
    return convert({name: field.sel(labels).where(shared) for name, field in fields.items()})


def _have_same_frames(found: dict[str, Any]) -> bool:
    first, *others = (result[-1] for result in found.values())
    return all(
        np.array_equal(first.steps, other.steps)
        and np.array_equal(first.frame.values, other.frame.values)
        and all(first.frame.indexes[d].equals(other.frame.indexes[d]) for d in first.frame.xindexes)
        for other in others
    )


def _tiled_side_by_side(matrices: list[TiledMatrix], scales: list[float]) -> TiledMatrix:
    """Scaled matrices as one, which is read in the largest one's runs of rows."""
    row_parts, n_rows = max(matrices, key=lambda matrix: matrix.size).row_parts, len(matrices[0])
    dtype = np.result_type(*(matrix.dtype for matrix in matrices))
    sources, start = [], 0
    column_parts: list[Index] = []
    for matrix, scale in zip(matrices, scales, strict=True):
        for part in matrix.column_parts:
            columns = np.arange(matrix.shape[1])[part]
            sources.append((matrix.select(columns=columns), dtype.type(scale)))
            column_parts.append(compact(start + columns))
        start += matrix.shape[1]

    def read(i: int, j: int) -> np.ndarray:
        matrix, scale = sources[j]
        return np.asarray(matrix[row_parts[i]]) * scale

    return TiledMatrix(row_parts, column_parts, read, (n_rows, start), dtype)
