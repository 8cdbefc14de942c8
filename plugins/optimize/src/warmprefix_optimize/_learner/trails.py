"""What was sent before, as hashes: how much of a new prompt is known, and which places on it are of note.

A request leaves a *trail*, its few places of note, under the keys of its new blocks. A later one finds the trail at
the last block that it shares, so neither has to visit its whole history.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from warmprefix.toolkit import Table

from .habits import Kind, Tail
from .outline import Outline, Place

_DENSE_START = 24
_DENSE_END = 48
_SPARSE_STEP = 16
_MOST_INDEXED_TEXTS = 4
_MOST_INDEXED_LINES = 50_000
_LINE_BYTES = 4
_KEY_BYTES = 330
_PLACE_BYTES = 170
_PREFIX_BYTES = 700
_CUT_BYTES = 100


class Entry(NamedTuple):
    """What the provider is believed to hold."""

    expires: float
    seconds: int
    cuts: tuple[Place, ...]
    """They are part of its prefix, so a request that reads it must repeat them."""


class Trial(NamedTuple):
    """A prefix was sent, and it is not yet known whether it comes back."""

    time: float
    kinds: tuple[Kind, ...]
    habits: tuple[int, ...]
    request: int
    """Its number among its program's."""


@dataclass(slots=True)
class Prefix:
    key: int
    entry: Entry | None = None
    trial: Trial | None = None
    is_an_end: bool = False
    forks: int = 0
    """How many requests have gone a new way from here."""


class Trail(NamedTuple):
    places: tuple[tuple[Place, int], ...]
    """With their keys."""
    cuts: tuple[Place, ...]
    length: int
    """Of its request, in blocks."""


class _Sign(NamedTuple):
    """It leads from a prefix to the trail of the last request that was new there."""

    trail: Trail
    size: int
    """Its share of the memory."""
    lines: bytes = b""
    """Within a text: the hashes of all its lines."""


_signs = Table[_Sign](24 * 2**20, size_of=lambda sign: sign.size)
_prefixes = Table[Prefix](16 * 2**20, size_of=lambda prefix: _PREFIX_BYTES + _cut_bytes(prefix.entry))


def _cut_bytes(holder: Entry | Trail | None) -> int:
    return _CUT_BYTES * len(holder.cuts) if holder else 0


