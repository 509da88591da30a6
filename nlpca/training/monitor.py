"""What a caller can see and keep of a fit while it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nlpca.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Monitor:
    """Watch a fit while it runs, and let an interrupted one resume. It changes no result.

    Parameters
    ----------
    progress : bool, default False
        Whether to show how far the fit has come.
    log : callable, optional
        Gets the training curves. It is called with a tag, a value and a step, as
        `SummaryWriter.add_scalar` is.
    checkpoints : path, optional
        A folder that keeps each finished batch of networks, so that the same fit, started again,
        goes on where it stopped.

    Examples
    --------
    >>> import nlpca
    >>> logged = []
    >>> monitor = nlpca.Monitor(log=lambda tag, value, step: logged.append(value))
    >>> model = nlpca.NLPCA(hidden=2, penalty=0, n_members=8, n_surrogates=0)
    >>> model = model.fit(nlpca.lorenz63(), monitor=monitor)
    >>> len(logged) > 0
    True
    """

    progress: bool = False
    log: Callable[[str, float, int], object] | None = None
    checkpoints: Path | str | None = None

    def __post_init__(self) -> None:
        if self.log is not None and not callable(self.log):
            raise InputError(
                f"log must be a function, such as SummaryWriter.add_scalar, not {self.log!r}."
            )
