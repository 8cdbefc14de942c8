"""Cutting tool results, and notes, to their start and end, so that they fit the room that they have."""

from collections.abc import Sequence

from .._messages import File, Message, Part, Text, ToolResult, is_text_type
from .._state.placeholders import spelt_id
from .._state.records import StateChange
from .._state.state import State
from .._text import defuse
from .compaction import size_of

_HEADING = "[This {what} was cut to fit. It had {size:,} bytes, and only its start and end follow.{where}]\n"
_GAP = "\n[...]\n"
_LEAST_BYTES = 200  # Below that, the heading would take all the room.
_NO_ROOM = "[This result was cut to nothing.{where}]"
_NO_FILES = "[Files of this result that did not fit: {count}.{where}]"
_LEAST_NOTE_BYTES = 4000


def result_content(result: ToolResult) -> tuple[str, list[File]]:
    """A result's text, that of its text files included, and its other files."""
    texts: list[str] = []
    files: list[File] = []
    for item in result.content:
        if isinstance(item, Text):
            texts.append(item.text)
        elif item.data is not None and is_text_type(item.media_type):
            texts.append(item.data.decode(errors="replace"))
        else:
            files.append(item)
    return "\n\n".join(texts), files


def cut_results(
    results: Sequence[ToolResult], text_bytes: int, most_files: int | None = None, recall_tool: str = ""
) -> list[ToolResult]:
    """The results, of which those that take more than their share of `text_bytes` keep only their start and end.

    Small ones stay whole, and leave more for the rest. The first `most_files` files stay. Whatever is left out, a
    line says so, and names `recall_tool` if there is one.
    """
    contents = list(map(result_content, results))
    share = _share(sorted(len(text.encode()) for text, _ in contents), text_bytes)
    files_left = sum(len(files) for _, files in contents) if most_files is None else most_files
    cut = []
    for result, (text, files) in zip(results, contents, strict=True):
        where = f" {recall_tool}(id={spelt_id(result)}) has all of it." if recall_tool else ""
        short_text = _within(text, share, where)
        kept_files = files[:files_left]
        files_left -= len(kept_files)
        if short_text != text or kept_files != files:
            lost = len(files) - len(kept_files)
            lines = (short_text, _NO_FILES.format(count=lost, where=where) if lost else "")
            content = (*(Text(text=line) for line in lines if line), *kept_files)
            result = result.model_copy(update={"content": content})
        cut.append(result)
    return cut


def _share(rising_sizes: list[int], room: int) -> int:
    for count, size in zip(range(len(rising_sizes), 0, -1), rising_sizes, strict=True):
        if size * count > room:
            return room // count
        room -= size
    return max(rising_sizes, default=0)


def _within(text: str, size: int, where: str) -> str:
    data = text.encode()
    nothing = _NO_ROOM.format(where=where)
    if len(data) <= max(size, len(nothing)):
        return text
    if size < _LEAST_BYTES + len(where):
        return nothing
    return defuse(_start_and_end(data, size, "result", where))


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


def _start_and_end(text: bytes, size: int, what: str, where: str = "") -> str:
    heading = _HEADING.format(what=what, size=len(text), where=where)
    edge = (size - len(heading) - len(_GAP)) // 2
    start = text[:edge].decode(errors="ignore")  # A cut may fall inside a character.
    end = text[-edge:].decode(errors="ignore")
    return heading + start + _GAP + end
