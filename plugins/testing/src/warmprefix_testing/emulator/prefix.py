"""Prompts as chains of hashes, and the store that remembers their prefixes."""

import json
from collections.abc import Hashable, Iterable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

BYTES_PER_TOKEN = 4
MEDIA_TOKENS = 1000  # An image or file, whatever its size.
PIECE_BYTES = 128  # How finely a prefix can match inside a block.


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def estimate(text: str) -> int:
    return -(-len(text.encode(errors="surrogatepass")) // BYTES_PER_TOKEN)


def fields(block: dict[str, Any], *without: str) -> str:
    """A block as the model sees it: its own keys in any order, but the values under them as sent."""
    return compact({k: v for k, v in sorted(block.items()) if v is not None and k not in without})


class Point(NamedTuple):
    """A place in a prompt: the hash and the size of everything up to it."""

    key: bytes
    tokens: int


class Mark(NamedTuple):
    point: Point
    ttl: int


class Prompt:
    """Blocks in the order in which the provider caches them."""

    def __init__(self) -> None:
        self._hash = blake2b(digest_size=12)
        self.end = Point(b"", 0)
        self.pieces: list[Point] = []
        self.blocks: list[tuple[str, Point]] = []

    def add(self, section: str, label: Any, text: str = "", *, tokens: int = 0) -> Point:
        """Append a block. Its label (a role, a setting, an image) must match but costs only `tokens`."""
        data = text.encode()
        self._hash.update(f"\0{section}\0{label}\0".encode() + b"\xff")
        start = self.end.tokens + tokens
        for offset in range(0, len(data) or 1, PIECE_BYTES):
            piece = data[offset : offset + PIECE_BYTES]
            self._hash.update(piece)
            self.end = Point(self._hash.digest(), start - (-(offset + len(piece)) // BYTES_PER_TOKEN))
            self.pieces.append(self.end)
        self.blocks.append((section, self.end))
        return self.end

    def setting(self, section: str, *values: Any) -> None:
        """Append request settings: they cost nothing, but a change loses everything after them."""
        self.add(section, json.dumps(values, sort_keys=True))

    def departure(self, earlier: Sequence[tuple[str, Point]], order: Sequence[str]) -> tuple[str, int] | None:
        """The section in which this prompt stops extending `earlier`, and the tokens lost by it."""
        shared = 0
        for index, (section, point) in enumerate(earlier):
            mine = self.blocks[index] if index < len(self.blocks) else None
            if mine != (section, point):
                first = min(section, mine[0], key=order.index) if mine else section
                return first, earlier[-1][1].tokens - shared
            shared = point.tokens
        return None


class Entry(NamedTuple):
    expires: float
    ttl: int


class PrefixStore:
    """Cache entries by scope (credential, model and so on) and prefix."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, dict[bytes, Entry]] = {}
        self._held: list[tuple[Hashable, bytes, Entry]] = []
        self._holds = 0
        self._seen: dict[Hashable, set[bytes]] = {}

    def hold(self) -> None:
        """Keep new entries unreadable until the matching `release`."""
        self._holds += 1

    def release(self) -> None:
        self._holds -= 1
        if not self._holds:
            for scope, key, entry in self._held:
                self._entries.setdefault(scope, {})[key] = entry
            self._held.clear()

    def clear(self) -> None:
        self._entries.clear()
        self._held.clear()

    def novelty(self, scope: Hashable, prompt: Prompt) -> int:
        """Record a prompt, and count its tokens past the longest prefix ever seen in this scope."""
        seen = self._seen.setdefault(scope, set())
        for point in reversed(prompt.pieces):
            if point.key in seen:
                return prompt.end.tokens - point.tokens
            seen.add(point.key)
        return prompt.end.tokens

    def automatic(self, scope: Hashable, prompt: Prompt, now: float, ttl: int, *, write: bool = True) -> int:
        """Cache every prefix of the prompt. Returns the size of the longest that was cached already."""
        entries = self._entries.setdefault(scope, {})
        fresh, read = Entry(now + ttl, ttl), 0
        for key, tokens in prompt.pieces:
            entry = entries.get(key)
            if entry and entry.expires > now:
                read, entries[key] = tokens, max(entry, fresh)
            elif write:
                self._write(scope, key, fresh)
        return read

    def marked(
        self, scope: Hashable, lookups: Iterable[Point], marks: Iterable[Mark], now: float, minimum: int
    ) -> tuple[int, dict[int, int]]:
        """Read the longest entry among `lookups` and write one at each mark.

        Returns the tokens read, and the tokens written by lifetime.
        """
        entries = self._entries.setdefault(scope, {})

        def renew(point: Point) -> bool:
            entry = entries.get(point.key)
            if entry is None or entry.expires <= now:
                return False
            entries[point.key] = Entry(now + entry.ttl, entry.ttl)
            return True

        hit = next((p for p in sorted(lookups, key=lambda p: -p.tokens) if renew(p)), None)
        read = hit.tokens if hit else 0
        reach: dict[int, int] = {}  # How far each lifetime was asked for.
        for point, ttl in marks:
            if point.tokens < minimum:
                continue
            if hit and point.tokens <= read:
                if renew(point):
                    continue
                ttl = min(ttl, entries[hit.key].ttl)  # Nothing is billed here, so nothing outlives the hit.
            reach[ttl] = max(reach.get(ttl, 0), point.tokens)
            self._write(scope, point.key, Entry(now + ttl, ttl))
        written, billed = {}, read
        for ttl, tokens in sorted(reach.items(), reverse=True):
            if tokens > billed:
                written[ttl], billed = tokens - billed, tokens
        return read, written

    def _write(self, scope: Hashable, key: bytes, entry: Entry) -> None:
        if self._holds:
            self._held.append((scope, key, entry))
        else:
            self._entries[scope][key] = entry
