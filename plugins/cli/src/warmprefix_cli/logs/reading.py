"""Reading files and folders of logs. Each JSON object is read by the first format that recognises it."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from warmprefix import ReplyError, Usage

from ..terminal import InputError, first_problem
from .claude_code import ClaudeCode
from .codex import Codex
from .documents import Document, read_documents
from .entries import Entry, LogFormat, LoggedCall, Record, Unusable
from .exchanges import Exchanges
from .fields import check_counts
from .har import Har
from .litellm import LiteLlm
from .otel import Otel
from .recorded import Recorded
from .timeline import Timeline

_LOG_SUFFIXES = {".jsonl", ".ndjson", ".json", ".har", ".log"}
_FOREIGN_AFTER_PROBLEMS = 100
# What code that expects one shape of JSON raises on another.
_SHAPE_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_ITEM_ERRORS = (Unusable, ReplyError, RecursionError, *_SHAPE_ERRORS)


class LogFile(NamedTuple):
    path: Path
    was_named: bool
    """False for one that was found in a folder, and may be no log at all."""


class Skip(NamedTuple):
    file: str
    line: int
    """0 for the whole file."""
    problem: str


def find_logs(paths: list[Path]) -> list[LogFile]:
    """The files as they were named. In a folder's place come the logs in it and below it, oldest first."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(LogFile(path, was_named=True))
            continue
        found = [file for file in path.rglob("*") if _is_named_like_a_log(file) and file.is_file()]
        if not found:
            raise InputError(f"The folder {path} has no file that ends in {', '.join(sorted(_LOG_SUFFIXES))}.")
        found.sort(key=lambda file: (file.stat().st_mtime, file))
        files += [LogFile(file, was_named=False) for file in found]
    return files


def _is_named_like_a_log(path: Path) -> bool:
    """Any suffix counts, for rotated files such as requests.jsonl.1."""
    return any(suffix.lower() in _LOG_SUFFIXES for suffix in path.suffixes)


def read_logs(
    files: list[LogFile], default_model: str, skip: Callable[[Skip], None], advance: Callable[[int], None]
) -> Iterator[Entry]:
    """`skip` hears of whatever cannot be used, and `advance` of the bytes read."""
    with tempfile.TemporaryFile() as spool:
        timeline = Timeline(spool)
        for file in files:
            for entry in _FileReader(file, default_model, skip).read(advance):
                timeline.add(entry)
        yield from timeline


class _FileReader:
    def __init__(self, file: LogFile, default_model: str, skip: Callable[[Skip], None]) -> None:
        self._file = file
        self._name = str(file.path)
        self._skip = skip
        formats = [Recorded(), Har(), LiteLlm(), Otel(), Codex(self._name), ClaudeCode(), Exchanges(default_model)]
        self._formats = {format.name: format for format in formats}
        self._is_log = file.was_named
        self._held_back: list[Skip] = []
        """The problems of a file that is not yet known to be a log."""

    def read(self, advance: Callable[[int], None]) -> Iterator[Entry]:
        path = self._file.path
        try:
            with path.open("rb") as file:
                for document in read_documents(file, is_one_document=path.suffix.lower() == ".har", advance=advance):
                    yield from self._read_document(document)
                    if len(self._held_back) >= _FOREIGN_AFTER_PROBLEMS:
                        break
            if self._held_back:
                raise Unusable(
                    f"no line of a log was found. At line {self._held_back[0].line}, {self._held_back[0].problem}"
                )
        except OSError as error:
            if self._file.was_named:
                raise InputError(f"Cannot read the log {path}: {error.strerror}. Check the path.") from None
            self._skip(Skip(self._name, 0, str(error.strerror)))
        except Unusable as error:
            if self._file.was_named:
                raise InputError(f"Cannot use the log {path}: {error}.") from None
            self._skip(Skip(self._name, 0, str(error)))

    def _read_document(self, document: Document) -> Iterator[Entry]:
        if document.problem:
            self._report(document.line, None, document.problem)
            return
        values = document.value
        if isinstance(values, dict):
            values = values.get("exchanges")
        if not isinstance(values, list):
            yield from self._read_value(document.value, document.line, None)
            return
        for position, value in enumerate(values):
            for entry in self._read_value(value, document.line, position):
                if isinstance(entry.record, LoggedCall) and not self._formats[entry.format].needs_sorting:
                    # A list of exchanges is one recording, with a cache of its own.
                    entry.record.scope = f"{self._name}:{document.line}"
                yield entry

    def _read_value(self, value: Any, line: int, position: int | None) -> Iterator[Entry]:
        try:
            if not isinstance(value, dict):
                raise Unusable("it is not a JSON object")
            format = next(format for format in self._formats.values() if format.recognises(value))
            items = list(format.items(value))
        except _ITEM_ERRORS as error:
            self._report(line, position, _describe(error))
            return

        for number, item in enumerate(items):
            place = number if len(items) > 1 else position
            try:
                record = _read_item(format, item)
            except _ITEM_ERRORS as error:
                self._report(line, place, _describe(error))
                continue
            self._accept_file()
            # Other programs' logs are full of such lines, and those alone do not make a log of requests.
            if record is not None or not format.needs_sorting:
                yield Entry(self._name, line, record, place, format.name)

    def _report(self, line: int, position: int | None, problem: str) -> None:
        if position is not None:
            problem = f"in item {position}, {problem}"
        if self._is_log:
            self._skip(Skip(self._name, line, problem))
        else:
            self._held_back.append(Skip(self._name, line, problem))

    def _accept_file(self) -> None:
        self._is_log = True
        for skipped in self._held_back:
            self._skip(skipped)
        self._held_back.clear()


def _read_item(format: LogFormat, item: Any) -> Record | None:
    record = format.read(item)
    holder = record.call if isinstance(record, LoggedCall) else record
    usage = getattr(holder, "usage", None)
    if isinstance(usage, Usage):
        check_counts(usage)
    return record


def _describe(error: Exception) -> str:
    """Without the error's own text, which may quote a key."""
    if isinstance(error, Unusable):
        return str(error)
    if isinstance(error, ValidationError):
        return f"it is damaged ({first_problem(error)})"
    if isinstance(error, RecursionError):
        return "it nests too deeply"
    if isinstance(error, ReplyError):
        return "its response is an error"
    return f"a field is missing, or does not have the expected shape ({type(error).__name__})"
