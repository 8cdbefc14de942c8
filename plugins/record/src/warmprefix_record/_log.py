"""Appending to a log and reading its lines back, and the plugin that logs a conversation."""

import io
import json
import logging
import os
import stat
from pathlib import Path
from typing import Any, get_args

from warmprefix import Event, StorageError, hookimpl
from warmprefix.toolkit import on_fork

from ._records import CacheChange, Call

VERSION_KEY = "warmprefix_log"
VERSION = 1
_RECORD_CLASSES: list[Any] = [Call, CacheChange, *get_args(Event)]
_KINDS = {kind.model_fields["type"].default: kind for kind in _RECORD_CLASSES}
logger = logging.getLogger("warmprefix")

# This process's writes that are under way. There is no lock, since the garbage collector logs dropped streams.
_writing: set[io.FileIO] = set()

on_fork(_writing.clear)


class Losses:
    """Says that a request was lost, once for each kind of error."""

    def __init__(self, place: str = "") -> None:
        self._place = place
        self._warned: set[type[Exception]] = set()

    def warn(self, error: Exception) -> None:
        if type(error) not in self._warned:
            self._warned.add(type(error))
            # Any other error's text may quote a prompt.
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            logger.warning("A request was not recorded%s: %s. Calls are not affected.", self._place, cause)


class Log:
    """The file is opened for each line, so other processes and log rotation need no care."""

    def __init__(self, path: str | os.PathLike[str], *, holds_prompts: bool = False, create: bool = True) -> None:
        self.path = Path(path).expanduser().absolute()
        self._holds_prompts = holds_prompts
        self._create = create
        self.losses = Losses(f" in {self.path}")
        self._warned_of_mode = False

    def write(self, fields: dict[str, Any]) -> None:
        """Append one line. A file that cannot be written is warned of, and raises nothing."""
        try:
            if self._create:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, "a+b", buffering=0, opener=self._open) as file:
                if self._holds_prompts and not self._make_private():
                    fields = _without_bodies(fields)
                _append(file, _line(fields))
        except OSError as error:
            if self._create or not isinstance(error, FileNotFoundError):
                self.losses.warn(error)

    def _open(self, path: str, flags: int) -> int:
        if not self._create:
            flags &= ~os.O_CREAT
        return os.open(path, flags, 0o600)

    def _make_private(self) -> bool:
        try:
            _keep_from_others(self.path)
        except OSError as error:
            if not self._warned_of_mode:
                self._warned_of_mode = True
                logger.warning(
                    "Requests are recorded in %s without their bodies, since it cannot be made private: %s. "
                    "Name a file of your own.",
                    self.path,
                    error.strerror,
                )
            return False
        return True


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps({VERSION_KEY: VERSION, **fields}, separators=(",", ":")).encode() + b"\n"


def _without_bodies(fields: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in fields.items() if name != "body"}
    if "content" in kept:  # A new cache's, which is a call of its own.
        kept["content"] = _without_bodies(kept["content"])
    return kept


def _append(file: io.FileIO, line: bytes) -> None:
    # A writer that was killed may have left half a line, which must not spoil this one.
    if _is_torn(file):
        line = b"\n" + line
    try:
        _writing.add(file)
        file.write(line)
    finally:
        _writing.discard(file)


def _is_torn(file: io.FileIO) -> bool:
    if not file.seekable() or not file.tell():
        return False
    end = file.seek(-1, os.SEEK_END) + 1
    if file.read(1) == b"\n":
        return False
    # Another thread's line looks the same while it is written. By now that is either still going on, or has grown.
    return not _writing and file.seek(0, os.SEEK_END) == end


def _keep_from_others(path: Path) -> None:
    """For a file that was there before, or that log rotation made."""
    mode = path.stat().st_mode
    if stat.S_ISREG(mode) and mode & 0o077:
        path.chmod(0o600)


def read_record(line: dict[str, Any]) -> Call | CacheChange | Event | None:
    """The record in a parsed line of a log, or None for a type that only a later release knows.

    Raises `StorageError` for another format version, and pydantic's `ValidationError` for a damaged line.
    """
    fields = dict(line)
    version = fields.pop(VERSION_KEY, None)
    if version != VERSION:
        raise StorageError(f"it has log format {version!s:.20}, and this version reads {VERSION}. Upgrade warmprefix")
    kind = _KINDS.get(fields.get("type"))
    if kind is None:
        return None
    # A later release may add fields within a format.
    record: Call | CacheChange | Event = kind.model_validate(fields, extra="ignore")
    return record


class Recorder:
    """A plugin that appends a conversation's events to `path`. Any number of conversations may share one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._log = Log(path)

    @hookimpl
    def on_event(self, event: Event) -> None:
        """Append the event. A file that cannot be written is warned of once, and never fails the request."""
        self._log.write(event.model_dump(mode="json"))