class Past:
    """What is known of one prompt."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self._replaced: dict[int, _Sign | None] = {}
        self._new_prefixes: list[int] = []
        self.known_blocks = 0
        self.seen: Place | None = None
        """The end of the longest prefix that was sent before."""
        self.tail: Tail | None = None
        """How much more the request had that it was last seen in."""
        self.tail_is_short = False
        self._cuts: tuple[Place, ...] = ()
        self.prefixes: dict[Place, Prefix] = {}

        self._follow_blocks()
        if self.known_blocks < len(outline.blocks):
            self._follow_lines(self.known_blocks)
        if self.prefixes and (self.seen is None or max(self.prefixes) > self.seen):
            self.seen, self.tail = max(self.prefixes), None
        self.is_continued = self.seen is not None and self.prefix_at(self.seen).is_an_end
        """Whether it extends a whole earlier prompt."""

    def _follow_blocks(self) -> None:
        outline = self.outline
        for block in _signed_blocks(0, len(outline.blocks)):
            sign = _signs.get(outline.key_of(block))
            if sign:
                self.known_blocks = block + 1
                self.seen = outline.end_of(block)
                self.look_up(self.seen)
                self._take(sign.trail)
                self._cuts = sign.trail.cuts
                dropped = sign.trail.length - self.known_blocks
                if self.known_blocks > outline.system_end and dropped > 0:
                    self.tail = Tail(dropped, 0)
                    self.tail_is_short = dropped <= self.known_blocks - outline.system_end
                return

    def _follow_lines(self, block: int) -> None:
        outline = self.outline
        hashes = outline.line_hashes(block)
        sign = next(filter(None, map(_signs.get, self._line_keys(block, hashes))), None)
        if sign is None:
            return
        self._take(sign.trail)
        shared = _shared_lines(hashes, sign.lines)
        place = outline.after_lines(block, shared)
        if place:
            dropped = len(sign.lines) // _LINE_BYTES - shared
            self.seen = place
            self.tail = Tail(sign.trail.length - block - 1, dropped)
            self.tail_is_short = dropped <= shared

    def _line_keys(self, block: int, hashes: bytes) -> list[int]:
        """From the most lines. Each has half as many again as the next, so any two texts meet at the same counts."""
        role = self.outline.blocks[block].role.to_bytes(8)
        keys, lines = [], 1
        while lines * _LINE_BYTES <= len(hashes):
            keys.append(self.outline.key_after(block, role + hashes[: lines * _LINE_BYTES]))
            lines += max(lines // 2, 1)
        return keys[::-1]

    def _take(self, trail: Trail) -> None:
        for place, key in trail.places:
            if place not in self.prefixes and self.outline.key(place) == key:
                self.prefixes[place] = _prefixes.get(key) or Prefix(key)

    @property
    def unseen_end(self) -> Place | None:
        """Where the request before this one ended, if that was not seen here."""
        outline = self.outline
        place = outline.markable_before(outline.previous_end)
        return place if place and place.block >= max(self.known_blocks, outline.system_end) else None

    def cuts(self) -> tuple[Place, ...]:
        """Those that the known blocks were last sent with."""
        return tuple(cut for cut in self._cuts if cut.block < self.known_blocks)

    def entries(self, now: float) -> dict[Place, Entry]:
        """Those that are alive, in cache order."""
        entries = ((place, self.prefixes[place].entry) for place in sorted(self.prefixes))
        return {place: entry for place, entry in entries if entry and entry.expires > now}

    def look_up(self, place: Place) -> None:
        """Add a place that no trail has led to, if it is known."""
        key = None if place in self.prefixes else self.outline.key(place)
        prefix = None if key is None else _prefixes.get(key)
        if prefix:
            self.prefixes[place] = prefix

    def prefix_at(self, place: Place) -> Prefix:
        if place not in self.prefixes:
            key = self.outline.key(place)
            assert key is not None
            self.prefixes[place] = _prefixes.get(key) or Prefix(key)
        return self.prefixes[place]

    def keep(self, place: Place) -> None:
        prefix = self.prefix_at(place)
        if prefix.key not in _prefixes:
            self._new_prefixes.append(prefix.key)
        _prefixes.put(prefix.key, prefix)

    def leave_trail(self, places: Iterable[Place], cuts: tuple[Place, ...]) -> None:
        outline = self.outline
        places = list(places)
        for place in places:
            self.keep(place)
        trail = Trail(tuple((place, self.prefixes[place].key) for place in places), cuts, len(outline.blocks))
        # Its signs are made together, and so are forgotten together.
        signs = [outline.key_of(block) for block in _signed_blocks(max(self.known_blocks - 1, 0), trail.length)]
        size = _KEY_BYTES + (_PLACE_BYTES * len(places) + _cut_bytes(trail)) // min(len(signs), 2)
        for key in signs:
            self._put(key, _Sign(trail, size))
        for block in self._new_texts():
            hashes = outline.line_hashes(block)
            keys = self._line_keys(block, hashes)
            for key in {*keys[:2], keys[-1]}:
                self._put(key, _Sign(trail, _KEY_BYTES + len(hashes), hashes))

    def _new_texts(self) -> list[int]:
        """Those in which a later request is likeliest to part: the first, and the last few."""
        outline = self.outline
        new = range(self.known_blocks, len(outline.blocks))
        texts = [block for block in sorted({*new[:_DENSE_START], *new[-_DENSE_START:]}) if outline.blocks[block].role]
        chosen = {*texts[:2], *texts[2 - _MOST_INDEXED_TEXTS :]}
        return [block for block in chosen if 1 < len(outline.lines(block)) <= _MOST_INDEXED_LINES]

    def _put(self, key: int, sign: _Sign) -> None:
        self._replaced[key] = _signs.get(key)
        _signs.put(key, sign)

    def withdraw_trail(self) -> None:
        while self._replaced:
            key, sign = self._replaced.popitem()
            if sign:
                _signs.put(key, sign)
            else:
                _signs.pop(key)
        while self._new_prefixes:
            _prefixes.pop(self._new_prefixes.pop())


def _signed_blocks(start: int, end: int) -> Iterator[int]:
    """From the last. The middle of a long history is sampled, so that an unknown one costs little."""
    dense = max(end - _DENSE_END, start)
    yield from reversed(range(dense, end))
    yield from (block for block in reversed(range(start, dense)) if block < _DENSE_START or block % _SPARSE_STEP == 0)


def _shared_lines(ours: bytes, theirs: bytes) -> int:
    def differs(lines: int) -> bool:
        return ours[: lines * _LINE_BYTES] != theirs[: lines * _LINE_BYTES]

    most = min(len(ours), len(theirs)) // _LINE_BYTES
    return bisect_left(range(1, most + 1), True, key=differs)
