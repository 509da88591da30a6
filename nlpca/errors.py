"""The exceptions that users are meant to read. Each message gives the cause and the cure."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Data or options that cannot be used. The message gives the cause and the cure.

    Examples
    --------
    >>> import nlpca
    >>> try:
    ...     nlpca.SSVM(nu=-1).fit([[0.0], [1.0]], [0, 1])
    ... except nlpca.InputError as error:
    ...     print(error)
    nu must be a number above 0, not -1.
    """


class NotEnoughMemoryError(MemoryError):
    """Work that was refused before it started, because it would not fit in the free memory.

    The message says how much is needed, how much is free, and which option needs less. This is
    not an `InputError`, since the same call may succeed on a larger machine.

    Examples
    --------
    >>> import numpy as np
    >>> import nlpca
    >>> points = np.linspace(-1, 1, 10**6)[:, None]
    >>> try:
    ...     nlpca.SSVM(kernel="gaussian").fit(points, points[:, 0] > 0)
    ... except nlpca.NotEnoughMemoryError as error:
    ...     print(error)  # doctest: +ELLIPSIS
    A Gaussian kernel of 1,000,000 samples ... Use kernel='reduced', with fewer n_centres.
    """


class ConvergenceError(RuntimeError):
    """An iterative solver that used up its steps before it reached its tolerance.

    No approximate result is returned in place of the right one. This is not an `InputError`,
    since the data and the options were valid.

    Examples
    --------
    >>> import nlpca
    >>> try:
    ...     nlpca.SSVM(max_iter=1).fit([[0.0], [1.0], [2.0], [3.0]], [0, 1, 0, 1])
    ... except nlpca.ConvergenceError as error:
    ...     print(error)  # doctest: +ELLIPSIS
    1 of 1 smooth SVMs did not converge in max_iter=1 steps. Raise max_iter, ...
    """


@contextmanager
def refusing_damage(what: object) -> Iterator[None]:
    """Turn netCDF4's and Zarr's errors for a bad chunk into an `InputError` that names `what`."""
    try:
        yield
    except RuntimeError as error:
        if not re.search("NetCDF|decompress", str(error)):
            raise
        raise InputError(f"{what} is damaged ({error}). Download or copy it again.") from error
