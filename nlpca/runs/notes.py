"""What a run or a report had to leave out, and why."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from nlpca.errors import InputError

_log = logging.getLogger(__name__)


class Notes(list[str]):
    """Sentences for the report's Notes. Each is also shown on the terminal when it is added."""

    def add(self, note: str) -> None:
        self.append(note)
        _log.warning(note)

    def leave_out(self, what: str, why: str) -> None:
        self.add(f"Left out: {what}. {why}")

    @contextmanager
    def optional(self, what: str, *, cure: str = "") -> Iterator[None]:
        """If the data cannot give `what`, so that the block raises InputError, note it and go on.

        Any other failure, such as a lack of memory, still stops the command.
        """
        try:
            yield
        except InputError as error:
            self.leave_out(what, f"{error} {cure}".strip())
