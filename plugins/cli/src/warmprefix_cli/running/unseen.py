"""What a run's log leaves out: noticing it in the program's processes, and saying it afterwards."""

import re
import sys
from collections import Counter
from collections.abc import Generator
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from warmprefix.toolkit import may_have_been_served
from warmprefix_record import HttpRequest, HttpResponse, intercept_all, route

from .commands import possible_callers

_FAILED = "that failed"
_OTHER_CLIENT = "sent with another HTTP client, such as requests"
# The audit events that start a program, and which of their arguments is its command line.
_STARTS = {"subprocess.Popen": 1, "os.system": 0, "os.exec": 1, "os.posix_spawn": 1, "os.spawn": 2}
_POST = re.compile(rb"POST (\S+) HTTP/")

# boto3 and Gemini's SDK are watched above the client that they send with.
_is_watched: ContextVar[bool] = ContextVar("warmprefix_is_watched", default=False)


def note_unseen(run_folder: str) -> None:
    notes = _Notes(run_folder)
    intercept_all(notes.watch, key=notes, rewrites=False)
    sys.addaudithook(notes.audit)


def add_note(run_folder: str, note: str) -> None:
    # A worker may outlive the run, and its folder.
    with suppress(OSError), _notes_file(run_folder).open("a", encoding="utf-8") as file:
        file.write(note + "\n")


def unseen_line(run_folder: str) -> str | None:
    file = _notes_file(run_folder)
    if not file.exists():
        return None
    notes = Counter(file.read_text(encoding="utf-8").splitlines())
    parts = []
    for how in (_FAILED, _OTHER_CLIENT):
        if count := notes.pop(how, 0):
            parts.append(f"{count:,} {'request' if count == 1 else 'requests'} {how}")
    if notes:
        parts.append(f"any requests of other programs that it started ({', '.join(sorted(notes))})")
    return f"Not in this report: {'; '.join(parts)}."


def _notes_file(run_folder: str) -> Path:
    return Path(run_folder, "unseen")


class _Notes:
    def __init__(self, run_folder: str) -> None:
        self._run_folder = run_folder

    def watch(self, request: HttpRequest) -> Generator[HttpRequest, HttpResponse, None]:
        if request.method != "POST" or not route(request.url.path):
            return
        _is_watched.set(True)
        try:
            response = yield request
        except Exception as error:
            self._note_failure(error)
            raise
        finally:
            _is_watched.set(False)
        if response.status >= 400:
            self._note_failure(response.as_error())

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Python calls this very often, and an error here would reach the program."""
        if event == "http.client.send":
            with suppress(Exception):
                self._note_send(arguments[1])
        elif event in _STARTS:
            with suppress(Exception):
                for name in possible_callers(arguments[_STARTS[event]]):
                    add_note(self._run_folder, name)

    def _note_failure(self, error: Exception) -> None:
        if not may_have_been_served(error):  # Otherwise it is in the log.
            add_note(self._run_folder, _FAILED)

    def _note_send(self, data: Any) -> None:
        post = _POST.match(data)
        if post and not _is_watched.get() and route(urlsplit(post[1].decode()).path):
            add_note(self._run_folder, _OTHER_CLIENT)
