"""Hashes of a prompt's first so many bytes, which show how far two prompts agree, even inside one block."""

import json
from collections.abc import Iterator
from itertools import accumulate
from zlib import crc32

from warmprefix.toolkit import Segment

from ._records import Start
from ._wording import Passage

_SHORTEST = 2048  # No model caches less.
_LEAST_STEP = 256  # A shorter text could be guessed from its hash.
_STEP_DIVISOR = 32


def starts_of(segments: list[Segment], passages: list[Passage]) -> list[Start]:
    """Each is about 3% longer than the last, so a prompt of a megabyte has some 180."""
    sent_bytes = [0, *accumulate(0 if segment.section == "settings" else segment.size for segment in segments)]
    starts = []
    chain = 0
    length = 0  # Without what cuts add, so that they move no start.
    last_end = 0
    for passage in passages:
        segment = segments[passage.start] if passage.holds_note else passage.segment
        if segment.section != "settings":
            for inner in _within(segment, length, chain):
                starts.append(Start(sent_bytes[passage.start] + inner.size, inner.hash))
            length += segment.size
        chain = crc32(b"%d %d" % (segment.hash, segment.size), chain)
        if length >= max(last_end + _step(last_end), _SHORTEST):
            starts.append(Start(sent_bytes[passage.end], chain))
            last_end = length
    return starts


def _step(length: int) -> int:
    return max(length // _STEP_DIVISOR, _LEAST_STEP)


def _within(segment: Segment, before: int, chain: int) -> Iterator[Start]:
    end = max(_step(before), _SHORTEST - before)
    if segment.section == "tools" or end >= segment.size:  # A tool cannot be cut.
        return
    data = _spelt(segment)
    start = 0
    while end < len(data):
        chain = crc32(data[start:end], chain)
        yield Start(end, chain)
        start = end
        end += _step(before + end)


def _spelt(segment: Segment) -> bytes:
    text = json.dumps(segment.value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return text.encode(errors="surrogatepass")
