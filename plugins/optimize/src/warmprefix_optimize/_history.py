"""Hashes of a history that are cheap enough to take of every message, on every request.

A format's segments cost several times as much, since they know every spelling of a prompt. Here a spelling that is
not recognised only makes a request look new.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic_core import to_json

from warmprefix.toolkit import WireFormat, digest

from ._target import Json

_CHUNK = 16  # Messages that are serialised in one call, which costs more than a short message does.


class History:
    """A body's messages, without its system prompt."""

    def __init__(self, api: WireFormat, messages: list[Json]) -> None:
        self.messages = messages
        self._api = api
        self.has_markers = False
        chunks = [self._spell(start, start + _CHUNK) for start in range(0, len(messages), _CHUNK)]
        self.size = sum(map(len, chunks))
        self._chunk_hashes = tuple(map(digest, chunks))
        self._hashes: dict[int, int] = {}

    def _spell(self, start: int, end: int) -> bytes:
        messages = self.messages[start:end]
        spelling = to_json([_with_plain_text(message) for message in messages])
        if not _spells_marker(self._api, spelling):
            return spelling
        self.has_markers = True
        unmarked = [self._api.unmarked(message) if has_markers(self._api, message) else message for message in messages]
        return to_json([_with_plain_text(message) for message in unmarked])

    def __len__(self) -> int:
        return len(self.messages)

    def hash(self, end: int) -> int:
        """Of the first `end` messages, wherever their markers stand."""
        if end not in self._hashes:
            whole_chunks = end // _CHUNK
            self._hashes[end] = digest(self._chunk_hashes[:whole_chunks], self._spell(whole_chunks * _CHUNK, end))
        return self._hashes[end]

    def replies(self) -> Iterator[range]:
        """The runs of messages that the model said, from the last. An earlier request ended where each begins."""
        end = None
        for index in reversed(range(len(self.messages))):
            if self._api.is_reply(self.messages[index]):
                end = end or index + 1
            elif end:
                yield range(index + 1, end)
                end = None


def has_markers(api: WireFormat, value: Any) -> bool:
    return _spells_marker(api, to_json(value))


def _spells_marker(api: WireFormat, spelling: bytes) -> bool:
    """Quotes inside a JSON string are escaped, so this finds only keys."""
    return any(_marker_pattern(name).search(spelling) for name in api.marker_fields)


@cache
def _marker_pattern(name: str) -> re.Pattern[bytes]:
    return re.compile(b'%b":(?!null)' % re.escape(name).encode())


def _with_plain_text(message: Json) -> Json:
    """Callers turn a string into a list of one part to mark it, and back once the marker has moved on."""
    field = "output" if "output" in message else "content"
    content = message.get(field)
    if type(content) is list and len(content) == 1 and len(content[0]) == 2 and "text" in content[0]:
        return message | {field: content[0]["text"]}
    return message
