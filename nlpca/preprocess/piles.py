"""How many of a field's values are piled up at a bound, as rain is at zero and sea ice at 100%."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from nlpca.preprocess.series import for_fitting
from nlpca.tiles.chunks import some_columns
from nlpca.tiles.matrix import TiledMatrix
from nlpca.times.axis import TimeAxis
from nlpca.times.calendar import month_number

_MOST_SAMPLES = 720
_MOST_CELLS = 127
_LEAST_PILE = 3


def share_at_bound(data: Any, dim: Hashable) -> float:
    """The share of values that sit in a pile at their cell's least or greatest value.

    Monthly anomalies have one such value for each calendar month, so those are also taken apart.
    Cells that never vary are left out. It is estimated from some cells, early in the record.
    """
    field, n_sample_axes = for_fitting(data, dim)
    matrix = TiledMatrix.of(field.data, n_sample_axes)
    rows = np.arange(min(len(matrix), _MOST_SAMPLES))
    values = np.asarray(some_columns(matrix, _MOST_CELLS)[rows])
    values = values[:, np.fmax.reduce(values) > np.fmin.reduce(values)]
    piled, time = _n_piled(values), field[field.dims[0]]
    if TimeAxis.of(time).is_monthly:
        months = month_number(time)[rows // (len(matrix) // len(time))] % 12
        piled = max(piled, sum(_n_piled(values[months == month]) for month in np.unique(months)))
    return piled / max(int(np.isfinite(values).sum()), 1)


def _n_piled(values: np.ndarray) -> int:
    piled = np.zeros(values.shape, dtype=bool)
    for extreme in (np.fmin, np.fmax):
        at_bound = values == extreme.reduce(values)
        # Rounded data has ties too, but no more of them at its extreme than just inside it.
        next_to_it = values == extreme.reduce(np.where(at_bound, np.nan, values))
        count = at_bound.sum(0)
        piled |= at_bound & (count >= _LEAST_PILE) & (count > 2 * next_to_it.sum(0))
    return int(piled.sum())
