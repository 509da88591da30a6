"""Several guesses at one target, weighted into one forecast."""

from collections.abc import Sequence

import numpy as np

_RIDGE = 0.003  # so that a guess of a twentieth of the target's size gets no large weight


def recent_means(
    values: np.ndarray, months: np.ndarray, ends: np.ndarray, edges: Sequence[int] | np.ndarray
) -> np.ndarray:
    """(window, end, column): means of (time, column) values over windows before each end.

    The edges count months into the past, so (0, 1, 3) gives the end's own month and the mean of
    the two before it. A window without any value gives NaN.
    """
    first = ends.min() - edges[-1]
    inside = (first < months) & (months <= ends.max())
    every_month = np.full((ends.max() - first + 1, values.shape[1]), np.nan)
    every_month[months[inside] - first] = values[inside]
    places = ends - first - np.array(edges)[:, None]
    totals, counts = (
        np.diff(each.cumsum(0)[places], axis=0)
        for each in (np.nan_to_num(every_month), np.isfinite(every_month))
    )
    with np.errstate(invalid="ignore"):
        return totals / counts


def mixing_weights(
    guesses: np.ndarray, target: np.ndarray, prior: np.ndarray, lead: int | np.ndarray
) -> np.ndarray:
    """(guess, cell) weights of (guess, start, cell) guesses at a standardised (start, cell) target.

    They move from `prior` towards the least-squares weights by the factor 1 - chance / gain, if
    that is positive (after James and Stein). The gain is the fall in squared error. Chance is what
    useless guesses would gain, given that the errors of `lead` starts in a row overlap. Each cell
    may have a lead of its own.
    """
    errors = target - np.tensordot(prior, guesses, 1)
    known = np.isfinite(errors + guesses.sum(0))
    errors, guesses = np.where(known, errors, 0), np.where(known, guesses, 0)
    count = np.maximum(known.sum(0), 1)
    products = np.einsum("isc,jsc->cij", guesses, guesses)
    products += _RIDGE * count[:, None, None] * np.eye(len(prior))
    covariances = np.einsum("isc,sc->ci", guesses, errors)
    change = np.linalg.solve(products, covariances[..., None])[..., 0]
    gain = (change * covariances).sum(1)
    chance = len(prior) * lead * ((errors**2).sum(0) - gain) / count
    return prior[:, None] + change.T * (1 - chance / (gain + 1e-12)).clip(0, 1)
