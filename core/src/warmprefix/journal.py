"""The file behind `Conversation(journal=...)`."""

import json
import logging
import os
import sys
from contextlib import suppress

from .errors import StorageError
from .storage import HEADER

logger = logging.getLogger("warmprefix")


class Journal:
    """An append-only file with one writer. The operating system frees the lock if the process dies."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = f"The journal {os.fspath(path)}"
        self._end = 0
        try:
            self._file = open(path, "a+b", buffering=0, opener=lambda p, flags: os.open(p, flags, 0o600))  # noqa: SIM115
        except OSError as error:
            raise StorageError(f"{self.name} cannot be opened: {error.strerror}. Check its folder.") from error
        try:
            _lock(self._file.fileno())
        except OSError:
            self.close()
            raise StorageError(
                f"{self.name} is in use by another conversation. Close that one, or use another path."
            ) from None

    def read(self) -> str:
        """The whole lines so far. A last one that a kill cut short is dropped at the next write."""
        self._file.seek(0)
        data = self._file.readall()
        whole = data[: data.rfind(b"\n") + 1]
        with suppress(ValueError, RecursionError):
            json.loads(data[len(whole) :])
            whole = data  # Only the newline is missing.
        if HEADER.encode().startswith(whole or data):
            whole = b""
        elif not whole:
            whole = data  # Somebody else's file, which the reader will refuse.
        if len(whole) < len(data):
            logger.warning("%s ends in a step that was cut short, which is dropped.", self.name)
        self._end = len(whole)
        try:
            return whole.decode()
        except UnicodeDecodeError:
            raise StorageError(f"{self.name} is not UTF-8 text. Save it as UTF-8.") from None

    def append(self, lines: str) -> None:
        data = memoryview(lines.encode())
        end = self._end + len(data)
        try:
            self._file.truncate(self._end)
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise StorageError(f"{self.name} cannot be written: {error.strerror}. The step was not kept.") from error
        self._end = end

    def close(self) -> None:
        self._file.close()


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(descriptor, 0, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
