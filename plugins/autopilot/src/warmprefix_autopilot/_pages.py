"""One page of an entry, or of the places where a pattern is found. Sizes are in bytes, and offsets in characters."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from warmprefix import File, Text, ToolError, ToolResult
from warmprefix.toolkit import BYTES_PER_TOKEN, TOKENS_PER_FILE, result_content

from ._entries import Entry

_FOOTER_BYTES = 120
_LEAST_TEXT_BYTES = 80
_CONTEXT = 200  # Characters on each side of a match.
_MOST_MATCHES = 20
_LEAST_SHARE_BEFORE_BREAK = 0.75
_OWN_LINE = re.compile(r'\[(This page ends|Matches \d|A file that is too large|id ".*, from character \d).*\]')


class Room(NamedTuple):
    text_bytes: int
    files: int

    @classmethod
    def of(cls, tokens: int) -> "Room":
        return cls(tokens * BYTES_PER_TOKEN, max(tokens // TOKENS_PER_FILE, 1))

    @property
    def before_footer(self) -> int:
        return max(self.text_bytes - _FOOTER_BYTES, _LEAST_TEXT_BYTES)


def read_page(entry: Entry, offset: int, room: Room) -> list[Text | File]:
    """Files follow the text, and each takes one place."""
    length = len(entry.text) + len(entry.files)
    if offset >= max(length, 1):
        raise ToolError(f"That offset is past the end: {_spelt(entry.id)} has a length of {length}. Give a lower one.")

    text = _up_to_a_break(entry.text, offset, room.before_footer)
    end = offset + len(text)
    page: list[Text | File] = [Text(text=text)] if text else []
    if end >= len(entry.text):
        waiting = entry.files[end - len(entry.text) :]
        page += waiting[: room.files]
        end += len(waiting[: room.files])
        if waiting and not room.files:
            page.append(Text(text="[A file that is too large to send is left out here.]"))
            end += 1
    if end < length:
        page.append(Text(text=f"[This page ends at {end} of {length}. For the next, give offset={end}.]"))
    return page or [Text(text="[It is empty.]")]


def _up_to_a_break(text: str, offset: int, size: int) -> str:
    """A page ends with a line, or else with a word, if that loses little of it."""
    piece = _clipped(text[offset : offset + size], size)
    if offset + len(piece) >= len(text):
        return piece
    for separator in ("\n", " "):
        end = piece.rfind(separator, int(_LEAST_SHARE_BEFORE_BREAK * len(piece))) + 1
        if end:
            return piece[:end]
    return piece


def _clipped(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")  # The cut may fall inside a character.


def search_page(entries: list[Entry], pattern: str, offset: int, room: Room) -> list[Text | File]:
    """Here `offset` counts matches."""
    places = list(_places(entries, pattern))
    if not places:
        raise ToolError(
            "No match in what has left the conversation. The pattern is plain text, with no wildcards: "
            "try a shorter one, or other words."
        )
    if offset >= len(places):
        raise ToolError(f"That offset is past the end: the number of matches is {len(places)}. Give a lower one.")

    left = room.before_footer
    excerpts: list[str] = []
    for entry, start, end in places[offset : offset + _MOST_MATCHES]:
        excerpt = _excerpt(entry, start, end, room.before_footer)
        left -= len(excerpt.encode()) + 2
        if excerpts and left < 0:
            break
        excerpts.append(excerpt)
    last = offset + len(excerpts)
    if last < len(places):
        excerpts.append(f"[Matches {offset + 1} to {last} of {len(places)}. Narrow it, or give offset={last}.]")
    return [Text(text="\n\n".join(excerpts))]


def _places(entries: list[Entry], pattern: str) -> Iterator[tuple[Entry, int, int]]:
    """Matches that one excerpt shows well count as one."""
    search = re.compile(re.escape(pattern), re.IGNORECASE).search
    for entry in entries:
        match = search(entry.text)
        while match:
            yield entry, match.start(), match.end()
            match = search(entry.text, max(match.end() + _CONTEXT // 2 - len(pattern), match.end()))


def _excerpt(entry: Entry, start: int, end: int, size: int) -> str:
    context = min(_CONTEXT, size // 8)  # A character may take four bytes.
    first = max(start - context, 0)
    label = f"[id {_spelt(entry.id)}, {entry.source}, from character {first} of {len(entry.text)}]"
    return f"{label}\n{_clipped(entry.text[first : end + context], size)}"


def adds_nothing(page: ToolResult, other: ToolResult) -> bool:
    """Whether all that the page quotes is in the other result too."""
    (text, files), (other_text, other_files) = result_content(page), result_content(other)
    quoted = (line for line in text.split("\n") if not _OWN_LINE.fullmatch(line))
    return all(line in other_text for line in quoted) and all(file in other_files for file in files)


def _spelt(id: str) -> str:
    return json.dumps(id, ensure_ascii=False)
