"""Filling gaps from the leading EOFs of the values that are there.

The EOFs come from iterative reconstruction (Beckers and Rixen 2003), with each mode shrunk by the
noise as in probabilistic PCA (Tipping and Bishop 1999), so that more modes do no harm.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from nlpca.notices import warn_of_gap
from nlpca.tiles.chunks import evenly
from nlpca.tiles.matrix import Index, TiledMatrix, Tiles

_MOST_MODES = 20
_LEAST_GUIDES = 256
_MOST_ITERATIONS = 60
_TOLERANCE = 1e-3  # root mean square change of the filled values, in standard deviations
_SWEEPS_WITH_GAPS = 4


def report_gaps(n_cells: int, n_values: int, n_times: int) -> None:
    """Log how many cells were dropped, values filled and times dropped."""
    notes = {
        "dropped {:,} cell(s) with too little data": n_cells,
        "filled {:,} missing value(s) from the leading EOFs": n_values,
        "dropped {:,} empty time(s)": n_times,
    }
    if told := [note.format(count) for note, count in notes.items() if count]:
        warn_of_gap(f"Gaps in the data: {'; '.join(told)}.")


def guide_columns(matrix: TiledMatrix) -> tuple[np.ndarray, np.ndarray]:
    """The columns from which each map's mode amplitudes are found, and their values.

    They are all the columns, or as many as can be held at once.
    """
    most = int(np.clip(8e6 // len(matrix), _LEAST_GUIDES, 4096))
    if (held := matrix.sample()) and len(held.columns) >= _LEAST_GUIDES:
        chosen = np.argsort(held.columns)[evenly(len(held.columns), most)]
        return held.columns[chosen], held.values[:, chosen]
    guides = evenly(matrix.shape[1], most)
    return guides, np.asarray(matrix.select(columns=guides))


@dataclass(frozen=True)
class GapFiller:
    """Rows as `amplitudes @ loadings + centre` plus white `noise`; amplitudes have variance 1."""

    loadings: np.ndarray
    centre: np.ndarray
    noise: float
    guides: np.ndarray

    @classmethod
    def learn(
        cls, matrix: TiledMatrix, guides: np.ndarray, guide_values: np.ndarray
    ) -> "GapFiller":
        """Fit to centred rows with NaN in their gaps. `guide_values` are the columns `guides`."""
        return cls.planned(matrix, guides, guide_values)()

    @classmethod
    def planned(
        cls, matrix: TiledMatrix, guides: np.ndarray, guide_values: np.ndarray
    ) -> Callable[[], "GapFiller"]:
        """What finishes `learn`. A matrix with a rotation gives the rest in its next read."""
        loadings, centre, noise = _reconstruct(guide_values)
        if len(guides) == matrix.shape[1]:
            return partial(cls, loadings.astype(matrix.dtype), centre, noise, guides)
        amplitudes = _amplitudes(guide_values - centre, loadings, noise)
        design = np.column_stack([amplitudes, np.ones(len(amplitudes))]).astype(matrix.dtype)
        inverse = np.linalg.pinv(design, rcond=1e-4)
        ordered = matrix.rotation and matrix.rotation.order(inverse)  # it then has no gaps

        def finished() -> GapFiller:
            weights = ordered() if ordered else _regression(matrix, design, inverse)
            weights = weights.astype(matrix.dtype, copy=False)
            weights[:-1, guides], weights[-1, guides] = loadings, centre
            return cls(weights[:-1], weights[-1].astype(float), noise, guides)

        return finished

    def shifted(self, shift: np.ndarray) -> Self:
        """The same model for rows from which `shift` has been taken."""
        return replace(self, centre=self.centre - shift)

    def fill(self, matrix: TiledMatrix, guide_values: np.ndarray) -> TiledMatrix:
        """The matrix with its gaps filled. Each row's result depends on that row alone."""
        known = guide_values - self.centre[self.guides]
        amplitudes = _amplitudes(known, self.loadings[:, self.guides].astype(float), self.noise)
        amplitudes = amplitudes.astype(matrix.dtype)

        def filled(rows: Index, columns: Index, block: np.ndarray) -> np.ndarray:
            estimate = (amplitudes[rows] @ self.loadings[:, columns]).astype(
                block.dtype, copy=False
            )
            estimate += self.centre[columns]
            np.copyto(estimate, block, where=~np.isnan(block))
            return estimate

        return matrix.map(filled)


