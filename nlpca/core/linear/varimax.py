"""Kaiser's varimax rotation, by turning one pair of modes at a time."""

import numpy as np

from nlpca.errors import ConvergenceError

# Of the criterion's slope, per cell, at which a pair is left as it is.
_TOLERANCE = 1e-6
_MOST_SWEEPS = 20_000
# Cells with less than this share of the largest cell's amplitude hold only rounding errors.
_LEAST_AMPLITUDE = 1e-7


def varimax(loadings: np.ndarray) -> np.ndarray:
    """The orthogonal (mode, mode) matrix R for which `R @ loadings` has the simplest structure.

    R maximises the variance over the cells of the squared (mode, cell) loadings, summed over the
    modes, after each cell's loadings are scaled to unit length. Each pair's best angle has a closed
    form, so every step gains. The usual iteration by SVD has no such guarantee: it stays at the
    EOFs of a symmetric domain, where the slope is zero, and can swing about the maximum for ever.
    """
    amplitude = np.linalg.norm(loadings, axis=0)
    varies = amplitude > _LEAST_AMPLITUDE * amplitude.max()
    scaled = loadings.compress(varies, axis=1) / amplitude[varies]
    rotation = np.eye(len(loadings))
    pairs = np.transpose(np.tril_indices(len(loadings), -1))
    for _ in range(_MOST_SWEEPS):
        settled = True
        for first, second in pairs:
            if angle := _best_angle(scaled[first], scaled[second]):
                settled = False
                cos, sin = np.cos(angle), np.sin(angle)
                for rows in (scaled, rotation):
                    rows[first], rows[second] = [[cos, sin], [-sin, cos]] @ rows[[first, second]]
        if settled:
            return rotation
    raise ConvergenceError(
        f"The varimax rotation of {len(loadings)} modes did not converge. Rotate fewer modes."
    )


def _best_angle(x: np.ndarray, y: np.ndarray) -> float:
    """By how much to turn two modes' loadings (Kaiser 1958); 0 if they are at their best.

    With u = x^2 - y^2 and v = 2 x y, the criterion is a constant plus a multiple of
    (var u - var v) cos(4 angle) + 2 cov(u, v) sin(4 angle).
    """
    u, v = x * x - y * y, 2 * x * y
    u_mean, v_mean = u.sum() / len(u), v.sum() / len(v)
    along = (u @ u - v @ v) / len(u) - (u_mean**2 - v_mean**2)
    across = 2 * (u @ v / len(u) - u_mean * v_mean)
    is_best = abs(across) < _TOLERANCE and along > -_TOLERANCE
    return 0.0 if is_best else np.arctan2(across, along) / 4
