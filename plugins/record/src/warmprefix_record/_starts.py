"""Hashes of a prompt's first so many bytes, which show how far two prompts agree, even inside one block."""

import json
from collections.abc import Hashable, Iterator
from itertools import accumulate
from zlib import crc32

from warmprefix.toolkit import Segment

from ._records import Start
from ._wording import Passage

_SHORTEST = 2048  # No model caches less.
_LEAST_STEP = 256  # A shorter text could be guessed from its hash.
_STEP_DIVISOR = 32


def starts_of(segments: list[Segment], passages: list[Passage], spellings: dict[Hashable, bytes]) -> list[Start]:
    """Each is about 3% longer than the last, so a prompt of a megabyte has some 180.

    `spellings` holds those of the last prompt's large segments, and is left with this one's.
    """
    earlier = spellings.copy()
    spellings.clear()
    sent_bytes = [0, *accumulate([0 if segment.section == "settings" else segment.size for segment in segments])]
    starts: list[Start] = []
    chain = 0
    length = 0  # Without what cuts add, so that they move no start.
    next_end = _SHORTEST
    for start, end, segment, holds_note in passages:
        if holds_note:
            segment = segments[start]
        section, _, hashed, size, _, _ = segment
        if section != "settings":
            if size > _LEAST_STEP and section != "tools" and size > _first_end(length):  # A tool cannot be cut.
                data = spellings[hashed, size] = earlier.get((hashed, size)) or _spelt(segment)
                starts += _within(data, length, chain, sent_bytes[start])
            length += size
        chain = crc32(b"%d %d" % (hashed, size), chain)
        if length >= next_end:
            starts.append(Start(sent_bytes[end], chain))
            next_end = length + _step(length)
    return starts


def _spelt(segment: Segment) -> bytes:
    text = json.dumps(segment.value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return text.encode(errors="surrogatepass")


def _step(length: int) -> int:
    return max(length // _STEP_DIVISOR, _LEAST_STEP)


def _first_end(before: int) -> int:
    return max(before // _STEP_DIVISOR, _LEAST_STEP, _SHORTEST - before)


def _within(data: bytes, before: int, chain: int, sent_before: int) -> Iterator[Start]:
    start, end = 0, _first_end(before)
    while end < len(data):
        chain = crc32(data[start:end], chain)
        yield Start(sent_before + end, chain)
        start = end
        end += _step(before + end)
