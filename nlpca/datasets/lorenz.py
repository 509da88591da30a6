"""The Lorenz (1963) attractor, the classic test of NLPCA."""

import numpy as np
import xarray as xr

from nlpca.errors import InputError

_STEP = 0.02
_STEPS_PER_SAMPLE = 25
_SPIN_UP_SAMPLES = 40

_Point = tuple[float, float, float]


def lorenz63(*, n_samples: int = 600, seed: int = 0, noise: float = 0.0) -> xr.DataArray:
    """Sample the attractor of Lorenz (1963), a classic test of nonlinear PCA.

    dx/dt = 10 (y - x), dy/dt = x (28 - z) - y and dz/dt = x y - 8 z / 3 are integrated by
    fourth-order Runge-Kutta from a random start.

    Parameters
    ----------
    n_samples : int, default 600
        How many points to take, half a time unit apart.
    seed : int, default 0
        Fixes the start and the noise.
    noise : float, default 0
        The standard deviation of Gaussian noise that is added.

    Returns
    -------
    xarray.DataArray
        (time, feature), the features being x, y and z.

    Examples
    --------
    >>> import nlpca
    >>> nlpca.lorenz63(n_samples=100).shape
    (100, 3)
    """
    if n_samples < 1 or noise < 0:
        raise InputError(
            f"n_samples must be positive and noise not negative, not {n_samples} and {noise}."
        )
    generator = np.random.default_rng(seed)
    x, y, z = generator.normal((0.0, 0.0, 25.0), 5.0).tolist()
    points = np.empty((_SPIN_UP_SAMPLES + n_samples, 3))
    for point in points:
        for _ in range(_STEPS_PER_SAMPLE):
            x, y, z = _advance(x, y, z)
        point[:] = x, y, z
    return xr.DataArray(
        generator.normal(points[_SPIN_UP_SAMPLES:], noise),
        coords={"time": np.arange(n_samples), "feature": ["x", "y", "z"]},
        dims=("time", "feature"),
        name="lorenz63",
        attrs={"long_name": "Lorenz-63 state", "source": "simulated"},
    )


def _tendency(x: float, y: float, z: float) -> _Point:
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


def _advance(x: float, y: float, z: float) -> _Point:
    half, sixth = _STEP / 2, _STEP / 6
    x1, y1, z1 = _tendency(x, y, z)
    x2, y2, z2 = _tendency(x + half * x1, y + half * y1, z + half * z1)
    x3, y3, z3 = _tendency(x + half * x2, y + half * y2, z + half * z2)
    x4, y4, z4 = _tendency(x + _STEP * x3, y + _STEP * y3, z + _STEP * z3)
    return (
        x + sixth * (x1 + 2 * (x2 + x3) + x4),
        y + sixth * (y1 + 2 * (y2 + y3) + y4),
        z + sixth * (z1 + 2 * (z2 + z3) + z4),
    )
