"""Reducing messages to the learner's blocks, quickly enough to do it for every message of every request.

A format's segments cost several times as much, since they know every spelling of a prompt. Here a spelling that is
not recognised only makes a request look new.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pydantic_core import to_json
from xxhash import xxh3_64_digest, xxh3_64_intdigest, xxh3_128_intdigest

from warmprefix.toolkit import BYTES_PER_TOKEN, Marking, Table, WireFormat

from ._escaping import escaped
from ._learner import Block, hash_text
from ._target import Json, usual_seconds

NO_PART = -1

_CHUNK = 16  # Messages that are serialised in one call, which costs more than a short message does.
_FILE_BYTES = 1000 * BYTES_PER_TOKEN
_ITEM_BYTES = 300
_BLOCK_BYTES = 200


class Item(NamedTuple):
    """A message, or the list of tools."""

    hash: bytes
    blocks: tuple[Block, ...]
    parts: tuple[int, ...]
    """For each block, the index of its part."""
    has_thinking: bool = False
    is_forged: bool = False
    """Whether some text in it reads as the tag of a note."""


def _size_of(items: list[Item]) -> int:
    return _ITEM_BYTES + sum(_ITEM_BYTES + _BLOCK_BYTES * len(item.blocks) for item in items)


_items = Table[list[Item]](16 * 2**20, size_of=_size_of)


def fixed_item(data: bytes, size: int = 0) -> Item:
    """A part of the prefix that takes no marker, such as a setting."""
    block = Block(xxh3_64_digest(data), size)
    return Item(block.hash, (block,), (NO_PART,))


class Reader:
    """Without a `marking` the server caches by itself, so every block counts as one that takes a marker.

    With `by_line`, prompts are compared within their texts too.
    """

    def __init__(self, api: WireFormat, marking: Marking | None, *, finds_forgeries: bool, by_line: bool) -> None:
        self._api = api
        self._marking = marking
        self._finds_forgeries = finds_forgeries
        self._by_line = by_line
        self._text_field = api.text_fields[0]
        self._text_keys = api.text_part("").keys()
        self._marker_names = [to_json(name) + b":" for name in api.marker_fields]
        self._media_names = [to_json(name) + b":" for name in api.media_fields]
        self._seed = xxh3_64_intdigest(repr((api.name, api.model, marking, finds_forgeries, by_line)).encode())

    def messages(self, messages: list[Json]) -> list[Item]:
        items: list[Item] = []
        whole = len(messages) - len(messages) % _CHUNK
        for start in range(0, whole, _CHUNK):
            chunk = messages[start : start + _CHUNK]
            items += self._remembered(to_json(chunk), self._read_chunk, chunk)
        for message in messages[whole:]:
            items += self._remembered(to_json(message), self._read_message, message)
        return items

    def tools(self, tools: list[Json]) -> Item:
        [item] = self._remembered(b"tools" + to_json(tools), self._read_tools, tools)
        return item

    def _remembered(self, spelling: bytes, read: Callable[[Any], list[Item]], value: Any) -> list[Item]:
        key = xxh3_128_intdigest(spelling, self._seed)
        items = _items.get(key)
        if items is None:
            items = read(value)
            _items.put(key, items)
        return items

    def _read_chunk(self, messages: list[Json]) -> list[Item]:
        return [item for message in messages for item in self._read_message(message)]

    def _read_tools(self, tools: list[Json]) -> list[Item]:
        in_prefix = [(index, tool) for index, tool in enumerate(tools) if not self._api.is_deferred(tool)]
        return [self._item([], in_prefix, None)]

    def _read_message(self, message: Json) -> list[Item]:
        api = self._api
        parts = api.parts(message)
        # What a message has beside its parts, such as a call's id, goes first.
        rest = api.with_parts(message, []) if parts else message
        rest = {name: value for name, value in rest.items() if value and name not in api.marker_fields}
        first = [] if parts and rest.keys() <= {"role"} else [self._block(rest, takes_marker=self._marking is None)]
        item = self._item(first, list(enumerate(parts)), message)
        is_reply = self._is_reply(message)
        has_thinking = is_reply and api.signature_of(message) is not None
        is_forged = self._finds_forgeries and escaped(api, message) != message
        return [item._replace(has_thinking=has_thinking, is_forged=is_forged)]

    def _is_reply(self, message: Json) -> bool:
        return message.get("role") != "system" and self._api.is_reply(message)

    def _item(self, first: list[Block], parts: list[tuple[int, Json]], message: Json | None) -> Item:
        blocks, indexes = list(first), [NO_PART] * len(first)
        role = xxh3_64_intdigest(to_json(message and message.get("role"))) | 1
        for index, part in parts:
            if not self._api.is_marker(part):
                blocks.append(self._part_block(part, message, role))
                indexes.append(index)
            elif blocks:
                blocks[-1] = blocks[-1]._replace(markers=blocks[-1].markers + self._markers_on(part))
        if message and blocks and any(map(message.get, self._api.marker_fields)):
            blocks[-1] = blocks[-1]._replace(markers=blocks[-1].markers + self._markers_on(message, is_fixed=True))
        return Item(xxh3_64_digest(b"".join([block.hash for block in blocks])), tuple(blocks), tuple(indexes))

    def _part_block(self, part: Json, message: Json | None, role: int) -> Block:
        api, marking = self._api, self._marking
        takes_marker = marking is None or marking.takes_marker(part, message)
        markers = self._markers_on(part)
        fields = {name: value for name, value in part.items() if value is not None and name not in api.marker_fields}
        text = fields.get(self._text_field)
        if message is not None and fields.keys() == self._text_keys and isinstance(text, str):
            data = text.encode()
            by_line = self._by_line and takes_marker and not self._is_reply(message)
            return Block(hash_text(data, role), len(data), takes_marker, role if by_line else 0, markers)

        if isinstance(fields.get(api.parts_field), str):
            # Callers turn a result's string into a list to mark it, and back once the marker has moved on.
            fields[api.parts_field] = api.parts(fields)
        block = self._block(fields, takes_marker=takes_marker, role=role, holds_markers=message is not None)
        return block._replace(markers=block.markers + markers)

    def _block(self, fields: Json, *, takes_marker: bool, role: int = 0, holds_markers: bool = True) -> Block:
        spelling = to_json(fields)
        markers: tuple[int, ...] = ()
        # Quotes inside a JSON string are escaped, so these searches find only keys.
        if holds_markers and any(name in spelling for name in self._marker_names):
            markers = tuple(self._markers_within(fields))
            spelling = to_json(self._api.unmarked(fields))
        size = len(spelling) - spelling.count(b"\\") * holds_markers
        if holds_markers and any(name in spelling for name in self._media_names):
            size = self._size_with_files(fields)
        return Block(xxh3_64_digest(spelling, role), size, takes_marker, 0, markers)

    def _markers_on(self, holder: Json, *, is_fixed: bool = False) -> tuple[int, ...]:
        """Only a part's own marker can be lengthened, so any other counts as stating its lifetime."""
        marking = self._marking
        if marking is None:
            return ()
        unstated = usual_seconds(self._api) if is_fixed else 0
        markers = filter(None, map(holder.get, self._api.marker_fields))
        return tuple([marking.stated_seconds(marker) or unstated for marker in markers])

    def _markers_within(self, value: Any) -> Iterator[int]:
        """Objects on the items of its lists. A call's arguments may have a marker's name, but seldom its shape."""
        for field in value.values():
            if isinstance(field, dict):
                yield from self._markers_within(field)
            for item in field if isinstance(field, list) else ():
                if isinstance(item, dict):
                    yield from self._markers_within(item)
                    objects = {name: each for name, each in item.items() if isinstance(each, dict)}
                    yield from self._markers_on(objects, is_fixed=True)

    def _size_with_files(self, value: Any, is_file: bool = False) -> int:
        """A file counts as a usual image does. Its data and its address have no spaces, and a text document has."""
        if isinstance(value, str):
            return 0 if is_file and " " not in value else len(value)
        if isinstance(value, list):
            return sum(self._size_with_files(item, is_file) for item in value)
        if not isinstance(value, dict):
            return 0
        files = [name for name in self._api.media_fields if value.get(name)]
        size = sum(self._size_with_files(field, is_file or name in files) for name, field in value.items())
        return size + (_FILE_BYTES if files and not is_file else 0)
