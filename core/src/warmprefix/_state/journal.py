"""The file behind `Conversation(journal=...)`."""

import codecs
import json
import logging
import os
import sys
import threading
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from .._errors import StorageError
from .._memory import on_fork
from .storage import HEADERS, decode, header_version

_HEADER_BYTES = 4096

logger = logging.getLogger("warmprefix")
_open_journals: WeakSet["Journal"] = WeakSet()


class End(NamedTuple):
    """How much of the file is kept."""

    size: int = 0
    checksum: int = 0


class Journal:
    """An append-only file with one writer. The operating system frees the lock if the process dies.

    The caller says where the kept part ends. What lies behind that is a write that was cut short, or whose step an
    interrupt kept out of the conversation, and the next write replaces it.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = f"The journal {os.fspath(path)}"
        self._path = Path(path).absolute()
        self._process = os.getpid()
        self._largest_size = 0
        self._reading = threading.Lock()
        try:
            self._file = open(path, "a+b", buffering=0, opener=_open_privately)  # noqa: SIM115
        except OSError as error:
            raise StorageError(f"{self.name} cannot be opened: {error.strerror}. Check its folder.") from error
        try:
            _lock(self._file.fileno())
        except OSError:
            self._file.close()
            raise StorageError(
                f"{self.name} is in use by another conversation. Close that one, or use another path."
            ) from None
        _open_journals.add(self)

    def read(self) -> tuple[str, End]:
        """The whole lines so far."""
        self._file.seek(0)
        data = self._file.read(_HEADER_BYTES)
        if any(header.encode().startswith(data) for header in HEADERS):
            whole = b""
        else:
            self._check_header(data)  # Before reading on: somebody else's file may be huge.
            data += self._file.readall()
            whole = _whole_lines(data)
        if len(whole) < len(data):
            logger.warning("%s ends in a step that was cut short, which is dropped.", self.name)
        self._largest_size = len(data)
        return decode(whole, self.name), End(len(whole), zlib.crc32(whole))

    def _check_header(self, start: bytes) -> None:
        try:
            text = codecs.getincrementaldecoder("utf-8")().decode(start)  # It may end inside a character.
        except UnicodeDecodeError:
            text = decode(start, self.name)
        header_version(text, self.name)

    def check(self, end: End) -> None:
        """Raise unless a line appended now would be found by whoever opens the path next."""
        if os.getpid() != self._process:
            raise StorageError(f"{self.name} belongs to the parent process. In a child, go on with chat.fork().")
        try:
            ours = os.fstat(self._file.fileno())
            same_file = os.path.samestat(ours, self._path.stat())
        except OSError:
            same_file = False
        if not same_file or not end.size <= ours.st_size <= self._largest_size:
            raise StorageError(
                f"{self.name} was moved, replaced or changed while it was open, so the step was not kept. "
                "Write chat.dumps() to a file, close this conversation, and open that file as the journal."
            )

    def append(self, lines: str, end: End) -> End:
        self.check(end)
        data = lines.encode()
        try:
            if self._largest_size > end.size:
                self._file.truncate(end.size)
            self._largest_size = end.size + len(data)
            unwritten = memoryview(data)
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
            os.fsync(self._file.fileno())
        except OSError as error:
            raise StorageError(f"{self.name} cannot be written: {error.strerror}. The step was not kept.") from error
        return End(end.size + len(data), zlib.crc32(data, end.checksum))

    def drop_after(self, end: End) -> None:
        """So that the next opening finds just what this one has kept."""
        if self._largest_size > end.size and not self._file.closed:
            with suppress(StorageError):
                self.append("", end)

    def read_back(self, end: End) -> str:
        """What this journal has read and written. Once it is closed, another may have appended to the file."""
        data = b""
        with suppress(OSError), self._reading:
            if self._file.closed:
                data = self._path.read_bytes()
            else:
                self._file.seek(0)
                data = self._file.readall()
        data = data[: end.size]
        if End(len(data), zlib.crc32(data)) != end:
            raise StorageError(
                f"{self.name} was removed or changed, and it alone held what was compacted. "
                "Restore it, or save what is left with chat.fork().dumps()."
            )
        return data.decode()

    def close(self) -> None:
        if self._file.closed:
            return
        if os.getpid() == self._process:
            _unlock(self._file.fileno())  # A child that has only just forked may still share the lock.
        self._file.close()


def _whole_lines(data: bytes) -> bytes:
    end = data.rfind(b"\n") + 1
    with suppress(ValueError, RecursionError):
        json.loads(data[end:])
        return data  # Only the newline is missing.
    whole = data[:end]
    return b"" if whole in map(str.encode, HEADERS) else whole


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        os.lseek(descriptor, 0, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _unlock(descriptor: int) -> None:
        """Closing does that, and no child shares the lock."""

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def _close_inherited() -> None:
        """A worker that outlives its parent must not keep the journal locked."""
        for journal in list(_open_journals):
            journal.close()

    on_fork(_close_inherited)
