"""A prompt as the learner sees it: blocks in cache order, and a key for the prefix up to any line end."""

import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress, count
from operator import attrgetter
from typing import NamedTuple

from xxhash import xxh3_64_digest, xxh3_64_intdigest, xxh32_intdigest

TIME_OF_DAY = r":(?<=\d:)[0-5]\d(?!\d)"

_HASH_BYTES = 8
_NOT_BLANK = re.compile(rb"[!-~]")
_CLOCK = re.compile(TIME_OF_DAY.encode())


class Block(NamedTuple):
    hash: bytes
    size: int
    """In bytes. That of a text is exact."""
    takes_marker: bool = False
    role: int = 0
    """For a text that may be cut: the seed of its hash. Otherwise 0."""
    markers: tuple[int, ...] = ()
    """The caller's own, by the seconds that each states, or 0."""


class Place(NamedTuple):
    """So many bytes into a block. Places sort in cache order."""

    block: int
    offset: int


def hash_text(text: bytes, role: int) -> bytes:
    return xxh3_64_digest(text, role)


@dataclass
class Outline:
    """The ends count blocks."""

    blocks: list[Block]
    text_of: Callable[[int], bytes]
    """Of a block that may be cut."""
    family: int
    """A digest of the account, the model and the tools."""
    program: int
    """The same with the first line of the system text."""
    tools_end: int = 0
    system_end: int = 0
    previous_end: int = 0
    """Where the last reply begins, and so where the request before this one ended."""
    last_message_start: int = 0
    note_starts: tuple[int, ...] = ()
    ends_with_note: bool = False
    may_bind_thinking: bool = False
    """Whether the model's thinking is valid only behind the very blocks that it was made with."""
    has_thinking: bool = False
    has_tools: bool = False
    is_agent: bool = False
    """Whether a first request is likely to be followed by a second step."""
    will_be_continued: bool = False
    """Whether the server will hold it for a later request."""
    held_key: int | None = None
    """If the first block stands for a history that the server holds: the key under which that was sent."""
    _lines: dict[int, list[bytes]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self._hashes = memoryview(b"".join(map(attrgetter("hash"), self.blocks)))
        self._starts = list(accumulate(map(attrgetter("size"), self.blocks), initial=0))

    @property
    def size(self) -> int:
        return self._starts[-1]

    @cached_property
    def end(self) -> Place | None:
        """The last place that takes a marker."""
        return self.markable_before(len(self.blocks))

    @property
    def has_bound_thinking(self) -> bool:
        return self.has_thinking and self.may_bind_thinking

    @property
    def has_replies(self) -> bool:
        return self.previous_end > self.system_end

    def size_at(self, place: Place) -> int:
        return self._starts[place.block] + place.offset

    def end_of(self, block: int) -> Place:
        return Place(block, self.blocks[block].size)

    def is_cut(self, place: Place) -> bool:
        return place.offset < self.blocks[place.block].size

    def markable_before(self, end: int) -> Place | None:
        """The last place that takes a marker, within the first `end` blocks."""
        return next((self.end_of(block) for block in reversed(range(end)) if self.blocks[block].takes_marker), None)

    def own_markers(self) -> dict[Place, tuple[int, ...]]:
        marked = compress(count(), map(attrgetter("markers"), self.blocks))
        return {self.end_of(block): self.blocks[block].markers for block in marked}

    def key(self, place: Place) -> int | None:
        """Equal for equal prefixes, whether they end a block or a line in it. None if there is no such place."""
        if place.block >= len(self.blocks):
            return None
        block = self.blocks[place.block]
        if place.offset == block.size:
            return self.key_of(place.block)
        if not self._is_line_end(place):
            return None
        start = self.text_of(place.block)[: place.offset]
        return self.key_after(place.block, hash_text(start, block.role))

    def key_of(self, block: int) -> int:
        """Of the prefix that this block ends."""
        if block == 0 and self.held_key is not None:
            return self.held_key
        return self.key_after(block, self.blocks[block].hash)

    def key_after(self, end: int, data: bytes) -> int:
        return xxh3_64_intdigest(data, xxh3_64_intdigest(self._hashes[: end * _HASH_BYTES]))

    # Lines.

    def _is_line_end(self, place: Place) -> bool:
        """A cut leaves no blank block, which APIs refuse."""
        block = self.blocks[place.block]
        if not block.role or not 0 < place.offset < block.size:
            return False
        text = self.text_of(place.block)
        if b"\n" not in text[place.offset - 1 : place.offset + 1]:
            return False
        return not (_is_blank(text[: place.offset]) or _is_blank(text[place.offset :]))

    def lines(self, block: int) -> list[bytes]:
        """Nothing for a block that cannot be cut."""
        if block not in self._lines:
            self._lines[block] = self.text_of(block).split(b"\n") if self.blocks[block].role else []
        return self._lines[block]

    def forget_lines(self) -> None:
        self._lines.clear()

    def line_hashes(self, block: int) -> bytes:
        """Four bytes for each line."""
        return array("I", map(xxh32_intdigest, self.lines(block))).tobytes()

    def after_lines(self, block: int, number: int) -> Place | None:
        """Before the break that ends so many lines, blank ones aside. None if the block cannot be cut there."""
        lines = self.lines(block)
        while 0 < number <= len(lines) and not lines[number - 1].strip():
            number -= 1
        if not 0 < number <= len(lines):
            return None
        place = Place(block, sum(map(len, lines[:number])) + number - 1)
        return place if not self.is_cut(place) or self._is_line_end(place) else None

    def before_clock(self) -> Place | None:
        """Before the first line of the system text that has a time of day."""
        for block in range(self.tools_end, self.system_end):
            if not self.blocks[block].role:
                continue
            text = self.text_of(block)
            found = _CLOCK.search(text)
            if found:
                return self.after_lines(block, text.count(b"\n", 0, found.start())) or self.markable_before(block)
        return None

    def is_blank_between(self, first: Place, second: Place) -> bool:
        if first.block != second.block:
            return False
        return _is_blank(self.text_of(first.block)[first.offset : second.offset])


def _is_blank(text: bytes) -> bool:
    return not _NOT_BLANK.search(text) and not text.decode(errors="replace").strip()
