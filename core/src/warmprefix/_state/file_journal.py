"""The journal of a path."""

import codecs
import logging
import os
import sys
import threading
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from .._errors import ConflictError, StorageError
from .._memory import on_fork
from .storage import GONE, HEADERS, decode, header_version, joined_lines, split_lines, whole_lines

_HEADER_BYTES = 4096

logger = logging.getLogger("warmprefix")
_open_files: WeakSet["_OpenFile"] = WeakSet()


class _End(NamedTuple):
    """How much of the file some lines take."""

    size: int = 0
    checksum: int = 0
    lacks_newline: bool = False


class FileJournal:
    wait = 0.0

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = f"The journal {os.fspath(path)}"
        self._path = path

    def open(self) -> "_OpenFile":
        return _OpenFile(self._path, self.name)


class _OpenFile:
    """An append-only file with one writer. The operating system frees the lock if the process dies."""

    generation = ""  # A file may be edited anywhere.

    def __init__(self, path: str | os.PathLike[str], name: str) -> None:
        self._name = name
        self._path = Path(path).absolute()
        self._process = os.getpid()
        self._reading = threading.Lock()
        self._largest_size = 0
        self._ends: dict[int, _End] = {}
        """By the number of lines: before the last append, and after it. Empty until the first reading."""
        try:
            self._file = open(path, "a+b", buffering=0, opener=_open_privately)  # noqa: SIM115
        except OSError as error:
            raise StorageError(f"{name} cannot be opened: {error.strerror}. Check its folder.") from error
        try:
            _lock(self._file.fileno())
        except OSError:
            self._file.close()
            raise ConflictError(
                f"{name} is in use by another conversation. Close that one, or use another path."
            ) from None
        _open_files.add(self)

    def read(self, start: int) -> list[str]:
        text = self._read_back() if self._ends else self._read_first()
        return split_lines(text)[start:]

    def _read_first(self) -> str:
        """The whole lines so far."""
        self._file.seek(0)
        data = self._file.read(_HEADER_BYTES)
        if any(header.encode().startswith(data) for header in HEADERS):
            whole = b""
        else:
            self._check_header(data)  # Before reading on: somebody else's file may be huge.
            data += self._file.readall()
            whole = whole_lines(data)
        if len(whole) < len(data):
            logger.warning("%s ends in a step that was cut short, which is dropped.", self._name)
        text = decode(whole, self._name)
        lacks_newline = bool(whole) and not whole.endswith(b"\n")
        self._largest_size = len(data)
        self._ends = {whole.count(b"\n") + lacks_newline: _End(len(whole), zlib.crc32(whole), lacks_newline)}
        return text

    def _check_header(self, start: bytes) -> None:
        try:
            text = codecs.getincrementaldecoder("utf-8")().decode(start)  # It may end inside a character.
        except UnicodeDecodeError:
            text = decode(start, self._name)
        header_version(text, self._name)

    def _read_back(self) -> str:
        """What this writer has read and written. Once it is closed, another may have appended to the file."""
        end = max(self._ends.values())
        data = b""
        with suppress(OSError), self._reading:
            if self._file.closed:
                data = self._path.read_bytes()
            else:
                self._file.seek(0)
                data = self._file.readall()
        data = data[: end.size]
        if (len(data), zlib.crc32(data)) != (end.size, end.checksum):
            raise StorageError(f"{self._name} {GONE}")
        return data.decode()

    def check(self) -> None:
        if os.getpid() != self._process:
            raise StorageError(f"{self._name} belongs to the parent process. In a child, go on with chat.fork().")
        try:
            ours = os.fstat(self._file.fileno())
            same_file = os.path.samestat(ours, self._path.stat())
        except (OSError, ValueError):
            same_file = False
        least_size = max(self._ends.values(), default=_End()).size
        if not same_file or not least_size <= ours.st_size <= self._largest_size:
            raise StorageError(
                f"{self._name} was moved, replaced or changed while it was open, so the step was not kept. "
                "Write chat.dumps() to a file, close this conversation, and open that file as the journal."
            )

    def append(self, start: int, lines: Sequence[str]) -> None:
        if not self._ends:
            self._read_first()
        self.check()
        end = self._ends[start]
        self._ends = {start: end}
        data = b"\n" * end.lacks_newline + joined_lines(lines).encode() if lines else b""
        try:
            if self._largest_size > end.size:
                self._file.truncate(end.size)
            self._largest_size = end.size + len(data)
            unwritten = memoryview(data)
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
            os.fsync(self._file.fileno())
        except OSError as error:
            raise StorageError(f"{self._name} cannot be written: {error.strerror}. The step was not kept.") from error
        if lines:
            self._ends = {start: end, start + len(lines): _End(end.size + len(data), zlib.crc32(data, end.checksum))}

    def close(self, length: int | None) -> None:
        if self._file.closed:
            return
        try:
            if length in self._ends and self._largest_size > self._ends[length].size:
                with suppress(StorageError):
                    self.append(length, ())
        finally:
            if os.getpid() == self._process:
                _unlock(self._file.fileno())  # A child that has only just forked may still share the lock.
            self._file.close()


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
        for file in list(_open_files):
            file.close(None)

    on_fork(_close_inherited)
