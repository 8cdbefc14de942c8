"""The stored format: a header line and then one record a line, in a string or in a journal file.

A text that an earlier release began keeps its lines, and a line {"version": 3} stands before the first new record.
"""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from .._errors import ConfigError, StorageError, describe
from .._messages import Opaque, Part, Text, ToolCall
from .records import Place, StateChange
from .state import State

FORMAT = "warmprefix.conversation"
LATEST_VERSION = 3
HEADERS = [json.dumps({"format": FORMAT, "version": version}) + "\n" for version in range(1, LATEST_VERSION + 1)]
VERSION_LINE = json.dumps({"version": LATEST_VERSION}) + "\n"
GONE = "was removed or changed, and it alone held the past. Restore it, or save what is left from chat.messages."

_ANY_VERSION_LINE = re.compile(r'\s*\{\s*"version"\s*:\s*(\d{1,9})\s*\}\s*')
_FIRST_NUMBERED_VERSION = 3
_LONGEST_HEADER = 200

JsonPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Saved:
    text: str
    lines: int
    state: State
    version: int
    """That of its last line."""
    place: Place
    """That of its last record."""
    has_dropped_history: bool


def to_line(change: StateChange) -> str:
    change = change.model_copy(update={"bytes_at": tuple(_find_bytes(change))})
    blank = StateChange()
    in_use = {name for name in change.model_fields_set if getattr(change, name) != getattr(blank, name)}
    # Nulls are left out but for a setup, whose configuration must compare equal when it is read back.
    exclude_none = change.setup is None
    return change.model_dump_json(include=in_use, exclude_none=exclude_none, exclude_computed_fields=True) + "\n"


def _provider_block(part: Part) -> Any:
    if isinstance(part, Opaque):
        return part.data
    return part.native if isinstance(part, Text | ToolCall) else None


def _find_bytes(change: StateChange) -> Iterator[JsonPath]:
    def search(value: Any, path: JsonPath) -> Iterator[JsonPath]:
        if isinstance(value, bytes):
            yield path
        elif isinstance(value, dict):
            for key, item in value.items():
                yield from search(item, (*path, key))
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from search(item, (*path, index))

    for message_index, message in enumerate(change.messages):
        for part_index, part in enumerate(message.parts):
            yield from search(_provider_block(part), (message_index, part_index))


def _restore_bytes(change: StateChange) -> None:
    path: Any
    for path in change.bytes_at:
        message_index, part_index, *keys, last_key = path
        holder = _provider_block(change.messages[message_index].parts[part_index])
        for key in keys:
            holder = holder[key]
        holder[last_key] = base64.urlsafe_b64decode(holder[last_key])


def header_version(text: str, source: str) -> int:
    """Refuses a text that is not ours, or too new. Its beginning is enough."""
    header, _, _ = text.removeprefix("\ufeff").lstrip().partition("\n")
    try:
        fields = json.loads(header)
        version = int(fields["version"]) if fields["format"] == FORMAT else 0
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        version = 0
    if version < 1:
        raise StorageError(f"{source} is not a saved conversation. Pass what dumps() or a journal wrote.")
    return _readable(version, source)


def _readable(version: int, source: str) -> int:
    if version > LATEST_VERSION:
        raise StorageError(
            f"{source} has the newer format version {version}, and this release reads up to {LATEST_VERSION}. "
            "Upgrade warmprefix."
        )
    return version


def from_lines(text: str, source: str, start: Saved | None = None) -> Saved:
    """`start` is what the beginning of this text has been read as before."""
    if start:
        version = start.version
        lines = text[len(start.text) :].split("\n")
    else:
        header, *lines = text.removeprefix("\ufeff").lstrip().split("\n")
        version = header_version(header, source)

    changes = []
    place = start.place if start else Place(number=0)
    lines_before = start.lines if start else 1
    for number, line in enumerate(lines, lines_before + 1):
        raised = _ANY_VERSION_LINE.fullmatch(line)
        if raised:
            version = max(version, _readable(int(raised[1]), source))
        elif line and not line.isspace():
            where = f"{source}, line {number},"
            change = _from_line(line, where)
            place = _checked_place(change.place, place, version, where)
            changes.append(change)

    state = start.state if start else _state_before(changes, source)
    has_dropped_history = any(change.drops_history for change in changes)
    return Saved(
        text=text,
        lines=lines_before + len(lines) - 1,
        version=version,
        place=place,
        state=state.after(*changes),
        has_dropped_history=has_dropped_history or (start is not None and start.has_dropped_history),
    )


def records_in(text: str) -> Iterator[StateChange]:
    """Those of lines that this process has written, or has read with `from_lines`."""
    for line in text.split("\n"):
        line = line.removeprefix("\ufeff").strip()
        if line and not _ANY_VERSION_LINE.fullmatch(line) and not _is_header(line):
            yield StateChange.model_validate_json(line)


def _is_header(line: str) -> bool:
    return len(line) < _LONGEST_HEADER and "format" in json.loads(line)


def _state_before(changes: list[StateChange], source: str) -> State:
    if not changes or changes[0].setup is None:
        raise StorageError(f"{source} is cut short: it lacks its first record. Restore it.")
    return State.empty(changes[0].setup)


def _from_line(line: str, where: str) -> StateChange:
    try:
        change = StateChange.model_validate_json(line)
        _restore_bytes(change)
    except (ValueError, LookupError, TypeError, ConfigError) as error:
        problem = describe(error) if isinstance(error, ValidationError) else error
        raise StorageError(f"{where} is damaged ({problem}). Restore it, or cut the text before that line.") from None
    return change


def _checked_place(place: Place | None, before: Place, version: int, where: str) -> Place:
    expected = before.number + 1
    if place is None and version < _FIRST_NUMBERED_VERSION:
        return Place(number=expected)
    if place is None:
        problem = "has no number, so an earlier release wrote it beside this one"
    elif place.number < expected:
        problem = f"is a second record {place.number}: it was stored twice, or two writers went on from one text"
    elif place.number > expected:
        problem = f"is record {place.number}, and record {expected} is missing"
    elif place.after != before.tag:
        problem = "does not follow the record before it: two writers went on from one text"
    else:
        return place
    raise StorageError(f"{where} {problem}. Restore the text, or cut it before that line.")


def split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def joined_lines(lines: Iterable[str]) -> str:
    return "\n".join([*lines, ""])


def whole_lines(data: bytes) -> bytes:
    """Without a last line that a crash has cut short."""
    end = data.rfind(b"\n") + 1
    with suppress(ValueError, RecursionError):
        json.loads(data[end:])
        return data  # Only the newline is missing.
    whole = data[:end]
    return b"" if whole in map(str.encode, HEADERS) else whole


def journal_lines(saved: str | bytes) -> list[str]:
    """The lines to store of a dump or a journal's text. Raises `StorageError` unless a conversation could open them."""
    if not isinstance(saved, str | bytes):
        raise StorageError("The text is not a saved conversation. Pass the string that dumps() returned.")
    data = saved.encode(errors="surrogatepass") if isinstance(saved, str) else saved
    decode(data[: data.rfind(b"\n") + 1], "The text")  # So that UTF-16 is not taken for a line that was cut short.
    text = decode(whole_lines(data), "The text")
    from_lines(text, "The text")
    return split_lines(text)


def decode(data: bytes, source: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise StorageError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
