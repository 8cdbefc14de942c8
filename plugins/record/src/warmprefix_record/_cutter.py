"""Cutting a conversation's requests, with the work done only for what each one adds."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from pydantic_core import PydanticSerializationError, to_json

from warmprefix.toolkit import Memo, Segment, Table, WireFormat, find_format

from ._pieces import media_bytes, piece_of
from ._records import Piece
from ._wording import Passage, lone_passage

Json = dict[str, Any]

_KEPT_BYTES = 4 * 2**20
_OWN_BYTES = 4000
_KEPT_SECONDS = 3600


class _List(NamedTuple):
    items: list[Any]
    spellings: list[bytes]


class Cutter:
    """It holds its last body. Each memo skips the segments that are the same objects as they were then."""

    def __init__(self, wire_format: WireFormat) -> None:
        self.format = wire_format
        self.size = 0
        self.pieces = Memo[Segment, Piece](lambda _, segment: piece_of(segment, wire_format))
        self.media = Memo[Segment, int](lambda _, segment: media_bytes(segment))
        self.passages = Memo[Segment, Passage](lone_passage)
        self.spellings: dict[Hashable, bytes] = {}
        self._lists: dict[str, _List] = {}

    def segments(self, body: Json) -> list[Segment]:
        """Without deferred tools."""
        lists = {name: self._reusing(name, items) for name, items in body.items() if isinstance(items, list)}
        self._lists = lists
        segments = self.format.segments(body | {name: each.items for name, each in lists.items()})
        self.size = sum([segment.size for segment in segments])
        is_deferred = self.format.is_deferred
        return [each for each in segments if each.section != "tools" or not is_deferred(each.value)]

    def _reusing(self, name: str, items: list[Any]) -> _List:
        """With the last body's object for each item that is spelt alike. Equal ones may differ in their keys' order."""
        spellings = _spellings(items)
        last_items, last_spellings = self._lists.get(name, ([], []))
        reused = list(items)
        for position, (now, then) in enumerate(zip(spellings, last_spellings, strict=False)):
            if now == then:
                reused[position] = last_items[position]
        return _List(reused, spellings)


_cutters = Table[Cutter](_KEPT_BYTES, size_of=lambda cutter: cutter.size + _OWN_BYTES)


def cut(api: str, model: str, body: Json) -> tuple[list[Segment], Cutter]:
    """Conversations are told apart by how they open. A wrong guess costs only time."""
    format_class = find_format(api)
    history = body.get(format_class.history_field)
    key = api, model, hash(tuple(_spellings(_opening(history))))
    cutter = _cutters.get(key) or Cutter(format_class(model))
    segments = cutter.segments(body)
    _cutters.put(key, cutter, _KEPT_SECONDS)
    return segments, cutter


def _opening(history: Any) -> list[Any]:
    """The second message, since the first may be a system prompt that changes."""
    return history[1:2] if isinstance(history, list) else []


def _spellings(items: list[Any]) -> list[bytes]:
    try:
        return list(map(to_json, items))
    except PydanticSerializationError:  # A lone surrogate.
        return []
