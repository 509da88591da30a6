"""Fields with fewer times than cells, whose fits and folds all follow from one Gram matrix."""

from math import prod

import numpy as np
import xarray as xr

from nlpca.conventions.provenance import attrs_of
from nlpca.grids.cells import flat_areas
from nlpca.grids.maps import labelled_like, map_dates
from nlpca.preprocess.members import OFFSETS_KEPT
from nlpca.threads import threads_for
from nlpca.tiles.bands import is_in_bands
from nlpca.tiles.chunks import is_short
from nlpca.tiles.gram import Mixture, ShortRecord
from nlpca.tiles.matrix import TiledMatrix, known_of
from nlpca.times.axis import LOOK_AHEAD
from nlpca.times.calendar import is_dates, month_number

# In memory, a fold of a narrower field takes no longer than one of its Gram matrix.
_LEAST_CELLS_PER_MAP = 3


def mixture_of(field: xr.DataArray, n_leading: int, area_weights: bool) -> Mixture | None:
    """What is known of a field in bands, after one read if need be. None if it has gaps."""
    known, weights = known_of(field.data), _weights(field, n_leading, area_weights)
    held = known.get(n_leading, False)
    if held is False or (held and not np.array_equal(held.record.weights, weights)):
        # Another thread may meanwhile leave a mixture with other weights in `known`.
        return _read(field, n_leading, weights)[0] if is_in_bands(field.data, n_leading) else None
    return held


def mixed_maps(field: xr.DataArray, n_leading: int, mixing: np.ndarray) -> np.ndarray | None:
    """`mixing @ maps` of a field in bands, as (map, cell), in one read. None if it has gaps."""
    if n_leading not in (known := known_of(field.data)):
        return _read(field, n_leading, _weights(field, n_leading, True), mixing)[1]
    return known[n_leading] and known[n_leading].maps(mixing)


def condensed(field: xr.DataArray, n_leading: int, area_weights: bool) -> xr.DataArray:
    """The weighted field with its cells rotated into at most as many features as it has maps.

    Whatever acts on time alone, and then takes PCs or distances, finds the same in both. A field
    that has gaps, or would not become much smaller, comes back as it is.
    """
    n_maps = prod(field.shape[:n_leading])
    if field.chunks is None and is_short(n_maps, field.size // n_maps // _LEAST_CELLS_PER_MAP):
        mixture, _ = _read(field, n_leading, _weights(field, n_leading, area_weights))
    else:
        mixture = mixture_of(field, n_leading, area_weights)
    if mixture is None:
        return field
    # With the field's name or units, large features would be taken for flags of missing data.
    attrs = attrs_of(field, "source", "season", LOOK_AHEAD, OFFSETS_KEPT)
    return with_features(field, n_leading, mixture.rotated()).assign_attrs(attrs)


def with_features(field: xr.DataArray, n_leading: int, values: np.ndarray) -> xr.DataArray:
    """(map, feature) values, with the labels of the field's maps."""
    frame = labelled_like(field, field.dims[:n_leading], values[:, 0])
    return xr.DataArray(values.reshape(*frame.shape, -1), frame.coords, (*frame.dims, "feature"))


def _read(
    field: xr.DataArray, n_leading: int, weights: np.ndarray, mixing: np.ndarray | None = None
) -> tuple[Mixture | None, np.ndarray | None]:
    """The field as a mixture of itself, which it then remembers, and its maps for `mixing`."""
    # Through a copy, or the field would hold itself, and its files would stay open for longer.
    matrix = TiledMatrix.of(field.data.copy() if field.chunks else field.data, n_leading)
    mean = np.full((1, len(matrix)), 1 / len(matrix))
    wanted = mean if mixing is None else np.r_[mean, mixing]
    with threads_for(matrix.size * len(matrix)):
        record, maps = ShortRecord.read(matrix, weights, _references(field, n_leading), wanted)
    identity = np.eye(len(matrix))
    mixture = Mixture(record, identity, maps[0].copy(), is_itself=True) if record else None
    known_of(field.data)[n_leading] = mixture
    return mixture, maps[1:] if record else None


def _weights(field: xr.DataArray, n_leading: int, area_weights: bool) -> np.ndarray:
    if not area_weights:
        return np.ones(prod(field.shape[n_leading:]))
    return np.sqrt(flat_areas(field, field.dims[n_leading:]).clip(0))


def _references(field: xr.DataArray, n_leading: int) -> np.ndarray:
    """For each map the first of its calendar month, and for those the first of all."""
    months = np.zeros(prod(field.shape[:n_leading]), int)
    if "time" in field.dims[:n_leading] and is_dates(field["time"]):
        months = month_number(map_dates(field, n_leading)) % 12
    _, firsts, month = np.unique(months, return_index=True, return_inverse=True)
    references = firsts[month]
    references[firsts] = 0
    return references
