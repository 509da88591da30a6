"""Telling the user what was left out or filled in, but not again in each refit."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_log = logging.getLogger(__name__)
_REPORTED = ContextVar("gaps_are_reported", default=True)


def warn_of_gap(message: str) -> None:
    """Log a warning about missing data, unless this is inside `gaps_unreported`."""
    if _REPORTED.get():
        _log.warning(message)


def report_dropped(kept: int, total: int, what: str) -> None:
    """Count what a step leaves out, as in "Left out 2 of 30 incomplete seasons"."""
    if kept < total:
        warn_of_gap(f"Left out {total - kept:,} of {total:,} {what}.")


@contextmanager
def gaps_unreported() -> Iterator[None]:
    """For refits to data whose gaps have been reported already."""
    token = _REPORTED.set(False)
    try:
        yield
    finally:
        _REPORTED.reset(token)
