"""What a run's log leaves out: noticing it in the program's processes, and saying it afterwards."""

import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Generator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from warmprefix.toolkit import may_have_been_served
from warmprefix_record import HttpRequest, HttpResponse, intercept_all, route

from .workers import startup_folder

_FAILED = "that failed"
_OTHER_CLIENT = "sent with another HTTP client, such as requests"
_PYTHON = re.compile(r"python[\d.]*")
_MAY_CALL_MODELS = re.compile(r"node|npx|bun|bunx|deno|java|ruby|dotnet|uvx|claude|codex|gemini|opencode")
_POST = re.compile(rb"POST (\S+) HTTP/")

# boto3 and Gemini's SDK are watched above the client that they send with.
_is_watched: ContextVar[bool] = ContextVar("warmprefix_is_watched", default=False)


def note_unseen(run_folder: str) -> None:
    notes = _Notes(run_folder)
    intercept_all(notes.watch, key=notes, rewrites=False)
    sys.addaudithook(notes.audit)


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
        elif event == "subprocess.Popen":
            with suppress(Exception):
                self._note_process(arguments[1], arguments[3])

    def _note_failure(self, error: Exception) -> None:
        if not may_have_been_served(error):  # Otherwise it is in the log.
            self._add(_FAILED)

    def _note_send(self, data: Any) -> None:
        post = _POST.match(data)
        if post and not _is_watched.get() and route(urlsplit(post[1].decode()).path):
            self._add(_OTHER_CLIENT)

    def _note_process(self, command: Any, environment: Mapping[str, str] | None) -> None:
        words = command.split() if isinstance(command, str) else [os.fsdecode(word) for word in command]
        if words[1:2] == ["-c"] and words[0].endswith("sh"):
            words = words[2].split()
        name = Path(words[0]).name.removesuffix(".exe")
        if _MAY_CALL_MODELS.fullmatch(name):
            self._add(name)
        elif _PYTHON.fullmatch(name) and not self._is_covered(words, environment):
            self._add("a Python with another environment")

    def _is_covered(self, words: list[str], environment: Mapping[str, str] | None) -> bool:
        if environment is None:
            environment = os.environ
        program = shutil.which(words[0], path=environment.get("PATH")) or ""
        is_ours = Path(program).absolute().parent == Path(sys.executable).parent
        options = takewhile(lambda word: word.startswith("-"), words[1:])
        is_isolated = any(option in ("-I", "-E", "-S") for option in options)
        has_path = str(startup_folder(self._run_folder)) in environment.get("PYTHONPATH", "")
        return is_ours and has_path and not is_isolated

    def _add(self, note: str) -> None:
        # A worker may outlive the run, and its folder.
        with suppress(OSError), _notes_file(self._run_folder).open("a", encoding="utf-8") as file:
            file.write(note + "\n")
