"""A conversation's events."""

import pickle
import tempfile
import weakref
from contextlib import suppress
from typing import IO

from .._events import Event

_LEAST_TO_SET_ASIDE = 100


class EventLog:
    """A long run can set its older events aside in an unnamed temporary file. They hold no prompt text.

    The caller lets one thread in at a time.
    """

    def __init__(self) -> None:
        self.latest: list[Event] = []
        self._file: IO[bytes] | None = None
        self._size = 0

    def all(self) -> list[Event]:
        events: list[Event] = []
        if self._file:
            self._file.seek(0)
            while self._file.tell() < self._size:
                events += pickle.load(self._file)
        return events + self.latest

    def set_aside(self) -> None:
        if len(self.latest) < _LEAST_TO_SET_ASIDE:
            return
        with suppress(OSError):  # Then they stay in memory.
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.seek(self._size)
            pickle.dump(self.latest, self._file)
            self._file.flush()
            self._size, self.latest = self._file.tell(), []
