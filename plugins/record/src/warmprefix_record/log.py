"""Appending to a log, and the plugin that does so for a conversation."""

import json
import logging
import os
import threading
from pathlib import Path
from typing import Any

from warmprefix import Event, hookimpl

VERSION_KEY, VERSION = "warmprefix_log", 1
logger = logging.getLogger("warmprefix")

# Or a line that is being written would pass for a torn one. Reentrant, as a dropped stream is logged when collected.
_appending = threading.RLock()


def _renew_lock() -> None:
    global _appending
    _appending = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)  # A child must not inherit it held.


class Log:
    """The file is opened for each line, so other processes and log rotation need no care."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._warned: set[type[Exception]] = set()

    def write(self, fields: dict[str, Any]) -> None:
        line = json.dumps({VERSION_KEY: VERSION, **fields}, separators=(",", ":")).encode() + b"\n"
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with _appending, open(self.path, "a+b", buffering=0, opener=_private) as file:
                # A writer that was killed may have left half a line, which must not spoil this one.
                if file.seekable() and file.tell():
                    file.seek(-1, os.SEEK_END)
                    line = line if file.read(1) == b"\n" else b"\n" + line
                file.write(line)
        except OSError as error:
            self.warn(error)

    def warn(self, error: Exception) -> None:
        if type(error) not in self._warned:
            self._warned.add(type(error))
            # Any other error's text may quote a prompt.
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            logger.warning("A request was not recorded in %s: %s. Calls are not affected.", self.path, cause)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Recorder:
    """A plugin that appends a conversation's events to `path`. Any number of conversations may share one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._log = Log(path)

    @hookimpl
    def on_event(self, event: Event) -> None:
        self._log.write(event.model_dump(mode="json"))
