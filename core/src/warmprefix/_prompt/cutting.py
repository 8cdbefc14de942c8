"""Cutting tool results, and notes, to their start and end, so that they fit the room that they have."""

from collections.abc import Sequence

from .._messages import File, Message, Part, Text, ToolResult, is_text_type
from .._state.records import StateChange
from .._state.state import State
from .._text import defuse
from .compaction import size_of

_HEADING = "[This {what} was cut to fit. It had {size:,} bytes, and only its start and end follow.]\n"
_GAP = "\n[...]\n"
_LEAST_BYTES = 200  # Below that, the heading would take all the room.
_NO_ROOM = "[This result was cut to nothing.]"
_LEAST_NOTE_BYTES = 4000


def cut_results(parts: Sequence[Part], room: int) -> list[Part]:
    """`room` is in bytes of text. Results that take less than an even share stay whole, and leave more for the rest."""
    texts = {index: _text_of(part) for index, part in enumerate(parts) if isinstance(part, ToolResult)}
    share = _share(sorted(map(len, texts.values())), room)
    return [
        _cut(part, texts[index], share) if isinstance(part, ToolResult) and len(texts[index]) > share else part
        for index, part in enumerate(parts)
    ]


def _share(rising_sizes: list[int], room: int) -> int:
    for count, size in zip(range(len(rising_sizes), 0, -1), rising_sizes, strict=True):
        if size * count > room:
            return max(room // count, len(_NO_ROOM))
        room -= size
    return max(rising_sizes, default=0)


def _text_of(result: ToolResult) -> bytes:
    texts = (
        item.text.encode() if isinstance(item, Text) else item.data or b"" for item in result.content if _is_text(item)
    )
    return b"\n\n".join(texts)


def _is_text(item: Text | File) -> bool:
    return isinstance(item, Text) or (item.data is not None and is_text_type(item.media_type))


def _cut(result: ToolResult, text: bytes, size: int) -> ToolResult:
    cut = _NO_ROOM if size < _LEAST_BYTES else defuse(_start_and_end(text, size, "result"))
    files = [item for item in result.content if not _is_text(item)]
    return result.model_copy(update={"content": (Text(text=cut), *files)})


def cut_notes(state: State, input: Sequence[Part]) -> StateChange | None:
    """After an overflow, where queued notes outweigh all else. Nothing takes one back, so no send would ever fit."""
    texts = [item.text.encode() for item in state.queued]
    last_request = sum(size for *_, size in state.fingerprint)
    rest = max(last_request + size_of([Message(role="user", parts=(*state.added, *input))]), _LEAST_NOTE_BYTES)
    if sum(map(len, texts)) <= rest:
        return None
    share = max(_share(sorted(map(len, texts)), rest // 2), _LEAST_BYTES)
    queued = tuple(
        item.model_copy(update={"text": _start_and_end(text, share, "note")}) if len(text) > share else item
        for item, text in zip(state.queued, texts, strict=True)
    )
    return StateChange(consumed=len(queued), requeued=queued)


def _start_and_end(text: bytes, size: int, what: str) -> str:
    heading = _HEADING.format(what=what, size=len(text))
    edge = (size - len(heading) - len(_GAP)) // 2
    start = text[:edge].decode(errors="ignore")  # A cut may fall inside a character.
    end = text[-edge:].decode(errors="ignore")
    return heading + start + _GAP + end