def _regression(matrix: TiledMatrix, design: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """(term, column) weights of the `design`, whose pseudo-inverse is `inverse`."""
    weights = np.zeros((design.shape[1], matrix.shape[1]), matrix.dtype)
    for _ in range(_SWEEPS_WITH_GAPS):
        weights, gappy = matrix.summed(partial(_regressed, design, inverse, weights))
        if not gappy:
            break
    return weights


def _regressed(
    design: np.ndarray, inverse: np.ndarray, weights: np.ndarray, tiles: Tiles
) -> tuple[np.ndarray, np.ndarray]:
    """Better `weights` of the `design`, with the gaps filled by these; and whether any were."""
    update, gappy = np.zeros(weights.shape, weights.dtype), np.zeros((), bool)
    for rows, columns, block in tiles:
        if (missing := np.isnan(block)).any():
            block = np.where(missing, design[rows] @ weights[:, columns], block)
            gappy |= True
        update[:, columns] += inverse[:, rows] @ block
    return update, gappy


def _reconstruct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Loadings (mode, cell), centre and noise variance; the EOFs advance one step an iteration."""
    n_rows, n_cells = values.shape
    n_modes = max(min(_MOST_MODES, n_rows // 3, n_cells - 1), 1)
    gaps = np.flatnonzero(np.isnan(values))
    filled, centre = np.nan_to_num(values).astype(float, order="C"), np.zeros(n_cells)
    scores = np.random.default_rng(0).standard_normal((n_rows, n_modes))
    for iteration in range(_MOST_ITERATIONS):
        filled -= (drift := filled.mean(axis=0))
        centre += drift
        patterns = np.linalg.qr(filled.T @ scores).Q
        scores = filled @ patterns
        variances, rotation = np.linalg.eigh(scores.T @ scores / n_rows)
        scores, patterns = scores @ rotation, patterns @ rotation
        total = np.vdot(filled, filled) / n_rows + 1e-300
        degrees_of_freedom = max(n_cells - n_modes, 1) * (1 - n_modes / n_rows)
        noise = max((total - variances.sum()) / degrees_of_freedom, 1e-6 * total / n_cells)
        # Noise alone gives modes up to this variance (Marchenko and Pastur 1967).
        floor = noise * (1 + np.sqrt(n_cells / n_rows)) ** 2
        # Weak modes join by degrees, or they would learn the first guess at the gaps.
        waiting: float = variances[-1] * 0.6 ** (iteration + 1) if len(gaps) else 0
        signal = np.maximum(variances - max(floor, waiting), 0)
        change = 0.0
        if len(gaps):
            estimate = ((scores * (signal / (signal + noise))) @ patterns.T).ravel()[gaps]
            change = np.mean((estimate - filled.ravel()[gaps]) ** 2)
            filled.ravel()[gaps] = estimate
        if iteration >= 3 and waiting < floor and change < _TOLERANCE**2 * total / n_cells:
            break
    return (patterns * np.sqrt(signal)).T, centre, float(noise)


def _amplitudes(rows: np.ndarray, loadings: np.ndarray, noise: float) -> np.ndarray:
    """(B B' + noise I)^-1 B x for each row x, with B the loadings at the cells that x has."""
    n_modes, present = len(loadings), ~np.isnan(rows)
    products = (loadings[:, None] * loadings).reshape(n_modes**2, -1)
    ridge, right = noise * np.eye(n_modes), np.where(present, rows, 0) @ loadings.T
    result = np.linalg.solve(loadings @ loadings.T + ridge, right.T).T  # of rows without gaps
    gappy = np.flatnonzero(~present.all(axis=1))
    for part in np.split(gappy, range(1024, len(gappy), 1024)):
        normal = (present[part].astype(float) @ products.T).reshape(-1, n_modes, n_modes)
        result[part] = np.linalg.solve(normal + ridge, right[part, :, None])[..., 0]
    return result
